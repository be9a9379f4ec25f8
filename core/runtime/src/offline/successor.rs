//! Continues a log from a backup, or from the last good record of a damaged store. The successor is
//! built aside and then moved into place, and what it replaces is kept.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use talon_config::Installation;
use talon_domain::access::Administrator;
use talon_domain::event::{Event, Loss, Succession};
use talon_domain::ids::{Digest, LogId};
use talon_engine::{encode_event, verifier_key_in};
use talon_log::{Archive, Checkpoint, Item, LogError, write_durably};

use super::draft::Draft;
use super::remains::{LossForecast, Remains};
use crate::error::Fault;
use crate::storage::cipher::Cipher;
use crate::storage::data_dir::{DataDir, Lock, Scratch, time_for_file_name};
use crate::storage::keyring::Keyring;
use crate::storage::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::storage::replacement::{
    Continued, REASON, ReplacedEntry, Replacement, ReplacementKind, ReplacementPlan, is_there,
};
use crate::support::{now, random};

/// A longer checkpoint file is damaged, and might not fit in the successor's first record.
const NOTE_BYTES_MAX: usize = 8192;

/// A data directory that no one else has open, and the operator's keys.
pub struct Succeeding {
    /// The directory without its database.
    pub(super) dir: DataDir,
    /// The directory with its database, if one is configured.
    pub(super) shared: Option<DataDir>,
    pub(super) signing: OperatorKey,
    pub(super) secrets: Cipher,
    _lock: Lock,
}

/// A successor whose files are all on disk, and how they are to be put in place.
struct FinishedDraft {
    dir: DataDir,
    plan: ReplacementPlan,
}

impl Draft {
    /// Takes only the names that a backup has, so that none can lead out of the directory.
    fn add_file(&self, name: &Path, bytes: &[u8]) -> Result<(), LogError> {
        let path = self.dir.path().join(name);
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || !(path == self.dir.keyring() || path.starts_with(self.dir.sealed())) {
            return Err(LogError::NoArchive("the backup has a file that no backup of Talon's has"));
        }
        self.dir.files().write(&path, bytes.into())
    }

    /// Writes the successor's first record and its checkpoint, and closes the store.
    fn open_successor(
        mut self,
        keyring: &Keyring,
        checkpoint: Option<String>,
        loss: Option<Loss>,
    ) -> Result<Succession, LogError> {
        let id = LogId(random());
        let signer = keyring.signer(id);
        let succession =
            Succession { verifier_key: signer.verifier_key().to_string(), checkpoint, loss };
        self.log.continue_as(id);
        let event = Event::LogContinued(succession.clone().into());
        self.log.stage(now(), &encode_event(&event, Some(Administrator::AdminKey)));
        let note = self.log.commit()?.checkpoint(&signer);
        write_durably(&self.dir.checkpoint(), note.as_bytes())?;
        Ok(succession)
    }
}

impl Succeeding {
    /// Finds the operator's keys, and keeps the lock for as long as it lives.
    pub fn new(installation: &Installation, lock: Lock) -> Result<Self, Fault> {
        let signing = OperatorKey::find(installation, IfAbsent::Fail)?;
        let secrets = secrets_key(installation, IfAbsent::Fail)?;
        let dir = DataDir::new(&installation.data_dir);
        let with_database = DataDir::with_database(installation)?;
        let shared = with_database.database().is_some().then_some(with_database);
        // A command that was killed can leave a draft as large as the log.
        dir.remove_abandoned_scratch();
        Ok(Self { dir, shared, signing, secrets, _lock: lock })
    }

    /// Continues the log of a backup in this directory. A log that is here is set aside if `may_replace`
    /// is true, and refused if not. If an earlier restore of the same backup was cut short, this finishes it.
    pub fn restore(&self, backup: impl Read, may_replace: bool) -> Result<Continued, Fault> {
        let archive = Archive::open(backup, verifier_key_in)?;
        if let Some(earlier) = Replacement::find(&self.dir)?
            && earlier.plan.purpose != ReplacementKind::Recovery
            && let Some(succession) = &earlier.plan.succession
            && succession.checkpoint.as_ref() == Some(&archive.note)
        {
            return self.finish(earlier);
        }
        self.check_may_restore(may_replace)?;
        let scratch = self.dir.scratch_inside()?;
        let draft = self.draft_from_backup(archive, &scratch)?;
        self.finish(Replacement::begin(&self.dir, &draft.dir, draft.plan)?)
    }

    fn check_may_restore(&self, may_replace: bool) -> Result<(), Fault> {
        let database = self.shared.as_ref().and_then(DataDir::database);
        if let Some(database) = database
            && database.head()?.seq > 0
        {
            return Err(Fault::invalid_request(
                "the database has a log; a restore needs log.postgres_url to name an empty one",
            ));
        }
        if self.dir.has_log() && !may_replace {
            let path = self.dir.path().display();
            return Err(Fault::invalid_request(format!(
                "{path} has a log; --replace sets it aside"
            )));
        }
        Ok(())
    }

