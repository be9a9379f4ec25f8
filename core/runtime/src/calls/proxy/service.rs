//! What the proxy's adapter calls, in the order in which it does.

use std::sync::Arc;

use talon_domain::access::PresentedKey;
use talon_domain::call::{AtRoot, Channel, Proxying, Unrouted};
use talon_domain::denial::IdentityFailure;
use talon_domain::family::Family;
use talon_domain::ids::{Digest, ProviderName};
use tokio::sync::oneshot;

use super::answer::{ExplainedAnswer, ProxyAnswer};
use super::failover::{Failover, PlannedCall};
use super::itinerary::Itinerary;
use super::relay::Delivery;
use super::request::{KeyHolder, ProxyRequest, addressed_to};
use crate::admission::pool::Resource;
use crate::calls::inspection::{CallToDecide, CallerProof};
use crate::calls::service::Calls;
use crate::refusals::undecided::Undecided;
use crate::requests::http::HttpRequest;

impl Calls {
    /// Finds a provider of the proxy by its name, in any letter case. One that any node has added is found.
    pub async fn provider_named(&self, name: &str) -> Option<(ProviderName, Family)> {
        let name = name.to_ascii_lowercase();
        let find = || {
            let active = self.policy.active().ok()?;
            active.settings.proxy.as_ref()?;
            let (name, provider) = active.generation.policy().providers.get_key_value(&*name)?;
            Some((name.clone(), provider.family))
        };
        if let Some(found) = find() {
            return Some(found);
        }
        // Boxed, so that the many calls that never come here do not carry room for it.
        Box::pin(self.policy.catch_up()).await;
        find()
    }

    /// Finds the agent of a key, and records a key that has none. A key that was seen before costs no turn
    /// of the writer, since the decision checks it anyway.
    pub async fn key_holder(&self, presented: &str) -> Result<KeyHolder, Undecided> {
        self.holder_of_any(&[presented]).await
    }

    /// Finds the agent of the first of these keys that has one. A client may send a token that is
    /// meant for someone else beside its key, so a refusal is recorded only if no key has an agent.
    pub async fn holder_of_any(
        &self,
        presented: &[impl AsRef<str>],
    ) -> Result<KeyHolder, Undecided> {
        for key in presented {
            if let Some(holder) = self.holder_of(key.as_ref()).await? {
                return Ok(holder);
            }
        }
        let failure = IdentityFailure::AgentKey;
        Err(match presented.first() {
            Some(key) => {
                self.refusals.refuse_key(failure, self.access.fingerprint(key.as_ref())).await
            }
            None => self.refusals.refuse_identity(failure, None).await,
        })
    }

    async fn holder_of(&self, key: &str) -> Result<Option<KeyHolder>, Undecided> {
        self.holder_by_fingerprint(self.access.fingerprint(key)).await
    }

    pub(super) async fn holder_by_fingerprint(
        &self,
        fingerprint: Digest,
    ) -> Result<Option<KeyHolder>, Undecided> {
        let proof = CallerProof::Key(fingerprint);
        if let Some(agent) = self.decider.agents_by_key.get(&fingerprint) {
            return Ok(Some(KeyHolder { proof, agent }));
        }
        let presented = Box::pin(self.access.presented_key(fingerprint)).await;
        let presented = presented.or(Err(Undecided::LogUnavailable))?;
        let Some(PresentedKey { owner, .. }) = presented else { return Ok(None) };
        self.decider.agents_by_key.insert(fingerprint, owner.agent.clone());
        Ok(Some(KeyHolder { proof, agent: owner.agent }))
    }

    /// Whether [`deny_before_reading`](Self::deny_before_reading) is worth its time for a body of this
    /// size. `None` is a body whose size is not known.
    pub fn should_ask_before_reading(&self, caller: &KeyHolder, body_bytes: Option<u64>) -> bool {
        self.decider.is_worth_asking_first(&caller.agent, body_bytes)
    }

    /// Gives the answer to a call whose agent is disabled or over its rate limit, and `None` if the body
    /// has to be read. `head` is the request without its body.
    pub async fn deny_before_reading(
        &self,
        caller: &KeyHolder,
        provider: &ProviderName,
        head: HttpRequest,
    ) -> Option<ProxyAnswer> {
        let active = self.policy.active().ok()?;
        let request = addressed_to(active.generation.policy().providers.get(provider), head);
        self.deny_unread(caller, Proxying::to(provider.clone()), request).await
    }

    /// The same for a call to the root address, whose provider is not known before its body is.
    pub async fn deny_at_root_before_reading(
        &self,
        caller: &KeyHolder,
        head: HttpRequest,
    ) -> Option<ProxyAnswer> {
        self.deny_unread(caller, AtRoot::Unrouted(Unrouted::NameUnknown).without_a_provider(), head)
            .await
    }

    async fn deny_unread(
        &self,
        caller: &KeyHolder,
        proxying: Proxying,
        request: HttpRequest,
    ) -> Option<ProxyAnswer> {
        let to_decide = CallToDecide {
            share: self.admission.share_of(caller.party()),
            channel: Channel::Proxied(proxying),
            host: None,
            proof: Some(caller.proof),
            request: Arc::new(request),
            socket: None,
            earlier_trace: None,
        };
        match self.decider.deny_unread(&to_decide, &mut Some(caller.agent.clone())).await {
            Ok(decided) => ProxyAnswer::denial_in(&decided?.decision),
            Err(undecided) => Some(ProxyAnswer::Undecided(undecided)),
        }
    }

    /// Decides a call, sends it, and retries or falls back as policy says. What was reserved is settled
    /// even if this future is dropped, since the work runs in a task of its own.
    pub async fn proxy(self: &Arc<Self>, request: ProxyRequest) -> ProxyAnswer {
        self.proxy_explained(request).await.answer
    }

    /// Like [`proxy`](Self::proxy), and also says why a call made no connection.
    pub async fn proxy_explained(self: &Arc<Self>, request: ProxyRequest) -> ExplainedAnswer {
        let ProxyRequest { caller, provider, http, for_fallbacks } = request;
        let active = match self.active() {
            Ok(active) => active,
            Err(undecided) => return ProxyAnswer::Undecided(undecided).into(),
        };
        let itinerary =
            Itinerary::to_provider(active.generation.policy(), provider, http, for_fallbacks);
        self.send_in_a_task(PlannedCall { caller, active, itinerary }).await
    }

    pub(super) async fn send_in_a_task(self: &Arc<Self>, call: PlannedCall) -> ExplainedAnswer {
        let share = self.admission.share_of(call.caller.party());
        let Ok(place) = share.take(Resource::ProviderCalls, 1) else {
            return ProxyAnswer::Undecided(self.refuse_overloaded()).into();
        };
        let calls = self.clone();
        let (mut caller, answered) = oneshot::channel();
        self.settlements.tasks.spawn(async move {
            // Boxed, so that a long stream does not keep the room that its request took.
            let delivery =
                Box::pin(Failover::new(&calls, place.share(), call).run(&mut caller)).await;
            // A caller that has gone needs no answer, and a stream finds that out by itself.
            match delivery {
                Ok(Delivery::Whole(answer)) => drop(caller.send(answer)),
                Err(undecided) => drop(caller.send(ProxyAnswer::Undecided(undecided).into())),
                Ok(Delivery::Stream { head, rest }) => {
                    drop(caller.send(head.into()));
                    Box::pin(rest.relay(&calls)).await;
                }
            }
        });
        answered.await.unwrap_or(ProxyAnswer::Undecided(Undecided::LogUnavailable).into())
    }
}
