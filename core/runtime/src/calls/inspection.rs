//! Gathers the facts of one request under one generation, and rewrites its body as that would demand.
//! It decides nothing, and does no I/O.

use std::sync::Arc;

use bytes::Bytes;
use talon_config::Webhook;
use talon_domain::call::{Body, Call, Channel, Claims, Method, Rewrite, StoredIds, TraceParent};
use talon_domain::content::{Content, Finding};
use talon_domain::ids::{AgentName, Digest, Host, ModelName, RunId, TraceId};
use talon_domain::policy::{Agent, PiiAction, Provider};
use talon_domain::route::Route;
use talon_inspect::providers::{self, Located};
use talon_inspect::{
    Changes, Inspection, Pseudonyms, References, Request, RequestHead, Rewritten, Setting,
    inspect_with_lookups, socket_message_route,
};

use crate::admission::lease::Lease;
use crate::admission::pool::Resource;
use crate::admission::share::{INLINE_BODY_BYTES_MAX, Overloaded, Share};
use crate::detection::pass::DetectionPass;
use crate::policy::active::Active;
use crate::requests::claims;
use crate::requests::http::{HttpRequest, header_values, is_an_encoding};
use crate::storage::keyring::{DigestOf, Keyring};
use crate::support::random;

/// A setting makes a body longer by less than this.
const SETTING_BYTES_MAX: u64 = 64;

/// What shows a proxied call to be its agent's. The writer checks it.
#[derive(Clone, Copy)]
pub(super) enum CallerProof {
    /// This is the fingerprint of the agent's key.
    Key(Digest),
    /// A run holds no key, and must still be open.
    Run(RunId),
}

/// What the messages on a WebSocket take from those before them.
#[derive(Clone)]
pub(super) struct SocketState {
    /// These are from the upgrade, since a message has no headers.
    pub(super) claims: Claims,
    pub(super) last_model: Option<ModelName>,
}

/// A call whose caller is identified.
#[derive(Clone)]
pub(super) struct CallToDecide {
    /// This is the share of the agent that the caller seemed to be when it was admitted.
    pub(super) share: Share,
    pub(super) channel: Channel,
    /// A sandbox's call names its host. The proxy's goes to its provider's.
    pub(super) host: Option<Host>,
    /// A sandbox has none, since its token is verified already.
    pub(super) proof: Option<CallerProof>,
    pub(super) request: Arc<HttpRequest>,
    pub(super) socket: Option<SocketState>,
    /// A retry or a fallback stays in the trace of the try before it.
    pub(super) earlier_trace: Option<TraceParent>,
}

impl CallToDecide {
    pub(super) fn key(&self) -> Option<Digest> {
        match self.proof {
            Some(CallerProof::Key(fingerprint)) => Some(fingerprint),
            Some(CallerProof::Run(_)) | None => None,
        }
    }
}

/// What leaves, if the call is allowed.
#[derive(Default)]
pub(super) struct Outgoing {
    pub(super) replacement: Option<Vec<u8>>,
    pub(super) pseudonyms: Option<Pseudonyms>,
    /// Talon asked for a stream's usage, and the caller did not.
    pub(super) hides_usage: bool,
    /// This covers a large replacement.
    memory: Option<Lease>,
}

impl Outgoing {
    /// A replacement is held beside its original, so a large one needs room in the share too.
    pub(super) fn count_against(&mut self, share: &Share) -> Result<(), Overloaded> {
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

/// How much of a request is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// The body is not read, so only a disabled or rate-limited agent's call gets a decision.
    Head,
    /// The facts are gathered to choose a provider, so nothing is rewritten.
    Facts,
    Whole,
}

pub(super) struct ObservedCall {
    /// These are the facts for the writer.
    pub(super) call: Call,
    pub(super) outgoing: Outgoing,
}

/// All that the inspection of one request needs, so that it can move to another thread.
pub(super) struct Inspector {
    pub(super) keyring: Arc<Keyring>,
    pub(super) active: Arc<Active>,
    /// This is a guess at the caller, which the writer checks.
    pub(super) agent: Option<AgentName>,
    pub(super) to_decide: CallToDecide,
}

/// A body that can be read, with whose it is and where it goes.
struct ReadableBody<'a> {
    agent_name: &'a AgentName,
    agent: &'a Agent,
    provider: &'a Provider,
    request: Request<'a>,
    head: RequestHead<'a>,
}

struct RewrittenBody {
    facts: Rewrite,
    bytes: Vec<u8>,
}

