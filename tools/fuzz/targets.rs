//! Talon's own parsers, each with what must hold for any bytes and with inputs to start from.

use std::sync::LazyLock;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use talon_domain::{
    Agent, Arguments, DEFAULT_CURRENCY, Digest, Generation, Organization, PiiAction, Policy, Route,
    Rules,
};
use talon_inspect::{Changes, Detectors, Pseudonyms, ReplyReader, Request, Stream, inspect};
use talon_log::{Archive, Checkpoint, Item, Record, VerifierKey};
use talon_projections::evidence::Evidence;
use talon_projections::export::{self, Followed};
use talon_standins::{Dialect, Turn, samples};

pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) check: fn(&[u8]),
    pub(crate) seeds: fn() -> Vec<Vec<u8>>,
}

pub(crate) const TARGETS: [Target; 9] = [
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
        seeds: || records(ARCHIVE).map(|it| it.into_stored().as_ref().into()).collect(),
    },
    Target { name: "archive", check: |it| _ = records(it).count(), seeds: || vec![ARCHIVE.into()] },
    Target { name: "export", check: signed_export, seeds: || vec![EXPORT.into()] },
    Target {
        name: "checkpoint",
        check: checkpoint,
        seeds: || [NOTE.clone(), KEY.to_string()].map(Vec::from).into(),
    },
    Target { name: "ocsf", check: ocsf, seeds: || vec![OCSF.into()] },
];

const ARCHIVE: &[u8] = include_bytes!("../../replay-tests/golden/format-1/backup.talon");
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
    let organization = Organization {
        rules: Rules { response_pii_action: PiiAction::Redact, ..Rules::default() },
        ..Organization::default()
    };
    let agents = [("a".parse().unwrap(), Agent::default())].into();
    let policy = Policy {
        organization,
        providers: [].into(),
        agents,
        currency: DEFAULT_CURRENCY.into(),
        webhooks: [].into(),
    };
    Generation::new(policy, Digest([0; 16]), Digest([0; 16]))
});
static NOTE: LazyLock<String> =
    LazyLock::new(|| Archive::open(ARCHIVE, talon_engine::verifier_key_in).unwrap().note);
static KEY: LazyLock<VerifierKey> = LazyLock::new(|| {
    records(ARCHIVE).filter_map(|it| talon_engine::verifier_key_in(it.event())).last().unwrap()
});

/// The first byte chooses the format, and more.
fn chosen(bytes: &[u8]) -> (Route, u8, &[u8]) {
    let (first, rest) = bytes.split_first().unwrap_or((&0, &[]));
    (DIALECTS[usize::from(first % 4)].1, first / 4, rest)
}

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

fn requests() -> Vec<Vec<u8>> {
    let coding = samples::coding_agent(TEXTS[0], [samples::tool_turn(1, TEXTS[1], TEXTS[3])]);
    let plain = (0..).zip(DIALECTS).flat_map(|(at, (dialect, _))| {
        TEXTS.map(|it| [vec![at], dialect.request(it, true).2.to_string().into()].concat())
    });
    plain.chain([[&[6], coding.as_bytes()].concat()]).collect()
}

fn request(bytes: &[u8]) {
    let (route, more, body) = chosen(bytes);
    let asked = Request {
        route,
        body,
        query: "",
        content_encoding: None,
        model: None,
        finds_repeats: more % 2 == 1,
    };
    let Ok(inspection) = inspect(&DETECTORS, &asked) else { return };
    assert!(is_json(body), "what is no JSON was read");
    let (tools, mut pseudonyms) =
        (inspection.content().tools.clone(), asked.finds_repeats.then(|| Pseudonyms::new([7; 32])));
    let changes = Changes {
        remove: &tools[..tools.len().div_ceil(2)],
        set: &[],
        pseudonyms: pseudonyms.as_mut(),
    };
    assert!(
        inspection.rewrite(|_| true, changes).is_none_or(|it| is_json(&it)),
        "a rewrite is no JSON"
    );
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
    let both = |dialect: Dialect, turn| {
        [dialect.whole(turn).to_string(), dialect.events(turn, true).concat()]
    };
    (0..)
        .zip(DIALECTS)
        .flat_map(|(at, (dialect, _))| {
            turns
                .iter()
                .flat_map(move |it| both(dialect, it))
                .map(move |it| [vec![at], it.into()].concat())
        })
        .collect()
}

