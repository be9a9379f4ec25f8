//! Talon's own parsers, each with what must hold for any bytes and with inputs to start from.

// The tests include this file by its path, which would change where a plain `mod` looks.
#[path = "flow.rs"]
mod flow;

use std::hint::black_box;
use std::sync::LazyLock;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use talon_domain::action::Arguments;
use talon_domain::ids::Digest;
use talon_domain::money::DEFAULT_CURRENCY;
use talon_domain::policy::{Agent, Generation, Organization, PiiAction, Policy, Rules};
use talon_domain::route::Route;
use talon_domain::time::Timestamp;
use talon_inspect::{
    Changes, Detectors, Pseudonyms, ReplyReader, Request, SoughtValue, Stream, inspect,
};
use talon_log::{Archive, Checkpoint, CosignRequest, Item, Record, VerifierKey, Witness};
use talon_projections::evidence::Evidence;
use talon_projections::export::{self, Followed};
use talon_standins::{Dialect, Turn, samples};

/// One parser to fuzz.
pub(crate) struct Target {
    /// The name that `tools/fuzz/run` takes.
    pub(crate) name: &'static str,
    /// Feeds the bytes to the parser, and panics if something that must hold does not.
    pub(crate) check: fn(&[u8]),
    /// Returns valid inputs, from which the fuzzer starts.
    pub(crate) seeds: fn() -> Vec<Vec<u8>>,
}

pub(crate) const TARGETS: [Target; 15] = [
    Target { name: "request", check: request, seeds: requests },
    Target { name: "reply", check: reply, seeds: replies },
    Target { name: "redaction", check: redaction, seeds: || TEXTS.map(Vec::from).into() },
    Target {
        name: "arguments",
        check: arguments,
        seeds: || vec![br#"{"b":[1E5,-0.10,null],"a":{"\u00e9":"x"}}"#.into()],
    },
    Target {
        name: "record",
        check: record,
        seeds: || records(ARCHIVE).map(|record| record.into_stored().as_ref().into()).collect(),
    },
    Target {
        name: "archive",
        check: archive,
        seeds: || vec![ARCHIVE.into(), COMPRESSED_ARCHIVE.into()],
    },
    Target { name: "export", check: signed_export, seeds: || vec![EXPORT.into()] },
    Target {
        name: "checkpoint",
        check: checkpoint,
        seeds: || [NOTE.clone(), KEY.to_string()].map(Vec::from).into(),
    },
    Target { name: "cosigning", check: cosigning, seeds: cosign_requests },
    Target { name: "sought_value", check: sought_value, seeds: || TEXTS.map(Vec::from).into() },
    Target { name: "ocsf", check: ocsf, seeds: || vec![OCSF.into()] },
    Target { name: "conversation", check: flow::conversation, seeds: flow::conversations },
    Target { name: "injection", check: flow::injection, seeds: flow::injections },
    Target { name: "allow_list", check: flow::allow_list, seeds: flow::allowed_values },
    Target { name: "ruled_stream", check: flow::ruled_stream, seeds: flow::streams },
];

const ARCHIVE: &[u8] = include_bytes!("../../replay-tests/golden/format-1/backup.talon");
const COMPRESSED_ARCHIVE: &[u8] =
    include_bytes!("../../replay-tests/golden/format-1-rules-4/backup.talon");
const EXPORT: &[u8] = include_bytes!("../../replay-tests/golden/format-1/signed.json");
const OCSF: &str = r#"OCSF-JSON {"class_uid":4001,"action_id":2,"time":1791800000000,"container":{"uid":"a"},"dst_endpoint":{"ip":"::1","port":443}}"#;
const TEXTS: [&str; 4] = [
    "mail ana@example.org, or call +44 20 7946 0123 [EMAIL]",
    "IBAN DE89 3704 0044 0532 0130 00; card 4111-1111-1111-1111; ssn 536-90-4399",
    "from 203.0.114.7 and 2a00:1450:4009::8a, phone: 2025550143\u{200b}",
    r#"{"k":"ana\u0040example.org","n":4111111111111111}"#,
];
const DIALECTS: [(Dialect, Route); 4] = [
    (Dialect::Chat, Route::ChatCompletions),
    (Dialect::Responses, Route::Responses),
    (Dialect::Anthropic, Route::Messages),
    (Dialect::Gemini, Route::GenerateContent),
];

static DETECTORS: LazyLock<Detectors> = LazyLock::new(Detectors::default);
static REDACTING: LazyLock<Generation> = LazyLock::new(|| {
    generation_with(Rules { response_pii_action: PiiAction::Redact, ..Rules::default() })
});
static NOTE: LazyLock<String> =
    LazyLock::new(|| Archive::open(ARCHIVE, talon_engine::verifier_key_in).unwrap().note);
static KEY: LazyLock<VerifierKey> = LazyLock::new(|| {
    records(ARCHIVE)
        .filter_map(|record| talon_engine::verifier_key_in(record.event()))
        .last()
        .unwrap()
});

/// Returns a generation with this baseline, and with one agent, `a`.
fn generation_with(rules: Rules) -> Generation {
    let policy = Policy {
        models: Default::default(),
        organization: Organization { rules, ..Organization::default() },
        providers: [].into(),
        agents: [("a".parse().unwrap(), Agent::default())].into(),
        currency: DEFAULT_CURRENCY.into(),
        webhooks: [].into(),
        evidence_exporters: Default::default(),
    };
    Generation::new(policy, Digest([0; 16]), Digest([0; 16]))
}

/// An input of a target that reads a request or a reply. Its first byte gives the route and the variant.
struct Input<'a> {
    route: Route,
    /// A number below 64, with which a target varies how it reads the body.
    variant: u8,
    body: &'a [u8],
}

