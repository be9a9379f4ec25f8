//! Tests that an agent never gets a provider's key, even if the provider quotes it.

use serde_json::json;
use talon_standins::{Reply, Turn};

use super::*;

const POLICIES: [&str; 4] = [
    "{defaults: {response_pii_action: allow}}",
    "{defaults: {response_pii_action: warn}}",
    "{defaults: {response_pii_action: redact}}",
    "{defaults: {response_pii_action: block}}",
];
/// The providers' keys all begin with this text, which no detector knows.
const STEM: &str = "vault-key-of-";

fn key_of(dialect: Dialect) -> String {
    format!("{STEM}{}", dialect.request("", true).0)
}

#[tokio::test]
async fn the_key_is_kept_out_of_every_reply_under_every_policy() {
    let rig = proxy("{}", "").await;
    for policy in POLICIES {
        rig.set_policy(policy, "policies: {cost_limits: {daily: 100000, monthly: 100000}}").await;
        for dialect in Dialect::ALL {
            let key = key_of(dialect);
            let error = json!({"type": "error", "error": {"message": format!("bad key {key}.")}});
            let event = format!("event: error\ndata: {error}\n\n");
            let escaped = event.replace('-', r"\u002D");
            let json = vec![("content-type", "application/json")];
            let replies = [
                Reply::events(event.clone()),
                Reply::events(escaped),
                Reply::events(format!(": {key}\n\n")),
                Reply::Raw(401, json, error.to_string().replace('-', r"\u002d").into()),
                Turn::saying(&["It is ", &key, " indeed"]).into(),
            ];
            for reply in replies {
                rig.provider.will(reply);
                let (_, text) = text_of(rig.asking(dialect, "hi", true)).await;
                assert!(
                    text.contains("[CREDENTIAL]") && !text.contains("vault"),
                    "{policy}: {text}"
                );
            }

            let provider = rig.provider.will_stream();
            let (start, end) = event.split_at(event.find("key-of").unwrap());
            provider.send(start.into()).unwrap();
            let response = rig.asking(dialect, "hi", true).send().await.unwrap();
            provider.send(end.into()).unwrap();
            drop(provider);
            assert_says(response.text().await.unwrap(), "bad key [CREDENTIAL].");

            let (start, end) = key.split_at(STEM.len());
            rig.provider.will(Turn::saying(&["It is ", start, end, " indeed"]));
            let (_, text) = text_of(rig.asking(dialect, "hi", true)).await;
            let (heard, _) = dialect.heard(&text);
            assert!(heard.ends_with("[CREDENTIAL] indeed") && !text.contains(&key), "{text}");
        }
    }
    rig.assert_holds_none_of(&[STEM]);
}

#[tokio::test]
async fn the_key_is_kept_out_of_headers_and_of_a_reply_that_is_no_text() {
    let rig = proxy("{}", "").await;
    let headers = vec![("x-request-id", "for-vault-key-of-openai"), ("retry-after", "1")];
    rig.provider.will(Reply::Raw(401, headers, b"\xff vault-key-of-openai"[..].into()));
    let response = rig.chat("hi").send().await.unwrap();
    let headers = response.headers();
    assert!(headers.contains_key("retry-after") && !headers.contains_key("x-request-id"));
    assert_eq!(response.bytes().await.unwrap(), b"\xff [CREDENTIAL]"[..]);
}
