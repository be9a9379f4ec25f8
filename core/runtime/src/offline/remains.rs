//! What is left of a damaged log: its undamaged start, and the intact records after the damage.

use std::path::Path;

use serde::Serialize;
use talon_config::Installation;
use talon_domain::ids::{LogId, Seq};
use talon_log::{
    Checkpoint, CheckpointSigner, Damage, DamageKind, LogError, Prover, Record, Salvage, SigningKey,
};

use crate::error::Fault;
use crate::storage::data_dir::DataDir;
use crate::storage::keyring::Keyring;
use crate::storage::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::storage::snapshot::Snapshot;

/// A private copy of a store that may be damaged, with its checkpoint.
pub struct Remains {
    snapshot: Snapshot,
    pub(super) key: SigningKey,
}

/// What accepting a loss would keep and give up.
#[derive(Debug, Clone, Serialize)]
pub struct LossForecast {
    pub damage: Option<Damage>,
    /// A successor carries on the records up to this one.
    pub kept: Seq,
    /// The last record that is known to have been written.
    pub last: Seq,
    /// How many of the records after `kept` still match their MACs.
    pub intact_later: u64,
    /// How many of those the signed checkpoint proves too.
    pub proven_later: u64,
}

impl Remains {
    pub(super) fn of(dir: &DataDir, key: SigningKey) -> Result<Self, LogError> {
        Ok(Self { snapshot: Snapshot::of(dir)?, key })
    }

    /// Opens the files that a recovery has set aside in `kept_in`, with the installation's signing key.
    pub fn set_aside(installation: &Installation, kept_in: &Path) -> Result<Self, Fault> {
        let aside = DataDir::new(kept_in);
        if !aside.store().is_dir() {
            return Err(Fault::invalid_request(format!(
                "{} has no store; give a folder such as damaged-<time> in the data directory",
                kept_in.display()
            )));
        }
        let key = OperatorKey::find(installation, IfAbsent::Fail)?
            .chain_in(&DataDir::of(installation)?)?;
        Ok(Self::of(&aside, key)?)
    }

    /// Signs as the damaged log did. That takes the secrets key.
    pub fn signer(&self, installation: &Installation) -> Result<CheckpointSigner, Fault> {
        let secrets = secrets_key(installation, IfAbsent::Fail)?;
        let keyring = Keyring::open(&DataDir::of(installation)?, &secrets, IfAbsent::Fail)?;
        let origin = self.checkpoint().map(|checkpoint| checkpoint.origin).unwrap_or_default();
        // With no checkpoint no record is proven, so no signature is of use.
        let log =
            origin.strip_prefix("talon/").and_then(|id| id.parse().ok()).unwrap_or(LogId([0; 16]));
        Ok(keyring.signer(log))
    }

    /// The checkpoint file as it is, if there is one.
    pub fn note(&self) -> Option<&str> {
        self.snapshot.note.as_deref()
    }

    pub(super) fn checkpoint(&self) -> Option<Checkpoint> {
        Checkpoint::unverified(self.note()?)
    }

    /// The first thing that is wrong, if anything is. A wrong key is an error, since it is no damage to mend.
    pub(super) fn damage(&self) -> Result<Option<Damage>, LogError> {
        match self.snapshot.verify_whole(&self.key) {
            Ok(_) => Ok(None),
            Err(LogError::Damaged(damage)) if damage.kind != DamageKind::WrongKey => {
                Ok(Some(damage))
            }
            Err(other) => Err(other),
        }
    }

    /// Opens the store, as far as it can be. Only one salvage may be open at a time.
    pub fn salvage(&self) -> Result<Salvage, LogError> {
        Salvage::of(&self.snapshot.copy, self.note().map_or(0, Checkpoint::claimed_size))
    }

    /// The records up to the first damaged one. Any other failure is an error, because a record that could
    /// not be read just now is not lost.
    pub(super) fn undamaged_start(
        &self,
        salvage: &Salvage,
    ) -> impl Iterator<Item = Result<Record, LogError>> + use<> {
        let records = salvage.view().map(|view| view.records(1, &self.key)).into_iter().flatten();
        records.take_while(|read| !read.as_ref().is_err_and(LogError::is_about_stored_bytes))
    }

    /// The first record that a successor does not carry on.
    pub fn first_given_up(&self, salvage: &Salvage) -> Result<Seq, LogError> {
        let mut first = 1;
        for record in self.undamaged_start(salvage) {
            first = record?.seq + 1;
        }
        Ok(first)
    }

    /// The records from `first` on that still match their MACs.
    pub fn intact_records(
        &self,
        salvage: Salvage,
        first: Seq,
    ) -> impl Iterator<Item = Result<Record, LogError>> + use<> {
        salvage.into_intact(first, self.key.clone())
    }

    /// Counts what is left.
    pub fn forecast(&self) -> Result<LossForecast, Fault> {
        let damage = self.damage()?;
        let salvage = self.salvage()?;
        let first = self.first_given_up(&salvage)?;
        let mut forecast = LossForecast {
            damage,
            kept: first - 1,
            last: salvage.last(),
            intact_later: 0,
            proven_later: 0,
        };
        let tree = salvage.view().cloned();
        let mut prover = tree.as_ref().map(Prover::new).zip(self.checkpoint());
        for record in self.intact_records(salvage, first) {
            let record = record?;
            forecast.intact_later += 1;
            if let Some((prover, checkpoint)) = &mut prover
                && prover.inclusion_under(&record, checkpoint)?.is_some()
            {
                forecast.proven_later += 1;
            }
        }
        Ok(forecast)
    }
}
