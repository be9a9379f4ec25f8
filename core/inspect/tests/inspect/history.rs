//! The same history gives the same bytes on every turn, whatever is said after it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use talon_domain::route::Route;
use talon_inspect::{Changes, Detectors, Pseudonyms, Request, inspect};

use crate::{properties, request};

const ROUTES: [Route; 4] =
    [Route::Messages, Route::ChatCompletions, Route::Responses, Route::GenerateContent];

/// The system prompt, a tool's description and the user's first message.
type Opening = [String; 3];
/// What the model says, the argument of its call, the call's result and the user's next message.
type Exchange = [String; 4];

/// The formats differ in whether the system prompt and the tools come before the history or after it.
fn conversation(route: Route, opening: &Opening, exchanges: &[Exchange]) -> Value {
    let [system, description, first] = opening;
    let tool = json!({ "name": "look_up", "description": description });
    let said = |role: &str, text: &str| match route {
        Route::GenerateContent => json!({ "role": role, "parts": [{ "text": text }] }),
        _ => json!({ "role": role, "content": text }),
    };
    let mut history = vec![said("user", first)];
    for [text, argument, result, next] in exchanges {
        history.extend(call_and_result(route, text, argument, result));
        history.push(said("user", next));
    }
    match route {
        Route::Messages => json!({ "messages": history, "system": system, "tools": [tool] }),
        Route::Responses => json!({ "instructions": system, "input": history, "tools": [tool] }),
        Route::GenerateContent => json!({
            "systemInstruction": { "parts": [{ "text": system }] },
            "tools": [{ "functionDeclarations": [tool] }],
            "contents": history,
        }),
        _ => {
            history.insert(0, said("system", system));
            json!({ "tools": [{ "type": "function", "function": tool }], "messages": history })
        }
    }
}

fn call_and_result(route: Route, text: &str, argument: &str, result: &str) -> Vec<Value> {
    let arguments = json!({ "query": argument });
    match route {
        Route::Messages => vec![
            json!({ "role": "assistant", "content": [
                { "type": "thinking", "thinking": "", "signature": "c2ln" },
                { "type": "text", "text": text },
                { "type": "tool_use", "id": "c", "name": "look_up", "input": arguments },
            ] }),
            json!({ "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "c", "content": result },
            ] }),
        ],
        Route::Responses => vec![
            json!({ "type": "function_call", "call_id": "c", "arguments": arguments.to_string() }),
            json!({ "type": "function_call_output", "call_id": "c", "output": result }),
        ],
        Route::GenerateContent => vec![
            json!({ "role": "model", "parts": [
                { "text": text },
                { "functionCall": { "name": "look_up", "args": arguments } },
            ] }),
            json!({ "role": "user", "parts": [
                { "functionResponse": { "name": "look_up", "response": { "output": result } } },
            ] }),
        ],
        _ => {
            let function = json!({ "name": "look_up", "arguments": arguments.to_string() });
            let call = json!({ "id": "c", "type": "function", "function": function });
            vec![
                json!({ "role": "assistant", "content": text, "tool_calls": [call] }),
                json!({ "role": "tool", "tool_call_id": "c", "content": result }),
            ]
        }
    }
}

/// The request as the provider gets it, with every finding redacted.
fn forwarded(route: Route, body: &Value, uses_pseudonyms: bool) -> Value {
    let body = body.to_string();
    let request = Request { finds_repeats: uses_pseudonyms, ..request(route, body.as_bytes()) };
    let inspection = inspect(&Detectors::default(), &request).expect("it is readable");
    let mut pseudonyms = Pseudonyms::new([7; 32]);
    let pseudonyms = uses_pseudonyms.then_some(&mut pseudonyms);
    let bytes = inspection.rewrite(|_| true, Changes { pseudonyms, ..Changes::default() });
    serde_json::from_slice(bytes.as_deref().unwrap_or(body.as_bytes())).expect("it is JSON")
}

