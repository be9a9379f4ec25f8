//! The tries of one proxied call: its provider, that provider again, and then each fallback once.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::call::{CallSettled, Channel, Ending, LaterTry, Proxying};
use talon_domain::ids::{AgentName, ProviderName};
use talon_domain::policy::Retry;

use super::answer::{AnswerSender, ExplainedAnswer, ProxyAnswer};
use super::relay::{Delivery, Tried};
use super::request::{FallbackRequest, ProxyRequest, addressed_to, readdressed};
use crate::admission::share::Share;
use crate::calls::inspection::{CallToDecide, CallerProof};
use crate::calls::service::Calls;
use crate::policy::active::Active;
use crate::refusals::undecided::Undecided;
use crate::requests::http::HttpRequest;
use crate::support::random;

/// The latest try that was sent. Its answer is the caller's unless a later try has one.
struct LastTry {
    answer: ProxyAnswer,
    settled: Box<CallSettled>,
}

impl LastTry {
    /// How many tries had failed before it.
    fn earlier_failures(&self) -> u8 {
        self.settled.reservation.later().map_or(0, |later| later.failures)
    }
}

enum NextTry {
    None,
    SameProviderAfter(Duration),
    NextFallback,
}

pub(super) struct Failover<'a> {
    share: &'a Share,
    /// The chain of providers stays that of the policy at the call's start.
    active: Arc<Active>,
    proof: CallerProof,
    agent: Option<AgentName>,
    primary: ProviderName,
    original: Arc<HttpRequest>,
    for_fallbacks: Vec<FallbackRequest>,
    retry: Retry,
    /// The primary provider is at 0, and its fallbacks follow.
    position: u8,
    last: Option<LastTry>,
    /// The primary provider's answer, if it asked for a wait. A client can still make use of that, and
    /// so gets it in place of a fallback's error.
    request_to_wait: Option<ProxyAnswer>,
}

impl<'a> Failover<'a> {
    pub(super) async fn run(
        calls: &Calls,
        share: &'a Share,
        request: ProxyRequest,
        caller: &mut AnswerSender,
    ) -> Result<Delivery, Undecided> {
        let mut failover = Self::new(share, calls.active()?, request);
        while !caller.is_closed()
            && let Some(to_decide) = failover.current_try()
        {
            let decided = calls.decider.decide(&to_decide, &mut failover.agent).await?;
            if let Some(denial) = ProxyAnswer::denial_in(&decided.decision) {
                if failover.last.is_none() {
                    return Ok(Delivery::Whole(denial.into()));
                }
                // Policy forbids this later try, and may allow the next.
                failover.position += 1;
                continue;
            }
            let is_last = failover.is_last_try();
            let last = match calls.send_try(decided, &to_decide, is_last, caller).await? {
                Tried::Streaming { head, rest } => return Ok(Delivery::Stream { head, rest }),
                Tried::Settled { answer, settled } => LastTry { answer, settled },
            };
            let next = failover.after(&last);
            failover.remember(last);
            match next {
                NextTry::None => break,
                NextTry::NextFallback => failover.position += 1,
                NextTry::SameProviderAfter(pause) => {
                    // The pause ends early if the caller goes, which the loop then notices.
                    tokio::time::timeout(pause, caller.closed()).await.ok();
                }
            }
        }
        // There is no last try only if the caller went before the first.
        let LastTry { answer, settled } = failover.last.ok_or(Undecided::Overloaded)?;
        let answer = match failover.request_to_wait {
            Some(answer) if settled.is_failed_try() => answer.into(),
            _ => ExplainedAnswer { answer, connect_failure: settled.reply.connect_failure },
        };
        if !caller.is_closed() {
            calls.ledger.give_up(*settled).await?;
        }
        Ok(Delivery::Whole(answer))
    }

    fn new(share: &'a Share, active: Arc<Active>, request: ProxyRequest) -> Self {
        let ProxyRequest { caller, provider, http, for_fallbacks } = request;
        let policy = active.generation.policy();
        let agent = active.generation.agent(&caller.agent);
        Self {
            share,
            retry: agent.map(|agent| policy.organization.retry(agent)).unwrap_or_default(),
            original: Arc::new(addressed_to(policy.providers.get(&provider), http)),
            for_fallbacks,
            primary: provider,
            proof: caller.proof,
            agent: Some(caller.agent),
            position: 0,
            last: None,
            request_to_wait: None,
            active,
        }
    }

