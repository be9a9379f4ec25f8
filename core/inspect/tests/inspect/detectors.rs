//! What each built-in rule finds, and what it leaves alone.

use std::collections::BTreeSet;

use talon_inspect::{Detectors, built_in_rules};

use crate::redact_text;

/// Each text has its value between `«` and `»`.
const FOUND: &[(&str, &[&str])] = &[
    (
        "EMAIL_ADDRESS",
        &[
            "write «ana@example.org».",
            "<«Ana.B+tag@mail.example.co.uk»>",
            "«josé@example.es»",
            "«o'neil@example.ie»",
            "f'«ana@example.org»'",
            r"line\n«ana@example.org»",
            r"\u003c«ana@example.org»\u003e",
            "?to=«ana%40example.org»&x",
            "请写信给«ana@example.cn»谢谢",
            "e-mail: «ana@example.pizza»",
            "«ana@example.org»...or",
            "«123456789@163.com»",
            "«ana\u{200B}@exam\u{AD}ple.org»",
            "«ana＠example．org»",
            "+«ana@example.org»",
            "«ana.b@example.com».pdf",
            "see «cv_ana@example.de».DOCX.",
            "«ana@example.io»_export_2026.csv",
            "«ana@example.org»-inbox.tar.gz",
        ],
    ),
    (
        "PHONE_NUMBER",
        &[
            "«+44 20 7946 0123»",
            "«020 7946 0123», thanks",
            "«+4915112345678»",
            "«+46 8 12 34 56»",
            "call «+3723212345»",
            "«+৮৮০ ১৪১০ ৩৪৬৩২১»",
            "«+1 (415) 555-0132»",
            "«(415) 555-0132»",
            "«415-555-0132»",
            "«415.555.0132»",
            "«+1-555-123-4567»",
            "«+49 (0)30 1234567»",
            "«(+34) 612 345 678»",
            "«06 12 34 56 78»",
            "«030 12345678»",
            "«03-1234-5678»",
            "phone: «4155550132»",
            "tel «555-0132»",
            "«+44 20 7946 0123» 2024",
            "«+44\u{A0}20\u{A0}7946\u{A0}0123»",
            "(«+33 6 12 34 56 78»)",
            "Handy «015112345678»",
            "phone «1-700-367-608»",
            "Tel. «(06 1) 234 5678»",
            "Tel. «09/ 324 47 96»",
            "Phone: «0490 75 40 81»",
            "try «061 947 83 90» today",
            "«(03) 5371 4059»",
            "«030 / 1234567»",
            "«0049 30 1234567»",
            "«+376 312 345»",
            "«+4532123456»",
            "«(+34)612345678»",
            "«415-555-0132x123»",
            "«(415) 555-0132 ext. 12», thanks",
            "«+49 30 123456 Durchwahl 12»",
            "call «460 73 493»",
            "«78 427 062» office",
            "Tél. «27 21 23 45 67»",
            "Телефон: «8 (912) 345-67-89»",
            "电话 «13123456789»",
            "Telefon «06 1 234 5678»",
        ],
    ),
    (
        "IP_ADDRESS",
        &[
            "from «203.0.113.7».",
            "«192.168.1.20»:8080",
            "«10.0.0.1»",
            "«5.170.184.195»",
            "dns «8.8.8.8»",
            "«2001:db8::8a2e:370:7334»",
            "[«2001:db8::1»]:443",
            "«fd12:3456::1»",
            "«::ffff:198.51.100.4»",
            "[«::ffff:1.2.3.4»]:80",
            "«2001:db8::192.168.1.1»",
            "«2001:db8::1».443",
            "«a81c:e244:2ca0:1513:f320:4e37:2b89:cb61»",
        ],
    ),
    (
        "IBAN_CODE",
        &[
            "«DE89 3704 0044 0532 0130 00»",
            "«DE89370400440532013000»",
            "«GB29 NWBK 6016 1331 9268 19»",
            "«BE68 5390 0754 7034» then more",
            "«nl91abna0417164300»",
            "«NO93 8601 1117 947»",
            "«FR14 2004 1010 0505 0001 3M02 606»",
            "«MT84 MALT 0110 0001 2345 MTLC AST0 01S»",
            "IBAN «DE89 37040044 0532013000»",
            "IBAN: «DE 89 3704 0044 0532 0130 00»",
            "to «NL 91 ABNA 0417 1643 00» today",
            "«DE89.3704.0044.0532.0130.00»",
            "iban «de 89 37040044 0532013000»",
            "«DE89 3704 0044\n0532 0130 00»",
            "«DE89 3704 0044 \r\n    0532 0130 00»",
            "> «GB29\n> NWBK 6016 1331 9268 19»",
            "«DE8937040044\\n0532013000»\\n",
            "IBAN «DE89 3704 0044 0532 0130 01» is mine",
            "my IBAN is «DE8937040044053201300» ok",
        ],
    ),
    (
        "CREDIT_CARD",
        &[
            "«4111111111111111»",
            "«4111 1111 1111 1111» 123",
            "«5555-5555-5555-4444»",
            "«3782 822463 10005»",
            "7,«4242424242424242»,12",
            "card_«4111111111111111»",
            "«４１１１ １１１１ １１１１ １１１１»",
            "visa «4222222222222»",
            "card «8102991602140568»",
            "card «6763 0269 3319»",
            "cc «180094304723328»",
            "Karte: «4111.1111.1111.1111»",
            "card no. «41111111 11111111»",
        ],
    ),
    ("US_SSN", &["«123-45-6789»", "SSN «123456789»", "user_ssn=«123 45 6789»"]),
    (
        "EU_VAT_ID",
        &[
            "«DE123456789»",
            "«NL123456789B01»",
            "«ATU12345678»",
            "«FR 12 345678901»",
            "USt-IdNr. «DE 136 695 976»",
            "BTW «BE 0220.764.971»",
            "UID: «ATU 142 43 102»",
            "CIF «ES B-58378431»",
            "VAT «NL.0094.10.806.B.01»",
            "vat «de136695976»",
            "vat_«DE 136 695 976»",
            "NIP «PL - 645-000-67-50»",
            "TVA «FR K 7399859412»",
        ],
    ),
    (
        "PASSPORT",
        &[
            "passport «C01X00T47»",
            "Passport no. «AB1234567»",
            "passportNumber=«123456780»",
            "passport «ab1234567»",
            "passport no «AB 1234567»",
        ],
    ),
    ("DE_SSN", &["«15 070649 C 103»", "«15070649C103»"]),
    (
        "UK_NINO",
        &[
            "«AB 12 34 56 C»",
            "«AB123456C»",
            "National Insurance «QQ123456C»",
            "NI number «ab 12 34 56 c»",
        ],
    ),
    (
        "FR_NIR",
        &["«1 84 12 76 451 089 46»", "NIR «184127645108946»", "NIR «1.84.12.76.451.089-46»"],
    ),
    ("FR_SSN", &["Sécurité sociale : «1841276451089»"]),
    ("DE_TAX_ID", &["Steuer-ID «86095742719»", "tax id «86 095 742 719»"]),
    ("PL_NIP", &["NIP «123-456-32-18»", "NIP: «1234563218»"]),
    ("PT_NIF", &["NIF «123456789»"]),
    ("IMSI", &["imsi=«262011234567890»"]),
    ("ICCID", &["«89014103211118510720»", "ICCID «8944500102198304826»"]),
    ("EID", &["«89001012012341234012345678901224»"]),
    (
        "DE_ID_CARD",
        &["Personalausweis «T22000129»", "Personalausweis «C01234565»", "Ausweis «l01x00t47»"],
    ),
    ("FR_ID_CARD", &["CNI «880692310285»"]),
    ("NL_BSN", &["BSN «111222333»", "BSN «111.222.333»"]),
    ("PL_PESEL", &["PESEL «44051401359»"]),
    ("ES_DNI", &["«12345678Z»", "«12345678-z»", "DNI «12.345.678 Z»"]),
    ("ES_NIE", &["«X1234567L»", "«X-1234567-L»", "NIE «x1234567l»"]),
    ("BE_NATIONAL_ID", &["«85.07.30-033.28»", "NISS «85073003328»", "NISS «85 07 30 033 28»"]),
    ("AT_SVN", &["SVNR «1237 010180»", "SV-Nr. «1237 01 01 80»"]),
    ("SE_PERSONNUMMER", &["«811228-9874»", "personnummer «198112289874»"]),
    ("DK_CPR", &["CPR «010190-1234»"]),
    ("IE_PPS", &["PPSN «1234567T»", "PPS «1234567FA»", "pps «1234567t»", "PPS «1234567TT»"]),
];

