//! Tests the clouds, the routes besides chat, and the names at the root address. This file has the set-up
//! that they share: two agents, and one stand-in behind every provider. Prices are the built-in ones.

mod credentials;
mod model_names;
mod sandboxes;
mod sdks;
mod stored;

use serde_json::{Value, json};
use talon_standins::{Provider, Reply, Site};

use crate::rig::*;

const KEY: &str = "key-of-a";
const OTHER_KEY: &str = "key-of-b";
const ALL_ROUTES: &str = "enabled_routes: [audio, background, batches, cached_contents, conversations, files, images, interactions]";
const VERTEX: &str = "api_family: vertex, project: acme, location: europe-west1";

/// A site that is being set up, and the stand-in for its providers.
struct Setup {
    site: Site,
    provider: Provider,
}

impl Setup {
    async fn new(baseline: &str) -> Self {
        let site = site(baseline, "");
        site.agent("b", "").unwrap();
        for (agent, key) in [("a", KEY), ("b", OTHER_KEY)] {
            site.run(&format!("secrets set {agent}-talon-key {key}")).unwrap();
        }
        Self { site, provider: Provider::start().await.unwrap() }
    }

    /// `more` is further keys of the provider's block.
    fn provider(self, name: &str, more: &str) -> Self {
        self.site.proxy_to(name, self.provider.address, more).unwrap();
        self
    }

    /// Replaces a provider's key with text that may hold spaces.
    fn secret(self, provider: &str, value: &Value) -> Self {
        self.site.write("secret.json", format!("{value:#}")).unwrap();
        let file = std::fs::File::open(self.site.path("secret.json")).unwrap();
        let status = self.site.command(&format!("secrets set {provider}-key")).stdin(file).output();
        assert!(status.unwrap().status.success());
        self
    }

    fn names(self, models: &str) -> Self {
        self.site
            .edit_config("  providers:\n", &format!("  models: {models}\n  providers:\n"))
            .unwrap();
        self
    }

    async fn serve(self) -> Rig {
        let mut rig = Rig::on(self.site).await;
        rig.provider = self.provider;
        rig
    }
}

impl Rig {
    /// Sends JSON as an agent. Returns the status, and the code if it is a refusal.
    async fn outcome(&self, call: &str, key: &str, body: &Value) -> String {
        let mut request = self.rest(call, key);
        if !body.is_null() {
            request = request.json(body);
        }
        outcome_of(request).await
    }

    fn provider_answers(&self, body: Value) {
        self.provider.will(Reply::json(200, &body));
    }

    /// The agent `a`'s spend today, and the part of it that is reserved.
    async fn spend(&self) -> (f64, f64) {
        let budget = &self.admin("GET /v1/agents/a").await["budgets"][0];
        (budget["spent"].as_f64().unwrap(), budget["reserved"].as_f64().unwrap())
    }

    /// Fails unless every recorded verdict follows from its facts, and a signed export verifies.
    fn assert_replays(&self) {
        self.site.run("replay check").unwrap();
        self.site.run("audit export --format signed-json -o signed.json").unwrap();
        let key = self.site.run("log verifier-key").unwrap();
        self.site.run(&format!("audit verify --file signed.json --verifier-key {key}")).unwrap();
    }
}

async fn outcome_of(request: reqwest::RequestBuilder) -> String {
    let (status, body) = answer(request).await;
    let error = &body["error"];
    let code = error["type"]
        .as_str()
        .or(error["details"][0]["reason"].as_str())
        .or(body["reason"].as_str());
    format!("{status} {}", code.unwrap_or_default()).trim().into()
}

fn message_batch(max_tokens: u64) -> Value {
    let params = json!({ "model": "claude-sonnet-4-6", "max_tokens": max_tokens, "messages": [] });
    json!({ "requests": [{ "custom_id": "r1", "params": params }] })
}

/// The results of [`message_batch`], which cost $0.00225 at batch prices.
fn message_batch_results() -> String {
    let usage = json!({ "input_tokens": 1000, "output_tokens": 100 });
    let message = json!({ "model": "claude-sonnet-4-6", "content": [], "usage": usage });
    format!(
        "{}\n",
        json!({ "custom_id": "r1", "result": { "type": "succeeded", "message": message } })
    )
}
