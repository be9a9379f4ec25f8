//! What an operator must know of the log as evidence: its verification, its witnesses and its clock.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::clock::DOUBT_LASTS;
use talon_domain::custody::LatestJump;
use talon_domain::time::Timestamp;

use super::service::Audit;
use super::verification::BackgroundVerification;
use crate::error::Fault;
use crate::permits::rules::AuditPermit;
use crate::support::locked;
use crate::upkeep::clock::warning_about;
use crate::witnesses::status::WitnessStatus;

/// The state of the log as evidence.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogStatus {
    /// Damage, and each witness that has refused this history. They are for people, and programs should not parse them.
    pub alarms: Vec<String>,
    /// The same for a witness that is not cosigning, and for a jump of the clock in the last day.
    pub warnings: Vec<String>,
    pub verification: BackgroundVerification,
    pub witnesses: Vec<WitnessStatus>,
    /// Whether the clock has jumped in the last day.
    pub clock_jumped: bool,
}

impl Audit {
    /// Says what this node knows of the log's verification, its witnesses and its clock.
    pub async fn status(&self, _: &AuditPermit) -> Result<LogStatus, Fault> {
        let verification = locked(&self.verification).clone();
        let witnesses = self.witnesses.status().await?;
        let recent_jump = self.recent_jump().await?;

        let mut alarms = Vec::from_iter(
            verification.damage.as_ref().map(|damage| format!("the log is damaged: {damage}")),
        );
        alarms.extend(witnesses.iter().filter_map(WitnessStatus::alarm));
        let mut warnings = Vec::from_iter(witnesses.iter().filter_map(WitnessStatus::warning));
        warnings.extend(recent_jump.map(warning_about));
        Ok(LogStatus {
            alarms,
            warnings,
            verification,
            witnesses,
            clock_jumped: recent_jump.is_some(),
        })
    }

    /// The clock may have been put back since, so a jump is recent if either of its times is.
    async fn recent_jump(&self) -> Result<Option<LatestJump>, Fault> {
        let Some(latest) = self.ledger.row(LatestJump::key()).await? else { return Ok(None) };
        let now = self.ledger.time().await?;
        let is_recent = [latest.jump.from, latest.jump.to]
            .iter()
            .any(|time| time.distance_to(now) < DOUBT_LASTS);
        Ok(is_recent.then_some(latest))
    }

    /// Adds the gauges of the verification and, if the log can be read, those of the witnesses and the clock.
    pub async fn register_metrics(&self, permit: &AuditPermit, registry: &mut Registry) {
        let status = self.status(permit).await;
        let BackgroundVerification { records, intact_at, damage } =
            locked(&self.verification).clone();
        let mut gauge =
            |name, help, value: u64| registry.register(name, help, ConstGauge::new(value));
        gauge(
            "log_damaged",
            "1 if the background verification has found damage",
            damage.is_some().into(),
        );
        gauge("log_verified_records", "Records that its present or last pass has checked", records);
        gauge(
            "log_intact_timestamp_seconds",
            "When it last found the whole log intact",
            seconds(intact_at),
        );
        if let Ok(status) = status {
            gauge(
                "clock_jumped",
                "1 for a day after a jump of the clock",
                status.clock_jumped.into(),
            );
            register_witnesses(&status.witnesses, registry);
        }
    }
}

fn seconds(time: Option<Timestamp>) -> u64 {
    time.map_or(0, |time| time.distance_to(Timestamp::default()).as_secs())
}

fn register_witnesses(witnesses: &[WitnessStatus], registry: &mut Registry) {
    let mut gauges = |name, help, value_of: fn(&WitnessStatus) -> u64| {
        let by_witness = Family::<[(&'static str, String); 1], Gauge<u64, AtomicU64>>::default();
        for witness in witnesses {
            // The encoder does not escape a label's value.
            let label = witness.name.replace(['"', '\\'], "_");
            by_witness.get_or_create(&[("witness", label)]).set(value_of(witness));
        }
        registry.register(name, help, by_witness);
    };
    gauges("witness_cosigned_records", "Records that a witness vouches for", |witness| {
        witness.records
    });
    gauges("witness_cosigned_timestamp_seconds", "When it last did", |witness| {
        seconds(witness.cosigned_at)
    });
    gauges("witness_refusing", "1 while it refuses this history", |witness| {
        witness.refused_at.is_some().into()
    });
}
