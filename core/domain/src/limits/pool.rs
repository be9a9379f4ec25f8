//! The groups whose calls count together, and the limits that the organization sets on them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, StrExt};

use super::Period;
use crate::call::{Caller, Reservation};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{PersonId, TenantId};
use crate::money::Money;
use crate::state::{Key, Row};

/// A team's name in the one spelling by which caps know it: lower case, with no space around it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TeamName(SmolStr);

impl TeamName {
    /// The team that a file names, or `None` if the text is blank.
    pub fn of(written: &str) -> Option<Self> {
        let name = written.trim().to_lowercase_smolstr();
        (!name.is_empty()).then_some(Self(name))
    }
}

impl fmt::Display for TeamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A group whose calls count together, whichever agents make them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetPool {
    /// All of one person's keys.
    Holder(PersonId),
    Team(TeamName),
    Tenant(TenantId),
    Organization,
}

choices! {
    /// Who shares a limit.
    BudgetPoolKind {
        Holder = "holder",
        Team = "team",
        Tenant = "tenant",
        #[default]
        Organization = "organization",
    }
}

impl BudgetPool {
    /// What kind of group this is.
    pub fn kind(&self) -> BudgetPoolKind {
        match self {
            Self::Holder(_) => BudgetPoolKind::Holder,
            Self::Team(_) => BudgetPoolKind::Team,
            Self::Tenant(_) => BudgetPoolKind::Tenant,
            Self::Organization => BudgetPoolKind::Organization,
        }
    }

    /// What tells this pool from others of its kind. The organization's is empty.
    pub fn id(&self) -> String {
        match self {
            Self::Holder(person) => person.to_string(),
            Self::Team(team) => team.to_string(),
            Self::Tenant(tenant) => tenant.to_string(),
            Self::Organization => String::new(),
        }
    }

    /// The start of the keys of this pool's rows.
    pub(super) fn key<R: Row>(&self) -> Key<R> {
        match self {
            Self::Holder(person) => Key::all().text("holder").bytes(person),
            Self::Team(TeamName(team)) => Key::all().text("team").text(team),
            Self::Tenant(tenant) => Key::all().text("tenant").text(tenant),
            Self::Organization => Key::all().text("organization"),
        }
    }
}

impl fmt::Display for BudgetPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Holder(person) => write!(f, "key holder {person}"),
            Self::Team(team) => write!(f, "team {team}"),
            Self::Tenant(tenant) => write!(f, "tenant {tenant}"),
            Self::Organization => f.write_str("the organization"),
        }
    }
}

/// What decides the pools that a call counts in.
#[derive(Debug, Clone, Copy)]
pub struct Spender<'a> {
    pub tenant: &'a TenantId,
    /// The agent's `metadata.team`, as it is written.
    pub team: &'a str,
    pub holder: Option<PersonId>,
}

impl Spender<'_> {
    /// The pools, from the narrowest to the widest.
    pub fn pools(self) -> impl Iterator<Item = BudgetPool> {
        let holder = self.holder.map(BudgetPool::Holder);
        let team = TeamName::of(self.team).map(BudgetPool::Team);
        let tenant = BudgetPool::Tenant(self.tenant.clone());
        holder.into_iter().chain(team).chain([tenant, BudgetPool::Organization])
    }
}

impl Caller {
    /// Whose pools the call counts in.
    pub fn spender(&self) -> Spender<'_> {
        let holder = self.key.as_ref().and_then(|key| key.holder);
        Spender { tenant: &self.tenant, team: &self.team, holder }
    }
}

impl Reservation {
    /// Whose pools the call was booked in. It is settled in the same ones, even if its agent has moved since.
    pub fn spender(&self) -> Spender<'_> {
        let holder = self.key.as_ref().and_then(|key| key.holder);
        Spender { tenant: &self.owner.tenant, team: &self.team, holder }
    }
}

/// The limits on one pool. `None` sets no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolLimits {
    #[serde(skip_serializing_if = "is_default")]
    pub daily: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub monthly: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub tokens_per_min: Option<u32>,
}

impl PoolLimits {
    /// The cap for a period. A pool has none for a request, a session or a run.
    pub fn cap(&self, period: Period) -> Option<Money> {
        match period {
            Period::Daily => self.daily,
            Period::Monthly => self.monthly,
            Period::Request | Period::Session | Period::Run => None,
        }
    }
}

/// The limits on one team, and on each person who uses its agents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TeamLimits {
    pub total: PoolLimits,
    /// Each of these that is set replaces the organization's, for calls through the team's agents.
    pub per_holder: PoolLimits,
}

/// The limits on all pools. They name no person, since the policy is in the log for good.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedLimits {
    pub total: PoolLimits,
    pub tenants: BTreeMap<TenantId, PoolLimits>,
    pub teams: BTreeMap<TeamName, TeamLimits>,
    pub per_holder: PoolLimits,
}

/// One limit on one pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedLimit<T> {
    pub pool: BudgetPool,
    /// For a holder's limit, the team whose `per_holder` sets it in place of the organization's.
    pub set_by_team: Option<TeamName>,
    pub amount: T,
}

impl SharedLimits {
    /// Whether the organization sets no such limit.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    /// The caps that bind a spender in a period, from the narrowest pool to the widest.
    pub fn caps(&self, spender: Spender<'_>, period: Period) -> Vec<SharedLimit<Money>> {
        self.binding(spender, |limits| limits.cap(period))
    }

    /// The limits on a spender's tokens a minute, from the narrowest pool to the widest.
    pub fn tokens_per_min(&self, spender: Spender<'_>) -> Vec<SharedLimit<u32>> {
        self.binding(spender, |limits| limits.tokens_per_min)
    }

    /// One limit on each holder who uses a team's agents, and the team if it is the team that sets it.
    pub fn on_holders<T>(
        &self,
        team: &str,
        choose: impl Fn(&PoolLimits) -> Option<T>,
    ) -> Option<(T, Option<TeamName>)> {
        if let Some(team) = TeamName::of(team)
            && let Some(amount) = self.teams.get(&team).and_then(|set| choose(&set.per_holder))
        {
            return Some((amount, Some(team)));
        }
        Some((choose(&self.per_holder)?, None))
    }

    fn binding<T>(
        &self,
        spender: Spender<'_>,
        choose: impl Fn(&PoolLimits) -> Option<T>,
    ) -> Vec<SharedLimit<T>> {
        if self.is_empty() {
            return Vec::new();
        }
        let limit_on = |pool: BudgetPool| {
            let (amount, set_by_team) = match &pool {
                BudgetPool::Holder(_) => self.on_holders(spender.team, &choose)?,
                BudgetPool::Team(team) => (choose(&self.teams.get(team)?.total)?, None),
                BudgetPool::Tenant(tenant) => (choose(self.tenants.get(tenant)?)?, None),
                BudgetPool::Organization => (choose(&self.total)?, None),
            };
            Some(SharedLimit { pool, set_by_team, amount })
        };
        spender.pools().filter_map(limit_on).collect()
    }
}
