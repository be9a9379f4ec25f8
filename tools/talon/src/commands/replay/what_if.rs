//! What a draft policy would have decided.

use anyhow::{Context as _, Result, ensure};
use talon_config::Installation;
use talon_domain::Intent;
use talon_projections::what_if::{Report, WhatIf};
use talon_runtime::DataDir;

use super::Reading;
use crate::context::{Context, discover};
use crate::output::{self, money, say, spend, table};

/// Here `--config` names the draft, so the log is that of the configuration which is found without
/// it, or else the draft's own.
pub(super) fn installation(context: &Context) -> Result<Installation> {
    let has_log =
        |it: &Installation| it.postgres_url.is_some() || DataDir::new(&it.data_dir).has_log();
    Ok(discover(None, None)
        .installation()
        .ok()
        .filter(has_log)
        .map_or_else(|| context.sources.installation(), Ok)?)
}

fn print(report: &Report) -> Result<()> {
    let (currency, Report { unchanged, changed, undeterminable, .. }) = (&report.currency, report);
    say(format_args!(
        "Under the draft: {unchanged} unchanged, {changed} changed, {undeterminable} undeterminable."
    ))?;
    let instead = spend(report.spend.draft, report.spend.estimated, currency);
    say(format_args!(
        "Spend: {} as recorded, {instead} under the draft.\n",
        money(report.spend.recorded, &report.recorded_currency)
    ))?;
    let agents = || {
        report
            .agents
            .iter()
            .map(|(name, it)| (if name.is_empty() { "(none)" } else { name }.to_owned(), it))
    };
    let totals = agents().map(|(name, it)| {
        let [unchanged, changed, undeterminable] =
            [it.unchanged, it.changed, it.undeterminable].map(|it| it.to_string());
        [
            name,
            unchanged,
            changed,
            undeterminable,
            money(it.spend.recorded, &report.recorded_currency),
            money(it.spend.draft, currency),
        ]
    });
    table(
        ["agent", "unchanged", "changed", "undeterminable", "spent", "under the draft"],
        totals,
        "The log has no verdict.",
    )?;
    if changed + undeterminable == 0 {
        return Ok(());
    }
    let reasons = agents().flat_map(|(name, agent)| {
        agent.reasons.iter().map(move |it| {
            let instead = if it.result == "changed" {
                it.reason.clone()
            } else {
                format!("{}: {}", it.result, it.reason)
            };
            let example = output::list(
                it.examples.first().map(|it| format!("{} {}", it.evidence_id, it.subject)),
            );
            [name.clone(), it.count.to_string(), it.was.clone(), instead, example]
        })
    });
    say("").and_then(|()| table(["agent", "count", "was", "would be", "example"], reasons, ""))
}

impl Reading {
    pub(super) fn what_if(&mut self, context: &Context, fail_on_change: bool) -> Result<()> {
        context.named_config().context("name the draft's configuration file with --config")?;
        let (policy, contents) = (self.history.draft(context.config()?), self.history.contents());
        let arguments = |intent: &Intent| Some(contents.as_ref()?.arguments(intent).ok()??.0);
        let mut what_if = WhatIf::new(self.history.replay(&[])?, policy, &arguments);
        self.read(|entry| Ok(what_if.apply(entry)?))?;
        let report = what_if.into_report();
        let printed = if self.json { output::json(&report) } else { print(&report) };
        let Report { changed, undeterminable, .. } = report;
        ensure!(
            !fail_on_change || changed + undeterminable == 0,
            "verdicts that the draft changes: {changed}; that it may change: {undeterminable}"
        );
        printed
    }
}
