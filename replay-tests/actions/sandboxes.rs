//! Tests that a sandbox can use the action routes with no key.

use talon_proto::header_mutation::Operation;
use talon_standins::{Outcome, Request};

use super::*;

const HEADER: &str = "x-talon-workload-assertion";

fn own(path: &str, body: &str) -> Request {
    Request::post("a", "talon.internal", path, body.to_owned())
}

async fn assertion_for(desk: &Desk, request: &Request) -> String {
    let Some(Operation::Write(write)) =
        desk.evaluate(request).await.header_mutations.remove(0).operation
    else {
        panic!()
    };
    write.value
}

#[tokio::test]
async fn an_assertion_opens_one_agent_route_for_one_body_and_no_reviewers_route() {
    let desk = Desk::open(FINANCE).await;
    let settings = "    self_destination: {hosts: ['talon.internal:443'], assertion_ttl: 60s}\n    request_timeout";
    desk.site.edit_config("    request_timeout", settings).unwrap();
    desk.reload().await;
    let through = async |request: Request| {
        let token = desk.site.gateway.token(&request.sandbox);
        match desk.supervisor.send_to(&request, Some(&token), &desk.server().rest).await.unwrap() {
            (Outcome::Denied(code), _) => (0, json!({"error": {"code": code}})),
            (_, response) => {
                response
                    .map(|response| async {
                        (response.status().as_u16(), response.json().await.unwrap())
                    })
                    .unwrap()
                    .await
            }
        }
    };
    let body = format!(r#"{{"operation_id":"op-1","action":"refund","arguments":{FORTY}}}"#);
    let establish = own("/v1/action-operations", &body);
    let established = through(establish.clone().header(HEADER, "forged")).await;
    assert_eq!(said(&established), "202 awaiting_approval");
    assert_eq!(
        evidence(&desk.site, "--operation op-1")[0]["action_lifecycle"]["identity_source"],
        "workload_assertion"
    );
    assert_eq!(
        said(&through(Request { sandbox: "unbound".into(), ..establish.clone() }).await),
        "0 workload_identity_unbound"
    );

    let lead = desk.approver("lead", "finance");
    let approval = established.1["operation"]["approval"]["id"].as_str().unwrap();
    let decisions = format!("/v1/approvals/{approval}/decisions");
    let closed = [
        &decisions,
        "/v1/action-operations/op-1/reconciliation",
        "/v1/agents/a/enable",
        "/v1/action-operations/..%2Fx/cancel",
    ];
    for path in closed {
        let request = own(path, r#"{"decision":"approve"}"#)
            .header("authorization", &format!("Bearer {lead}"));
        assert_eq!(said(&through(request).await), "0 route_not_governed");
    }
    assert_eq!(
        said(&through(Request { method: "GET", ..own("/v1/reviews", "") }).await),
        "0 route_not_governed"
    );

    let assertion = assertion_for(&desk, &establish).await;
    let replayed = async |call: &str, body: &str| {
        said(&answer(desk.rest(call, &lead).header(HEADER, &assertion).body(body.to_owned())).await)
    };
    assert_eq!(replayed("POST /v1/action-operations", &body).await, "200 awaiting_approval");
    for (call, body) in [
        ("POST /v1/action-operations", &*body.replace("op-1", "op-2")),
        ("POST /v1/action-operations/op-1/cancel", &body),
        (&format!("POST {decisions}"), r#"{"decision":"approve"}"#),
    ] {
        assert_eq!(replayed(call, body).await, "401 agent_identity_required");
    }
    desk.decide(&lead, approval, "approve").await;
    assert_eq!(
        said(&through(own("/v1/action-operations/op-1/attempts", "")).await),
        "200 succeeded"
    );

    desk.site.edit_config("60s", "1us").unwrap();
    desk.reload().await;
    assert_eq!(said(&through(establish).await), "401 agent_identity_required");
    desk.assert_holds_none_of(&[&assertion]);
}

#[tokio::test]
async fn a_disabled_agents_sandbox_gets_few_records_and_can_still_cancel() {
    let mut desk = Desk::open(FINANCE).await;
    let settings = "    self_destination: {hosts: ['talon.internal:443']}\n    request_timeout";
    desk.site.edit_config("    request_timeout", settings).unwrap();
    desk.reload().await;
    desk.request("open").await;
    desk.site.run("agents disable a").unwrap();
    let post = async |path: &str, body: &str| {
        let assertion = assertion_for(&desk, &own(path, body)).await;
        let request = desk.rest(&format!("POST {path}"), "").header(HEADER, assertion);
        said(&answer(request.body(body.to_owned())).await)
    };
    let body = format!(r#"{{"operation_id":"op-1","action":"refund","arguments":{FORTY}}}"#);
    for _ in 0..150 {
        assert_eq!(post("/v1/action-operations", &body).await, "403 agent_disabled");
    }
    assert_eq!(post("/v1/action-operations/open/cancel", "").await, "200 cancelled");

    let recorded = async || {
        let list = "GET /v1/evidence?invocation_type=workload_assertion&limit=1000";
        desk.admin(list).await.as_array().unwrap().len()
    };
    let while_disabled = recorded().await;
    assert!((100..105).contains(&while_disabled), "{while_disabled}");
    desk.site.run("agents enable a").unwrap();
    assert_eq!(post("/v1/action-operations", &body).await, "202 awaiting_approval");
    assert_eq!(recorded().await, while_disabled + 1);
    desk.stop().await;
    desk.site.run("replay check").unwrap();
}
