//! Adds up the rows of some days into the lines of a report.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::access::Scope;
use talon_domain::ids::{OpaqueId, TagId};
use talon_domain::limits::{Tally, TeamName};
use talon_domain::money::Money;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use super::fold::{Costs, DayCost, Detail};
use super::{Grouping, Groupings};
use crate::CurrencyTotal;
use crate::text::or_empty;
use crate::views::views;

views! {
    /// What was spent over a range of days.
    struct CostReport {
        /// The start of the first UTC day, and of the day after the last.
        from: Timestamp,
        until: Timestamp,
        /// The first of `by`.
        group_by: Grouping,
        /// All that the lines are grouped by.
        #[optional]
        by: Vec<Grouping>,
        /// That of today's prices, unless nothing was spent in it and something was in another.
        currency: String,
        /// Of the calls in that currency. Each counts once, however the lines are grouped.
        total_cost: Money,
        /// The part of it that no provider reported.
        estimated_cost: Money,
        /// The totals of the calls in any other currency.
        #[optional]
        other_currencies: Vec<CurrencyTotal>,
        requests: u64,
        /// A call with several tags is in the line of each, so the lines add up to more than the totals.
        #[optional]
        groups_overlap: bool,
        groups: Vec<CostGroup>,
    }
    /// One line of a cost report.
    #[derive(Default)]
    struct CostGroup {
        /// The values in `by`, in the report's order and with ` / ` between them.
        name: String,
        /// The line's value for each grouping, which is empty if its calls have none. A person or a tag
        /// whose name has been erased is shown by its id.
        #[optional]
        by: BTreeMap<Grouping, String>,
        /// The ids by which evidence knows the line's holder, end user and tag.
        #[optional]
        ids: BTreeMap<Grouping, String>,
        currency: String,
        /// Allowed requests, without those that a provider refused or never got.
        requests: u64,
        /// Those of them that were charged their provider's highest price, for want of their own.
        unpriced_requests: u64,
        /// What counts against the budgets.
        cost: Money,
        /// The part of it that no provider reported, and the part of that which open calls hold.
        estimated_cost: Money,
        reserved_cost: Money,
        cost_today: Money,
        /// The part of `cost` that is in another tag's line too.
        #[optional]
        overlapping_cost: Money,
    }
}

/// What a cost report with one grouping is to cover.
#[derive(Debug, Clone)]
pub struct CostQuery {
    pub scope: Scope,
    pub group_by: Grouping,
    /// Any instant in the first day. The default is the start of the last day's month.
    pub from: Option<Timestamp>,
    /// Any instant in the last day. The default is today.
    pub to: Option<Timestamp>,
}

/// What a cost report with any groupings is to cover.
#[derive(Debug, Clone)]
pub struct Breakdown {
    pub scope: Scope,
    /// Only the calls that were made while their agent was in this team.
    pub team: Option<TeamName>,
    pub by: Groupings,
    /// These two are as in a [`CostQuery`].
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub lines_max: usize,
}

impl Breakdown {
    fn covers(&self, row: &DayCost) -> bool {
        row.is_in(&self.scope) && (self.team.is_none() || self.team == TeamName::of(&row.line.team))
    }
}

impl Costs {
    /// Works as [`breakdown`](Self::breakdown), for one grouping and with no limit on the lines.
    pub fn report(
        reader: &Reader,
        query: &CostQuery,
        currency: &str,
        now: Timestamp,
    ) -> Result<CostReport, EngineError> {
        let CostQuery { scope, group_by, from, to } = query.clone();
        let by = group_by.into();
        let query = Breakdown { scope, team: None, by, from, to, lines_max: usize::MAX };
        let report = Self::breakdown(reader, &query, currency, now)?;
        Ok(report.expect("no report has more than usize::MAX lines"))
    }

    /// Adds up the days that a query covers, or gives `None` if that takes more lines than it allows.
    /// `currency` is that of today's prices. People and tags are shown by their ids.
    pub fn breakdown(
        reader: &Reader,
        query: &Breakdown,
        currency: &str,
        now: Timestamp,
    ) -> Result<Option<CostReport>, EngineError> {
        let last = query.to.unwrap_or(now);
        let from = query.from.map_or(last.month_start(), Timestamp::day_start);
        let until = last.next_day().max(from);
        let by = query.by.as_slice();

        let mut sums = Sums::default();
        for detail in Detail::needed_for(by) {
            for row in reader.fold::<Self>().range(detail.key(from)..detail.key(until)) {
                let row: DayCost = row?;
                if query.covers(&row) {
                    sums.add(&row, by, now);
                }
                if sums.lines.len() > query.lines_max {
                    return Ok(None);
                }
            }
        }

        let main_total = sums.take_main_total(currency);
        let groups = sums.take_lines(by);
        Ok(Some(CostReport {
            from,
            until,
            group_by: by[0],
            by: by.to_vec(),
            currency: main_total.currency,
            total_cost: main_total.cost,
            estimated_cost: main_total.estimated_cost,
            other_currencies: sums.totals,
            requests: sums.requests,
            groups_overlap: sums.lines_overlap,
            groups,
        }))
    }
}

/// A report in the making.
#[derive(Default)]
struct Sums {
    /// Each line, under its values and its currency.
    lines: BTreeMap<(Vec<String>, String), CostGroup>,
    lines_overlap: bool,
    totals: Vec<CurrencyTotal>,
    requests: u64,
    /// Caps take `Dev` and `dev` for one team, so a report does too. It shows a team as it was written, or
    /// as caps spell it if it was written in several ways.
    team_spellings: BTreeMap<String, String>,
}

