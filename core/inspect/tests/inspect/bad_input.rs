//! Bodies that are refused, each with the fault that names the cause.

use serde_json::{Value, json};
use talon_domain::content::BodyFault::{self, *};
use talon_domain::route::Route::{self, *};
use talon_inspect::{Detectors, Request, inspect};

use crate::{read, request};

fn fault(route: Route, body: impl AsRef<[u8]>) -> Option<BodyFault> {
    inspect(&Detectors::default(), &request(route, body.as_ref())).err()
}

#[test]
fn a_compressed_body_is_never_forwarded_unread() {
    let with = |content_encoding| {
        let request = Request { content_encoding, ..request(Messages, b"{}") };
        inspect(&Detectors::default(), &request).err()
    };
    assert_eq!([with(Some("zstd")), with(Some("identity, gzip"))], [Some(Compressed); 2]);
    assert_eq!(with(Some("Identity")), None);
    assert_eq!(fault(Messages, b"\x1F\x8B\x08"), Some(Compressed));
    assert_eq!(fault(Messages, b"\x28\xB5\x2F\xFD"), Some(Compressed));
}

#[test]
fn a_body_must_be_one_json_object() {
    assert_eq!(fault(Messages, b"{\"a\":\"\xFF\"}"), Some(InvalidUtf8 { offset: 6 }));
    assert_eq!(fault(Messages, "[]"), Some(NotAnObject));
    assert_eq!(fault(ListModels, "{}"), Some(UnexpectedBody));
    assert_eq!(fault(ListModels, ""), None);
    for (body, offset) in [
        ("", 0),
        ("\u{FEFF}{}", 0),
        ("{}{}", 2),
        (r#"{"a":1,}"#, 7),
        (r#"{"a":01}"#, 6),
        (r#"{"a":NaN}"#, 5),
        (r#"{"a":"\x"}"#, 6),
        ("{\"a\":\"\n\"}", 6),
        (r#"{"a":"b"#, 7),
    ] {
        assert_eq!(fault(Messages, body), Some(MalformedJson { offset }), "{body}");
    }
}

#[test]
fn duplicate_keys_are_refused_however_they_are_spelled() {
    assert_eq!(
        fault(Messages, r#"{"model":"small","mod\u0065l":"large"}"#),
        Some(DuplicateKey { offset: 17 })
    );
    let many: String = (0..50).map(|n| format!(r#""k{n}":0,"#)).collect();
    assert!(matches!(
        fault(Messages, format!(r#"{{"a":{{{many}"k7":0}}}}"#)),
        Some(DuplicateKey { .. })
    ));
    assert_eq!(fault(Messages, format!(r#"{{{many}"last":0}}"#)), None);
}

#[test]
fn duplicate_keys_in_a_string_are_all_scanned() {
    let body = json!({ "input": r#"{"a":"a@example.org","a":"b@example.org"}"# }).to_string();
    assert_eq!(read(Embeddings, &body).unwrap().content().findings[0].count, 2);
}

#[test]
fn nesting_is_limited_inside_strings_too() {
    let nest = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    for quote in ["", "\""] {
        let body = |levels| format!(r#"{{"input":{quote}{}{quote}}}"#, nest(levels));
        assert_eq!(fault(Responses, body(BodyFault::DEPTH_MAX - 1)), None);
        assert!(matches!(fault(Responses, body(BodyFault::DEPTH_MAX)), Some(TooDeep { .. })));
    }
    let held =
        |levels| (0..levels).fold("{}".to_owned(), |inner, _| json!({ "a": inner }).to_string());
    assert_eq!(fault(Responses, held(8)), None);
    assert_eq!(fault(Responses, held(9)), Some(TooDeep { offset: 5 }));
}

#[test]
fn a_field_that_policy_reads_must_be_unambiguous_and_fit_for_the_log() {
    for body in [
        json!({ "Model": "large" }),
        json!({ "TOOLS": [] }),
        json!({ "toolſ": [] }),
        json!({ "tools": [{ "function": { "name": "a", "Name": "b" } }] }),
        json!({ "messages": [{ "content": [{ "type": "file", "TYPE": "text" }] }] }),
        json!({ "model": 4 }),
        json!({ "model": ["a"] }),
        json!({ "model": "" }),
        json!({ "model": "two words" }),
        json!({ "model": "ana@example.org" }),
        json!({ "max_tokens": "9" }),
        json!({ "max_tokens": 1.5 }),
        json!({ "n": 1.5 }),
        json!({ "stream": "true" }),
        json!({ "tools": "shell" }),
        json!({ "tools": [{ "shell": {} }] }),
        json!({ "tools": [{ "function": { "name": "pay_4111111111111111" } }] }),
    ] {
        assert!(
            matches!(fault(ChatCompletions, body.to_string()), Some(InvalidField { .. })),
            "{body}"
        );
    }
    assert_eq!(fault(ChatCompletions, r#"{"metadata":{"Model":1,"model":2}}"#), None);
}

#[test]
fn more_names_than_a_record_holds_are_refused() {
    let body = |list: &str, field: &str, count, width: usize| {
        let entries: Value =
            (0..count).map(|n| json!({ field: format!("{n:x>width$}") })).collect();
        json!({ list: entries }).to_string()
    };
    assert_eq!(fault(Messages, body("tools", "name", 1024, 8)), None);
    assert_eq!(fault(Messages, body("tools", "name", 1025, 8)), Some(TooManyNames));
    assert_eq!(fault(Messages, body("tools", "name", 300, 128)), Some(TooManyNames));
    assert_eq!(fault(Messages, body("fallbacks", "model", 17, 8)), Some(TooManyNames));
}
