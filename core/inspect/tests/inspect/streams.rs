//! A stream's text is redacted as the whole text would be, and no later than it must be.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use talon_domain::call::Ending;
use talon_domain::content::{Pattern, Recognizer, Tier};
use talon_domain::ids::Digest;
use talon_domain::money::DEFAULT_CURRENCY;
use talon_domain::policy::{Agent, Generation, Organization, PiiAction, Policy, Rules};
use talon_domain::route::Route;
use talon_inspect::{Detectors, ReplyReader, Stream};

use crate::detectors;

/// A policy with one agent, `a`, that does this about personal data in replies.
pub(crate) fn generation(response_pii_action: PiiAction) -> Generation {
    let rules = Rules { response_pii_action, ..Rules::default() };
    let policy = Policy {
        models: Default::default(),
        organization: Organization { rules, ..Organization::default() },
        providers: [].into(),
        agents: [("a".parse().expect("a name"), Agent::default())].into(),
        currency: DEFAULT_CURRENCY.into(),
        webhooks: [].into(),
        evidence_exporters: Default::default(),
    };
    Generation::new(policy, Digest([0; 16]), Digest([0; 16]))
}

/// A policy that redacts replies, with one recognizer of its own.
pub(crate) struct Guard {
    generation: Generation,
    detectors: Detectors,
}

impl Guard {
    pub(crate) fn new() -> Self {
        let patterns = [(r"\bEMP \d{3} ?[a-z]+", false), (r"zz\d\d", true)];
        let own = Recognizer {
            name: "STAFF".parse().expect("a name"),
            entity: "staff".parse().expect("a name"),
            tier: Tier::Internal,
            patterns: patterns
                .map(|(regex, needs_context)| Pattern { regex: regex.into(), needs_context })
                .into(),
            context: vec!["badge".into()],
        };
        let detectors = Detectors::new(&[own], &Default::default()).expect("it compiles");
        Self { generation: generation(PiiAction::Redact), detectors }
    }

    fn reader(&self) -> ReplyReader<'_> {
        self.reader_of(Route::ChatCompletions)
    }

    pub(crate) fn reader_of(&self, route: Route) -> ReplyReader<'_> {
        let rules =
            self.generation.reply_rules(&"a".parse().expect("a name"), None).expect("the agent");
        ReplyReader::new(&self.detectors, rules, route, 200)
    }

    fn whole(&self, text: &str) -> String {
        let body = json!({ "choices": [{ "message": { "content": text } }] }).to_string();
        let redacted = self.reader().whole(body.as_bytes()).1.unwrap_or(body.into());
        let redacted: Value = serde_json::from_slice(&redacted).expect("JSON");
        redacted["choices"][0]["message"]["content"].as_str().expect("text").into()
    }

    /// What comes out after each piece, and at the end.
    fn streamed<'p>(&self, pieces: impl IntoIterator<Item = &'p str>) -> Vec<String> {
        read_as_stream(self.reader(), pieces)
    }
}

/// The text that a stream of these pieces gives out after each, and at its end.
pub(crate) fn read_as_stream<'p>(
    reader: ReplyReader<'_>,
    pieces: impl IntoIterator<Item = &'p str>,
) -> Vec<String> {
    let mut stream = Stream::new(reader);
    let events = pieces.into_iter().map(event).chain(["data: [DONE]\n\n".into()]);
    events.map(|event| text_in(&stream.push(event.as_bytes()))).collect()
}

/// The same under `redact`, with these detectors.
pub(crate) fn redact_as_stream<'p>(
    detectors: &Detectors,
    pieces: impl IntoIterator<Item = &'p str>,
) -> Vec<String> {
    let generation = generation(PiiAction::Redact);
    let rules = generation.reply_rules(&"a".parse().expect("a name"), None).expect("the agent");
    read_as_stream(ReplyReader::new(detectors, rules, Route::ChatCompletions, 200), pieces)
}

pub(crate) fn event(text: &str) -> String {
    format!("data: {}\n\n", json!({ "choices": [{ "index": 0, "delta": { "content": text } }] }))
}

pub(crate) fn text_in(events: &[u8]) -> String {
    let lines = str::from_utf8(events).expect("UTF-8").lines();
    let events =
        lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    events
        .filter_map(|event| Some(event["choices"][0]["delta"]["content"].as_str()?.to_owned()))
        .collect()
}

fn samples() -> Vec<String> {
    let more =
        ["EMP 123 ana", "zz12", "badge", "tin", "y", "[SSN]", "[PHONE_2]", "and so on, at length"];
    detectors::samples().into_iter().chain(more.map(String::from)).collect()
}

