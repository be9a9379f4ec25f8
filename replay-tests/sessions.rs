//! Tests sessions, over REST and on the command line.

use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test]
async fn a_session_is_named_by_neutral_or_vendor_headers() {
    let rig = Rig::start("{}", "").await;
    rig.site.agent("deaf", "  accept_client_metadata: false").unwrap();
    rig.reload().await;
    let neutral = "x-talon-session-id";
    let claude = "x-claude-code-session-id";
    let too_long = "s".repeat(1025);
    let cases = [
        ("a", vec![(neutral, "s1")], Some(["s1", "client_asserted", "unknown"])),
        (
            "a",
            vec![(neutral, "s1"), ("x-talon-client", "n8n")],
            Some(["s1", "client_asserted", "n8n"]),
        ),
        (
            "a",
            vec![(neutral, "s1"), ("x-talon-client", "late")],
            Some(["s1", "client_asserted", "n8n"]),
        ),
        ("a", vec![(claude, "s2")], Some(["s2", "vendor_asserted", "claude-code"])),
        ("a", vec![("session-id", "s3")], Some(["s3", "vendor_asserted", "codex"])),
        (
            "a",
            vec![(claude, "s2"), (neutral, "s4")],
            Some(["s4", "client_asserted", "claude-code"]),
        ),
        ("a", vec![], None),
        ("a", vec![(neutral, &too_long)], None),
        ("deaf", vec![(claude, "s5")], None),
        (
            "deaf",
            vec![(neutral, "s6"), ("x-talon-client", "n8n")],
            Some(["s6", "client_asserted", "unknown"]),
        ),
    ];
    for (sandbox, headers, expected) in cases {
        let request = headers
            .iter()
            .fold(hello_from(sandbox), |request, (name, value)| request.header(name, value));
        assert_eq!(rig.send(&request).await, ALLOWED);
        let found = match rig.last_record().await["session"]["id"].as_str() {
            Some(id) => Some(rig.admin(&format!("GET /v1/sessions/{id}")).await),
            None => None,
        };
        let fields = |session: Value| {
            json!([session["external_session_id"], session["source"], session["managed_by"]])
        };
        assert_eq!(found.map(fields), expected.map(|values| json!(values)), "{headers:?}");
    }
    assert_eq!(rig.admin("GET /v1/sessions").await.as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn completion_is_terminal_and_idempotent() {
    let mut rig = Rig::start("{defaults: {pii_action: block}}", "").await;
    let in_session = |text| ask(text).header("x-talon-session-id", "job");
    assert_eq!(rig.send(&in_session("hello")).await, ALLOWED);
    assert_eq!(rig.send(&in_session("ana@example.org")).await, "pii_policy_violation");
    let open = rig.admin("GET /v1/sessions/job").await;
    assert_eq!(
        [&open["status"], &open["requests"], &open["denials"]],
        [&json!("open"), &json!(2), &json!(1)]
    );
    assert_eq!(open["total_cost"], evidence(&rig.site, "--session job")[0]["execution"]["cost"]);

    let done = json!({"status": "completed", "session_id": open["id"]});
    assert_eq!(rig.admin("POST /v1/sessions/job/complete").await, done);
    assert_eq!(
        rig.admin(&format!("POST /v1/sessions/{}/complete", open["id"].as_str().unwrap())).await,
        done
    );
    rig.restart().await;
    assert_eq!(rig.send(&in_session("hello")).await, "session_completed");
    assert_eq!(rig.admin("GET /v1/sessions?status=open&tenant_id=").await, json!([]));

    let served = rig.admin("GET /v1/sessions?status=completed").await;
    rig.stop().await;
    assert_eq!(rig.site.json("session list").unwrap(), served);
    let records = evidence(&rig.site, &format!("--session {}", open["id"].as_str().unwrap()));
    assert_eq!(
        records.iter().map(|record| record["session"]["sequence"].clone()).collect::<Vec<_>>(),
        [1, 2, 3, 4]
    );
}

#[tokio::test]
async fn an_agent_sees_its_own_sessions_and_no_others() {
    let site = site("{}", "");
    site.agent("b", "  tenant_id: acme").unwrap();
    site.run("secrets set a-talon-key key-of-a").unwrap();
    let rig = Rig::on(site).await;
    for (sandbox, id) in [("a", "same"), ("b", "same"), ("b", "only-b")] {
        rig.send(&hello_from(sandbox).header("x-talon-session-id", id)).await;
    }
    let as_a = async |call: &str| answer(rig.rest(call, "key-of-a")).await;
    assert_eq!(as_a("GET /v1/sessions").await.1.as_array().unwrap().len(), 1);
    assert_eq!(as_a("GET /v1/sessions?agent_id=b").await, (200, json!([])));
    assert_eq!(as_a("GET /v1/sessions/same").await.1["agent_id"], "a");
    let theirs = rig.admin("GET /v1/sessions/same?tenant_id=acme").await["id"].take();
    let nothing = as_a("POST /v1/sessions/never-seen/complete").await;
    assert_eq!((nothing.0, &nothing.1["error"]), (404, &json!("session not found")));
    assert_eq!(as_a("GET /v1/sessions/only-b").await, nothing);
    assert_eq!(
        as_a(&format!("POST /v1/sessions/{}/complete", theirs.as_str().unwrap())).await,
        nothing
    );
    assert_eq!(as_a("GET /v1/evidence").await.1.as_array().unwrap().len(), 1);
    assert_eq!(as_a("GET /v1/secrets").await.0, 401);
    assert_eq!(answer(rig.rest("GET /v1/sessions/same", &rig.admin_key())).await.0, 409);

    rig.site.run("secrets set a-talon-key a-new-key").unwrap();
    assert_eq!(as_a("GET /v1/sessions").await.0, 401);
    assert_says(failure(&rig.site, "secrets set b-talon-key a-new-key"), "a key of agent a");
    assert_eq!(answer(rig.rest("GET /v1/sessions/same", "a-new-key")).await.1["agent_id"], "a");
}
