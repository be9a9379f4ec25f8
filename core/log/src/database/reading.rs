//! Reads the shared log from its first record and verifies it on the way, with no copy on disk.

use std::collections::BTreeMap;
use std::vec;

use talon_domain::ids::Seq;
use tokio_postgres::Row;

use super::Database;
use super::records::{PAGE_RECORDS, SharedHead, damaged, in_the_database, stored_in};
use crate::chain::ChainChecker;
use crate::{Checkpoint, DamageKind, Hash, LogError, Record, SigningKey, Verified, VerifierKeyIn};

/// One pass over the shared log, up to the head that it had when the pass began. It holds no lock.
pub struct Reading {
    database: Database,
    key: SigningKey,
    head: SharedHead,
    /// The rows that have been fetched and not yet checked.
    page: vec::IntoIter<Row>,
    checker: ChainChecker,
    /// The database's checkpoint and this node's, unless they are of an empty log.
    notes: Vec<String>,
    kept: Option<String>,
    /// The tree's root at the size of each checkpoint, once the pass has reached that size.
    roots: BTreeMap<Seq, Option<Hash>>,
}

impl Database {
    /// Begins a pass over the whole log. [`Reading::finish`] holds the log to the database's
    /// checkpoint, to this node's `own`, and to one that was `kept` elsewhere.
    pub fn read(
        &self,
        (key, verifier_key_in): (SigningKey, VerifierKeyIn),
        own: Option<String>,
        kept: Option<String>,
    ) -> Result<Reading, LogError> {
        let mut notes: Vec<String> = self.checkpoint()?.into_iter().chain(own).collect();
        notes.retain(|note| Checkpoint::claimed_size(note) > 0);
        let mut roots = BTreeMap::new();
        for note in notes.iter().chain(&kept) {
            roots.insert(Checkpoint::claimed_size(note), None);
        }
        // The head is read after the checkpoint, so that it cannot be behind that.
        let head = self.head()?;
        Ok(Reading {
            database: self.clone(),
            key,
            head,
            page: vec::IntoIter::default(),
            checker: ChainChecker::at_start(verifier_key_in),
            notes,
            kept,
            roots,
        })
    }
}

impl Reading {
    /// How many records the whole pass reads.
    pub fn records(&self) -> Seq {
        self.head.seq
    }

    /// Gives the next record with its MAC checked, or `None` after the last.
    pub fn next_record(&mut self) -> Result<Option<Record>, LogError> {
        let checked = self.checker.head.seq();
        if checked == self.head.seq {
            return Ok(None);
        }
        if self.page.len() == 0 {
            self.page = self.database.rows_after(checked, PAGE_RECORDS)?.into_iter();
        }
        let seq = checked + 1;
        let row = self.page.next();
        let stored = stored_in(row.as_ref(), seq)?;
        let record = Record::open(stored.into(), seq, &self.checker.head.mac, &self.key)
            .map_err(in_the_database)?;
        self.checker.push(&record, |_subtree, _hash| {}).map_err(in_the_database)?;
        if let Some(root) = self.roots.get_mut(&seq) {
            *root = Some(self.checker.head.tree.root());
        }
        Ok(Some(record))
    }

    /// Reads what is left, and then holds the log to its head and its checkpoints. Only this shows
    /// that no record is missing from the end.
    pub fn finish(&mut self) -> Result<Verified, LogError> {
        while self.next_record()?.is_some() {}
        let ChainChecker { head, announced, .. } = &self.checker;
        if !self.head.ends_with(head.mac) {
            let detail = "the head names another record";
            return Err(damaged(DamageKind::Changed, Some(head.seq()), detail));
        }
        let mut checkpoints = Vec::new();
        for note in &self.notes {
            checkpoints.push(self.check_note(note)?);
        }
        if let Some(kept) = &self.kept {
            announced.check_kept(kept, self.roots[&Checkpoint::claimed_size(kept)], head.seq())?;
        }
        let unsigned = || damaged(DamageKind::Missing, None, "no checkpoint signs it");
        let latest = checkpoints.into_iter().max_by_key(|checkpoint| checkpoint.size);
        Ok(Verified {
            head: head.clone(),
            checkpoint: latest.ok_or_else(unsigned)?,
            verifier_key: announced.newest().ok_or_else(unsigned)?,
        })
    }

    fn check_note(&self, note: &str) -> Result<Checkpoint, LogError> {
        let size = Checkpoint::claimed_size(note);
        let evidence = || format!("a checkpoint signs {size}: it was rolled back");
        self.head.check_not_rolled_back(size, evidence)?;
        self.checker.announced.check(note, self.roots[&size]).map_err(in_the_database)
    }
}
