//! Announces, once in each window, that a budget is running out.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    CallDecided, Denial, Event, Generation, Key, Money, Owner, Period, Rows, Spend, Timestamp,
};

/// 100 is also announced when the cap first denies a call.
const PERCENTS: [u8; 3] = [80, 95, 100];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threshold {
    pub owner: Owner,
    pub period: Period,
    pub percent: u8,
    pub cap: Money,
    pub spent: Money,
    pub currency: SmolStr,
}

fn window(owner: &Owner, period: Period, at: Timestamp) -> Key<Spend> {
    if period == Period::Daily {
        Spend::of_day(&owner.agent, at)
    } else {
        Spend::of_month(&owner.agent, at)
    }
}

impl Threshold {
    /// The thresholds that a decision crosses, before it is applied.
    pub(crate) fn crossed(
        decided: &CallDecided,
        (generation, now): (&Generation, Timestamp),
        state: &mut impl Rows,
    ) -> [Option<Event>; 2] {
        let (policy, verdict) = (generation.policy(), &decided.verdict);
        [Period::Daily, Period::Monthly].map(|period| {
            let owner = decided.caller.as_ref()?.owner();
            let (cap, _) = policy.organization.cap(generation.agent(&owner.agent)?, period)?;
            let spend = state.get(&window(&owner, period, now)).unwrap_or_default();
            let spent = spend.booked + verdict.booked();
            let denies = verdict
                .denials
                .iter()
                .any(|it| matches!(it, Denial::Budget(it) if it.period == period));
            let reached =
                |percent: &u8| denies || spent >= cap.per_million(u64::from(*percent) * 10_000);
            let percent = PERCENTS.into_iter().rfind(reached).filter(|it| *it > spend.announced)?;
            let currency = policy.currency.clone();
            Some(Event::BudgetThresholdCrossed(Self {
                owner,
                period,
                percent,
                cap,
                spent,
                currency,
            }))
        })
    }

    pub(crate) fn apply(&self, state: &mut impl Rows, at: Timestamp) {
        state.upsert(window(&self.owner, self.period, at), Spend::default, |it| {
            it.announced = self.percent
        });
    }
}