/// `~` is taken out and `%` becomes a made-up secret, so that no scanner finds a key in this file.
const CREDENTIALS: &[(&str, &[&str])] = &[
    ("PROVIDER_KEY", &["KEY=«s~k-%»", "${KEY:-«s~k-ant-api03-%_-%»}", "«s~k-proj-%»", "«h~f_%»"]),
    (
        "CLOUD_KEY",
        &[
            "«AK~IAIOSFODNN7EXAMPLE»",
            "«AI~za%»",
            "aws_secret_access_key = «%»",
            "Account~Key=«%==»;",
            r#"'SecretAccessKey': '«%»'"#,
        ],
    ),
    ("SERVICE_TOKEN", &["«gh~p_%»", "«github~_pat_%»", "«xo~xb-1234-%»", "«s~k_live_%»"]),
    ("WEBHOOK_URL", &["https://hooks.sl~ack.com/services/«T01/B02/%»"]),
    ("LABELLED_SECRET", &["DB_PASS~WORD=«Tr0ub4dor&3»"]),
    ("URL_PASSWORD", &["postgres:/~/app:«Tr0ub4dor&3»@db.example.com/shop"]),
    ("JWT", &["Bearer «ey~JhbGciOiJub25lIn0.ey~JzdWIiOiIxIn0.%»."]),
    (
        "PRIVATE_KEY",
        &[
            "«-----BEGIN PRIV~ATE KEY-----\n%\nAb==\n-----END PRIV~ATE KEY-----»\n",
            r"'«-----BEGIN RSA PRIV~ATE KEY-----\n%\n%\n-----END RSA PRIV~ATE KEY-----»\n'",
            "1\t«-----BEGIN EC PRIV~ATE KEY-----\n2\t%\n3\t%»\n(cut short)",
            "«-----BEGIN RSA PRIV~ATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n%\n-----END RSA PRIV~ATE KEY-----»",
        ],
    ),
];

