//! The less common shapes in which providers send a reply.

use serde_json::{Value, json};
use talon_domain::call::ReplyFacts;
use talon_domain::route::{Route, RouteGroup};
use talon_inspect::{Changes, Detectors, Pseudonyms, Stream, inspect};

use crate::request;
use crate::streams::Guard;

fn stream(route: Route, events: impl IntoIterator<Item = Value>) -> (ReplyFacts, String) {
    let guard = Guard::new();
    let mut stream = Stream::new(guard.reader_of(route));
    let mut output: Vec<_> = events
        .into_iter()
        .flat_map(|event| stream.push(format!("data: {event}\n\n").as_bytes()))
        .collect();
    let (facts, last) = stream.finish(None);
    output.extend(last);
    (facts, String::from_utf8(output).expect("UTF-8"))
}

fn chat(deltas: impl IntoIterator<Item = Value>) -> (ReplyFacts, String) {
    let events = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    stream(
        Route::ChatCompletions,
        events.chain([json!({ "choices": [{ "finish_reason": "stop" }] })]),
    )
}

#[test]
fn calls_that_share_an_index_are_judged_apart() {
    for ids in [["c0", "c1"], ["", ""]] {
        let call = |at: usize, name| {
            let function = json!({ "name": name, "arguments": format!("[{at}]") });
            json!({ "tool_calls": [{ "id": ids[at], "function": function }] })
        };
        let (facts, output) = chat([call(0, "f"), call(1, "drop_db")]);
        assert_eq!(crate::names(&facts.tools), ["f", "drop_db"]);
        assert!(
            output.contains(r#""f","arguments":"[0]""#)
                && output.contains(r#""drop_db","arguments":"[1]""#),
            "{output}"
        );
    }
}

#[test]
fn a_split_value_is_redacted_in_every_kind_of_delta() {
    let shapes: [fn(&str) -> Value; 4] = [
        |text| json!({ "content": [{ "type": "text", "text": text }] }),
        |text| json!({ "content": [{ "type": "thinking", "thinking": [{ "text": text }] }] }),
        |text| json!({ "reasoning": text, "reasoning_details": [{ "index": 0, "text": text }] }),
        |text| json!({ "reasoning": text, "reasoning_content": text }),
    ];
    for shape in shapes {
        let (_, output) = chat(["ana@exa", "mple.org"].map(shape));
        assert!(output.contains("[EMAIL]") && !output.contains("ana@"), "{output}");
    }
}

#[test]
fn arguments_that_cannot_be_put_together_end_a_guarded_stream() {
    let part = json!({ "functionCall": { "partialArgs": [{ "stringValue": "ana@exa" }] } });
    let (facts, output) = stream(
        Route::StreamGenerateContent,
        [json!({ "candidates": [{ "content": { "parts": [part] } }] })],
    );
    assert!(facts.denial.is_some() && !output.contains("ana@"), "{output}");
}

#[test]
fn geminis_last_counts_stand_if_they_have_any_output() {
    for (output, is_partial) in [(20, false), (0, true)] {
        let counts =
            json!({ "usageMetadata": { "promptTokenCount": 100, "candidatesTokenCount": output } });
        let (facts, _) = stream(
            Route::StreamGenerateContent,
            [counts, json!({ "candidates": [{ "finishReason": "STOP" }] })],
        );
        assert_eq!(facts.usage_is_partial, is_partial);
    }
}

/// The message that an agent gets when the model makes `answer` of what it was sent.
fn round_trip(mut asked: Value, text: &str, answer: impl Fn(&str) -> Value) -> Value {
    asked["messages"] = json!([{ "role": "tool", "content": text }]);
    let body = asked.to_string();
    let guard = Guard::new();
    let mut pseudonyms = Pseudonyms::new([7; 32]);
    let inspection =
        inspect(&Detectors::default(), &request(Route::ChatCompletions, body.as_bytes()))
            .expect("readable");
    let sent = inspection
        .rewrite(|_| true, Changes { pseudonyms: Some(&mut pseudonyms), ..Changes::default() });
    let sent: Value = serde_json::from_slice(&sent.expect("a redaction")).expect("JSON");
    let reply = json!({ "choices": [{ "message": answer(sent["messages"][0]["content"].as_str().expect("text")) }] });
    let (_, restored) = guard
        .reader_of(Route::ChatCompletions)
        .restoring(Some(&pseudonyms))
        .whole(reply.to_string().as_bytes());
    serde_json::from_slice::<Value>(&restored.expect("a restoration")).expect("JSON")["choices"][0]
        ["message"]
        .take()
}

#[test]
fn a_number_that_was_read_is_written_back_as_a_number() {
    let file = r#"{"phone": 2025550143, "fax": {"phone": "2025550143"}}"#;
    for command in ["FILE", "cat > out.json <<EOF\nFILE\nEOF"] {
        let call = |text: &str| {
            let arguments = json!({ "c": command.replace("FILE", text) }).to_string();
            json!({ "tool_calls": [{ "function": { "name": "f", "arguments": arguments } }] })
        };
        assert_eq!(round_trip(json!({}), file, call), call(file));
    }
}

#[test]
fn an_answer_in_json_still_parses_with_its_values_restored() {
    let key = [
        "-----BEGIN RSA PRIVATE",
        " KEY-----\n",
        &"MIIEowIBAAKCAQEA7k2".repeat(4),
        "\n-----END RSA PRIVATE KEY-----",
    ]
    .concat();
    let answer = |text: &str| json!({ "content": json!({ "k": text }).to_string() });
    assert_eq!(
        round_trip(json!({ "response_format": { "type": "json_object" } }), &key, answer),
        answer(&key)
    );
}

#[test]
fn a_background_response_needs_its_group() {
    let groups = |body| crate::read(Route::Responses, body).unwrap().into_content().route_groups;
    assert_eq!(groups(r#"{"background":true}"#), [RouteGroup::Background].into());
    assert_eq!(groups(r#"{"background":false}"#), [].into());
}
