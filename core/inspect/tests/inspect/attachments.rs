//! A file that is attached to a request is read in every format, and in every way of encoding it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use talon_domain::content::{BodyFault, PdfFault, Unreadable, Zone};
use talon_domain::route::Route;
use talon_inspect::{
    Changes, Detectors, ExtraMatch, Lookups, Pseudonyms, Request, inspect, inspect_with_lookups,
};

use crate::{facts, read, redact, request};

pub(crate) const PDF: &[u8] = b"%PDF-1.7\n%\xE2\xE3\n1 0 obj\n%%EOF\n";

/// Knows the outcome of reading [`PDF`].
pub(crate) struct OnePdf(pub(crate) Option<Result<Arc<str>, PdfFault>>);

impl Lookups for OnePdf {
    fn matches_in(&self, _: &str, _: Zone) -> Vec<ExtraMatch> {
        Vec::new()
    }

    fn text_of_pdf(&self, pdf: &[u8]) -> Option<Result<Arc<str>, PdfFault>> {
        assert!(pdf.ends_with(PDF), "{}", pdf.escape_ascii());
        self.0.clone()
    }
}

fn message(part: Value) -> Value {
    json!({ "model": "m", "messages": [{ "role": "user", "content": [part] }] })
}

pub(crate) fn chat_with(file_data: &str) -> Value {
    message(json!({ "type": "file", "file": { "file_data": file_data } }))
}

fn gemini_with(media_type: &str, data: &str) -> Value {
    json!({ "contents": [{ "parts": [{ "inlineData": { "mimeType": media_type, "data": data } }] }] })
}

/// A request for each place where a file can be attached, with the zone of a text there.
fn requests_with(file: &[u8]) -> Vec<(Route, Value, Zone)> {
    use Zone::{Attachment, ToolContent};

    let data = STANDARD.encode(file);
    let url = format!("data:application/pdf;base64,{data}");
    let document = json!({ "type": "document", "source": { "type": "base64", "data": data } });
    let input_file = json!({ "type": "input_file", "file_data": url });
    let blob = json!({ "inline_data": { "mime_type": "text/csv", "data": data } });
    let in_converse = json!({ "document": { "format": "csv", "source": { "bytes": data } } });
    let source = json!({ "type": "inline", "encoding": "base64", "content": data });
    let mut invoked = message(document.clone());
    invoked["anthropic_version"] = "bedrock-2023-05-31".into();
    let counted = json!({ "invokeModel": { "body": STANDARD.encode(invoked.to_string()) } });
    let batched = json!({ "custom_id": "1", "params": message(document.clone()) });
    let parts = |part: Value| json!({ "contents": [{ "parts": [part] }] });
    let input = |item: Value| json!({ "input": [item] });
    vec![
        (Route::ChatCompletions, chat_with(&data), Attachment),
        (Route::ChatCompletions, chat_with(&url), Attachment),
        (
            Route::ChatCompletions,
            message(json!({ "type": "document_url", "document_url": url })),
            Attachment,
        ),
        (
            Route::ChatCompletions,
            message(json!({ "type": "image_url", "image_url": { "url": url } })),
            Attachment,
        ),
        (Route::Responses, input(json!({ "role": "user", "content": [input_file] })), Attachment),
        (
            Route::Responses,
            input(json!({ "type": "function_call_output", "output": [input_file] })),
            ToolContent,
        ),
        (Route::Messages, message(document.clone()), Attachment),
        (
            Route::Messages,
            message(json!({ "type": "tool_result", "content": [document] })),
            ToolContent,
        ),
        (Route::CreateMessageBatch, json!({ "requests": [batched] }), Attachment),
        (Route::GenerateContent, gemini_with("video/mp2t", &data), Attachment),
        (Route::GenerateContent, parts(blob.clone()), Attachment),
        (
            Route::GenerateContent,
            parts(json!({ "functionResponse": { "parts": [blob] } })),
            ToolContent,
        ),
        (Route::Interactions, input(json!({ "type": "document", "data": data })), Attachment),
        (Route::Interactions, json!({ "environment": { "sources": [source] } }), Attachment),
        (Route::Converse, message(in_converse.clone()), Attachment),
        (
            Route::Converse,
            message(json!({ "toolResult": { "content": [in_converse] } })),
            ToolContent,
        ),
        (Route::InvokeModel, invoked, Attachment),
        (Route::CountModelTokens, json!({ "input": counted }), Attachment),
    ]
}

