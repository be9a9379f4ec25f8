//! What each rule that is off until named finds, in a request and in a stream.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use talon_domain::route::Route;
use talon_inspect::{Detectors, built_in_rules, optional_rules};

use crate::{detectors, redact_text, redact_with, streams};

/// Each text has its value between `«` and `»`.
const FOUND: &[(&str, &[&str])] = &[
    (
        "DATE_OF_BIRTH",
        &[
            "DOB: «1980-03-14»",
            "dob=«14/03/80»",
            "Date of birth (DD/MM/YYYY): «14/03/1980».",
            "born in Leeds on «5th of September 1980»",
            "She was born on «March 5, 1980», a Wednesday",
            "geboren am «5. März 1980»",
            "née le «1er août 1980»",
            "nacido el «5 de marzo de 1980»",
            "birthDate: '«1980-03-14T00:00:00Z»'",
            "<dob>«19800314»</dob>",
        ],
    ),
    (
        "CARD_SECURITY_CODE",
        &["CVV «123»", "cvc2:«0123»", "the security code is «737».", "card_cvv_code=«123» ok"],
    ),
    (
        "BANK_ACCOUNT",
        &[
            "account number «123456789»",
            "Acct. # «1234-5678-90»",
            "Kontonummer: «532013000»",
            "routing number «111000025»",
            "to account «31926819», please",
        ],
    ),
    ("SORT_CODE", &["sort code «60-16-13»", "BSB «062-000»", "BLZ «370 400 44»"]),
    (
        "DRIVING_LICENCE",
        &[
            "My driver's license number is «S530-460-99-424-0»",
            "driving licence «MORGA657054SM9IJ»",
            "Führerschein «B072RRE2I55»",
            "DL# «D1234567»",
            "drivers_license=«6940579»",
        ],
    ),
    (
        "IT_FISCAL_CODE",
        &["«RSSMRA85T10A562S»", "C.F. «rssmra85t10a562s»", "codice fiscale «RSS MRA 85T10 A562S»"],
    ),
    ("FI_PERSONAL_ID", &["«131052-308T»", "hetu «131052+308t»"]),
    ("CA_SIN", &["SIN «046 454 286»", "social insurance number: «046454286»"]),
    ("IN_AADHAAR", &["Aadhaar «2341 2341 2346»"]),
    ("IN_PAN", &["PAN: «ACUPA7085R»"]),
    ("BR_CPF", &["«390.533.447-05»", "CPF «39053344705»"]),
    ("AU_TFN", &["TFN «123 456 782»"]),
    ("AU_MEDICARE", &["Medicare card «2123 45670 1»"]),
    (
        "STREET_ADDRESS",
        &[
            "at «221B Baker Street, Apt 4» now",
            "«10 Downing Street, London SW1A 2AA».",
            "«350 5th Ave.\nNew York, NY 10118»",
            "«Flat 3, 12 High Street»",
            "«123 Main St».",
            "«75 Fox Hollow, Kingston, ON K7L 3N6»",
            "«P.O. Box 255, Reno, NV 89501»",
            "in der «Hauptstraße 5» ab",
            "«Berliner Str. 12a, 60311 Frankfurt am Main»",
            "«Karl-Marx-Allee 90»",
            "«Am Markt 5, 23966 Wismar»",
            "«Postfach 10 20 30»",
            "au «12 bis, rue de l'Église, 75015 Paris»",
            "«Calle de Alcalá, 42, 3º B, 28014 Madrid»",
            "«Via Roma 12, 20016 Pero (MI)»",
            "«Keizersgracht 123, 1015 CJ Amsterdam»",
            "«Storgatan 1, 903 26 Umeå», Sverige",
            "«Østergade 8»",
            "«Algade 33, 9000 Aalborg»-2",
            "«Mannerheimintie 3»",
            "«ul. Długa 5/7, 00-238 Warszawa»",
        ],
    ),
];

const LEFT_ALONE: &[&str] = &[
    "released on 1980-03-14",
    "dob 45/45/1980",
    "born 2026-03-14T09:30:00Z",
    "cvv = Field(size=100)",
    "if cvv > 100",
    "CVC_FACET_VALID, /* 1829 */",
    "#define NID_CardCodeMsg 540",
    "sin(046454286)",
    "USER_ACCOUNT_FLAGS = 16777216",
    "account_id=31926819",
    "account number 00000000",
    "driving licence since 2020-01-15",
    "a 2 TB Hard Drive",
    "buy 1 Hard Drive",
    "String 5",
    "Arbeitsplatz 3",
    "installed via Python 3",
    "May 5, 2024 Ana wrote",
    "3 route handlers",
    "Copyright 2011 Gary Court",
    "Foundation, Inc., 51 Franklin Street, Fifth Floor",
    "Via Express 4.18",
    "routing number 111000026",
    "RSSMRA85T10A562T",
    "hetu 131052-308U",
    "SIN 046 454 287",
    "Aadhaar 2341 2341 2347",
    "PAN ACUXA7085R",
    "CPF 390.533.447-06",
    "TFN 123 456 783",
    "Medicare 2123 45671 1",
];

fn with(rule_names: &[&str]) -> Detectors {
    let names: Vec<_> = rule_names.iter().map(|name| name.parse().expect("a label")).collect();
    Detectors::default().with_optional_rules(&names)
}

static ALL_ON: LazyLock<Detectors> =
    LazyLock::new(|| with(&optional_rules().map(|(rule, _)| rule).collect::<Vec<_>>()));

fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    FOUND.iter().flat_map(|(rule, texts)| texts.iter().map(|text| (*rule, *text)))
}

