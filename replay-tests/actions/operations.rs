//! Tests how operations are established, and who sees them.

use super::*;

#[tokio::test]
async fn the_same_input_replays_whatever_policy_now_is_and_other_input_conflicts() {
    let desk = Desk::open("").await;
    let first = desk.establish("op-1", FORTY).await;
    assert_eq!((said(&first), &first.1["created"]), ("201 authorized".into(), &json!(true)));
    for other in [
        r#"{"order":"A-1","eur":400}"#,
        r#"{"order":"A-1","eur":40.0}"#,
        r#"{"order":"A-1","eur":40,"memo":null}"#,
    ] {
        assert_eq!(said(&desk.establish("op-1", other).await), "409 operation_conflict");
    }
    desk.set_policy(REDACT, "  enabled: false").await;
    let again = desk.establish("op-1", r#" { "eur": 40, "order": "A\u002d1" } "#).await;
    assert_eq!((again.0, &again.1["operation"]["digest"]), (200, &first.1["operation"]["digest"]));
    assert_eq!(said(&desk.establish("op-2", FORTY).await), "404 action_not_found");
    assert_eq!(desk.steps("op-1")[1..], ["operation_conflict"; 3]);
}

#[tokio::test]
async fn numbers_are_bound_compared_shown_and_sent_as_written() {
    let rule = |id, value, effect| {
        format!(
            "{id}: {{actions: [refund], argument: eur, type: decimal, operator: gt, value: '{value}', effect: {effect}}}"
        )
    };
    let rules = [
        rule("large", "100", "require_approval, approver_groups: [finance]"),
        rule("huge", "1e30", "deny"),
    ];
    let desk = Desk::open(&format!("argument_rules: {{{}}}", rules.join(", "))).await;
    let refund = |eur| format!(r#"{{"eur":{eur},"memo":"private words","order":"A-1"}}"#);
    assert_eq!(
        said(&desk.establish("above", &refund("100.00000000000000000001")).await),
        "202 awaiting_approval"
    );
    for _ in 0..2 {
        assert_eq!(
            said(&desk.establish("huge", &refund("1000000000000000000000000000001")).await),
            "403 denied"
        );
    }
    assert_eq!(desk.claim("huge").await, "403 policy_denied");
    assert_says(
        desk.establishing("at", &refund("1.000E2")).send().await.unwrap().text().await.unwrap(),
        r#""review":{"eur":1.000E2,"order":"A-1"}"#,
    );
    assert_eq!(desk.claim("at").await, "200 succeeded");
    assert_eq!(desk.payments.received()[0].body, refund("1.000E2"));
    assert_says(desk.site.run("approvals list").unwrap(), "pending");
    assert_says(desk.site.run("operations show above").unwrap(), "eur = 100.00000000000000000001");
    let results =
        evidence(&desk.site, "--operation above")[0]["action_lifecycle"]["argument_rules"].clone();
    assert_eq!(results, json!({"huge": "unmatched", "large": "matched"}));
    desk.assert_holds_none_of(&["private words", "A-1\"", "100.00000000000000000001", KEY]);

    desk.site.write("input.json", format!("\u{feff}{}\r\n", refund("101"))).unwrap();
    assert_eq!(
        desk.site.json("actions validate --action refund --input input.json").unwrap()["verdict"],
        "REQUIRE_APPROVAL"
    );
    assert_says(desk.site.run("actions show refund").unwrap(), "huge: DENY if eur gt 1e30");
    let doctor = desk.site.run("doctor").unwrap();
    assert_says(&doctor, "refund of agent a needs no approval, unless");
    assert_says(&doctor, "needs 1 approver in finance, and has 0");
}

#[tokio::test]
async fn a_bad_request_gets_a_code_and_changes_nothing() {
    let desk = Desk::open("").await;
    let before = desk.last_record().await;
    let raw = |body: &str| desk.rest("POST /v1/action-operations", KEY).body(body.to_owned());
    let memo = |json: String| {
        desk.establishing("op", &format!(r#"{{"order":"A","eur":1,"memo":{json}}}"#))
    };
    let cases = [
        (raw("{"), "400 invalid_request"),
        (raw(r#"["op","refund",{}]"#), "400 invalid_request"),
        (raw(r#"{"operation_id":"op","action":"refund","extra":1}"#), "400 invalid_request"),
        (raw(r#"{"action":"refund"}"#), "422 operation_id_required"),
        (raw(r#"{"operation_id":"op","action":"Wire"}"#), "404 action_not_found"),
        (raw(&" ".repeat(513 * 1024)), "413 invalid_request"),
        (desk.establishing("-op", FORTY), "422 invalid_request"),
        (desk.establishing("4111-1111-1111-1111", FORTY), "422 invalid_request"),
        (desk.establishing("op", "[]"), "422 action_schema_invalid"),
        (desk.establishing("op", r#"{"order":"A","eur":-1e-400}"#), "422 action_schema_invalid"),
        (
            desk.establishing("op", r#"{"order":"A","eur":1,"to":"me"}"#),
            "422 action_schema_invalid",
        ),
        (desk.establishing("op", r#"{"order":"A","eur":1,"eur":900}"#), "400 invalid_request"),
        (memo(format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))), "400 invalid_request"),
        (memo(format!("\"{}\"", "x".repeat(300_000))), "413 invalid_request"),
        (
            desk.rest("POST /v1/action-operations", &desk.admin_key()).body("{}"),
            "401 agent_identity_required",
        ),
        (desk.rest("POST /v1/action-operations/never/attempts", KEY), "404 not_found"),
    ];
    for (request, expected) in cases {
        assert_eq!(said(&answer(request).await), expected);
    }
    assert_eq!(desk.last_record().await, before);
    assert!(!desk.site.path("data/sealed/operations").exists());
}

#[tokio::test]
async fn every_surface_tells_the_same_story_and_an_operation_outlives_its_session() {
    let mut desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    let session = desk.admin("GET /v1/sessions/flow").await;
    let facts = [
        "status",
        "attention_required",
        "pending_approvals",
        "waiting_on",
        "requests",
        "last_issue",
    ]
    .map(|key| session[key].clone());
    assert_eq!(json!(facts), json!(["open", true, 1, ["refund"], 0, null]));
    assert_eq!(session["timeline"][1]["kind"], "approval_requested");
    assert_eq!(
        desk.admin("GET /v1/sessions?attention_required=true").await[0]["id"],
        session["id"]
    );
    assert_eq!(desk.admin("GET /v1/agents/a").await["attention"], json!(["pending_approvals"]));
    let shown = desk
        .site
        .run("session show flow")
        .unwrap()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_says(
        shown,
        "Attention required: Yes Pending approvals: 1 Waiting on: refund Recovered failures: 0",
    );
    desk.stop().await;
    assert_eq!(desk.site.json("session show flow").unwrap(), session);
    assert_says(desk.run_as(&lead, &format!("approvals approve {approval}")).stdout, "authorized");
    desk.resume();

    desk.admin("POST /v1/sessions/flow/complete").await;
    assert_eq!(said(&desk.establish("op-2", FORTY).await), "409 session_completed");
    assert_eq!(desk.claim("op-1").await, "200 succeeded");
    let session = desk.admin("GET /v1/sessions/flow").await;
    assert_eq!(
        (&session["status"], &session["attention_required"]),
        (&json!("completed"), &json!(false))
    );
    assert_eq!(
        desk.admin("GET /v1/operations?status=succeeded&session_id=flow").await,
        session["operations"]
    );
    assert_eq!(
        desk.admin("GET /v1/approvals?status=approved").await[0],
        session["operations"][0]["approval"]
    );
    for empty in [
        "operations?status=authorized",
        "approvals?status=pending",
        "sessions?attention_required=true",
    ] {
        assert_eq!(desk.admin(&format!("GET /v1/{empty}")).await, json!([]));
    }
}

#[tokio::test]
async fn each_key_sees_its_own_and_anothers_id_looks_like_none() {
    let desk = Desk::open(FINANCE).await;
    desk.site.agent("b", "").unwrap();
    desk.site.run("secrets set b-talon-key key-of-b").unwrap();
    desk.reload().await;
    let approval = desk.request("op-1").await;
    let stranger = desk.approver("far", "finance --tenant other");
    let reader = desk.site.run("read-key add --name wall").unwrap().trim().to_owned();
    let get =
        async |path: &str, key: &str| answer(desk.rest(&format!("GET /v1/{path}"), key)).await;
    let record =
        format!("evidence/{}", evidence(&desk.site, "--operation op-1")[0]["id"].as_str().unwrap());
    for key in ["key-of-b", &stranger] {
        for path in [
            &format!("approvals/{approval}"),
            "operations/op-1",
            "sessions/flow",
            "agents/a",
            &record,
        ] {
            assert_eq!(get(path, key).await.0, 404, "{path}");
        }
        for list in ["operations", "approvals", "sessions", "actions", "evidence?agent_id=a"] {
            assert_eq!(get(list, key).await.1, json!([]), "{list}");
        }
    }
    assert_eq!(
        get("action-operations/op-1", "key-of-b").await,
        get("action-operations/op-9", "key-of-b").await
    );
    assert_eq!(desk.decide(&stranger, &approval, "approve").await, "404 not_found");

    let seen = get("operations/op-1", &reader).await.1;
    assert_eq!(
        (&seen["operation_status"], &seen["review"]),
        (&json!("awaiting_approval"), &Value::Null)
    );
    let document = get("openapi.json", "").await.1;
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys().filter(|method| *method != "get") {
            let call = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            assert_eq!(answer(desk.rest(&call, &reader).body("{}")).await.0, 401, "{call}");
        }
    }
    desk.site.run("read-key revoke wall").unwrap();
    assert_eq!(get("operations", &reader).await.0, 401);
}

#[test]
fn the_api_can_be_served_over_tls() {
    let site = site("{}", "");
    site.edit_config("gateway:\n", "api: {tls: {cert_file: openshell/server.pem, key_file: openshell/server-key.pem}}\ngateway:\n").unwrap();
    let server = site.serve().unwrap();
    assert_says(&server.rest, "https://");
    assert_says(
        site.run(&format!("agents --url {} --ca-file openshell/ca.pem", server.rest)).unwrap(),
        "enabled",
    );
    assert_says(
        failure(&site, &format!("agents --url {}", server.rest.replace("https", "http"))),
        "cannot reach",
    );
}
