//! Which positions are rewritten, and that every other byte survives.

use serde_json::{Value, json};
use talon_domain::content::Zone;
use talon_domain::route::Route::{self, *};

use crate::{facts, read, redact};

/// In the body, `TEXT` is an address that must be replaced and `KEPT` is one that must not be.
#[track_caller]
fn check(route: Route, body: impl ToString) {
    let body = body.to_string().replace("KEPT", "bo@example.org");
    let expected = body.replace("TEXT", "[EMAIL]");
    assert_eq!(redact(route, &body.replace("TEXT", "ana@example.org")), expected);
}

fn user(content: Value) -> Value {
    json!({ "messages": [{ "role": "user", "content": content }] })
}

#[test]
fn chat_text_is_replaced_in_every_role_and_turn() {
    check(
        ChatCompletions,
        json!({
            "messages": [
                { "role": "system", "content": "Caller is TEXT", "name": "TEXT" },
                { "role": "user", "content": [
                    { "text": "TEXT", "type": "text" },
                    { "type": "image_url", "image_url": { "url": "https://example.com/?u=TEXT" } },
                    { "image_url": { "url": "data:image/png,KEPT" }, "type": "image_url" },
                    { "type": "file", "file": { "filename": "TEXT", "file_data": "KEPT" } },
                ] },
                { "role": "assistant", "refusal": "TEXT", "tool_calls": [
                    { "id": "KEPT", "function": { "name": "f", "arguments": r#"{"id":"TEXT"}"# } },
                    { "custom": { "input": "to TEXT" } },
                ] },
                { "role": "tool", "tool_call_id": "KEPT", "content": "owner: TEXT" },
                { "role": "user", "content": "go on" },
            ],
            "tools": [{ "function": { "name": "f", "description": "TEXT", "parameters": { "default": "TEXT" } } }],
            "prediction": { "content": "TEXT" }, "stop": ["TEXT"], "user": "TEXT",
            "metadata": { "id": "TEXT" }, "seed": 4111111111111111u64,
        }),
    );
}

#[test]
fn responses_items_are_replaced_and_their_ids_kept() {
    let body = json!({
        "instructions": "TEXT", "previous_response_id": "KEPT",
        "prompt": { "id": "KEPT", "variables": { "id": "TEXT", "who": { "type": "input_text", "text": "TEXT" } } },
        "input": [
            { "role": "user", "content": [{ "type": "input_file", "filename": "TEXT", "file_id": "KEPT" }] },
            { "id": "KEPT", "encrypted_content": "KEPT", "summary": [{ "text": "TEXT" }], "type": "reasoning" },
            { "type": "function_call", "call_id": "KEPT", "arguments": r#"{"call_id":"TEXT"}"# },
            { "type": "function_call_output", "output": [{ "type": "input_text", "text": "TEXT" }] },
            { "type": "shell_call", "action": { "commands": ["mail TEXT"] } },
            { "type": "image_generation_call", "result": "KEPT" },
            { "type": "program_output", "result": "TEXT" },
            { "type": "program", "code": "TEXT", "fingerprint": "KEPT" },
            { "type": "not_yet_invented", "encrypted_content": "TEXT" },
        ],
        "tools": [{ "type": "mcp", "server_label": "crm", "authorization": "KEPT", "headers": { "From": "KEPT" } }],
    });
    for route in [Responses, ResponsesCompact, ResponsesInputTokens] {
        check(route, &body);
    }
}

#[test]
fn anthropic_blocks_are_replaced_and_signed_ones_kept() {
    let body = json!({
        "system": "Caller is TEXT", "metadata": { "user_id": "TEXT" },
        "mcp_servers": [{ "name": "crm", "authorization_token": "KEPT" }],
        "messages": [
            { "role": "user", "content": [
                { "type": "document", "title": "TEXT", "source": { "data": "TEXT", "type": "text" } },
                { "type": "document", "source": { "data": "KEPT", "type": "base64" } },
                { "type": "text", "text": "TEXT", "cache_control": { "type": "ephemeral" },
                  "citations": [{ "cited_text": "TEXT", "encrypted_index": "KEPT" }] },
            ] },
            { "role": "assistant", "content": [
                { "thinking": "mail KEPT", "signature": "c2ln", "type": "thinking" },
                { "type": "redacted_thinking", "data": "KEPT" },
                { "type": "compaction", "content": "KEPT", "signature": "c2ln" },
                { "type": "compaction", "content": "TEXT" },
                { "type": "tool_use", "id": "KEPT", "name": "send", "input": { "to": "TEXT" } },
            ] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "KEPT", "content": "TEXT" }] },
        ],
    });
    check(Messages, &body);
    check(CountTokens, &body);
}

#[test]
fn prompts_and_embedding_inputs_are_replaced() {
    check(Completions, json!({ "prompt": ["TEXT", "b"], "suffix": "TEXT" }));
    check(Embeddings, json!({ "input": ["a", "TEXT"], "user": "TEXT" }));
}

#[test]
fn only_the_position_makes_a_value_opaque() {
    let lookalikes = json!([
        { "type": "thinking", "thinking": "TEXT", "signature": "TEXT" },
        { "id": "TEXT", "data": "TEXT", "authorization_token": "TEXT", "url": "data:,TEXT" },
    ]);
    check(Messages, user(json!([{ "type": "tool_use", "input": { "content": lookalikes } }])));
    check(Messages, user(json!([{ "type": "tool_result", "content": lookalikes }])));
    check(Messages, json!({ "not_yet_invented": lookalikes }));
    check(Messages, user(json!([{ "type": "tool_use", "id": { "hidden": "TEXT" } }])));
}

#[test]
fn spelling_and_spacing_survive() {
    check(
        Embeddings,
        "{ \"z\" : 1.50E+2,\n\t\"input\":\"\\u00e9\\/\\ud83d\\ude00 TEXT \\ud83d\\n\", \"a\":-0 } ",
    );
}

#[test]
fn escapes_do_not_hide_a_value() {
    let body = r#"{"input":"a\n\u0061na\u0040example.or\u0067\tb"}"#;
    assert_eq!(redact(Embeddings, body), r#"{"input":"a\n[EMAIL]\tb"}"#);
}

#[test]
fn json_in_strings_still_parses_at_every_level() {
    let wrap = |inner: Value| {
        let outer = json!({ "result": inner.to_string() });
        user(outer.to_string().into()).to_string()
    };
    let before = json!({ "n": 4111111111111111u64, "s": "a\n\"ana@example.org\"", "k": 7 });
    let after = json!({ "n": "[CREDIT_CARD]", "s": "a\n\"[EMAIL]\"", "k": 7 });
    assert_eq!(redact(ChatCompletions, &wrap(before)), wrap(after));
}

#[test]
fn a_key_is_context_for_its_value() {
    let call = |input| user(json!([{ "type": "tool_use", "input": input }])).to_string();
    let secret: String = ('a'..='t').chain('A'..='T').collect();
    let before = json!({ "customerSsn": 123456789, "order": 123456789, "phones": ["4155550132"], "SecretAccessKey": secret });
    let after = json!({ "customerSsn": "[SSN]", "order": 123456789, "phones": ["[PHONE]"], "SecretAccessKey": "[CREDENTIAL]" });
    assert_eq!(redact(Messages, &call(before)), call(after));
}

#[test]
fn redacted_keys_stay_distinct() {
    let body = r#"{"metadata":{"a@example.org":1,"b@example.org":2,"[EMAIL_2]":3}}"#;
    assert_eq!(
        redact(Embeddings, body),
        r#"{"metadata":{"[EMAIL]":1,"[EMAIL_3]":2,"[EMAIL_2]":3}}"#
    );
}

#[test]
fn earlier_turns_keep_their_bytes_as_the_history_grows() {
    let history = |turns: usize| {
        let turn =
            |n| json!({ "role": "user", "content": format!("u{n}@example.org, 020 7946 0123") });
        redact(
            Messages,
            &json!({ "messages": (0..turns).map(turn).collect::<Value>() }).to_string(),
        )
    };
    assert!(!history(7).contains('@'));
    assert!(history(7).starts_with(history(3).strip_suffix("]}").unwrap()));
}

#[test]
fn only_the_chosen_findings_are_replaced() {
    let body =
        r#"{"messages":[{"content":"a@example.org"},{"content":"b@example.org","role":"tool"}]}"#;
    let inspection = read(ChatCompletions, body).unwrap();
    let text_only =
        inspection.rewrite(|finding| finding.zone == Zone::Text, Default::default()).unwrap();
    assert_eq!(text_only, body.replace("a@example.org", "[EMAIL]").as_bytes());
    assert_eq!(inspection.rewrite(|_| false, Default::default()), None);
}

#[test]
fn signed_reasoning_is_reported_and_never_rewritten() {
    let body = user(
        json!([{ "type": "thinking", "thinking": "mail ana@example.org", "signature": "c2ln" }]),
    );
    assert_eq!(facts(Messages, &body).findings[0].zone, Zone::Signed);
    assert_eq!(
        read(Messages, &body.to_string()).unwrap().rewrite(|_| true, Default::default()),
        None
    );
}
