//! Makes tokens from each row of the table, and checks that they are found, in streams too.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::super::format::Alphabet;
use super::super::{CUES, Secret, may_have_new_prefix};
use super::markers::{MARKERS, Marker};
use super::{RUN_BYTES_MIN, find, find_with, is_in_run, next_long_run, open_from};
use crate::blocks::WINDOW_BYTES;
use crate::detect::context::Text;
use crate::detect::email;

/// Letters and digits of the alphabet, which the seed decides.
fn random_text(alphabet: &Alphabet, length: usize, seed: &str) -> Vec<u8> {
    let mut noise = vec![0; 64 * length];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut noise);
    let members = noise.into_iter().filter(|byte| alphabet.has(*byte));
    members.filter(u8::is_ascii_alphanumeric).take(length).collect()
}

/// The shortest token with this marker, and one of the longest.
fn examples(Marker { bytes, format, .. }: &Marker) -> [String; 2] {
    let shortest = *format.lengths.start();
    [shortest, (*format.lengths.end()).min(shortest + 300)].map(|length| {
        let lead = match &format.lead {
            Some((alphabet, lengths)) => random_text(alphabet, *lengths.end(), "lead"),
            None => Vec::new(),
        };
        let mut body = random_text(format.alphabet, length, format.vendor);
        let dots = format.dots.as_ref().map_or(0, |dots| *dots.start());
        for dot in 1..=dots {
            body[dot * length / (dots + 1)] = b'.';
        }
        String::from_utf8([&lead, *bytes, &body].concat()).unwrap()
    })
}

#[test]
fn every_format_is_found_to_its_end() {
    for marker in &MARKERS.sorted {
        for token in examples(marker) {
            let text = format!("use {token}, then");
            let found = find(Text::new(&text, ""));
            let ends: Vec<_> = found.iter().map(|found| found.span.end).collect();
            assert_eq!(ends, ["use ".len() + token.len()], "{}: {token}", marker.format.vendor);
            assert!(found[0].rule == marker.rule, "{token}");
        }
    }
}

#[test]
fn passing_over_names_loses_no_token() {
    let spans = |found: Vec<Secret>| found.into_iter().map(|token| token.span).collect::<Vec<_>>();
    let padding = " ".repeat(WINDOW_BYTES);
    for marker in &MARKERS.sorted {
        let [token, _] = examples(marker);
        for token in [token.to_ascii_lowercase(), token] {
            for before in ["", "use ", "key=", "self.client.", "\\n", "id:", "a/b_C-", "é"] {
                let text = format!("{before}{token}{padding}");
                let text = Text::new(&text, "");
                let unfiltered = find_with(text, |from| next_long_run(text.bytes(), from));
                assert_eq!(spans(find(text)), spans(unfiltered), "{}", text.text);
            }
        }
    }
}

#[test]
fn a_stream_holds_back_every_unfinished_token() {
    for marker in &MARKERS.sorted {
        let [token, _] = examples(marker);
        let text = format!("use {token}");
        let start = find(Text::new(&text, ""))[0].span.start;
        let mut is_noticed = false;
        for end in 1..=text.len() {
            let sent = &text[..end];
            is_noticed |= may_have_new_prefix(sent.as_bytes(), end - 1);
            let open = open_from(sent.as_bytes()).filter(|_| is_noticed);
            // Digits with a colon or a slash wait as a number does, which another module sees to.
            let is_in_number = |byte: u8| byte.is_ascii_digit() || b":/".contains(&byte);
            let is_number = sent.bytes().skip(start).all(is_in_number);
            let held_from = open.unwrap_or(end).min(email::open_from(sent));
            assert!(held_from <= start || is_number, "{}: {sent}", marker.format.vendor);
        }
        assert!(is_noticed, "{token}");
    }
}

#[test]
fn the_cues_are_few_enough_for_vector_instructions() {
    assert!(CUES.finder.patterns_len() <= 64);
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn windows_find_the_first_long_run(runs in vec((0..24usize, select(&b" :\xC3"[..])), 0..20)) {
        let run = |(length, end)| [vec![b'a'; length], vec![end]].concat();
        let bytes: Vec<u8> = runs.into_iter().flat_map(run).collect();
        let is_run = |window: &[u8]| window.iter().copied().all(is_in_run);
        let expected = bytes.windows(RUN_BYTES_MIN).position(is_run);
        prop_assert_eq!(next_long_run(&bytes, 0).map(|run| run.start), expected);
    }
}
