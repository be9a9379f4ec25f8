//! Reads what a provider sends back: its usage, its personal data and the tools that it calls.
//!
//! The proxy and the middleware both read through here, whole replies and streams alike.

mod called;
mod calls;
mod errors;
mod file;
mod head;
mod lane;
mod models;
mod ruled;
pub(crate) mod sse;
mod stored;
mod stream;
mod template;
mod trailer;
mod trial;

use std::borrow::Cow;

pub use head::ReplyHead;
use ruled::Gathering;
pub use ruled::RuledCalls;
pub use stream::{Stream, Watched};
use talon_domain::call::{Ending, ReplyFacts, ReplyFault, ReplyRules};
use talon_domain::content::{BodyFault, Finding, Unreadable, Zone};
use talon_domain::denial::Denial;
use talon_domain::policy::PiiAction;
use talon_domain::route::Route;
pub use trailer::Trailer;

use crate::compression::is_compressed;
use crate::event::Seen;
use crate::json::{Document, Duplicates, Kind, Value};
use crate::providers::{self, ReplyFormat};
use crate::role::ToolUse;
use crate::splice::{self, Edit};
use crate::walk::{FileText, InReply, Walk};
use crate::{Detectors, Lookups, Pseudonyms, SecretMask};

/// The most that is read of a whole reply, of one event, or of the tool calls that a stream holds.
pub const REPLY_BYTES_MAX: usize = 64 * 1024 * 1024;

/// Reads one reply under one agent's rules, either [whole](Self::whole) or as a [`Stream`].
pub struct ReplyReader<'a> {
    detectors: &'a Detectors,
    rules: ReplyRules<'a>,
    route: Route,
    format: &'static dyn ReplyFormat,
    pseudonyms: Option<&'a Pseudonyms>,
    lookups: Option<&'a dyn Lookups>,
    mask: Option<SecretMask<'a>>,
    /// Bytes can be held back and changed before the caller sees them.
    can_rewrite: bool,
    /// The model that the reply's head names. It outranks the one in the body.
    served_model: Option<&'a str>,
    /// There is none unless the reply's calls are to be traced.
    gathering: Option<Box<Gathering<'a>>>,
    facts: ReplyFacts,
}

/// What has come of reading a whole reply.
pub struct WholeReply {
    /// If they hold a denial, nothing may be delivered.
    pub facts: ReplyFacts,
    /// The body to deliver, if it differs from the provider's.
    pub replacement: Option<Vec<u8>>,
    /// The reply may be delivered only once flow rules have judged these.
    pub ruled: RuledCalls,
}

impl From<ReplyFacts> for WholeReply {
    /// A reply of which nothing was read.
    fn from(facts: ReplyFacts) -> Self {
        Self { facts, replacement: None, ruled: RuledCalls::default() }
    }
}

impl<'a> ReplyReader<'a> {
    /// A reader for a reply on this route that came with this HTTP status.
    pub fn new(detectors: &'a Detectors, rules: ReplyRules<'a>, route: Route, status: u16) -> Self {
        let mut facts = rules.begin(status);
        let format = providers::format_of(route).reply;
        // Only its bytes show whether a file can be read.
        let media = format.delivers().filter(|media| *media != Unreadable::File && status < 300);
        facts.not_inspected.extend(media);
        Self {
            detectors,
            rules,
            route,
            format,
            pseudonyms: None,
            lookups: None,
            mask: None,
            can_rewrite: true,
            served_model: None,
            gathering: None,
            facts,
        }
    }

    /// Puts back the values that the request's pseudonyms stand for.
    pub fn restoring(self, pseudonyms: Option<&'a Pseudonyms>) -> Self {
        Self { pseudonyms: pseudonyms.filter(|issued| !issued.is_empty()), ..self }
    }

    /// Adds what a model and a scanner have found, if the reply is read [whole](Self::whole).
    pub fn with_lookups(self, lookups: &'a dyn Lookups) -> Self {
        Self { lookups: Some(lookups), ..self }
    }

