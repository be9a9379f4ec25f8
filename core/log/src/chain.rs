//! What must hold from one record to the next, and between the records and their checkpoints.

use talon_domain::LogId;
use talon_domain::Seq;

use crate::note::origin_of;
use crate::tree::{self, Hash, Node};
use crate::{Checkpoint, DamageKind, Head, LogError, Part, Record, VerifierKey};

/// The verifier key that an event announces. Only the first record of a log, and a rotation, do.
pub type VerifierKeyIn = fn(&[u8]) -> Option<VerifierKey>;

/// The verifier keys of a chain, each with the record that announces it.
#[derive(Default)]
pub(crate) struct Announced(pub(crate) Vec<(Seq, VerifierKey)>);

pub(crate) struct Follower {
    pub(crate) head: Head,
    pub(crate) key_version: usize,
    pub(crate) announced: Announced,
    pub(crate) verifier_key_in: VerifierKeyIn,
}

impl Record {
    /// After a record of this log and key. Gives the verifier key that it announces.
    pub(crate) fn may_follow(
        &self,
        (log, key_version): (LogId, usize),
        verifier_key_in: VerifierKeyIn,
    ) -> Result<Option<VerifierKey>, LogError> {
        let announced = verifier_key_in(self.event());
        let opens = announced.as_ref().is_some_and(|key| key.name == origin_of(self.log));
        if !opens && (self.log != log || self.seq == 1) {
            return Err(
                DamageKind::Changed.at(self.seq, "it belongs to a log that it does not open")
            );
        }
        if self.key_version < key_version {
            return Err(
                DamageKind::Changed.at(self.seq, "it is signed with a key that was retired")
            );
        }
        Ok(announced)
    }
}

impl Follower {
    pub(crate) fn push(
        &mut self,
        record: &Record,
        completed: impl FnMut(Node, Hash),
    ) -> Result<(), LogError> {
        let announced =
            record.may_follow((self.head.log, self.key_version), self.verifier_key_in)?;
        self.announced.0.extend(announced.map(|key| (record.seq, key)));
        (self.head.log, self.head.mac, self.key_version) =
            (record.log, record.mac, record.key_version);
        self.head.tree.push(tree::leaf(record.bytes()), completed);
        Ok(())
    }
}

impl Announced {
    /// The checkpoint in a note, if the key that was in force at its size signed it.
    pub(crate) fn open(&self, note: &str) -> Option<Checkpoint> {
        let size = Checkpoint::unverified(note)?.size.max(1);
        Checkpoint::verified(note, &self.0.iter().rfind(|(seq, _)| *seq <= size)?.1)
    }

    pub(crate) fn newest(&self) -> Option<VerifierKey> {
        self.0.last().map(|(_, key)| key.clone())
    }

    /// Holds a log to its own checkpoint. `root` is the tree's at that checkpoint's size.
    pub(crate) fn check(&self, note: &str, root: Option<Hash>) -> Result<Checkpoint, LogError> {
        let changed = |detail: String| DamageKind::Changed.of(Part::Checkpoint, None, detail);
        let checkpoint =
            self.open(note).ok_or_else(|| changed("this log did not sign it".into()))?;
        match root.is_some_and(|root| checkpoint.has_root(root)) {
            true => Ok(checkpoint),
            false => Err(changed(format!(
                "it signs another history of the first {} records",
                checkpoint.size
            ))),
        }
    }

    /// Holds a log to a checkpoint that was kept elsewhere, which no holder of the keys can satisfy
    /// with another history. `root` is `None` if the log is shorter.
    pub(crate) fn check_kept(
        &self,
        note: &str,
        root: Option<Hash>,
        records: Seq,
    ) -> Result<(), LogError> {
        let failed =
            |kind: DamageKind, detail: String| Err(kind.of(Part::KeptCheckpoint, None, detail));
        let Some(kept) = Checkpoint::unverified(note) else {
            return failed(DamageKind::Changed, "it is no checkpoint".into());
        };
        let size = kept.size;
        match root {
            _ if self.0.iter().all(|(_, key)| key.name != kept.origin) => failed(
                DamageKind::Changed,
                "it is of another log, so this one is not that or has replaced it".into(),
            ),
            None => failed(
                DamageKind::CutShort,
                format!("the log had {size} records and has {records}: a rollback"),
            ),
            Some(root) if !kept.has_root(root) => failed(
                DamageKind::Changed,
                format!(
                    "the first {size} records are not those that it signs: a rewrite or a rollback"
                ),
            ),
            Some(_) if self.open(note).is_none() => {
                failed(DamageKind::Changed, "this log did not sign it".into())
            }
            Some(_) => Ok(()),
        }
    }
}
