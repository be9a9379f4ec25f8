use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::mock::{Behaviour, Mock};
use crate::scenario::{Scenario, assert_bearer, assert_contains};

const IMPERSONATION_PATH: &str = "/v1/projects/-/serviceAccounts/a@p.test:generateAccessToken";

fn vault() -> Value {
    json!({"google": "vault"})
}

/// Google's library follows the proxy variables by itself, even for loopback.
async fn without_proxy() -> Scenario {
    let mut scenario = Scenario::new().await;
    scenario.set("NO_PROXY", "127.0.0.1");
    scenario
}

fn service_account(email: &str) -> Value {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    json!({
        "type": "service_account", "project_id": "p", "client_email": email,
        "private_key_id": "k1", "private_key": key.serialize_pem(),
    })
}

fn federation(scenario: &Scenario, credential_source: Value) -> Value {
    json!({
        "type": "external_account", "audience": "//iam.googleapis.com/pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/google-sts", scenario.mock.http_url),
        "credential_source": credential_source,
    })
}

fn federation_by_file(scenario: &Scenario) -> Value {
    federation(scenario, json!({"file": scenario.write("token", "subject-hunter2")}))
}

fn claims(token: &str) -> Value {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    serde_json::from_slice(&payload).unwrap()
}

#[tokio::test]
async fn a_service_account_signs_its_own_token_and_can_be_rotated() {
    let scenario = Scenario::new().await;
    let old = service_account("old@p.test").to_string();
    let new = format!("\u{feff}{:#}\n", service_account("new@p.test")).replace('\n', "\r\n");
    let outcomes = scenario.run(&vault(), &[Some(&old), Some(&new)]).await;
    for (outcome, email) in outcomes.into_iter().zip(["old@p.test", "new@p.test"]) {
        let call = outcome.unwrap();
        assert_bearer(&call, &call.secrets[0]);
        let claims = claims(&call.secrets[0]);
        assert_eq!(claims["iss"], email);
        assert_eq!(claims["scope"], "https://www.googleapis.com/auth/cloud-platform");
    }
    assert!(scenario.asked().is_empty());
}

#[tokio::test]
async fn federation_trades_its_token_and_can_impersonate() {
    let scenario = without_proxy().await;
    let mut file = federation_by_file(&scenario);
    assert_bearer(&scenario.succeeds(&vault(), Some(&file.to_string())).await, "token-1");
    assert_contains(&scenario.received()[0].body, &["subject_token=subject-hunter2"]);

    file["service_account_impersonation_url"] =
        format!("{}{IMPERSONATION_PATH}", scenario.mock.http_url).into();
    assert_bearer(&scenario.succeeds(&vault(), Some(&file.to_string())).await, "token-3");
    assert_eq!(scenario.asked(), ["/google-sts", "/google-sts", IMPERSONATION_PATH]);
}

#[tokio::test]
async fn the_token_exchange_follows_the_proxy_variables() {
    let scenario = Scenario::new().await;
    scenario.succeeds(&vault(), Some(&federation_by_file(&scenario).to_string())).await;
    assert_eq!(scenario.asked(), ["/google-sts by a proxy"]);
}

#[tokio::test]
async fn a_local_token_source_is_never_sent_to_a_proxy() {
    let mut scenario = Scenario::new().await;
    let url = format!("{}/subject-token", scenario.mock.http_url);
    let file = federation(&scenario, json!({"url": url})).to_string();
    scenario.fails(&vault(), Some(&file), "NO_PROXY").await;
    assert!(scenario.asked().is_empty());

    scenario.set("NO_PROXY", "127.0.0.1");
    assert_bearer(&scenario.succeeds(&vault(), Some(&file)).await, "token-2");
    assert_eq!(scenario.asked(), ["/subject-token", "/google-sts"]);
}

#[tokio::test]
async fn a_user_s_file_names_its_quota_project() {
    for kind in ["authorized_user", "external_account_authorized_user"] {
        let scenario = without_proxy().await;
        let url = format!("{}/oauth", scenario.mock.http_url);
        let file = json!({
            "type": kind, "client_id": "c", "client_secret": "hunter2", "refresh_token": "hunter2",
            "quota_project_id": "billed", "token_uri": url, "token_url": url, "audience": "a",
        });
        let call = scenario.succeeds(&vault(), Some(&file.to_string())).await;
        assert_bearer(&call, "token-1");
        assert_eq!(call.headers["x-goog-user-project"], "billed");
        assert_eq!(scenario.asked(), ["/oauth"]);
    }
}

#[tokio::test]
async fn one_service_account_can_impersonate_another() {
    let scenario = without_proxy().await;
    let url = format!("{}{IMPERSONATION_PATH}", scenario.mock.http_url);
    let file = json!({
        "type": "impersonated_service_account",
        "service_account_impersonation_url": url,
        "source_credentials": service_account("own@p.test"),
    });
    assert_bearer(&scenario.succeeds(&vault(), Some(&file.to_string())).await, "token-1");
    assert_eq!(scenario.asked(), [IMPERSONATION_PATH]);
}

#[tokio::test]
async fn a_bad_file_is_explained_and_never_leads_to_the_metadata_server() {
    let scenario = without_proxy().await;
    let mut bad_key = service_account("a@p.test");
    bad_key["private_key"] = "hunter2".into();
    let cases = [
        (" \n".to_owned(), "missing or empty"),
        ("hunter2".into(), "not valid JSON"),
        ("[]".into(), "its `type` is missing"),
        (json!({"type": "hunter2"}).to_string(), "its `type` is missing"),
        (json!({"type": "external_account", "scopes": "hunter2"}).to_string(), "missing or wrong"),
        (json!({"type": "impersonated_service_account"}).to_string(), "missing or wrong"),
        (bad_key.to_string(), "its private key"),
        (federation(&scenario, json!({"file": "absent"})).to_string(), "cannot be read"),
    ];
    for (entry, expected) in cases {
        scenario.fails(&vault(), Some(&entry), expected).await;
    }
    assert!(scenario.asked().is_empty());
}

#[tokio::test]
async fn a_refused_exchange_gives_its_code() {
    let scenario = without_proxy().await;
    scenario.behave(Behaviour::Refuse(400, r#"{"error": "invalid_grant"}"#));
    let file = federation_by_file(&scenario).to_string();
    scenario.fails(&vault(), Some(&file), "answered 400 (invalid_grant)").await;
    assert_eq!(scenario.asked(), ["/google-sts"]);
}

#[tokio::test]
async fn the_token_exchange_trusts_the_roots_in_ssl_cert_file_and_no_others() {
    let scenario = without_proxy().await;
    let mut file = federation_by_file(&scenario);
    file["token_url"] = scenario.mock.https_url.clone().into();
    assert_bearer(&scenario.succeeds(&vault(), Some(&file.to_string())).await, "token-1");

    file["token_url"] = Mock::start().await.https_url.into();
    scenario.fails(&vault(), Some(&file.to_string()), "SSL_CERT_FILE").await;
}

#[tokio::test]
async fn the_metadata_server_is_asked_directly_and_only_for_the_token() {
    let scenario = Scenario::new().await;
    let source = json!({"google": "metadata_server"});
    assert_bearer(&scenario.succeeds(&source, None).await, "token-1");
    assert_eq!(scenario.asked(), ["/computeMetadata/v1/instance/service-accounts/default/token"]);

    scenario.behave(Behaviour::Refuse(404, ""));
    scenario.fails(&source, None, "it answered 404").await;
}
