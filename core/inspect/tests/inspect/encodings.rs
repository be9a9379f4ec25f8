//! Values are found through a terminal's codes, percent-encoding and HTML's character references.

use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use talon_inspect::{Detectors, Exemptions};

use crate::streams::{self, Guard};
use crate::{detectors, redact_text};

static GUARD: LazyLock<Guard> = LazyLock::new(Guard::new);

const ESC_SPELLINGS: [&str; 9] =
    ["\x1b", r"\x1b", r"\x1B", r"\033", r"\u001b", r"\u{1b}", r"\e", "^[", r"\\u001b"];

/// `~` is taken out and `SECRET` becomes a made-up one, so that no scanner finds a key in this file.
fn assembled(text: &str) -> String {
    let secret: String = ('a'..='r').chain('A'..='H').chain('0'..='9').collect();
    text.replace('~', "").replace("SECRET", &secret)
}

fn redacted(text: &str) -> String {
    redact_text(&Detectors::default(), text).0
}

/// Checks the text's redaction, that a second changes nothing, and that a stream gives the same.
#[track_caller]
fn check(text: &str, expected: &str) {
    let text = assembled(text);
    assert_eq!(redacted(&text), expected, "{text:?}");
    assert!(!Detectors::default().finds_in(expected), "{expected:?}");
    streams::check(&GUARD, &text).expect("a stream gives the same");
}

/// `␛` stands for each spelling of ESC.
#[track_caller]
fn check_each_spelling(text: &str, expected: &str) {
    for esc in ESC_SPELLINGS {
        check(&text.replace('␛', esc), &expected.replace('␛', esc));
    }
}

#[test]
fn the_codes_around_a_value_stay() {
    for code in
        ["[32m", "[01;31m␛[K", "[38;5;208m", "[38;2;255;128;0m", "[4:3m", "[?25l", "[2K", "(B"]
    {
        check_each_spelling(
            &format!("␛{code}gh~p_SECRET␛[0m."),
            &format!("␛{code}[CREDENTIAL]␛[0m."),
        );
        check_each_spelling(
            &format!("␛{code}ana@example.org␛(B␛[m"),
            &format!("␛{code}[EMAIL]␛(B␛[m"),
        );
    }
}

#[test]
fn the_codes_inside_a_value_follow_its_placeholder() {
    check_each_spelling(
        "␛[32m␛[K1␛[m␛[K␛[36m␛[K:␛[m␛[Kkey ␛[01;31m␛[Kgh~p_␛[m␛[KSECRET x",
        "␛[32m␛[K1␛[m␛[K␛[36m␛[K:␛[m␛[Kkey ␛[01;31m␛[K[CREDENTIAL]␛[m␛[K x",
    );
    check_each_spelling("ana@␛[31mexam␛[0mple.org", "[EMAIL]␛[31m␛[0m");
    check_each_spelling("4111 ␛[1m11␛[0m11 1111 1111", "[CREDIT_CARD]␛[1m␛[0m");
}

#[test]
fn a_code_does_not_join_a_value_to_the_word_beside_it() {
    check_each_spelling("token␛[32mgh~p_SECRET␛[0m", "token␛[32m[CREDENTIAL]␛[0m");
    check_each_spelling("token␛[32mgh␛[0mp_SECRET", "token␛[32m[CREDENTIAL]␛[0m");
    check_each_spelling("␛[1mSSN␛[0m123456789␛[2mok", "␛[1mSSN␛[0m[SSN]␛[2mok");
    check_each_spelling("␛[32m12␛[m␛[36m-␛[m4111111111111111", "␛[32m12␛[m␛[36m-␛[m[CREDIT_CARD]");
}

#[test]
fn codes_take_nothing_from_the_reach_of_context() {
    let codes = "\x1b[38;2;255;128;0m".repeat(30);
    check(&format!("SSN {codes}is, I think, 123456789"), &format!("SSN {codes}is, I think, [SSN]"));
}

#[test]
fn a_link_is_scanned_in_its_url_and_in_its_text() {
    for end in ["\x07", "␛\\", r"\a", r"\u0007"] {
        let link = |url: &str, text: &str| format!("see␛]8;;{url}{end}{text}␛]8;;{end}now");
        check_each_spelling(
            &link("https://example.org/?t=gh~p_SECRET", "123-45-6789"),
            &link("https://example.org/?t=[CREDENTIAL]", "[SSN]"),
        );
    }
}

#[test]
fn a_placeholder_after_an_esc_is_no_control_sequence() {
    check("\x1b+4915112345678 at 0151 1234", "\x1b[PHONE] at 0151 1234");
    check("\x1b123-45-6789 order 223456780", "\x1b[SSN] order 223456780");
    check("\x1b[SSN_qhxkzmwdrt] order 223456780", "\x1b[SSN_qhxkzmwdrt] order 223456780");
}

#[test]
fn a_value_in_an_encoded_parameter_goes_and_the_url_stays() {
    let values = [
        ("gh~p_SECRET", "[CREDENTIAL]"),
        ("ana%40example.org", "[EMAIL]"),
        ("jos%C3%A9%2Bnews%40example.org", "[EMAIL]"),
        ("%2B49%20151%2012345678", "[PHONE]"),
        ("DE89%203704%200044%200532%200130%2000", "[IBAN]"),
        ("DE89%C2%A03704%C2%A00044%C2%A00532%C2%A00130%C2%A000", "[IBAN]"),
    ];
    let urls = [
        "https%3A%2F%2Fx%2F%3Fq%3DVALUE%26n%3D1",
        "https%3a%2f%2fx%2f%3fq%3dVALUE",
        "https://x%3Fq%3DVALUE",
    ];
    for (value, placeholder) in values {
        for url in urls {
            for sign in ["%", "%25", "%2525"] {
                let line = |value| {
                    format!("GET /?redirect={}&a=1", url.replace("VALUE", value)).replace('%', sign)
                };
                check(&line(value), &line(placeholder));
            }
        }
    }
}

