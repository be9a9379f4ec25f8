//! What all of the demo's steps share: the stand-ins around Talon, and the way that a step is told.

use anyhow::{Result, ensure};
use serde_json::Value;
use talon_standins::{Destination, Provider, Site, Supervisor};

use crate::output::say;

pub(super) const SESSION: &str = "fix-invoice-mailer";

pub(super) struct Demo {
    pub(super) site: Site,
    pub(super) supervisor: Supervisor,
    pub(super) provider: Provider,
    pub(super) payments: Destination,
    /// The credential of the person who approves refunds.
    pub(super) approver: String,
    /// How many steps have been announced so far.
    pub(super) steps: usize,
}

impl Demo {
    pub(super) fn step(&mut self, title: &str) -> Result<()> {
        self.steps += 1;
        say(format_args!("\n{}. {title}", self.steps))
    }

    /// Returns the body of the last request that reached the provider.
    pub(super) fn last_provider_request(&self) -> Result<Value> {
        let body = self.provider.received().last().map(|request| request.body.clone());
        Ok(serde_json::from_slice(&body.unwrap_or_default())?)
    }
}

/// Returns the start of an agent's file, which says what the agent is for and who answers for it.
pub(super) fn purpose(purpose: &str, team: &str) -> String {
    format!(
        "  use_case: {{purpose: {purpose}, owners: {{technical: {team}@example.com}}}}\nmetadata: {{team: {team}}}\n"
    )
}

/// Prints text indented under the current step.
pub(super) fn detail(text: impl std::fmt::Display) -> Result<()> {
    for line in text.to_string().lines() {
        say(format_args!("   {line}"))?;
    }
    Ok(())
}

/// Runs a `talon` command and prints its output. Fails unless its success is as expected.
pub(super) fn show(site: &Site, words: &str, succeeds: bool) -> Result<()> {
    let output = site.try_run(words)?;
    detail(format_args!("$ talon {words}\n{}{}", output.stdout, output.stderr))?;
    ensure!(output.success == succeeds, "the demo expected another result from `talon {words}`");
    Ok(())
}
