//! Moves a log into PostgreSQL or out of it, byte for byte. While it moves, the head names the
//! directory that moves it and no node serves, so the log never lives in two places. A move that
//! is cut short can be made again.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use talon_domain::{LogId, Seq};
use talon_engine::verifier_key_in;
use talon_log::{Appender, Database, Depth, Head, LogError, Record, Store, write_durably};

use super::Succeeding;
use crate::keyring::Keyring;
use crate::keys::IfAbsent;
use crate::verify::Snapshot;
use crate::{DataDir, Fault};

const BATCH_RECORDS: usize = 512;
const SHELVES: [&str; 3] = ["secrets", "settings", "operations"];

pub struct Migration {
    pub records: Seq,
    pub files: usize,
    pub checkpoint: String,
}

/// Replaces the keyring, the chain's keys and the sealed files of `to`.
fn copy_files(from: &DataDir, to: &DataDir) -> Result<usize, LogError> {
    to.remove_moved_files()?;
    to.remove(&to.sealed().join("admin"), Duration::ZERO)?;
    let sealed = SHELVES
        .iter()
        .flat_map(|it| from.files(&from.sealed().join(it)))
        .map(|it| it.map(|it| it.0));
    let mut copied = 0;
    for path in sealed.chain([Ok(from.chain_keys()), Ok(from.keyring())]) {
        let path: PathBuf = path?;
        if let Some(bytes) = from.read(&path)? {
            to.write(&path, bytes)?;
            copied += 1;
        }
    }
    Ok(copied)
}

impl DataDir {
    /// Of the place that a log has left, since an erasure would not reach them there.
    pub(crate) fn remove_moved_files(&self) -> Result<(), LogError> {
        let shelves = SHELVES.map(|it| self.sealed().join(it));
        shelves
            .iter()
            .chain(&[self.chain_keys(), self.keyring()])
            .try_for_each(|it| self.remove(it, Duration::ZERO))
    }
}

impl Succeeding {
    fn database(&self) -> Result<(&DataDir, &Database), Fault> {
        let shared = self.shared.as_ref().and_then(|it| Some((it, it.database.as_ref()?)));
        shared.ok_or_else(|| {
            Fault::refused("set log.postgres_url or TALON_POSTGRES_URL to the database")
        })
    }

    fn own_name(&self) -> Result<Option<String>, LogError> {
        Ok(self.dir.read(&self.dir.copy_mark())?.map(|it| String::from_utf8_lossy(&it).into()))
    }

    pub fn move_to_database(&self) -> Result<Migration, Fault> {
        let ((shared, database), name) = (self.database()?, self.own_name()?);
        self.dir.require_log()?;
        let head = database.head()?;
        // The mark comes first, so that this directory cannot go on by itself once the database may.
        let is_resumed =
            name.is_some() && self.dir.keyring().exists() && (head.seq == 0 || head.moved == name);
        if !is_resumed && (name.is_some() || head.seq > 0 && head.moved.is_none()) {
            return Err(Fault::refused(name.map_or(
                "the database has a log already",
                |_| "this directory is a copy of a log in PostgreSQL already",
            )));
        }
        let (key, snapshot) = (self.signing.chain_in(&self.dir)?, Snapshot::of(&self.dir)?);
        let verified = snapshot.verify(&key, (Depth::Whole, None), None)?;
        let (verified, view) = verified.ok_or_else(|| Fault::NoLog(self.dir.path().into()))?;
        let mut turn = database.lock()?;
        if turn.head.moved != head.moved
            || turn.head.seq != head.seq
            || !view.mac(head.seq).is_ok_and(|it| head.ends_with(it))
        {
            return Err(Fault::refused("the database holds another log; name an empty one"));
        }
        let checkpoint = verified.head.checkpoint(
            &Keyring::open(&self.dir, &self.secrets, IfAbsent::Fail)?.signer(verified.head.log()),
        );
        self.dir.copy_keys_to(&self.dir.spare_keys())?;
        self.dir.mark_as_copy()?;
        let (name, mut records) = (self.own_name()?, view.records(turn.head.seq + 1, &key));
        turn.set_moved(name.clone())?;

        let files = copy_files(&self.dir, shared)?;
        loop {
            turn = database.lock()?;
            if turn.head.moved != name {
                return Err(Fault::refused(
                    "another directory is moving its log into this database",
                ));
            }
            turn.may_take_long();
            let batch: Vec<_> = records
                .by_ref()
                .take(BATCH_RECORDS)
                .map(|it| it.map(Record::into_stored))
                .collect::<Result<_, _>>()?;
            if batch.is_empty() {
                break;
            }
            turn.append(batch)?;
        }
        database.set_checkpoint(checkpoint.clone())?;
        turn.set_moved(None)?;
        self.dir.remove_moved_files()?;
        Ok(Migration { records: verified.head.seq(), files, checkpoint })
    }

