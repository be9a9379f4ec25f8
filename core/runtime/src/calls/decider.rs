//! Has a call inspected and the writer decide on it, again if policy or the caller's agent has changed.

use std::sync::Arc;
use std::time::Instant;

use quick_cache::sync::Cache;
use talon_domain::call::{Body, Call, Channel, StoredIds};
use talon_domain::command::Refusal;
use talon_domain::content::BodyFault;
use talon_domain::denial::{Denial, IdentityFailure};
use talon_domain::ids::{AgentName, Digest, RuntimeRef};
use talon_engine::SubmitError;

use super::inspection::{CallToDecide, Extent, Inspector, ObservedCall, Outgoing};
use super::labels::Labeller;
use crate::detection::pass::{DetectionPass, Inspected};
use crate::foundation::Foundation;
use crate::ledger::calls::{CallDecision, InspectedCall};
use crate::ledger::service::Ledger;
use crate::policy::active::Active;
use crate::policy::live::{LivePolicy, TRIES_MAX};
use crate::refusals::service::{Refusals, RefusedWork};
use crate::refusals::undecided::Undecided;
use crate::storage::keyring::Keyring;
use crate::support::metrics::Metrics;

const GUESSES_MAX: usize = 65_536;
/// Before a larger body is read or inspected, the writer is asked whether its agent may call at all.
/// For a smaller one, asking would cost about as much as it could save.
const LARGE_BODY_BYTES: u64 = 1024 * 1024;

/// A decision, with the policy that it was made under.
pub(super) struct Decided {
    pub(super) decision: CallDecision,
    pub(super) active: Arc<Active>,
    pub(super) outgoing: Outgoing,
}

pub(crate) struct Decider {
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    refusals: Arc<Refusals>,
    pub(super) keyring: Arc<Keyring>,
    metrics: Arc<Metrics>,
    labeller: Labeller,
    /// These two are guesses, which spare a call a turn of the writer. Each decision checks its own.
    pub(super) agents_by_key: Cache<Digest, AgentName>,
    pub(super) agents_by_sandbox: Cache<RuntimeRef, AgentName>,
}

