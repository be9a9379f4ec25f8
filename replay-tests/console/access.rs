//! Tests who may see and do what in the console.

use talon_standins::Destination;

use super::{Visitor, header, review_of};
use crate::actions::{Desk, FINANCE, KEY};
use crate::rig::{ALLOWED, Rig, ask, assert_says};

const APPROVE: &[(&str, &str)] = &[("decision", "approve")];

#[tokio::test]
async fn a_webhooks_link_leads_through_sign_in_and_decides_nothing() {
    let (site, payments) = Desk::site(FINANCE).await;
    let receiver = Destination::start().await.unwrap();
    let more = format!(
        "public_url: https://Talon.example.com/\nwebhooks: [{{url: '{}', secret_name: a-talon-key}}]\ngateway:\n",
        receiver.url
    );
    site.edit_config("gateway:\n", &more).unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments };
    let lead = desk.approver("lead", "finance");
    let stranger = Visitor::at(&desk);
    let page = review_of(&desk, &desk.request("op-1").await).await;
    receiver.has_received(1).await;
    let told: serde_json::Value = serde_json::from_slice(&receiver.received()[0].body).unwrap();
    assert_eq!(told["data"]["url"], format!("https://talon.example.com/console{page}"));

    let next = format!("/console{page}");
    assert_eq!(
        header(&stranger.get(&page).await, "location"),
        format!("/console/sign-in?next={}", next.replace('/', "%2F"))
    );
    for (next, led_to) in [
        (&*next, &*next),
        ("//example.com/console/", "/console/reviews"),
        ("/console/\r\nx: y", "/console/reviews"),
    ] {
        let response =
            stranger.form("/sign-in", &[("key", &lead), ("next", next)]).send().await.unwrap();
        assert_eq!(header(&response, "location"), led_to);
        assert_says(header(&response, "set-cookie"), "HttpOnly; SameSite=Lax");
        assert!(!header(&response, "set-cookie").contains(&lead[lead.len() - 32..]));
    }
    let lead = Visitor::with(&desk, &lead).await;
    assert_eq!(lead.get(&format!("{page}/decision?decision=approve")).await.status(), 405);
    lead.page(&format!("{page}?decision=approve")).await;
    assert_eq!(desk.claim("op-1").await, "409 approval_pending");
}

#[tokio::test]
async fn each_key_sees_and_does_only_what_it_may_over_rest() {
    let desk = Desk::open(FINANCE).await;
    let page = review_of(&desk, &desk.request("op-1").await).await;
    let reader = desk.site.run("read-key add --name board").unwrap();
    let keys = [
        (reader.trim().into(), false, 403),
        (desk.approver("guest", "sales"), false, 401),
        (desk.admin_key(), true, 403),
        (desk.approver("lead", "finance"), true, 303),
    ];
    let foreign = Visitor::with(&desk, &desk.approver("other", "finance --tenant elsewhere")).await;
    for path in [&*page, "/sessions/flow", "/agents/a"] {
        assert_eq!(foreign.get(path).await.status(), 404, "{path}");
    }
    for path in ["", "/sessions", "/reviews", "/evidence", "/evidence/export?format=ndjson"] {
        let text = foreign.page(path).await;
        assert!(
            !["op-1", ">flow<", "agents/a", "The latest checkpoint"]
                .iter()
                .any(|part| text.contains(part)),
            "{path}"
        );
    }
    assert_eq!(foreign.submit(&format!("{page}/decision"), APPROVE).await, 404);

    for (key, sees_values, decides) in keys {
        let visitor = Visitor::with(&desk, &key).await;
        assert_eq!(visitor.page(&page).await.contains(">A-1<"), sees_values);
        assert_eq!(visitor.page("/reviews").await.contains(">A-1<"), sees_values);
        assert_eq!(visitor.submit(&format!("{page}/decision"), APPROVE).await, decides);
        if key != desk.admin_key() {
            assert_eq!(visitor.submit("/agents/a/disable", &[]).await, 403);
        }
    }
    desk.attempt_with_unknown_outcome("op-1").await;
    let admin = Visitor::with(&desk, &desk.admin_key()).await;
    let second = desk.approver("second", "finance");
    let path = format!("{page}/reconciliation");
    let settled = [("outcome", "succeeded"), ("reason", "It is in the ledger")];
    assert_eq!(admin.submit(&path, &settled).await, 403);
    assert_eq!(Visitor::with(&desk, &second).await.submit(&path, &settled).await, 303);
    assert_eq!(desk.claim("op-1").await, "409 operation_already_succeeded");

    for (switch, expected) in [("disable", "agent_disabled"), ("enable", ALLOWED)] {
        assert_eq!(admin.submit(&format!("/agents/a/{switch}"), &[]).await, 303);
        assert_eq!(desk.send(&ask("hello")).await, expected);
    }
    for key in [KEY, "guess", ""] {
        assert_eq!(admin.form("/sign-in", &[("key", key)]).send().await.unwrap().status(), 401);
    }
}

