//! `talon openshell` sets up and checks Talon as OpenShell's middleware.

mod certificates;
mod probe;
mod registration;
mod setup;
mod snippets;
mod version;

use anyhow::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum OpenShell {
    /// Make a CA and a server certificate, and print the settings for both sides
    Setup(setup::Setup),
    /// Make the gateway's start-up checks against a running Talon
    Probe(probe::Probe),
}

impl OpenShell {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Setup(setup) => setup.run(context),
            Self::Probe(probe) => probe.run(context).await,
        }
    }
}
