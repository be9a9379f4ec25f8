//! Chooses evidence records, by flags or by id, and fetches them.

use anyhow::{Context as _, Result};
use serde::Serialize;
use talon_api::rest::Day;
use talon_domain::ids::{AgentName, RuntimeRef, TenantId};
use talon_projections::evidence::{Evidence, WholeCall};

use crate::client::{Client, Need};
use crate::context::Context;

#[derive(Default, clap::Args, Serialize)]
pub(crate) struct Selection {
    #[arg(long = "tenant", value_name = "TENANT")]
    pub(super) tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    pub(super) agent_id: Option<AgentName>,
    /// Talon's id or the asserted one
    #[arg(long = "session", value_name = "SESSION")]
    pub(super) session_id: Option<String>,
    /// The caller's id or Talon's reference
    #[arg(long = "operation", value_name = "OPERATION")]
    pub(super) operation_id: Option<String>,
    #[arg(long = "sandbox", value_name = "SANDBOX_ID")]
    pub(super) sandbox_id: Option<RuntimeRef>,
    /// An invocation type, such as gateway or config_reload
    #[arg(long = "type", value_name = "TYPE")]
    pub(super) invocation_type: Option<String>,
    /// Only denials
    #[arg(long)]
    pub(super) violations_only: bool,
    /// The code of a denial, a failure or a warning, such as budget_exceeded or provider_404
    #[arg(long, value_name = "CODE")]
    pub(super) reason: Option<String>,
    #[arg(long)]
    pub(super) model: Option<String>,
    /// A kind of data that was found, such as email
    #[arg(long, value_name = "KIND")]
    pub(super) data_kind: Option<String>,
    /// What was done with that kind, or with any
    #[arg(long, value_parser = ["in_clear", "redacted", "blocked", "cut"])]
    pub(super) handling: Option<String>,
    /// A person's whole name, or their id
    #[arg(long)]
    pub(super) person: Option<String>,
    /// The first UTC day, as YYYY-MM-DD
    #[arg(long, value_name = "DAY")]
    pub(super) from: Option<Day>,
    /// The last UTC day
    #[arg(long, value_name = "DAY")]
    pub(super) to: Option<Day>,
}

impl Selection {
    pub(crate) fn of_type(invocation_type: &str) -> Self {
        Self { invocation_type: Some(invocation_type.into()), ..Self::default() }
    }

    /// Fetches the newest `limit` records that match. A limit of 0 fetches all of them.
    pub(super) async fn records(&self, context: &Context, limit: usize) -> Result<Vec<Evidence>> {
        context
            .with_client(Need::Read, async |client| client.list(&["evidence"], self, limit).await)
            .await
    }
}

pub(super) async fn get(context: &Context, id: &str) -> Result<Evidence> {
    context
        .with_client(Need::Read, async |client: &Client| client.get(&["evidence", id], &()).await)
        .await
}

pub(super) async fn whole_call(context: &Context, id: &str) -> Result<WholeCall> {
    let get = async |client: &Client| client.get(&["evidence", id, "call"], &()).await;
    context.with_client(Need::Read, get).await
}

pub(super) async fn newest(context: &Context) -> Result<Evidence> {
    let mut records = Selection::default().records(context, 1).await?;
    records.pop().context("there is no record yet")
}
