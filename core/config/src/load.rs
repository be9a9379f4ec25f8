//! One load of all the files.

use std::path::Path;
use std::time::Duration;

use talon_domain::Policy;

use crate::agents::Fleet;
use crate::files::config::{ConfigFile, SovereigntyMode};
use crate::files::shared::Span;
use crate::gateway::{Gateway, if_set};
use crate::prices::Prices;
use crate::problem::Report;
use crate::yaml::Document;
use crate::{AgentSource, Problem, Settings, Sources, Watched, legacy, proxy, webhooks};

const DEFAULT_PRICE_FILE: &str = "pricing/models.yaml";
const RELOAD_DEFAULT: Duration = Duration::from_secs(2);
const RETENTION_DAYS_DEFAULT: u32 = 400;
const SETTLEMENT_TIMEOUT_DEFAULT: Duration = Duration::from_secs(300);
/// Room for a few of the store's tables to be written again.
const DISK_RESERVE_MB_DEFAULT: u32 = 256;
const RELOAD_MIN: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub policy: Policy,
    pub settings: Settings,
}

#[derive(Debug)]
pub struct Loaded {
    /// Never an empty list of errors.
    pub config: Result<Config, Vec<Problem>>,
    pub warnings: Vec<Problem>,
    pub watched: Watched,
}

impl Sources {
    pub fn load(&self) -> Loaded {
        self.load_with(None)
    }

    /// `agents` replaces the agent files that the configuration names.
    pub fn load_with(&self, agents: Option<AgentSource>) -> Loaded {
        let mut report = Report::default();
        let files = [&self.config_file].into_iter().chain(&self.gateway_file).cloned().collect();
        let mut watched = Watched { files, agents_dir: None };
        let config = self.read_all(agents, &mut watched, &mut report);
        let config = report.take(config).filter(|_| report.errors.is_empty());
        Loaded { config: config.ok_or(report.errors), warnings: report.warnings, watched }
    }

    fn read_all(
        &self,
        agents: Option<AgentSource>,
        watched: &mut Watched,
        report: &mut Report,
    ) -> Result<Config, Problem> {
        let mut document = self.read_config()?;
        let agents = agents.unwrap_or(self.installation_in(&document)?.agents);
        match &agents {
            AgentSource::Dir(dir) => watched.agents_dir = Some(dir.clone()),
            AgentSource::File { path, .. } => watched.files.push(path.clone()),
        }
        legacy::remove(&mut document, legacy::CONFIG, report);
        let mut file: ConfigFile = document.typed()?;
        let prices = self.read_prices(file.llm.pricing_file.as_deref(), watched)?;
        let mut other = self.gateway_file.as_deref().map(Document::read).transpose()?;
        if let Some(other) = &mut other {
            legacy::remove(other, legacy::CONFIG, report);
            file.gateway = other.typed::<ConfigFile>()?.gateway;
        }

        let (mut block, of_gateway) = (file.gateway, other.as_ref().unwrap_or(&document));
        let cost_url =
            block.organization_policy.cost_webhook_url.take().map(|url| (url, of_gateway));
        let webhooks = webhooks::read(file.webhooks, &document, cost_url)?;
        let pii_allow = std::mem::take(&mut block.organization_policy.pii_allow);
        let mut gateway = Gateway { sources: self, document: of_gateway, report };
        let providers = gateway.providers(block.providers, &prices);
        let mut organization =
            gateway.organization(block.organization_policy, &block.rate_limits, &providers);
        organization.eu_only = file.sovereignty.mode == Some(SovereigntyMode::EuStrict);
        let days = file.content_retention_days.unwrap_or(RETENTION_DAYS_DEFAULT);
        let days = if_set(days)
            .ok_or_else(|| document.problem("content_retention_days", "expected 1 or more"))?;
        organization.retention = Duration::from_secs(86_400) * days;
        let responses = &block.openshell.response_governance;
        let timeout = responses.settlement_timeout.and_then(|it| if_set(it.0));
        organization.settlement_timeout = timeout.unwrap_or(SETTLEMENT_TIMEOUT_DEFAULT);
        organization.sandbox_streams = responses.streams;
        let proxy = proxy::settings(block.listen_prefix, block.timeouts, of_gateway)?;
        let listens = block.openshell.enabled && block.enabled != Some(false);
        let openshell = listens.then(|| gateway.openshell(block.openshell));
        let openshell = openshell.and_then(|openshell| report.take(openshell));

        let Fleet { agents, mut profiles, queries, .. } =
            Fleet::read(&agents, &organization, report);
        let base = self.config_file.parent().unwrap_or(&self.config_file);
        profiles
            .values_mut()
            .for_each(|it| it.file = it.file.strip_prefix(base).unwrap_or(&it.file).into());
        let public_url = self.variable("public_url").or(file.public_url.as_deref()).map(|it| {
            let origin =
                crate::urls::plain_url(it).filter(|it| it.path() == "/" && it.query().is_none());
            origin.map(|it| it.origin().ascii_serialization()).ok_or_else(|| {
                document.problem("public_url", "expected http or https and a host, with no path")
            })
        });
        let settings = Settings {
            config_file: self.config_file.clone(),
            reload_interval: self.reload_interval(file.agents_reload_interval)?,
            disk_reserve_bytes: u64::from(
                file.log.disk_reserve_mb.unwrap_or(DISK_RESERVE_MB_DEFAULT),
            ) << 20,
            pii_allow,
            openshell,
            proxy: Some(proxy).filter(|_| block.enabled != Some(false)),
            api_tls: self.tls(file.api.tls, &document, "api.tls")?,
            public_url: public_url.transpose()?,
            webhooks,
            queries,
            profiles,
            prices: prices.describe(),
        };
        let providers = providers.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
        proxy::check_fallbacks(&providers, of_gateway)?;
        let webhooks = settings.webhooks.keys().cloned().collect();
        let policy =
            Policy { organization, providers, agents, currency: prices.currency, webhooks };
        Ok(Config { policy, settings })
    }

    fn read_prices(&self, named: Option<&Path>, watched: &mut Watched) -> Result<Prices, Problem> {
        // The Go Talon's `init` writes the default path into the file, whether or not it exists.
        let default = Path::new(DEFAULT_PRICE_FILE);
        let optional = named.is_none_or(|named| named == default);
        let path = self.resolve(&self.config_file, named.unwrap_or(default));
        watched.files.push(path.clone());
        Prices::read(match optional && !path.exists() {
            true => Document::empty(&path),
            false => Document::read(&path)?,
        })
    }

    fn reload_interval(&self, in_file: Option<Span>) -> Result<Option<Duration>, Problem> {
        let variable =
            self.variable("agents_reload_interval").map(|it| Span::try_from(it.to_owned()));
        let invalid =
            |message| Problem::in_file(Path::new("TALON_AGENTS_RELOAD_INTERVAL"), message);
        let interval = variable.transpose().map_err(invalid)?.or(in_file);
        Ok(if_set(interval.map_or(RELOAD_DEFAULT, |it| it.0)).map(|it| it.max(RELOAD_MIN)))
    }
}
