use std::time::Duration;

use serde::Deserialize;

use super::*;
use crate::AwsKeys;

/// Each `authorization` in this file is what `SigV4Auth.add_auth` of botocore 1.45.11 gave for the
/// request beside it. It had the keys and the region of [`signer`], and the service that the
/// signature names. Its `get_current_datetime` was patched to return 2026-01-02T03:04:05Z.
const BOTOCORE_VECTORS: &str = include_str!("botocore.json");
const SIGNED_AT_UNIX_SECONDS: u64 = 1_767_323_045;

#[derive(Deserialize)]
struct Vector {
    name: String,
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: String,
    session_token: Option<String>,
    authorization: String,
}

fn signer(session_token: Option<String>, service: Option<&str>) -> Signer {
    let keys = Keys::new("AKIDEXAMPLE", "example/secret+key", session_token, None, "test");
    let source = AwsSource {
        region: "eu-central-1".into(),
        service: service.map(String::from),
        keys: AwsKeys::Vault,
        assume_role: None,
    };
    Signer::new(keys, &source)
}

fn authorization(signer: &Signer, url: &str, headers: &HeaderMap) -> Result<String, CloudError> {
    let added = signer.sign(&Method::POST, url, headers, b"", SystemTime::now())?;
    Ok(added["authorization"].to_str().unwrap().into())
}

#[test]
fn signatures_equal_those_of_botocore() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(SIGNED_AT_UNIX_SECONDS);
    for vector in serde_json::from_str::<Vec<Vector>>(BOTOCORE_VECTORS).unwrap() {
        let mut headers = HeaderMap::new();
        for (name, value) in &vector.headers {
            let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
            headers.append(HeaderName::try_from(name).unwrap(), value);
        }
        // botocore did not see these, so they must not change the signature.
        for name in ["accept", "accept-encoding", "user-agent", "content-length", "x-amzn-trace-id"]
        {
            headers.insert(name, HeaderValue::from_static("1"));
        }
        let method = vector.method.parse().unwrap();
        let added = signer(vector.session_token.clone(), None)
            .sign(&method, &vector.url, &headers, vector.body.as_bytes(), now)
            .unwrap();
        assert_eq!(added["authorization"], vector.authorization, "{}", vector.name);
        assert_eq!(added["x-amz-date"], "20260102T030405Z");
        let sent_token = added.get("x-amz-security-token").map(|value| value.to_str().unwrap());
        assert_eq!(sent_token, vector.session_token.as_deref());
    }
}

#[test]
fn the_service_follows_the_host_unless_it_is_set() {
    let cases = [
        (None, "https://vpce-1.bedrock-mantle.eu-central-1.vpce.amazonaws.com", "/bedrock-mantle/"),
        (None, "https://gateway.test/bedrock-mantle", "/bedrock/"),
        (Some("bedrock-mantle"), "https://gateway.test", "/bedrock-mantle/"),
    ];
    for (service, url, expected) in cases {
        let header = authorization(&signer(None, service), url, &HeaderMap::new()).unwrap();
        assert!(header.contains(expected), "{url}: {header}");
    }
}

#[test]
fn a_url_without_a_scheme_and_a_host_is_an_error() {
    for url in ["", "*", "/model/m/invoke", "host.test", "https://", "https://a b/"] {
        let result = authorization(&signer(None, None), url, &HeaderMap::new());
        assert_eq!(result, Err(CloudError::Unsignable), "{url}");
    }
}

#[test]
fn odd_paths_queries_and_headers_are_signed_without_a_panic() {
    let mut headers = HeaderMap::new();
    headers.insert("x-amz-odd", HeaderValue::from_bytes(b"\xff").unwrap());
    headers.insert("x-amz-blank", HeaderValue::from_static(" \t "));
    for rest in ["", "?", "?&&=&%", "/%?%ff=%zz", "//../..", "/é?é=é", "/?a[]={\"}|^`#part"] {
        let url = format!("https://host.test{rest}");
        let is_valid = url.parse::<Uri>().is_ok();
        assert_eq!(authorization(&signer(None, None), &url, &headers).is_ok(), is_valid, "{url}");
    }
}

#[test]
fn a_session_token_that_fits_no_header_is_an_error() {
    let signer = signer(Some("two\nlines".into()), None);
    let result = authorization(&signer, "https://host.test", &HeaderMap::new());
    assert_eq!(result, Err(CloudError::Unsignable));
}