    /// With `from_copy`, the records are this directory's alone, for a database that has lost some.
    pub fn move_to_directory(&self, from_copy: bool) -> Result<Migration, Fault> {
        let (shared, database) = self.database()?;
        if self.dir.has_log() && self.own_name()?.is_none() {
            return Err(Fault::refused("this directory has a log of its own already"));
        }
        let head = database.head()?;
        if head.moved != self.own_name()? {
            head.in_place()?;
        }
        if head.seq == 0 && !from_copy {
            return Err(Fault::refused("the database has no log"));
        }
        let keys = if from_copy { &self.dir.spare_keys() } else { shared };
        let (key, keyring) =
            (self.signing.chain_in(keys)?, Keyring::open(keys, &self.secrets, IfAbsent::Fail)?);
        let (snapshot, first) = (Snapshot::of(&self.dir)?, database.first_record(&key)?);
        let verified = match snapshot.verify(&key, (Depth::Whole, None), None)? {
            None if from_copy => return Err(Fault::NoLog(self.dir.path().into())),
            None => None,
            Some((_, view))
                if first.as_ref().is_some_and(|it| view.mac(1).ok() != Some(it.mac)) =>
            {
                return Err(Fault::refused("the database holds another log than this directory"));
            }
            Some((it, _)) => Some(
                keyring.check_against(it.head.log(), &it.verifier_key, keys).map(|()| it.head)?,
            ),
        };
        // Nodes stop only once it is known that the move can end.
        if !from_copy {
            database.read((key, verifier_key_in), self.dir.read_checkpoint()?, None)?.finish()?;
        }
        self.dir.mark_as_copy()?;
        let (turn, name) = (database.lock()?, self.own_name()?);
        if turn.head.moved != name {
            turn.head.in_place()?;
        }
        turn.set_moved(name)?;

        let head =
            verified.unwrap_or_else(|| Head::empty(first.map_or(LogId([0; 16]), |it| it.log)));
        let sign = |head: &Head| {
            let note = head.checkpoint(&keyring.signer(head.log()));
            write_durably(&self.dir.checkpoint(), note.as_bytes()).map(|()| note)
        };
        sign(&head)?;
        let mut log =
            Appender::new(Store::open(&self.dir.store())?, self.signing.chain_in(keys)?, head)?;
        let mut turn = database.turn(log.head().seq(), false)?;
        while !from_copy && !turn.follow(&mut log, verifier_key_in, |_| Ok(()))?.is_empty() {
            log.commit()?;
        }
        keyring.refresh()?;
        let (checkpoint, files) = (sign(log.head())?, copy_files(shared, &self.dir)?);
        if from_copy {
            keys.copy_keys_to(&self.dir)?;
        }
        fs::remove_file(self.dir.copy_mark()).map_err(LogError::io(&self.dir.copy_mark()))?;
        write_durably(&self.dir.checkpoint(), checkpoint.as_bytes())?;
        shared.remove_moved_files()?;
        self.dir.remove(self.dir.spare_keys().path(), Duration::ZERO)?;
        Ok(Migration { records: log.head().seq(), files, checkpoint })
    }
}
