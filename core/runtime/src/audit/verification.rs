//! Verifies the whole log again and again while a server runs, slowly enough that no call notices.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::command::Command;
use talon_domain::custody::CustodyCommand;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_log::{Damage, LogError};
use tokio::time::sleep;

use super::service::Audit;
use crate::error::Fault;
use crate::support::{blocking, locked, now};

/// These two keep a pass below 10,000 records a second.
const SLICE_RECORDS: u64 = 1000;
const PAUSE_AFTER_A_SLICE: Duration = Duration::from_millis(100);
/// The first pass leaves the start this much time to itself.
const FIRST_PASS_AFTER: Duration = Duration::from_secs(10);
/// A changed `log.verify_interval` is noticed within this.
const SETTINGS_POLL: Duration = Duration::from_secs(1);

/// How far the server that answers has got with verifying its log.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct BackgroundVerification {
    /// How many records the present or the last pass has checked.
    pub records: Seq,
    /// When a pass last found the whole log intact.
    pub intact_at: Option<Timestamp>,
    /// What the last pass found instead.
    pub damage: Option<Damage>,
}

impl Audit {
    /// Every node does this, since each has a store of its own. It never ends.
    pub(crate) async fn keep_verifying(&self) {
        self.rest(FIRST_PASS_AFTER).await;
        // The start has just checked the journals.
        let mut pass = self.verify_records().await;
        loop {
            self.note_result(pass).await;
            self.rest(Duration::MAX).await;
            pass = self.verify_journals_and_records().await;
        }
    }

    /// Waits for `log.verify_interval`, or for `longest` if that is shorter. It does not return while
    /// verification is turned off.
    async fn rest(&self, longest: Duration) {
        let began = Instant::now();
        loop {
            let interval =
                self.policy.active().ok().and_then(|active| active.settings.log.verify_interval);
            if interval.is_some_and(|interval| began.elapsed() >= interval.min(longest)) {
                return;
            }
            sleep(SETTINGS_POLL).await;
        }
    }

    /// The open store answers for its latest records from memory, so only a copy shows what the disk has of them.
    async fn verify_journals_and_records(&self) -> Result<(), Fault> {
        // A rotation meanwhile would look like records under a wrong key.
        let rotating = self.rotating.lock().await;
        let verifier = self.new_verifier();
        let journals = blocking(move || verifier.verify_recent()).await;
        drop(rotating);
        match journals {
            Err(damage @ Fault::Log(LogError::Damaged(_))) => return Err(damage),
            Err(fault) => tracing::warn!("cannot verify the journals: {fault}"),
            Ok(()) => {}
        }
        self.verify_records().await
    }

    async fn verify_records(&self) -> Result<(), Fault> {
        let engine = self.ledger.engine();
        let last = engine.durable_seq();
        for first in (1..=last).step_by(SLICE_RECORDS as usize) {
            let through = last.min(first + SLICE_RECORDS - 1);
            let reader = engine.read_through(through).await?;
            blocking(move || reader.verify(first..through + 1)).await?;
            locked(&self.verification).records = through;
            sleep(PAUSE_AFTER_A_SLICE).await;
        }
        self.verify_database().await
    }

    async fn verify_database(&self) -> Result<(), Fault> {
        let rotating = self.rotating.lock().await;
        let verifier = self.new_verifier();
        let Some(mut reading) = blocking(move || verifier.read_database(None)).await? else {
            return Ok(());
        };
        drop(rotating);
        for _ in 0..reading.records() / SLICE_RECORDS {
            let after_a_slice = blocking(move || {
                for _ in 0..SLICE_RECORDS {
                    reading.next_record()?;
                }
                Ok::<_, LogError>(reading)
            });
            reading = after_a_slice.await?;
            sleep(PAUSE_AFTER_A_SLICE).await;
        }
        blocking(move || reading.finish()).await?;
        Ok(())
    }

    async fn note_result(&self, pass: Result<(), Fault>) {
        match pass {
            Ok(()) => {
                let mut verification = locked(&self.verification);
                verification.intact_at = Some(now());
                verification.damage = None;
            }
            Err(Fault::Log(LogError::Damaged(damage))) => self.raise_alarm(damage).await,
            Err(fault) => tracing::warn!("cannot verify the log in the background: {fault}"),
        }
    }

    async fn raise_alarm(&self, damage: Damage) {
        tracing::error!("the log is damaged: {damage}");
        let record = damage.record;
        let was_known = locked(&self.verification).damage.replace(damage).is_some();
        if !was_known
            && let Err(error) =
                self.ledger.submit(Command::Custody(CustodyCommand::ReportDamage { record })).await
        {
            tracing::error!("cannot record that the log is damaged: {error}");
        }
    }
}
