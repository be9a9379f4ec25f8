//! Nodes verify what they read.

use talon_standins::{Output, Postgres};

use super::Cluster;
use crate::rig::{ALLOWED, ask, assert_says, failure};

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
