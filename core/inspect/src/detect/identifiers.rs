//! Numbers and codes with a fixed shape: accounts, cards, national identifiers and telephones.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexSet, RegexSetBuilder};

use super::context::{Text, Words};
use super::nearby::NearbyWords;
use super::pattern::pattern;
use super::prefilter::{PLAIN_DIGITS_MIN, is_plain_number, may_be_identifier};
use super::proof::Proof;
use super::rules::BuiltIn::{self, *};
use super::rules::Match;
use super::{checksums, phone};

/// Takes a value as it is written, and the values of its digits.
type Check = fn(&str, &[u8]) -> Proof;

const ALONE: Check = |_, _| Proof::Alone;
const WITH_CONTEXT: Check = |_, _| Proof::WithContext;

const VAT: &str = r"(?:ATU\d{8}|BE ?[01]\d{9}|BG\d{9,10}|CY\d{8}[A-Z]|CZ\d{8,10}|DE ?\d{9}|DK\d{8}|
    EE\d{9}|EL\d{9}|ES[A-Z\d]\d{7}[A-Z\d]|FI\d{8}|FR ?[A-Z\d]{2} ?\d{9}|HR\d{11}|HU\d{8}|
    IE\d{7}[A-W][A-IW]?|IT ?\d{11}|LT\d{9}(?:\d{3})?|LU\d{8}|LV\d{11}|MT\d{8}|NL ?\d{9}B\d\d|
    PL ?\d{10}|PT ?\d{9}|RO\d{6,10}|SE\d{10}01|SI\d{8}|SK\d{10})";

/// Each shape's rule, pattern and check. The first that holds wins, so those that prove the most come first.
const SHAPES: &[(BuiltIn, &str, Check)] = &[
    (
        Iban,
        r"(?i)[a-z]{2}\d\d(?:[a-z\d]{11,29}|(?:[ -][a-z\d]{4}){2,7}(?:[ -][a-z\d]{1,4})?)",
        checksums::iban,
    ),
    (Eid, r"89\d\d(?: ?\d{4}){7}", checksums::eid),
    (Iccid, r"89\d\d(?: ?\d{4}){3} ?\d{3,4}", checksums::iccid),
    (
        Card,
        r"[2-6]\d{3}(?:\d{9,15}|(?:[ -]\d{4}){3}(?:[ -]\d{3})?|[ -]\d{6}[ -]\d{4,5})",
        checksums::card,
    ),
    (FrNir, r"[12] ?\d\d ?\d\d ?(?:\d\d|2[AB]) ?\d{3} ?\d{3} ?\d\d", checksums::fr_nir),
    (DeSsn, r"\d\d ?\d{6} ?[A-Z] ?\d\d ?\d", checksums::de_ssn),
    (UkNino, r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", checksums::uk_nino),
    (EsDni, r"\d{8}-?[A-Za-z]", checksums::es_id),
    (EsNie, r"[XYZ]-?\d{7}-?[A-Za-z]", checksums::es_id),
    (BeNational, r"\d\d\.?\d\d\.?\d\d[ -]?\d{3}[. ]?\d\d", checksums::be_national),
    (DkCpr, r"\d{6}-?\d{4}", checksums::dk_cpr),
    (SePersonnummer, r"(?:19|20)?\d{6}[-+]?\d{4}", checksums::se_personnummer),
    (PlPesel, r"\d{11}", checksums::pl_pesel),
    (DeTax, r"[1-9]\d ?\d{3} ?\d{3} ?\d{3}", checksums::de_tax),
    (PlNip, r"\d{10}|\d{3}-\d{3}-\d\d-\d\d|\d{3}-\d\d-\d\d-\d{3}", checksums::pl_nip),
    (AtSvn, r"[1-9]\d{3} ?\d{6}", checksums::at_svn),
    (NlBsn, r"\d{9}|\d{4}\.\d\d\.\d{3}|\d{3} \d{3} \d{3}", checksums::nl_bsn),
    (PtNif, r"[1-9]\d\d ?\d{3} ?\d{3}", checksums::pt_nif),
    (IePps, r"\d{7}[A-W][A-IW]?", checksums::ie_pps),
    (UsSsn, r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}|\d{9}", checksums::us_ssn),
    (FrSsn, r"[12] ?\d\d ?\d\d ?(?:\d\d|2[AB]) ?\d{3} ?\d{3}(?: ?\d\d)?", WITH_CONTEXT),
    (Imsi, r"(?:[2-7]\d\d|001|901)\d{11,12}", WITH_CONTEXT),
    (EuVat, VAT, ALONE),
    (DeIdCard, r"[LMNPRTVWXY][\dCFGHJKLMNPRTVWXYZ]{8}\d?", WITH_CONTEXT),
    (FrIdCard, r"\d{12}|[A-Z\d]{9}", WITH_CONTEXT),
    (Passport, r"[A-Z]{1,2}\d{6,8}|\d{8,9}|[A-Z\d]{9}", WITH_CONTEXT),
    (
        Phone,
        r"(?:\+[1-9]\d{0,14}|\(\+[1-9]\d{0,2}\))(?:[ .-]?\(\d{1,4}\)\d{0,8})?(?:[ ./-]\d{1,12}){0,6}",
        phone::international,
    ),
    (
        Phone,
        r"(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d-\d{3}-|[2-9]\d\d\.\d{3}\.)\d{4}",
        ALONE,
    ),
    (
        Phone,
        r"(?:0[1-9]\d{0,3}[ /]|\(0[1-9]\d{0,3}\) ?)(?:\d{3,4} \d{3,4}|\d{6,8})",
        phone::national,
    ),
    (Phone, r"0[1-9]\d{0,2}-\d{3,4}-\d{4}|0[1-9](?: \d\d){4}|0[1-9](?:\.\d\d){4}", phone::national),
    (Phone, r"(?:\(\d{2,5}\) ?)?\d{1,15}(?:[ ./-]\d{2,10}){0,5}", phone::loose),
];

/// The words, separated by commas, that make a value near them a match of the rule.
fn context_words(rule: BuiltIn) -> &'static str {
    match rule {
        Iban => "iban, account, bank",
        Eid => "eid, esim, euicc",
        Iccid => "iccid, sim, esim",
        Imsi => "imsi, sim, subscriber",
        Card => {
            "card, credit, debit, visa, mastercard, maestro, amex, pan, kreditkarte, carte, tarjeta"
        }
        FrNir | FrSsn => {
            "nir, insee, sécu, sécurité sociale, securite sociale, social security, ssn"
        }
        DeSsn => {
            "sozialversicherungsnummer, rentenversicherungsnummer, versicherungsnummer, svnr, social security, ssn"
        }
        UkNino => "nino, ni number, national insurance",
        UsSsn => "ssn, social security, itin",
        EsDni | EsNie => "dni, nie, nif, documento, national id",
        BeNational => {
            "rijksregisternummer, registre national, numéro national, niss, insz, national number, national id"
        }
        DkCpr => "cpr",
        SePersonnummer => "personnummer, samordningsnummer, personal number, national id",
        PlPesel => "pesel, national id",
        DeTax => {
            "steuer id, steueridentifikationsnummer, identifikationsnummer, steuernummer, idnr, tax id, tin"
        }
        PlNip => "nip, tax id",
        PtNif => "nif, contribuinte, tax id",
        AtSvn => "svnr, svn, sv nummer, sozialversicherungsnummer, versicherungsnummer",
        NlBsn => "bsn, burgerservicenummer, sofinummer, citizen service number, national id",
        IePps => "pps, ppsn, personal public service",
        DeIdCard => {
            "personalausweis, personalausweisnummer, ausweis, ausweisnummer, id card, identity card"
        }
        FrIdCard => {
            "cni, carte d'identité, carte d’identité, carte nationale, id card, identity card"
        }
        Passport => {
            "passport, passeport, pasaporte, passaporto, paspoort, paszport, reisepass, passnummer"
        }
        EuVat => "vat, ust, tva, btw, iva",
        Email | Ip | ProviderKey | CloudKey | ServiceToken | PrivateKey | Jwt | WebhookUrl
        | LabelledSecret | UrlPassword => {
            unreachable!("these rules have no shape")
        }
        Phone => {
            "phone, telephone, tel, mobile, cellphone, fax, call me, call us, whatsapp, msisdn, telefon, telefonnummer, téléphone, teléfono, telefono"
        }
    }
}

