//! Gemini's requests, in both spellings.

use serde_json::{Value, json};
use talon_domain::content::{Unreadable, Zone};
use talon_domain::route::Route;

use crate::{facts, names, read, redact, removing};

const ROUTE: Route = Route::GenerateContent;

fn request(address: &str) -> Value {
    let parts = json!([
        { "text": address, "thoughtSignature": "c2ln" },
        { "functionCall": { "id": "4111111111111111", "name": "mail", "args": { "to": address } } },
        { "functionResponse": { "name": "mail", "response": { "sent": [address] } } },
        { "text": "ana@example.org", "thought": true, "thoughtSignature": "c2ln" },
        { "inlineData": { "mimeType": "image/png", "data": "4111111111111111" } },
    ]);
    json!({
        "systemInstruction": { "parts": [{ "text": address }] },
        "contents": [{ "role": "user", "parts": parts }],
        "tools": [{ "functionDeclarations": [{ "name": "mail" }, { "name": "drop" }] }, { "googleSearch": {} }],
        "generationConfig": { "maxOutputTokens": 64, "candidateCount": 2 },
    })
}

fn in_snake_case(body: &Value) -> Value {
    let key = |key: &str| {
        let mut snake = String::new();
        for letter in key.chars() {
            if letter.is_uppercase() {
                snake.push('_');
            }
            snake.extend(letter.to_lowercase());
        }
        snake
    };
    match body {
        Value::Object(members) => {
            members.iter().map(|(name, value)| (key(name), in_snake_case(value))).collect()
        }
        Value::Array(elements) => elements.iter().map(in_snake_case).collect(),
        other => other.clone(),
    }
}

#[test]
fn text_is_redacted_and_signatures_and_media_are_kept() {
    for spell in [Value::clone, in_snake_case] {
        let body = spell(&request("ana@example.org"));
        assert_eq!(redact(ROUTE, &body.to_string()), spell(&request("[EMAIL]")).to_string());
        let content = facts(ROUTE, &body);
        assert_eq!(names(&content.tools), ["mail", "drop", "google_search"]);
        assert_eq!((content.output_cap, content.answers), (Some(64), Some(2)));
        assert!(content.not_inspected.contains(&Unreadable::File));
        assert!(content.findings.iter().any(|finding| finding.zone == Zone::Signed));
    }
}

#[test]
fn a_function_or_a_hosted_tool_can_be_taken_out() {
    let body = request("").to_string();
    let remove = ["drop", "google_search"].map(|name| name.parse().unwrap());
    let rewritten = read(ROUTE, &body).unwrap().rewrite(|_| false, removing(&remove)).unwrap();
    let rewritten: Value = serde_json::from_slice(&rewritten).unwrap();
    assert_eq!(rewritten["tools"], json!([{ "functionDeclarations": [{ "name": "mail" }] }]));
}
