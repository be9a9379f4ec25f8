//! Tests the credentials that Talon fetches for a cloud. Each source has more tests in `talon-cloud`.

#![cfg(feature = "full")]

use talon_standins::samples::chat;

use super::*;
use crate::network::tls::tls_front;

#[tokio::test]
async fn azure_gets_an_entra_token_which_is_kept_and_never_shown() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let entra = Provider::start().await.unwrap();
    let authority = tls_front(&identity, entra.address).await;
    let auth = format!(
        "{{type: entra_client_secret, tenant_id: t1, client_id: c1, authority_host: 'https://{authority}'}}"
    );
    let setup = Setup::new("{}").await.provider("azure", &format!("auth: {auth}"));
    setup.site.write("ca.pem", identity.cert.pem()).unwrap();
    setup.site.edit_config("gateway:\n", "network: {ca_file: ca.pem}\ngateway:\n").unwrap();
    let rig = setup.serve().await;

    let token = json!({ "access_token": "token-of-entra", "expires_in": 3600, "ext_expires_in": 3600, "token_type": "Bearer" });
    entra.will(Reply::json(200, &token));
    let call = || {
        rig.rest("POST /v1/proxy/azure/openai/v1/chat/completions", KEY)
            .body(chat("gpt-4o-mini", "hi"))
    };
    assert_eq!(outcome_of(call()).await, "200");
    rig.set_policy(REDACT, "").await;
    rig.provider
        .will(Reply::json(401, &json!({ "error": { "message": "token-of-entra is bad" } })));
    assert_eq!(answer(call()).await.1["error"]["message"], "[CREDENTIAL] is bad");

    assert_eq!(entra.count(), 1);
    assert_says(
        String::from_utf8_lossy(&entra.received()[0].body),
        "client_secret=vault-key-of-azure",
    );
    for request in rig.provider.received().iter() {
        assert_eq!(request.headers["authorization"], "Bearer token-of-entra");
        assert!(!request.headers.contains_key("api-key"));
    }
    rig.assert_holds_none_of(&["token-of-entra"]);
}

#[tokio::test]
async fn a_metadata_address_is_asked_only_by_the_type_that_means_it() {
    let metadata = Provider::start().await.unwrap();
    let signed =
        |kind| format!("api_family: bedrock, auth: {{type: {kind}, aws_region: eu-central-1}}");
    let setup =
        Setup::new("{}").await.provider("keys", &signed("aws_keys")).provider("vertex", VERTEX);
    let Setup { site, provider } = setup.provider("machine", &signed("aws_instance_metadata"));
    site.edit_config("secret_name: machine-key, ", "").unwrap();
    let mut serve = site.command("serve --port 0");
    serve.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{}", metadata.address));
    serve.env("GCE_METADATA_HOST", metadata.address.to_string());
    let rig = Rig::with_command(site, &mut serve).await;

    // The vault holds no credentials for either of these, and nothing else is tried.
    let converse = "model/amazon.nova-pro-v1:0/converse";
    for path in [
        &format!("keys/{converse}"),
        "vertex/v1/publishers/google/models/gemini-2.5-flash:generateContent",
    ] {
        let (status, refusal) =
            answer(rig.rest(&format!("POST /v1/proxy/{path}"), KEY).body("{}")).await;
        assert_eq!(status, 502);
        assert_says(refusal, "could not get its credentials");
    }
    assert_says(rig.site.read("serve.log").unwrap(), "cannot authenticate to provider keys");
    assert_eq!((metadata.count(), provider.count(), rig.spend().await), (0, 0, (0.0, 0.0)));

    let keys = json!({
        "Code": "Success",
        "AccessKeyId": "AKIDOFMACHINE",
        "SecretAccessKey": "secret",
        "Token": "token",
        "Expiration": "2100-01-01T00:00:00Z",
    });
    metadata.will(Reply::Raw(
        200,
        vec![("x-aws-ec2-metadata-token-ttl-seconds", "21600")],
        "session".into(),
    ));
    metadata.will(Reply::Raw(200, Vec::new(), "role".into()));
    metadata.will(Reply::json(200, &keys));
    assert_eq!(
        rig.outcome(&format!("POST /v1/proxy/machine/{converse}"), KEY, &json!({})).await,
        "200"
    );
    assert_says(
        provider.received()[0].headers["authorization"].to_str().unwrap(),
        "Credential=AKIDOFMACHINE/",
    );
}
