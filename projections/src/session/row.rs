//! One session's row, and what each event does to it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::action::{Change, OperationEvent, OperationStatus};
use talon_domain::call::{CallDecided, CallSettled, Claims, InSession};
use talon_domain::denial::{Denial, RefusalCounts};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{ActionName, AgentName, SessionId, TenantId, Token};
use talon_domain::limits::Tallies;
use talon_domain::money::{DEFAULT_CURRENCY, Money};
use talon_domain::run::{Run, RunChange, RunEvent, RunStatus};
use talon_domain::state::{Key, Row};
use talon_domain::time::Timestamp;

use super::view::{Moment, Session, Status};
use crate::CurrencyTotal;
use crate::evidence::Tokens;
use crate::evidence::causes::refused_operations;
use crate::operation::OperationView;
use crate::run::{RunView, SessionTotals};

const UNKNOWN_MANAGER: &str = "unknown";
/// Between the nodes of a shared log, times can step back by a little.
const STEP_BACK_MAX: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SessionRow {
    /// The session without its run, operations and timeline.
    pub(super) session: Session,
    /// How many approvals are pending for each action.
    pending: BTreeMap<ActionName, u64>,
    pub(super) run: Option<Run>,
    spent: Tallies,
    /// The latest time that any of its records has.
    pub(crate) latest_time: Timestamp,
    /// Some record is dated well before an earlier one.
    pub(crate) has_misdated_records: bool,
}

impl Row for SessionRow {
    const TABLE: u8 = b's';
}

/// The session that an event belongs to, and its place there.
pub(super) struct SessionMember<'a> {
    pub(super) place: InSession,
    pub(super) asserted: &'a Token,
    pub(super) tenant: &'a TenantId,
    pub(super) agent: &'a AgentName,
}

impl<'a> SessionMember<'a> {
    pub(super) fn of(event: &'a Event) -> Option<Self> {
        let about = event.about();
        let (place, asserted) = about.session?;
        let (tenant, agent) = about.owner?;
        Some(Self { place, asserted, tenant, agent })
    }
}

impl SessionRow {
    pub(crate) fn key(id: SessionId) -> Key<Self> {
        Key::all().bytes(id)
    }

    /// The row of a session whose first entry this is, before that entry is applied.
    pub(super) fn opened(member: &SessionMember<'_>, entry: &Entry) -> Self {
        Self {
            session: Session::opened(member, entry),
            pending: BTreeMap::new(),
            run: None,
            spent: Tallies::default(),
            latest_time: entry.time,
            has_misdated_records: false,
        }
    }

    /// Applies an entry to a row that is kept in memory, and opens the session if there is none.
    pub(crate) fn fold(row: &mut Option<Self>, entry: &Entry) {
        if let Some(member) = SessionMember::of(&entry.event) {
            row.get_or_insert_with(|| Self::opened(&member, entry)).apply(entry);
        }
    }

    pub(crate) fn run_view(&self) -> Option<RunView> {
        let session = &self.session;
        let totals = SessionTotals {
            events: session.events,
            cost: session.total_cost,
            currency: &session.currency,
            other_currencies: &session.other_currencies,
        };
        Some(RunView::of(self.run.as_ref()?, totals))
    }

