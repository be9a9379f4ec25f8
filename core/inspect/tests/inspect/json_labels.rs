//! Values in JSON that a neighbour, or the object around them, gives away.

use serde_json::json;
use talon_domain::route::Route;
use talon_inspect::{Changes, Detectors, inspect};

use crate::credentials::assemble;
use crate::{redact, redact_text, request};

/// Each secret is between `«` and `»`.
const SECRETS: &[&str] = &[
    // Kubernetes
    r#"{"data":{"db":"«VHIwdWI0ZG9yJjM=»","user":"YWRtaW4=","seed":"«‹44›»"},"kind":"Secret"}"#,
    r#"{"kind":"List","items":[{"kind":"Secret","stringData":{"db":"«correcthorse»"}}]}"#,
    r#"{"kind":"SecretList","items":[{"data":{"db":"«VHIwdWI0ZG9yJjM=»"},"type":"Opaque"}]}"#,
    r#"{"annotations":{"last-applied-configuration":
        "{\"data\":{\"db\":\"«VHIwdWI0ZG9yJjM=»\"},\"kind\":\"Secret\"}\n"}}"#,
    r#"{"env":[{"name":"DB_PASSWORD","value":"«correcthorse»"},{"name":"DB","value":"shop2031"}]}"#,
    r#"{"args":["--token","«‹32›»","--revision","‹32›"]}"#,
    // AWS and Azure
    r#"{"Value":"«Tr0ub4dor&3»","Type":"String","Name":"/prod/db/password"}"#,
    r#"{"Name":"/prod/stripe","Type":"SecureString","Value":"«‹24›»","Version":3}"#,
    r#"{"Name":"prod/db","SecretString":"«correct horse battery»","VersionId":"‹hex32›"}"#,
    r#"{"SecretString":"{\"host\":\"db7.example.org\",\"stripe\":\"«‹24›»\"}"}"#,
    r#"{"SecretBinary":"«‹44›»"}"#,
    r#"[{"ParameterKey":"DBPassword","ParameterValue":"«Tr0ub4dor&3»"}]"#,
    r#"{"parameters":{"adminPassword":{"value":"«Tr0ub4dor&3»"}}}"#,
    // Postman and HAR
    r#"{"headers":[{"name":"Authorization","value":"Bearer «‹32›»"}]}"#,
    r#"{"values":[{"key":"apiKey","value":"«‹24›»","type":"default"}]}"#,
    r#"{"key":"shop","value":"«‹24›»","type":"secret"}"#,
    // Terraform
    r#"{"db_password":{"sensitive":false,"type":"string","value":"«Tr0ub4dor&3»"}}"#,
    r#"{"db":{"sensitive":true,"type":"string","value":"«correcthorse»"}}"#,
    r#"{"all":{"sensitive":true,"value":{"shop":["«‹24›»"],"region":"eu-west-1"}}}"#,
    r#"{"password":"«correct horse 9 battery»"}"#,
];

const LEFT_ALONE: &[&str] = &[
    r#"{"kind":"ConfigMap","data":{"db":"VHIwdWI0ZG9yJjM="}}"#,
    r#"{"name":"DB_PASSWORD","valueFrom":{"secretKeyRef":{"name":"db-login2","key":"password"}}}"#,
    r#"{"name":"DB_PASSWORD","value":"${DB_PASSWORD}"}"#,
    r#"{"name":"password","value":"Please enter your password"}"#,
    r#"[{"name":"password"},{"value":"Tr0ub4dor&3"}]"#,
    r#"{"name":"ETag","value":"‹32›"}"#,
    r#"{"name":"bytes","value":4155550132}"#,
    r#"{"bucket":{"sensitive":false,"value":"‹24›"}}"#,
    r#"{"properties":{"SecretString":{"type":"string","description":"Text to encrypt"}}}"#,
];

/// Checks the document as a tool's output and as a part of the body.
#[track_caller]
fn check(document: &str, expected: &str) {
    let detectors = Detectors::default();
    assert_eq!(redact_text(&detectors, document).0, expected);
    assert_eq!(redact_text(&detectors, expected).1, [""; 0], "{expected}");
    let body = |document| format!(r#"{{"extra":{document}}}"#);
    assert_eq!(redact(Route::Embeddings, &body(document)), body(expected));
}

#[test]
fn a_secret_is_found_by_its_neighbours() {
    for document in SECRETS.iter().map(|document| assemble(document)) {
        let kept: Vec<_> = document.split(['«', '»']).step_by(2).collect();
        check(&document.replace(['«', '»'], ""), &kept.join("[CREDENTIAL]"));
    }
}

#[test]
fn other_neighbours_change_nothing() {
    for document in LEFT_ALONE.iter().map(|document| assemble(document)) {
        check(&document, &document);
    }
}

#[test]
fn a_neighbour_is_context_for_personal_data() {
    for pair in [
        r#"{"name":"phone","value":NUMBER}"#,
        r#"{"value":NUMBER,"system":"phone"}"#,
        r#"{"phones":[{"type":"work","value":NUMBER}]}"#,
    ] {
        check(&pair.replace("NUMBER", "4155550132"), &pair.replace("NUMBER", r#""[PHONE]""#));
    }
}

#[test]
fn the_check_after_a_rewrite_sees_that_a_label_has_changed() {
    let inputs = [
        json!({ "name": "phone of ana@example.org", "value": "4155550132" }),
        json!({ "type": "phone of ana@example.org", "value": "4155550132" }),
        json!({ "args": ["--phone(ana@example.org)", "4155550132"] }),
    ];
    let detectors = Detectors::default();
    for input in inputs {
        let call = json!({ "type": "tool_use", "id": "a", "name": "save", "input": input });
        let message = json!({ "role": "assistant", "content": [call] });
        let body = json!({ "messages": [message] }).to_string();
        let original = request(Route::Messages, body.as_bytes());
        let inspection = inspect(&detectors, &original).unwrap();
        assert_eq!(inspection.content().findings.len(), 2, "{input}");

        let rewritten = inspection
            .rewritten(|finding| finding.entity.as_str() == "email", Changes::default())
            .unwrap();
        let in_full = inspect(&detectors, &request(Route::Messages, rewritten.bytes())).unwrap();
        let derived = inspection.content_after(&rewritten, &detectors, &original);
        assert_eq!(derived, Ok(in_full.into_content()), "{input}");
    }
}