const LEFT_ALONE: &[&str] = &[
    "git revert 4111111111111111a94a8fe5ccb19ba61c4c0873",
    "v1.2.3.4",
    "1.2.3.4",
    "127.0.0.1",
    "PO1234567",
    "0.0.0.0:80",
    "255.255.255.0",
    "10.0.0.0/8",
    "169.254.0.1",
    "Chrome/120.0.0.0",
    "version 52.41.33.7",
    "1.3.6.1.4.1.311",
    "203.0.113.700",
    "::1",
    "fe80::1",
    "face::add",
    "12:30:45",
    "2024-01-15 10:30:00",
    "1700000000",
    "1700000000000",
    "0.4111111111111111",
    "4111111111111112",
    "550e8400-e29b-41d4-a716-446655440000",
    "+2147483647",
    "+0.123456789",
    "DE89370400440532013001",
    "000-12-3456",
    "className 123456789",
    "12345678A",
    "123456789",
    "git@github.com:org/repo.git",
    "postgres://app:secret@db.example.com/app",
    "icon@2x.png",
    "react@18.2.0",
    "pkg@1.2.3.tar.gz",
    "a@b.shape",
    "x@self.fc(y)",
    "x@self.fc.log()",
    "x@self.fc_out",
    "icon@1.5x.png",
    "lib@latest.min.json",
    "@example.org",
    "1000 4111 1111 1111 1111 2000",
    "[\n    4111111111111111,\n    7,\n]",
    "x = -4111111111111111",
    "02 03 01 00 01",
    "0a 01 23 45 67 89 1f",
    "(C) 2005-2008 Telephone Inc",
    "phone 2024-01-15",
    "hôtel 4155550132",
    "called as IEEE 754-2008 says",
    "call with 1024-65535",
    "a handy 1 000 000 rows",
    "CALL 1 35 12 13 22",
    "add_cell('123 456 789')",
    "80 04 00000000 04",
    "#040-2025-10-23",
    "passport.use(ab1234567)",
    "iban = check(DE89370400440532013001)",
    "DE 89 37 04 00 44 05 32 01 30 00",
    "ffff:ffff:ffff:ffff:ffff:ffff:1234:5678",
    "task-0123456789abcdefghijklmn",
    "sk-xxxxxxxxxxxxxxxxxxxxxxxx",
    "sk-learn-is-a-library-for-models",
    "if line == \"-----BEGIN PRIVATE KEY-----\" { start() }",
    "gpt-4o-2024-08-06",
    "claude-sonnet-4-5-20250929",
    "ft:gpt-4o-mini-2024-07-18:acme::9aBcD123",
];

