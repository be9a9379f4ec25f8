//! The report of a command that checks things, such as `talon doctor`.

use std::fmt::Display;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::output::{self, count, word};

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckStatus {
    Pass,
    Warn,
    Fail,
}

/// One line of the report.
#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: CheckStatus,
    message: String,
}

/// Collects the results of checks, in the order in which they are reported.
#[derive(Default)]
pub(crate) struct Checks(Vec<Check>);

impl Checks {
    pub(crate) fn pass(&mut self, name: &'static str, message: impl Display) {
        self.0.push(Check { name, status: CheckStatus::Pass, message: message.to_string() });
    }

    /// Adds a line that does not fail the command.
    pub(crate) fn warn(&mut self, name: &'static str, message: impl Display) {
        self.0.push(Check { name, status: CheckStatus::Warn, message: message.to_string() });
    }

    /// Adds a line that fails the command. An error is shown with its causes.
    pub(crate) fn fail(&mut self, name: &'static str, message: impl Display) {
        self.0.push(Check { name, status: CheckStatus::Fail, message: format!("{message:#}") });
    }

    /// Prints every line, and then returns an error if any check failed.
    pub(crate) fn report(self, as_json: bool) -> Result<()> {
        let failed = self.0.iter().filter(|check| check.status == CheckStatus::Fail).count();
        if as_json {
            output::json(&serde_json::json!({ "ok": failed == 0, "checks": self.0 }))?;
        } else {
            let row = |check: Check| [word(&check.status), check.name.into(), check.message];
            output::columns(self.0.into_iter().map(row))?;
        }
        ensure!(failed == 0, "{} failed", count(failed, "check"));
        Ok(())
    }
}
