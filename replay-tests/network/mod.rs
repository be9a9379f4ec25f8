//! Tests the way out of the network. This file has the set-up that its tests share.
//!
//! Every connection goes to loopback. A name that ends in `.test` is known only to a test's own proxy.

mod egress_proxy;
mod failures;
mod http2;
mod proxies;
mod real_servers;
pub(crate) mod tls;

use serde_json::Value;
use talon_standins::{Dialect, Site};

use crate::proxy::KEY;
use crate::rig::*;

/// The proxies' user and password, as a URL holds them.
const CREDENTIALS: &str = "talon:hunter2%40proxy";
/// The same, as `Proxy-Authorization` holds them.
const ENCODED_CREDENTIALS: &str = "dGFsb246aHVudGVyMkBwcm94eQ==";

/// Makes a site whose only providers are these names at these base URLs. `network` is the keys of
/// that block.
fn site_with(network: &str, providers: &[(&str, &str)]) -> Site {
    let site = site("{}", "");
    let mut blocks = String::new();
    for (name, url) in providers {
        blocks += &format!("    {name}: {{enabled: true, base_url: '{url}'}}\n");
    }
    let built_in = "    openai: {enabled: true}\n    anthropic: {enabled: true}\n";
    site.edit_config(built_in, &blocks).unwrap();
    site.edit_config("gateway:\n", &format!("network: {{{network}}}\ngateway:\n")).unwrap();
    // Windows tools save a file with a byte order mark.
    site.write("ca.pem", format!("\u{feff}{}", tls::ca_pem())).unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    site
}

async fn serve_with(site: Site, variables: &[(&str, &str)]) -> Rig {
    let mut serve = site.command("serve --port 0");
    serve.envs(variables.iter().copied());
    Rig::with_command(site, &mut serve).await
}

/// Replaces the keys of the `network:` block, and puts them in force.
async fn set_network(rig: &Rig, network: &str) {
    let config = rig.site.read("talon.config.yaml").unwrap();
    let line = config.lines().find(|line| line.starts_with("network:")).unwrap();
    rig.site.edit_config(line, &format!("network: {{{network}}}")).unwrap();
    rig.reload().await;
}

fn chat(rig: &Rig, provider: &str, stream: bool) -> reqwest::RequestBuilder {
    let (_, path, body) = Dialect::Chat.request("hello", stream);
    rig.rest(&format!("POST /v1/proxy/{provider}{path}"), KEY).json(&body)
}

async fn status_of_chat(rig: &Rig, provider: &str) -> u16 {
    answer(chat(rig, provider, false)).await.0
}

/// Makes a call that must find no connection and cost nothing. Returns the reason in its evidence,
/// and the message that its caller got.
async fn unconnected_chat(rig: &Rig, provider: &str) -> (Value, String) {
    let (status, body) = answer(chat(rig, provider, false)).await;
    assert_eq!((status, &body["error"]["code"]), (502, &"upstream_unavailable".into()), "{body}");
    let execution = &rig.settlement().await["execution"];
    assert_eq!((&execution["error"], execution["cost"].as_f64()), (&"not_sent".into(), Some(0.0)));
    (execution["connect_failure"].clone(), body["error"]["message"].as_str().unwrap().into())
}

/// Holds a port on which nothing listens.
fn closed_port() -> (tokio::net::TcpSocket, std::net::SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}
