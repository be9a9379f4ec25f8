//! Moves a log into PostgreSQL or out of it, byte for byte. While it moves, the head names the
//! directory that moves it and no node serves, so the log never lives in two places. A move that
//! is cut short at any point is finished by making it again.

use talon_domain::ids::{LogId, Seq};
use talon_engine::verifier_key_in;
use talon_log::{
    Appender, Database, Head, LogError, Record, SharedHead, SigningKey, Store, Turn, View,
    write_durably,
};

use super::successor::Succeeding;
use crate::error::Fault;
use crate::storage::data_dir::{DataDir, SealedKind};
use crate::storage::keyring::Keyring;
use crate::storage::keys::IfAbsent;
use crate::storage::moving::{Copied, Direction};
use crate::storage::replacement::is_there;
use crate::storage::snapshot::{Snapshot, VerifiedLog};

const BATCH_RECORDS: usize = 512;

/// What a finished move has carried over.
pub struct Migration {
    /// How many records the log has.
    pub records: Seq,
    /// How many sealed files and key files went with it.
    pub files: usize,
    /// A signed checkpoint of the log as it was moved.
    pub checkpoint: String,
}

impl From<Copied> for Migration {
    fn from(copied: Copied) -> Self {
        Self { records: copied.records, files: copied.files, checkpoint: copied.checkpoint }
    }
}

/// Replaces the keyring, the chain's keys and the sealed files of `to`, and counts them.
fn copy_files(from: &DataDir, to: &DataDir) -> Result<usize, LogError> {
    to.remove_moved_files()?;
    to.files().remove(&to.sealed_folder(SealedKind::AdminKey))?;
    let mut copied = 0;
    let mut copy = |path: &std::path::Path| {
        if let Some(bytes) = from.files().read(path)? {
            to.files().write(path, bytes)?;
            copied += 1;
        }
        Ok::<_, LogError>(())
    };
    for kind in SealedKind::KEPT_WITH_THE_LOG {
        for file in from.files().list(&from.sealed_folder(kind)) {
            copy(&file?.path)?;
        }
    }
    copy(&from.chain_keys())?;
    copy(&from.keyring())?;
    Ok(copied)
}

impl Succeeding {
    fn shared_dir(&self) -> Result<&DataDir, Fault> {
        self.shared.as_ref().ok_or_else(no_database)
    }

    fn database(&self) -> Result<&Database, Fault> {
        self.shared_dir()?.database().ok_or_else(no_database)
    }

    /// The name by which the database knows this directory, if it is a copy.
    fn own_name(&self) -> Result<Option<String>, LogError> {
        let mark = self.dir.files().read(&self.dir.copy_mark())?;
        Ok(mark.map(|name| String::from_utf8_lossy(&name).into()))
    }

    /// Moves this directory's log into an empty database. The directory becomes a node's copy of it.
    pub fn move_to_database(&self) -> Result<Migration, Fault> {
        self.dir.require_no_replacement()?;
        self.move_in()
    }

    pub(super) fn move_in(&self) -> Result<Migration, Fault> {
        let database = self.database()?;
        let earlier = self.dir.unfinished_move(Direction::Postgres)?;
        let is_resumed = earlier.is_some();
        let copied = match earlier.and_then(|earlier| earlier.copied) {
            // The URL may name another database by now.
            Some(copied) if database.has_record(copied.records, copied.last_mac)? => copied,
            _ => self.copy_to_database(is_resumed)?,
        };
        let turn = database.lock()?;
        if turn.head.moved == self.own_name()? {
            turn.set_moved(None)?;
        } else {
            drop(turn);
        }
        self.dir.remove_moved_files()?;
        self.dir.end_move()?;
        Ok(copied.into())
    }

