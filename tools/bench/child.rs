//! Servers and tools that run in processes of their own.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use talon_standins::Output;
use tokio::net::TcpStream;

const START_POLL: Duration = Duration::from_millis(50);

/// A child process, which is asked to end when this is dropped.
pub(crate) struct Running {
    child: Child,
}

impl Running {
    /// Starts this program again, as the server that `arguments` name. Also returns the address
    /// that the server prints.
    pub(crate) fn again(arguments: &[&str]) -> Result<(Self, String)> {
        let mut command = Command::new(std::env::current_exe()?);
        let child = command.args(arguments).stdout(Stdio::piped()).spawn()?;
        let mut running = Self { child };
        let stdout = running.child.stdout.take().context("no pipe")?;
        let address =
            BufReader::new(stdout).lines().next().context("the server did not start")??;
        Ok((running, address))
    }

    /// Starts a server from the PATH, and returns once it accepts connections at `address`.
    pub(crate) async fn listening(command: &mut Command, address: SocketAddr) -> Result<Self> {
        let child = command.spawn().with_context(|| cannot_start(command))?;
        let mut running = Self { child };
        while TcpStream::connect(address).await.is_err() {
            if let Some(status) = running.child.try_wait()? {
                bail!("`{}` ended with {status}", command.get_program().display());
            }
            tokio::time::sleep(START_POLL).await;
        }
        Ok(running)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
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

/// Runs a tool from the PATH, which must succeed, and returns its standard output.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = Output::of(command).with_context(|| cannot_start(command))?;
    let Output { success, stdout, stderr } = output;
    ensure!(success, "`{}` failed: {stdout}{stderr}", command.get_program().display());
    Ok(stdout)
}

fn cannot_start(command: &Command) -> String {
    format!(
        "cannot start `{}`; install it, and put it on the PATH",
        command.get_program().display()
    )
}

/// Returns an address on loopback that nothing listens at, for a server that cannot choose its own.
pub(crate) fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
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

/// Raises this process's limit on open files, since some parts open thousands of connections.
pub(crate) fn allow_all_descriptors() -> Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?)
}
