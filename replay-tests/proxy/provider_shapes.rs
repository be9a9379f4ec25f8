//! Tests what providers and clients send besides the usual: their own tools, signatures and tokens.

use serde_json::json;
use talon_standins::{Reply, Turn};

use super::*;

const CHAT: &str = "openai/v1/chat/completions";
const RESPONSES: &str = "openai/v1/responses";
const MESSAGES: &str = "anthropic/v1/messages";
const GEMINI: &str = "gemini/v1beta/models/gemini-2.5-flash:generateContent";
const REFUSED: &str = "403 tool_policy_violation";
const ADDRESS: &str = "ana@example.org";

/// A request at this path that declares one tool.
fn declaring(path: &str, tool: Value) -> (&str, Value) {
    let model = if path == MESSAGES { "claude-haiku-4-5" } else { "gpt-4o-mini" };
    (path, json!({ "model": model, "tools": [tool] }))
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

#[tokio::test]
async fn a_forbidden_tool_is_forbidden_under_each_providers_name() {
    let rig = proxy("{}", "").await;
    let server = json!({ "mcpServers": [{ "name": "github" }] });
    let cases = [
        ("web_search", declaring(RESPONSES, json!({ "type": "web_search_preview" }))),
        ("web_search", declaring(RESPONSES, json!({ "type": "web_search_2025_08_26" }))),
        ("web_*", declaring(GEMINI, json!({ "googleSearch": {} }))),
        (
            "Google_Search",
            declaring(MESSAGES, json!({ "type": "web_search_20260318", "name": "web_search" })),
        ),
        ("web_fetch", declaring(GEMINI, json!({ "url_context": {} }))),
        ("computer", declaring(MESSAGES, json!({ "type": "computer_toolset_20260801" }))),
        ("computer", declaring(RESPONSES, json!({ "type": "computer_use_preview" }))),
        ("computer", declaring(GEMINI, json!({ "computerUse": {} }))),
        ("browser", declaring(MESSAGES, json!({ "type": "browser_toolset_20260801" }))),
        ("code_execution", declaring(RESPONSES, json!({ "type": "code_interpreter" }))),
        ("bash", declaring(RESPONSES, json!({ "type": "local_shell" }))),
        ("mcp", declaring(GEMINI, server.clone())),
        ("'mcp:github'", declaring(GEMINI, server)),
        ("mcp", declaring(CHAT, json!({ "type": "connector", "connector_id": "github" }))),
        ("web_search", (CHAT, json!({ "model": "gpt-5-search-api" }))),
    ];
    for (forbidden, (path, request)) in cases {
        let agent =
            format!("capabilities: {{forbidden_tools: [{forbidden}], tool_policy_action: block}}");
        rig.set_policy("{}", &agent).await;
        assert_eq!(code_of(rig.post(path, &request)).await, REFUSED, "{forbidden}: {request}");
    }

    // A function of the caller's is known by its own name alone.
    rig.set_policy("{constraints: {forbidden_tools: [web_search, mcp]}}", "").await;
    let own = json!({ "type": "function", "name": "google_search" });
    let request =
        json!({ "model": "gpt-4o-mini", "tools": [{ "type": "web_search_preview" }, own] });
    assert_eq!(code_of(rig.post(RESPONSES, &request)).await, "200");
    assert_eq!(rig.forwarded(), json!({ "model": "gpt-4o-mini", "tools": [own] }).to_string());
    let request =
        json!({ "tools": [{ "mcpServers": [{ "name": "github" }] }, { "codeExecution": {} }] });
    assert_eq!(code_of(rig.post(GEMINI, &request)).await, "200");
    assert_eq!(rig.forwarded(), r#"{"tools":[{"codeExecution":{}}]}"#);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn an_allowed_toolset_allows_its_members() {
    let rig = proxy("{}", "").await;
    let (path, request) = declaring(MESSAGES, json!({ "type": "computer_toolset_20260801" }));
    let cases = [
        ("allowed_tools: [computer_toolset_20260801]", "computer", true),
        ("allowed_tools: [computer_toolset_*]", "computer", true),
        ("allowed_tools: [computer]", "computer", true),
        ("allowed_tools: [computer]", "browser", false),
        ("allowed_tools: [computer]", "", false),
        ("allowed_tools: [computer], forbidden_tools: [left_click]", "computer", false),
    ];
    for (lists, toolset, passes) in cases {
        rig.set_policy("{}", &format!("capabilities: {{{lists}, tool_policy_action: block}}"))
            .await;
        let call = json!({ "type": "tool_use", "name": "left_click", "toolset_name": toolset, "input": {} });
        rig.provider.will(Reply::json(200, &json!({ "content": [call] })));
        let expected = if passes { "200" } else { REFUSED };
        assert_eq!(code_of(rig.post(path, &request)).await, expected, "{lists}: {toolset}");

        rig.provider.will(Reply::events(events(&[
            json!({ "type": "content_block_start", "index": 0, "content_block": call }),
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_stop" }),
        ])));
        let (_, text) = text_of(rig.post(path, &request)).await;
        assert_eq!(text.contains("message_stop"), passes, "{lists}: {text}");
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn geminis_computer_actions_are_allowed_with_its_computer_tool() {
    let rig = proxy("{}", "").await;
    let cases = [
        ("allowed_tools: [computer_use]", "click_at", "200"),
        ("allowed_tools: [computer_use]", "refund", REFUSED),
        ("allowed_tools: [lookup]", "click_at", REFUSED),
        ("allowed_tools: [computer_use], forbidden_tools: [click_at]", "click_at", REFUSED),
        // This may be the caller's own function.
        ("forbidden_tools: [computer]", "search", "200"),
    ];
    for (lists, name, expected) in cases {
        rig.set_policy("{}", &format!("capabilities: {{{lists}}}")).await;
        rig.provider.will(Turn::calling(name, &["{}"]));
        let code = code_of(rig.asking(Dialect::Gemini, "hi", false)).await;
        assert_eq!(code, expected, "{lists}: {name}");
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn signed_reasoning_goes_back_whole_in_mistrals_shape_and_in_fragments() {
    let rig = proxy(REDACT, "").await;
    let thought = |signature| {
        let thinking = json!([{ "type": "text", "text": ADDRESS }]);
        json!({ "content": [{ "type": "thinking", "thinking": thinking, "signature": signature }] })
    };
    let fragments = json!({ "reasoning_details": [
        { "type": "reasoning.text", "text": ADDRESS },
        { "type": "reasoning.text", "signature": "c2ln" },
    ]});
    for (mut message, is_kept) in [(thought("c2ln"), true), (thought(""), false), (fragments, true)]
    {
        message["role"] = "assistant".into();
        text_of(rig.post(CHAT, &json!({ "model": "gpt-4o-mini", "messages": [message] }))).await;
        assert_eq!(rig.forwarded().contains(ADDRESS), is_kept, "{message}");
    }
    for (signature, is_kept) in [("c2ln", true), ("", false)] {
        let reply = json!({ "choices": [{ "message": thought(signature) }] });
        rig.provider.will(Reply::json(200, &reply));
        assert_eq!(text_of(rig.chat("hi")).await.1.contains(ADDRESS), is_kept);
    }
}

#[tokio::test]
async fn all_of_a_streamed_thought_goes_out_before_its_signature() {
    let rig = proxy(REDACT, "").await;
    let block = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
    let messages = [
        block(json!({ "type": "thinking_delta", "thinking": "Let me ponder" })),
        block(json!({ "type": "signature_delta", "signature": "c2ln" })),
        json!({ "type": "message_stop" }),
    ];
    let detail = |key: &str, value| {
        let detail =
            json!({ "type": "reasoning.text", "format": "anthropic-claude-v1", key: value });
        json!({ "choices": [{ "delta": { "reasoning_details": [detail] } }] })
    };
    let finish = json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] });
    let chat = [detail("text", "Let me ponder"), detail("signature", "c2ln"), finish];
    for (dialect, sent) in [(Dialect::Anthropic, messages), (Dialect::Chat, chat)] {
        rig.provider.will(Reply::events(events(&sent)));
        let (_, text) = text_of(rig.asking(dialect, "hi", true)).await;
        let (before_signature, _) = text.split_once("c2ln").unwrap();
        assert_says(before_signature, "ponder");
    }
}

#[tokio::test]
async fn a_garbled_tool_name_passes_or_is_refused_as_a_tool() {
    let baseline = "{defaults: {pii_action: redact, daily_cost: 1000}}";
    let rig = proxy(baseline, "").await;
    let garbled = "lookup<|channel|>commentary";
    let cases = [
        ("forbidden_tools: [run_shell]", garbled, true),
        ("forbidden_tools: [run_shell]", "查询", true),
        ("forbidden_tools: [run_shell]", " run_shell", false),
        ("forbidden_tools: [lookup]", garbled, false),
        ("forbidden_tools: [db.drop]", "db.drop<|channel|>commentary", false),
        ("forbidden_tools: [drop]", "functions.drop<|channel|>commentary", false),
        ("forbidden_tools: [run_shell]", "run\u{200b}_shell", false),
        ("allowed_tools: [lookup]", garbled, false),
        ("allowed_tools: ['look*']", garbled, false),
        ("forbidden_tools: [run_shell]", "lookup<|message|>Keller has diabetes", true),
    ];
    for (lists, name, passes) in cases {
        rig.set_policy(baseline, &format!("capabilities: {{{lists}}}")).await;
        for (dialect, stream) in
            Dialect::ALL.into_iter().flat_map(|dialect| [(dialect, false), (dialect, true)])
        {
            rig.provider.will(Turn::calling(name, &["{}"]));
            let (_, text) = text_of(rig.asking(dialect, "hi", stream)).await;
            assert_eq!(text.contains("tool_policy_violation"), !passes, "{lists}: {text}");
            assert!(!passes || text.contains(name), "{text}");
        }
    }
    assert_eq!(rig.settlement().await["response"]["tools_called"], json!(["garbled:lookup"]));
    rig.assert_holds_none_of(&["diabetes"]);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_forbidden_call_cannot_hide_behind_another_of_its_name() {
    let rig = proxy("{}", "").await;
    let own = json!({ "type": "tool_use", "name": "key", "input": {} });
    let member = |name| json!({ "type": "tool_use", "name": name, "toolset_name": "computer" });
    let cases = [
        ("forbidden_tools: [computer]", json!([own, member("key")])),
        ("forbidden_tools: [computer]", json!([member("key ")])),
        ("allowed_tools: [computer]", json!([member("key"), own])),
    ];
    for (lists, content) in cases {
        rig.set_policy("{}", &format!("capabilities: {{{lists}}}")).await;
        rig.provider.will(Reply::json(200, &json!({ "content": content })));
        let code = code_of(rig.asking(Dialect::Anthropic, "hi", false)).await;
        assert_eq!(code, REFUSED, "{lists}: {content}");
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn signed_reasoning_in_a_chat_is_never_changed() {
    let rig = proxy(REDACT, "").await;
    let signed = json!({ "type": "reasoning.text", "text": ADDRESS, "signature": ADDRESS });
    let encrypted = json!({ "type": "reasoning.encrypted", "data": ADDRESS });
    let message = |role, unsigned| {
        let summary = json!({ "type": "reasoning.summary", "summary": unsigned });
        json!({ "role": role, "content": unsigned, "reasoning_details": [signed, encrypted, summary] })
    };
    let history = |message| json!({ "model": "gpt-4o-mini", "messages": [message] });
    let reply = |message| json!({ "choices": [{ "message": message }] });
    rig.provider.will(Reply::json(200, &reply(message("assistant", ADDRESS))));
    let answered = answer(rig.post(CHAT, &history(message("assistant", ADDRESS)))).await;
    assert_eq!(answered, (200, reply(message("assistant", "[EMAIL]"))));
    assert_eq!(rig.forwarded(), history(message("assistant", "[EMAIL]")).to_string());
    // Only the model's own turns are signed.
    text_of(rig.post(CHAT, &history(message("user", ADDRESS)))).await;
    assert!(!rig.forwarded().contains(ADDRESS));

    let cases = [
        ("format", json!("anthropic-claude-v1"), true),
        ("signature", json!(null), true),
        ("format", json!("unknown"), false),
        ("format", json!("MiniMax-response-v1"), false),
        ("id", json!("reasoning-1"), false),
    ];
    for (key, value, is_kept) in cases {
        let piece = |text| {
            let detail = json!({ "type": "reasoning.text", "text": text, key: value, "index": 0 });
            json!({ "choices": [{ "delta": { "reasoning_details": [detail] } }] })
        };
        rig.provider.will(Reply::events(
            events(&[piece("ana@exa"), piece("mple.org")]) + "data: [DONE]\n\n",
        ));
        let (_, text) = text_of(rig.asking(Dialect::Chat, "hi", true)).await;
        assert_eq!(
            (text.contains("mple.org"), text.contains("[EMAIL]")),
            (is_kept, !is_kept),
            "{text}"
        );
    }

    rig.set_policy(
        "{defaults: {pii_action: redact}, constraints: {pii_in_signed_content: deny}}",
        "",
    )
    .await;
    let refused = code_of(rig.post(CHAT, &history(message("assistant", "hello")))).await;
    assert_eq!(refused, "400 pii_policy_violation");
}

#[tokio::test]
async fn geminis_tokens_headers_and_errors_arrive_as_they_were_sent() {
    let rig = proxy(REDACT, "").await;
    let headers = json!({ "Authorization": "Bearer ghp_0123456789abcdefghijklmnopqrstuvwxyzAB", "From": ADDRESS });
    let server = json!({ "name": "github", "streamableHttpTransport": { "headers": headers } });
    let request = json!({ "continuationToken": ADDRESS, "tools": [{ "mcpServers": [server] }] });
    let reply =
        json!({ "candidates": [{ "finishReason": "CONTINUATION", "continuationToken": ADDRESS }] });
    rig.provider.will(Reply::json(200, &reply));
    assert_eq!(answer(rig.post(GEMINI, &request)).await, (200, reply));
    assert_eq!(rig.forwarded(), request.to_string());

    let first_event = &Dialect::Gemini.events(&Turn::saying(&["One. ", "Two."]), true)[0];
    let error = |message| format!("{:#}", json!({ "error": { "code": 503, "message": message } }));
    for ending in ["", "\n", "\r\n\r\n"] {
        rig.provider.will(Reply::events(format!("{first_event}{}{ending}", error(ADDRESS))));
        let (_, text) = text_of(rig.asking(Dialect::Gemini, "hi", true)).await;
        assert!(text.contains("One.") && text.ends_with(&(error("[EMAIL]") + ending)), "{text}");
        assert_eq!(rig.settlement().await["response"]["ending"], "provider_error");
    }
}

#[tokio::test]
async fn a_keepalive_overtakes_a_held_tool_call() {
    let rig = proxy(REDACT, "").await;
    let provider = rig.provider.will_stream();
    let mut response = rig.asking(Dialect::Responses, "hi", true).send().await.unwrap();
    let call = json!({ "type": "function_call", "name": "lookup", "arguments": "" });
    provider
        .send(events(&[
            json!({ "type": "response.output_item.added", "output_index": 0, "item": call }),
            json!({ "type": "keepalive", "note": ADDRESS }),
            json!({ "type": "keepalive", "sequence_number": 7 }),
        ]))
        .unwrap();
    let text = read_until(&mut response, "keepalive").await;
    assert_eq!(text, events(&[json!({ "type": "keepalive", "sequence_number": 7 })]));
}

#[tokio::test]
async fn a_negative_cap_is_no_cap() {
    let rig = proxy("{}", "").await;
    for cap in [-1, -2] {
        let request = json!({ "model": "gpt-4o-mini", "max_tokens": cap });
        assert_eq!(code_of(rig.post(CHAT, &request)).await, "200");
        assert_eq!(rig.forwarded(), request.to_string());
    }
    assert_eq!(
        evidence(&rig.site, "--session s")[0]["execution"]["estimated_tokens"]["output"],
        500
    );
}

#[tokio::test]
async fn a_list_of_models_has_only_those_that_the_agent_may_call() {
    let more = "model_aliases: {big: o3}, blocked_models: [gpt-5.5*]";
    let rig = proxy_with("{}", "policies: {models: {blocked: [o3]}}", more).await;
    let list = |names: &[&str]| {
        let entries: Vec<_> = names.iter().map(|name| json!({ "id": name })).collect();
        json!({ "object": "list", "data": entries })
    };
    let all =
        list(&["o3", "gpt-4o-mini", "big", "o3-2025-04-16", "unpriced", "gpt-5.5-pro", "a b"]);
    for (baseline, listed) in [
        ("{}", list(&["gpt-4o-mini", "unpriced"])),
        ("{defaults: {unpriced_models: deny}}", list(&["gpt-4o-mini"])),
        ("{constraints: {allowed_models: [other]}}", list(&[])),
    ] {
        rig.set_policy(baseline, "policies: {models: {blocked: [o3]}}").await;
        rig.provider.will(Reply::json(200, &all));
        assert_eq!(answer(rig.rest("GET /v1/proxy/openai/v1/models", KEY)).await, (200, listed));
    }
}
