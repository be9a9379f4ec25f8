//! A destination's answer: how much of it is kept, and what policy lets the agent see of it.

use serde_json::Value;
use talon_domain::action::Outcome;
use talon_domain::content::{Finding, Tier};
use talon_domain::ids::AgentName;
use talon_domain::policy::PiiAction;
use talon_inspect::{Changes, Pseudonyms, inspect_text_with_lookups};

use crate::admission::lease::Lease;
use crate::admission::share::Overloaded;
use crate::detection::pass::DetectionPass;
use crate::policy::active::Active;

const REPLY_BYTES_MAX: usize = 1024 * 1024;
/// So much of a reply counts against no share, and is kept whatever its agent holds.
const UNCOUNTED_REPLY_BYTES: usize = 64 * 1024;

/// What the destination answered. It goes to the claimant, and is never stored.
#[derive(Debug, Clone)]
pub struct Reply {
    pub http_status: u16,
    /// Its media type, without parameters.
    pub content_type: String,
    /// The body after redaction, or `None` if policy withholds it.
    pub body: Option<String>,
    /// Whether the body is only the start of what came.
    pub truncated: bool,
    /// Whether the body is an MCP tool's result.
    pub is_tool_result: bool,
}

impl Reply {
    /// A model is told this after a body that is truncated.
    pub const CUT_SHORT: &str = "[cut short]";

    /// The reply as a model is given it.
    pub(super) fn text(&self) -> String {
        let mut text = match self.body.as_deref() {
            None => return "Policy withholds the reply.".into(),
            Some(body) if self.is_tool_result => {
                text_of_tool_result(&serde_json::from_str(body).unwrap_or_default())
            }
            Some("") => format!("HTTP {}", self.http_status),
            Some(body) => body.into(),
        };
        if self.truncated {
            text = format!("{text}\n{}", Self::CUT_SHORT);
        }
        text
    }
}

/// What has come of a dispatch: the outcome for the log, and the reply for the claimant.
pub(super) struct Dispatched {
    pub(super) outcome: Outcome,
    pub(super) reply: Option<Reply>,
}

impl From<Outcome> for Dispatched {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, reply: None }
    }
}

/// The start of a reply's body, or all of it.
pub(super) struct KeptBody {
    pub(super) bytes: Vec<u8>,
    pub(super) truncated: bool,
}

/// Says how much may be kept of a reply of this length. The attempt has been made, so a reply for which
/// its agent's share has no room is cut short instead of refused.
pub(super) fn room_for(length: usize, memory: &mut Lease) -> usize {
    let wanted = length.min(REPLY_BYTES_MAX);
    match memory.grow_to(wanted.saturating_sub(UNCOUNTED_REPLY_BYTES)) {
        Ok(()) => wanted,
        Err(Overloaded) => UNCOUNTED_REPLY_BYTES + memory.amount(),
    }
}

/// Takes room for the images and files in a tool's result, besides that for its text. Returns
/// whether the agent's share had that room.
pub(super) fn take_room_for_media(bytes: usize, memory: &mut Lease) -> bool {
    memory.grow_to(memory.amount() + bytes).is_ok()
}

/// Gives a reply's text as the agent may see it, or `None` if it may not. What was found goes into the
/// outcome.
pub(super) fn screen_text(
    active: &Active,
    agent: &AgentName,
    text: &str,
    pass: &DetectionPass,
    outcome: &mut Outcome,
    pseudonyms: Option<&mut Pseudonyms>,
) -> Option<String> {
    let policy = active.generation.policy();
    let rules_of_agent = policy.agents.get(agent)?;
    let action_on =
        |finding: &Finding| policy.organization.response_action(rules_of_agent, finding);
    let inspection = inspect_text_with_lookups(active.detectors(agent), text, Some(pass)).ok()?;
    outcome.detectors = pass.runs();
    outcome.trial_findings = inspection.content().trial_findings.clone();
    for finding in &inspection.content().findings {
        let strictest = outcome.reply_findings.entry(finding.entity.clone()).or_default();
        *strictest = action_on(finding).max(*strictest);
        outcome.is_confidential |= finding.tier == Tier::Confidential;
    }
    if outcome.reply_findings.values().any(|action| *action == PiiAction::Block) {
        return None;
    }
    let has_failed = outcome.detectors.iter().any(|run| run.binding_fault().is_some());
    if has_failed && active.generation.reply_rules(agent, None)?.guard_text() {
        return None;
    }
    let is_redacted = |finding: &Finding| action_on(finding) == PiiAction::Redact;
    match inspection.rewrite(is_redacted, Changes { pseudonyms, ..Changes::default() }) {
        Some(redacted) => String::from_utf8(redacted).ok(),
        None => Some(text.into()),
    }
}

/// The text of an MCP tool's result, or its structured content if it has no other.
pub(super) fn text_of_tool_result(result: &Value) -> String {
    let mut texts = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let text = block["text"].as_str().or(block["resource"]["text"].as_str());
        texts.push(text.unwrap_or("[content that is not text]"));
    }
    let structured = &result["structuredContent"];
    if texts.is_empty() && !structured.is_null() {
        return structured.to_string();
    }
    texts.join("\n")
}
