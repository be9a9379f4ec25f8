//! Single sign-on, in `talon.config.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{AgentName, Group, SecretName, TenantId};

use super::block::blocks;
use super::shared::Span;

blocks! {
    /// Signing in with OpenID Connect. It needs `public_url`.
    struct SsoBlock {
        /// The identity provider's issuer, exactly as its tokens spell it: https, or http on loopback.
        issuer: String,
        client_id: String,
        /// The vault entry with the client's secret. A public client has none.
        client_secret_name: Option<SecretName>,
        /// The default is `email` and `profile`, with `groups` and `offline_access` if the provider offers them.
        scopes: Option<Vec<String>>,
        /// Added to the request that sends a person to the provider, such as `prompt: consent`.
        extra_parameters: BTreeMap<String, String>,
        /// The claim that has a person's name, as `--holder` spells it. The default is `email`.
        name_claim: Option<String>,
        /// The default is `groups`. `realm_access.roles` names a claim within another.
        groups_claim: Option<String>,
        /// Someone who leaves a group loses its rights within this time. The default is 15m, and the most 12h.
        rights_lifetime: Option<Span>,
        own_keys: OwnKeysBlock,
        /// What the members of each of the provider's groups may do. Letter case matters in a group's name.
        groups: BTreeMap<String, GroupBlock>,
    }
    /// The keys that people make for themselves.
    struct OwnKeysBlock {
        /// The default is 90.
        lifetime_days: Option<u16>,
        /// How long they go on working while the provider cannot be asked about their holder. The default is 24h.
        grace: Option<Span>,
    }
    struct GroupBlock {
        roles: BTreeSet<RoleName>,
        /// Without any, a reader sees all tenants, and an approver is of the tenant `default`.
        tenants: BTreeSet<TenantId>,
        /// The groups that rules on actions name. An approver needs at least one.
        approver_groups: BTreeSet<Group>,
        /// The agents for which members may make their own keys.
        agents: BTreeSet<AgentName>,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RoleName {
    /// May do what the admin key does, which does not include approving.
    Admin,
    Reader,
    Approver,
}
