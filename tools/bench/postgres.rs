//! One node and three on a PostgreSQL of this machine, against the embedded log.

use anyhow::{Result, ensure};
use talon_standins::{Postgres, Server, Site};

use crate::load::Load;
use crate::{ROUND, compare, in_turns, site, usual_request};

type Node = (Load, Server, Site);

fn node(site: Site) -> Result<Node> {
    let server = site.serve()?;
    Ok((Load::new(&site, &server.middleware, &usual_request())?, server, site))
}

pub(crate) async fn run() -> Result<()> {
    let (database, mut first) = (Postgres::start("", &[])?, site()?);
    first.postgres_url = Some(database.url.clone());
    let (embedded, first, mut answered) = (node(site()?)?, node(first)?, 0);

    let mut throughput = async |nodes: &&[&Node]| {
        let run = async |at: usize| match nodes.get(at) {
            Some(node) => node
                .0
                .run((64 + at) / nodes.len(), ROUND)
                .await
                .map(|it| (it.latencies.len(), it.per_second())),
            None => Ok((0, 0.0)),
        };
        let rounds = <[_; 3]>::from(tokio::try_join!(run(0), run(1), run(2))?);
        answered +=
            nodes[0].2.postgres_url.as_ref().map_or(0, |_| rounds.iter().map(|it| it.0).sum());
        Ok(rounds.iter().map(|it| it.1).sum())
    };
    compare(
        "PostgreSQL, 1 node, 64 in flight: throughput / embedded",
        in_turns([&[&embedded][..], &[&first]], &mut throughput).await?,
        "a second",
    );
    let others = [node(first.2.another_node()?)?, node(first.2.another_node()?)?];
    let three = [&first, &others[0], &others[1]];
    compare(
        "PostgreSQL, 3 nodes, 64 in flight: throughput / embedded",
        in_turns([&[&embedded][..], &three], &mut throughput).await?,
        "a second",
    );
    let recorded = others[1].2.json("session show bench-1")?["requests"].take();
    ensure!(recorded == answered, "{answered} calls were answered, and {recorded} recorded");
    drop(others);
    compare(
        "PostgreSQL, 1 node, 1 in flight: median / embedded",
        in_turns([&embedded, &first], async |it| it.0.latency().await).await?,
        "µs",
    );
    first.2.run("log verify").map(drop)
}
