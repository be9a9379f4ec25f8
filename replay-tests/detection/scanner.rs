//! Tests what holds for any extra detector, with a scanner as the example.

use axum::http::StatusCode;
use serde_json::json;
use talon_standins::{Act, Turn};

use super::analyzer::{Analyzer, Behaviour};
use super::*;
use crate::actions::{Desk, FORTY};

const PSEUDONYMS: &str = "{defaults: {pii_action: redact, pseudonyms: true}}";

fn says(text: &str) -> Turn {
    Turn::saying(&[text])
}

#[tokio::test]
async fn what_a_scanner_finds_is_redacted_beside_the_patterns_and_the_record_names_it() {
    let analyzer = Analyzer::start().await;
    let block =
        analyzer.block(", name: prod, engine_version: 2.2.354, entities: [person, LOCATION]");
    let rig = proxy_with(&block, REDACT, "").await;
    assert_eq!(
        forwarded_as(
            &rig,
            "😀 \"\u{1b}[1mZoë Müller\u{1b}[0m\" of Lisbon, ana@example.org, saw Mercury"
        )
        .await,
        "😀 \"\u{1b}[1m[PERSON]\u{1b}[0m\" of [LOCATION], [EMAIL], saw Mercury"
    );
    let asked = analyzer.take_requests().remove(0);
    assert_eq!(asked["language"], "en");
    assert_eq!(asked["score_threshold"], 0.5);
    assert_eq!(asked["entities"], json!(["PERSON", "LOCATION"]));

    let classification = last_classification(&rig);
    assert_eq!(
        classification["scanner"],
        json!({"engine": "prod", "type": "presidio", "version": "2.2.354"})
    );
    assert_eq!(classification["pii_detected"], json!(["email", "location", "person"]));
    rig.assert_holds_none_of(&["Müller", "Lisbon"]);
    assert_replays(&rig);
}

#[tokio::test]
async fn a_sandboxs_request_is_scanned_too() {
    let analyzer = Analyzer::start().await;
    let rig = Rig::on(site_with(&analyzer.block(""), REDACT, "")).await;
    assert_eq!(rig.send(&ask("Ask Zoë Müller.")).await, ALLOWED);
    assert_says(rig.forwarded(), "Ask [PERSON].");
    analyzer.will(Behaviour::Answers(StatusCode::INTERNAL_SERVER_ERROR, json!({})));
    assert_eq!(rig.send(&ask("Ask someone else.")).await, "scanner_unavailable");
}

#[tokio::test]
async fn a_sandbox_gets_its_decision_before_openshell_stops_waiting() {
    let analyzer = Analyzer::start().await;
    analyzer.will(Behaviour::Hangs);
    let site = site_with(&analyzer.block(", timeout: 10m, trial: true"), REDACT, "");
    site.edit_config("request_timeout: 10s", "request_timeout: 5s").unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&ask("Ask Zoë Müller.")).await, ALLOWED);
    assert_eq!(last_classification(&rig)["scanner"]["failure"], "timeout");
}

#[tokio::test]
async fn a_single_word_is_read_in_data_and_not_among_the_formats_settings() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(", replies: false"), REDACT, "").await;
    let body = json!({"model": "gpt-4o-mini", "seed": 12345, "stop": ["END"], "messages": [
        {"role": "user", "content": r#"{"surname": "SCHNEIDER"}"#},
        {"role": "tool", "tool_call_id": "1", "content": "9434765919"},
    ]});
    assert_eq!(answer(post(&rig, "openai/v1/chat/completions", &body)).await.0, 200);
    let mut asked = analyzer.take_texts();
    asked.sort();
    assert_eq!(asked, ["9434765919", "SCHNEIDER"]);
}