fn unmarked(text: &str) -> String {
    text.replace(['«', '»'], "")
}

fn samples() -> Vec<String> {
    examples().map(|(_, text)| text).chain(LEFT_ALONE.iter().copied()).map(unmarked).collect()
}

/// What a redacted stream gives out after each piece, and at its end.
fn streamed<'p>(pieces: impl IntoIterator<Item = &'p str>) -> Vec<String> {
    streams::redact_as_stream(&ALL_ON, pieces)
}

#[test]
fn each_value_and_nothing_around_it_is_replaced() {
    let mut wrong = Vec::new();
    for (rule, text) in examples() {
        let (_, entity) = optional_rules().find(|(name, _)| *name == rule).unwrap();
        let (before, _) = text.split_once('«').unwrap();
        let (_, after) = text.rsplit_once('»').unwrap();
        let expected = format!("{before}[{}]{after}", entity.to_uppercase());
        let (redacted, rules) = redact_text(&ALL_ON, &unmarked(text));
        if redacted != expected || !rules.contains(&rule.to_owned()) {
            wrong.push(format!("{text} became {redacted} by {rules:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_optional_rule_has_an_example_and_is_not_a_default() {
    let shown: BTreeSet<_> = examples().map(|(rule, _)| rule).collect();
    assert_eq!(shown, optional_rules().map(|(rule, _)| rule).collect());
    assert!(built_in_rules().all(|(rule, _)| !shown.contains(rule)));
}

#[test]
fn only_the_named_rules_are_on() {
    let text = "DOB 1980-03-14, CVV 123, 10 Downing Street";
    assert!(!Detectors::default().finds_in(text));
    let (redacted, _) = redact_text(&with(&["card_security_code", "UNKNOWN"]), text);
    assert_eq!(redacted, "DOB 1980-03-14, CVV [CARD_SECURITY_CODE], 10 Downing Street");
}

#[test]
fn code_and_wrong_check_digits_are_left_alone() {
    let taken: Vec<_> = LEFT_ALONE.iter().filter(|text| ALL_ON.finds_in(text)).collect();
    assert!(taken.is_empty(), "{taken:#?}");
}

/// The search takes a shortcut when no number can be a house's.
#[test]
fn the_other_rules_find_the_same_without_street_addresses() {
    let names = optional_rules().map(|(name, _)| name).filter(|name| *name != "STREET_ADDRESS");
    let names: Vec<_> = names.map(|name| name.parse().unwrap()).collect();
    let without_addresses = Detectors::default().with_optional_rules(&names);
    for sample in samples() {
        let (expected, _) = redact_text(&ALL_ON, &sample);
        if !expected.contains("[STREET_ADDRESS]") {
            assert_eq!(redact_text(&without_addresses, &sample).0, expected);
        }
    }
}

#[test]
fn a_json_key_is_a_label() {
    let body = json!({ "x": { "Date of Birth": "March 5, 1980", "cvv": 123, "cvv_limit": 999 } });
    let redacted = redact_with(&ALL_ON, Route::Embeddings, &body.to_string());
    let expected = json!({ "Date of Birth": "[DATE_OF_BIRTH]", "cvv": "[CARD_SECURITY_CODE]", "cvv_limit": 999 });
    assert_eq!(serde_json::from_str::<Value>(&redacted).unwrap()["x"], expected);
}

#[test]
fn a_label_outranks_a_nearby_word_but_not_a_checksum() {
    for (text, expected) in [
        ("no SSN, account number 123456789", "no SSN, account number [BANK_ACCOUNT]"),
        (
            "Führerschein B072RRE2I55 DE8937040044\n0532013000",
            "Führerschein [DRIVING_LICENCE] [IBAN]",
        ),
        ("phone and CPF 39053344705", "phone and CPF [NATIONAL_ID]"),
        ("account number 4111 1111 1111 1111", "account number [CREDIT_CARD]"),
        ("account number DE89 3704 0044 0532 0130 00", "account number [IBAN]"),
    ] {
        assert_eq!(redact_text(&ALL_ON, text).0, expected);
    }
}

#[test]
fn every_sample_is_redacted_alike_in_a_stream() {
    for text in samples() {
        let text = format!("{text} and then");
        let (whole, _) = redact_text(&ALL_ON, &text);
        assert_eq!(streamed(text.split_inclusive(|_| true)).concat(), whole);
        assert_eq!(streamed(text.split_inclusive(' ')).concat(), whole);
    }
}

#[test]
fn a_stream_holds_prose_only_while_it_could_be_a_value() {
    let pieces = ["Ana was born", " near Leeds, and", " has 12 Roman", " coins from", " there"];
    let expected =
        ["Ana was ", "born near Leeds, ", "and has ", "12 Roman coins ", "from ", "there"];
    assert_eq!(streamed(pieces), expected);
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn any_text_is_redacted_alike_twice_and_in_a_stream(
        parts in vec((
            prop_oneof![3 => select(samples()), 1 => select(detectors::samples())],
            r#"[ ]|[ \n"\\.,:@+(_/0-9ané\u{200B}😀-]{0,2}"#,
        ), 1..5),
    ) {
        let parts: String = parts.into_iter().map(|(sample, mark)| sample + &mark).collect();
        // A text that begins with a word is never taken for JSON.
        let text = format!("Well, {parts}");
        let (once, _) = redact_text(&ALL_ON, &text);
        prop_assert!(!ALL_ON.finds_in(&once), "{text:?} became {once:?}");
        prop_assert_eq!(streamed(text.split_inclusive(|_| true)).concat(), once, "{:?}", text);
    }
}
