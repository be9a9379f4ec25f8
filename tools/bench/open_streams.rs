//! What a stream costs while it is open: the delay of its first token, and its memory.

use anyhow::{Context, Result, bail};
use talon_standins::{Dialect, Provider, Turn};

use crate::child::resident_megabytes;
use crate::contest::{Generator, IN_FLIGHT};
use crate::fleet::{Fleet, Route};
use crate::measure::{ROUND, report};
use crate::provider::{self, Streams};
use crate::proxy_load::{PROXIED_PATH, ProxyLoad};
use crate::traffic::{agent_name, key_of};

const OPEN_STREAMS: usize = 2000;
const OPEN_STREAMS_MEGABYTES: f64 = 250.0;

pub(crate) async fn run() -> Result<()> {
    let delay = first_token_delay().await?;
    report("proxy: events before a stream's first token", delay as f64, String::new());
    report_memory().await
}

/// Counts how many more events the provider must send before the client has the first token.
async fn first_token_delay() -> Result<usize> {
    let provider = Provider::start().await?;
    let fleet = Fleet::start(Route::Proxy { provider: provider.address })?;
    let tokens = ["Hello", " there", ",", " how", " are", " you"];
    let sender = provider.will_stream();
    let request = talon_standins::http().post(format!("{}{PROXIED_PATH}", fleet.server.rest));
    let (_, _, body) = Dialect::Chat.request("hi", true);
    let mut response = request.bearer_auth(key_of(&agent_name(0))).json(&body).send().await?;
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
    bail!("the first token never came")
}

async fn report_memory() -> Result<()> {
    let (_provider, provider) = provider::start(Streams::Endless)?;
    let fleet = Fleet::start(Route::Proxy { provider })?;
    // A server that has been under load has filled its caches.
    ProxyLoad::new(fleet.proxy_endpoint()?).generate(IN_FLIGHT, 5 * ROUND).await?;
    let load = ProxyLoad::streaming(fleet.proxy_endpoint()?);
    let before = resident_megabytes(fleet.server.pid())?;
    let mut streams = Vec::new();
    for _ in 0..OPEN_STREAMS {
        streams.push(load.open_stream().await?);
    }
    let with = resident_megabytes(fleet.server.pid())?;
    report(
        "proxy, 2,000 open streams: memory / 250 MB",
        with / OPEN_STREAMS_MEGABYTES,
        format!("{with:.0} MB resident, from {before:.0}"),
    );
    drop(streams);
    fleet.stop().await
}
