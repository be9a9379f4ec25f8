//! Tests budgets and rate limits.

pub(crate) mod company;
mod reports;
mod shared;
mod tokens;

use serde_json::json;
use talon_proto::Decision;
use talon_standins::{Request, Site};
use tokio::task::JoinSet;

use crate::rig::*;

/// Makes input free and an output token cost a thousandth, so that a call costs its booked output.
fn priced(site: Site) -> Site {
    let prices = "providers: {openai: {models: {m: {input_per_1m: 0, output_per_1m: 1000}}}}";
    site.write("pricing/models.yaml", prices).unwrap();
    site
}

fn capped_at(tokens: u32) -> Request {
    Request::chat("a", json!({"model": "m", "max_tokens": tokens, "messages": []}).to_string())
}

#[tokio::test]
async fn parallel_calls_cannot_overspend() {
    let mut rig = Rig::on(priced(site("{}", "policies: {cost_limits: {daily: 1}}"))).await;
    let mut calls = JoinSet::new();
    for _ in 0..60 {
        let supervisor = rig.supervisor.clone();
        let token = rig.site.gateway.token("a");
        calls.spawn(async move {
            supervisor.evaluate(capped_at(300).evaluation(), Some(&token)).await.unwrap()
        });
    }
    assert_eq!(
        calls.join_all().await.iter().filter(|result| result.decision() == Decision::Allow).count(),
        3
    );
    drop(rig.take_server());
    rig.resume();
    assert_eq!(rig.send(&capped_at(101)).await, "budget_exceeded");
    let budget = rig.last_record().await["cost_budget"].take();
    assert_eq!([&budget["limit"], &budget["spent"], &budget["estimate"]], [1.0, 0.9, 0.101]);
    assert_eq!([&budget["period"], &budget["source"]], ["daily", "agent"]);
    assert_says(&budget["resets_at"], "T00:00:00Z");
    assert_eq!(rig.send(&capped_at(100)).await, ALLOWED, "a cap may be reached exactly");

    assert_eq!(rig.site.json("costs").unwrap()["total_cost"], 1.0);
    let agent = rig.site.json("agents show a").unwrap();
    assert_eq!(
        (&agent["budgets"][0]["spent"], &agent["attention"]),
        (&json!(1.0), &json!(["daily_budget_low", "daily_budget_exhausted", "refused_requests"]))
    );
}

