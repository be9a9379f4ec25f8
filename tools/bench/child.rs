//! Servers that run in processes of their own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

pub(crate) struct Running(pub(crate) Child);

impl Running {
    /// This program again, as the server that `argument` names. Also gives its address.
    pub(crate) fn again(argument: &str, dir: &Path) -> Result<(Self, String)> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child =
            Self(command.arg(argument).current_dir(dir).stdout(Stdio::piped()).spawn()?);
        let line = BufReader::new(child.0.stdout.take().context("no pipe")?).lines().next();
        Ok((child, line.context("the server did not start")??))
    }
}

impl Drop for Running {
    /// Not `kill`, which would leave nginx's workers behind.
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).ok();
        self.0.wait().ok();
    }
}

pub(crate) fn resident_megabytes(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
