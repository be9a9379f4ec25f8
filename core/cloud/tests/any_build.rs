//! What holds without a mock: the data type, and the answer of a build without the feature.

use std::sync::Arc;

use http::{HeaderMap, Method};
use serde_json::json;
use talon_cloud::{Authenticator, CloudError, CredentialSource, GoogleSource, IS_FULL_BUILD};

#[test]
fn only_the_sources_that_read_the_vault_need_an_entry() {
    let client_secret = json!({"client_secret": {"tenant_id": "t", "client_id": "c"}});
    let cases = [
        (json!({"aws": {"region": "r", "keys": "vault"}}), true),
        (json!({"aws": {"region": "r", "keys": {"profile": {"name": "p"}}}}), false),
        (json!({"google": "vault"}), true),
        (json!({"google": "metadata_server"}), false),
        (json!({"azure": {"identity": client_secret}}), true),
        (json!({"azure": {"identity": {"managed_identity": {}}}}), false),
    ];
    for (json, expected) in cases {
        let source: CredentialSource = serde_json::from_value(json).unwrap();
        assert_eq!(source.needs_vault_entry(), expected, "{source:?}");
    }
}

#[tokio::test]
async fn a_build_without_the_feature_says_how_to_get_it() {
    let source = CredentialSource::Google(GoogleSource::Vault);
    let authenticator = Authenticator::new(source, Arc::new(|_| Err("no client".into())));
    // Spawning shows that the object and its future can move between threads in either build.
    let call = tokio::spawn(async move {
        let mut headers = HeaderMap::new();
        authenticator.authenticate(&Method::GET, "https://a.test", &mut headers, b"", None).await
    });
    let error = call.await.unwrap().unwrap_err();
    if IS_FULL_BUILD {
        assert!(matches!(error, CloudError::VaultEntryMissing { .. }), "{error}");
    } else {
        assert_eq!(error, CloudError::NotInThisBuild);
        assert!(error.to_string().contains("--path tools/talon --features full"), "{error}");
    }
}
