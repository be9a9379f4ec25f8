//! Settles reservations: for those who read a reply, and when no one will.

use std::sync::Arc;
use std::sync::Mutex;
use std::time::Duration;

use talon_domain::{CallSettled, Command, Ending, Event, OpenCall, ReplyFacts, Seq, Via};
use talon_engine::{EngineError, State, SubmitError};
use tokio::task::JoinSet;

use super::Calls;
use crate::{Fault, Talon, blocking, locked};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SETTLED_AT_ONCE: usize = 512;
/// By then a live node has said that it holds its proxied call.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
/// After an outage, the other nodes must first be heard from.
const FIRST_SHARED_SWEEP: Duration = Duration::from_secs(3);

/// While it lives, no sweep settles its call.
pub(super) struct Held {
    pub(super) call: Seq,
    among: Arc<Mutex<foldhash::HashSet<Seq>>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        locked(&self.among).remove(&self.call);
    }
}

/// A proxied call's reservation, which only this process can settle. If it is dropped unsettled, as
/// when its task panics, the call is settled as interrupted.
pub(super) struct Unsettled {
    talon: Arc<Talon>,
    call: Seq,
    /// Tells the other nodes of a shared log that this one has the call.
    held: Option<Held>,
    is_submitted: bool,
}

impl Unsettled {
    pub(super) fn new(talon: &Arc<Talon>, call: Seq) -> Self {
        let held = talon.is_shared().then(|| talon.calls.hold(call));
        Self { talon: talon.clone(), call, held, is_submitted: false }
    }

    /// `None` if it was settled already.
    pub(super) async fn settle(
        mut self,
        reply: ReplyFacts,
    ) -> Result<Option<CallSettled>, SubmitError> {
        // The writer keeps a settlement until it is logged, whatever becomes of this task.
        self.is_submitted = true;
        self.talon.settle(self.call, reply).await
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        // With no runtime the process is ending, and its next start settles the call.
        if self.is_submitted || tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let (talon, call, held) = (self.talon.clone(), self.call, self.held.take());
        self.talon.calls.unsettled.spawn(async move {
            if let Err(fault) = talon.settle_all(vec![call], Ending::Interrupted).await {
                tracing::error!("cannot settle a call whose task has ended: {fault}");
            }
            drop(held);
        });
    }
}

impl Calls {
    pub(super) fn hold(&self, call: Seq) -> Held {
        locked(&self.being_read).insert(call);
        Held { call, among: self.being_read.clone() }
    }

    pub(crate) fn held(&self) -> Vec<Seq> {
        locked(&self.being_read).iter().copied().collect()
    }
}

/// Where the next sweep starts, and the open calls before that.
#[derive(Default, Clone)]
struct Swept {
    from: Seq,
    passed_over: Vec<Seq>,
}

impl Talon {
    /// `None` if it was settled already.
    pub(super) async fn settle(
        &self,
        call: Seq,
        reply: ReplyFacts,
    ) -> Result<Option<CallSettled>, SubmitError> {
        let entries = self.engine.submit(Command::Settle { call, reply: Box::new(reply) }).await?;
        Ok(entries.last().and_then(|entry| match &entry.event {
            Event::CallSettled(settled) => Some((**settled).clone()),
            _ => None,
        }))
    }

    /// Records that no try follows this one, if it failed.
    pub(super) async fn give_up(&self, last: CallSettled) -> Result<(), SubmitError> {
        if last.is_failed_try() {
            self.engine.submit(Command::GiveUp(Box::new(last))).await?;
        }
        Ok(())
    }

    async fn settle_all(self: &Arc<Self>, calls: Vec<Seq>, ending: Ending) -> Result<(), Fault> {
        for calls in calls.chunks(SETTLED_AT_ONCE) {
            let settle = |call| {
                let talon = self.clone();
                async move {
                    let settled = talon.settle(call, ReplyFacts::ended(ending)).await?;
                    if let Some(settled) = settled { talon.give_up(settled).await } else { Ok(()) }
                }
            };
            let settled =
                calls.iter().copied().map(settle).collect::<JoinSet<_>>().join_all().await;
            settled.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    /// Whoever opens the log alone knows that an open proxied call has lost its process.
    pub(crate) async fn settle_interrupted_calls(self: &Arc<Self>) -> Result<(), Fault> {
        let reader = self.engine.read().await?;
        let calls = blocking(move || {
            let mut calls = Vec::new();
            for open in reader.fold::<State>().range(OpenCall::key(0)..OpenCall::key(Seq::MAX)) {
                let reservation = open?.0;
                calls.extend(matches!(reservation.via, Via::Proxy(_)).then_some(reservation.call));
            }
            Ok::<_, EngineError>(calls)
        });
        self.settle_all(calls.await?, Ending::Interrupted).await
    }

    /// OpenShell does not say when an allowed request gets no response, nor a node that it has died.
    pub(crate) async fn settle_overdue_calls(self: &Arc<Self>) {
        let mut swept = Swept::default();
        if self.is_shared() {
            tokio::time::sleep(FIRST_SHARED_SWEEP).await;
        }
        loop {
            match self.sweep(swept.clone()).await {
                Ok(next) => swept = next,
                Err(fault) => tracing::error!("cannot settle the calls that are overdue: {fault}"),
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    async fn sweep(self: &Arc<Self>, Swept { from, passed_over }: Swept) -> Result<Swept, Fault> {
        let timeout = self.active()?.generation.policy().organization.settlement_timeout;
        let (talon, reader) = (self.clone(), self.engine.read().await?);
        let found = blocking(move || {
            let (state, at, database) =
                (reader.fold::<State>(), talon.log_time()?, talon.dir.database.as_ref());
            let mut held =
                database.map(|it| it.calls_of_live_nodes()).transpose()?.unwrap_or_default();
            held.extend(talon.calls.held());
            let soonest = database.map_or(timeout, |_| timeout.min(ABANDONED_AFTER));
            let (mut overdue, mut abandoned, mut next) = (
                Vec::new(),
                Vec::new(),
                Swept { from: reader.last_seq()? + 1, passed_over: Vec::new() },
            );
            let earlier =
                passed_over.iter().filter_map(|it| state.get(&OpenCall::key(*it)).transpose());
            for open in earlier.chain(state.range(OpenCall::key(from)..OpenCall::key(Seq::MAX))) {
                let it = open?.0;
                match it.via {
                    _ if it.call >= from && it.at + soonest > at => {
                        next.from = it.call;
                        break;
                    }
                    _ if held.contains(&it.call) => next.passed_over.push(it.call),
                    Via::Sandbox(_) if it.at + timeout <= at => overdue.push(it.call),
                    Via::Proxy(_) if database.is_some() && it.at + ABANDONED_AFTER <= at => {
                        abandoned.push(it.call)
                    }
                    _ => next.passed_over.push(it.call),
                }
            }
            Ok::<_, Fault>((overdue, abandoned, next))
        });
        let (overdue, abandoned, next) = found.await?;
        self.settle_all(overdue, Ending::Overdue).await?;
        self.settle_all(abandoned, Ending::Interrupted).await.map(|()| next)
    }
}
