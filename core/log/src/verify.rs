//! Checks a log's chain, tree and checkpoint, and names the first thing that is wrong.

use talon_domain::Seq;

use crate::record::{Header, split};
use crate::tree::{self, Frontier};
use crate::{
    Checkpoint, Damage, DamageKind, Head, LogError, Part, PrivateCopy, Record, SigningKey, View,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Whole,
    /// Whatever the journals can hold, where fjall may drop records without a word, and all after
    /// the checkpoint. The time that this takes does not grow with the log.
    Recent,
}

pub struct Verification<'a> {
    pub key: &'a SigningKey,
    /// The checkpoint file, read before the store was copied.
    pub note: Option<&'a str>,
    /// Finds the checkpoints' verifier key in the first record's event.
    pub verifier_key: fn(&[u8]) -> Option<String>,
    pub depth: Depth,
    /// The durable head of a running server. A copy may catch later records half written.
    pub up_to: Option<Seq>,
}

#[derive(Debug, Clone)]
pub struct Verified {
    pub head: Head,
    pub checkpoint: Checkpoint,
    pub verifier_key: String,
}

impl Verification<'_> {
    /// `None` if no record has ever been written.
    pub fn of(&self, copy: &PrivateCopy) -> Result<Option<Verified>, LogError> {
        let journal_bytes = copy.journal_bytes();
        let error = match copy.open() {
            Ok(store) => return self.check(&store.view(), journal_bytes),
            Err(error) => error,
        };
        let Some(store) = copy.open_undamaged_part() else {
            return Err(DamageKind::Changed.of(Part::Chain, None, error.to_string()));
        };
        let view = store.view();
        match self.check(&view, journal_bytes) {
            Ok(Some(verified)) if self.up_to == Some(verified.head.seq()) => Ok(Some(verified)),
            Ok(_) | Err(LogError::Damaged(Damage { kind: DamageKind::CutShort, .. })) => {
                let detail = "the journal fails its checksum here, or just before";
                Err(DamageKind::Changed.at(view.last_seq()? + 1, detail))
            }
            Err(earlier) => Err(earlier),
        }
    }

    pub(crate) fn check(
        &self,
        view: &View,
        journal_bytes: u64,
    ) -> Result<Option<Verified>, LogError> {
        let Some(first) = view.records(1, self.key).next() else {
            return match self.note.map(Checkpoint::unverified) {
                None | Some(Some(Checkpoint { size: 0, .. })) => Ok(None),
                Some(_) => Err(DamageKind::CutShort.at(1, "there is a checkpoint, and no record")),
            };
        };
        let first = first.map_err(|error| classify(view, 1, error))?;
        let verifier_key = (self.verifier_key)(first.event())
            .ok_or_else(|| DamageKind::Changed.at(1, "it does not open a log"))?;
        let checkpoint = self.note.and_then(|note| Checkpoint::verified(note, &verifier_key));
        let signed = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.size);

        let before = match self.depth {
            Depth::Whole => 0,
            Depth::Recent => before_recent(view, journal_bytes)?.min(signed),
        };
        let tree = Frontier::at(before, |node| view.node(node))?;
        let mut head = Head { log: first.log, mac: view.mac(before)?, tree };
        let at_checkpoint = |head: &Head| match &checkpoint {
            Some(it) if it.size == head.seq() && !it.has_root_of(&head.tree) => {
                let detail = format!("it signs another history of the first {signed} records");
                Err(DamageKind::Changed.of(Part::Checkpoint, None, detail))
            }
            _ => Ok(()),
        };
        at_checkpoint(&head)?;
        for record in view.records(before + 1, self.key) {
            if self.up_to.is_some_and(|last| head.seq() >= last.max(signed)) {
                break;
            }
            let record = record.map_err(|error| classify(view, head.seq() + 1, error))?;
            extend(&mut head, &record, view)?;
            at_checkpoint(&head)?;
        }

        let expected = signed.max(self.up_to.unwrap_or(0));
        if head.seq() < expected {
            let detail = format!("the log ends at record {}, and had {expected}", head.seq());
            return Err(DamageKind::CutShort.at(head.seq() + 1, detail));
        }
        let checkpoint = checkpoint.ok_or_else(|| match self.note {
            None => DamageKind::Missing.of(Part::Checkpoint, None, "the file is not there"),
            Some(_) => DamageKind::Changed.of(Part::Checkpoint, None, "this log did not sign it"),
        })?;
        Ok(Some(Verified { head, checkpoint, verifier_key }))
    }
}

fn extend(head: &mut Head, record: &Record, view: &View) -> Result<(), LogError> {
    if record.log != head.log {
        return Err(DamageKind::Changed.at(record.seq, "it belongs to another log"));
    }
    head.mac = record.mac;
    let mut completed = Vec::new();
    head.tree.push(tree::leaf(record.bytes()), |node, hash| completed.push((node, hash)));
    for (node, hash) in completed {
        if view.node(node)? != hash {
            let (first, detail) =
                ((node.index << node.level) + 1, "a node differs from its records");
            return Err(DamageKind::Changed.of(Part::Tree, Some(first), detail));
        }
    }
    Ok(())
}

/// The last record that cannot still be in journals of this length.
fn before_recent(view: &View, mut journal_bytes: u64) -> Result<Seq, LogError> {
    for stored in view.stored(1).rev() {
        let (seq, value) = stored?;
        let Some(left) = journal_bytes.checked_sub(value.len() as u64) else { return Ok(seq) };
        journal_bytes = left;
    }
    Ok(0)
}

/// Settles what the record at `seq` cannot tell by itself.
fn classify(view: &View, seq: Seq, error: LogError) -> LogError {
    let is_it = |(_, value): (Seq, fjall::Slice)| {
        split(&value).and_then(|(_, bytes)| Header::of(bytes)).is_some_and(|it| it.seq == seq)
    };
    match error {
        LogError::Damaged(Damage { kind: DamageKind::Reordered, detail, .. })
            if !view.stored(seq).map_while(Result::ok).any(is_it) =>
        {
            DamageKind::Missing.at(seq, detail)
        }
        LogError::Store(detail) => DamageKind::Changed.at(seq, detail),
        error => error,
    }
}
