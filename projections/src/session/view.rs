//! A session as every surface shows it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::call::SessionSource;
use talon_domain::ids::{ActionName, AgentName, Seq, SessionId, TenantId, Token};
use talon_domain::money::Money;
use talon_domain::time::Timestamp;

use crate::CurrencyTotal;
use crate::evidence::{Evidence, Filter, Tokens};
use crate::operation::OperationView;
use crate::run::RunView;
use crate::views::views;

/// Whether a session takes new work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Open,
    Completed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Completed => "completed",
        })
    }
}

views! {
    /// The calls and operations that a client groups under one id.
    struct Session {
        id: SessionId,
        /// The id that the caller asserted.
        external_session_id: Token,
        tenant_id: TenantId,
        agent_id: AgentName,
        status: Status,
        source: SessionSource,
        /// The first client that named itself. It is attribution, and grants nothing.
        managed_by: String,
        created_at: Timestamp,
        updated_at: Timestamp,
        last_activity_at: Timestamp,
        #[optional]
        completed_at: Option<Timestamp>,
        /// An approval is pending, an operation is failed or unknown, or a call or the run failed for good.
        attention_required: bool,
        pending_approvals: u64,
        /// The actions of those approvals.
        waiting_on: Vec<ActionName>,
        unknown_operations: u64,
        failed_operations: u64,
        /// Model calls that a retry or a fallback saved, and those that none did.
        recovered_failures: u64,
        unrecovered_failures: u64,
        /// The latest failure. A denial is none.
        last_issue: Option<String>,
        /// Model calls, allowed and denied. A retry is not one more.
        requests: u64,
        denials: u64,
        /// Requests for an action that were refused. They are no part of `requests` or `denials`.
        #[optional]
        refused_operations: u64,
        /// The reason code of the latest denial.
        #[optional]
        last_denial: String,
        total_cost: Money,
        /// The part of it that no provider reported, and the part of that which open calls hold.
        estimated_cost: Money,
        reserved_cost: Money,
        /// That of its latest allowed call.
        currency: String,
        /// What it spent before the prices changed their currency.
        #[optional]
        other_currencies: Vec<CurrencyTotal>,
        /// As providers reported them. An estimate adds none.
        total_tokens: u64,
        tokens: Tokens,
        /// The record that opened it.
        first_sequence: Seq,
        /// How many records it has.
        events: u64,
        /// The native run that it belongs to. Lists leave it out.
        #[optional] run: Option<RunView>,
        /// The latest 100, the oldest first. Lists leave them out.
        #[optional]
        operations: Vec<OperationView>,
        #[optional]
        timeline: Vec<Moment>,
        /// With `as_of`, it says which records a wrong clock has dated on the other side of that time.
        #[optional]
        warning: String,
    }
    /// One record in a session's timeline.
    struct Moment {
        sequence: Seq,
        time: Timestamp,
        kind: String,
        summary: String,
        evidence_id: String,
    }
}

/// The most operations, and the most moments, that one session shows.
pub(crate) const DETAILS_MAX: usize = 100;

impl Session {
    /// All that Talon has refused it: calls, replies and operations.
    pub fn all_denials(&self) -> u64 {
        self.denials + self.refused_operations
    }

    /// The filter that selects this session's evidence, and no other agent's.
    pub fn filter(&self) -> Filter {
        Filter {
            scope: Scope::of(&self.tenant_id, &self.agent_id),
            session: Some(self.external_session_id.to_string()),
            ..Filter::default()
        }
    }
}

impl From<&Evidence> for Moment {
    fn from(record: &Evidence) -> Self {
        Self {
            sequence: record.log.sequence,
            time: record.timestamp,
            kind: record.kind().into(),
            summary: record.summary(),
            evidence_id: record.id.clone(),
        }
    }
}
