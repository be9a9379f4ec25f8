//! Tests a store whose background worker is stuck on the disk.

use std::fs;
use std::path::PathBuf;

use talon_standins::Site;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::server_after_calls;
use crate::rig::{ALLOWED, Rig, answer, ask, eventually, preload};

const MIB: usize = 1024 * 1024;
/// So many commits fill the memtable of the records, and then the 1,000 places of the worker's
/// channel.
const SINGLE_COMMITS: usize = 1400;
const CALLERS: usize = 12;

/// Overfills a fold's memtable and nearly fills that of the records, which spares the test the
/// 40,000 calls that would do so. Returns the directory of the records' tables.
fn fill_memtables(site: &Site) -> PathBuf {
    let builder = fjall::Database::builder(site.path("data/store"));
    let store = builder.worker_threads_unchecked(0).open().unwrap();
    let fill = |name: &str, bytes: usize| {
        let keyspace = store.keyspace(name, Default::default).unwrap();
        keyspace.insert("filler", vec![1; bytes]).unwrap();
        keyspace.remove("filler").unwrap();
        keyspace.path().join("tables")
    };
    let names = store.list_keyspace_names();
    let state = names.iter().find(|name| name.starts_with("fold-state")).unwrap();
    fill(state, 5 * MIB);
    fill("records", 16 * MIB - 50_000)
}

async fn readiness(rig: &Rig) -> (u16, String) {
    let (status, body) = answer(rig.rest("GET /ready", "")).await;
    (status, body["status"].as_str().unwrap().to_owned())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_has_stopped_flushing_is_not_ready_and_recovers_with_its_disk() {
    let mut rig = server_after_calls(1).await;
    rig.stop().await;
    let record_tables = fill_memtables(&rig.site);
    preload(&rig.site, include_str!("faulty_files.rs"));
    rig.site.write("stall-tables", "").unwrap();
    rig.resume();
    // A read writes the folds' rows, so the overfull fold is the first to be flushed.
    rig.evaluate(&ask("hello")).await;
    rig.admin("GET /v1/costs").await;
    for _ in 0..SINGLE_COMMITS {
        rig.evaluate(&ask("hello")).await;
    }

    // fjall's worker deadlocks only if a commit is under way when it comes back.
    rig.site.write("slow-journal", "").unwrap();
    let enough = CancellationToken::new();
    let mut callers = JoinSet::new();
    for _ in 0..CALLERS {
        let supervisor = rig.supervisor.clone();
        let token = rig.site.gateway.token("a");
        let enough = enough.clone();
        callers.spawn(async move {
            while !enough.is_cancelled() {
                // A call may time out while the disk stalls. Only the load matters here.
                supervisor.evaluate(ask("hello").evaluation(), Some(&token)).await.ok();
            }
        });
    }
    eventually(async || readiness(&rig).await == (503, "store_stalled".into())).await;
    eventually(async || rig.site.read("serve.log").unwrap().contains("has stopped flushing")).await;

    fs::remove_file(rig.site.path("stall-tables")).unwrap();
    eventually(async || fs::read_dir(&record_tables).unwrap().count() > 0).await;
    eventually(async || readiness(&rig).await == (200, "ready".into())).await;
    enough.cancel();
    callers.join_all().await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    rig.stop().await;
    rig.site.run("log verify").unwrap();
}
