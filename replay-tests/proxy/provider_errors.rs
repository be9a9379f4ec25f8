//! Tests errors that come as a success, and what a provider says about trying again.

use serde_json::json;
use talon_standins::{Reply, Turn};

use super::*;

const RETRY_ONCE: &str =
    "{defaults: {retry: {max_attempts: 1, initial_backoff: 1ms, max_backoff: 50ms}}}";
const OVERLOADED: &str = "event: error
data: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}

";

fn full() -> Reply {
    Reply::json(200, &json!({ "error": { "message": "full", "code": 502 } }))
}

fn refusal(status: u16, headers: &[(&'static str, &'static str)]) -> Reply {
    Reply::Raw(status, headers.to_vec(), "{}".into())
}

/// Returns the status of a chat call, and what it is told about trying again.
async fn advice(rig: &Rig) -> String {
    let response = rig.chat("hi").send().await.unwrap();
    let mut words = vec![response.status().as_u16().to_string()];
    for name in ["retry-after", "retry-after-ms", "x-should-retry"] {
        if let Some(value) = response.headers().get(name) {
            words.push(format!("{name}={}", value.to_str().unwrap()));
        }
    }
    words.join(" ")
}

#[tokio::test]
async fn an_error_under_a_status_of_success_is_a_failure_and_is_not_charged() {
    let rig = proxy("{}", "").await;
    let failed =
        json!({ "status": "failed", "output": [], "error": { "code": "rate_limit_exceeded" } });
    let empty_choice =
        json!({ "message": { "role": "assistant", "content": "" }, "error": { "code": 429 } });
    let cases = [
        (Dialect::Chat, json!({ "error": { "message": "full", "code": 502 } }), 502),
        (Dialect::Chat, json!({ "error": "out of memory" }), 502),
        (Dialect::Chat, json!({ "error": { "message": "too long", "code": "400" } }), 400),
        (Dialect::Chat, json!({ "object": "error", "message": "busy", "code": 500 }), 500),
        (Dialect::Chat, json!([{ "error": { "code": 503 } }]), 503),
        (Dialect::Chat, json!({ "choices": [empty_choice] }), 429),
        (Dialect::Responses, failed, 429),
        (
            Dialect::Anthropic,
            json!({ "type": "error", "error": { "type": "overloaded_error" } }),
            529,
        ),
        (Dialect::Gemini, json!({ "error": { "code": 503, "status": "UNAVAILABLE" } }), 503),
    ];
    for (dialect, body, status) in cases {
        rig.provider.will(Reply::json(200, &body));
        assert_eq!(answer(rig.asking(dialect, "hi", false)).await, (status, body));
        let record = rig.settlement().await;
        assert_eq!((&record["status"], charged(&record)), (&json!("failed"), ("released", 0.0)));
    }
    for no_error in [json!(null), json!({}), json!("")] {
        let mut body = Dialect::Chat.whole(&Turn::default());
        body["error"] = no_error;
        rig.provider.will(Reply::json(200, &body));
        assert_eq!(code_of(rig.chat("hi")).await, "200");
    }

    let half_done = json!({ "message": { "content": "So" }, "error": { "code": 502 } });
    rig.provider.will(Reply::json(200, &json!({ "choices": [half_done] })));
    assert_eq!(code_of(rig.chat("hi")).await, "200");
    assert_eq!(charged(&rig.settlement().await).0, "estimated");

    rig.provider.will(Reply::events(OVERLOADED));
    assert_eq!(text_of(rig.asking(Dialect::Anthropic, "hi", true)).await, (200, OVERLOADED.into()));
    assert_eq!(charged(&rig.settlement().await), ("released", 0.0));
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn such_an_error_is_retried_and_so_is_a_stream_that_begins_with_one() {
    let rig = proxy(RETRY_ONCE, "").await;
    rig.provider.will(full());
    assert_eq!(code_of(rig.chat("hi")).await, "200");
    let after = |opening: Value, error: &str| format!("data: {opening}\n\n{error}");
    let started = json!({ "type": "message_start", "message": { "usage": { "input_tokens": 9 } } });
    let role = json!({ "choices": [{ "delta": { "role": "assistant", "content": "" } }] });
    let failed = "data: {\"type\":\"response.failed\"}\n\n";
    let beginnings = [
        (Dialect::Anthropic, after(started, OVERLOADED)),
        (Dialect::Chat, after(role, "data: {\"error\":{\"code\":502}}\n\n")),
        (Dialect::Responses, after(json!({ "type": "response.created" }), failed)),
        (Dialect::Anthropic, OVERLOADED.to_owned()),
        (Dialect::Anthropic, format!("event: ping\ndata: {{\"type\":\"ping\"}}\n\n{OVERLOADED}")),
        (Dialect::Chat, ": working\n\ndata: {\"error\":{\"code\":429}}\n\n".into()),
        (Dialect::Responses, "data: {\"type\":\"error\",\"code\":\"server_error\"}\n\n".into()),
        (Dialect::Gemini, "{\n  \"error\": {\"code\": 503}\n}\n".into()),
    ];
    for (dialect, beginning) in beginnings {
        rig.provider.will(Reply::events(beginning));
        let (status, text) = text_of(rig.asking(dialect, "hi", true)).await;
        assert!(status == 200 && text.contains("Done") && !text.contains("\"error\":{"), "{text}");
    }
    let session = rig.session().await;
    assert_eq!((&session["recovered_failures"], &session["total_cost"]), (&json!(9), &json!(4.05)));

    // The last error goes to the caller as it came.
    rig.provider.will(Reply::events(OVERLOADED));
    rig.provider.will(Reply::events(OVERLOADED));
    assert_eq!(text_of(rig.asking(Dialect::Anthropic, "hi", true)).await, (200, OVERLOADED.into()));
    assert_eq!(rig.session().await["unrecovered_failures"], 1);

    // An error in what the caller wrote would only come again.
    let before = rig.provider.count();
    rig.provider.will(Reply::events(OVERLOADED.replace("overloaded", "invalid_request")));
    assert_says(
        text_of(rig.asking(Dialect::Anthropic, "hi", true)).await.1,
        "invalid_request_error",
    );
    assert_eq!(rig.provider.count(), before + 1);
}

#[tokio::test]
async fn a_wait_that_is_too_long_for_talon_is_left_to_the_client() {
    let rig = proxy(RETRY_ONCE, "").await;
    let googles_advice = json!({ "error": { "details": [{}, { "retryDelay": "6.5s" }] } });
    let date = "Fri, 31 Dec 2100 23:59:59 GMT";
    let cases: [(Vec<Reply>, String, usize); 11] = [
        (vec![refusal(429, &[("retry-after", "6")])], "429 retry-after=6".into(), 1),
        (vec![refusal(503, &[("retry-after", date)])], format!("503 retry-after={date}"), 1),
        (vec![refusal(429, &[("retry-after-ms", "6000")])], "429 retry-after-ms=6000".into(), 1),
        (vec![Reply::json(429, &googles_advice)], "429".into(), 1),
        // The finer header counts, as it does for the SDKs.
        (vec![refusal(429, &[("retry-after", "1"), ("retry-after-ms", "5")])], "200".into(), 2),
        (vec![refusal(503, &[("x-should-retry", "false")])], "503 x-should-retry=false".into(), 1),
        (vec![refusal(409, &[("x-should-retry", "true")])], "200".into(), 2),
        (vec![refusal(408, &[])], "200".into(), 2),
        (vec![Reply::json(200, &json!({ "error": { "code": 408 } }))], "200".into(), 2),
        // Talon's own retry does not use up the client's, where waiting may still help.
        (
            vec![refusal(503, &[]), refusal(503, &[("retry-after", "6")])],
            "503 retry-after=6".into(),
            2,
        ),
        (vec![refusal(429, &[]), refusal(429, &[])], "429".into(), 2),
    ];
    for (replies, expected, tries) in cases {
        rig.provider.forget();
        for reply in replies {
            rig.provider.will(reply);
        }
        assert_eq!((advice(&rig).await, rig.provider.count()), (expected, tries));
    }
}

#[tokio::test]
async fn a_fallback_is_tried_at_once_and_its_own_fault_does_not_hide_the_wait() {
    let rig = proxy_with(RETRY_ONCE, "", "fallback: [{provider: backup}]").await;
    rig.provider.will(refusal(429, &[("retry-after", "6")]));
    assert_eq!((advice(&rig).await, rig.provider.count()), ("200".into(), 2));
    rig.provider.will(refusal(429, &[("retry-after", "6")]));
    rig.provider.will(refusal(401, &[]));
    assert_eq!(advice(&rig).await, "429 retry-after=6");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_official_clients_get_over_a_providers_errors() {
    let baseline = "{defaults: {pii_action: redact, retry: {max_attempts: 1, max_backoff: 50ms}},
        constraints: {allowed_models: [gpt-4o-mini, claude-haiku-4-5, gemini-2.5-flash]}}";
    let rig = proxy(baseline, "").await;
    // In the order of the Python tests' names.
    rig.provider.will(Reply::events(OVERLOADED));
    rig.provider.will(Turn::default());
    rig.provider.will(full());
    rig.provider.will(full());
    rig.provider.will(refusal(429, &[("retry-after", "1")]));
    rig.provider.will(Turn::default());
    let first_event = &Dialect::Gemini.events(&Turn::saying(&["One. ", "Two."]), true)[0];
    let error = json!({ "error": { "code": 503, "message": "busy", "status": "UNAVAILABLE" } });
    rig.provider.will(Reply::events(format!("{first_event}{error:#}\n")));
    let by_id = json!([{ "id": "o3" }, { "id": "gpt-4o-mini" }, { "id": "claude-haiku-4-5" }]);
    let by_name =
        json!([{ "name": "models/gemini-2.5-flash" }, { "name": "models/gemini-4-neon" }]);
    rig.provider.will(Reply::json(200, &json!({ "object": "list", "data": by_id })));
    rig.provider.will(Reply::json(200, &json!({ "data": by_id, "has_more": false })));
    rig.provider.will(Reply::json(200, &json!({ "models": by_name })));

    let talon = rig.server().rest.clone();
    run_python("test_provider_errors", &[("TALON_URL", &talon), ("AGENT_KEY", KEY)]).await;
    assert_eq!(rig.provider.count(), 10);
}
