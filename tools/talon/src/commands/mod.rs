//! The arguments of both programs. Each subcommand is in a module of its own.
//!
//! Doc comments on the types that derive from clap are the help text, so a note for the reader
//! of the code is written there as an ordinary comment.

mod actions;
mod agents;
mod approvals;
mod audit;
mod backup;
mod compliance;
mod costs;
mod credentials;
mod demo;
mod doctor;
mod expiry;
mod filters;
mod init;
mod keys;
mod log;
mod login;
mod migrate;
mod openshell;
mod operations;
mod people;
mod prices;
mod reload;
mod replay;
mod runs;
mod search;
mod secrets;
mod serve;
mod session;
mod tool_changes;
mod validate;
mod webhooks;
mod witness;

use std::io::Write;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use replay::Replay;

use crate::context::{Context, Options};
use crate::output;

/// A control plane for AI agents: it decides what may reach a model provider, and proves it.
#[derive(Parser)]
#[command(name = "talon", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) options: Options,
}

/// Reads a Talon log: any moment in its past, its verdicts derived again, or a draft policy tried on it.
#[derive(Parser)]
#[command(name = "talon-replay", version)]
pub(crate) struct ReplayCli {
    #[command(flatten)]
    pub(crate) replay: Replay,
    #[command(flatten)]
    pub(crate) options: Options,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what Talon does, on a scratch directory. Needs no key, network or setup
    Demo(demo::Options),
    /// Write a configuration and a first agent
    Init(init::Init),
    /// Run the server
    Serve(serve::Serve),
    /// Check the configuration and agent files, offline
    Validate(validate::Validate),
    /// Check the files, keys, log and listeners
    Doctor(doctor::Doctor),
    /// Put the files in force now, on every node
    Reload,
    /// Sign in to a server with your company account
    Login(login::LogIn),
    /// End your sign-in to a server
    Logout,
    /// Show who you have signed in as, with your rights and keys
    Whoami(login::WhoAmI),
    /// List and offboard the people who sign in or hold keys
    People(people::People),
    /// List, add, disable and bind agents, and issue their keys
    Agents(agents::Agents),
    /// Keep keys in the encrypted vault
    #[command(subcommand)]
    Secrets(secrets::Secrets),
    /// List, show and complete sessions
    #[command(subcommand, alias = "sessions")]
    Session(session::Sessions),
    /// Have Talon drive a model through a task, with an agent's actions as its tools
    Run(runs::Run),
    /// List, show, rejoin and cancel runs
    Runs(runs::Runs),
    /// List, show and try the actions that agents may ask for
    Actions(actions::Actions),
    /// List, show and reconcile operations
    Operations(operations::Operations),
    /// Review, approve and reject
    Approvals(approvals::Approvals),
    /// Add, list and revoke the people who may approve
    #[command(alias = "approvers")]
    Approver(credentials::Credentials),
    /// Add, list and revoke read-only keys, for dashboards
    ReadKey(credentials::Credentials),
    /// Find a record, a session, an operation, an agent or a person
    Search(search::Search),
    /// Show what agents have spent
    Costs(costs::Costs),
    /// List, pause and resume webhooks and exporters
    #[command(subcommand, alias = "exporters")]
    Webhooks(webhooks::Webhooks),
    /// Import prices
    #[command(subcommand)]
    Prices(prices::Prices),
    /// List, show, verify and export evidence
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Report on a tenant's use cases, for the GDPR and the AI Act
    #[command(subcommand)]
    Compliance(compliance::Compliance),
    /// Verify, follow, checkpoint, archive and repair the log
    #[command(subcommand)]
    Log(log::Log),
    /// Cosign other people's logs, as an auditor's witness
    #[command(subcommand)]
    Witness(witness::WitnessCommand),
    /// Show any moment of the past, check its verdicts, or try a draft policy on it
    Replay(Replay),
    /// Write the log and the sealed data to one file
    Backup(backup::Archive),
    /// Continue from a backup, in a successor log
    Restore(backup::Restore),
    /// Rotate the chain, checkpoint and vault keys
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Set up and check the middleware for NVIDIA OpenShell
    #[command(subcommand, name = "openshell")]
    OpenShell(openshell::OpenShell),
    /// Print a shell's completions for talon
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
        /// For talon-replay
        #[arg(long)]
        replay: bool,
    },
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Demo(options) => demo::run(options).await,
            Self::Init(command) => command.run(context),
            Self::Serve(command) => command.run(context).await,
            Self::Validate(command) => command.run(context),
            Self::Doctor(command) => command.run(context).await,
            Self::Reload => reload::run(context).await,
            Self::Login(command) => command.run(context).await,
            Self::Logout => login::log_out(context).await,
            Self::Whoami(command) => command.run(context).await,
            Self::People(command) => command.run(context).await,
            Self::Agents(command) => command.run(context).await,
            Self::Secrets(command) => command.run(context).await,
            Self::Session(command) => command.run(context).await,
            Self::Run(command) => command.run(context).await,
            Self::Runs(command) => command.run(context).await,
            Self::Actions(command) => command.run(context).await,
            Self::Operations(command) => command.run(context).await,
            Self::Approvals(command) => command.run(context).await,
            Self::Approver(command) => command.run(context, "approver").await,
            Self::ReadKey(command) => command.run(context, "reader").await,
            Self::Search(command) => command.run(context).await,
            Self::Costs(command) => command.run(context).await,
            Self::Webhooks(command) => command.run(context).await,
            Self::Prices(command) => command.run(context),
            Self::Audit(command) => command.run(context).await,
            Self::Compliance(command) => command.run(context).await,
            Self::Log(command) => command.run(context).await,
            Self::Witness(command) => command.run(context).await,
            Self::Replay(command) => command.run(context),
            Self::Backup(command) => command.back_up(context).await,
            Self::Restore(command) => command.run(context).await,
            Self::Keys(command) => command.run(context).await,
            Self::OpenShell(command) => command.run(context).await,
            Self::Completions { shell, replay } => print_completions(shell, replay),
        }
    }
}

fn print_completions(shell: clap_complete::Shell, of_replay: bool) -> Result<()> {
    let mut command = if of_replay { ReplayCli::command() } else { Cli::command() };
    let mut script = Vec::new();
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    Ok(std::io::stdout().write_all(&script).map_err(output::Closed)?)
}