    /// Gives `None` once the fallbacks are used up.
    fn current_try(&self) -> Option<CallToDecide> {
        let mut provider = self.primary.clone();
        let mut request = self.original.clone();
        if let Some(index) = usize::from(self.position).checked_sub(1) {
            let providers = &self.active.generation.policy().providers;
            let primary = providers.get(&self.primary)?;
            let (name, model) = primary.fallbacks.get(index)?;
            provider = name.clone();
            let is_for_it =
                |own: &&FallbackRequest| own.position == index + 1 && own.provider == *name;
            if let Some(own) = self.for_fallbacks.iter().find(is_for_it) {
                request = Arc::new(addressed_to(providers.get(name), own.http.clone()));
            } else if let Some(fallback) = providers.get(name) {
                request = Arc::new(readdressed(&self.original, primary, fallback, model.as_ref()));
            }
        }
        let later = self.last.as_ref().map(|last| LaterTry {
            first: last.settled.reservation.first_try(),
            failures: self.failures(),
            position: self.position,
        });
        let fallback_of = (self.position > 0).then(|| self.primary.clone());
        Some(CallToDecide {
            share: self.share.clone(),
            channel: Channel::Proxied(Proxying { provider, later, fallback_of }),
            host: None,
            proof: Some(self.proof),
            request,
            socket: None,
        })
    }

    /// How many tries have failed before the current one.
    fn failures(&self) -> u8 {
        self.last.as_ref().map_or(0, |last| last.earlier_failures() + 1)
    }

    /// Whether the current try is the last that the retries and fallbacks allow.
    fn is_last_try(&self) -> bool {
        let primary = self.active.generation.policy().providers.get(&self.primary);
        let fallbacks = primary.map_or(0, |primary| primary.fallbacks.len());
        let may_retry = self.position == 0 && self.failures() < self.retry.retries;
        !may_retry && usize::from(self.position) >= fallbacks
    }

    fn remember(&mut self, last: LastTry) {
        let earlier = self.last.replace(last);
        if let Some(earlier) = earlier
            && self.position > 0
            && earlier.settled.reservation.provider == self.primary
            && earlier.answer.retry_advice().wait.is_some()
        {
            self.request_to_wait = Some(earlier.answer);
        }
    }

    fn after(&self, last: &LastTry) -> NextTry {
        let reply = &last.settled.reply;
        // Most calls succeed, and their headers need not be searched for advice on retrying.
        if reply.ending == Ending::Completed {
            return NextTry::None;
        }
        let advice = last.answer.retry_advice();
        let was_a_fallback = self.position > 0;
        let has_timed_out = reply.meant_status() == Some(408);
        // A fallback's own error, such as a wrong key, says nothing about the caller's request.
        let is_mendable_error = reply.ending == Ending::ProviderError
            && (was_a_fallback || advice.should_retry == Some(true) || has_timed_out);
        if !reply.is_transient() && !is_mendable_error {
            return NextTry::None;
        }
        let retries = last.earlier_failures();
        let wait = advice.wait.unwrap_or_default();
        // A retry before the provider is ready would fail, and may push its limit further out.
        let is_ready_in_time = advice.should_retry != Some(false) && wait <= self.retry.max_backoff;
        if was_a_fallback || retries >= self.retry.retries || !is_ready_in_time {
            return NextTry::NextFallback;
        }
        NextTry::SameProviderAfter(self.backoff(retries).max(wait))
    }

    /// The window doubles with each retry. The pause is a random time in its second half.
    fn backoff(&self, retries: u8) -> Duration {
        let doubled = self.retry.initial_backoff.saturating_mul(1 << retries);
        let window = doubled.min(self.retry.max_backoff);
        let [jitter] = random();
        window.mul_f32(0.5 + f32::from(jitter) / 512.0)
    }
}
