//! Translates a call to the gateway, which comes as protobuf JSON, into the runtime's request.

use std::collections::HashMap;

use serde_json::Value;
use talon_domain::interception::{GatewayAction, InterceptionStage, PrincipalKind};
use talon_proto::interceptor::InterceptorEvaluation;
use talon_proto::interceptor::interceptor_evaluation::Phase;
use talon_proto::json_of;
use talon_runtime::{Active, GatewayCaller, GatewayRequest};
use tonic::Status;

use super::bindings::SERVICE;
use crate::openshell::policy::{PolicyCheck, PolicyFindings};

/// The label of a new sandbox that names its agent.
const AGENT_LABEL: &str = "talon-agent";
/// The setting under which the gateway keeps the global policy.
const GLOBAL_POLICY_KEY: &str = "policy";

pub(super) struct InterceptedCall {
    pub(super) request: GatewayRequest,
    /// This is the proposed call, or the gateway's response after the commit.
    payload: Value,
}

impl InterceptedCall {
    /// Fails for a call that Talon's manifest does not ask for.
    pub(super) fn read(
        evaluation: InterceptorEvaluation,
        authorization: Option<String>,
    ) -> Result<Self, Status> {
        let not_asked_for = || Status::invalid_argument("Talon does not intercept this call");
        let (stage, payload) = match evaluation.phase.ok_or_else(not_asked_for)? {
            Phase::ModifyOperation(phase) => (InterceptionStage::Amend, phase.proposed_operation),
            Phase::Validate(phase) => (InterceptionStage::Validate, phase.proposed_operation),
            Phase::PostCommit(phase) => (InterceptionStage::Committed, phase.committed_response),
        };
        let payload = json_of(payload.unwrap_or_default());
        let action = action_of(&evaluation.method, stage, &payload);
        let action = action.filter(|_| evaluation.service == SERVICE).ok_or_else(not_asked_for)?;

        // A new sandbox's name and labels are at the top of its request, and in its response's metadata.
        let described = payload.pointer("/sandbox/metadata").unwrap_or(&payload);
        let first_text = |keys: [&str; 2]| {
            keys.iter().find_map(|key| described[key].as_str()).unwrap_or_default().to_owned()
        };
        let label = described["labels"][AGENT_LABEL].as_str();
        let is_committed = stage == InterceptionStage::Committed;
        let request = GatewayRequest {
            authorization,
            registration: evaluation.interceptor_name,
            caller: caller_of(&evaluation.principal),
            action,
            stage,
            sandbox: if is_committed { first_text(["id", "sandboxId"]) } else { String::new() },
            sandbox_name: first_text(["name", "sandbox"]),
            claimed_agent: label
                .filter(|_| action == GatewayAction::CreateSandbox)
                .map(String::from),
        };
        Ok(Self { request, payload })
    }

    /// Where the call has a whole policy, if it is of a kind that can.
    pub(super) fn policy_pointer(&self) -> Option<&'static str> {
        match self.request.action {
            GatewayAction::CreateSandbox => Some("/spec/policy"),
            GatewayAction::SetPolicy | GatewayAction::SetGlobalPolicy => Some("/policy"),
            _ => None,
        }
    }

    /// Looks for ways around Talon in whatever the call would put in force.
    pub(super) fn check_policy(&self, active: &Active) -> PolicyFindings {
        if self.request.stage == InterceptionStage::Committed {
            return PolicyFindings::default();
        }
        let Some(settings) = &active.settings.openshell else {
            return PolicyFindings::unreadable();
        };
        let check = PolicyCheck::new(active.generation.policy(), settings);
        let Some(pointer) = self.policy_pointer() else { return check.of_rules(&self.payload) };
        match self.payload.pointer(pointer) {
            Some(policy) => check.of_policy(policy),
            // Its supervisor will send the image's policy as a change, and runs none that is refused.
            None if self.request.action == GatewayAction::CreateSandbox => {
                PolicyFindings::default()
            }
            None => PolicyFindings::unreadable(),
        }
    }
}

fn action_of(method: &str, stage: InterceptionStage, payload: &Value) -> Option<GatewayAction> {
    match (method, stage == InterceptionStage::Committed) {
        ("CreateSandbox", _) => Some(GatewayAction::CreateSandbox),
        ("DeleteSandbox", _) => Some(GatewayAction::DeleteSandbox),
        ("UpdateConfig", false) => Some(action_of_update(payload)),
        ("SubmitPolicyAnalysis" | "EditDraftChunk", false) => Some(GatewayAction::ProposeRules),
        ("ImportProviderProfiles" | "UpdateProviderProfiles", false) => {
            Some(GatewayAction::StoreProfiles)
        }
        _ => None,
    }
}

/// The gateway refuses an update that does more than one of these.
fn action_of_update(update: &Value) -> GatewayAction {
    // The gateway trims a setting's key.
    let key = update["settingKey"].as_str().unwrap_or_default().trim();
    let is_about_the_policy = key.eq_ignore_ascii_case(GLOBAL_POLICY_KEY);
    if is_about_the_policy && update["deleteSetting"] == true {
        GatewayAction::RemoveGlobalPolicy
    } else if update.get("policy").is_none() && !is_about_the_policy {
        if key.is_empty() { GatewayAction::MergeRules } else { GatewayAction::ChangeSetting }
    } else if update["global"] == true {
        GatewayAction::SetGlobalPolicy
    } else {
        GatewayAction::SetPolicy
    }
}

fn caller_of(principal: &HashMap<String, String>) -> GatewayCaller {
    let value = |key: &str| principal.get(key).map_or("", String::as_str);
    let subject = value("subject");
    let kind = match value("kind") {
        // A gateway that authenticates no one presents every caller as one user with every role.
        "user" if value("provider") == "local_dev" || subject.is_empty() => {
            PrincipalKind::Anonymous
        }
        "user" => PrincipalKind::User,
        "sandbox" => PrincipalKind::Sandbox,
        "anonymous" | "" => PrincipalKind::Anonymous,
        _ => PrincipalKind::Other,
    };
    let roles = value("roles").split(',').map(|role| role.trim().to_owned());
    GatewayCaller { kind, subject: subject.into(), roles: roles.collect() }
}
