//! Says what became of each kind of data that was found in a request, a reply or an action's result.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::{Change, Outcome};
use talon_domain::call::{CallDecided, ReplyFacts};
use talon_domain::event::Event;
use talon_domain::ids::Label;
use talon_domain::mcp::McpDecided;
use talon_domain::policy::PiiAction;

use crate::views::views;

/// What was done with data that Talon found.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    /// It went on as it was.
    InClear,
    Redacted,
    /// The whole request, reply or result was refused.
    Blocked,
    /// The reply was stopped after a part of it had been delivered, which may have held this data.
    Cut,
}

/// Where data was found.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum FoundIn {
    Request,
    Reply,
    ActionResult,
}

views! {
    /// One kind of data, and what was done with it.
    #[derive(Eq, PartialOrd, Ord)]
    struct HandledData {
        found_in: FoundIn,
        handling: Handling,
        /// The entity type.
        kind: Label,
    }
}

impl Handling {
    fn of_passed(action: PiiAction) -> Self {
        if action == PiiAction::Redact { Self::Redacted } else { Self::InClear }
    }
}

impl fmt::Display for Handling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for HandledData {
    /// Such as "credential sent in clear".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self.found_in {
            FoundIn::Request => "",
            FoundIn::Reply => " in the reply",
            FoundIn::ActionResult => " in the result",
        };
        let done = match (self.handling, self.found_in) {
            (Handling::InClear, FoundIn::Request) => "sent in clear",
            (Handling::InClear, _) => "delivered in clear",
            (Handling::Redacted, _) => "redacted",
            (Handling::Blocked, _) => "blocked",
            (Handling::Cut, _) => "cut off, and perhaps partly delivered",
        };
        write!(f, "{}{place} {done}", self.kind)
    }
}

/// All that an event says was found. A kind comes twice if it was redacted in one place and not in another.
pub(super) fn of(event: &Event) -> BTreeSet<HandledData> {
    match event {
        Event::CallDecided(decided) => of_request(decided),
        Event::McpDecided(decided) => of_mcp_request(decided),
        Event::CallSettled(settled) => of_reply(&settled.reply),
        Event::StrayReply(stray) => of_reply(&stray.reply),
        Event::McpReplied(replied) => of_reply(&replied.reply),
        Event::Operation(step) => match &step.change {
            Change::AttemptCompleted { outcome, .. } => of_result(outcome),
            _ => BTreeSet::new(),
        },
        _ => BTreeSet::new(),
    }
}

/// `action` is absent if the request was denied before policy had looked at the finding.
fn in_request(kind: &Label, is_allowed: bool, action: Option<&PiiAction>) -> HandledData {
    let handling = if is_allowed {
        Handling::of_passed(action.copied().unwrap_or_default())
    } else {
        Handling::Blocked
    };
    HandledData { found_in: FoundIn::Request, handling, kind: kind.clone() }
}

fn of_request(CallDecided { call, verdict, .. }: &CallDecided) -> BTreeSet<HandledData> {
    let mut handled = BTreeSet::new();
    let findings = call.body.content().into_iter().flat_map(|content| &content.findings);
    for (index, finding) in findings.enumerate() {
        if verdict.reports(finding) {
            handled.insert(in_request(
                &finding.entity,
                verdict.allowed(),
                verdict.actions.get(index),
            ));
        }
    }
    handled
}

fn of_mcp_request(McpDecided { request, verdict, .. }: &McpDecided) -> BTreeSet<HandledData> {
    let mut handled = BTreeSet::new();
    let findings = request.body.content().into_iter().flat_map(|content| &content.findings);
    for (index, finding) in findings.enumerate() {
        let is_allowed = verdict.denials.is_empty();
        handled.insert(in_request(&finding.entity, is_allowed, verdict.actions.get(index)));
    }
    handled
}

fn of_reply(reply: &ReplyFacts) -> BTreeSet<HandledData> {
    let mut handled = BTreeSet::new();
    for (finding, action) in &reply.findings {
        let handling = match reply.denial {
            Some(_) if reply.partly_delivered => Handling::Cut,
            Some(_) => Handling::Blocked,
            None => Handling::of_passed(*action),
        };
        let kind = finding.entity.clone();
        handled.insert(HandledData { found_in: FoundIn::Reply, handling, kind });
    }
    handled
}

fn of_result(outcome: &Outcome) -> BTreeSet<HandledData> {
    let strictest = outcome.reply_findings.values().copied().max().unwrap_or_default();
    let has_failed_detector = outcome.detectors.iter().any(|run| run.binding_fault().is_some());
    let is_withheld =
        strictest == PiiAction::Block || (strictest == PiiAction::Redact && has_failed_detector);
    let mut handled = BTreeSet::new();
    for (kind, action) in &outcome.reply_findings {
        let handling = if is_withheld { Handling::Blocked } else { Handling::of_passed(*action) };
        let kind = kind.clone();
        handled.insert(HandledData { found_in: FoundIn::ActionResult, handling, kind });
    }
    handled
}
