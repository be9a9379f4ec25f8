//! A pseudonym is restored however a model wraps, cases or escapes it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use talon_domain::content::{Pattern, Recognizer, Tier};
use talon_domain::policy::{Generation, PiiAction};
use talon_domain::route::Route;
use talon_inspect::{Changes, Detectors, Pseudonyms, ReplyReader, inspect_text};

use crate::streams::{generation, read_as_stream};

const IBAN: &str = "DE89 3704 0044 0532 0130 00";
const EMAIL: &str = "o'neil+a@example.org";

/// A request that has gone out with pseudonyms.
struct Exchange {
    detectors: Detectors,
    generation: Generation,
    pseudonyms: Pseudonyms,
}

impl Exchange {
    fn new() -> Self {
        let birthday = Recognizer {
            name: "BIRTHDAY".parse().expect("a name"),
            entity: "date_of_birth".parse().expect("a name"),
            tier: Tier::Internal,
            patterns: vec![Pattern { regex: r#"1 "May" 1980"#.into(), needs_context: false }],
            context: Vec::new(),
        };
        Self {
            detectors: Detectors::new(&[birthday], &Default::default()).expect("it compiles"),
            generation: generation(PiiAction::Redact),
            pseudonyms: Pseudonyms::new([7; 32]),
        }
    }

    fn send(&mut self, text: &str) -> String {
        let changes = Changes { pseudonyms: Some(&mut self.pseudonyms), ..Changes::default() };
        let sent =
            inspect_text(&self.detectors, text).expect("readable").rewrite(|_| true, changes);
        String::from_utf8(sent.expect("a redaction")).expect("UTF-8")
    }

    /// Sends a text with one value, and gives that value's tag.
    fn tag_of(&mut self, text: &str) -> String {
        let sent = self.send(text);
        sent.rsplit_once('_').expect("a pseudonym").1[..10].to_owned()
    }

    fn reader(&self) -> ReplyReader<'_> {
        let rules =
            self.generation.reply_rules(&"a".parse().expect("a name"), None).expect("the agent");
        ReplyReader::new(&self.detectors, rules, Route::ChatCompletions, 200)
            .restoring(Some(&self.pseudonyms))
    }

    /// The message that the agent gets, and whether a placeholder was flagged in it.
    fn receive(&self, message: Value) -> (Value, bool) {
        let body = json!({ "choices": [{ "message": message }] }).to_string();
        let (facts, restored) = self.reader().whole(body.as_bytes());
        let mut reply: Value =
            serde_json::from_slice(&restored.unwrap_or(body.into())).expect("JSON");
        (reply["choices"][0]["message"].take(), facts.placeholder_in_tool_call)
    }

    fn whole(&self, text: &str) -> String {
        self.receive(json!({ "content": text })).0["content"].as_str().expect("text").into()
    }

    /// What comes out after each piece, and at the end.
    fn streamed<'p>(&self, pieces: impl IntoIterator<Item = &'p str>) -> Vec<String> {
        read_as_stream(self.reader(), pieces)
    }

    fn call(&self, arguments: Value) -> (Value, bool) {
        let function = json!({ "name": "f", "arguments": arguments.to_string() });
        let (message, is_flagged) =
            self.receive(json!({ "tool_calls": [{ "function": function }] }));
        let arguments = message["tool_calls"][0]["function"]["arguments"].as_str().expect("text");
        (serde_json::from_str(arguments).expect("JSON"), is_flagged)
    }
}