impl Inspector {
    pub(super) fn observe(&self, extent: Extent, pass: &DetectionPass) -> ObservedCall {
        let mut call = self.bare_call();
        let mut outgoing = Outgoing::default();
        let located = self.locate(&mut call);
        let model = located.and_then(|located| located.model());
        let object = located.and_then(|located| located.object);
        if let Some(body) = self.read_head(&mut call, model.as_deref(), object)
            && extent != Extent::Head
        {
            self.read_body(&body, extent, pass, &mut call, &mut outgoing);
        }
        call.claims.trace = call.claims.trace.or_else(|| self.own_trace());
        ObservedCall { call, outgoing }
    }

    /// The trace of a call that came with none. There is one only while traces are exported.
    fn own_trace(&self) -> Option<TraceParent> {
        let is_exported = self.active.settings.webhooks.values().any(Webhook::takes_traces);
        let begin = || is_exported.then(|| TraceParent::begun_by_talon(TraceId(random())));
        self.to_decide.earlier_trace.or_else(begin)
    }

    fn bare_call(&self) -> Call {
        let CallToDecide { channel, host, proof, request, .. } = &self.to_decide;
        let claims = match proof {
            Some(CallerProof::Run(run)) => Claims::of_run(*run),
            Some(CallerProof::Key(_)) | None => Claims::default(),
        };
        let is_overridden = providers::overrides_method(&request.headers, &request.query);
        Call {
            channel: channel.clone(),
            host: host.clone().map(|host| self.active.fit_for_the_log(host)),
            method: if is_overridden { Method::Other } else { request.method },
            route: None,
            claims,
            body_bytes: request.body_bytes,
            body: Body::Unread,
            rewrite: None,
            stored: StoredIds::default(),
            flow: None,
        }
    }

