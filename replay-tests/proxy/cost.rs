//! Tests reservations and their settlement.

use serde_json::json;
use talon_standins::{Reply, Turn};
use tokio::task::JoinSet;

use super::*;

#[tokio::test]
async fn usage_is_priced_by_each_providers_rules() {
    let rig = proxy("{}", "").await;
    let cached = json!({ "cached_tokens": 700, "cache_write_tokens": 200 });
    let anthropic = json!({ "input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 0 });
    let lasting = json!({ "input_tokens": 0, "cache_creation_input_tokens": 200, "cache_creation": { "ephemeral_1h_input_tokens": 100 } });
    let compacted = json!({ "input_tokens": 100, "iterations": [{ "type": "compaction", "input_tokens": 900 }, { "type": "message", "input_tokens": 100 }] });
    let gemini = json!({ "promptTokenCount": 800, "cachedContentTokenCount": 700, "candidatesTokenCount": 20, "thoughtsTokenCount": 80 });
    let cases = [
        (Dialect::Chat, json!({ "prompt_tokens": 1000, "prompt_tokens_details": cached }), 0.42),
        (Dialect::Responses, json!({ "input_tokens": 1000, "input_tokens_details": cached }), 0.42),
        (Dialect::Anthropic, anthropic, 0.42),
        (Dialect::Anthropic, lasting, 0.325),
        (Dialect::Anthropic, compacted, 1.0),
        (
            Dialect::Chat,
            json!({ "prompt_tokens": 0, "completion_tokens": 100, "completion_tokens_details": { "reasoning_tokens": 80 } }),
            1.0,
        ),
        (Dialect::Gemini, gemini, 1.17),
        (Dialect::Chat, json!({ "prompt_tokens": 0, "completion_tokens": 0 }), 0.0),
    ];
    for (dialect, usage, cost) in cases {
        rig.provider.will(Reply::json(200, &json!({ "usage": usage, "usageMetadata": usage })));
        text_of(rig.asking(dialect, "hi", false)).await;
        assert_eq!(charged(&rig.settlement().await), ("reported", cost), "{usage}");
    }
    let body = Dialect::Anthropic.request("hi", false).2;
    rig.provider.will(Reply::json(200, &json!({ "input_tokens": 9 })));
    text_of(rig.post("anthropic/v1/messages/count_tokens", &body)).await;
    assert_eq!(charged(&rig.settlement().await), ("reported", 0.0));

    let session = rig.session().await;
    let costs = rig.admin("GET /v1/costs").await;
    let budget = &rig.admin("GET /v1/agents/a").await["budgets"][0];
    assert_eq!(
        [&session["total_cost"], &costs["total_cost"], &budget["spent"]],
        [&json!(4.755); 3]
    );
    assert_eq!(
        (&session["estimated_cost"], &session["tokens"]["cache_read"]),
        (&json!(0.0), &json!(2800))
    );
}

#[tokio::test]
async fn a_streams_usage_is_asked_for_read_once_and_hidden() {
    let rig = proxy(REDACT, "").await;
    for dialect in Dialect::ALL {
        let (status, reply) = text_of(rig.asking(dialect, "hi", true)).await;
        assert_eq!(status, 200, "{reply}");
        assert!(!reply.contains("prompt_tokens"), "{reply}");
        let record = rig.last_record().await;
        assert_eq!(
            (charged(&record), &record["execution"]["tokens"]),
            (("reported", 0.45), &json!({ "input": 50, "output": 40 }))
        );
    }
    let body = json!({ "model": "gpt-4o-mini", "stream": true, "stream_options": { "include_usage": true } });
    assert_says(text_of(rig.post("openai/v1/chat/completions", &body)).await.1, "prompt_tokens");
    rig.provider.will(Turn { usage: None, ..Turn::default() });
    text_of(rig.asking(Dialect::Anthropic, "hi", true)).await;
    assert_eq!(charged(&rig.settlement().await), ("estimated", 5.026));
    assert_says(rig.site.run("costs").unwrap(), "$7.276 ($5.026 of it estimated)");
}

#[tokio::test]
async fn parallel_calls_reserve_their_whole_caps() {
    let rig = proxy("{}", "policies: {cost_limits: {daily: 100}}").await;
    let streams: Vec<_> = (0..3).map(|_| rig.provider.will_stream()).collect();
    let body = json!({ "model": "gpt-4o-mini", "max_tokens": 3000, "stream": true });
    let calls: JoinSet<_> =
        (0..20).map(|_| rig.post("openai/v1/chat/completions", &body).send()).collect();
    let mut open: Vec<_> = calls.join_all().await.into_iter().map(Result::unwrap).collect();
    open.retain(|response| response.status() == 200);
    assert_eq!((open.len(), rig.provider.count()), (3, 3));
    assert_eq!(rig.session().await["reserved_cost"], 90.042);
    for stream in streams {
        stream.send(Dialect::Chat.events(&Turn::default(), true).concat()).unwrap();
    }
    rig.settlement().await;
    assert_eq!(rig.session().await["total_cost"], 1.35);
    assert_eq!(code_of(rig.post("openai/v1/chat/completions", &body)).await, "200");
}

#[tokio::test]
async fn a_long_prompt_is_reserved_and_settled_at_its_tier() {
    let rig = proxy("{}", "").await;
    rig.provider.will(Turn { usage: Some((300_000, 1000)), ..Turn::default() });
    let body =
        json!({ "model": "gpt-5.4", "max_tokens": 1000, "messages": ["word".repeat(280_000)] });
    text_of(rig.post("openai/v1/chat/completions", &body)).await;
    let record = rig.settlement().await;
    assert_eq!(
        (charged(&record).1, &record["execution"]["estimated_cost"]),
        (1.5225, &json!(1.42257))
    );
}

#[tokio::test]
async fn a_refusal_releases_and_anything_unclear_is_an_estimate() {
    let mut rig = proxy("{}", "").await;
    let ended = |record: &Value| {
        format!("{} {}", record["response"]["ending"].as_str().unwrap(), charged(record).0)
    };
    rig.provider.will(Reply::json(400, &json!({ "error": { "message": "too long" } })));
    text_of(rig.chat("hi")).await;
    assert_eq!(ended(&rig.settlement().await), "provider_error released");

    let provider = rig.provider.will_stream();
    let mut response = rig.asking(Dialect::Chat, "hi", true).send().await.unwrap();
    provider.send(Dialect::Chat.events(&Turn::saying(&["one "; 5]), true)[..6].concat()).unwrap();
    read_until(&mut response, "one").await;
    drop(response);
    assert_eq!(ended(&rig.settlement().await), "client_disconnected estimated");
    provider.closed().await;

    for (crashes, expected) in
        [(false, "client_disconnected estimated"), (true, "interrupted estimated")]
    {
        let before = rig.provider.count();
        rig.provider.will(Reply::Hang);
        let call = tokio::spawn(rig.chat("hi").send());
        eventually(async || rig.provider.count() > before).await;
        if crashes {
            drop(rig.take_server());
            rig.resume();
        }
        call.abort();
        assert_eq!(ended(&rig.settlement().await), expected);
    }
    rig.restart().await;
    let records = evidence(&rig.site, "--session s");
    assert_eq!(records.iter().filter(|record| record["response"].is_object()).count(), 4);
    let session = rig.session().await;
    let sum = records.iter().map(|record| charged(record).1).sum::<f64>();
    assert!((session["total_cost"].as_f64().unwrap() - sum).abs() < 1e-9);
    assert_eq!(session["total_cost"], session["estimated_cost"]);
}
