//! Puts Talon between the official SDKs and a real model server, and checks what it charged.

use serde_json::Value;
use talon_standins::{Recorder, SandboxFront, Supervisor};

use super::server::ModelServer;
use super::usage::{PRICES, ServerUsage};
use crate::proxy::{KEY, charged};
use crate::rig::{Rig, eventually, evidence, run_python, site};

/// The address that the SDKs put in their prompts.
pub(super) const EMAIL: &str = "ana@example.org";

/// How the SDKs' calls reach Talon.
#[derive(Clone, Copy)]
pub(super) enum Route {
    Proxy,
    Sandbox,
}

pub(super) struct Lane {
    pub(super) rig: Rig,
    /// The recorder sits directly in front of the model server, so it sees what Talon let through.
    pub(super) recorder: Recorder,
    server: ModelServer,
    openai_url: String,
    anthropic_url: String,
}

impl Lane {
    /// `baseline` is the organization's policy, in YAML's flow style.
    pub(super) async fn start(route: Route, baseline: &str) -> Self {
        let site = site(baseline, "");
        site.write("pricing/models.yaml", PRICES).unwrap();
        // The SDKs hold none of these keys, so a call succeeds only if its route adds one.
        let provider_keys = match route {
            Route::Proxy => vec!["vault-key-of-openai", "vault-key-of-anthropic"],
            Route::Sandbox => vec![Supervisor::PROVIDER_KEY],
        };
        let server = ModelServer::start(&site, &provider_keys).await;
        let recorder = Recorder::start(server.address()).await.unwrap();

        match route {
            Route::Proxy => {
                site.proxy_to("openai", recorder.address, "").unwrap();
                site.proxy_to("anthropic", recorder.address, "").unwrap();
                site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
                let rig = Rig::on(site).await;
                let openai_url = format!("{}/v1/proxy/openai", rig.server().rest);
                let anthropic_url = format!("{}/v1/proxy/anthropic", rig.server().rest);
                Self { rig, recorder, server, openai_url, anthropic_url }
            }
            Route::Sandbox => {
                site.govern_responses("").unwrap();
                let rig = Rig::on(site).await;
                let openai_url = start_front(&rig, "api.openai.com", &recorder).await;
                let anthropic_url = start_front(&rig, "api.anthropic.com", &recorder).await;
                Self { rig, recorder, server, openai_url, anthropic_url }
            }
        }
    }

    /// Runs one class of replay-tests/python/test_model.py, which makes its calls one at a time.
    pub(super) async fn run_sdk_tests(&self, class: &str) {
        let variables = [
            ("OPENAI_URL", self.openai_url.as_str()),
            ("ANTHROPIC_URL", self.anthropic_url.as_str()),
            ("AGENT_KEY", KEY),
            ("EMAIL", EMAIL),
        ];
        run_python(&format!("test_model.{class}"), &variables).await;
    }

    /// Returns the record that settled each call to the model server, the oldest first.
    pub(super) async fn settlements(&self) -> Vec<Value> {
        eventually(async || self.budget().await["reserved"] == 0.0).await;
        let mut records = evidence(&self.rig.site, "");
        records.retain(|record| record["invocation_type"] == "gateway_response");
        assert_eq!(records.len(), self.recorder.calls().len(), "each call is settled once");
        records
    }

    async fn budget(&self) -> Value {
        let mut agent = self.rig.admin("GET /v1/agents/a").await;
        agent["budgets"][0].take()
    }

    /// Checks every call so far, and the totals, against what the model server reported.
    pub(super) async fn assert_cost_equals_server_usage(&self) {
        let settlements = self.settlements().await;
        let mut total_micro_usd = 0;
        let mut cached_tokens = 0;
        let mut output_tokens = 0;
        for (call, record) in self.recorder.calls().iter().zip(&settlements) {
            let usage = ServerUsage::of(call).expect("the server reports its usage");
            let expected = ("reported", dollars(usage.cost_micro_usd()));
            assert_eq!(charged(record), expected, "{} used {usage:?}: {record}", call.request.uri);
            total_micro_usd += usage.cost_micro_usd();
            cached_tokens += usage.cached_input;
            output_tokens += record["execution"]["tokens"]["output"].as_u64().unwrap();
        }
        assert!(cached_tokens > 0, "no call tested the price of cached tokens");
        assert_eq!(output_tokens, self.server.generated_tokens().await);

        let costs = self.rig.admin("GET /v1/costs").await;
        assert_eq!(costs["total_cost"], dollars(total_micro_usd));
        assert_eq!(self.budget().await["spent"], dollars(total_micro_usd));
    }
}

/// Returns the URL at which the sandbox `a` reaches the model server as if it were `provider_host`.
async fn start_front(rig: &Rig, provider_host: &str, recorder: &Recorder) -> String {
    let front = SandboxFront {
        supervisor: rig.supervisor.clone(),
        gateway: rig.site.gateway.clone(),
        sandbox: "a".into(),
        provider_host: provider_host.into(),
        upstream: recorder.address,
    };
    let address = front.start().await.unwrap();
    format!("http://{address}")
}

fn dollars(micro_usd: u64) -> f64 {
    micro_usd as f64 / 1e6
}
