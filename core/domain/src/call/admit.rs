//! The decision on a model call, in the order in which its checks answer.

use super::flow_checks::FlowChecks;
use super::screen::Screen;
use super::stored_facts::RequestOnStored;
use super::{
    AgentRoute, AtRoot, BindingSource, Body, Call, CallDecided, Caller, Delegation, Destination,
    InSession, SelfCall, Verdict,
};
use crate::access::{BoundAgent, PresentedKey};
use crate::clock::LogClock;
use crate::command::Refusal;
use crate::content::Content;
use crate::denial::Denial;
use crate::ids::{AgentName, Digest, SessionId};
use crate::limits::{BudgetTime, Limits, Pace, SharedOverrun, SpentSoFar};
use crate::money::{DEFAULT_CURRENCY, Money};
use crate::policy::{Agent, Generation, Provider, SandboxStreams};
use crate::route::{Billing, Route};
use crate::run::Run;
use crate::state::{Rows, SessionState, VaultEntry, check_enabled};
use crate::time::Timestamp;

/// The version of the rules on calls. Raise it when the same facts and policy could get another
/// verdict, and keep the old rule for replay.
///
/// In version 1, a cap is held against all that was spent under the agent's name. In version 2, it
/// is held against what the agent has spent for its present tenant. In version 3, only what it
/// has spent in the cap's own currency counts. Version 3 also charges the model that ran instead of
/// the dearest, refuses a header only for its length, and blocks a model under its cloud's names too.
/// In version 4, a call after a jump of the clock must also fit the day and the month that the clock left.
pub(crate) const RULES_VERSION: u16 = 4;

/// What a worker took to be true while it inspected a body.
pub(crate) struct InspectedUnder {
    pub(crate) generation: Digest,
    pub(crate) agent: Option<AgentName>,
    /// On the proxy, this is the fingerprint of the key that the caller presented.
    pub(crate) key: Option<Digest>,
}

