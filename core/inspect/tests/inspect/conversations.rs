//! The requests of native runs: which format a model is asked in, and how its earlier turns go back.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use talon_domain::family::Family;
use talon_domain::ids::ModelName;
use talon_domain::money::PriceList;
use talon_domain::policy::Provider;
use talon_domain::run::{RunApi, Said, Transcript, Turn};
use talon_inspect::providers::{RunModel, RunPrompt, StopReason, TurnRequest};

fn provider(family: Family, base_path: &str) -> Provider {
    Provider {
        vertex_place: None,
        host: "localhost".parse().expect("it is a host"),
        url: format!("http://localhost{base_path}").into(),
        base_path: base_path.trim_end_matches("/v1").into(),
        family,
        region: None,
        secret: None,
        models: Default::default(),
        aliases: BTreeMap::from([(name("prod"), name("gpt-6-sol"))]),
        tools: Default::default(),
        tool_action: None,
        prices: PriceList::Models(BTreeMap::new()),
        price_details: Default::default(),
        fallbacks: Vec::new(),
        asks_for_usage: true,
        store: Default::default(),
        run_api: RunApi::Auto,
    }
}

fn name(model: &str) -> ModelName {
    model.parse().expect("it is a model's name")
}

fn model_at<'a>(provider: &'a Provider, model: &str, transcript: &Transcript) -> RunModel<'a> {
    RunModel::new(&"p".parse().expect("it is a name"), provider, &name(model), transcript)
}

fn request_of(model: &RunModel<'_>, transcript: &Transcript) -> TurnRequest {
    model.request(&RunPrompt {
        model: &name("unused"),
        instructions: "Act.",
        transcript,
        tools: &[],
        is_planning: false,
        output_tokens: 99,
    })
}

/// The request's path, and the field that holds its cap if that is at the top.
fn described(model: &RunModel<'_>) -> String {
    let TurnRequest { path, body } = request_of(model, &Transcript::default());
    let cap = body.as_object().expect("it is an object").iter().find(|(_, value)| **value == 99);
    format!("{path} {}", cap.map_or("", |(field, _)| field)).trim().into()
}

const RESPONSES: &str = "/v1/responses max_output_tokens";
const CHAT: &str = "/v1/chat/completions max_completion_tokens";
const OLDER_CHAT: &str = "/v1/chat/completions max_tokens";

#[test]
fn the_models_name_chooses_the_api_unless_the_operator_has() {
    let cases = [
        (
            RunApi::Auto,
            "gpt-5.5 gpt-5.6-sol gpt-5.10 gpt-6.3-astra openai/GPT-6-luna prod",
            RESPONSES,
        ),
        (RunApi::Auto, "gpt-5-pro gpt-5.1-codex-max codex-mini-latest o3-deep-research", RESPONSES),
        (RunApi::Auto, "gpt-5.4-mini gpt-5 gpt-4o-mini gpt-35-turbo gpt-41 o4-mini", CHAT),
        (
            RunApi::Auto,
            "mistral-small-latest llama3.2:3b gpt-oss:20b gemini-2.5-pro olmo",
            OLDER_CHAT,
        ),
        (RunApi::Responses, "gpt-4o-mini llama3.2:3b", RESPONSES),
        (RunApi::ChatCompletions, "gpt-6-sol", CHAT),
        (RunApi::ChatCompletions, "mistral-small-latest", OLDER_CHAT),
    ];
    for (run_api, models, expected) in cases {
        let provider = Provider { run_api, ..provider(Family::OpenAi, "") };
        for model in models.split(' ') {
            assert_eq!(
                described(&model_at(&provider, model, &Transcript::default())),
                expected,
                "{model}"
            );
        }
    }
}

#[test]
fn the_path_fits_the_base_url() {
    for (family, base_path, model, expected) in [
        (Family::Azure, "", "prod", "/openai/v1/responses max_output_tokens"),
        (Family::Azure, "", "unmapped", "/openai/v1/chat/completions max_completion_tokens"),
        (Family::Azure, "/openai/v1", "prod", RESPONSES),
        (
            Family::Gemini,
            "",
            "models/gemini-4-neon",
            "/v1beta/models/gemini-4-neon:generateContent",
        ),
        (Family::Gemini, "/v1beta", "gemini-4-neon", "/models/gemini-4-neon:generateContent"),
    ] {
        let provider = provider(family, base_path);
        assert_eq!(described(&model_at(&provider, model, &Transcript::default())), expected);
    }
}