impl Sums {
    fn add(&mut self, row: &DayCost, by: &[Grouping], now: Timestamp) {
        self.requests += row.requests;
        if row.tally.cost > Money::ZERO {
            CurrencyTotal::of(&row.line.currency, row.tally).add_to(&mut self.totals);
        }
        let tags = &row.line.tags;
        if tags.is_empty() || !by.contains(&Grouping::Tag) {
            return self.line_for(row, None, by).add(row, now);
        }
        let has_several_tags = tags.len() > 1;
        self.lines_overlap |= has_several_tags && row.requests > 0;
        for tag in tags {
            let line = self.line_for(row, Some(*tag), by);
            line.add(row, now);
            if has_several_tags {
                line.overlapping_cost += row.tally.cost;
            }
        }
    }

    fn line_for(&mut self, row: &DayCost, tag: Option<TagId>, by: &[Grouping]) -> &mut CostGroup {
        let values = by.iter().map(|grouping| self.value_of(row, tag, *grouping)).collect();
        let line = self.lines.entry((values, row.line.currency.to_string()));
        line.or_insert_with_key(|(values, currency)| CostGroup::empty(by, values, currency))
    }

    fn value_of(&mut self, row: &DayCost, tag: Option<TagId>, grouping: Grouping) -> String {
        let line = &row.line;
        match grouping {
            Grouping::Agent => line.owner.agent.to_string(),
            Grouping::Model => or_empty(line.model.as_ref()),
            Grouping::Provider => line.provider.to_string(),
            Grouping::Team => self.note_team(&line.team),
            Grouping::Tenant => line.owner.tenant.to_string(),
            Grouping::Holder => or_empty(line.key.and_then(|key| key.holder)),
            Grouping::Key => or_empty(line.key.map(|key| key.id)),
            Grouping::EndUser => or_empty(line.end_user),
            Grouping::Tag => or_empty(tag),
            Grouping::Day => line.day.date().to_string(),
            Grouping::Month => line.day.date().strftime("%Y-%m").to_string(),
        }
    }

    /// Gives the team's name as caps spell it.
    fn note_team(&mut self, written: &str) -> String {
        let team = or_empty(TeamName::of(written));
        let spelling = self.team_spellings.entry(team.clone()).or_insert_with(|| written.into());
        if spelling != written {
            spelling.clone_from(&team);
        }
        team
    }

    fn take_lines(&mut self, by: &[Grouping]) -> Vec<CostGroup> {
        let mut lines: Vec<_> = std::mem::take(&mut self.lines).into_values().collect();
        for line in &mut lines {
            if let Some(team) = line.by.get_mut(&Grouping::Team) {
                *team = self.team_spellings[team].clone();
            }
            line.update_name(by);
        }
        lines
    }

    /// Takes out the total in today's currency, or in the first other one if nothing was spent in that.
    fn take_main_total(&mut self, todays_currency: &str) -> CurrencyTotal {
        if self.totals.is_empty() {
            return CurrencyTotal::of(todays_currency, Tally::default());
        }
        self.totals.sort_by(|one, other| one.currency.cmp(&other.currency));
        let todays = self.totals.iter().position(|total| total.currency == todays_currency);
        self.totals.remove(todays.unwrap_or(0))
    }
}

impl CostGroup {
    fn empty(groupings: &[Grouping], values: &[String], currency: &str) -> Self {
        let by: BTreeMap<_, _> = groupings.iter().copied().zip(values.iter().cloned()).collect();
        let mut ids = by.clone();
        ids.retain(|grouping, id| grouping.is_opaque() && !id.is_empty());
        Self { by, ids, currency: currency.into(), ..Self::default() }
    }

    fn add(&mut self, row: &DayCost, now: Timestamp) {
        self.requests += row.requests;
        self.unpriced_requests += row.unpriced_requests;
        self.cost += row.tally.cost;
        self.estimated_cost += row.tally.estimated;
        self.reserved_cost += row.tally.reserved;
        if row.line.day == now.day_start() {
            self.cost_today += row.tally.cost;
        }
    }

    fn update_name(&mut self, groupings: &[Grouping]) {
        self.name = self.values(groupings).join(" / ");
    }

    /// The line's values for these groupings, in their order.
    pub fn values(&self, groupings: &[Grouping]) -> Vec<String> {
        groupings.iter().map(|grouping| or_empty(self.by.get(grouping))).collect()
    }
}

impl CostReport {
    /// The ids of the people and tags in the lines.
    pub fn opaque_ids(&self) -> BTreeSet<OpaqueId> {
        let ids = self.groups.iter().flat_map(|group| group.ids.values());
        ids.filter_map(|id| id.parse().ok()).collect()
    }

    /// Shows each person and tag as `name_of` gives it, and sorts the lines by what they then show.
    pub fn add_names(&mut self, name_of: impl Fn(OpaqueId) -> String) {
        for group in &mut self.groups {
            for (grouping, id) in &group.ids {
                if let Ok(id) = id.parse() {
                    group.by.insert(*grouping, name_of(id));
                }
            }
            group.update_name(&self.by);
        }
        self.groups.sort_by_cached_key(|group| group.values(&self.by));
    }

    /// The start of the last day that the report covers.
    pub fn last_day(&self) -> Timestamp {
        self.until.plus_micros(-1).day_start()
    }
}
