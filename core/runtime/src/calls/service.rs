//! What the proxy's calls and the sandboxes' calls have in common.

use std::sync::Arc;

use talon_domain::command::{Command, Refusal};
use talon_domain::ids::{Owner, SessionId, Token};
use tokio_util::sync::CancellationToken;

use super::decider::Decider;
use super::proxy::targets::TargetOrder;
use super::sandbox::awaited::AwaitedReplies;
use super::settlement::Settlements;
use crate::access::service::Access;
use crate::admission::service::Admission;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::sealing::Sealer;
use crate::ledger::service::Ledger;
use crate::permits::rules::{AgentOrAdminPermit, Permit};
use crate::policy::active::Active;
use crate::policy::live::LivePolicy;
use crate::refusals::service::Refusals;
use crate::refusals::undecided::Undecided;
use crate::secrets::Secrets;
use crate::storage::contents::Contents;
use crate::support::metrics::Metrics;

/// The service for model calls.
///
/// It takes no permit for them. A call's key or token is part of what the writer decides on, so a revoked
/// one is refused there, in the same turn, on every node.
pub struct Calls {
    pub(super) ledger: Arc<Ledger>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) access: Arc<Access>,
    pub(super) admission: Arc<Admission>,
    pub(super) refusals: Arc<Refusals>,
    pub(super) secrets: Arc<Secrets>,
    /// These two keep the arguments of a sandbox's MCP call that waits for approval.
    pub(super) sealer: Arc<Sealer>,
    pub(super) contents: Contents,
    pub(super) metrics: Arc<Metrics>,
    pub(super) decider: Decider,
    pub(super) settlements: Arc<Settlements>,
    pub(crate) awaited_replies: Arc<AwaitedReplies>,
    pub(super) target_order: TargetOrder,
    /// This ends the calls that outlast the drain at shutdown.
    pub(super) stopping: CancellationToken,
}

impl Calls {
    pub(crate) fn new(
        foundation: &Foundation,
        access: Arc<Access>,
        settlements: Arc<Settlements>,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            access,
            admission: foundation.admission.clone(),
            refusals: foundation.refusals.clone(),
            secrets: foundation.secrets.clone(),
            sealer: foundation.sealer.clone(),
            contents: foundation.contents.clone(),
            metrics: foundation.metrics.clone(),
            decider: Decider::new(foundation),
            settlements,
            awaited_replies: Arc::default(),
            target_order: TargetOrder::default(),
            stopping,
        }
    }

    pub(super) fn active(&self) -> Result<Arc<Active>, Undecided> {
        self.policy.active().or(Err(Undecided::LogUnavailable))
    }

    /// Whether the calls that are open are being cut off.
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Counts a model call for which its caller's share has no room, and gives its refusal.
    pub fn refuse_overloaded(&self) -> Undecided {
        self.metrics.undecided(Undecided::Overloaded.code());
        Undecided::Overloaded
    }

    /// Completes the session that an agent knows by this name, so that it takes no more work. Doing so
    /// again changes nothing.
    pub async fn complete_session(
        &self,
        permit: &AgentOrAdminPermit,
        owner: &Owner,
        name: &Token,
    ) -> Result<SessionId, Fault> {
        if !permit.read().covers(owner) {
            return Err(Refusal::SessionNotFound.into());
        }
        let id = SessionId::of(&owner.tenant, &owner.agent, name);
        let command = Command::CompleteSession { id, by: permit.actor() };
        self.ledger.submit(permit.attribute(command)).await?;
        Ok(id)
    }
}
