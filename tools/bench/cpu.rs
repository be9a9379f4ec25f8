//! The processor time that a server uses, as Linux counts it in `/proc`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result};

/// `/proc` counts in hundredths of a second, whatever the kernel's own tick is.
const TICK_MICROS: f64 = 10_000.0;

/// The name of a process or thread, and its time in user and kernel mode together.
struct Stat {
    name: String,
    ticks: u64,
}

impl Stat {
    fn parse(line: &str) -> Result<Self> {
        // A name may hold spaces and brackets.
        let (_id, rest) = line.split_once('(').context("a stat line has no name")?;
        let (name, rest) = rest.rsplit_once(')').context("a stat line has no name")?;
        let mut times = rest.split_whitespace().skip(11);
        let user: u64 = times.next().context("a stat line has no user time")?.parse()?;
        let kernel: u64 = times.next().context("a stat line has no kernel time")?.parse()?;
        Ok(Self { name: name.into(), ticks: user + kernel })
    }
}

/// What a process has used since it started.
pub(crate) struct Reading {
    /// This includes the threads that have ended.
    ticks: u64,
    threads_by_id: BTreeMap<OsString, Stat>,
}

impl Reading {
    pub(crate) fn of(pid: u32) -> Result<Self> {
        let process = Stat::parse(&fs::read_to_string(format!("/proc/{pid}/stat"))?)?;
        let mut threads_by_id = BTreeMap::new();
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?;
            // A thread may end between being listed and being read.
            if let Ok(line) = fs::read_to_string(thread.path().join("stat")) {
                threads_by_id.insert(thread.file_name(), Stat::parse(&line)?);
            }
        }
        Ok(Self { ticks: process.ticks, threads_by_id })
    }
}

/// What a process has used for the calls of its measured rounds.
#[derive(Default)]
pub(crate) struct CpuUse {
    calls: usize,
    ticks: u64,
    ticks_by_thread_name: BTreeMap<String, u64>,
}

impl CpuUse {
    pub(crate) fn add_round(&mut self, before: &Reading, after: Reading, calls: usize) {
        self.calls += calls;
        self.ticks += after.ticks - before.ticks;
        for (id, thread) in after.threads_by_id {
            let earlier = before.threads_by_id.get(&id).map_or(0, |earlier| earlier.ticks);
            let sum = self.ticks_by_thread_name.entry(thread.name).or_default();
            *sum += thread.ticks.saturating_sub(earlier);
        }
    }

    /// Gives the microseconds of one call, and then the part of each name of thread.
    pub(crate) fn describe(&self) -> String {
        let micros_per_call = |ticks: u64| ticks as f64 * TICK_MICROS / self.calls as f64;
        let mut threads = Vec::new();
        for (name, &ticks) in &self.ticks_by_thread_name {
            let micros = micros_per_call(ticks);
            if micros >= 0.1 {
                threads.push(format!("{name} {micros:.1}"));
            }
        }
        format!("{:.1} µs of CPU a call ({})", micros_per_call(self.ticks), threads.join(", "))
    }
}
