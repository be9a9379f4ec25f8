//! The commands about model calls and their callers, with their results.

use std::sync::Arc;

use talon_domain::access::Administrator;
use talon_domain::call::{
    AgentRoute, Call, CallDecided, CallSettled, Delegation, FinishedWork, ReplyFacts, Reservation,
    StoredObject,
};
use talon_domain::command::{Command, decide};
use talon_domain::denial::{Denial, ExternalDenial, IdentityFailure};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{AgentName, Digest, Owner, Seq};
use talon_engine::{Committed, SubmitError};

use super::service::{Ledger, bug};
use crate::admission::share::Share;
use crate::error::Fault;

/// The facts of a call, and what the writer checks that they still rest on.
#[derive(Clone)]
pub(crate) struct InspectedCall {
    pub(crate) generation: Digest,
    pub(crate) agent: Option<AgentName>,
    /// On the proxy, this is the fingerprint of the key that the caller presented.
    pub(crate) key: Option<Digest>,
    pub(crate) call: Box<Call>,
}

/// The durable record of a decision on a model call.
pub(crate) struct CallDecision(Arc<Entry>);

impl CallDecision {
    /// A decision comes last among its command's events, after any budget threshold that it crossed.
    fn among(mut entries: Committed) -> Option<Self> {
        entries.pop().filter(|entry| matches!(entry.event, Event::CallDecided(_))).map(Self)
    }

    pub(crate) fn entry(&self) -> &Arc<Entry> {
        &self.0
    }

    pub(crate) fn into_entry(self) -> Arc<Entry> {
        self.0
    }

    pub(crate) fn event(&self) -> &CallDecided {
        let Event::CallDecided(decided) = &self.0.event else {
            unreachable!("a decision is only made of such an entry")
        };
        decided
    }

    /// The reason that the caller is given, or `None` if the call is allowed.
    pub(crate) fn denial(&self) -> Option<&Denial> {
        self.event().verdict.denials.first()
    }
}

/// The durable record of a decision on a sandbox's call to Talon's own routes.
pub(crate) struct SelfCallDecision {
    pub(crate) entry: Arc<Entry>,
    /// The sandbox's agent, if the call may go on.
    pub(crate) admitted: Option<Owner>,
}

impl Ledger {
    /// Submits a command whose decision is its first event, and gives that event's entry.
    pub(crate) async fn first_entry_of(
        &self,
        share: &Share,
        command: Command,
    ) -> Result<Option<Arc<Entry>>, SubmitError> {
        Ok(self.commit_for(share, command).await?.into_iter().next())
    }

    pub(crate) async fn decide_call(
        &self,
        share: &Share,
        InspectedCall { generation, agent, key, call }: InspectedCall,
    ) -> Result<CallDecision, SubmitError> {
        let command = Command::DecideCall { generation, agent, key, call };
        let decision =
            CallDecision::among(self.commit_for(share, command).await?).ok_or_else(bug)?;
        let verdict = &decision.event().verdict;
        if verdict.allowed()
            && verdict.reserved_price().is_none()
            && let Some(generation) = self.engine().generation()
        {
            self.call_metrics.booked_at_estimate(decision.event(), generation.policy());
        }
        Ok(decision)
    }

    /// Whether the writer would allow a call now. Nothing is recorded.
    pub(crate) async fn would_allow(
        &self,
        share: &Share,
        inspected: &InspectedCall,
    ) -> Result<bool, Fault> {
        let InspectedCall { generation, agent, key, call } = inspected.clone();
        let command = Command::DecideCall { generation, agent, key, call };
        let time = self.time_for(share).await?;
        let in_force = self.engine().generation();
        let is_allowed = self.look_up(move |state| {
            let mut events = Vec::new();
            let answer = decide(command, in_force.as_deref(), time, state, &mut events);
            answer.is_ok() && !events.iter().any(|event| event.about().denial)
        });
        Ok(is_allowed.await?)
    }

    /// Denies a call whose body is not read, if its agent is disabled or over its rate limit. Gives `None`
    /// if the call has yet to be decided.
    pub(crate) async fn deny_unread(
        &self,
        share: &Share,
        InspectedCall { generation, agent, key, call }: InspectedCall,
    ) -> Result<Option<CallDecision>, SubmitError> {
        let command = Command::DenyUnread { generation, agent, key, call };
        Ok(CallDecision::among(self.commit_for(share, command).await?))
    }

