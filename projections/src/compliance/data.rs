//! Which kinds of personal data went to whom, which came back, and what Talon did not read.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::{Change, ExecutionProfile};
use talon_domain::call::{CallDecided, ReplyFacts};
use talon_domain::content::{Content, Finding};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::Label;
use talon_domain::mcp::McpDecided;
use talon_domain::policy::{PiiAction, ToolContent};

use super::capped::{Capped, ROWS_MAX};
use crate::evidence::{Evidence, HandledData, Handling};
use crate::views::views;

/// What kind of party receives a use case's requests.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum RecipientKind {
    Provider,
    /// A server that a sandbox calls.
    McpServer,
    /// The destination of an action. Its arguments are not searched for personal data.
    Action,
}

views! {
    /// One party that requests were meant for. A provider whose region changed has an entry for each.
    struct Recipient {
        kind: RecipientKind,
        name: String,
        /// The operator's label for a provider, at the time of the requests.
        region: Option<Label>,
        /// Each retry and fallback counts.
        requests_allowed: u64,
        requests_denied: u64,
        data: Capped<SentData>,
    }

    /// How many values of one kind were found in the requests to one recipient.
    struct SentData {
        /// The entity type, such as `email`.
        kind: Label,
        in_clear: u64,
        redacted: u64,
        /// Those in requests that were denied, for whatever reason.
        blocked: u64,
    }

    /// How many replies and results held one kind of data, by what was done with it.
    struct ReturnedData {
        kind: Label,
        in_clear: u64,
        redacted: u64,
        blocked: u64,
        /// These were stopped after a part had been delivered.
        cut: u64,
    }
}

/// How much passed that the figures say nothing about.
#[derive(Default)]
pub(super) struct Unread {
    pub(super) requests: u64,
    pub(super) requests_without_tool_findings: u64,
    pub(super) replies: u64,
    pub(super) action_attempts: u64,
}

