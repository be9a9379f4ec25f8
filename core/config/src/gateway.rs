//! Validates the `gateway:` block: providers and the baseline.

pub(crate) mod budgets;
pub(crate) mod built_in;

use std::collections::BTreeMap;

use talon_domain::family::Family;
use talon_domain::ids::{Host, ProviderName};
use talon_domain::money::{Money, PriceList};
use talon_domain::policy::{
    AttachmentAction, Attachments, Caps, Glob, Lists, Organization, Permission, PiiAction,
    Provider, Rules,
};
use talon_inspect::providers::{
    default_price_list, family_by_name, takes_stream_options, well_known, well_known_at,
};

use crate::files::config::ProviderBlock;
use crate::files::detection::AttachmentBlock;
use crate::files::organization::{OrganizationPolicy, RateLimits};
use crate::files::shared::{ProviderRef, if_set};
use crate::prices::{Prices, ProviderTariff};
use crate::problem::Report;
use crate::recognizers::DetectorKeys;
use crate::urls::plain_url;
use crate::yaml::Document;
use crate::{FixedHeaders, Problem, Sources, approvals, cloud_urls, proxy, recognizers};

const POLICY: &str = "gateway.organization_policy";
const DAILY_DEFAULT: Money = Money::whole(100);
const RUN_DEFAULT: Money = Money::whole(5);
const MONTHLY_DEFAULT: Money = Money::whole(2000);
const ASSUMED_OUTPUT_TOKENS: u32 = 500;
const ATTACHMENT_MB_DEFAULT: u32 = 10;
const PROVIDERS_MAX: usize = 256;

/// Validates the `gateway:` block, and goes on after a problem where it can.
pub(crate) struct GatewayReader<'a> {
    pub(crate) sources: &'a Sources,
    /// The file that holds the block.
    pub(crate) document: &'a Document,
    pub(crate) report: &'a mut Report,
}

