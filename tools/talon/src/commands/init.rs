//! `talon init` writes a configuration and a first agent.

use std::net::IpAddr;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use reqwest::Url;
use talon_config::{AGENT_FILE, CONFIG_FILE, PRICE_FILE};
use talon_domain::ids::{AgentName, Label, ProviderName};
use talon_inspect::providers::well_known;

use super::agents::NewAgent;
use crate::context::Context;
use crate::files::write_new;
use crate::output::{quoted, say};

/// The kinds that are off by default and that a new installation should have. Street addresses are left
/// out, since agents have many good uses for those of businesses.
const ADDITIONAL_ENTITIES: &str =
    "date_of_birth, card_security_code, bank_account, sort_code, driving_licence, national_id";

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The first agent's name
    #[arg(long, default_value = "my-agent")]
    name: AgentName,
    /// Who answers for it
    #[arg(long)]
    owner: Option<String>,
    /// Enable only this provider: openai, anthropic, gemini, mistral, ollama, or any name with --base-url
    /// [default: openai and anthropic]
    #[arg(long)]
    provider: Option<ProviderName>,
    /// The provider's address. A server of your own on this machine is made free of charge
    #[arg(long, value_name = "URL", requires = "provider")]
    base_url: Option<Url>,
    /// The provider's region, such as EU. One in LOCAL is made free of charge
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
        if let Some(name) = &self.provider {
            let has_an_address = self.base_url.is_some() || well_known(name.as_str()).is_some();
            ensure!(
                has_an_address,
                "Talon does not know the address of {name}; give it with --base-url"
            );
        }
        let config = self
            .infra_output
            .as_deref()
            .or(context.named_config())
            .unwrap_or(Path::new(CONFIG_FILE));
        let agent_file = match &self.agent_output {
            Some(file) => file.clone(),
            None => config.with_file_name("agents").join(self.name.as_str()).join(AGENT_FILE),
        };
        let first = NewAgent {
            name: self.name.clone(),
            description: None,
            owner: self.owner.clone(),
            tenant: None,
        };
        let mut files =
            vec![(config.to_owned(), self.config_text()?), (agent_file, first.file(false))];
        if let Some(name) = self.local_provider()
            && !well_known(name.as_str()).is_some_and(|known| known.is_free)
        {
            let prices =
                format!("providers:\n  {}: {{models: {{}}}} # free of charge\n", quoted(name));
            files.push((config.with_file_name(PRICE_FILE), prices));
        }
        if self.dry_run {
            for (path, text) in &files {
                say(format_args!("# {}\n{text}", path.display()))?;
            }
            return Ok(());
        }
        write_new(&files, self.force)?;
        for (path, _) in &files {
            say(format_args!("Wrote {}", path.display()))?;
        }
        match self.local_provider() {
            Some(_) => say("For an app: `talon agents add <name>`.")?,
            None => say(
                "For an app: `talon secrets set <provider>-key` and `talon agents add <name>`.",
            )?,
        }
        say("For a sandbox: `talon openshell setup --host <this machine's name>`.\n\
             Then `talon serve`.")
    }

    /// The provider, if it runs on the operator's own hardware. A paid provider's name at a local
    /// address is more likely a tunnel or a relay to it.
    fn local_provider(&self) -> Option<&ProviderName> {
        let name = self.provider.as_ref()?;
        let is_local = match (&self.region, well_known(name.as_str())) {
            (Some(region), _) => region.as_str().eq_ignore_ascii_case("local"),
            (None, Some(known)) => known.is_free,
            (None, None) => self.base_url.as_ref().is_some_and(is_on_this_machine),
        };
        is_local.then_some(name)
    }

    /// Returns a provider's line under `gateway.providers`.
    fn provider_line(&self, name: &str) -> String {
        let mut settings = String::from("enabled: true");
        if let Some(url) = &self.base_url {
            settings += &format!(", base_url: {}", quoted(url));
        }
        if matches!(name, "bedrock" | "vertex") {
            settings += &format!(", api_family: {name}");
        }
        let needs_key = match well_known(name) {
            Some(known) => !known.is_free,
            None => self.local_provider().is_none(),
        };
        if needs_key {
            settings += &format!(", secret_name: {name}-key");
        }
        if let Some(region) = &self.region {
            settings += &format!(", region: {}", quoted(region));
        } else if self.local_provider().is_some() && well_known(name).is_none() {
            settings += ", region: LOCAL";
        }
        format!("    {name}: {{{settings}}}")
    }

    /// `gateway:` comes last, so that the block from `talon openshell setup` can be appended.
    fn config_text(&self) -> Result<String> {
        let agents = match &self.agent_output {
            Some(file) => format!("default_policy: {}", quoted(path::absolute(file)?.display())),
            None => "agents_dir: agents".into(),
        };
        let providers = match &self.provider {
            Some(name) => self.provider_line(name.as_str()),
            None => ["openai", "anthropic"].map(|name| self.provider_line(name)).join("\n"),
        };
        let sovereignty = match &self.data_sovereignty {
            Some(mode) => format!("sovereignty: {{mode: {mode}}}\n"),
            None => String::new(),
        };
        Ok(format!(
            "# Changes take effect without a restart. `talon validate` checks them.
# data_dir: ~/.talon
{agents}
{sovereignty}gateway:
  providers:
{providers}
  organization_policy:
    additional_entities: [{ADDITIONAL_ENTITIES}]
    defaults:
      pii_action: redact # or allow, warn, block
      daily_cost: 100
      monthly_cost: 2000
"
        ))
    }
}

fn is_on_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
