//! Tests that a failed connection says why: to the caller, in the evidence, in the server's log and
//! in `talon doctor --providers`.

use rcgen::generate_simple_self_signed;
use serde_json::json;
use talon_standins::{Provider, Reply};
use tokio::net::TcpListener;

use super::egress_proxy::EgressProxy;
use super::tls::{certified, tls_front};
use super::*;

/// Returns what `talon doctor --providers` prints about the providers, and whether it passed.
fn doctor(site: &Site) -> (String, bool) {
    let output = site.try_run("doctor --providers").unwrap();
    assert!(!output.stdout.contains("hunter2") && !output.stderr.contains("hunter2"));
    (output.stdout, output.success)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_failed_connection_is_named() {
    let provider = Provider::start().await.unwrap();
    let (_held, closed) = closed_port();
    let self_signed = generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let stranger = tls_front(&self_signed, provider.address).await;
    let misnamed = tls_front(&certified("other.test"), provider.address).await;
    // A label of more than 63 bytes cannot be put into a query, so the resolver sends none.
    let unknown = format!("http://{}.test", "a".repeat(64));
    let cases = [
        ("unknown", unknown, "dns", "not found in DNS"),
        ("closed", format!("http://{closed}"), "refused", "refused the connection"),
        ("closed-tls", format!("https://{closed}"), "refused", "refused the connection"),
        ("stranger", format!("https://{stranger}"), "certificate", "certificate was not accepted"),
        ("misnamed", format!("https://{misnamed}"), "certificate", "certificate was not accepted"),
        ("no-tls", format!("https://{}", provider.address), "tls", "TLS handshake"),
    ];
    let providers: Vec<_> = cases.iter().map(|(name, url, ..)| (*name, url.as_str())).collect();
    let rig = Rig::on(site_with("ca_file: ca.pem", &providers)).await;
    let (report, passed) = doctor(&rig.site);
    assert!(!passed);
    assert_says(&report, "put a private CA in network.ca_file");
    for (name, url, expected, told) in &cases {
        let (reason, message) = unconnected_chat(&rig, name).await;
        assert_eq!(reason, *expected, "{name}");
        assert_says(message, told);
        assert_says(rig.site.run("audit list --limit 1").unwrap(), &format!("({expected})"));
        let logged = format!("cannot connect to provider {name}: {expected}: ");
        assert_says(rig.site.read("serve.log").unwrap(), &logged);
        assert_says(&report, &format!("{name}: cannot connect to {url}: {expected}: "));
    }
    assert_eq!(provider.count(), 0);
}

#[tokio::test]
async fn a_handshake_that_is_never_answered_times_out_unsent() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    let site = site_with("ca_file: ca.pem", &[("silent", &url)]);
    site.edit_config("gateway:\n", "gateway:\n  timeouts: {connect_timeout: 20ms}\n").unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(unconnected_chat(&rig, "silent").await.0, "timeout");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_doctor_takes_the_way_of_calls_and_sends_no_key() {
    let provider = Provider::start().await.unwrap();
    let proxy = EgressProxy::start().await;
    proxy.add_secure("models.test", provider.address).await;
    let network = format!("proxy_url: '{}', ca_file: ca.pem", proxy.url());
    let site = site_with(&network, &[("remote", "https://models.test/v1beta/openai")]);
    site.edit_config("base_url:", "secret_name: remote-key, base_url:").unwrap();
    site.run("secrets set remote-key vault-key").unwrap();
    site.run("doctor").unwrap();
    assert_eq!(provider.count(), 0);

    provider.will(Reply::json(401, &json!({})));
    let (report, passed) = doctor(&site);
    let way = format!("through the proxy http://{} from network.proxy_url", proxy.address);
    let url = "https://models.test/v1beta/openai/models";
    assert_says(report, &format!("remote: {url} answered 401 in HTTP/1.1, {way}"));
    assert!(passed);
    assert_eq!(provider.received()[0].header("authorization"), "");

    provider.will(Reply::json(404, &json!({})));
    assert_says(doctor(&site).0, "check its base_url");
    site.edit_config("https://models.test", "http://unknown.test").unwrap();
    let (report, passed) = doctor(&site);
    assert_says(report, "the proxy may have answered in its place");
    assert!(!passed);
}
