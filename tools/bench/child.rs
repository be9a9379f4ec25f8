//! Servers that run in processes of their own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

/// A child process, which is asked to end when this is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
}

impl Running {
    /// Starts this program again, as the server that `argument` names. Also returns the address
    /// that the server prints.
    pub(crate) fn again(argument: &str, dir: &Path) -> Result<(Self, String)> {
        let mut command = Command::new(std::env::current_exe()?);
        let child = command.arg(argument).current_dir(dir).stdout(Stdio::piped()).spawn()?;
        let mut running = Self { child };
        let stdout = running.child.stdout.take().context("no pipe")?;
        let address =
            BufReader::new(stdout).lines().next().context("the server did not start")??;
        Ok((running, address))
    }
}

impl Drop for Running {
    /// Sends `TERM`, because `KILL` would leave nginx's workers behind.
    fn drop(&mut self) {
        // Either call fails only if the process is gone already.
        kill_process(Pid::from_child(&self.child), Signal::TERM).ok();
        self.child.wait().ok();
    }
}

pub(crate) fn resident_megabytes(pid: u32) -> Result<f64> {
    status_megabytes(pid, "VmRSS:")
}

/// Returns the most memory that the process has had resident since it started.
pub(crate) fn peak_megabytes(pid: u32) -> Result<f64> {
    status_megabytes(pid, "VmHWM:")
}

fn status_megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let line = line.with_context(|| format!("the process's status has no {field}"))?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// Raises this process's limit on open files, for a part that opens thousands of connections.
pub(crate) fn allow_all_descriptors() -> Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?)
}
