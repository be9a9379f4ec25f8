//! Tests stored objects and batches on the proxy.

use super::*;

const BATCHES: &str = "POST /v1/proxy/anthropic/v1/messages/batches";
const NOT_OWNED: &str = "403 stored_object_not_owned";

async fn with_all_routes(defaults: &str) -> Rig {
    let setup =
        Setup::new(&format!("{{defaults: {{{defaults}}}, constraints: {{{ALL_ROUTES}}}}}")).await;
    let setup = setup
        .provider("backup", "api_family: anthropic")
        .provider("openai", "")
        .provider("gemini", "");
    setup.provider("anthropic", "fallback: [{provider: backup}]").serve().await
}

#[tokio::test]
async fn a_route_that_stores_or_cannot_be_inspected_is_off_and_its_refusal_names_the_key() {
    let rig = Setup::new("{}").await.provider("openai", "").provider("gemini", "").serve().await;
    let cases = [
        ("POST openai/v1/audio/speech", json!({}), "audio"),
        ("POST openai/v1/images/edits", json!({}), "images"),
        ("POST openai/v1/files", json!({}), "files"),
        ("GET openai/v1/batches", Value::Null, "batches"),
        ("DELETE openai/v1/conversations/conv_1", Value::Null, "conversations"),
        (
            "POST openai/v1/responses",
            json!({ "model": "gpt-4o-mini", "background": true }),
            "background",
        ),
        ("POST gemini/v1beta/cachedContents", json!({}), "cached_contents"),
        ("POST gemini/v1beta/interactions", json!({ "model": "gemini-2.5-flash" }), "interactions"),
        (
            "POST openai/model/stability.sd3-large-v1:0/invoke",
            json!({ "prompt": "a cat" }),
            "images",
        ),
    ];
    for (call, body, group) in cases {
        let call = call.replace(' ', " /v1/proxy/");
        let (_, refusal) = answer(rig.rest(&call, KEY).json(&body)).await;
        let fix = format!("add {group} to gateway.organization_policy.constraints.enabled_routes");
        assert_says(&refusal["error"]["message"], &fix);
    }
    assert_eq!(rig.provider.count(), 0);

    let unstored = json!({ "model": "gemini-2.5-flash", "input": "hi", "store": false });
    assert_eq!(
        rig.outcome("POST /v1/proxy/gemini/v1beta/interactions", KEY, &unstored).await,
        "200"
    );
}

#[tokio::test]
async fn a_batch_holds_its_budget_across_a_restart_until_its_results_are_fetched() {
    let mut rig = with_all_routes("daily_cost: 1").await;
    rig.provider_answers(json!({ "id": "msgbatch_1" }));
    assert_eq!(rig.outcome(BATCHES, KEY, &message_batch(100_000)).await, "200");
    rig.restart().await;
    let (_, reserved) = rig.spend().await;
    assert!((0.75..0.751).contains(&reserved), "{reserved}");
    assert_eq!(rig.outcome(BATCHES, KEY, &message_batch(100_000)).await, "403 budget_exceeded");

    let results = "GET /v1/proxy/anthropic/v1/messages/batches/msgbatch_1/results";
    assert_eq!(rig.outcome(results, OTHER_KEY, &Value::Null).await, NOT_OWNED);
    // A range of the results does not say what all of them cost.
    for (status, spend) in
        [(206, (reserved, reserved)), (200, (0.00225, 0.0)), (200, (0.00225, 0.0))]
    {
        rig.provider.will(Reply::Raw(status, Vec::new(), message_batch_results().into()));
        assert_eq!(rig.outcome(results, KEY, &Value::Null).await, status.to_string());
        assert_eq!(rig.spend().await, spend);
    }
    let costs = rig.site.run("costs --json").unwrap();
    assert_says(costs, "0.00225");
    rig.assert_replays();
}

#[tokio::test]
async fn a_batch_that_may_have_been_made_is_not_sent_again_and_is_charged() {
    let rig = with_all_routes("retry: {max_attempts: 2, initial_backoff: 1ms}").await;
    for status in [429, 500] {
        rig.provider.will(Reply::json(status, &json!({})));
    }
    assert_eq!(rig.outcome(BATCHES, KEY, &message_batch(100_000)).await, "500");
    assert_eq!((rig.provider.count(), rig.spend().await), (2, (0.0, 0.0)));

    rig.provider.will_stream().send(String::new()).unwrap();
    rig.rest(BATCHES, KEY).json(&message_batch(100_000)).send().await.unwrap().bytes().await.ok();
    eventually(async || rig.spend().await.1 == 0.0).await;
    assert_eq!(rig.provider.count(), 3);
    assert!(rig.spend().await.0 > 0.75);
}

