//! What each session, sandbox and agent has read. Nothing is ever forgotten.

use serde::{Deserialize, Serialize};

use crate::action::{Change, Operation, OperationEvent};
use crate::call::{CallDecided, ReplyFacts};
use crate::content::{Finding, Tier};
use crate::encoding::is_default;
use crate::event::Event;
use crate::ids::{Owner, RuntimeRef, Token};
use crate::state::{Key, Row, Rows};

/// Kinds of text that have been read, or that a rule asks about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exposure {
    /// A result that an outsider could have written, or history that Talon cannot see.
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// Data of the confidential tier, whatever policy did about it.
    #[serde(skip_serializing_if = "is_default")]
    pub confidential: bool,
}

impl Row for Exposure {
    const TABLE: u8 = b'E';
}

impl Exposure {
    /// Whether it names no kind.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Whether the two have a kind in common.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        (self.untrusted && other.untrusted) || (self.confidential && other.confidential)
    }

    fn with(self, other: Self) -> Self {
        Self {
            untrusted: self.untrusted || other.untrusted,
            confidential: self.confidential || other.confidential,
        }
    }
}

/// Who reads something, as closely as Talon knows.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub owner: &'a Owner,
    pub session: Option<&'a Token>,
    pub sandbox: Option<&'a RuntimeRef>,
}

impl Reader<'_> {
    /// What its session has read. Work that names no session could belong to any, so it answers for all
    /// that its sandbox has read, or else its agent.
    pub fn exposure(self, state: &mut impl Rows) -> Exposure {
        self.keys().next().and_then(|key| state.get(&key)).unwrap_or_default()
    }

    /// The keys of its rows, the narrowest first.
    fn keys(self) -> impl Iterator<Item = Key<Exposure>> {
        let of_agent = || Key::all().text(&self.owner.tenant).text(&self.owner.agent);
        let of_session = self.session.map(|session| of_agent().text("session").text(session));
        let of_sandbox = self.sandbox.map(|sandbox| of_agent().text("sandbox").text(sandbox));
        [of_session, of_sandbox, Some(of_agent())].into_iter().flatten()
    }
}

/// Adds what an event shows to have been read. That is kept for every agent, so that a rule which is added
/// later knows of the confidential data in a session that is already open.
pub(crate) fn note_exposure(state: &mut impl Rows, event: &Event) {
    let read = read_in(event);
    if read.is_empty() {
        return;
    }
    let about = event.about();
    let Some((tenant, agent)) = about.owner else { return };
    let owner = Owner { tenant: tenant.clone(), agent: agent.clone() };
    let session = about.session.map(|(_, asserted)| asserted);
    // An attempt's outcome does not name the sandbox that asked for it, and that is given its result.
    let of_attempt = event.operation().and_then(|step| {
        let Change::AttemptCompleted { .. } = step.change else { return None };
        state.get(&Operation::key(step.intent.reference))?.attempt?.sandbox
    });
    let reader = Reader { owner: &owner, session, sandbox: about.sandbox.or(of_attempt.as_ref()) };
    for key in reader.keys() {
        let before: Exposure = state.get(&key).unwrap_or_default();
        let after = before.with(read);
        if after != before {
            state.put(key, after);
        }
    }
}

fn read_in(event: &Event) -> Exposure {
    match event {
        Event::CallDecided(decided) => read_in_request(decided),
        Event::CallSettled(settled) => read_in_reply(&settled.reply),
        Event::StrayReply(stray) => read_in_reply(&stray.reply),
        Event::McpReplied(replied) => read_in_reply(&replied.reply),
        Event::McpDecided(decided) => {
            Exposure { untrusted: decided.verdict.reads_untrusted, confidential: false }
        }
        Event::Operation(step) => read_in_step(step),
        _ => Exposure::default(),
    }
}

/// The agent has read what its request holds, whether or not the request is allowed.
fn read_in_request(decided: &CallDecided) -> Exposure {
    let call = &decided.call;
    let findings = call.body.content().map_or(&[][..], |content| &content.findings);
    Exposure {
        untrusted: call.flow.as_ref().is_some_and(|flow| flow.shows_untrusted),
        confidential: findings.iter().any(is_confidential),
    }
}

fn read_in_reply(reply: &ReplyFacts) -> Exposure {
    Exposure {
        untrusted: reply.flow.as_ref().is_some_and(|flow| flow.shows_untrusted),
        confidential: reply.findings.iter().any(|(finding, _)| is_confidential(finding)),
    }
}

/// An untrusted action counts from its claim, since its caller may carry it out and never report.
fn read_in_step(step: &OperationEvent) -> Exposure {
    match &step.change {
        Change::AttemptClaimed { judged, .. } => {
            Exposure { untrusted: judged.reads_untrusted, confidential: false }
        }
        Change::AttemptCompleted { outcome, .. } => {
            Exposure { untrusted: false, confidential: outcome.is_confidential }
        }
        _ => Exposure::default(),
    }
}

fn is_confidential(finding: &Finding) -> bool {
    finding.tier == Tier::Confidential
}
