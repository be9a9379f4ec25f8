//! Nodes verify what they read.

use talon_standins::{Output, Postgres};

use super::Cluster;
use crate::audit::witnesses::{Auditor, until_cosigned, use_witnesses};
use crate::audit::{configure_log, integrity_events};
use crate::rig::{ALLOWED, ask, assert_says, eventually, failure};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_edited_or_missing_row_stops_the_node_that_reads_it_and_wrong_keys_do_not_join() {
    let mut cluster = Cluster::start(2, "", |_| {}).await;
    let fresh = cluster.nodes[0].site.another_node().unwrap();
    for (name, expected) in
        [("TALON_SIGNING_KEY", "wrong key"), ("TALON_SECRETS_KEY", "check TALON_SECRETS_KEY")]
    {
        assert_says(
            Output::of(fresh.command("serve --port 0").env(name, "ab".repeat(32))).unwrap().stderr,
            expected,
        );
    }
    let bare = cluster.nodes[0].site.another_node().unwrap();
    std::fs::remove_file(bare.path("talon.config.yaml")).unwrap();
    assert_says(
        Output::of(bare.command("serve --port 0").env("TALON_DATA_DIR", "data")).unwrap().stderr,
        "a node needs the installation's files",
    );
    cluster.nodes[1].server().pause(true).unwrap();
    for _ in 0..3 {
        assert_eq!(cluster.nodes[0].send(&ask("hello")).await, ALLOWED);
    }
    let seq = cluster.sql("SELECT seq - 1 FROM talon_head");
    cluster.sql(&format!("UPDATE talon_records SET stored = set_byte(stored, 90, get_byte(stored, 90) # 1) WHERE seq = {seq}"));
    let paused = cluster.nodes[1].take_server();
    let message = format!("record {seq} in the database: changed");
    paused.pause(false).unwrap();
    assert!(!paused.exited().await.unwrap().success());
    assert_says(cluster.nodes[1].site.read("serve.log").unwrap(), &message);
    for (site, words) in [
        (&cluster.nodes[0].site, "log verify"),
        (&fresh, "log verify"),
        (&fresh, "replay fleet"),
        (&fresh, "serve --port 0"),
    ] {
        assert_says(failure(site, words), &message);
    }
    cluster.sql(&format!("DELETE FROM talon_records WHERE seq = {seq}"));
    assert_says(
        failure(&fresh, "serve --port 0"),
        &format!("record {seq} in the database: missing"),
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_database_that_was_rolled_back_stops_a_node_whose_copy_then_mends_it() {
    let mut cluster = Cluster::start(1, "", |_| {}).await;
    for _ in 0..3 {
        cluster.nodes[0].send(&ask("hello")).await;
    }
    cluster.sql("CREATE TABLE earlier AS SELECT * FROM talon_files WHERE path = 'keyring'");
    cluster.nodes[0].site.run("keys rotate chain checkpoint").unwrap();
    let checkpoint = cluster.nodes[0].site.run("log checkpoint").unwrap();
    cluster.sql("UPDATE talon_head SET (seq, mac) = (SELECT seq, substr(stored, 1, 32) FROM talon_records WHERE seq = talon_head.seq - 2);
        DELETE FROM talon_records WHERE seq > (SELECT seq FROM talon_head);
        DELETE FROM talon_files WHERE path LIKE 'sealed/se%' OR path IN ('keyring', 'chain');
        INSERT INTO talon_files SELECT * FROM earlier");
    let node = &mut cluster.nodes[0];
    assert!(!node.take_server().exited().await.unwrap().success());
    assert_says(node.site.read("serve.log").unwrap(), "it was rolled back");
    failure(&node.site, "log migrate --to embedded");
    for words in ["serve --port 0", "log verify"] {
        assert_says(failure(&node.site, words), "it was rolled back");
    }

    let mut other = crate::rig::embedded_site("{}", "");
    other.write("data/keys/signing.key", node.site.read("data/keys/signing.key").unwrap()).unwrap();
    let own = node.site.postgres_url.clone();
    let another = Postgres::start("", &[]).unwrap();
    other.postgres_url = Some(another.url.clone());
    node.site.postgres_url = Some(another.url.clone());
    other.run("secrets set key value").unwrap();
    assert_says(
        failure(&node.site, "log migrate --to embedded --from-this-copy"),
        "holds another log",
    );
    node.site.postgres_url = own;
    node.site.run("log migrate --to embedded --from-this-copy").unwrap();
    let empty = Postgres::start("", &[]).unwrap();
    node.site.postgres_url = Some(empty.url.clone());
    assert_says(node.site.run("log migrate --to postgres").unwrap(), &checkpoint);
    node.resume();
    assert_eq!(node.send(&ask("hello")).await, ALLOWED);
    assert_says(node.site.run("doctor").unwrap(), "the value of a-talon-key is gone");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_nodes_copy_is_repaired_from_another_node_and_the_shared_log_records_that() {
    let mut cluster = Cluster::start(2, "", |_| {}).await;
    let auditor = Auditor::start("audit.example.com");
    auditor.trust(&cluster.nodes[0].site, "");
    use_witnesses(&cluster.nodes[0].site, &[auditor.item()]);
    cluster.nodes[0].reload().await;
    cluster.nodes[0].send(&ask("hello").header("x-talon-session-id", "marked")).await;
    // Only the leader asks the witness, and every node knows its answer.
    for node in &cluster.nodes {
        until_cosigned(node).await;
    }

    cluster.nodes[1].stop().await;
    let [healthy, damaged] = [0, 1].map(|node| &cluster.nodes[node].site);
    damaged.change_a_byte("marked").unwrap();
    let said =
        damaged.run(&format!("log repair --from {}", healthy.path("data").display())).unwrap();
    assert_says(said, "1 record came from the copy");
    assert_eq!(integrity_events(healthy), ["log_repaired"]);
    damaged.run("log verify").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_row_that_every_node_has_passed_is_still_verified_in_the_background() {
    let cluster = Cluster::start(1, "", |site| configure_log(site, "verify_interval: 1s")).await;
    cluster.sql("UPDATE talon_records SET stored = set_byte(stored, 90, get_byte(stored, 90) # 1) WHERE seq = 2");
    let status = async || cluster.nodes[0].admin("GET /v1/log/status").await;
    eventually(async || {
        status().await["alarms"].to_string().contains("record 2 in the database: changed")
    })
    .await;
}
