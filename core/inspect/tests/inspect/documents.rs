//! A text file gives the same findings however it was saved, and keeps its form once it is redacted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;
use talon_domain::content::Content;
use talon_domain::route::Route;

use crate::attachments::chat_with;
use crate::{facts, redact};

/// These rows put a value too far from its header for that to be context as a nearby word.
const FILLER: &str = "filler,filler\nfiller,filler\nfiller,filler\nfiller,filler\nfiller,filler\n";

fn facts_of(file: &[u8]) -> Content {
    facts(Route::ChatCompletions, &chat_with(&STANDARD.encode(file)))
}

fn redacted(file: &[u8]) -> Vec<u8> {
    let body = redact(Route::ChatCompletions, &chat_with(&STANDARD.encode(file)).to_string());
    let body: Value = serde_json::from_str(&body).expect("a rewrite is JSON");
    let data = body["messages"][0]["content"][0]["file"]["file_data"].as_str();
    STANDARD.decode(data.expect("it is still a string")).expect("it is still base64")
}

fn redacted_text(file: &str) -> String {
    String::from_utf8(redacted(file.as_bytes())).expect("it is still UTF-8")
}

fn in_utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes_of).collect()
}

#[test]
fn every_encoding_gives_the_same_findings_and_is_kept() {
    let ways_to_save: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into(),
        |text| encoding_rs::WINDOWS_1252.encode(text).0.into(),
        |text| [text.as_bytes(), b"cut inside \xE2\x82"].concat(),
        |text| in_utf16(&format!("{text}😀"), u16::to_le_bytes),
        |text| in_utf16(&text.replace(',', "\t"), u16::to_be_bytes),
    ];
    let file = |ssn, iban| format!("ssn,José €\n{FILLER}{ssn},Müller\n,“{iban}”\n");
    let sent = file("536904399", "DE89\u{A0}3704\u{A0}0044\u{A0}0532\u{A0}0130\u{A0}00");
    let expected = facts_of(sent.as_bytes()).findings;
    for save in ways_to_save {
        let content = facts_of(&save(&sent));
        assert_eq!((&content.findings, content.not_inspected.len()), (&expected, 0));
        assert_eq!(redacted(&save(&sent)), save(&file("[SSN]", "[IBAN]")));
    }
}

#[test]
fn a_header_is_context_for_its_own_column_alone() {
    let cases = [
        ("order,ssn\n", ",", "536904398,536904399", "536904398,[SSN]"),
        (
            "\"order\";\"Phone\"\r\n",
            ";",
            "\"a;\"\"b\n\";\"2025550143\"",
            "\"a;\"\"b\n\";\"[PHONE]\"",
        ),
        ("sep=|\nStaff\n\npassport_no|b\n", "|", "C01X00T47|b", "[PASSPORT]|b"),
        ("ssn\n", "", "536904399", "[SSN]"),
        ("sum;ssn\n", ",5,5;", "1,5,5;536904399", "1,5,5;[SSN]"),
        ("key,value\n", ",", "ssn,536904399", "ssn,[SSN]"),
        ("order,ssn\n", ",", "1,536904399.0", "1,[SSN].0"),
        ("Order,,Person,\nid,sum,name,ssn\n", ",1,1,", "1,2,a,536904399", "1,2,a,[SSN]"),
        ("ssn = read()\n", "", "536904399", "536904399"),
    ];
    for (header, delimiter, row, expected) in cases {
        let above = format!("{header}{}", FILLER.replace(',', delimiter));
        assert_eq!(redacted_text(&format!("{above}{row}")), format!("{above}{expected}"));
    }
}

#[test]
fn a_text_with_a_few_zero_bytes_is_redacted_and_still_counts_as_not_inspected() {
    let file = "name,email\nAna\0\0,ana@example.org\n";
    assert_eq!(redacted_text(file), "name,email\nAna\0\0,[EMAIL]\n");
    assert!(!facts_of(file.as_bytes()).not_inspected.is_empty());
    let like_a_tar_file = format!("a.txt{}ana@example.org", "\0".repeat(500));
    assert_eq!(facts_of(like_a_tar_file.as_bytes()).findings, []);
}

#[test]
fn a_value_counts_once_though_its_header_is_near() {
    let content = facts_of(b"ssn,email\n536904399,ana@example.org\n");
    let counts: Vec<_> = content.findings.iter().map(|finding| finding.count).collect();
    assert_eq!(counts, [1, 1]);
}

#[test]
fn json_still_parses_and_a_text_that_mentions_pdfs_is_text() {
    assert_eq!(
        redacted_text("{\n\"ssn\":536904399,\n\"a\":1,\n\"b\":2}"),
        "{\n\"ssn\":\"[SSN]\",\n\"a\":1,\n\"b\":2}"
    );
    assert_eq!(redacted_text("// %PDF-1.7 ana@example.org"), "// %PDF-1.7 [EMAIL]");
}

fn row_lengths(file: &[u8]) -> Vec<usize> {
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file);
    reader.into_byte_records().map(|row| row.expect("it is CSV").len()).collect()
}

fn cell() -> impl Strategy<Value = String> {
    let pieces = select(vec![
        "ssn",
        "phone",
        "536904399",
        "+49 151 12345678",
        "ana@example.org",
        "4111 1111 1111 1111",
        concat!("-----BEGIN PRIVATE", " KEY-----\n"),
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj",
        "password=Zq8vLm2xPw",
        "é",
        "\"",
        ",",
        " ",
        "\n",
    ]);
    vec(pieces, 0..4).prop_map(|pieces| pieces.join(" "))
}

proptest! {
    #![proptest_config(crate::seeded(17))]

    #[test]
    fn a_redacted_table_keeps_its_cells_and_holds_nothing_more(rows in vec(vec(cell(), 3), 2..6)) {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in &rows {
            writer.write_record(row).expect("it writes to memory");
        }
        let file = writer.into_inner().expect("it writes to memory");
        let redacted = redacted(&file);
        prop_assert_eq!(row_lengths(&redacted), row_lengths(&file));
        prop_assert_eq!(facts_of(&redacted).findings, []);
    }

    #[test]
    fn a_damaged_file_holds_nothing_more_once_it_is_redacted(
        changes in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
        is_utf16 in any::<bool>(),
    ) {
        let text = "ssn,\"to\"\n536904399,\"é ana@example.org\"\n";
        let mut file = if is_utf16 { in_utf16(text, u16::to_le_bytes) } else { text.into() };
        for (place, byte) in changes {
            let at = place.index(file.len());
            file[at] = byte;
        }
        prop_assert_eq!(facts_of(&redacted(&file)).findings, []);
    }
}
