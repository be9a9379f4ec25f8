//! Runs the providers' own Python clients, which `.ci/run` installs, against every route.

use super::*;
use crate::network::tls::tls_front;

const PRICES: &str = "providers:
  cohere: {models: {rerank-v3.5: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {rerank_query: 0.002}}}}";
const NAMES: &str = "
    fast: {targets: [{provider: openai, model: gpt-4o-mini}]}
    forbidden: {targets: [{provider: openai, model: o3}]}
    claude:
      rest: 0s
      targets:
        - {provider: anthropic, model: claude-sonnet-4-6}
        - {provider: bedrock, model: eu.anthropic.claude-sonnet-4-6, weight: 0}
        - {provider: vertex, model: claude-sonnet-4-6, weight: 0}";

async fn run(modules: &[&str]) {
    let constraints = format!(
        "{ALL_ROUTES}, forbidden_tools: [run_shell], blocked_models: [o3, 'claude-opus-*']"
    );
    let baseline = format!("{{defaults: {{pii_action: redact}}, constraints: {{{constraints}}}}}");
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let service_account = json!({
        "type": "service_account",
        "project_id": "acme",
        "client_email": "talon@acme.example",
        "private_key_id": "k1",
        "private_key": key.serialize_pem(),
    });
    let access_keys = json!({
        "AccessKeyId": "AKIDOFTALON",
        "SecretAccessKey": "secret-of-talon",
        "SessionToken": "session-of-talon",
    });
    let mut setup = Setup::new(&baseline).await;
    setup.site.write("pricing/models.yaml", PRICES).unwrap();
    for name in ["openai", "anthropic", "gemini", "cohere"] {
        setup = setup.provider(name, "");
    }
    let rig = setup
        .provider("bedrock", "api_family: bedrock")
        .provider("signed", "api_family: bedrock, auth: {type: aws_keys, aws_region: eu-central-1}")
        .secret("signed", &access_keys)
        .provider("vertex", VERTEX)
        .secret("vertex", &service_account)
        .names(NAMES)
        .serve()
        .await;

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let address = rig.server().rest.trim_start_matches("http://").parse().unwrap();
    rig.site.write("front.pem", identity.cert.pem()).unwrap();
    let variables = [
        ("TALON_TLS_URL", format!("https://{}", tls_front(&identity, address).await)),
        ("TALON_CA_FILE", rig.site.path("front.pem").display().to_string()),
        ("TALON_URL", rig.server().rest.clone()),
        ("ADMIN_KEY", rig.admin_key()),
        ("PROVIDER_URL", format!("http://{}", rig.provider.address)),
        ("SERVICE_ACCOUNT_KEY", key.public_key_pem()),
        // No client may look for credentials at a metadata address.
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("NO_GCE_CHECK", "true".into()),
        ("GCE_METADATA_HOST", "127.0.0.1:1".into()),
    ];
    let variables = variables.each_ref().map(|(name, value)| (*name, value.as_str()));
    for module in modules {
        run_python(module, &variables).await;
    }
    rig.assert_holds_none_of(&["ana@example.org", "secret-of-talon", "file-notes", "msgbatch_1"]);
    rig.assert_replays();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_clouds_clients_work_with_a_base_url_and_the_agents_key() {
    run(&["test_bedrock", "test_vertex"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_openais_other_routes_work() {
    run(&["test_openai_routes"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_anthropics_and_geminis_other_routes_work() {
    run(&["test_anthropic_routes", "test_gemini_routes"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_names_work_at_the_root_address() {
    run(&["test_model_names"]).await;
}
