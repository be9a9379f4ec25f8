//! The `flow` block of an agent's file and of the baseline.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::flow::{FlowEffect, RequiredOrigin};
use talon_domain::ids::{Group, RuleId};
use talon_domain::policy::Glob;

use super::block::blocks;
use super::shared::Span;

blocks! {
    /// Where the arguments of a model's tool calls may come from, once it has read untrusted text.
    struct FlowBlock {
        /// The tools whose results outsiders can write.
        untrusted_tools: Vec<Glob>,
        rules: BTreeMap<RuleId, FlowRuleBlock>,
        /// How long the proxy keeps a reply waiting for an approval. The default is 45s, and the most 10m.
        hold_for: Option<Span>,
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlowRuleBlock {
    pub(crate) tools: Vec<Glob>,
    /// Each value of these must have the origin. `payee.iban` names a nested one. A rule with neither
    /// `arguments` nor `links` applies to every call.
    #[serde(default)]
    pub(crate) arguments: Vec<String>,
    /// Asks the same of each URL anywhere in the arguments.
    #[serde(default)]
    pub(crate) links: bool,
    /// The default is `user`.
    #[serde(default)]
    pub(crate) origin: RequiredOrigin,
    /// Values that always pass. `*@example.com` stands for a domain's addresses, and
    /// `https://example.com/docs/*` for the links below a path.
    #[serde(default)]
    pub(crate) allow: Vec<String>,
    pub(crate) effect: FlowEffect,
    #[serde(default)]
    pub(crate) approver_groups: Vec<Group>,
    /// How many distinct approvers. The default is 1, and the most 10.
    pub(crate) required_approvals: Option<u8>,
    /// Lets the holder of the key that asked approve too.
    #[serde(default)]
    pub(crate) allow_self_approval: bool,
}
