use serde_json::{Value, json};

use crate::child::Authenticated;
use crate::mock::Behaviour;
use crate::scenario::{Scenario, assert_contains};

const KEYS: &str = "aws_access_key_id = AKIAOWN\r\naws_secret_access_key = hunter2";
const ROLE: &str = "arn:aws:iam::123456789012:role/talon";
const STS: &str = "/sts/ by the supplied client";
const INSTANCE_METADATA: [&str; 3] = [
    "/latest/api/token",
    "/latest/meta-data/iam/security-credentials/",
    "/latest/meta-data/iam/security-credentials/role",
];

fn source(keys: impl Into<Value>) -> Value {
    json!({"aws": {"region": "eu-central-1", "keys": keys.into()}})
}

fn with_role(mut source: Value) -> Value {
    source["aws"]["assume_role"] = json!({"arn": ROLE, "external_id": "outside"});
    source
}

fn profile(name: &str) -> Value {
    source(json!({"profile": {"name": name}}))
}

async fn with_profiles(text: &str) -> Scenario {
    let mut scenario = Scenario::new().await;
    scenario.set("AWS_CONFIG_FILE", &scenario.write("config", text));
    scenario
}

async fn with_web_identity() -> Scenario {
    let mut scenario = Scenario::new().await;
    scenario.set("AWS_WEB_IDENTITY_TOKEN_FILE", &scenario.write("token", "jwt-hunter2"));
    scenario.set("AWS_ROLE_ARN", ROLE);
    scenario
}

#[track_caller]
fn assert_signed(call: &Authenticated, key_id: &str, session_token: Option<&str>) {
    let credential = format!("Credential={key_id}/");
    assert_contains(&call.headers["authorization"], &[&credential, "/eu-central-1/bedrock/"]);
    assert_eq!(call.headers.get("x-amz-security-token").map(String::as_str), session_token);
    assert_eq!(call.secrets, session_token.as_slice());
}

#[tokio::test]
async fn vault_keys_sign_without_any_request() {
    let scenario = Scenario::new().await;
    assert_signed(&scenario.succeeds(&source("vault"), Some(KEYS)).await, "AKIAOWN", None);
    assert!(scenario.asked().is_empty());
}

#[tokio::test]
async fn a_changed_vault_entry_holds_from_the_next_call() {
    let scenario = Scenario::new().await;
    let rotated = KEYS.replace("AKIAOWN", "AKIANEW");
    let outcomes = scenario.run(&source("vault"), &[Some(KEYS), None, Some(&rotated)]).await;
    assert_signed(outcomes[0].as_ref().unwrap(), "AKIAOWN", None);
    assert_contains(outcomes[1].as_ref().unwrap_err(), &["missing or empty"]);
    assert_signed(outcomes[2].as_ref().unwrap(), "AKIANEW", None);
}

#[tokio::test]
async fn expired_vault_keys_are_refused() {
    let entry = format!("{KEYS}\nexpiration = 2020-01-01T00:00:00Z");
    Scenario::new().await.fails(&source("vault"), Some(&entry), "already expired").await;
}

#[tokio::test]
async fn environment_variables_sign_without_any_request() {
    let mut scenario = Scenario::new().await;
    scenario.set("AWS_ACCESS_KEY_ID", "AKIAENV");
    scenario.set("AWS_SECRET_ACCESS_KEY", "hunter2");
    scenario.set("AWS_SESSION_TOKEN", "session");
    let call = scenario.succeeds(&source("environment"), None).await;
    assert_signed(&call, "AKIAENV", Some("session"));
    assert!(scenario.asked().is_empty());
}

