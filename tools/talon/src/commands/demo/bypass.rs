//! The demo's step in which the gateway asks Talon about new sandboxes.

use anyhow::{Result, anyhow, bail};
use serde_json::json;
use talon_standins::{GatewayApi, Outcome, Principal, Request};

use super::sandbox::question;
use super::stage::{Demo, detail};

impl Demo {
    pub(super) async fn bypass(&mut self) -> Result<()> {
        self.step("A sandbox whose policy goes around Talon is never created")?;
        let gateway = GatewayApi::start(&self.supervisor, &self.site.gateway).await?;
        let developer = Principal::user("developer-1", "developer");
        let rules =
            json!({ "models": { "endpoints": [{ "host": "api.openai.com", "port": 443 }] } });
        let mut request = json!({
            "name": "job-1",
            "labels": { "talon-agent": "coder" },
            "spec": { "policy": { "networkPolicies": rules } },
        });
        let Err(refused) = gateway.create(&developer, request.clone()).await? else {
            bail!("the demo expected the policy to be refused");
        };
        let reason = refused.reason.split("; ").next().unwrap_or_default();
        detail(format_args!("its policy admits api.openai.com, and leaves Talon out\n  {reason}"))?;

        let hosts = ["127.0.0.1", "api.anthropic.com", "api.openai.com"];
        let entry = json!({ "middleware": "talon", "endpoints": { "include": hosts } });
        request["spec"]["policy"]["networkMiddlewares"] = json!({ "talon-governance": entry });
        let sandbox = gateway
            .create(&developer, request)
            .await?
            .map_err(|refused| anyhow!(refused.reason))?;
        detail("with Talon's entry it is created, and its label talon-agent=coder binds it")?;
        let asked = Request { sandbox: sandbox.clone(), ..question("gpt-5.4-mini") };
        self.call("job-1 asks gpt-5.4-mini", &asked, Outcome::Forwarded).await?;
        gateway.delete(&developer, &sandbox).await?;
        let unbound = Outcome::Denied("workload_identity_unbound".into());
        self.call("job-1 asks after its deletion", &asked, unbound).await
    }
}