    /// Gathers the calls that the agent's flow rules cover. A stream then keeps them back until it is given
    /// [their verdict](Stream::apply_flow).
    pub fn gathering_ruled_calls(self) -> Self {
        Self { gathering: self.rules.flow().map(|rules| Box::new(Gathering::new(rules))), ..self }
    }

    /// Keeps the provider's key out of the reply, whatever policy says.
    pub fn masking(self, mask: Option<SecretMask<'a>>) -> Self {
        Self { mask, ..self }
    }

    /// Takes this for the model that has run, whatever the body says.
    pub fn served_by(self, model: Option<&'a str>) -> Self {
        Self { served_model: model.filter(|name| !name.is_empty()), ..self }
    }

    /// The event with which a stream ends in an error that the provider's SDK raises.
    pub fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        self.format.error_event(status, code, message)
    }

    /// The same event in the framing of the route's streams.
    pub fn framed_error_event(&self, status: u16, code: &str, message: &str) -> Vec<u8> {
        self.format.framing().encode(self.error_event(status, code, message).into())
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

    /// Gives the facts, and the body to deliver if it differs from the provider's.
    ///
    /// If the facts hold a denial, nothing may be delivered.
    pub fn whole(self, body: &[u8]) -> (ReplyFacts, Option<Vec<u8>>) {
        let WholeReply { facts, replacement, .. } = self.read(body);
        (facts, replacement)
    }

    /// Like [`whole`](Self::whole), with the [calls that were gathered](Self::gathering_ruled_calls).
    pub fn read(self, body: &[u8]) -> WholeReply {
        match self.masked(body) {
            Cow::Borrowed(body) => self.read_whole(body),
            Cow::Owned(masked) => {
                let read = self.read_whole(&masked);
                WholeReply { replacement: read.replacement.or(Some(masked)), ..read }
            }
        }
    }

    fn into_whole(mut self, replacement: Option<Vec<u8>>) -> WholeReply {
        let ruled = self.take_ruled_calls();
        WholeReply { facts: self.facts, replacement, ruled }
    }

    fn into_unread(mut self, fault: ReplyFault) -> WholeReply {
        self.fail(fault);
        self.into_whole(None)
    }

    fn masked<'b>(&self, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        self.mask.map_or(bytes.into(), |mask| mask.apply(bytes))
    }

    fn read_whole(mut self, body: &[u8]) -> WholeReply {
        let delivered = self.format.delivers().filter(|_| self.facts.ending == Ending::Completed);
        match delivered {
            Some(Unreadable::File) => return self.read_file(body),
            Some(Unreadable::Audio) if !FileText::is_text(body) => return self.into_whole(None),
            _ => {}
        }
        let text = match str::from_utf8(body) {
            Ok(text) => text,
            Err(_) if delivered == Some(Unreadable::Audio) => return self.into_whole(None),
            Err(_) if is_compressed(body, None) => return self.into_unread(ReplyFault::Compressed),
            Err(_) => return self.into_unread(ReplyFault::Malformed),
        };
        let mut walk = self.walk(Zone::Text);
        let mut edits = Vec::new();
        match Document::parse(text, 0, Duplicates::Allowed) {
            Ok(document)
                if document.root().kind() == Kind::Array && self.format.streams_as_array() =>
            {
                return Stream::new(self).read_array(document.root());
            }
            Ok(document) => {
                let root = document.root();
                self.read_usage(root);
                if errors::is_only_an_error(root) {
                    self.note_failure(root);
                }
                if walk.visit(root, self.format.whole()).is_err() {
                    self.fail(ReplyFault::Malformed);
                }
                if let Some(gathering) = &mut self.gathering {
                    gathering.add_walked(&walk, root, Seen::First);
                }
                let lists_models =
                    self.route == Route::ListModels && self.facts.ending == Ending::Completed;
                if lists_models && self.rules.guard_models() {
                    edits = models::filter(root, &self.rules);
                }
            }
            // A body that is not JSON at all, such as a gateway's error page, is plain text.
            Err(BodyFault::MalformedJson { .. }) if !looks_like_events(text) => walk.scan(text, ""),
            Err(_) => self.fail(ReplyFault::Malformed),
        }
        self.facts.output_bytes = walk.in_reply.as_ref().map_or(0, |reply| reply.scanned_bytes);
        edits.extend(self.absorb(walk, body, Seen::First));
        self.into_whole(splice::apply(body, edits))
    }

    /// Notes that a reply with a status of success is an error, and that the model has done nothing.
    fn note_failure(&mut self, reply: Value<'_>) {
        if self.facts.status.is_some_and(|status| status < 300) {
            self.facts.ending = Ending::ProviderError;
            self.facts.error_status = Some(errors::status_of(reply));
        }
    }

    /// Takes what is billed from a reply or an event, and says whether it had counts of tokens.
    fn read_usage(&mut self, reply: Value<'_>) -> bool {
        let mut work = self.format.work(reply);
        work.model = self.served_model.unwrap_or(work.model);
        work.update(&mut self.facts.work, self.detectors);
        self.note_stored(self.format.stored(reply));
        let usage = self.format.usage(reply, self.facts.usage);
        self.facts.usage = usage.or(self.facts.usage);
        usage.is_some()
    }

    fn walk(&self, zone: Zone) -> Walk<'a> {
        let mut walk = Walk::new(self.detectors, &[]);
        walk.in_reply = Some(InReply { pseudonyms: self.pseudonyms, ..InReply::default() });
        walk.zone = zone;
        walk.lookups = self.lookups.filter(|_| !self.facts.streamed);
        walk
    }

    /// Adds what a walk over `source` saw to the facts, and gives the edits that policy asks for.
    fn absorb(&mut self, walk: Walk<'_>, source: &[u8], seen: Seen) -> Vec<Edit> {
        let rules = self.rules;
        let findings = &walk.content.findings;
        for finding in findings {
            self.note_finding(finding, seen);
        }
        for finding in walk.content.trial_findings.iter().filter(|_| seen == Seen::First) {
            self.note_trial_finding(finding);
        }
        for mention in &walk.tools.mentions {
            if mention.tool_use == ToolUse::Called {
                self.note_call(&mention.name, mention.provider_tool.as_ref());
            }
        }
        for call in &walk.tools.garbled_calls {
            self.note_call_by(&call.name, call.toolset.as_ref());
        }
        if !findings.is_empty() {
            self.judge();
        }
        let redacts = |finding: &Finding| rules.action(finding) == PiiAction::Redact;
        let is_redacted: Vec<bool> = findings.iter().map(redacts).collect();
        let mut edits = splice::replacements(source, &walk.hits, findings, &is_redacted, None);
        let reply = walk.in_reply.unwrap_or_default();
        self.facts.placeholder_in_tool_call |= reply.placeholder_in_tool_call;
        self.facts.pseudonyms_restored |= walk.hits.iter().any(|hit| hit.finding().is_none());
        // In a stream, a token goes out before it is known to be part of a match.
        if is_redacted.contains(&true) || (self.facts.streamed && rules.guard_text()) {
            edits.extend(reply.logprobs);
        }
        edits
    }

    fn note_finding(&mut self, finding: &Finding, seen: Seen) {
        let mut known = self.facts.findings.iter_mut().map(|(known, _)| known);
        match known.find(|known| known.is_of_the_same_rule_and_zone(finding)) {
            Some(known) if seen == Seen::First => {
                known.count = known.count.saturating_add(finding.count);
            }
            Some(_) => {}
            None => self.facts.findings.push((finding.clone(), self.rules.action(finding))),
        }
    }

    /// Records that something was not read. Policy decides whether that ends the reply.
    fn fail(&mut self, fault: ReplyFault) {
        self.facts.unread.get_or_insert(fault);
        self.judge();
    }

    /// Records that something was not read, and ends the reply.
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

/// A stream that was labelled as a whole reply could hide a value by splitting it between events.
fn looks_like_events(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with("data:") || text.starts_with("event:")
}
