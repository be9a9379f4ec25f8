//! Tests that each kind of request leaves through the egress proxy, and what comes of its failures.

use std::net::SocketAddr;

use serde_json::json;
use talon_standins::{Act, Destination, Output, Provider, Reply, ToolServer};

use super::egress_proxy::EgressProxy;
use super::tls::{certified, tls_front};
use super::*;
use crate::actions::{Desk, FINANCE, FORTY, catalog, said};

const SECURE_AND_PLAIN: [(&str, &str); 2] =
    [("secure", "https://models.test"), ("plain", "http://plain.test")];

async fn proxy_before(provider: &Provider) -> EgressProxy {
    let proxy = EgressProxy::start().await;
    proxy.add_secure("models.test", provider.address).await;
    proxy.add_plain("plain.test", provider.address);
    proxy
}

fn through(proxy: &EgressProxy) -> String {
    format!("proxy_url: '{}', ca_file: ca.pem", proxy.url())
}

fn address_in(url: &str) -> SocketAddr {
    url.split('/').nth(2).unwrap().parse().unwrap()
}

async fn assert_keeps_the_password(rig: &Rig) {
    assert!(!rig.admin("GET /v1/config").await.to_string().contains("hunter2"));
    rig.assert_holds_none_of(&["hunter2", ENCODED_CREDENTIALS]);
}

#[tokio::test]
async fn model_calls_follow_the_proxy_variables_except_to_loopback() {
    for names in [["HTTPS_PROXY", "HTTP_PROXY"], ["https_proxy", "http_proxy"]] {
        let provider = Provider::start().await.unwrap();
        let proxy = proxy_before(&provider).await;
        let local = format!("http://{}", provider.address);
        let providers = [SECURE_AND_PLAIN[0], SECURE_AND_PLAIN[1], ("local", &local)];
        let url = proxy.url();
        let variables = names.map(|name| (name, url.as_str()));
        let rig = serve_with(site_with("ca_file: ca.pem", &providers), &variables).await;
        for (name, _) in providers {
            assert_eq!(status_of_chat(&rig, name).await, 200, "{name}");
        }
        let expected = ["CONNECT models.test:443", "POST http://plain.test/v1/chat/completions"];
        assert_eq!(proxy.asked(), expected);
        // The stand-in passes a plain request on as it is, so only the other two can show this.
        for call in [0, 2] {
            assert_eq!(provider.received()[call].header("proxy-authorization"), "");
        }
        assert_keeps_the_password(&rig).await;
    }
}

#[tokio::test]
async fn a_proxy_that_fails_a_model_call_is_named_without_its_password() {
    let provider = Provider::start().await.unwrap();
    let proxy = proxy_before(&provider).await;
    let unknown = [("unknown", "https://unknown.test"), ("unknown-plain", "http://unknown.test")];
    let site = site_with(&through(&proxy), &[SECURE_AND_PLAIN, unknown].concat());
    let rig = serve_with(site, &[("HTTPS_PROXY", "socks5://talon:hunter2@127.0.0.1:1")]).await;
    assert_eq!(status_of_chat(&rig, "secure").await, 200);
    let page = chat(&rig, "unknown-plain", false).send().await.unwrap();
    assert_eq!((page.status().as_u16(), page.text().await.unwrap()), (502, String::new()));
    provider.will(Reply::json(400, &json!({"error": "the provider's own"})));
    assert_eq!(answer(chat(&rig, "plain", false)).await.1["error"], "the provider's own");

    let (_held, closed) = closed_port();
    let wrong_password = format!("proxy_url: 'talon:hunter2@{}'", proxy.address);
    let down = format!("proxy_url: '{CREDENTIALS}@{closed}'");
    let cases = [
        (through(&proxy), "unknown", "unknown: proxy: the proxy refused the CONNECT request"),
        (wrong_password.clone(), "secure", "secure: proxy: proxy authorization required"),
        (wrong_password, "plain", "plain: proxy: proxy authorization required"),
        (down.clone(), "secure", "secure: proxy: Connection refused"),
        (down, "plain", "plain: proxy: Connection refused"),
        (String::new(), "secure", "secure: proxy: HTTPS_PROXY cannot be used"),
    ];
    for (network, name, logged) in cases {
        set_network(&rig, &network).await;
        let (reason, message) = unconnected_chat(&rig, name).await;
        assert_eq!(reason, "proxy", "{logged}");
        assert_says(message, "(not_sent): the egress proxy did not connect");
        assert_says(rig.site.read("serve.log").unwrap(), logged);
    }
    set_network(&rig, &format!("proxy_url: '{}'", proxy.url())).await;
    assert_eq!(unconnected_chat(&rig, "secure").await.0, "certificate");
    assert_eq!(provider.count(), 2);
    assert_keeps_the_password(&rig).await;
}

#[tokio::test]
async fn a_proxy_can_itself_speak_tls() {
    let provider = Provider::start().await.unwrap();
    let proxy = proxy_before(&provider).await;
    let front = tls_front(&certified("127.0.0.1"), proxy.address).await;
    let untrusted = format!("proxy_url: 'https://{CREDENTIALS}@{front}'");
    let rig = Rig::on(site_with(&untrusted, &SECURE_AND_PLAIN)).await;
    for (name, _) in SECURE_AND_PLAIN {
        assert_eq!(unconnected_chat(&rig, name).await.0, "proxy", "{name}");
    }
    set_network(&rig, &format!("{untrusted}, ca_file: ca.pem")).await;
    for (name, _) in SECURE_AND_PLAIN {
        assert_eq!(status_of_chat(&rig, name).await, 200, "{name}");
    }
}

