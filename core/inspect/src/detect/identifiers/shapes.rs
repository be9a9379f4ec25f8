//! The spellings of each identifier, and the check that a value in that spelling must pass.

use std::sync::LazyLock;

use crate::detect::proof::{Check, Proof};
use crate::detect::rules::BuiltIn::{self, *};
use crate::detect::{checksums, phone};

const ALONE: Check = |_, _| Proof::Alone;
const WITH_CONTEXT: Check = |_, _| Proof::WithContext;
const WITH_LABEL: Check = |_, _| Proof::WithLabel;

/// One way to write the values of a rule.
pub(super) struct Shape {
    pub(super) rule: BuiltIn,
    pub(super) pattern: String,
    pub(super) check: Check,
    /// Whether a value can be a match with no word near it. If not, `Proof::Alone` needs context too.
    pub(super) is_distinctive: bool,
}

fn distinctive(rule: BuiltIn, pattern: &str, check: Check) -> Shape {
    let mut pattern = pattern.replace("\n    ", "");
    if rule == Phone {
        pattern = format!("(?:{pattern})(?:{})?", phone::extension_pattern());
    }
    Shape { rule, pattern, check, is_distinctive: true }
}

fn near_a_word(rule: BuiltIn, pattern: &str, check: Check) -> Shape {
    Shape { is_distinctive: false, ..distinctive(rule, pattern, check) }
}

/// The first shape that holds wins, so those that prove the most come first.
pub(super) static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let groups = [cards(), checked_identifiers(), unchecked_identifiers(), telephones()];
    groups.into_iter().flatten().collect()
});

fn cards() -> Vec<Shape> {
    let card = r"[2-6]\d{3}(?:\d{9,15}|(?:[ -]\d{4}){3}(?:[ -]\d{3})?|[ -]\d{6}[ -]\d{4,5})";
    // Some of UnionPay's cards begin with 81, and Troy's with 9792.
    let unusual_card = r"(?:[0-6]\d{3}|81\d\d|9792)(?:(?:[ .-]|  | - )?\d){8,15}";
    vec![
        distinctive(Eid, r"89\d\d(?: ?\d{4}){7}", checksums::eid),
        distinctive(Iccid, r"89\d\d(?: ?\d{4}){3} ?\d{3,4}", checksums::iccid),
        near_a_word(Iccid, r"89(?:[ -]?\d){16,18}F?", WITH_LABEL),
        distinctive(Card, card, checksums::card),
        near_a_word(Card, unusual_card, checksums::unusual_card),
    ]
}

