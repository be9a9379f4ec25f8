//! What the log holds of a conversation and its tool calls. No value of an argument is held here.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::FlowEffect;
use crate::action::{ApprovalRound, OperationRefusal, RuleRef};
use crate::choices::choices;
use crate::encoding::{is_default, to_cbor};
use crate::ids::{ApprovalId, Digest, ToolName};

/// What a request's conversation shows. It is gathered only for an agent that has a flow policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestFlow {
    /// It holds an untrusted result, or rests on history that Talon cannot see.
    #[serde(skip_serializing_if = "is_default")]
    pub shows_untrusted: bool,
    /// It starts one of Anthropic's threads, whose later requests leave their history with the provider.
    #[serde(skip_serializing_if = "is_default")]
    pub starts_a_thread: bool,
    /// A ruled tool that the provider would call itself, on an MCP server.
    #[serde(skip_serializing_if = "is_default")]
    pub hosted_tool: Option<ToolName>,
    /// A tool with an enforced rule that the request declares in a namespace, by its full name.
    #[serde(skip_serializing_if = "is_default")]
    pub namespaced_tool: Option<ToolName>,
    #[serde(skip_serializing_if = "is_default")]
    pub misspelt_rule: Option<MisspeltRule>,
}

/// A rule with a tool whose schema has none of the rule's arguments, so that every call of it passes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct MisspeltRule {
    pub rule: RuleRef,
    pub tool: ToolName,
}

choices! {
    /// Where a value came from, from the most trusted to the least.
    Origin {
        /// The call has no such value.
        #[default]
        Absent = "absent",
        /// The rule's `allow` lists it.
        Allowed = "allowed",
        /// A system or user turn holds it.
        User = "user",
        TrustedResult = "trusted_result",
        UntrustedResult = "untrusted_result",
        /// The conversation does not hold it, or holds it only because the model wrote it.
        Model = "model",
        /// Talon could not read the arguments, had too many values to trace, or cannot see all of the conversation.
        Unknown = "unknown",
    }
}

/// Says which values of a call were traced.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceKey {
    /// The argument as a rule names it, or `None` for the links in all arguments.
    pub argument: Option<SmolStr>,
    /// The digest of the values that were let pass without a look.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: Option<Digest>,
}

/// The origin of an argument: that of its first untrusted value, or else of its least trusted one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub key: TraceKey,
    pub origin: Origin,
    /// The tool whose result holds that value, if it has a name that the log may hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<ToolName>,
}

/// One call of a ruled tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TracedCall {
    pub tool: ToolName,
    /// The rules were on. Otherwise nothing is traced.
    pub is_exposed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traces: Vec<Trace>,
    /// What policy made of the traces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub violations: Vec<Violation>,
    /// The approval that the call was held for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<ApprovalId>,
}

/// One rule that a call breaks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub rule: RuleRef,
    pub effect: FlowEffect,
    /// The first argument that fails. A rule that applies to every call has none.
    pub trace: Option<Trace>,
}

/// What flow rules have to do with one reply.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFlow {
    /// The provider has searched, fetched or called an untrusted tool for this reply.
    #[serde(skip_serializing_if = "is_default")]
    pub shows_untrusted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<TracedCall>,
    /// The reply has more calls of ruled tools than one record can describe.
    #[serde(skip_serializing_if = "is_default")]
    pub has_too_many_calls: bool,
    /// What came of the calls that need approval.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
}

/// How the wait of a reply has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// Every call that needs approval has it, and has been let through.
    Released,
    /// The call at this index was not, and so neither was any other.
    Refused { call: u16, refusal: OperationRefusal },
}

/// The tool call that an operation stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationFlow {
    pub call: TracedCall,
    /// A call that is held in a reply has one. A native run's call, which Talon carries out, has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: Option<ApprovalRound>,
}

impl ReplyFlow {
    /// The most calls of ruled tools in one reply.
    pub const CALLS_MAX: usize = 128;
    /// The calls take at most so much of a record, whose limit is 64 KiB.
    const CALLS_BYTES_MAX: usize = 32 * 1024;

    /// Leaves out the calls that would not fit into the reply's record, and notes if there were any.
    pub fn fit_into_a_record(&mut self) {
        let mut bytes = 0;
        let fitting = self.calls.iter().take_while(|call| {
            bytes += to_cbor(call).len();
            bytes <= Self::CALLS_BYTES_MAX
        });
        let count = fitting.count();
        self.has_too_many_calls |= count < self.calls.len();
        self.calls.truncate(count);
    }

    /// The strictest effect of any rule that any call breaks.
    pub fn effect(&self) -> Option<FlowEffect> {
        self.calls.iter().filter_map(TracedCall::effect).max()
    }
}

impl TracedCall {
    /// The strictest effect of any rule that the call breaks.
    pub fn effect(&self) -> Option<FlowEffect> {
        self.violations.iter().map(|violation| violation.effect).max()
    }

    /// Whether the call breaks a rule that only warns.
    pub fn has_a_warning(&self) -> bool {
        self.violation_with(FlowEffect::Warn).is_some()
    }

    /// The first rule with this effect that the call breaks.
    pub fn violation_with(&self, effect: FlowEffect) -> Option<&Violation> {
        self.violations.iter().find(|violation| violation.effect == effect)
    }
}
