//! The `talon` program.

mod client;
mod commands;
mod context;
mod output;

use std::io::ErrorKind;
use std::process::ExitCode;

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

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let Err(error) = command.run(&context::Context::new(options)).await else {
        return ExitCode::SUCCESS;
    };
    if error.downcast_ref::<output::Closed>().is_some_and(|it| it.0.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
