//! `talon approver` and `talon read-key` issue, list and revoke people's credentials.

use anyhow::{Result, bail};
use reqwest::Method;
use talon_api::rest::{Changed, CredentialView, Issued, NewCredential};
use talon_domain::ids::{Group, PersonName, TenantId};
use talon_domain::time::Timestamp;
use talon_runtime::now;

use super::expiry;
use crate::client::{Client, Need, fetch_json};
use crate::context::Context;
use crate::output::{self, list, note, say, table, time};

#[derive(clap::Args)]
pub(crate) struct Credentials {
    #[command(subcommand)]
    action: Action,
    /// An approver's default is `default`. A read-only key with none sees every tenant
    #[arg(long, global = true)]
    tenant: Option<TenantId>,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Issue a credential, and print it once
    Add {
        /// It stays in the log for good
        #[arg(long)]
        name: PersonName,
        /// An approver's groups, such as finance,legal
        #[arg(long, value_delimiter = ',')]
        groups: Vec<Group>,
        /// A time from now, such as 90d or 12h, or the UTC day at whose start it ends
        #[arg(long, value_name = "WHEN", value_parser = expiry::parse)]
        expires: Option<Timestamp>,
    },
    List,
    /// End a credential at once
    Revoke {
        /// Its name or id
        #[arg(required_unless_present = "name")]
        who: Option<String>,
        #[arg(long, conflicts_with = "who")]
        name: Option<String>,
    },
}

impl Credentials {
    /// Runs the command for one role, which is `approver` or `reader`.
    pub(crate) async fn run(self, context: &Context, role: &str) -> Result<()> {
        let need = if matches!(self.action, Action::List) { Need::Read } else { Need::Write };
        let work = async |client: &Client| match &self.action {
            Action::Add { name, groups, expires } => {
                self.add(client, role, name, groups, *expires).await
            }
            Action::List => self.print(self.all(client, role).await?),
            Action::Revoke { who, name } => {
                let who = who.as_deref().or(name.as_deref()).unwrap_or_default();
                self.revoke(client, role, who).await
            }
        };
        context.with_client(need, work).await
    }

    async fn add(
        &self,
        client: &Client,
        role: &str,
        name: &PersonName,
        groups: &[Group],
        expires_at: Option<Timestamp>,
    ) -> Result<()> {
        let new = NewCredential {
            role: role.into(),
            name: name.clone(),
            tenant_id: self.tenant.clone(),
            groups: groups.to_vec(),
            expires_at,
        };
        let issued: Issued = client.post_json(&["credentials"], &new).await?;
        if self.json {
            return output::json(&issued);
        }
        note(format_args!("The credential of {name}, shown only this once:"));
        say(issued.credential)
    }

    /// Fetches the credentials of this role, and of the tenant if `--tenant` names one.
    async fn all(&self, client: &Client, role: &str) -> Result<Vec<CredentialView>> {
        let mut all: Vec<CredentialView> = client.get(&["credentials"], &()).await?;
        all.retain(|credential| {
            credential.role == role
                && (self.tenant.is_none() || credential.tenant_id == self.tenant)
        });
        Ok(all)
    }

    fn print(&self, all: Vec<CredentialView>) -> Result<()> {
        if self.json {
            return output::json(&all);
        }
        let row = |credential: CredentialView| {
            let state = match (credential.revoked_at, credential.expires_at) {
                (Some(at), _) => format!("revoked {}", time(at)),
                (None, Some(at)) if !credential.works_at(now()) => format!("expired {}", time(at)),
                (None, Some(at)) => format!("active until {}", time(at)),
                (None, None) => "active".into(),
            };
            let tenant = credential.tenant_id.map_or("(all)".into(), |tenant| tenant.to_string());
            [
                credential.id.to_string(),
                credential.name.to_string(),
                tenant,
                list(credential.groups),
                time(credential.issued_at),
                state,
            ]
        };
        table(
            ["id", "name", "tenant", "groups", "issued", "state"],
            all.into_iter().map(row),
            "None yet. `add` issues one.",
        )
    }

    async fn revoke(&self, client: &Client, role: &str, who: &str) -> Result<()> {
        let mut named = self.all(client, role).await?;
        named.retain(|credential| {
            credential.id.to_string() == who || credential.name.as_str().eq_ignore_ascii_case(who)
        });
        let active: Vec<_> = named.iter().filter(|credential| credential.works_at(now())).collect();
        let credential = match active[..] {
            [one] => one,
            // Revoking twice is no error, so the latest of those that have ended will do.
            [] if !named.is_empty() => &named[named.len() - 1],
            [] => bail!("no credential has that name or id; `list` shows them"),
            _ => bail!("several tenants have that name; give --tenant, or the id"),
        };
        let request = client.request(Method::DELETE, &["credentials", &credential.id.to_string()]);
        let result: Changed = fetch_json(request).await?;
        if self.json {
            output::json(&result)
        } else {
            say(format_args!("The credential of {} is revoked.", credential.name))
        }
    }
}
