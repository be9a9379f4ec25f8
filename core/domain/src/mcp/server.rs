//! An MCP server that sandboxes may call, and the rules on one agent's calls to it that need no state.

use serde::{Deserialize, Serialize};

use super::{McpDenial, McpFault, McpRequest, McpToolCall};
use crate::action::{Action, Governed, Ruling, in_action_spelling};
use crate::content::{Content, Finding};
use crate::denial::Denial;
use crate::flow::FlowRules;
use crate::ids::{ActionName, AgentName, Host};
use crate::policy::{Agent, Generation, Layer, List, Lists, Organization, PiiAction};

/// One of the servers that the configuration names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub host: Host,
    pub port: u16,
    /// It has no `/` at its end.
    pub path: String,
    /// Personal data in what is sent to it is recorded, and neither redacted nor blocked.
    pub receives_personal_data: bool,
    /// What each of its tools is as an action. Talon does not list the tools, and has no schema of any.
    pub action: Action,
}

impl McpServer {
    /// It stands between a server's name and a tool's in the name of an action.
    pub const SEPARATOR: &str = "__";
}

/// The rules on one agent's messages to one server.
#[derive(Clone, Copy)]
pub struct McpRules<'a> {
    organization: &'a Organization,
    agent: &'a Agent,
    server_name: &'a ActionName,
    server: &'a McpServer,
}

impl Generation {
    /// The name of the MCP server at exactly this address.
    pub fn mcp_server_at(&self, host: &Host, port: u32, path: &str) -> Option<&ActionName> {
        let mut servers = self.policy().organization.mcp_servers.iter();
        let (name, _) = servers.find(|(_, server)| {
            server.host == *host
                && u32::from(server.port) == port
                && server.path == path.trim_end_matches('/')
        })?;
        Some(name)
    }

    /// The rules on an agent's messages to a server, or `None` if either is unknown.
    pub fn mcp_rules(&self, agent: &AgentName, server: &ActionName) -> Option<McpRules<'_>> {
        let organization = &self.policy().organization;
        let (server_name, server) = organization.mcp_servers.get_key_value(server)?;
        Some(McpRules { organization, agent: self.agent(agent)?, server_name, server })
    }
}

impl<'a> McpRules<'a> {
    /// The name by which rules on actions know a tool: the server's and the tool's, in lower case and
    /// with `_` in place of each character that is no letter or digit. It is `None` if that is too long
    /// for an action.
    pub fn action_name(&self, tool: &str) -> Option<ActionName> {
        let tool = in_action_spelling(tool);
        format!("{}{}{tool}", self.server_name, McpServer::SEPARATOR).parse().ok()
    }

