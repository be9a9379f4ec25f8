//! Tests tokens, the keys that verify them, and bindings.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talon_standins::{Gateway, Site};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::rig::*;

on_both_hooks!(every_flaw_in_a_token_is_denied_and_recorded,);

const REQUIRED: &str = "workload_identity_required";

fn shift(claims: &mut Value, iat: i64, exp: i64) {
    let now = claims["iat"].as_i64().unwrap();
    (claims["iat"], claims["exp"]) = (json!(now + iat), json!(now + exp));
}

async fn every_flaw_in_a_token_is_denied_and_recorded() {
    type Change = fn(&mut Value, &mut Value);
    let flawed: [(Change, &str); 15] = [
        (|header, _| header["alg"] = json!("none"), "alg_unsupported"),
        (|header, _| header["alg"] = json!("HS256"), "alg_unsupported"),
        (|header, _| header["typ"] = json!("JWT"), "type_mismatch"),
        (|header, _| header["kid"] = json!("other"), "key_unknown"),
        (|header, _| header["crit"] = json!(["b64"]), "malformed"),
        (|_, claims| shift(claims, -900, -60), "expired"),
        (|_, claims| shift(claims, 600, 900), "not_yet_valid"),
        (|_, claims| claims["nbf"] = claims["exp"].clone(), "not_yet_valid"),
        (|_, claims| shift(claims, 0, 3601), "lifetime_exceeded"),
        (|_, claims| claims["iss"] = json!("openshell-gateway:other"), "issuer_mismatch"),
        (|_, claims| claims["aud"] = json!(["urn:other"]), "audience_mismatch"),
        (|_, claims| claims["caller_kind"] = json!("gateway"), "caller_kind"),
        (|_, claims| claims["sub"] = json!("spiffe://openshell/sandbox/b"), "claims_invalid"),
        (|_, claims| claims["sandbox_id"] = Value::Null, "claims_invalid"),
        (|_, claims| claims["exp"] = Value::Null, "claims_invalid"),
    ];
    let sound: [Change; 4] = [
        |_, claims| shift(claims, 0, 3600),
        |_, claims| shift(claims, 20, 900),
        |_, claims| shift(claims, -900, -1),
        |_, claims| claims["aud"] = json!(["urn:other", Gateway::AUDIENCE]),
    ];
    let rig = Rig::start("{}", "").await;
    let gateway = &rig.site.gateway;
    let request = ask("hello");
    let others = [
        (None, "missing"),
        (Some("a.b".into()), "malformed"),
        (Some(Gateway::new("key-1").token("a")), "signature_invalid"),
        (Some(gateway.token("b")), "context_mismatch"),
    ];
    let flawed = flawed.map(|(change, failure)| (Some(gateway.token_with("a", change)), failure));
    for (token, failure) in flawed.into_iter().chain(others) {
        assert_eq!(rig.send_with(&request, token.as_deref()).await, REQUIRED, "{failure}");
        let record = rig.last_record().await;
        assert_eq!(
            record["workload_identity"]["failure_code"],
            format!("workload_identity_{failure}")
        );
        assert_eq!(record["agent_id"], "");
    }
    for change in sound {
        assert_eq!(rig.send_with(&request, Some(&gateway.token_with("a", change))).await, ALLOWED);
    }
}

#[tokio::test]
async fn a_remembered_token_serves_only_its_sandbox_and_goes_with_its_key() {
    let rig = Rig::start("{}", "").await;
    let token = rig.site.gateway.token("a");
    assert_eq!(rig.send_with(&ask("hello"), Some(&token)).await, ALLOWED);
    assert_eq!(rig.send_with(&hello_from("b"), Some(&token)).await, REQUIRED);

    let replaced = Gateway::new("key-1");
    rig.site.write("openshell/jwks.json", replaced.jwks()).unwrap();
    assert_eq!(rig.send_with(&ask("hello"), Some(&replaced.token("a"))).await, ALLOWED);
    assert_eq!(rig.send_with(&ask("hello"), Some(&token)).await, REQUIRED);
}

/// Serves a key set over TLS under the site's private CA, or drops connections while it has none.
#[derive(Default)]
struct KeyServer {
    jwks: Mutex<Option<String>>,
    fetches: AtomicUsize,
}

