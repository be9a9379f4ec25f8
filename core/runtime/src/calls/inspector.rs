//! Gathers the facts of one request under one generation, and has the writer decide on them.

use std::sync::Arc;
use std::time::Instant;
use talon_domain::Denial;

use talon_domain::{
    AgentName, Body, BodyFault, Call, CallDecided, Channel, Claims, Command, Content, Digest,
    Entry, Event, Finding, Host, Method, ModelName, PiiAction, Provider, Refusal, Rewrite, Route,
    RunId, StoreMode,
};
use talon_engine::SubmitError;
use talon_inspect::{Changes, Inspection, Pseudonyms, Request, Setting, inspect, socket_route};

use super::{HttpRequest, Undecided, header};
use crate::keyring::Purpose;
use crate::reload::INSPECTIONS_MAX;
use crate::{Active, Talon, claims};

#[derive(Clone, Copy)]
pub(super) enum Proof {
    Key(Digest),
    Run(RunId),
}

/// A call whose caller is verified.
#[derive(Clone)]
pub(super) struct Question {
    pub(super) channel: Channel,
    /// For a sandbox. The proxy's is its provider's.
    pub(super) host: Option<Host>,
    /// `None` for a sandbox, whose token is verified already.
    pub(super) proof: Option<Proof>,
    pub(super) request: Arc<HttpRequest>,
    /// For a WebSocket's message: what its upgrade claimed, and the model that it last named.
    pub(super) socket: Option<(Claims, Option<ModelName>)>,
}

/// What leaves, if the call is allowed.
#[derive(Default)]
pub(super) struct Outgoing {
    pub(super) replacement: Option<Vec<u8>>,
    pub(super) pseudonyms: Option<Pseudonyms>,
    /// Talon asked for a stream's usage, and the caller did not.
    pub(super) hides_usage: bool,
}

pub(super) struct Decided {
    pub(super) entry: Arc<Entry>,
    pub(super) active: Arc<Active>,
    pub(super) outgoing: Outgoing,
}

impl Decided {
    pub(super) fn event(&self) -> &CallDecided {
        let Event::CallDecided(decided) = &self.entry.event else { unreachable!("it was decided") };
        decided
    }
}

impl Talon {
    /// `agent` is a guess at the caller. The writer corrects it.
    pub(super) async fn decide_call(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
    ) -> Result<Decided, Undecided> {
        let (began, decided) = (Instant::now(), self.inspect_and_submit(question, agent).await);
        match &decided {
            Ok(it) => self.metrics.decided(
                &question.channel,
                it.event().verdict.denials.first().map(Denial::code),
                began,
            ),
            Err(Undecided::Unidentified { .. }) => {}
            Err(it) => self.metrics.undecided(it.code()),
        }
        decided
    }

    async fn inspect_and_submit(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
    ) -> Result<Decided, Undecided> {
        let (_room, mut record_fits) = (self.calls.room_for(question.request.body.len())?, true);
        for _ in 0..INSPECTIONS_MAX {
            let active = self.active().or(Err(Undecided::LogUnavailable))?;
            let (talon, question) = (self.clone(), question.clone());
            let bytes = question.request.body.len();
            let key = if let Some(Proof::Key(key)) = question.proof { Some(key) } else { None };
            let inspector =
                Inspector { talon, active: active.clone(), agent: agent.clone(), question };
            let (mut call, outgoing) = self.calls.read(bytes, move || inspector.observe()).await;
            if !record_fits {
                (call.body, call.rewrite) = (Body::Unreadable(BodyFault::TooManyNames), None);
            }
            let (generation, call) = (active.generation.id(), Box::new(call));
            let command = Command::DecideCall { generation, agent: agent.clone(), key, call };
            match self.engine.submit(command).await.map(|mut entries| entries.pop()) {
                Ok(Some(entry)) => return Ok(Decided { entry, active, outgoing }),
                Ok(None) => return Err(Undecided::LogUnavailable),
                Err(SubmitError::Refused(Refusal::InspectAgain { agent: actual })) => {
                    *agent = actual;
                    if let Some(key) = key.filter(|_| agent.is_none()) {
                        return Err(self.refuse_key(key).await);
                    }
                    Box::pin(self.reloaded()).await;
                }
                Err(SubmitError::Refused(Refusal::EventTooLarge)) => record_fits = false,
                Err(error) => return Err(error.into()),
            }
        }
        Err(Undecided::Overloaded)
    }
}

struct Inspector {
    talon: Arc<Talon>,
    active: Arc<Active>,
    agent: Option<AgentName>,
    question: Question,
}

