//! One layer's flow rules, as its file states them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Origin, TraceKey};
use crate::action::Quorum;
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{Digest, RuleId};
use crate::policy::Glob;

/// The tools whose results outsiders can write, and the rules that hold once one has been read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowPolicy {
    pub untrusted_tools: Vec<Glob>,
    pub rules: BTreeMap<RuleId, FlowRule>,
    /// How long the proxy keeps a reply waiting for an approval. An agent's replaces the baseline's.
    #[serde(skip_serializing_if = "is_default")]
    pub hold_for: Option<Duration>,
}

/// Demands that some arguments of some tools have a trusted origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FlowRule {
    pub tools: Vec<Glob>,
    /// Each is a top-level argument, or a path to a nested one with dots between its keys.
    pub arguments: Vec<SmolStr>,
    /// Every link in any argument is judged too.
    pub links: bool,
    pub origin: RequiredOrigin,
    /// A keyed digest of the values that always pass. The values are in the sealed settings.
    pub allow: Option<Digest>,
    pub consequence: Consequence,
}

/// What becomes of a call that breaks a rule.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consequence {
    Warn,
    Approval(Quorum),
    Deny,
}

choices! {
    /// What becomes of a call that breaks a flow rule, from the mildest to the strictest.
    FlowEffect {
        #[default]
        Warn = "warn",
        RequireApproval = "require_approval",
        Deny = "deny",
    }
    /// Where a flow rule lets a value come from.
    RequiredOrigin {
        /// The system and user turns.
        #[default]
        User = "user",
        /// Those, and the results of tools that are not untrusted.
        Trusted = "trusted",
    }
}

impl RequiredOrigin {
    pub(super) fn admits(self, origin: Origin) -> bool {
        match self {
            Self::User => origin <= Origin::User,
            Self::Trusted => origin <= Origin::TrustedResult,
        }
    }
}

impl FlowRule {
    /// The consequence without its approvers.
    pub fn effect(&self) -> FlowEffect {
        match self.consequence {
            Consequence::Warn => FlowEffect::Warn,
            Consequence::Approval(_) => FlowEffect::RequireApproval,
            Consequence::Deny => FlowEffect::Deny,
        }
    }

    /// What must be traced before the rule can be judged. With nothing to trace, it applies to every call.
    pub fn trace_keys(&self) -> impl Iterator<Item = TraceKey> {
        let arguments = self.arguments.iter().cloned().map(Some);
        let links = self.links.then_some(None);
        arguments.chain(links).map(|argument| TraceKey { argument, allow: self.allow })
    }
}
