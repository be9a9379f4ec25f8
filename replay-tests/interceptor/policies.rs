//! Tests that no call puts a policy in force that goes around Talon. The kinds of gap are tested beside
//! the code that finds them.

use super::*;

const BYPASS: &str = "policy_bypasses_talon";

fn rule(host: &str) -> Value {
    json!({ "name": "r", "endpoints": [{ "host": host, "port": 443 }] })
}

fn without_talon(host: &str) -> Value {
    json!({ "version": 1, "networkPolicies": { "r": rule(host) } })
}

fn with_talon(host: &str) -> Value {
    let mut policy = without_talon(host);
    let endpoints = json!({ "include": ["api.openai.com", "api.anthropic.com"] });
    policy["networkMiddlewares"] =
        json!({ "t": { "middleware": "talon", "endpoints": endpoints } });
    policy
}

/// Each call that carries a whole policy.
fn setting(policy: &Value) -> [(&'static str, Value); 3] {
    [
        ("CreateSandbox", json!({ "name": "job", "spec": { "policy": policy } })),
        ("UpdateConfig", json!({ "sandbox": "job", "policy": policy })),
        ("UpdateConfig", json!({ "global": true, "policy": policy })),
    ]
}

/// Each call that carries a single rule.
fn adding(rule: &Value) -> [(&'static str, Value); 5] {
    [
        (
            "UpdateConfig",
            json!({ "sandbox": "job", "mergeOperations": [{ "addRule": { "rule": rule } }] }),
        ),
        (
            "SubmitPolicyAnalysis",
            json!({ "name": "job", "proposedChunks": [{ "proposedRule": rule }] }),
        ),
        ("EditDraftChunk", json!({ "sandbox": "job", "proposedRule": rule })),
        ("ImportProviderProfiles", json!({ "profiles": [{ "profile": rule }] })),
        ("UpdateProviderProfiles", json!({ "profile": { "profile": rule } })),
    ]
}

#[tokio::test]
async fn a_policy_or_a_rule_that_goes_around_talon_is_refused_and_recorded() {
    let (rig, gateway) = intercepting("").await;
    let cedar = json!({ "cedarPolicy": { "source": "" } });
    let mut cases = Vec::new();
    cases.extend(setting(&with_talon("api.openai.com")).map(|call| (call, ALLOWED)));
    cases.extend(adding(&rule("api.openai.com")).map(|call| (call, ALLOWED)));
    cases.push((
        ("UpdateConfig", json!({ "settingKey": "ocsf_json_enabled", "global": true })),
        ALLOWED,
    ));
    for policy in [without_talon("pypi.org"), json!({}), cedar, with_talon("203.0.113.9")] {
        cases.extend(setting(&policy).map(|call| (call, BYPASS)));
    }
    cases.extend(adding(&rule("203.0.113.9")).map(|call| (call, BYPASS)));
    cases.push((("UpdateConfig", json!({ "settingKey": "policy", "global": true })), BYPASS));

    let calls = cases.len();
    for ((method, request), expected) in cases {
        let answer = gateway.propose(method, &ana(), request.clone()).await.unwrap();
        assert_eq!(code(&answer), expected, "{method} {request}");
        let record = rig.last_record().await;
        assert_eq!(record["policy_decision"]["allowed"], expected == ALLOWED);
        match answer {
            Ok(passed_on) => assert_eq!(passed_on, request),
            Err(refused) => {
                assert_eq!(refused.status, "FAILED_PRECONDITION");
                assert_says(refused.reason, record["id"].as_str().unwrap());
            }
        }
    }
    assert_eq!(evidence(&rig.site, "--type gateway_interception").len(), calls);
    rig.assert_holds_none_of(&["203.0.113.9", "pypi.org"]);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_refusal_names_what_to_mend_and_stays_text() {
    let (_rig, gateway) = intercepting("").await;
    let request = json!({ "sandbox": "job", "policy": without_talon("\u{1b}[2J.1") });
    let reason =
        gateway.propose("UpdateConfig", &ana(), request).await.unwrap().unwrap_err().reason;
    assert_says(&reason, "selects api.anthropic.com, api.openai.com");
    assert_says(&reason, r"look at \u{1b}[2J.1");
}

#[tokio::test]
async fn the_operator_can_have_the_entry_added_instead() {
    let (rig, gateway) = intercepting(", on_bypass: amend").await;
    let supervisor = Principal::of(&[("kind", "sandbox"), ("sandbox_id", "s")]);
    for (method, request) in setting(&without_talon("api.openai.com")) {
        let amended = gateway.propose(method, &supervisor, request).await.unwrap().unwrap();
        let policy = amended.pointer("/spec/policy").unwrap_or(&amended["policy"]);
        let entry = json!({
            "middleware": "talon", "onError": "fail_closed", "order": 10,
            "endpoints": { "include": ["api.anthropic.com", "api.openai.com"] },
        });
        assert_eq!(policy["networkMiddlewares"], json!({ "talon-governance": entry }));
        // A supervisor sends its policy again, and that must change nothing.
        assert_eq!(
            gateway.propose(method, &supervisor, amended.clone()).await.unwrap().unwrap(),
            amended
        );
    }
    let amendments = evidence(&rig.site, "--type gateway_interception").into_iter();
    assert_eq!(
        amendments.filter(|record| record["policy_decision"]["action"] == "policy_amended").count(),
        3
    );

    let no_policy = json!({ "name": "job", "spec": {} });
    assert_eq!(
        gateway.propose("CreateSandbox", &ana(), no_policy.clone()).await.unwrap().unwrap(),
        no_policy
    );
    for (method, request) in setting(&without_talon("203.0.113.9")) {
        assert_eq!(code(&gateway.propose(method, &ana(), request).await.unwrap()), BYPASS);
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn the_global_policy_is_removed_only_with_the_operators_consent() {
    let (rig, gateway) = intercepting("").await;
    let removal = json!({ "global": true, "deleteSetting": true, "settingKey": " policy " });
    let refused = gateway.propose("UpdateConfig", &ana(), removal.clone()).await.unwrap();
    assert_eq!(code(&refused), "global_policy_removal_not_allowed");
    rig.site
        .edit_config("interceptor: {", "interceptor: {allow_global_policy_removal: true, ")
        .unwrap();
    rig.reload().await;
    assert_eq!(code(&gateway.propose("UpdateConfig", &ana(), removal).await.unwrap()), ALLOWED);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with OpenShell's SDK; .ci/run runs it"]
async fn sdk_lane_openshells_own_messages_are_read_and_an_amendment_is_one_of_them() {
    let (rig, gateway) = intercepting(", on_bypass: amend").await;
    let file = rig.site.path("calls.json").display().to_string();
    run_python("test_openshell.WriteCalls", &[("CALLS_FILE", &file)]).await;
    let mut calls: Vec<Value> =
        serde_json::from_str(&rig.site.read("calls.json").unwrap()).unwrap();
    for call in &mut calls {
        let method = call["method"].as_str().unwrap().to_owned();
        if call["is_response"] == true {
            gateway.notify(&method, &ana(), call["payload"].clone()).await.unwrap();
            call["answer"] = rig.send(&hello_from("made-by-the-sdk")).await.into();
        } else {
            let answer = gateway.propose(&method, &ana(), call["payload"].clone()).await.unwrap();
            call["answer"] = code(&answer).into();
            call["passed_on"] = answer.unwrap_or_default();
        }
    }
    rig.site.write("calls.json", json!(calls).to_string()).unwrap();
    run_python("test_openshell.CheckAnswers", &[("CALLS_FILE", &file)]).await;
}

#[test]
fn an_alias_that_could_match_no_host_fails_the_load() {
    for alias in ["relay.example.com:443", "https://relay.example.com", "*.example.com"] {
        let site = site("{}", "");
        site.add_to_openshell(&format!("interceptor: {{enabled: true, aliases: ['{alias}']}}"))
            .unwrap();
        assert_says(failure(&site, "validate"), "with no port and no `*`");
    }
}
