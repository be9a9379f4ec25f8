//! Tests connections when the process has few file descriptors.

use std::process::Command;

use tokio::net::TcpStream;

use super::*;

const DESCRIPTORS: usize = 256;

async fn serve_with_few_descriptors() -> Rig {
    let (site, provider) = two_agents("").await;
    let talon = site.command("serve --port 0");
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -n {DESCRIPTORS} && exec \"$0\" \"$@\"")]);
    limited.arg(talon.get_program()).args(talon.get_args()).current_dir(site.path(""));
    for (name, value) in talon.get_envs() {
        match value {
            Some(value) => limited.env(name, value),
            None => limited.env_remove(name),
        };
    }
    let mut rig = Rig::with_command(site, &mut limited).await;
    rig.provider = provider;
    rig
}

impl Rig {
    /// The store checks its journal, and needs descriptors, for the checkpoint that follows a call.
    async fn assert_quiet_is_served_and_checkpointed(&self) {
        let before = self.site.read("data/checkpoint").unwrap();
        self.assert_quiet_is_served().await;
        eventually(async || self.site.read("data/checkpoint").unwrap() != before).await;
        self.site.run("log verify").unwrap();
    }
}

#[tokio::test]
async fn idle_connections_on_both_ports_keep_no_one_out() {
    let mut rig = serve_with_few_descriptors().await;
    let mut idle = Vec::new();
    for _ in 0..DESCRIPTORS {
        for url in [&rig.server().rest, &rig.server().middleware] {
            idle.push(TcpStream::connect(address_of(url).unwrap()).await.unwrap());
        }
    }
    rig.assert_quiet_is_served_and_checkpointed().await;
    drop(idle);
    rig.stop().await;
}

#[tokio::test]
async fn an_agents_open_connections_fill_only_its_own_share() {
    let rig = serve_with_few_descriptors().await;
    let mut feeds = Vec::new();
    let mut accepted = 0;
    for _ in 0..100 {
        let mut feed = leave_unread(rig.address(), "GET /v1/events", KEY, "").await.unwrap();
        accepted += usize::from(status_on(&mut feed).await.unwrap() == 200);
        feeds.push(feed);
    }
    assert!((40..60).contains(&accepted), "{accepted}");
    rig.assert_quiet_is_served_and_checkpointed().await;
}
