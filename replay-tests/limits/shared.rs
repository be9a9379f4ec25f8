//! Tests the caps on teams, tenants, key holders and the whole organization.

use serde_json::{Value, json};
use talon_proto::Decision;
use talon_standins::Destination;
use tokio::task::JoinSet;

use super::company::*;
use crate::rig::*;

const POLICY: &str = "gateway.organization_policy";

/// Returns the scope and the percentage of each threshold that this key can read, the oldest first.
async fn thresholds_seen_by(rig: &Rig, key: &str) -> Vec<String> {
    let (_, records) = answer(rig.rest("GET /v1/evidence?limit=500", key)).await;
    let records = records.as_array().unwrap().iter().rev();
    let announced = records.filter(|record| record["invocation_type"] == "budget_threshold");
    announced.map(|record| record["change"]["subject"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_team_cap_added_late_counts_what_was_spent_and_holds_under_parallel_calls() {
    let receiver = Destination::start().await.unwrap();
    let site = site("{}", "");
    let hook = format!("webhooks: [{{url: '{}', secret_name: hook}}]\ngateway:\n", receiver.url);
    site.edit_config("gateway:\n", &hook).unwrap();
    site.run("secrets set hook whsec_c2lnbmluZyBrZXk=").unwrap();
    let mut rig = company_on(site).await;
    assert_eq!(rig.send(&from_sandbox("a", 250)).await, ALLOWED);
    assert_eq!(rig.send(&from_sandbox("c", 500)).await, ALLOWED);
    rig.set_baseline("{teams: {DEV: {monthly_cost: 1}}}").await;

    let mut calls = JoinSet::new();
    for agent in ["a", "b"].repeat(30) {
        let supervisor = rig.supervisor.clone();
        let token = rig.site.gateway.token(agent);
        let request = from_sandbox(agent, 200).evaluation();
        calls.spawn(async move { supervisor.evaluate(request, Some(&token)).await.unwrap() });
    }
    let results = calls.join_all().await;
    assert_eq!(results.iter().filter(|result| result.decision() == Decision::Allow).count(), 3);
    assert_eq!(
        thresholds_seen_by(&rig, &rig.reader_of("acme")).await,
        ["80% of the monthly cap of team dev", "first denial by the monthly cap of team dev"]
    );
    receiver.has_received(2).await;
    let notice: Value = serde_json::from_slice(&receiver.received()[0].body).unwrap();
    let told = ["scope", "scope_id", "spent", "limit"].map(|field| &notice["data"][field]);
    assert_eq!(json!(told), json!(["team", "dev", 0.85, 1.0]));

    drop(rig.take_server());
    rig.resume();
    assert_eq!(rig.send(&from_sandbox("b", 151)).await, "budget_exceeded");
    let record = rig.last_record().await;
    let explained = &record["explanations"][0];
    assert_says(&explained["reason"], "team dev has spent 0.85 USD of its monthly cap of 1.00");
    assert_eq!(explained["policy_ref"], format!("{POLICY}.teams.dev.monthly_cost"));
    assert_eq!(record["cost_budget"]["scope"], "team");
    assert_eq!(rig.send(&from_sandbox("b", 150)).await, ALLOWED, "a cap may be reached exactly");
    assert_eq!(rig.send(&from_sandbox("c", 500)).await, ALLOWED, "another team is not bound");

    let shown = rig.site.run("agents show b --effective").unwrap();
    for part in
        ["$1.00 of $1.00 monthly for team dev", "team_monthly_budget_low", "team_monthly_cost"]
    {
        assert_says(&shown, part);
    }
    let metrics = rig.rest("GET /metrics", &rig.admin_key()).send().await.unwrap();
    let gauge = r#"shared_budget_used_ratio{scope="team",scope_id="dev",period="monthly"} 1.0"#;
    assert_says(metrics.text().await.unwrap(), gauge);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_call_is_settled_in_the_team_and_the_currency_that_it_was_allowed_in() {
    let rig = company("{teams: {dev: {daily_cost: 1}, ops: {daily_cost: 1}}}").await;
    let key = rig.key_for("a", "alice").await;
    let spent_by_team_of = async |agent: &str| {
        rig.admin(&format!("GET /v1/agents/{agent}")).await["shared_budgets"][0]["spent"].take()
    };
    let events = rig.provider.will_stream();
    events.send("data: {\"choices\":[{\"delta\":{\"content\":\"Hi. \"}}]}\n\n".into()).unwrap();
    let slow_call = tokio::spawn(told(rig.relayed(&key, 900)));
    eventually(async || rig.provider.count() == 1).await;
    eventually(async || spent_by_team_of("b").await == 0.9).await;
    assert_eq!(rig.send(&from_sandbox("b", 200)).await, "budget_exceeded");

    place(&rig.site, "a", "acme", "ops");
    rig.reload().await;
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 1, "completion_tokens": 300 } });
    events.send(format!("data: {usage}\n\ndata: [DONE]\n\n")).unwrap();
    drop(events);
    assert_eq!(slow_call.await.unwrap(), "200");
    eventually(async || spent_by_team_of("b").await == 0.3).await;
    assert_eq!(spent_by_team_of("a").await, 0.0);

    let prices = rig.site.read("pricing/models.yaml").unwrap();
    rig.site.write("pricing/models.yaml", format!("currency: EUR\n{prices}")).unwrap();
    rig.reload().await;
    assert_eq!(spent_by_team_of("b").await, 0.0);
    assert_says(told(rig.relayed(&key, 1001)).await, "0.00 EUR of its daily cap");
}

#[tokio::test]
async fn a_holders_cap_spans_their_keys_agents_and_runs() {
    let rig =
        company("{per_holder: {daily_cost: 0.1}, teams: {ops: {per_holder: {daily_cost: 0.16}}}}");
    let rig = rig.await;
    let mut keys = Vec::new();
    for (agent, holder) in [("a", "Alice Ng"), ("b", "alice ng"), ("c", "Alice Ng"), ("a", "Bob")] {
        keys.push(rig.key_for(agent, holder).await);
    }
    let [alice_a, alice_b, alice_c, bob] = &keys[..] else { unreachable!() };
    for key in [alice_a, alice_b, bob] {
        assert_eq!(told(rig.relayed(key, 40)).await, "200");
    }
    let refusal = told(rig.relayed(alice_a, 40)).await;
    assert_says(&refusal, "403 budget_exceeded key holder per_");
    assert_says(&refusal, &format!("raise {POLICY}.per_holder.daily_cost"));
    assert_eq!(rig.send(&from_sandbox("a", 400)).await, ALLOWED, "a sandbox has no holder");

    for _ in 0..2 {
        assert_eq!(told(rig.relayed(alice_c, 40)).await, "200");
    }
    assert_says(told(rig.relayed(alice_c, 1)).await, "teams.ops.per_holder.daily_cost");
    let shown = rig.site.run("agents show c").unwrap();
    assert_says(&shown, "$0.16 of $0.16 daily for holder Alice Ng");
    assert_says(&shown, "holder_daily_budget_low");

    // The two caps take turns, and neither announces again what it has announced.
    assert_says(told(rig.relayed(alice_a, 1)).await, "403");
    let announced = thresholds_seen_by(&rig, &rig.admin_key()).await;
    for key in [alice_c, alice_a] {
        assert_says(told(rig.relayed(key, 1)).await, "403");
    }
    assert_eq!(thresholds_seen_by(&rig, &rig.admin_key()).await, announced);

    let task = json!({ "prompt": "Hello", "provider": "relay", "model": "m" });
    let (_, run) = answer(rig.rest("POST /v1/runs", alice_b).json(&task)).await;
    let show_run = format!("GET /v1/runs/{}", run["id"].as_str().unwrap());
    eventually(async || rig.admin(&show_run).await["status"] == "failed").await;
    assert_says(&rig.admin(&show_run).await["reason"], "per_holder.daily_cost");
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn one_tenant_is_not_told_what_another_has_spent_of_a_shared_cap() {
    let rig = company("{total: {daily_cost: 1}, tenants: {acme: {daily_cost: 0.5}}}").await;
    assert_eq!(rig.send(&from_sandbox("a", 437)).await, ALLOWED);
    assert_says(rig.evaluate(&from_sandbox("c", 100)).await.reason, "tenant acme has spent 0.437");
    assert_eq!(rig.send(&from_sandbox("z", 400)).await, ALLOWED);
    let refusal = rig.evaluate(&from_sandbox("z", 200)).await.reason;
    assert_says(&refusal, "the organization has too little left of its daily cap of 1.00 USD");
    assert_says(&refusal, &format!("{POLICY}.total.daily_cost"));

    let zenith = rig.reader_of("zenith");
    for page in ["evidence", "agents", "agents/z", "costs?group_by=team,tenant"] {
        let (status, seen) = answer(rig.rest(&format!("GET /v1/{page}"), &zenith)).await;
        let seen = seen.to_string();
        assert_eq!(status, 200);
        for others in [":0.837", ":0.437", " 0.837", "acme", "budget_low"] {
            assert!(!seen.contains(others), "{page} shows {others}: {seen}");
        }
    }
    assert_eq!(thresholds_seen_by(&rig, &zenith).await, [""; 0]);
    let announced = thresholds_seen_by(&rig, &rig.admin_key()).await;
    assert_says(announced.join("; "), "80% of the daily cap of the organization");
    assert_eq!(rig.admin("GET /v1/agents/z").await["shared_budgets"][0]["spent"], 0.837);
}

#[tokio::test]
async fn a_draft_with_shared_limits_is_tried_on_the_past() {
    let rig = company("{}").await;
    for agent in ["a", "b", "c", "z"] {
        assert_eq!(rig.send(&from_sandbox(agent, 400)).await, ALLOWED);
    }
    let key = rig.key_for("c", "alice").await;
    for _ in 0..2 {
        assert_eq!(told(rig.relayed(&key, 40)).await, "200");
    }
    let draft = empty_site().configured("{}").unwrap();
    found_company(&draft, &rig.provider);
    let words = format!("replay what-if --config {}", draft.path("talon.config.yaml").display());
    let cases = [
        ("{teams: {dev: {daily_cost: 0.8}}}", ""),
        ("{teams: {dev: {daily_cost: 0.7}}}", "b budget_exceeded"),
        ("{total: {monthly_cost: 1.5}}", "z budget_exceeded"),
        ("{per_holder: {daily_cost: 0.05}}", "c budget_exceeded"),
        ("{tenants: {zenith: {tokens_per_min: 300}}}", "z token_limit_exceeded"),
        ("{teams: {dev: {tokens_per_min: 500}}}", "b rate_limited"),
        (
            "{teams: {dev: {daily_cost: 0.7}}, additional_entities: [date_of_birth]}",
            "a new_recognizer; b earlier_calls_undeterminable; c new_recognizer; z new_recognizer",
        ),
    ];
    for (baseline, expected) in cases {
        set_baseline(&draft, baseline);
        let report = rig.site.json(&words).unwrap();
        let mut changes = Vec::new();
        for (agent, found) in report["agents"].as_object().unwrap() {
            for reason in found["reasons"].as_array().unwrap() {
                changes.push(format!("{agent} {}", reason["reason"].as_str().unwrap()));
            }
        }
        assert_eq!(changes.join("; "), expected, "{baseline}");
    }
}

#[test]
fn validate_says_what_a_ceiling_and_a_zero_mean_and_warns_of_limits_that_bind_nothing() {
    let site = embedded_site(
        "{defaults: {monthly_cost: 0}, constraints: {max_monthly_cost: 900}}",
        "metadata: {team: Dev}\npolicies: {cost_limits: {daily: 0}}",
    );
    let said = site.run("validate --strict").unwrap();
    assert_says(&said, "max_monthly_cost: 900.00 is a ceiling for each agent, not a total");
    assert_says(&said, "defaults.monthly_cost: 0 means unset, so the ceiling of 900.00 applies");
    assert_says(&said, "cost_limits.daily: 0 means unset, so the default of 100.00 applies");

    let cases = [
        ("{teams: {devs: {daily_cost: 5}}}", "teams.devs: no agent has this team"),
        ("{tenants: {Default: {daily_cost: 5}}}", "tenants.Default: no agent has exactly this"),
        ("{teams: {dev: {daily_cost: 0}}}", "teams.dev.daily_cost: 0 means unset"),
        ("{teams: {dev: {}, DEV: {}}}", "another letter case"),
        ("{teams: {' ': {daily_cost: 5}}}", "a team's name has 1 to 128 bytes"),
        ("{teams: {dev: {daily_costs: 5}}}", "daily_cost"),
        ("{per_holder: {monthly_cost: -1}}", "per_holder.monthly_cost"),
    ];
    for (baseline, expected) in cases {
        set_baseline(&site, baseline);
        assert_says(failure(&site, "validate --strict"), expected);
    }
}