impl<'a> Input<'a> {
    fn parse(bytes: &'a [u8]) -> Self {
        let (first, body) = bytes.split_first().unwrap_or((&0, &[]));
        let (_, route) = DIALECTS[usize::from(first % 4)];
        Self { route, variant: first / 4, body }
    }
}

/// Returns the bytes that [`Input::parse`] reads as this body, for an index into [`DIALECTS`].
fn seed(dialect_index: u8, variant: u8, body: &str) -> Vec<u8> {
    [&[variant * 4 + dialect_index], body.as_bytes()].concat()
}

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

fn requests() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (index, (dialect, _)) in (0..).zip(DIALECTS) {
        for text in TEXTS {
            let (_, _, body) = dialect.request(text, true);
            seeds.push(seed(index, 0, &body.to_string()));
        }
    }
    // This one is in Anthropic's dialect, and is read with pseudonyms.
    let coding = samples::coding_agent(TEXTS[0], [samples::tool_turn(1, TEXTS[1], TEXTS[3])]);
    seeds.push(seed(2, 1, &coding));
    seeds
}

/// Only JSON is accepted as a request, and its rewrite is still JSON.
fn request(bytes: &[u8]) {
    let Input { route, variant, body } = Input::parse(bytes);
    let request = Request {
        route,
        body,
        query: "",
        content_encoding: None,
        model: None,
        finds_repeats: variant % 2 == 1,
    };
    let Ok(inspection) = inspect(&DETECTORS, &request) else { return };
    assert!(is_json(body), "what is no JSON was read");
    let tools = inspection.content().tools.clone();
    let mut pseudonyms = request.finds_repeats.then(|| Pseudonyms::new([7; 32]));
    let changes = Changes {
        remove: &tools[..tools.len().div_ceil(2)],
        set: &[],
        pseudonyms: pseudonyms.as_mut(),
    };
    if let Some(rewritten) = inspection.rewrite(|_| true, changes) {
        assert!(is_json(&rewritten), "a rewrite is no JSON");
    }
}

fn reader(route: Route) -> ReplyReader<'static> {
    ReplyReader::new(
        &DETECTORS,
        REDACTING.reply_rules(&"a".parse().unwrap(), None).unwrap(),
        route,
        200,
    )
}

