//! Tests what the console's pages say.

use serde_json::json;

use super::{Visitor, between, header, review_of};
use crate::actions::{Desk, FINANCE};
use crate::rig::{ALLOWED, Rig, ask, assert_says, evidence};

#[tokio::test]
async fn what_an_agent_wrote_stays_text_and_what_is_hidden_is_spelled_out() {
    let desk = Desk::open(FINANCE).await;
    let arguments =
        json!({ "order": "<img src=x onerror=alert(1)>\u{202e}1-A\u{200b}\u{e0041}", "eur": 40 });
    let (_, established) = desk.establish("op-1", &arguments.to_string()).await;
    let page = review_of(&desk, established["operation"]["approval"]["id"].as_str().unwrap()).await;
    let lead = Visitor::with(&desk, &desk.approver("lead", "finance")).await;
    for path in ["/reviews", &page] {
        let text = lead.page(path).await;
        for part in ["&lt;img src=x", "U+202E", "U+200B", "U+E0041"] {
            assert_says(&text, part);
        }
        assert!(
            !text.contains("<img src=x") && !text.contains(['\u{202e}', '\u{200b}', '\u{e0041}'])
        );
    }
    assert_eq!(
        lead.submit(
            &format!("{page}/decision"),
            &[("decision", "reject"), ("reason", "</small><script>")]
        )
        .await,
        303
    );
    assert_says(lead.page(&page).await, "&lt;/small&gt;&lt;script&gt;");
    for path in [
        "/sessions?q=%22%3E%3Cscript%3E",
        "/evidence?agent_id=%3Cscript%3E",
        "/agents/%3Cscript%3E",
        "/sign-in?next=%22%3E%3Cscript%3E",
        "/%3Cscript%3E",
    ] {
        let response = lead.get(path).await;
        assert_says(
            header(&response, "content-security-policy"),
            "default-src 'none'; script-src 'self'",
        );
        let is_a_page = header(&response, "content-type").starts_with("text/html");
        assert!(is_a_page && !response.text().await.unwrap().contains("<script>"), "{path}");
    }
}

#[tokio::test]
async fn the_fleet_sessions_and_evidence_say_what_the_projection_does() {
    let desk = Desk::open(FINANCE).await;
    let admin = Visitor::with(&desk, &desk.admin_key()).await;
    for (path, next) in [
        ("", "No call has succeeded yet"),
        ("/sessions", "X-Talon-Session-ID"),
        ("/reviews", "Nothing is waiting"),
    ] {
        assert_says(admin.page(path).await, next);
    }
    desk.send(&ask("write to ana@example.org").header("x-talon-session-id", "mail-run")).await;
    desk.request("op-1").await;
    desk.set_rules("{constraints: {blocked_models: ['gpt-4o*']}}", FINANCE).await;
    desk.send(&ask("hello").header("x-talon-session-id", "mail-run")).await;

    let fleet = admin.page("").await;
    assert_says(&fleet, "1 approval waiting");
    assert_eq!(
        ["Requests", "Denials"].map(|label| between(
            &fleet,
            &format!("<span>{label}</span><strong>"),
            "<"
        )),
        ["2", "1"]
    );
    assert_says(admin.page("/agents/a").await, "gpt-4o*");
    for (query, found) in [
        ("q=mail", [true, false]),
        ("q=RUN", [true, false]),
        ("q=refund", [false, true]),
        ("attention=true", [false, true]),
        ("status=completed", [false; 2]),
        ("q=&agent_id=a&status=", [true; 2]),
    ] {
        let text = admin.page(&format!("/sessions?{query}")).await;
        assert_eq!([">mail-run<", ">flow<"].map(|link| text.contains(link)), found, "{query}");
    }
    let first = admin.page("/sessions/mail-run?event=1").await;
    let last = admin.page("/sessions/mail-run").await;
    assert_eq!(
        [&first, &last].map(|page| ["redacted", "denied"]
            .map(|status| page.contains(&format!("data-status=\"{status}\"")))),
        [[true, false], [true, true]]
    );

    let denial = desk.last_record().await;
    let record = admin.page(&format!("/evidence/{}", denial["id"].as_str().unwrap())).await;
    for part in ["model_not_allowed", "blocked_models", "did not see it enforced"] {
        assert_says(&record, part);
    }
    assert_says(
        admin.page("/evidence").await,
        desk.site.run("log checkpoint").unwrap().lines().nth(2).unwrap(),
    );
    let exported = admin.page("/evidence/export?format=ndjson&session_id=mail-run&from=").await;
    assert_eq!(exported, desk.site.run("audit export --format ndjson --session mail-run").unwrap());
}

#[tokio::test]
async fn a_long_sessions_past_is_the_same_from_its_snapshots_as_from_a_replay() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    for number in 0..260 {
        desk.send(&ask("hello").header("x-talon-session-id", "flow")).await;
        if number == 140 {
            desk.decide(&lead, &approval, "approve").await;
            desk.request("op-2").await;
        }
    }
    let records = evidence(&desk.site, "--session flow");
    for ordinal in [1, 127, 128, 129, 145, 256, records.len()] {
        let place = &records[ordinal - 1]["log"]["sequence"];
        let served = desk.admin(&format!("GET /v1/sessions/flow?as_of={place}")).await;
        assert_eq!(served["events"], ordinal);
        let replayed = desk.site.json(&format!("replay session flow --until {place}")).unwrap();
        assert_eq!(served, replayed, "after event {ordinal}");
    }
}

#[tokio::test]
async fn broken_files_need_attention() {
    let rig = Rig::start("{}", "").await;
    rig.site.agent("a", "policies: [").unwrap();
    rig.admin("POST /v1/config/reload").await;
    assert_says(
        Visitor::with(&rig, &rig.admin_key()).await.page("").await,
        "the last good policy stays in force",
    );
}

#[tokio::test]
async fn a_search_finds_a_session_by_an_id_that_has_a_stand_in() {
    let rig = Rig::start("{}", "").await;
    assert_eq!(rig.send(&ask("hello").header("x-talon-session-id", "user:42")).await, ALLOWED);
    let admin = Visitor::with(&rig, &rig.admin_key()).await;
    assert_says(admin.page("/sessions?q=user:42").await, "id~");
    assert_says(admin.page("/sessions?q=user:43").await, "No session matches");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn the_fleets_counts_follow_the_window() {
    crate::rig::stay_embedded();
    let site = crate::rig::site("{}", "");
    crate::rig::preload(&site, include_str!("earlier_clock.rs"));
    let mut rig = crate::proxy::proxy_on(site, "").await;
    let call = async |rig: &Rig| {
        let request = rig.rest("POST /v1/proxy/openai/v1/chat/completions", crate::proxy::KEY);
        let body = talon_standins::samples::chat("gpt-4o-mini", "hello");
        assert_eq!(request.body(body).send().await.unwrap().status(), 200);
    };
    call(&rig).await;
    call(&rig).await;
    std::fs::remove_file(rig.site.path("shim.so")).unwrap();
    rig.restart().await;
    call(&rig).await;

    let admin = Visitor::with(&rig, &rig.admin_key()).await;
    for (window, requests) in [("5m", "1"), ("1h", "1"), ("24h", "3")] {
        let fleet = admin.page(&format!("?window={window}")).await;
        assert_eq!(between(&fleet, "data-name=\"Requests\">", "<"), requests, "{window}");
    }
}
