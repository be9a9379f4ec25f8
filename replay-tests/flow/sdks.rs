//! Tests flow rules with the providers' own Python clients, which write the histories themselves.

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_official_clients_never_get_a_call_that_a_flow_rule_denies() {
    let provider = talon_standins::Provider::start().await.unwrap();
    let site = site("{}", &agent_with(DENY, ""));
    for (name, more) in
        [("openai", ""), ("anthropic", ""), ("gemini", ""), ("bedrock", "api_family: bedrock")]
    {
        site.proxy_to(name, provider.address, more).unwrap();
    }
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let rig = Rig::on(site).await;
    let variables = [
        ("TALON_URL", &*rig.server().rest),
        ("ADMIN_KEY", &rig.admin_key()),
        ("PROVIDER_URL", &format!("http://{}", provider.address)),
        // No client may look for credentials at a metadata address.
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("NO_GCE_CHECK", "true"),
        ("GCE_METADATA_HOST", "127.0.0.1:1"),
    ];
    run_python("test_flow", &variables).await;
    rig.site.run("replay check").unwrap();
}
