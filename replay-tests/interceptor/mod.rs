//! Tests the gateway interceptor.

mod labels;
mod policies;

use serde_json::{Value, json};
use talon_standins::{GatewayApi, Principal, Refused};

use crate::rig::*;

/// The rest of the file of the agent `a`.
const CLAIMABLE: &str = "    claimable_by: {subjects: [subject-of-ana], roles: [dev]}";

/// Serves with the interceptor on. `more` is further keys of its block, each after a comma.
async fn intercepting(more: &str) -> (Rig, GatewayApi) {
    let site = site("{}", CLAIMABLE);
    site.agent("b", "").unwrap();
    site.add_to_openshell(&format!("interceptor: {{enabled: true{more}}}")).unwrap();
    let rig = Rig::on(site).await;
    let gateway = GatewayApi::start(&rig.supervisor, &rig.site.gateway).await.unwrap();
    (rig, gateway)
}

fn ana() -> Principal {
    Principal::user("subject-of-ana", "")
}

fn labelled(agent: &str) -> Value {
    json!({ "name": "job", "labels": { "talon-agent": agent } })
}

/// The reason code in a refusal, or `allowed`.
fn code<T>(answer: &Result<T, Refused>) -> &str {
    let Err(refused) = answer else { return ALLOWED };
    refused.reason.trim_start_matches("Talon: ").split([' ', ':']).next().unwrap()
}

#[tokio::test]
async fn only_the_gateways_own_token_for_the_interceptor_is_taken() {
    let (rig, mut gateway) = intercepting("").await;
    let issuer = &rig.site.gateway;
    let claim =
        |key: &'static str, value: Value| Some(issuer.own_token_with(|claims| claims[key] = value));
    let cases = [
        (None, "missing"),
        (Some(issuer.token("a")), "audience_mismatch"),
        (claim("aud", talon_standins::Gateway::AUDIENCE.into()), "audience_mismatch"),
        (claim("caller_kind", "supervisor".into()), "caller_kind"),
        (claim("sub", "someone".into()), "claims_invalid"),
        (claim("iss", "openshell-gateway:other".into()), "issuer_mismatch"),
        (claim("exp", 1.into()), "expired"),
        (Some(talon_standins::Gateway::new("key-1").own_token()), "signature_invalid"),
    ];
    // This makes Talon remember the supervisor's token.
    assert_eq!(rig.send(&ask("hi")).await, ALLOWED);
    for (token, failure) in cases {
        gateway.token = token;
        assert_eq!(
            code(&gateway.create(&ana(), labelled("a")).await.unwrap()),
            "workload_identity_required"
        );
        assert_says(rig.last_record().await, &format!("workload_identity_{failure}"));
        let notice = GatewayApi::created("stolen", &labelled("a"));
        gateway.notify("CreateSandbox", &ana(), notice).await.unwrap_err();
    }
    assert_eq!(rig.send(&hello_from("stolen")).await, "workload_identity_unbound");
    assert_eq!(
        rig.send_with(&ask("hi"), Some(&issuer.own_token())).await,
        "workload_identity_required"
    );
}

#[tokio::test]
async fn a_starting_gateway_is_refused_for_a_wrong_token_but_not_for_a_key_that_talon_lacks() {
    let (rig, _) = intercepting("").await;
    let wrong = rig.site.gateway.own_token_with(|claims| claims["aud"] = "urn:other".into());
    assert_says(
        GatewayApi::start_with(&rig.supervisor, wrong).await.err().unwrap(),
        "interceptor.audience",
    );
    GatewayApi::start(&rig.supervisor, &talon_standins::Gateway::new("a-new-key")).await.unwrap();

    let off = Rig::start("{}", "").await;
    assert_says(
        GatewayApi::start(&off.supervisor, &off.site.gateway).await.err().unwrap(),
        "interceptor is off",
    );
}
