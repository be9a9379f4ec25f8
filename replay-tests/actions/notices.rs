//! Tests webhooks and the event feed.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use talon_standins::Act;

use super::*;

#[tokio::test]
async fn webhooks_are_signed_and_arrive_in_order_through_failures_and_a_crash() {
    let receiver = Destination::start().await.unwrap();
    let dead = Destination::start().await.unwrap();
    let (site, payments) = Desk::site(FINANCE).await;
    let hooks = format!(
        "webhooks: [{{url: '{}', secret_name: hook}}, {{name: dead, url: '{}', secret_name: hook}}]",
        receiver.url, dead.url
    );
    site.edit_config("gateway:\n", &format!("{hooks}\ngateway:\n")).unwrap();
    site.run(&format!("secrets set hook whsec_{}", BASE64_STANDARD.encode("the signing key")))
        .unwrap();
    dead.script().extend([Act::Hang, Act::Hang]);
    receiver.script().extend([Act::Reply(500, String::new()), Act::Hang]);
    let mut desk = Desk { rig: Rig::on(site).await, payments };

    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    desk.decide(&lead, &approval, "approve").await;
    desk.attempt_with_unknown_outcome("op-1").await;
    desk.request("op-2").await;
    desk.set_policy("{defaults: {daily_cost: 0.00035}}", "").await;
    assert_eq!(
        [
            desk.send(&ask("hello")).await,
            desk.send(&ask("hello")).await,
            desk.send(&ask("hello")).await
        ],
        [ALLOWED, "budget_exceeded", "budget_exceeded"]
    );
    receiver.has_received(2).await;
    drop(desk.take_server());
    desk.resume();
    receiver.has_received(9).await;

    let received = receiver.received();
    let mut told = Vec::new();
    for request in &received {
        let id = request.header("webhook-id");
        let time = request.header("webhook-timestamp");
        let body = str::from_utf8(&request.body).unwrap();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"the signing key")
            .unwrap()
            .chain_update(format!("{id}.{time}.{body}"));
        assert_eq!(
            request.header("webhook-signature"),
            format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
        );
        assert!(!body.contains("A-1") && !body.contains("ledger"));
        let body: Value = serde_json::from_str(body).unwrap();
        told.push(format!(
            "{} {}",
            body["type"].as_str().unwrap(),
            body["data"]["threshold_pct"].as_u64().unwrap_or(0)
        ));
        let is_a_denial = body["data"]["threshold_pct"] == 100;
        assert_eq!(body["data"]["denied"] == true, is_a_denial);
    }
    assert!(
        received[..3]
            .iter()
            .all(|delivery| delivery.header("webhook-id") == received[0].header("webhook-id"))
    );
    let expected = [
        "approval.requested 0",
        "approval.decided 0",
        "operation.unknown 0",
        "approval.requested 0",
        "approval.invalidated 0",
        "budget.threshold 80",
        "budget.threshold 100",
    ];
    assert_eq!(told[2..], expected);
    eventually(async || desk.admin("GET /v1/webhooks").await[1]["backlog"] == 0).await;
    assert_eq!(desk.admin("GET /v1/webhooks").await[0]["backlog"], 7);
}

/// Reads the next events, and returns their ids and names.
async fn next(feed: &mut reqwest::Response, count: usize) -> Vec<(String, String)> {
    let mut text = String::new();
    while text.matches("\ndata: ").count() < count || !text.ends_with("\n\n") {
        text.push_str(str::from_utf8(&feed.chunk().await.unwrap().unwrap()).unwrap());
    }
    let field =
        |name| text.lines().filter_map(move |line| line.strip_prefix(name)).map(String::from);
    field("id: ").zip(field("event: ")).collect()
}

#[tokio::test]
async fn the_feed_resumes_keeps_to_its_scope_and_ends_with_its_credential() {
    let mut desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let mut feed = desk.rest("GET /v1/events", &lead).send().await.unwrap();
    desk.send(&hello_from("unbound")).await;
    desk.request("op-1").await;
    let first = next(&mut feed, 2).await;
    assert_eq!([&first[0].1, &first[1].1], ["operation_established", "approval_requested"]);
    desk.restart().await;
    desk.agent("POST op-1/cancel").await;

    let mut feed = desk
        .rest("GET /v1/events", &lead)
        .header("last-event-id", &first[0].0)
        .send()
        .await
        .unwrap();
    let resumed = next(&mut feed, 2).await;
    assert_eq!((&resumed[0], &*resumed[1].1), (&first[1], "approval_cancelled"));
    desk.site.run("approver revoke lead").unwrap();
    desk.request("op-2").await;
    assert_eq!(feed.text().await.unwrap(), "");
}
