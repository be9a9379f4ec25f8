//! A request on its way out of a sandbox: to a provider, over a WebSocket, to an MCP server or to
//! Talon's own routes.

use std::sync::Arc;

use bytes::Bytes;
use talon_domain::call::{AgentRoute, Channel, Delegation, Method, SocketClaims};
use talon_domain::command::Refusal;
use talon_domain::event::Entry;
use talon_domain::ids::{AgentName, Host, Owner, RuntimeRef, Subject};
use talon_domain::time::Timestamp;
use talon_engine::SubmitError;

use super::awaited::RequestChanges;
use crate::admission::share::{Party, Share};
use crate::calls::decider::Decided;
use crate::calls::flow::RequestToTrace;
use crate::calls::inspection::{CallToDecide, SocketState};
use crate::calls::service::Calls;
use crate::ledger::calls::SelfCallDecision;
use crate::policy::active::Active;
use crate::refusals::undecided::Undecided;
use crate::requests::http::{DelegatedRequest, HttpRequest};
use crate::support::now;

/// What a sandbox's runtime is to do with a request. Any entry is durable.
pub enum Answer {
    /// The entry holds the decision. An allowed call leaves with the replacement, if there is one.
    Decided {
        entry: Arc<Entry>,
        replacement: Option<Vec<u8>>,
    },
    /// A call to Talon's own routes. An admitted one leaves with the assertion.
    SelfCall {
        entry: Arc<Entry>,
        assertion: Option<String>,
    },
    /// An admitted one of an agent that is disabled or over its rate limit, and has had its share of
    /// records for such calls.
    UnrecordedSelfCall {
        assertion: String,
    },
    Undecided(Undecided),
}

impl From<Result<Decided, Undecided>> for Answer {
    fn from(result: Result<Decided, Undecided>) -> Self {
        match result {
            Ok(Decided { decision, outgoing, .. }) => {
                Self::Decided { entry: decision.into_entry(), replacement: outgoing.replacement }
            }
            Err(undecided) => Self::Undecided(undecided),
        }
    }
}

impl Calls {
    /// Gives the share of the agent whose sandbox a token is for, so that an adapter can count a message
    /// before it reads it. A refusal is recorded.
    pub async fn admit_supervisor(&self, authorization: Option<&str>) -> Result<Share, Undecided> {
        let active = self.active()?;
        let sandbox = self.access.sandbox_of_token(&active, authorization).await?;
        Ok(self.share_of_sandbox(&active, &sandbox).await)
    }

    /// Decides whether a request may leave its sandbox, and in what form.
    pub async fn judge_delegated(&self, request: DelegatedRequest) -> Answer {
        self.try_judge_delegated(request).await.unwrap_or_else(Answer::Undecided)
    }

    async fn try_judge_delegated(&self, request: DelegatedRequest) -> Result<Answer, Undecided> {
        let active = self.active()?;
        let delegation = self.access.delegation_of(&active, &request).await?;
        let sandbox = delegation.sandbox.clone();
        let share = self.share_of_sandbox(&active, &sandbox).await;
        if active.is_own_address(&request) {
            return self.judge_self_call(&active, &share, delegation, &request.http).await;
        }
        if let Some(server) =
            active.mcp_server_of(&request).filter(|_| request.http.query.is_empty())
        {
            // Boxed, so that a model call does not carry room for it.
            return Box::pin(self.judge_mcp(server.clone(), delegation, request.http, &share))
                .await;
        }
        let to_decide = to_decide(request, share, delegation);
        let mut decided = self.decide_for(&sandbox, &to_decide).await?;
        self.await_reply(&mut decided, &to_decide);
        Ok(Ok(decided).into())
    }

    /// Keeps what the reply to an allowed request will need of it.
    fn await_reply(&self, decided: &mut Decided, to_decide: &CallToDecide) {
        let Decided { decision, active, outgoing } = decided;
        let call = &decision.event().call;
        if decision.denial().is_some() || !call.settles() {
            return;
        }
        let to_trace = RequestToTrace::of(decision.event(), &to_decide.request.body);
        let mut changes = RequestChanges { to_trace, ..RequestChanges::default() };
        if call.can_rewrite_a_stream() {
            changes.pseudonyms = outgoing.pseudonyms.take();
            changes.hides_usage = outgoing.hides_usage;
        } else if let Some(to_trace) = &mut changes.to_trace {
            to_trace.unrestored = outgoing.pseudonyms.take();
        }
        let wait = active.generation.policy().organization.settlement_timeout;
        self.awaited_replies.keep(decision.entry().seq, changes, &to_decide.share, wait);
    }

    /// Checks the token of a sandbox's new WebSocket. That is done here alone, while the binding and all
    /// policy are checked for each message.
    pub async fn open_socket(
        self: &Arc<Self>,
        request: DelegatedRequest,
    ) -> Result<Socket, Undecided> {
        let active = self.active()?;
        let delegation = self.access.delegation_of(&active, &request).await?;
        let sandbox = delegation.sandbox.clone();
        let share = self.share_of_sandbox(&active, &sandbox).await;
        let claimed = self.ledger.row(SocketClaims::key(&sandbox)).await;
        let SocketClaims(claims) = claimed.or(Err(Undecided::LogUnavailable))?.unwrap_or_default();
        Ok(Socket {
            calls: self.clone(),
            sandbox,
            upgrade: to_decide(request, share, delegation),
            state: SocketState { claims, last_model: None },
        })
    }

