//! Lays the operator's price file over the imported prices, and those over the built-in table.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use smol_str::SmolStr;
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::money::{DEFAULT_CURRENCY, Price, PriceDetails, PriceList};
use talon_domain::snapshot::fine_tuned_from;
use talon_inspect::providers::well_known;

use crate::files::prices::{PriceFile, ProviderPrices};
use crate::files::shared::ProviderRef;
use crate::yaml::Document;
use crate::{Problem, Sources, Watched};

/// Where the operator's prices are, from the configuration's directory, unless it names another file.
pub const PRICE_FILE: &str = "pricing/models.yaml";
/// `talon prices import` writes this file, beside the operator's.
const IMPORTED_FILE: &str = "litellm.yaml";
/// Under `region_factors`, this stands for every location of Vertex AI but the global one.
pub(crate) const REGIONAL: &str = "regional";
const INHERITANCE_MAX: usize = 16;

/// All the tables of prices.
pub(crate) struct Prices {
    built_in: PriceFile,
    /// The built-in prices of the clouds, which are read when they are first needed.
    of_clouds: OnceCell<Result<PriceFile, Problem>>,
    imported: PriceFile,
    own: PriceFile,
    document: Document,
    pub(crate) currency: SmolStr,
}

/// What the tables say about one provider.
#[derive(Default)]
pub(crate) struct ProviderTariff {
    is_free: bool,
    models: BTreeMap<ModelName, Price>,
    details: PriceDetails,
}

impl ProviderTariff {
    fn lay_over(&mut self, prices: &ProviderPrices, is_operators: bool) {
        let fees = prices.fees();
        // A later table's fee for the whole provider outranks an earlier one's for a model.
        for details in self.details.models.values_mut() {
            details.fees.retain(|tool, _| !fees.contains_key(tool));
        }
        self.details.fees.extend(fees);
        for (name, price) in prices.models.iter().flatten() {
            self.models.insert(name.clone(), price.standard());
            let details = self.details.models.entry(name.clone()).or_default();
            price.lay_over(details);
            details.is_operators = is_operators;
            details.covers_fine_tunes = fine_tuned_from(name.as_str()) == Some(name.as_str());
        }
    }

    /// Takes the lender's fee for each tool that has none here.
    pub(crate) fn borrow_fees(&mut self, lender: Self) {
        for (tool, fee) in lender.details.fees {
            self.details.fees.entry(tool).or_insert(fee);
        }
    }

    /// Raises the prices that are higher outside Vertex AI's global location. The operator's own stand.
    pub(crate) fn make_regional(&mut self) {
        for (name, details) in &mut self.details.models {
            let factor = details.region_factors.get(REGIONAL).filter(|_| !details.is_operators);
            let Some(&factor) = factor else { continue };
            for price in details.tiers.values_mut().chain(self.models.get_mut(name)) {
                *price = price.times(factor);
            }
        }
    }

    pub(crate) fn into_parts(mut self) -> (PriceList, PriceDetails) {
        if self.is_free {
            return (PriceList::Free, PriceDetails::default());
        }
        self.details.models.retain(|_, details| *details != Default::default());
        (PriceList::Models(self.models), self.details)
    }
}

impl Sources {
    /// The file that holds the prices which were imported from LiteLLM's. It need not exist.
    pub fn imported_price_file(&self) -> Result<PathBuf, Problem> {
        let (file, _) = self.read_config_file()?;
        Ok(self.price_file(file.llm.pricing_file.as_deref()).with_file_name(IMPORTED_FILE))
    }

    fn price_file(&self, named: Option<&Path>) -> PathBuf {
        self.resolve(&self.config_file, named.unwrap_or(Path::new(PRICE_FILE)))
    }

    pub(crate) fn read_prices(
        &self,
        named: Option<&Path>,
        watched: &mut Watched,
    ) -> Result<Prices, Problem> {
        let path = self.price_file(named);
        let imported_path = path.with_file_name(IMPORTED_FILE);
        watched.files.extend([path.clone(), imported_path.clone()]);
        // The Go Talon's `init` writes the default path into the file, whether or not it exists.
        let is_optional = named.is_none_or(|named| named == Path::new(PRICE_FILE));
        let own = if is_optional { read_if_there(&path)? } else { Document::read(&path)? };
        Prices::read(own, read_if_there(&imported_path)?)
    }
}