#[tokio::test]
async fn a_form_needs_its_token_and_its_site_and_a_cookie_dies_with_its_credential() {
    crate::rig::stay_embedded();
    let mut desk = Desk::open(FINANCE).await;
    let key = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    let path = review_of(&desk, &approval).await + "/decision";
    let lead = Visitor::with(&desk, &key).await;
    let again = Visitor::with(&desk, &key).await;
    let own = lead.token().await;
    let anothers = again.token().await;
    for (token, name, value) in [
        ("", "accept", "*/*"),
        (&anothers, "accept", "*/*"),
        (&own, "origin", "https://example.com"),
        (&own, "sec-fetch-site", "same-site"),
    ] {
        let request = lead.form(&path, &[APPROVE[0], ("csrf", token)]).header(name, value);
        assert_eq!(request.send().await.unwrap().status(), 403, "{name}");
    }
    assert_eq!(lead.submit(&path, &[("decision", "reject"), ("reason", " ")]).await, 422);
    assert_eq!(desk.claim("op-1").await, "409 approval_pending");
    let rest = talon_standins::http().get(format!("{}/v1/operations", lead.origin));
    assert_eq!(rest.header("cookie", &lead.cookie).send().await.unwrap().status(), 401);

    let forged = Visitor {
        cookie: format!("talon_console=admin.{}", lead.cookie.split_once('.').unwrap().1),
        ..Visitor::at(&desk)
    };
    assert_eq!(forged.get("").await.status(), 303);
    assert_eq!(again.submit("/sign-out", &[]).await, 303);
    assert_eq!(again.get("").await.status(), 303);

    let admin = Visitor::with(&desk, &desk.admin_key()).await;
    desk.site.write("data/keys/admin.key", "a-new-admin-key-for-this-test").unwrap();
    desk.restart().await;
    let [lead, admin] =
        [lead, admin].map(|visitor| Visitor { cookie: visitor.cookie, ..Visitor::at(&desk) });
    assert_eq!(admin.get("").await.status(), 303);
    let feed = lead.get("/live").await;
    desk.site.run("approver revoke lead").unwrap();
    assert_eq!(lead.get("").await.status(), 303);
    desk.request("op-2").await;
    assert!(feed.text().await.unwrap().contains("changed"), "and then it ends");
}

#[tokio::test]
async fn an_old_form_does_not_reconcile_a_later_attempt() {
    let desk = Desk::open("").await;
    let lead = Visitor::with(&desk, &desk.approver("lead", "finance")).await;
    desk.establish("op-1", crate::actions::FORTY).await;
    let page = review_of(&desk, "op-1").await;
    desk.attempt_with_unknown_outcome("op-1").await;
    let shown = lead.page(&page).await;
    let attempt_id = super::between(&shown, "name=\"attempt_id\" value=\"", "\"");
    let form = [("outcome", "failed"), ("reason", "Not in the ledger"), ("attempt_id", attempt_id)];
    assert_eq!(lead.submit(&format!("{page}/reconciliation"), &form).await, 303);
    desk.attempt_with_unknown_outcome("op-1").await;
    assert_eq!(lead.submit(&format!("{page}/reconciliation"), &form).await, 409);
    assert_eq!(desk.claim("op-1").await, "409 operation_outcome_unknown");
}
