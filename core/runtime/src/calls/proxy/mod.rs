//! Calls that Talon sends itself: each try is decided, sent and settled before the next begins.

mod relay;
mod stream;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::HeaderMap;
use talon_domain::{
    AgentName, CallSettled, Channel, Denial, Digest, Ending, Entry, IdentityFailure, LaterTry,
    ModelName, Provider, ProviderName, Proxying, Route, Task,
};
use talon_inspect::with_model;
use tokio::sync::{mpsc, oneshot};

use self::relay::Tried;
use self::stream::Streaming;
use super::inspector::{Decided, Proof, Question};
use super::{HttpRequest, Undecided};
use crate::keyring::Purpose;
use crate::{Party, Resource, Share, Talon, random};

/// The agent that a key seemed to belong to. Each decision checks it again.
pub struct KeyHolder {
    proof: Proof,
    agent: AgentName,
}

impl KeyHolder {
    pub fn party(&self) -> Party {
        Party::Agent(self.agent.clone())
    }

    /// A run holds no key. The writer checks that it is still open.
    pub(crate) fn run(task: &Task) -> Self {
        Self { proof: Proof::Run(task.id), agent: task.owner.agent.clone() }
    }
}

pub struct ProxyRequest {
    pub caller: KeyHolder,
    pub provider: ProviderName,
    /// Its path is what follows the provider's name.
    pub http: HttpRequest,
}

/// Each entry is the decision on the try that the answer comes from.
pub enum ProxyAnswer {
    Relayed(Arc<Entry>, Relayed),
    /// The request or its reply is denied.
    Denied(Arc<Entry>, Denial),
    /// No provider answered.
    Failed(Arc<Entry>, Ending),
    Undecided(Undecided),
}

pub struct Relayed {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: ReplyBody,
}

pub enum ReplyBody {
    Whole(Bytes),
    /// If the stream ends early for any reason, its last bytes are an error event.
    Stream(mpsc::Receiver<Bytes>),
}

type Caller = oneshot::Sender<ProxyAnswer>;

impl Talon {
    pub async fn key_holder(&self, presented: &str) -> Result<KeyHolder, Undecided> {
        let fingerprint = self.keyring.digest(Purpose::Secret, presented.as_bytes());
        if let Some(agent) = self.calls.agent_keys.get(&fingerprint) {
            return Ok(KeyHolder { proof: Proof::Key(fingerprint), agent });
        }
        self.catch_up().await;
        let owner = self.agent_of_key(fingerprint).await.or(Err(Undecided::LogUnavailable))?;
        let Some(agent) = owner.map(|it| it.agent) else {
            return Err(self.refuse_key(fingerprint).await);
        };
        self.calls.agent_keys.set(fingerprint, Some(agent.clone()));
        Ok(KeyHolder { proof: Proof::Key(fingerprint), agent })
    }

    pub(super) async fn refuse_key(&self, fingerprint: Digest) -> Undecided {
        self.calls.agent_keys.set(fingerprint, None);
        self.refuse_identity(IdentityFailure::AgentKey, None).await
    }

    /// Whether [`deny_before_reading`](Self::deny_before_reading) is worth its time for a body of this
    /// size. `None` is a body whose size is not known.
    pub fn should_ask_before_reading(&self, caller: &KeyHolder, body_bytes: Option<u64>) -> bool {
        self.is_worth_asking_first(&caller.agent, body_bytes)
    }

    /// The answer to a call whose agent is disabled or over its rate limit. `head` is the request
    /// without its body. `None` if the body has to be read.
    pub async fn deny_before_reading(
        self: &Arc<Self>,
        caller: &KeyHolder,
        provider: &ProviderName,
        head: HttpRequest,
    ) -> Option<ProxyAnswer> {
        let active = self.active().ok()?;
        let to = active.generation.policy().providers.get(provider);
        let question = Question {
            share: self.share_of(caller.party()),
            channel: Channel::Proxied(Proxying { provider: provider.clone(), later: None }),
            host: None,
            proof: Some(caller.proof),
            request: Arc::new(addressed(head, None, to, None)),
            socket: None,
        };
        match self.deny_unread(&question, &mut Some(caller.agent.clone())).await {
            Ok(decided) => decided?.into_denial(),
            Err(undecided) => Some(ProxyAnswer::Undecided(undecided)),
        }
    }

    /// The work runs in a task of its own, so that what was reserved is settled if the caller goes.
    pub async fn proxy(self: &Arc<Self>, request: ProxyRequest) -> ProxyAnswer {
        let Ok(place) = self.share_of(request.caller.party()).take(Resource::ProviderCalls, 1)
        else {
            return ProxyAnswer::Undecided(self.refuse_overloaded_call());
        };
        let (talon, (mut caller, answered)) = (self.clone(), oneshot::channel());
        self.calls.unsettled.spawn(async move {
            // Boxed, so that a long stream does not keep the room that its request took.
            let tried = Box::pin(talon.try_in_turn(place.share(), request, &mut caller)).await;
            let (answer, stream) = tried.unwrap_or_else(|it| (ProxyAnswer::Undecided(it), None));
            caller.send(answer).ok();
            if let Some(stream) = stream {
                Box::pin(stream.relay(&talon)).await;
            }
        });
        answered.await.unwrap_or(ProxyAnswer::Undecided(Undecided::LogUnavailable))
    }

