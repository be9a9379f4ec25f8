//! Holds one request against its agent's rate limits and budgets.

use super::rate::Bucket;
use super::{BudgetTime, Pace, Period, Spend, SpendByCurrency};
use crate::denial::{Denial, Overrun};
use crate::ids::{AgentName, Owner};
use crate::money::{Estimate, Money};
use crate::policy::{Agent, Layer, Organization};
use crate::state::{Key, Rows};
use crate::time::Timestamp;

/// The limits on one agent at one moment.
pub(crate) struct Limits<'a> {
    pub(crate) organization: &'a Organization,
    pub(crate) name: &'a AgentName,
    pub(crate) agent: &'a Agent,
    pub(crate) now: Timestamp,
}

/// What a call's caps are held against.
pub(crate) struct SpentSoFar {
    /// What the call's session and run have spent, if it has them.
    pub(crate) in_session: Option<Money>,
    pub(crate) in_run: Option<Money>,
    /// This picks the rows of the day and the month.
    pub(crate) time: BudgetTime,
}

impl Limits<'_> {
    /// Checks the rate limits, and returns those that the request draws on if it is allowed.
    pub(crate) fn pace(&self, state: &mut impl Rows) -> Result<Pace, Denial> {
        let mut pace = Pace::default();
        if let Some(per_min) = self.organization.global_requests_per_min {
            self.check_bucket(&Bucket::global_key(), per_min, None, state)?;
            pace.global = Some(per_min);
        }
        if let Some((per_min, layer)) = self.organization.requests_per_min(self.agent) {
            self.check_bucket(&Bucket::agent_key(self.name), per_min, Some(layer), state)?;
            pace.agent = Some(per_min);
        }
        Ok(pace)
    }

    fn check_bucket(
        &self,
        key: &Key<Bucket>,
        per_min: u32,
        layer: Option<Layer>,
        state: &mut impl Rows,
    ) -> Result<(), Denial> {
        let retry_at = state.get(key).unwrap_or_default().has_room_at(per_min, self.now);
        if retry_at > self.now {
            return Err(Denial::RateLimited { layer, per_min, retry_at });
        }
        Ok(())
    }

    /// A denial for each cap that the call would pass, under one version of the rules.
    pub(crate) fn overruns(
        &self,
        rules: u16,
        currency: &str,
        estimate: &Estimate,
        SpentSoFar { in_session, in_run, time }: SpentSoFar,
        state: &mut impl Rows,
    ) -> Vec<Denial> {
        let [in_day, in_month] = Period::WINDOWS.map(|period| {
            let windows = time.windows(period);
            let spent = windows.map(|at| self.spent_in(period, at, rules, currency, state));
            spent.max().unwrap_or_default()
        });
        let overruns = [
            self.overrun(Period::Request, Money::ZERO, estimate.ceiling),
            self.overrun(Period::Daily, in_day, estimate.cost),
            self.overrun(Period::Monthly, in_month, estimate.cost),
            in_session.and_then(|spent| self.overrun(Period::Session, spent, estimate.cost)),
            in_run.and_then(|spent| self.overrun(Period::Run, spent, estimate.cost)),
        ];
        overruns.into_iter().flatten().map(Denial::Budget).collect()
    }

    /// What the daily or the monthly cap is held against, under a version of the rules.
    fn spent_in(
        &self,
        period: Period,
        at: Timestamp,
        rules: u16,
        currency: &str,
        state: &mut impl Rows,
    ) -> Money {
        if rules == 1 {
            let key = match period {
                Period::Daily => Spend::of_day(self.name, at),
                _ => Spend::of_month(self.name, at),
            };
            return state.get(&key).unwrap_or_default().tally.cost;
        }
        let owner = Owner { tenant: self.agent.tenant.clone(), agent: self.name.clone() };
        let key = SpendByCurrency::of_window(&owner, period, at);
        let SpendByCurrency(tallies) = state.get(&key).unwrap_or_default();
        tallies.against_a_cap(currency, rules)
    }

    fn overrun(&self, period: Period, spent: Money, estimate: Money) -> Option<Overrun> {
        let (cap, source) = self.organization.cap(self.agent, period)?;
        // What costs nothing passes even when a lowered cap is already behind the spend.
        if estimate == Money::ZERO || spent + estimate <= cap {
            return None;
        }
        let resets_at = match period {
            Period::Request | Period::Session | Period::Run => None,
            Period::Daily => Some(self.now.next_day()),
            Period::Monthly => Some(self.now.next_month()),
        };
        Some(Overrun { period, cap, source, spent, estimate, resets_at })
    }
}