    /// The agent that a sandbox was bound to when this node last heard. The writer corrects it.
    pub(super) fn likely_agent(&self, active: &Active, sandbox: &RuntimeRef) -> Option<AgentName> {
        let in_file = active.generation.bound_in_file(&Subject::of_sandbox(sandbox)).cloned();
        in_file.or_else(|| self.decider.agents_by_sandbox.get(sandbox))
    }

    pub(super) fn remember_binding(&self, sandbox: &RuntimeRef, agent: Option<AgentName>) {
        match agent {
            Some(agent) => self.decider.agents_by_sandbox.insert(sandbox.clone(), agent),
            None => drop(self.decider.agents_by_sandbox.remove(sandbox)),
        }
    }

    async fn share_of_sandbox(&self, active: &Active, sandbox: &RuntimeRef) -> Share {
        if let Some(agent) = self.likely_agent(active, sandbox) {
            return self.admission.share_of(Party::Agent(agent));
        }
        let generation = active.generation.clone();
        let wanted = sandbox.clone();
        let bound = self.ledger.look_up(move |state| generation.agent_of_sandbox(&wanted, state));
        // If the log cannot be read, the decision says so.
        let agent = bound.await.ok().flatten().map(|(agent, _)| agent);
        self.remember_binding(sandbox, agent.clone());
        self.admission.share_of(agent.map_or(Party::UnboundSandboxes, Party::Agent))
    }

    async fn decide_for(
        &self,
        sandbox: &RuntimeRef,
        to_decide: &CallToDecide,
    ) -> Result<Decided, Undecided> {
        let guess = self.likely_agent(&*self.active()?, sandbox);
        let mut agent = guess.clone();
        let decided = self.deny_unread_or_decide(to_decide, &mut agent).await;
        if agent != guess {
            self.remember_binding(sandbox, agent);
        }
        decided
    }

    async fn deny_unread_or_decide(
        &self,
        to_decide: &CallToDecide,
        agent: &mut Option<AgentName>,
    ) -> Result<Decided, Undecided> {
        let body_bytes = Some(to_decide.request.body_bytes);
        if agent.as_ref().is_some_and(|agent| self.decider.is_worth_asking_first(agent, body_bytes))
            && let Some(denied) = self.decider.deny_unread(to_decide, agent).await?
        {
            return Ok(denied);
        }
        self.decider.decide(to_decide, agent).await
    }

    async fn judge_self_call(
        &self,
        active: &Active,
        share: &Share,
        delegation: Delegation,
        request: &HttpRequest,
    ) -> Result<Answer, Undecided> {
        let openshell = active.settings.openshell.as_ref().ok_or(Undecided::LogUnavailable)?;
        let sandbox = delegation.sandbox.clone();
        let assertion_for = |owner: Owner, issued_at: Timestamp| {
            let claims = (owner, sandbox, issued_at + openshell.assertion_lifetime);
            self.access.write_assertion(&claims, request)
        };
        let route = AgentRoute::at(request.method, &request.path);
        match self.ledger.decide_self_call(share, delegation, route).await {
            Ok(SelfCallDecision { entry, admitted }) => {
                let assertion = admitted.map(|owner| assertion_for(owner, entry.time));
                Ok(Answer::SelfCall { entry, assertion })
            }
            Err(SubmitError::Refused(Refusal::SelfCallUnrecorded(owner))) => {
                Ok(Answer::UnrecordedSelfCall { assertion: assertion_for(owner, now()) })
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn to_decide(request: DelegatedRequest, share: Share, delegation: Delegation) -> CallToDecide {
    CallToDecide {
        share,
        channel: Channel::Delegated(delegation),
        host: Host::normalized(&request.host),
        proof: None,
        request: Arc::new(request.http),
        socket: None,
        earlier_trace: None,
    }
}

/// A sandbox's open WebSocket.
pub struct Socket {
    calls: Arc<Calls>,
    sandbox: RuntimeRef,
    upgrade: CallToDecide,
    state: SocketState,
}

impl Socket {
    /// Decides on the next message that the sandbox sends, as on a call of its own.
    pub async fn judge(&mut self, body: Bytes) -> Answer {
        let request = HttpRequest {
            method: Method::Message,
            body_bytes: body.len() as u64,
            body,
            ..(*self.upgrade.request).clone()
        };
        let message = CallToDecide {
            request: Arc::new(request),
            socket: Some(self.state.clone()),
            ..self.upgrade.clone()
        };
        let decided = self.calls.decide_for(&self.sandbox, &message).await;
        if let Ok(Decided { decision, .. }) = &decided
            && let Some(content) = decision.event().call.body.content()
            && let Some(model) = content.models.first()
        {
            self.state.last_model = Some(model.clone());
        }
        decided.into()
    }
}
