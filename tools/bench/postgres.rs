//! One node and three on a PostgreSQL of this machine, against the embedded log.

use anyhow::{Result, ensure};
use talon_standins::Postgres;

use crate::contest::IN_FLIGHT;
use crate::measure::{ROUND, compare, in_turns};
use crate::middleware_load::Round;
use crate::setup::{ServedSite, site};

pub(crate) async fn run() -> Result<()> {
    let database = Postgres::start("", &[])?;
    let mut shared = site()?;
    shared.postgres_url = Some(database.url.clone());
    let embedded = ServedSite::start(site()?)?;
    let first = ServedSite::start(shared)?;

    // Only the calls that went to the database are counted.
    let mut answered = 0;
    let mut throughput = async |nodes: &[&ServedSite]| {
        let mut per_second = 0.0;
        for round in load_together(nodes).await? {
            per_second += round.throughput().per_second();
            if nodes[0].site.postgres_url.is_some() {
                answered += round.latencies.len();
            }
        }
        Ok(per_second)
    };
    let one_node = in_turns(&[&embedded][..], &[&first], &mut throughput).await?;
    compare("PostgreSQL, 1 node, 64 in flight: throughput / embedded", one_node, "a second");

    let second = ServedSite::start(first.site.another_node()?)?;
    let third = ServedSite::start(first.site.another_node()?)?;
    let three_nodes =
        in_turns(&[&embedded][..], &[&first, &second, &third], &mut throughput).await?;
    compare("PostgreSQL, 3 nodes, 64 in flight: throughput / embedded", three_nodes, "a second");
    let recorded = third.site.json("session show bench-1")?["requests"].take();
    ensure!(recorded == answered, "{answered} calls were answered, and {recorded} recorded");
    drop(second);
    drop(third);

    let latency = in_turns(&embedded, &first, async |node| node.load.latency().await).await?;
    compare("PostgreSQL, 1 node, 1 in flight: median / embedded", latency, "µs");
    first.site.run("log verify")?;
    Ok(())
}

/// Runs one round on up to three nodes at once, which share the calls in flight between them.
async fn load_together(nodes: &[&ServedSite]) -> Result<Vec<Round>> {
    let run = async |index: usize| {
        let Some(node) = nodes.get(index) else { return anyhow::Ok(None) };
        // Adding the index gives the remainder of the division to the last nodes.
        let in_flight = (IN_FLIGHT + index) / nodes.len();
        Ok(Some(node.load.run(in_flight, ROUND).await?))
    };
    let (first, second, third) = tokio::try_join!(run(0), run(1), run(2))?;
    Ok([first, second, third].into_iter().flatten().collect())
}
