//! The agents: their state, their activity and how much of their budgets is used.

use talon_config::Profile;
use talon_domain::{
    Agent, AgentName, BindingSource, BoundSubject, CapSource, Entry, Event, Generation, Key, Money,
    Period, PricingBasis, Row, Rows, Spend, Subject, Switch, TenantId, Timestamp,
};
use talon_engine::{EngineError, Fold, Reader, RowCache, State};

use crate::views;

const BINDINGS_SHOWN_MAX: usize = 1000;

views! {
    #[derive(Default)]
    struct Activity {
        requests: u64,
        denials: u64,
        #[optional]
        last_activity_at: Option<Timestamp>,
        /// When a model with no price was last charged at its provider's highest.
        #[optional]
        last_unpriced_at: Option<Timestamp>,
    }
    struct AgentView {
        name: AgentName,
        tenant_id: TenantId,
        enabled: bool,
        /// A command, and not the agent's file, decides `enabled`.
        switched_by_command: bool,
        /// `daily_budget_low`, `monthly_budget_low` (four fifths are spent) or `unpriced_model`.
        attention: Vec<String>,
        budgets: Vec<Budget>,
        activity: Activity,
        #[optional]
        key_secret_name: String,
        /// Those in the file, and the first 1,000 made by command.
        bindings: Vec<BindingView>,
        #[optional]
        profile: Option<Profile>,
    }
    /// The figures that decisions use.
    struct Budget {
        period: Period,
        limit: Money,
        source: CapSource,
        spent: Money,
        currency: String,
        resets_at: Timestamp,
    }
    struct BindingView {
        subject: Subject,
        source: BindingSource,
    }
}

impl Row for Activity {
    const TABLE: u8 = b'a';
}

pub struct Fleet;

impl Fold for Fleet {
    const NAME: &'static str = "fleet";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let Event::CallDecided(decided) = &entry.event else { return };
        let (Some(caller), verdict) = (&decided.caller, &decided.verdict) else { return };
        let unpriced = verdict.estimate.is_some_and(|it| it.basis == PricingBasis::HighestListed);
        rows.upsert(Key::all().text(&caller.agent), Activity::default, |activity| {
            activity.requests += 1;
            activity.denials += u64::from(!verdict.allowed());
            activity.last_activity_at = Some(entry.time);
            if unpriced && verdict.allowed() {
                activity.last_unpriced_at = Some(entry.time);
            }
        });
    }
}

impl Fleet {
    pub fn agent(
        reader: &Reader,
        generation: &Generation,
        (name, agent, profile): (&AgentName, &Agent, Option<&Profile>),
        now: Timestamp,
    ) -> Result<AgentView, EngineError> {
        let (policy, state) = (generation.policy(), reader.fold::<State>());
        let windows = [
            (Period::Daily, Spend::of_day(name, now), now.next_day()),
            (Period::Monthly, Spend::of_month(name, now), now.next_month()),
        ];
        let mut budgets = Vec::new();
        for (period, key, resets_at) in windows {
            let Some((limit, source)) = policy.organization.cap(agent, period) else { continue };
            let (Spend(spent), currency) =
                (state.get(&key)?.unwrap_or_default(), policy.currency.to_string());
            budgets.push(Budget { period, limit, source, spent, currency, resets_at });
        }

        let activity: Activity =
            reader.fold::<Self>().get(&Key::all().text(name))?.unwrap_or_default();
        let low =
            budgets.iter().filter(|it| it.spent.approximate() >= 0.8 * it.limit.approximate());
        let mut attention: Vec<_> =
            low.map(|budget| format!("{}_budget_low", budget.period)).collect();
        if activity.last_unpriced_at.is_some_and(|at| at.next_day() >= now.day_start()) {
            attention.push("unpriced_model".into());
        }

        let in_file = |subject: &Subject| BindingView {
            subject: subject.clone(),
            source: BindingSource::AgentConfig,
        };
        let mut bindings: Vec<_> = agent.subjects.iter().map(in_file).collect();
        for bound in state.under(BoundSubject::key(name)).take(BINDINGS_SHOWN_MAX) {
            bindings.push(BindingView { subject: bound?.0, source: BindingSource::Command });
        }
        let switch = state.get(&Switch::key(name))?;
        Ok(AgentView {
            name: name.clone(),
            tenant_id: agent.tenant.clone(),
            enabled: switch.map_or(!agent.disabled, |switch| switch.enabled),
            switched_by_command: switch.is_some(),
            attention,
            budgets,
            activity,
            key_secret_name: agent.key.as_ref().map(ToString::to_string).unwrap_or_default(),
            bindings,
            profile: profile.cloned(),
        })
    }
}