fn read_if_there(path: &Path) -> Result<Document, Problem> {
    if path.exists() { Document::read(path) } else { Ok(Document::empty(path)) }
}

fn built_in_table(text: &[u8]) -> Result<PriceFile, Problem> {
    Document::parse(Path::new("built-in prices"), text)?.typed()
}

impl Prices {
    fn read(document: Document, imported: Document) -> Result<Self, Problem> {
        let own: PriceFile = document.typed()?;
        let currency =
            own.currency.as_ref().map(|currency| currency.as_str().to_uppercase().into());
        let currency: SmolStr = currency.unwrap_or(DEFAULT_CURRENCY.into());
        if currency.len() != 3 || !currency.bytes().all(|byte| byte.is_ascii_uppercase()) {
            return Err(document.problem("currency", "expected three letters, such as USD"));
        }
        let mut prices = Self {
            built_in: PriceFile::default(),
            of_clouds: OnceCell::new(),
            imported: PriceFile::default(),
            own,
            document,
            currency,
        };
        // Both of the other tables are in dollars.
        if prices.currency == DEFAULT_CURRENCY {
            prices.built_in = built_in_table(include_bytes!("../prices.yaml"))?;
            prices.imported = imported.typed()?;
        }
        Ok(prices)
    }

    /// Which tables are in use, in words.
    pub(crate) fn describe(&self) -> String {
        let mut tables = Vec::new();
        if !self.own.providers.is_empty() {
            tables.push(self.document.path.display().to_string());
        }
        if let Some(date) = &self.imported.version {
            tables.push(format!("prices imported on {date}"));
        }
        if let Some(date) = &self.built_in.version {
            tables.push(format!("built-in table of {date}"));
        }
        tables.join(", over the ")
    }

    /// The prices under a provider's name, or `None` if no table has it.
    pub(crate) fn of(&self, provider: &str) -> Result<Option<ProviderTariff>, Problem> {
        let Ok(provider) = provider.parse() else { return Ok(None) };
        self.named(&provider, 0)
    }

    /// The built-in table that may have a provider.
    fn built_in_for(&self, provider: &ProviderName) -> Result<&PriceFile, Problem> {
        if self.currency != DEFAULT_CURRENCY || !matches!(provider.as_str(), "bedrock" | "vertex") {
            return Ok(&self.built_in);
        }
        let table =
            self.of_clouds.get_or_init(|| built_in_table(include_bytes!("../cloud_prices.yaml")));
        table.as_ref().map_err(Problem::clone)
    }

    /// `depth` counts the heirs that led here.
    fn named(
        &self,
        provider: &ProviderName,
        depth: usize,
    ) -> Result<Option<ProviderTariff>, Problem> {
        let key = ProviderRef(provider.clone());
        let mut tariff = ProviderTariff::default();
        for table in [self.built_in_for(provider)?, &self.imported] {
            if let Some(prices) = table.providers.get(&key) {
                tariff.lay_over(prices, false);
            }
        }
        let Some(own) = self.own.providers.get(&key) else {
            tariff.is_free = well_known(provider.as_str()).is_some_and(|known| known.is_free);
            return Ok((tariff.is_free || !tariff.models.is_empty()).then_some(tariff));
        };
        tariff.is_free = own.models.as_ref().is_some_and(BTreeMap::is_empty);
        if let Some(ProviderRef(parent)) = &own.inherit {
            let problem =
                |message| self.document.problem(&format!("providers.{provider}.inherit"), message);
            if depth > self.own.providers.len().min(INHERITANCE_MAX) {
                return Err(problem("it inherits in a circle, or through more than 16 others"));
            }
            let inherited = self.named(parent, depth + 1)?;
            tariff = inherited.ok_or_else(|| problem("that one has no prices"))?;
            tariff.is_free &= own.models.as_ref().is_none_or(BTreeMap::is_empty);
        }
        tariff.lay_over(own, true);
        Ok(Some(tariff))
    }
}
