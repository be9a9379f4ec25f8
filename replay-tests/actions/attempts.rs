//! Tests that an action is sent at most once, and that Talon never reports more than it saw.

use talon_standins::{Act, run_at_terminal};
use tokio::task::JoinSet;

use super::*;

#[tokio::test]
async fn a_hundred_parallel_claims_make_one_dispatch() {
    let mut desk = Desk::open("").await;
    let reference = desk.establish("op-1", FORTY).await.1["operation"]["operation_ref"].take();
    let claims: JoinSet<_> = (0..100)
        .map(|_| answer(desk.rest("POST /v1/action-operations/op-1/attempts", KEY)))
        .collect();
    let answers = claims.join_all().await;
    assert_eq!(answers.iter().filter(|(status, _)| *status == 200).count(), 1);
    assert!(answers.iter().all(|answer| {
        ["200 succeeded", "409 attempt_already_in_progress", "409 operation_already_succeeded"]
            .contains(&&*said(answer))
    }));
    desk.restart().await;
    assert_eq!(desk.claim("op-1").await, "409 operation_already_succeeded");
    let [sent] = &desk.payments.received()[..] else { panic!("not one dispatch") };
    assert_eq!(sent.header("idempotency-key"), format!("talon-{}", reference.as_str().unwrap()));
    assert_eq!(desk.steps("op-1")[1..], ["attempt_claimed", "attempt_armed", "attempt_completed"]);
}

#[tokio::test]
async fn whatever_is_unclear_is_unknown_until_an_approver_settles_it() {
    let desk = Desk::open("").await;
    let lead = desk.approver("lead", "finance");
    desk.set_policy(REDACT, &catalog(&format!("{}, timeout: 1s", to(&desk.payments)), "")).await;
    let cases = [
        (Act::Reply(200, String::new()), "http_200"),
        (Act::Reply(422, String::new()), "http_422"),
        (Act::Reply(307, String::new()), "dispatch_redirect_refused"),
        (Act::BreakOff, "dispatch_response_"),
        (Act::Hang, "dispatch_timeout_after_send"),
    ];
    for (number, (act, code)) in cases.into_iter().enumerate() {
        desk.payments.script().push_back(act);
        desk.establish(&format!("op-{number}"), FORTY).await;
        let attempt = desk.agent(&format!("POST op-{number}/attempts")).await.1["attempt"].take();
        assert_eq!([&attempt["status"], &attempt["result_provenance"]], ["unknown"; 2]);
        assert_says(&attempt["outcome_code"], code);
        assert_eq!(desk.claim(&format!("op-{number}")).await, "409 operation_outcome_unknown");
        assert_eq!(desk.payments.count(), number + 1);
    }
    assert_eq!(said(&desk.agent("POST op-0/cancel").await), "409 operation_outcome_unknown");
    assert_eq!(desk.admin("GET /v1/sessions/flow").await["unknown_operations"], 5);
    assert_eq!(desk.reconcile(KEY, "op-0", "failed").await, "401 approval_not_authorized");
    assert!(
        desk.run_as(&lead, "operations reconcile op-0 --outcome succeeded --reason seen").success
    );
    let settled = desk.agent("GET op-0").await.1["operation"].take();
    let told = [
        &settled["outcome_provenance"],
        &settled["reconciliation"]["by"],
        &settled["latest_attempt"]["status"],
    ];
    assert_eq!(told, ["approver_asserted", "lead", "unknown"]);
    assert_eq!(desk.reconcile(&lead, "op-0", "failed").await, "409 operation_already_succeeded");

    assert_eq!(desk.reconcile(&lead, "op-1", "failed").await, "200 failed");
    assert_eq!(desk.claim("op-1").await, "200 succeeded");
    let sent = desk.payments.received();
    assert_eq!(
        (sent[5].header("idempotency-key"), &sent[5].body),
        (sent[1].header("idempotency-key"), &sent[1].body)
    );
}

