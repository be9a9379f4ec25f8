//! What must hold from one record to the next, and between the records and their checkpoints.

use talon_domain::ids::{LogId, Seq};

use crate::note::origin_of;
use crate::tree::{self, Hash, Subtree};
use crate::{Checkpoint, DamageKind, Head, LogError, Part, Record, VerifierKey};

/// Finds the verifier key that an encoded event announces. Only the first record of a log, and a
/// rotation, announce one. The caller supplies this, because this crate cannot decode events.
pub type VerifierKeyIn = fn(&[u8]) -> Option<VerifierKey>;

/// A log that has passed verification.
#[derive(Debug, Clone)]
pub struct Verified {
    /// The last record that was checked. It can be later than the checkpoint.
    pub head: Head,
    /// The log's latest checkpoint, whose signature and root hold.
    pub checkpoint: Checkpoint,
    /// The newest key that the checked records announce.
    pub verifier_key: VerifierKey,
}

/// Checks what a MAC cannot: that a record stays in its log, and never goes back to an older key.
pub(crate) fn check_may_follow(
    record: &Record,
    announced: Option<&VerifierKey>,
    previous_log: LogId,
    previous_key_version: usize,
) -> Result<(), LogError> {
    let is_first_of_its_log = record.log != previous_log || record.seq == 1;
    let opens_its_log = announced.is_some_and(|key| key.name == origin_of(record.log));
    if is_first_of_its_log && !opens_its_log {
        return Err(DamageKind::Changed.at(record.seq, "it belongs to a log that it does not open"));
    }
    if record.key_version < previous_key_version {
        return Err(DamageKind::Changed.at(record.seq, "it is signed with a key that was retired"));
    }
    Ok(())
}

/// Takes a chain's records in order, and builds the head and the list of keys that they lead to.
pub(crate) struct ChainChecker {
    pub(crate) head: Head,
    pub(crate) announced: AnnouncedKeys,
    /// Which of the chain's keys signed the head.
    key_version: usize,
    verifier_key_in: VerifierKeyIn,
}

impl ChainChecker {
    pub(crate) fn at_start(verifier_key_in: VerifierKeyIn) -> Self {
        Self::after(Head::of_unknown_log(), 0, verifier_key_in)
    }

    pub(crate) fn after(head: Head, key_version: usize, verifier_key_in: VerifierKeyIn) -> Self {
        Self { head, announced: AnnouncedKeys::default(), key_version, verifier_key_in }
    }

    /// Takes the next record, and reports each subtree that it completes and that a store keeps.
    pub(crate) fn push(
        &mut self,
        record: &Record,
        completed: impl FnMut(Subtree, Hash),
    ) -> Result<(), LogError> {
        let announced = (self.verifier_key_in)(record.event());
        check_may_follow(record, announced.as_ref(), self.head.log, self.key_version)?;
        if let Some(key) = announced {
            self.announced.push(record.seq, key);
        }
        self.key_version = record.key_version;
        self.head.log = record.log;
        self.head.mac = record.mac;
        self.head.tree.push(tree::leaf(record.bytes()), completed);
        Ok(())
    }
}

struct AnnouncedKey {
    record: Seq,
    key: VerifierKey,
}

/// The verifier keys of a chain, the oldest first.
#[derive(Default)]
pub(crate) struct AnnouncedKeys(Vec<AnnouncedKey>);

impl AnnouncedKeys {
    pub(crate) fn push(&mut self, record: Seq, key: VerifierKey) {
        self.0.push(AnnouncedKey { record, key });
    }

    pub(crate) fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub(crate) fn newest(&self) -> Option<VerifierKey> {
        self.0.last().map(|announced| announced.key.clone())
    }

    /// Gives the checkpoint in a note, if the key that was in force at its size signed it.
    pub(crate) fn open(&self, note: &str) -> Option<Checkpoint> {
        // The checkpoint of an empty log is signed with the key that its first record announces.
        let size = Checkpoint::unverified(note)?.size.max(1);
        let in_force = self.0.iter().rfind(|announced| announced.record <= size)?;
        Checkpoint::verified(note, &in_force.key)
    }

    /// Holds a log to its own checkpoint. `root` is the tree's root at that checkpoint's size.
    pub(crate) fn check(&self, note: &str, root: Option<Hash>) -> Result<Checkpoint, LogError> {
        let changed = |detail: &str| DamageKind::Changed.of(Part::Checkpoint, None, detail);
        let Some(checkpoint) = self.open(note) else {
            return Err(changed("this log did not sign it"));
        };
        if !root.is_some_and(|root| checkpoint.has_root(root)) {
            let size = checkpoint.size;
            return Err(changed(&format!("it signs another history of the first {size} records")));
        }
        Ok(checkpoint)
    }

    /// Holds a log to a checkpoint that was kept elsewhere, which no holder of the keys can satisfy
    /// with another history. `root` is `None` if the log is shorter than that checkpoint.
    pub(crate) fn check_kept(
        &self,
        note: &str,
        root: Option<Hash>,
        records: Seq,
    ) -> Result<(), LogError> {
        let changed = |detail: &str| DamageKind::Changed.of(Part::KeptCheckpoint, None, detail);
        let Some(kept) = Checkpoint::unverified(note) else {
            return Err(changed("it is no checkpoint"));
        };
        if self.0.iter().all(|announced| announced.key.name != kept.origin) {
            return Err(changed(
                "it is of another log, so this one is not that or has replaced it",
            ));
        }
        let size = kept.size;
        let Some(root) = root else {
            let detail = format!("the log had {size} records and has {records}: a rollback");
            return Err(DamageKind::CutShort.of(Part::KeptCheckpoint, None, detail));
        };
        if !kept.has_root(root) {
            return Err(changed(&format!(
                "the first {size} records are not those that it signs: a rewrite or a rollback"
            )));
        }
        if self.open(note).is_none() {
            return Err(changed("this log did not sign it"));
        }
        Ok(())
    }
}
