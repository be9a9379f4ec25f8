//! Tests the policy on attached files, with PDFs that the server has its own child process read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::analyzer::Analyzer;
use super::*;

const IBAN: &str = "DE89 3704 0044 0532 0130 00";

/// Returns a PDF of one page with one line of text.
fn pdf(line: &str) -> Vec<u8> {
    let content = format!("BT /F 10 Tf 50 700 Td ({line}) Tj ET");
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".into(),
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>".into(),
        format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".into(),
    ];
    let mut file = String::from("%PDF-1.7\n");
    let mut table = String::from("xref\n0 6\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len());
    (file + &table + &trailer).into_bytes()
}

fn with_file(rig: &Rig, file: &[u8]) -> reqwest::RequestBuilder {
    let data = format!("data:application/octet-stream;base64,{}", BASE64_STANDARD.encode(file));
    let body = json!({"model": "gpt-4o-mini", "max_tokens": 1, "messages": [{"role": "user", "content": [
        {"type": "text", "text": "From ana@example.org"},
        {"type": "file", "file": {"filename": "statement", "file_data": data}},
    ]}]});
    post(rig, "openai/v1/chat/completions", &body)
}

fn assert_forwarded(rig: &Rig, file: &[u8]) {
    assert_says(rig.forwarded(), &format!(",{}\"", BASE64_STANDARD.encode(file)));
}

#[tokio::test]
async fn a_text_file_is_redacted_and_a_pdfs_findings_are_recorded() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(""), REDACT, "").await;
    let table = format!("name,iban\r\nZoë Müller,{IBAN}\r\n");
    assert_eq!(answer(with_file(&rig, table.as_bytes())).await.0, 200);
    assert_forwarded(&rig, b"name,iban\r\n[PERSON],[IBAN]\r\n");
    assert!(last_classification(&rig)["not_inspected"].is_null());

    let statement = pdf(&format!("Pay {IBAN} in Lisbon"));
    assert_eq!(answer(with_file(&rig, &statement)).await.0, 200);
    assert_forwarded(&rig, &statement);
    assert_says(rig.forwarded(), "From [EMAIL]");
    let classification = last_classification(&rig);
    let findings = classification["findings"].as_array().unwrap().iter();
    let in_pdf = findings.filter(|finding| finding["zone"] == "pdf");
    let mut found: Vec<_> =
        in_pdf.map(|finding| format!("{} {}", finding["entity"], finding["action"])).collect();
    found.sort();
    assert_eq!(found, [r#""iban" "warn""#, r#""location" "warn""#]);
    assert_eq!(classification["input_tier"], 2);
    assert_eq!(classification["not_inspected"], json!(["file"]));
    rig.assert_holds_none_of(&[IBAN]);
    assert_replays(&rig);
}

#[tokio::test]
async fn a_pdf_in_a_tools_result_follows_scan_tool_content() {
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": BASE64_STANDARD.encode(pdf(IBAN))});
    let result = json!({"type": "tool_result", "tool_use_id": "1", "content": [{"type": "document", "source": source}]});
    let body = json!({"model": "claude-haiku-4-5", "max_tokens": 1, "messages": [{"role": "user", "content": [result]}]});
    let rig = proxy_with("", REDACT, "").await;
    for (tool_content, status) in [("enforce", 400), ("evidence_only", 200)] {
        let baseline =
            format!("{{defaults: {{pii_action: block}}, scan_tool_content: {tool_content}}}");
        rig.set_policy(&baseline, "").await;
        assert_eq!(answer(post(&rig, "anthropic/v1/messages", &body)).await.0, status);
        assert_eq!(last_classification(&rig)["findings"][0]["zone"], "tool_pdf");
    }
}

#[tokio::test]
async fn policy_chooses_which_files_are_denied() {
    const PII: &str = "400 pii_policy_violation";
    const UNREAD: &str = "403 content_not_inspected";
    const OK: &str = "200";
    let files = [
        pdf("Nothing to see"),
        pdf(IBAN),
        b"%PDF-1.7\nand no more".to_vec(),
        IBAN.as_bytes().to_vec(),
    ];
    let redact = |more| format!("{{defaults: {{pii_action: redact{more}}}}}");
    let cases = [
        (redact(""), [OK, OK, OK, OK]),
        (redact("}, constraints: {pii_in_pdf: deny"), [OK, PII, UNREAD, OK]),
        (redact("}, constraints: {uninspected_content: deny"), [UNREAD, UNREAD, UNREAD, OK]),
        (redact(", attachment_policy: {action: block}"), [OK, PII, UNREAD, PII]),
        (
            redact("}, constraints: {max_data_tier: internal"),
            [OK, "403 data_tier_exceeded", OK, "403 data_tier_exceeded"],
        ),
        (
            redact(", attachment_policy: {action: allow}}, constraints: {max_data_tier: internal"),
            [OK, OK, OK, "403 data_tier_exceeded"],
        ),
        ("{constraints: {pii_in_pdf: deny}}".into(), [OK, OK, OK, OK]),
    ];
    let rig = proxy_with("", REDACT, "").await;
    for (baseline, expected) in cases {
        rig.set_policy(&baseline, "").await;
        let mut outcomes = Vec::new();
        for file in &files {
            let (status, body) = answer(with_file(&rig, file)).await;
            let code = body["error"]["type"].as_str().unwrap_or_default();
            outcomes.push(format!("{status} {code}").trim().to_owned());
        }
        assert_eq!(outcomes, expected, "{baseline}");
    }

    rig.set_policy(&redact(", attachment_policy: {action: block, max_file_size_mb: 1}"), "").await;
    let (code, message) = denial_of(&rig, with_file(&rig, &[b'a'; (1 << 20) + 1])).await;
    assert_eq!(code, "413 attachment_too_large");
    assert_says(message, "max_file_size_mb");
    denial_of(&rig, with_file(&rig, &files[2])).await;
    assert_eq!(last_classification(&rig)["unread_pdfs"], json!(["malformed"]));
    assert_replays(&rig);
}
