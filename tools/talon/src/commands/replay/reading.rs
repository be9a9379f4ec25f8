//! Reads a history up to the moment that `--until` names, for every replay command.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_projections::Until;
use talon_runtime::{Fault, History};

use crate::files;
use crate::output::{say, time};

/// An opened history, with the flags that every replay command shares.
pub(super) struct Reading {
    pub(super) history: History,
    pub(super) until: Option<Until>,
    pub(super) json: bool,
}

impl Reading {
    /// Hands each entry up to `--until` to `take`, and returns the time of the last one.
    pub(super) fn read(
        &mut self,
        mut take: impl FnMut(&Entry) -> Result<(), Fault>,
    ) -> Result<Timestamp> {
        let records = self.history.records();
        let mut last_seq: Seq = 0;
        let mut last_time = Timestamp::default();
        if let Some(Until::Record(seq)) = self.until {
            ensure!(seq <= records, "the log has {records} records, so there is no record {seq}");
        }
        let bar = files::progress("{bar:40} {human_pos} of {human_len} records", records);
        self.history.read(|entry| {
            if self.until.is_some_and(|until| !until.includes(entry)) {
                return Ok(ControlFlow::Break(()));
            }
            last_seq = entry.seq;
            last_time = entry.time;
            if entry.seq.is_multiple_of(1024) {
                bar.set_position(entry.seq);
            }
            take(entry).map(ControlFlow::Continue)
        })?;
        drop(bar);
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
}
