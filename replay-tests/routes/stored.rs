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
    let cases = [
        (206, "502 response_not_inspectable", (reserved, reserved)),
        (200, "200", (0.00225, 0.0)),
        (200, "200", (0.00225, 0.0)),
    ];
    for (status, outcome, spend) in cases {
        rig.provider.will(Reply::Raw(status, Vec::new(), message_batch_results().into()));
        assert_eq!(outcome_of(rig.rest(results, KEY).header("Range", "bytes=1-")).await, outcome);
        assert!(!rig.provider.received().iter().any(|sent| sent.headers.contains_key("range")));
        assert_eq!(rig.spend().await, spend);
    }
    let costs = rig.site.run("costs --json").unwrap();
    assert_says(costs, "0.00225");
    rig.assert_replays();
}

#[tokio::test]
async fn a_batch_holds_a_shared_cap_until_it_is_fetched_and_is_under_no_limit_on_tokens() {
    let limits = "tenants: {default: {daily_cost: 1, tokens_per_min: 100}}";
    let setup = Setup::new(&format!("{{{limits}, constraints: {{{ALL_ROUTES}}}}}")).await;
    let rig = setup.provider("anthropic", "").serve().await;
    let batch = message_batch(100_000);
    rig.provider_answers(json!({ "id": "msgbatch_1" }));
    assert_eq!(rig.outcome(BATCHES, KEY, &batch).await, "200");
    assert_eq!(rig.outcome(BATCHES, OTHER_KEY, &batch).await, "403 budget_exceeded");

    rig.provider.will(Reply::Raw(200, Vec::new(), message_batch_results().into()));
    let results = "GET /v1/proxy/anthropic/v1/messages/batches/msgbatch_1/results";
    assert_eq!(outcome_of(rig.rest(results, KEY)).await, "200");
    rig.provider_answers(json!({ "id": "msgbatch_2" }));
    assert_eq!(rig.outcome(BATCHES, OTHER_KEY, &batch).await, "200");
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

    rig.provider.will(Reply::json(504, &json!({})));
    assert_eq!(rig.outcome(BATCHES, KEY, &message_batch(100_000)).await, "504");
    assert!(rig.spend().await.0 > 1.5);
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
    let chat = "POST /v1/proxy/gemini/v1beta/openai/chat/completions";
    let image =
        json!({ "type": "image_url", "image_url": "https://host.example/v1beta/files/abc" });
    let cases = [
        (chat, json!({ "extra_body": { "google": { "cached_content": "cachedContents/abc" } } })),
        (chat, json!({ "messages": [{ "content": [image] }] })),
        (
            responses,
            json!({ "input": [{ "type": "reasoning", "id": "rs_1", "encrypted_content": "" }] }),
        ),
        (
            responses,
            json!({ "input": [{ "type": "web_search_call", "id": "rs_1", "action": {} }] }),
        ),
        (generate, json!({ "cachedContent": "cachedContents/abc" })),
        (generate, json!({ "cached_content": "projects/p/locations/l/cachedContents/ABC/" })),
        (generate, json!({ "cachedContent": "cachedContents/%61bc" })),
        (generate, by_uri("https://host.example/v1beta/files/abc:download?alt=media")),
        (generate, by_uri("https://generativelanguage.googleapis.com/v1/files/abc")),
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
    for page in ["https://host.example/files/abc", "https://host.example/v1/files/abc"] {
        assert_eq!(rig.outcome(generate, OTHER_KEY, &by_uri(page)).await, "200");
    }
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

    for _ in 0..200 {
        rig.provider_answers(
            json!({ "files": [{ "name": "files/secret" }], "nextPageToken": "n" }),
        );
    }
    let (status, refusal) = answer(rig.rest(list, KEY)).await;
    assert_eq!(status, 502);
    assert_says(&refusal["error"]["message"], "ask for larger pages");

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

#[tokio::test]
async fn a_container_that_talon_never_saw_made_stays_shared() {
    let rig = with_all_routes("").await;
    let request = json!({ "model": "claude-sonnet-4-6", "container": "container_shared" });
    for key in [KEY, OTHER_KEY] {
        rig.provider_answers(json!({ "container": { "id": "container_shared" } }));
        assert_eq!(rig.outcome("POST /v1/proxy/anthropic/v1/messages", key, &request).await, "200");
    }
}

#[tokio::test]
async fn an_item_that_is_added_to_a_conversation_is_its_agents() {
    let rig = with_all_routes("").await;
    for (key, id) in [(KEY, "conv_a"), (OTHER_KEY, "conv_b")] {
        rig.provider_answers(json!({ "id": id }));
        let created = rig.outcome("POST /v1/proxy/openai/v1/conversations", key, &json!({})).await;
        assert_eq!(created, "200");
    }
    let add_to = |id| format!("POST /v1/proxy/openai/v1/conversations/{id}/items");
    rig.provider_answers(json!({ "data": [{ "id": "msg_1", "role": "user", "content": "hi" }] }));
    assert_eq!(rig.outcome(&add_to("conv_a"), KEY, &json!({ "items": [] })).await, "200");

    let by_id = json!({ "input": [{ "type": "item_reference", "id": "msg_1" }] });
    assert_eq!(
        rig.outcome("POST /v1/proxy/openai/v1/responses", OTHER_KEY, &by_id).await,
        NOT_OWNED
    );
    let in_full = json!({ "items": [{ "id": "msg_1", "role": "user", "content": "mine" }] });
    assert_eq!(rig.outcome(&add_to("conv_b"), OTHER_KEY, &in_full).await, NOT_OWNED);
    assert_eq!(rig.outcome(&add_to("conv_a"), KEY, &in_full).await, "200");
}

#[tokio::test]
async fn keeping_cached_content_longer_must_fit_the_budget() {
    let rig = with_all_routes("daily_cost: 5").await;
    let caches = "POST /v1/proxy/gemini/v1beta/cachedContents";
    let text = "word ".repeat(20_000);
    let for_centuries = json!({
        "model": "models/gemini-2.5-flash",
        "contents": [{ "parts": [{ "text": text }] }],
        "expireTime": "2400-01-01T00:00:00Z",
    });
    assert_says(rig.outcome(caches, KEY, &for_centuries).await, "403");

    let usage = json!({ "totalTokenCount": 100_000 });
    rig.provider_answers(json!({ "name": "cachedContents/abc", "usageMetadata": usage }));
    assert_eq!(
        rig.outcome(caches, KEY, &json!({ "model": "models/gemini-2.5-flash" })).await,
        "200"
    );
    let (before, _) = rig.spend().await;
    let update = "PATCH /v1/proxy/gemini/v1beta/cachedContents/abc";
    assert_says(rig.outcome(update, KEY, &json!({ "ttl": "31536000s" })).await, "403");
    let trimmed = format!("{update}?fields=name");
    assert_eq!(rig.outcome(&trimmed, KEY, &json!({ "ttl": "1s" })).await, "400 body_invalid_field");

    // A reply that does not say when the content expires costs what was asked for.
    rig.provider_answers(json!({ "name": "cachedContents/abc" }));
    assert_eq!(rig.outcome(update, KEY, &json!({ "ttl": "7200s" })).await, "200");
    let (after, _) = rig.spend().await;
    assert!((after - before - 0.9).abs() < 1e-9, "{after} - {before}");
    rig.assert_replays();
}

#[tokio::test]
async fn a_background_response_that_is_deleted_unread_costs_its_estimate() {
    let rig = with_all_routes("").await;
    rig.provider_answers(json!({ "id": "resp_1", "background": true, "status": "queued" }));
    let request = json!({ "model": "gpt-4o-mini", "background": true });
    assert_eq!(rig.outcome("POST /v1/proxy/openai/v1/responses", KEY, &request).await, "200");
    let (_, reserved) = rig.spend().await;
    assert!(reserved > 0.0);

    rig.provider_answers(json!({ "id": "resp_1", "deleted": true }));
    let delete = "DELETE /v1/proxy/openai/v1/responses/resp_1";
    assert_eq!(rig.outcome(delete, KEY, &Value::Null).await, "200");
    assert_eq!(rig.spend().await, (reserved, 0.0));
}

#[tokio::test]
async fn a_batch_with_a_billed_tool_reserves_its_fee_and_waits_for_its_results() {
    let rig = with_all_routes("pii_action: redact").await;
    let upload = |id: &str| {
        let body = json!({ "model": "gpt-5.4-mini", "tools": [{ "type": "web_search" }] });
        let line = json!({ "custom_id": id, "url": "/v1/responses", "body": body });
        let form = format!(
            "--e\r\nContent-Disposition: form-data; name=purpose\r\n\r\nbatch\r\n\
             --e\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\n{line}\r\n--e--\r\n"
        );
        let request = rig.rest("POST /v1/proxy/openai/v1/files", KEY).body(form);
        outcome_of(request.header("content-type", "multipart/form-data; boundary=e"))
    };
    assert_eq!(upload("ana@example.org").await, "400 pii_policy_violation");
    rig.provider_answers(json!({ "id": "file-in" }));
    assert_eq!(upload("1").await, "200");
    rig.provider_answers(json!({ "id": "batch_1" }));
    let batch = json!({ "input_file_id": "file-in" });
    assert_eq!(rig.outcome("POST /v1/proxy/openai/v1/batches", KEY, &batch).await, "200");
    let (_, reserved) = rig.spend().await;
    assert!(reserved > 0.01, "{reserved}");

    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    rig.provider_answers(
        json!({ "id": "batch_1", "status": "completed", "output_file_id": "file-out", "usage": usage }),
    );
    assert_eq!(
        rig.outcome("GET /v1/proxy/openai/v1/batches/batch_1", KEY, &Value::Null).await,
        "200"
    );
    assert_eq!(rig.spend().await, (reserved, reserved));

    let search = json!({ "type": "web_search_call", "status": "completed" });
    let body = json!({ "model": "gpt-5.4-mini", "output": vec![search; 20], "usage": usage });
    rig.provider_answers(
        json!({ "custom_id": "1", "response": { "status_code": 200, "body": body } }),
    );
    let results = "GET /v1/proxy/openai/v1/files/file-out/content";
    assert_eq!(rig.outcome(results, KEY, &Value::Null).await, "200");
    let (spent, reserved) = rig.spend().await;
    assert!((0.2..0.201).contains(&spent) && reserved == 0.0, "{spent}, {reserved}");
    rig.assert_replays();
}

#[tokio::test]
async fn a_block_list_covers_a_model_under_geminis_resource_name() {
    let setup = Setup::new("{constraints: {blocked_models: [gemini-2.5-flash]}}").await;
    let rig = setup.provider("gemini", "").serve().await;
    let chat = "POST /v1/proxy/gemini/v1beta/openai/chat/completions";
    let request = json!({ "model": "models/gemini-2.5-flash" });
    assert_eq!(rig.outcome(chat, KEY, &request).await, "403 model_not_allowed");
}
