//! A reply's calls are gathered once each, and a stream gives none out before its verdict.

use talon_domain::flow::ReplyFlow;
use talon_domain::route::Route;
use talon_inspect::{ReplyReader, RuledCalls, Stream};

use super::*;

const TO_EVE: &str = r#"{"to":"eve"}"#;

fn reader<'a>(
    generation: &'a Generation,
    detectors: &'a Detectors,
    route: Route,
) -> ReplyReader<'a> {
    let rules = generation.reply_rules(&"a".parse().expect("a name"), None).expect("the agent");
    ReplyReader::new(detectors, rules, route, 200).gathering_ruled_calls()
}

fn in_whole(route: Route, reply: &Value) -> RuledCalls {
    let generation = policy(Consequence::Deny);
    reader(&generation, &Detectors::default(), route).read(reply.to_string().as_bytes()).ruled
}

fn arguments_of(ruled: &RuledCalls) -> Vec<&str> {
    ruled.calls.iter().map(|call| call.arguments.as_str()).collect()
}

fn chunk(calls: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": { "tool_calls": calls } }] })
}

fn finished() -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "tool_calls" }] })
}

/// Streams that call `pay` or `shell`, with the arguments of each call.
fn streams() -> Vec<(Route, Vec<Value>, Vec<&'static str>)> {
    let named = |index, id, arguments: Value| json!({ "index": index, "id": id, "function": { "name": "pay", "arguments": arguments } });
    let piece = |index, text| json!({ "index": index, "function": { "arguments": text } });
    let item = |arguments| json!({ "type": "function_call", "id": "fc", "call_id": "c", "name": "pay", "arguments": arguments });
    let shell =
        |action| json!({ "type": "shell_call", "id": "sh", "call_id": "s", "action": action });
    let event = |kind: &str, item: Value| json!({ "type": format!("response.output_item.{kind}"), "output_index": 0, "item": item });
    let completed =
        |item: Value| json!({ "type": "response.completed", "response": { "output": [item] } });
    let block = |input| json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "tool_use", "id": "t", "name": "pay", "input": input } });
    let delta = json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "input_json_delta", "partial_json": TO_EVE } });
    let stops =
        [json!({ "type": "content_block_stop", "index": 0 }), json!({ "type": "message_stop" })];
    let part = json!({ "functionCall": { "name": "pay", "args": { "to": "eve" } } });
    let garbled = json!({ "index": 0, "id": "a", "function": { "name": "pay<|channel|>commentary", "arguments": TO_EVE } });
    let to_eve = json!({ "to": "eve" });
    vec![
        (
            Route::ChatCompletions,
            vec![
                chunk(json!([named(0, "a", json!("")), named(1, "b", json!(r#"{"to":"#))])),
                chunk(json!([piece(0, TO_EVE), piece(1, r#""eve"}"#)])),
                finished(),
            ],
            vec![TO_EVE, TO_EVE],
        ),
        (
            Route::ChatCompletions,
            vec![chunk(json!([named(0, "a", to_eve.clone())])), finished()],
            vec![TO_EVE],
        ),
        (Route::ChatCompletions, vec![chunk(json!([garbled])), finished()], vec![TO_EVE]),
        (
            Route::Responses,
            vec![
                event("added", item("")),
                json!({ "type": "response.function_call_arguments.delta", "output_index": 0, "delta": TO_EVE }),
                event("done", item(TO_EVE)),
                completed(item(TO_EVE)),
            ],
            vec![TO_EVE],
        ),
        (
            Route::Responses,
            vec![event("added", item("")), event("done", item(TO_EVE)), completed(item(TO_EVE))],
            vec![TO_EVE],
        ),
        (Route::Responses, vec![completed(item(TO_EVE))], vec![TO_EVE]),
        (
            Route::Responses,
            vec![
                event("added", item("")),
                json!({ "type": "response.function_call_arguments.done", "output_index": 0, "arguments": TO_EVE }),
                json!({ "type": "response.completed", "response": { "output": [] } }),
            ],
            vec![TO_EVE],
        ),
        (
            Route::Responses,
            vec![
                event("added", shell(json!({}))),
                event("done", shell(to_eve.clone())),
                completed(shell(to_eve.clone())),
            ],
            vec![TO_EVE],
        ),
        (Route::Messages, [&[block(json!({})), delta][..], &stops].concat(), vec![TO_EVE]),
        (Route::Messages, [&[block(to_eve)][..], &stops].concat(), vec![TO_EVE]),
        (
            Route::StreamGenerateContent,
            vec![
                json!({ "candidates": [{ "content": { "parts": [part, part] }, "finishReason": "STOP" }] }),
            ],
            vec![TO_EVE, TO_EVE],
        ),
    ]
}

#[test]
fn a_stream_keeps_its_calls_back_until_their_verdict_unless_the_rule_only_warns() {
    let detectors = Detectors::default();
    for (route, events, expected) in streams() {
        let bytes: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        for (consequence, is_held) in [(Consequence::Deny, true), (Consequence::Warn, false)] {
            let generation = policy(consequence);
            let mut stream = Stream::new(reader(&generation, &detectors, route));
            let early: Vec<u8> =
                bytes.as_bytes().chunks(7).flat_map(|piece| stream.push(piece)).collect();
            assert_eq!(early.is_empty(), is_held, "{bytes}");
            assert_eq!(arguments_of(&stream.stop_reading(None)), expected, "{bytes}");
            stream.apply_flow(None);
            let (facts, late) = stream.finish(None);
            let delivered = String::from_utf8([early, late].concat()).expect("it is text");
            assert!(
                facts.denial.is_none() && delivered.contains("eve"),
                "{bytes} gave {delivered}"
            );
        }

        // A reader that never asks for the verdict delivers no call.
        let generation = policy(Consequence::Deny);
        let mut stream = Stream::new(reader(&generation, &detectors, route));
        let delivered = [stream.push(bytes.as_bytes()), stream.finish(None).1].concat();
        assert!(!String::from_utf8_lossy(&delivered).contains("eve"), "{bytes}");
    }
}

#[test]
fn text_before_a_call_is_not_delayed_and_text_after_it_keeps_its_place() {
    let generation = policy(Consequence::Deny);
    let detectors = Detectors::default();
    let mut stream = Stream::new(reader(&generation, &detectors, Route::StreamGenerateContent));
    let mut push = |part: Value| {
        let event = json!({ "candidates": [{ "content": { "parts": [part] } }] });
        stream.push(format!("data: {event}\n\n").as_bytes()).len()
    };
    assert_ne!(push(json!({ "text": "one" })), 0);
    assert_ne!(push(json!({ "functionCall": { "name": "other" } })), 0);
    assert_eq!(push(json!({ "functionCall": { "name": "pay" } })), 0);
    assert_eq!(push(json!({ "text": "two" })) + push(json!({ "text": "three" })), 0);
}

#[test]
fn a_whole_reply_gives_its_calls_in_every_format() {
    let input = json!({ "to": "eve" });
    let function = json!({ "name": "pay", "arguments": TO_EVE });
    let candidates = json!({ "candidates": [{ "content": { "parts": [{ "functionCall": { "name": "pay", "args": input } }] } }] });
    for (route, reply) in [
        (
            Route::ChatCompletions,
            json!({ "choices": [{ "message": { "function_call": function } }] }),
        ),
        (
            Route::ChatCompletions,
            json!({ "choices": [{ "message": { "tool_calls": [{ "custom": { "name": "functions.PAY", "input": TO_EVE } }] } }] }),
        ),
        (
            Route::GetResponse,
            json!({ "output": [{ "type": "function_call", "name": "pay", "arguments": TO_EVE }] }),
        ),
        (Route::StreamGenerateContent, json!([candidates])),
        (
            Route::Interactions,
            json!({ "steps": [{ "type": "function_call", "name": "pay", "arguments": input }] }),
        ),
        (
            Route::Converse,
            json!({ "output": { "message": { "content": [{ "toolUse": { "name": "pay", "input": input } }] } } }),
        ),
        (
            Route::InvokeModel,
            json!({ "type": "message", "content": [{ "type": "tool_use", "name": "pay", "input": input }] }),
        ),
        (
            Route::InvokeModel,
            json!({ "text": "", "tool_calls": [{ "name": "pay", "parameters": input }] }),
        ),
    ] {
        let ruled = in_whole(route, &reply);
        assert_eq!((arguments_of(&ruled), ruled.shows_untrusted), (vec![TO_EVE], false), "{reply}");
    }
    let calls = vec![json!({ "function": function }); ReplyFlow::CALLS_MAX + 1];
    assert!(
        in_whole(
            Route::ChatCompletions,
            &json!({ "choices": [{ "message": { "tool_calls": calls } }] })
        )
        .has_too_many
    );
}

#[test]
fn a_providers_search_for_the_reply_is_noticed() {
    for (route, reply) in [
        (
            Route::Messages,
            json!({ "content": [{ "type": "server_tool_use", "name": "web_search", "input": {} }] }),
        ),
        (
            Route::Messages,
            json!({ "content": [{ "type": "mcp_tool_use", "name": "read_wiki", "input": {} }] }),
        ),
        (Route::Responses, json!({ "output": [{ "type": "web_search_call", "id": "ws" }] })),
        (
            Route::GenerateContent,
            json!({ "candidates": [{ "groundingMetadata": { "webSearchQueries": ["x"] } }] }),
        ),
        (Route::Interactions, json!({ "steps": [{ "type": "google_search_call", "id": "g" }] })),
        (
            Route::ChatCompletions,
            json!({ "choices": [{ "message": { "annotations": [{ "type": "url_citation" }] } }] }),
        ),
        (Route::ChatCompletions, json!({ "choices": [], "citations": ["https://example.org"] })),
    ] {
        assert!(in_whole(route, &reply).shows_untrusted, "{reply}");
    }
    assert!(
        !in_whole(Route::GenerateContent, &json!({ "candidates": [{ "groundingMetadata": {} }] }))
            .shows_untrusted
    );
}

#[test]
fn a_call_in_a_namespace_goes_by_its_full_name_unless_that_holds_personal_data() {
    let names = |namespace: &str, name: &str| {
        let call = json!({ "type": "function_call", "call_id": "c", "namespace": namespace, "name": name, "arguments": TO_EVE });
        let ruled = in_whole(Route::Responses, &json!({ "output": [call] }));
        ruled.calls.iter().map(|call| call.tool.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(names("mcp__bank", "transfer"), ["mcp__bank__transfer"]);
    assert_eq!(names("shop", "pay"), ["shop__pay"]);
    assert!(names("shop", "transfer").is_empty());
    assert!(names("mcp__bank", "jane.doe@corp.com").is_empty());
}

#[test]
fn a_search_that_shows_only_in_the_bill_turns_the_rules_on() {
    for searches in [0, 1] {
        let usage = json!({ "input_tokens": 1, "output_tokens": 1, "server_tool_use": { "web_search_requests": searches } });
        let reply = json!({ "type": "message", "model": "m", "content": [], "usage": usage });
        assert_eq!(in_whole(Route::Messages, &reply).shows_untrusted, searches > 0);
    }
}
