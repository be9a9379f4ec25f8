//! Tests the binding of sandboxes by their label.

use super::*;

#[tokio::test]
async fn a_labelled_sandbox_is_bound_from_its_creation_to_its_deletion() {
    let (mut rig, gateway) = intercepting("").await;
    let by_subject = gateway.create(&ana(), labelled("a")).await.unwrap().unwrap();
    let by_role =
        gateway.create(&Principal::user("bo", "ops, dev"), labelled("a")).await.unwrap().unwrap();
    let unlabelled = gateway.create(&ana(), json!({ "name": "plain" })).await.unwrap().unwrap();
    gateway.delete(&ana(), &by_role).await.unwrap();

    rig.restart().await;
    assert_eq!(rig.send(&hello_from(&by_subject)).await, ALLOWED);
    assert_eq!(rig.last_record().await["workload_identity"]["binding"], "sandbox_label");
    for sandbox in [&by_role, &unlabelled] {
        assert_eq!(rig.send(&hello_from(sandbox)).await, "workload_identity_unbound");
    }
    let told = |record: &Value| {
        json!([
            record["policy_decision"]["action"],
            record["agent_id"],
            record["interception"]["claim_right"]
        ])
    };
    let records: Vec<_> =
        evidence(&rig.site, "--type gateway_interception").iter().map(told).collect();
    let expected = json!([
        ["allow", "a", "subject"],
        ["sandbox_bound", "a", "subject"],
        ["allow", "a", "role"],
        ["sandbox_bound", "a", "role"],
        ["allow", "", null],
        ["allow", "", null],
        ["sandbox_unbound", "a", null],
    ]);
    assert_eq!(json!(records), expected);
    rig.assert_holds_none_of(&["subject-of-ana"]);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn only_a_listed_and_authenticated_caller_may_claim_an_agent() {
    let (rig, gateway) = intercepting("").await;
    let posing_as = |kind, provider| {
        Principal::of(&[
            ("kind", kind),
            ("provider", provider),
            ("subject", "subject-of-ana"),
            ("roles", "dev"),
        ])
    };
    let cases = [
        (Principal::user("bo", "developer,Dev"), "a"),
        (Principal::user("dev", "subject-of-ana"), "a"),
        (ana(), "b"),
        (ana(), "no-such-agent"),
        (ana(), "ana@example.org"),
        (ana(), ""),
        (posing_as("anonymous", ""), "a"),
        (posing_as("user", "local_dev"), "a"),
        (posing_as("sandbox", ""), "a"),
        (Principal::user("", "dev"), "a"),
        (Principal::of(&[]), "a"),
    ];
    for (index, (principal, agent)) in cases.iter().enumerate() {
        let refused = gateway.create(principal, labelled(agent)).await.unwrap();
        assert_eq!(code(&refused), "agent_claim_not_allowed", "{principal:?}");
        assert_eq!(refused.unwrap_err().status, "PERMISSION_DENIED");
        // The notice is checked by itself, as if the gateway had not asked before.
        let sandbox = format!("s{index}");
        gateway
            .notify("CreateSandbox", principal, GatewayApi::created(&sandbox, &labelled(agent)))
            .await
            .unwrap();
        assert_eq!(
            rig.last_record().await["policy_decision"]["reason_code"],
            "agent_claim_not_allowed"
        );
        assert_eq!(rig.send(&hello_from(&sandbox)).await, "workload_identity_unbound");
    }
    rig.assert_holds_none_of(&["example.org", "no-such-agent"]);

    let request = gateway.propose("CreateSandbox", &ana(), labelled("a")).await.unwrap().unwrap();
    rig.set_policy("{}", "").await;
    gateway.notify("CreateSandbox", &ana(), GatewayApi::created("late", &request)).await.unwrap();
    assert_eq!(rig.send(&hello_from("late")).await, "workload_identity_unbound");
}

#[tokio::test]
async fn no_label_overrides_a_binding_or_brings_one_back() {
    let (rig, gateway) = intercepting("").await;
    for words in ["bind b by-command", "bind b former", "unbind b former"] {
        rig.site.run(&format!("agents {words}")).unwrap();
    }
    for (sandbox, agent) in [("b", "b"), ("by-command", "b"), ("former", "")] {
        gateway
            .notify("CreateSandbox", &ana(), GatewayApi::created(sandbox, &labelled("a")))
            .await
            .unwrap();
        assert_eq!(
            rig.last_record().await["policy_decision"]["reason_code"],
            "sandbox_already_bound"
        );
        rig.send(&hello_from(sandbox)).await;
        assert_eq!(rig.last_record().await["agent_id"], agent);
    }
    // A file's binding outlasts the sandbox, and a command's does not.
    for (sandbox, answer) in [("b", ALLOWED), ("by-command", "workload_identity_unbound")] {
        gateway.delete(&ana(), sandbox).await.unwrap();
        assert_eq!(rig.send(&hello_from(sandbox)).await, answer);
    }
}

#[tokio::test]
async fn a_missed_notice_leaves_the_sandbox_denied_and_is_reported_until_it_is_bound() {
    let (rig, gateway) = intercepting("").await;
    let unnamed = json!({ "labels": { "talon-agent": "a" } });
    for request in [labelled("a"), unnamed] {
        gateway.create(&ana(), request).await.unwrap().unwrap();
    }
    let lost = json!({ "name": "lost-job", "labels": { "talon-agent": "a" } });
    gateway.propose("CreateSandbox", &ana(), lost).await.unwrap().unwrap();
    assert_eq!(rig.send(&hello_from("lost")).await, "workload_identity_unbound");

    let agent = async || rig.admin("GET /v1/agents/a").await;
    eventually(async || agent().await["attention"] == json!(["missed_creation_notice"])).await;
    let words = "so they are denied: lost-job. If one exists";
    assert_says(rig.site.try_run("doctor").unwrap().stdout, words);
    assert_says(crate::console::fleet_page(&rig).await, words);

    rig.site.run("agents bind a lost").unwrap();
    assert_eq!(rig.send(&hello_from("lost")).await, ALLOWED);
    assert_eq!(agent().await["attention"], json!([]));
}
