//! An agent as every surface shows it, put together from the policy, the state and the fleet's
//! fold.

use talon_config::{Profile, Settings};
use talon_domain::access::Scope;
use talon_domain::call::BindingSource;
use talon_domain::ids::{AgentName, Owner, Subject, TenantId};
use talon_domain::limits::{CapSource, Period, SpendByCurrency};
use talon_domain::money::Money;
use talon_domain::policy::{Agent, Generation, Policy};
use talon_domain::state::{Binding, BoundSubject, Key, Switch};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, State};

use super::creations::MissedCreation;
use super::fold::{ActiveOwner, Activity, Fleet, LastFailure, key_of};
use super::notices::Notice;
use super::shared_budgets::SharedBudget;
use super::troubles::DAY_MICROS;
use crate::CurrencyTotal;
use crate::effective::Setting;
use crate::text::or_empty;
use crate::views::views;

const BINDINGS_SHOWN_MAX: usize = 1000;
const NAMES_SHOWN_MAX: usize = 5;
const FAILURES_COUNTED_MAX: usize = 10_000;

views! {
    /// An agent's state, budgets and activity.
    struct AgentView {
        name: AgentName,
        tenant_id: TenantId,
        enabled: bool,
        /// A command, and not the agent's file, decides `enabled`.
        switched_by_command: bool,
        /// Its file says `enabled: false`.
        #[optional]
        disabled_in_file: bool,
        /// `refused_requests`, `recent_failures`, `pending_approvals`, `unknown_outcomes`, `held_operations`,
        /// `broken_file`, `unpriced_model`, `ignored_header`, `missed_creation_notice`, `unmatched_rule`,
        /// `tool_changes`, `flow_warnings`, `unmatched_flow_rule` or `unattributed_calls`. A budget adds
        /// `daily_budget_low` or `monthly_budget_low` from four fifths on, and `daily_budget_exhausted` or
        /// `monthly_budget_exhausted` too once it is used up. For a shared budget, those begin with its scope,
        /// as in `team_daily_budget_low`.
        attention: Vec<String>,
        /// The same with causes, counts and times, the most urgent first.
        #[optional]
        notices: Vec<Notice>,
        /// Sessions with a model call that failed for good in the last 24 hours.
        sessions_with_recent_failures: u64,
        budgets: Vec<Budget>,
        /// The caps that it shares with other agents, and those of its key holders that are running low.
        /// A tenant's reader is not shown one that other tenants have spent a part of.
        #[optional]
        shared_budgets: Vec<SharedBudget>,
        activity: Activity,
        #[optional]
        key_secret_name: String,
        /// Those in the file, and the first 1,000 made by command or by label.
        bindings: Vec<BindingView>,
        /// Sandboxes that claimed the agent in the last 24 hours, and were never bound to it.
        #[optional]
        missed_creations: Vec<MissedCreation>,
        #[optional]
        profile: Option<Profile>,
        /// The merged policy. Lists leave it out.
        #[optional]
        effective: Vec<Setting>,
    }
    /// The figures that decisions use.
    struct Budget {
        period: Period,
        limit: Money,
        source: CapSource,
        spent: Money,
        /// The part of it that no provider reported, and the part of that which open calls hold.
        estimated: Money,
        reserved: Money,
        currency: String,
        /// What was spent in this period before the prices changed their currency. It counts against no cap.
        #[optional]
        other_currencies: Vec<CurrencyTotal>,
        resets_at: Timestamp,
    }
    /// A workload whose calls are the agent's.
    struct BindingView {
        subject: Subject,
        source: BindingSource,
    }
}

impl AgentView {
    /// Says which sandboxes were never bound to the agent, and what to do about that.
    pub fn missed_creations_in_words(&self) -> String {
        let name_of = |creation: &MissedCreation| match &creation.sandbox_name {
            Some(name) => name.to_string(),
            None => "one with no name".into(),
        };
        let names: Vec<_> =
            self.missed_creations.iter().take(NAMES_SHOWN_MAX).map(name_of).collect();
        let more = match self.missed_creations.len() - names.len() {
            0 => String::new(),
            others => format!(" and {others} more"),
        };
        format!(
            "No creation notice has bound these sandboxes, so they are denied: {}{more}. If one exists, \
             run `talon agents bind {} <its id>`",
            names.join(", "),
            self.name
        )
    }

    /// The agent together with its present tenant.
    pub fn owner(&self) -> Owner {
        Owner { tenant: self.tenant_id.clone(), agent: self.name.clone() }
    }
}

impl Budget {
    /// The part of the limit that is spent, where 1 is all of it. This is for display only.
    pub fn used(&self) -> f64 {
        self.spent.approximate() / self.limit.approximate()
    }
}

impl Fleet {
    /// The activity of each agent in each tenant that it has worked for, even if it has left since.
    pub fn activities(reader: &Reader) -> impl Iterator<Item = Result<Activity, EngineError>> {
        reader.fold::<Self>().under(Key::<Activity>::all())
    }

    /// What an agent has done for a tenant, even if it has left since.
    pub fn activity(reader: &Reader, owner: &Owner) -> Result<Activity, EngineError> {
        Ok(reader.fold::<Self>().get(&key_of(owner))?.unwrap_or_default())
    }