fn replies() -> Vec<Vec<u8>> {
    let turns = [
        Turn::saying(&["mail ana@exa", "mple.org"]),
        Turn::calling("f", &[r#"{"to":"ana@"#, r#"example.org"}"#]),
    ];
    let mut seeds = Vec::new();
    for (index, (dialect, _)) in (0..).zip(DIALECTS) {
        for turn in &turns {
            seeds.push(seed(index, 0, &dialect.whole(turn).to_string()));
            seeds.push(seed(index, 0, &dialect.events(turn, true).concat()));
        }
    }
    seeds
}

/// A redacted reply is still JSON, and a stream gives the same facts however it is cut into chunks.
fn reply(bytes: &[u8]) {
    let Input { route, variant, body } = Input::parse(bytes);
    let (facts, redacted) = reader(route).whole(body);
    assert!(
        facts.denial.is_some()
            || !is_json(body)
            || redacted.is_none_or(|redacted| is_json(&redacted)),
        "a redacted reply is no JSON"
    );
    let in_chunks_of = |size: usize| {
        let mut stream = Stream::new(reader(route));
        for chunk in body.chunks(size) {
            drop(stream.push(chunk));
        }
        let (facts, _) = stream.finish(None);
        facts
    };
    assert_eq!(
        in_chunks_of(usize::from(variant) + 1),
        in_chunks_of(usize::MAX),
        "the network's chunks matter"
    );
}

/// A text comes out the same, whole or a character at a time.
fn redaction(bytes: &[u8]) {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let body = json!({ "choices": [{ "message": { "content": text } }] }).to_string();
    let (_, redacted) = reader(Route::ChatCompletions).whole(body.as_bytes());
    let whole: Value = serde_json::from_slice(&redacted.unwrap_or(body.into())).unwrap();
    let mut stream = Stream::new(reader(Route::ChatCompletions));
    let pieces = text.split_inclusive(|_| true).collect::<Vec<_>>();
    let events = Dialect::Chat.events(&Turn::saying(&pieces), false);
    let streamed: Vec<_> = events.iter().flat_map(|event| stream.push(event.as_bytes())).collect();
    // A whole text that is JSON is read with its escapes, which a stream cannot wait for.
    if !is_json(text.as_bytes()) {
        let (heard, _) = Dialect::Chat.heard(str::from_utf8(&streamed).unwrap());
        assert_eq!(heard, whole["choices"][0]["message"]["content"]);
    }
}

/// The canonical form of arguments is its own canonical form.
fn arguments(bytes: &[u8]) {
    if let Ok(once) = Arguments::parse(&String::from_utf8_lossy(bytes)) {
        assert_eq!(Arguments::parse(once.as_str()).unwrap().as_str(), once.as_str());
    }
}

/// Reads an archive's records, up to its end or its first error.
fn records(archive: &[u8]) -> impl Iterator<Item = Record> {
    let mut archive = Archive::open(archive, talon_engine::verifier_key_in).ok();
    std::iter::from_fn(move || {
        loop {
            match archive.as_mut()?.next_item().ok()? {
                Item::Record(record) => return Some(record),
                Item::End(_) => return None,
                _ => {}
            }
        }
    })
}

/// No archive makes its reader panic.
fn archive(bytes: &[u8]) {
    records(bytes).for_each(drop);
}

/// A stranger's export can hold any record, so none may make its readers panic.
fn record(stored: &[u8]) {
    // The record is offered under the sequence number that it claims, so that it gets further.
    let seq = stored.get(52..60).map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()));
    let Ok(record) = Record::unchecked(stored, seq) else { return };
    let Ok(entry) = talon_engine::entry_of(&record) else { return };
    // An impossible lifecycle is a fine answer. Only a panic is a finding.
    talon_domain::audit::Lifecycle::default().follow(&entry).ok();
    if let Some(evidence) = Evidence::of(&entry) {
        black_box(evidence.summary());
        black_box(json!(evidence));
    }
}

/// An export that verifies has as many records as the one that was signed.
fn signed_export(bytes: &[u8]) {
    let verify = |export| export::verify(export, Some(&KEY), Some(Followed::Session("flow")));
    if let Ok(proven) = verify(bytes) {
        let signed = verify(EXPORT).unwrap();
        assert_eq!(proven.records, signed.records, "another set of records verifies");
    }
}

/// Only the signed checkpoint verifies, and a verifier key survives being printed and parsed.
fn checkpoint(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some(checkpoint) = Checkpoint::verified(&text, &KEY) {
        assert!(Some(checkpoint) == Checkpoint::unverified(&NOTE), "a forgery verifies");
    }
    if let Ok(key) = text.parse::<VerifierKey>() {
        assert!(key.to_string().parse() == Ok(key));
    }
}

fn ocsf(bytes: &[u8]) {
    // An unreadable line is a fine answer. Only a panic is a finding.
    talon_api::rest::denial_in(&String::from_utf8_lossy(bytes)).ok();
}

fn cosign_requests() -> Vec<Vec<u8>> {
    let request =
        |old_size, proof| CosignRequest { old_size, proof, note: NOTE.clone() }.to_string().into();
    vec![
        request(0, Vec::new()),
        request(Checkpoint::claimed_size(&NOTE), Vec::new()),
        request(3, vec![[7; 32]; 4]),
    ]
}

/// The log has signed one checkpoint, so a witness must never cosign any other.
fn cosigning(bytes: &[u8]) {
    let dir = tempfile::tempdir().unwrap();
    let witness = Witness::open_or_create(dir.path(), "fuzz.example", [7; 32]).unwrap();
    witness.add_key(&KEY).unwrap();
    for body in [&*String::from_utf8_lossy(bytes); 2] {
        if witness.cosign(body, Timestamp::default()).unwrap().is_ok() {
            let cosigned = witness.logs().unwrap()[0].latest_checkpoint();
            assert!(cosigned == Checkpoint::unverified(&NOTE), "a forgery is cosigned");
        }
    }
}

/// A text holds itself, and no spelling of it causes a panic.
fn sought_value(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Some(value) = SoughtValue::new(&text) else { return };
    assert!(value.is_in(&text));
    black_box(value.is_in(&text.replace(' ', "%20").repeat(2)));
}
