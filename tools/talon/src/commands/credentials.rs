//! `talon approver` and `talon read-key`.

use anyhow::{Result, bail};
use reqwest::Method;
use talon_api::rest::{Changed, CredentialView, Issued, NewCredential};
use talon_domain::{Group, PersonName, TenantId};

use crate::client::{Client, Need, send};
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
    /// `role` is `approver` or `reader`.
    pub(crate) async fn run(self, context: &Context, role: &str) -> Result<()> {
        let need = if matches!(self.action, Action::List) { Need::Read } else { Need::Write };
        context
            .with_client(need, async |client| match &self.action {
                Action::Add { name, groups } => {
                    let (name, groups) = (name.clone(), groups.clone());
                    let new = NewCredential {
                        role: role.into(),
                        name,
                        tenant_id: self.tenant.clone(),
                        groups,
                    };
                    let issued: Issued =
                        send(client.request(Method::POST, &["credentials"]).json(&new))
                            .await?
                            .json()
                            .await?;
                    if self.json {
                        return output::json(&issued);
                    }
                    note(format_args!("The credential of {}, shown only this once:", new.name));
                    say(issued.credential)
                }
                Action::List => self.print(self.all(client, role).await?),
                Action::Revoke { who, name } => {
                    self.revoke(client, role, who.as_ref().or(name.as_ref()).map_or("", |it| it))
                        .await
                }
            })
            .await
    }

    async fn all(&self, client: &Client, role: &str) -> Result<Vec<CredentialView>> {
        let mut all: Vec<CredentialView> = client.get(&["credentials"], &()).await?;
        all.retain(|it| it.role == role && (self.tenant.is_none() || it.tenant_id == self.tenant));
        Ok(all)
    }

    fn print(&self, all: Vec<CredentialView>) -> Result<()> {
        if self.json {
            return output::json(&all);
        }
        let row = |it: CredentialView| {
            let state = it.revoked_at.map_or("active".into(), |at| format!("revoked {}", time(at)));
            let tenant = it.tenant_id.map_or("(all)".into(), |it| it.to_string());
            [
                it.id.to_string(),
                it.name.to_string(),
                tenant,
                list(it.groups),
                time(it.issued_at),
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
        named.retain(|it| it.id.to_string() == who || it.name.as_str().eq_ignore_ascii_case(who));
        let credential =
            match named.iter().filter(|it| it.revoked_at.is_none()).collect::<Vec<_>>()[..] {
                [one] => one,
                [] if !named.is_empty() => &named[0],
                [] => bail!("no credential has that name or id; `list` shows them"),
                _ => bail!("several tenants have that name; give --tenant, or the id"),
            };
        let request = client.request(Method::DELETE, &["credentials", &credential.id.to_string()]);
        let result: Changed = send(request).await?.json().await?;
        if self.json {
            output::json(&result)
        } else {
            say(format_args!("The credential of {} is revoked.", credential.name))
        }
    }
}