    /// The agents in scope that have been active, and have since left the policy or their tenant.
    pub fn removed_agents(
        reader: &Reader,
        generation: &Generation,
        scope: &Scope,
    ) -> Result<Vec<Owner>, EngineError> {
        let mut removed = Vec::new();
        for row in reader.fold::<Self>().under(Key::all()) {
            let ActiveOwner(owner) = row?;
            if scope.holds(&owner.tenant, &owner.agent)
                && generation.agent_of_owner(&owner).is_none()
            {
                removed.push(owner);
            }
        }
        Ok(removed)
    }

    /// The agents in scope, by name.
    pub fn views<'a>(
        reader: &'a Reader,
        generation: &'a Generation,
        settings: &'a Settings,
        scope: &'a Scope,
        now: Timestamp,
    ) -> impl Iterator<Item = Result<AgentView, EngineError>> + 'a {
        let agents = generation.policy().agents.iter();
        let in_scope = agents.filter(|(name, agent)| scope.holds(&agent.tenant, name));
        in_scope.map(move |(name, agent)| {
            let profile = settings.profiles.get(name);
            let mut view = Self::view(reader, generation, name, agent, profile, now)?;
            view.add_shared_budgets(reader, generation.policy(), scope, now)?;
            Ok(view)
        })
    }

    /// One agent of `generation` as it stands at `now`. The view's `effective` and `shared_budgets` are
    /// left empty.
    pub fn view(
        reader: &Reader,
        generation: &Generation,
        name: &AgentName,
        agent: &Agent,
        profile: Option<&Profile>,
        now: Timestamp,
    ) -> Result<AgentView, EngineError> {
        let owner = Owner { tenant: agent.tenant.clone(), agent: name.clone() };
        let budgets = budgets(reader, generation.policy(), &owner, agent, now)?;
        let activity = Self::activity(reader, &owner)?;
        let switch = reader.fold::<State>().get(&Switch::key(name))?;
        let mut view = AgentView {
            name: name.clone(),
            tenant_id: agent.tenant.clone(),
            enabled: switch.map_or(!agent.disabled, |switch| switch.enabled),
            switched_by_command: switch.is_some(),
            disabled_in_file: agent.disabled,
            attention: Vec::new(),
            notices: Vec::new(),
            sessions_with_recent_failures: sessions_with_recent_failures(reader, &owner, now),
            effective: Vec::new(),
            budgets,
            shared_budgets: Vec::new(),
            activity,
            key_secret_name: or_empty(agent.key.as_ref()),
            bindings: bindings(reader, name, agent)?,
            missed_creations: MissedCreation::all_of(reader, &owner, now)?,
            profile: profile.cloned(),
        };
        view.raise_own_notices(reader, generation, now)?;
        Ok(view)
    }
}

/// The daily and the monthly budget, as far as the agent has them.
fn budgets(
    reader: &Reader,
    policy: &Policy,
    owner: &Owner,
    agent: &Agent,
    now: Timestamp,
) -> Result<Vec<Budget>, EngineError> {
    let windows = [(Period::Daily, now.next_day()), (Period::Monthly, now.next_month())];
    let mut budgets = Vec::new();
    for (period, resets_at) in windows {
        let Some((limit, source)) = policy.organization.cap(agent, period) else { continue };
        let spend = reader.fold::<State>().get(&SpendByCurrency::of_window(owner, period, now))?;
        let SpendByCurrency(tallies) = spend.unwrap_or_default();
        let tally = tallies.of(&policy.currency);
        budgets.push(Budget {
            period,
            limit,
            source,
            spent: tally.cost,
            estimated: tally.estimated,
            reserved: tally.reserved,
            currency: policy.currency.to_string(),
            other_currencies: CurrencyTotal::besides(&policy.currency, &tallies),
            resets_at,
        });
    }
    Ok(budgets)
}

fn sessions_with_recent_failures(reader: &Reader, owner: &Owner, now: Timestamp) -> u64 {
    let a_day_ago = key_of(owner).time(now.plus_micros(-DAY_MICROS));
    let after_any_time = key_of(owner).bytes([0xFF]);
    let failures = reader.fold::<Fleet>().range::<LastFailure>(a_day_ago..after_any_time);
    failures.take(FAILURES_COUNTED_MAX).count() as u64
}

fn bindings(
    reader: &Reader,
    name: &AgentName,
    agent: &Agent,
) -> Result<Vec<BindingView>, EngineError> {
    let mut bindings = Vec::new();
    for subject in &agent.subjects {
        bindings.push(BindingView { subject: subject.clone(), source: BindingSource::AgentConfig });
    }
    let state = reader.fold::<State>();
    for row in state.under(BoundSubject::key(name)).take(BINDINGS_SHOWN_MAX) {
        let BoundSubject(subject) = row?;
        // A binding that was made while the agent had another tenant no longer counts.
        let binding = state.get(&Binding::key(&subject))?;
        if let Some(binding) = binding.filter(|binding| binding.owner.tenant == agent.tenant) {
            bindings.push(BindingView { subject, source: binding.source() });
        }
    }
    Ok(bindings)
}