    /// Settles a call, and any deferred one whose outcome its reply shows. Gives `None` if the call was
    /// settled already.
    pub(crate) async fn settle_call(
        &self,
        call: Seq,
        mut reply: ReplyFacts,
    ) -> Result<Option<CallSettled>, SubmitError> {
        let finished = std::mem::take(&mut reply.finished);
        let Some(settled) = self.settle(call, reply).await? else { return Ok(None) };
        if !finished.is_empty() {
            // Boxed, so that the many calls that never come here do not carry room for it.
            Box::pin(self.settle_finished(&settled.reservation, finished)).await?;
        }
        Ok(Some(settled))
    }

    /// `fetch` is the call that has brought the outcomes. Each deferred call is settled only once.
    async fn settle_finished(
        &self,
        fetch: &Reservation,
        finished: Vec<FinishedWork>,
    ) -> Result<(), SubmitError> {
        let Reservation { owner, provider, subject, .. } = fetch.clone();
        let waiting = self.look_up(move |state| {
            let waiting = finished.into_iter().filter_map(|work| {
                let call = StoredObject::deferred_call(
                    work.object.or(subject)?,
                    &owner,
                    &provider,
                    state,
                )?;
                Some((call, work))
            });
            waiting.collect::<Vec<_>>()
        });
        let waiting = waiting.await.map_err(|error| SubmitError::Stopped(error.to_string()))?;
        for (call, work) in waiting {
            self.settle(call, ReplyFacts { finished: vec![work], ..ReplyFacts::default() }).await?;
        }
        Ok(())
    }

    async fn settle(
        &self,
        call: Seq,
        reply: ReplyFacts,
    ) -> Result<Option<CallSettled>, SubmitError> {
        let entries =
            self.engine().submit(Command::Settle { call, reply: Box::new(reply) }).await?;
        for entry in &entries {
            if let Event::CallSettled(settled) = &entry.event {
                if let Some(generation) = self.engine().generation() {
                    self.call_metrics.settled(settled, entry.time, generation.policy());
                }
                return Ok(Some((**settled).clone()));
            }
        }
        Ok(None)
    }

    /// Records that no try follows this one, if it failed.
    pub(crate) async fn give_up(&self, last: CallSettled) -> Result<(), SubmitError> {
        if last.is_failed_try() {
            self.submit(Command::GiveUp(Box::new(last))).await?;
        }
        Ok(())
    }

    pub(crate) async fn decide_self_call(
        &self,
        share: &Share,
        delegation: Delegation,
        route: Option<AgentRoute>,
    ) -> Result<SelfCallDecision, SubmitError> {
        let command = Command::AdmitSelfCall { delegation, route };
        let entry = self.commit_for(share, command).await?.pop().ok_or_else(bug)?;
        let Event::SelfCallDecided(call) = &entry.event else { return Err(bug()) };
        let admitted = match (&call.caller, &call.denial) {
            (Some(caller), None) => Some(caller.owner()),
            _ => None,
        };
        Ok(SelfCallDecision { entry, admitted })
    }

    /// Submits a command that records a refused token or key. Gives the reason that the writer found, and
    /// the record.
    pub(crate) async fn refuse_identity(
        &self,
        refusal: Command,
    ) -> Result<(IdentityFailure, Arc<Entry>), SubmitError> {
        let entry = self.engine().submit(refusal).await?.pop().ok_or_else(bug)?;
        match entry.event {
            Event::IdentityRefused { failure, .. } => Ok((failure, entry)),
            _ => Err(bug()),
        }
    }

    /// Gives the ids of the denials that were new to the log, in their order.
    pub(crate) async fn import_denials(
        &self,
        by: Administrator,
        denials: Vec<ExternalDenial>,
    ) -> Result<Vec<Digest>, SubmitError> {
        let entries = self.engine().submit(Command::Import(denials).by(by)).await?;
        let ids = entries.iter().filter_map(|entry| match &entry.event {
            Event::ExternalDenied { denial, .. } => Some(denial.id),
            _ => None,
        });
        Ok(ids.collect())
    }
}
