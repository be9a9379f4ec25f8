//! `talon agents add`.

use anyhow::{Result, bail, ensure};
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::json;
use talon_api::rest::{ConfigStatus, NewSecret, SecretView};
use talon_config::{AGENT_FILE, AgentSource};
use talon_domain::{AgentName, TenantId};
use talon_runtime::new_credential;

use crate::client::{Client, Need, send};
use crate::commands::{quoted, write_new};
use crate::context::Context;
use crate::output::{self, note, say};

#[derive(clap::Args)]
pub(super) struct Add {
    name: AgentName,
    #[arg(long)]
    description: Option<String>,
    /// Who answers for it
    #[arg(long)]
    owner: Option<String>,
    /// Print the file, and write and store nothing
    #[arg(long)]
    dry_run: bool,
    /// The Go Talon needs this flag when there is no baseline. Here there always is one.
    #[arg(long = "no-company-policy", hide = true)]
    _no_company_policy: bool,
}

pub(crate) struct NewAgent {
    pub(crate) name: AgentName,
    pub(crate) description: Option<String>,
    pub(crate) owner: Option<String>,
    pub(crate) tenant: Option<TenantId>,
}

impl NewAgent {
    fn secret_name(&self) -> String {
        format!("{}-talon-key", self.name)
    }

    pub(crate) fn file(&self, with_key: bool) -> String {
        let lines = [
            Some(format!("name: {}", quoted(&self.name))),
            self.tenant.as_ref().map(|tenant| format!("tenant_id: {}", quoted(tenant))),
            self.description.as_ref().map(|text| format!("description: {}", quoted(text))),
            with_key.then(|| format!("key: {{secret_name: {}}}", quoted(self.secret_name()))),
            self.owner
                .as_ref()
                .map(|owner| format!("use_case: {{owners: {{technical: {}}}}}", quoted(owner))),
        ];
        let lines = lines.into_iter().flatten().collect::<Vec<_>>().join("\n  ");
        format!(
            "agent:
  {lines}
# The baseline in talon.config.yaml applies. Override it here, for instance:
# policies:
#   cost_limits: {{daily: 5}}
#   models: {{allowed: [gpt-5.4-mini]}}
"
        )
    }
}

impl Add {
    pub(super) async fn run(
        &self,
        context: &Context,
        tenant: Option<TenantId>,
        json: bool,
    ) -> Result<()> {
        let (name, description, owner) =
            (self.name.clone(), self.description.clone(), self.owner.clone());
        let agent = NewAgent { name, description, owner, tenant };
        let (name, secret) = (&agent.name, agent.secret_name());
        let path = match context.sources.installation()?.agents {
            AgentSource::Dir(dir) => dir.join(name.as_str()).join(AGENT_FILE),
            AgentSource::File { path, .. } if !path.exists() => path,
            AgentSource::File { .. } => {
                bail!("set agents_dir in talon.config.yaml to have a second agent")
            }
        };
        if self.dry_run {
            return say(format_args!("# {}\n{}", path.display(), agent.file(true)));
        }
        let known = context
            .sources
            .load()
            .config
            .is_ok_and(|config| config.policy.agents.contains_key(name));
        ensure!(!known && !path.exists(), "there is already an agent named {name}");

        let key = new_credential("talon_agent_");
        let store = async |client: &Client| {
            let secrets: Vec<SecretView> = client.get(&["secrets"], &()).await?;
            let taken = secrets.iter().any(|it| it.name.as_str() == secret);
            ensure!(
                !taken,
                "the vault already has {secret}; `talon secrets delete {secret}` erases it"
            );
            write_new(&[(path.clone(), agent.file(true))], false)?;
            let value = NewSecret {
                value: key.expose_secret().into(),
                tenants: Vec::new(),
                agents: vec![name.clone()],
            };
            let stored =
                send(client.request(Method::PUT, &["secrets", &secret]).json(&value)).await;
            stored.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
            let status: ConfigStatus = client.post(&["config", "reload"]).await?;
            if status.errors.is_empty()
                && client.request(Method::GET, &["agents", name.as_str()]).send().await?.status()
                    == 404
            {
                std::fs::remove_file(&path)?;
                send(client.request(Method::DELETE, &["secrets", &secret])).await?;
                bail!(
                    "this installation does not read {}; run this beside its configuration, or give --config",
                    path.display()
                );
            }
            Ok(status)
        };
        for error in context.with_client(Need::Write, store).await?.errors {
            note(format_args!("warning: the agent cannot work until this is mended: {error}"));
        }
        if json {
            return output::json(
                &json!({ "name": name, "file": path, "secret_name": secret, "key": key.expose_secret() }),
            );
        }
        say(format_args!(
            "Wrote {}\nIts key, shown only this once:\n{}",
            path.display(),
            key.expose_secret()
        ))
    }
}
