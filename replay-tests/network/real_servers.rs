//! Tests the way out against programs that others wrote: Squid as the egress proxy, nginx as a
//! provider's HTTP/2 front, and the official SDKs as callers. `.ci/run` installs them.

use std::fs::{File, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use talon_standins::Provider;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::tls::certified;
use super::*;

/// A server in the foreground, with a directory of its own. Dropping this kills it.
struct Daemon {
    process: Child,
    dir: Site,
}

impl Daemon {
    /// Returns once the server listens at `address`.
    async fn start(dir: Site, command: &mut Command, address: SocketAddr) -> Self {
        // Started by root, Squid goes on as another user.
        std::fs::set_permissions(dir.path(""), Permissions::from_mode(0o777)).unwrap();
        let errors = File::create(dir.path("stderr")).unwrap();
        let process = command.stderr(errors).spawn().expect("the lane has installed the program");
        let mut daemon = Self { process, dir };
        eventually(async || {
            let has_ended = daemon.process.try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", daemon.dir.read("stderr").unwrap());
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        daemon
    }

    /// Waits until the access log has this many lines that hold `text`.
    async fn has_logged(&self, text: &str, lines: usize) {
        eventually(async || self.logged(text) >= lines).await;
    }

    fn logged(&self, text: &str) -> usize {
        self.dir.read("access.log").unwrap().lines().filter(|line| line.contains(text)).count()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // A failure means that the process is gone already.
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// Squid takes the names from a file, asks for a password, and lets only `models.test` be reached.
async fn squid(address: SocketAddr) -> Daemon {
    let dir = empty_site();
    let root = dir.path("").display().to_string();
    dir.write("hosts", "127.0.0.1 models.test\n").unwrap();
    // This is the password in `CREDENTIALS`, as `openssl passwd -apr1` writes it.
    dir.write("users", "talon:$apr1$talon$Xfo9RJ.R9gNw3tXsMFOUG/\n").unwrap();
    let config = format!(
        "http_port {address}
visible_hostname squid.test
hosts_file {root}hosts
dns_nameservers 127.0.0.1
pinger_enable off
pid_filename none
netdb_filename none
cache_log /dev/null
access_log stdio:{root}access.log
cache deny all
auth_param basic program /usr/lib/squid/basic_ncsa_auth {root}users
acl known proxy_auth REQUIRED
acl models dstdomain -n models.test
http_access deny !known
http_access allow models
http_access deny all
"
    );
    dir.write("squid.conf", config).unwrap();
    let mut command = Command::new("squid");
    command.args(["-N", "-d", "1", "-f"]).arg(dir.path("squid.conf"));
    // Every Squid makes shared memory under the same names, so two that start at once can collide.
    static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _alone = STARTING.lock().await;
    Daemon::start(dir, &mut command, address).await
}

/// nginx retires each connection after a few requests, as every provider's front does after many.
async fn nginx(address: SocketAddr, provider: SocketAddr) -> Daemon {
    let dir = empty_site();
    let identity = certified("models.test");
    dir.write("cert.pem", identity.cert.pem()).unwrap();
    dir.write("key.pem", identity.signing_key.serialize_pem()).unwrap();
    let config = format!(
        "daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  log_format short '$server_protocol $status';
  access_log access.log short;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  keepalive_requests 50;
  server {{
    listen {address} ssl http2;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    location / {{ proxy_pass http://{provider}; proxy_buffering off; }}
  }}
}}
"
    );
    dir.write("nginx.conf", config).unwrap();
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path(""));
    Daemon::start(dir, &mut command, address).await
}

/// Talon, with Squid before nginx before the stand-in provider.
struct Chain {
    rig: Rig,
    provider: Provider,
    squid: Daemon,
    nginx: Daemon,
    squid_address: SocketAddr,
}

impl Chain {
    async fn start() -> Self {
        let provider = Provider::start().await.unwrap();
        let [squid_address, nginx_address] =
            [closed_port(), closed_port()].map(|(_, address)| address);
        let squid = squid(squid_address).await;
        let nginx = nginx(nginx_address, provider.address).await;
        let secure = format!("https://models.test:{}", nginx_address.port());
        let providers = [
            ("openai", secure.as_str()),
            ("anthropic", &secure),
            ("versioned", &format!("{secure}/v1beta/openai")),
            ("plain", &format!("http://models.test:{}", provider.address.port())),
            ("forbidden", "https://forbidden.test"),
            ("forbidden-plain", "http://forbidden.test"),
        ];
        let site = site_with("ca_file: ca.pem", &providers);
        let fixed =
            "openai: {secret_name: key, headers: {OpenAI-Organization: ours, OpenAI-Project: ''}, ";
        site.edit_config("openai: {", fixed).unwrap();
        site.edit_config("anthropic: {", "anthropic: {secret_name: key, ").unwrap();
        site.run("secrets set key vault-key").unwrap();
        let url = format!("http://{CREDENTIALS}@{squid_address}");
        let rig = serve_with(site, &[("HTTPS_PROXY", &url), ("HTTP_PROXY", &url)]).await;
        Self { rig, provider, squid, nginx, squid_address }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Squid and nginx; .ci/run runs it"]
async fn network_lane_each_call_arrives_once_while_nginx_retires_its_connections() {
    const CALLERS: usize = 40;
    const CALLS_EACH: usize = 10;
    let Chain { rig, provider, nginx, squid: _squid, .. } = Chain::start().await;
    let mut callers = JoinSet::new();
    for caller in 0..CALLERS {
        let request = chat(&rig, "openai", caller % 2 == 0);
        callers.spawn(async move {
            for _ in 0..CALLS_EACH {
                let response = request.try_clone().unwrap().send().await.unwrap();
                let status = response.status();
                let text = response.text().await.unwrap();
                assert!(status == 200 && !text.contains("error"), "{status} {text}");
            }
        });
    }
    callers.join_all().await;
    assert_eq!(provider.count(), CALLERS * CALLS_EACH);
    nginx.has_logged("HTTP/2.0 200", CALLERS * CALLS_EACH).await;

    set_network(&rig, "ca_file: ca.pem, http2: false").await;
    assert_eq!(status_of_chat(&rig, "openai").await, 200);
    nginx.has_logged("HTTP/1.1 200", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Squid and nginx; .ci/run runs it"]
async fn network_lane_squid_forwards_plain_http_and_its_refusals_are_named() {
    let Chain { rig, provider, squid, squid_address, nginx: _nginx } = Chain::start().await;
    assert_eq!(status_of_chat(&rig, "plain").await, 200);
    assert_eq!(provider.received()[0].header("proxy-authorization"), "");
    squid.has_logged("POST http://models.test", 1).await;

    assert_eq!(unconnected_chat(&rig, "forbidden").await.0, "proxy");
    let page = chat(&rig, "forbidden-plain", false).send().await.unwrap();
    assert_eq!((page.status().as_u16(), page.text().await.unwrap()), (403, String::new()));

    set_network(&rig, &format!("proxy_url: '{CREDENTIALS}@{squid_address}', ca_file: ca.pem"))
        .await;
    let report = failure(&rig.site, "doctor --providers");
    assert_says(&report, "/v1/models answered 200 in HTTP/2, through the proxy");
    assert_says(&report, "https://forbidden.test: proxy: the proxy refused the CONNECT request");

    set_network(&rig, &format!("proxy_url: 'talon:wrong@{squid_address}'")).await;
    for name in ["openai", "plain"] {
        assert_eq!(unconnected_chat(&rig, name).await.0, "proxy", "{name}");
    }
    rig.assert_holds_none_of(&["hunter2", ENCODED_CREDENTIALS]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Squid, nginx and Python with the official SDKs; .ci/run runs it"]
async fn network_lane_the_official_clients_reach_a_provider_as_its_operator_has_set_it_up() {
    let chain = Chain::start().await;
    run_python("test_network", &[("TALON_URL", &chain.rig.server().rest), ("AGENT_KEY", KEY)])
        .await;
    let names = ["authorization", "api-key", "x-api-key", "openai-organization", "openai-project"];
    let mut arrived = Vec::new();
    for request in chain.provider.received().iter() {
        let headers = names.map(|name| request.header(name));
        arrived.push(format!("{} {}", request.uri.path(), headers.join("|")));
    }
    arrived.sort();
    let expected = [
        "/openai/deployments/gpt-4o-mini/chat/completions |vault-key||ours|",
        "/openai/responses |vault-key||ours|",
        "/v1/chat/completions Bearer vault-key|||ours|",
        "/v1/messages ||vault-key||",
        "/v1beta/openai/chat/completions ||||",
    ];
    assert_eq!(arrived, expected);
}
