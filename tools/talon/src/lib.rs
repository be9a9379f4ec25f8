//! The command line of both programs. It is no interface for other crates.

#![doc(hidden)]

mod checks;
mod client;
mod commands;
mod context;
mod files;
mod output;

use std::io::ErrorKind;
use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A control plane for AI agents: it decides what may reach a model provider, and proves it.
#[derive(Parser)]
#[command(name = "talon", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    options: context::Options,
}

/// Reads a Talon log: any moment in its past, its verdicts derived again, or a draft policy tried on it.
#[derive(Parser)]
#[command(name = "talon-replay", version)]
struct ReplayCli {
    #[command(flatten)]
    replay: commands::Replay,
    #[command(flatten)]
    options: context::Options,
}

/// Runs `talon` with this process's arguments.
pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    run(command, options)
}

/// Runs `talon-replay` with this process's arguments.
pub fn replay_main() -> ExitCode {
    let ReplayCli { replay, options } = ReplayCli::parse();
    run(commands::Command::Replay(replay), options)
}

#[tokio::main]
async fn run(command: commands::Command, options: context::Options) -> ExitCode {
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

fn print_completions(shell: clap_complete::Shell, of_replay: bool) -> anyhow::Result<()> {
    let mut command = if of_replay { ReplayCli::command() } else { Cli::command() };
    let mut script = Vec::new();
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    Ok(std::io::stdout().write_all(&script).map_err(output::Closed)?)
}
