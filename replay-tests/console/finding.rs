//! Tests the search, the filters and the notices that REST and the command line share with the console.

use serde_json::{Value, json};
use talon_projections::visible;
use talon_standins::{Act, Request, Site};

use super::Visitor;
use crate::actions::{Desk, FINANCE, FORTY};
use crate::audit::denial;
use crate::rig::{Rig, answer, ask, assert_says, hello_from, site, stay_embedded};

/// Adds the agent `b` of the tenant `globex`, which is bound to the sandbox `b`.
fn add_other_tenant(site: &Site) {
    site.agent("b", "  tenant_id: globex").unwrap();
}

fn in_session(sandbox: &str, session: &str) -> Request {
    hello_from(sandbox).header("x-talon-session-id", session)
}

async fn sessions_found(rig: &Rig, key: &str, text: &str) -> Vec<String> {
    let (_, results) = answer(rig.rest("GET /v1/search", key).query(&[("q", text)])).await;
    let sessions = results["sessions"]["items"].as_array().unwrap();
    sessions.iter().map(|session| session["external_session_id"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn old_sessions_and_denials_are_found_behind_many_newer_ones() {
    stay_embedded();
    let site = site("{constraints: {blocked_models: ['gpt-4o*']}}", "");
    add_other_tenant(&site);
    let rig = Rig::on(site).await;
    for session in ["ticket-12", "SUP-48213", "Case48213.b", "ticket-1200"] {
        rig.send(&in_session("a", session)).await;
    }
    for number in 0..30 {
        rig.evaluate(&in_session("b", &format!("ticket-12{number:03}"))).await;
    }
    let lines: Vec<_> = (0..10_100).map(|number| denial("b", number).to_string()).collect();
    rig.site.write("ocsf.log", lines.join("\n")).unwrap();
    assert_says(rig.site.run("audit import-external --file ocsf.log").unwrap(), "10100 denials");

    let admin = rig.admin_key();
    assert_eq!(sessions_found(&rig, &admin, "48213").await, ["SUP-48213", "Case48213.b"]);
    assert_eq!(sessions_found(&rig, &admin, "sup-482").await, ["SUP-48213"]);
    assert_eq!(sessions_found(&rig, &admin, "Ticket-12").await[0], "ticket-12");
    let denials = rig.admin("GET /v1/evidence?violations_only=true&agent_id=a").await;
    assert_eq!(denials.as_array().unwrap().len(), 4);
    let page = Visitor::with(&rig, &admin)
        .await
        .page("/evidence?violations_only=true&tenant_id=default")
        .await;
    assert_eq!(page.matches("data-status=\"denied\"").count(), 4);
}

#[tokio::test]
async fn no_page_and_no_search_tells_of_another_tenant() {
    let site = site("{}", "");
    add_other_tenant(&site);
    let rig = Rig::on(site).await;
    rig.site.run("agents keys add b --holder gia@globex.example").unwrap();
    rig.send(&in_session("b", "shared")).await;
    rig.send(&in_session("b", "theirs")).await;
    rig.send(&in_session("a", "shared")).await;
    let reader = rig.site.run("read-key add --name board --tenant default").unwrap();
    let reader = reader.trim();

    for (list, count) in [
        ("sessions?agent_id=b", 0),
        ("evidence?agent_id=b", 0),
        ("evidence?session_id=theirs", 0),
        ("evidence?session_id=shared", 1),
    ] {
        let response = rig.rest(&format!("GET /v1/{list}&limit=1"), reader).send().await.unwrap();
        assert_eq!(response.headers().get("link"), None, "{list}");
        assert_eq!(response.json::<Vec<Value>>().await.unwrap().len(), count, "{list}");
    }
    let search = async |key: &str, text: &str| {
        answer(rig.rest(&format!("GET /v1/search?q={text}"), key)).await.1
    };
    let nothing = search(reader, "no-such-thing").await;
    for text in ["theirs", "gia", "GIA@globex.example"] {
        assert_eq!(search(reader, text).await, nothing, "{text}");
        assert_ne!(search(&rig.admin_key(), text).await, nothing, "{text}");
    }

    rig.site.run("audit erase --person gia@globex.example").unwrap();
    assert_eq!(search(&rig.admin_key(), "gia").await, nothing);
}

#[tokio::test]
async fn an_unbound_sandbox_is_listed_until_it_is_bound() {
    let rig = Rig::start("{}", "").await;
    rig.send(&hello_from("stray-7")).await;
    let admin = Visitor::with(&rig, &rig.admin_key()).await;
    assert_says(admin.page("").await, "<code>stray-7</code>");
    let reader = rig.site.run("read-key add --name board --tenant default").unwrap();
    assert!(!Visitor::with(&rig, reader.trim()).await.page("").await.contains("stray-7"));
    rig.site.run("agents bind a stray-7").unwrap();
    assert!(!admin.page("").await.contains("Unbound sandboxes"));
}

#[tokio::test]
async fn a_late_decision_is_told_which_case_it_is() {
    let desk = Desk::open(FINANCE).await;
    let [ana, ben] = ["ana", "ben"].map(|name| desk.approver(name, "finance"));
    let approval = desk.request("op-1").await;
    desk.decide(&ana, &approval, "approve").await;
    for (key, decision, message) in [
        (&ana, "approve", "you already approved this"),
        (&ana, "reject", "your rejection was not recorded: you approved it first"),
        (&ben, "approve", "your approval was not recorded: ana approved it first"),
        (&ben, "reject", "your rejection was not recorded: ana approved it first"),
    ] {
        let request = desk.rest(&format!("POST /v1/approvals/{approval}/decisions"), key);
        let (status, body) =
            answer(request.json(&json!({"decision": decision, "reason": "late"}))).await;
        assert_eq!(
            (status, body["error"]["code"].as_str()),
            (409, Some("approval_already_decided"))
        );
        assert_eq!(body["error"]["message"], message);
    }

    desk.attempt_with_unknown_outcome("op-1").await;
    desk.reconcile(&ana, "op-1", "succeeded").await;
    let late = desk
        .run_as(&ben, "operations reconcile op-1 --outcome failed --reason late --attempt none");
    assert_says(late.stderr, "ana reconciled it first, as succeeded");
}

#[tokio::test]
async fn the_command_line_shows_what_became_of_data_in_an_actions_result_and_of_a_call() {
    let desk = Desk::open("").await;
    desk.payments.script().push_back(Act::Reply(201, "Sent to ana@example.org".into()));
    desk.establish("SUP-7", FORTY).await;
    assert_eq!(desk.claim("SUP-7").await, "200 succeeded");
    let csv = desk.site.run("audit export --data-kind email --handling redacted").unwrap();
    assert_eq!(csv.lines().count(), 2);
    assert_says(csv, "email,email in the result redacted,");
    assert_says(desk.site.run("search sup").unwrap(), "SUP-7");

    desk.set_rules("{constraints: {blocked_models: ['gpt-4o*']}}", "").await;
    desk.send(&ask("hello")).await;
    let id = desk.last_record().await["id"].take();
    let call = desk.site.run(&format!("session show sess_{}", id.as_str().unwrap())).unwrap();
    assert_says(call, "blocked_models");
    assert_says(desk.site.run("agents show a").unwrap(), "1 refusal: model not allowed");
}

#[test]
fn only_what_can_deceive_is_spelled_out() {
    let ordinary = [
        "राम कुमार",
        "ক্ষ্ম",
        "ශ්\u{200d}රී",
        "می\u{200c}خواهم",
        "مُحَمَّد",
        "שָׁלוֹם",
        "น้ำ",
        "Vie\u{323}\u{302}t",
        "❤\u{fe0f}",
        "👩\u{200d}👩\u{200d}👧",
        "🏳\u{fe0f}\u{200d}🌈",
        "👍🏽",
        "1\u{fe0f}\u{20e3}",
        "山田\u{3000}太郎",
    ];
    for text in ordinary {
        assert_eq!(visible(text), text);
    }
    for (text, shown) in [
        ("pay\u{200d}pal", "pay\\u{200d}pal"),
        ("1\u{fe0f}0", "1\\u{fe0f}0"),
        ("1\u{301}", "1\\u{301}"),
        ("no\u{336}", "no\\u{336}"),
        ("a\u{34f}b", "a\\u{34f}b"),
        ("\u{301}a", "\\u{301}a"),
        ("❤\u{fe0f}\u{fe0f}", "❤\u{fe0f}\\u{fe0f}"),
        ("❤\u{e0100}", "❤\\u{e0100}"),
        ("र\u{200c}\u{200c}म", "र\\u{200c}\\u{200c}म"),
        ("a\u{301}\u{301}\u{301}\u{301}\u{301}", "a\u{301}\u{301}\u{301}\u{301}\\u{301}"),
        ("1\u{a0}000", "1\\u{a0}000"),
    ] {
        assert_eq!(visible(text), shown);
    }
}