    fn draft_from_backup(
        &self,
        mut archive: Archive<impl Read>,
        scratch: &Scratch,
    ) -> Result<FinishedDraft, Fault> {
        let key = self.signing.chain(&archive.chain_keys)?;
        archive.trust.key = Some(key.clone());
        let mut draft = Draft::new(scratch, key)?;
        let verified = loop {
            match archive.next_item()? {
                Item::Record(record) => draft.adopt(&record)?,
                Item::File(name, bytes) => draft.add_file(name.as_ref(), &bytes)?,
                Item::End(verified) => break verified,
            }
        };
        let dir = draft.dir.clone();
        if !is_there(&dir.keyring())? {
            return Err(Fault::invalid_request(
                "this is an archive of the log alone; a restore needs one from `talon backup`",
            ));
        }
        let keyring = match Keyring::open(&dir, &self.secrets, IfAbsent::Fail) {
            Err(Fault::Sealed(_)) => return Err(Fault::Sealed("the backup".into())),
            opened => opened?,
        };
        keyring.check_against(verified.head.log(), &verified.verifier_key)?;
        if !archive.chain_keys.is_empty() {
            write_durably(&dir.chain_keys(), &archive.chain_keys)?;
        }
        let records = draft.records;
        let succession = draft.open_successor(&keyring, Some(archive.note), None)?;
        let replaced = [
            dir.chain_keys(),
            dir.keyring(),
            dir.sealed(),
            dir.checkpoint(),
            dir.store(),
            dir.copy_mark(),
            dir.move_mark(),
            dir.spare_keys().path().into(),
        ];
        let purpose = match self.shared {
            Some(_) => ReplacementKind::RestoreIntoDatabase,
            None => ReplacementKind::Restore,
        };
        let aside = format!("replaced-{}", time_for_file_name(now()));
        let parts = parts_of(&dir, &replaced)?;
        let plan = ReplacementPlan { purpose, records, succession: Some(succession), aside, parts };
        Ok(FinishedDraft { dir, plan })
    }

    /// Accepts the loss of the damaged records, and continues the log from the last good one. If an
    /// earlier recovery was cut short, this finishes it, with the reason that it was given.
    pub fn recover(&self, reason: &str) -> Result<Continued, Fault> {
        if let Some(earlier) = Replacement::find(&self.dir)?
            && earlier.plan.purpose == ReplacementKind::Recovery
        {
            return self.finish(earlier);
        }
        let remains = self.damaged_log()?;
        let scratch = self.dir.scratch_inside()?;
        let draft = self.draft_from_damaged_store(&remains, reason, &scratch)?;
        drop(remains);
        self.finish(Replacement::begin(&self.dir, &draft.dir, draft.plan)?)
    }

    /// Says what [`recover`](Self::recover) would give up, and changes nothing.
    pub fn forecast_loss(&self) -> Result<LossForecast, Fault> {
        self.damaged_log()?.forecast()
    }

    /// Fails unless the directory has a log of its own, and that is damaged.
    fn damaged_log(&self) -> Result<Remains, Fault> {
        self.dir.require_whole()?;
        if is_there(&self.dir.copy_mark())? {
            return Err(Fault::invalid_request(
                "this directory is a copy of a log in PostgreSQL; see \"Damage\" in docs/cluster.md",
            ));
        }
        self.dir.require_log()?;
        let remains = Remains::of(&self.dir, self.signing.chain_in(&self.dir)?)?;
        if remains.damage()?.is_none() {
            return Err(Fault::invalid_request("the log is intact, so there is no loss to accept"));
        }
        Ok(remains)
    }

    fn draft_from_damaged_store(
        &self,
        remains: &Remains,
        reason: &str,
        scratch: &Scratch,
    ) -> Result<FinishedDraft, Fault> {
        let keyring = Keyring::open(&self.dir, &self.secrets, IfAbsent::Fail)?;
        let salvage = remains.salvage()?;
        let mut draft = Draft::new(scratch, remains.key.clone())?;
        for record in remains.undamaged_start(&salvage) {
            draft.adopt(&record?)?;
        }

        let records = draft.records;
        let salt = Digest(random());
        let loss = Loss {
            first: records + 1,
            last: salvage.last(),
            reason: Digest::of_reason(salt, reason),
        };
        let is_a_checkpoint =
            |note: &&str| Checkpoint::unverified(note).is_some() && note.len() < NOTE_BYTES_MAX;
        let note = remains.note().filter(is_a_checkpoint).map(str::to_owned);
        let dir = draft.dir.clone();
        let succession = draft.open_successor(&keyring, note, Some(loss))?;
        write_durably(&dir.path().join(REASON), format!("{salt}\n{reason}").as_bytes())?;
        let aside = format!("damaged-{}", time_for_file_name(now()));
        let parts = parts_of(&dir, &[dir.store(), dir.checkpoint()])?;
        let purpose = ReplacementKind::Recovery;
        let plan = ReplacementPlan { purpose, records, succession: Some(succession), aside, parts };
        Ok(FinishedDraft { dir, plan })
    }

    fn finish(&self, mut replacement: Replacement) -> Result<Continued, Fault> {
        replacement.put_in_place()?;
        if replacement.plan.purpose == ReplacementKind::RestoreIntoDatabase {
            let has_moved = is_there(&self.dir.copy_mark())? && !is_there(&self.dir.move_mark())?;
            if !has_moved {
                self.move_in()?;
            }
        }
        let ReplacementPlan { records, succession, .. } = &replacement.plan;
        let records = *records;
        let succession = succession.clone().expect("only a repair has no successor");
        Ok(Continued { records, succession, kept_in: replacement.close()? })
    }
}

pub(super) fn parts_of(draft: &DataDir, paths: &[PathBuf]) -> Result<Vec<ReplacedEntry>, LogError> {
    paths.iter().map(|path| ReplacedEntry::of(draft, path)).collect()
}