impl KeyServer {
    async fn start(site: &Site) -> (Arc<Self>, String) {
        let certificate = CertificateDer::from_pem_file(site.path("openshell/server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(site.path("openshell/server-key.pem")).unwrap();
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
        let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Arc::new(Self::default());
        let url = format!("https://{}/jwks", listener.local_addr().unwrap());
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let Some(jwks) = serving.jwks.lock().unwrap().clone() else { continue };
                let Ok(mut stream) = tls.accept(connection).await else { continue };
                serving.fetches.fetch_add(1, Ordering::Relaxed);
                assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                let reply =
                    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{jwks}", jwks.len());
                stream.write_all(reply.as_bytes()).await.unwrap();
                // The client may have closed the connection first, once it has the whole reply.
                stream.shutdown().await.ok();
            }
        });
        (server, url)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_are_fetched_once_the_gateway_is_up_and_refetched_at_a_bounded_rate() {
    let site = site("{}", "");
    let (keys, url) = KeyServer::start(&site).await;
    site.edit_config(
        "jwks_file:",
        &format!("jwks_url: {url}\n      jwks_ca_file: openshell/ca.pem #"),
    )
    .unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&ask("hello")).await, REQUIRED);
    assert_says(rig.last_record().await, "workload_identity_key_source_unavailable");

    *keys.jwks.lock().unwrap() = Some(rig.site.gateway.jwks());
    for _ in 0..5 {
        assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    }
    let rotated = Gateway::new("key-2");
    *keys.jwks.lock().unwrap() = Some(rotated.jwks());
    assert_eq!(rig.send_with(&ask("hello"), Some(&rotated.token("a"))).await, ALLOWED);

    let start = std::time::Instant::now();
    for kid in 0..50 {
        let stranger =
            rotated.token_with("a", |header, _| header["kid"] = json!(format!("k{kid}")));
        assert_eq!(rig.send_with(&ask("hello"), Some(&stranger)).await, REQUIRED);
    }
    assert!(keys.fetches.load(Ordering::Relaxed) as u64 <= 5 + start.elapsed().as_secs() / 5);
}

#[tokio::test]
async fn a_flood_of_strangers_is_recorded_as_counts() {
    let mut rig = Rig::start("{}", "").await;
    for _ in 0..600 {
        assert_eq!(rig.send_with(&ask("hello"), None).await, REQUIRED);
    }
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    rig.stop().await;
    let records = evidence(&rig.site, "--violations-only");
    let calls = |record: &Value| {
        record["change"]["counts"]["workload_identity_missing"].as_u64().unwrap_or(1)
    };
    assert_eq!(records.iter().map(calls).sum::<u64>(), 600);
    assert!(records.len() < 120, "{}", records.len());
}

#[tokio::test]
async fn a_binding_by_command_holds_at_once_and_yields_to_no_other() {
    let mut rig = Rig::start("{}", "").await;
    rig.site.agent("b", "").unwrap();
    let job = hello_from("job-7");
    assert_eq!(rig.send(&job).await, "workload_identity_unbound");
    let bind = |agent: &str, key: &str| {
        rig.rest(&format!("POST /v1/agents/{agent}/bindings"), key)
            .json(&json!({"sandbox_id": "job-7"}))
    };
    assert_eq!(answer(bind("b", "guess")).await.0, 401);
    assert_eq!(answer(bind("b", &rig.admin_key())).await, (200, json!({"changed": true})));
    assert_eq!(answer(bind("a", &rig.admin_key())).await.1["error"]["code"], "binding_conflict");
    assert_eq!(rig.send(&job).await, ALLOWED);
    assert_eq!(rig.last_record().await["workload_identity"]["binding"], "command");

    assert_says(failure(&rig.site, "agents bind b a"), "bound to agent a in that agent's file");
    assert_says(failure(&rig.site, "agents unbind a a"), "remove it there");
    rig.site.agent("job-7", "").unwrap();
    assert_says(rig.admin("POST /v1/config/reload").await, "talon agents unbind b");
    std::fs::remove_dir_all(rig.site.path("agents/job-7")).unwrap();

    rig.restart().await;
    assert_eq!(rig.evaluate(&job).await.metadata["talon_agent"], "b");
    rig.site.run("agents unbind b job-7").unwrap();
    assert_eq!(rig.send(&job).await, "workload_identity_unbound");
    rig.site.run("agents bind a job-7").unwrap();
    assert_eq!(rig.evaluate(&job).await.metadata["talon_agent"], "a");
}
