//! `talon init`.

use std::path::{self, Path, PathBuf};

use anyhow::Result;
use talon_config::{AGENT_FILE, CONFIG_FILE};
use talon_domain::{AgentName, Label};

use super::agents::NewAgent;
use super::{quoted, write_new};
use crate::context::Context;
use crate::output::say;

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The first agent's name
    #[arg(long, default_value = "my-agent")]
    name: AgentName,
    /// Who answers for it
    #[arg(long)]
    owner: Option<String>,
    /// Enable only this provider [default: openai and anthropic]
    #[arg(long, value_parser = ["openai", "anthropic", "gemini", "mistral", "ollama"])]
    provider: Option<String>,
    /// The provider's region, such as EU
    #[arg(long)]
    region: Option<Label>,
    #[arg(long, value_parser = ["eu_strict", "eu_preferred", "global"], value_name = "MODE")]
    data_sovereignty: Option<String>,
    /// Write the agent here, as the only one [default: agents/<name>/agent.talon.yaml]
    #[arg(long, value_name = "FILE")]
    agent_output: Option<PathBuf>,
    /// Write the configuration here [default: talon.config.yaml]
    #[arg(long, value_name = "FILE")]
    infra_output: Option<PathBuf>,
    /// Print the files and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// The Go Talon's ways to skip its wizard. There is none here.
    #[arg(long = "scaffold", aliases = ["minimal", "skip-verify"], hide = true, action = clap::ArgAction::Count)]
    _no_wizard: u8,
}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let config = self
            .infra_output
            .as_deref()
            .or(context.named_config())
            .unwrap_or(Path::new(CONFIG_FILE));
        let (agent, agents) = match &self.agent_output {
            Some(file) => (
                file.clone(),
                format!("default_policy: {}", quoted(path::absolute(file)?.display())),
            ),
            None => {
                let file =
                    config.with_file_name("agents").join(self.name.as_str()).join(AGENT_FILE);
                (file, "agents_dir: agents".into())
            }
        };
        let first = NewAgent {
            name: self.name.clone(),
            description: None,
            owner: self.owner.clone(),
            tenant: None,
        };
        let files = [(config.to_owned(), self.config(&agents)), (agent, first.file(false))];
        if self.dry_run {
            return files
                .iter()
                .try_for_each(|(path, text)| say(format_args!("# {}\n{text}", path.display())));
        }
        write_new(&files, self.force)?;
        files.iter().try_for_each(|(path, _)| say(format_args!("Wrote {}", path.display())))?;
        say("For an app: `talon secrets set <provider>-key` and `talon agents add <name>`.\n\
             For a sandbox: `talon openshell setup --host <this machine's name>`.\n\
             Then `talon serve`.")
    }

    /// `gateway:` comes last, so that the block from `talon openshell setup` can be appended.
    fn config(&self, agents: &str) -> String {
        let names = self.provider.as_deref().map_or(vec!["openai", "anthropic"], |name| vec![name]);
        let region =
            self.region.as_ref().map(|it| format!(", region: {}", quoted(it))).unwrap_or_default();
        let key = |name: &str| {
            if name == "ollama" { String::new() } else { format!(", secret_name: {name}-key") }
        };
        let line = |name: &&str| format!("    {name}: {{enabled: true{}{region}}}", key(name));
        let providers: Vec<_> = names.iter().map(line).collect();
        let providers = providers.join("\n");
        let sovereignty =
            self.data_sovereignty.as_ref().map(|mode| format!("sovereignty: {{mode: {mode}}}\n"));
        let sovereignty = sovereignty.unwrap_or_default();
        format!(
            "# Changes take effect without a restart. `talon validate` checks them.
# data_dir: ~/.talon
{agents}
{sovereignty}gateway:
  providers:
{providers}
  organization_policy:
    defaults:
      pii_action: redact # or allow, warn, block
      daily_cost: 100
      monthly_cost: 2000
"
        )
    }
}