    fn check_may_move_in(&self, head: &SharedHead, is_resumed: bool) -> Result<(), Fault> {
        if let Some(name) = self.own_name()? {
            // An earlier release left no mark of a move, only the keyring in a copy's directory.
            let has_own_files = is_there(&self.dir.keyring())?;
            let is_awaited = head.seq == 0 || head.moved == Some(name);
            if !(is_resumed || (has_own_files && is_awaited)) {
                return Err(Fault::invalid_request(
                    "this directory is a copy of a log in PostgreSQL already",
                ));
            }
        }
        if head.seq > 0 && head.moved.is_none() {
            return Err(Fault::invalid_request("the database has a log already"));
        }
        Ok(())
    }

    fn copy_to_database(&self, is_resumed: bool) -> Result<Copied, Fault> {
        let shared = self.shared_dir()?;
        let database = self.database()?;
        self.dir.require_log()?;
        let head = database.head()?;
        self.check_may_move_in(&head, is_resumed)?;
        let key = self.signing.chain_in(&self.dir)?;
        let keyring = Keyring::open(&self.dir, &self.secrets, IfAbsent::Fail)?;
        let snapshot = Snapshot::of(&self.dir)?;
        let verified = snapshot.verify_whole(&key)?;
        let VerifiedLog { verified, view } =
            verified.ok_or_else(|| Fault::NoLog(self.dir.path().into()))?;

        let turn = database.lock()?;
        turn.may_take_long();
        let is_unchanged = turn.head.moved == head.moved && turn.head.seq == head.seq;
        let is_start_of_ours =
            head.seq <= verified.head.seq() && head.ends_with(view.mac(head.seq)?);
        if !is_unchanged || !is_start_of_ours {
            return Err(Fault::invalid_request(
                "the database holds another log; name an empty one",
            ));
        }
        // The marks come first, so that this directory cannot go on by itself once the database may.
        self.dir.mark_move(Direction::Postgres, None)?;
        self.dir.copy_keys_to(&self.dir.spare_keys())?;
        self.dir.mark_as_copy()?;
        turn.set_moved(self.own_name()?)?;

        let files = copy_files(&self.dir, shared)?;
        self.append_to_database(&view, &key, head.seq + 1)?;
        let checkpoint = verified.head.checkpoint(&keyring.signer(verified.head.log()));
        database.set_checkpoint(checkpoint.clone())?;
        self.mark_copied(Direction::Postgres, &verified.head, files, checkpoint)
    }

    fn append_to_database(&self, view: &View, key: &SigningKey, from: Seq) -> Result<(), Fault> {
        let database = self.database()?;
        let name = self.own_name()?;
        let mut records = view.records(from, key).map(|record| record.map(Record::into_stored));
        loop {
            let batch: Vec<_> = records.by_ref().take(BATCH_RECORDS).collect::<Result<_, _>>()?;
            let turn = database.lock()?;
            if turn.head.moved != name {
                return Err(Fault::invalid_request(
                    "another directory is moving its log into this database",
                ));
            }
            if batch.is_empty() {
                return Ok(());
            }
            turn.may_take_long();
            turn.append(batch)?;
        }
    }

    fn mark_copied(
        &self,
        to: Direction,
        head: &Head,
        files: usize,
        checkpoint: String,
    ) -> Result<Copied, Fault> {
        let copied = Copied { records: head.seq(), last_mac: head.mac(), files, checkpoint };
        self.dir.mark_move(to, Some(copied.clone()))?;
        Ok(copied)
    }

    /// Moves the database's log into this directory, which stops every node. With `from_copy`, the records are this directory's alone, for a database that has lost some.
    pub fn move_to_directory(&self, from_copy: bool) -> Result<Migration, Fault> {
        self.dir.require_no_replacement()?;
        let shared = self.shared_dir()?;
        let database = self.database()?;
        let earlier = self.dir.unfinished_move(Direction::Embedded)?;
        let copied = match earlier.and_then(|earlier| earlier.copied) {
            Some(copied) => copied,
            None => self.copy_to_directory(from_copy)?,
        };
        // The URL may name another database by now, whose files are not ours to remove.
        let name = self.own_name()?;
        if name.is_some() && database.head()?.moved == name {
            shared.remove_moved_files()?;
        }
        self.dir.files().remove(self.dir.spare_keys().path())?;
        self.dir.files().remove(&self.dir.copy_mark())?;
        self.dir.end_move()?;
        Ok(copied.into())
    }