#[test]
fn a_text_file_is_redacted_wherever_it_is_attached() {
    let redacted = requests_with(b"Write to [EMAIL].\r\n");
    let sent = requests_with(b"Write to ana@example.org.\r\n");
    for ((route, body, zone), (_, expected, _)) in sent.into_iter().zip(redacted) {
        let content = facts(route, &body);
        assert_eq!(content.findings[0].zone, zone, "{body}");
        assert_eq!((content.media_items, content.largest_attachment_bytes), (0, 27), "{body}");
        assert!(content.not_inspected.is_empty(), "{body}");

        let body = body.to_string();
        let request = request(route, body.as_bytes());
        let inspection = read(route, &body).unwrap();
        let rewritten = inspection.rewritten(|_| true, Changes::default()).unwrap();
        assert_eq!(str::from_utf8(rewritten.bytes()).unwrap(), expected.to_string());
        let after = inspection.content_after(&rewritten, &Detectors::default(), &request);
        assert_eq!(after, Ok(facts(route, &expected)));
    }
}

#[test]
fn a_document_of_plain_text_is_an_attachment_too() {
    let requests = |text: &str| {
        let document = json!({ "type": "document", "source": { "type": "text", "data": text } });
        let in_converse = json!({ "document": { "source": { "text": text } } });
        [(Route::Messages, message(document)), (Route::Converse, message(in_converse))]
    };
    let sent = requests("to\n\"ana@example.org\"");
    for ((route, body), (_, expected)) in sent.into_iter().zip(requests("to\n\"[EMAIL]\"")) {
        let content = facts(route, &body);
        assert_eq!(
            (content.findings[0].zone, content.largest_attachment_bytes),
            (Zone::Attachment, 20)
        );
        assert_eq!(redact(route, &body.to_string()), expected.to_string());
    }
}

#[test]
fn a_pdf_gives_findings_or_a_fault_and_is_never_changed() {
    let outcomes = [Some(Ok("ana@example.org".into())), Some(Err(PdfFault::Encrypted)), None];
    let after_a_header = [b"HTTP/1.1 200 OK\r\n\r\n", PDF].concat();
    for outcome in outcomes {
        for (route, body, zone_of_text) in
            [requests_with(PDF), requests_with(&after_a_header)].concat()
        {
            let body = body.to_string();
            let request = request(route, body.as_bytes());
            let lookups = OnePdf(outcome.clone());
            let inspection = inspect_with_lookups(
                &Detectors::default(),
                &request,
                Default::default(),
                Some(&lookups),
            )
            .unwrap();
            assert_eq!(inspection.rewrite(|_| true, Changes::default()), None, "{body}");

            let content = inspection.into_content();
            let zones: Vec<_> = content.findings.iter().map(|finding| finding.zone).collect();
            let has_text = matches!(outcome, Some(Ok(_)));
            let zone = if zone_of_text == Zone::ToolContent { Zone::ToolPdf } else { Zone::Pdf };
            assert_eq!(zones, Vec::from_iter(has_text.then_some(zone)), "{body}");
            assert_eq!(
                content.unread_pdfs,
                outcome.clone().and_then(Result::err).into_iter().collect()
            );
            assert_eq!(
                (content.not_inspected, content.media_items),
                ([Unreadable::File].into(), 1)
            );
        }
    }
}

#[test]
fn a_redacted_file_is_encoded_as_it_came() {
    let encodings: [fn(&str) -> String; 4] = [
        |text| URL_SAFE.encode(text),
        |text| URL_SAFE_NO_PAD.encode(text),
        |text| format!("DATA:text/plain;charset=utf-8;BASE64,{}", STANDARD.encode(text)),
        |text| {
            format!(
                "data:,{}",
                text.replace('[', "%5B")
                    .replace(']', "%5D")
                    .replace('?', "%3F")
                    .replace(' ', "%20")
            )
        },
    ];
    for encode in encodings {
        let body = chat_with(&encode("??? ana@example.org")).to_string();
        assert_eq!(
            redact(Route::ChatCompletions, &body),
            chat_with(&encode("??? [EMAIL]")).to_string()
        );
    }
}

