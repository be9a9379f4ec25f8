//! The settings of the gateway interceptor, and who may claim an agent through it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use talon_domain::ids::Host;
use talon_domain::interception::{ClaimRight, InterceptionRules};

use crate::Problem;
use crate::files::config::InterceptorBlock;
use crate::gateway::GatewayReader;
use crate::yaml::Document;

const LIST_ENTRIES_MAX: usize = 1024;

/// How the interceptor checks the gateway's tokens and its policies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interceptor {
    pub audience: SmolStr,
    /// The operator's word that no governed host can be reached at these.
    pub allowed_addresses: Vec<IpNet>,
    /// Other names of governed hosts.
    pub aliases: BTreeSet<Host>,
}

impl Interceptor {
    /// The audience that OpenShell gives an interceptor named `talon`.
    pub const DEFAULT_AUDIENCE: &str = "urn:openshell:extension:interceptor:talon";

    /// Reads a network such as `10.2.0.0/16`, or one address.
    pub fn network(text: &str) -> Option<IpNet> {
        text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
    }
}

/// The principals that may claim an agent, as OpenShell's gateway names them. Letter case counts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClaimableBy {
    /// The `sub` of a sign-in, or the common name of a client certificate.
    pub subjects: BTreeSet<String>,
    /// The roles of a sign-in, or the organizational units of a client certificate.
    pub roles: BTreeSet<String>,
}

impl ClaimableBy {
    /// The list that has this subject or one of these roles.
    pub fn right_of(&self, subject: &str, roles: &[String]) -> Option<ClaimRight> {
        if self.subjects.contains(subject) {
            return Some(ClaimRight::Subject);
        }
        roles.iter().any(|role| self.roles.contains(role)).then_some(ClaimRight::Role)
    }

    pub(crate) fn check(&self, document: &Document) -> Result<(), Problem> {
        for (list, names) in [("subjects", &self.subjects), ("roles", &self.roles)] {
            let key = format!("agent.workload_identity.claimable_by.{list}");
            if names.len() > LIST_ENTRIES_MAX {
                return Err(document.problem(&key, format!("at most {LIST_ENTRIES_MAX}")));
            }
            if names.iter().any(|name| name.trim().is_empty() || name.contains('*')) {
                return Err(document.problem(&key, "expected whole names, with no `*`"));
            }
        }
        Ok(())
    }
}

impl InterceptorBlock {
    pub(crate) fn rules(&self) -> InterceptionRules {
        InterceptionRules {
            on_bypass: self.on_bypass,
            allows_global_policy_removal: self.allow_global_policy_removal,
        }
    }
}

impl GatewayReader<'_> {
    /// `middleware_audience` is that of the supervisors' tokens.
    pub(crate) fn interceptor(
        &self,
        block: InterceptorBlock,
        middleware_audience: &str,
    ) -> Result<Option<Interceptor>, Problem> {
        if !block.enabled {
            return Ok(None);
        }
        let problem =
            |key: &str, message: &str| self.problem(&format!("interceptor.{key}"), message);
        let audience = block.audience.as_deref().unwrap_or(Interceptor::DEFAULT_AUDIENCE);
        if !(1..=256).contains(&audience.len()) || audience == middleware_audience {
            return Err(problem(
                "audience",
                "expected at most 256 characters, and not identity.audience",
            ));
        }
        for (key, list) in
            [("allowed_addresses", &block.allowed_addresses), ("aliases", &block.aliases)]
        {
            if list.len() > LIST_ENTRIES_MAX {
                return Err(problem(key, &format!("at most {LIST_ENTRIES_MAX}")));
            }
        }
        let allowed_addresses: Option<_> =
            block.allowed_addresses.iter().map(|text| Interceptor::network(text)).collect();
        let aliases: Option<_> = block.aliases.iter().map(|name| alias(name)).collect();
        Ok(Some(Interceptor {
            audience: audience.into(),
            allowed_addresses: allowed_addresses.ok_or_else(|| {
                problem("allowed_addresses", "expected addresses, or networks such as 10.2.0.0/16")
            })?,
            aliases: aliases.ok_or_else(|| {
                problem("aliases", "expected host names, with no port and no `*`")
            })?,
        }))
    }
}

/// A name with a port would match no host, and so would guard nothing.
fn alias(name: &str) -> Option<Host> {
    Host::normalized(name).filter(|host| !host.as_str().contains(':'))
}
