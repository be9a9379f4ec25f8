//! The agents: their state, their activity and how much of their budgets is used.

use crate::Scope;
use talon_config::Profile;
use talon_config::Settings;
use talon_domain::{
    Agent, AgentName, Binding, BindingSource, BoundSubject, CallFailed, CapSource, Entry, Event,
    Generation, InSession, Key, Money, OperationStatus, Period, PricingBasis, Row, Rows, Spend,
    Subject, Switch, Tally, TenantId, Timestamp,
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

fn note_failure(rows: &mut RowCache, failed: &CallFailed, at: Timestamp) {
    let agent = &failed.reservation.owner.agent;
    rows.upsert(Key::all().text(agent), Activity::default, |it| it.last_failure_at = Some(at));
    let Some(InSession { id, .. }) = failed.session else { return };
    if let Some(FailedAt(before)) = rows.get(&Key::all().bytes(id)) {
        rows.remove::<LastFailure>(Key::all().text(agent).time(before).bytes(id));
    }
    rows.put(Key::all().bytes(id), FailedAt(at));
    rows.put(Key::all().text(agent).time(at).bytes(id), LastFailure);
}

pub struct Fleet;

impl Fold for Fleet {
    const NAME: &'static str = "fleet";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        crate::trend::apply(rows, entry);
        if let Event::Operation(event) = &entry.event {
            rows.upsert(
                Key::all().text(&event.intent.owner.agent),
                Activity::default,
                |activity| {
                    event.recount(
                        OperationStatus::AwaitingApproval,
                        &mut activity.pending_approvals,
                    );
                    event.recount(OperationStatus::Unknown, &mut activity.unknown_operations);
                    if event.change.judged().is_some() {
                        activity.last_activity_at = Some(entry.time);
                    }
                },
            );
        }
        if let Event::CallSettled(it) = &entry.event
            && it.reply.denial.is_some()
        {
            rows.upsert(Key::all().text(&it.reservation.owner.agent), Activity::default, |it| {
                it.denials += 1
            });
        }
        if let Event::CallFailed(failed) = &entry.event {
            note_failure(rows, failed, entry.time);
        }
        let Event::CallDecided(decided) = &entry.event else { return };
        let (Some(caller), verdict) = (&decided.caller, &decided.verdict) else { return };
        let unpriced = verdict.estimate.is_some_and(|it| it.basis == PricingBasis::HighestListed);
        rows.upsert(Key::all().text(&caller.agent), Activity::default, |activity| {
            if decided.call.later().is_none() {
                activity.requests += 1;
                activity.denials += u64::from(!verdict.allowed());
            }
            activity.last_activity_at = Some(entry.time);
            if decided.call.claims.dropped {
                activity.last_ignored_header_at = Some(entry.time);
            }
            if unpriced && verdict.allowed() {
                activity.last_unpriced_at = Some(entry.time);
            }
        });
    }
}

impl Budget {
    /// For display only.
    pub fn used(&self) -> f64 {
        self.spent.approximate() / self.limit.approximate()
    }
}

impl Fleet {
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
        let windows = [
            (Period::Daily, Spend::of_day(name, now), now.next_day()),
            (Period::Monthly, Spend::of_month(name, now), now.next_month()),
        ];
        let mut budgets = Vec::new();
        for (period, key, resets_at) in windows {
            let Some((limit, source)) = policy.organization.cap(agent, period) else { continue };
            let Tally { cost: spent, estimated, reserved } =
                state.get(&key)?.unwrap_or_default().tally;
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

        let activity: Activity =
            reader.fold::<Self>().get(&Key::all().text(name))?.unwrap_or_default();
        let low = budgets
            .iter()
            .filter(|it| (it.spent - it.reserved).approximate() >= 0.8 * it.limit.approximate());
        let mut attention: Vec<_> =
            low.map(|budget| format!("{}_budget_low", budget.period)).collect();
        let recent = Key::all().text(name).time(now.plus_micros(-DAY_MICROS))
            ..Key::all().text(name).bytes([0xFF]);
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