    /// The rules on the action that one of the server's tools is.
    pub fn governed<'n>(&self, action: &'n ActionName) -> Governed<'n>
    where
        'a: 'n,
    {
        Governed::of_tool(&self.organization.rules, self.agent, action, &self.server.action)
    }

    /// Whether any layer has rules on actions.
    fn has_action_rules(&self) -> bool {
        !self.organization.rules.approvals.rules.is_empty()
            || !self.agent.rules.approvals.rules.is_empty()
    }

    /// The first layer whose list of tools refuses this one, with that list.
    pub fn list_against(&self, tool: &str) -> Option<(Layer, List)> {
        let server = self.server_name;
        // These are the names under which a model is offered the tool, so that one list serves for both.
        let mut names =
            vec![tool.to_owned(), format!("mcp__{server}__{tool}"), format!("mcp:{server}")];
        names.extend(self.action_name(tool).map(|action| action.to_string()));
        let refusal = |lists: &Lists| {
            let of_each: Vec<_> = names.iter().map(|name| lists.refuses(name, &[])).collect();
            if of_each.contains(&Some(List::Blocked)) {
                return Some(List::Blocked);
            }
            (!of_each.contains(&None)).then_some(List::Allowed)
        };
        let layers =
            [(Layer::Organization, &self.organization.rules), (Layer::Agent, &self.agent.rules)];
        layers.into_iter().find_map(|(layer, rules)| Some((layer, refusal(&rules.tools)?)))
    }

    /// Whether outsiders can write what this tool returns, under any name that a model is offered it by.
    pub(super) fn is_untrusted(&self, tool: &str) -> bool {
        let Some(flow) = FlowRules::of(self.organization, self.agent) else { return false };
        let server = self.server_name;
        let names =
            [tool.to_owned(), format!("{server}__{tool}"), format!("mcp__{server}__{tool}")];
        names.iter().any(|name| flow.is_untrusted(name))
    }

    /// What policy does about a finding in a message to the server.
    pub fn action_on(&self, finding: &Finding) -> PiiAction {
        let asked = self.organization.asked_action(self.agent, finding);
        if self.server.receives_personal_data { asked.min(PiiAction::Warn) } else { asked }
    }

    /// What the rules on actions say of a call.
    pub fn ruling(&self, call: &McpToolCall) -> Ruling {
        match self.action_name(call.tool.as_str()) {
            Some(action) => self.governed(&action).ruling(&call.results),
            None => Ruling::Allow,
        }
    }

    /// Every reason to deny a request that has been read, other than a missing approval.
    pub fn denials(&self, request: &McpRequest, content: &Content) -> Vec<Denial> {
        let invalid = |fault| Denial::Mcp(McpDenial::Invalid(fault));
        let mut denials: Vec<_> = request.fault.into_iter().map(invalid).collect();
        for call in &request.calls {
            denials.extend(self.against_call(call).map(Denial::Mcp));
        }
        if !request.is_one_plain_call && self.call_to_hold(request).is_some() {
            denials.push(invalid(McpFault::NotAlone));
        }
        denials.extend(self.against_personal_data(request, content));
        denials.extend(self.organization.against_uninspected(content));
        denials.extend(content.detectors.iter().find_map(|run| {
            Some(Denial::DetectorFailed { kind: run.kind, fault: run.binding_fault()? })
        }));
        denials
    }

    /// The call that may pass only once it is approved, if the request has one.
    pub fn call_to_hold<'r>(&self, request: &'r McpRequest) -> Option<&'r McpToolCall> {
        request.calls.iter().find(|call| matches!(self.ruling(call), Ruling::Approval(_)))
    }

    fn against_call(&self, call: &McpToolCall) -> Option<McpDenial> {
        let tool = &call.tool;
        if let Some((layer, list)) = self.list_against(tool.as_str()) {
            return Some(McpDenial::ToolForbidden { layer, list, tool: tool.clone() });
        }
        // A rule could be meant for the tool, and could not match it.
        if self.has_action_rules() && self.action_name(tool.as_str()).is_none() {
            return Some(McpDenial::Invalid(McpFault::NameTooLong));
        }
        match self.ruling(call) {
            Ruling::Deny(rule) => Some(McpDenial::RuleDenies(rule)),
            Ruling::Allow | Ruling::Approval(_) => None,
        }
    }

    fn against_personal_data(&self, request: &McpRequest, content: &Content) -> Vec<Denial> {
        if self.server.receives_personal_data {
            return Vec::new();
        }
        let mut denials = self.organization.blocks_on(self.agent, content);
        let is_redacted = |finding| self.action_on(finding) == PiiAction::Redact;
        if !denials.is_empty() || !content.findings.iter().any(is_redacted) {
            return denials;
        }
        let limit = request.delegation.limit_bytes;
        match request.rewrite {
            _ if request.has_data_in_headers => denials.push(Denial::Mcp(McpDenial::PiiInHeaders)),
            Some(rewrite) if rewrite.clean && rewrite.bytes > limit => {
                denials.push(Denial::ReplacementTooLarge { bytes: rewrite.bytes, limit });
            }
            Some(rewrite) if rewrite.clean => {}
            _ => denials.push(Denial::PiiRemains),
        }
        denials
    }
}