impl GatewayReader<'_> {
    pub(crate) fn fail(&mut self, key: &str, message: impl std::fmt::Display) {
        self.report.errors.push(self.document.problem(key, message));
    }

    pub(crate) fn warn(&mut self, key: &str, message: impl std::fmt::Display) {
        self.report.warnings.push(self.document.problem(key, message));
    }

    fn models(&mut self, parent: &str, allowed: Vec<Glob>, blocked: Vec<Glob>) -> Lists {
        if allowed.iter().any(|glob| glob.as_str() == "*") {
            self.fail(
                &format!("{parent}.allowed_models"),
                "leave the list out to allow every model",
            );
        }
        Lists { allowed, blocked }
    }

    /// Takes the `headers:` out of the providers' blocks. They may be sensitive, so they are no policy.
    pub(crate) fn fixed_headers(
        &mut self,
        blocks: &mut BTreeMap<String, ProviderBlock>,
    ) -> BTreeMap<ProviderName, FixedHeaders> {
        let mut by_provider = BTreeMap::new();
        for (written, block) in blocks.iter_mut().filter(|(_, block)| !block.headers.is_empty()) {
            // A name that is not valid is reported when its provider is read.
            let Ok(ProviderRef(name)) = ProviderRef::try_from(written.clone()) else { continue };
            let key = format!("gateway.providers.{written}.headers");
            let read = FixedHeaders::read(std::mem::take(&mut block.headers), self.document, &key);
            if let Some(headers) = self.report.take(read) {
                by_provider.insert(name, headers);
            }
        }
        by_provider
    }

    /// Every configured provider, as `None` if it is not enabled.
    pub(crate) fn providers(
        &mut self,
        blocks: BTreeMap<String, ProviderBlock>,
        prices: &Prices,
    ) -> BTreeMap<ProviderName, Option<Provider>> {
        let mut providers = BTreeMap::<_, Option<Provider>>::new();
        if blocks.len() > PROVIDERS_MAX {
            self.fail("gateway.providers", format!("at most {PROVIDERS_MAX}"));
            return providers;
        }
        for (written, block) in blocks {
            let key = format!("gateway.providers.{written}");
            let name =
                ProviderRef::try_from(written).map_err(|error| self.document.problem(&key, error));
            let Some(ProviderRef(name)) = self.report.take(name) else { continue };
            if block.enabled.is_none() {
                self.warn(&key, "it serves nothing without `enabled: true`");
            }
            let mut provider = None;
            if block.enabled == Some(true) {
                let validated = self.provider(&name, block, prices, &key);
                provider = self.report.take(validated);
            }
            if providers.insert(name, provider).is_some() {
                self.fail(&key, "another provider has this name in another letter case");
            }
        }
        providers
    }

    fn provider(
        &mut self,
        name: &ProviderName,
        block: ProviderBlock,
        prices: &Prices,
        key: &str,
    ) -> Result<Provider, Problem> {
        let known = well_known(name.as_str());
        let vertex_place = cloud_urls::vertex_place(&block, self.document, key)?;
        let invalid_url = || {
            let expected = match block.api_family.filter(|_| block.base_url.is_none()) {
                Some(Family::Bedrock) => {
                    "expected a URL such as https://bedrock-runtime.us-east-1.amazonaws.com"
                }
                Some(Family::Vertex) => "expected a URL, or `project` and `location` beside it",
                _ => "expected an http or https URL with no user name or password",
            };
            self.document.problem(&format!("{key}.base_url"), expected)
        };
        let in_a_cloud = cloud_urls::default_url(&block);
        let default_url = in_a_cloud.as_deref().or(known.map(|known| known.base_url));
        let url = block
            .base_url
            .as_deref()
            .or(default_url)
            .and_then(plain_url)
            .ok_or_else(invalid_url)?;
        let host = url.host_str().and_then(Host::normalized).ok_or_else(invalid_url)?;
        let family = block.api_family.unwrap_or_else(|| family_by_name(name.as_str()));
        let mut path = url.path().trim_end_matches('/');
        if family == Family::Vertex {
            path = cloud_urls::without_vertex_version(path);
        }
        if block.api_family.is_none() && matches!(name.as_str(), "bedrock" | "vertex") {
            self.warn(
                key,
                format!("it is taken for the openai family; set `api_family: {name}` or `openai`"),
            );
        }
        let mut tariff = self.tariff(name, &host, family, prices, key)?;
        if family == Family::Vertex && cloud_urls::is_regional(vertex_place.as_ref(), &host) {
            tariff.make_regional();
        }
        let (prices, price_details) = tariff.into_parts();
        if prices == PriceList::Models(BTreeMap::new()) {
            self.warn(key, "the price file has no price for it, so its requests are denied");
        }
        let asks_for_usage =
            block.inject_stream_usage.unwrap_or_else(|| takes_stream_options(name.as_str(), &host));
        Ok(Provider {
            host,
            url: [&url.origin().ascii_serialization(), path].into_iter().collect(),
            base_path: path.strip_suffix("/v1").unwrap_or(path).into(),
            family,
            region: block.region.map_or_else(|| known?.region.parse().ok(), |region| region.0),
            secret: block.secret_name,
            models: self.models(key, block.allowed_models, block.blocked_models),
            aliases: block.model_aliases,
            tools: Lists { allowed: Vec::new(), blocked: block.forbidden_tools },
            tool_action: block.tool_policy_action,
            prices,
            price_details,
            fallbacks: block
                .fallback
                .into_iter()
                .map(|next| (next.provider.0, next.model))
                .collect(),
            asks_for_usage,
            store: block.responses_store_mode,
            run_api: block.run_api,
            vertex_place,
        })
    }

    /// A provider that no table lists takes the prices of the provider at its host, or else those of
    /// its API family.
    fn tariff(
        &mut self,
        name: &ProviderName,
        host: &Host,
        family: Family,
        prices: &Prices,
        key: &str,
    ) -> Result<ProviderTariff, Problem> {
        let lender = default_price_list(family);
        // Only its cloud has such a family's API. Azure sells OpenAI's models and tools at OpenAI's prices.
        let is_a_cloud = matches!(family, Family::Azure | Family::Bedrock | Family::Vertex);
        let in_its_cloud = is_a_cloud.then_some(lender);
        let list_prices = match well_known_at(host).map(|known| known.name).or(in_its_cloud) {
            Some(seller) => Some(prices.of(seller)?.unwrap_or_default()),
            None => None,
        };
        if let Some(mut own) = prices.of(name.as_str())? {
            own.borrow_fees(list_prices.unwrap_or_default());
            return Ok(own);
        }
        if let Some(list_prices) = list_prices {
            return Ok(list_prices);
        }
        let Some(borrowed) = prices.of(lender)? else { return Ok(ProviderTariff::default()) };
        let warning = format!(
            "it has no prices, so its calls are charged at {lender}'s, and a model that {lender} \
             lacks at the highest of those. Run `talon prices import`, or in the price file give it \
             its models, `{{inherit: {lender}}}` if that is right, or `{{models: {{}}}}` if it is free"
        );
        self.warn(key, warning);
        Ok(borrowed)
    }

    /// The organization's baseline. Its fields that come from other blocks are left as defaults.
    pub(crate) fn organization(
        &mut self,
        policy: OrganizationPolicy,
        rates: &RateLimits,
        providers: &BTreeMap<ProviderName, Option<Provider>>,
    ) -> Organization {
        let defaults = &policy.defaults;
        let bounds = &policy.constraints;
        self.check_cap("session", defaults.session_cost, bounds.max_session_cost);
        self.check_cap("daily", defaults.daily_cost, bounds.max_daily_cost);
        self.check_cap("monthly", defaults.monthly_cost, bounds.max_monthly_cost);
        for ProviderRef(name) in &bounds.allowed_providers {
            if !providers.contains_key(name) {
                let key = format!("{POLICY}.constraints.allowed_providers");
                self.fail(&key, format!("{name} is not under gateway.providers"));
            }
        }
        let assumed_output_tokens = defaults.assumed_output_tokens.unwrap_or(ASSUMED_OUTPUT_TOKENS);
        let mut organization = Organization {
            default_caps: Caps {
                request: None,
                session: if_set(defaults.session_cost),
                daily: if_set(defaults.daily_cost).or(Some(DAILY_DEFAULT)),
                monthly: if_set(defaults.monthly_cost).or(Some(MONTHLY_DEFAULT)),
                run: if_set(defaults.run_cost).or(Some(RUN_DEFAULT)),
            },
            ceilings: Caps {
                request: None,
                session: if_set(bounds.max_session_cost),
                daily: if_set(bounds.max_daily_cost),
                monthly: if_set(bounds.max_monthly_cost),
                run: None,
            },
            tool_content: policy.scan_tool_content,
            uninspected: bounds.uninspected_content,
            unredactable: bounds.pii_in_signed_content,
            enabled_routes: bounds.enabled_routes.clone(),
            attachments: attachments(&defaults.attachment_policy, bounds.pii_in_pdf),
            unpriced: defaults.unpriced_models,
            assumed_output_tokens: assumed_output_tokens.into(),
            global_requests_per_min: if_set(rates.global_requests_per_min),
            shared: self.shared_limits(&policy, rates),
            ..Organization::default()
        };
        self.report.notes.extend(budgets::notes_on_baseline(&policy, &organization, self.document));
        organization.rules = self.baseline_rules(policy, rates);
        organization
    }

    fn check_cap(&mut self, period: &str, default: Money, ceiling: Money) {
        if if_set(ceiling).is_some_and(|ceiling| default > ceiling) {
            let above = format!("it is above constraints.max_{period}_cost");
            self.fail(&format!("{POLICY}.defaults.{period}_cost"), above);
        }
    }

    fn baseline_rules(&mut self, policy: OrganizationPolicy, rates: &RateLimits) -> Rules {
        let OrganizationPolicy { defaults, constraints: bounds, .. } = policy;
        let constraints = format!("{POLICY}.constraints");
        let keys = DetectorKeys {
            custom_recognizers: policy.custom_recognizers,
            additional_entities: policy.additional_entities,
            trial_entities: policy.trial_entities,
        };
        let detectors = recognizers::read(keys, &Rules::default(), self.document, POLICY);
        let key = format!("{constraints}.action_approvals");
        if bounds.action_approvals.expires_after.is_some() {
            self.fail(&format!("{key}.expires_after"), "set it in each agent's policies.approvals");
        }
        let approvals = approvals::read(bounds.action_approvals, self.document, &key);
        let key = format!("{POLICY}.defaults.retry");
        let retry = proxy::retry(defaults.retry, self.document, &key);
        let pii_action = defaults.pii_action.unwrap_or(PiiAction::Warn);
        Rules {
            providers: bounds.allowed_providers.into_iter().map(|provider| provider.0).collect(),
            models: self.models(&constraints, bounds.allowed_models, bounds.blocked_models),
            forbidden_service_tiers: bounds.forbidden_service_tiers,
            tools: Lists { allowed: bounds.allowed_tools, blocked: bounds.forbidden_tools },
            tool_action: defaults.tool_policy_action,
            pii_action,
            response_pii_action: defaults.response_pii_action.unwrap_or(pii_action),
            approvals: self.report.take(approvals).unwrap_or_default(),
            max_tier: bounds.max_data_tier.map(|tier| tier.0),
            egress: bounds.egress.map(Into::into),
            requests_per_min: if_set(rates.per_agent_requests_per_min),
            tokens_per_min: if_set(rates.per_agent_tokens_per_min),
            pseudonyms: defaults.pseudonyms,
            retry: self.report.take(retry).flatten(),
            ..self.report.take(detectors).unwrap_or_default()
        }
    }
}

fn attachments(block: &AttachmentBlock, pii_in_pdf: Permission) -> Attachments {
    let megabytes = block.max_file_size_mb.unwrap_or(ATTACHMENT_MB_DEFAULT);
    let is_limited = block.action == AttachmentAction::Block && megabytes > 0;
    let max_bytes = is_limited.then_some(u64::from(megabytes) << 20);
    Attachments { action: block.action, max_bytes, pii_in_pdf }
}
