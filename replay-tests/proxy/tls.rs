//! Tests providers that speak TLS. On Linux, `SSL_CERT_FILE` names the system's root certificates.

use rcgen::generate_simple_self_signed;

use super::*;
use crate::network::tls::tls_front;

/// Makes one call to a provider whose certificate is for `name`. Gives its status, and how many
/// requests reached the provider.
async fn call_provider_certified_for(name: &str, is_trusted: bool) -> (u16, usize) {
    let identity = generate_simple_self_signed([name.to_owned()]).unwrap();
    let stranger = generate_simple_self_signed([name.to_owned()]).unwrap();
    let provider = Provider::start().await.unwrap();
    let front = tls_front(&identity, provider.address).await;

    let site = site("", "");
    site.proxy_to("openai", front, "").unwrap();
    site.edit_config(&format!("http://{front}"), &format!("https://{front}")).unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let root = if is_trusted { &identity } else { &stranger };
    site.write("roots.pem", root.cert.pem()).unwrap();
    let mut serve = site.command("serve --port 0");
    serve.env("SSL_CERT_FILE", site.path("roots.pem")).env_remove("SSL_CERT_DIR");
    let rig = Rig::with_command(site, &mut serve).await;

    let (status, _body) = text_of(rig.chat("hello")).await;
    (status, provider.count())
}

#[tokio::test]
async fn a_call_reaches_only_a_provider_whose_certificate_is_trusted_and_names_it() {
    assert_eq!(call_provider_certified_for("127.0.0.1", true).await, (200, 1));
    assert_eq!(call_provider_certified_for("127.0.0.1", false).await, (502, 0));
    assert_eq!(call_provider_certified_for("other.example", true).await, (502, 0));
}
