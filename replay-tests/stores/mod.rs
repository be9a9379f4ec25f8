//! The stores under faults: a slow disk, a lack of room or descriptors, a silent database host,
//! and commands that are killed halfway.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod descriptors;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod flushing;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) mod kills;
mod progress;
mod room;

use crate::rig::{ALLOWED, Rig, ask, embedded_site};

/// Starts a server with a log of its own, and has it decide calls in the sessions `call-<n>.`
async fn server_after_calls(calls: usize) -> Rig {
    let rig = Rig::on(embedded_site("{}", "")).await;
    for number in 1..=calls {
        let request = ask("hello").header("x-talon-session-id", &format!("call-{number}."));
        assert_eq!(rig.send(&request).await, ALLOWED);
    }
    rig
}
