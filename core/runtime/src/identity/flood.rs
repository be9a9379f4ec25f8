//! Records refused callers, one by one while they are few and as counts in a flood. Anyone who can
//! reach the port can be refused, so this must never be able to fill the disk.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use talon_domain::{Command, IdentityFailure, RuntimeRef, Timestamp};
use tokio::sync::Notify;

use super::allowance::Allowance;
use crate::{Talon, Undecided, locked, now};

const SINGLE_RECORDS_BURST: u32 = 100;
const MINUTE: Duration = Duration::from_secs(60);
const FIRST_COUNT_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Flood {
    single_records: Mutex<Allowance>,
    counted: Mutex<Option<(Timestamp, BTreeMap<IdentityFailure, u64>)>>,
    counting: Notify,
}

impl Default for Flood {
    fn default() -> Self {
        let single_records = Allowance::new(SINGLE_RECORDS_BURST, MINUTE).into();
        Self { single_records, counted: Mutex::default(), counting: Notify::new() }
    }
}

impl Flood {
    /// Has the counts reported after the present pause.
    pub(crate) fn has_counts(&self) {
        self.counting.notify_one();
    }
}

impl Talon {
    /// Records or counts a key that REST, MCP or the console has refused.
    pub async fn refuse_credential(&self, failure: IdentityFailure) {
        self.refuse_identity(failure, None).await;
    }

    pub(crate) async fn refuse_identity(
        &self,
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
    ) -> Undecided {
        self.metrics.undecided(talon_domain::Denial::Identity(failure).code());
        if locked(&self.flood.single_records).take()
            && let Ok(mut entries) =
                self.engine.submit(Command::RefuseIdentity { failure, sandbox }).await
        {
            return Undecided::Unidentified { failure, entry: entries.pop() };
        }
        let mut counted = locked(&self.flood.counted);
        *counted.get_or_insert_with(|| (now(), BTreeMap::new())).1.entry(failure).or_default() += 1;
        self.flood.has_counts();
        Undecided::Unidentified { failure, entry: None }
    }

    pub(crate) async fn report_flood(&self) {
        let counted = locked(&self.flood.counted).take();
        if let Some((since, counts)) = counted
            && let Err(error) = self.engine.submit(Command::CountRefusals { since, counts }).await
        {
            tracing::error!("a count of refused callers is lost: {error}");
        }
        self.report_unrecorded_refusals().await;
    }

    /// The pause between counts doubles up to a minute, and starts again after a quiet minute.
    pub(crate) async fn report_floods(&self) {
        let mut pause = FIRST_COUNT_AFTER;
        loop {
            if tokio::time::timeout(MINUTE, self.flood.counting.notified()).await.is_err() {
                pause = FIRST_COUNT_AFTER;
                continue;
            }
            tokio::time::sleep(pause).await;
            self.report_flood().await;
            pause = MINUTE.min(pause * 2);
        }
    }
}
