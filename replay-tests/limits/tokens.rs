//! Tests the limits on tokens a minute.

use serde_json::json;
use talon_standins::{Reply, Turn};
use tokio::task::JoinSet;

use super::company::*;
use crate::rig::*;

#[tokio::test]
async fn tokens_are_reserved_at_the_estimate_and_corrected_by_the_reply() {
    let rig = company("{teams: {dev: {tokens_per_min: 1000}}}").await;
    let key = rig.key_for("a", "alice").await;

    // Each call reserves over 700 tokens, so it fits only because those before it gave theirs back.
    rig.provider.will(Reply::json(400, &json!({})));
    for expected in ["400", "200", "200"] {
        assert_says(told(rig.relayed(&key, 700)).await, expected);
    }
    rig.provider.will(Turn { usage: Some((500, 10)), ..Turn::saying(&["Hi"]) });
    assert_eq!(told(rig.relayed(&key, 10)).await, "200");
    assert_eq!(rig.send(&from_sandbox("b", 310)).await, "rate_limited", "690 tokens are used");
    assert_eq!(rig.send(&from_sandbox("b", 290)).await, ALLOWED);

    let must_wait = rig.relayed(&key, 700).send().await.unwrap();
    let seconds: u64 = must_wait.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert_eq!(must_wait.status(), 429);
    assert!((1..=60).contains(&seconds), "{seconds}");
    assert_says(must_wait.text().await.unwrap(), "teams.dev.tokens_per_min");

    let too_large = rig.relayed(&key, 1000).send().await.unwrap();
    assert_eq!(too_large.status(), 403);
    assert_eq!(too_large.headers()["x-should-retry"], "false");
    assert_says(too_large.text().await.unwrap(), "token_limit_exceeded");
    assert_eq!(rig.send(&from_sandbox("c", 500)).await, ALLOWED, "another team is not bound");
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn each_limit_on_tokens_holds_under_parallel_calls_and_names_its_key() {
    let site = site("{per_holder: {tokens_per_min: 200}}", "");
    let rates = "rate_limits: {global_tokens_per_min: 1400, per_agent_tokens_per_min: 1000}";
    site.edit_config("gateway:\n", &format!("gateway:\n  {rates}\n")).unwrap();
    site.agent("own", "policies: {rate_limits: {tokens_per_minute: 100}}").unwrap();
    let rig = company_on(site).await;

    let mut calls = JoinSet::new();
    for _ in 0..30 {
        let supervisor = rig.supervisor.clone();
        let token = rig.site.gateway.token("a");
        let request = from_sandbox("a", 300).evaluation();
        calls
            .spawn(async move { supervisor.evaluate(request, Some(&token)).await.unwrap().reason });
    }
    let reasons = calls.join_all().await;
    let refused = reasons.iter().filter(|reason| reason.contains("per_agent_tokens_per_min"));
    assert_eq!(refused.count(), 27);

    let key = rig.key_for("c", "alice").await;
    assert_says(told(rig.relayed(&key, 200)).await, "per_holder.tokens_per_min");
    for (agent, key) in [("own", "rate_limits.tokens_per_minute"), ("z", "global_tokens_per_min")] {
        assert_says(rig.evaluate(&from_sandbox(agent, 500)).await.reason, key);
    }
}
