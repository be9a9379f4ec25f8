//! The action catalog and the approval rules.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::action::{ArgumentKind, Operator, Repeats};
use talon_domain::ids::{ActionName, Group, Label, RuleId, SecretName, ToolName};
use talon_domain::policy::Glob;

use super::block::blocks;
use super::shared::Span;
use crate::yaml::Json;

blocks! {
    /// The side effects that this agent may ask for.
    struct Actions {
        definitions: BTreeMap<ActionName, ActionBlock>,
        /// MCP servers. Only the tools that a definition maps or `tools` matches can be called.
        sources: BTreeMap<Label, SourceBlock>,
    }
    struct ActionBlock {
        description: String,
        /// JSON Schema 2020-12, with `type: object` and `additionalProperties: false`.
        input_schema: Option<Json>,
        review: Option<Review>,
        destination: Option<DestinationBlock>,
        /// One of `actions.sources`, in place of `input_schema` and `destination`.
        source: Option<Label>,
        /// The tool's name there. The default is the action's.
        upstream_name: Option<ToolName>,
        /// The tool has no effect, so its errors need no reconciling.
        read_only: bool,
        /// When the tool answers with an error, the call has had no effect.
        errors_mean_no_effect: Option<bool>,
        /// The default is `join` for a tool that its source's `tools` match, and otherwise `separate`.
        repeats: Option<Repeats>,
    }

    struct SourceBlock {
        r#type: SourceType,
        /// Of its Streamable HTTP endpoint: https, or http on loopback.
        url: Option<String>,
        /// Allows plain HTTP to the host in `url`, as inside a cluster.
        allow_http: bool,
        /// In place of `url`: a program that `mcp.allowed_commands` lists, and its arguments. It runs in
        /// this file's directory, and speaks MCP on its standard input and output.
        command: Vec<String>,
        /// The command's variables, besides PATH and HOME.
        env: BTreeMap<String, String>,
        /// The command's variables whose values are in the vault, each with its secret's name.
        secrets: BTreeMap<String, SecretName>,
        /// The tools that match become actions, with no definition each.
        tools: Vec<Glob>,
        /// The tools that match have no effect, so their errors need no reconciling.
        read_only: Vec<Glob>,
        /// For the tools that `tools` matches. The default is `join`.
        repeats: Option<Repeats>,
        /// When one of its tools answers with an error, the call has had no effect.
        errors_mean_no_effect: bool,
        /// The default is 15s, and the most 2m.
        timeout: Option<Span>,
        auth: Option<AuthBlock>,
        /// In place of `auth`: Talon gets its tokens with OAuth's client credentials grant.
        oauth: Option<OAuthBlock>,
    }

    struct PlanReviewBlock {
        approver_groups: Vec<Group>,
        /// How many distinct approvers. The default is 1, and the most 10.
        required_approvals: Option<u8>,
        /// Lets the holder of the key that asked approve too.
        allow_self_approval: bool,
    }
    /// Together the lists name each top-level property once. Without them, all are shown.
    struct Review {
        fields: Vec<String>,
        non_material: Vec<String>,
    }
    struct DestinationBlock {
        r#type: DestinationType,
        /// https, or http on loopback.
        url: Option<String>,
        /// Allows plain HTTP to the host in `url`, as inside a cluster.
        allow_http: bool,
        /// The default is POST.
        method: Option<String>,
        success: Success,
        auth: Option<AuthBlock>,
        /// The default is 30s, and the most 2m.
        timeout: Option<Span>,
        /// For `external`: the outcome is unknown if it is not reported by then. The default is 15m.
        report_within: Option<Span>,
    }
    struct Success {
        /// The 2xx statuses that prove success. Any other reply leaves the outcome unknown.
        status_codes: Option<Vec<u32>>,
    }
    struct ApprovalsBlock {
        /// In an agent's file: how long an approval may take, and then wait to be used. The default
        /// is 1h, and the most 720h.
        expires_after: Option<Span>,
        /// In an agent's file: a native run first writes a plan, and waits for its approval.
        plan_review: Option<PlanReviewBlock>,
        rules: BTreeMap<RuleId, RuleBlock>,
        argument_rules: BTreeMap<RuleId, ArgumentRuleBlock>,
    }
    struct RuleBlock {
        actions: Vec<Glob>,
        /// The rule applies only once the operation's session has read one of these.
        after_reading: Vec<KindOfText>,
        approver_groups: Vec<Group>,
        /// How many distinct approvers. The default is 1, and the most 10.
        required_approvals: Option<u8>,
        /// Lets the holder of the key that asked approve too.
        allow_self_approval: bool,
    }
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DestinationType {
    /// Talon sends the request.
    #[default]
    Http,
    /// The caller executes the action, and reports the outcome.
    External,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SourceType {
    #[default]
    Mcp,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AuthBlock {
    pub(crate) secret_name: SecretName,
    /// The default is `Authorization`.
    pub(crate) header: Option<String>,
    /// The default is `Bearer` in `Authorization`, and none in any other header.
    pub(crate) scheme: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthBlock {
    /// https, or http on loopback, with no query.
    pub(crate) token_url: String,
    /// Allows plain HTTP to the host in `token_url`.
    #[serde(default)]
    pub(crate) allow_http: bool,
    pub(crate) client_id: String,
    /// The vault entry with the client's secret.
    pub(crate) secret_name: SecretName,
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    /// What the token is for. The default is the source's URL, and `none` leaves it out.
    pub(crate) resource: Option<String>,
    /// For an issuer that asks for this in place of `resource`.
    pub(crate) audience: Option<String>,
    #[serde(default)]
    pub(crate) auth_method: ClientAuthMethod,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum ClientAuthMethod {
    /// The id and the secret go in `Authorization`.
    #[default]
    #[serde(rename = "client_secret_basic")]
    Basic,
    /// They go in the request's form.
    #[serde(rename = "client_secret_post")]
    Post,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ArgumentRuleBlock {
    pub(crate) actions: Vec<Glob>,
    /// A top-level property that the action's schema requires.
    pub(crate) argument: String,
    pub(crate) r#type: ArgumentKind,
    pub(crate) operator: Operator,
    #[schemars(extend("type" = ["string", "number", "boolean"]))]
    pub(crate) value: String,
    pub(crate) effect: EffectName,
    #[serde(default)]
    pub(crate) approver_groups: Vec<Group>,
    pub(crate) required_approvals: Option<u8>,
    /// Lets the holder of the key that asked approve too.
    #[serde(default)]
    pub(crate) allow_self_approval: bool,
}

#[derive(Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EffectName {
    RequireApproval,
    Deny,
}

#[derive(Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KindOfText {
    /// A result of one of `flow.untrusted_tools`, or of a provider's search.
    Untrusted,
    /// Data of the confidential tier.
    Confidential,
}