impl Decider {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            refusals: foundation.refusals.clone(),
            keyring: foundation.keyring.clone(),
            metrics: foundation.metrics.clone(),
            labeller: Labeller::new(foundation),
            agents_by_key: Cache::new(GUESSES_MAX),
            agents_by_sandbox: Cache::new(GUESSES_MAX),
        }
    }

    /// `agent` is a guess at the caller, and is left as the writer has corrected it.
    pub(super) async fn decide(
        &self,
        to_decide: &CallToDecide,
        agent: &mut Option<AgentName>,
    ) -> Result<Decided, Undecided> {
        let decided = self.decide_and_count(to_decide, agent, Extent::Whole).await?;
        decided.ok_or(Undecided::LogUnavailable)
    }

    /// Gathers a call's facts, and submits nothing.
    pub(super) async fn preview(
        &self,
        active: &Arc<Active>,
        to_decide: &CallToDecide,
        agent: AgentName,
    ) -> Result<Call, Undecided> {
        Ok(self.inspect(active, to_decide, Some(agent), Extent::Facts).await?.call)
    }

    /// Whether to ask [`deny_unread`](Self::deny_unread) first, about a body of this size. `None` is a
    /// body whose size is not known.
    pub(super) fn is_worth_asking_first(&self, agent: &AgentName, body_bytes: Option<u64>) -> bool {
        if body_bytes.is_none_or(|bytes| bytes > LARGE_BODY_BYTES) {
            return true;
        }
        let Ok(active) = self.policy.active() else { return false };
        // With a model or a scanner, even a small body takes long.
        active.slow_detectors.has_detectors()
            || active
                .generation
                .owner(agent)
                .is_some_and(|owner| self.refusals.has_counts_of(&owner))
    }

    /// Denies the call of a disabled or rate-limited agent without a look at its body. Gives `None` if the
    /// call has yet to be decided.
    pub(super) async fn deny_unread(
        &self,
        to_decide: &CallToDecide,
        agent: &mut Option<AgentName>,
    ) -> Result<Option<Decided>, Undecided> {
        // Boxed, so that the many calls that never come here do not carry room for it.
        Box::pin(self.decide_and_count(to_decide, agent, Extent::Head)).await
    }

    async fn decide_and_count(
        &self,
        to_decide: &CallToDecide,
        agent: &mut Option<AgentName>,
        extent: Extent,
    ) -> Result<Option<Decided>, Undecided> {
        let began = Instant::now();
        let decided = self.inspect_and_submit(to_decide, agent, extent).await;
        match &decided {
            Ok(Some(Decided { decision, .. })) => {
                self.metrics.decided(
                    &to_decide.channel,
                    decision.denial().map(Denial::code),
                    began,
                );
            }
            Err(Undecided::Counted(denial)) => {
                self.metrics.decided(&to_decide.channel, Some(denial.code()), began);
            }
            // A refused identity was counted where it was recorded.
            Ok(None) | Err(Undecided::Unidentified { .. }) => {}
            Err(undecided) => self.metrics.undecided(undecided.code()),
        }
        decided
    }

    async fn inspect_and_submit(
        &self,
        to_decide: &CallToDecide,
        agent: &mut Option<AgentName>,
        extent: Extent,
    ) -> Result<Option<Decided>, Undecided> {
        let mut record_fits = true;
        for _ in 0..TRIES_MAX {
            let active = self.policy.active().or(Err(Undecided::LogUnavailable))?;
            let ObservedCall { mut call, outgoing } =
                self.inspect(&active, to_decide, agent.clone(), extent).await?;
            if !record_fits {
                call.body = Body::Unreadable(BodyFault::TooManyNames);
                call.rewrite = None;
                call.stored = StoredIds::default();
            }
            let session = call.claims.session.as_ref().map(|(name, _)| name.clone());
            let mut inspected = InspectedCall {
                generation: active.generation.id(),
                agent: agent.clone(),
                key: to_decide.key(),
                call: Box::new(call),
            };
            if let Some(policy) = agent.as_ref().and_then(|name| active.generation.agent(name)) {
                self.labeller.label(to_decide, policy, &mut inspected).await?;
            }
            let submitted = match extent {
                Extent::Head => self.ledger.deny_unread(&to_decide.share, inspected).await,
                Extent::Facts | Extent::Whole => {
                    self.ledger.decide_call(&to_decide.share, inspected).await.map(Some)
                }
            };
            match submitted {
                Ok(decision) => {
                    return Ok(decision.map(|decision| Decided { decision, active, outgoing }));
                }
                Err(SubmitError::Refused(Refusal::Unrecorded(denial))) => {
                    if let Some(owner) =
                        agent.as_ref().and_then(|name| active.generation.owner(name))
                    {
                        self.refusals.count(
                            &owner,
                            RefusedWork::ModelCall { session },
                            denial.code(),
                        );
                    }
                    return Err(Undecided::Counted(denial));
                }
                Err(SubmitError::Refused(Refusal::InspectAgain { agent: actual })) => {
                    self.correct_guess(to_decide, agent, actual).await?;
                    self.policy.follow_log().await;
                }
                Err(SubmitError::Refused(Refusal::EventTooLarge)) => record_fits = false,
                Err(error) => return Err(error.into()),
            }
        }
        Err(Undecided::Overloaded)
    }

    async fn inspect(
        &self,
        active: &Arc<Active>,
        to_decide: &CallToDecide,
        agent: Option<AgentName>,
        extent: Extent,
    ) -> Result<ObservedCall, Undecided> {
        let inspected_bytes = match extent {
            Extent::Head => 0,
            Extent::Facts | Extent::Whole => to_decide.request.body.len(),
        };
        let time = match to_decide.channel {
            Channel::Delegated(_) => active.detection_time_in_a_sandbox(),
            Channel::Proxied(_) => None,
        };
        let pass = active.detection_pass(agent.as_ref(), Inspected::Request).within(time);
        let inspector = Inspector {
            keyring: self.keyring.clone(),
            active: active.clone(),
            agent,
            to_decide: to_decide.clone(),
        };
        let share = &to_decide.share;
        let observe = move |pass: &DetectionPass| inspector.observe(extent, pass);
        let mut observed = pass.inspect(share, inspected_bytes, observe).await?;
        observed.outgoing.count_against(share)?;
        Ok(observed)
    }

    /// Takes the writer's word for who the caller is. A key that is no agent's any more is refused.
    async fn correct_guess(
        &self,
        to_decide: &CallToDecide,
        guess: &mut Option<AgentName>,
        actual: Option<AgentName>,
    ) -> Result<(), Undecided> {
        if let Some(key) = to_decide.key() {
            if actual != *guess {
                self.agents_by_key.remove(&key);
            }
            if actual.is_none() {
                return Err(self.refusals.refuse_key(IdentityFailure::AgentKey, key).await);
            }
        }
        *guess = actual;
        Ok(())
    }
}
