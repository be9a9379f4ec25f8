//! Tests Slack's format, and what a webhook does when its receiver asks it to wait or is gone.

use super::*;
use crate::actions::{Desk, FINANCE};
use crate::console::fleet_page;

async fn desk_with(keys: &str, secrets: &[(&str, &str)]) -> Desk {
    let (site, payments) = Desk::site(FINANCE).await;
    configure(&site, keys);
    for (name, value) in secrets {
        site.run(&format!("secrets set {name} {value}")).unwrap();
    }
    Desk { rig: Rig::on(site).await, payments }
}

#[tokio::test]
async fn slack_is_told_what_waits_and_a_410_pauses_it_until_it_is_resumed() {
    let slack = Destination::start().await.unwrap();
    let keys = "public_url: https://talon.example.com
webhooks: [{name: chat, format: slack, url_secret_name: slack-url}]";
    let mut desk =
        desk_with(keys, &[("slack-url", &format!("{}/T0/token-in-path", slack.url))]).await;
    slack.script().push_back(status(410));
    let approval = desk.request("www.evil.example").await;
    eventually(async || desk.webhook("chat").await["paused"] == true).await;
    assert_says(desk.site.run("doctor").unwrap(), "chat is paused (it answered 410 Gone)");

    desk.restart().await;
    let lead = desk.approver("@channel", "finance");
    desk.decide(&lead, &approval, "approve").await;
    assert_says(fleet_page(&desk).await, "talon webhooks resume chat");
    assert_says(desk.scrape().await, "talon_webhook_paused{name=\"chat\"} 1");
    assert_eq!((&desk.webhook("chat").await["backlog"], slack.count()), (&json!(2), 1));
    assert_says(failure(&desk.site, "webhooks resume chatt"), "no webhook or exporter is named");
    assert_eq!(desk.site.run("webhooks resume chat").unwrap(), "chat is resumed.\n");
    desk.has_caught_up("chat").await;

    let received = slack.received();
    let [refused, waits, decided] = &received[..] else { panic!("{received:?}") };
    assert_eq!((&refused.body, waits.uri.path()), (&waits.body, "/in/T0/token-in-path"));
    let link = format!("https://talon.example.com/console/reviews/op_{}", &approval[4..]);
    let expected = [
        (waits, "waits for 1 approver in finance", "www.evil.example"),
        (decided, "was approved", "@channel"),
    ];
    for (request, news, theirs) in expected {
        let mut message: Value = serde_json::from_slice(&request.body).unwrap();
        assert_eq!(message["text"], format!("refund by agent a {news} {link}"));
        assert_eq!(message["blocks"][2]["text"]["text"], format!("<{link}|Open in Talon>"));
        assert!(!message.to_string().contains("A-1") && !message.to_string().contains("ledger"));
        // What a caller or a person has chosen is in plain text, and nowhere else.
        let fields = message["blocks"][1]["fields"].take();
        assert!(fields.as_array().unwrap().iter().all(|field| field["type"] == "plain_text"));
        assert_says(fields, theirs);
        assert!(!message.to_string().contains(theirs));
    }
    let switches = evidence(&desk.site, "--type webhook_state");
    let switches: Vec<_> = switches
        .iter()
        .map(|record| [&record["policy_decision"]["action"], &record["changed_by"]])
        .collect();
    assert_eq!(
        json!(switches),
        json!([["webhook_paused", "talon"], ["webhook_resumed", "admin_key"]])
    );
    assert!(!desk.admin("GET /v1/webhooks").await.to_string().contains("token-in-path"));
    desk.assert_holds_none_of(&["token-in-path"]);
}

#[tokio::test]
async fn slack_is_told_why_a_cap_denies_a_call_before_anything_is_spent() {
    let slack = Destination::start().await.unwrap();
    let site = site("{total: {daily_cost: 0.000001}}", "");
    configure(&site, &format!("webhooks: [{{format: slack, url: '{}'}}]", slack.url));
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&ask("hello")).await, "budget_exceeded");
    eventually(async || slack.count() == 1).await;

    let message: Value = serde_json::from_slice(&slack.received()[0].body).unwrap();
    assert_eq!(message["text"], "The daily budget of the organization has denied a call");
    let fields = &message["blocks"][1]["fields"];
    assert_eq!(fields[0]["text"], "Spent: 0.00 of 0.000001 USD");
    assert_says(&fields[1]["text"], "does not cover the estimates");
}

#[tokio::test]
async fn a_receiver_that_asks_for_a_wait_is_left_alone_until_the_operator_steps_in() {
    let waits = [("seconds", "3000"), ("date", "Fri, 31 Dec 2100 23:59:59 GMT"), ("none", "soon")];
    let mut keys = "webhooks:".to_owned();
    let mut receivers = Vec::new();
    for (name, wait) in waits {
        let receiver = Destination::start().await.unwrap();
        receiver.script().push_back(Act::Raw(429, vec![("retry-after", wait)], Vec::new()));
        keys += &format!("\n  - {{name: {name}, url: '{}', secret_name: hook}}", receiver.url);
        receivers.push(receiver);
    }
    let [seconds, date, with_no_advice] = &receivers[..] else { unreachable!() };
    with_no_advice.script().push_back(status(503));
    let desk = desk_with(&keys, &[("hook", "plain-words")]).await;
    desk.request("op-1").await;
    // Left to themselves, the others would have been tried as often as this one.
    with_no_advice.has_received(3).await;
    assert_eq!([seconds.count(), date.count()], [1, 1]);
    desk.admin("POST /v1/webhooks/date/pause").await;
    desk.admin("POST /v1/webhooks/date/resume").await;
    date.has_received(2).await;

    let warning = "official Standard Webhooks libraries";
    assert_says(desk.site.run("doctor").unwrap(), warning);
    desk.site.run("secrets set hook whsec_dW5wYWRkZWQ").unwrap();
    let report = desk.site.run("doctor").unwrap();
    assert!(!report.contains(warning) && !report.contains("base64"), "{report}");
}

#[test]
fn a_mistake_in_a_webhook_or_an_exporter_is_named() {
    let site = embedded_site("{}", "");
    let config = site.read("talon.config.yaml").unwrap();
    let exporter = "exporters: [{name: default, format: ndjson, url_secret_name: u";
    let cases = [
        ("webhooks: [{url: 'https://a.test'}]".into(), "secret_name is missing"),
        ("webhooks: [{format: slack}]".into(), "either url or url_secret_name"),
        (format!("{exporter}, url: 'https://a.test'}}]"), "either url or url_secret_name"),
        (format!("{exporter}, batch_records: 0}}]"), "expected 1 to 10000"),
        (format!("{exporter}, secret_headers: {{Content-Type: t}}}}]"), "cannot be changed"),
        (
            format!("{exporter}}}]\nwebhooks: [{{format: slack, url_secret_name: u}}]"),
            "has this name",
        ),
        ("exporters: [{name: e, format: otlp_logs, url: 'http://a.test'}]".into(), "allow_http"),
    ];
    for (keys, message) in cases {
        site.write("talon.config.yaml", format!("{keys}\n{config}")).unwrap();
        assert_says(failure(&site, "validate"), message);
    }
}
