//! Continues a log from a backup, or from the last good record of a damaged store. The successor is
//! built aside and moved into place whole, and what it replaces is kept.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use talon_config::Installation;
use talon_domain::{Digest, Event, LogId, Loss, Seq, Succession, Timestamp, to_cbor};
use talon_engine::verifier_key_in;
use talon_log::{
    Appender, Archive, Checkpoint, DamageKind, Depth, Head, Item, LogError, Record, SigningKey,
    Store, create_private_dir, write_durably,
};

use crate::keyring::Keyring;
use crate::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::sealed::Cipher;
use crate::verify::Snapshot;
use crate::{DataDir, Fault, Lock, now, random};

const BATCH_RECORDS: u64 = 4096;

/// A data directory that no one else has open, and the operator's keys.
pub struct Succeeding {
    /// Without its database.
    pub(super) dir: DataDir,
    /// With it, if there is one.
    pub(super) shared: Option<DataDir>,
    pub(super) signing: OperatorKey,
    pub(super) secrets: Cipher,
    _lock: Lock,
}

pub struct Continued {
    /// How many records of the predecessor it carries on.
    pub records: Seq,
    pub succession: Succession,
    /// Where the files that it replaced are.
    pub kept_in: Option<PathBuf>,
}

pub(super) fn stamp(at: Timestamp) -> String {
    jiff::Timestamp::from(at).strftime("%Y%m%dT%H%M%S%.6fZ").to_string()
}

struct Draft {
    dir: DataDir,
    log: Appender,
    records: Seq,
}

impl Draft {
    fn new(path: &Path, key: SigningKey) -> Result<Self, LogError> {
        let dir = DataDir::new(path);
        let log = Appender::new(Store::open(&dir.store())?, key, Head::empty(LogId([0; 16])))?;
        Ok(Self { dir, log, records: 0 })
    }

    fn adopt(&mut self, record: &Record) -> Result<(), LogError> {
        self.log.adopt(record);
        self.records = record.seq;
        if record.seq.is_multiple_of(BATCH_RECORDS) {
            self.log.commit()?;
        }
        Ok(())
    }

    /// Only the names that a backup has, so that none can lead out of the directory.
    fn add_file(&self, name: &Path, bytes: &[u8]) -> Result<(), LogError> {
        let path = self.dir.path().join(name);
        let is_plain = name.components().all(|it| matches!(it, Component::Normal(_)));
        if !is_plain || !(path == self.dir.keyring() || path.starts_with(self.dir.sealed())) {
            return Err(LogError::NoArchive("the backup has a file that no backup of Talon's has"));
        }
        path.parent().map_or(Ok(()), create_private_dir)?;
        write_durably(&path, bytes)
    }

    fn open_successor(
        mut self,
        keyring: &Keyring,
        checkpoint: Option<String>,
        loss: Option<Loss>,
    ) -> Result<Continued, LogError> {
        let id = LogId(random());
        let signer = keyring.signer(id);
        let succession =
            Succession { verifier_key: signer.verifier_key().to_string(), checkpoint, loss };
        self.log.continue_as(id);
        self.log.stage(now(), &to_cbor(&Event::LogContinued(succession.clone().into())));
        write_durably(&self.dir.checkpoint(), self.log.commit()?.checkpoint(&signer).as_bytes())?;
        Ok(Continued { records: self.records, succession, kept_in: None })
    }
}

impl Succeeding {
    pub fn new(installation: &Installation, lock: Lock) -> Result<Self, Fault> {
        let (signing, secrets) = (
            OperatorKey::find(installation, IfAbsent::Fail)?,
            secrets_key(installation, IfAbsent::Fail)?,
        );
        let shared = Some(DataDir::with_database(installation)?).filter(|it| it.database.is_some());
        Ok(Self {
            dir: DataDir::new(&installation.data_dir),
            shared,
            signing,
            secrets,
            _lock: lock,
        })
    }

