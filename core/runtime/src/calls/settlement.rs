//! Settles reservations: for those who read a reply, and when no one will.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::call::{CallSettled, Ending, OpenCall, ReplyFacts, Via};
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_engine::{Reader, State, SubmitError};
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;

use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::policy::live::LivePolicy;
use crate::support::{blocking, locked};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SETTLED_AT_ONCE: usize = 512;

pub(crate) struct Settlements {
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    /// This process will settle these calls itself, however long that takes.
    held: Mutex<foldhash::HashSet<Seq>>,
    /// These are the replies that are awaited or being read.
    pub(super) tasks: TaskTracker,
}

/// While this lives, no sweep on any node settles its call.
pub(super) struct HeldCall {
    pub(super) call: Seq,
    settlements: Arc<Settlements>,
}

impl Drop for HeldCall {
    fn drop(&mut self) {
        locked(&self.settlements.held).remove(&self.call);
    }
}

/// A proxied call's reservation, which only this process can settle. If it is dropped unsettled, as
/// when its task panics, the call is settled as interrupted.
pub(super) struct Unsettled(Option<HeldCall>);

impl Unsettled {
    pub(super) fn new(settlements: &Arc<Settlements>, call: Seq) -> Self {
        Self(Some(settlements.hold(call)))
    }

    /// Gives `None` if it was settled already.
    pub(super) async fn settle(
        mut self,
        reply: ReplyFacts,
    ) -> Result<Option<CallSettled>, SubmitError> {
        // The writer keeps a settlement until it is logged, whatever becomes of this task.
        let Some(held) = self.0.take() else { return Ok(None) };
        held.settlements.ledger.settle_call(held.call, reply).await
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        let Some(held) = self.0.take() else { return };
        // With no runtime the process is ending, and its next start settles the call.
        if tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let tasks = held.settlements.tasks.clone();
        tasks.spawn(async move {
            let ledger = held.settlements.ledger.clone();
            if let Err(fault) = settle_without_reply(ledger, held.call, Ending::Interrupted).await {
                tracing::error!("cannot settle a call whose task has ended: {fault}");
            }
            drop(held);
        });
    }
}

/// Where the next sweep starts, and the calls before that which are still open.
#[derive(Default, Clone)]
struct SweepPosition {
    from: Seq,
    passed_over: Vec<Seq>,
}

/// What a sweep judges the open calls by.
struct SweepTerms {
    now: Timestamp,
    /// A sandbox's call that has had no response for this long will get none.
    overdue_after: Duration,
    abandoned_after: Option<Duration>,
    held_by_some_node: BTreeSet<Seq>,
}

#[derive(Default)]
struct Sweep {
    overdue: Vec<Seq>,
    abandoned: Vec<Seq>,
    next: SweepPosition,
}

impl Settlements {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            held: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    pub(super) fn hold(self: &Arc<Self>, call: Seq) -> HeldCall {
        locked(&self.held).insert(call);
        HeldCall { call, settlements: self.clone() }
    }

    fn held_calls(&self) -> Vec<Seq> {
        locked(&self.held).iter().copied().collect()
    }

    /// Keeps telling the other nodes which calls this one holds.
    pub(crate) async fn keep_announcing(&self) {
        loop {
            self.ledger.peers().announce(self.held_calls()).await;
        }
    }

    /// Waits until every reply that was being read is settled.
    pub(crate) async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Settles every open proxied call. Only a process that has the log to itself, and has just opened it,
    /// knows that they have all lost their process.
    pub(crate) async fn settle_interrupted(&self) -> Result<(), Fault> {
        let calls = self.ledger.query(|state| {
            let mut calls = Vec::new();
            for row in state.range(OpenCall::key(0)..OpenCall::key(Seq::MAX)) {
                let reservation = row?.0;
                if matches!(reservation.via, Via::Proxy(_)) {
                    calls.push(reservation.call);
                }
            }
            Ok(calls)
        });
        self.settle_all(&calls.await?, Ending::Interrupted).await
    }

    /// OpenShell does not say when an allowed request gets no response, nor a node that it has died. This
    /// keeps settling the calls that either leaves open.
    pub(crate) async fn keep_sweeping(&self) {
        tokio::time::sleep(self.ledger.peers().timing().first_sweep_after).await;
        let mut position = SweepPosition::default();
        loop {
            match self.sweep(position.clone()).await {
                Ok(next) => position = next,
                Err(fault) => tracing::error!("cannot settle the calls that are overdue: {fault}"),
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    async fn sweep(&self, position: SweepPosition) -> Result<SweepPosition, Fault> {
        let overdue_after =
            self.policy.active()?.generation.policy().organization.settlement_timeout;
        // The held calls are read after the view, so that they include every call that it has.
        let reader = self.ledger.view().await?;
        let held_here = self.held_calls();
        let peers = self.ledger.peers().clone();
        let sweep = blocking(move || {
            let now = peers.log_time()?;
            let mut held_by_some_node = peers.announced_calls()?;
            held_by_some_node.extend(held_here);
            let abandoned_after = peers.timing().abandoned_after;
            let terms = SweepTerms { now, overdue_after, abandoned_after, held_by_some_node };
            sort_open_calls(&reader, &position, &terms)
        });
        let Sweep { overdue, abandoned, next } = sweep.await?;
        self.settle_all(&overdue, Ending::Overdue).await?;
        self.settle_all(&abandoned, Ending::Interrupted).await?;
        Ok(next)
    }

    async fn settle_all(&self, calls: &[Seq], ending: Ending) -> Result<(), Fault> {
        for batch in calls.chunks(SETTLED_AT_ONCE) {
            let mut settlements = JoinSet::new();
            for call in batch {
                settlements.spawn(settle_without_reply(self.ledger.clone(), *call, ending));
            }
            for settled in settlements.join_all().await {
                settled?;
            }
        }
        Ok(())
    }
}

async fn settle_without_reply(
    ledger: Arc<Ledger>,
    call: Seq,
    ending: Ending,
) -> Result<(), SubmitError> {
    if let Some(settled) = ledger.settle_call(call, ReplyFacts::ended(ending)).await? {
        ledger.give_up(settled).await?;
    }
    Ok(())
}

/// Looks again at the calls that were passed over, and then at newer ones until one is too young to be due.
fn sort_open_calls(
    reader: &Reader,
    position: &SweepPosition,
    terms: &SweepTerms,
) -> Result<Sweep, Fault> {
    let state = reader.fold::<State>();
    let earlier = position.passed_over.iter();
    let earlier = earlier.filter_map(|call| state.get(&OpenCall::key(*call)).transpose());
    let newer = state.range(OpenCall::key(position.from)..OpenCall::key(Seq::MAX));
    let soonest_due = terms.overdue_after.min(terms.abandoned_after.unwrap_or(Duration::MAX));

    let mut sweep = Sweep::default();
    sweep.next.from = reader.last_seq()? + 1;
    for row in earlier.chain(newer) {
        let open = row?.0;
        let has_waited = |time: Duration| open.at + time <= terms.now;
        if open.call >= position.from && !has_waited(soonest_due) {
            sweep.next.from = open.call;
            break;
        }
        let list = match open.via {
            _ if terms.held_by_some_node.contains(&open.call) => &mut sweep.next.passed_over,
            Via::Sandbox(_) if has_waited(terms.overdue_after) => &mut sweep.overdue,
            Via::Proxy(_) if terms.abandoned_after.is_some_and(has_waited) => &mut sweep.abandoned,
            Via::Sandbox(_) | Via::Proxy(_) => &mut sweep.next.passed_over,
        };
        list.push(open.call);
    }
    Ok(sweep)
}
