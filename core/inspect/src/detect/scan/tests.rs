//! The scan's shortcuts change nothing: it finds what trying every rule at every number finds.

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::{Union, ValueTree};
use proptest::string::string_regex;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{find, find_with};
use crate::detect::context::Text;
use crate::detect::{Match, anchors, built_in_rules, identifiers};

const TEXTS: usize = 4000;

/// Values whose checks hold, which few random ones do, and values of the rules that have no shape.
const VALUES: &str = "DE89 3704 0044 0532 0130 00|nl91abna0417164300|GB29-NWBK-6016-1331-9268-19|\
    89001012012341234012345678901224|89014103211118510720|4111111111111111|3782 822463 10005|\
    30569309025904|4222222222222|1 84 12 76 451 089 46|184127645108946|15 070649 C 103|\
    15070649C103|12345678Z|12345678-z|X1234567L|85.07.30-033.28|8507.30-03328|85.073003328|\
    811228-9874|811228+9874|44051401359|86095742719|1234563218|1237 010180|111222333|1234567T|\
    FR 1A 345678901|FRA1 345678901|1.(415) 555-0132|030/12345678|06.12.34.56.78|10.0.0.1|8.8.8.8|\
    203.0.113.7|2001:db8::1|2001:1:1:1:1:1:1:1|fd12:3456::1|fda1::1|fc1a::2|ana@example.org|\
    NL 91 ABNA 0417 1643 00|GB29\n> NWBK 6016 1331 9268 19|de 89 37040044 0532013000|\
    IBAN DE88.3704.0044.0532.0130.00|::ffff:1.2.3.4|a81c:e244:2ca0:1513:f320:4e37:2b89:cb61|\
    5e72:efa0:d679:5dbc:c5c3:5ee2:d3ea:ec35|2001:db8::10.1.1.1|VAT es B-58378431|\
    ana%40example.org|Ausweis T22000129|CNI 880692310285";
const NUMBERS_IN_LOGS: &str = "2026-03-14|2026-03-14T09:30:00.123Z|2026/03/14 09:30|\
    14/Mar/2026:09:30:00 +0000|03/14/2026|1773478800.123456|4bf92f3577b34da6|x86_64|web1|200 5120";
const WORDS_IN_DISGUISE: &str = "userSsn|taxId|id_card|id-card|PASSPORTS|ſsn|\\nphone|TÉLÉPHONE";

/// What can stand between two values. The long runs move them across the edges of windows and reaches.
const BETWEEN: &str =
    r"[ ]|[ ,\n]|[-._:/+(%a-fAR1é]{0,2}|\\n|%20|[A-Z]{2} |1[-.]|[ ;]{0,70}|x{0,3}";

fn listed(list: &'static str) -> impl Strategy<Value = String> {
    select(list.split('|').map(String::from).collect::<Vec<_>>())
}

fn word() -> impl Strategy<Value = String> {
    let words: Vec<_> = identifiers::all_context_words().map(String::from).collect();
    prop_oneof![4 => select(words), 1 => listed(WORDS_IN_DISGUISE)]
}

fn value() -> impl Strategy<Value = String> {
    let shapes = identifiers::shape_patterns()
        .map(|shape| string_regex(&shape.replace(r"\d", "[0-9]")).expect("a shape is a pattern"));
    let regrouped = (listed(VALUES), any::<Index>(), select(&[' ', '.', '-'][..]));
    let regrouped = regrouped.prop_map(|(mut value, at, mark)| {
        value.insert(at.index(value.len()), mark);
        value
    });
    prop_oneof![
        4 => Union::new(shapes),
        4 => listed(VALUES),
        1 => regrouped,
        2 => listed(NUMBERS_IN_LOGS),
        3 => word(),
    ]
}

fn text() -> impl Strategy<Value = String> {
    let between = string_regex(BETWEEN).expect("it is a pattern");
    let parts = vec((between, value()), 1..7);
    parts.prop_map(|parts| parts.into_iter().map(|(between, value)| between + &value).collect())
}

fn unfiltered(text: Text<'_>) -> Vec<Match<'static>> {
    let bytes = text.bytes();
    let next_anchor = |from: usize| (from..bytes.len()).find(|at| anchors::is_anchor(bytes[*at]));
    let mut matches = Vec::new();
    find_with(text, next_anchor, |start| identifiers::unfiltered_at(text, start), &mut matches);
    matches
}

fn described(matches: Vec<Match<'_>>) -> Vec<(String, Range<usize>)> {
    matches.into_iter().map(|found| (found.rule.name.to_string(), found.span)).collect()
}

#[test]
fn the_scan_finds_what_the_unfiltered_scan_finds() {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() });
    let key = prop_oneof![5 => Just(String::new()), 1 => word()];
    let cases = (text(), key, prop::bool::weighted(0.15));
    let mut rules_seen = BTreeSet::new();
    for _ in 0..TEXTS {
        let (text, key, goes_on) = cases.new_tree(&mut runner).unwrap().current();
        let text = Text { goes_on, ..Text::new(&text, &key) };
        let expected = described(unfiltered(text));
        let mut found = Vec::new();
        find(text, &mut found);
        assert_eq!(
            described(found),
            expected,
            "{:?} under {key:?}, going on: {goes_on}",
            text.text
        );
        rules_seen.extend(expected.into_iter().map(|(rule, _)| rule));
    }
    let scanned_rules = built_in_rules().filter(|(_, entity)| *entity != "credential");
    assert_eq!(rules_seen, scanned_rules.map(|(rule, _)| rule.to_owned()).collect());
}
