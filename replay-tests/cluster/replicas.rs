//! Talon can tell when a failover could lose its records.

use talon_log::{Database, Replication};
use talon_standins::{Postgres, sql};

use crate::rig::eventually;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn only_a_replica_that_commits_do_not_wait_for_can_lose_them() {
    let postgres = Postgres::start("", &[]).unwrap();
    let database = Database::open(&postgres.url, "test".into()).unwrap();
    let replication = || database.replication().unwrap();
    assert_eq!(replication(), Replication::None);
    assert!(!replication().can_lose_commits());

    // The server counts any replication connection as a replica. This one ends with the server.
    let replica_url = format!("{}?replication=database", postgres.url);
    std::thread::spawn(move || sql(&replica_url, "SELECT pg_sleep(600)"));
    eventually(async || replication() == Replication::Asynchronous).await;
    assert!(replication().can_lose_commits());

    sql(&postgres.url, "ALTER SYSTEM SET synchronous_standby_names = '*'").unwrap();
    sql(&postgres.url, "SELECT pg_reload_conf()").unwrap();
    eventually(async || replication() == Replication::Synchronous).await;
    assert!(!replication().can_lose_commits());
}
