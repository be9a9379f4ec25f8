//! The spellings of the optional rules' numbers and codes, with their checks and their labels.

use std::sync::LazyLock;

use super::rules::OptionalRule::{self, *};
use super::{checks, dates};
use crate::detect::proof::Check;

/// One way to write the values of a rule.
pub(super) struct Shape {
    pub(super) rule: OptionalRule,
    pub(super) pattern: String,
    pub(super) check: Check,
    /// The words that name such a value, in lower case, with commas between.
    pub(super) labels: &'static str,
}

const BIRTH: &str = "date of birth, birth date, birthday, dob, d.o.b, born, geburtsdatum, \
    geburtstag, geboren, geb, date de naissance, né le, née le, fecha de nacimiento, nacido, \
    nacida, nació, nací, data di nascita, nato il, nata il, nato a, nata a, geboortedatum, \
    data de nascimento, nascido, nascida, data urodzenia, urodzony, urodzona, födelsedatum, född, \
    fødselsdato, født, syntymäaika, syntynyt";
const SECURITY_CODE: &str = "cvv, cvc, security code, card code, card verification, \
    kartenprüfnummer, prüfnummer, sicherheitscode, cryptogramme, code de sécurité, \
    código de seguridad, código de segurança, codice di sicurezza, beveiligingscode";
const ACCOUNT: &str = "account number, account no, account nr, account num, acct, acc no, a/c, \
    bank account, checking account, savings account, current account, kontonummer, kontonr, konto, \
    kto, numéro de compte, compte bancaire, número de cuenta, cuenta bancaria, numero di conto, \
    conto corrente, conta corrente, número da conta, rekeningnummer, bankrekening, numer konta, \
    nr konta, numer rachunku, tilinumero";
const ROUTING: &str = "routing, aba, rtn, transit number";
const SORT_CODE: &str = "sort code, sorting code, bsb, blz, bankleitzahl, bank code";
const LICENCE: &str = "driving licence, driving license, driver licence, driver license, \
    drivers licence, drivers license, driver's licence, driver's license, driver’s licence, \
    driver’s license, dl number, dl no, dln, führerschein, führerscheinnummer, fuehrerschein, \
    permis de conduire, permiso de conducir, carnet de conducir, licencia de conducir, \
    patente di guida, rijbewijs, rijbewijsnummer, carta de condução, cnh, prawo jazdy, \
    prawa jazdy, körkort, kørekort, førerkort, ajokortti";
const FINNISH: &str = "henkilötunnus, henkilotunnus, hetu, sotu, personbeteckning, \
    personal identity code, personal id, national id";
const CANADIAN: &str = "sin, social insurance, nas, assurance sociale";

/// The first shape that holds wins, so those that prove the most come first.
pub(super) static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let shape =
        |rule, pattern: &str, check, labels| Shape { rule, pattern: pattern.into(), check, labels };
    // Where two people would share a fiscal code, letters stand for some of its digits.
    let fiscal_code =
        r"(?i:[a-z]{3} ?[a-z]{3} ?[\dl-v]{2} ?[a-ehlmpr-t] ?[\dl-v]{2} ?[a-z][\dl-v]{3} ?[a-z])";
    let grouped_licence = r"(?:[A-Z]{1,2}[ -])?[A-Z]*\d[A-Z\d]*(?:[ -][A-Z]{0,2}\d[A-Z\d]*){0,4}";
    let licence = format!(r"{grouped_licence}|[a-z]{{1,5}}\d[a-z\d]{{5,13}}");
    vec![
        shape(
            ItFiscalCode,
            fiscal_code,
            checks::it_fiscal_code as Check,
            "codice fiscale, cod. fisc, cf, c.f, fiscal code, tax code",
        ),
        shape(FiPersonalId, r"(?i:\d{6}[-+a-fu-y]\d{3}[\da-y])", checks::fi_personal_id, FINNISH),
        shape(BrCpf, r"\d{3}[. ]?\d{3}[. ]?\d{3}[ ./-]?\d\d", checks::br_cpf, "cpf"),
        shape(
            InAadhaar,
            r"[2-9]\d{3}(?:[ -]?\d{4}){2}",
            checks::in_aadhaar,
            "aadhaar, aadhar, adhaar, uidai, आधार",
        ),
        shape(
            InPan,
            r"(?i:[a-z]{3}[abcfghjlpt][a-z]\d{4}[a-z])",
            checks::label_alone,
            "pan, permanent account number, पैन",
        ),
        shape(CaSin, r"\d{3}[ -]?\d{3}[ -]?\d{3}", checks::ca_sin, CANADIAN),
        shape(
            AuTfn,
            r"\d{2,3}[ -]?\d{3}[ -]?\d{2,3}",
            checks::au_tfn,
            "tfn, tax file number, tax file no",
        ),
        shape(
            AuMedicare,
            r"[2-6]\d{3}[ -]?\d{5}[ -]?\d(?:[ /-]?\d)?",
            checks::au_medicare,
            "medicare",
        ),
        shape(DateOfBirth, &dates::pattern(), dates::check, BIRTH),
        shape(
            SortCode,
            r"\d{3} ?\d{3} ?\d\d|\d\d[ -]?\d\d[ -]?\d\d|\d{3}[ -]\d{3}",
            checks::not_a_sample,
            SORT_CODE,
        ),
        shape(
            BankAccount,
            r"\d{3}[ -]?\d{3}[ -]?\d{3}|\d{4}[ -]\d{4}[ -]\d",
            checks::routing_number,
            ROUTING,
        ),
        shape(
            BankAccount,
            r"\d{2,26}(?:[ .-]\d{2,12}){0,6}(?:-\d)?",
            checks::bank_account,
            ACCOUNT,
        ),
        shape(DrivingLicence, &licence, checks::driving_licence, LICENCE),
        // These labels have other meanings too, so fewer values may follow them.
        shape(
            DrivingLicence,
            r"[A-Z]{1,2}\d{6,14}[A-Z]?",
            checks::driving_licence,
            "dl, licence no, license no, licence number, license number, patente",
        ),
        shape(BankAccount, r"\d{8}", checks::not_a_sample, "account"),
        shape(CardSecurityCode, r"\d{3,4}", checks::label_alone, SECURITY_CODE),
    ]
});
