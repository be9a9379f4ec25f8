//! The part of the golden log's history in which the log is damaged, repaired and refused by a witness, its
//! clock jumps, and content is erased.

use talon_standins::samples::chat;
use talon_standins::{Act, Destination};

use super::witnesses::{Auditor, use_witnesses};
use super::*;
use crate::actions::KEY;

async fn until_recorded(desk: &Desk, event: &str) {
    eventually(async || integrity_events(&desk.site).iter().any(|name| name == event)).await;
}

/// It begins and ends with the server stopped.
pub(super) async fn tell(desk: &mut Desk) {
    let refusing = Destination::start().await.unwrap();
    refusing.script().push_back(Act::Reply(409, "100000\n".into()));
    let auditor = Auditor::start("audit.example.com");
    let item = auditor.item().replace(&auditor.url, &refusing.url);
    use_witnesses(&desk.site, &[item]);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    preload(&desk.site, include_str!("moving_clock.rs"));
    desk.resume();
    until_recorded(desk, "witness_refused").await;
    desk.site.run("audit erase --containing nobody --reference DSR-1").unwrap();

    if desk.site.path("shim.so").exists() {
        move_clock(&desk.site, -1);
        until_recorded(desk, "clock_jumped").await;
        let call = desk.rest("POST /v1/proxy/openai/v1/chat/completions", KEY);
        assert_eq!(answer(call.body(chat("gpt-4o-mini", "hello"))).await.0, 200);
        move_clock(&desk.site, 0);
    }

    configure_log(&desk.site, "verify_interval: 1s");
    desk.reload().await;
    desk.site.run("log export --output whole").unwrap();
    desk.site.change_a_byte("DSR-1").unwrap();
    until_recorded(desk, "damage_found").await;
    desk.stop().await;
    desk.site.run("log repair --from whole").unwrap();
}
