//! Says which events are incidents, and adds them up by kind and code.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::{AttemptStatus, Change, OperationEvent, OperationStatus};
use talon_domain::call::{CallDecided, ReplyFacts};
use talon_domain::custody::CustodyEvent;
use talon_domain::event::{Entry, Event};
use talon_domain::policy::PiiAction;
use talon_domain::run::{RunChange, RunEvent, RunStatus};
use talon_domain::time::Timestamp;

use super::capped::{Capped, ROWS_MAX};
use crate::evidence::causes::{self, CauseKind, FLOW_WARNING};
use crate::evidence::id_of;
use crate::views::views;

/// `talon audit list` finds the others.
const EXAMPLES_MAX: usize = 3;

/// What an incident is about. A report lists the kinds in this order.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    /// Something happened to the log itself. Every tenant is shown this.
    Log,
    /// Something passed that should not have, or may have passed.
    Exposure,
    /// An action may or may not have had its effect.
    UnknownOutcome,
    /// A call, an action or a run failed.
    Failure,
    /// Talon or a sandbox's runtime refused something.
    Denial,
}

views! {
    /// All the incidents of one kind and code.
    struct IncidentGroup {
        kind: IncidentKind,
        code: String,
        /// A request that was denied for two reasons counts under both.
        count: u64,
        earliest: Timestamp,
        latest: Timestamp,
        /// The ids of their first records.
        records: Capped<String>,
    }
}

pub(super) struct Incident {
    pub(super) kind: IncidentKind,
    /// It must come from a small set of words, and hold nothing of any tenant's.
    code: String,
    /// How many requests it stands for.
    count: u64,
}

impl Incident {
    fn new(kind: IncidentKind, code: impl Into<String>) -> Self {
        Self { kind, code: code.into(), count: 1 }
    }
}

/// The incidents that an event records. This is the only place that decides.
///
/// An incident is reported under its event's owner. If the event has none, an incident of the kind `Log`
/// is reported to every tenant, and any other to none.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
pub(super) fn incidents_of(event: &Event) -> Vec<Incident> {
    use IncidentKind::{Denial, Log};

    let mut incidents = denials_and_failures(event);
    incidents.extend(match event {
        Event::LogContinued(succession) => match succession.loss {
            Some(_) => Some(Incident::new(Log, "loss_accepted")),
            None => Some(Incident::new(Log, "log_restored")),
        },
        Event::WebhookSkipped { .. } => Some(Incident::new(Log, "deliveries_skipped")),
        Event::Custody(event) => harm_to_the_log(event),
        Event::CallDecided(decided) => credential_in_clear(decided),
        Event::CallSettled(settled) => cut_reply(&settled.reply),
        Event::StrayReply(stray) => cut_reply(&stray.reply),
        Event::McpReplied(replied) => cut_reply(&replied.reply),
        Event::Operation(step) => bad_outcome(step),
        Event::Run(step) => failed_run(step),
        Event::ExternalDenied { .. } => Some(Incident::new(Denial, "external_runtime_denied")),
        // These hold no incident besides their denials and failures.
        Event::CallFailed(_)
        | Event::McpDecided(_)
        | Event::SelfCallDecided(_)
        | Event::Intercepted(_)
        | Event::ToolCallRefused(_)
        | Event::AgentRefusalsCounted(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. } => None,
        // These are no incidents.
        Event::LogCreated { .. }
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
        | Event::SecretSet(_)
        | Event::SecretDeleted { .. }
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => None,
    });
    incidents
}

/// These have the codes by which `talon audit list --reason` finds them.
fn denials_and_failures(event: &Event) -> Vec<Incident> {
    let mut incidents = Vec::new();
    for cause in causes::of(event) {
        let kind = match cause.kind {
            CauseKind::Refusal => IncidentKind::Denial,
            CauseKind::Failure => IncidentKind::Failure,
            CauseKind::Warning if cause.code == FLOW_WARNING => IncidentKind::Exposure,
            // A reviewer's decision was refused, such as one on their own request.
            CauseKind::Remark if is_a_reviewers_step(event) => IncidentKind::Denial,
            CauseKind::Warning | CauseKind::Remark => continue,
        };
        incidents.push(Incident { kind, code: cause.code.into_owned(), count: cause.count });
    }
    incidents
}

/// An erasure is none, and may be another tenant's.
fn harm_to_the_log(event: &CustodyEvent) -> Option<Incident> {
    let is_an_incident = event.is_an_alarm() || matches!(event, CustodyEvent::LogRepaired(_));
    is_an_incident.then(|| Incident::new(IncidentKind::Log, event.name()))
}

fn is_a_reviewers_step(event: &Event) -> bool {
    event.operation().is_some_and(|step| step.change.reviewer().is_some())
}

fn credential_in_clear(CallDecided { call, verdict, .. }: &CallDecided) -> Option<Incident> {
    let content = call.body.content().filter(|_| verdict.allowed())?;
    let has_left = verdict.findings(content).any(|(finding, action)| {
        finding.entity.as_str() == "credential"
            && action != PiiAction::Redact
            && verdict.reports(finding)
    });
    has_left.then(|| Incident::new(IncidentKind::Exposure, "credential_in_clear"))
}

fn cut_reply(reply: &ReplyFacts) -> Option<Incident> {
    let is_cut = reply.denial.is_some() && reply.partly_delivered;
    is_cut.then(|| Incident::new(IncidentKind::Exposure, "denied_reply_partly_delivered"))
}

fn bad_outcome(step: &OperationEvent) -> Option<Incident> {
    if step.status == OperationStatus::Unknown && step.was != Some(step.status) {
        return Some(Incident::new(IncidentKind::UnknownOutcome, "operation_outcome_unknown"));
    }
    let Change::AttemptCompleted { outcome, .. } = &step.change else { return None };
    let has_failed = outcome.status == AttemptStatus::Failed;
    has_failed.then(|| Incident::new(IncidentKind::Failure, "attempt_failed"))
}

fn failed_run(step: &RunEvent) -> Option<Incident> {
    let has_ended = matches!(step.change, RunChange::Ended { .. });
    let has_failed = has_ended && matches!(step.status, RunStatus::Failed | RunStatus::TimedOut);
    has_failed.then(|| Incident::new(IncidentKind::Failure, format!("run_{}", step.status)))
}

#[derive(Default)]
pub(super) struct IncidentTally(BTreeMap<(IncidentKind, String), IncidentGroup>);

impl IncidentTally {
    pub(super) fn add(&mut self, Incident { kind, code, count }: Incident, entry: &Entry) {
        let group = self.0.entry((kind, code.clone())).or_insert_with(|| IncidentGroup {
            kind,
            code,
            count: 0,
            earliest: entry.time,
            latest: entry.time,
            records: Capped::new(EXAMPLES_MAX),
        });
        group.count += count;
        group.earliest = group.earliest.min(entry.time);
        group.latest = group.latest.max(entry.time);
        group.records.push(id_of(entry));
    }

    pub(super) fn finish(self) -> Capped<IncidentGroup> {
        Capped::of(ROWS_MAX, self.0.into_values())
    }
}