#[test]
fn base64_may_be_broken_into_lines_and_have_its_slashes_escaped() {
    let file = |address| format!("{} {address}", "?".repeat(2_000));
    let url = |data: &str| format!("data:text/plain;base64,{data}");
    let data = STANDARD.encode(file("ana@example.org"));
    let lines = data.as_bytes().chunks(76).map(|line| String::from_utf8_lossy(line) + "\r\n");
    let body = chat_with(&url(&lines.collect::<String>())).to_string().replace('/', "\\/");
    let redacted: Value = serde_json::from_str(&redact(Route::ChatCompletions, &body)).unwrap();
    assert_eq!(redacted, chat_with(&url(&STANDARD.encode(file("[EMAIL]")))));
}

#[test]
fn a_files_name_in_its_url_is_scanned() {
    let body =
        |name: &str| chat_with(&format!("data:text/plain;name={name};base64,aGk=")).to_string();
    assert_eq!(redact(Route::ChatCompletions, &body("ana@example.org")), body("[EMAIL]"));
}

#[test]
fn what_is_no_text_stays_unread_and_only_a_document_has_a_size() {
    let cases: [(&str, &[u8], u64); 5] = [
        ("image/png", b"\x89PNG\r\n\x1A\n\0\0 ana@example.org", 0),
        ("text/plain", b"\x89PNG\r\n\x1A\n\0\0 ana@example.org", 0),
        ("audio/pcm", b"\xFF\xFEa\0@\0b\0c\0.\0d\0e\0", 0),
        ("text/csv", b"PK\x03\x04\0ana@example.org", 20),
        ("text/plain", &[&[b'a'; 2_000], &b"\0\x01ana@example.org"[..]].concat(), 2_017),
    ];
    for (media_type, file, size) in cases {
        let data = STANDARD.encode(file);
        let body = gemini_with(media_type, &data);
        let content = facts(Route::GenerateContent, &body);
        assert_eq!((content.findings.len(), content.largest_attachment_bytes), (0, size), "{body}");
        assert_eq!((content.not_inspected, content.media_items), ([Unreadable::File].into(), 1));
        assert_eq!(content.text_bytes as usize, body.to_string().len() - data.len() - 2);
    }
    let not_base64 = facts(Route::ChatCompletions, &chat_with("no base64!"));
    assert_eq!(not_base64.not_inspected, [Unreadable::File].into());
}

#[test]
fn a_text_file_is_estimated_at_the_size_of_its_text() {
    let size_with =
        |file: &[u8]| facts(Route::ChatCompletions, &chat_with(&STANDARD.encode(file))).text_bytes;
    assert_eq!(size_with(&[b'a'; 9_000]), size_with(b"") + 9_000);
    let in_utf16 = [&b"\xFF\xFE"[..], &b"a\0".repeat(9_000)].concat();
    assert_eq!(size_with(&in_utf16), size_with("\u{FEFF}".as_bytes()) + 9_000);
}

#[test]
fn json_that_is_nested_too_deep_is_refused_in_a_file_too() {
    let body = chat_with(&STANDARD.encode("[".repeat(200) + &"]".repeat(200))).to_string();
    assert!(matches!(read(Route::ChatCompletions, &body), Err(BodyFault::TooDeep { .. })));
}

#[test]
fn a_value_in_a_file_has_the_same_pseudonym_where_the_prompt_repeats_it() {
    let in_utf16: Vec<_> =
        "\u{FEFF}SSN 536904399".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut body = chat_with(&STANDARD.encode(in_utf16));
    body["user"] = "536904399".into();
    let body = body.to_string();
    let request =
        Request { finds_repeats: true, ..request(Route::ChatCompletions, body.as_bytes()) };
    let mut pseudonyms = Pseudonyms::new([7; 32]);
    let changes = Changes { pseudonyms: Some(&mut pseudonyms), ..Changes::default() };
    let redacted = inspect(&Detectors::default(), &request).unwrap().rewrite(|_| true, changes);

    let redacted: Value = serde_json::from_slice(&redacted.unwrap()).unwrap();
    let data = redacted["messages"][0]["content"][0]["file"]["file_data"].as_str().unwrap();
    let file = STANDARD.decode(data).unwrap();
    let (text, ..) = encoding_rs::UTF_16LE.decode(&file);
    assert!(text.starts_with("SSN [SSN_"), "{text}");
    assert_eq!(redacted["user"], text["SSN ".len()..]);
}
