//! A request on its way from a sandbox to an MCP server.

use std::sync::Arc;

use talon_domain::action::{ArgumentFacts, Arguments, Checked, Establish};
use talon_domain::call::{Claims, Delegation};
use talon_domain::command::{Command, Refusal};
use talon_domain::flow::Reader;
use talon_domain::ids::{ActionName, Owner};
use talon_domain::mcp::{ApprovalRound, McpRequest, McpToolCall};
use talon_engine::SubmitError;

use super::inspection::{McpInspector, ObservedRequest};
use crate::admission::share::Share;
use crate::calls::sandbox::request::Answer;
use crate::calls::service::Calls;
use crate::detection::pass::{DetectionPass, Inspected};
use crate::error::Fault;
use crate::policy::active::Active;
use crate::policy::live::TRIES_MAX;
use crate::refusals::service::RefusedWork;
use crate::refusals::undecided::Undecided;
use crate::requests::http::HttpRequest;
use crate::storage::keyring::DigestOf;
use crate::support::now;

/// A tool call that policy allows once it is approved.
struct CallToHold<'a> {
    owner: Owner,
    action: ActionName,
    request: &'a McpRequest,
    call: &'a McpToolCall,
    arguments: &'a Arguments,
}

impl Calls {
    /// Decides whether a request may go to the MCP server of this name, and in what form.
    pub(in crate::calls::sandbox) async fn judge_mcp(
        &self,
        server: ActionName,
        delegation: Delegation,
        http: HttpRequest,
        share: &Share,
    ) -> Result<Answer, Undecided> {
        let http = Arc::new(http);
        let mut agent = self.likely_agent(&*self.active()?, &delegation.sandbox);
        for _ in 0..TRIES_MAX {
            let active = self.active()?;
            let owner = agent.as_ref().and_then(|agent| active.generation.owner(agent));
            let inspector = McpInspector {
                keyring: self.decider.keyring.clone(),
                active: active.clone(),
                agent: agent.clone(),
                server: server.clone(),
                delegation: delegation.clone(),
                http: http.clone(),
            };
            let mut observed = inspect(inspector, share).await?;
            if let Some(owner) = &owner {
                self.add_session_results(&mut observed.request, owner, &active).await?;
            }
            if let Some(to_hold) = call_to_hold(&observed, &active, owner.clone()) {
                observed.request.held = Some(self.hold(to_hold, &active, share).await?);
            }

            let ObservedRequest { request, replacement, .. } = observed;
            let generation = active.generation.id();
            let command =
                Command::DecideMcp { generation, agent: agent.clone(), request: request.into() };
            match self.ledger.first_entry_of(share, command).await {
                Ok(entry) => {
                    return Ok(Answer::Decided {
                        entry: entry.ok_or(Undecided::LogUnavailable)?,
                        replacement,
                    });
                }
                Err(SubmitError::Refused(Refusal::InspectAgain { agent: actual })) => {
                    self.remember_binding(&delegation.sandbox, actual.clone());
                    agent = actual;
                    self.policy.follow_log().await;
                }
                Err(SubmitError::Refused(Refusal::Unrecorded(denial))) => {
                    if let Some(owner) = &owner {
                        self.refusals.count(owner, RefusedWork::Action, denial.code());
                    }
                    return Err(Undecided::Counted(denial));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(Undecided::Overloaded)
    }

    /// Adds the results of the rules that ask what the sandbox has read. A result is marked as read before
    /// it is delivered, so nothing that has shaped this request can be missing.
    async fn add_session_results(
        &self,
        request: &mut McpRequest,
        owner: &Owner,
        active: &Active,
    ) -> Result<(), Undecided> {
        let Some(rules) = active.generation.mcp_rules(&owner.agent, &request.server) else {
            return Ok(());
        };
        for call in &mut request.calls {
            let Some(action) = rules.action_name(call.tool.as_str()) else { continue };
            let governed = rules.governed(&action);
            if governed.asks_about_the_session() {
                let owner = owner.clone();
                let sandbox = request.delegation.sandbox.clone();
                let exposure = self.ledger.look_up(move |state| {
                    Reader { owner: &owner, session: None, sandbox: Some(&sandbox) }.exposure(state)
                });
                let exposure = exposure.await.or(Err(Undecided::LogUnavailable))?;
                call.results.extend(governed.session_results(exposure));
            }
        }
        Ok(())
    }

    /// Finds the operation of this very call, and establishes one if there is none.
    async fn hold(
        &self,
        to_hold: CallToHold<'_>,
        active: &Active,
        share: &Share,
    ) -> Result<ApprovalRound, Undecided> {
        let CallToHold { owner, request, call, arguments, .. } = &to_hold;
        let identity = serde_json::json!([
            owner.tenant,
            owner.agent,
            request.delegation.sandbox,
            request.server,
            call.tool,
            arguments.as_str()
        ]);
        let digest =
            self.decider.keyring.digest(DigestOf::HeldCall, identity.to_string().as_bytes());
        let generation = active.generation.clone();
        let asker = owner.clone();
        let current = self.ledger.look_up(move |state| {
            ApprovalRound::current(digest, &asker, &generation, now(), state)
        });
        let (held, has_operation) = current.await.or(Err(Undecided::LogUnavailable))?;
        if has_operation {
            return Ok(held);
        }
        match self.establish(to_hold, held, active, share).await {
            // If the writer has refused the operation, it denies the request too.
            Ok(()) | Err(Fault::Submit(SubmitError::Refused(_))) => Ok(held),
            Err(Fault::Submit(error)) => Err(error.into()),
            Err(_) => Err(Undecided::LogUnavailable),
        }
    }

    async fn establish(
        &self,
        to_hold: CallToHold<'_>,
        held: ApprovalRound,
        active: &Active,
        share: &Share,
    ) -> Result<(), Fault> {
        let CallToHold { owner, action, request, call, arguments } = to_hold;
        let id = held.operation_id();
        let reference = active.generation.operation_ref(&owner, &id);
        let digest = self.contents.input_digest(reference, &action, arguments);
        let to_seal = self.contents.new_arguments(reference, digest, arguments, &[], None);
        let checked = Checked {
            generation: active.generation.id(),
            results: Some(call.results.clone()),
            sandbox: Some(request.delegation.sandbox.clone()),
        };
        // Talon's own redaction may have put placeholders into what the sandbox will send.
        let has_placeholder = active.redacts_for(&owner.agent)
            && active.detectors(&owner.agent).has_placeholder(arguments.as_str());
        let facts = ArgumentFacts { has_placeholder, ..ArgumentFacts::default() };
        let establish = Establish {
            owner,
            key: None,
            id,
            action,
            digest,
            claims: Claims::default(),
            checked,
            facts,
            flow: None,
        };
        self.sealer.establish(share.clone(), reference, establish, Some(to_seal)).await?;
        Ok(())
    }
}

async fn inspect(inspector: McpInspector, share: &Share) -> Result<ObservedRequest, Undecided> {
    let active = &inspector.active;
    let pass = active.detection_pass(inspector.agent.as_ref(), Inspected::Request);
    let pass = pass.within(active.detection_time_in_a_sandbox());
    let body_bytes = inspector.http.body.len();
    Ok(pass.inspect(share, body_bytes, move |pass: &DetectionPass| inspector.observe(pass)).await?)
}

/// No one is asked to approve a call that would be denied all the same.
fn call_to_hold<'a>(
    observed: &'a ObservedRequest,
    active: &Active,
    owner: Option<Owner>,
) -> Option<CallToHold<'a>> {
    let owner = owner?;
    let request = &observed.request;
    let rules = active.generation.mcp_rules(&owner.agent, &request.server)?;
    let call = rules.call_to_hold(request)?;
    if request.delegation.wrong_phase || !rules.denials(request, request.body.content()?).is_empty()
    {
        return None;
    }
    let action = rules.action_name(call.tool.as_str())?;
    Some(CallToHold { owner, action, request, call, arguments: observed.ruled_arguments.as_ref()? })
}