    pub fn restore(&self, backup: impl Read, may_replace: bool) -> Result<Continued, Fault> {
        if self
            .shared
            .iter()
            .flat_map(|it| &it.database)
            .try_fold(0, |_, it| it.head().map(|it| it.seq))?
            > 0
        {
            return Err(Fault::refused(
                "the database has a log; a restore needs log.postgres_url to name an empty one",
            ));
        }
        if self.dir.has_log() && !may_replace {
            return Err(Fault::refused(format!(
                "{} has a log; --replace sets it aside",
                self.dir.path().display()
            )));
        }
        let (mut archive, scratch) = (Archive::open(backup, verifier_key_in)?, self.dir.scratch()?);
        let key = self.signing.chain(&archive.chain_keys)?;
        archive.trust.key = Some(key.clone());
        let mut draft = Draft::new(scratch.path(), key)?;
        let verified = loop {
            match archive.next_item()? {
                Item::Record(record) => draft.adopt(&record)?,
                Item::File(name, bytes) => draft.add_file(name.as_ref(), &bytes)?,
                Item::End(verified) => break verified,
            }
        };
        if !draft.dir.keyring().exists() {
            return Err(Fault::refused(
                "this is an archive of the log alone; a restore needs one from `talon backup`",
            ));
        }
        let keyring = Keyring::open(&draft.dir, &self.secrets, IfAbsent::Fail)
            .or(Err(Fault::Sealed("the backup".into())))?;
        keyring.check_against(verified.head.log(), &verified.verifier_key, &draft.dir)?;
        if !archive.chain_keys.is_empty() {
            write_durably(&draft.dir.chain_keys(), &archive.chain_keys)?;
        }
        let continued = draft.open_successor(&keyring, Some(archive.note), None)?;
        let parts = [
            DataDir::chain_keys,
            DataDir::keyring,
            DataDir::sealed,
            DataDir::checkpoint,
            DataDir::store,
            DataDir::copy_mark,
            |it: &DataDir| it.spare_keys().path().into(),
        ];
        let kept_in = self.aside("replaced");
        self.swap_in(scratch.path(), &parts, &kept_in)?;
        if self.shared.is_some() {
            self.move_to_database()?;
        }
        Ok(Continued { kept_in: Some(kept_in).filter(|it| it.exists()), ..continued })
    }

    pub fn recover(&self, reason: &str) -> Result<Continued, Fault> {
        if self.dir.copy_mark().exists() {
            return Err(Fault::refused(
                "this directory is a copy of a log in PostgreSQL; see \"Damage\" in docs/cluster.md",
            ));
        }
        self.dir.require_log()?;
        let (key, keyring) = (
            self.signing.chain_in(&self.dir)?,
            Keyring::open(&self.dir, &self.secrets, IfAbsent::Fail)?,
        );
        let (snapshot, scratch) = (Snapshot::of(&self.dir)?, self.dir.scratch()?);
        match snapshot.verify(&key, (Depth::Whole, None), None).map(drop) {
            Ok(()) => {
                return Err(Fault::refused("the log is intact, so there is no loss to accept"));
            }
            Err(LogError::Damaged(damage)) if damage.kind != DamageKind::WrongKey => {}
            Err(other) => return Err(other.into()),
        }
        let (view, mut draft) = (snapshot.copy.salvage(), Draft::new(scratch.path(), key.clone())?);
        let good = view.iter().flat_map(|it| it.records(1, &key)).map_while(Result::ok);
        good.into_iter().try_for_each(|record| draft.adopt(&record))?;

        let signed = snapshot.note.as_deref().and_then(Checkpoint::unverified).map(|it| it.size);
        let last = signed.max(view.and_then(|it| it.last_seq().ok())).unwrap_or(0);
        let salt = Digest(random());
        let loss = Loss { first: draft.records + 1, last, reason: Digest::of_reason(salt, reason) };
        let note = snapshot.note.clone().filter(|it| signed.is_some() && it.len() < 8192);
        let (continued, kept_in) =
            (draft.open_successor(&keyring, note, Some(loss))?, self.aside("damaged"));
        create_private_dir(&kept_in)?;
        write_durably(&kept_in.join("REASON"), format!("{salt}\n{reason}").as_bytes())?;
        self.swap_in(scratch.path(), &[DataDir::store, DataDir::checkpoint], &kept_in)?;
        Ok(Continued { kept_in: Some(kept_in), ..continued })
    }

    fn aside(&self, name: &str) -> PathBuf {
        self.dir.path().join(format!("{name}-{}", stamp(now())))
    }

    /// Part by part, so that a crash leaves a log that refuses to serve, and never none.
    fn swap_in(
        &self,
        draft: &Path,
        parts: &[fn(&DataDir) -> PathBuf],
        aside: &Path,
    ) -> Result<(), LogError> {
        for part in parts {
            let (new, place) = (part(&DataDir::new(draft)), part(&self.dir));
            if place.exists() {
                create_private_dir(aside)?;
                fs::rename(&place, part(&DataDir::new(aside))).map_err(LogError::io(&place))?;
            }
            if new.exists() {
                fs::rename(new, &place).map_err(LogError::io(&place))?;
            }
        }
        File::open(self.dir.path())
            .and_then(|it| it.sync_all())
            .map_err(LogError::io(self.dir.path()))
    }
}
