//! `talon validate` checks the configuration and agent files, and touches no log.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use talon_config::{AgentSource, Loaded};

use crate::context::Context;
use crate::output::{self, count, say};

#[derive(clap::Args)]
pub(crate) struct Validate {
    /// Check this agent file instead of the configured ones
    #[arg(short, long, conflicts_with = "dir")]
    file: Option<PathBuf>,
    /// Check the agent files below this directory instead
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Fail on warnings too. Notes never fail
    #[arg(long)]
    strict: bool,
    #[arg(long)]
    json: bool,
}

impl Validate {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let file = self.file.map(|path| AgentSource::File { path, named: true });
        let Loaded { config, warnings, notes, .. } =
            context.sources.load_with(file.or(self.dir.map(AgentSource::Dir)));
        let agents: Vec<_> = config.iter().flat_map(|config| config.policy.agents.keys()).collect();
        let errors = config.as_ref().err().map_or(&[][..], Vec::as_slice);
        let has_no_files =
            errors.is_empty() && agents.is_empty() && !context.sources.config_file.exists();
        let valid = errors.is_empty() && !has_no_files && (warnings.is_empty() || !self.strict);
        if self.json {
            output::json(&json!({
                "valid": valid,
                "agents": agents,
                "errors": errors,
                "warnings": warnings,
                "notes": notes,
            }))?;
        } else {
            for note in &notes {
                say(format_args!("note: {note}"))?;
            }
            for warning in &warnings {
                say(format_args!("warning: {warning}"))?;
            }
            for error in errors {
                say(format_args!("error: {error}"))?;
            }
            if valid {
                say(format_args!("Valid: {}.", count(agents.len(), "agent")))?;
            }
        }
        ensure!(
            !has_no_files,
            "there is no configuration or agent file here; `talon init` writes them"
        );
        ensure!(valid, "{} and {}", count(errors.len(), "error"), count(warnings.len(), "warning"));
        Ok(())
    }
}
