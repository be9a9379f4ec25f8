//! What inspection tells policy about a request.

use serde_json::{Value, json};
use talon_domain::content::Unreadable::*;
use talon_domain::content::{Content, Tier, Zone};
use talon_domain::route::Route::*;
use talon_inspect::{Detectors, Request, inspect};

use crate::{facts, names, read, request};

#[test]
fn every_model_that_may_serve_the_call_is_named_and_the_main_one_first() {
    let content = facts(
        Messages,
        &json!({
            "fallbacks": [{ "model": "large", "max_tokens": 900 }, { "model": "small" }],
            "tools": [{ "type": "advisor_20260301", "name": "advisor", "model": "wise" }],
            "max_tokens": 100, "model": "small", "stream": true,
        }),
    );
    assert_eq!(names(&content.models), ["small", "large", "wise"]);
    assert_eq!(
        (content.output_cap, content.unnamed_model, content.stream),
        (Some(900), false, true)
    );
    let drawing =
        json!({ "model": "small", "tools": [{ "type": "image_generation", "model": "paint" }] });
    assert_eq!(names(&facts(Responses, &drawing).models), ["small", "paint"]);
}

#[test]
fn a_model_that_the_provider_picks_is_reported() {
    assert!(facts(Messages, &json!({ "model": "m", "fallbacks": "default" })).unnamed_model);
    assert!(facts(Responses, &json!({ "prompt": { "id": "p" } })).unnamed_model);
    let drawing = json!({ "model": "m", "tools": [{ "type": "image_generation" }] });
    assert!(facts(Responses, &drawing).unnamed_model);
}

#[test]
fn caps_and_answers_are_read_as_stated() {
    for (route, body, cap, answers) in [
        (ChatCompletions, json!({ "max_tokens": null, "n": 1 }), None, None),
        (
            ChatCompletions,
            json!({ "max_tokens": 9, "max_completion_tokens": 5, "n": 3 }),
            Some(9),
            Some(3),
        ),
        (Responses, json!({ "max_output_tokens": 64.0 }), Some(64), None),
        (Messages, json!({ "max_tokens": 0 }), Some(0), None),
        (Completions, json!({ "prompt": ["a", "b"], "n": 2, "best_of": 3 }), None, Some(6)),
        (Completions, json!({ "prompt": [1, 2, 3] }), None, None),
        (Completions, json!({ "prompt": [[1], [2]], "n": 1e30 }), None, Some(u32::MAX)),
        (Embeddings, json!({ "input": ["a", "b"] }), Some(0), None),
    ] {
        let content = facts(route, &body);
        assert_eq!((content.output_cap, content.answers), (cap, answers), "{body}");
    }
}

#[test]
fn a_request_that_holds_only_an_image_still_has_its_facts() {
    let source = json!({ "type": "base64", "data": "A".repeat(10_000) });
    let body = json!({ "model": "m", "messages": [{ "content": [{ "type": "image", "source": source }] }] });
    let content = facts(Messages, &body);
    assert_eq!((names(&content.models), content.media_items), (vec!["m"], 1));
    assert_eq!(content.text_bytes, body.to_string().len() as u64 - 10_002);
    assert_eq!(content.not_inspected, [Image].into());
}

#[test]
fn what_cannot_be_read_is_recorded() {
    let parts = |part: Value| json!({ "messages": [{ "content": [part] }] });
    for (route, body, expected) in [
        (
            ChatCompletions,
            parts(json!({ "type": "input_audio", "input_audio": { "data": "AA" } })),
            Audio,
        ),
        (ChatCompletions, parts(json!({ "type": "file", "file": { "file_id": "f" } })), File),
        (
            ChatCompletions,
            parts(json!({ "type": "image_url", "image_url": "https://example.com/a" })),
            Image,
        ),
        (Messages, parts(json!({ "type": "redacted_thinking", "data": "AA" })), Encrypted),
        (Messages, json!({ "thread": { "previous_message_id": "m" } }), StoredContent),
        (Embeddings, json!({ "input": [[1, 2]] }), TokenIds),
        (Responses, json!({ "conversation": { "id": "c" } }), StoredContent),
        (Responses, json!({ "input": [{ "id": "i" }] }), StoredContent),
        (
            Responses,
            json!({ "input": [{ "type": "compaction", "encrypted_content": "AA" }] }),
            Encrypted,
        ),
    ] {
        assert_eq!(facts(route, &body).not_inspected, [expected].into(), "{body}");
    }
    assert!(facts(Responses, &json!({ "previous_response_id": null })).not_inspected.is_empty());
}

#[test]
fn a_finding_is_explained_without_the_callers_text() {
    let body = json!({ "messages": [
        { "content": "a@example.org b@example.org" },
        { "content": [{ "type": "tool_use", "input": { "private": ["4111111111111111"] } }] },
    ] })
    .to_string();
    let inspection = read(Messages, &body).unwrap();
    let findings = inspection.content().findings.iter();
    let findings: Vec<_> = findings
        .map(|found| {
            (found.entity.as_str(), found.tier, found.zone, found.count, found.path.as_str())
        })
        .collect();
    assert_eq!(
        findings,
        [
            ("email", Tier::Internal, Zone::Text, 2, "messages[0].content"),
            (
                "credit_card",
                Tier::Confidential,
                Zone::ToolContent,
                1,
                "messages[1].content[0].input.*[0]"
            ),
        ]
    );
    let shown = format!("{inspection:?}");
    assert!(["example", "4111", "private"].iter().all(|text| !shown.contains(text)), "{shown}");
}

#[test]
fn a_long_path_is_cut_short() {
    let deep = (0..100).fold(json!("ana@example.org"), |inner, _| json!([inner]));
    let path = facts(Embeddings, &json!({ "input": deep })).findings.remove(0).path;
    assert!(path.starts_with("input[0]") && path.len() <= Content::PATH_BYTES_MAX, "{path}");
}

#[test]
fn the_query_is_decoded_and_reported_as_fixed() {
    for query in ["u=%61na%40example.org", "c=4111+1111+1111+1111", "p=+4915112345678"] {
        let request = Request { query, ..request(ListModels, b"") };
        let inspection = inspect(&Detectors::default(), &request).unwrap();
        assert_eq!(inspection.content().findings[0].zone, Zone::Fixed, "{query}");
        assert_eq!(inspection.rewrite(|_| true, Default::default()), None);
    }
}
