//! One load of all the files.

use std::path::Path;
use std::time::Duration;

use talon_domain::policy::{Organization, Policy};

use crate::actions::AllowedCommands;
use crate::agents::Fleet;
use crate::detection::DetectionReader;
use crate::files::config::{ConfigFile, SovereigntyMode};
use crate::files::shared::{Span, if_set};
use crate::flow::{self, FlowAllow};
use crate::gateway::{GatewayReader, budgets, built_in};
use crate::problem::Report;
use crate::sso::SsoReader;
use crate::urls::plain_url;
use crate::yaml::Document;
use crate::{
    AgentSource, InstallationDeclarations, LogSettings, Problem, Settings, Sources, Watched,
    declarations, headers, legacy, proxy, recognizers, webhooks,
};

const RELOAD_DEFAULT: Duration = Duration::from_secs(2);
const RETENTION_DAYS_DEFAULT: u32 = 400;
const SETTLEMENT_TIMEOUT_DEFAULT: Duration = Duration::from_secs(300);
/// This leaves room for a few of the store's tables to be written again.
const DISK_RESERVE_MB_DEFAULT: u32 = 256;
const RELOAD_MIN: Duration = Duration::from_secs(1);

/// A valid configuration.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// The part that goes into the log.
    pub policy: Policy,
    /// The part that is sealed beside it.
    pub settings: Settings,
}

/// The result of one load, whether or not it succeeded.
#[derive(Debug)]
pub struct Loaded {
    /// A failed load has at least one error.
    pub config: Result<Config, Vec<Problem>>,
    pub warnings: Vec<Problem>,
    /// What valid settings mean, where they are easy to misread. These are not faults.
    pub notes: Vec<Problem>,
    /// The files whose change could give another result.
    pub watched: Watched,
}

impl Sources {
    /// Reads and validates all the files as they are now.
    pub fn load(&self) -> Loaded {
        self.load_with(None)
    }

    /// Like [`load`](Self::load), but `agents` replaces the agent files that the configuration names.
    pub fn load_with(&self, agents: Option<AgentSource>) -> Loaded {
        let mut report = Report::default();
        let files = [&self.config_file].into_iter().chain(&self.gateway_file).cloned().collect();
        let mut watched = Watched { files, agents_dir: None };
        let config = self.read_all(agents, &mut watched, &mut report);
        let config = report.take(config).filter(|_| report.errors.is_empty());
        let Report { errors, warnings, notes } = report;
        Loaded { config: config.ok_or(errors), warnings, notes, watched }
    }

