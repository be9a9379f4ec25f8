//! LiteLLM's proxy and Portkey's gateway beside Talon's proxy, on loopback and against the same
//! stand-in. They pass requests on, with no policy, log or telemetry.

use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::child::Running;
use crate::http::{self, KEY, load};
use crate::{ROUND, compare, in_turns, site};

const PATH: &str = "/v1/chat/completions";
/// Portkey's gateway has no setting for its address.
const LOOPBACK_ONLY: &str = "const { prototype } = require('net').Server, { listen } = prototype;
prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', rest.pop()); };";

async fn start(command: &mut Command, address: SocketAddr) -> Result<Running> {
    let started = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut running =
        Running(started.with_context(|| format!("put {:?} on the PATH", command.get_program()))?);
    while tokio::net::TcpStream::connect(address).await.is_err() {
        ensure!(running.0.try_wait()?.is_none(), "{:?} did not start", command.get_program());
        tokio::time::sleep(ROUND / 20).await;
    }
    Ok(running)
}

pub(crate) async fn run() -> Result<()> {
    let site = site()?;
    let (_provider, provider) = Running::again(http::ARGUMENT, &site.path(""))?;
    site.proxy_to("openai", provider.parse()?, "")?;
    site.run(&format!("secrets set bench-talon-key {KEY}"))?;
    let (server, body) = (site.serve()?, talon_standins::samples::chat_of_size(2048));
    let talon = (
        server.rest.trim_start_matches("http://").parse()?,
        http::request(&format!("/v1/proxy/openai{PATH}"), &body),
    );
    let (address, request) =
        (TcpListener::bind("127.0.0.1:0")?.local_addr()?, http::request(PATH, &body));
    let (port, cores) =
        (address.port().to_string(), std::thread::available_parallelism()?.to_string());

    let model = format!(
        "{{model_name: gpt-4o-mini, litellm_params: {{model: openai/gpt-4o-mini, api_base: 'http://{provider}/v1', api_key: none}}}}"
    );
    site.write("litellm.yaml", format!("{{model_list: [{model}], litellm_settings: {{telemetry: false}}, general_settings: {{master_key: {KEY}}}}}"))?;
    let mut litellm = Command::new("litellm");
    litellm.args([
        "--config",
        "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        &port,
        "--num_workers",
        &cores,
    ]);
    litellm.envs(
        [
            "LITELLM_LOCAL_MODEL_COST_MAP",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
            "LITELLM_LOCAL_BLOG_POSTS",
        ]
        .map(|it| (it, "True")),
    );

    site.write("loopback.cjs", LOOPBACK_ONLY)?;
    let mut portkey = Command::new("gateway");
    portkey
        .args([&format!("--port={port}"), "--headless"])
        .env("NODE_OPTIONS", "--require ./loopback.cjs")
        .env("NODE_ENV", "production");
    let routed = request.replacen(
        "\r\n",
        &format!(
            "\r\nx-portkey-provider: openai\r\nx-portkey-custom-host: http://{provider}/v1\r\n"
        ),
        1,
    );

    for (name, mut command, request) in
        [("LiteLLM", litellm, request), ("Portkey", portkey, routed)]
    {
        let (_running, peer) =
            (start(command.current_dir(site.path("")), address).await?, (address, request));
        load(address, &peer.1, 64, 5 * ROUND).await?;
        let figures = in_turns([&peer, &talon], async |(to, request)| {
            Ok(load(*to, request, 64, ROUND).await?.1)
        })
        .await?;
        compare(&format!("proxy, 2 KiB, 64 connections: / {name}"), figures, "a second");
    }
    server.stop().await
}
