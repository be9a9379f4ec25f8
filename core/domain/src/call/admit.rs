//! The decision on a model call, in the order in which its checks answer.

use super::screen::Screen;
use super::{
    AgentRoute, BindingSource, Body, Call, CallDecided, Caller, Channel, Delegation, Destination,
    InSession, Method, SelfCall, Verdict,
};
use crate::command::Refusal;
use crate::denial::Denial;
use crate::ids::{AgentName, Digest, Owner, SessionId};
use crate::limits::Limits;
use crate::money::{DEFAULT_CURRENCY, Money};
use crate::policy::{Agent, Generation, SandboxStreams};
use crate::route::Route;
use crate::run::Run;
use crate::state::{Rows, SessionState, Switch, VaultEntry};
use crate::time::Timestamp;

/// Raise it when the same facts and policy could get another verdict, and keep the old rule for replay.
///
/// In version 1, a cap is held against all that was spent under the agent's name. In version 2, it is
/// held against what the agent has spent for its present tenant.
pub(crate) const RULES_VERSION: u16 = 2;

pub(crate) fn decide_call(
    generation: &Generation,
    inspected_under: (Digest, Option<AgentName>),
    (call, key): (Call, Option<Digest>),
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<CallDecided, Refusal> {
    let found = match &call.channel {
        Channel::Delegated(delegation) => generation.agent_of_sandbox(&delegation.sandbox, state),
        Channel::Proxied(_) if let Some(run) = call.claims.run() => {
            state.get(&Run::key(run)).map(|it| (it.task.owner.agent, BindingSource::NativeRun))
        }
        Channel::Proxied(_) => {
            let owner = key.and_then(|key| generation.agent_of_key(key, state));
            Some((
                owner.ok_or(Refusal::InspectAgain { agent: None })?.agent,
                BindingSource::AgentKey,
            ))
        }
    };
    let name = found.as_ref().map(|(name, _)| name);
    if inspected_under.0 != generation.id() || inspected_under.1.as_ref() != name {
        return Err(Refusal::InspectAgain { agent: name.cloned() });
    }
    Ok(decide_call_for((generation, RULES_VERSION), found, call, now, state))
}

pub(crate) fn decide_call_for(
    (generation, rules): (&Generation, u16),
    agent: Option<(AgentName, BindingSource)>,
    call: Call,
    now: Timestamp,
    state: &mut impl Rows,
) -> CallDecided {
    let found = agent.and_then(|agent| caller(generation, agent));
    let mut session = None;
    let verdict = match &found {
        None => denied(check_envelope(&call).err().unwrap_or(Denial::Unbound)),
        Some((agent, Caller { agent: name, .. })) => {
            let asserted = call.claims.session.as_ref();
            let id = asserted.map(|(asserted, _)| SessionId::of(&agent.tenant, name, asserted));
            let row = id.and_then(|id| state.get(&SessionState::key(id)));
            let ordinal = row.as_ref().map_or(0, |row| row.events) + 1;
            session = id.map(|id| InSession { id, ordinal });
            let admission = Admission {
                generation,
                rules,
                name,
                agent,
                call: &call,
                session_spent: id.map(|_| row.as_ref().map_or(Money::ZERO, |row| row.spent.cost)),
                session_completed: row.is_some_and(|row| row.completed),
                now,
            };
            admission.verdict(state)
        }
    };
    let (generation, caller) = (generation.id(), found.map(|(_, caller)| caller));
    CallDecided { rules, generation, call, caller, session, verdict }
}

fn caller(
    generation: &Generation,
    (name, binding): (AgentName, BindingSource),
) -> Option<(&Agent, Caller)> {
    let agent = generation.agent(&name)?;
    let (tenant, team, digests) =
        (agent.tenant.clone(), agent.team.clone(), generation.digests(&name));
    Some((agent, Caller { agent: name, tenant, team, binding, digests }))
}

/// A disabled agent is admitted, as its key would be: it may still report and cancel.
pub(crate) fn decide_self_call(
    generation: &Generation,
    delegation: Delegation,
    route: Option<AgentRoute>,
    state: &mut impl Rows,
) -> SelfCall {
    let found = generation.agent_of_sandbox(&delegation.sandbox, state);
    let caller = found.and_then(|found| caller(generation, found)).map(|(_, caller)| caller);
    let denial = match (delegation.wrong_phase, &caller, route) {
        (true, ..) => Some(Denial::WrongPhase),
        (_, None, _) => Some(Denial::Unbound),
        (_, _, None) => Some(Denial::NotAnAgentRoute),
        _ => None,
    };
    SelfCall { generation: generation.id(), delegation, route, caller, denial }
}

fn denied(denial: Denial) -> Verdict {
    Verdict { denials: vec![denial], ..Verdict::default() }
}

fn check_envelope(call: &Call) -> Result<(), Denial> {
    let (bytes, limit) = (call.body_bytes, call.limit_bytes());
    if call.delegation().is_some_and(|it| it.wrong_phase) {
        Err(Denial::WrongPhase)
    } else if call.host.is_none() {
        Err(Denial::TargetMissing)
    } else if bytes > limit {
        Err(Denial::PayloadTooLarge { bytes, limit })
    } else {
        Ok(())
    }
}

impl Call {
    /// As much as any provider takes.
    pub const PROXIED_BYTES_MAX: u64 = 32 * 1024 * 1024;

    fn limit_bytes(&self) -> u64 {
        self.delegation().map_or(Self::PROXIED_BYTES_MAX, |it| it.limit_bytes)
    }

    /// The route, if the call is one whose body Talon reads.
    pub fn readable_route(&self) -> Result<Route, Denial> {
        check_envelope(self)?;
        let sees_messages = self.delegation().is_some_and(|it| it.hooks.websockets);
        match (self.method, self.route) {
            (Method::Upgrade, Some(Route::Responses)) if sees_messages => {
                Ok(Route::ResponsesSocket)
            }
            (Method::Message, Some(route @ (Route::Responses | Route::ResponsesEvent))) => {
                Ok(route)
            }
            (Method::Upgrade | Method::Message, _) => Err(Denial::WebSocket),
            (Method::Get, Some(Route::ListModels)) => Ok(Route::ListModels),
            (Method::Post, Some(route)) if route != Route::ListModels => Ok(route),
            (Method::Get | Method::Post, None) => Err(Denial::RouteUnknown),
            _ => Err(Denial::MethodNotAllowed),
        }
    }
}

/// One call of a known agent.
struct Admission<'a> {
    generation: &'a Generation,
    rules: u16,
    name: &'a AgentName,
    agent: &'a Agent,
    call: &'a Call,
    session_spent: Option<Money>,
    session_completed: bool,
    now: Timestamp,
}

