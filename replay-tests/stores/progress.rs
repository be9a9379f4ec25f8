//! Tests that a start which has much of the log to fold says how far it is.

use super::server_after_calls;
use crate::rig::{ask, assert_says};

const PROGRESS: &str = "building the views from the log";

#[tokio::test]
async fn the_first_start_after_a_restore_shows_its_progress_and_the_next_does_not() {
    let mut rig = server_after_calls(0).await;
    for _ in 0..1000 {
        rig.evaluate(&ask("hello")).await;
    }
    rig.stop().await;
    rig.site.run("backup --output backup").unwrap();
    rig.site.run("restore backup --replace").unwrap();

    let command = rig.site.try_run("costs --json").unwrap();
    assert_says(&command.stderr, &format!("{PROGRESS}: 0 of 1004 records"));
    let costs: serde_json::Value = serde_json::from_str(&command.stdout).unwrap();
    assert_eq!(costs["requests"], 1000);

    rig.resume();
    let messages = rig.site.read("serve.log").unwrap();
    assert_says(&messages, &format!("{PROGRESS}: 0 of 1004 records"));
    assert_says(&messages, &format!("{PROGRESS}: 1004 of 1004 records (100%)"));
    rig.site.write("serve.log", "").unwrap();
    rig.restart().await;
    assert!(!rig.site.read("serve.log").unwrap().contains(PROGRESS));
}