impl Inspector {
    fn observe(self) -> (Call, Outgoing) {
        let (question, generation) = (&self.question, &self.active.generation);
        let request = &*question.request;
        let mut call = Call {
            channel: question.channel.clone(),
            host: question.host.clone().map(|host| self.active.fit_for_the_log(host)),
            method: request.method,
            route: None,
            claims: Claims::default(),
            body_bytes: request.body_bytes,
            body: Body::Unread,
            rewrite: None,
        };
        let provider = generation.provider_of(&call).ok().map(|(_, provider)| provider);
        call.host = call.host.or_else(|| Some(provider?.host.clone()));
        let at = provider.map_or_else(|| Route::at(&request.path), |it| it.route(&request.path));
        let (route, model) = at.unzip();
        let (mut model, mut outgoing) = (model.flatten(), Outgoing::default());
        call.route = route;
        let run = if let Some(Proof::Run(run)) = question.proof {
            Some(Claims::of_run(run))
        } else {
            None
        };
        call.claims = run.clone().unwrap_or_default();
        let known = self.agent.as_ref().and_then(|name| Some((name, generation.agent(name)?)));
        let Some((name, agent)) = known else { return (call, outgoing) };
        let detectors = self.active.detectors(name);
        call.claims = run.unwrap_or_else(|| claims::read(&request.headers, agent, detectors));
        if let Some((claims, last_model)) = &question.socket {
            call.claims = claims.clone();
            call.route =
                route.filter(|it| *it == Route::Responses).map(|_| socket_route(&request.body));
            let is_event = call.route == Some(Route::ResponsesEvent);
            model = last_model.as_ref().filter(|_| is_event).map(ModelName::as_str);
        }
        let (Ok(route), Some(provider)) = (call.readable_route(), provider) else {
            return (call, outgoing);
        };

        let uses_pseudonyms = generation.policy().organization.uses_pseudonyms(agent);
        let mut encodings = header(&request.headers, "content-encoding");
        let asked = Request {
            route,
            body: &request.body,
            query: &request.query,
            content_encoding: encodings.find(|it| !it.eq_ignore_ascii_case("identity")),
            model,
            finds_repeats: uses_pseudonyms,
        };
        call.body = match inspect(detectors, &asked) {
            Err(fault) => Body::Unreadable(fault),
            Ok(inspection) => {
                let key = || self.talon.keyring.pseudonym_key(&agent.tenant, name);
                outgoing.pseudonyms = uses_pseudonyms.then(|| Pseudonyms::new(key()));
                let mut set = settings(&call, provider, inspection.content());
                set.retain(|it| inspection.lacks(*it));
                outgoing.hides_usage = set.contains(&Setting::IncludeUsage);
                let changes =
                    Changes { set: &set, pseudonyms: outgoing.pseudonyms.as_mut(), remove: &[] };
                (call.rewrite, outgoing.replacement) =
                    self.rewrite((name, &call, asked), &inspection, changes).unzip();
                let digest = self.talon.keyring.digest(Purpose::Body, &request.body);
                Body::Read { digest, content: inspection.into_content() }
            }
        };
        (call, outgoing)
    }

    fn rewrite(
        &self,
        (agent, call, asked): (&AgentName, &Call, Request<'_>),
        inspection: &Inspection<'_>,
        changes: Changes<'_>,
    ) -> Option<(Rewrite, Vec<u8>)> {
        let content = inspection.content();
        if content.findings.is_empty() && content.tools.is_empty() && changes.set.is_empty() {
            return None;
        }
        let screen = |content: &_| self.active.generation.screen(agent, call, content);
        let verdict = screen(content).filter(|verdict| verdict.allowed())?;
        let redact =
            |it: &Finding| verdict.findings(content).any(|found| found == (it, PiiAction::Redact));
        let removed: Vec<_> = verdict.forbidden_tools(content).cloned().collect();
        let body = inspection.rewrite(redact, Changes { remove: &removed, ..changes })?;

        let clean = !verdict.rewrites() || {
            let again = Request { body: &body, finds_repeats: false, ..asked };
            let again = inspect(self.active.detectors(agent), &again).ok();
            again
                .and_then(|it| screen(it.content()))
                .is_some_and(|it| it.allowed() && !it.rewrites())
        };
        let digest = self.talon.keyring.digest(Purpose::Body, &body);
        Some((Rewrite { bytes: body.len() as u64, digest, clean }, body))
    }
}

/// Only the proxy sets anything: a sandbox would see the extra event that asking for usage brings.
fn settings(call: &Call, provider: &Provider, content: &Content) -> Vec<Setting> {
    let is_proxied = call.delegation().is_none() && call.method == Method::Post;
    let setting = match (call.route.filter(|_| is_proxied), provider.store) {
        (Some(Route::ChatCompletions | Route::Completions), _) => {
            (content.stream && provider.asks_for_usage).then_some(Setting::IncludeUsage)
        }
        (Some(Route::Responses), StoreMode::ForceIfAbsent) => Some(Setting::StoreIfAbsent),
        (Some(Route::Responses), StoreMode::ForceTrue) => Some(Setting::Store),
        _ => None,
    };
    Vec::from_iter(setting)
}
