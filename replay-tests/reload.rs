//! Tests changes to the files, broken ones included.

use serde_json::json;
use tokio::task::JoinSet;

use crate::rig::*;

const ONLY_O3: &str = "policies: {models: {allowed: [o3]}}";

fn reloads(rig: &Rig) -> Vec<String> {
    let records = evidence(&rig.site, "--type config_reload");
    records
        .iter()
        .map(|record| record["policy_decision"]["action"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn an_edit_takes_effect_by_itself_as_one_generation() {
    let mut rig = Rig::start("{}", "").await;
    rig.site.agent("a", ONLY_O3).unwrap();
    eventually(async || rig.send(&ask("hello")).await == "model_not_allowed").await;
    rig.site.agent("a", &format!("{ONLY_O3}\n# only a comment")).unwrap();
    rig.reload().await;
    rig.restart().await;
    assert_eq!(reloads(&rig), ["config_activated"; 2]);
}

#[tokio::test]
async fn a_broken_edit_leaves_the_last_good_policy_across_a_restart() {
    let exempt = "{defaults: {pii_action: block}, pii_allow: {values: [desk@example.org]}}";
    let mut rig = Rig::start(exempt, "  use_case: {owners: {risk: risk@example.net}}").await;
    let good = rig.site.read("talon.config.yaml").unwrap();
    rig.site.write("talon.config.yaml", format!("{good}signing_kye: [typed-secret\n")).unwrap();
    for _ in 0..2 {
        assert_says(rig.admin("POST /v1/config/reload").await, "talon.config.yaml");
        assert_eq!(rig.send(&ask("desk@example.org")).await, ALLOWED);
        assert_eq!(rig.send(&ask("ana@example.org")).await, "pii_policy_violation");
        assert_says(failure(&rig.site, "doctor"), "talon.config.yaml:");
        assert_says(rig.site.run("agents").unwrap(), "last good policy");
        assert_says(rig.site.run("agents show a").unwrap(), "risk@example.net");
        rig.restart().await;
    }
    rig.site.run("agents disable a").unwrap();
    assert_eq!(rig.send(&ask("hello")).await, "agent_disabled");

    rig.site.write("talon.config.yaml", good).unwrap();
    rig.reload().await;
    assert_eq!(reloads(&rig), ["config_activated", "config_rejected", "config_activated"]);
    rig.site.run("doctor").unwrap();
    rig.assert_holds_none_of(&["typed-secret", "desk@example.org", "risk@example.net"]);
}

#[test]
fn with_no_good_policy_a_server_does_not_start_and_makes_no_key() {
    let site = site("{defaults: {pii_acton: block}}", "");
    assert_says(
        failure(&site, "serve --port 0"),
        "talon.config.yaml:7: gateway.organization_policy.defaults.pii_acton",
    );
    assert!(!site.path("data").exists());
}

#[tokio::test]
async fn a_command_overrides_the_file_until_the_file_agrees() {
    let mut rig = Rig::start("{}", "").await;
    let steps = [
        (Some("disable"), "", "agent_disabled"),
        (None, "  description: edited", "agent_disabled"),
        (Some("enable"), "", ALLOWED),
        (None, "  enabled: false", "agent_disabled"),
        (Some("enable"), "  enabled: false", ALLOWED),
        (None, "", ALLOWED),
        (None, "  enabled: false", "agent_disabled"),
    ];
    for (command, file, expected) in steps {
        rig.set_policy("{}", file).await;
        command.map(|command| rig.site.run(&format!("agents {command} a")).unwrap());
        assert_eq!(rig.send(&ask("hello")).await, expected, "{command:?} {file}");
    }
    rig.stop().await;
    assert_eq!(rig.site.json("agents enable a").unwrap(), json!({"changed": true}));
    rig.resume();
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
}

#[tokio::test]
async fn a_request_is_inspected_under_the_generation_that_decides_it() {
    let finder = "policies: {data_classification: {custom_recognizers: [{name: T, supported_entity: T, patterns: [{regex: 'T-[0-9]+'}]}]}}";
    let rig = Rig::start(REDACT, "").await;
    let mut callers = JoinSet::new();
    let (stop, stopped) = tokio::sync::watch::channel(());
    for _ in 0..8 {
        let supervisor = rig.supervisor.clone();
        let token = rig.site.gateway.token("a");
        let stopped = stopped.clone();
        callers.spawn(async move {
            while stopped.has_changed().is_ok() {
                let result = supervisor
                    .evaluate(ask("ticket T-41").evaluation(), Some(&token))
                    .await
                    .unwrap();
                assert_eq!(result.reason_code, "");
            }
        });
    }
    for agent in [finder, "", finder, "", finder, ""] {
        rig.set_policy(REDACT, agent).await;
        assert_eq!(rig.evaluate(&ask("ticket T-41")).await.has_body, agent == finder);
    }
    drop(stop);
    callers.join_all().await;
    let mut finds = true;
    for record in evidence(&rig.site, "") {
        if record["invocation_type"] == "config_reload" {
            finds = !finds;
        } else {
            assert_eq!(record["classification"]["pii_redacted"], finds);
        }
    }
}

#[tokio::test]
async fn a_generation_larger_than_a_record_comes_back_from_the_log() {
    let site = site("{}", "");
    let binding = |n| {
        format!("      - {{runtime: openshell, subject: 'spiffe://openshell/sandbox/job-{n}'}}\n")
    };
    let file = format!(
        "agent:\n  name: many\n  workload_identity:\n    bindings:\n{}",
        (0..4000).map(binding).collect::<String>()
    );
    site.write("agents/many/agent.talon.yaml", file).unwrap();
    let mut rig = Rig::on(site).await;
    assert_eq!(rig.site.run("log tail").unwrap().matches("generation_part").count(), 3);
    rig.stop().await;
    rig.site.write("agents/many/agent.talon.yaml", "agent: [").unwrap();
    rig.resume();
    assert_eq!(rig.send(&hello_from("job-3999")).await, ALLOWED);
}

#[tokio::test]
async fn other_files_on_the_same_data_leave_the_policy_alone() {
    crate::rig::stay_embedded();
    let mut rig = Rig::start("{}", ONLY_O3).await;
    rig.stop().await;
    let elsewhere = empty_site();
    let run = |words| {
        let mut command = elsewhere.command(words);
        talon_standins::Output::of(command.env("TALON_DATA_DIR", rig.site.path("data"))).unwrap()
    };
    assert_says(run("serve --port 0").stderr, "this log's policy is from");
    assert!(run("agents bind a job-1").success);
    elsewhere.write("talon.config.yaml", "gateway: {enabled: false}").unwrap();
    assert!(run("agents bind a job-2").success);
    assert_says(run("agents show a --effective").stdout, "o3");
    rig.resume();
    assert_eq!(rig.send(&hello_from("job-2")).await, "model_not_allowed");
    assert_eq!(reloads(&rig), ["config_activated"]);
}

#[tokio::test]
async fn a_binding_does_not_follow_a_name_into_another_tenant() {
    let rig = Rig::start("{}", "").await;
    rig.site.run("agents bind a job-1").unwrap();
    rig.set_policy("{}", "  tenant_id: other").await;
    assert_eq!(rig.send(&hello_from("job-1")).await, "workload_identity_unbound");
    assert_eq!(rig.admin("GET /v1/agents/a").await["bindings"].as_array().unwrap().len(), 1);
}