fn checked_identifiers() -> Vec<Shape> {
    let nir = r"[12] ?\d\d ?\d\d ?(?:\d\d|2[AB]) ?\d{3} ?\d{3} ?\d\d";
    let punctuated_nir = r"[12](?:[ .-]?\d){5}[\dAB](?:[ .-]?\d){6}[ ./-]?\d\d";
    let belgian = r"\d\d[. ]?\d\d[. ]?\d\d[ .-]?\d{3}[ .-]?\d\d";
    let nip = r"\d{10}|\d{3}[ -]\d{3}[ -]\d\d[ -]\d\d|\d{3}[ -]\d\d[ -]\d\d[ -]\d{3}";
    let bsn = r"\d{9}|\d{4}[. ]\d\d[. ]\d{3}|\d{3}[ .-]\d{3}[ .-]\d{3}";
    let small_nino = format!(r"(?:[a-z]{{2}}|(?:{SMALL_NINO_PREFIX}) )\d\d(?: ?\d\d){{2}} ?[a-d]");
    let spaced_nie = r"[XYZxyz][ -]?\d\.?\d{3}\.?\d{3}(?:-?[A-Za-z]| [A-Z])";
    vec![
        distinctive(FrNir, nir, checksums::fr_nir),
        near_a_word(FrNir, punctuated_nir, checksums::fr_nir),
        distinctive(DeSsn, r"\d\d ?\d{6} ?[A-Z] ?\d\d ?\d", checksums::de_ssn),
        near_a_word(DeSsn, r"\d\d(?:[ -]?\d\d){3}[ -]?[A-Za-z][ -]?\d\d[ -]?\d", WITH_LABEL),
        distinctive(UkNino, r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", checksums::uk_nino),
        near_a_word(UkNino, r"[A-Z]{2}(?:[ -]?\d\d){3}(?:[ -]?[A-Z])?", WITH_LABEL),
        near_a_word(UkNino, &small_nino, WITH_LABEL),
        distinctive(EsDni, r"\d{8}-?[A-Za-z]", checksums::es_id),
        near_a_word(EsDni, r"\d\d?\.?\d{3}\.?\d{3}(?:-?[A-Za-z]| [A-Z])", checksums::es_id),
        distinctive(EsNie, r"[XYZ]-?\d{7}-?[A-Za-z]", checksums::es_id),
        near_a_word(EsNie, spaced_nie, checksums::es_id),
        distinctive(BeNational, r"\d\d\.?\d\d\.?\d\d[ -]?\d{3}[. ]?\d\d", checksums::be_national),
        near_a_word(BeNational, belgian, checksums::be_national),
        near_a_word(DkCpr, r"\d{6}[ -]?\d{4}", checksums::dk_cpr),
        distinctive(SePersonnummer, r"(?:19|20)?\d{6}[-+]?\d{4}", checksums::se_personnummer),
        near_a_word(SePersonnummer, r"(?:19|20)?\d{6}(?: | - )\d{4}", checksums::se_personnummer),
        near_a_word(PlPesel, r"\d{6} ?\d{5}", checksums::pl_pesel),
        near_a_word(DeTax, r"[1-9]\d(?:[ ./-]?\d{3}){3}", checksums::de_tax),
        near_a_word(PlNip, nip, checksums::pl_nip),
        near_a_word(AtSvn, r"[1-9]\d{3}[ /-]?\d\d[ .]?\d\d[ .]?\d\d", checksums::at_svn),
        near_a_word(NlBsn, bsn, checksums::nl_bsn),
        near_a_word(PtNif, r"[1-9]\d\d[ .-]?\d{3}[ .-]?\d{3}", checksums::pt_nif),
        near_a_word(IePps, r"\d{7}(?:-?(?i:[A-W][A-ITWX]?)| [A-W])", checksums::ie_pps),
        distinctive(UsSsn, r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}|\d{9}", checksums::us_ssn),
        near_a_word(UsSsn, r"\d{3}(?:\.\d\d\.| - \d\d - )\d{4}", checksums::us_ssn),
    ]
}

fn unchecked_identifiers() -> Vec<Shape> {
    let french_ssn = r"[12] ?\d\d ?\d\d ?(?:\d\d|2[AB]) ?\d{3} ?\d{3}(?: ?\d\d)?";
    let code_in_any_case = r"(?i:[a-z]{1,2}\d[a-z\d]{5,8})";
    let spaced_passport = r"[A-Z]{1,2}[ -]\d{6,8}|\d{3} \d{3} \d{3}|\d\d ?\d\d \d{6}";
    vec![
        near_a_word(FrSsn, french_ssn, WITH_CONTEXT),
        near_a_word(Imsi, r"(?:[2-7]\d\d|001|901)\d{11,12}", WITH_CONTEXT),
        near_a_word(Imsi, r"[2-7]\d\d[ -]\d{2,3}[ -]\d{9,10}", WITH_LABEL),
        distinctive(EuVat, COMPACT_VAT, ALONE),
        near_a_word(EuVat, &grouped_vat(), vat),
        near_a_word(DeIdCard, r"[CFGHJKLMNPRTVWXYZ][\dCFGHJKLMNPRTVWXYZ]{8}\d?", WITH_CONTEXT),
        near_a_word(FrIdCard, r"\d{12}|[A-Z\d]{9}", WITH_CONTEXT),
        near_a_word(Passport, r"[A-Z]{1,2}\d{6,8}|\d{8,9}|[A-Z\d]{9}", WITH_CONTEXT),
        near_a_word(Passport, &format!("{code_in_any_case}|{spaced_passport}"), WITH_LABEL),
        near_a_word(DeIdCard, code_in_any_case, WITH_LABEL),
        near_a_word(FrIdCard, &format!(r"{code_in_any_case}|\d{{4}}(?: \d{{4}}){{2}}"), WITH_LABEL),
    ]
}

fn telephones() -> Vec<Shape> {
    let international = r"(?:\+[1-9]\d{0,14}|\(\+[1-9]\d{0,2}\)\d{0,12})
    (?:[ .-]?\(\d{1,5}\)\d{0,10})?(?:(?:[ ./-]| / )\d{1,12}){0,6}";
    let dialled_abroad = r"00[1-9]\d{0,2}(?: ?\(0\) ?|[ -])\d{1,10}(?:[ -]\d{2,8}){0,4}";
    let north_american =
        r"(?:1[ .-])?(?:\([2-9]\d\d\)[ -]?\d{3}[ .-]|[2-9]\d\d-\d{3}-|[2-9]\d\d\.\d{3}\.)\d{4}";
    let in_long_groups = r"(?:0[1-9]\d{0,3}[ /]|\(0[1-9]\d{0,3}\) ?)(?:\d{3,4} \d{3,4}|\d{6,8})";
    let in_pairs = r"0[1-9]\d{0,2}-\d{3,4}-\d{4}|0[1-9](?: \d\d){4}|0[1-9](?:\.\d\d){4}";
    let in_mixed_groups =
        r"(?:0[1-9]\d{0,3}(?:[ /-]| / )|\(0?[1-9]\d{1,3}\) ?)\d{2,8}(?:[ -]\d{2,6}){0,3}";
    let loose = r"(?:(?:\d{1,4} ?)?\((?:\d\d?[ -])?\d{1,5}\)[ /-]?|
    \d{2,5}(?: [/-]|/) |\d{2,4}[ -]\d[ /-])?\d{1,15}(?:[ ./-]\d{2,10}){0,5}";
    vec![
        distinctive(Phone, international, phone::international),
        distinctive(Phone, north_american, ALONE),
        distinctive(Phone, in_mixed_groups, phone::unevenly_grouped),
        distinctive(Phone, in_long_groups, phone::national),
        distinctive(Phone, in_pairs, phone::national),
        distinctive(Phone, dialled_abroad, phone::dialled_abroad),
        near_a_word(Phone, loose, phone::loose),
    ]
}

