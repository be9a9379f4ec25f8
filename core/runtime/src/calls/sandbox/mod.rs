//! Calls that a sandbox's runtime asks Talon to judge, and sends itself.

mod response;

use std::sync::Arc;

use bytes::Bytes;
pub use response::{
    BROKEN_STREAM, BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
use talon_domain::{
    AgentName, Channel, Hooks, Host, Method, Rows, RuntimeRef, SocketClaims, Subject,
};

use super::inspector::{Decided, Question};
use super::{Answer, HttpRequest, Undecided};
use crate::{Active, Party, Share, Talon};

#[derive(Debug)]
pub struct DelegatedRequest {
    /// The value of the call's `authorization`.
    pub authorization: Option<String>,
    pub sandbox: String,
    pub request_id: String,
    pub registration: String,
    pub limit_bytes: u64,
    pub hooks: Hooks,
    pub wrong_phase: bool,
    pub host: String,
    pub port: u32,
    pub http: HttpRequest,
}

impl From<Result<Decided, Undecided>> for Answer {
    fn from(result: Result<Decided, Undecided>) -> Self {
        result.map_or_else(Self::Undecided, |Decided { entry, outgoing, .. }| Self::Decided {
            entry,
            replacement: outgoing.replacement,
        })
    }
}

impl Talon {
    pub async fn judge_delegated(self: &Arc<Self>, request: DelegatedRequest) -> Answer {
        let (active, delegation) = match self.identified(&request).await {
            Ok(identified) => identified,
            Err(undecided) => return Answer::Undecided(undecided),
        };
        let sandbox = delegation.sandbox.clone();
        let share = self.share_of_sandbox(&active, &sandbox).await;
        if active.is_own_address(&request) {
            return self.admit_self_call(&active, &share, delegation, &request.http).await;
        }
        self.decide_for(&sandbox, &request.into_question(share, delegation)).await.into()
    }

    /// The agent that a sandbox was bound to when this node last heard. The writer corrects it.
    fn likely_agent(&self, active: &Active, sandbox: &RuntimeRef) -> Option<AgentName> {
        let in_file = active.generation.bound_in_file(&Subject::of_sandbox(sandbox)).cloned();
        in_file.or_else(|| self.calls.bindings.get(sandbox))
    }

    pub(crate) async fn share_of_sandbox(&self, active: &Active, sandbox: &RuntimeRef) -> Share {
        if let Some(agent) = self.likely_agent(active, sandbox) {
            return self.share_of(Party::Agent(agent));
        }
        let (generation, asked) = (active.generation.clone(), sandbox.clone());
        let bound = self.engine.peek(move |state| generation.agent_of_sandbox(&asked, state));
        // If the log cannot be read, the decision says so.
        let agent = bound.await.ok().flatten().map(|(agent, _)| agent);
        self.calls.bindings.set(sandbox.clone(), agent.clone());
        self.share_of(agent.map_or(Party::UnboundSandboxes, Party::Agent))
    }

    async fn decide_for(
        self: &Arc<Self>,
        sandbox: &RuntimeRef,
        question: &Question,
    ) -> Result<Decided, Undecided> {
        let active = self.active().or(Err(Undecided::LogUnavailable))?;
        let guess = self.likely_agent(&active, sandbox);
        let mut agent = guess.clone();
        let decided = self.deny_unread_or_decide(question, &mut agent).await;
        if agent != guess {
            self.calls.bindings.set(sandbox.clone(), agent);
        }
        decided
    }

    async fn deny_unread_or_decide(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
    ) -> Result<Decided, Undecided> {
        let body_bytes = Some(question.request.body_bytes);
        if agent.as_ref().is_some_and(|agent| self.is_worth_asking_first(agent, body_bytes))
            && let Some(denied) = self.deny_unread(question, agent).await?
        {
            return Ok(denied);
        }
        self.decide_call(question, agent).await
    }

    /// The token is checked here alone. The binding and all policy are checked for each message.
    pub async fn open_socket(
        self: &Arc<Self>,
        request: DelegatedRequest,
    ) -> Result<Socket, Undecided> {
        let (active, delegation) = self.identified(&request).await?;
        let share = self.share_of_sandbox(&active, &delegation.sandbox).await;
        let (sandbox, key) = (delegation.sandbox.clone(), SocketClaims::key(&delegation.sandbox));
        let claims = self.engine.peek(move |state| state.get(&key)).await;
        let SocketClaims(claims) = claims.or(Err(Undecided::LogUnavailable))?.unwrap_or_default();
        let question =
            Question { socket: Some((claims, None)), ..request.into_question(share, delegation) };
        Ok(Socket { talon: self.clone(), sandbox, question })
    }
}

impl DelegatedRequest {
    fn into_question(self, share: Share, delegation: talon_domain::Delegation) -> Question {
        let (channel, host) = (Channel::Delegated(delegation), Host::normalized(&self.host));
        Question { share, channel, host, proof: None, request: self.http.into(), socket: None }
    }
}

/// A sandbox's open WebSocket.
pub struct Socket {
    talon: Arc<Talon>,
    sandbox: RuntimeRef,
    question: Question,
}

impl Socket {
    pub async fn judge(&mut self, body: Bytes) -> Answer {
        let (method, body_bytes) = (Method::Message, body.len() as u64);
        let request = HttpRequest { method, body, body_bytes, ..(*self.question.request).clone() };
        let question = Question { request: request.into(), ..self.question.clone() };
        let decided = self.talon.decide_for(&self.sandbox, &question).await;
        let content = decided.as_ref().ok().and_then(|it| it.event().call.body.content());
        if let (Some((_, last)), Some(model)) =
            (&mut self.question.socket, content.and_then(|it| it.models.first()))
        {
            *last = Some(model.clone());
        }
        decided.into()
    }
}