#[tokio::test]
async fn schemas_and_settings_keep_their_words_and_compact_json_does_not() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(""), REDACT, "").await;
    let schema =
        json!({"title": "Lisbon", "required": ["Lisbon"], "enum": ["Lisbon", "Zoë Müller"]});
    let turn = json!([{"role": "user", "content": "Hi"}]);
    let calls = json!([
        {"type": "mcp_call", "id": "1", "server_label": "Lisbon", "name": "find", "arguments": "{}"},
        {"type": "function_call", "call_id": "2", "namespace": "Lisbon", "name": "find", "arguments": "{}"},
    ]);
    let requests = [
        (
            "openai/v1/chat/completions",
            json!({"model": "gpt-4o-mini", "messages": turn, "stop": ["Lisbon"],
            "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
            "web_search_options": {"user_location": {"approximate": {"timezone": "Europe/Lisbon"}}}}),
        ),
        (
            "openai/v1/responses",
            json!({"model": "gpt-4o-mini", "input": calls, "text": {"format": {"schema": schema}}}),
        ),
        (
            "anthropic/v1/messages",
            json!({"model": "claude-haiku-4-5", "max_tokens": 1, "messages": turn,
            "output_config": {"format": {"schema": schema}}, "context_management": {"edits": [{"exclude_tools": ["Lisbon"]}]}}),
        ),
        (
            "gemini/v1beta/models/gemini-2.5-flash:generateContent",
            json!({"contents": [{"parts": [{"text": "Hi"}]}],
            "generationConfig": {"responseSchema": schema}}),
        ),
    ];
    for (path, body) in requests {
        assert_eq!(answer(post(&rig, path, &body)).await.0, 200, "{path}");
        assert_eq!(rig.forwarded(), body.to_string());
    }
    rig.provider.will(says(r#"{"city":"Lisbon"}"#));
    let (_, reply) = answer(chat(&rig, "Where?", false)).await;
    assert_eq!(reply["choices"][0]["message"]["content"], r#"{"city":"[LOCATION]"}"#);
}

#[tokio::test]
async fn a_turn_costs_only_its_new_text_even_after_a_reload() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(", replies: false"), REDACT, "").await;
    let log: String = (0..200).map(|line| format!("Line {line} of a long report.\n")).collect();
    let mut messages = vec![json!({"role": "user", "content": "I am Zoë Müller."})];
    let send = async |messages: &[Value]| {
        let body = json!({"model": "gpt-4o-mini", "messages": messages});
        assert_eq!(answer(post(&rig, "openai/v1/chat/completions", &body)).await.0, 200);
        assert_says(rig.forwarded(), "I am [PERSON].");
        analyzer.take_texts()
    };
    messages.push(json!({"role": "user", "content": log}));
    assert!(send(&messages).await.len() > 3);
    assert_eq!(send(&messages).await, [""; 0]);

    rig.set_policy("{defaults: {pii_action: redact, daily_cost: 99}}", "").await;
    messages.push(json!({"role": "user", "content": "And now?"}));
    assert_eq!(send(&messages).await, ["And now?"]);

    messages[1]["content"] = format!("{log}One more line.").into();
    let asked = send(&messages).await;
    assert_eq!(asked.len(), 1);
    assert!(asked[0].ends_with("One more line.") && asked[0].len() < log.len() / 2);
}

#[tokio::test]
async fn zones_keep_source_code_from_it_and_exemptions_hold() {
    let analyzer = Analyzer::start().await;
    let baseline = "{defaults: {pii_action: redact}, pii_allow: {values: [lisbon]}}";
    let rig = proxy_with(&analyzer.block(", zones: [text]"), baseline, "").await;
    let body = json!({"model": "gpt-4o-mini", "messages": [
        {"role": "user", "content": "Zoë Müller of Lisbon asks."},
        {"role": "tool", "tool_call_id": "1", "content": "// by Zoë Müller <zoe@example.org>"},
    ], "tools": [{"type": "function", "function": {"name": "weather", "description": "For a town such as Zoë Müller's"}}]});
    assert_eq!(answer(post(&rig, "openai/v1/chat/completions", &body)).await.0, 200);
    assert_says(rig.forwarded(), "[PERSON] of Lisbon asks.");
    assert_says(rig.forwarded(), "// by Zoë Müller <[EMAIL]>");
    assert_eq!(analyzer.take_texts(), ["Zoë Müller of Lisbon asks.", "Done."]);
}

#[tokio::test]
async fn a_scanner_that_cannot_run_denies_and_the_record_says_why() {
    let analyzer = Analyzer::start().await;
    let rig =
        proxy_with(&analyzer.block(", timeout: 2s"), "{defaults: {pii_action: warn}}", "").await;
    let ok = |body| Behaviour::Answers(StatusCode::OK, body);
    let result = |kind, start, end, score| json!([{"entity_type": kind, "start": start, "end": end, "score": score}]);
    let cases = [
        (Behaviour::Hangs, "timeout", "scanner.timeout"),
        (
            Behaviour::Answers(StatusCode::INTERNAL_SERVER_ERROR, json!({"error": "secret"})),
            "failed",
            "messages",
        ),
        (ok(json!({"results": []})), "failed", "scanner.endpoint"),
        (ok(result("PERSON", 0, 9999, 0.9)), "failed", "scanner.endpoint"),
        (ok(result("PERSON", 3, 1, 0.9)), "failed", "scanner.endpoint"),
        (ok(result("PERSON", 0, 1, 7.0)), "failed", "scanner.endpoint"),
        (ok(result("my secret text", 0, 1, 0.9)), "failed", "scanner.endpoint"),
    ];
    for (behaviour, failure, fix) in cases {
        analyzer.will(behaviour);
        let (code, message) = denial_of(&rig, chat(&rig, "my secret text", false)).await;
        assert_eq!(code, "502 scanner_unavailable");
        assert_says(message, fix);
        assert_eq!(last_classification(&rig)["scanner"]["failure"], failure);
    }
    analyzer.will(Behaviour::Works);
    assert_eq!(forwarded_as(&rig, "my secret text").await, "my secret text");

    let too_much: String = (0..500_000).map(|number| format!("Word {number}. ")).collect();
    assert_eq!(denial_of(&rig, chat(&rig, &too_much, false)).await.0, "413 scanner_unavailable");
    rig.assert_holds_none_of(&["my secret text"]);
    assert_replays(&rig);
}