    /// Fills in the call's host and route.
    fn locate(&self, call: &mut Call) -> Option<Located<'_>> {
        let request = &*self.to_decide.request;
        let provider = self.provider_of(call);
        if call.host.is_none() {
            call.host = provider.map(|provider| provider.host.clone());
        }
        let located = providers::locate(provider, request.method, &request.path, &request.query);
        call.route = located.map(|located| located.route);
        located
    }

    fn provider_of(&self, call: &Call) -> Option<&Provider> {
        self.active.generation.provider_of(call).ok().map(|(_, provider)| provider)
    }

    /// Fills in the call's claims. `model` and `object` are what its path names. Gives `None` if there is no
    /// body to read, because the agent, the provider or the route is not known.
    fn read_head<'a>(
        &'a self,
        call: &mut Call,
        mut model: Option<&'a str>,
        object: Option<&'a str>,
    ) -> Option<ReadableBody<'a>> {
        let generation = &self.active.generation;
        let request = &*self.to_decide.request;
        let agent_name = self.agent.as_ref()?;
        let agent = generation.agent(agent_name)?;
        if let Some(socket) = &self.to_decide.socket {
            call.claims = socket.claims.clone();
            call.route =
                call.route.and_then(|opened_at| socket_message_route(opened_at, &request.body));
            model = None;
            if call.route.is_some_and(Route::continues_response) {
                model = socket.last_model.as_ref().map(ModelName::as_str);
            }
        } else if !matches!(self.to_decide.proof, Some(CallerProof::Run(_))) {
            let detectors = self.active.detectors(agent_name);
            call.claims = claims::read(&request.headers, agent, detectors, &self.keyring);
        }

        let mut encodings = header_values(&request.headers, "content-encoding");
        let head = RequestHead { headers: &request.headers, object };
        let request = Request {
            route: call.readable_route().ok()?,
            body: &request.body,
            query: &request.query,
            content_encoding: encodings.find(|encoding| is_an_encoding(encoding)),
            model,
            finds_repeats: generation.policy().organization.uses_pseudonyms(agent),
        };
        Some(ReadableBody { agent_name, agent, provider: self.provider_of(call)?, request, head })
    }

    fn read_body(
        &self,
        body: &ReadableBody<'_>,
        extent: Extent,
        pass: &DetectionPass,
        call: &mut Call,
        outgoing: &mut Outgoing,
    ) {
        let detectors = self.active.detectors(body.agent_name);
        let inspection = match inspect_with_lookups(detectors, &body.request, body.head, Some(pass))
        {
            Ok(inspection) => inspection,
            Err(fault) => {
                call.body = Body::Unreadable(fault);
                return;
            }
        };
        // The inspection will run again with the answers, and this result is thrown away.
        if pass.has_open_questions() {
            return;
        }
        call.stored = self.digests_of(inspection.references());
        if let Some(rules) = self.active.generation.flow_rules(body.agent_name) {
            call.flow = Some(Box::new(inspection.flow(body.request.route, rules, detectors)));
        }
        if extent == Extent::Whole {
            self.prepare_outgoing(body, &inspection, call, outgoing);
        }
        let digest = self.keyring.digest(DigestOf::Body, body.request.body);
        let content = Content { detectors: pass.runs(), ..inspection.into_content() };
        call.body = Body::Read { digest, content };
    }

    fn digests_of(&self, references: &References) -> StoredIds {
        let digest_of = |id: &String| self.active.generation.stored_id(id);
        StoredIds {
            subject: references.subject.as_ref().map(digest_of),
            others: references.others.iter().map(digest_of).collect(),
        }
    }

    fn prepare_outgoing(
        &self,
        body: &ReadableBody<'_>,
        inspection: &Inspection<'_>,
        call: &mut Call,
        outgoing: &mut Outgoing,
    ) {
        if self.active.generation.policy().organization.uses_pseudonyms(body.agent) {
            let key = self.keyring.pseudonym_key(&body.agent.tenant, body.agent_name);
            outgoing.pseudonyms = Some(Pseudonyms::new(key));
        }
        let setting = wanted_setting(call, body.provider, inspection.content());
        let setting = setting.filter(|setting| inspection.lacks(*setting));
        outgoing.hides_usage = setting == Some(Setting::IncludeUsage);
        let changes = Changes {
            set: setting.as_slice(),
            pseudonyms: outgoing.pseudonyms.as_mut(),
            remove: &[],
        };
        if let Some(rewritten) = self.rewrite(body, call, inspection, changes) {
            call.rewrite = Some(rewritten.facts);
            outgoing.replacement = Some(rewritten.bytes);
        }
    }

    /// Applies the rules that need no state, to learn what to change. Gives `None` if nothing changes, or
    /// if the call will be denied anyway.
    fn rewrite(
        &self,
        body: &ReadableBody<'_>,
        call: &Call,
        inspection: &Inspection<'_>,
        changes: Changes<'_>,
    ) -> Option<RewrittenBody> {
        let content = inspection.content();
        if content.findings.is_empty() && content.tools.is_empty() && changes.set.is_empty() {
            return None;
        }
        let verdict = self.active.generation.screen(body.agent_name, call, content)?;
        if !verdict.allowed() {
            return None;
        }
        let is_redacted = |finding: &Finding| {
            verdict.findings(content).any(|judged| judged == (finding, PiiAction::Redact))
        };
        let removed: Vec<_> = verdict.forbidden_tools(content).cloned().collect();
        let rewritten =
            inspection.rewritten(is_redacted, Changes { remove: &removed, ..changes })?;
        let clean = !verdict.rewrites() || self.passes_as_it_is(body, call, inspection, &rewritten);
        let bytes = rewritten.into_bytes();
        let digest = self.keyring.digest(DigestOf::Body, &bytes);
        Some(RewrittenBody { facts: Rewrite { bytes: bytes.len() as u64, digest, clean }, bytes })
    }

    /// Judges a rewritten body again. The writer allows it only if nothing is left to change.
    ///
    /// Only the patterns look again. A model would take twice as long, and could see a new name in any
    /// sentence that has changed.
    fn passes_as_it_is(
        &self,
        original: &ReadableBody<'_>,
        call: &Call,
        inspection: &Inspection<'_>,
        rewritten: &Rewritten,
    ) -> bool {
        let agent = original.agent_name;
        let detectors = self.active.detectors(agent);
        let Ok(content) = inspection.content_after(rewritten, detectors, &original.request) else {
            return false;
        };
        let verdict = self.active.generation.screen(agent, call, &content);
        verdict.is_some_and(|verdict| verdict.allowed() && !verdict.rewrites())
    }
}

/// A sandbox's request is changed only to ask for a stream's usage, and only where Talon can keep the
/// extra event from the sandbox.
fn wanted_setting(call: &Call, provider: &Provider, content: &Content) -> Option<Setting> {
    if call.method != Method::Post {
        return None;
    }
    let setting = providers::setting_for(call.route?, provider, content)?;
    let Some(delegation) = call.delegation() else { return Some(setting) };
    let has_room = call.body_bytes + SETTING_BYTES_MAX <= delegation.limit_bytes;
    (setting == Setting::IncludeUsage && call.can_rewrite_a_stream() && has_room).then_some(setting)
}
