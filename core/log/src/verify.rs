//! Checks a stored log's chain, tree and checkpoint, and names the first thing that is wrong.

use std::num::NonZero;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use talon_domain::ids::Seq;

use crate::chain::{AnnouncedKeys, ChainChecker};
use crate::record::{Header, split_stored};
use crate::{
    Checkpoint, Damage, DamageKind, Hash, Head, LogError, Part, PrivateCopy, Record, SigningKey,
    Verified, VerifierKeyIn, View,
};

/// Fewer records are not worth a thread.
const RECORDS_PER_THREAD_MIN: u64 = 4096;

/// How much of a log is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Checks every record.
    Whole,
    /// Checks whatever the journals can hold, where fjall may drop records without a word, and all
    /// after the checkpoint. The time that this takes does not grow with the log.
    Recent,
}

/// What a stored log is checked against. Run it with [`of`](Self::of).
#[derive(Clone, Copy)]
pub struct Verification<'a> {
    /// Every key that has signed a record of the log.
    pub key: &'a SigningKey,
    /// The checkpoint file, read before the store was copied.
    pub note: Option<&'a str>,
    /// An earlier checkpoint that was kept elsewhere.
    pub kept: Option<&'a str>,
    /// Finds the keys that the records announce, which must have signed the checkpoints.
    pub verifier_key_in: VerifierKeyIn,
    /// How many of the records to check.
    pub depth: Depth,
    /// The durable head of a running server. A copy may catch later records half written.
    pub up_to: Option<Seq>,
}

/// What a range of records leads to, once each of them has been checked.
struct CheckedChain {
    head: Head,
    announced: AnnouncedKeys,
}

