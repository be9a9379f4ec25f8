//! Reads what a provider sends back: its usage, its personal data and the tools that it calls.
//!
//! The proxy and the middleware both read through here, whole replies and streams alike.

mod calls;
mod lane;
mod sse;
mod stream;
mod trailer;

use std::borrow::Cow;

pub use stream::{Stream, Watched};
use talon_domain::{
    BodyFault, Denial, PiiAction, ReplyFacts, ReplyFault, ReplyRules, Route, ToolName, Zone,
};
pub use trailer::Trailer;

use crate::event::Seen;
use crate::inspection::is_compressed;
use crate::json::{Document, Duplicates, Kind, Value};
use crate::providers::{self, ReplyFormat};
use crate::role::ToolUse;
use crate::splice::{self, Edit};
use crate::walk::{InReply, Walk};
use crate::{Detectors, Pseudonyms, SecretMask};

/// For a whole reply, one event of a stream, or the tool calls that a stream holds back.
pub const REPLY_BYTES_MAX: usize = 64 * 1024 * 1024;

pub struct ReplyReader<'a> {
    detectors: &'a Detectors,
    rules: ReplyRules<'a>,
    format: &'static dyn ReplyFormat,
    pseudonyms: Option<&'a Pseudonyms>,
    mask: Option<SecretMask<'a>>,
    can_rewrite: bool,
    facts: ReplyFacts,
}

impl<'a> ReplyReader<'a> {
    pub fn new(detectors: &'a Detectors, rules: ReplyRules<'a>, route: Route, status: u16) -> Self {
        let facts = rules.begin(status);
        let format = providers::format_of(route).reply;
        Self { detectors, rules, format, pseudonyms: None, mask: None, can_rewrite: true, facts }
    }

    pub fn restoring(self, pseudonyms: Option<&'a Pseudonyms>) -> Self {
        Self { pseudonyms: pseudonyms.filter(|it| !it.is_empty()), ..self }
    }

    /// Keeps the provider's key out of the reply, whatever policy says.
    pub fn masking(self, mask: Option<SecretMask<'a>>) -> Self {
        Self { mask, ..self }
    }

    /// The event with which a stream ends in an error that the provider's SDK raises.
    pub fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        self.format.error_event(status, code, message)
    }

    /// The facts of a reply that cannot be delivered, whatever policy says.
    pub fn refused(mut self, fault: ReplyFault) -> ReplyFacts {
        self.refuse(fault);
        self.facts
    }

    /// The facts of a reply whose body cannot be had.
    pub fn unread(mut self, fault: ReplyFault) -> ReplyFacts {
        self.fail(fault);
        self.facts
    }

    /// The facts, and the body to deliver if it is not the same. With a denial, nothing may be.
    pub fn whole(self, body: &[u8]) -> (ReplyFacts, Option<Vec<u8>>) {
        match self.masked(body) {
            Cow::Borrowed(body) => self.read_whole(body),
            Cow::Owned(masked) => {
                let (facts, replacement) = self.read_whole(&masked);
                (facts, replacement.or(Some(masked)))
            }
        }
    }

    fn masked<'b>(&self, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        self.mask.map_or(bytes.into(), |mask| mask.apply(bytes))
    }

    fn read_whole(mut self, body: &[u8]) -> (ReplyFacts, Option<Vec<u8>>) {
        let text = match str::from_utf8(body) {
            Ok(text) => text,
            Err(_) if is_compressed(body, None) => {
                return (self.unread(ReplyFault::Compressed), None);
            }
            Err(_) => return (self.unread(ReplyFault::Malformed), None),
        };
        let mut walk = self.walk(Zone::Text);
        let is_events = || ["data:", "event:"].iter().any(|it| text.trim_start().starts_with(it));
        match Document::parse(text, 0, Duplicates::Allowed) {
            Ok(it) if it.root().kind() == Kind::Array && self.format.streams_as_array() => {
                return Stream::new(self).of_array(it.root());
            }
            Ok(document) => {
                self.read_usage(document.root());
                if walk.visit(document.root(), self.format.whole()).is_err() {
                    self.fail(ReplyFault::Malformed);
                }
            }
            Err(BodyFault::MalformedJson { .. }) if !is_events() => walk.scan(text, ""),
            Err(_) => self.fail(ReplyFault::Malformed),
        }
        self.facts.output_bytes = walk.in_reply.as_ref().map_or(0, |it| it.scanned_bytes);
        let edits = self.absorb(walk, body, Seen::First);
        (self.facts, splice::apply(body, edits))
    }

    /// Takes the counts from a reply or an event, and says whether it had any.
    fn read_usage(&mut self, reply: Value<'_>) -> bool {
        let usage = self.format.usage(reply, self.facts.usage);
        self.facts.usage = usage.or(self.facts.usage);
        usage.is_some()
    }

    fn walk(&self, zone: Zone) -> Walk<'a> {
        let mut walk = Walk::new(self.detectors, &[]);
        walk.in_reply = Some(InReply { pseudonyms: self.pseudonyms, ..InReply::default() });
        walk.zone = zone;
        walk
    }

    /// Adds what a walk over `source` saw to the facts, and gives the edits that policy asks for.
    fn absorb(&mut self, walk: Walk<'_>, source: &[u8], seen: Seen) -> Vec<Edit> {
        let (rules, found) = (self.rules, &walk.content.findings);
        for finding in found {
            let same = |it: &&mut (talon_domain::Finding, _)| {
                (&it.0.rule, it.0.zone) == (&finding.rule, finding.zone)
            };
            match self.facts.findings.iter_mut().find(same) {
                Some((known, _)) if seen == Seen::First => {
                    known.count = known.count.saturating_add(finding.count);
                }
                Some(_) => {}
                None => self.facts.findings.push((finding.clone(), rules.action(finding))),
            }
        }
        for mention in walk.tools.mentions.iter().filter(|it| it.tool_use == ToolUse::Called) {
            self.called(&mention.name);
        }
        if !found.is_empty() {
            self.judge();
        }
        let redacts = |it: &_| rules.action(it) == PiiAction::Redact;
        let mut edits = splice::replacements((source, &walk.hits, found), redacts, None);
        let reply = walk.in_reply.unwrap_or_default();
        self.facts.placeholder_in_tool_call |= reply.placeholder_in_tool_call;
        self.facts.pseudonyms_restored |= walk.hits.iter().any(|it| it.finding().is_none());
        // In a stream, a token goes out before it is known to be part of a match.
        if found.iter().any(redacts) || (self.facts.streamed && rules.guard_text()) {
            edits.extend(reply.logprobs);
        }
        edits
    }

    /// A forbidden tool is recorded however many came before it.
    fn called(&mut self, tool: &ToolName) {
        let has_room = self.facts.tools.len() < ReplyFacts::TOOLS_MAX
            || (self.facts.denial.is_none() && self.rules.judge_tool(tool).is_some());
        if has_room && !self.facts.tools.contains(tool) {
            self.facts.tools.push(tool.clone());
            self.judge();
        }
    }

    fn fail(&mut self, fault: ReplyFault) {
        self.facts.unread.get_or_insert(fault);
        self.judge();
    }

    fn refuse(&mut self, fault: ReplyFault) {
        self.facts.unread.get_or_insert(fault);
        self.facts.stop(Denial::ReplyUnreadable(fault));
    }

    fn judge(&mut self) {
        if let Some(denial) = self.rules.judge(&self.facts, self.can_rewrite) {
            self.facts.stop(denial);
        }
    }
}
