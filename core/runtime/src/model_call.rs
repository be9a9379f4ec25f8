//! One model call: verify the caller, inspect the body, and have the writer decide.

use std::num::NonZero;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use talon_domain::{
    AgentName, Body, BodyFault, Call, Channel, Claims, Command, Delegation, Entry, Finding, Host,
    IdentityFailure, Method, PiiAction, Refusal, Rewrite, Route, RuntimeRef, Subject,
};
use talon_engine::SubmitError;
use talon_inspect::{Inspection, Request, inspect};
use tokio::sync::Semaphore;

use crate::keyring::Purpose;
use crate::reload::INSPECTIONS_MAX;
use crate::{Active, Talon, blocking, claims, locked};

/// A larger body would hold up the other requests of its thread.
const INLINE_BODY_BYTES_MAX: usize = 64 * 1024;
const REMEMBERED_BINDINGS_MAX: usize = 65_536;

/// A request that a sandbox's runtime asks Talon to judge.
#[derive(Debug)]
pub struct DelegatedRequest {
    /// The value of the call's `authorization`.
    pub authorization: Option<String>,
    pub sandbox: String,
    pub request_id: String,
    pub registration: String,
    pub limit_bytes: u64,
    pub wrong_phase: bool,
    pub host: String,
    pub port: u32,
    pub method: Method,
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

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
    /// There is no entry if the refusal was only counted.
    Unidentified {
        failure: IdentityFailure,
        entry: Option<Arc<Entry>>,
    },
    Overloaded,
    /// Nothing can be recorded, so nothing may pass.
    LogUnavailable,
}

pub(crate) struct Inspectors {
    large_bodies: Arc<Semaphore>,
    /// Who a sandbox was last bound to by command. Only a guess: the writer checks it.
    bindings: Mutex<foldhash::HashMap<RuntimeRef, AgentName>>,
}

impl Default for Inspectors {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { large_bodies: Arc::new(Semaphore::new(cores)), bindings: Mutex::default() }
    }
}

impl Inspectors {
    fn likely_agent(&self, active: &Active, sandbox: &RuntimeRef) -> Option<AgentName> {
        let in_file = active.generation.bound_in_file(&Subject::of_sandbox(sandbox)).cloned();
        in_file.or_else(|| locked(&self.bindings).get(sandbox).cloned())
    }

    fn remember(&self, sandbox: &RuntimeRef, agent: Option<AgentName>) {
        let mut bindings = locked(&self.bindings);
        if bindings.len() >= REMEMBERED_BINDINGS_MAX {
            bindings.clear();
        }
        match agent {
            Some(agent) => bindings.insert(sandbox.clone(), agent),
            None => bindings.remove(sandbox),
        };
    }
}

impl Talon {
    pub async fn judge_delegated(self: &Arc<Self>, request: DelegatedRequest) -> Answer {
        let request = Arc::new(request);
        let mut record_fits = true;
        for _ in 0..INSPECTIONS_MAX {
            let Ok(active) = self.active() else { return Answer::LogUnavailable };
            let delegation = match self.identify(&active, &request).await {
                Ok(delegation) => delegation,
                Err(refused) => return self.refuse_identity(refused).await,
            };
            if active.is_own_address(&request) {
                return self.admit_self_call(&active, delegation, &request).await;
            }
            let (generation, sandbox) = (active.generation.id(), delegation.sandbox.clone());
            let agent = self.inspectors.likely_agent(&active, &sandbox);
            let (talon, request) = (self.clone(), request.clone());
            let inspector = Inspector { talon, active, agent: agent.clone(), request };
            let (mut call, replacement) = inspector.observe_in_turn(delegation).await;
            if !record_fits {
                (call.body, call.rewrite) = (Body::Unreadable(BodyFault::TooManyNames), None);
            }
            let command = Command::DecideCall { generation, agent, call: Box::new(call) };
            match self.engine.submit(command).await.map(|mut entries| entries.pop()) {
                Ok(Some(entry)) => return Answer::Decided { entry, replacement },
                Err(SubmitError::Refused(Refusal::InspectAgain { agent })) => {
                    self.inspectors.remember(&sandbox, agent);
                    self.reloaded().await;
                }
                Err(SubmitError::Refused(Refusal::EventTooLarge)) => record_fits = false,
                Err(SubmitError::Overloaded) => break,
                Ok(None) | Err(_) => return Answer::LogUnavailable,
            }
        }
        Answer::Overloaded
    }
}

