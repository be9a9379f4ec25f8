//! `talon prices` brings in prices from elsewhere.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use talon_config::{ImportedModels, LiteLlmPrices};
use talon_domain::family::Family;
use talon_domain::ids::{InvalidName, ProviderName};
use talon_domain::money::DEFAULT_CURRENCY;

use crate::context::Context;
use crate::output::{count, say};

#[derive(clap::Subcommand)]
pub(crate) enum Prices {
    /// Take your providers' prices from LiteLLM's model_prices_and_context_window.json
    Import(Import),
}

#[derive(clap::Args)]
pub(crate) struct Import {
    file: PathBuf,
    /// Also take a provider's prices from those that LiteLLM lists under another name
    #[arg(long = "provider", value_name = "OURS=THEIRS")]
    renamed: Vec<Renamed>,
    /// Print the price file and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// A provider's name in the configuration, and its `litellm_provider`.
#[derive(Clone)]
struct Renamed {
    ours: ProviderName,
    theirs: String,
}

impl FromStr for Renamed {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (ours, theirs) = text.split_once('=').unwrap_or((text, text));
        Ok(Self { ours: ours.to_lowercase().parse()?, theirs: theirs.into() })
    }
}

impl Prices {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let Self::Import(import) = self;
        import.run(context)
    }
}

impl Import {
    fn run(self, context: &Context) -> Result<()> {
        let Ok(config) = context.sources.load().config else {
            bail!("the configuration has errors; `talon validate` lists them");
        };
        let currency = &config.policy.currency;
        ensure!(
            currency == DEFAULT_CURRENCY,
            "LiteLLM's prices are in {DEFAULT_CURRENCY}, and your price file is in {currency}"
        );
        let prices = read(&self.file).with_context(|| self.file.display().to_string())?;

        let mut imported = BTreeMap::new();
        for Renamed { ours, theirs } in &self.renamed {
            let is_ours = config.policy.providers.contains_key(ours);
            ensure!(is_ours, "{ours} is not an enabled provider under gateway.providers");
            let models = prices.models_of(theirs);
            ensure!(models.count() > 0, "the file prices no model of a provider named {theirs:?}");
            imported.insert(ours.clone(), models);
        }
        let mut missing = Vec::new();
        for (name, provider) in &config.policy.providers {
            if imported.contains_key(name) {
                continue;
            }
            let models = match provider.family {
                Family::Bedrock | Family::Vertex => prices.models_of(&provider.family.to_string()),
                _ => prices.models_of(name.as_str()),
            };
            if models.count() == 0 {
                missing.push(name);
            } else {
                imported.insert(name.clone(), models);
            }
        }
        ensure!(
            !imported.is_empty(),
            "the file has none of your providers; name one with --provider OURS=THEIRS"
        );

        let text = ImportedModels::price_file(&imported, &talon_runtime::now().date().to_string());
        if self.dry_run {
            return say(text.trim_end());
        }
        let path = context.sources.imported_price_file()?;
        replace(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        for (name, models) in &imported {
            let taken = count(models.count(), "model");
            match models.left_out() {
                0 => say(format_args!("{name}: {taken}"))?,
                left_out => say(format_args!(
                    "{name}: {taken}; {left_out} left out, such as video models and those without a price"
                ))?,
            }
        }
        for name in missing {
            say(format_args!("{name}: not in the file; --provider {name}=THEIRS names it there"))?;
        }
        say(format_args!("Wrote {}. Your own price file still comes first.", path.display()))
    }
}

fn read(path: &Path) -> Result<LiteLlmPrices> {
    let file = path.metadata()?;
    let fits = file.is_file() && file.len() <= LiteLlmPrices::FILE_BYTES_MAX;
    ensure!(fits, "expected a file of at most 64 MiB");
    LiteLlmPrices::parse(&std::fs::read(path)?).map_err(|reason| anyhow!(reason))
}

/// A running server may read the file at any moment, so it must never see half of it.
fn replace(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.with_file_name(""))?;
    let unfinished = path.with_extension("part");
    std::fs::write(&unfinished, text)?;
    Ok(std::fs::rename(unfinished, path)?)
}