impl Verification<'_> {
    /// Checks a copy of a store, and gives a view that keeps the copy open. It gives `None` if no
    /// record has ever been written, and [`LogError::Damaged`] for the first thing that is wrong.
    pub fn of(&self, copy: &PrivateCopy) -> Result<Option<(Verified, View)>, LogError> {
        match copy.open() {
            Ok(store) => {
                let view = store.view();
                let verified = self.check(&view, copy.journal_bytes())?;
                Ok(verified.map(|verified| (verified, view)))
            }
            Err(error) if error.is_about_stored_bytes() => self.of_unopenable(copy, &error),
            Err(error) => Err(error),
        }
    }

    /// Finds the record at which a store that does not open goes wrong.
    fn of_unopenable(
        &self,
        copy: &PrivateCopy,
        why: &LogError,
    ) -> Result<Option<(Verified, View)>, LogError> {
        let Some(store) = copy.open_undamaged_part()? else {
            return Err(DamageKind::Changed.of(Part::Chain, None, why.to_string()));
        };
        let view = store.view();
        match self.check(&view, copy.journal_bytes()) {
            // The copy caught a running server in the middle of a write, past its durable head.
            Ok(Some(verified)) if self.up_to.is_some() => Ok(Some((verified, view))),
            Ok(_) | Err(LogError::Damaged(Damage { kind: DamageKind::CutShort, .. })) => {
                let detail = "the journal fails its checksum here, or just before";
                Err(DamageKind::Changed.at(view.last_seq()? + 1, detail))
            }
            Err(earlier_damage) => Err(earlier_damage),
        }
    }

    pub(crate) fn check(
        &self,
        view: &View,
        journal_bytes: u64,
    ) -> Result<Option<Verified>, LogError> {
        if view.last_seq()? == 0 {
            self.check_never_written()?;
            return Ok(None);
        }
        let records = self.records_to_check(view, journal_bytes)?;
        let CheckedChain { head, announced } = self.check_chain(view, records.clone())?;
        let checkpoint = self.check_checkpoints(view, &announced, records.end - 1)?;
        Ok(announced.newest().map(|verifier_key| Verified { head, checkpoint, verifier_key }))
    }

    /// A store with no record may have only the checkpoint that comes before the first.
    fn check_never_written(&self) -> Result<(), LogError> {
        let Some(note) = self.note else { return Ok(()) };
        match Checkpoint::unverified(note) {
            Some(Checkpoint { size: 0, .. }) => Ok(()),
            _ => Err(DamageKind::CutShort.at(1, "there is a checkpoint, and no record")),
        }
    }

    fn records_to_check(&self, view: &View, journal_bytes: u64) -> Result<Range<Seq>, LogError> {
        let stored = view.last_seq()?;
        let claimed = self.note.map_or(0, Checkpoint::claimed_size);
        let last = match self.up_to {
            Some(durable) => durable.max(claimed).clamp(1, stored),
            None => stored,
        };
        let skipped = match self.depth {
            Depth::Whole => 0,
            Depth::Recent => last_before_journals(view, journal_bytes)?.min(claimed).min(last - 1),
        };
        Ok(skipped + 1..last.saturating_add(1))
    }

    /// Checks the records in slices, on several threads. Each slice starts from the stored tree and
    /// the stored MAC, which the slice before it checks.
    fn check_chain(&self, view: &View, records: Range<Seq>) -> Result<CheckedChain, LogError> {
        let results: Vec<_> = thread::scope(|scope| {
            let mut threads = Vec::new();
            for slice in slices_of(&records) {
                threads.push(scope.spawn(move || self.check_slice(view, slice)));
            }
            threads.into_iter().map(|thread| thread.join()).collect()
        });
        let mut slices = Vec::new();
        for result in results {
            // Damaged files can make fjall panic.
            let Ok(slice) = result else {
                return Err(DamageKind::Changed.of(Part::Chain, None, "its files cannot be read"));
            };
            slices.push(slice?);
        }

        let announced = self.key_of_log_before(view, records.start)?;
        let mut chain = CheckedChain { head: Head::of_unknown_log(), announced };
        for slice in slices {
            chain.announced.append(slice.announced);
            chain.head = slice.head;
        }
        Ok(chain)
    }

    /// Stands in for the records that are skipped, with the key that their last log began with.
    fn key_of_log_before(&self, view: &View, first: Seq) -> Result<AnnouncedKeys, LogError> {
        let mut announced = AnnouncedKeys::default();
        if first > 1 {
            let opening = self.record(view, first_of_same_log(view, first - 1)?)?;
            if let Some(key) = (self.verifier_key_in)(opening.event()) {
                announced.push(opening.seq, key);
            }
        }
        Ok(announced)
    }

    fn check_slice(&self, view: &View, slice: Range<Seq>) -> Result<CheckedChain, LogError> {
        let before = slice.start - 1;
        let Record { log, key_version, .. } = self.record(view, before.max(1))?;
        let head = Head { log, mac: view.mac(before)?, tree: view.tree_at(before)? };
        let mut checker = ChainChecker::after(head, key_version, self.verifier_key_in);
        let mut completed = Vec::new();
        for (seq, record) in slice.clone().zip(view.records(slice.start, self.key)) {
            let record = record.map_err(|error| refine(view, seq, error))?;
            checker.push(&record, |subtree, hash| completed.push((subtree, hash)))?;
            for (subtree, hash) in completed.drain(..) {
                if view.subtree_hash(subtree)? != hash {
                    let first = Some(subtree.first_record());
                    let detail = "a node differs from its records";
                    return Err(DamageKind::Changed.of(Part::Tree, first, detail));
                }
            }
        }
        Ok(CheckedChain { head: checker.head, announced: checker.announced })
    }

    /// Holds the records up to `last` to the log's own checkpoint, and to the one that was kept.
    fn check_checkpoints(
        &self,
        view: &View,
        announced: &AnnouncedKeys,
        last: Seq,
    ) -> Result<Checkpoint, LogError> {
        // Only an authentic checkpoint can show that records are gone.
        let authentic = self.note.and_then(|note| announced.open(note));
        let signed = authentic.map_or(0, |checkpoint| checkpoint.size);
        let expected = signed.max(self.up_to.unwrap_or(0));
        if last < expected {
            let detail = format!("the log ends at record {last}, and had {expected}");
            return Err(DamageKind::CutShort.at(last + 1, detail));
        }
        let Some(note) = self.note else {
            return Err(DamageKind::Missing.of(Part::Checkpoint, None, "the file is not there"));
        };
        let checkpoint = announced.check(note, root_at(view, signed, last)?)?;
        if let Some(kept) = self.kept {
            let root = root_at(view, Checkpoint::claimed_size(kept), last)?;
            announced.check_kept(kept, root, last)?;
        }
        Ok(checkpoint)
    }

    fn record(&self, view: &View, seq: Seq) -> Result<Record, LogError> {
        view.record(seq, self.key).map_err(|error| refine(view, seq, error))
    }
}