/// The context words of every shape, some more than once.
pub(super) fn all_context_words() -> impl Iterator<Item = &'static str> {
    SHAPES.iter().flat_map(|(rule, _, _)| context_words(*rule).split(',').map(str::trim))
}

/// Whether the check of the shape at this index never gives `Proof::Alone`.
fn always_needs_context(index: usize) -> bool {
    let (rule, _, _) = SHAPES[index];
    match rule {
        DkCpr | PlPesel | DeTax | PlNip | AtSvn | NlBsn | PtNif | IePps | FrSsn | Imsi
        | DeIdCard | FrIdCard | Passport => true,
        // The last shape is the loosest telephone number.
        Phone => index == SHAPES.len() - 1,
        _ => false,
    }
}

/// A shape's own automata are built when a text first needs them, which keeps start-up short.
#[derive(Default)]
struct Compiled {
    shape: OnceLock<Regex>,
    words: OnceLock<Words>,
}

fn anchored(shape: &str) -> String {
    format!(r"^(?:{})\b", shape.replace("\n    ", ""))
}

static ANY_SHAPE: LazyLock<RegexSet> = LazyLock::new(|| {
    let shapes = SHAPES.iter().map(|(_, shape, _)| anchored(shape));
    RegexSetBuilder::new(shapes).unicode(false).build().expect("the built-in shapes compile")
});
/// The shapes that can be a match with no word near them.
static ANY_DISTINCTIVE_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let indexes = (0..SHAPES.len()).filter(|index| !always_needs_context(*index));
    let shapes: Vec<_> = indexes.map(|index| format!("(?:{})", SHAPES[index].1)).collect();
    // It runs on text that is not cut to an `extent`, so `_` must end a value too.
    pattern(&anchored(&shapes.join("|")).replace(r"\b", "(?:[^[:alnum:]]|$)"))
});
static COMPILED: LazyLock<Vec<Compiled>> =
    LazyLock::new(|| SHAPES.iter().map(|_| Compiled::default()).collect());

