//! `talon audit`.

mod export;
mod show;

use anyhow::{Context as _, Result, bail, ensure};
pub(super) use export::Export;
use serde::Serialize;
use serde_json::json;
use talon_api::rest::{Day, Verification};
use talon_domain::{AgentName, RuntimeRef, TenantId};
use talon_projections::Order;
use talon_projections::evidence::Evidence;

use super::log;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, count, say};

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
    /// Verify the log, and that a record or a session's records are in it
    Verify {
        id: Option<String>,
        #[arg(long, conflicts_with = "id")]
        session: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Write evidence records, the oldest first
    Export(Export),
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
    #[arg(skip)]
    order: Order,
}

impl Selection {
    pub(super) fn of_type(invocation_type: &str) -> Self {
        Self { invocation_type: Some(invocation_type.into()), ..Self::default() }
    }

    async fn records(&self, context: &Context, limit: usize) -> Result<Vec<Evidence>> {
        context
            .with_client(Need::Read, async |it| it.list((&["evidence"], self), Some(limit)).await)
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
                    None => Selection::default()
                        .records(context, 1)
                        .await?
                        .pop()
                        .context("there is no record yet")?,
                };
                if json { output::json(&record) } else { show::one(&record) }
            }
            Self::Verify { id: None, session: None, json } => log::verify(context, json).await,
            Self::Verify { id, session, json } => verify(context, id, session, json).await,
            Self::Export(export) => export.run(context).await,
        }
    }
}

async fn get(context: &Context, id: &str) -> Result<Evidence> {
    context
        .with_client(Need::Read, async |client: &Client| client.get(&["evidence", id], &()).await)
        .await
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

async fn verify(
    context: &Context,
    id: Option<String>,
    session_id: Option<String>,
    json: bool,
) -> Result<()> {
    if let Verification::Damaged(damage) = log::verification(context).await? {
        bail!("{damage}");
    }
    let records = match id {
        Some(id) => vec![get(context, &id).await?],
        None => Selection { session_id, ..Selection::default() }.records(context, 0).await?,
    };
    ensure!(!records.is_empty(), "session not found");
    if json {
        let ids: Vec<_> = records.iter().map(|record| &record.id).collect();
        return output::json(&json!({ "status": "intact", "verified": ids }));
    }
    say(format_args!("VALID: {} in an intact log.", count(records.len(), "record")))
}
