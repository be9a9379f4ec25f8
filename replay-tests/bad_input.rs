//! Tests that input which cannot be judged gets a record, and a code that names the cause.

use serde_json::json;
use talon_standins::Request;

use crate::rig::*;

#[tokio::test]
async fn a_body_that_cannot_be_read_is_denied_by_its_cause() {
    let rig = Rig::start("{}", "").await;
    let raw = |body: &[u8]| Request::chat("a", body.to_vec());
    let tools: Vec<_> = (0..2000)
        .map(|n| json!({"type": "function", "function": {"name": format!("t{n}")}}))
        .collect();
    let cases = [
        (raw(b""), "body_malformed_json"),
        (raw(br#"{"model":"gpt-4o","messages":[{"content":"private words"#), "body_malformed_json"),
        (raw(br#"{"model":"gpt-4o-mini","mod\u0065l":"gpt-4o"}"#), "body_duplicate_key"),
        (raw(b"{\"model\":\"gpt-4o\",\"user\":\"\xff\"}"), "body_invalid_utf8"),
        (raw(format!("{{\"a\":{}", "[".repeat(1_000_000)).as_bytes()), "body_nesting_too_deep"),
        (raw(b"[]"), "body_not_json_object"),
        (raw(br#"{"model":"ana@example.org"}"#), "body_invalid_field"),
        (raw(br#"{"model":"gpt-4o","max_tokens":"many"}"#), "body_invalid_field"),
        (
            raw(json!({"model": "gpt-4o", "tools": tools}).to_string().as_bytes()),
            "body_too_many_names",
        ),
        (raw(&[0x1f, 0x8b, 8, 0]), "body_compressed"),
        (
            ask("hello").header("content-encoding", "identity").header("content-encoding", "br"),
            "body_compressed",
        ),
    ];
    for (request, code) in cases {
        assert_eq!(rig.send(&request).await, code);
        let record = rig.last_record().await;
        assert_eq!(
            (&record["policy_decision"]["reason_code"], &record["agent_id"]),
            (&json!(code), &json!("a"))
        );
        assert_eq!(record["classification"]["inspected"], false);
    }
    assert_eq!(rig.send(&raw(br#"{"model":"gpt-4o","user":"a\u0000b"}"#)).await, ALLOWED);
    rig.assert_holds_none_of(&["private words", "ana@example.org"]);
}

#[tokio::test]
async fn every_rest_failure_has_a_code() {
    let rig = Rig::start("{}", "").await;
    let key = rig.admin_key();
    let bind =
        || rig.rest("POST /v1/agents/a/bindings", &key).header("content-type", "application/json");
    let cases = [
        (rig.rest("GET /v1/secrets", "guess"), 401, "admin_key_required"),
        (rig.rest("GET /v1/sessions", "guess"), 401, "invalid_agent_key"),
        (rig.rest("GET /v1/nothing", &key), 404, "not_found"),
        (rig.rest("GET /v1/agents/nobody", &key), 404, "not_found"),
        (rig.rest("GET /v1/evidence/gw_00000000_2", &key), 404, "not_found"),
        (rig.rest("GET /v1/agents/a/disable", &key), 405, "method_not_allowed"),
        (rig.rest("GET /v1/sessions?status=active", &key), 400, "invalid_request"),
        (rig.rest("GET /v1/sessions?limit=0", &key), 400, "invalid_request"),
        (rig.rest("GET /v1/evidence?from=03/04/2026", &key), 400, "invalid_request"),
        (rig.rest("GET /v1/evidence?agnet_id=a", &key), 400, "invalid_request"),
        (bind().body("{"), 400, "invalid_request"),
        (bind().body(r#"{"sandbox_id":"a b"}"#), 400, "invalid_request"),
        (bind().body(" ".repeat(513 * 1024)), 413, "invalid_request"),
    ];
    for (request, status, code) in cases {
        let (found, body) = answer(request).await;
        assert_eq!((found, body["error"]["code"].as_str()), (status, Some(code)), "{body}");
    }
    for cursor in ["9-3", "1-0", "18446744073709551615-18446744073709551615"] {
        for list in ["sessions?", "evidence?", "evidence?agent_id=a&"] {
            assert_eq!(rig.admin(&format!("GET /v1/{list}cursor={cursor}")).await, json!([]));
        }
    }
}

#[tokio::test]
async fn a_host_or_header_that_holds_personal_data_stays_out_of_the_log() {
    let rig = Rig::start("{}", "").await;
    for sandbox in ["a", "unbound"] {
        let request = Request::post(sandbox, "4111111111111111.example.org", "/v1/messages", "{}");
        assert_ne!(rig.send(&request).await, ALLOWED);
        assert_eq!(rig.last_record().await["request"]["host"], "withheld.invalid");
    }
    rig.send(&ask("hello").header("x-talon-session-id", "4111111111111111")).await;
    assert!(rig.last_record().await["session_id"].as_str().unwrap().starts_with("id~"));
    let too_long = "4111111111111111".repeat(65);
    rig.send(&ask("hello").header("x-talon-session-id", &too_long)).await;
    assert_eq!(
        rig.admin("GET /v1/agents/a").await["attention"],
        json!(["refused_requests", "ignored_header"])
    );
    rig.assert_holds_none_of(&["4111111111111111"]);
}

#[tokio::test]
async fn every_query_takes_the_empty_owner_that_its_document_allows() {
    let rig = Rig::start("{}", "").await;
    let document = talon_api::rest::document();
    let is_tenant_parameter = |parameter: &serde_json::Value| {
        parameter["name"] == "tenant_id" && parameter["schema"]["anyOf"][1]["const"] == ""
    };
    let paths = document["paths"].as_object().unwrap().iter();
    let paths: Vec<_> = paths
        .filter(|(_, methods)| {
            methods["get"]["parameters"]
                .as_array()
                .is_some_and(|parameters| parameters.iter().any(is_tenant_parameter))
        })
        .collect();
    assert!(paths.len() > 10);
    for (path, _) in paths.into_iter().filter(|(path, _)| !path.contains('{')) {
        let response = rig
            .rest(&format!("GET {path}?tenant_id=&agent_id="), &rig.admin_key())
            .send()
            .await
            .unwrap();
        assert_ne!(response.status(), 400, "{path}");
    }
    assert_eq!(
        document["paths"]["/v1/evidence/export"]["get"]["responses"]["200"]["content"]["*/*"]["schema"],
        true
    );
}
