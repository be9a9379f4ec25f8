//! A person at a terminal, for commands that ask a question only there.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use anyhow::Result;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::Output;

/// Runs the command with a pseudo-terminal as its standard input. The command reads `typed` there,
/// as if a person had entered it.
pub fn run_at_terminal(command: &mut Command, typed: &str) -> Result<Output> {
    let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&controller)?;
    pty::unlockpt(&controller)?;
    let path = pty::ptsname(&controller, Vec::new())?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(path, flags, Mode::empty())?;

    // The terminal hangs up when this file is closed, so it must outlive the command.
    let mut keyboard = File::from(controller);
    keyboard.write_all(typed.as_bytes())?;
    Output::of(command.stdin(terminal))
}
