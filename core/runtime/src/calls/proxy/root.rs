//! Calls to the proxy's root address, where the model's name chooses the provider.

use std::sync::Arc;
use std::time::Instant;

use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};
use talon_domain::call::{AtRoot, Body, Call, Channel, Proxying, StoredObject, Unrouted};
use talon_domain::ids::{Digest, ModelName, ProviderName};
use talon_domain::policy::{NamedModel, Policy, Target};
use talon_domain::route::Route;
use talon_domain::state::Rows;
use talon_inspect::providers::{self, Located, RootRequest};

use super::answer::{ExplainedAnswer, ProxyAnswer, Relayed, ReplyBody};
use super::failover::PlannedCall;
use super::itinerary::{Itinerary, NamedChain};
use super::request::KeyHolder;
use super::targets::SessionKey;
use crate::admission::pool::Resource;
use crate::admission::share::Share;
use crate::calls::inspection::CallToDecide;
use crate::calls::service::Calls;
use crate::policy::active::Active;
use crate::refusals::undecided::Undecided;
use crate::requests::http::HttpRequest;

/// What is done with a call to the root address.
enum Plan {
    Send(Itinerary),
    /// Talon answers with this description of its names.
    Describe(Value),
    Refuse(Unrouted),
}

/// One call to the root address, under one generation of policy.
struct RootCall<'a> {
    calls: &'a Calls,
    active: &'a Arc<Active>,
    caller: &'a KeyHolder,
    share: &'a Share,
    request: Arc<HttpRequest>,
}

impl Calls {
    /// Chooses a provider for a call by its model's name, and then does what [`proxy`](Self::proxy) does.
    pub async fn proxy_at_root(
        self: &Arc<Self>,
        caller: KeyHolder,
        request: HttpRequest,
    ) -> ExplainedAnswer {
        let answer = self.try_proxy_at_root(caller, request).await;
        answer.unwrap_or_else(|undecided| ProxyAnswer::Undecided(undecided).into())
    }

    /// Records the denial of a call whose path names no enabled provider. `head` is the request without its
    /// body.
    pub async fn deny_unknown_provider(
        &self,
        caller: &KeyHolder,
        head: HttpRequest,
    ) -> Result<(), Undecided> {
        let active = self.active()?;
        let share = self.admission.share_of(caller.party());
        let call = RootCall {
            calls: self,
            active: &active,
            caller,
            share: &share,
            request: Arc::new(head),
        };
        call.answer_itself(AtRoot::Unrouted(Unrouted::ProviderUnknown), &Value::Null)
            .await
            .map(drop)
    }

    async fn try_proxy_at_root(
        self: &Arc<Self>,
        caller: KeyHolder,
        request: HttpRequest,
    ) -> Result<ExplainedAnswer, Undecided> {
        let share = self.admission.share_of(caller.party());
        // Each target gets a copy of the body, with its own model in it.
        let _copy = share
            .take(Resource::ModelRequests, request.body.len())
            .map_err(|_| self.refuse_overloaded())?;
        let request = Arc::new(request);
        let mut active = self.active()?;
        let mut call = RootCall {
            calls: self,
            active: &active,
            caller: &caller,
            share: &share,
            request: request.clone(),
        };
        let mut plan = call.plan().await?;
        if !matches!(plan, Plan::Send(_)) {
            // Another node may have added the name.
            self.policy.catch_up().await;
            active = self.active()?;
            call =
                RootCall { calls: self, active: &active, caller: &caller, share: &share, request };
            plan = call.plan().await?;
        }
        match plan {
            Plan::Send(itinerary) => {
                Ok(self.send_in_a_task(PlannedCall { caller, active, itinerary }).await)
            }
            Plan::Describe(names) => call.answer_itself(AtRoot::ListsNames, &names).await,
            Plan::Refuse(why) => call.answer_itself(AtRoot::Unrouted(why), &Value::Null).await,
        }
    }
}

