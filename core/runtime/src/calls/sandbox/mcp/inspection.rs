//! Gathers the facts of one request to an MCP server, and redacts its body as policy would demand. It
//! decides nothing, and does no I/O.

use std::sync::Arc;

use talon_domain::action::{Arguments, ConditionResults};
use talon_domain::call::{Body, Delegation, Method, Rewrite};
use talon_domain::content::{BodyFault, Content, Finding};
use talon_domain::ids::{ActionName, AgentName};
use talon_domain::mcp::{McpFault, McpRequest, McpRules, McpToolCall};
use talon_domain::policy::PiiAction;
use talon_inspect::mcp::{self, ToolCall, ToolCalls};
use talon_inspect::{Changes, Detectors, Inspection};

use crate::detection::pass::DetectionPass;
use crate::policy::active::Active;
use crate::requests::http::{HttpRequest, header_values, is_encoded};
use crate::storage::keyring::{DigestOf, Keyring};

/// From MCP's revision of 2026-07-28, headers that start with these repeat parts of the body.
const MIRROR_HEADERS: [&str; 2] = ["mcp-name", "mcp-param-"];

/// All that the inspection of one request needs, so that it can move to another thread.
pub(super) struct McpInspector {
    pub(super) keyring: Arc<Keyring>,
    pub(super) active: Arc<Active>,
    /// This is a guess at the caller, which the writer checks.
    pub(super) agent: Option<AgentName>,
    pub(super) server: ActionName,
    pub(super) delegation: Delegation,
    pub(super) http: Arc<HttpRequest>,
}

pub(super) struct ObservedRequest {
    pub(super) request: McpRequest,
    pub(super) replacement: Option<Vec<u8>>,
    /// These are the arguments, as they would be sent, of the last call that a rule bears on.
    pub(super) ruled_arguments: Option<Arguments>,
}

impl McpInspector {
    pub(super) fn observe(&self, pass: &DetectionPass) -> ObservedRequest {
        let request = McpRequest {
            delegation: self.delegation.clone(),
            server: self.server.clone(),
            method: self.http.method,
            body_bytes: self.http.body_bytes,
            body: Body::Unread,
            fault: None,
            calls: Vec::new(),
            is_one_plain_call: false,
            has_data_in_headers: false,
            rewrite: None,
            held: None,
        };
        let mut observed = ObservedRequest { request, replacement: None, ruled_arguments: None };
        let Some(agent) = &self.agent else { return observed };
        let Some(rules) = self.active.generation.mcp_rules(agent, &self.server) else {
            return observed;
        };
        if self.http.body_bytes > self.delegation.limit_bytes {
            return observed;
        }
        observed.request.body =
            match self.read(rules, self.active.detectors(agent), pass, &mut observed) {
                Ok(content) => Body::Read {
                    digest: self.keyring.digest(DigestOf::Body, &self.http.body),
                    content,
                },
                Err(fault) => Body::Unreadable(fault),
            };
        observed
    }

    fn read(
        &self,
        rules: McpRules<'_>,
        detectors: &Detectors,
        pass: &DetectionPass,
        observed: &mut ObservedRequest,
    ) -> Result<Content, BodyFault> {
        let HttpRequest { method, headers, body, .. } = &*self.http;
        if is_encoded(headers) {
            return Err(BodyFault::Compressed);
        }
        if *method != Method::Post {
            return if body.is_empty() {
                Ok(Content::default())
            } else {
                Err(BodyFault::UnexpectedBody)
            };
        }
        let inspection = mcp::inspect(detectors, body, Some(pass))?;
        observed.request.has_data_in_headers = headers.iter().any(|(name, value)| {
            let name = name.to_ascii_lowercase();
            MIRROR_HEADERS.iter().any(|start| name.starts_with(start))
                && may_hold_data(value, detectors)
        });

        let is_redacted = |finding: &Finding| rules.action_on(finding) == PiiAction::Redact;
        let replacement = inspection.rewrite(is_redacted, Changes::default());
        // As for a model call, only the patterns look at the redacted body.
        let redacted =
            replacement.as_deref().map(|body| mcp::inspect(detectors, body, None)).transpose()?;
        if let Some((bytes, redacted)) = replacement.as_ref().zip(redacted.as_ref()) {
            observed.request.rewrite = Some(Rewrite {
                bytes: bytes.len() as u64,
                digest: self.keyring.digest(DigestOf::Body, bytes),
                clean: !redacted.content().findings.iter().any(is_redacted),
            });
        }
        let sent = redacted.as_ref().unwrap_or(&inspection);
        observed.request.fault = self.read_calls(sent, rules, observed).err();
        drop(redacted);
        observed.replacement = replacement;
        Ok(Content { detectors: pass.runs(), ..inspection.into_content() })
    }

    /// Reads the calls in the body that would be sent, since that is what a reviewer approves.
    fn read_calls(
        &self,
        sent: &Inspection<'_>,
        rules: McpRules<'_>,
        observed: &mut ObservedRequest,
    ) -> Result<(), McpFault> {
        if !header_values(&self.http.headers, "content-type").all(mcp::is_read_as_utf8) {
            return Err(McpFault::Charset);
        }
        let ToolCalls { calls, is_one_plain_call } = ToolCalls::in_body(sent)?;
        observed.request.is_one_plain_call = is_one_plain_call;
        for call in calls {
            let tool = self.active.name_for_the_log(call.name).ok_or(McpFault::ToolName)?;
            let results = read_arguments(&call, rules, &mut observed.ruled_arguments)?;
            observed.request.calls.push(McpToolCall { tool, results });
        }
        Ok(())
    }
}

/// A client writes a value that is not plain ASCII in base64, between these marks.
fn may_hold_data(header_value: &str, detectors: &Detectors) -> bool {
    header_value.starts_with("=?") || detectors.finds_in(header_value)
}

/// Gives what the rules' conditions say of a call's arguments, and keeps those if any rule bears on it.
fn read_arguments(
    call: &ToolCall<'_>,
    rules: McpRules<'_>,
    ruled_arguments: &mut Option<Arguments>,
) -> Result<ConditionResults, McpFault> {
    let action = rules.action_name(call.name);
    let governed = action.as_ref().map(|action| rules.governed(action));
    let Some(governed) = governed.filter(|governed| governed.rules().next().is_some()) else {
        return Ok(ConditionResults::new());
    };
    if call.has_twin_arguments {
        return Err(McpFault::Ambiguous);
    }
    let arguments = Arguments::parse(call.arguments).or(Err(McpFault::Arguments))?;
    Ok(governed.results(ruled_arguments.insert(arguments)))
}