#[derive(Default)]
pub(super) struct DataTally {
    recipients: BTreeMap<RecipientKey, RecipientTally>,
    returned: BTreeMap<Label, ReturnedData>,
    pub(super) unread: Unread,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RecipientKey {
    kind: RecipientKind,
    name: String,
    region: Option<Label>,
}

#[derive(Default)]
struct RecipientTally {
    allowed: u64,
    denied: u64,
    data: BTreeMap<Label, SentData>,
}

/// Whether a region counts as in the EU, as it does for `sovereignty`.
pub(super) fn is_in_the_eu(region: &Label) -> bool {
    matches!(region.as_str(), "EU" | "LOCAL")
}

impl DataTally {
    pub(super) fn add(&mut self, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(decided) => self.add_call(decided),
            Event::McpDecided(decided) => self.add_mcp_request(decided),
            Event::CallSettled(settled) => self.add_reply(&settled.reply, entry),
            Event::StrayReply(stray) => self.add_reply(&stray.reply, entry),
            Event::McpReplied(replied) => self.add_reply(&replied.reply, entry),
            // A sandbox's call of a tool is counted from its MCP messages.
            Event::Operation(step) if step.intent.profile == ExecutionProfile::RuntimeDelegated => {
            }
            Event::Operation(step) => match &step.change {
                Change::AttemptClaimed { destination, .. } => {
                    let name = format!("{} ({destination})", step.intent.action);
                    self.recipient(RecipientKind::Action, name, None).add_request(true);
                    self.unread.action_attempts += 1;
                }
                Change::AttemptCompleted { outcome, .. } => {
                    self.unread.replies += u64::from(!outcome.not_inspected.is_empty());
                    if !outcome.reply_findings.is_empty() {
                        self.add_returned(entry);
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// The providers that were allowed a request, each with its region.
    pub(super) fn providers_used(&self) -> impl Iterator<Item = (&str, Option<&Label>)> {
        let used = self
            .recipients
            .iter()
            .filter(|(key, tally)| key.kind == RecipientKind::Provider && tally.allowed > 0);
        used.map(|(key, _)| (key.name.as_str(), key.region.as_ref()))
    }

    pub(super) fn recipients(&self) -> Capped<Recipient> {
        let recipients = self.recipients.iter().map(|(key, tally)| Recipient {
            kind: key.kind,
            name: key.name.clone(),
            region: key.region.clone(),
            requests_allowed: tally.allowed,
            requests_denied: tally.denied,
            data: Capped::of(ROWS_MAX, tally.data.values().cloned()),
        });
        Capped::of(ROWS_MAX, recipients)
    }

    pub(super) fn returned(&self) -> Capped<ReturnedData> {
        Capped::of(ROWS_MAX, self.returned.values().cloned())
    }

    fn recipient(
        &mut self,
        kind: RecipientKind,
        name: String,
        region: Option<Label>,
    ) -> &mut RecipientTally {
        self.recipients.entry(RecipientKey { kind, name, region }).or_default()
    }

    fn add_call(&mut self, CallDecided { call, verdict, .. }: &CallDecided) {
        // A call that was denied before it had a provider is only among the incidents.
        let Some(destination) = &verdict.destination else { return };
        let is_allowed = verdict.allowed();
        let content = call.body.content();
        let provider = destination.provider.to_string();
        let recipient =
            self.recipient(RecipientKind::Provider, provider, destination.region.clone());
        recipient.add_request(is_allowed);
        for (index, finding) in findings_in(content).enumerate() {
            if verdict.reports(finding) {
                recipient.add_finding(finding, is_allowed, verdict.actions.get(index));
            }
        }
        if is_allowed {
            let unread = &mut self.unread;
            unread.requests += u64::from(content.is_some_and(is_partly_unread));
            unread.requests_without_tool_findings +=
                u64::from(verdict.tool_content == ToolContent::Off);
            unread.replies += u64::from(!call.settles());
        }
    }

    fn add_mcp_request(&mut self, McpDecided { request, verdict, .. }: &McpDecided) {
        let is_allowed = verdict.denials.is_empty();
        let content = request.body.content();
        let recipient = self.recipient(RecipientKind::McpServer, request.server.to_string(), None);
        recipient.add_request(is_allowed);
        for (index, finding) in findings_in(content).enumerate() {
            recipient.add_finding(finding, is_allowed, verdict.actions.get(index));
        }
        self.unread.requests += u64::from(is_allowed && content.is_some_and(is_partly_unread));
    }

    fn add_reply(&mut self, reply: &ReplyFacts, entry: &Entry) {
        let is_partly_unread = reply.unread.is_some() || !reply.not_inspected.is_empty();
        self.unread.replies += u64::from(is_partly_unread && reply.denial.is_none());
        if !reply.findings.is_empty() {
            self.add_returned(entry);
        }
    }

    fn add_returned(&mut self, entry: &Entry) {
        let Some(evidence) = Evidence::of(entry) else { return };
        for HandledData { kind, handling, .. } in evidence.classification.handling {
            let none =
                ReturnedData { kind: kind.clone(), in_clear: 0, redacted: 0, blocked: 0, cut: 0 };
            let counts = self.returned.entry(kind).or_insert(none);
            match handling {
                Handling::InClear => counts.in_clear += 1,
                Handling::Redacted => counts.redacted += 1,
                Handling::Blocked => counts.blocked += 1,
                Handling::Cut => counts.cut += 1,
            }
        }
    }
}

impl RecipientTally {
    fn add_request(&mut self, is_allowed: bool) {
        if is_allowed {
            self.allowed += 1;
        } else {
            self.denied += 1;
        }
    }

    /// `action` is absent if the request was denied before policy had looked at the finding.
    fn add_finding(&mut self, finding: &Finding, is_allowed: bool, action: Option<&PiiAction>) {
        let kind = &finding.entity;
        let none = SentData { kind: kind.clone(), in_clear: 0, redacted: 0, blocked: 0 };
        let counts = self.data.entry(kind.clone()).or_insert(none);
        let values = u64::from(finding.count);
        if !is_allowed {
            counts.blocked += values;
        } else if action == Some(&PiiAction::Redact) {
            counts.redacted += values;
        } else {
            counts.in_clear += values;
        }
    }
}

fn findings_in(content: Option<&Content>) -> impl Iterator<Item = &Finding> {
    content.into_iter().flat_map(|content| &content.findings)
}

fn is_partly_unread(content: &Content) -> bool {
    let has_failed_detector = content.detectors.iter().any(|run| run.binding_fault().is_some());
    has_failed_detector || !content.not_inspected.is_empty() || !content.unread_pdfs.is_empty()
}
