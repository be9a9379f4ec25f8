//! Gathers the facts of one request under one generation, and has the writer decide on them.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use talon_domain::{
    AgentName, Body, BodyFault, Call, CallDecided, Channel, Claims, Command, Content, Denial,
    Digest, Entry, Event, Finding, Host, Method, ModelName, PiiAction, Provider, Refusal, Rewrite,
    Route, RunId, StoreMode,
};
use talon_engine::SubmitError;
use talon_inspect::{Changes, Inspection, Pseudonyms, Request, Setting, inspect, socket_route};

use super::{HttpRequest, LARGE_BODY_BYTES, Undecided, header};
use crate::admission::{INLINE_BODY_BYTES_MAX, Refused};
use crate::keyring::Purpose;
use crate::reload::INSPECTIONS_MAX;
use crate::{Active, Lease, Overloaded, Resource, Share, Talon, claims};

#[derive(Clone, Copy)]
pub(super) enum Proof {
    Key(Digest),
    Run(RunId),
}

/// A call whose caller is verified.
#[derive(Clone)]
pub(super) struct Question {
    /// Of the agent that the caller seemed to be when it was admitted.
    pub(super) share: Share,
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
    /// What a large replacement counts for.
    memory: Option<Lease>,
}

impl Outgoing {
    /// A replacement is held beside its original, so a large one needs room in the share too.
    fn count_against(&mut self, share: &Share) -> Result<(), Overloaded> {
        let bytes = self.replacement.as_ref().map_or(0, Vec::len);
        if bytes > INLINE_BODY_BYTES_MAX {
            self.memory = Some(share.take(Resource::ModelRequests, bytes)?);
        }
        Ok(())
    }

    /// Takes the replacement, which stays counted until it is sent.
    pub(super) fn take_replacement(&mut self) -> Option<Bytes> {
        let replacement = Bytes::from(self.replacement.take()?);
        match self.memory.take() {
            Some(memory) => Some(memory.attach(replacement)),
            None => Some(replacement),
        }
    }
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

/// How much of a call the writer is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// The body is not read, so only a disabled or rate-limited agent's call gets a decision.
    Head,
    Whole,
}

impl Talon {
    /// `agent` is a guess at the caller. The writer corrects it.
    pub(super) async fn decide_call(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
    ) -> Result<Decided, Undecided> {
        let decided = self.decide_and_count(question, agent, Depth::Whole).await?;
        decided.ok_or(Undecided::LogUnavailable)
    }

    /// Whether to ask [`deny_unread`](Self::deny_unread) first, about a body of this size. `None` is a
    /// body whose size is not known.
    pub(super) fn is_worth_asking_first(&self, agent: &AgentName, body_bytes: Option<u64>) -> bool {
        let owner = || self.active().ok()?.generation.owner(agent);
        body_bytes.is_none_or(|bytes| bytes > LARGE_BODY_BYTES)
            || owner().is_some_and(|owner| self.admission.unrecorded.has_counts_of(&owner))
    }

    /// Denies the call of a disabled or rate-limited agent without a look at its body. `None` if the
    /// call has yet to be decided.
    pub(super) async fn deny_unread(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
    ) -> Result<Option<Decided>, Undecided> {
        // Boxed, so that the many calls that never come here do not carry room for it.
        Box::pin(self.decide_and_count(question, agent, Depth::Head)).await
    }

    async fn decide_and_count(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
        depth: Depth,
    ) -> Result<Option<Decided>, Undecided> {
        let began = Instant::now();
        let decided = self.inspect_and_submit(question, agent, depth).await;
        match &decided {
            Ok(Some(decided)) => {
                let denial = decided.event().verdict.denials.first();
                self.metrics.decided(&question.channel, denial.map(Denial::code), began);
            }
            Err(Undecided::Counted(denial)) => {
                self.metrics.decided(&question.channel, Some(denial.code()), began);
            }
            Ok(None) | Err(Undecided::Unidentified { .. }) => {}
            Err(undecided) => self.metrics.undecided(undecided.code()),
        }
        decided
    }

    async fn inspect_and_submit(
        self: &Arc<Self>,
        question: &Question,
        agent: &mut Option<AgentName>,
        depth: Depth,
    ) -> Result<Option<Decided>, Undecided> {
        let key = if let Some(Proof::Key(key)) = question.proof { Some(key) } else { None };
        let inspected_bytes = if depth == Depth::Whole { question.request.body.len() } else { 0 };
        let mut record_fits = true;
        for _ in 0..INSPECTIONS_MAX {
            let active = self.active().or(Err(Undecided::LogUnavailable))?;
            let inspector = Inspector {
                talon: self.clone(),
                active: active.clone(),
                agent: agent.clone(),
                question: question.clone(),
            };
            let observe = move || inspector.observe(depth);
            let (mut call, mut outgoing) = question.share.inspect(inspected_bytes, observe).await?;
            outgoing.count_against(&question.share)?;
            if !record_fits {
                (call.body, call.rewrite) = (Body::Unreadable(BodyFault::TooManyNames), None);
            }
            let session = call.claims.session.as_ref().map(|(asserted, _)| asserted.clone());
            let (generation, call) = (active.generation.id(), Box::new(call));
            let command = match depth {
                Depth::Head => Command::DenyUnread { generation, agent: agent.clone(), key, call },
                Depth::Whole => Command::DecideCall { generation, agent: agent.clone(), key, call },
            };
            match self.submit_for(&question.share, command).await {
                Ok(mut entries) => {
                    return Ok(entries.pop().map(|entry| Decided { entry, active, outgoing }));
                }
                Err(SubmitError::Refused(Refusal::Unrecorded(denial))) => {
                    if let Some(owner) = agent.as_ref().and_then(|it| active.generation.owner(it)) {
                        self.count_refusal(&owner, Refused::ModelCall { session }, denial.code());
                    }
                    return Err(Undecided::Counted(denial));
                }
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
    fn observe(self, depth: Depth) -> (Call, Outgoing) {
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
        let (Ok(route), Some(provider), Depth::Whole) = (call.readable_route(), provider, depth)
        else {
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