/// No shape is longer.
pub(super) const VALUE_BYTES_MAX: usize = 48;
/// A passport number with letters in it has the fewest.
const DIGITS_MIN: usize = 4;

/// The bytes that a value at the start of `rest` could take up, if they are enough for one. This
/// spares the automata most numbers, and keeps `_` from them, which to `\b` does not end a word.
fn extent(rest: &[u8]) -> Option<&[u8]> {
    let may_be_iban = matches!(rest, [b'A'..=b'z', b'A'..=b'z', b'0'..=b'9', b'0'..=b'9', ..]);
    let mut length = 0;
    let mut digits = 0;
    for &byte in rest.iter().take(VALUE_BYTES_MAX + 1) {
        match byte {
            b'0'..=b'9' => digits += 1,
            b'A'..=b'Z' | b' ' | b'.' | b'-' | b'/' | b'+' | b'(' | b')' => {}
            b'a'..=b'z' if may_be_iban => {}
            // A check letter may be in lower case. The byte after it shows whether a word ends.
            b'a'..=b'z' => {
                length +=
                    1 + usize::from(rest.get(length + 1).is_some_and(u8::is_ascii_alphanumeric));
                break;
            }
            _ => break,
        }
        length += 1;
    }
    let rest = &rest[..length];
    let has_letters = || may_be_iban || rest.iter().take(9).any(u8::is_ascii_uppercase);
    (digits >= PLAIN_DIGITS_MIN || (digits >= DIGITS_MIN && has_letters())).then_some(rest)
}

/// The identifier that begins at `start`. It is inlined, so that the many numbers that are ruled out cost no call.
#[inline]
pub(super) fn at(text: Text<'_>, start: usize, words: &mut NearbyWords) -> Option<Match<'static>> {
    if text.continues_a_number(start) {
        return None;
    }
    let rest = &text.bytes()[start..];
    let may_stand_alone = if rest.first()?.is_ascii_digit() {
        if !may_be_identifier(rest) {
            return None;
        }
        !is_plain_number(rest) && ANY_DISTINCTIVE_SHAPE.is_match(rest)
    } else {
        ANY_DISTINCTIVE_SHAPE.is_match(extent(rest)?)
    };
    if !may_stand_alone && !words.may_reach(text, start) {
        return None;
    }
    first_shape(text, start, extent(rest)?)
}

/// The pattern of each shape, from which tests make values.
#[cfg(test)]
pub(super) fn shape_patterns() -> impl Iterator<Item = String> {
    SHAPES.iter().map(|(_, shape, _)| shape.replace("\n    ", ""))
}

/// What [`at`] must give, found by trying every shape on every number.
#[cfg(test)]
pub(super) fn unfiltered_at(text: Text<'_>, start: usize) -> Option<Match<'static>> {
    if text.continues_a_number(start) {
        return None;
    }
    first_shape(text, start, extent(&text.bytes()[start..])?)
}

fn first_shape(text: Text<'_>, start: usize, rest: &[u8]) -> Option<Match<'static>> {
    let mut shapes = ANY_SHAPE.matches(rest).into_iter();
    shapes.find_map(|index| match_shape(index, text, start, rest))
}

/// Tries one of `SHAPES` on `rest`, which begins at `start` in the text.
fn match_shape(index: usize, text: Text<'_>, start: usize, rest: &[u8]) -> Option<Match<'static>> {
    let (rule, source, check) = SHAPES[index];
    let compiled = &COMPILED[index];
    let shape = compiled.shape.get_or_init(|| pattern(&anchored(source)));
    let mut span = start..start + shape.find(rest)?.end();
    let mut proof = judge(text, &span, check);
    while proof == Proof::None {
        // The last group may be the next word: `… 1111 123` is a card and its security code.
        let without_last_group = &rest[..text.text[span].rfind(' ')?];
        span = start..start + shape.find(without_last_group)?.end();
        proof = judge(text, &span, check);
    }
    let is_marked = rule == Iban || rest[0] == b'+';
    let stands_alone = proof == Proof::Alone
        && (is_marked || !(text.is_inside_row(&span) || text.is_operand(&span)));
    let words = || compiled.words.get_or_init(|| Words::built_in(context_words(rule)));
    (stands_alone || words().are_near(text, &span)).then(|| rule.at(span))
}

fn judge(text: Text<'_>, span: &Range<usize>, check: Check) -> Proof {
    if span.len() > VALUE_BYTES_MAX || text.is_continued_by_a_number(span.end) {
        return Proof::None;
    }
    let written = &text.text[span.clone()];
    let mut digits = [0; VALUE_BYTES_MAX];
    let mut count = 0;
    for digit in written.bytes().filter(u8::is_ascii_digit) {
        digits[count] = digit - b'0';
        count += 1;
    }
    if count < DIGITS_MIN { Proof::None } else { check(written, &digits[..count]) }
}