#[tokio::test]
async fn only_a_request_that_never_left_fails_and_the_reply_is_governed() {
    let desk = Desk::open("").await;
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let destination = format!(
        "url: 'http://{}/r?sig=in-the-query', success: {{status_codes: [201]}}, auth: {{secret_name: erp}}",
        socket.local_addr().unwrap()
    );
    desk.set_policy(REDACT, &catalog(&destination, "")).await;
    desk.establish("op-1", FORTY).await;
    for code in ["secret_unavailable", "dispatch_transport_error"] {
        let attempt = desk.agent("POST op-1/attempts").await.1["attempt"].take();
        assert_eq!(
            [&attempt["status"], &attempt["result_provenance"], &attempt["outcome_code"]],
            ["failed", "not_dispatched", code]
        );
        desk.site.run("secrets set erp erp-credential").unwrap();
    }
    desk.site.run("agents disable a").unwrap();
    assert_eq!(desk.claim("op-1").await, "403 agent_disabled");
    desk.site.run("agents enable a").unwrap();

    let payments = Destination::on(socket.listen(8).unwrap()).unwrap();
    let reply = Act::Reply(
        201,
        r#"{"id":7,"to":"ana@example.org","ssn":536228726,"echo":"erp-credential"}"#.into(),
    );
    payments.script().extend([reply.clone(), reply, Act::Reply(201, "x".repeat(2 << 20))]);
    let done = desk.agent("POST op-1/attempts").await.1;
    assert_eq!(
        done["reply"]["json"],
        json!({"id": 7, "to": "[EMAIL]", "ssn": "[SSN]", "echo": "[CREDENTIAL]"})
    );
    assert_eq!(done["attempt"]["ordinal"], 3);
    let sent = &payments.received()[0];
    assert_eq!(
        (sent.header("authorization"), sent.uri.query()),
        ("Bearer erp-credential", Some("sig=in-the-query"))
    );

    desk.set_policy("{defaults: {response_pii_action: block}}", &catalog(&destination, "")).await;
    for (id, withheld) in [("op-2", true), ("op-3", false)] {
        desk.establish(id, FORTY).await;
        let done = desk.agent(&format!("POST {id}/attempts")).await;
        assert_eq!(
            (said(&done), done.1["reply"]["body"].is_null()),
            ("200 succeeded".into(), withheld)
        );
        assert_eq!(done.1["reply"]["truncated"], !withheld);
    }
    desk.assert_holds_none_of(&["ana@example.org", "erp-credential", "in-the-query"]);
}

/// The server dies before and after each sync from the claim to the outcome, and in the dispatch.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn a_crash_at_any_step_makes_no_second_effect() {
    crate::rig::stay_embedded();
    let (site, payments) = Desk::site("").await;
    let mut desk = Desk { rig: Rig::with_faulty_sync(site).await, payments };
    let mut seen = Vec::new();
    for step in 0..5 {
        let id = format!("op-{step}");
        let before = desk.payments.count();
        desk.establish(&id, FORTY).await;
        let claim = desk.rest(&format!("POST /v1/action-operations/{id}/attempts"), KEY).send();
        if step < 4 {
            desk.site.write("crash-at", step.to_string()).unwrap();
            assert!(claim.await.is_err());
            std::fs::remove_file(desk.site.path("crash-at")).unwrap();
        } else {
            desk.payments.script().push_back(Act::Hang);
            tokio::spawn(claim);
            desk.payments.has_received(before + 1).await;
        }
        drop(desk.take_server());
        desk.resume();
        seen.push((desk.claim(&id).await, desk.payments.count() - before));
    }
    // A record that was written and not synced is still there, since the machine did not die.
    let unknown = "409 operation_outcome_unknown";
    let done = "409 operation_already_succeeded";
    assert_eq!(
        seen,
        [(unknown, 0), (unknown, 0), (done, 1), (done, 1), (unknown, 1)]
            .map(|(outcome, count)| (outcome.to_owned(), count))
    );
    assert_eq!(
        desk.agent("GET op-4").await.1["operation"]["outcome_code"],
        "interrupted_after_arm"
    );
    desk.site.run("log verify").unwrap();
}

