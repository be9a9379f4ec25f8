//! Settles reservations: for those who read a reply, and when no one will.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::{CallSettled, Command, Ending, Event, OpenCall, ReplyFacts, Seq, Via};
use talon_engine::{EngineError, State, SubmitError};
use tokio::task::JoinSet;

use crate::{Fault, Talon, blocking, locked, now};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SETTLED_AT_ONCE: usize = 512;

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

    /// OpenShell does not say when an allowed request gets no response.
    pub(crate) async fn settle_overdue_calls(self: &Arc<Self>) {
        let mut from = 0;
        loop {
            match self.sweep(from).await {
                Ok(next) => from = next,
                Err(fault) => tracing::error!("cannot settle the calls that are overdue: {fault}"),
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    /// Says where the next sweep starts. What is passed over is settled by whoever is reading it.
    async fn sweep(self: &Arc<Self>, from: Seq) -> Result<Seq, Fault> {
        let timeout = self.active()?.generation.policy().organization.settlement_timeout;
        let (talon, reader) = (self.clone(), self.engine.read().await?);
        let found = blocking(move || {
            let mut calls = Vec::new();
            for open in reader.fold::<State>().range(OpenCall::key(from)..OpenCall::key(Seq::MAX)) {
                let it = open?.0;
                if it.at + timeout > now() {
                    return Ok((calls, it.call));
                }
                let is_read = locked(&talon.calls.being_read).contains(&it.call);
                calls.extend((matches!(it.via, Via::Sandbox(_)) && !is_read).then_some(it.call));
            }
            Ok::<_, EngineError>((calls, reader.last_seq()? + 1))
        });
        let (calls, next) = found.await?;
        self.settle_all(calls, Ending::Overdue).await.map(|()| next)
    }
}
