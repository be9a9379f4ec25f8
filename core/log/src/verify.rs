//! Checks a stored log's chain, tree and checkpoint, and names the first thing that is wrong.

use std::num::NonZero;
use std::ops::Range;
use std::thread;

use talon_domain::{LogId, Seq};

use crate::chain::{Announced, Follower};
use crate::record::{Header, split};
use crate::tree::Frontier;
use crate::{
    Checkpoint, Damage, DamageKind, Head, LogError, Part, PrivateCopy, Record, SigningKey,
    VerifierKey, VerifierKeyIn, View,
};

/// Fewer are not worth a thread.
const RECORDS_PER_THREAD_MIN: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Whole,
    /// Whatever the journals can hold, where fjall may drop records without a word, and all after
    /// the checkpoint. The time that this takes does not grow with the log.
    Recent,
}

#[derive(Clone, Copy)]
pub struct Verification<'a> {
    pub key: &'a SigningKey,
    /// The checkpoint file, read before the store was copied.
    pub note: Option<&'a str>,
    /// An earlier checkpoint that was kept elsewhere.
    pub kept: Option<&'a str>,
    pub verifier_key_in: VerifierKeyIn,
    pub depth: Depth,
    /// The durable head of a running server. A copy may catch later records half written.
    pub up_to: Option<Seq>,
}

#[derive(Debug, Clone)]
pub struct Verified {
    pub head: Head,
    pub checkpoint: Checkpoint,
    pub verifier_key: VerifierKey,
}