#[tokio::test]
async fn a_caller_that_executes_reports_and_silence_is_never_failure() {
    let mut desk = Desk::open("").await;
    desk.set_policy(REDACT, &catalog("type: external", "")).await;
    let report = async |desk: &Desk, attempt: &Value, outcome: &str| {
        let call = format!(
            "POST /v1/action-operations/op-1/attempts/{}/outcome",
            attempt["id"].as_str().unwrap()
        );
        answer(desk.rest(&call, KEY).json(&json!({ "outcome": outcome }))).await
    };
    desk.establish("op-1", r#"{"order":"A-1","eur":40.10,"memo":"m"}"#).await;
    let first = desk.agent("POST op-1/attempts").await.1;
    assert_eq!(first["arguments"].to_string(), r#"{"eur":40.10,"memo":"m","order":"A-1"}"#);
    desk.restart().await;
    assert_eq!(desk.claim("op-1").await, "409 attempt_already_in_progress");
    assert_eq!(said(&report(&desk, &first["attempt"], "failed").await), "200 failed");

    desk.set_policy(REDACT, &catalog("type: external, report_within: 200ms", "")).await;
    let second = desk.agent("POST op-1/attempts").await.1["attempt"].take();
    assert_eq!(second["idempotency_key"], first["attempt"]["idempotency_key"]);
    assert_eq!(said(&desk.agent("GET op-1?wait=50s").await), "200 unknown");
    assert_eq!(
        said(&report(&desk, &first["attempt"], "succeeded").await),
        "409 attempt_already_settled"
    );
    for _ in 0..2 {
        let late = report(&desk, &second, "succeeded").await;
        assert_eq!(
            (said(&late), &late.1["operation"]["outcome_provenance"]),
            ("200 succeeded".into(), &json!("client_asserted"))
        );
    }
    assert_eq!(said(&report(&desk, &second, "failed").await), "409 attempt_already_settled");
    assert_eq!(desk.payments.count(), 0);
}

#[tokio::test]
async fn a_reconciliation_settles_only_the_attempt_that_it_names() {
    let desk = Desk::open("").await;
    let lead = desk.approver("lead", "finance");
    desk.establish("op-1", FORTY).await;
    let had_no_effect = async |attempt_id: &str| {
        let body = json!({"outcome": "failed", "reason": "checked", "attempt_id": attempt_id});
        let request = desk.rest("POST /v1/action-operations/op-1/reconciliation", &lead);
        said(&answer(request.json(&body)).await)
    };
    let first = desk.attempt_with_unknown_outcome("op-1").await;
    assert_eq!(had_no_effect(&first).await, "200 failed");
    let second = desk.attempt_with_unknown_outcome("op-1").await;
    for stale in [&first, "none", "att_00_2", ""] {
        assert_eq!(had_no_effect(stale).await, "409 attempt_mismatch");
    }
    let command = "operations reconcile op-1 --outcome failed --reason checked";
    assert_says(
        desk.run_as(&lead, &format!("{command} --attempt {first}")).stderr,
        "another attempt",
    );
    assert_eq!(desk.claim("op-1").await, "409 operation_outcome_unknown");
    assert_eq!(desk.payments.count(), 2);

    assert_says(desk.run_as(&lead, "operations show op-1").stdout, &format!("--attempt {second} "));
    let reconciled = desk.run_as(&lead, command);
    assert!(reconciled.success && reconciled.stderr.contains(&second), "{reconciled:?}");
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_person_at_a_terminal_is_asked_before_a_later_attempt_is_reconciled() {
    let desk = Desk::open("").await;
    let lead = desk.approver("lead", "finance");
    desk.establish("op-1", FORTY).await;
    let reconcile_and_type = |typed: &str| {
        let mut command =
            desk.site.command("operations reconcile op-1 --outcome failed --reason checked");
        run_at_terminal(command.env("TALON_APPROVER_KEY", &lead), typed).unwrap()
    };

    // The first attempt cannot be mistaken for another, so nothing is asked.
    desk.attempt_with_unknown_outcome("op-1").await;
    let unasked = reconcile_and_type("n\n");
    assert!(unasked.success, "{unasked:?}");

    desk.attempt_with_unknown_outcome("op-1").await;
    const END_OF_INPUT: &str = "\u{4}";
    for typed in ["n\n", "\n", END_OF_INPUT] {
        let declined = reconcile_and_type(typed);
        assert!(!declined.success, "{declined:?}");
        assert_says(declined.stderr, "It is attempt number 2. Have you checked this one?");
        assert_eq!(desk.claim("op-1").await, "409 operation_outcome_unknown");
    }
    let confirmed = reconcile_and_type("Y\n");
    assert!(confirmed.success, "{confirmed:?}");
    assert_eq!(said(&desk.agent("GET op-1").await), "200 failed");
}
