//! `talon reload` puts the files in force at once, and fails if they are rejected.

use anyhow::{Result, bail};
use talon_api::rest::ConfigStatus;
use talon_runtime::Fault;

use crate::client::Need;
use crate::context::Context;
use crate::output::{list, note, say};

pub(super) async fn run(context: &Context) -> Result<()> {
    let status: ConfigStatus = context
        .with_client(Need::Write, async |client| client.post(&["config", "reload"]).await)
        .await?;
    for warning in &status.warnings {
        note(format_args!("warning: {warning}"));
    }
    if !status.errors.is_empty() {
        bail!(Fault::Config(status.errors));
    }
    say(format_args!("Generation {} is in force.", list(status.generation)))
}