#[tokio::test]
async fn an_attempt_is_unknown_only_if_the_proxy_fails_after_its_request_was_written() {
    let proxy = EgressProxy::start().await;
    let payments = Destination::start().await.unwrap();
    let site = site_with(&through(&proxy), &SECURE_AND_PLAIN);
    let destination =
        "url: 'https://pay.test/refunds?token=in-the-query', success: {status_codes: [201]}";
    site.agent("a", &catalog(destination, "")).unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments };

    desk.establish("op-1", FORTY).await;
    let refused = desk.agent("POST op-1/attempts").await;
    let facts = ["status", "result_provenance", "outcome_code", "connect_failure"];
    let facts = facts.map(|name| refused.1["attempt"][name].clone());
    assert_eq!(facts, ["failed", "not_dispatched", "dispatch_transport_error", "proxy"]);
    assert_eq!(desk.last_record().await["execution"]["connect_failure"], "proxy");
    assert_says(desk.site.read("serve.log").unwrap(), "action refund of agent a: proxy:");

    proxy.add_secure("pay.test", address_in(&desk.payments.url)).await;
    assert_eq!(desk.claim("op-1").await, "200 succeeded");
    let sent = &desk.payments.received()[0];
    assert!(sent.header("user-agent").starts_with("talon/"));
    assert_eq!(sent.header("proxy-authorization"), "");

    desk.payments.script().push_back(Act::Hang);
    desk.establish("op-2", FORTY).await;
    let cut_once_received = async {
        desk.payments.has_received(2).await;
        proxy.cut();
    };
    let (lost, ()) = tokio::join!(desk.agent("POST op-2/attempts"), cut_once_received);
    assert_eq!(said(&lost), "200 unknown");
    assert_eq!(lost.1["attempt"]["outcome_code"], "dispatch_response_lost");
    assert_eq!((&lost.1["attempt"]["connect_failure"], desk.payments.count()), (&Value::Null, 2));
    desk.assert_holds_none_of(&["hunter2", ENCODED_CREDENTIALS, "in-the-query"]);
}

#[tokio::test]
async fn webhooks_go_through_the_proxy_and_say_why_they_cannot() {
    let proxy = EgressProxy::start().await;
    let receiver = Destination::start().await.unwrap();
    let site = site_with(&through(&proxy), &SECURE_AND_PLAIN);
    let hooks = "webhooks: [{url: 'https://hooks.test/in-the-path', secret_name: hook}]\nnetwork:";
    site.edit_config("network:", hooks).unwrap();
    site.run("secrets set hook the-signing-key").unwrap();
    site.agent("a", &catalog("url: 'https://pay.test'", FINANCE)).unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments: receiver.clone() };

    desk.request("op-1").await;
    let last_error = async || desk.admin("GET /v1/webhooks").await[0]["last_error"].to_string();
    eventually(async || last_error().await.contains("it cannot be reached: proxy:")).await;
    proxy.add_secure("hooks.test", address_in(&receiver.url)).await;
    receiver.has_received(1).await;
    desk.assert_holds_none_of(&["hunter2", "in-the-path"]);
}

#[tokio::test]
async fn an_mcp_source_goes_through_the_proxy_and_says_why_it_cannot() {
    let proxy = EgressProxy::start().await;
    let tool = json!({"name": "refund", "inputSchema": {"type": "object", "properties": {"order": {}, "eur": {}}}});
    let server = ToolServer::start(vec![tool]).await.unwrap();
    proxy.add_secure("tools.test", address_in(&server.url)).await;
    let site = site_with(&through(&proxy), &SECURE_AND_PLAIN);
    let sources = "sources: {desk: {type: mcp, url: 'https://tools.test/mcp'}}";
    site.agent("a", &format!("actions: {{definitions: {{refund: {{source: desk}}}}, {sources}}}"))
        .unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments: Destination::start().await.unwrap() };
    let action = async || desk.admin("GET /v1/actions").await[0].take();
    eventually(async || action().await["input_schema"].is_object()).await;
    desk.establish("op-1", FORTY).await;
    assert_eq!(desk.claim("op-1").await, "200 succeeded");

    set_network(&desk, &format!("proxy_url: '{}'", proxy.url())).await;
    desk.establish("op-2", FORTY).await;
    let (_, failed) = desk.agent("POST op-2/attempts").await;
    let facts = ["outcome_code", "connect_failure"].map(|name| failed["attempt"][name].clone());
    assert_eq!(facts, ["source_unavailable", "certificate"]);
    eventually(async || action().await["source_problem"].to_string().contains("certificate")).await;
    assert_eq!(server.served().calls.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gateways_keys_and_a_commands_server_are_reached_through_the_proxy() {
    let proxy = EgressProxy::start().await;
    let key_server = Provider::start().await.unwrap();
    proxy.add_secure("keys.test", key_server.address).await;
    let site = site_with(&through(&proxy), &[("openai", "https://api.openai.com")]);
    for _ in 0..8 {
        key_server.will(Reply::Raw(200, Vec::new(), site.gateway.jwks().into()));
    }
    site.edit_config("jwks_file:", "jwks_url: https://keys.test/jwks.json #").unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);

    proxy.add_secure("talon.test", address_in(&rig.server().rest)).await;
    let listed = "agents list --json --url https://talon.test";
    assert_says(rig.site.run(listed).unwrap(), r#""a""#);
    let elsewhere = empty_site();
    let mut command = elsewhere.command(listed);
    command.env("HTTPS_PROXY", proxy.url()).env("TALON_ADMIN_KEY", rig.admin_key());
    command.arg("--ca-file").arg(rig.site.path("ca.pem"));
    let output = Output::of(&mut command).unwrap();
    assert!(output.stdout.contains(r#""a""#), "{}", output.stderr);
}
