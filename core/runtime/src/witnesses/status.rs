//! How each configured witness stands. Every node gives the same answer, and so does a stopped log.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_config::WitnessSettings;
use talon_domain::custody::RefusedAt;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_engine::{Reader, State};

use super::kept::KeptAnswers;
use super::service::Witnesses;
use crate::error::Fault;
use crate::support::{blocking, now};

/// A server's witness is overdue once it has missed its interval by this much.
const OVERDUE_AFTER: Duration = Duration::from_secs(300);

/// What one witness vouches for, and why it does not vouch for more.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WitnessStatus {
    pub name: String,
    pub url: String,
    /// How many of this log's records it has cosigned.
    pub records: Seq,
    /// When it last did, by its own clock.
    pub cosigned_at: Option<Timestamp>,
    /// Why the latest request got no cosignature.
    pub problem: Option<String>,
    /// The record which says that it refused this history, unless it has cosigned since.
    pub refused_at: Option<Seq>,
}

impl WitnessStatus {
    pub(crate) fn alarm(&self) -> Option<String> {
        let record = self.refused_at?;
        Some(format!(
            "witness {} refuses this history (record {record}): the log was rewritten, rolled back or forked. \
             Keep the data directory as evidence, and see \"A witness refuses\" in docs/witnesses.md",
            self.name
        ))
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let problem = self.problem.as_ref().filter(|_| self.refused_at.is_none())?;
        Some(format!("witness {} is not cosigning: {problem}", self.name))
    }

    /// A cosignature that came before `overdue_before` is too old.
    fn read(
        witness: &WitnessSettings,
        kept: &KeptAnswers,
        reader: &Reader,
        overdue_before: Option<Timestamp>,
    ) -> Result<Self, Fault> {
        let vouching = kept.vouching(&witness.key, reader)?;
        let records = vouching.as_ref().map_or(0, |vouching| vouching.checkpoint.size);
        let refusal = reader.fold::<State>().get(&RefusedAt::key(&witness.key))?;
        let is_overdue =
            vouching.as_ref().is_some_and(|vouching| Some(vouching.received_at) < overdue_before);
        let problem = kept.0.get(&witness.key).and_then(|answer| answer.problem.clone());
        Ok(Self {
            name: witness.key.name().into(),
            url: witness.url.clone(),
            records,
            cosigned_at: vouching.map(|vouching| vouching.cosignature.time),
            problem: problem
                .or_else(|| is_overdue.then(|| "it has not been asked for too long".into())),
            refused_at: refusal
                .filter(|refusal| refusal.still_stands(records))
                .map(|RefusedAt(seq)| seq),
        })
    }
}

impl Witnesses {
    pub(crate) async fn status(&self) -> Result<Vec<WitnessStatus>, Fault> {
        let Ok(active) = self.policy.active() else { return Ok(Vec::new()) };
        let settings = active.settings.log.clone();
        if settings.witnesses.is_empty() {
            return Ok(Vec::new());
        }
        let (kept, reader) = self.answers_and_view().await?;
        let age_max = settings.witness_interval + OVERDUE_AFTER;
        let overdue_before =
            self.policy.serves().then(|| now().plus_micros(-(age_max.as_micros() as i64)));
        blocking(move || {
            let read = |witness| WitnessStatus::read(witness, &kept, &reader, overdue_before);
            settings.witnesses.iter().map(read).collect()
        })
        .await
    }
}
