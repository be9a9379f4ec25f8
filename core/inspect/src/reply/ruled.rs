//! Gathers a reply's calls of the tools that flow rules cover, so that they can be traced once it is whole.

use talon_domain::call::ReplyFault;
use talon_domain::content::{Finding, Zone};
use talon_domain::flow::{FlowRules, ReplyFlow};
use talon_domain::ids::ToolName;
use talon_domain::money::BilledTool;
use talon_domain::policy::PiiAction;

use super::ReplyReader;
use super::called::names_in_garbled;
use crate::event::Seen;
use crate::flow::{
    ARGUMENT_KEYS, RuledCall, call_id, first_of, namespaced_name, reply_shows_untrusted,
};
use crate::json::Value;
use crate::role::ToolUse;
use crate::splice;
use crate::walk::Walk;

/// Finding a call's namespace takes a look at every call before it.
const CALLS_OF_ANY_TOOL_MAX: usize = 1024;

/// What one reply holds that flow rules are about.
#[derive(Default)]
pub struct RuledCalls {
    pub calls: Vec<RuledCall>,
    /// There are more calls than these.
    pub has_too_many: bool,
    /// The provider has given the model untrusted text while it wrote the reply.
    pub shows_untrusted: bool,
}

struct GatheredCall {
    id: String,
    tool: ToolName,
    /// The arguments as the model wrote them.
    arguments: String,
    /// Its arguments came in pieces, which a client may use whatever a later event says.
    is_assembled: bool,
}

pub(super) struct Gathering<'a> {
    rules: FlowRules<'a>,
    calls: Vec<GatheredCall>,
    has_too_many: bool,
    shows_untrusted: bool,
    /// A call has come that a rule could keep from the agent.
    pub(super) has_enforced_call: bool,
}

