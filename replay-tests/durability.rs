//! Tests that nothing is visible before it is durable.

use std::collections::BTreeSet;

use tokio::task::JoinSet;

use crate::actions::{Desk, FINANCE, FORTY, said};
use crate::rig::*;
use crate::rig::{answer, sealed};

#[tokio::test]
async fn every_answered_decision_survives_a_kill_under_load() {
    let mut rig = Rig::start("{}", "").await;
    let mut answered = BTreeSet::new();
    for answers_before_kill in [30, 700, 400] {
        let (sender, mut ids) = tokio::sync::mpsc::unbounded_channel();
        let mut callers = JoinSet::new();
        for _ in 0..32 {
            let supervisor = rig.supervisor.clone();
            let token = rig.site.gateway.token("a");
            let sender = sender.clone();
            callers.spawn(async move {
                let request = ask("hello").header("x-talon-session-id", "load");
                while let Ok(result) = supervisor.evaluate(request.evaluation(), Some(&token)).await
                {
                    sender.send(result.metadata["talon_evidence_id"].clone()).unwrap();
                }
            });
        }
        drop(sender);
        for _ in 0..answers_before_kill {
            answered.insert(ids.recv().await.unwrap());
        }
        drop(rig.take_server());
        while let Some(id) = ids.recv().await {
            answered.insert(id);
        }
        rig.site.run("log verify").unwrap();
        rig.resume();
    }
    let records = evidence(&rig.site, "--session load");
    let stored: BTreeSet<_> =
        records.iter().map(|record| record["id"].as_str().unwrap().to_owned()).collect();
    assert!(answered.len() >= 1130 && answered.is_subset(&stored));
    assert_eq!(rig.admin("GET /v1/sessions/load").await["requests"], stored.len());
    assert_eq!(records.last().unwrap()["session"]["sequence"], stored.len());
    assert_eq!(rig.site.json("costs").unwrap()["requests"], stored.len());
}

/// Killing a process loses nothing that the kernel has, so it cannot show that a sync happened.
/// This can: if the answer did not wait for the sync, the call would be allowed.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn the_answer_waits_for_the_sync_and_a_failed_sync_stops_the_server() {
    crate::rig::stay_embedded();
    let mut rig = Rig::with_faulty_sync(site("{}", "")).await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);

    rig.site.write("fail-sync", "").unwrap();
    assert_eq!(rig.send(&ask("hello")).await, "evidence_unavailable");
    assert!(!rig.take_server().exited().await.unwrap().success());
    assert_says(rig.site.read("serve.log").unwrap(), "Input/output error");
    std::fs::remove_file(rig.site.path("fail-sync")).unwrap();
    rig.resume();
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    rig.site.run("log verify").unwrap();
}

#[tokio::test]
async fn the_checkpoint_follows_the_head_and_tail_follows_a_restart() {
    use std::io::{BufRead, BufReader};
    let mut rig = Rig::start("{}", "").await;
    let mut tail = rig
        .site
        .command("log tail --follow -n 1")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut seen = vec![lines.next().unwrap()];
    rig.send(&ask("hello")).await;
    seen.extend(lines.next());
    eventually(async || rig.site.read("data/checkpoint").unwrap().lines().nth(1) == Some("4"))
        .await;
    rig.restart().await;
    rig.send(&hello_from("stranger")).await;
    seen.extend(lines.next());
    tail.kill().and_then(|()| tail.wait()).unwrap();
    for (line, part) in seen.iter().zip([
        "generation_activated",
        "a allow gpt-4o-mini",
        "workload_identity_unbound",
    ]) {
        assert_says(line, part);
    }
}

#[tokio::test]
async fn below_the_disks_reserve_new_work_is_denied_and_open_work_finishes() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    let readiness = async || answer(desk.rest("GET /ready", "")).await.1["status"].take();
    desk.site.edit_config("gateway:\n", "log: {disk_reserve_mb: 4000000000}\ngateway:\n").unwrap();
    desk.reload().await;
    eventually(async || readiness().await == "disk_full").await;
    assert_eq!(desk.send(&ask("hello")).await, "disk_full");
    assert_eq!(
        (said(&desk.establish("op-2", FORTY).await), sealed(&desk.site, "operations").len()),
        ("503 disk_full".into(), 1)
    );
    assert_eq!(desk.decide(&lead, &approval, "approve").await, "200 authorized");
    assert_says(desk.site.run("doctor").unwrap(), "new work is denied until");

    desk.site.edit_config("4000000000", "1").unwrap();
    desk.reload().await;
    eventually(async || readiness().await == "ready").await;
    assert_eq!(desk.claim("op-1").await, "200 succeeded");
}
