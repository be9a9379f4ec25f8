//! Lays the operator's price file over the built-in table.

use std::collections::BTreeMap;
use std::path::Path;

use smol_str::SmolStr;
use talon_domain::family::Family;
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::money::{DEFAULT_CURRENCY, Price, PriceList};
use talon_inspect::providers::{default_price_list, well_known};

use crate::Problem;
use crate::files::prices::PriceFile;
use crate::files::shared::ProviderRef;
use crate::yaml::Document;

const INHERITANCE_MAX: usize = 16;

/// The built-in table, and the operator's.
pub(crate) struct Prices {
    built_in: PriceFile,
    own: PriceFile,
    document: Document,
    pub(crate) currency: SmolStr,
}

fn listed(file: &PriceFile, provider: &ProviderName) -> BTreeMap<ModelName, Price> {
    let provider = file.providers.get(&ProviderRef(provider.clone()));
    let models = provider.into_iter().flat_map(|provider| provider.models.iter().flatten());
    models.map(|(name, price)| (name.clone(), price.into())).collect()
}

impl Prices {
    pub(crate) fn read(document: Document) -> Result<Self, Problem> {
        let own: PriceFile = document.typed()?;
        let currency =
            own.currency.as_ref().map(|currency| currency.as_str().to_uppercase().into());
        let currency: SmolStr = currency.unwrap_or(DEFAULT_CURRENCY.into());
        if currency.len() != 3 || !currency.bytes().all(|byte| byte.is_ascii_uppercase()) {
            return Err(document.problem("currency", "expected three letters, such as USD"));
        }
        let table = &include_bytes!("../prices.yaml")[..];
        let built_in = if currency == DEFAULT_CURRENCY {
            Document::parse(Path::new("built-in prices"), table)?.typed()?
        } else {
            PriceFile::default()
        };
        Ok(Self { built_in, own, document, currency })
    }

    /// Which tables are in use, in words.
    pub(crate) fn describe(&self) -> String {
        let mut tables = Vec::new();
        if !self.own.providers.is_empty() {
            tables.push(self.document.path.display().to_string());
        }
        if let Some(date) = &self.built_in.version {
            tables.push(format!("built-in table of {date}"));
        }
        tables.join(", over the ")
    }

    /// A provider that neither table lists takes the prices of its API family.
    pub(crate) fn of(&self, provider: &ProviderName, family: Family) -> Result<PriceList, Problem> {
        if let Some(list) = self.named(provider, 0)? {
            return Ok(list);
        }
        let family =
            default_price_list(family).parse().expect("a price list has a provider's name");
        Ok(self.named(&family, 0)?.unwrap_or(PriceList::Models(BTreeMap::new())))
    }

    /// `None` if neither table has the provider. `depth` counts the heirs that led here.
    fn named(&self, provider: &ProviderName, depth: usize) -> Result<Option<PriceList>, Problem> {
        let mut models = listed(&self.built_in, provider);
        let Some(own) = self.own.providers.get(&ProviderRef(provider.clone())) else {
            if well_known(provider.as_str()).is_some_and(|known| known.is_free) {
                return Ok(Some(PriceList::Free));
            }
            return Ok((!models.is_empty()).then_some(PriceList::Models(models)));
        };
        let mut free = own.models.as_ref().is_some_and(BTreeMap::is_empty);
        if let Some(ProviderRef(parent)) = &own.inherit {
            let problem =
                |message| self.document.problem(&format!("providers.{provider}.inherit"), message);
            if depth > self.own.providers.len().min(INHERITANCE_MAX) {
                return Err(problem("it inherits in a circle, or through more than 16 others"));
            }
            match self.named(parent, depth + 1)?.ok_or_else(|| problem("that one has no prices"))? {
                PriceList::Free => free = own.models.as_ref().is_none_or(BTreeMap::is_empty),
                PriceList::Models(inherited) => {
                    free = false;
                    models = inherited;
                }
            }
        }
        models.extend(listed(&self.own, provider));
        Ok(Some(if free { PriceList::Free } else { PriceList::Models(models) }))
    }
}