#[tokio::test]
async fn a_source_that_is_not_set_up_falls_back_to_no_other() {
    let mut scenario = with_profiles("[profile empty]\nregion = us-east-1").await;
    scenario.fails(&source("vault"), Some("hunter2"), "no access key id").await;
    scenario.fails(&source("environment"), None, "set AWS_ACCESS_KEY_ID").await;
    scenario.fails(&with_role(source("environment")), None, "set AWS_ACCESS_KEY_ID").await;
    scenario.fails(&source("web_identity"), None, "TOKEN_FILE was not set").await;
    scenario.fails(&profile("absent"), None, "`absent` was not defined").await;
    scenario.fails(&profile("empty"), None, "it names no keys").await;
    scenario.unset("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    scenario.fails(&source("container"), None, "not configured").await;
    assert!(scenario.asked().is_empty());
}

#[tokio::test]
async fn a_profile_can_hold_keys_or_assume_a_role() {
    let profiles =
        format!("[profile own]\n{KEYS}\n[profile role]\nrole_arn = {ROLE}\nsource_profile = own");
    let scenario = with_profiles(&profiles).await;
    assert_signed(&scenario.succeeds(&profile("own"), None).await, "AKIAOWN", None);
    assert_signed(&scenario.succeeds(&profile("role"), None).await, "ASIAROLE", Some("token-1"));
    assert_eq!(scenario.asked(), [STS]);
}

#[tokio::test]
async fn a_profile_that_names_a_metadata_address_reaches_it_directly() {
    let cases =
        [("Ec2InstanceMetadata", &INSTANCE_METADATA[..]), ("EcsContainer", &["/container"])];
    for (name, expected) in cases {
        let text = format!("[profile p]\nrole_arn = {ROLE}\ncredential_source = {name}");
        let scenario = with_profiles(&text).await;
        scenario.succeeds(&profile("p"), None).await;
        assert_eq!(scenario.asked(), [expected, &[STS]].concat());
    }
}

#[tokio::test]
async fn a_profile_can_run_a_program_whose_output_is_never_quoted() {
    let keys = r#"{"Version": 1, "AccessKeyId": "AKIARUN", "SecretAccessKey": "hunter2"}"#;
    let scenario = with_profiles(&format!(
        "[profile good]\ncredential_process = echo '{keys}'\n\
         [profile bad]\ncredential_process = echo hunter2 >&2 && false"
    ))
    .await;
    assert_signed(&scenario.succeeds(&profile("good"), None).await, "AKIARUN", None);
    scenario.fails(&profile("bad"), None, "no usable credentials").await;
}

#[tokio::test]
async fn a_broken_profile_file_is_not_quoted() {
    let scenario = with_profiles("[profile p]\naws_secret_access_key hunter2").await;
    scenario.fails(&profile("p"), None, "could not parse").await;
}

#[tokio::test]
async fn web_identity_trades_its_token_at_sts() {
    let scenario = with_web_identity().await;
    let call = scenario.succeeds(&source("web_identity"), None).await;
    assert_signed(&call, "ASIAROLE", Some("token-1"));
    assert_eq!(scenario.asked(), [STS]);
    assert_contains(&scenario.received()[0].body, &["WebIdentityToken=jwt-hunter2"]);
}

#[tokio::test]
async fn a_refusal_by_sts_gives_its_code_and_is_not_asked_for_again_at_once() {
    let scenario = with_web_identity().await;
    let refusal = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>";
    scenario.behave(Behaviour::Refuse(403, refusal));
    scenario.fails(&source("web_identity"), None, "answered 403 (AccessDenied)").await;
    assert_eq!(scenario.asked(), [STS]);
}

#[tokio::test]
async fn a_missing_token_file_is_named_as_the_cause() {
    let mut scenario = with_web_identity().await;
    scenario.set("AWS_WEB_IDENTITY_TOKEN_FILE", "absent");
    scenario.fails(&source("web_identity"), None, "cannot be read (entity not found)").await;
}

#[tokio::test]
async fn sts_is_that_of_the_region_unless_a_variable_names_another() {
    let mut scenario = with_web_identity().await;
    scenario.unset("AWS_ENDPOINT_URL_STS");
    // The supplied client refuses the URL, so nothing is dialled.
    let expected = "https://sts.eu-central-1.amazonaws.com/ is not on loopback";
    scenario.fails(&source("web_identity"), None, expected).await;
}

#[tokio::test]
async fn the_container_endpoint_is_asked_directly_with_its_token() {
    let mut scenario = Scenario::new().await;
    scenario.set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &scenario.write("token", "pod-hunter2"));
    let call = scenario.succeeds(&source("container"), None).await;
    assert_signed(&call, "ASIAMOCK", Some("token-1"));
    assert_eq!(scenario.asked(), ["/container"]);
    assert_eq!(scenario.received()[0].headers["authorization"], "pod-hunter2");

    scenario.behave(Behaviour::Refuse(200, "not JSON"));
    scenario.fails(&source("container"), None, "no usable credentials").await;
}

#[tokio::test]
async fn the_instance_metadata_service_is_asked_directly() {
    let scenario = Scenario::new().await;
    let call = scenario.succeeds(&source("instance_metadata"), None).await;
    assert_signed(&call, "ASIAMOCK", Some("token-3"));
    assert_eq!(scenario.asked(), INSTANCE_METADATA);

    scenario.behave(Behaviour::Refuse(403, ""));
    scenario.fails(&source("instance_metadata"), None, "answered 403").await;
}

#[tokio::test]
async fn a_role_is_assumed_with_the_keys_of_the_source() {
    let scenario = Scenario::new().await;
    let call = scenario.succeeds(&with_role(source("vault")), Some(KEYS)).await;
    assert_signed(&call, "ASIAROLE", Some("token-1"));
    assert_eq!(scenario.asked(), [STS]);
    let request = &scenario.received()[0];
    assert_contains(&request.body, &["ExternalId=outside", "RoleSessionName=talon"]);
    let authorization = request.headers["authorization"].to_str().unwrap();
    assert_contains(authorization, &["Credential=AKIAOWN/", "/eu-central-1/sts/"]);
}

#[tokio::test]
async fn an_endpoint_that_never_answers_ends_at_the_deadline() {
    let scenario = with_web_identity().await;
    scenario.behave(Behaviour::Hang);
    scenario.fails(&source("web_identity"), None, "did not answer in time").await;
}
