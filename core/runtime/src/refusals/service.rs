//! Records refusals one by one while they are few, and as counts in a flood. Anyone who can reach the
//! port can be refused, so this must never be able to fill the disk.
//!
//! For unknown callers this process keeps the allowance of single records. For an agent that is disabled
//! or over its rate limit the writer keeps it, and this only counts what the writer did not record.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::command::{Command, Refusal};
use talon_domain::denial::{CountedReason, Denial, IdentityFailure, UnrecordedRefusals};
use talon_domain::ids::{Digest, Owner, RuntimeRef, Token};
use talon_domain::time::Timestamp;
use tokio::sync::Notify;

use super::undecided::Undecided;
use crate::error::Fault;
use crate::ledger::service::Ledger;
use crate::support::allowance::Allowance;
use crate::support::metrics::Metrics;
use crate::support::{locked, now};

const SINGLE_RECORDS_BURST: u32 = 100;
const MINUTE: Duration = Duration::from_secs(60);
const FIRST_REPORT_AFTER: Duration = Duration::from_secs(1);
/// One agent's refusals between two reports are kept apart for so many sessions. Those in further
/// sessions count in none.
const SESSIONS_MAX: usize = 64;

/// What an agent was refused.
pub(crate) enum RefusedWork {
    ModelCall {
        session: Option<Token>,
    },
    /// An operation, a tool call or a run.
    Action,
}

struct UnknownCallers {
    since: Timestamp,
    counts: BTreeMap<IdentityFailure, u64>,
}

pub(crate) struct Refusals {
    ledger: Arc<Ledger>,
    metrics: Arc<Metrics>,
    single_records: Mutex<Allowance>,
    of_unknown_callers: Mutex<Option<UnknownCallers>>,
    of_agents: Mutex<foldhash::HashMap<Owner, UnrecordedRefusals>>,
    has_counts: Notify,
}

impl Refusals {
    pub(crate) fn new(ledger: Arc<Ledger>, metrics: Arc<Metrics>) -> Self {
        Self {
            ledger,
            metrics,
            single_records: Mutex::new(Allowance::new(SINGLE_RECORDS_BURST, MINUTE)),
            of_unknown_callers: Mutex::default(),
            of_agents: Mutex::default(),
            has_counts: Notify::new(),
        }
    }

    /// Records or counts a caller whose key or token was not accepted.
    pub(crate) async fn refuse_identity(
        &self,
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
    ) -> Undecided {
        self.record_or_count(failure, Command::RefuseIdentity { failure, sandbox }).await
    }

    /// The same for a key. If it was once issued, its record names it and may give a closer reason.
    pub(crate) async fn refuse_key(
        &self,
        failure: IdentityFailure,
        fingerprint: Digest,
    ) -> Undecided {
        self.record_or_count(failure, Command::RefuseKey { failure, fingerprint }).await
    }

    async fn record_or_count(&self, failure: IdentityFailure, refusal: Command) -> Undecided {
        self.metrics.undecided(Denial::Identity(failure).code());
        let may_have_a_record = locked(&self.single_records).take();
        if may_have_a_record
            && let Ok((failure, entry)) = self.ledger.refuse_identity(refusal).await
        {
            return Undecided::Unidentified { failure, entry: Some(entry) };
        }
        let mut unknown = locked(&self.of_unknown_callers);
        let unknown =
            unknown.get_or_insert_with(|| UnknownCallers { since: now(), counts: BTreeMap::new() });
        *unknown.counts.entry(failure).or_default() += 1;
        self.has_counts.notify_one();
        Undecided::Unidentified { failure, entry: None }
    }

    /// Counts a refusal of an agent, if `code` says that it is disabled or over its rate limit.
    pub(crate) fn count(&self, owner: &Owner, work: RefusedWork, code: &str) {
        let Some(reason) = CountedReason::of_code(code) else { return };
        let mut of_agents = locked(&self.of_agents);
        let of_agent = of_agents.entry(owner.clone()).or_insert_with(|| UnrecordedRefusals {
            owner: owner.clone(),
            since: now(),
            by_session: Default::default(),
        });
        let by_session = &mut of_agent.by_session;
        let counts = match work {
            RefusedWork::ModelCall { session } => {
                let has_room = by_session.len() < SESSIONS_MAX || by_session.contains_key(&session);
                let session = if has_room { session } else { None };
                &mut by_session.entry(session).or_default().calls
            }
            RefusedWork::Action => &mut by_session.entry(None).or_default().actions,
        };
        *counts.entry(reason).or_default() += 1;
        self.has_counts.notify_one();
    }

    /// The same for the fault of a request for an operation or a run. Such a refusal belongs to neither,
    /// and would otherwise leave no trace.
    pub(crate) fn count_fault(&self, owner: &Owner, fault: &Fault) {
        if let Some(Refusal::Operation(refusal)) = fault.refusal() {
            self.count(owner, RefusedWork::Action, refusal.code());
        }
    }

    /// Whether the agent has had a refusal counted since the last report, and so is likely to have
    /// its next call refused too.
    pub(crate) fn has_counts_of(&self, owner: &Owner) -> bool {
        locked(&self.of_agents).contains_key(owner)
    }

    /// Logs what has been counted so far.
    pub(crate) async fn report(&self) {
        let unknown = locked(&self.of_unknown_callers).take();
        if let Some(UnknownCallers { since, counts }) = unknown
            && let Err(error) = self.ledger.submit(Command::CountRefusals { since, counts }).await
        {
            tracing::error!("a count of refused callers is lost: {error}");
        }
        let of_agents = std::mem::take(&mut *locked(&self.of_agents));
        for refusals in of_agents.into_values() {
            if let Err(error) = self.ledger.submit(Command::CountAgentRefusals(refusals)).await {
                tracing::error!("a count of refused requests is lost: {error}");
            }
        }
    }

    /// The pause between reports doubles up to a minute, and starts again after a quiet minute.
    pub(crate) async fn keep_reporting(&self) {
        let mut pause = FIRST_REPORT_AFTER;
        loop {
            if tokio::time::timeout(MINUTE, self.has_counts.notified()).await.is_err() {
                pause = FIRST_REPORT_AFTER;
                continue;
            }
            tokio::time::sleep(pause).await;
            self.report().await;
            pause = MINUTE.min(pause * 2);
        }
    }
}