fn reply(bytes: &[u8]) {
    let (route, more, body) = chosen(bytes);
    let (facts, redacted) = reader(route).whole(body);
    assert!(
        facts.denial.is_some() || !is_json(body) || redacted.is_none_or(|it| is_json(&it)),
        "a redacted reply is no JSON"
    );
    let in_chunks_of = |size: usize| {
        let mut stream = Stream::new(reader(route));
        body.chunks(size).for_each(|it| drop(stream.push(it)));
        stream.finish(None).0
    };
    assert_eq!(
        in_chunks_of(usize::from(more) + 1),
        in_chunks_of(usize::MAX),
        "the network's chunks matter"
    );
}

/// A text comes out the same, whole or a character at a time.
fn redaction(bytes: &[u8]) {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let body = json!({ "choices": [{ "message": { "content": text } }] }).to_string();
    let whole: Value = serde_json::from_slice(
        &reader(Route::ChatCompletions).whole(body.as_bytes()).1.unwrap_or(body.into()),
    )
    .unwrap();
    let (mut stream, pieces) = (
        Stream::new(reader(Route::ChatCompletions)),
        text.split_inclusive(|_| true).collect::<Vec<_>>(),
    );
    let events = Dialect::Chat.events(&Turn::saying(&pieces), false);
    let streamed: Vec<_> = events.iter().flat_map(|it| stream.push(it.as_bytes())).collect();
    // A whole text that is JSON is read with its escapes, which a stream cannot wait for.
    if !is_json(text.as_bytes()) {
        assert_eq!(
            Dialect::Chat.heard(str::from_utf8(&streamed).unwrap()).0,
            whole["choices"][0]["message"]["content"]
        );
    }
}

fn arguments(bytes: &[u8]) {
    if let Ok(once) = Arguments::parse(&String::from_utf8_lossy(bytes)) {
        assert_eq!(Arguments::parse(once.as_str()).unwrap().as_str(), once.as_str());
    }
}

fn records(archive: &[u8]) -> impl Iterator<Item = Record> {
    let mut archive = Archive::open(archive, talon_engine::verifier_key_in).ok();
    let items = std::iter::from_fn(move || {
        archive.as_mut()?.next_item().ok().filter(|it| !matches!(it, Item::End(_)))
    });
    items.filter_map(|it| if let Item::Record(record) = it { Some(record) } else { None })
}

/// A stranger's export can hold any record.
fn record(stored: &[u8]) {
    let seq = stored.get(52..60).map_or(0, |it| u64::from_be_bytes(it.try_into().unwrap()));
    if let Some(entry) =
        Record::unchecked(stored, seq).ok().and_then(|it| talon_engine::entry_of(&it).ok())
    {
        talon_domain::Lifecycle::default().follow(&entry).ok();
        Evidence::of(&entry).map(|it| (it.summary(), json!(it)));
    }
}

fn signed_export(bytes: &[u8]) {
    let records = |it| {
        export::verify(it, Some(&KEY), Some(Followed::Session("flow"))).map(|it| it.records).ok()
    };
    assert!(
        records(bytes).is_none_or(|count| Some(count) == records(EXPORT)),
        "another set of records verifies"
    );
}

fn checkpoint(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(
        Checkpoint::verified(&text, &KEY)
            .is_none_or(|it| Some(it) == Checkpoint::unverified(&NOTE)),
        "a forgery verifies"
    );
    assert!(text.parse::<VerifierKey>().ok().is_none_or(|it| it.to_string().parse() == Ok(it)));
}

fn ocsf(bytes: &[u8]) {
    talon_api::rest::denial_in(&String::from_utf8_lossy(bytes)).ok();
}
