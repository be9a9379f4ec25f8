//! Reads a history up to the moment that `--until` names, for every replay command.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_projections::{Cut, Until};
use talon_runtime::{Fault, History, now};

use crate::files;
use crate::output::{note, say, time};

/// An opened history, with the flags that every replay command shares.
pub(super) struct Reading {
    pub(super) history: History,
    pub(super) until: Option<Until>,
    pub(super) json: bool,
}

/// After `--until`, so many records are held back in case a wrong clock has dated them.
const HELD_RECORDS_MAX: usize = 20_000;

impl Reading {
    /// Hands each entry up to `--until` to `take`, and returns the time of the last one.
    pub(super) fn read(
        &mut self,
        mut take: impl FnMut(&Entry) -> Result<(), Fault>,
    ) -> Result<Timestamp> {
        let records = self.history.records();
        let mut last_seq: Seq = 0;
        let mut last_time = Timestamp::default();
        let mut take_and_note = |entry: &Entry| {
            last_seq = entry.seq;
            last_time = entry.time;
            take(entry)
        };
        let warning = match self.until {
            Some(Until::Time(until)) => self.read_until_time(until, &mut take_and_note)?,
            Some(Until::Record(seq)) => {
                ensure!(
                    seq <= records,
                    "the log has {records} records, so there is no record {seq}"
                );
                self.read_through(seq, &mut take_and_note)?;
                None
            }
            None => {
                self.read_through(records, &mut take_and_note)?;
                None
            }
        };
        if let Some(warning) = warning {
            note(format_args!("warning: {warning}"));
        }
        ensure!(last_seq > 0, "the log had not begun by then");
        if !self.json {
            say(format_args!(
                "Bytes: intact. Read {} of {records} records, up to {}.\n",
                last_seq,
                time(last_time)
            ))?;
        }
        Ok(last_time)
    }

    fn read_through(
        &mut self,
        last: Seq,
        mut take: impl FnMut(&Entry) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let bar = files::progress("{bar:40} {human_pos} of {human_len} records", last);
        self.history.read(|entry| {
            if entry.seq > last {
                return Ok(ControlFlow::Break(()));
            }
            if entry.seq.is_multiple_of(1024) {
                bar.set_position(entry.seq);
            }
            take(entry).map(ControlFlow::Continue)
        })?;
        Ok(())
    }

    /// Any record may be dated by that time, so this reads them all. It gives a warning if some are misdated.
    fn read_until_time(
        &mut self,
        until: Timestamp,
        mut take: impl FnMut(&Entry) -> Result<(), Fault>,
    ) -> Result<Option<String>, Fault> {
        let mut cut = Cut::new(until, now());
        let mut held: Vec<Entry> = Vec::new();
        self.read_through(self.history.records(), |entry| {
            if held.len() == HELD_RECORDS_MAX {
                cut.note(entry);
            } else if cut.moves_to(entry) {
                for earlier in held.drain(..) {
                    take(&earlier)?;
                }
                take(entry)?;
            } else {
                held.push(entry.clone());
            }
            Ok(())
        })?;
        Ok(cut.warning())
    }
}
