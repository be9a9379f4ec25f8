//! Reads what an MCP server sends back: a whole body, or one event of a stream.

use talon_domain::call::{ReplyFacts, ReplyFault, ReplyRules};
use talon_domain::content::Finding;
use talon_domain::mcp::{McpAnswer, McpRules};
use talon_domain::policy::PiiAction;

use super::{inspect, messages_in};
use crate::framing::{Framing, ServerSentEvents};
use crate::inspection::parse_any;
use crate::json::{Kind, Value};
use crate::reply::sse::Frame;
use crate::{Changes, Detectors, Lookups, inspect_text_with_lookups, splice};

/// Cuts a stream into its events. Each is one whole message, so no text continues in the next.
#[derive(Default)]
pub struct Events(ServerSentEvents);

impl Events {
    /// Takes the next bytes, and gives the events that they complete.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        std::iter::from_fn(|| self.0.next_event(&mut bytes).map(Vec::from)).collect()
    }

    /// How many bytes it holds of an event that is not whole.
    pub fn pending_bytes(&self) -> usize {
        self.0.pending_bytes()
    }

    /// Gives up those bytes.
    pub fn take_pending(&mut self) -> Vec<u8> {
        self.0.take_pending()
    }
}

/// One part of a response, with the rules that it is read under.
pub struct ReplyPart<'a> {
    pub detectors: &'a Detectors,
    pub lookups: Option<&'a dyn Lookups>,
    pub reply_rules: ReplyRules<'a>,
    pub mcp_rules: McpRules<'a>,
    /// What is known of the response before its body. If that says `streamed`, the part is an event.
    pub facts: ReplyFacts,
}

/// What has come of reading one part.
pub struct ReadReply {
    /// If these hold a denial, nothing may be delivered.
    pub facts: ReplyFacts,
    pub answer: Option<McpAnswer>,
    /// How many tools were taken out of a list.
    pub hidden_tools: u32,
    /// The bytes to deliver, if they are not those that came.
    pub replacement: Option<Vec<u8>>,
}

impl ReplyPart<'_> {
    /// Reads and judges the part.
    pub fn read(self, bytes: &[u8]) -> ReadReply {
        let mut read = ReadReply {
            facts: self.facts.clone(),
            answer: None,
            hidden_tools: 0,
            replacement: None,
        };
        if !self.facts.streamed {
            self.read_messages(bytes, &mut read);
        } else if let Some(frame) = Frame::read(bytes) {
            self.read_messages(frame.data().as_bytes(), &mut read);
            read.replacement = read.replacement.map(|data| frame.with_data(&data));
        } else {
            read.facts.unread = Some(ReplyFault::Malformed);
        }
        if let Some(denial) = self.reply_rules.judge_mcp(&read.facts) {
            read.facts.stop(denial);
        }
        read
    }

    fn read_messages(&self, body: &[u8], read: &mut ReadReply) {
        let can_change = self.facts.could_change_in_a_sandbox();
        let shortened = if can_change { self.without_forbidden_tools(body, read) } else { None };
        let body = shortened.as_deref().unwrap_or(body);
        // What is not JSON, such as a proxy's error page, is still scanned as text.
        let inspection = inspect(self.detectors, body, self.lookups).ok().or_else(|| {
            let text = str::from_utf8(body).ok()?;
            inspect_text_with_lookups(self.detectors, text, self.lookups).ok()
        });
        let Some(inspection) = inspection else {
            read.facts.unread = Some(ReplyFault::Malformed);
            return;
        };
        let messages = inspection.document().map(|document| messages_in(document.root()));
        read.answer = messages.into_iter().flatten().find_map(answer_in);

        let content = inspection.content();
        let action_on = |finding: &Finding| self.reply_rules.action(finding);
        read.facts.findings =
            content.findings.iter().map(|finding| (finding.clone(), action_on(finding))).collect();
        read.facts.trial_findings.clone_from(&content.trial_findings);
        read.facts.not_inspected.clone_from(&content.not_inspected);
        if can_change {
            let is_redacted = |finding: &Finding| action_on(finding) == PiiAction::Redact;
            read.replacement =
                inspection.rewrite(is_redacted, Changes::default()).or_else(|| shortened.clone());
        }
    }

    /// Gives `None` unless the body lists a tool that the agent may not call.
    fn without_forbidden_tools(&self, body: &[u8], read: &mut ReadReply) -> Option<Vec<u8>> {
        if !self.reply_rules.guard_tools() {
            return None;
        }
        let document = parse_any(body).ok()?;
        let is_forbidden =
            |tool: Value<'_>| self.mcp_rules.list_against(tool.string("name")).is_some();
        let mut edits = Vec::new();
        for message in messages_in(document.root()) {
            if let Some(tools) =
                message.at(&["result", "tools"]).filter(|tools| tools.kind() == Kind::Array)
            {
                read.hidden_tools +=
                    tools.children().filter(|tool| is_forbidden(*tool)).count() as u32;
                splice::remove_entries(tools, is_forbidden, &mut edits);
            }
        }
        splice::apply(body, edits)
    }
}

fn answer_in(message: Value<'_>) -> Option<McpAnswer> {
    if message.get("method").is_some() {
        return None;
    }
    if message.get("error").is_some_and(|error| error.kind() != Kind::Null) {
        return Some(McpAnswer::ProtocolError);
    }
    let result = message.get("result").filter(|result| result.kind() == Kind::Object)?;
    if result.get("isError").is_some_and(|flag| flag.source() == "true") {
        return Some(McpAnswer::ToolError);
    }
    let is_unfinished =
        result.get("task").is_some() || !matches!(result.string("resultType"), "" | "complete");
    Some(if is_unfinished { McpAnswer::Unfinished } else { McpAnswer::Result })
}
