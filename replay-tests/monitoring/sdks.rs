//! Has the official Python packages of OpenTelemetry, Slack, Standard Webhooks and Prometheus read what
//! Talon sends.

use super::*;
use crate::actions::{FINANCE, catalog};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_official_packages_read_traces_logs_messages_and_metrics() {
    let baseline = "{defaults: {retry: {max_attempts: 1, initial_backoff: 1ms}}, constraints: {blocked_models: [o3]}}";
    let rig = proxy_on(site(baseline, &catalog("type: external", FINANCE)), "").await;
    let variables = [
        ("TALON_URL", rig.server().rest.clone()),
        ("ADMIN_KEY", rig.admin_key()),
        ("PROVIDER_URL", format!("http://{}", rig.provider.address)),
        ("CONFIG_FILE", rig.site.path("talon.config.yaml").display().to_string()),
    ];
    let variables = variables.each_ref().map(|(name, value)| (*name, value.as_str()));
    run_python("test_monitoring", &variables).await;
}
