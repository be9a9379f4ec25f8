//! Forms, files and the lines of a batch are read as a provider would read them, or refused.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::collection::vec;
use proptest::prelude::*;
use talon_domain::content::{BodyFault, Content, PdfFault, Unreadable, Zone};
use talon_domain::route::Route;
use talon_inspect::{Detectors, RequestHead, inspect_with_head, inspect_with_lookups};

use crate::attachments::{OnePdf, PDF};
use crate::{names, request};

const LINE: &str = r#"{"custom_id":"1","url":"/v1/chat/completions","body":{"model":"m","max_tokens":10,"messages":[{"content":"a\nana@example.org"}]}}"#;

fn part(disposition: &str, content: &[u8]) -> Vec<u8> {
    let head = format!("--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n");
    [head.as_bytes(), content, b"\r\n"].concat()
}

fn upload(purpose: &str, file: &[u8]) -> Vec<u8> {
    let file = part(r#"name="file"; filename="a;b.jsonl""#, file);
    [file, part("name=purpose", purpose.as_bytes()), b"--edge--\r\n".into()].concat()
}

/// The facts of a form, and the form with every finding redacted.
fn read(route: Route, body: &[u8]) -> Result<(Content, Vec<u8>), BodyFault> {
    let headers = [("Content-Type".into(), r#"Multipart/Form-Data; boundary="edge""#.into())];
    let head = RequestHead { headers: &headers, object: None };
    let inspection = inspect_with_head(&Detectors::default(), &request(route, body), head)?;
    let redacted = inspection.rewrite(|_| true, Default::default()).unwrap_or_else(|| body.into());
    Ok((inspection.into_content(), redacted))
}

#[test]
fn a_batchs_file_gives_the_same_facts_however_it_was_saved() {
    let clean = format!("{LINE}\n{LINE}\n");
    let files = [
        clean.clone(),
        format!("{LINE}\n{LINE}"),
        format!("\u{feff}{LINE}\r\n{LINE}\r\n"),
        format!("\n{LINE}\n  \r\n{LINE}\n\n"),
    ];
    let (expected, _) =
        read(Route::UploadFile, &upload("batch", clean.as_bytes())).expect("it is readable");
    assert_eq!((names(&expected.models), expected.batch[0].capped_output_tokens), (vec!["m"], 20));
    for file in files {
        let (content, redacted) =
            read(Route::UploadFile, &upload("Batch", file.as_bytes())).expect("it is readable");
        assert_eq!(content.batch, expected.batch, "{file}");
        assert_eq!(
            redacted,
            upload("Batch", file.replace("ana@example.org", "[EMAIL]").as_bytes())
        );
    }
}

#[test]
fn a_line_that_is_no_governed_request_is_named() {
    let lines = [
        "not JSON".into(),
        "[]".into(),
        LINE.replace("/v1/chat/completions", "/v1/files"),
        LINE.replace("\"url\"", "\"URL\""),
        LINE.replace("\"body\":", "\"Body\":{},\"body\":"),
        LINE.replace("\"model\":\"m\"", "\"model\":\"m\",\"model\":\"n\""),
    ];
    for line in lines {
        let fault =
            read(Route::UploadFile, &upload("batch", format!("{LINE}\n\n{line}").as_bytes())).err();
        assert_eq!(fault, Some(BodyFault::InvalidBatchLine { line: 3 }), "{line}");
    }
}

#[test]
fn text_is_scanned_in_any_file_that_has_some_and_the_rest_is_recorded() {
    let cases: [(&[u8], &[u8], bool); 8] = [
        (b"{\"to\":\"ana\\u0040example.org\"}\n{}", b"{\"to\":\"[EMAIL]\"}\n{}", true),
        (b"[\n4111111111111111\n]", b"[\n\"[CREDIT_CARD]\"\n]", true),
        (b"Jos\xE9;ana@example.org", b"Jos\xE9;[EMAIL]", true),
        (b"\x01\xE9;ana@example.org", b"\x01\xE9;[EMAIL]", false),
        (b"\xFF\xFEa\0@\0b\0c\0.\0d\0e\0", b"\xFF\xFE[\0E\0M\0A\0I\0L\0]\0", true),
        (b"ssn,note\r\n,\r\n536904399,\r\n", b"ssn,note\r\n,\r\n[SSN],\r\n", true),
        (b"%PDF-1.7 ana@example.org", b"%PDF-1.7 ana@example.org", false),
        (b"PK\x03\x04\0ana@example.org", b"PK\x03\x04\0ana@example.org", false),
    ];
    for (file, expected, is_all_read) in cases {
        let (content, redacted) =
            read(Route::UploadFile, &upload("user_data", file)).expect("it is readable");
        assert_eq!(redacted, upload("user_data", expected), "{}", file.escape_ascii());
        assert_eq!(content.not_inspected.contains(&Unreadable::File), !is_all_read);
    }
}

#[test]
fn a_pdf_is_read_if_it_is_uploaded_whole() {
    let read = |route, body: &[u8], headers: &[(&str, &str)]| {
        let headers: Vec<_> =
            headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let head = RequestHead { headers: &headers, object: None };
        let lookups = OnePdf(Some(Ok("ana@example.org".into())));
        inspect_with_lookups(&Detectors::default(), &request(route, body), head, Some(&lookups))
            .expect("it is readable")
            .into_content()
    };
    let form = [("content-type", "multipart/form-data; boundary=edge")];
    let piece = |command| [("x-goog-upload-offset", "0"), ("x-goog-upload-command", command)];
    for content in [
        read(Route::UploadFile, &upload("user_data", PDF), &form),
        read(Route::ContinueUpload, PDF, &piece("upload, finalize")),
    ] {
        assert_eq!((content.findings[0].zone, content.largest_attachment_bytes), (Zone::Pdf, 0));
        assert_eq!(content.not_inspected, [Unreadable::File].into());
    }
    let first_of_several = read(Route::ContinueUpload, PDF, &piece("upload"));
    assert_eq!(first_of_several.unread_pdfs, [PdfFault::TooLarge].into());
}

#[test]
fn a_file_that_is_attached_in_a_line_of_a_batch_is_redacted() {
    let file = |text: &str| {
        let data = STANDARD.encode(text);
        let part = format!(r#"[{{"type":"file","file":{{"file_data":"{data}"}}}}]"#);
        let line = LINE.replace(r#""a\nana@example.org""#, &part);
        upload("batch", format!("{line}\n{line}\n").as_bytes())
    };
    let (content, redacted) =
        read(Route::UploadFile, &file("to ana@example.org")).expect("it is readable");
    assert_eq!((content.findings[0].zone, content.batch[0].media_items), (Zone::Attachment, 0));
    assert_eq!(redacted, file("to [EMAIL]"));
}

#[test]
fn a_files_name_that_is_percent_encoded_is_found() {
    // Only the decoding of the whole head finds a value that has a single digit escaped.
    for (name, zone) in
        [("4111%201111%201111%201111", Zone::Text), ("%34111111111111111", Zone::Fixed)]
    {
        let head = format!("name=file; filename*=utf-8''{name}");
        let body = [part(&head, b""), b"--edge--".into()].concat();
        let (content, _) = read(Route::UploadFile, &body).expect("it is readable");
        assert_eq!(content.findings[0].zone, zone);
    }
}

#[test]
fn a_form_that_a_provider_could_read_differently_is_refused() {
    let model = part("name=model", b"whisper-1");
    let with = |other: &[u8]| [&model[..], other, b"--edge--"].concat();
    assert!(read(Route::Transcriptions, &with(b"")).is_ok());
    let bodies = [
        with(&part("name=model", b"other")),
        with(&part("name=Model", b"other")),
        with(&part("name=prompt; name=model", b"other")),
        with(&part("name=prompt; name*=utf-8''model", b"other")),
        with(&part("name=prompt\r\nContent-Transfer-Encoding: base64", b"YQ==")),
        with(&part(
            "name=prompt",
            b"text\n--edge\nContent-Disposition: form-data; name=model\n\nother",
        )),
        [b"ana@example.org\r\n", &with(b"")[..]].concat(),
        [&with(b"")[..], b"\r\nana@example.org"].concat(),
        model.clone(),
    ];
    for body in bodies {
        assert!(read(Route::Transcriptions, &body).is_err(), "{}", body.escape_ascii());
    }
}

proptest! {
    #![proptest_config(crate::seeded(16))]

    #[test]
    fn a_damaged_form_is_refused_or_is_still_a_form_once_it_is_redacted(
        changes in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
        purpose in prop::sample::select(vec!["batch", "user_data"]),
    ) {
        let mut body = upload(purpose, format!("{LINE}\n{LINE}").as_bytes());
        for (place, byte) in changes {
            let at = place.index(body.len());
            body[at] = byte;
        }
        if let Ok((_, redacted)) = read(Route::UploadFile, &body) {
            let (content, _) = read(Route::UploadFile, &redacted).expect("it is still a form");
            prop_assert!(content.findings.is_empty());
        }
    }
}

#[test]
fn a_prompt_is_scanned_even_if_it_begins_like_a_data_url() {
    let form =
        |prompt: &str| [part("name=prompt", prompt.as_bytes()), b"--edge--\r\n".into()].concat();
    for prompt in ["Data: from ana@example.org", "data:image/png;base64,AA from ana@example.org"] {
        let (_, redacted) = read(Route::ImageEdits, &form(prompt)).expect("it is readable");
        assert_eq!(redacted, form(&prompt.replace("ana@example.org", "[EMAIL]")));
    }
    let (content, _) =
        read(Route::ImageEdits, &form("data:image/png;base64,AA==")).expect("it is readable");
    assert_eq!(content.not_inspected, [Unreadable::Image].into());

    let as_a_file = [part("name=prompt; filename=a", b"text"), b"--edge--\r\n".into()].concat();
    assert!(matches!(read(Route::ImageEdits, &as_a_file), Err(BodyFault::InvalidField { .. })));
}

#[test]
fn a_key_that_spans_lines_is_found_between_lines_of_json() {
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n".repeat(3);
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----");
    let file = format!("{{\"a\":1}}\n{key}\n{{\"b\":2}}\n");
    let (_, redacted) =
        read(Route::UploadFile, &upload("user_data", file.as_bytes())).expect("it is readable");
    assert_eq!(redacted, upload("user_data", file.replace(&key, "[CREDENTIAL]").as_bytes()));
}
