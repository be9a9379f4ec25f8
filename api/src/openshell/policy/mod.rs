//! Reads an OpenShell sandbox policy for the ways in which its traffic could go around Talon.
//!
//! It only gathers facts, and the writer decides on them. Whatever it cannot read counts as a way around.

mod cedar;
mod entries;
mod host_pattern;
mod reach;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use talon_config::OpenShell;
use talon_domain::interception::{PolicyGap, PolicyGaps};
use talon_domain::policy::Policy;

use self::entries::{Entries, Entry};
use self::reach::{Endpoint, GovernedHosts};

/// A refusal quotes at most this many names from the policy, and shortens each to this length.
const CULPRITS_MAX: usize = 5;
const CULPRIT_CHARACTERS_MAX: usize = 80;

/// The parts of a policy that bear on where traffic goes. The gateway writes names in camel case, and a
/// policy's file in snake case.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SandboxPolicy {
    #[serde(alias = "network_middlewares")]
    network_middlewares: BTreeMap<String, Entry>,
    #[serde(alias = "network_policies")]
    network_policies: Value,
    #[serde(alias = "cedar_policy")]
    cedar_policy: Option<CedarPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CedarPolicy {
    source: String,
}

/// What a check has found.
#[derive(Debug, Default)]
pub struct PolicyFindings {
    pub gaps: PolicyGaps,
    /// The entries and endpoints that cause the gaps. They are the author's text, and are never logged.
    pub culprits: BTreeSet<String>,
    /// The middleware entries with which the policy would have no gap.
    pub(super) amended_entries: Option<Value>,
}

impl PolicyFindings {
    pub(super) fn unreadable() -> Self {
        let mut findings = Self::default();
        findings.gaps.kinds.insert(PolicyGap::Unreadable);
        findings
    }

    fn add(&mut self, gap: PolicyGap, culprit: &str) {
        self.gaps.kinds.insert(gap);
        if self.culprits.len() < CULPRITS_MAX {
            let shown = culprit.chars().take(CULPRIT_CHARACTERS_MAX);
            self.culprits.insert(shown.flat_map(char::escape_default).collect());
        }
    }

    fn has_gaps(&self) -> bool {
        !self.gaps.kinds.is_empty()
    }
}

/// Checks policies and rules against the hosts that one configuration governs.
pub struct PolicyCheck<'a> {
    /// The name under which the middleware is registered.
    middleware: &'a str,
    hosts: GovernedHosts<'a>,
}

impl<'a> PolicyCheck<'a> {
    /// A check for an installation with this policy and these settings.
    pub fn new(policy: &'a Policy, settings: &'a OpenShell) -> Self {
        Self { middleware: settings.name.as_str(), hosts: GovernedHosts::new(policy, settings) }
    }

    /// Checks a whole policy. Talon's entry must select every governed host, admitted yet or not,
    /// since a later rule can admit one without a new policy.
    pub fn of_policy(&self, policy: &Value) -> PolicyFindings {
        let Ok(policy) = SandboxPolicy::deserialize(policy) else {
            return PolicyFindings::unreadable();
        };
        let mut findings = self.with_entries(&policy, &policy.network_middlewares);
        if !findings.has_gaps() {
            return findings;
        }
        let amended = entries::amended(&policy.network_middlewares, self.middleware, &self.hosts);
        if amended.as_ref().is_some_and(|entries| !self.with_entries(&policy, entries).has_gaps()) {
            findings.amended_entries = serde_json::to_value(amended).ok();
            findings.gaps.can_be_amended = findings.amended_entries.is_some();
        }
        findings
    }

    /// Checks the endpoints anywhere in a call that brings single rules. Talon is not shown the entries
    /// of the policy that they join, and relies only on those selecting every governed host.
    pub(super) fn of_rules(&self, call: &Value) -> PolicyFindings {
        let mut findings = PolicyFindings::default();
        self.check_endpoints(call, &Entries::default(), &mut findings);
        findings
    }

    fn with_entries(
        &self,
        policy: &SandboxPolicy,
        entries: &BTreeMap<String, Entry>,
    ) -> PolicyFindings {
        let Some(entries) = Entries::read(entries, self.middleware) else {
            return PolicyFindings::unreadable();
        };
        let mut findings = PolicyFindings::default();
        for host in self.hosts.all() {
            if !entries.guard(host.as_str()) {
                findings.gaps.kinds.insert(PolicyGap::HostUncovered);
                if findings.gaps.uncovered_hosts.len() < PolicyGaps::HOSTS_MAX {
                    findings.gaps.uncovered_hosts.insert(host.clone());
                }
            } else if let Some(key) = entries.after_talon(host.as_str()) {
                findings.add(PolicyGap::LaterMiddleware, key);
            }
        }
        self.check_endpoints(&policy.network_policies, &entries, &mut findings);
        if let Some(CedarPolicy { source }) = &policy.cedar_policy {
            self.check_cedar(source, &entries, &mut findings);
        }
        findings
    }

    /// Checks each list named `endpoints`, however deep it is, so that a new way to carry a rule is read too.
    fn check_endpoints(&self, value: &Value, entries: &Entries<'_>, findings: &mut PolicyFindings) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.check_endpoints(item, entries, findings);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    match (key.as_str(), member) {
                        ("endpoints", Value::Array(list)) => {
                            self.check_list(list, entries, findings)
                        }
                        _ => self.check_endpoints(member, entries, findings),
                    }
                }
            }
            _ => {}
        }
    }

    fn check_list(
        &self,
        endpoints: &[Value],
        entries: &Entries<'_>,
        findings: &mut PolicyFindings,
    ) {
        for endpoint in endpoints {
            match Endpoint::deserialize(endpoint) {
                Ok(endpoint) => self.check_endpoint(&endpoint, entries, findings),
                Err(_) => findings.add(PolicyGap::Unreadable, "an endpoint"),
            }
        }
    }

    fn check_endpoint(
        &self,
        endpoint: &Endpoint,
        entries: &Entries<'_>,
        findings: &mut PolicyFindings,
    ) {
        if let Some(gap) = self.hosts.gap_in(endpoint, entries) {
            findings.add(gap, &endpoint.to_string());
        }
    }

    fn check_cedar(&self, source: &str, entries: &Entries<'_>, findings: &mut PolicyFindings) {
        let Some(permits) = cedar::network_permits(source) else {
            return findings.add(PolicyGap::Unreadable, "the Cedar source");
        };
        for permit in permits {
            let Some(hosts) = permit.hosts else {
                if !self.hosts.are_guarded_under_any_name(entries) {
                    findings
                        .add(PolicyGap::UnboundedPermit, &format!("statement {}", permit.ordinal));
                }
                continue;
            };
            for host in hosts {
                self.check_endpoint(&Endpoint::from_cedar(host), entries, findings);
            }
        }
    }
}
