use serde_json::{Value, json};

use crate::mock::{Behaviour, Mock};
use crate::scenario::{Scenario, assert_bearer, assert_contains};

const ENTRA: &str = "/tenant/oauth2/v2.0/token by the supplied client";
const RESOURCE: &str = "https%3A%2F%2Fcognitiveservices.azure.com";

fn source(identity: Value) -> Value {
    json!({"azure": {"identity": identity}})
}

fn client_secret() -> Value {
    source(json!({"client_secret": {"tenant_id": "tenant", "client_id": "app"}}))
}

#[tokio::test]
async fn a_client_secret_is_traded_for_a_token() {
    for entry in ["hunter2", r#"{"password": "hunter2"}"#, r#"{"clientSecret": "hunter2"}"#] {
        let scenario = Scenario::new().await;
        assert_bearer(&scenario.succeeds(&client_secret(), Some(entry)).await, "token-1");
        assert_eq!(scenario.asked(), [ENTRA]);
        let expected = ["client_id=app&", "client_secret=hunter2&", RESOURCE];
        assert_contains(&scenario.received()[0].body, &expected);
    }
}

#[tokio::test]
async fn a_rotated_secret_gets_a_new_token() {
    let scenario = Scenario::new().await;
    let outcomes = scenario.run(&client_secret(), &[Some("old"), Some("new")]).await;
    assert_bearer(outcomes[1].as_ref().unwrap(), "token-2");
    assert_contains(&scenario.received()[1].body, &["client_secret=new&"]);
}

#[tokio::test]
async fn a_sovereign_cloud_has_its_own_authority_and_scope() {
    let mut scenario = Scenario::new().await;
    scenario.set("AZURE_AUTHORITY_HOST", "not a URL");
    let mut source = client_secret();
    source["azure"]["authority_host"] = scenario.mock.https_url.clone().into();
    source["azure"]["scope"] = "https://cognitiveservices.azure.us/.default".into();
    scenario.succeeds(&source, Some("hunter2")).await;
    assert_contains(&scenario.received()[0].body, &["cognitiveservices.azure.us"]);
}

#[tokio::test]
async fn a_refusal_gives_entra_s_code_and_is_not_asked_for_again_at_once() {
    let scenario = Scenario::new().await;
    let refusal = r#"{"error": "invalid_client", "error_description": "AADSTS7000215: Wrong."}"#;
    scenario.behave(Behaviour::Refuse(401, refusal));
    scenario.fails(&client_secret(), Some("hunter2"), "answered 401 (AADSTS7000215)").await;
    assert_eq!(scenario.asked(), [ENTRA]);
}

#[tokio::test]
async fn an_untrusted_authority_never_gets_the_secret() {
    let mut scenario = Scenario::new().await;
    let untrusted = Mock::start().await;
    scenario.set("AZURE_AUTHORITY_HOST", &untrusted.https_url);
    scenario.fails(&client_secret(), Some("hunter2"), "invalid peer certificate").await;
    scenario.fails(&client_secret(), Some("hunter2"), "`network.ca_file`").await;
    assert!(untrusted.state.lock().received.is_empty());
}

#[tokio::test]
async fn an_identity_that_is_not_set_up_falls_back_to_no_other() {
    let mut scenario = Scenario::new().await;
    scenario.fails(&client_secret(), None, "missing or empty").await;
    scenario.fails(&client_secret(), Some(r#"{"other": "hunter2"}"#), "neither").await;
    scenario.fails(&source(json!({"workload_identity": {}})), None, "no tenant ID").await;
    scenario.set("AZURE_AUTHORITY_HOST", &scenario.mock.http_url.clone());
    scenario.fails(&client_secret(), Some("hunter2"), "HTTPS").await;
    assert!(scenario.asked().is_empty());
}

#[tokio::test]
async fn workload_identity_takes_its_settings_before_the_variables() {
    let mut scenario = Scenario::new().await;
    scenario.set("AZURE_TENANT_ID", "tenant");
    scenario.set("AZURE_CLIENT_ID", "pod");
    scenario.set("AZURE_FEDERATED_TOKEN_FILE", &scenario.write("token", "from-aks"));
    let call = scenario.succeeds(&source(json!({"workload_identity": {}})), None).await;
    assert_bearer(&call, "token-1");
    let settings = json!({"client_id": "app", "token_file": scenario.write("other", "own")});
    scenario.succeeds(&source(json!({"workload_identity": settings})), None).await;

    assert_eq!(scenario.asked(), [ENTRA, ENTRA]);
    assert_contains(&scenario.received()[0].body, &["client_id=pod", "client_assertion=from-aks"]);
    assert_contains(&scenario.received()[1].body, &["client_id=app", "client_assertion=own"]);
}

#[tokio::test]
async fn a_machine_s_identity_is_asked_for_directly() {
    let scenario = Scenario::new().await;
    let source = source(json!({"managed_identity": {"client_id": "assigned"}}));
    assert_bearer(&scenario.succeeds(&source, None).await, "token-1");
    assert_eq!(scenario.asked(), ["/metadata/identity/oauth2/token"]);
    assert_contains(scenario.received()[0].uri.query().unwrap(), &["client_id=assigned", RESOURCE]);

    scenario.behave(Behaviour::Refuse(400, r#"{"error": "invalid_request"}"#));
    scenario.fails(&source, None, "answered 400 (invalid_request)").await;
}

#[tokio::test]
async fn an_app_service_s_identity_is_asked_for_directly() {
    let mut scenario = Scenario::new().await;
    scenario.set("IDENTITY_ENDPOINT", &format!("{}/app-service", scenario.mock.http_url));
    scenario.set("IDENTITY_HEADER", "hunter2");
    let call = scenario.succeeds(&source(json!({"managed_identity": {}})), None).await;
    assert_bearer(&call, "token-1");
    assert_eq!(scenario.asked(), ["/app-service"]);
    assert_eq!(scenario.received()[0].headers["x-identity-header"], "hunter2");
}
