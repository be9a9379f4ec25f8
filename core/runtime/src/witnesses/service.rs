//! Sends a checkpoint to every witness, round after round. No request waits for this, so a witness that is
//! down delays nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use talon_config::WitnessSettings;
use talon_domain::command::Command;
use talon_domain::custody::{CustodyCommand, WitnessRefusal};
use talon_engine::Reader;
use talon_log::{Checkpoint, Cosignature, with_cosignatures};

use super::exchange::{Answer, Exchange};
use super::kept::{Cosigned, KeptAnswer, KeptAnswers, Vouching};
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::policy::active::Active;
use crate::policy::live::LivePolicy;
use crate::storage::data_dir::DataDir;
use crate::support::{blocking, now};

/// A new witness or interval in the configuration is noticed within this.
const SETTINGS_POLL: Duration = Duration::from_millis(500);

pub(crate) struct Witnesses {
    pub(super) ledger: Arc<Ledger>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) dir: DataDir,
}

/// One checkpoint that all witnesses are asked to cosign.
struct Round<'a> {
    active: &'a Active,
    reader: Reader,
    note: String,
    kept: KeptAnswers,
}

impl Witnesses {
    pub(crate) fn new(foundation: &Foundation, dir: DataDir) -> Self {
        Self { ledger: foundation.ledger.clone(), policy: foundation.policy.clone(), dir }
    }

    /// Only the leader does this. It never ends.
    pub(crate) async fn keep_asking(&self) {
        let mut asked = Vec::new();
        let mut last_round = Instant::now();
        loop {
            if let Ok(active) = self.policy.active() {
                let settings = &active.settings.log;
                let is_due = settings.witnesses != asked
                    || last_round.elapsed() >= settings.witness_interval;
                if is_due && !settings.witnesses.is_empty() {
                    asked = settings.witnesses.clone();
                    last_round = Instant::now();
                    if let Err(fault) = self.ask_all(&active).await {
                        tracing::warn!("cannot ask the witnesses: {fault}");
                    }
                }
            }
            tokio::time::sleep(SETTINGS_POLL).await;
        }
    }

    async fn ask_all(&self, active: &Active) -> Result<(), Fault> {
        let (kept, reader) = self.answers_and_view().await?;
        let signer = self.ledger.engine().signer();
        let log = reader.log().clone();
        let note = blocking(move || log.head()).await?.checkpoint(&signer);
        let round = Round { active, reader, note, kept };

        let witnesses = &active.settings.log.witnesses;
        let answers = join_all(witnesses.iter().map(|witness| self.ask(witness, &round))).await;
        let mut kept = round.kept.clone();
        for (witness, answer) in witnesses.iter().zip(answers) {
            kept.0.insert(witness.key.clone(), answer?);
        }
        kept.drop_oldest_former(|key| witnesses.iter().any(|witness| witness.key == *key));
        if kept != round.kept {
            let dir = self.dir.clone();
            blocking(move || kept.write(&dir)).await?;
        }
        Ok(())
    }

    /// Asks one witness, and gives what is to be kept of it from now on.
    async fn ask(&self, witness: &WitnessSettings, round: &Round<'_>) -> Result<KeptAnswer, Fault> {
        let Round { active, reader, note, kept } = round;
        let before = kept.0.get(&witness.key).cloned().unwrap_or_default();
        let kept = kept.clone();
        let key = witness.key.clone();
        let view = reader.clone();
        let vouching = blocking(move || kept.vouching(&key, &view)).await?;
        let cosigned_size = vouching.map_or(0, |vouching| vouching.checkpoint.size);

        let exchange = Exchange { witness, egress: &active.egress, reader, note };
        let problem = match exchange.run(cosigned_size).await {
            Answer::Cosigned(Cosignature { line, .. }) => {
                let cosigned =
                    Cosigned { checkpoint: note.clone(), cosignature: line, received_at: now() };
                return Ok(KeptAnswer { cosigned: Some(cosigned), problem: None });
            }
            Answer::Failed(problem) => problem,
            Answer::Inconsistent { witness_size } => {
                let size = Checkpoint::claimed_size(note);
                let refusal = WitnessRefusal { witness: witness.key.clone(), size, witness_size };
                self.record_refusal(refusal, cosigned_size).await?
            }
        };
        if before.problem.as_ref() != Some(&problem) {
            tracing::warn!("witness {} did not cosign: {problem}", witness.key.name());
        }
        Ok(KeptAnswer { problem: Some(problem), ..before })
    }

    /// Raises the alarm, and gives the refusal in words.
    async fn record_refusal(
        &self,
        refusal: WitnessRefusal,
        cosigned: u64,
    ) -> Result<String, Fault> {
        let WitnessRefusal { size, witness_size, .. } = refusal;
        // Two nodes may both lead for a moment. The next round's proof shows whether that was all.
        if self.ledger.peers().may_exist() && witness_size > size {
            self.ledger.reach_head().await?;
            if witness_size <= self.ledger.engine().durable_seq() {
                return Ok("another node has sent it a later checkpoint".into());
            }
        }
        self.ledger
            .submit(Command::Custody(CustodyCommand::RecordRefusal { refusal, cosigned }))
            .await?;
        Ok(format!("it has cosigned {witness_size} records that this log does not continue"))
    }

    /// The answers are read first, so that the view has every record that they vouch for.
    pub(super) async fn answers_and_view(&self) -> Result<(KeptAnswers, Reader), Fault> {
        let dir = self.dir.clone();
        let kept = blocking(move || KeptAnswers::read(&dir)).await?;
        Ok((kept, self.ledger.view().await?))
    }

    /// The checkpoints that witnesses have last cosigned and that the log continues, the newest first. It fails
    /// if there is none.
    pub(crate) async fn cosigned_checkpoints(&self) -> Result<Vec<String>, Fault> {
        let (kept, reader) = self.answers_and_view().await?;
        let origin = self.ledger.engine().signer().verifier_key().name;
        let notes = blocking(move || cosigned_notes(&kept, &reader, &origin)).await?;
        if notes.is_empty() {
            let message = "no witness has cosigned this history; set log.witnesses, or see `talon log status`";
            return Err(Fault::Unacceptable { code: "not_witnessed", message: message.into() });
        }
        Ok(notes)
    }
}

/// Witnesses that have cosigned the same checkpoint share one note. A predecessor's checkpoint is left out,
/// since a verifier takes a cosignature only for the log that it names.
fn cosigned_notes(kept: &KeptAnswers, reader: &Reader, origin: &str) -> Result<Vec<String>, Fault> {
    let mut newest_first = BTreeMap::<_, Vec<Cosignature>>::new();
    for witness in kept.0.keys() {
        if let Some(Vouching { note, checkpoint, cosignature, .. }) =
            kept.vouching(witness, reader)?
            && checkpoint.origin == origin
        {
            newest_first.entry((Reverse(checkpoint.size), note)).or_default().push(cosignature);
        }
    }
    Ok(newest_first
        .iter()
        .map(|((_, note), cosignatures)| with_cosignatures(note, cosignatures))
        .collect())
}