    async fn try_in_turn(
        self: &Arc<Self>,
        share: &Share,
        ProxyRequest { caller: holder, provider, http }: ProxyRequest,
        caller: &mut Caller,
    ) -> Result<(ProxyAnswer, Option<Box<Streaming>>), Undecided> {
        let active = self.active().or(Err(Undecided::LogUnavailable))?;
        let (providers, organization) =
            (&active.generation.policy().providers, &active.generation.policy().organization);
        let primary = providers.get(&provider);
        let fallbacks = primary.map_or(&[][..], |it| &it.fallbacks);
        let retry = active
            .generation
            .agent(&holder.agent)
            .map(|it| organization.retry(it))
            .unwrap_or_default();
        let original = Arc::new(addressed(http, None, primary, None));
        let (mut agent, mut position) = (Some(holder.agent.clone()), 0);
        let mut failed: Option<(ProxyAnswer, CallSettled)> = None;
        while !caller.is_closed() {
            let (provider, request) =
                match usize::from(position).checked_sub(1).map(|at| fallbacks.get(at)) {
                    None => (provider.clone(), original.clone()),
                    Some(Some((name, model))) => {
                        let request = addressed(
                            (*original).clone(),
                            primary,
                            providers.get(name),
                            model.as_ref(),
                        );
                        (name.clone(), Arc::new(request))
                    }
                    Some(None) => break,
                };
            let later = failed.as_ref().map(|(_, it)| {
                let failures = it.reservation.later().map_or(0, |it| it.failures) + 1;
                LaterTry { first: it.reservation.first_try(), failures, position }
            });
            let channel = Channel::Proxied(Proxying { provider, later });
            let question = Question {
                share: share.clone(),
                channel,
                host: None,
                proof: Some(holder.proof),
                request,
                socket: None,
            };
            let decided = self.decide_call(&question, &mut agent).await?;
            if let Proof::Key(fingerprint) = holder.proof
                && agent.as_ref() != Some(&holder.agent)
            {
                self.calls.agent_keys.set(fingerprint, None);
            }
            if !decided.event().verdict.allowed() {
                if let Some(denied) = decided.into_denial().filter(|_| failed.is_none()) {
                    return Ok((denied, None));
                }
                position += 1;
                continue;
            }
            let (answer, settled) = match self.send_try(decided, &question, caller).await? {
                Tried::Streaming(answer, stream) => return Ok((answer, Some(stream))),
                Tried::Settled(answer, settled) => (answer, *settled),
            };
            let goes_on = settled.reply.is_transient()
                || (position > 0 && settled.reply.ending == Ending::ProviderError);
            let (retries, wait) = (later.map_or(0, |it| it.failures), answer.retry_after());
            failed = Some((answer, settled));
            if !goes_on {
                break;
            } else if position > 0 || retries >= retry.retries {
                position += 1;
                continue;
            }
            let window = retry.initial_backoff.saturating_mul(1 << retries).min(retry.max_backoff);
            let pause = window.mul_f32(0.5 + f32::from(random::<1>()[0]) / 512.0);
            tokio::time::timeout(pause.max(wait).min(retry.max_backoff), caller.closed())
                .await
                .ok();
        }
        let (answer, last) = failed.ok_or(Undecided::Overloaded)?;
        if !caller.is_closed() {
            self.give_up(last).await?;
        }
        Ok((answer, None))
    }
}

impl Decided {
    /// `None` if the call is allowed.
    fn into_denial(self) -> Option<ProxyAnswer> {
        let denial = self.event().verdict.denials.first()?.clone();
        Some(ProxyAnswer::Denied(self.entry, denial))
    }
}

impl ProxyAnswer {
    fn retry_after(&self) -> Duration {
        let Self::Relayed(_, reply) = self else { return Duration::ZERO };
        let seconds =
            reply.headers.get("retry-after").and_then(|it| it.to_str().ok()?.trim().parse().ok());
        seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or_default()
    }
}

/// The request with its whole path at a provider. `from` is the provider that it has the path of.
fn addressed(
    mut request: HttpRequest,
    from: Option<&Provider>,
    to: Option<&Provider>,
    model: Option<&ModelName>,
) -> HttpRequest {
    let Some(to) = to else { return request };
    let mut rest = request.path.split_off(from.map_or(0, |it| it.base_path.len()));
    if let Some(model) = model {
        if let Some((_, Some(old))) = Route::at(&rest) {
            let (in_gemini, in_azure) =
                (|it: &str| format!("/models/{it}:"), |it: &str| format!("/deployments/{it}/"));
            rest = (rest.replacen(&in_gemini(old), &in_gemini(model.as_str()), 1)).replacen(
                &in_azure(old),
                &in_azure(model.as_str()),
                1,
            );
        }
        request.body = with_model(&request.body, model).map_or(request.body, Bytes::from);
    }
    // Clients differ on whether `/v1` is theirs to send.
    let version = if to.url.ends_with("/v1") && !rest.starts_with("/v1/") { "/v1" } else { "" };
    HttpRequest { path: format!("{}{version}{rest}", to.base_path), ..request }
}
