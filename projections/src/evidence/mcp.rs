//! The evidence of a sandbox's messages to an MCP server, and of what came back.

use talon_domain::content::Content;
use talon_domain::ids::{ActionName, OperationId, ToolName};
use talon_domain::mcp::{ApprovalRound, McpAnswer, McpDecided, McpReply, McpVerdict};
use talon_domain::policy::PiiAction;

use super::record::{Change, Classification, Evidence, FindingView};
use crate::text::join_words;
use crate::views::views;

views! {
    /// A message between a sandbox and an MCP server. It holds no argument and no result.
    struct McpView {
        /// The server's name in the configuration.
        server: ActionName,
        /// The tools that a request calls.
        #[optional]
        tools: Vec<ToolName>,
        /// The operation of a call that needs approval.
        #[optional]
        operation_id: Option<OperationId>,
        /// How a response answers its request.
        #[optional]
        answer: Option<McpAnswer>,
        /// How many tools were taken out of a list.
        #[optional]
        hidden_tools: u32,
    }
}

impl Evidence {
    pub(super) fn describe_mcp_request(&mut self, decided: &McpDecided) {
        let McpDecided { generation, request, caller, verdict, .. } = decided;
        self.policy_decision.policy_version = generation.to_string();
        self.explain(&verdict.denials, None, "");
        self.describe_delegation(&request.delegation, caller.as_ref());
        self.team = caller.as_ref().map(|caller| caller.team.to_string()).unwrap_or_default();
        if let Some(content) = request.body.content() {
            self.classification = classification(content, verdict);
        }
        let tools: Vec<_> = request.calls.iter().map(|call| call.tool.clone()).collect();
        let first_tool = tools.first().map_or("", ToolName::as_str);
        self.change = Some(Change::about(join_words(&[request.server.as_str(), first_tool])));
        self.mcp = Some(McpView {
            server: request.server.clone(),
            tools,
            operation_id: request.held.as_ref().map(ApprovalRound::operation_id),
            answer: None,
            hidden_tools: 0,
        });
    }

    pub(super) fn describe_mcp_reply(&mut self, replied: &McpReply) {
        self.describe_sandbox(&replied.request);
        self.describe_reply(&replied.reply, None, String::new());
        self.change = Some(Change::about(replied.server.to_string()));
        self.mcp = Some(McpView {
            server: replied.server.clone(),
            tools: Vec::new(),
            operation_id: None,
            answer: replied.answer,
            hidden_tools: replied.hidden_tools,
        });
    }
}

fn classification(content: &Content, verdict: &McpVerdict) -> Classification {
    let is_redacted = verdict.denials.is_empty() && verdict.actions.contains(&PiiAction::Redact);
    let view_of = |(index, finding)| FindingView::of(finding, verdict.actions.get(index).copied());
    let mut classification = Classification {
        input_tier: content.findings.iter().map(|finding| finding.tier).max().unwrap_or_default(),
        pii_detected: content.findings.iter().map(|finding| finding.entity.clone()).collect(),
        pii_redacted: is_redacted,
        input_pii_redacted: is_redacted,
        inspected: true,
        not_inspected: content.not_inspected.clone(),
        findings: content.findings.iter().enumerate().map(view_of).collect(),
        ..Classification::default()
    };
    classification.describe_detectors(&content.detectors, &content.trial_findings);
    classification
}