#[test]
fn only_an_error_about_the_format_changes_it_and_none_is_tried_twice() {
    let no_tools = "Function tools are not supported in /v1/chat/completions. Use /v1/responses.";
    let extra_field = r#"{"detail":[{"type":"extra_forbidden","loc":["max_completion_tokens"]}]}"#;
    let cases = [
        ("gpt-5.4", 400, no_tools, Some(RESPONSES)),
        ("gpt-5.4", 422, extra_field, Some(OLDER_CHAT)),
        ("router", 400, "Use 'max_completion_tokens' instead of 'max_tokens'.", Some(CHAT)),
        ("gpt-6-sol", 404, "", Some(CHAT)),
        ("gpt-6-sol", 400, "Your input is too long.", None),
        ("gpt-5.4", 404, "The model does not exist.", None),
        ("gpt-5.4", 429, no_tools, None),
        ("gpt-5.4", 400, "Invalid signature.", None),
    ];
    let provider = provider(Family::OpenAi, "");
    let transcript = Transcript::default();
    for (model, status, error, expected) in cases {
        let mut model = model_at(&provider, model, &transcript);
        let has_changed = model.adapt_to_error(&transcript, status, error.as_bytes());
        assert_eq!(has_changed.then(|| described(&model)).as_deref(), expected, "{error}");
        let more = (0..3).filter(|_| model.adapt_to_error(&transcript, status, error.as_bytes()));
        assert!(more.count() <= 1, "{error}");
    }
    let pinned = Provider { run_api: RunApi::ChatCompletions, ..provider };
    assert!(!model_at(&pinned, "gpt-5.4", &transcript).adapt_to_error(
        &transcript,
        400,
        no_tools.as_bytes()
    ));
}

#[test]
fn a_chat_turn_that_an_earlier_release_stored_goes_on_in_either_api() {
    let call = json!({ "id": "call_9", "type": "function", "function": { "name": "refund", "arguments": "{}" } });
    let message = json!({ "role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call] });
    let stored = json!({
        "message": message.to_string(), "text": "", "was_planning": false,
        "calls": [{ "id": "call_9", "name": "refund", "arguments": "{}" }],
    });
    let turn: Turn = serde_json::from_value(stored).unwrap();
    let result = Said::Result { text: "ok".into(), is_error: false };
    let transcript = Transcript(vec![Said::Prompt("Go".into()), Said::Turn(turn), result]);
    let provider = provider(Family::OpenAi, "");
    let body_for = |model| request_of(&model_at(&provider, model, &transcript), &transcript).body;

    let chat = body_for("gpt-4o-mini");
    assert_eq!(
        (&chat["messages"][2], &chat["messages"][3]["tool_call_id"]),
        (&message, &json!("call_9"))
    );
    assert_eq!(
        body_for("gpt-6-sol")["input"],
        json!([
            { "type": "message", "role": "user", "content": "Go" },
            { "type": "function_call", "call_id": "t0000c000", "name": "refund", "arguments": "{}" },
            { "type": "function_call_output", "call_id": "t0000c000", "output": "ok" },
        ])
    );
}

#[test]
fn each_format_says_what_the_model_wrote_and_why_it_stopped() {
    use StopReason::{Filtered, Finished, Truncated};
    let candidate = |reason: &str, parts: Value| json!({ "candidates": [{ "finishReason": reason, "content": { "parts": parts } }] });
    let incomplete = |reason: &str| json!({ "status": "incomplete", "incomplete_details": { "reason": reason }, "output": [] });
    let thought = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] });
    let in_parts = json!({ "content": [thought, { "type": "text", "text": "Hi" }] });
    let cases = [
        (
            "gemini",
            candidate("STOP", json!([{ "text": "Hm.", "thought": true }, { "text": "Hi" }])),
            Some(("Hi", Finished)),
        ),
        ("gemini", candidate("MAX_TOKENS", Value::Null), Some(("", Truncated))),
        ("gemini", candidate("SAFETY", Value::Null), Some(("", Filtered))),
        ("gemini", candidate("MALFORMED_FUNCTION_CALL", json!([{ "text": "Hi" }])), None),
        ("gemini", json!({ "promptFeedback": { "blockReason": "OTHER" } }), Some(("", Filtered))),
        ("gemini", json!([]), None),
        ("gpt-6-sol", incomplete("max_output_tokens"), Some(("", Truncated))),
        ("gpt-6-sol", incomplete("content_filter"), Some(("", Filtered))),
        ("gpt-6-sol", json!({ "status": "failed", "output": [] }), None),
        ("gpt-6-sol", json!({ "output": [7] }), None),
        ("magistral", json!({ "choices": [{ "message": in_parts }] }), Some(("Hi", Finished))),
    ];
    for (model, reply, expected) in cases {
        let provider =
            provider(if model == "gemini" { Family::Gemini } else { Family::OpenAi }, "");
        let read =
            model_at(&provider, model, &Transcript::default()).reply(reply.to_string().as_bytes());
        assert_eq!(
            read.as_ref().map(|read| (read.turn.text.as_str(), read.stop_reason)),
            expected,
            "{reply}"
        );
    }
}