    fn read_all(
        &self,
        agents: Option<AgentSource>,
        watched: &mut Watched,
        report: &mut Report,
    ) -> Result<Config, Problem> {
        let mut document = self.read_config()?;
        let reads_every_agent = agents.is_none();
        let agents = agents.unwrap_or(self.installation_in(&document)?.agents);
        match &agents {
            AgentSource::Dir(dir) => watched.agents_dir = Some(dir.clone()),
            AgentSource::File { path, .. } => watched.files.push(path.clone()),
        }
        prepare(&mut document, report);
        let mut file: ConfigFile = document.typed()?;
        let prices = self.read_prices(file.llm.pricing_file.as_deref(), watched)?;
        let gateway_document = self.read_gateway_file(report)?;
        if let Some(gateway_document) = &gateway_document {
            file.gateway = gateway_document.typed::<ConfigFile>()?.gateway;
        }
        let gateway_document = gateway_document.as_ref().unwrap_or(&document);
        let mut block = file.gateway;
        let serves_models = block.enabled != Some(false);

        let built_in = built_in::settings(&block.organization_policy, gateway_document);
        let cost_url = block.organization_policy.cost_webhook_url.take();
        let cost_webhook = webhooks::for_costs(cost_url, gateway_document)?;
        let webhooks = webhooks::read(file.webhooks, file.exporters, &document, cost_webhook)?;
        let pii_allow = std::mem::take(&mut block.organization_policy.pii_allow);
        let flow_block = std::mem::take(&mut block.organization_policy.constraints.flow);
        let flow = flow::read(flow_block, gateway_document, flow::IN_BASELINE);
        let flow = report.take(flow).unwrap_or_default();

        let detection = DetectionReader { sources: self, document: &document, report, watched }
            .read(file.detection, file.scanner);

        let mut gateway = GatewayReader { sources: self, document: gateway_document, report };
        let headers = gateway.fixed_headers(&mut block.providers);
        let credentials = gateway.credential_sources(&block.providers);
        let providers = gateway.providers(block.providers, &prices);
        let models = gateway.model_names(block.models, &providers);
        let mcp_servers = gateway.mcp_servers(std::mem::take(&mut block.openshell.mcp_servers))?;
        let responses = &block.openshell.response_governance;
        let settlement_timeout = responses.settlement_timeout.and_then(|span| if_set(span.0));
        let baseline =
            gateway.organization(block.organization_policy, &block.rate_limits, &providers);
        let mut organization = Organization {
            eu_only: file.sovereignty.mode == Some(SovereigntyMode::EuStrict),
            prefers_eu: file.sovereignty.mode == Some(SovereigntyMode::EuPreferred),
            retention: retention(file.content_retention_days, &document)?,
            settlement_timeout: settlement_timeout.unwrap_or(SETTLEMENT_TIMEOUT_DEFAULT),
            sandbox_streams: responses.streams,
            interception: block.openshell.interceptor.rules(),
            mcp_servers,
            detectors: detection.detectors,
            ..baseline
        };
        organization.rules.flow = flow.policy;
        gateway.check_rules_on_tools(&organization);
        recognizers::add_street_addresses_to_a_model(&mut organization);
        let proxy = proxy::settings(
            block.listen_prefix,
            block.timeouts,
            headers,
            credentials,
            gateway_document,
        )?;
        let enabled = providers.into_iter().filter_map(|(name, provider)| Some((name, provider?)));
        let providers = enabled.collect();
        let mut openshell = None;
        if serves_models && block.openshell.enabled {
            gateway.warn_of_shared_hosts(&providers);
            let listener = gateway.openshell(block.openshell);
            openshell = report.take(listener);
        }

        let allowed = AllowedCommands::read(file.mcp.allowed_commands, self, &document, report)?;
        let mut fleet = Fleet::read(&agents, &organization, &allowed, report);
        if reads_every_agent && report.errors.is_empty() {
            let shared = &organization.shared;
            let warnings = budgets::limits_on_no_agent(shared, &fleet.agents, gateway_document);
            report.warnings.extend(warnings);
        }
        fleet.shorten_paths(self.config_file.parent().unwrap_or(&self.config_file));
        let disk_reserve_mb = file.log.disk_reserve_mb.unwrap_or(DISK_RESERVE_MB_DEFAULT);
        let public_url = self.public_url(file.public_url.as_deref(), &document)?;
        let mut sso_reader = SsoReader { document: &document, agents: &fleet.agents, report };
        let sso =
            file.sso.map(|block| sso_reader.read(block, public_url.as_deref())).transpose()?;
        let settings = Settings {
            config_file: self.config_file.clone(),
            reload_interval: self.reload_interval(file.agents_reload_interval)?,
            disk_reserve_bytes: u64::from(disk_reserve_mb) << 20,
            pii_allow,
            openshell,
            proxy: serves_models.then_some(proxy),
            api_tls: self.tls(file.api.tls, &document, "api.tls")?,
            public_url,
            sso,
            webhooks,
            queries: fleet.queries,
            profiles: fleet.profiles,
            claimable_by: fleet.claimable_by,
            sources: fleet.sources,
            flow_allow: FlowAllow { baseline: flow.allowed, agents: fleet.flow_allow },
            prices: prices.describe(),
            network: self.read_network(file.network, &document, watched)?,
            detectors: detection.settings,
            built_in,
            log: LogSettings::read(&file.log, &document)?,
            compliance: file.compliance,
            agent_compliance: fleet.compliance,
        };
        let policy = Policy {
            organization,
            providers,
            agents: fleet.agents,
            currency: prices.currency,
            webhooks: webhooks::starting_when_added(&settings.webhooks),
            evidence_exporters: webhooks::exporting_evidence(&settings.webhooks),
            models,
        };
        proxy::check_fallbacks(&policy.providers, gateway_document)?;
        Ok(Config { policy, settings })
    }

    /// The other file that holds the `gateway:` block, if there is one.
    fn read_gateway_file(&self, report: &mut Report) -> Result<Option<Document>, Problem> {
        let Some(path) = &self.gateway_file else { return Ok(None) };
        let mut document = Document::read(path)?;
        prepare(&mut document, report);
        Ok(Some(document))
    }

    fn public_url(
        &self,
        in_file: Option<&str>,
        document: &Document,
    ) -> Result<Option<String>, Problem> {
        let Some(written) = self.variable("public_url").or(in_file) else { return Ok(None) };
        match plain_url(written) {
            Some(url) if url.path() == "/" && url.query().is_none() => {
                Ok(Some(url.origin().ascii_serialization()))
            }
            _ => {
                Err(document
                    .problem("public_url", "expected http or https and a host, with no path"))
            }
        }
    }

    /// Reads the configuration file alone, for a command that needs one setting. Warnings are left to `load`.
    pub(crate) fn read_config_file(&self) -> Result<(ConfigFile, Document), Problem> {
        let mut document = self.read_config()?;
        prepare(&mut document, &mut Report::default());
        Ok((document.typed()?, document))
    }

    /// `None` turns reloading off.
    fn reload_interval(&self, in_file: Option<Span>) -> Result<Option<Duration>, Problem> {
        let invalid =
            |message| Problem::in_file(Path::new("TALON_AGENTS_RELOAD_INTERVAL"), message);
        let written = match self.variable("agents_reload_interval") {
            Some(text) => Some(Span::try_from(text.to_owned()).map_err(invalid)?),
            None => in_file,
        };
        let interval = written.map_or(RELOAD_DEFAULT, |span| span.0);
        Ok(if_set(interval).map(|interval| interval.max(RELOAD_MIN)))
    }
}

/// Makes a configuration file ready to be read strictly.
fn prepare(document: &mut Document, report: &mut Report) {
    legacy::remove(document, legacy::CONFIG, report);
    declarations::remove_unreadable::<InstallationDeclarations>(document, report);
    headers::fill_in_empty_values(document);
}

fn retention(days: Option<u32>, document: &Document) -> Result<Duration, Problem> {
    match days.unwrap_or(RETENTION_DAYS_DEFAULT) {
        0 => Err(document.problem("content_retention_days", "expected 1 or more")),
        days => Ok(Duration::from_secs(86_400) * days),
    }
}
