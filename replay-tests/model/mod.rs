//! The official SDKs against a real model server, through the proxy and through the middleware.
//!
//! replay-tests/python/test_model.py checks what the SDKs get. The tests here check what the model
//! server got, and what Talon recorded and charged.

mod lane;
mod runs;
mod server;
mod usage;

use lane::{EMAIL, Lane, Route};
use usage::ServerUsage;

use crate::proxy::charged;
use crate::rig::{assert_says, use_hooks_v2};

const PSEUDONYMS: &str =
    "{defaults: {pii_action: redact, pseudonyms: true}, constraints: {blocked_models: [o3]}}";
/// This policy lets the address reach the model, so that the model can write it.
const REDACT_REPLIES: &str = "{defaults: {pii_action: warn, response_pii_action: redact}}";

/// Runs a class of tests whose every prompt holds the address, which the server must never see.
async fn run_with_pseudonyms(lane: &Lane, class: &str) {
    let earlier_calls = lane.recorder.calls().len();
    lane.run_sdk_tests(class).await;

    let calls = lane.recorder.calls();
    assert!(calls.len() > earlier_calls, "{class} made no call");
    for call in &calls[earlier_calls..] {
        let request = &call.request;
        let body = str::from_utf8(&request.body).unwrap();
        assert_says(body, "[EMAIL_");
        let received = format!("{} {:?} {body}", request.uri, request.headers);
        assert!(!received.contains(EMAIL), "the model server saw the address: {received}");
    }
    lane.rig.assert_holds_none_of(&[EMAIL]);
}

/// The call of a blocked model must not reach the server.
async fn run_refusals(lane: &Lane) {
    let earlier_calls = lane.recorder.calls().len();
    lane.run_sdk_tests("Refusals").await;
    assert_eq!(lane.recorder.calls().len(), earlier_calls);
}

/// A call that the server itself refuses must cost nothing.
async fn run_prompt_too_long(lane: &Lane) {
    lane.run_sdk_tests("PromptTooLong").await;
    let settlements = lane.settlements().await;
    assert_eq!(charged(settlements.last().unwrap()), ("released", 0.0));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server, a model and the official SDKs; .ci/run runs it"]
async fn model_lane_the_proxy_restores_pseudonyms_and_charges_the_servers_usage() {
    check_pseudonyms_and_usage(Route::Proxy).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server, a model and the official SDKs; .ci/run runs it"]
async fn model_lane_hooks_v2_restore_pseudonyms_and_charge_the_servers_usage() {
    use_hooks_v2();
    check_pseudonyms_and_usage(Route::Sandbox).await;
}

async fn check_pseudonyms_and_usage(route: Route) {
    let lane = Lane::start(route, PSEUDONYMS).await;
    lane.run_sdk_tests("PlainCalls").await;
    // Talon asks for this stream's usage itself, so it is charged like any other.
    lane.run_sdk_tests("ChatStreamWithoutUsage").await;
    run_with_pseudonyms(&lane, "RestoredPseudonyms").await;
    run_refusals(&lane).await;
    lane.assert_cost_equals_server_usage().await;
    run_prompt_too_long(&lane).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server, a model and the official SDKs; .ci/run runs it"]
async fn model_lane_a_sandbox_keeps_pseudonyms_and_is_charged_the_servers_usage() {
    let lane = Lane::start(Route::Sandbox, PSEUDONYMS).await;
    lane.run_sdk_tests("PlainCalls").await;
    run_with_pseudonyms(&lane, "UnrestoredPseudonyms").await;
    run_refusals(&lane).await;
    lane.assert_cost_equals_server_usage().await;
    run_prompt_too_long(&lane).await;

    // A sandbox's chat stream has usage only if the sandbox asks for it.
    lane.run_sdk_tests("ChatStreamWithoutUsage").await;
    let settlements = lane.settlements().await;
    assert!(ServerUsage::of(lane.recorder.calls().last().unwrap()).is_none());
    let (cost_basis, cost) = charged(settlements.last().unwrap());
    assert_eq!(cost_basis, "estimated");
    assert!(cost > 0.0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server, a model and the official SDKs; .ci/run runs it"]
async fn model_lane_the_proxy_redacts_what_the_model_writes() {
    check_redaction(Route::Proxy).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server, a model and the official SDKs; .ci/run runs it"]
async fn model_lane_hooks_v2_redact_what_the_model_writes() {
    use_hooks_v2();
    check_redaction(Route::Sandbox).await;
}

async fn check_redaction(route: Route) {
    let lane = Lane::start(route, REDACT_REPLIES).await;
    lane.run_sdk_tests("RedactedReplies").await;
    lane.run_sdk_tests("RedactedStreams").await;
    lane.assert_cost_equals_server_usage().await;
    lane.rig.assert_holds_none_of(&[EMAIL]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server, a model and the official SDKs; .ci/run runs it"]
async fn model_lane_a_sandbox_gets_replies_redacted_and_streams_cut() {
    let lane = Lane::start(Route::Sandbox, REDACT_REPLIES).await;
    lane.run_sdk_tests("RedactedReplies").await;
    lane.assert_cost_equals_server_usage().await;

    let whole_replies = lane.recorder.calls().len();
    lane.run_sdk_tests("CutStreams").await;
    let settlements = lane.settlements().await;
    let cut_streams = &settlements[whole_replies..];
    assert_eq!(cut_streams.len(), 3, "one stream of each API");
    for record in cut_streams {
        assert_says(record, "pii_policy_violation");
        assert_eq!(record["response"]["earlier_bytes_delivered"], true, "{record}");
        assert_eq!(charged(record).0, "estimated", "{record}");
    }
    lane.rig.assert_holds_none_of(&[EMAIL]);
}