/// Gathers the facts of one request under one generation.
struct Inspector {
    talon: Arc<Talon>,
    active: Arc<Active>,
    agent: Option<AgentName>,
    request: Arc<DelegatedRequest>,
}

impl Inspector {
    async fn observe_in_turn(self, delegation: Delegation) -> (Call, Option<Vec<u8>>) {
        if self.request.body.len() <= INLINE_BODY_BYTES_MAX {
            return self.observe(delegation);
        }
        let turn = self.talon.inspectors.large_bodies.clone().acquire_owned().await;
        blocking(move || (self.observe(delegation), turn).0).await
    }

    fn observe(&self, delegation: Delegation) -> (Call, Option<Vec<u8>>) {
        let (request, generation) = (&*self.request, &self.active.generation);
        let host = Host::normalized(&request.host).map(|host| self.active.fit_for_the_log(host));
        let mut call = Call {
            channel: Channel::Delegated(delegation),
            route: host.as_ref().and_then(|host| generation.route(host, &request.path)),
            host,
            method: request.method,
            claims: Claims::default(),
            body_bytes: request.body.len() as u64,
            body: Body::Unread,
            rewrite: None,
        };
        let known = self.agent.as_ref().and_then(|name| Some((name, generation.agent(name)?)));
        let Some((name, agent)) = known else { return (call, None) };
        call.claims = claims::read(&request.headers, agent, self.active.detectors(name));
        let (Ok(route), Some(host)) = (call.readable_route(), &call.host) else {
            return (call, None);
        };

        let mut replacement = None;
        call.body = match self.inspect(name, route, &request.body) {
            Err(fault) => Body::Unreadable(fault),
            Ok(inspection) => {
                (call.rewrite, replacement) =
                    self.rewrite((name, host, route), &inspection).unzip();
                let digest = self.talon.keyring.digest(Purpose::Body, &request.body);
                Body::Read { digest, content: inspection.into_content() }
            }
        };
        (call, replacement)
    }

    fn inspect<'a>(
        &'a self,
        agent: &AgentName,
        route: Route,
        body: &'a [u8],
    ) -> Result<Inspection<'a>, BodyFault> {
        let headers = self.request.headers.iter();
        let mut encodings =
            headers.filter(|(name, _)| name.eq_ignore_ascii_case("content-encoding"));
        let encoding = encodings.find(|(_, value)| !value.eq_ignore_ascii_case("identity"));
        let content_encoding = encoding.map(|(_, value)| value.as_str());
        let request = Request { route, body, query: &self.request.query, content_encoding };
        inspect(self.active.detectors(agent), &request)
    }

    fn rewrite(
        &self,
        (agent, host, route): (&AgentName, &Host, Route),
        inspection: &Inspection<'_>,
    ) -> Option<(Rewrite, Vec<u8>)> {
        let content = inspection.content();
        if content.findings.is_empty() && content.tools.is_empty() {
            return None;
        }
        let screen = |content: &_| self.active.generation.screen(agent, host, route, content);
        let verdict = screen(content).filter(|verdict| verdict.allowed() && verdict.rewrites())?;
        let redact =
            |it: &Finding| verdict.findings(content).any(|found| found == (it, PiiAction::Redact));
        let removed: Vec<_> = verdict.forbidden_tools(content).cloned().collect();
        let body = inspection.rewrite(redact, &removed)?;

        let again = self.inspect(agent, route, &body).ok().and_then(|it| screen(it.content()));
        let clean = again.is_some_and(|verdict| verdict.allowed() && !verdict.rewrites());
        let digest = self.talon.keyring.digest(Purpose::Body, &body);
        Some((Rewrite { bytes: body.len() as u64, digest, clean }, body))
    }
}