impl<'a> Gathering<'a> {
    pub(super) fn new(rules: FlowRules<'a>) -> Self {
        Self {
            rules,
            calls: Vec::new(),
            has_too_many: false,
            shows_untrusted: false,
            has_enforced_call: false,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.calls.iter().map(|call| call.arguments.len()).sum()
    }

    /// Takes the calls that a walk over a reply or an event has met, and gives the index of the last.
    pub(super) fn add_walked(
        &mut self,
        walk: &Walk<'_>,
        root: Value<'_>,
        seen: Seen,
    ) -> Option<usize> {
        self.shows_untrusted = self.shows_untrusted || reply_shows_untrusted(root, self.rules);
        let called =
            walk.tools.mentions.iter().filter(|mention| mention.tool_use == ToolUse::Called);
        let named = called.map(|mention| (mention.name.as_str(), mention.value_id));
        let garbled =
            walk.tools.garbled_calls.iter().map(|call| (call.name.as_str(), call.value_id));
        let mut last = None;
        for (index, (name, value_id)) in named.chain(garbled).enumerate() {
            self.has_too_many |= index == CALLS_OF_ANY_TOOL_MAX;
            if self.has_too_many {
                self.note_name(name);
                continue;
            }
            let holder = root.object_around(value_id).unwrap_or(root);
            let full_name = namespaced_name(holder, name);
            let in_namespace = full_name.and_then(|full_name| self.note_name(&full_name));
            let Some(tool) = in_namespace.or_else(|| self.note_name(name)) else { continue };
            let arguments = first_of(holder, &ARGUMENT_KEYS).map_or("", Value::text).into();
            let call =
                GatheredCall { id: call_id(holder).into(), tool, arguments, is_assembled: false };
            last = if seen == Seen::Again { self.add_repeated(call) } else { self.add(call) };
        }
        last
    }

    /// Takes the arguments that came in pieces. `opened` is the index of the call, if an event of its own
    /// has named it. Otherwise `name` has come in pieces too.
    pub(super) fn add_assembled(&mut self, opened: Option<usize>, name: &str, arguments: String) {
        let (id, tool) = match opened.and_then(|index| self.calls.get_mut(index)) {
            Some(_) if arguments.is_empty() => return,
            Some(call) if is_blank(&call.arguments) => {
                call.arguments = arguments;
                call.is_assembled = true;
                return;
            }
            Some(call) => (call.id.clone(), Some(call.tool.clone())),
            None => (String::new(), self.note_name(name)),
        };
        if let Some(tool) = tool {
            self.add(GatheredCall { id, tool, arguments, is_assembled: true });
        }
    }

    /// Gives the ruled tool that a name stands for. A client may clean up a garbled name and run the tool.
    fn note_name(&mut self, name: &str) -> Option<ToolName> {
        let is_ruled = |tool: &ToolName| self.rules.is_ruled(tool.as_str());
        let tool = match name.parse() {
            Ok(tool) => Some(tool).filter(is_ruled),
            Err(_) => names_in_garbled(name).into_iter().find(is_ruled),
        }?;
        self.has_enforced_call |= self.rules.enforced_on(tool.as_str()).is_some();
        Some(tool)
    }

    fn add(&mut self, call: GatheredCall) -> Option<usize> {
        if self.calls.len() == ReplyFlow::CALLS_MAX {
            self.has_too_many = true;
            return None;
        }
        self.calls.push(call);
        Some(self.calls.len() - 1)
    }

    /// Some formats repeat each call when it is whole, and again at the stream's end.
    fn add_repeated(&mut self, call: GatheredCall) -> Option<usize> {
        let is_its_earlier_form =
            |earlier: &GatheredCall| earlier.id == call.id && earlier.tool == call.tool;
        let mut forms = self.calls.iter().filter(|earlier| is_its_earlier_form(earlier));
        if forms.any(|earlier| are_same_arguments(&earlier.arguments, &call.arguments)) {
            return None;
        }
        let is_unfinished =
            |earlier: &GatheredCall| is_its_earlier_form(earlier) && !earlier.is_assembled;
        let Some(index) = self.calls.iter().position(is_unfinished) else {
            return self.add(GatheredCall { is_assembled: true, ..call });
        };
        self.calls[index] = GatheredCall { is_assembled: true, ..call };
        Some(index)
    }
}

fn is_blank(arguments: &str) -> bool {
    matches!(arguments.trim(), "" | "{}")
}

fn are_same_arguments(first: &str, second: &str) -> bool {
    let parsed = |json| serde_json::from_str::<serde_json::Value>(json).ok();
    first == second || parsed(first).is_some_and(|first| Some(first) == parsed(second))
}

impl ReplyReader<'_> {
    /// Gives what has been gathered, with each call's arguments as the agent would get them.
    pub(super) fn take_ruled_calls(&mut self) -> RuledCalls {
        let Some(gathering) = self.gathering.as_mut() else { return RuledCalls::default() };
        let Gathering { has_too_many, shows_untrusted, .. } = **gathering;
        let mut calls = Vec::new();
        for GatheredCall { tool, arguments, .. } in std::mem::take(&mut gathering.calls) {
            // The name of a traced call goes into the log.
            if self.detectors.finds_in(tool.as_str()) {
                self.fail(ReplyFault::Malformed);
            } else {
                calls.push(RuledCall { tool, arguments: self.as_delivered(arguments) });
            }
        }
        // A search whose findings the model does not cite may show only in the bill.
        let searches = self.facts.work.tool_uses.get(&BilledTool::WebSearch);
        let has_searched = searches.is_some_and(|count| *count > 0);
        RuledCalls { calls, has_too_many, shows_untrusted: shows_untrusted || has_searched }
    }

    /// Restores and redacts as the reply itself was, whose findings have been recorded already.
    fn as_delivered(&self, arguments: String) -> String {
        let may_have_changed = self.pseudonyms.is_some() || self.rules.guard_text();
        let mut walk = self.walk(Zone::ToolContent);
        // A model has read the reply's own strings, and is not asked about them in another form.
        walk.lookups = None;
        if !self.can_rewrite || !may_have_changed || walk.scan_text_or_json(&arguments, "").is_err()
        {
            return arguments;
        }
        let findings = &walk.content.findings;
        let redacts = |finding: &Finding| self.rules.action(finding) == PiiAction::Redact;
        let is_redacted: Vec<bool> = findings.iter().map(redacts).collect();
        let edits =
            splice::replacements(arguments.as_bytes(), &walk.hits, findings, &is_redacted, None);
        match splice::apply(arguments.as_bytes(), edits) {
            Some(changed) => String::from_utf8_lossy(&changed).into_owned(),
            None => arguments,
        }
    }
}
