//! Validates single sign-on, and turns each of the identity provider's groups into rights.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::access::Rights;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{AgentName, SecretName, TenantId};
use talon_domain::policy::Agent;

use crate::Problem;
use crate::files::sso::{GroupBlock, OwnKeysBlock, RoleName, SsoBlock};
use crate::problem::Report;
use crate::urls::{SECURE, secure_url};
use crate::yaml::Document;

const DAY: Duration = Duration::from_secs(86_400);
const RIGHTS_LIFETIME_DEFAULT: Duration = Duration::from_secs(15 * 60);
const RIGHTS_LIFETIME_MIN: Duration = Duration::from_secs(1);
/// A sign-in lasts no longer than this.
const RIGHTS_LIFETIME_MAX: Duration = Duration::from_secs(12 * 3600);
const KEY_LIFETIME_DAYS_DEFAULT: u16 = 90;
/// The rights of someone who is in every group must fit into one record.
const RIGHTS_BYTES_MAX: usize = 60 * 1024;
/// Talon sets these itself, and the safety of a sign-in rests on them.
const OWN_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

/// How people sign in, and what their groups may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sso {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretName>,
    /// Where the provider sends people back to.
    pub redirect_url: String,
    /// With `None`, they depend on what the provider offers.
    pub scopes: Option<Vec<String>>,
    pub extra_parameters: BTreeMap<String, String>,
    pub name_claim: String,
    pub groups_claim: String,
    /// How long the provider's word on a person's groups is relied on.
    pub rights_lifetime: Duration,
    /// How long a key lasts that someone makes for themselves.
    pub key_lifetime: Duration,
    /// How long the provider's word is relied on for such a key. It is at least `rights_lifetime`.
    pub key_grace: Duration,
    pub groups: BTreeMap<String, Rights>,
}

impl Sso {
    /// The path of the console at which the provider's answer arrives.
    pub const CALLBACK_PATH: &str = "/console/sso/callback";

    /// All that a member of these groups may do.
    pub fn rights_of(&self, groups: &[String]) -> Rights {
        sum(groups.iter().filter_map(|group| self.groups.get(group)))
    }
}

fn sum<'a>(parts: impl Iterator<Item = &'a Rights>) -> Rights {
    let mut all = Rights::default();
    for rights in parts {
        all.add(rights);
    }
    all
}

pub(crate) struct SsoReader<'a> {
    pub(crate) document: &'a Document,
    pub(crate) agents: &'a BTreeMap<AgentName, Agent>,
    pub(crate) report: &'a mut Report,
}

impl SsoReader<'_> {
    pub(crate) fn read(
        &mut self,
        block: SsoBlock,
        public_url: Option<&str>,
    ) -> Result<Sso, Problem> {
        let Some(public_url) = public_url else {
            return Err(
                self.problem("sso", "set public_url too, which the provider sends people back to")
            );
        };
        if secure_url(&block.issuer).is_none_or(|url| url.query().is_some()) {
            return Err(self.problem("sso.issuer", SECURE));
        }
        if block.issuer.contains("/.well-known/") {
            return Err(
                self.problem("sso.issuer", "give the issuer, which ends before /.well-known/")
            );
        }
        if block.client_id.is_empty() {
            return Err(
                self.problem("sso.client_id", "give the id that the provider knows Talon by")
            );
        }
        if let Some(name) =
            OWN_PARAMETERS.iter().find(|name| block.extra_parameters.contains_key(**name))
        {
            return Err(
                self.problem(&format!("sso.extra_parameters.{name}"), "Talon sets this itself")
            );
        }
        let rights_lifetime = block.rights_lifetime.map_or(RIGHTS_LIFETIME_DEFAULT, |span| span.0);
        if !(RIGHTS_LIFETIME_MIN..=RIGHTS_LIFETIME_MAX).contains(&rights_lifetime) {
            return Err(self.problem("sso.rights_lifetime", "expected 1s to 12h"));
        }
        let OwnKeysBlock { lifetime_days, grace } = block.own_keys;
        if lifetime_days == Some(0) {
            return Err(self.problem("sso.own_keys.lifetime_days", "expected 1 or more"));
        }
        Ok(Sso {
            issuer: block.issuer,
            client_id: block.client_id,
            client_secret: block.client_secret_name,
            redirect_url: format!("{public_url}{}", Sso::CALLBACK_PATH),
            scopes: block.scopes,
            extra_parameters: block.extra_parameters,
            name_claim: block.name_claim.unwrap_or_else(|| "email".into()),
            groups_claim: block.groups_claim.unwrap_or_else(|| "groups".into()),
            rights_lifetime,
            key_lifetime: DAY * lifetime_days.unwrap_or(KEY_LIFETIME_DAYS_DEFAULT).into(),
            key_grace: grace.map_or(DAY, |span| span.0).max(rights_lifetime),
            groups: self.groups(block.groups)?,
        })
    }

    fn groups(
        &mut self,
        blocks: BTreeMap<String, GroupBlock>,
    ) -> Result<BTreeMap<String, Rights>, Problem> {
        if blocks.is_empty() {
            return Err(
                self.problem("sso.groups", "name at least one group, or no one can sign in")
            );
        }
        let mut groups = BTreeMap::new();
        for (name, block) in blocks {
            let key = format!("sso.groups.{name}");
            self.warn_of_unknown_names(&key, &block);
            let rights = rights_of(block).map_err(|message| self.problem(&key, message))?;
            groups.insert(name, rights);
        }
        if to_cbor(&sum(groups.values())).len() > RIGHTS_BYTES_MAX {
            return Err(self.problem(
                "sso.groups",
                "together they name more than 60 KiB of tenants, groups and agents",
            ));
        }
        Ok(groups)
    }

    fn warn_of_unknown_names(&mut self, key: &str, block: &GroupBlock) {
        for agent in block.agents.iter().filter(|agent| !self.agents.contains_key(*agent)) {
            let message = format!("there is no agent named {agent}");
            self.report.warnings.push(self.document.problem(&format!("{key}.agents"), message));
        }
        for tenant in &block.tenants {
            if !self.agents.values().any(|agent| agent.tenant == *tenant) {
                let message = format!("no agent is in the tenant {tenant}");
                self.report
                    .warnings
                    .push(self.document.problem(&format!("{key}.tenants"), message));
            }
        }
    }

    fn problem(&self, key: &str, message: &str) -> Problem {
        self.document.problem(key, message)
    }
}

fn rights_of(block: GroupBlock) -> Result<Rights, &'static str> {
    let GroupBlock { roles, tenants, approver_groups, agents } = block;
    let admin = roles.contains(&RoleName::Admin);
    let is_reader = roles.contains(&RoleName::Reader);
    let is_approver = roles.contains(&RoleName::Approver);
    if roles.is_empty() && agents.is_empty() {
        return Err("give it roles, or agents for which its members may make keys");
    }
    if admin && !tenants.is_empty() {
        return Err("an admin acts in every tenant, so a group with that role has no tenants");
    }
    if !is_reader && !is_approver && !tenants.is_empty() {
        return Err("tenants limit only the roles reader and approver");
    }
    if is_approver == approver_groups.is_empty() {
        return Err("the role approver and approver_groups go together");
    }
    let mut rights = Rights { admin, agents, ..Rights::default() };
    if is_reader {
        rights.reads_all = tenants.is_empty();
        rights.reads = tenants.clone();
    }
    if is_approver {
        let tenants = if tenants.is_empty() { [TenantId::default()].into() } else { tenants };
        rights.approves =
            tenants.into_iter().map(|tenant| (tenant, approver_groups.clone())).collect();
    }
    Ok(rights)
}