/// The request without the messages that an earlier request did not have.
fn cut_back_to(earlier: &Value, mut later: Value) -> Value {
    for field in ["messages", "input", "contents"] {
        if let Some(history) = later.get_mut(field).and_then(Value::as_array_mut) {
            history.truncate(earlier[field].as_array().expect("it is a list").len());
        }
    }
    later
}

/// Numbers that are a match only near a word. Some begin with another, or lie inside another.
fn text() -> impl Strategy<Value = String> {
    let numbers = select(vec!["536904399", "5369043991", "2025550143", "12025550143", "X1234567"]);
    let words = select(vec!["", "", "", "order ", "SSN ", "phone ", "passport "]);
    let mention = (words, numbers).prop_map(|(word, number)| format!("{word}{number}"));
    prop_oneof![4 => mention, 1 => properties::text()]
}

proptest! {
    #![proptest_config(crate::seeded(1))]

    #[test]
    fn a_later_turn_changes_nothing_that_was_sent_before_it(
        route in select(ROUTES.to_vec()),
        uses_pseudonyms in prop::bool::weighted(0.8),
        opening in [text(), text(), text()],
        exchanges in vec([text(), text(), text(), text()], 1..4),
    ) {
        let sent = |turns: usize| {
            forwarded(route, &conversation(route, &opening, &exchanges[..turns]), uses_pseudonyms)
        };
        for turns in 0..exchanges.len() {
            let earlier = sent(turns);
            let later = cut_back_to(&earlier, sent(turns + 1));
            prop_assert_eq!(later.to_string(), earlier.to_string());
        }
    }
}

const BARE: &str = "536904399";
const GIVEN_AWAY: &str = "SSN 536904399";

#[test]
fn a_value_is_replaced_in_all_of_the_turn_that_gives_it_away_and_in_every_later_one() {
    let bare = || BARE.to_owned();
    for route in ROUTES {
        let count_left = |opening: Opening, exchanges: &[Exchange]| {
            let sent = forwarded(route, &conversation(route, &opening, exchanges), true);
            sent.to_string().matches(BARE).count()
        };
        let all_bare = [bare(), bare(), bare(), bare()];
        let gives_it_away = [bare(), bare(), bare(), GIVEN_AWAY.into()];
        let later_turns = [gives_it_away, all_bare];
        assert_eq!(count_left([bare(), bare(), GIVEN_AWAY.into()], &later_turns[1..]), 0);
        assert_eq!(count_left([GIVEN_AWAY.into(), bare(), bare()], &later_turns[1..]), 0);
        // The model has read these three already, and its answer is bound to them.
        assert_eq!(count_left([bare(), bare(), bare()], &later_turns), 3, "{route:?}");
    }
}

#[test]
fn a_field_outside_the_prompt_shares_its_values_with_every_turn() {
    let said = |role: &str, text: &str| json!({ "role": role, "content": text });
    for (user_id, first, last) in [(GIVEN_AWAY, BARE, BARE), (BARE, "hello", GIVEN_AWAY)] {
        let messages = [said("user", first), said("assistant", "Yes?"), said("user", last)];
        let body = json!({ "messages": messages, "metadata": { "user_id": user_id } });
        assert!(!forwarded(Route::Messages, &body, true).to_string().contains(BARE), "{body}");
    }
}

#[test]
fn a_longer_value_from_a_later_turn_does_not_hide_one_that_is_known() {
    let opening = [GIVEN_AWAY.into(), "5369043991".into(), "15369043991".into()];
    let later = ["Yes?", "", "phone 5369043991", "phone 15369043991"].map(String::from);
    let sent = forwarded(Route::Messages, &conversation(Route::Messages, &opening, &[later]), true);
    let pseudonym = sent["system"].as_str().unwrap().strip_prefix("SSN ").unwrap();
    assert_eq!(sent["tools"][0]["description"], format!("{pseudonym}1"));
    assert_eq!(sent["messages"][0]["content"], format!("1{pseudonym}1"));
}
