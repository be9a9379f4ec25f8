//! The facts of a rewritten body are those that a full inspection of it gives.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use talon_domain::content::{BodyFault, Content, Finding, Pattern, Recognizer, Tier};
use talon_domain::ids::ToolName;
use talon_domain::route::Route;
use talon_inspect::{
    Changes, Detectors, Exemptions, Inspection, Pseudonyms, Request, Setting, inspect,
};

use crate::{properties, request};

const CASES: usize = 1500;

/// A request, and what is done to it.
#[derive(Debug, Clone)]
struct Case {
    route: Route,
    body: String,
    query: &'static str,
    /// Findings of this entity are left as they are.
    kept_entity: &'static str,
    uses_pseudonyms: bool,
    remove: Vec<ToolName>,
    setting: Option<Setting>,
}

impl Case {
    fn redacting(route: Route, body: &Value) -> Self {
        Self {
            route,
            body: body.to_string(),
            query: "",
            kept_entity: "",
            uses_pseudonyms: false,
            remove: Vec::new(),
            setting: None,
        }
    }
}

struct Outcome {
    facts: Result<Content, BodyFault>,
    /// Only the strings that changed were read again.
    was_partial: bool,
}

/// `None` if the request is unreadable, or nothing in it changes.
#[track_caller]
fn check(detectors: &Detectors, case: &Case) -> Option<Outcome> {
    let plain = Request { query: case.query, ..request(case.route, case.body.as_bytes()) };
    let original = Request { finds_repeats: case.uses_pseudonyms, ..plain };
    let inspection = inspect(detectors, &original).ok()?;
    let mut pseudonyms = case.uses_pseudonyms.then(|| Pseudonyms::new([7; 32]));
    let changes = Changes {
        remove: &case.remove,
        set: case.setting.as_slice(),
        pseudonyms: pseudonyms.as_mut(),
    };
    let is_redacted = |finding: &Finding| finding.entity.as_str() != case.kept_entity;
    let rewritten = inspection.rewritten(is_redacted, changes)?;

    let in_full = inspect(detectors, &Request { body: rewritten.bytes(), ..plain });
    let facts = inspection.content_after(&rewritten, detectors, &original);
    assert_eq!(facts, in_full.map(Inspection::into_content), "{case:?}");

    // A full inspection refuses this encoding, which shows whether there was one.
    let compressed = Request { content_encoding: Some("gzip"), ..original };
    let was_partial = inspection.content_after(&rewritten, detectors, &compressed).is_ok();
    Some(Outcome { facts, was_partial })
}

fn with_patterns(patterns: &[(&str, bool)]) -> Detectors {
    let pattern = |(regex, needs_context): &(&str, bool)| Pattern {
        regex: (*regex).into(),
        needs_context: *needs_context,
    };
    let recognizer = Recognizer {
        name: "STAFF".parse().expect("a label"),
        entity: "staff".parse().expect("a label"),
        tier: Tier::Internal,
        patterns: patterns.iter().map(pattern).collect(),
        context: vec!["badge".into()],
    };
    let exemptions = Exemptions { domains: vec!["example.es".into()], ..Exemptions::default() };
    Detectors::new(&[recognizer], &exemptions).expect("it compiles")
}

/// Values, words of context and prose, some of it long enough to put them out of each other's reach.
fn text() -> impl Strategy<Value = String> {
    let words = ["phone ", "ssn ", "badge ", "zz12", "k", " 4155550132", "[SSN]", "[", "]", "＠"];
    let part = prop_oneof![
        3 => properties::text(),
        2 => select(words.to_vec()).prop_map(String::from),
        1 => (0..45usize).prop_map(|count| "and so on ".repeat(count)),
    ];
    vec(part, 0..4).prop_map(|parts| parts.concat())
}

/// JSON held in a string, as a tool's arguments are.
fn arguments() -> impl Strategy<Value = String> {
    let key = prop_oneof![select(vec!["phone", "a"]).prop_map(String::from), properties::text()];
    let value = prop_oneof![text().prop_map(Value::from), Just(json!(4155550132u64))];
    vec((key, value), 0..3).prop_map(|members| Value::from_iter(members).to_string())
}