impl View {
    /// Checks some records of an open store, with the nodes of the tree that they complete. The first is
    /// held to the stored MAC of the one before, so ranges that adjoin check the whole chain.
    pub fn verify_records(
        &self,
        records: Range<Seq>,
        key: &SigningKey,
        verifier_key_in: VerifierKeyIn,
    ) -> Result<(), LogError> {
        let first = records.start;
        let depth = Depth::Whole;
        let terms =
            Verification { key, note: None, kept: None, verifier_key_in, depth, up_to: None };
        // Damaged files can make fjall panic.
        match panic::catch_unwind(AssertUnwindSafe(|| terms.check_slice(self, records))) {
            Ok(Err(LogError::Store(detail))) => Err(DamageKind::Changed.at(first, detail)),
            Ok(checked) => checked.map(drop),
            Err(_) => Err(DamageKind::Changed.at(first, "the files near it cannot be read")),
        }
    }
}

/// Divides the records among the machine's cores.
fn slices_of(records: &Range<Seq>) -> impl Iterator<Item = Range<Seq>> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get) as u64;
    let length = (records.end - records.start).div_ceil(cores).max(RECORDS_PER_THREAD_MIN);
    let starts = records.clone().step_by(length as usize);
    starts.map(move |start| start..records.end.min(start.saturating_add(length)))
}

/// The root over the first `size` records, or `None` if the log ends before that, at `last`.
fn root_at(view: &View, size: u64, last: Seq) -> Result<Option<Hash>, LogError> {
    if size > last {
        return Ok(None);
    }
    Ok(Some(view.tree_at(size)?.root()))
}

/// Finds the first record of the log that `seq` belongs to. A successor follows its predecessor in
/// one chain, so a binary search does.
fn first_of_same_log(view: &View, seq: Seq) -> Result<Seq, LogError> {
    let log = view.log_of(seq)?;
    let mut of_another_log = 0;
    let mut of_same_log = seq;
    while of_same_log - of_another_log > 1 {
        let middle = of_another_log.midpoint(of_same_log);
        if view.log_of(middle)? == log {
            of_same_log = middle;
        } else {
            of_another_log = middle;
        }
    }
    Ok(of_same_log)
}

/// Finds the last record that cannot still be in journals of this length, or 0 if all can.
fn last_before_journals(view: &View, journal_bytes: u64) -> Result<Seq, LogError> {
    let mut record_bytes = 0;
    for stored in view.stored_from(1).rev() {
        let stored = stored?;
        record_bytes += stored.value.len() as u64;
        if record_bytes > journal_bytes {
            return Ok(stored.filed_under);
        }
    }
    Ok(0)
}

/// Makes an error more exact than the record at `seq` could by itself.
fn refine(view: &View, seq: Seq, error: LogError) -> LogError {
    match error {
        LogError::Damaged(damage) if damage.kind == DamageKind::Reordered => {
            match is_stored_later(view, seq) {
                Ok(true) => LogError::Damaged(damage),
                Ok(false) => DamageKind::Missing.at(seq, damage.detail),
                Err(other) => other,
            }
        }
        LogError::Store(detail) => DamageKind::Changed.at(seq, detail),
        error => error,
    }
}

/// Whether a record that is not in its place is in a later one, as far as the store can be read.
fn is_stored_later(view: &View, seq: Seq) -> Result<bool, LogError> {
    for stored in view.stored_from(seq) {
        let stored = match stored {
            Ok(stored) => stored,
            Err(unreadable) if unreadable.is_about_stored_bytes() => break,
            Err(other) => return Err(other),
        };
        let header = split_stored(&stored.value).and_then(|(_mac, bytes)| Header::decode(bytes));
        if header.is_some_and(|header| header.seq == seq) {
            return Ok(true);
        }
    }
    Ok(false)
}
