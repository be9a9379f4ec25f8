//! LiteLLM's proxy and Portkey's gateway beside Talon's proxy, on loopback and against the same
//! stand-in. They pass requests on, with no policy, log or telemetry.

use std::net::SocketAddr;
use std::process::{Command, Stdio};

use anyhow::Result;
use talon_standins::Site;

use crate::child::{Running, free_address};
use crate::contest::{Contender, IN_FLIGHT, compare_throughput};
use crate::expected::Expected;
use crate::fleet::{Fleet, Route};
use crate::measure::ROUND;
use crate::provider::{self, Streams};
use crate::proxy_load::{CHAT_PATH, Endpoint, ProxyLoad};
use crate::traffic::key_of;

/// Portkey's gateway has no setting for its address, so this script makes it listen on loopback.
const LOOPBACK_ONLY: &str = "const { prototype } = require('net').Server, { listen } = prototype;
prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', rest.pop()); };";

pub(crate) async fn run() -> Result<()> {
    let (_provider, provider) = provider::start(Streams::Endless)?;
    let fleet = Fleet::start(Route::Proxy { provider })?;
    let talon_load = ProxyLoad::new(fleet.proxy_endpoint()?);

    // The peers run one after the other, on the same free port.
    let address = free_address()?;
    let mut peer_load = ProxyLoad::new(Endpoint { address, path: CHAT_PATH });
    peer_load.expected = Expected::Anything;
    // Without a database, LiteLLM knows only one key.
    let litellm_key = key_of("litellm");
    let mut litellm_load = peer_load.clone();
    litellm_load.keys = vec![litellm_key.clone()];
    let mut portkey_load = peer_load;
    portkey_load.add_header("x-portkey-provider", "openai");
    portkey_load.add_header("x-portkey-custom-host", &format!("http://{provider}/v1"));
    let peers = [
        ("LiteLLM", litellm(&fleet.site, provider, address.port(), &litellm_key)?, litellm_load),
        ("Portkey", portkey(&fleet.site, address.port())?, portkey_load),
    ];

    let mut answered = 0;
    for (name, mut command, load) in peers {
        command.current_dir(fleet.site.path("")).stdout(Stdio::null()).stderr(Stdio::null());
        let _running = Running::listening(&mut command, address).await?;
        let mut peer = Contender::new(name, None, load);
        // These peers take longer to warm up than the others.
        peer.run(IN_FLIGHT, 5 * ROUND).await?;
        let mut talon = fleet.contender("Talon", talon_load.clone());
        compare_throughput("proxy, 64 connections", IN_FLIGHT, &mut talon, &mut [peer]).await?;
        answered += talon.answered;
    }
    fleet.check_log(answered).await?;
    fleet.stop().await
}

/// Writes LiteLLM's configuration, and returns the command that starts it with a worker per core.
/// It takes `key` from its callers, and sends the same to the provider.
fn litellm(site: &Site, provider: SocketAddr, port: u16, key: &str) -> Result<Command> {
    let model = format!(
        "{{model_name: gpt-4o-mini, litellm_params: {{model: openai/gpt-4o-mini, api_base: 'http://{provider}/v1', api_key: {key}}}}}"
    );
    let config = format!(
        "{{model_list: [{model}], litellm_settings: {{telemetry: false}}, general_settings: {{master_key: {key}}}}}"
    );
    site.write("litellm.yaml", config)?;
    let cores = std::thread::available_parallelism()?;
    let mut command = Command::new("litellm");
    command
        .args(["--config", "litellm.yaml", "--host", "127.0.0.1"])
        .args(["--port", &port.to_string(), "--num_workers", &cores.to_string()])
        // These keep it from fetching anything when it starts.
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
        .env("LITELLM_LOCAL_BLOG_POSTS", "True");
    Ok(command)
}

/// Returns the command that starts Portkey's gateway on loopback.
fn portkey(site: &Site, port: u16) -> Result<Command> {
    site.write("loopback.cjs", LOOPBACK_ONLY)?;
    let mut command = Command::new("gateway");
    command
        .args([&format!("--port={port}"), "--headless"])
        .env("NODE_OPTIONS", "--require ./loopback.cjs")
        .env("NODE_ENV", "production");
    Ok(command)
}