/// `#` is the tag, `^` the tag in capitals, and `§` the value.
const OF_IBAN: &[(&str, &str)] = &[
    ("[IBAN_#]", "§"),
    ("IBAN_#", "§"),
    ("iban_#", "§"),
    ("IBAN_^", "§"),
    ("[Iban_^]", "§"),
    ("<IBAN_#>", "§"),
    ("{IBAN_#}", "§"),
    ("${IBAN_#}", "§"),
    ("{{IBAN_#}}", "§"),
    ("{{ iban_# }}", "§"),
    (r"\[IBAN\_#\]", "§"),
    (r"\u005bIBAN\u005f#\u005D", "§"),
    ("［IBAN＿#］", "§"),
    ("【IBAN_#】", "§"),
    ("&lbrack;IBAN_#&rbrack;", "§"),
    ("IBAN #", "§"),
    ("IBAN-#", "§"),
    ("IBAN:#", "§"),
    ("Iban^", "§"),
    ("[iban: #]", "§"),
    ("[BANK ACCOUNT #]", "§"),
    ("[BANK_IBAN_#]", "§"),
    ("ACCOUNT_NUMBER_#", "§"),
    ("Konto_#", "§"),
    ("[#]", "§"),
    ("#", "§"),
    // The model's own syntax stays.
    ("(IBAN_#)", "(§)"),
    ("f(IBAN_#)", "f(§)"),
    ("`IBAN_#`", "`§`"),
    ("**IBAN_#**", "**§**"),
    ("_IBAN_#_", "_§_"),
    (r#"["IBAN_#"]"#, r#"["§"]"#),
    ("[IBAN_#, [IBAN_#]]", "[§, §]"),
    ("<td>IBAN_#</td>", "<td>§</td>"),
    ("{iban:[IBAN_#]}", "{iban:§}"),
    ("<[IBAN_#]>", "<§>"),
    (r"\textbf{IBAN_#}", r"\textbf{§}"),
    (r"a\nIBAN_#\n", r"a\n§\n"),
    ("iban: #", "iban: §"),
    ("IBAN: #", "IBAN: §"),
    ("[pay #]", "[pay §]"),
    ("invoice_IBAN_#.pdf", "invoice_§.pdf"),
    ("账户是IBAN_#。", "账户是§。"),
    ("?q=%5BIBAN_#%5D", "?q=DE89%203704%200044%200532%200130%2000"),
];

const OF_EMAIL: &[(&str, &str)] = &[
    ("<EMAIL_#>", "§"),
    ("EMAIL_ADDRESS_#", "§"),
    ("mailto:EMAIL_#", "mailto:§"),
    ("mailto:#", "mailto:§"),
    ("To: Ana Lee <EMAIL_#>", "To: Ana Lee <§>"),
    ("[EMAIL_#](mailto:EMAIL_#)", "[§](mailto:§)"),
    ("?to=%5BEMAIL_#%5D&a", "?to=o%27neil%2Ba%40example.org&a"),
    ("?to=%5bemail%5f#%5d", "?to=o%27neil%2Ba%40example.org"),
    ("?to=%255BEMAIL_#%255D", "?to=o%2527neil%252Ba%2540example.org"),
    ("%3Fto%3DEMAIL_#", "%3Fto%3Do%27neil%2Ba%40example.org"),
    ("&lt;EMAIL_#&gt;", "o&#39;neil+a@example.org"),
];

const OF_BIRTHDAY: &[(&str, &str)] = &[
    ("DATE_OF_BIRTH_#", "§"),
    (r"DATE\_OF\_BIRTH\_#", "§"),
    ("[Date of Birth #]", "§"),
    ("dateOfBirth_#", "§"),
    ("date of birth #", "date of birth §"),
    (r"\u005bDATE_OF_BIRTH_#\u005d", r#"1 \"May\" 1980"#),
];

/// What a model writes, and what the agent must get.
fn cases(exchange: &mut Exchange) -> Vec<(String, String)> {
    let mut cases = Vec::new();
    for (value, forms) in [(IBAN, OF_IBAN), (EMAIL, OF_EMAIL), (r#"1 "May" 1980"#, OF_BIRTHDAY)] {
        let tag = exchange.tag_of(value);
        for (written, restored) in forms {
            let written = written.replace('#', &tag).replace('^', &tag.to_uppercase());
            cases.push((written, restored.replace('§', value)));
        }
    }
    cases
}

#[test]
fn each_form_is_restored_in_text_in_streams_and_in_tool_calls() {
    let mut exchange = Exchange::new();
    for (written, restored) in cases(&mut exchange) {
        for sentence in ["§", "so we use § and then stop."] {
            let text = sentence.replace('§', &written);
            let expected = sentence.replace('§', &restored);
            assert_eq!(exchange.whole(&text), expected);
            assert_eq!(exchange.streamed(text.split_inclusive(|_| true)).concat(), expected);
            for (at, _) in text.char_indices() {
                assert_eq!(exchange.streamed([&text[..at], &text[at..]]).concat(), expected);
            }
            assert_eq!(exchange.call(json!({ "a": text })), (json!({ "a": expected }), false));
        }
    }
}

#[test]
fn a_number_comes_back_as_a_number_without_its_brackets_too() {
    let mut exchange = Exchange::new();
    let tag = exchange.tag_of(r#"{"phone":2025550143}"#);
    let arguments = json!({ "a": format!("phone_{tag}"), "b": format!(r#"echo "<PHONE_{tag}>""#) });
    assert_eq!(exchange.call(arguments).0, json!({ "a": 2025550143, "b": "echo 2025550143" }));
}

#[test]
fn a_coloured_value_has_the_pseudonym_of_the_plain_one() {
    let mut exchange = Exchange::new();
    let plain = exchange.send("ana@example.org");
    assert_eq!(exchange.send("\x1b[31mana\x1b[0m@example.org"), format!("\x1b[31m{plain}\x1b[0m"));
    assert_eq!(exchange.whole(&plain), "ana@example.org");
}

#[test]
fn a_value_that_was_encoded_is_not_encoded_again() {
    let mut exchange = Exchange::new();
    let tag = exchange.tag_of("?to=ana%40example.org");
    assert_eq!(exchange.whole(&format!("?to=[EMAIL_{tag}]")), "?to=ana%40example.org");
    assert_eq!(exchange.whole(&format!("?to=%5BEMAIL_{tag}%5D")), "?to=ana%40example.org");
}

#[test]
fn a_restored_pseudonym_does_not_spare_a_match_that_overlaps_it() {
    let mut exchange = Exchange::new();
    let tag = exchange.tag_of(IBAN);
    assert_eq!(exchange.whole(&format!("IBAN {tag}.ana@example.org")), "IBAN [EMAIL]");
}

#[test]
fn what_cannot_be_restored_is_flagged_in_a_tool_call() {
    let mut exchange = Exchange::new();
    let tag = exchange.tag_of(IBAN);
    let other_letter = |at: usize| if &tag[at..=at] == "e" { "a" } else { "e" };
    let misspelt = (0..10).flat_map(|at| {
        let (head, tail) = tag.split_at(at);
        let letter = other_letter(at);
        [format!("{head}{letter}{}", &tail[1..]), format!("{head}{}", &tail[1..])]
    });
    let never_issued = [
        "[EMAIL]",
        "IBAN_oqpokljjzi",
        "iban_oqpokljjzi",
        "IBAN_OQPOKLJJZI",
        "pay <IBAN-oqpokljjzi> now",
        r"\[IBAN\_validation\]",
        "%5BEMAIL%5Foqpokljjzi%5D",
        "DATE_OF_BIRTH_oqpokljjzi",
    ];
    for text in never_issued {
        assert!(exchange.detectors.has_placeholder(text), "{text}");
    }
    let added = format!("{}e{}", &tag[..4], &tag[4..]);
    for text in misspelt.chain([added]).chain(never_issued.map(String::from)) {
        assert_eq!(exchange.call(json!({ "a": text })), (json!({ "a": text }), true));
    }
}

#[test]
fn an_identifier_is_no_placeholder() {
    let mut exchange = Exchange::new();
    exchange.send(IBAN);
    for text in [
        "email_validation",
        "EMAIL_VALIDATION",
        "EMAIL_validation",
        "phone_extensions",
        "phone_adjustment",
        "[email_validation]",
        "IBAN validation",
        "build_oqpokljjzi",
        "voicemail_oqpokljjzi",
    ] {
        assert_eq!(exchange.call(json!({ "a": text })), (json!({ "a": text }), false));
    }
}

#[test]
fn a_stream_holds_only_what_could_become_a_pseudonym() {
    let mut exchange = Exchange::new();
    let tag = exchange.tag_of(IBAN);
    let pieces =
        ["Pay into ", "IBAN ", "numbers ", "<", "b> or {{ ", "IBAN_", &tag, " }", "}", ", ok"];
    let expected = ["Pay into ", "", "IBAN numbers ", "", "<b> or ", "", "", "", IBAN, ", ", "ok"];
    assert_eq!(exchange.streamed(pieces), expected);
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn any_run_of_forms_is_restored_alike_in_a_stream(
        parts in vec((select(cases(&mut Exchange::new())), r#"[ \n"\\\[\]<>{}$%&_:(Aa5-]{0,3}"#), 1..5),
    ) {
        let mut exchange = Exchange::new();
        cases(&mut exchange);
        let text: String = parts.into_iter().map(|((written, _), marks)| written + &marks).collect();
        let streamed = exchange.streamed(text.split_inclusive(|_| true));
        prop_assert_eq!(streamed.concat(), exchange.whole(&text));
    }
}
