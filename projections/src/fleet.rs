//! The agents: their state, their activity and how much of their budgets is used.

use crate::Scope;
use talon_config::Profile;
use talon_config::Settings;
use talon_domain::{
    Agent, AgentName, Binding, BindingSource, BoundSubject, CallDecided, CallFailed, CapSource,
    Entry, Event, Generation, InSession, Key, Money, OperationEvent, OperationStatus, Owner,
    Period, PricingBasis, Row, Rows, Spend, Subject, Switch, Tally, TenantId, Timestamp,
};
use talon_engine::{EngineError, Fold, Reader, RowCache, State};

use crate::effective::Setting;
use crate::views;

const BINDINGS_SHOWN_MAX: usize = 1000;
const FAILURES_COUNTED_MAX: usize = 10_000;
const DAY_MICROS: i64 = 86_400_000_000;

views! {
    #[derive(Default)]
    struct Activity {
        requests: u64,
        denials: u64,
        pending_approvals: u64,
        unknown_operations: u64,
        #[optional]
        last_activity_at: Option<Timestamp>,
        /// When a model call last failed for good.
        #[optional]
        last_failure_at: Option<Timestamp>,
        /// When a model with no price was last charged at its provider's highest.
        #[optional]
        last_unpriced_at: Option<Timestamp>,
        /// When a malformed session or client header was last left out.
        #[optional]
        last_ignored_header_at: Option<Timestamp>,
    }
    struct AgentView {
        name: AgentName,
        tenant_id: TenantId,
        enabled: bool,
        /// A command, and not the agent's file, decides `enabled`.
        switched_by_command: bool,
        /// `pending_approvals`, `unknown_outcomes`, `recent_failures`, `unpriced_model`,
        /// `ignored_header`, or `daily_budget_low` or `monthly_budget_low` at four fifths.
        attention: Vec<String>,
        /// Sessions with a model call that failed for good in the last 24 hours.
        sessions_with_recent_failures: u64,
        budgets: Vec<Budget>,
        activity: Activity,
        #[optional]
        key_secret_name: String,
        /// Those in the file, and the first 1,000 made by command.
        bindings: Vec<BindingView>,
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

/// One row for each session, under its agent and the time of its latest unrecovered failure.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
struct LastFailure;

impl Row for LastFailure {
    const TABLE: u8 = b'f';
}

/// The time under which a session's `LastFailure` is kept.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
struct FailedAt(Timestamp);

impl Row for FailedAt {
    const TABLE: u8 = b's';
}

/// The start of the keys of one agent's rows. An agent that moves leaves them with its old tenant.
fn key_of<R: Row>(owner: &Owner) -> Key<R> {
    Key::all().text(&owner.agent).text(&owner.tenant)
}

fn change_activity(rows: &mut RowCache, owner: &Owner, change: impl FnOnce(&mut Activity)) {
    rows.upsert(key_of(owner), Activity::default, change);
}

fn note_failure(rows: &mut RowCache, failed: &CallFailed, at: Timestamp) {
    let owner = &failed.reservation.owner;
    change_activity(rows, owner, |activity| activity.last_failure_at = Some(at));
    let Some(InSession { id, .. }) = failed.session else { return };
    if let Some(FailedAt(before)) = rows.get(&Key::all().bytes(id)) {
        rows.remove::<LastFailure>(key_of(owner).time(before).bytes(id));
    }
    rows.put(Key::all().bytes(id), FailedAt(at));
    rows.put(key_of(owner).time(at).bytes(id), LastFailure);
}

fn note_call(rows: &mut RowCache, decided: &CallDecided, at: Timestamp) {
    let Some(caller) = &decided.caller else { return };
    let verdict = &decided.verdict;
    let unpriced = verdict.estimate.is_some_and(|it| it.basis == PricingBasis::HighestListed);
    change_activity(rows, &caller.owner(), |activity| {
        if decided.call.later().is_none() {
            activity.requests += 1;
            activity.denials += u64::from(!verdict.allowed());
        }
        activity.last_activity_at = Some(at);
        if decided.call.claims.dropped {
            activity.last_ignored_header_at = Some(at);
        }
        if unpriced && verdict.allowed() {
            activity.last_unpriced_at = Some(at);
        }
    });
}

fn note_operation(rows: &mut RowCache, event: &OperationEvent, at: Timestamp) {
    change_activity(rows, &event.intent.owner, |activity| {
        event.recount(OperationStatus::AwaitingApproval, &mut activity.pending_approvals);
        event.recount(OperationStatus::Unknown, &mut activity.unknown_operations);
        if event.change.judged().is_some() {
            activity.last_activity_at = Some(at);
        }
    });
}

pub struct Fleet;

impl Fold for Fleet {
    const NAME: &'static str = "fleet";
    const VERSION: u32 = 2;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        crate::trend::apply(rows, entry);
        match &entry.event {
            Event::CallDecided(decided) => note_call(rows, decided, entry.time),
            Event::CallSettled(settled) if settled.reply.denial.is_some() => {
                change_activity(rows, &settled.reservation.owner, |activity| activity.denials += 1);
            }
            Event::CallFailed(failed) => note_failure(rows, failed, entry.time),
            Event::Operation(event) => note_operation(rows, event, entry.time),
            Event::AgentRefusalsCounted(counted) => {
                change_activity(rows, &counted.owner, |activity| {
                    activity.requests += counted.counts.total_calls();
                    activity.denials += counted.counts.total_calls();
                    activity.last_activity_at = Some(entry.time);
                });
            }
            _ => {}
        }
    }
}

impl AgentView {
    pub fn owner(&self) -> Owner {
        Owner { tenant: self.tenant_id.clone(), agent: self.name.clone() }
    }
}

impl Budget {
    /// For display only.
    pub fn used(&self) -> f64 {
        self.spent.approximate() / self.limit.approximate()
    }
}

impl Fleet {
    /// The activity of each agent in each tenant that it has worked for, even if it has left since.
    pub fn activities(reader: &Reader) -> impl Iterator<Item = Result<Activity, EngineError>> {
        reader.fold::<Self>().under(Key::<Activity>::all())
    }

    /// The agents in scope, by name.
    pub fn all<'a>(
        reader: &'a Reader,
        (generation, settings): (&'a Generation, &'a Settings),
        scope: &'a Scope,
        now: Timestamp,
    ) -> impl Iterator<Item = Result<AgentView, EngineError>> + 'a {
        let agents =
            generation.policy().agents.iter().filter(|(name, it)| scope.holds(&it.tenant, name));
        agents.map(move |(name, it)| {
            Self::agent(reader, generation, (name, it, settings.profiles.get(name)), now)
        })
    }

    pub fn agent(
        reader: &Reader,
        generation: &Generation,
        (name, agent, profile): (&AgentName, &Agent, Option<&Profile>),
        now: Timestamp,
    ) -> Result<AgentView, EngineError> {
        let (policy, state) = (generation.policy(), reader.fold::<State>());
        let owner = Owner { tenant: agent.tenant.clone(), agent: name.clone() };
        let windows = [(Period::Daily, now.next_day()), (Period::Monthly, now.next_month())];
        let mut budgets = Vec::new();
        for (period, resets_at) in windows {
            let Some((limit, source)) = policy.organization.cap(agent, period) else { continue };
            let Tally { cost: spent, estimated, reserved } =
                state.get(&Spend::of_window(&owner, period, now))?.unwrap_or_default().tally;
            let currency = policy.currency.to_string();
            budgets.push(Budget {
                period,
                limit,
                source,
                spent,
                estimated,
                reserved,
                currency,
                resets_at,
            });
        }

        let activity: Activity = reader.fold::<Self>().get(&key_of(&owner))?.unwrap_or_default();
        let low = budgets
            .iter()
            .filter(|it| (it.spent - it.reserved).approximate() >= 0.8 * it.limit.approximate());
        let mut attention: Vec<_> =
            low.map(|budget| format!("{}_budget_low", budget.period)).collect();
        let recent =
            key_of(&owner).time(now.plus_micros(-DAY_MICROS))..key_of(&owner).bytes([0xFF]);
        let sessions_with_recent_failures =
            reader.fold::<Self>().range::<LastFailure>(recent).take(FAILURES_COUNTED_MAX).count()
                as u64;
        let is_recent =
            |at: Option<Timestamp>| at.is_some_and(|at| at.plus_micros(DAY_MICROS) > now);
        let others = [
            (activity.pending_approvals > 0, "pending_approvals"),
            (activity.unknown_operations > 0, "unknown_outcomes"),
            (is_recent(activity.last_failure_at), "recent_failures"),
            (is_recent(activity.last_unpriced_at), "unpriced_model"),
            (is_recent(activity.last_ignored_header_at), "ignored_header"),
        ];
        attention
            .extend(others.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name.into()));

        let in_file = |subject: &Subject| BindingView {
            subject: subject.clone(),
            source: BindingSource::AgentConfig,
        };
        let mut bindings: Vec<_> = agent.subjects.iter().map(in_file).collect();
        for bound in state.under(BoundSubject::key(name)).take(BINDINGS_SHOWN_MAX) {
            let BoundSubject(subject) = bound?;
            if state.get(&Binding::key(&subject))?.is_some_and(|it| it.owner.tenant == agent.tenant)
            {
                bindings.push(BindingView { subject, source: BindingSource::Command });
            }
        }
        let switch = state.get(&Switch::key(name))?;
        Ok(AgentView {
            name: name.clone(),
            tenant_id: agent.tenant.clone(),
            enabled: switch.map_or(!agent.disabled, |switch| switch.enabled),
            switched_by_command: switch.is_some(),
            attention,
            sessions_with_recent_failures,
            effective: Vec::new(),
            budgets,
            activity,
            key_secret_name: agent.key.as_ref().map(ToString::to_string).unwrap_or_default(),
            bindings,
            profile: profile.cloned(),
        })
    }
}