/// The letters that begin a National Insurance number, and the `qq` of the official sample.
const SMALL_NINO_PREFIX: &str = "[a-ceghj-pr-tw-z][a-ceghj-npr-tw-z]|qq";

/// Matches each word of up to three letters that can stand apart before a value's digits.
pub(in crate::detect) fn prefix_pattern() -> String {
    let vat = VAT_FORMATS.map(|(prefixes, _)| prefixes).join("|");
    format!("[A-Z]{{1,2}}|{SMALL_NINO_PREFIX}|(?i:{vat}|atu|es[a-z]|fr[a-z]|[xyz])")
}

const COMPACT_VAT: &str = r"(?:ATU\d{8}|BE ?[01]\d{9}|BG\d{9,10}|CY\d{8}[A-Z]|CZ\d{8,10}|DE ?\d{9}|
    DK\d{8}|EE\d{9}|EL\d{9}|ES[A-Z\d]\d{7}[A-Z\d]|FI\d{8}|FR ?[A-Z\d]{2} ?\d{9}|HR\d{11}|HU\d{8}|
    IE\d{7}[A-W][A-IW]?|IT ?\d{11}|LT\d{9}(?:\d{3})?|LU\d{8}|LV\d{11}|MT\d{8}|NL ?\d{9}B\d\d|
    PL ?\d{10}|PT ?\d{9}|RO\d{6,10}|SE\d{10}01|SI\d{8}|SK\d{10})";

/// The prefixes of VAT ids, and what follows them. `#` is a digit, and a `~` is where a mark may stand.
const VAT_FORMATS: [(&str, &str); 14] = [
    ("AT", "U#{8}"),
    ("BE|BG", "#{9,10}"),
    ("CY", "#{8}~[A-Z]"),
    ("CZ", r"#{8,10}|\d{6}/\d{3,4}"),
    ("DE|EE|EL|GR|PT|EU|XI", "#{9}"),
    ("DK|FI|HU|LU|MT|SI", "#{8}"),
    ("ES", r"[A-Z\d]#{7}~[A-Z\d]"),
    ("FR", r"[A-Z\d]~[A-Z\d]#{9}"),
    ("HR|IT|LV", "#{11}"),
    ("IE", r"#{7}(?:[A-W][A-IW]|~[A-W])|\d[A-Z]\d{5}[A-W]"),
    ("LT|SE", "#{9}(?:#{3})?"),
    ("NL", r"#{7,9}~B~\d\d"),
    ("PL|SK", "#{10}"),
    ("RO", "#{6,10}"),
];

/// A VAT id in any grouping and letter case.
fn grouped_vat() -> String {
    let formats = VAT_FORMATS.map(|(prefixes, format)| {
        let format = format.replace('#', r"(?:~\d)").replace('~', "[ .-]?");
        format!("(?:{prefixes})(?:[:-]| -)? ?(?:{format})")
    });
    format!("(?i:{})", formats.join("|"))
}

/// In lower case, many prefixes are also words, as in `de 123 456 789`.
fn vat(written: &str, _: &[u8]) -> Proof {
    if written.starts_with(char::is_uppercase) { Proof::WithContext } else { Proof::WithLabel }
}
