//! Nodes whose clocks differ from the database's. The database's clock is the one that counts.

use talon_standins::Postgres;

use super::Cluster;
use crate::actions::{FINANCE, FORTY, said};
use crate::rig::{ask, eventually};

/// Starts one node, on a database whose clock is this many days ahead of the node's.
async fn cluster_with_skew(days: i32, approvals: &str) -> Cluster {
    let database = Postgres::start("", &[]).unwrap();
    let clock = format!("pg_catalog.clock_timestamp() + interval '{days} days'");
    let url = database.url_with_clock("skewed", &clock).unwrap();
    Cluster::on(database, 1, approvals, |site| {
        site.postgres_url = Some(url);
        site.govern_responses(", settlement_timeout: 1s").unwrap();
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_node_whose_clock_is_behind_still_expires_approvals_and_settles_overdue_calls() {
    let cluster = cluster_with_skew(2, &format!("expires_after: 1s, {FINANCE}")).await;
    let node = &cluster.nodes[0];
    node.request("op-1").await;
    eventually(async || node.steps("op-1").iter().any(|step| step == "approval_expired")).await;

    // No response ever follows this request, so only the timer can free its reservation.
    let allowed = node.evaluate(&ask("hello").header("x-talon-session-id", "s")).await;
    assert_eq!(allowed.reason_code, "");
    let reserved = async || node.admin("GET /v1/sessions/s").await["reserved_cost"].as_f64();
    eventually(async || reserved().await == Some(0.0)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_node_whose_clock_is_ahead_does_not_take_a_new_attempt_for_overdue() {
    let cluster = cluster_with_skew(-2, "").await;
    let node = &cluster.nodes[0];
    assert_eq!(said(&node.establish("op-1", FORTY).await), "201 authorized");
    assert_eq!(node.claim("op-1").await, "200 succeeded");
    assert_eq!(node.payments.count(), 1);
}
