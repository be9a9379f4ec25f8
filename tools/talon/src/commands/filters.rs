//! The flags that several commands share to narrow what they show. Each type serializes to the
//! query parameters of the REST API.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use talon_domain::ids::{AgentName, TenantId};

use crate::context::Context;

// Callers choose their own ids, so an id may need its owner to be unambiguous.
#[derive(Clone, Default, clap::Args, Serialize)]
pub(crate) struct OwnerFilter {
    #[arg(long = "tenant", value_name = "TENANT")]
    pub(super) tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    pub(super) agent_id: Option<AgentName>,
}

// These flags narrow a list of operations, approvals or runs.
#[derive(clap::Args, Serialize)]
pub(crate) struct ListFilter {
    #[arg(long = "tenant", value_name = "TENANT")]
    tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    agent_id: Option<AgentName>,
    #[arg(long = "session", value_name = "SESSION")]
    session_id: Option<String>,
    #[arg(long)]
    pub(super) status: Option<String>,
    #[arg(skip)]
    pub(super) order: Option<&'static str>,
    #[arg(skip)]
    pub(super) recovery_hold: Option<bool>,
    /// 0 lists all
    #[arg(long, default_value_t = 100)]
    #[serde(skip)]
    pub(super) limit: usize,
}

impl ListFilter {
    /// Fetches the matching items of the list at `/v1/<route>`.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        context: &Context,
        route: &str,
    ) -> Result<Vec<T>> {
        context
            .read_as_approver_or_admin(async |client| client.list(&[route], self, self.limit).await)
            .await
    }
}
