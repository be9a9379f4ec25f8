//! The proxy beside nginx as a plain pass-through, and what its streams cost.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use talon_standins::samples::chat_of_size;
use talon_standins::{Dialect, Provider, Server, Site, Turn};

use crate::child::{Running, allow_all_descriptors, resident_megabytes};
use crate::http::{self, KEY, load, open_stream};
use crate::measure::{Comparison, ROUND, ROUNDS, compare, median, report};
use crate::setup::site;

const PATH: &str = "/v1/chat/completions";
const PROXIED_PATH: &str = "/v1/proxy/openai/v1/chat/completions";
const OPEN_STREAMS: usize = 2000;
const OPEN_STREAMS_MEGABYTES: f64 = 250.0;

pub(crate) async fn run() -> Result<()> {
    allow_all_descriptors()?;
    let site = site()?;
    let (_provider, provider) = Running::again(http::ARGUMENT, &site.path(""))?;
    let stepped = Provider::start().await?;
    site.proxy_to("openai", provider.parse()?, "")?;
    site.proxy_to("stepped", stepped.address, "")?;
    site.run(&format!("secrets set bench-talon-key {KEY}"))?;
    let server = site.serve()?;
    let (_nginx, nginx) = nginx(&site, &provider).await?;
    let talon = server.rest.trim_start_matches("http://").parse()?;

    let answered = compare_throughput(talon, nginx).await?;
    let session = site.json("session show bench-1")?;
    ensure!(
        session["total_tokens"] == answered * 90,
        "{answered} calls were answered, and not all settled"
    );

    let delay = first_token_delay(&server, &stepped).await?;
    report("proxy: events before a stream's first token", delay as f64, String::new());

    report_stream_memory(&server, talon).await?;
    server.stop().await
}

/// Prints the comparison, and returns how many calls Talon answered.
async fn compare_throughput(talon: SocketAddr, nginx: SocketAddr) -> Result<usize> {
    let body = chat_of_size(2048);
    let direct = http::request(PATH, &body);
    let proxied = http::request(PROXIED_PATH, &body);
    let warm_up = load(talon, &proxied, 64, ROUND / 4).await?;
    let mut answered = warm_up.answers;
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..ROUNDS {
        theirs.push(load(nginx, &direct, 64, ROUND).await?.per_second);
        let round = load(talon, &proxied, 64, ROUND).await?;
        answered += round.answers;
        ours.push(round.per_second);
    }
    let rates = Comparison { floor: median(theirs), ours: median(ours) };
    compare("proxy, 2 KiB, 64 connections: / nginx", rates, "a second");
    Ok(answered)
}

async fn report_stream_memory(server: &Server, talon: SocketAddr) -> Result<()> {
    let body = chat_of_size(2048).replacen('{', "{\"stream\":true,", 1);
    let streamed = http::request(PROXIED_PATH, &body);
    let before = resident_megabytes(server.pid())?;
    let mut streams = Vec::new();
    for _ in 0..OPEN_STREAMS {
        streams.push(open_stream(talon, &streamed).await?);
    }
    let with = resident_megabytes(server.pid())?;
    report(
        "proxy, 2,000 open streams: memory / 250 MB",
        with / OPEN_STREAMS_MEGABYTES,
        format!("{with:.0} MB resident, from {before:.0}"),
    );
    Ok(())
}

/// Counts how many more events the provider must send before the client has the first token.
async fn first_token_delay(server: &Server, provider: &Provider) -> Result<usize> {
    let tokens = ["Hello", " there", ",", " how", " are", " you"];
    let sender = provider.will_stream();
    let request = talon_standins::http().post(format!("{}/v1/proxy/stepped{PATH}", server.rest));
    let (_, _, body) = Dialect::Chat.request("hi", true);
    let mut response = request.bearer_auth(KEY).json(&body).send().await?;
    let mut received = String::new();
    let events = Dialect::Chat.events(&Turn::saying(&tokens), true);
    // The first event has only the role, and no token.
    for (delay, event) in events.into_iter().skip(1).enumerate() {
        sender.send(event)?;
        received += str::from_utf8(&response.chunk().await?.context("the stream ended")?)?;
        let (text, _) = Dialect::Chat.heard(&received);
        if text.starts_with(tokens[0]) {
            return Ok(delay);
        }
    }
    anyhow::bail!("the first token never came")
}

async fn nginx(site: &Site, provider: &str) -> Result<(Running, SocketAddr)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path nginx-tmp;"))
        .concat();
    let config = format!(
        "daemon off; worker_processes auto; pid nginx.pid; events {{}}
        http {{
          access_log off; keepalive_requests 100000000; {temporary}
          upstream provider {{ server {provider}; keepalive 128; keepalive_requests 100000000; }}
          server {{
            listen {address} reuseport;
            location / {{ proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ''; }}
          }}
        }}"
    );
    site.write("nginx.conf", config)?;
    let mut command = Command::new("nginx");
    let child = command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(site.path("")).spawn();
    let child = child.context("the proxy's floor is nginx; put it on the PATH")?;
    let mut running = Running { child };
    while tokio::net::TcpStream::connect(address).await.is_err() {
        ensure!(running.child.try_wait()?.is_none(), "nginx did not start");
        tokio::time::sleep(ROUND / 100).await;
    }
    Ok((running, address))
}
