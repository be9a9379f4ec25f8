//! What needs an operator's attention: why, how often, since when, and how urgently.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_config::{Problem, Settings};
use talon_domain::access::Scope;
use talon_domain::ids::AgentName;
use talon_domain::limits::Period;
use talon_domain::money::Money;
use talon_domain::policy::Generation;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use super::fold::Fleet;
use super::troubles::{self, Trouble};
use super::view::AgentView;
use crate::evidence::causes::{
    CauseKind, FLOW_WARNING, IGNORED_HEADER, UNATTRIBUTED_CALL, UNPRICED_MODEL, explain_failure,
};
use crate::operation::{Operations, WaitsFor};
use crate::text::{counted, join, or_empty, rounded};
use crate::views::views;

/// After this many refusals or failures with no success between, an agent seems unable to work.
const CRITICAL_IN_A_ROW: u64 = 3;

/// How urgent a notice is, the most urgent first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The agent cannot work, or an effect or a control is in doubt.
    Critical,
    /// Something waits for a person, or has gone wrong for some requests.
    Warning,
    /// The agent works, but its records or costs are less exact than they could be.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

views! {
    /// One thing that needs attention.
    struct Notice {
        severity: Severity,
        /// The word for it in `attention`.
        reason: String,
        /// It is for people, and programs should not parse it.
        message: String,
        /// The evidence filter `reason` finds its records by this.
        #[optional]
        cause: String,
        /// How many requests, operations or sandboxes it is about.
        #[optional]
        count: u64,
        /// The time of the first of them, and of the latest.
        #[optional]
        since: Option<Timestamp>,
        #[optional]
        last_at: Option<Timestamp>,
        /// When it ends by itself.
        #[optional]
        until: Option<Timestamp>,
    }
}

impl Notice {
    fn new(severity: Severity, reason: impl Into<String>, message: String) -> Self {
        Self {
            severity,
            reason: reason.into(),
            message,
            cause: String::new(),
            count: 0,
            since: None,
            last_at: None,
            until: None,
        }
    }

    /// Sorts notices by severity. A critical state, such as a budget that is used up, comes before the
    /// refusals that follow from it. Among the others, the latest events come before all states, so that
    /// approvals which wait as usual hide no failure.
    pub fn urgency(&self) -> impl Ord + use<> {
        let is_a_critical_event = self.severity == Severity::Critical && self.last_at.is_some();
        (self.severity, is_a_critical_event, Reverse(self.last_at))
    }

    fn of_trouble(trouble: &Trouble) -> Self {
        let code = trouble.code.as_str();
        let calls = counted(trouble.count(), "call");
        // A disabled agent's requests are refused because an operator wants that.
        let is_stuck = trouble.in_a_row >= CRITICAL_IN_A_ROW && code != "agent_disabled";
        let severity = if is_stuck { Severity::Critical } else { Severity::Warning };
        let notice = match (trouble.kind, code) {
            (CauseKind::Failure, _) => {
                let providers = join(trouble.providers.keys(), " and ");
                let message = format!("{calls} to {providers} failed: {}", explain_failure(code));
                Self::new(severity, "recent_failures", message)
            }
            (_, FLOW_WARNING) => {
                let message = format!("{calls} broke a flow rule that only warns");
                Self::new(Severity::Warning, "flow_warnings", message)
            }
            (_, UNPRICED_MODEL) => {
                let message =
                    format!("{calls} used a model with no price, at its provider's highest");
                Self::new(Severity::Note, "unpriced_model", message)
            }
            (_, IGNORED_HEADER) => {
                let message = format!("{calls} had a malformed session header, which was left out");
                Self::new(Severity::Note, "ignored_header", message)
            }
            (_, UNATTRIBUTED_CALL) => {
                let message = format!("{calls} had an end user or a tag that was left out");
                Self::new(Severity::Note, "unattributed_calls", message)
            }
            _ => {
                let refusals = counted(trouble.count(), "refusal");
                let message = format!("{refusals}: {}", code.replace('_', " "));
                Self::new(severity, "refused_requests", message)
            }
        };
        Self {
            cause: trouble.code.clone(),
            count: trouble.count(),
            since: trouble.first_at(),
            last_at: Some(trouble.last_at),
            ..notice
        }
    }
}

/// How one daily or monthly cap stands, whether it is the agent's own or shared.
pub(super) struct CapStanding<'a> {
    /// The start of its words in `attention`, such as `daily` or `team_daily`.
    pub(super) name: String,
    pub(super) period: Period,
    /// Such as " of team dev". It is empty for the agent's own.
    pub(super) of_whom: String,
    /// It leaves out what open calls hold, most of which comes back.
    pub(super) settled: Money,
    pub(super) limit: Money,
    pub(super) currency: &'a str,
    pub(super) resets_at: Timestamp,
}

pub(super) fn is_low(settled: Money, limit: Money) -> bool {
    settled.approximate() >= 0.8 * limit.approximate()
}

impl Fleet {
    /// The notices about requests that belong to no agent, such as those with an unknown key.
    pub fn notices_of_no_agent(
        reader: &Reader,
        now: Timestamp,
    ) -> Result<Vec<Notice>, EngineError> {
        let troubles = troubles::recent(reader, None, now)?;
        // Anyone who reaches the server can cause these, so none of them is critical.
        let notice =
            |trouble| Notice { severity: Severity::Warning, ..Notice::of_trouble(trouble) };
        Ok(troubles.iter().map(notice).collect())
    }
}

impl AgentView {
    fn add_reason(&mut self, reason: &str) {
        if !self.attention.iter().any(|known| known == reason) {
            self.attention.push(reason.into());
        }
    }

