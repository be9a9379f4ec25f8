//! Announces, once in each window, that a budget is running out.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    AgentName, Denial, Event, Generation, Key, Money, Owner, Period, Rows, Spend, Timestamp,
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

fn window(agent: &AgentName, period: Period, at: Timestamp) -> Key<Spend> {
    if period == Period::Daily { Spend::of_day(agent, at) } else { Spend::of_month(agent, at) }
}

impl Threshold {
    /// The thresholds that an event crosses, before it is applied.
    pub(crate) fn crossed(
        event: &Event,
        (generation, now): (&Generation, Timestamp),
        state: &mut impl Rows,
    ) -> [Option<Event>; 2] {
        let policy = generation.policy();
        [Period::Daily, Period::Monthly].map(|period| {
            let (tenant, agent) = event.about().owner?;
            let (cap, _) = policy.organization.cap(generation.agent(agent)?, period)?;
            let key = window(agent, period, now);
            let mut spend = state.get(&key).unwrap_or_default();
            let mut denies = false;
            match event {
                Event::CallDecided(it) => {
                    spend.tally.book(&it.verdict);
                    let is_this =
                        |it: &Denial| matches!(it, Denial::Budget(it) if it.period == period);
                    denies = it.verdict.denials.iter().any(is_this);
                }
                Event::CallSettled(it)
                    if window(agent, period, it.reservation.at).as_bytes() == key.as_bytes() =>
                {
                    spend.tally.settle(it);
                }
                _ => return None,
            }
            let spent = spend.tally.settled();
            let reached =
                |percent: &u8| denies || spent >= cap.per_million(u64::from(*percent) * 10_000);
            let percent = PERCENTS.into_iter().rfind(reached).filter(|it| *it > spend.announced)?;
            let owner = Owner { tenant: tenant.clone(), agent: agent.clone() };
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
        state.upsert(window(&self.owner.agent, self.period, at), Spend::default, |it| {
            it.announced = self.percent
        });
    }
}