impl RootCall<'_> {
    fn policy(&self) -> &Policy {
        self.active.generation.policy()
    }

    /// Runs a job that parses the body. A large one waits for its agent's turn.
    async fn in_turn<T>(&self, job: impl FnOnce() -> T) -> Result<T, Undecided> {
        let done = self.share.inspect_in_place(self.request.body.len(), job).await;
        done.map_err(|_| self.calls.refuse_overloaded())
    }

    fn to_decide(&self, proxying: Proxying, request: Arc<HttpRequest>) -> CallToDecide {
        CallToDecide {
            share: self.share.clone(),
            channel: Channel::Proxied(proxying),
            host: None,
            proof: Some(self.caller.proof),
            request,
            socket: None,
            earlier_trace: None,
        }
    }

    /// Has a call decided that goes to no provider. `body` is the answer if it is allowed.
    async fn answer_itself(
        &self,
        at_root: AtRoot,
        body: &Value,
    ) -> Result<ExplainedAnswer, Undecided> {
        let to_decide = self.to_decide(at_root.without_a_provider(), self.request.clone());
        let decided =
            self.calls.decider.decide(&to_decide, &mut Some(self.caller.agent.clone())).await?;
        if let Some(denial) = ProxyAnswer::denial_in(&decided.decision) {
            return Ok(denial.into());
        }
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let reply =
            Relayed { status: 200, headers, body: ReplyBody::Whole(body.to_string().into()) };
        Ok(ProxyAnswer::Relayed(decided.decision.into_entry(), reply).into())
    }

    async fn plan(&self) -> Result<Plan, Undecided> {
        let HttpRequest { method, path, query, body_bytes, .. } = &*self.request;
        if *body_bytes > Call::PROXIED_BYTES_MAX {
            return Ok(Plan::Refuse(Unrouted::TooLarge { bytes: *body_bytes }));
        }
        let located = providers::locate(None, *method, path, query);
        let Some(located) = located.filter(|located| located.route.method() == *method) else {
            return Ok(Plan::Refuse(Unrouted::MethodNotAllowed));
        };
        match (located.route, located.object) {
            (Route::ListModels | Route::GetModel, _) => Ok(self.describe_names(located)),
            (route, Some(response)) if route.manages_objects() => {
                self.plan_for_stored(response).await
            }
            (route, _) if RootRequest::is_served(route) => self.plan_by_name(route).await,
            _ => Ok(Plan::Refuse(Unrouted::MethodNotAllowed)),
        }
    }

    /// The names that the agent can use, with the fields of OpenAI's list and those of Anthropic's.
    fn describe_names(&self, located: Located<'_>) -> Plan {
        let is_offered = |target| self.active.generation.offers(&self.caller.agent, target);
        let offered =
            self.policy().models.iter().filter(|(_, named)| named.targets.iter().any(is_offered));
        let names: Vec<&ModelName> = offered.map(|(name, _)| name).collect();
        let Some(wanted) = located.model() else {
            let data: Vec<_> = names.iter().map(|name| description_of(name)).collect();
            return Plan::Describe(json!({
                "object": "list",
                "data": data,
                "has_more": false,
                "first_id": names.first(),
                "last_id": names.last(),
            }));
        };
        match names.iter().find(|name| name.as_str() == wanted) {
            Some(name) => Plan::Describe(description_of(name)),
            None => Plan::Refuse(Unrouted::NameUnknown),
        }
    }

    /// A request about a stored response goes to the provider that has it.
    async fn plan_for_stored(&self, id: &str) -> Result<Plan, Undecided> {
        let holder = self.provider_that_has(vec![self.active.generation.stored_id(id)]).await?;
        let found = holder.and_then(|name| {
            let path = providers::stored_response_path(
                self.policy().providers.get(&name)?,
                &self.request.path,
            )?;
            Some((name, path))
        });
        let Some((provider, path)) = found else {
            return Ok(Plan::Refuse(Unrouted::ObjectNotOwned));
        };
        let request = HttpRequest { path, ..(*self.request).clone() };
        Ok(Plan::Send(Itinerary::to_provider(self.policy(), provider, request, Vec::new())))
    }

    /// The provider of the first of these objects that is the agent's.
    async fn provider_that_has(&self, ids: Vec<Digest>) -> Result<Option<ProviderName>, Undecided> {
        let owner = self.active.generation.owner(&self.caller.agent);
        let Some(owner) = owner.filter(|_| !ids.is_empty()) else { return Ok(None) };
        let found = self.calls.ledger.look_up(move |state| {
            ids.into_iter()
                .find_map(|id| state.get(&StoredObject::key(id))?.provider_for(&owner).cloned())
        });
        found.await.or(Err(Undecided::LogUnavailable))
    }

    async fn plan_by_name(&self, route: Route) -> Result<Plan, Undecided> {
        let mut chain = match self.in_turn(|| self.chain_for(route)).await? {
            Ok(chain) => chain,
            Err(why) => return Ok(Plan::Refuse(why)),
        };
        if chain.targets.len() > 1 {
            self.narrow(&mut chain).await?;
            let NamedChain { name, session, targets, .. } = &mut chain;
            self.calls.target_order.sort(self.policy(), name, *session, targets, Instant::now());
        }
        Ok(Plan::Send(Itinerary::ByName(chain)))
    }

    /// The targets of the request's name that take its format, in the order of the configuration.
    fn chain_for(&self, route: Route) -> Result<NamedChain, Unrouted> {
        let parsed = RootRequest::parse(route, &self.request.body).map_err(Unrouted::Body)?;
        let named = self.policy().models.get_key_value(parsed.name());
        let (name, NamedModel { targets, .. }) = named.ok_or(Unrouted::NameUnknown)?;
        let takes_the_format = |target: &&Target| {
            let provider = self.policy().providers.get(&target.provider);
            provider.is_some_and(|provider| parsed.can_go_to(provider, &target.model))
        };
        let targets: Vec<_> = targets.iter().filter(takes_the_format).cloned().collect();
        if targets.is_empty() {
            return Err(Unrouted::FormatNotServed);
        }
        let original = (*self.request).clone();
        Ok(NamedChain { name: name.clone(), route, original, targets, session: None })
    }

    /// Inspects the request, and leaves the targets that have its stored state and that policy allows it at.
    async fn narrow(&self, chain: &mut NamedChain) -> Result<(), Undecided> {
        let stop = self.in_turn(|| chain.stop_at(self.policy(), &chain.targets[0])).await?;
        let Some(stop) = stop else { return Ok(()) };
        let to_decide = self.to_decide(stop.proxying, stop.request);
        let call =
            self.calls.decider.preview(self.active, &to_decide, self.caller.agent.clone()).await?;
        let session = call.claims.asserted_session();
        chain.session =
            session.map(|session| SessionKey::new(&self.caller.agent, session, &chain.name));

        // If no target is at that provider, one may still share its account.
        let holder = self.provider_that_has(call.stored.all().collect()).await?;
        if chain.targets.iter().any(|target| Some(&target.provider) == holder.as_ref()) {
            chain.targets.retain(|target| Some(&target.provider) == holder.as_ref());
        }
        let allowed = chain
            .targets
            .iter()
            .filter(|target| self.allows(&call, chain.proxying_to(target), target));
        let allowed: Vec<_> = allowed.cloned().collect();
        if allowed.is_empty() {
            // The decision on this one says why, and is the record of the denial.
            chain.targets.truncate(1);
        } else {
            chain.targets = allowed;
        }
        Ok(())
    }

    /// Whether the rules that need no state allow the previewed call at a target.
    fn allows(&self, previewed: &Call, proxying: Proxying, target: &Target) -> bool {
        let Body::Read { content, .. } = &previewed.body else { return false };
        let mut content = content.clone();
        // A detector that has failed is asked again for the decision, and says nothing about any target.
        content.detectors.clear();
        let Some(main_model) = content.models.first_mut() else { return false };
        *main_model = target.model.clone();
        let call = Call { channel: Channel::Proxied(proxying), ..previewed.clone() };
        let verdict = self.active.generation.screen(&self.caller.agent, &call, &content);
        verdict.is_some_and(|verdict| verdict.allowed())
    }
}

fn description_of(name: &ModelName) -> Value {
    json!({
        "id": name,
        "object": "model",
        "type": "model",
        "display_name": name,
        "owned_by": "talon",
        "created": 0,
        "created_at": "1970-01-01T00:00:00Z",
    })
}