/// Decides a new call. It is refused if the policy or the agent has changed since its inspection.
pub(crate) fn decide_call(
    generation: &Generation,
    inspected: InspectedUnder,
    call: Call,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<CallDecided, Refusal> {
    let agent = identify(generation, &call, inspected.key, now, state)?;
    let name = agent.as_ref().map(|agent| &agent.name);
    if inspected.generation != generation.id() || inspected.agent.as_ref() != name {
        return Err(Refusal::InspectAgain { agent: name.cloned() });
    }
    Ok(decide_call_for(generation, RULES_VERSION, agent, call, now, state))
}

/// Finds the agent behind a call. A key that is no longer any agent's is refused.
fn identify(
    generation: &Generation,
    call: &Call,
    key: Option<Digest>,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<Option<BoundAgent>, Refusal> {
    if let Some(delegation) = call.delegation() {
        return Ok(generation.bound_agent(&delegation.sandbox, state));
    }
    if let Some(id) = call.claims.run() {
        let Some(run) = state.get(&Run::key(id)) else { return Ok(None) };
        return Ok(Some(BoundAgent {
            name: run.task.owner.agent,
            binding: BindingSource::NativeRun,
            key: run.task.key,
        }));
    }
    match key.and_then(|key| generation.presented_key(key, now, state)) {
        Some(PresentedKey { owner, key }) => Ok(Some(BoundAgent {
            name: owner.agent,
            binding: BindingSource::AgentKey,
            key: Some(key),
        })),
        None => Err(Refusal::InspectAgain { agent: None }),
    }
}

/// Decides a call whose agent is known, under one version of the rules. A replay starts here.
pub(crate) fn decide_call_for(
    generation: &Generation,
    rules: u16,
    bound: Option<BoundAgent>,
    call: Call,
    now: Timestamp,
    state: &mut impl Rows,
) -> CallDecided {
    let agent = bound.as_ref().and_then(|bound| generation.agent(&bound.name));
    let Some((bound, agent)) = bound.zip(agent) else {
        let verdict = Verdict::denied(call.check_envelope().err().unwrap_or(Denial::Unbound));
        return CallDecided {
            rules,
            generation: generation.id(),
            call,
            caller: None,
            session: None,
            verdict,
        };
    };
    let caller = bound.into_caller(generation, agent);
    let session = CallSession::read(&call, &caller, rules, &generation.policy().currency, state);
    let checks =
        CallChecks { generation, rules, caller: &caller, agent, call: &call, session, now };
    let verdict = checks.verdict(state);
    CallDecided {
        rules,
        generation: generation.id(),
        call,
        caller: Some(caller),
        session: session.map(|session| session.place),
        verdict,
    }
}

/// The session that a call names, as it stands before the call.
#[derive(Clone, Copy)]
struct CallSession {
    place: InSession,
    spent: Money,
    is_completed: bool,
}

impl CallSession {
    fn read(
        call: &Call,
        caller: &Caller,
        rules: u16,
        currency: &str,
        state: &mut impl Rows,
    ) -> Option<Self> {
        let id = SessionId::of(&caller.tenant, &caller.agent, call.claims.asserted_session()?);
        Some(match state.get(&SessionState::key(id)) {
            Some(row) => Self {
                place: InSession { id, ordinal: row.events + 1 },
                spent: row.spent.against_a_cap(currency, rules),
                is_completed: row.completed,
            },
            None => Self {
                place: InSession { id, ordinal: 1 },
                spent: Money::ZERO,
                is_completed: false,
            },
        })
    }
}

/// The checks on one call of a known agent.
struct CallChecks<'a> {
    generation: &'a Generation,
    rules: u16,
    caller: &'a Caller,
    agent: &'a Agent,
    call: &'a Call,
    session: Option<CallSession>,
    now: Timestamp,
}

impl CallChecks<'_> {
    /// Finds the provider, judges the call, and notes the destination in the verdict.
    fn verdict(&self, state: &mut impl Rows) -> Verdict {
        if let Some(at_root) = self.call.at_root().filter(|at_root| at_root.has_no_provider()) {
            return self.judge_without_a_provider(at_root, state).unwrap_or_else(Verdict::denied);
        }
        if let Err(denial) = self.call.check_envelope() {
            return Verdict::denied(denial);
        }
        let screen = match Screen::new(self.generation, self.rules, self.agent, self.call) {
            Ok(screen) => screen,
            Err(denial) => return Verdict::denied(denial),
        };
        let judged = self.judge(&screen, state);
        let destination = Destination {
            provider: screen.provider_name.clone(),
            region: screen.provider.region.clone(),
            digest: self.generation.provider_digest(screen.provider_name),
            egress_ruled: screen.has_egress_rules() && judged.is_ok(),
        };
        let mut verdict = judged.unwrap_or_else(Verdict::denied);
        verdict.destination = Some(destination);
        let currency = &self.generation.policy().currency;
        if currency != DEFAULT_CURRENCY {
            verdict.currency = currency.clone();
        }
        verdict
    }

    fn judge_without_a_provider(
        &self,
        at_root: &AtRoot,
        state: &mut impl Rows,
    ) -> Result<Verdict, Denial> {
        check_enabled(state, &self.caller.agent, self.agent)?;
        self.check_session_and_run(state)?;
        let pace = self.check_rate(state)?;
        match at_root {
            AtRoot::Unrouted(why) => Err(why.denial()),
            AtRoot::ListsNames | AtRoot::Named(_) => Ok(Verdict { pace, ..Verdict::default() }),
        }
    }

    /// An error is a denial that ends the checks before the content is judged. From there on every
    /// check runs, and the verdict lists all that failed.
    fn judge(&self, screen: &Screen<'_>, state: &mut impl Rows) -> Result<Verdict, Denial> {
        check_enabled(state, &self.caller.agent, self.agent)?;
        if self.is_proxied() && self.call.claims.dropped {
            return Err(if self.rules < 3 {
                Denial::HeaderInvalid
            } else {
                Denial::HeaderUnreadable
            });
        }
        let route = self.call.readable_route()?;
        self.check_session_and_run(state)?;
        let pace = self.check_rate(state)?;
        screen.check_route(route)?;
        let content = match &self.call.body {
            Body::Read { content, .. } => content,
            Body::Unreadable(fault) => return Err(Denial::Body(*fault)),
            Body::Unread => return Err(Denial::RouteUnknown),
        };
        let owner = self.caller.owner();
        self.call.stored.check(route, &owner, screen.provider_name, state)?;
        let request = RequestOnStored {
            content,
            subject: self.call.stored.subject,
            owner: &owner,
            provider: screen.provider_name,
        };
        let completed = request.completed(route, self.now, state)?;

        let mut verdict = screen.judge(route, &completed);
        verdict.pace = pace;
        if self.rules < 3 {
            // Without this, a call is settled at its reserved price.
            verdict.asked_price = None;
        }
        if verdict.allowed()
            && verdict.rewrites()
            && let Err(denial) = self.check_rewrite()
        {
            verdict.denials.push(denial);
        }
        self.check_budgets(&mut verdict, state);
        if self.refuses_stream(content) {
            verdict.denials.push(Denial::StreamRefused);
        }
        if let Some(rules) = self.generation.flow_rules(&self.caller.agent) {
            let checks = FlowChecks { rules, call: self.call, route, content, owner: &owner };
            checks.add_to(&mut verdict, state);
        }
        // This comes last, so that no caller is told to wait for a call that would still be denied.
        if verdict.allowed() {
            self.check_tokens(route, &mut verdict, state);
        }
        if verdict.allowed() && self.is_proxied() {
            self.choose_secret(screen.provider, &mut verdict, state);
        }
        if !verdict.allowed() {
            verdict.drop_reservation();
        }
        Ok(verdict)
    }

    fn is_proxied(&self) -> bool {
        self.call.delegation().is_none()
    }

    fn limits(&self) -> Limits<'_> {
        let organization = &self.generation.policy().organization;
        Limits { organization, name: &self.caller.agent, agent: self.agent, now: self.now }
    }

    fn check_session_and_run(&self, state: &mut impl Rows) -> Result<(), Denial> {
        if self.session.is_some_and(|session| session.is_completed) {
            return Err(Denial::SessionCompleted);
        }
        let Some(id) = self.call.claims.run() else { return Ok(()) };
        match Run::live(id, self.now, state) {
            Some(run) if run.task.owner.tenant == self.agent.tenant => Ok(()),
            _ => Err(Denial::RunEnded),
        }
    }

    /// A rate limit counts the caller's requests, and not Talon's own retries and fallbacks.
    fn check_rate(&self, state: &mut impl Rows) -> Result<Pace, Denial> {
        if self.call.later().is_some() {
            return Ok(Pace::default());
        }
        self.limits().pace(state)
    }

    /// Policy asks for a change, so the call may pass only with a sound replacement.
    fn check_rewrite(&self) -> Result<(), Denial> {
        let rewrite =
            self.call.rewrite.filter(|rewrite| rewrite.clean).ok_or(Denial::PiiRemains)?;
        let limit = self.call.limit_bytes();
        if rewrite.bytes > limit {
            return Err(Denial::ReplacementTooLarge { bytes: rewrite.bytes, limit });
        }
        Ok(())
    }

    fn check_budgets(&self, verdict: &mut Verdict, state: &mut impl Rows) {
        let Some(estimate) = &verdict.estimate else { return };
        let in_session = self.session.map(|session| session.spent);
        // A run has a session of its own, so it has spent what that session has.
        let in_run = self.call.claims.run().and(in_session);
        let policy = self.generation.policy();
        let currency = &policy.currency;
        if self.rules >= 4 {
            verdict.other_day = LogClock::other_day(self.now, state);
        }
        let time = BudgetTime { now: self.now, other_day: verdict.other_day };
        let spent = SpentSoFar { in_session, in_run, time };
        verdict
            .denials
            .extend(self.limits().overruns(self.rules, currency, estimate, spent, state));

        let spender = self.caller.spender();
        for overrun in SharedOverrun::all_of(policy, spender, estimate.cost, time, state) {
            verdict.denials.push(Denial::SharedBudget(Box::new(overrun)));
        }
    }

    fn check_tokens(&self, route: Route, verdict: &mut Verdict, state: &mut impl Rows) {
        // A provider spreads a batch over hours, and few batches would fit into any minute.
        if route.billing() == Billing::Batch {
            return;
        }
        let Some(estimate) = &verdict.estimate else { return };
        let organization = &self.generation.policy().organization;
        match organization.check_tokens(self.caller, self.agent, estimate, self.now, state) {
            Ok(counts_tokens) => verdict.counts_tokens = counts_tokens,
            Err(denial) => verdict.denials.push(denial),
        }
    }

    fn refuses_stream(&self, content: &Content) -> bool {
        (content.stream || self.call.is_on_a_socket())
            && !self.call.can_rewrite_a_stream()
            && self.generation.policy().organization.sandbox_streams == SandboxStreams::Refuse
            && self.call.delegation().is_some_and(|delegation| delegation.hooks.responses)
            && self
                .generation
                .reply_rules(&self.caller.agent, None)
                .is_some_and(|rules| rules.guard_text())
    }

    /// Names the provider's key that the proxy is to send, or denies the call for want of one.
    fn choose_secret(&self, provider: &Provider, verdict: &mut Verdict, state: &mut impl Rows) {
        let Some(name) = &provider.secret else { return };
        let owner = self.caller.owner();
        match state.get(&VaultEntry::key(name)) {
            Some(VaultEntry { secret, .. }) if secret.permits(&owner) => {
                verdict.secret = Some((secret.name, secret.sealed));
            }
            _ => verdict.denials.push(Denial::SecretUnavailable),
        }
    }
}

/// Decides a sandbox's call to Talon's own routes.
///
/// A disabled agent is admitted, as its key would be: it may still report and cancel.
pub(crate) fn decide_self_call(
    generation: &Generation,
    delegation: Delegation,
    route: Option<AgentRoute>,
    state: &mut impl Rows,
) -> SelfCall {
    let caller = generation.caller_in(&delegation.sandbox, state);
    let denial = if delegation.wrong_phase {
        Some(Denial::WrongPhase)
    } else if caller.is_none() {
        Some(Denial::Unbound)
    } else if route.is_none() {
        Some(Denial::NotAnAgentRoute)
    } else {
        None
    };
    SelfCall { generation: generation.id(), delegation, route, caller, denial }
}