impl Admission<'_> {
    fn verdict(&self, state: &mut impl Rows) -> Verdict {
        let policy = self.generation.policy();
        let found = check_envelope(self.call).and_then(|()| self.generation.provider_of(self.call));
        let (provider_name, provider) = match found {
            Ok(found) => found,
            Err(denial) => return denied(denial),
        };
        let organization = &policy.organization;
        let (agent, settles) = (self.agent, self.call.settles());
        let screen = Screen { organization, agent, provider_name, provider, settles };
        let judged = self.judge(&screen, state);
        let has_egress = screen.layers().iter().any(|(_, rules)| rules.egress.is_some());
        let destination = Some(Destination {
            provider: provider_name.clone(),
            region: provider.region.clone(),
            digest: self.generation.provider_digest(provider_name),
            egress_ruled: has_egress && judged.is_ok(),
        });
        let currency = Some(&policy.currency).filter(|it| *it != DEFAULT_CURRENCY);
        let currency = currency.cloned().unwrap_or_default();
        Verdict { destination, currency, ..judged.unwrap_or_else(denied) }
    }

    fn judge(&self, screen: &Screen<'_>, state: &mut impl Rows) -> Result<Verdict, Denial> {
        let switched = state.get(&Switch::key(self.name)).map(|switch| switch.enabled);
        if !switched.unwrap_or(!self.agent.disabled) {
            return Err(Denial::AgentDisabled { by_command: switched.is_some() });
        }
        let is_proxied = self.call.delegation().is_none();
        if is_proxied && self.call.claims.dropped {
            return Err(Denial::HeaderInvalid);
        }
        let route = self.call.readable_route()?;
        if self.session_completed {
            return Err(Denial::SessionCompleted);
        }
        let run = self.call.claims.run();
        if let Some(run) = run {
            Run::live(run, self.now, state)
                .filter(|it| it.task.owner.tenant == self.agent.tenant)
                .ok_or(Denial::RunEnded)?;
        }
        let (organization, now) = (screen.organization, self.now);
        let limits = Limits { organization, name: self.name, agent: self.agent, now };
        // A rate limit counts the caller's requests, and not Talon's own tries.
        let pace =
            if self.call.later().is_none() { limits.pace(state)? } else { Default::default() };
        let content = match &self.call.body {
            Body::Read { content, .. } => content,
            Body::Unreadable(fault) => return Err(Denial::Body(*fault)),
            Body::Unread => return Err(Denial::RouteUnknown),
        };

        let mut verdict = Verdict { pace, ..screen.judge(route, content) };
        if verdict.allowed() && verdict.rewrites() {
            verdict.denials.extend(self.check_rewrite().err());
        }
        if let Some(estimate) = &verdict.estimate {
            verdict.denials.extend(limits.overruns(
                self.rules,
                state,
                estimate,
                (self.session_spent, run.is_some()),
            ));
        }
        if self.refuses_stream(screen, content.stream) {
            verdict.denials.push(Denial::StreamRefused);
        }
        if let Some(name) =
            screen.provider.secret.as_ref().filter(|_| is_proxied && verdict.allowed())
        {
            let owner = Owner { tenant: self.agent.tenant.clone(), agent: self.name.clone() };
            let entry = state.get(&VaultEntry::key(name)).filter(|it| it.secret.permits(&owner));
            verdict.secret = entry.map(|it| (it.secret.name, it.secret.sealed));
            verdict.denials.extend(verdict.secret.is_none().then_some(Denial::SecretUnavailable));
        }
        verdict.reserved_at = verdict.reserved_at.filter(|_| verdict.allowed());
        Ok(verdict)
    }

    fn refuses_stream(&self, screen: &Screen<'_>, asks_for_one: bool) -> bool {
        (asks_for_one || self.call.is_on_a_socket())
            && screen.organization.sandbox_streams == SandboxStreams::Refuse
            && self.call.delegation().is_some_and(|it| it.hooks.responses)
            && self.generation.reply_rules(self.name, None).is_some_and(|it| it.guard_text())
    }

    /// Policy asks for a change, so the call may pass only with a sound replacement.
    fn check_rewrite(&self) -> Result<(), Denial> {
        let rewrite = self.call.rewrite.filter(|it| it.clean).ok_or(Denial::PiiRemains)?;
        let (bytes, limit) = (rewrite.bytes, self.call.limit_bytes());
        if bytes > limit { Err(Denial::ReplacementTooLarge { bytes, limit }) } else { Ok(()) }
    }
}
