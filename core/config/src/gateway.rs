//! Validates the `gateway:` block: providers and the baseline.

use std::collections::BTreeMap;

use talon_domain::{
    Caps, Glob, Host, Lists, Money, Organization, PiiAction, PriceList, Provider, ProviderName,
    Rules,
};
use talon_inspect::providers::{family_by_name, well_known};

use crate::files::config::{OrganizationPolicy, ProviderBlock, RateLimits};
use crate::files::shared::ProviderRef;
use crate::prices::Prices;
use crate::problem::Report;
use crate::urls::plain_url;
use crate::yaml::Document;
use crate::{Problem, Sources, approvals, proxy, recognizers};

const POLICY: &str = "gateway.organization_policy";
const DAILY_DEFAULT: Money = Money::whole(100);
const RUN_DEFAULT: Money = Money::whole(5);
const MONTHLY_DEFAULT: Money = Money::whole(2000);
const ASSUMED_OUTPUT_TOKENS: u32 = 500;
const PROVIDERS_MAX: usize = 256;

/// In these files, 0 means that a figure is not set.
pub(crate) fn if_set<T: Default + PartialEq>(figure: T) -> Option<T> {
    Some(figure).filter(|figure| *figure != T::default())
}

pub(crate) struct Gateway<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) document: &'a Document,
    pub(crate) report: &'a mut Report,
}

impl Gateway<'_> {
    fn fail(&mut self, key: &str, message: impl std::fmt::Display) {
        self.report.errors.push(self.document.problem(key, message));
    }

    fn warn(&mut self, key: &str, message: impl std::fmt::Display) {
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
            let name = ProviderRef::try_from(written).map_err(|it| self.document.problem(&key, it));
            let Some(ProviderRef(name)) = self.report.take(name) else { continue };
            if block.enabled.is_none() {
                self.warn(&key, "it serves nothing without `enabled: true`");
            }
            let enabled = block.enabled == Some(true);
            let provider = enabled.then(|| self.provider(&name, block, prices, &key));
            let provider = provider.and_then(|provider| self.report.take(provider));
            let host = provider.as_ref().map(|provider| &provider.host);
            let shares = |other: &Provider| Some(&other.host) == host;
            if let Some((other, _)) = providers.iter().find(|(_, it)| it.iter().any(shares)) {
                self.warn(&key, format!("{other} has its host, so a sandbox's calls are denied"));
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
        let url =
            block.base_url.as_deref().or(known.map(|known| known.base_url)).and_then(plain_url);
        let host = url.as_ref().and_then(|url| Host::normalized(url.host_str()?));
        let (url, host) = url.zip(host).ok_or_else(|| {
            let expected = "expected an http or https URL with no user name or password";
            self.document.problem(&format!("{key}.base_url"), expected)
        })?;
        let path = url.path().trim_end_matches('/');
        let family = block.api_family.unwrap_or_else(|| family_by_name(name.as_str()));
        let prices = prices.of(name, family)?;
        if prices == PriceList::Models(BTreeMap::new()) {
            self.warn(key, "the price file has no price for it, so its requests are denied");
        }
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
            fallbacks: block.fallback.into_iter().map(|it| (it.provider.0, it.model)).collect(),
            asks_for_usage: block.inject_stream_usage != Some(false),
            store: block.responses_store_mode,
        })
    }

    pub(crate) fn organization(
        &mut self,
        policy: OrganizationPolicy,
        rates: &RateLimits,
        providers: &BTreeMap<ProviderName, Option<Provider>>,
    ) -> Organization {
        let (defaults, bounds) = (policy.defaults, policy.constraints);
        let mut caps = |period: &str, default: Money, ceiling: Money| {
            if if_set(ceiling).is_some_and(|ceiling| default > ceiling) {
                let above = format!("it is above constraints.max_{period}_cost");
                self.fail(&format!("{POLICY}.defaults.{period}_cost"), above);
            }
            (if_set(default), if_set(ceiling))
        };
        let session = caps("session", defaults.session_cost, bounds.max_session_cost);
        let daily = caps("daily", defaults.daily_cost, bounds.max_daily_cost);
        let monthly = caps("monthly", defaults.monthly_cost, bounds.max_monthly_cost);

        let constraints = format!("{POLICY}.constraints");
        let allowed: Vec<_> = bounds.allowed_providers.into_iter().map(|it| it.0).collect();
        for name in allowed.iter().filter(|name| !providers.contains_key(*name)) {
            let key = format!("{constraints}.allowed_providers");
            self.fail(&key, format!("{name} is not under gateway.providers"));
        }
        let key = format!("{POLICY}.custom_recognizers");
        let recognizers = recognizers::read(policy.custom_recognizers, &[], self.document, &key);
        let key = format!("{constraints}.action_approvals");
        if bounds.action_approvals.expires_after.is_some() {
            self.fail(&format!("{key}.expires_after"), "set it in each agent's policies.approvals");
        }
        let approvals = approvals::read(bounds.action_approvals, self.document, &key);
        let key = format!("{POLICY}.defaults.retry");
        let retry = defaults.retry.map(|it| proxy::retry(it, self.document, &key));
        let pii_action = defaults.pii_action.unwrap_or(PiiAction::Warn);
        let rules = Rules {
            providers: allowed,
            models: self.models(&constraints, bounds.allowed_models, bounds.blocked_models),
            tools: Lists { allowed: bounds.allowed_tools, blocked: bounds.forbidden_tools },
            tool_action: defaults.tool_policy_action,
            pii_action,
            response_pii_action: defaults.response_pii_action.unwrap_or(pii_action),
            approvals: self.report.take(approvals).unwrap_or_default(),
            max_tier: bounds.max_data_tier.map(|tier| tier.0),
            egress: bounds.egress.map(Into::into),
            requests_per_min: if_set(rates.per_agent_requests_per_min),
            recognizers: self.report.take(recognizers).unwrap_or_default(),
            pseudonyms: defaults.pseudonyms,
            retry: retry.and_then(|it| self.report.take(it)),
            ..Rules::default()
        };
        let assumed = defaults.assumed_output_tokens.unwrap_or(ASSUMED_OUTPUT_TOKENS);
        Organization {
            default_caps: Caps {
                run: if_set(defaults.run_cost).or(Some(RUN_DEFAULT)),
                request: None,
                session: session.0,
                daily: daily.0.or(Some(DAILY_DEFAULT)),
                monthly: monthly.0.or(Some(MONTHLY_DEFAULT)),
            },
            ceilings: Caps {
                request: None,
                session: session.1,
                daily: daily.1,
                monthly: monthly.1,
                run: None,
            },
            rules,
            tool_content: policy.scan_tool_content,
            uninspected: bounds.uninspected_content,
            unredactable: bounds.pii_in_signed_content,
            unpriced: defaults.unpriced_models,
            assumed_output_tokens: assumed.into(),
            global_requests_per_min: if_set(rates.global_requests_per_min),
            ..Organization::default()
        }
    }
}
