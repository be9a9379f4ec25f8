//! Tests that whatever copies the store beside a running server leaves it the disk's reserve.

use std::fs;

use super::server_after_calls;
use crate::rig::{assert_says, failure};

const COPYING_COMMANDS: [&str; 5] = [
    "log verify",
    "replay check",
    "backup --output copy",
    "log export --output copy",
    "audit export --output copy",
];

#[tokio::test]
async fn a_copy_that_would_take_the_reserve_is_refused_while_a_server_runs() {
    let mut rig = server_after_calls(3).await;
    rig.site.edit_config("gateway:\n", "log: {disk_reserve_mb: 4000000000}\ngateway:\n").unwrap();
    rig.reload().await;
    for words in COPYING_COMMANDS {
        let refusal = failure(&rig.site, words);
        assert_says(&refusal, "not enough room");
        assert_says(&refusal, "log.disk_reserve_mb");
    }
    assert!(!rig.site.path("copy").exists());
    for entry in fs::read_dir(rig.site.path("data")).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(!name.to_string_lossy().starts_with(".scratch"), "{name:?} was left behind");
    }

    // With no server there is no live call to protect, and a server must be able to start.
    rig.stop().await;
    for words in COPYING_COMMANDS {
        rig.site.run(words).unwrap();
    }
    rig.resume();
    rig.site.edit_config("4000000000", "1").unwrap();
    rig.reload().await;
    for words in COPYING_COMMANDS {
        rig.site.run(words).unwrap();
    }
}
