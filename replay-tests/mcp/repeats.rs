//! Tests a call that is made again while its operation is open.

use super::*;
use crate::actions::{catalog, said, to};

async fn desk_of(approvals: &str) -> (Desk, ToolServer) {
    let server = ToolServer::start(vec![text_tool("pay", "")]).await.unwrap();
    let desk = serve(site(REDACT, &agent_with(&all_tools_of(&server), "", approvals))).await;
    desk.until_listed("pay").await;
    (desk, server)
}

async fn pay(desk: &Desk, session: &str, text: &str) -> Value {
    desk.call_in(session, "pay", json!({ "text": text })).await
}

#[tokio::test]
async fn a_repeated_call_joins_its_approval_and_acts_once() {
    let (desk, server) = desk_of(&finance_approves("pay")).await;
    let (first, second, third) =
        tokio::join!(pay(&desk, "s", "40"), pay(&desk, "s", "40"), pay(&desk, "s", "40"));
    assert_eq!([approval(&second), approval(&third)], [approval(&first); 2]);
    assert_eq!(sealed(&desk.site, "operations").len(), 1);
    for (session, text) in [("s", "400"), ("other", "40"), ("", "40")] {
        assert_ne!(approval(&pay(&desk, session, text).await), approval(&first));
    }

    desk.decide(&desk.approver("lead", "finance"), approval(&first), "approve").await;
    assert_eq!(text_in(&pay(&desk, "s", "40").await), "closed");
    assert_eq!(told(&desk.finish(&third).await), "succeeded");
    assert_eq!(server.served().calls.len(), 1);
    assert_eq!(told(&pay(&desk, "s", "40").await), "awaiting_approval approval_pending");
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn calls_that_join_an_attempt_in_flight_get_its_reply_and_none_repeats_an_unknown_one() {
    let (desk, server) = desk_of("").await;
    server.hold_answers(true);
    let release = async {
        let is_a_join = |record: &Value| record["action_lifecycle"]["event"] == "operation_joined";
        eventually(async || {
            let records = desk.admin("GET /v1/evidence").await;
            records.as_array().unwrap().iter().filter(|record| is_a_join(record)).count() == 2
        })
        .await;
        server.hold_answers(false);
    };
    let (first, second, third, ()) =
        tokio::join!(pay(&desk, "", "40"), pay(&desk, "", "40"), pay(&desk, "", "40"), release);
    assert_eq!([&first, &second, &third].map(text_in), ["closed"; 3]);
    assert_eq!(server.served().calls.len(), 1);

    server.served().script.push_back(json!({ "error": { "code": -32603, "message": "no" } }));
    for _ in 0..2 {
        assert_eq!(told(&pay(&desk, "", "40").await), "unknown operation_outcome_unknown error");
    }
    assert_eq!(server.served().calls.len(), 2);
}

#[tokio::test]
async fn an_id_that_has_joined_names_that_operation_for_good() {
    let desk = Desk::open("").await;
    desk.set_policy(REDACT, &(catalog(&to(&desk.payments), FINANCE) + "\n      repeats: join"))
        .await;
    let approval = desk.request("first").await;
    let (status, joined) = desk.establish("second", FORTY).await;
    assert_eq!(
        (status, &joined["created"], &joined["operation"]["operation_id"]),
        (200, &json!(false), &json!("first"))
    );
    desk.decide(&desk.approver("lead", "finance"), &approval, "approve").await;
    assert_eq!(desk.claim("second").await, "200 succeeded");

    assert_eq!(said(&desk.establish("second", FORTY).await), "200 succeeded");
    assert_eq!(
        said(&desk.establish("second", r#"{"order":"A-1","eur":41}"#).await),
        "409 operation_conflict"
    );
    assert_eq!(desk.claim("first").await, "409 operation_already_succeeded");
    assert_eq!(desk.payments.count(), 1);
    assert_eq!(desk.site.json("operations show second").unwrap()["operation_id"], "first");
    desk.site.run("replay check").unwrap();
    desk.site.run("audit export --format signed-json --output signed.json").unwrap();
    desk.site.run("audit verify --file signed.json").unwrap();
}

#[tokio::test]
async fn without_joining_each_reviewer_is_told_of_the_identical_operation() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let first = desk.request("first").await;
    let second = desk.request("second").await;
    desk.establish("other", r#"{"order":"A-1","eur":41}"#).await;
    let shown = |approval: &str| desk.run_as(&lead, &format!("approvals show {approval}")).stdout;
    assert_says(shown(&first), "An identical operation exists: second (awaiting_approval)");
    assert_eq!(desk.run_as(&lead, "approvals list").stdout.matches("An identical").count(), 2);

    desk.decide(&lead, &first, "approve").await;
    desk.claim("first").await;
    assert_says(shown(&second), "An identical operation exists: first (succeeded)");
    desk.decide(&lead, &second, "reject").await;
    assert!(!shown(&first).contains("An identical"));

    for number in 0..20 {
        desk.request(&format!("withdrawn-{number}")).await;
        desk.agent(&format!("POST withdrawn-{number}/cancel")).await;
    }
    assert_says(
        shown(&desk.request("last").await),
        "An identical operation exists: first (succeeded)",
    );
}