/// A request in each family's format. `odd` is any JSON at all, and usually null.
fn body() -> impl Strategy<Value = (Route, Value)> {
    let odd = prop_oneof![4 => Just(Value::Null), 1 => properties::value()];
    let seldom = prop_oneof![5 => Just(String::new()), 1 => text()];
    (0..4, text(), arguments(), seldom, odd).prop_map(|(family, text, arguments, seldom, odd)| {
        let input: Value = serde_json::from_str(&arguments).expect("it is JSON");
        let tools = json!([{ "name": "a", "description": seldom }, { "name": "b" }]);
        match family {
            0 => {
                let call = json!({ "function": { "name": "a", "arguments": arguments } });
                let image = json!({ "type": "image_url", "image_url": { "url": "data:,AAAA" } });
                let messages = json!([
                    { "role": "user", "content": [{ "type": "text", "text": text }, image, odd] },
                    { "role": "assistant", "tool_calls": [call] },
                ]);
                let body = json!({ "model": "m", "messages": messages, "tools": tools });
                (Route::ChatCompletions, body)
            }
            1 => {
                let thinking = json!({ "type": "thinking", "thinking": seldom });
                let call = json!({ "type": "tool_use", "name": "a", "input": input });
                let messages = json!([{ "role": "user", "content": [thinking, call, odd] }]);
                (Route::Messages, json!({ "model": "m", "system": text, "messages": messages }))
            }
            2 => {
                let output = json!({ "type": "function_call_output", "output": arguments });
                let input = json!([{ "role": "user", "content": text }, output, odd]);
                (Route::Responses, json!({ "model": "m", "input": input, "store": seldom }))
            }
            _ => {
                let answer = json!({ "functionResponse": { "name": "a", "response": input } });
                let parts = json!([{ "text": text, "thought": seldom }, answer, odd]);
                (Route::GenerateContent, json!({ "contents": [{ "parts": parts }] }))
            }
        }
    })
}

fn case() -> impl Strategy<Value = Case> {
    let settings = [Setting::IncludeUsage, Setting::Store, Setting::StoreIfAbsent];
    let choices = (
        select(vec!["", "", "", "to=ana%40example.org"]),
        select(vec!["", "", "", "email", "phone"]),
        prop::bool::weighted(0.3),
        prop::bool::weighted(0.1),
        prop::option::weighted(0.2, select(settings.to_vec())),
        prop::bool::weighted(0.3),
    );
    (body(), choices).prop_map(|((route, body), choices)| {
        let (query, kept_entity, uses_pseudonyms, removes_tool, setting, escapes) = choices;
        let mut body = body.to_string();
        if escapes {
            body = body.replace('@', r"\u0040").replace('😀', r"\ud83d\ude00");
        }
        let remove = Vec::from_iter(removes_tool.then(|| "a".parse().expect("a name")));
        Case { route, body, query, kept_entity, uses_pseudonyms, remove, setting }
    })
}

#[test]
fn checking_what_changed_gives_the_facts_of_a_full_inspection() {
    // Anchored patterns match where a placeholder cuts a text, however far away their other end is.
    let all_detectors = [
        Detectors::default(),
        with_patterns(&[(r"zz\d\d", true), (r"020 \d+", false), (r"^k", false)]),
        with_patterns(&[(r"^(?:and so on ){20,}", false), (r"\]\W", false), ("usage", false)]),
    ];
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(9), ..Config::default() });
    let cases = case();
    let mut partial_checks = 0;
    let mut full_checks = 0;
    for detectors in all_detectors.iter().cycle().take(CASES) {
        let case = cases.new_tree(&mut runner).unwrap().current();
        match check(detectors, &case) {
            Some(outcome) if outcome.was_partial => partial_checks += 1,
            Some(_) => full_checks += 1,
            None => {}
        }
    }
    assert!(partial_checks > CASES / 4, "only {partial_checks} checks were partial");
    assert!(full_checks > CASES / 10, "only {full_checks} checks were full");
}

fn chat(text: &str) -> Case {
    let body = json!({ "model": "m", "messages": [{ "role": "user", "content": text }] });
    Case::redacting(Route::ChatCompletions, &body)
}

#[test]
fn the_usual_request_is_not_inspected_again_in_full() {
    let case = Case { setting: Some(Setting::IncludeUsage), ..chat("write to ana@example.org") };
    let outcome = check(&Detectors::default(), &case).unwrap();
    assert!(outcome.was_partial);
    assert_eq!(outcome.facts.unwrap().findings, []);
}

#[test]
fn a_match_that_a_replacement_frees_is_found() {
    // Each replacement puts the next letter at the start of a piece, more often than the scan follows.
    let outcome = check(&with_patterns(&[(r"\bk", false)]), &chat("kkkkkkkk ana@example.org"));
    let facts = outcome.unwrap().facts.unwrap();
    assert_eq!(facts.findings.len(), 1);
}

#[test]
fn a_redacted_selector_changes_how_its_object_is_read() {
    let image = json!({ "type": "image_url", "image_url": "data:,ana@example.org" });
    let body = json!({ "model": "m", "messages": [{ "role": "user", "content": [image] }] });
    let case = Case::redacting(Route::ChatCompletions, &body);
    let facts = check(&with_patterns(&[("^image_url$", false)]), &case).unwrap().facts.unwrap();
    assert_eq!(facts.media_items, 0);
}