#[tokio::test]
async fn a_scanner_that_is_down_is_named_by_doctor_and_a_disabled_agent_never_reaches_one() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(""), REDACT, "").await;
    rig.site.run("agents disable a").unwrap();
    assert_eq!(denial_of(&rig, chat(&rig, "Hello there", false)).await.0, "403 agent_disabled");
    assert_eq!(analyzer.take_texts(), [""; 0]);

    rig.site.run("agents enable a").unwrap();
    rig.site.edit_config(&analyzer.url, "http://127.0.0.1:1").unwrap();
    rig.reload().await;
    assert_eq!(
        denial_of(&rig, chat(&rig, "Hello there", false)).await.0,
        "502 scanner_unavailable"
    );
    assert_eq!(last_classification(&rig)["scanner"]["failure"], "unavailable");
    assert_says(failure(&rig.site, "doctor"), "presidio: it cannot be reached");
}

#[tokio::test]
async fn a_whole_reply_is_scanned_and_a_stream_says_that_it_was_not() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(""), REDACT, "").await;
    let reply_to = async |stream| {
        rig.provider.will(says("Zoë Müller has ana@example.org"));
        chat(&rig, "Who?", stream).send().await.unwrap().text().await.unwrap()
    };
    assert_says(reply_to(false).await, "[PERSON] has [EMAIL]");
    assert_eq!(rig.settlement().await["classification"]["scanner"]["engine"], "presidio");

    let streamed = reply_to(true).await;
    assert!(streamed.contains("[EMAIL]") && !streamed.contains("[PERSON]"), "{streamed}");
    let settlement = rig.settlement().await;
    assert_says(&settlement["gateway_annotations"], "stream_scanned_by_patterns_only");
    assert!(settlement["classification"]["scanner"].is_null());

    // The request's text is remembered, so only the reply meets the fault.
    analyzer.will(Behaviour::Answers(StatusCode::INTERNAL_SERVER_ERROR, json!({})));
    rig.provider.will(says("A new reply."));
    let (status, body) = answer(chat(&rig, "Who?", false)).await;
    assert_eq!((status, &body["error"]["type"]), (502, &json!("scanner_unavailable")));

    rig.set_policy("{defaults: {pii_action: redact, response_pii_action: warn}}", "").await;
    rig.provider.will(says("A new reply."));
    assert_eq!(answer(chat(&rig, "Who?", false)).await.0, 200);
    let scan = rig.settlement().await["classification"]["response_scan"].take();
    assert_eq!(scan["incomplete_reason"], "scanner_unavailable");
    assert_replays(&rig);
}

#[tokio::test]
async fn a_names_pseudonym_is_restored_and_the_name_stays_hidden_outside_the_zones() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(", zones: [text]"), PSEUDONYMS, "").await;
    let pseudonym = forwarded_as(&rig, "Lisbon").await;
    assert!(pseudonym.starts_with("[LOCATION_"), "{pseudonym}");
    rig.provider.will(says(&format!("Go to {}.", pseudonym.trim_matches(['[', ']']))));
    let body = json!({"model": "gpt-4o-mini", "messages": [
        {"role": "user", "content": "Lisbon"},
        {"role": "tool", "tool_call_id": "1", "content": "Lisbon, not Lisboners"},
    ], "tools": [{"type": "function", "function": {"name": "Lisbon", "description": "Runs Lisbon."}}]});
    let (_, reply) = answer(post(&rig, "openai/v1/chat/completions", &body)).await;
    assert_eq!(reply["choices"][0]["message"]["content"], "Go to Lisbon.");
    assert_says(rig.forwarded(), &format!("{pseudonym}, not Lisboners"));
    assert_says(rig.forwarded(), "Runs Lisbon.");
}

#[tokio::test]
async fn a_destinations_reply_is_scanned_and_is_withheld_if_it_cannot_be() {
    let analyzer = Analyzer::start().await;
    let (site, payments) = Desk::site("").await;
    site.edit_config("agents_dir:", &format!("{}\nagents_dir:", analyzer.block(""))).unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments };
    let reply_to = async |id: &str, text: &str| {
        desk.payments.script().push_back(Act::Reply(201, json!({ "to": text }).to_string()));
        desk.establish(id, FORTY).await;
        desk.agent(&format!("POST {id}/attempts")).await.1["reply"].take()
    };
    assert_eq!(reply_to("op-1", "Zoë Müller").await["json"], json!({"to": "[PERSON]"}));
    analyzer.will(Behaviour::Answers(StatusCode::BAD_GATEWAY, json!({})));
    let withheld = reply_to("op-2", "someone new").await;
    assert!(withheld["body"].is_null() && withheld["json"].is_null(), "{withheld}");
    assert_eq!(desk.last_record().await["classification"]["scanner"]["failure"], "failed");
}
