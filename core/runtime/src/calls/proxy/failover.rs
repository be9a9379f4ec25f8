//! The tries of one proxied call: its first provider, that provider again, and then each other once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::call::{CallSettled, Channel, Ending, LaterTry, Method, Proxying};
use talon_domain::ids::AgentName;
use talon_domain::policy::{Policy, Retry, Target};

use super::answer::{AnswerSender, ExplainedAnswer, ProxyAnswer};
use super::itinerary::{Itinerary, NamedChain, Stop};
use super::relay::{Delivery, Tried};
use super::request::KeyHolder;
use crate::admission::share::Share;
use crate::calls::inspection::{CallToDecide, CallerProof};
use crate::calls::service::Calls;
use crate::policy::active::Active;
use crate::refusals::undecided::Undecided;
use crate::support::random;

/// A call, with the way that it may go.
pub(super) struct PlannedCall {
    pub(super) caller: KeyHolder,
    /// The itinerary stays that of the policy at the call's start.
    pub(super) active: Arc<Active>,
    pub(super) itinerary: Itinerary,
}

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

    /// Whether the provider may have stored or started something, which another try would do again.
    fn may_have_acted(&self) -> bool {
        let CallSettled { reservation, reply, .. } = &*self.settled;
        let route = reservation.route;
        let changes_objects = route.manages_objects() && route.method() != Method::Get;
        let was_turned_away =
            reply.ending == Ending::NotSent || matches!(reply.meant_status(), Some(400..500));
        (changes_objects || reservation.may_be_deferred) && !was_turned_away
    }
}

enum NextTry {
    None,
    SameProviderAfter(Duration),
    NextFallback,
}

pub(super) struct Failover<'a> {
    calls: &'a Calls,
    share: &'a Share,
    active: Arc<Active>,
    proof: CallerProof,
    agent: Option<AgentName>,
    itinerary: Itinerary,
    retry: Retry,
    /// The place in the itinerary, from 0.
    position: u8,
    last: Option<LastTry>,
    /// The first provider's answer, if it asked for a wait. A client can still make use of that, and
    /// so gets it in place of a fallback's error.
    request_to_wait: Option<ProxyAnswer>,
}

impl<'a> Failover<'a> {
    pub(super) fn new(calls: &'a Calls, share: &'a Share, call: PlannedCall) -> Self {
        let PlannedCall { caller, active, itinerary } = call;
        let organization = &active.generation.policy().organization;
        let agent = active.generation.agent(&caller.agent);
        Self {
            calls,
            share,
            retry: agent.map(|agent| organization.retry(agent)).unwrap_or_default(),
            itinerary,
            proof: caller.proof,
            agent: Some(caller.agent),
            position: 0,
            last: None,
            request_to_wait: None,
            active,
        }
    }

    pub(super) async fn run(mut self, caller: &mut AnswerSender) -> Result<Delivery, Undecided> {
        while !caller.is_closed()
            && let Some(to_decide) = self.current_try().await?
        {
            let decided = self.calls.decider.decide(&to_decide, &mut self.agent).await?;
            if let Some(denial) = ProxyAnswer::denial_in(&decided.decision) {
                if !self.goes_on_after(&denial) {
                    return Ok(Delivery::Whole(denial.into()));
                }
                self.position += 1;
                continue;
            }
            let last =
                match self.calls.send_try(decided, &to_decide, self.is_last_try(), caller).await? {
                    Tried::Streaming { head, rest } => {
                        self.note_success();
                        return Ok(Delivery::Stream { head, rest });
                    }
                    Tried::Settled { answer, settled } => LastTry { answer, settled },
                };
            self.note_outcome(&last);
            let next = self.after(&last);
            self.remember(last);
            match next {
                NextTry::None => break,
                NextTry::NextFallback => self.position += 1,
                NextTry::SameProviderAfter(pause) => {
                    // The pause ends early if the caller goes, which the loop then notices.
                    tokio::time::timeout(pause, caller.closed()).await.ok();
                }
            }
        }
        self.finish(caller).await
    }

