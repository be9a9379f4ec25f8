//! Drives the crate through its public interface.

mod attachments;
mod bad_input;
mod bedrock;
mod configured;
mod conversations;
mod credentials;
mod detectors;
mod documents;
mod encodings;
mod facts;
mod flow;
mod gemini;
mod history;
mod json_labels;
mod mask;
mod optional_rules;
mod properties;
mod pseudonyms;
mod recheck;
mod redaction;
mod reply_shapes;
mod stream_shortcuts;
mod streams;
mod tools;
mod uploads;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use talon_domain::content::{BodyFault, Content};
use talon_domain::ids::ToolName;
use talon_domain::route::Route;
use talon_inspect::{Changes, Detectors, Inspection, Request, inspect};

/// The settings of a property test. The seed is fixed, so a failure repeats.
fn seeded(seed: u64) -> Config {
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

fn request(route: Route, body: &[u8]) -> Request<'_> {
    Request { route, body, query: "", content_encoding: None, model: None, finds_repeats: false }
}

fn read(route: Route, body: &str) -> Result<Inspection<'_>, BodyFault> {
    inspect(&Detectors::default(), &request(route, body.as_bytes()))
}

#[track_caller]
fn facts(route: Route, body: &Value) -> Content {
    read(route, &body.to_string()).expect("the body is readable").into_content()
}

/// The body with every finding redacted.
#[track_caller]
fn redact_with(detectors: &Detectors, route: Route, body: &str) -> String {
    let inspection = inspect(detectors, &request(route, body.as_bytes())).expect("it is readable");
    let bytes = inspection.rewrite(|_| true, Default::default()).unwrap_or_else(|| body.into());
    String::from_utf8(bytes).expect("a rewrite is UTF-8")
}

#[track_caller]
fn redact(route: Route, body: &str) -> String {
    redact_with(&Detectors::default(), route, body)
}

/// A text after redaction, and the rules that matched in it.
#[track_caller]
fn redact_text(detectors: &Detectors, text: &str) -> (String, Vec<String>) {
    let body = json!({ "input": text }).to_string();
    let inspection = inspect(detectors, &request(Route::Embeddings, body.as_bytes()));
    let findings = inspection.expect("it is readable").into_content().findings;
    let redacted: Value = serde_json::from_str(&redact_with(detectors, Route::Embeddings, &body))
        .expect("a rewrite is JSON");
    let text = redacted["input"].as_str().expect("it is still a string").to_owned();
    (text, findings.iter().map(|finding| finding.rule.to_string()).collect())
}

fn removing(remove: &[ToolName]) -> Changes<'_> {
    Changes { remove, ..Changes::default() }
}

fn names<Name: AsRef<str>>(names: &[Name]) -> Vec<&str> {
    names.iter().map(AsRef::as_ref).collect()
}
