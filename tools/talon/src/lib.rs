//! The command line of both programs. It is no interface for other crates.

#![doc(hidden)]

mod checks;
mod client;
mod commands;
mod context;
mod files;
mod logins;
mod output;
mod signals;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, Command, ReplayCli};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The argument with which a server starts this program again, to have one PDF read.
const READ_PDF: &str = "internal-read-pdf";

/// Runs `talon` with this process's arguments.
pub fn main() -> ExitCode {
    // The reader limits its own memory and files, so it must start before any other thread does.
    if std::env::args_os().nth(1).is_some_and(|first| first == READ_PDF) {
        return talon_pdf::serve_one();
    }
    let Cli { command, options } = Cli::parse();
    run(command, options)
}

/// Runs `talon-replay` with this process's arguments.
pub fn replay_main() -> ExitCode {
    let ReplayCli { replay, options } = ReplayCli::parse();
    run(Command::Replay(replay), options)
}

#[tokio::main]
async fn run(command: Command, options: context::Options) -> ExitCode {
    let Err(error) = command.run(&context::Context::new(options)).await else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` closes the pipe once it has enough, which is no failure.
    if let Some(output::Closed(cause)) = error.downcast_ref()
        && cause.kind() == ErrorKind::BrokenPipe
    {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
