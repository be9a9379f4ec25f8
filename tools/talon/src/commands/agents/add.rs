//! `talon agents add` writes a new agent's file and stores its key.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use talon_api::rest::{ConfigStatus, NewSecret, SecretView};
use talon_config::{AGENT_FILE, AgentSource};
use talon_domain::ids::{AgentName, TenantId};
use talon_runtime::new_credential;

use crate::client::{Client, Need, send};
use crate::context::Context;
use crate::files::write_new;
use crate::output::{self, note, quoted, say};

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

/// What goes into the file of a new agent.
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

    /// Returns the text of the agent's file. With `with_key`, it names the secret that holds its key.
    pub(crate) fn file(&self, with_key: bool) -> String {
        let mut lines = vec![format!("name: {}", quoted(&self.name))];
        if let Some(tenant) = &self.tenant {
            lines.push(format!("tenant_id: {}", quoted(tenant)));
        }
        if let Some(description) = &self.description {
            lines.push(format!("description: {}", quoted(description)));
        }
        if with_key {
            lines.push(format!("key: {{secret_name: {}}}", quoted(self.secret_name())));
        }
        if let Some(owner) = &self.owner {
            lines.push(format!("use_case: {{owners: {{technical: {}}}}}", quoted(owner)));
        }
        let lines = lines.join("\n  ");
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

    /// Writes the file, stores the key and reloads. Both are taken back if the installation
    /// turns out not to read that file.
    async fn install(
        &self,
        client: &Client,
        path: &Path,
        key: &SecretString,
    ) -> Result<ConfigStatus> {
        let secret = self.secret_name();
        let secrets: Vec<SecretView> = client.get(&["secrets"], &()).await?;
        let is_taken = secrets.iter().any(|stored| stored.name.as_str() == secret);
        ensure!(
            !is_taken,
            "the vault already has {secret}; `talon secrets delete {secret}` erases it"
        );

        write_new(&[(path.to_owned(), self.file(true))], false)?;
        let value = NewSecret {
            value: key.expose_secret().into(),
            tenants: Vec::new(),
            agents: vec![self.name.clone()],
        };
        let request = client.request(Method::PUT, &["secrets", &secret]).json(&value);
        if let Err(error) = send(request).await {
            // The vault's error is the one to report, and a file that stays has no key to work with.
            std::fs::remove_file(path).ok();
            return Err(error);
        }

        let status: ConfigStatus = client.post(&["config", "reload"]).await?;
        if status.errors.is_empty() && self.is_unknown_to(client).await? {
            std::fs::remove_file(path)?;
            send(client.request(Method::DELETE, &["secrets", &secret])).await?;
            bail!(
                "this installation does not read {}; run this beside its configuration, or give --config",
                path.display()
            );
        }
        Ok(status)
    }

    async fn is_unknown_to(&self, client: &Client) -> Result<bool> {
        let response = client.request(Method::GET, &["agents", self.name.as_str()]).send().await?;
        Ok(response.status() == 404)
    }
}

impl Add {
    pub(super) async fn run(
        &self,
        context: &Context,
        tenant: Option<TenantId>,
        json: bool,
    ) -> Result<()> {
        let name = &self.name;
        let agent = NewAgent {
            name: name.clone(),
            description: self.description.clone(),
            owner: self.owner.clone(),
            tenant,
        };
        let path = file_path(context, name)?;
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
        let install = async |client: &Client| agent.install(client, &path, &key).await;
        let status = context.with_client(Need::Write, install).await?;
        for error in status.errors {
            note(format_args!("warning: the agent cannot work until this is mended: {error}"));
        }
        if json {
            let secret = agent.secret_name();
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

/// Returns where this installation would look for the agent's file.
fn file_path(context: &Context, name: &AgentName) -> Result<PathBuf> {
    match context.sources.installation()?.agents {
        AgentSource::Dir(dir) => Ok(dir.join(name.as_str()).join(AGENT_FILE)),
        AgentSource::File { path, .. } if !path.exists() => Ok(path),
        AgentSource::File { .. } => {
            bail!("set agents_dir in talon.config.yaml to have a second agent")
        }
    }
}