#[test]
fn a_form_writes_a_space_as_a_plus() {
    check("/pay?to=GB29+NWBK+6016+1331+9268+19&n=1", "/pay?to=[IBAN]&n=1");
    check("iban=DE89+3704+0044+0532+0130+00", "iban=[IBAN]");
    check("tel=%2B49+151+12345678", "tel=[PHONE]");
    check("/?to=ana%2B1%40example.org", "/?to=[EMAIL]");
}

#[test]
fn an_escape_beside_a_number_is_no_part_of_it() {
    check("?q=%7B%22phone%22%3A%222025550143%22%7D", "?q=%7B%22phone%22%3A%22[PHONE]%22%7D");
}

#[test]
fn the_most_sensitive_reading_names_the_value() {
    check("S\x1b[0mSN 123456789, not a phone", "S\x1b[0mSN [SSN], not a phone");
    check("%3DNIR 184127645108946, not a phone", "%3DNIR [SSN], not a phone");
}

#[test]
fn an_escape_in_a_login_does_not_end_it() {
    let url = "postgres://app:p%40ss%2Fword@db.example.com/shop";
    for text in [url.to_owned(), url.replace('%', "%25").replace(':', "%3A").replace('/', "%2F")] {
        let (text, rules) = redact_text(&Detectors::default(), &text);
        assert!(text.contains("@db.example.com"), "{text}");
        assert!(!rules.contains(&"EMAIL_ADDRESS".to_owned()), "{text}");
    }
}

#[test]
fn character_references_hide_no_value() {
    for space in ["&nbsp;", "&#160;", "&#xA0;", "&thinsp;", "&shy;", "&amp;nbsp;", "&#8239;"] {
        check(
            &format!("<td>{}</td>", "DE89 3704 0044 0532 0130 00".replace(' ', space)),
            "<td>[IBAN]</td>",
        );
    }
    check("&lt;m&uuml;ller&#64;example&period;org&gt;", "&lt;[EMAIL]&gt;");
    check("&quot;ssn&quot;:&quot;123456789&quot;", "&quot;ssn&quot;:&quot;[SSN]&quot;");
    check("?a=1&amp;t=gh~p_SECRET&amp;", "?a=1&amp;t=[CREDENTIAL]&amp;");
}

#[test]
fn source_code_is_left_alone() {
    for code in [
        r#"printf("%20s %02d %2f %40s.%3d", a, b);"#,
        "width: 100%25; x %2f; h%2147483647; n%4294967296",
        "total=4111+1111+1111+1111",
        "grep '^[[:digit:]]' | sed 's/\\e//'",
        "fn f(a: &str, b: &mut u8) { g(&amp; &b); }",
    ] {
        check(code, code);
    }
}

#[test]
fn an_exempt_value_is_exempt_in_any_encoding() {
    let exemptions = Exemptions { values: vec!["ana@example.org".into()], ..Exemptions::default() };
    let detectors = Detectors::new(&[], &exemptions).unwrap();
    for text in ["%3Fto%3Dana%40example.org", "ana%2540example.org", "ana&#64;\x1b[1mexample.org"] {
        assert!(Detectors::default().finds_in(text), "{text}");
        assert!(!detectors.finds_in(text), "{text}");
    }
}

/// Sequences, and the beginnings of some.
const SEQUENCES: &[&str] = &[
    "\x1b[0m",
    "\x1b[01;31m\x1b[K",
    r"\033[1m",
    "^[(B",
    "\x1b]8;;",
    "\x1b]8;;\x07",
    "\x1b\\",
    "\x1b",
    "\x1b[",
    "\\",
    "^",
    "&nbsp;",
    "&amp;",
    "&#64;",
    "&shy;",
    "&",
    "%20",
    "%3D",
    "%2520",
    "%22",
    "%C2%A0",
    "%",
    " ",
    "\n",
];

/// Samples with sequences between them and inside them.
fn text() -> impl Strategy<Value = String> {
    let part = (select(detectors::samples()), select(SEQUENCES));
    (vec(part, 1..4), vec((any::<Index>(), select(SEQUENCES)), 0..3)).prop_map(
        |(parts, insertions)| {
            let mut text: String =
                parts.into_iter().map(|(sample, after)| sample + after).collect();
            for (at, sequence) in insertions {
                text.insert_str(text.floor_char_boundary(at.index(text.len())), sequence);
            }
            text
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded(7))]

    #[test]
    fn redacting_twice_equals_redacting_once(text in text()) {
        let once = redacted(&text);
        prop_assert_eq!(redacted(&once), once);
    }

    #[test]
    fn a_stream_is_redacted_like_the_whole_text(text in text()) {
        streams::check(&GUARD, &text)?;
    }

    #[test]
    fn a_colour_hides_nothing_and_is_never_lost(sample in select(detectors::samples()), at: Index) {
        let colour = "\x1b[1;31m";
        let mut coloured = sample.clone();
        coloured.insert_str(sample.floor_char_boundary(at.index(sample.len())), colour);
        let coloured = redacted(&coloured);
        prop_assert_eq!(coloured.matches(colour).count(), 1);
        if redacted(&sample) != sample {
            prop_assert!(!Detectors::default().finds_in(&coloured.replace(colour, "")));
        }
    }
}