#[tokio::test]
async fn another_agents_object_is_refused_however_its_id_is_written() {
    let rig = with_all_routes("").await;
    let model = json!({ "model": "models/gemini-2.5-flash" });
    rig.provider_answers(json!({ "name": "cachedContents/abc" }));
    assert_eq!(
        rig.outcome("POST /v1/proxy/gemini/v1beta/cachedContents", KEY, &model).await,
        "200"
    );
    rig.provider_answers(
        json!({ "id": "resp_A1", "output": [{ "id": "rs_1" }, { "container_id": "cntr_1" }] }),
    );
    let responses = "POST /v1/proxy/openai/v1/responses";
    assert_eq!(rig.outcome(responses, KEY, &json!({ "model": "gpt-4o-mini" })).await, "200");

    let generate = "POST /v1/proxy/gemini/v1beta/models/gemini-2.5-flash:generateContent";
    let by_uri = |uri| json!({ "contents": [{ "parts": [{ "file_data": { "file_uri": uri } }] }] });
    let cases = [
        (generate, json!({ "cachedContent": "cachedContents/abc" })),
        (generate, json!({ "cached_content": "projects/p/locations/l/cachedContents/ABC/" })),
        (generate, json!({ "cachedContent": "cachedContents/%61bc" })),
        (generate, by_uri("https://host.example/v1beta/files/abc:download?alt=media")),
        (responses, json!({ "previous_response_id": " resp_a1" })),
        (responses, json!({ "input": [{ "type": "reasoning", "id": "rs_1", "summary": [] }] })),
        (responses, json!({ "tools": [{ "type": "code_interpreter", "container": "cntr_1" }] })),
        ("POST /v1/proxy/backup/v1/responses", json!({ "previous_response_id": "resp_A1" })),
    ];
    for (call, body) in &cases {
        assert_eq!(rig.outcome(call, OTHER_KEY, body).await, NOT_OWNED, "{body}");
        assert_eq!(rig.outcome(call, KEY, body).await, "200", "{body}");
    }
    // A page that merely has `files` in its address is no stored object.
    assert_eq!(
        rig.outcome(generate, OTHER_KEY, &by_uri("https://host.example/files/abc")).await,
        "200"
    );
}

#[tokio::test]
async fn a_list_that_cannot_be_filtered_is_not_delivered() {
    let rig = with_all_routes("").await;
    let list = "GET /v1/proxy/gemini/v1beta/files";
    let page = json!({ "files": [{ "name": "files/secret" }] });
    let replies = [
        Reply::events(format!("data: {page}\n\n")),
        Reply::json(200, &json!({ "items": [{ "name": "files/secret" }] })),
        Reply::json(200, &json!([page])),
    ];
    for reply in replies {
        rig.provider.will(reply);
        assert_eq!(rig.outcome(list, KEY, &Value::Null).await, "502 response_not_inspectable");
    }

    let as_a_list = rig.rest("POST /v1/proxy/gemini/v1beta/cachedContents", KEY).json(&json!({}));
    assert_eq!(
        outcome_of(as_a_list.header("X-HTTP-Method-Override", "GET")).await,
        "405 method_not_allowed"
    );
    let in_the_query = "POST /v1/proxy/gemini/v1beta/cachedContents?%24httpMethod=GET";
    assert_eq!(rig.outcome(in_the_query, KEY, &json!({})).await, "405 method_not_allowed");
}

#[tokio::test]
async fn personal_data_in_one_piece_of_an_upload_is_refused() {
    let rig = with_all_routes("pii_action: redact").await;
    let url = [("x-goog-upload-url", "https://host.example/upload/v1beta/files?upload_id=u1")];
    rig.provider.will(Reply::Raw(200, url.into(), "".into()));
    let upload = "POST /v1/proxy/gemini/upload/v1beta/files";
    assert_eq!(rig.outcome(upload, KEY, &json!({})).await, "200");
    let piece = |key, text: &'static str| {
        let request = rig.rest(&format!("{upload}?upload_id=u1"), key).body(text);
        outcome_of(
            request.header("x-goog-upload-command", "upload").header("x-goog-upload-offset", "0"),
        )
    };
    assert_eq!(piece(KEY, "plain words").await, "200");
    assert_eq!(piece(KEY, "ana@example.org").await, "400 pii_policy_violation");
    assert_eq!(piece(OTHER_KEY, "plain words").await, NOT_OWNED);
}
