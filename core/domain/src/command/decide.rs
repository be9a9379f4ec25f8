//! Sends each command to the rules that decide it.

use std::time::Duration;

use super::access::{
    delete_secret, issue_credential, refuse_key, reseal_secret, revoke_credential, set_secret,
};
use super::agents::{bind, switch, unbind};
use super::calls::{admit_self_call, record_call, refuse_tool_call, settle_call};
use super::denials::{count_refusals, import_denials};
use super::reload::{activate, amend, reject};
use super::{Command, Refusal};
use crate::access::{Actor, decide_access};
use crate::action::{establish, step_operation};
use crate::call::{InSession, InspectedUnder, decide_call, give_up};
use crate::custody::decide_custody;
use crate::event::{Event, switch_webhook};
use crate::flow::release_calls;
use crate::ids::SessionId;
use crate::interception::intercept;
use crate::mcp::{record_mcp_reply, record_mcp_request};
use crate::policy::Generation;
use crate::run::{start_run, step_run};
use crate::state::{Published, Rows, SessionState};
use crate::time::Timestamp;

/// A checkpoint is published at most once in this time.
const PUBLICATION_INTERVAL: Duration = Duration::from_secs(86_400);

/// Decides a command, and puts the events that record the decision in `events`, which must be
/// empty.
///
/// `generation` is the policy in force. No row changes until the caller applies the events. A
/// command that has been done already adds no event. A refusal can come with events, which the
/// caller must log all the same: they record what had lapsed by then, or the refusal itself.
pub fn decide(
    command: Command,
    generation: Option<&Generation>,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let in_force = || generation.ok_or(Refusal::NoPolicy);
    match command {
        Command::By(_, command) => decide(*command, generation, now, state, events)?,

        // Policy and agents.
        Command::Activate(next) => events.extend(activate(&next, generation, state)?),
        Command::Amend { from, to } => events.extend(amend(in_force()?, from, &to, state)?),
        Command::Reject(rejection) => events.extend(reject(rejection, state)),
        Command::Switch { agent, enabled } => {
            events.extend(switch(in_force()?, agent, enabled, state)?)
        }
        Command::Bind { agent, subject } => {
            events.extend(bind(in_force()?, agent, subject, state)?)
        }
        Command::Unbind { agent, subject } => {
            events.extend(unbind(in_force()?, agent, subject, state)?)
        }
        Command::Intercept { generation, call } => {
            events.extend(intercept(in_force()?, generation, *call, state)?)
        }

        // Secrets and credentials.
        Command::SetSecret(secret) => events.push(set_secret(secret, generation, state)?),
        Command::ResealSecret { from, to } => events.push(reseal_secret(from, to, state)?),
        Command::DeleteSecret(name) => events.push(delete_secret(name, state)?),
        Command::IssueCredential(credential) => {
            events.push(issue_credential(credential, now, state)?)
        }
        Command::RevokeCredential(id) => events.extend(revoke_credential(id, state)?),
        Command::Access(command) => {
            let changes = decide_access(command, generation, now, state)?;
            events.extend(changes.into_iter().map(|change| Event::Access(Box::new(change))));
        }

        // Model calls.
        Command::DecideCall { generation, agent, key, call } => {
            let inspected = InspectedUnder { generation, agent, key };
            let decided = decide_call(in_force()?, inspected, *call, now, state)?;
            record_call(decided, in_force()?, now, state, events)?;
        }
        Command::DenyUnread { generation, agent, key, call } => {
            let inspected = InspectedUnder { generation, agent, key };
            let decided = decide_call(in_force()?, inspected, *call, now, state)?;
            if decided.countable_denial().is_some() {
                record_call(decided, in_force()?, now, state, events)?;
            }
        }
        Command::Settle { call, reply } => {
            settle_call(call, *reply, in_force()?, now, state, events)
        }
        Command::GiveUp(last_try) => {
            let failed = give_up(*last_try, state);
            events.push(Event::CallFailed(Box::new(failed)));
        }
        Command::RecordStrayReply(reply) => events.push(Event::StrayReply(reply)),
        Command::AdmitSelfCall { delegation, route } => {
            events.push(admit_self_call(delegation, route, in_force()?, now, state)?);
        }
        Command::CompleteSession { id, by } => events.extend(complete_session(id, by, state)?),

        // A sandbox's MCP traffic.
        Command::DecideMcp { generation, agent, request } => {
            let inspected = InspectedUnder { generation, agent, key: None };
            record_mcp_request(in_force()?, inspected, *request, now, state, events)?;
        }
        Command::RecordMcpReply(reply) => {
            record_mcp_reply(*reply, in_force()?, now, state, events)?
        }

        // Operations and runs.
        Command::Establish(request) => establish(*request, in_force()?, now, state, events)?,
        Command::Operate(reference, step) => {
            step_operation(reference, step, in_force()?, now, state, events)?
        }
        Command::ReleaseCalls(calls) => release_calls(&calls, in_force()?, now, state, events)?,
        Command::StartRun(request) => events.extend(start_run(*request, in_force()?, now, state)?),
        Command::Run(id, step) => step_run(id, step, in_force()?, now, state, events)?,

        // Refusals that were made elsewhere.
        Command::RefuseIdentity { failure, sandbox } => {
            events.push(Event::IdentityRefused { failure, sandbox, key: None })
        }
        Command::RefuseKey { failure, fingerprint } => {
            events.push(refuse_key(failure, fingerprint, generation, now, state))
        }
        Command::CountRefusals { since, counts } => {
            events.push(Event::IdentityRefusalsCounted { since, counts })
        }
        Command::CountAgentRefusals(refusals) => events.extend(count_refusals(refusals, state)),
        Command::RefuseToolCall(refused) => events.extend(refuse_tool_call(refused, now, state)),
        Command::Import(denials) => events.extend(import_denials(denials, in_force()?, state)),

        // The log's own bookkeeping.
        Command::Custody(command) => {
            let changes = decide_custody(command, state);
            events.extend(changes.into_iter().map(|change| Event::Custody(Box::new(change))));
        }
        Command::RecordRotation(rotation) => events.push(Event::KeysRotated(rotation)),
        Command::PublishCheckpoint(note) => events.extend(publish_checkpoint(note, now, state)),
        Command::SwitchWebhook { webhook, paused } => {
            events.extend(switch_webhook(webhook, paused, state))
        }
        Command::SkipDeliveries { webhook, through } => {
            events.push(Event::WebhookSkipped { name: webhook, through })
        }
        Command::MarkDelivered { webhook, through } => {
            events.push(Event::WebhookDelivered { name: webhook, through })
        }
    }
    Ok(())
}

fn complete_session(
    id: SessionId,
    by: Actor,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    let row = state.get(&SessionState::key(id)).ok_or(Refusal::SessionNotFound)?;
    if row.completed {
        return Ok(None);
    }
    let session = InSession { id, ordinal: row.events + 1 };
    Ok(Some(Event::SessionCompleted { owner: row.owner, session, asserted: row.asserted, by }))
}

fn publish_checkpoint(note: String, now: Timestamp, state: &mut impl Rows) -> Option<Event> {
    if let Some(Published(last)) = state.get(&Published::key())
        && (last..last + PUBLICATION_INTERVAL).contains(&now)
    {
        return None;
    }
    Some(Event::CheckpointPublished { note })
}
