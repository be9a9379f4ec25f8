//! The words that say which identifier a value is. Each list is in lower case, with commas between.

use crate::detect::rules::BuiltIn::{self, *};

const CARD: &str = "card, credit, debit, visa, mastercard, maestro, amex, pan, cc, jcb, diners, \
    kreditkarte, kreditkartennummer, kartennummer, karte, carte, tarjeta, carta, cartão, kaart, \
    kaartnummer, kortnummer, karty";
const FRENCH_SSN: &str =
    "nir, insee, sécu, sécurité sociale, securite sociale, carte vitale, social security, ssn";
const GERMAN_SSN: &str = "sozialversicherungsnummer, rentenversicherungsnummer, \
    versicherungsnummer, svnr, sv nummer, sv nr, rvnr, rv nummer, social security, ssn";
const BELGIAN: &str = "rijksregisternummer, rijksregister, rrn, registre national, \
    numéro national, niss, insz, national number, national id";
const GERMAN_TAX: &str = "steuer id, steueridentifikationsnummer, identifikationsnummer, \
    steuernummer, idnr, tax id, tin";
const GERMAN_ID_CARD: &str = "personalausweis, personalausweisnummer, perso, ausweis, \
    ausweisnummer, ausweisnr, id card, identity card";
const PASSPORT: &str = "passport, passeport, pasaporte, passaporto, passaporte, paspoort, \
    paspoortnummer, paszport, paszportu, reisepass, reisepassnummer, passnummer, pass nr";
const VAT: &str = "vat, vatin, tax id, tax number, ust, ustid, ustidnr, umsatzsteuer, \
    umsatzsteueridentifikationsnummer, mwst, uid, tva, btw, iva, piva, nif, cif, nipc, nip, dič, \
    dph, moms, momsnr, momsnummer, momsregistreringsnummer, cvr, alv, pvm, pvn, kmkr, ddv, pdv, \
    oib, cui, adószám, αφμ, φπα, ддс";
const PHONE: &str = "phone, telephone, tel, mobile, cellphone, fax, call me, call us, whatsapp, \
    msisdn, landline, telefon, telefonnummer, telefonnr, telefax, rufnummer, handynummer, \
    mobilnummer, festnetz, téléphone, tél, teléfono, telefono, tfno, móvil, celular, cellulare, \
    telefone, telemóvel, telefoon, telefoonnummer, mobiel, tlf, puhelin, puhelinnumero, \
    telefonu, komórka, telefonszám, telefonas, tālrunis, τηλέφωνο, телефон, тел., 电话, 手机, 電話, \
    전화";

/// Words with other meanings too, which count only near a number that is grouped as telephones' are.
pub(super) const PHONE_HINTS: &str = "call, calling, called, dial, ring me, ring us, text me, \
    text us, sms, message to, messages to, reach me, reach us, reached at, reached on, contact, \
    answering, voicemail, hotline, helpline, my number, cell, mob, ph, office, desk, handy, \
    mobil, anrufen, rufen, ruf, erreichbar, erreichen, appelez, appeler, joignable, llame, \
    llamar, llámame, chiama, chiamami, chiamare, ligue, bel, bellen, gsm, puh, zadzwoń";

/// The words that make a value near them a match of the rule.
pub(super) fn context_words(rule: BuiltIn) -> &'static str {
    match rule {
        Eid => "eid, esim, euicc",
        Iccid => "iccid, sim, esim",
        Imsi => "imsi, sim, subscriber",
        Card => CARD,
        FrNir | FrSsn => FRENCH_SSN,
        DeSsn => GERMAN_SSN,
        UkNino => "nino, ni number, ni no, national insurance",
        UsSsn => "ssn, social security, itin",
        EsDni | EsNie => "dni, d.n.i, nie, n.i.e, nif, n.i.f, documento, national id",
        BeNational => BELGIAN,
        DkCpr => "cpr, cprnr",
        SePersonnummer => "personnummer, personnr, samordningsnummer, personal number, national id",
        PlPesel => "pesel, national id",
        DeTax => GERMAN_TAX,
        PlNip => "nip, tax id",
        PtNif => "nif, contribuinte, tax id",
        AtSvn => "svnr, svn, sv nummer, sv nr, sozialversicherungsnummer, versicherungsnummer",
        NlBsn => "bsn, burgerservicenummer, sofinummer, citizen service number, national id",
        IePps => "pps, ppsn, personal public service",
        DeIdCard => GERMAN_ID_CARD,
        FrIdCard => {
            "cni, carte d'identité, carte d’identité, carte nationale, id card, identity card"
        }
        Passport => PASSPORT,
        EuVat => VAT,
        Phone => PHONE,
        _ => unreachable!("the other rules have no shape"),
    }
}
