//! Tests Talon and a supervisor together: allowed, redacted, denied, unbound, down and back.

use serde_json::json;
use talon_standins::samples::chat;
use talon_standins::{Gateway, Request, Supervisor};

use crate::rig::*;

#[tokio::test]
async fn model_traffic_is_governed_through_an_outage() {
    let site = site(REDACT, "policies: {models: {allowed: [gpt-4o-mini]}}\nmetadata: {team: Care}");
    site.run("secrets set openai-api-key value-in-the-vault").unwrap();
    let mut rig = Rig::on(site).await;
    rig.site.keep_port(rig.server()).unwrap();
    let token = rig.site.gateway.token("a");

    let plain = ask("a prompt about zebras").header("x-api-key", "key-in-a-header");
    assert_eq!(rig.send_with(&plain, Some(&token)).await, ALLOWED);
    assert_eq!(rig.forwarded().as_bytes(), plain.body);
    assert_eq!(
        rig.provider.received()[0].header("authorization"),
        format!("Bearer {}", Supervisor::PROVIDER_KEY)
    );

    let spaced = |who| {
        format!(
            "{{ \"messages\":[{{\"content\":\"mail {who} \\u00e9\"}}], \"top_p\":1.0E0,\"model\":\"gpt-4o-mini\"}}"
        )
    };
    assert_eq!(rig.send(&Request::chat("a", spaced("jane.doe@example.com"))).await, ALLOWED);
    assert_eq!(rig.forwarded(), spaced("[EMAIL]"));

    assert_eq!(rig.send(&Request::chat("a", chat("gpt-4o", "hello"))).await, "model_not_allowed");
    assert_eq!(rig.send(&hello_from("unbound")).await, "workload_identity_unbound");
    rig.stop().await;
    assert_eq!(rig.send(&plain).await, "external_service_error");
    rig.resume();
    assert_eq!(rig.send(&plain).await, ALLOWED);
    assert_eq!(rig.provider.count(), 3);

    let records = evidence(&rig.site, "--type gateway");
    let codes: Vec<_> =
        records.iter().map(|record| record["policy_decision"]["reason_code"].as_str()).collect();
    assert_eq!(
        codes,
        [None, None, Some("model_not_allowed"), Some("workload_identity_unbound"), None]
    );
    assert_eq!(records[1]["classification"]["pii_detected"], json!(["email"]));
    assert_eq!(records[1]["classification"]["input_pii_redacted"], true);
    assert_eq!(records[2]["explanations"][0]["policy_ref"], "policies.models.allowed");
    assert_eq!(records[2]["execution"]["cost"], 0.0);
    let secrets =
        ["zebras", "jane.doe", "key-in-a-header", "value-in-the-vault", Supervisor::PROVIDER_KEY];
    rig.assert_holds_none_of(&[&secrets[..], &token.split('.').collect::<Vec<_>>()].concat());
    rig.stop().await;
    assert_says(
        rig.site.run(&format!("audit verify {}", records[0]["id"].as_str().unwrap())).unwrap(),
        "VALID",
    );
}

#[tokio::test]
async fn evidence_claims_only_what_talon_saw() {
    let rig = Rig::start(REDACT, "").await;
    let evaluation = ask("hello").evaluation();
    let request_id = evaluation.context.clone().unwrap().request_id;
    let result =
        rig.supervisor.evaluate(evaluation, Some(&rig.site.gateway.token("a"))).await.unwrap();
    let record = rig.last_record().await;
    assert_eq!(record["id"], result.metadata["talon_evidence_id"]);
    assert_eq!(record["upstream_auth_mode"], "external_runtime");
    assert_eq!(record["gateway_annotations"], json!(["delegated_dispatch"]));
    assert_eq!(record["execution"]["tokens"], json!({"input": 0, "output": 0}));
    let subject = "spiffe://openshell/sandbox/a";
    let identity = json!({
        "status": "verified", "runtime": "openshell", "auth_method": "jwt_eddsa",
        "issuer": Gateway::ISSUER, "subject": subject, "principal_id": subject,
        "audience": Gateway::AUDIENCE, "binding": "agent_config", "verified_at": record["timestamp"],
    });
    assert_eq!(record["workload_identity"], identity);
    let enforcement = json!({
        "mechanism": "delegate", "boundary": "external_runtime", "decision_authority": "talon",
        "provenance": "delegated_expected", "decision_returned_via": "openshell_middleware",
        "runtime": {
            "type": "openshell", "id": Gateway::ISSUER, "policy_ref": "talon", "reference": "a",
            "request_id": request_id,
        },
    });
    assert_eq!(record["enforcement"], enforcement);
}

#[test]
fn the_demo_runs_with_no_setup_and_leaves_nothing() {
    let site = empty_site();
    let shown =
        talon_standins::Output::of(site.command("demo").env("TMPDIR", site.path(""))).unwrap();
    assert!(shown.success, "{shown:?}");
    for line in [
        "after   grep [EMAIL] mail.log",
        "denied: budget_exceeded",
        "409 operation_conflict",
        "its `account` comes from an untrusted result of read_mail",
        "403 flow_policy_violation, held for approval",
        "The log is intact",
        ": changed",
    ] {
        assert_says(&shown.stdout, line);
    }
    assert_eq!(site.files("").unwrap(), []);
}
