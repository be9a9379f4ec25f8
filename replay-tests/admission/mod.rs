//! Tests that no caller can harm another. The agent `a` misbehaves, and `quiet` works beside it.

mod connections;
mod memory;
mod refusals;
mod replies;

use std::net::SocketAddr;

use serde_json::{Value, json};
use talon_standins::nuisance::{address_of, leave_unread, stall_upload, status_on};
use talon_standins::samples::{chat, chat_of_size};
use talon_standins::{Provider, Site};

use crate::actions::KEY;
use crate::rig::*;

const QUIET_KEY: &str = "key-of-quiet";
const CHAT: &str = "POST /v1/proxy/openai/v1/chat/completions";
const MIB: usize = 1024 * 1024;

/// Makes a site with both agents. `openai` is at a stand-in, and `anthropic` at its own host, for
/// sandboxes.
async fn two_agents(agent: &str) -> (Site, Provider) {
    let site = site("{}", agent);
    let provider = Provider::start().await.unwrap();
    site.proxy_to("openai", provider.address, "").unwrap();
    site.agent("quiet", "").unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    site.run(&format!("secrets set quiet-talon-key {QUIET_KEY}")).unwrap();
    (site, provider)
}

/// Serves both agents. `flags` are further flags of `talon serve`.
async fn serve_two_agents(agent: &str, flags: &str) -> Rig {
    let (site, provider) = two_agents(agent).await;
    let mut serve = site.command(&format!("serve --port 0 {flags}"));
    let mut rig = Rig::with_command(site, &mut serve).await;
    rig.provider = provider;
    rig
}

fn message_from(sandbox: &str) -> talon_standins::Request {
    let body = json!({"model": "claude-haiku-4-5", "max_tokens": 10, "messages": []});
    talon_standins::Request::messages(sandbox, body.to_string())
}

impl Rig {
    fn address(&self) -> SocketAddr {
        address_of(&self.server().rest).unwrap()
    }

    /// Returns how full a pool is, from 0 to 1.
    async fn pool_used(&self, pool: &str) -> f64 {
        let metrics = self.rest("GET /metrics", &self.admin_key()).send().await.unwrap();
        let metrics = metrics.text().await.unwrap();
        let name = format!("talon_pool_used_ratio{{pool=\"{pool}\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&name)).unwrap().parse().unwrap()
    }

    async fn assert_quiet_is_served(&self) {
        let proxied = answer(self.rest(CHAT, QUIET_KEY).body(chat_of_size(200_000))).await;
        assert_eq!(proxied.0, 200, "{}", proxied.1);
        assert_eq!(self.send(&message_from("quiet")).await, ALLOWED);
        assert_eq!(answer(self.rest("GET /v1/sessions", QUIET_KEY)).await.0, 200);
        assert_eq!(answer(self.rest("GET /ready", "")).await.0, 200);
    }
}
