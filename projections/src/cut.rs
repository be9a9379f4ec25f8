//! Finds where a log stood at some time, although a wrong clock may have dated some of its records.
//!
//! The log at a moment is all records up to one of them. If the times do not rise, no such cut has only earlier
//! times before it and only later ones after it. This takes the cut with the fewest records on the wrong side.

use talon_domain::clock::JUMP_MIN;
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;

use crate::text::counted;

/// Some records that are dated on the wrong side of a cut.
#[derive(Clone, Copy, Default)]
struct Misdated {
    count: u64,
    first: Option<(Seq, Timestamp)>,
}

impl Misdated {
    fn of(entry: &Entry) -> Self {
        Self { count: 1, first: Some((entry.seq, entry.time)) }
    }

    fn add(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.or(later.first);
    }

    fn in_words(self, what_they_are: &str) -> Option<String> {
        let (seq, time) = self.first?;
        let records = counted(self.count, "record");
        let time = jiff::Timestamp::from(time);
        Some(format!("{what_they_are}: {records}, from record {seq} at {time:.0}"))
    }
}

/// Is shown records in the order of the log, and says which of them were written by some time.
pub struct Cut {
    until: Timestamp,
    present: Timestamp,
    /// The last record before the cut so far, or 0 if there is none.
    last: Seq,
    late_before_the_cut: Misdated,
    /// These three describe the records after the cut.
    early: Misdated,
    late: Misdated,
    in_the_future: Misdated,
}

impl Cut {
    /// `present` is the time now. A record that is dated after that is certainly misdated.
    pub fn new(until: Timestamp, present: Timestamp) -> Self {
        let none = Misdated::default();
        let present = present + JUMP_MIN;
        Self {
            until,
            present,
            last: 0,
            late_before_the_cut: none,
            early: none,
            late: none,
            in_the_future: none,
        }
    }

    /// Takes the next record, and says whether the cut has moved to it. All records before it then count too.
    pub fn moves_to(&mut self, entry: &Entry) -> bool {
        self.note(entry);
        if entry.time > self.until || self.early.count < self.late.count {
            return false;
        }
        self.last = entry.seq;
        self.early = Misdated::default();
        self.late_before_the_cut.add(std::mem::take(&mut self.in_the_future));
        self.late_before_the_cut.add(std::mem::take(&mut self.late));
        true
    }

    /// Takes the next record and leaves the cut where it is, for a caller that can no longer go back.
    pub fn note(&mut self, entry: &Entry) {
        let side = match entry.time {
            time if time <= self.until => &mut self.early,
            time if time <= self.present => &mut self.late,
            _ => &mut self.in_the_future,
        };
        side.add(Misdated::of(entry));
    }

    /// The last record that counts, or 0 if none does.
    pub fn last(&self) -> Seq {
        self.last
    }

    /// Says which records are dated on the wrong side of the cut, if any are.
    pub fn warning(&self) -> Option<String> {
        let parts = [
            self.late_before_the_cut.in_words("Counted, though dated after that time"),
            self.early.in_words("Left out, though dated by that time"),
            self.in_the_future.in_words("Left out, and dated in the future"),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.is_empty() {
            return None;
        }
        Some(format!(
            "The clock was wrong for some records, so this is as of record {}. {}. A record's number in place of the time is exact.",
            self.last,
            parts.join(". ")
        ))
    }
}
