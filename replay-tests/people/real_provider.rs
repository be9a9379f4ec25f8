//! Signs in at npm's `oidc-provider`, which signs every token of these tests itself, the bad ones too.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use talon_standins::http;

use super::*;
use crate::actions::{FINANCE, KEY};

const CLIENT_SECRET: &str = "the:client's+secret";
const MORE: &str =
    ", client_secret_name: sso-secret, extra_parameters: {prompt: consent}, rights_lifetime: 5s";

/// replay-tests/node/identity.mjs, which is ended when this is dropped.
struct RealProvider {
    issuer: String,
    process: Child,
}

impl RealProvider {
    fn start(public_url: &str) -> Self {
        let dir =
            std::env::var_os("LANE_NODE").expect("LANE_NODE names the lane's Node.js programs");
        let mut command = Command::new("node");
        command.current_dir(dir).args(["identity.mjs", public_url, CLIENT_SECRET]);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines =
            BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let issuer = lines.find(|line| line.starts_with("http")).unwrap();
        Self { issuer, process }
    }

    /// The program's own comment lists what it can be told.
    async fn tell(&self, query: &str) {
        let told = http().post(format!("{}/control?{query}", self.issuer)).send().await.unwrap();
        assert_eq!(told.status(), 204);
    }

    async fn connect(&self, desk: &Desk, public_url: &str) {
        use_single_sign_on(&desk.site, &self.issuer, GROUPS, MORE);
        desk.site.edit_config(PUBLIC_URL, public_url).unwrap();
        desk.site.run(&format!("secrets set sso-secret {CLIENT_SECRET}")).unwrap();
        desk.reload().await;
    }
}

impl Drop for RealProvider {
    fn drop(&mut self) {
        // A failure means that the process is gone already.
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs oidc-provider; .ci/run runs it"]
async fn sdk_lane_only_a_fresh_token_for_talon_under_a_published_key_signs_in() {
    let provider = RealProvider::start(PUBLIC_URL);
    let desk = Desk::open(FINANCE).await;
    provider.connect(&desk, PUBLIC_URL).await;
    provider.tell("account=ana&groups=audit").await;
    let sign_in = async || Browser::of("ana", &desk).sign_in().await;
    assert_says(sign_in().await.text, "ana@example.com");

    // An answer works once, and only in the browser that asked for it.
    let mut browser = Browser::of("ana", &desk);
    let callback = browser.begin_sign_in().await;
    let mut copy = browser.clone();
    assert_says(Browser::of("ana", &desk).open(&callback).await.text, "begun in another browser");
    assert_eq!(browser.open(&callback).await.status, 200);
    assert_says(copy.open(&callback).await.text, "expired or been used");

    provider.tell("rotate=now").await;
    assert_eq!(sign_in().await.status, 200);
    for (fault, refusal) in [
        ("expired", "ID token has expired"),
        ("replayed", "belongs to another sign-in"),
        ("wrong_audience", "meant for another client"),
        ("retired_key", "not signed by any key that it publishes"),
        ("unsigned", "not signed by any key that it publishes"),
    ] {
        provider.tell(&format!("fault={fault}")).await;
        let mut browser = Browser::of("ana", &desk);
        let page = browser.sign_in().await;
        assert_eq!(page.status, 401, "{fault}");
        assert_says(page.text, refusal);
        assert!(!browser.is_signed_in().await, "{fault}");
    }
    assert_eq!(evidence(&desk.site, "--type sign_in").len(), 3);
    desk.assert_holds_none_of(&["ana@example.com", CLIENT_SECRET]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs oidc-provider; .ci/run runs it"]
async fn sdk_lane_rotating_refresh_tokens_keep_a_persons_groups_current() {
    let provider = RealProvider::start(PUBLIC_URL);
    let desk = Desk::open(FINANCE).await;
    provider.connect(&desk, PUBLIC_URL).await;
    provider.tell("account=ana&groups=finance&groups=audit").await;
    let token = Browser::of("ana", &desk).token().await;
    assert_eq!(status_of(&desk, "GET /v1/reviews", &token).await, 200);

    provider.tell("account=ana&groups=audit").await;
    eventually(async || status_of(&desk, "GET /v1/reviews", &token).await == 403).await;
    provider.tell("rotate=now").await;
    provider.tell("account=ana&groups=platform").await;
    eventually(async || status_of(&desk, "GET /v1/secrets", &token).await == 200).await;
    provider.tell("remove=ana").await;
    eventually(async || desk.last_record().await["policy_decision"]["action"] == "rights_lapsed")
        .await;
    assert_eq!(status_of(&desk, "GET /v1/me", &token).await, 401);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs oidc-provider, Chromium and Playwright; .ci/run runs it"]
async fn browser_lane_a_developer_signs_in_and_makes_a_key() {
    let desk = Desk::open(FINANCE).await;
    // Another host's name makes the provider another site to the browser, as a real one is.
    let public_url = desk.server().rest.replace("127.0.0.1", "localhost");
    let provider = RealProvider::start(&public_url);
    provider.connect(&desk, &public_url).await;
    provider.tell("account=ana&groups=dev&groups=finance").await;
    run_python("test_sign_in", &[("TALON_URL", &desk.server().rest), ("AGENT_KEY", KEY)]).await;
}