    /// The session with its run, and with these details.
    pub(crate) fn into_session(
        self,
        operations: Vec<OperationView>,
        timeline: Vec<Moment>,
    ) -> Session {
        Session { operations, timeline, run: self.run_view(), ..self.session }
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub(super) fn apply(&mut self, entry: &Entry) {
        self.has_misdated_records |= entry.time + STEP_BACK_MAX < self.latest_time;
        self.latest_time = self.latest_time.max(entry.time);
        self.session.events += 1;
        self.session.refused_operations += refused_operations(&entry.event);
        if entry.event.run().is_some() {
            self.run = Run::fold(self.run.take(), entry);
        }
        if self.session.managed_by == UNKNOWN_MANAGER
            && let Some(Claims { client: Some(client), .. }) = claims_in(&entry.event)
        {
            self.session.managed_by = client.to_string();
        }
        match &entry.event {
            Event::CallDecided(decided) => {
                self.spent.book(&decided.verdict);
                self.session.count_call(decided);
                self.session.show_spend(&self.spent);
            }
            Event::CallSettled(settled) => {
                self.spent.settle(settled);
                self.session.count_reply(settled);
                self.session.show_spend(&self.spent);
            }
            Event::AgentRefusalsCounted(counted) => self.session.count_refusals(&counted.counts),
            Event::CallFailed(_) => {
                self.session.unrecovered_failures += 1;
                self.session.last_issue = Some("Provider attempts exhausted".into());
            }
            // Erasing old content is no activity of the session's.
            Event::Operation(event) if event.change == Change::Erased => return,
            Event::Run(event) if event.change == RunChange::Erased => return,
            Event::Operation(event) => self.count_operation(event),
            Event::Run(event) => self.note_run(event),
            Event::SessionCompleted { .. } => {
                self.session.status = Status::Completed;
                self.session.completed_at = Some(entry.time);
            }
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::BudgetThresholdCrossed(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
        self.session.updated_at = entry.time;
        self.session.last_activity_at = entry.time;
        self.session.attention_required = self.needs_attention();
    }

    fn needs_attention(&self) -> bool {
        let session = &self.session;
        session.pending_approvals > 0
            || session.unknown_operations > 0
            || session.failed_operations > 0
            || session.unrecovered_failures > 0
            || self.run.as_ref().is_some_and(|run| is_a_failure(run.status))
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn note_run(&mut self, event: &RunEvent) {
        match &event.change {
            RunChange::Started { .. } => self.session.managed_by = "talon".into(),
            RunChange::Ended { code, .. } if is_a_failure(event.status) => {
                self.session.last_issue = Some(format!("Run {}: {code}", event.status));
            }
            RunChange::Replied { .. }
            | RunChange::Answered { .. }
            | RunChange::Ended { .. }
            | RunChange::Erased => {}
        }
    }

    fn count_operation(&mut self, event: &OperationEvent) {
        let session = &mut self.session;
        event.recount(OperationStatus::AwaitingApproval, &mut session.pending_approvals);
        event.recount(OperationStatus::Unknown, &mut session.unknown_operations);
        event.recount(OperationStatus::Failed, &mut session.failed_operations);

        let action = &event.intent.action;
        let pending_for_action = self.pending.entry(action.clone()).or_default();
        event.recount(OperationStatus::AwaitingApproval, pending_for_action);
        self.pending.retain(|_, count| *count > 0);
        session.waiting_on = self.pending.keys().cloned().collect();

        if let Change::AttemptCompleted { outcome, .. } = &event.change
            && matches!(event.status, OperationStatus::Unknown | OperationStatus::Failed)
        {
            session.last_issue =
                Some(format!("Outcome of {action} {}: {}", outcome.status, outcome.code));
        }
    }
}

fn is_a_failure(status: RunStatus) -> bool {
    matches!(status, RunStatus::Failed | RunStatus::TimedOut)
}

/// What the caller said about itself, if the event records a request of the caller's.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn claims_in(event: &Event) -> Option<&Claims> {
    match event {
        Event::CallDecided(decided) => Some(&decided.call.claims),
        Event::Operation(event) => match &event.change {
            Change::Established { claims, .. } => Some(claims),
            Change::Joined(call) => Some(&call.claims),
            Change::Conflicted { .. }
            | Change::ApprovalRequested { .. }
            | Change::ApprovalDecided { .. }
            | Change::ApprovalEnded { .. }
            | Change::Cancelled
            | Change::Refused { .. }
            | Change::AttemptClaimed { .. }
            | Change::AttemptArmed { .. }
            | Change::AttemptCompleted { .. }
            | Change::Reconciled { .. }
            | Change::Released
            | Change::Erased => None,
        },
        Event::LogCreated { .. }
        | Event::LogContinued(_)
        | Event::KeysRotated(_)
        | Event::CheckpointPublished { .. }
        | Event::GenerationPart { .. }
        | Event::GenerationActivated { .. }
        | Event::GenerationRejected(_)
        | Event::AgentDisabled { .. }
        | Event::AgentEnabled { .. }
        | Event::SubjectBound { .. }
        | Event::SubjectUnbound { .. }
        | Event::FileBindingEnded { .. }
        | Event::ExternalDenied { .. }
        | Event::SecretSet(_)
        | Event::SecretDeleted { .. }
        | Event::CallSettled(_)
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::Run(_)
        | Event::ToolCallRefused(_)
        | Event::SelfCallDecided(_)
        | Event::Intercepted(_)
        | Event::McpDecided(_)
        | Event::McpReplied(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::Custody(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookSkipped { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => None,
    }
}

impl Session {
    fn opened(member: &SessionMember<'_>, entry: &Entry) -> Self {
        let claimed = claims_in(&entry.event).and_then(|claims| claims.session.as_ref());
        let source = claimed.map(|(_, source)| *source);
        Self {
            id: member.place.id,
            external_session_id: member.asserted.clone(),
            tenant_id: member.tenant.clone(),
            agent_id: member.agent.clone(),
            status: Status::Open,
            source: source.unwrap_or_default(),
            managed_by: UNKNOWN_MANAGER.into(),
            created_at: entry.time,
            updated_at: entry.time,
            last_activity_at: entry.time,
            completed_at: None,
            attention_required: false,
            pending_approvals: 0,
            waiting_on: Vec::new(),
            unknown_operations: 0,
            failed_operations: 0,
            recovered_failures: 0,
            unrecovered_failures: 0,
            last_issue: None,
            requests: 0,
            denials: 0,
            refused_operations: 0,
            last_denial: String::new(),
            total_cost: Money::ZERO,
            estimated_cost: Money::ZERO,
            reserved_cost: Money::ZERO,
            currency: DEFAULT_CURRENCY.into(),
            other_currencies: Vec::new(),
            total_tokens: 0,
            tokens: Tokens::default(),
            first_sequence: entry.seq,
            events: 0,
            run: None,
            operations: Vec::new(),
            timeline: Vec::new(),
            warning: String::new(),
        }
    }

    fn show_spend(&mut self, spent: &Tallies) {
        let tally = spent.of(&self.currency);
        self.total_cost = tally.cost;
        self.estimated_cost = tally.estimated;
        self.reserved_cost = tally.reserved;
        self.other_currencies = CurrencyTotal::besides(&self.currency, spent);
    }

    fn count_denial(&mut self, denial: Option<&Denial>) {
        if let Some(denial) = denial {
            self.denials += 1;
            denial.code().clone_into(&mut self.last_denial);
        }
    }

    fn count_call(&mut self, CallDecided { call, verdict, .. }: &CallDecided) {
        if verdict.allowed() || self.requests == 0 {
            verdict.currency().clone_into(&mut self.currency);
        }
        if call.later().is_none() {
            self.requests += 1;
            self.count_denial(verdict.denials.first());
        }
    }

    fn count_refusals(&mut self, counts: &RefusalCounts) {
        self.requests += counts.total_calls();
        self.denials += counts.total_calls();
        if let Some(reason) = counts.calls.keys().next() {
            self.last_denial = reason.to_string();
        }
    }

    fn count_reply(&mut self, settled: &CallSettled) {
        let CallSettled { reservation, reply, .. } = settled;
        for usage in reply.all_usage() {
            self.tokens.add(usage);
            self.total_tokens = self.tokens.total();
        }
        self.count_denial(reply.denial.as_ref());
        self.recovered_failures += u64::from(settled.recovers());
        if reply.is_failure() {
            let issue = format!("Call to {} ended: {}", reservation.provider, reply.ending);
            self.last_issue = Some(match reply.meant_status() {
                Some(status @ 300..) => format!("{issue} {status}"),
                _ => issue,
            });
        }
    }
}