/// One character at a time stops at every point that any other split could.
pub(crate) fn check(guard: &Guard, text: &str) -> Result<(), TestCaseError> {
    prop_assert_eq!(guard.streamed(text.split_inclusive(|_| true)).concat(), guard.whole(text));
    Ok(())
}

#[test]
fn every_sample_is_redacted_alike_at_every_split_point() {
    let guard = Guard::new();
    for text in samples() {
        check(&guard, &format!("{text} and then")).unwrap();
        let whole = guard.whole(&text);
        for (at, _) in text.char_indices() {
            assert_eq!(
                guard.streamed([&text[..at], &text[at..]]).concat(),
                whole,
                "{text} at {at}"
            );
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(4))]

    #[test]
    fn any_text_is_redacted_alike(
        parts in vec((select(samples()), r#"[ ]|[ \n"\\.,:@+(\[\]_/0-9ané\u{200B}😀-]{0,2}"#), 0..6),
    ) {
        static GUARD: std::sync::LazyLock<Guard> = std::sync::LazyLock::new(Guard::new);
        check(&GUARD, &parts.into_iter().map(|(sample, mark)| sample + &mark).collect::<String>())?;
    }
}

#[test]
fn a_value_that_touches_an_unfinished_one_waits_for_it() {
    check(&Guard::new(), "write ana@example.org.DE89 3704 0044 0532 0130 00 ").unwrap();
    let secret = "abcdefghijklmnopqrstABCDEFGHIJ0123456789";
    check(&Guard::new(), &format!("aws_secret_access_key = {secret}&+44 20 7946 0123 ")).unwrap();
    check(&Guard::new(), "run --password=correcthorse&(415) 555-0132 ").unwrap();
}

#[test]
fn a_short_word_is_held_only_if_it_could_be_a_prefix() {
    let pieces = ["The ", "way ", "to ", "DE ", "leads"];
    assert_eq!(Guard::new().streamed(pieces), ["The ", "way ", "to ", "", "DE ", "leads"]);
}

#[test]
fn only_the_tail_that_could_still_match_is_held() {
    let pieces = [
        "Sure",
        "! Mail ana@exa",
        "mple.org",
        " now, or",
        " 2 weeks ",
        "later:",
        " EMP 1",
        "x; ok",
    ];
    let expected =
        ["", "Sure! Mail ", "", "[EMAIL] now, ", "or 2 weeks ", "later:", " ", "EMP 1x; ", "ok"];
    assert_eq!(Guard::new().streamed(pieces), expected);
}

#[test]
fn a_long_stream_holds_a_bounded_tail() {
    let guard = Guard::new();
    let piece = "A".repeat(500);
    let output = guard.streamed(["eyJ"].into_iter().chain([piece.as_str(); 200]));
    assert_eq!(output.concat().len(), 100_003);
    assert!(output.iter().all(|text| text.len() < 20 * 1024));
}

#[test]
fn a_network_chunk_is_no_event() {
    let guard = Guard::new();
    let events = [event("mail ana@exa"), ": ping\n\n".into(), event("mple.org é")].concat();
    for line_end in ["\n", "\r\n", "\r"] {
        let bytes = format!("\u{feff}{events}data: [DONE]").replace('\n', line_end).into_bytes();
        for size in [1, 2, 7, bytes.len()] {
            let mut stream = Stream::new(guard.reader());
            let mut output: Vec<u8> =
                bytes.chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
            let (facts, last) = stream.finish(None);
            output.extend(last);
            for byte in &mut output {
                if *byte == b'\r' {
                    *byte = b'\n';
                }
            }
            assert_eq!(
                (text_in(&output), facts.ending),
                ("mail [EMAIL] é".into(), Ending::Completed)
            );
            assert!(output.ends_with(b"data: [DONE]\n\n"));
        }
    }
}

#[test]
fn choices_are_kept_apart_and_logprobs_do_not_repeat_the_text() {
    let guard = Guard::new();
    let mut output = Vec::new();
    let mut stream = Stream::new(guard.reader());
    for (index, text) in [(0, "ana@"), (1, "bob@"), (0, "example.org"), (1, "example.net")] {
        let choice = json!({ "index": index, "delta": { "content": text }, "logprobs": { "content": [{ "token": text }] } });
        output.extend(
            stream.push(format!("data: {}\n\n", json!({ "choices": [choice] })).as_bytes()),
        );
    }
    output.extend(stream.push(b"data: [DONE]\n\n"));
    assert_eq!(text_in(&output), "[EMAIL][EMAIL]");
    assert!(!String::from_utf8(output).unwrap().contains('@'));
}
