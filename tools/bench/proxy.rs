//! The proxy beside nginx as a plain pass-through, and what its streams cost.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use talon_standins::samples::chat_of_size;
use talon_standins::{Dialect, Provider, Server, Site, Turn};

use crate::child::{Running, allow_all_descriptors, resident_megabytes};
use crate::http::{self, KEY, load, open_stream};
use crate::{ROUND, ROUNDS, median, report, site};

const PATH: &str = "/v1/chat/completions";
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
    let (server, (_nginx, nginx)) = (site.serve()?, nginx(&site, &provider).await?);
    let (talon, path) =
        (server.rest.trim_start_matches("http://").parse()?, format!("/v1/proxy/openai{PATH}"));

    let body = chat_of_size(2048);
    let (direct, proxied) = (http::request(PATH, &body), http::request(&path, &body));
    let (mut answered, mut ours, mut theirs) =
        (load(talon, &proxied, 64, ROUND / 4).await?.0, Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        theirs.push(load(nginx, &direct, 64, ROUND).await?.1);
        let (answers, per_second) = load(talon, &proxied, 64, ROUND).await?;
        answered += answers;
        ours.push(per_second);
    }
    let (ours, theirs) = (median(ours), median(theirs));
    report(
        "proxy, 2 KiB, 64 connections: / nginx",
        ours / theirs,
        format!("{ours:.0} against {theirs:.0} a second"),
    );
    let session = site.json("session show bench-1")?;
    ensure!(
        session["total_tokens"] == answered * 90,
        "{answered} calls were answered, and not all settled"
    );

    let delay = first_token_delay(&server, &stepped).await?;
    report("proxy: events before a stream's first token", delay as f64, String::new());

    let streamed = http::request(&path, &body.replacen('{', "{\"stream\":true,", 1));
    let (before, mut streams) = (resident_megabytes(server.pid())?, Vec::new());
    for _ in 0..OPEN_STREAMS {
        streams.push(open_stream(talon, &streamed).await?);
    }
    let with = resident_megabytes(server.pid())?;
    report(
        "proxy, 2,000 open streams: memory / 250 MB",
        with / OPEN_STREAMS_MEGABYTES,
        format!("{with:.0} MB resident, from {before:.0}"),
    );
    drop(streams);
    server.stop().await
}

/// How many more events the provider must send before the client has the first token.
async fn first_token_delay(server: &Server, provider: &Provider) -> Result<usize> {
    let (tokens, sender) =
        (["Hello", " there", ",", " how", " are", " you"], provider.will_stream());
    let request = talon_standins::http().post(format!("{}/v1/proxy/stepped{PATH}", server.rest));
    let mut response =
        request.bearer_auth(KEY).json(&Dialect::Chat.request("hi", true).2).send().await?;
    let mut received = String::new();
    for (delay, event) in
        Dialect::Chat.events(&Turn::saying(&tokens), true).into_iter().skip(1).enumerate()
    {
        sender.send(event)?;
        received += str::from_utf8(&response.chunk().await?.context("the stream ended")?)?;
        if Dialect::Chat.heard(&received).0.starts_with(tokens[0]) {
            return Ok(delay);
        }
    }
    anyhow::bail!("the first token never came")
}

async fn nginx(site: &Site, provider: &str) -> Result<(Running, SocketAddr)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path nginx-tmp;"))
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
    let mut running = Running(child.context("the proxy's floor is nginx; put it on the PATH")?);
    while tokio::net::TcpStream::connect(address).await.is_err() {
        ensure!(running.0.try_wait()?.is_none(), "nginx did not start");
        tokio::time::sleep(ROUND / 100).await;
    }
    Ok((running, address))
}