    async fn finish(self, caller: &AnswerSender) -> Result<Delivery, Undecided> {
        // There is no last try only if the caller went before the first.
        let LastTry { answer, settled } = self.last.ok_or(Undecided::Overloaded)?;
        let answer = match self.request_to_wait {
            Some(answer) if settled.is_failed_try() => answer.into(),
            _ => ExplainedAnswer { answer, connect_failure: settled.reply.connect_failure },
        };
        if !caller.is_closed() {
            self.calls.ledger.give_up(*settled).await?;
        }
        Ok(Delivery::Whole(answer))
    }

    fn policy(&self) -> &Policy {
        self.active.generation.policy()
    }

    /// Gives `None` once the itinerary is used up.
    async fn current_try(&self) -> Result<Option<CallToDecide>, Undecided> {
        let position = usize::from(self.position);
        let bytes = self.itinerary.bytes_to_parse(position);
        let stop =
            self.share.inspect_in_place(bytes, || self.itinerary.stop(self.policy(), position));
        let stop = stop.await.map_err(|_| self.calls.refuse_overloaded())?;
        Ok(stop.map(|stop| self.try_at(stop)))
    }

    fn try_at(&self, Stop { proxying, request }: Stop) -> CallToDecide {
        let later = self.last.as_ref().map(|last| LaterTry {
            first: last.settled.reservation.first_try(),
            failures: self.failures(),
            position: self.position,
        });
        CallToDecide {
            share: self.share.clone(),
            channel: Channel::Proxied(Proxying { later, ..proxying }),
            host: None,
            proof: Some(self.proof),
            request,
            socket: None,
            earlier_trace: self.last.as_ref().and_then(|last| last.settled.reservation.trace),
        }
    }

    fn has_next_stop(&self) -> bool {
        self.itinerary.has_stop(self.policy(), usize::from(self.position) + 1)
    }

    /// The name and the target of the current try, if the call goes by a name.
    fn current_target(&self) -> Option<(&NamedChain, &Target)> {
        let Itinerary::ByName(chain) = &self.itinerary else { return None };
        Some((chain, chain.targets.get(usize::from(self.position))?))
    }

    /// Policy may forbid one later try and allow the next. A denial of the first is the caller's answer,
    /// unless another target of its name could be allowed.
    fn goes_on_after(&self, denied: &ProxyAnswer) -> bool {
        let is_the_targets =
            matches!(denied, ProxyAnswer::Denied(_, denial) if denial.depends_on_the_target());
        self.last.is_some()
            || (is_the_targets && self.current_target().is_some() && self.has_next_stop())
    }

    fn note_success(&self) {
        if let Some((chain, target)) = self.current_target() {
            self.calls.target_order.note_success(target, chain.session);
        }
    }

    fn note_outcome(&self, last: &LastTry) {
        let reply = &last.settled.reply;
        if reply.ending == Ending::Completed {
            return self.note_success();
        }
        if reply.is_failure()
            && let Some((chain, target)) = self.current_target()
            && let Some(named) = self.policy().models.get(&chain.name)
        {
            let asked = last.answer.retry_advice().wait;
            self.calls.target_order.note_failure(target, named.rest, asked, Instant::now());
        }
    }

    /// How many tries have failed before the current one.
    fn failures(&self) -> u8 {
        self.last.as_ref().map_or(0, |last| last.earlier_failures() + 1)
    }

    /// Whether the current try is the last that the retries and fallbacks allow.
    fn is_last_try(&self) -> bool {
        let may_retry = self.position == 0 && self.failures() < self.retry.retries;
        !may_retry && !self.has_next_stop()
    }

    fn remember(&mut self, last: LastTry) {
        let earlier = self.last.replace(last);
        if let Some(earlier) = earlier
            && self.position > 0
            && earlier.settled.reservation.later().is_none_or(|later| later.position == 0)
            && earlier.answer.retry_advice().wait.is_some()
        {
            self.request_to_wait = Some(earlier.answer);
        }
    }

    fn after(&self, last: &LastTry) -> NextTry {
        let reply = &last.settled.reply;
        // Most calls succeed, and their headers need not be searched for advice on retrying.
        if reply.ending == Ending::Completed || last.may_have_acted() {
            return NextTry::None;
        }
        // The caller chose neither the key nor the model of a name's target.
        if self.current_target().is_some() && matches!(reply.meant_status(), Some(401..=404)) {
            return NextTry::NextFallback;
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