    fn raise(&mut self, notice: Notice) {
        self.add_reason(&notice.reason);
        self.notices.push(notice);
        self.notices.sort_by_key(Notice::urgency);
    }

    pub(super) fn note_cap(&mut self, cap: CapStanding<'_>) {
        let CapStanding { name, period, of_whom, settled, limit, currency, resets_at } = cap;
        if !is_low(settled, limit) {
            return;
        }
        let low = format!("{name}_budget_low");
        self.add_reason(&low);
        let figures = format!("{} of {}", rounded(settled, currency), rounded(limit, currency));
        let notice = if settled >= limit {
            let message =
                format!("The {period} budget{of_whom} is used up ({figures}), so calls are denied");
            Notice::new(Severity::Critical, format!("{name}_budget_exhausted"), message)
        } else {
            let message = format!("The {period} budget{of_whom} is low ({figures})");
            Notice::new(Severity::Warning, low, message)
        };
        self.raise(Notice { until: Some(resets_at), ..notice });
    }

    /// Raises all that the fleet's own fold and the policy show.
    pub(super) fn raise_own_notices(
        &mut self,
        reader: &Reader,
        generation: &Generation,
        now: Timestamp,
    ) -> Result<(), EngineError> {
        for budget in self.budgets.clone() {
            self.note_cap(CapStanding {
                name: budget.period.to_string(),
                period: budget.period,
                of_whom: String::new(),
                settled: budget.spent - budget.reserved,
                limit: budget.limit,
                currency: &budget.currency,
                resets_at: budget.resets_at,
            });
        }
        self.note_open_operations();
        for trouble in troubles::recent(reader, Some(&self.owner()), now)? {
            self.raise(Notice::of_trouble(&trouble));
        }
        if let Some(first) = self.missed_creations.first() {
            let message = self.missed_creations_in_words();
            self.raise(Notice {
                count: self.missed_creations.len() as u64,
                since: Some(first.allowed_at),
                ..Notice::new(Severity::Critical, "missed_creation_notice", message)
            });
        }
        self.note_unmatched_rules(generation);
        Ok(())
    }

    fn note_open_operations(&mut self) {
        let count = self.activity.pending_approvals;
        if count > 0 {
            let message = format!("{} waiting", counted(count, "approval"));
            self.raise(Notice {
                count,
                ..Notice::new(Severity::Warning, "pending_approvals", message)
            });
        }
        let count = self.activity.unknown_operations;
        if count > 0 {
            let message = format!("{} with an unknown outcome", counted(count, "operation"));
            self.raise(Notice {
                count,
                ..Notice::new(Severity::Critical, "unknown_outcomes", message)
            });
        }
    }

    fn note_unmatched_rules(&mut self, generation: &Generation) {
        if generation.unmatched_pattern(&self.name).is_some() {
            let message =
                "A rule names a tool that no source has listed; see `talon doctor`".into();
            self.raise(Notice::new(Severity::Critical, "unmatched_rule", message));
        }
        if let Some(unmatched) = &self.activity.last_unmatched_flow_rule
            && unmatched.generation == generation.id()
        {
            let message = format!("{}, so that rule checks none of its values", unmatched.rule);
            let notice = Notice::new(Severity::Critical, "unmatched_flow_rule", message);
            self.raise(Notice { last_at: Some(unmatched.at), ..notice });
        }
    }

    /// Says since when its operations have waited, and raises attention for those that a restore holds.
    /// The reader must have the fold of operations.
    pub fn add_waiting(&mut self, reader: &Reader) -> Result<(), EngineError> {
        let scope = Scope::of(&self.tenant_id, &self.name);
        for notice in &mut self.notices {
            let waits_for = match &*notice.reason {
                "pending_approvals" => WaitsFor::Approval,
                "unknown_outcomes" => WaitsFor::Reconciliation,
                _ => continue,
            };
            let waiting = Operations::waiting(reader, &scope, waits_for)?;
            notice.since = waiting.first().map(|oldest| oldest.since);
        }
        let held = Operations::waiting(reader, &scope, WaitsFor::ReleaseFromHold)?;
        if let Some(oldest) = held.first() {
            let count = held.len() as u64;
            let message = format!("{} held after a restore", counted(count, "operation"));
            let notice = Notice::new(Severity::Critical, "held_operations", message);
            self.raise(Notice { count, since: Some(oldest.since), ..notice });
        }
        Ok(())
    }

    /// Raises attention if the agent is one of these. Changes to MCP tools reach the log only once they are
    /// accepted, so no fold knows of them.
    pub fn note_tool_changes(&mut self, agents_with_changes: &BTreeSet<AgentName>) {
        if agents_with_changes.contains(&self.name) {
            let message =
                "An MCP server has new or reworded tools; see `talon actions changes`".into();
            self.raise(Notice::new(Severity::Warning, "tool_changes", message));
        }
    }

    /// Raises attention if one of these errors is in the agent's file. The notice has no error's message,
    /// since that may quote a secret.
    pub fn note_file_errors(&mut self, errors: &[Problem], settings: &Settings) {
        let Some(profile) = &self.profile else { return };
        let path = settings.config_file.with_file_name("").join(&profile.file);
        let Some(error) = errors.iter().find(|error| error.file == path) else { return };
        let line = or_empty(error.line.map(|line| format!(" at line {line}")));
        let message = format!(
            "Its file is broken{line}, so the last good policy stays in force; `talon validate` says why"
        );
        self.raise(Notice::new(Severity::Critical, "broken_file", message));
    }
}
