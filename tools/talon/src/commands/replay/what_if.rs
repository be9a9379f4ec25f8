//! `talon replay what-if` reports what a draft policy would have decided.

use anyhow::{Context as _, Result, ensure};
use talon_config::Installation;
use talon_domain::action::Intent;
use talon_projections::Since;
use talon_projections::what_if::{Report, WhatIf};
use talon_runtime::DataDir;

use super::reading::Reading;
use crate::context::{Context, discover};
use crate::output::{self, and_others, money, say, spend, table};

/// Finds the installation whose log is replayed. Here `--config` names the draft, so the log is
/// that of the configuration which is found without it, or else the draft's own.
pub(super) fn installation(context: &Context) -> Result<Installation> {
    if let Ok(live) = discover(None, None).installation()
        && (live.postgres_url.is_some() || DataDir::new(&live.data_dir).has_log())
    {
        return Ok(live);
    }
    Ok(context.sources.installation()?)
}

fn print(report: &Report) -> Result<()> {
    let Report { unchanged, changed, undeterminable, .. } = report;
    say(format_args!(
        "Under the draft: {unchanged} unchanged, {changed} changed, {undeterminable} undeterminable."
    ))?;
    let recorded = money(report.spend.recorded, &report.recorded_currency)
        + &and_others(&report.spend.recorded_in_other_currencies);
    let instead = spend(report.spend.draft, report.spend.estimated, &report.currency)
        + &and_others(&report.spend.draft_in_other_currencies);
    say(format_args!("Spend: {recorded} as recorded, {instead} under the draft.\n"))?;
    print_totals(report)?;
    if changed + undeterminable > 0 {
        say("")?;
        print_reasons(report)?;
    }
    Ok(())
}

fn print_totals(report: &Report) -> Result<()> {
    let rows = report.agents.iter().map(|(name, agent)| {
        [
            agent_label(name),
            agent.unchanged.to_string(),
            agent.changed.to_string(),
            agent.undeterminable.to_string(),
            money(agent.spend.recorded, &report.recorded_currency)
                + &and_others(&agent.spend.recorded_in_other_currencies),
            money(agent.spend.draft, &report.currency)
                + &and_others(&agent.spend.draft_in_other_currencies),
        ]
    });
    let header = ["agent", "unchanged", "changed", "undeterminable", "spent", "under the draft"];
    table(header, rows, "The log has no verdict.")
}

fn print_reasons(report: &Report) -> Result<()> {
    let mut rows = Vec::new();
    for (name, agent) in &report.agents {
        for group in &agent.reasons {
            let instead = if group.result == "changed" {
                group.reason.clone()
            } else {
                format!("{}: {}", group.result, group.reason)
            };
            let example = match group.examples.first() {
                Some(example) => format!("{} {}", example.evidence_id, example.subject),
                None => String::new(),
            };
            rows.push([
                agent_label(name),
                group.count.to_string(),
                group.was.clone(),
                instead,
                example,
            ]);
        }
    }
    table(["agent", "count", "was", "would be", "example"], rows, "")
}

/// A verdict on a caller that was never identified has no agent's name.
fn agent_label(name: &str) -> String {
    if name.is_empty() { "(none)" } else { name }.to_owned()
}

impl Reading {
    pub(super) fn what_if(
        &mut self,
        context: &Context,
        from: Option<Since>,
        fail_on_change: bool,
    ) -> Result<()> {
        context.named_config().context("name the draft's configuration file with --config")?;
        let policy = self.history.draft(context.config()?);
        let contents = self.history.contents();
        // Arguments that are erased or unreadable make a verdict undeterminable, which the report says.
        let arguments = |intent: &Intent| {
            let (arguments, _non_material) = contents.as_ref()?.arguments(intent).ok()??;
            Some(arguments)
        };
        let mut what_if = WhatIf::new(self.history.replay(&[])?, policy, &arguments).since(from);
        self.read(|entry| Ok(what_if.apply(entry)?))?;
        ensure!(
            what_if.has_begun(),
            "no record was read from --from on, so the draft was not tried"
        );
        let report = what_if.into_report();
        // A change must fail the command even if the output is closed, so this result waits.
        let printed = if self.json { output::json(&report) } else { print(&report) };
        let Report { changed, undeterminable, .. } = report;
        ensure!(
            !fail_on_change || changed + undeterminable == 0,
            "verdicts that the draft changes: {changed}; that it may change: {undeterminable}"
        );
        printed
    }
}
