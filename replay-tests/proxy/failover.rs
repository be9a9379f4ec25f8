//! Tests retries and fallbacks.

use serde_json::json;
use talon_standins::{Reply, Turn};

use super::*;

const RETRY_ONCE: &str = "{defaults: {retry: {max_attempts: 1, initial_backoff: 1ms}}}";
const FALLBACK: &str = "fallback: [{provider: backup, model: gpt-4o}]";

impl Rig {
    fn will_fail(&self, statuses: &[u16]) {
        for status in statuses {
            self.provider.will(Reply::json(*status, &json!({ "error": { "type": "theirs" } })));
        }
    }

    /// Returns the session's requests, denials, recovered failures and unrecovered failures.
    async fn counts(&self) -> [u64; 4] {
        let session = self.session().await;
        ["requests", "denials", "recovered_failures", "unrecovered_failures"]
            .map(|field| session[field].as_u64().unwrap())
    }
}

#[tokio::test]
async fn a_later_try_recovers_a_call_and_an_exhausted_one_raises_attention() {
    let rig = proxy_with(RETRY_ONCE, "", FALLBACK).await;
    rig.will_fail(&[503, 429]);
    assert_eq!(code_of(rig.chat("hi")).await, "200");
    assert_eq!(rig.provider.received()[2].header("authorization"), "Bearer vault-key-of-backup");
    assert_says(rig.forwarded(), r#""model":"gpt-4o","#);
    let roles: Vec<_> = evidence(&rig.site, "--session s")
        .iter()
        .map(|record| record["failover"]["role"].clone())
        .collect();
    assert_eq!(
        json!(roles),
        json!([
            null,
            "failed_attempt",
            "retry_decision",
            "failed_attempt",
            "fallback_decision",
            "recovered"
        ])
    );
    assert_eq!(
        (rig.counts().await, &rig.session().await["attention_required"]),
        ([1, 0, 1, 0], &json!(false))
    );

    rig.will_fail(&[400]);
    assert_eq!((code_of(rig.chat("hi")).await, rig.provider.count()), ("400 theirs".into(), 4));
    assert_eq!(rig.admin("GET /v1/agents/a").await["sessions_with_recent_failures"], 0);
    for _ in 0..2 {
        rig.will_fail(&[500, 500, 404]);
        assert_eq!(code_of(rig.chat("hi")).await, "404 theirs");
    }
    let session = rig.session().await;
    let agent = rig.admin("GET /v1/agents/a").await;
    assert_eq!(rig.counts().await, [4, 0, 1, 2]);
    assert_eq!(
        [&session["status"], &session["last_issue"]],
        ["open", "Provider attempts exhausted"]
    );
    assert_eq!(
        (&agent["sessions_with_recent_failures"], &agent["attention"]),
        (&json!(1), &json!(["recent_failures"]))
    );
}

#[tokio::test]
async fn a_client_is_told_not_to_repeat_talons_own_tries() {
    for (baseline, advice) in [("{}", None), (RETRY_ONCE, Some("false"))] {
        let rig = proxy(baseline, "").await;
        rig.will_fail(&[503, 503]);
        let response = rig.chat("hi").send().await.unwrap();
        assert_eq!(
            response.headers().get("x-should-retry").map(|value| value.to_str().unwrap()),
            advice
        );
    }
}

#[tokio::test]
async fn a_fallback_passes_policy_anew() {
    let rig = proxy_with("{}", "policies: {models: {allowed: [gpt-4o-mini]}}", FALLBACK).await;
    rig.will_fail(&[503]);
    assert_eq!((code_of(rig.chat("hi")).await, rig.provider.count()), ("503 theirs".into(), 1));
    assert_eq!(
        evidence(&rig.site, "--violations-only")[0]["policy_decision"]["reason_code"],
        "model_not_allowed"
    );
    let denied = rig.post("openai/v1/chat/completions", &json!({ "model": "o3" }));
    assert_eq!(
        (code_of(denied).await, rig.counts().await),
        ("403 model_not_allowed".into(), [2, 1, 0, 1])
    );
}

#[tokio::test]
async fn nothing_is_retried_once_bytes_have_reached_the_client() {
    let rig = proxy_with(RETRY_ONCE, "", FALLBACK).await;
    for (dialect, calls) in Dialect::ALL.into_iter().zip(1..) {
        let provider = rig.provider.will_stream();
        let mut response = rig.asking(dialect, "hi", true).send().await.unwrap();
        provider.send(dialect.events(&Turn::saying(&["one "; 9]), true)[..5].concat()).unwrap();
        read_until(&mut response, "one").await;
        provider.send(String::new()).unwrap();
        let rest = response.text().await.unwrap();
        assert!(rest.contains("upstream_stream_broken") && !rest.contains("[DONE]"), "{rest}");
        assert_eq!((rig.provider.count(), rig.counts().await[3]), (calls, calls as u64));
    }
}

#[tokio::test]
async fn a_silent_or_absent_provider_is_a_failure_too() {
    let rig = proxy("{}", "").await;
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    let closed = "127.0.0.1:0".parse().unwrap();
    dead.bind(closed).unwrap();
    rig.site.proxy_to("dead", dead.local_addr().unwrap(), "").unwrap();
    rig.site.edit_config("gateway:\n", "gateway:\n  timeouts: {request_timeout: 200ms}\n").unwrap();
    rig.reload().await;
    rig.provider.will(Reply::Hang);
    for (provider, ending, basis) in
        [("openai", "timeout", "estimated"), ("dead", "not_sent", "released")]
    {
        let request = rig.post(&format!("{provider}/v1/embeddings"), &json!({ "model": "o3" }));
        assert_eq!(code_of(request).await, "502 upstream_unavailable");
        let record = rig.settlement().await;
        assert_eq!(
            (record["response"]["ending"].as_str().unwrap(), charged(&record).0),
            (ending, basis)
        );
    }
}

#[test]
fn a_fallback_that_cannot_work_fails_the_load() {
    for (target, cause) in [
        ("nobody", "is not an enabled provider"),
        ("anthropic", "has another api_family"),
        ("openai", "is tried already"),
    ] {
        let site = site("{}", "");
        site.edit_config("openai: {", &format!("openai: {{fallback: [{{provider: {target}}}], "))
            .unwrap();
        assert_says(failure(&site, "validate"), cause);
    }
}
