//! Tests the response hook, including the mistakes that the Go Talon's hook made.

use serde_json::json;
use talon_standins::HookVersion;

use super::*;
use crate::proxy::charged;
use crate::rig::*;

on_both_hooks!(
    the_hook_is_advertised_only_when_it_is_on,
    a_response_settles_its_request_across_a_restart_and_is_redacted,
    a_late_or_unknown_response_meets_policy_and_is_not_charged_again,
    what_is_not_a_plain_json_reply_is_scanned_skipped_or_blocked,
);

async fn the_hook_is_advertised_only_when_it_is_on() {
    let mut rig = Rig::start("{}", "").await;
    for bindings in [1, 2] {
        let gateway = Some(rig.supervisor.metadata());
        let request = talon_proto::MiddlewareDescribeRequest { gateway };
        let manifest = rig.supervisor.client.describe(request).await.unwrap().into_inner();
        assert_eq!(manifest.bindings.len(), bindings);
        // No capture size of the Go Talon's makes a binding smaller than the registration.
        rig.supervisor.describe("").await.unwrap();
        // This fails in the second round, when the hook is on already.
        rig.site.govern_responses(", max_capture_bytes: 1024").ok();
        rig.restart().await;
    }
}

async fn a_response_settles_its_request_across_a_restart_and_is_redacted() {
    let mut rig = hooked(REDACT, "").await;
    let mutations = format!("{:?}", rig.evaluate(&ask("hi")).await.header_mutations);
    assert_says(mutations, r#"name: "accept-encoding", value: "identity""#);
    let before = rig.spent().await;
    let asked = rig.allowed(&ask("hi").header("x-talon-session-id", "s")).await;
    drop(rig.take_server());
    rig.resume();
    assert_eq!(
        rig.respond(&asked, (200, &[JSON]), &saying("ana@example.org")).await,
        saying("[EMAIL]")
    );
    let record = rig.last_record().await;
    assert_eq!(
        (&record["invocation_type"], charged(&record)),
        (&json!("gateway_response"), ("reported", COST))
    );
    let runtime = &record["enforcement"]["runtime"];
    assert_eq!(runtime["request_id"], asked.context.unwrap().request_id);
    assert!((rig.spent().await - before - COST).abs() < 1e-12);
    assert_eq!(rig.admin("GET /v1/sessions/s").await["total_tokens"], 90);
}

async fn a_late_or_unknown_response_meets_policy_and_is_not_charged_again() {
    let rig = hooked(REDACT, ", settlement_timeout: 1ms").await;
    let late = rig.allowed(&ask("hi")).await;
    let record = rig.settlement().await;
    assert_eq!(
        (&record["response"]["ending"], charged(&record).0),
        (&json!("no_response"), "estimated")
    );
    for asked in [late, ask("hi").evaluation()] {
        assert_eq!(
            rig.respond(&asked, (200, &[JSON]), &saying("ana@example.org")).await,
            saying("[EMAIL]")
        );
        assert_says(&rig.last_record().await["gateway_annotations"], "no_open_request");
    }
    assert_eq!(rig.spent().await, charged(&record).1);
    let stranger = hello_from("stranger").evaluation();
    assert_eq!(rig.respond(&stranger, (200, &[JSON]), "{}").await, "workload_identity_unbound");
    let stage = rig.supervisor.begin_response((&stranger, None), 200, []).await.unwrap();
    assert_eq!(stage.delivery.blocked.unwrap(), "workload_identity_required");
}

async fn what_is_not_a_plain_json_reply_is_scanned_skipped_or_blocked() {
    let site = site(REDACT, "");
    site.govern_responses("").unwrap();
    site.edit_config(
        "    request_timeout",
        "    self_destination: {hosts: ['api.openai.com:8080']}\n    request_timeout",
    )
    .unwrap();
    let rig = Rig::on(site).await;
    let gzip = [JSON, ("content-encoding", "gzip")];
    let huge = [JSON, ("content-length", "5000000")];
    let text = "for ana@example.org";
    let unread = "response_not_inspectable";
    let cases: [(_, &[_], _, _); 5] = [
        (500, &[("content-type", "text/html")], text, "for [EMAIL]"),
        (200, &[("content-type", "application/x-new")], text, "for [EMAIL]"),
        (204, &[], "", ""),
        (200, &gzip, text, unread),
        (
            200,
            &huge,
            text,
            if rig.supervisor.hooks == HookVersion::V1 { unread } else { "for [EMAIL]" },
        ),
    ];
    for (status, headers, body, expected) in cases {
        let asked = rig.allowed(&ask("hi").header("x-talon-session-id", "s")).await;
        assert_eq!(rig.respond(&asked, (status, headers), body).await, expected, "{headers:?}");
    }
    let mut own = ask("hi").evaluation();
    own.target.as_mut().unwrap().port = 8080;
    assert_eq!(rig.respond(&own, (200, &[JSON]), text).await, text);
    // The sandbox may have tried again, so Talon does not call the 500 final.
    let session = rig.admin("GET /v1/sessions/s").await;
    assert_eq!(
        (&session["unrecovered_failures"], &session["attention_required"]),
        (&json!(0), &json!(false))
    );

    rig.set_policy("{}", "").await;
    assert_eq!(rig.respond(&rig.allowed(&ask("hi")).await, (200, &gzip), text).await, text);
    assert_eq!(
        rig.last_record().await["classification"]["response_scan"]["incomplete_reason"],
        "compressed"
    );
}
