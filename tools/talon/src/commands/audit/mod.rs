//! `talon audit` lists, verifies, exports and imports evidence, and erases sealed content.

mod erase;
mod export;
mod import;
mod show;
mod verify;

use anyhow::{Context as _, Result};
pub(super) use export::Export;
use serde::Serialize;
use talon_api::rest::Day;
use talon_domain::{AgentName, RuntimeRef, TenantId};
use talon_projections::evidence::Evidence;

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Audit {
    /// List evidence records, the newest first
    List {
        #[command(flatten)]
        selection: Selection,
        /// 0 lists all
        #[arg(long, default_value_t = 20)]
        limit: usize,
        #[arg(long)]
        json: bool,
    },
    /// Show one record
    Show {
        /// The default is the newest
        id: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Verify a signed export, or the log and records in it
    Verify(Box<verify::Verify>),
    /// Write evidence records, the oldest first
    Export(Export),
    /// Record the denials that OpenShell made by itself
    ImportExternal(import::Import),
    /// Destroy operations' sealed arguments and reasons for good
    Erase(erase::Erase),
}

#[derive(Default, clap::Args, Serialize)]
pub(crate) struct Selection {
    #[arg(long = "tenant", value_name = "TENANT")]
    tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    agent_id: Option<AgentName>,
    /// Talon's id or the asserted one
    #[arg(long = "session", value_name = "SESSION")]
    session_id: Option<String>,
    /// The caller's id or Talon's reference
    #[arg(long = "operation", value_name = "OPERATION")]
    operation_id: Option<String>,
    #[arg(long = "sandbox", value_name = "SANDBOX_ID")]
    sandbox_id: Option<RuntimeRef>,
    /// An invocation type, such as gateway or config_reload
    #[arg(long = "type", value_name = "TYPE")]
    invocation_type: Option<String>,
    /// Only denials
    #[arg(long)]
    violations_only: bool,
    /// The first UTC day, as YYYY-MM-DD
    #[arg(long, value_name = "DAY")]
    from: Option<Day>,
    /// The last UTC day
    #[arg(long, value_name = "DAY")]
    to: Option<Day>,
}

impl Selection {
    pub(super) fn of_type(invocation_type: &str) -> Self {
        Self { invocation_type: Some(invocation_type.into()), ..Self::default() }
    }

    /// Fetches the newest `limit` records that match. A limit of 0 fetches all of them.
    async fn records(&self, context: &Context, limit: usize) -> Result<Vec<Evidence>> {
        context
            .with_client(Need::Read, async |client| client.list(&["evidence"], self, limit).await)
            .await
    }
}

impl Audit {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { selection, limit, json } => list(context, &selection, limit, json).await,
            Self::Show { id, json } => {
                let record = match id {
                    Some(id) => get(context, &id).await?,
                    None => newest(context).await?,
                };
                if json { output::json(&record) } else { show::one(&record) }
            }
            Self::Verify(verify) => verify.run(context).await,
            Self::ImportExternal(import) => import.run(context).await,
            Self::Erase(erase) => erase.run(context).await,
            Self::Export(export) => export.run(context).await,
        }
    }
}

async fn get(context: &Context, id: &str) -> Result<Evidence> {
    context
        .with_client(Need::Read, async |client: &Client| client.get(&["evidence", id], &()).await)
        .await
}

async fn newest(context: &Context) -> Result<Evidence> {
    let mut records = Selection::default().records(context, 1).await?;
    records.pop().context("there is no record yet")
}

pub(super) async fn list(
    context: &Context,
    selection: &Selection,
    limit: usize,
    json: bool,
) -> Result<()> {
    let records = selection.records(context, limit).await?;
    if json { output::json(&records) } else { show::list(&records) }
}
