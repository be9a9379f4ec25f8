//! Tells whether an endpoint could lead to a governed host under another name than the one by which
//! Talon's entry selects it.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use glob::Pattern;
use ipnet::IpNet;
use serde::Deserialize;
use talon_config::{Interceptor, OpenShell};
use talon_domain::ids::Host;
use talon_domain::interception::PolicyGap;
use talon_domain::policy::Policy;

use super::entries::Entries;
use super::host_pattern::{HostPattern, could_be_an_address};

const HOST_BYTES_MAX: usize = 253;
/// In a sandbox, each of these is the machine that it runs on.
const NAMES_OF_THE_MACHINE: [&str; 3] =
    ["host.openshell.internal", "host.containers.internal", "host.docker.internal"];

/// The part of a rule's endpoint that says where it leads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Endpoint {
    /// It may have wildcards. If it is empty, the endpoint admits any name or address in `allowed_ips`.
    host: String,
    #[serde(alias = "allowed_ips")]
    allowed_ips: Vec<String>,
    /// Cedar's `*` spans labels, and that of a YAML policy does not.
    #[serde(skip)]
    is_from_cedar: bool,
}

impl Endpoint {
    pub(super) fn from_cedar(host: String) -> Self {
        Self { host, allowed_ips: Vec::new(), is_from_cedar: true }
    }

    /// The host in lower case, and with no dot at its end.
    fn plain_host(&self) -> String {
        self.host.trim().trim_end_matches('.').to_ascii_lowercase()
    }

    /// Whether it admits any name below this one.
    fn reaches_below(&self, name: &str) -> bool {
        let host = self.plain_host();
        if self.is_from_cedar
            && let Some((_, ending)) = host.rsplit_once('*')
            && format!(".{name}").ends_with(ending)
        {
            return true;
        }
        match HostPattern::parse(&host) {
            Some(pattern) => pattern.matches_any_below(name),
            None => host.ends_with(&format!(".{name}")),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.is_empty() {
            write!(f, "allowed_ips {}", self.allowed_ips.join(" "))
        } else {
            f.write_str(&self.host)
        }
    }
}

/// The hosts of the providers and the MCP servers, and what the operator has said of other ways to them.
pub(super) struct GovernedHosts<'a> {
    hosts: BTreeSet<&'a Host>,
    providers: BTreeSet<&'a Host>,
    aliases: BTreeSet<&'a str>,
    allowed_addresses: &'a [IpNet],
}

fn is_this_machine(host: &Host) -> bool {
    let host = host.as_str();
    NAMES_OF_THE_MACHINE.contains(&host)
        || host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl<'a> GovernedHosts<'a> {
    pub(super) fn new(policy: &'a Policy, settings: &'a OpenShell) -> Self {
        let hosts = policy.governed_hosts();
        let interceptor = settings.interceptor.as_ref();
        let listed = interceptor.iter().flat_map(|interceptor| &interceptor.aliases);
        let mut aliases: BTreeSet<_> = listed.map(Host::as_str).collect();
        if hosts.iter().any(|host| is_this_machine(host)) {
            aliases.extend(NAMES_OF_THE_MACHINE);
        }
        aliases.retain(|alias| !hosts.iter().any(|host| host.as_str() == *alias));
        Self {
            providers: policy.providers.values().map(|provider| &provider.host).collect(),
            allowed_addresses: interceptor
                .map_or(&[], |interceptor| &interceptor.allowed_addresses),
            hosts,
            aliases,
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &'a Host> {
        self.hosts.iter().copied()
    }

    /// Whether the entries leave no way around, whatever a rule admits.
    pub(super) fn are_guarded_under_any_name(&self, entries: &Entries<'_>) -> bool {
        entries.guard_every_address()
            && self.aliases.iter().all(|alias| entries.guard(alias))
            && self.providers.iter().all(|provider| entries.guard_all_below(provider.as_str()))
    }

    /// The way around Talon that the endpoint opens under these entries, if it opens one.
    pub(super) fn gap_in(&self, endpoint: &Endpoint, entries: &Entries<'_>) -> Option<PolicyGap> {
        if endpoint.host.len() > HOST_BYTES_MAX {
            return Some(PolicyGap::Unreadable);
        }
        let host = endpoint.plain_host();
        if host.is_empty() {
            let is_safe =
                self.are_allowed(&endpoint.allowed_ips) || self.are_guarded_under_any_name(entries);
            return (!is_safe).then_some(PolicyGap::Address);
        }
        if self.hosts.iter().any(|governed| governed.as_str() == host) {
            // An entry that names the host may miss it when it is spelt with a dot at its end.
            let is_safe = !endpoint.host.trim().ends_with('.') || entries.guard_every_address();
            return (!is_safe).then_some(PolicyGap::Alias);
        }
        if could_be_an_address(&host) && !self.is_safe_address(&host, entries) {
            return Some(PolicyGap::Address);
        }
        let is_an_alias = self.has_unguarded_region(endpoint, entries)
            || self.has_unguarded_alias(&host, entries);
        is_an_alias.then_some(PolicyGap::Alias)
    }

    fn are_allowed(&self, networks: &[String]) -> bool {
        let is_allowed = |text: &String| {
            let network = Interceptor::network(text);
            network.is_some_and(|network| {
                self.allowed_addresses.iter().any(|allowed| allowed.contains(&network))
            })
        };
        !networks.is_empty() && networks.iter().all(is_allowed)
    }

    /// An IPv6 address has many spellings, and an entry that names one may miss the others.
    fn is_safe_address(&self, host: &str, entries: &Entries<'_>) -> bool {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address)
                if self.allowed_addresses.iter().any(|allowed| allowed.contains(&address)) =>
            {
                true
            }
            Ok(IpAddr::V4(_)) => entries.guard(host),
            Ok(IpAddr::V6(_)) | Err(_) => entries.guard_every_address(),
        }
    }

    /// A name below a provider's, such as that of a region, counts as an alias too.
    fn has_unguarded_region(&self, endpoint: &Endpoint, entries: &Entries<'_>) -> bool {
        let host = endpoint.plain_host();
        let has_wildcard = host.contains(['*', '?', '[']);
        let providers = self.providers.iter().map(|provider| provider.as_str());
        let mut reached = providers.filter(|provider| endpoint.reaches_below(provider));
        reached.any(|provider| {
            if has_wildcard { !entries.guard_all_below(provider) } else { !entries.guard(&host) }
        })
    }

    fn has_unguarded_alias(&self, host: &str, entries: &Entries<'_>) -> bool {
        // A `*` is taken to span labels here, as Cedar's does, which admits at least what OpenShell's does.
        let Ok(pattern) = Pattern::new(&host.replace("**", "*")) else { return true };
        self.aliases.iter().any(|alias| pattern.matches(alias) && !entries.guard(alias))
    }
}