impl Verification<'_> {
    /// `None` if no record has ever been written. The view keeps the copy open.
    pub fn of(&self, copy: &PrivateCopy) -> Result<Option<(Verified, View)>, LogError> {
        let check = |view: View| Ok(self.check(&view, copy.journal_bytes())?.map(|it| (it, view)));
        let error = match copy.open() {
            Ok(store) => return check(store.view()),
            Err(error) if error.is_about_stored_bytes() => error,
            Err(error) => return Err(error),
        };
        let Some(store) = copy.open_undamaged_part()? else {
            return Err(DamageKind::Changed.of(Part::Chain, None, error.to_string()));
        };
        match check(store.view()) {
            Ok(Some(verified)) if self.up_to.is_some() => Ok(Some(verified)),
            Ok(_) | Err(LogError::Damaged(Damage { kind: DamageKind::CutShort, .. })) => {
                let detail = "the journal fails its checksum here, or just before";
                Err(DamageKind::Changed.at(store.view().last_seq()? + 1, detail))
            }
            Err(earlier) => Err(earlier),
        }
    }

    pub(crate) fn check(
        &self,
        view: &View,
        journal_bytes: u64,
    ) -> Result<Option<Verified>, LogError> {
        let (stored, claimed) = (view.last_seq()?, self.note.and_then(Checkpoint::unverified));
        if stored == 0 {
            return match (self.note, claimed) {
                (None, _) | (_, Some(Checkpoint { size: 0, .. })) => Ok(None),
                _ => Err(DamageKind::CutShort.at(1, "there is a checkpoint, and no record")),
            };
        }
        let claimed = claimed.map_or(0, |it| it.size);
        let last = self.up_to.map_or(stored, |it| it.max(claimed).clamp(1, stored));
        let first = match self.depth {
            Depth::Whole => 1,
            Depth::Recent => before_recent(view, journal_bytes)?.min(claimed).min(last - 1) + 1,
        };
        let (mut announced, head) = self.follow_all(view, first..last.saturating_add(1))?;
        if first > 1 {
            let opening = self.record(view, opening_of(view, first - 1)?)?;
            announced
                .0
                .splice(..0, (self.verifier_key_in)(opening.event()).map(|key| (opening.seq, key)));
        }

        let signed = self.note.and_then(|note| announced.open(note)).map_or(0, |it| it.size);
        let expected = signed.max(self.up_to.unwrap_or(0));
        if last < expected {
            let detail = format!("the log ends at record {last}, and had {expected}");
            return Err(DamageKind::CutShort.at(last + 1, detail));
        }
        let root_at = |size| {
            (size <= last)
                .then(|| Frontier::at(size, |it| view.node(it)).map(|it| it.root()))
                .transpose()
        };
        let absent = || DamageKind::Missing.of(Part::Checkpoint, None, "the file is not there");
        let checkpoint = announced.check(self.note.ok_or_else(absent)?, root_at(signed)?)?;
        if let Some(kept) = self.kept {
            announced.check_kept(
                kept,
                root_at(Checkpoint::unverified(kept).map_or(0, |it| it.size))?,
                last,
            )?;
        }
        Ok(announced.newest().map(|verifier_key| Verified { head, checkpoint, verifier_key }))
    }

    /// Each part starts from the stored tree and the stored MAC, which the part before it checks.
    fn follow_all(&self, view: &View, records: Range<Seq>) -> Result<(Announced, Head), LogError> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get) as u64;
        let each = (records.end - records.start).div_ceil(cores).max(RECORDS_PER_THREAD_MIN);
        let parts = records
            .clone()
            .step_by(each as usize)
            .map(|it| it..records.end.min(it.saturating_add(each)));
        let followed: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> =
                parts.map(|part| scope.spawn(move || self.follow(view, part))).collect();
            threads.into_iter().map(|thread| thread.join()).collect()
        });
        let (mut all, mut head) = (Announced::default(), Head::empty(LogId([0; 16])));
        for part in followed {
            let unreadable =
                |_| DamageKind::Changed.of(Part::Chain, None, "its files cannot be read");
            let part = part.map_err(unreadable)??;
            all.0.extend(part.announced.0);
            head = part.head;
        }
        Ok((all, head))
    }

    fn record(&self, view: &View, seq: Seq) -> Result<Record, LogError> {
        view.record(seq, self.key).map_err(|error| classify(view, seq, error))
    }

    fn follow(&self, view: &View, part: Range<Seq>) -> Result<Follower, LogError> {
        let before = part.start - 1;
        let Record { log, key_version, .. } = self.record(view, before.max(1))?;
        let head =
            Head { log, mac: view.mac(before)?, tree: Frontier::at(before, |it| view.node(it))? };
        let (announced, verifier_key_in) = (Announced::default(), self.verifier_key_in);
        let (mut follower, mut completed) =
            (Follower { head, key_version, announced, verifier_key_in }, Vec::new());
        for (seq, record) in part.clone().zip(view.records(part.start, self.key)) {
            let record = record.map_err(|error| classify(view, seq, error))?;
            follower.push(&record, |node, hash| completed.push((node, hash)))?;
            for (node, hash) in completed.drain(..) {
                if view.node(node)? != hash {
                    let (first, detail) =
                        ((node.index << node.level) + 1, "a node differs from its records");
                    return Err(DamageKind::Changed.of(Part::Tree, Some(first), detail));
                }
            }
        }
        Ok(follower)
    }
}

/// The first record of the log that this one belongs to. A successor follows its predecessor.
fn opening_of(view: &View, seq: Seq) -> Result<Seq, LogError> {
    let (log, mut other, mut same) = (view.log_of(seq)?, 0, seq);
    while same - other > 1 {
        let middle = other.midpoint(same);
        *(if view.log_of(middle)? == log { &mut same } else { &mut other }) = middle;
    }
    Ok(same)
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
        LogError::Damaged(damage) if damage.kind == DamageKind::Reordered => {
            for stored in view.stored(seq) {
                match stored.map(is_it) {
                    Ok(true) => return LogError::Damaged(damage),
                    Ok(false) => {}
                    Err(unreadable) if unreadable.is_about_stored_bytes() => break,
                    Err(other) => return other,
                }
            }
            DamageKind::Missing.at(seq, damage.detail)
        }
        LogError::Store(detail) => DamageKind::Changed.at(seq, detail),
        error => error,
    }
}
