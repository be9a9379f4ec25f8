//! A stream gives the same bytes and facts, push for push, whether or not it can take its shortcuts.

use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use talon_domain::call::ReplyFacts;
use talon_domain::content::{Pattern, Recognizer, Tier};
use talon_domain::policy::{Generation, PiiAction};
use talon_domain::route::Route;
use talon_inspect::{Detectors, Exemptions, ReplyReader, SecretMask, Stream};

use crate::{properties, streams};

const PROVIDER_KEY: &str = "the-providers-key";
/// After any other event, the next one is read in full.
const COMMENT: &str = ":\n\n";

/// With a recognizer, even one that never matches, all text is searched.
static SEARCHING_EVERYTHING: LazyLock<Detectors> = LazyLock::new(|| {
    let recognizer = Recognizer {
        name: "NEVER".parse().expect("a label"),
        entity: "never".parse().expect("a label"),
        tier: Tier::Internal,
        patterns: vec![Pattern { regex: r"\x01".into(), needs_context: false }],
        context: Vec::new(),
    };
    Detectors::new(&[recognizer], &Exemptions::default()).expect("it compiles")
});

#[derive(Debug, Clone, Copy)]
enum Shape {
    Chat,
    /// Its text is under a key that the format's table does not list.
    ChatDetails,
    Messages,
    Responses,
}

impl Shape {
    fn route(self) -> Route {
        match self {
            Self::Chat | Self::ChatDetails => Route::ChatCompletions,
            Self::Messages => Route::Messages,
            Self::Responses => Route::Responses,
        }
    }

    fn event(self, number: usize, scope: usize, text: &str) -> String {
        let padding = "x".repeat(number % 5);
        let data = match self {
            Self::Chat => {
                let choice = json!({ "index": scope, "delta": { "content": text } });
                json!({ "id": "c", "choices": [choice], "usage": null, "obfuscation": padding })
            }
            Self::ChatDetails => {
                json!({ "choices": [{ "delta": { "reasoning_details": [{ "text": text }] } }] })
            }
            Self::Messages => {
                json!({ "type": "content_block_delta", "index": scope, "delta": { "text": text } })
            }
            Self::Responses => json!({
                "type": "response.output_text.delta", "sequence_number": number,
                "output_index": scope, "delta": text, "logprobs": [], "obfuscation": padding,
            }),
        };
        format!("event: delta\ndata: {data}\n\n")
    }
}

/// What happens to one event, besides carrying the next piece.
#[derive(Debug, Clone, Copy)]
enum Twist {
    None,
    OtherScope,
    Escaped,
    Broken,
    EndedByCrlf,
    After(&'static str),
}

fn twist() -> impl Strategy<Value = Twist> {
    let others = vec![
        r#"{"choices":[{"delta":{"tool_calls":[{"function":{"name":"a","arguments":"{}"}}]}}]}"#,
        r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#,
        r#"{"type":"content_block_stop","index":0}"#,
        r#"{"type":"response.output_text.done","output_index":0}"#,
    ];
    prop_oneof![
        150 => Just(Twist::None),
        3 => Just(Twist::OtherScope),
        10 => Just(Twist::Escaped),
        1 => Just(Twist::Broken),
        2 => Just(Twist::EndedByCrlf),
        3 => select(others).prop_map(Twist::After),
    ]
}

fn events(shape: Shape, mut text: &str, cuts: &[(usize, Twist)]) -> Vec<String> {
    let mut events = Vec::new();
    for (number, (length, twist)) in cuts.iter().enumerate() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(*length));
        text = rest;
        let event = shape.event(number, 0, piece);
        match twist {
            Twist::None => events.push(event),
            Twist::OtherScope => events.push(shape.event(number, 1, piece)),
            Twist::Escaped => events.push(event.replace('@', r"\u0040").replace('é', r"\u00e9")),
            Twist::Broken => events.push(shape.event(number, 0, "~").replace('~', r"\q")),
            Twist::EndedByCrlf => events.push(event.replace('\n', "\r\n")),
            Twist::After(data) => events.extend([format!("data: {data}\n\n"), event]),
        }
    }
    events
}

fn text() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        3 => properties::text(),
        3 => (0..40usize).prop_map(|count| "So 12 of it, née ".repeat(count / 2)),
        1 => select(vec![PROVIDER_KEY, "[EMAIL]", "phone "]).prop_map(String::from),
    ];
    vec(part, 1..5).prop_map(|parts| parts.concat())
}

fn start<'a>(
    detectors: &'a Detectors,
    generation: &'a Generation,
    route: Route,
    is_watched: bool,
) -> Stream<'a> {
    let rules = generation.reply_rules(&"a".parse().expect("a name"), None).expect("the agent");
    let reader = ReplyReader::new(detectors, rules, route, 200);
    let reader = reader.masking(Some(SecretMask::new(PROVIDER_KEY)));
    if is_watched { Stream::watching(reader) } else { Stream::new(reader) }
}

/// The output of each push and of the end, and the facts. `between` is pushed before each event.
fn run(mut stream: Stream<'_>, events: &[String], between: &str) -> (Vec<String>, ReplyFacts) {
    let mut outputs = Vec::new();
    for event in events {
        stream.push(between.as_bytes());
        outputs.push(stream.push(event.as_bytes()));
    }
    let (facts, last) = stream.finish(None);
    outputs.push(last);
    (outputs.into_iter().map(|bytes| String::from_utf8(bytes).expect("UTF-8")).collect(), facts)
}

proptest! {
    #![proptest_config(crate::seeded(5))]

    #[test]
    fn shortcuts_change_neither_the_output_nor_the_facts(
        shape in select(vec![
            Shape::Chat, Shape::Chat, Shape::ChatDetails, Shape::Messages, Shape::Responses,
        ]),
        action in select(vec![PiiAction::Redact, PiiAction::Redact, PiiAction::Warn, PiiAction::Block]),
        is_watched in prop::bool::weighted(0.2),
        text in text(),
        cuts in vec((0..20usize, twist()), 30..70),
    ) {
        let generation = streams::generation(action);
        let detectors = Detectors::default();
        let events = events(shape, &text, &cuts);

        let quick = start(&detectors, &generation, shape.route(), is_watched);
        let thorough = start(&SEARCHING_EVERYTHING, &generation, shape.route(), is_watched);
        let expected = run(thorough, &events, COMMENT);
        prop_assert_eq!(&run(quick, &events, ""), &expected);

        let at_once = start(&detectors, &generation, shape.route(), is_watched);
        let (outputs, facts) = run(at_once, &[events.concat()], "");
        prop_assert_eq!((outputs.concat(), facts), (expected.0.concat(), expected.1));
    }
}