fn examples() -> impl Iterator<Item = (&'static str, String)> {
    let secret: String = ('a'..='t').chain('A'..='J').chain('0'..='9').collect();
    let each = |table: &'static [(&str, &[&str])]| {
        table.iter().flat_map(|(rule, texts)| texts.iter().map(|text| (*rule, text.to_string())))
    };
    let assembled =
        move |(rule, text): (_, String)| (rule, text.replace('~', "").replace('%', &secret));
    each(FOUND).chain(each(CREDENTIALS).map(assembled))
}

/// Every example, for other tests to combine.
pub(crate) fn samples() -> Vec<String> {
    let found = examples().map(|(_, text)| text.replace(['«', '»'], ""));
    found.chain(LEFT_ALONE.iter().map(|text| text.to_string())).collect()
}

#[test]
fn each_value_and_nothing_around_it_is_replaced() {
    let mut wrong = Vec::new();
    for (rule, text) in examples() {
        let (_, entity) = built_in_rules().find(|(name, _)| *name == rule).unwrap();
        let (before, _) = text.split_once('«').unwrap();
        let (_, after) = text.rsplit_once('»').unwrap();
        let expected = (format!("{before}[{}]{after}", entity.to_uppercase()), vec![rule.into()]);
        let actual = redact_text(&Detectors::default(), &text.replace(['«', '»'], ""));
        if actual != expected {
            wrong.push(format!("{text} became {actual:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_rule_has_an_example() {
    let shown: BTreeSet<_> = examples().map(|(rule, _)| rule).collect();
    assert_eq!(shown, built_in_rules().map(|(rule, _)| rule).collect());
}

#[test]
fn code_is_not_taken_for_personal_data() {
    let taken: Vec<_> =
        LEFT_ALONE.iter().filter(|text| Detectors::default().finds_in(text)).collect();
    assert!(taken.is_empty(), "{taken:#?}");
}

#[test]
fn a_wrong_check_digit_is_no_match_even_with_context() {
    for text in [
        "BSN 111222334",
        "PESEL 44051401358",
        "NIF 123456788",
        "NIP 1234563219",
        "DNI 12345678A",
        "NIE X1234567T",
        "Steuer-ID 86095742718",
        "NISS 85073003329",
        "SVNR 1238 010180",
        "personnummer 811228-9875",
        "PPSN 1234567A",
        "card 4111 1111 1111 1112",
        "CPR 321390-1234",
    ] {
        assert!(!Detectors::default().finds_in(text), "{text}");
    }
}

#[test]
fn a_placeholder_is_not_context_for_its_neighbour() {
    let (once, _) = redact_text(&Detectors::default(), "123-45-6789 order 223456780");
    assert_eq!(once, "[SSN] order 223456780");
    assert!(!Detectors::default().finds_in(&once));
}

#[test]
fn a_value_that_its_neighbour_hid_is_found_in_the_same_pass() {
    let padding = "and so on ".repeat(50);
    let (redacted, _) =
        redact_text(&Detectors::default(), &format!("ana@example.org+4915112345678 {padding}"));
    assert_eq!(redacted, format!("[EMAIL][PHONE] {padding}"));
}
