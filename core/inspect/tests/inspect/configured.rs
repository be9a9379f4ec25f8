//! Custom recognizers and exemptions.

use talon_domain::content::{Pattern, Recognizer, Tier};
use talon_inspect::{Detectors, Exemptions, Inspection};

use crate::redact_text;

fn recognizer(name: &str, regex: &str, context: &[&str]) -> Recognizer {
    Recognizer {
        name: name.parse().expect("a label"),
        entity: "staff_id".parse().expect("a label"),
        tier: Tier::Confidential,
        patterns: vec![Pattern { regex: regex.into(), needs_context: !context.is_empty() }],
        context: context.iter().map(|word| word.to_string()).collect(),
    }
}

#[track_caller]
fn check(recognizer: Recognizer, text: &str, expected: &str) {
    let detectors = Detectors::new(&[recognizer], &Exemptions::default()).expect("it is valid");
    assert_eq!(redact_text(&detectors, text).0, expected);
}

#[test]
fn a_recognizer_matches_normalised_text() {
    check(recognizer("STAFF", r"\bE-\d{4}\b", &[]), "é E-１２３４ E-12345", "é [STAFF_ID] E-12345");
}

#[test]
fn a_pattern_that_needs_context_matches_only_near_a_word() {
    let badge = || recognizer("STAFF", r"\d{5}", &["badge", "работник"]);
    check(badge(), "Badge 12345", "Badge [STAFF_ID]");
    check(badge(), "Работник 12345", "Работник [STAFF_ID]");
    check(badge(), "badger 12345", "badger 12345");
    let far = format!("badge {} 12345", ".".repeat(100));
    check(badge(), &far, &far);
}

#[test]
fn overlapping_matches_become_one_placeholder() {
    check(
        recognizer("STAFF", r"ref 020 \d+", &[]),
        "ref 020 7946 0123, thanks",
        "[STAFF_ID], thanks",
    );
}

#[test]
fn a_recognizer_does_not_match_inside_a_placeholder() {
    check(
        recognizer("STAFF", "[A-Z]{5}", &[]),
        "[EMAIL] [STAFF_ID] [ABCDE]",
        "[EMAIL] [STAFF_ID] [[STAFF_ID]]",
    );
}

#[test]
fn an_invalid_recognizer_is_named_with_its_cause() {
    let many = (0..=Recognizer::PER_AGENT_MAX).map(|n| recognizer(&format!("R{n}"), "x", &[]));
    for (recognizers, expected) in [
        (vec![recognizer("A", "(", &[])], "`A` has a pattern that does not compile"),
        (vec![recognizer("A", "x*", &[])], "`A` has a pattern that matches empty text"),
        (vec![recognizer("A", "(x{999}){999}", &[])], "`A` has a pattern that compiles to over"),
        (vec![recognizer("A", "x", &[" "])], "`A` has a pattern that needs context"),
        (vec![Recognizer { patterns: vec![], ..recognizer("A", "x", &[]) }], "`A` must have 1 to"),
        (vec![recognizer("JWT", "x", &[])], "`JWT` has the name of another rule"),
        (vec![recognizer("A", "x", &[]); 2], "`A` has the name of another rule"),
        (many.collect(), "`R24` is one too many"),
    ] {
        let error = Detectors::new(&recognizers, &Exemptions::default()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn exemptions_cover_what_they_name_and_no_more() {
    let exemptions = Exemptions {
        values: ["Help@example.com", "de89370400440532013000", "+44 20 7946 0123", "81.11.1.100"]
            .map(String::from)
            .into(),
        domains: vec!["Example.org".into()],
        ranges: vec!["10.0.0.0/8".parse().unwrap(), "2001:db8::/32".parse().unwrap()],
    };
    let detectors = Detectors::new(&[], &exemptions).unwrap();
    for exempt in [
        "HELP@example.com",
        "DE89 3704 0044 0532 0130 00",
        "+442079460123",
        "81.11.1.100",
        "::ffff:10.1.2.3",
        "ana@example.org",
        "ana@mail.EXAMPLE.org",
        "10.1.2.3",
        "2001:DB8::7",
    ] {
        assert!(!detectors.finds_in(exempt), "{exempt}");
    }
    for found in [
        "he.lp@example.com",
        "81.1.11.100",
        "ana@notexample.org",
        "ana@example.org.example.net",
        "192.168.1.20",
        "2001:db9::7",
    ] {
        assert!(detectors.finds_in(found), "{found}");
    }
}

/// Detectors are shared between workers, and an inspection is held while the writer decides.
const _: fn() = || {
    fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Detectors, Inspection<'_>)>();
};
