//! LiteLLM's proxy and Portkey's gateway beside Talon's proxy, on loopback and against the same
//! stand-in. They pass requests on, with no policy, log or telemetry.

use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use talon_standins::Site;
use talon_standins::samples::chat_of_size;

use crate::child::Running;
use crate::http::{self, KEY, load};
use crate::measure::{ROUND, compare, in_turns};
use crate::setup::site;

const PATH: &str = "/v1/chat/completions";
/// Portkey's gateway has no setting for its address, so this script makes it listen on loopback.
const LOOPBACK_ONLY: &str = "const { prototype } = require('net').Server, { listen } = prototype;
prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', rest.pop()); };";

async fn start(command: &mut Command, address: SocketAddr) -> Result<Running> {
    let started = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let child = started.with_context(|| format!("put {:?} on the PATH", command.get_program()))?;
    let mut running = Running { child };
    while tokio::net::TcpStream::connect(address).await.is_err() {
        ensure!(running.child.try_wait()?.is_none(), "{:?} did not start", command.get_program());
        tokio::time::sleep(ROUND / 20).await;
    }
    Ok(running)
}

/// A proxy's address, and the request in the form that this proxy needs.
struct Endpoint {
    address: SocketAddr,
    request: String,
}

pub(crate) async fn run() -> Result<()> {
    let site = site()?;
    let (_provider, provider) = Running::again(http::ARGUMENT, &site.path(""))?;
    site.proxy_to("openai", provider.parse()?, "")?;
    site.run(&format!("secrets set bench-talon-key {KEY}"))?;
    let server = site.serve()?;
    let body = chat_of_size(2048);
    let talon = Endpoint {
        address: server.rest.trim_start_matches("http://").parse()?,
        request: http::request(&format!("/v1/proxy/openai{PATH}"), &body),
    };

    // The peers run one after the other, on the same free port.
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let request = http::request(PATH, &body);
    let routing = format!(
        "\r\nx-portkey-provider: openai\r\nx-portkey-custom-host: http://{provider}/v1\r\n"
    );
    let routed = request.replacen("\r\n", &routing, 1);
    let peers = [
        ("LiteLLM", litellm(&site, &provider, address.port())?, request),
        ("Portkey", portkey(&site, address.port())?, routed),
    ];
    for (name, mut command, request) in peers {
        let _running = start(command.current_dir(site.path("")), address).await?;
        let peer = Endpoint { address, request };
        // The peer warms up first.
        load(address, &peer.request, 64, 5 * ROUND).await?;
        let throughput = async |proxy: &Endpoint| {
            Ok(load(proxy.address, &proxy.request, 64, ROUND).await?.per_second)
        };
        let figures = in_turns(&peer, &talon, throughput).await?;
        compare(&format!("proxy, 2 KiB, 64 connections: / {name}"), figures, "a second");
    }
    server.stop().await
}

/// Writes LiteLLM's configuration, and returns the command that starts it with a worker per core.
fn litellm(site: &Site, provider: &str, port: u16) -> Result<Command> {
    let model = format!(
        "{{model_name: gpt-4o-mini, litellm_params: {{model: openai/gpt-4o-mini, api_base: 'http://{provider}/v1', api_key: none}}}}"
    );
    let config = format!(
        "{{model_list: [{model}], litellm_settings: {{telemetry: false}}, general_settings: {{master_key: {KEY}}}}}"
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