#[tokio::test]
async fn the_booking_is_the_input_and_the_lesser_of_cap_and_assumed_output() {
    let rig = Rig::on(priced(site("{}", ""))).await;
    let booked = async |request: Request| {
        assert_eq!(rig.send(&request).await, ALLOWED);
        rig.last_record().await["execution"].take()
    };
    assert_eq!(booked(capped_at(20)).await["cost"], 0.02);
    assert_eq!(booked(capped_at(32_000)).await["cost"], 0.5);
    assert_eq!(booked(Request::chat("a", r#"{"model":"m","n":3}"#)).await["cost"], 1.5);
    // The estimate is 1,000 input tokens at 0.15 and 500 output tokens at 0.60 for a million.
    assert_eq!(
        booked(Request::chat("a", talon_standins::samples::chat_of_size(4000))).await["cost"],
        0.00045
    );

    let unpriced = booked(Request::chat("a", r#"{"model":"new","max_tokens":10}"#)).await;
    assert_eq!(
        (&unpriced["pricing_basis"], &unpriced["pricing_known"]),
        (&json!("highest_listed"), &json!(false))
    );
    assert!(unpriced["cost"].as_f64().unwrap() > 0.01);
    assert_says(rig.site.run("agents").unwrap(), "unpriced_model");

    rig.set_policy("{defaults: {assumed_output_tokens: 2000}}", "").await;
    assert_eq!(booked(capped_at(32_000)).await["cost"], 2.0);
}

#[tokio::test]
async fn each_cap_names_its_source() {
    let rig = Rig::on(priced(site("{}", ""))).await;
    let in_session = |id| capped_at(400).header("x-talon-session-id", id);
    let bounds = "gateway.organization_policy.constraints";
    let raised = "policies: {cost_limits: {daily: 500, monthly: 500}}";
    let cases = [
        (
            "{defaults: {daily_cost: 0.1}}",
            "",
            capped_at(400),
            "gateway.organization_policy.defaults.daily_cost".into(),
        ),
        (
            "{constraints: {max_monthly_cost: 0.1}}",
            raised,
            capped_at(400),
            format!("{bounds}.max_monthly_cost"),
        ),
        (
            "{constraints: {max_session_cost: 0.1}}",
            "",
            in_session("s"),
            format!("{bounds}.max_session_cost"),
        ),
        (
            "{}",
            "policies: {cost_limits: {per_request: 1}}",
            capped_at(1001),
            "policies.cost_limits.per_request".into(),
        ),
    ];
    for (baseline, agent, request, rule) in cases {
        rig.set_policy(baseline, agent).await;
        assert_says(rig.send(&request).await, "budget_exceeded");
        assert_eq!(rig.last_record().await["explanations"][0]["policy_ref"], rule);
    }

    rig.set_policy("{defaults: {daily_cost: 0.1, session_cost: 0.5}}", raised).await;
    assert_eq!(rig.send(&in_session("s")).await, ALLOWED);
    assert_eq!(rig.send(&in_session("s")).await, "session_budget_exceeded");
    assert_eq!(rig.send(&in_session("t")).await, ALLOWED);
    assert_eq!(rig.send(&capped_at(400)).await, ALLOWED);
}

#[tokio::test]
async fn rate_limits_hold_for_each_agent_and_for_all() {
    let site = site("{}", "");
    site.agent("b", "").unwrap();
    site.edit_config(
        "gateway:\n",
        "gateway:\n  rate_limits: {global_requests_per_min: 2, per_agent_requests_per_min: 1}\n",
    )
    .unwrap();
    site.agent("c", "").unwrap();
    let rig = Rig::on(site).await;
    for (sandbox, expected) in
        [("a", ALLOWED), ("a", "rate_limited"), ("b", ALLOWED), ("c", "rate_limited")]
    {
        assert_eq!(rig.send(&hello_from(sandbox)).await, expected);
    }
    assert_says(rig.last_record().await, "gateway.rate_limits.global_requests_per_min");
}

/// Returns the percentage of each announced threshold, with a mark if it tells of a denial.
fn thresholds(site: &Site) -> Vec<String> {
    let records = evidence(site, "");
    let announced = records.iter().filter(|record| record["invocation_type"] == "budget_threshold");
    let describe = |record: &serde_json::Value| {
        let budget = &record["cost_budget"];
        let mark = if budget["denied"] == true { " denied" } else { "" };
        format!("{}{mark}", budget["threshold_pct"])
    };
    announced.map(describe).collect()
}

#[tokio::test]
async fn a_denial_uses_up_no_threshold_and_a_raised_cap_arms_them_again() {
    let daily = |cap: f64| format!("policies: {{cost_limits: {{daily: {cap}}}}}");
    let books_the_cap = "{defaults: {assumed_output_tokens: 128000}}";
    let rig = Rig::on(priced(site(books_the_cap, &daily(1.0)))).await;
    for _ in 0..2 {
        assert_eq!(rig.send(&capped_at(128_000)).await, "budget_exceeded");
    }
    let spend = async |thousandths: &[u32]| {
        for tokens in thousandths {
            assert_eq!(rig.send(&capped_at(*tokens)).await, ALLOWED);
        }
    };
    spend(&[400, 400, 10, 150, 40]).await;
    assert_eq!(rig.send(&capped_at(1)).await, "budget_exceeded");
    assert_eq!(thresholds(&rig.site), ["100 denied", "80", "95", "100"]);

    rig.set_policy(books_the_cap, &daily(2.0)).await;
    spend(&[500, 100, 300]).await;
    assert_eq!(rig.send(&capped_at(500)).await, "budget_exceeded");
    assert_eq!(thresholds(&rig.site)[4..], ["80", "95", "100 denied"]);
}

#[tokio::test]
async fn history_stays_with_the_tenant_that_made_it() {
    let rig = Rig::on(priced(site("{}", ""))).await;
    let move_to = async |tenant: &str| {
        let rest = format!("  tenant_id: {tenant}\npolicies: {{cost_limits: {{daily: 1}}}}");
        rig.set_policy("{}", &rest).await;
    };
    let seen_by = async |tenant: &str| {
        let key = rig.site.run(&format!("read-key add --name {tenant} --tenant {tenant}")).unwrap();
        let agent = answer(rig.rest("GET /v1/agents/a", key.trim())).await.1;
        json!([
            agent["budgets"][0]["spent"],
            agent["activity"]["requests"],
            agent["activity"]["denials"]
        ])
    };
    move_to("old").await;
    for expected in [ALLOWED, ALLOWED, "budget_exceeded"] {
        assert_eq!(rig.send(&capped_at(450)).await, expected);
    }
    move_to("new").await;
    assert_eq!(rig.send(&capped_at(250)).await, ALLOWED);
    assert_eq!(seen_by("new").await.to_string(), "[0.25,1,0]");
    move_to("old").await;
    assert_eq!(rig.send(&capped_at(250)).await, "budget_exceeded");
    assert_eq!(seen_by("old").await.to_string(), "[0.9,4,2]");
    rig.site.run("replay check").unwrap();
}