    fn copy_to_directory(&self, from_copy: bool) -> Result<Copied, Fault> {
        let shared = self.shared_dir()?;
        let database = self.database()?;
        if self.dir.has_log() && self.own_name()?.is_none() {
            return Err(Fault::invalid_request("this directory has a log of its own already"));
        }
        let shared_head = database.head()?;
        self.check_no_other_mover(&shared_head)?;
        if shared_head.seq == 0 && !from_copy {
            return Err(Fault::invalid_request("the database has no log"));
        }
        let keys = if from_copy { &self.dir.spare_keys() } else { shared };
        let key = self.signing.chain_in(keys)?;
        let keyring = Keyring::open(keys, &self.secrets, IfAbsent::Fail)?;
        let head = self.head_of_copy(&key, &keyring)?;
        // Nodes stop only once it is known that the move can end.
        if !from_copy {
            database.read((key, verifier_key_in), self.dir.read_checkpoint()?, None)?.finish()?;
        } else if head.seq() == 0 {
            return Err(Fault::NoLog(self.dir.path().into()));
        }
        self.dir.mark_as_copy()?;
        let turn = database.lock()?;
        self.check_no_other_mover(&turn.head)?;
        turn.set_moved(self.own_name()?)?;
        self.dir.mark_move(Direction::Embedded, None)?;

        let sign = |head: &Head| {
            let note = head.checkpoint(&keyring.signer(head.log()));
            write_durably(&self.dir.checkpoint(), note.as_bytes()).map(|()| note)
        };
        // A store without a checkpoint counts as damaged, so one is written before the store is made.
        sign(&head)?;
        let store = Store::open(&self.dir.store())?;
        // A node may have rotated the keys until the nodes were stopped, so they are read again.
        let key = self.signing.chain_in(keys)?;
        let mut log = Appender::new(store, key, head)?;
        if !from_copy {
            follow_to_the_head(database.turn(log.head().seq(), false)?, &mut log)?;
        }
        keyring.refresh()?;
        let checkpoint = sign(log.head())?;
        let files = copy_files(shared, &self.dir)?;
        if from_copy {
            keys.copy_keys_to(&self.dir)?;
        }
        self.mark_copied(Direction::Embedded, log.head(), files, checkpoint)
    }

    fn check_no_other_mover(&self, head: &SharedHead) -> Result<(), LogError> {
        if head.moved == self.own_name()? { Ok(()) } else { head.in_place() }
    }

    /// Verifies what this directory has of the database's log.
    fn head_of_copy(&self, key: &SigningKey, keyring: &Keyring) -> Result<Head, Fault> {
        let database = self.database()?;
        let snapshot = Snapshot::of(&self.dir)?;
        let first = database.first_record(key)?;
        let Some(VerifiedLog { verified, view }) = snapshot.verify_whole(key)? else {
            return Ok(Head::empty(first.map_or(LogId([0; 16]), |first| first.log)));
        };
        if let Some(first) = first
            && view.mac(1)? != first.mac
        {
            return Err(Fault::invalid_request(
                "the database holds another log than this directory",
            ));
        }
        keyring.check_against(verified.head.log(), &verified.verifier_key)?;
        Ok(verified.head)
    }
}

fn no_database() -> Fault {
    Fault::invalid_request("set log.postgres_url or TALON_POSTGRES_URL to the database")
}

fn follow_to_the_head(mut turn: Turn, log: &mut Appender) -> Result<(), LogError> {
    // No node can rotate the keys during a move, so there are none to read again.
    while !turn.follow(log, verifier_key_in, |_| Ok(()))?.is_empty() {
        log.commit()?;
    }
    Ok(())
}
