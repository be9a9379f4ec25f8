//! Tests the proxy with the providers' own Python clients, which `.ci/run` installs.

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_official_clients_work_through_the_proxy() {
    let baseline = "{defaults: {pii_action: redact}, constraints: {forbidden_tools: [run_shell], blocked_models: [o3]}}";
    let rig = proxy(baseline, "policies: {cost_limits: {daily: 1000}}").await;
    let talon = rig.server().rest.clone();
    let provider = format!("http://{}", rig.provider.address);
    run_python(
        "test_proxy",
        &[("TALON_URL", &talon), ("AGENT_KEY", KEY), ("PROVIDER_URL", &provider)],
    )
    .await;
    // An SDK that retried a final refusal would have left more.
    assert_eq!(
        rig.site
            .run("audit export --format ndjson")
            .unwrap()
            .matches(r#""reason_code":"model_not_allowed""#)
            .count(),
        2
    );
}
