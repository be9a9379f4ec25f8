//! The part of the golden log's history that people, their keys and their shared budgets shape.

use talon_standins::IdentityProvider;
use talon_standins::samples::chat;

use super::*;
use crate::actions::{catalog, to};
use crate::people::{
    Browser, GROUPS, call_with, hire, issue_key, request_with, use_single_sign_on,
};

const BUDGETS: &str = "{defaults: {pii_action: redact}, teams: {dev: {monthly_cost: 50, tokens_per_min: 10000}}, \
    per_holder: {daily_cost: 0.0045}}";

pub(super) async fn tell(desk: &Desk) {
    let directory = IdentityProvider::start().await.unwrap();
    use_single_sign_on(&desk.site, &directory.issuer, GROUPS, ", rights_lifetime: 3s");
    let file = format!("metadata: {{team: dev}}\n{}", catalog(&to(&desk.payments), FINANCE));
    desk.set_policy(BUDGETS, &file).await;

    let (_, key) = issue_key(
        desk,
        json!({ "holder": "ana@example.com", "expires_at": "2999-01-01T00:00:00Z" }),
    )
    .await;
    calls(desk, &key).await;
    let approval = request_with(desk, &key, "op-6").await;
    hire(&directory, "bo", &["finance", "dev", "platform"]);
    let token = Browser::of("bo", desk).token().await;
    assert_eq!(desk.decide(&token, &approval, "approve").await, "200 authorized");
    let last = desk.last_record().await["log"]["sequence"].take();
    for (call, body) in [
        ("POST /v1/me/keys", json!({ "agent_id": "a" })),
        ("POST /v1/webhooks/default/pause", json!({})),
        ("POST /v1/webhooks/default/skip", json!({ "through": last })),
        ("POST /v1/webhooks/default/resume", json!({})),
        ("POST /v1/erasures", json!({ "person": "ana@example.com" })),
        ("DELETE /v1/me/sign-in", json!({})),
    ] {
        assert!(answer(desk.rest(call, &token).json(&body)).await.0 < 300, "{call}");
    }
    assert_says(call_with(desk, &key).await, "revoked");

    let has_recorded = async |action: &str| {
        let latest = desk.admin("GET /v1/evidence?invocation_type=person_change&limit=1").await;
        latest[0]["policy_decision"]["action"] == action
    };
    hire(&directory, "bo", &["dev"]);
    eventually(async || has_recorded("rights_changed").await).await;
    directory.remove_account("bo");
    eventually(async || has_recorded("rights_lapsed").await).await;
    hire(&directory, "bo", &["dev"]);
    Browser::of("bo", desk).sign_in().await;
    desk.site.run("people offboard bo@example.com").unwrap();
    desk.set_rules(REDACT, FINANCE).await;
}

/// One call names its trace, end user and tags. A dearer one then passes its holder's cap, and a longer one its team's tokens.
async fn calls(desk: &Desk, key: &str) {
    let request = desk
        .rest("POST /v1/proxy/openai/v1/chat/completions", key)
        .header("x-talon-session-id", "flow")
        .header("x-talon-end-user", "customer-17")
        .header("x-talon-tags", "search, beta")
        .header("traceparent", "00-0102030405060708090a0b0c0d0e0f10-1112131415161718-01");
    let dearer = request.try_clone().unwrap().body(chat("gpt-4o", "hello"));
    let too_long = request.try_clone().unwrap().body(chat("gpt-4o-mini", &"word ".repeat(20_000)));
    assert_eq!(answer(request.body(chat("gpt-4o-mini", "hello"))).await.0, 200);
    assert_says(answer(dearer).await.1, "per_holder.daily_cost");
    assert_eq!(answer(too_long).await.0, 403);
    assert_says(desk.last_record().await, "token_limit_exceeded");
}
