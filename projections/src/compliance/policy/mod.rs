//! The policy that bound a use case, and its changes.
//!
//! A generation is of all tenants. It is listed only for the agents whose own policy it changes.

mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talon_domain::access::Administrator;
use talon_domain::event::Entry;
use talon_domain::ids::{AgentName, Digest, TenantId};
use talon_domain::policy::{Agent, Generation, Organization};
use talon_domain::time::Timestamp;

use super::capped::Capped;
use crate::evidence::id_of;
use crate::text::{counted, join};
use crate::views::views;

const SETTINGS_MAX: usize = 200;
const CHANGES_MAX: usize = 50;
const DIFFERENCES_MAX: usize = 20;
const VALUE_CHARACTERS_MAX: usize = 600;

views! {
    /// The policy of one use case over the period.
    struct PolicyHistory {
        /// What bound it at the end of the period, or when it was removed.
        settings: Capped<PolicySetting>,
        /// The rules among those that ask a person, in words.
        review_rules: Capped<String>,
        /// In the order of the log.
        changes: Capped<PolicyChange>,
    }

    /// One setting, in words.
    struct PolicySetting {
        key: String,
        value: String,
        /// The layer that sets it. `organization` includes Talon's defaults.
        source: String,
    }

    /// A generation that changed what binds a use case.
    struct PolicyChange {
        time: Timestamp,
        record: String,
        generation: Digest,
        /// `files`, `talon`, `admin_key`, or the opaque id of someone who signed in.
        by: Option<String>,
        /// `added`, `changed` or `removed`.
        what: String,
        /// The clock jumped: the record's time is outside the period, and later records are inside it.
        #[optional] outside_period: bool,
        /// It is empty for a change to something that `settings` does not show, such as a schema.
        differences: Capped<SettingDifference>,
    }

    /// One setting before and after a change, with the layer that set it. Null means that it was not set.
    struct SettingDifference {
        key: String,
        before: Option<String>,
        after: Option<String>,
    }
}

/// The record that put a generation in force.
#[derive(Clone)]
pub(super) struct Activation {
    pub(super) generation: Arc<Generation>,
    time: Timestamp,
    record: String,
    by: Option<Administrator>,
    is_in_period: bool,
}

impl Activation {
    pub(super) fn of(entry: &Entry, generation: Arc<Generation>, is_in_period: bool) -> Self {
        Self { generation, time: entry.time, record: id_of(entry), by: entry.by, is_in_period }
    }
}

/// The step from one generation that was in force in the period to the next.
pub(super) struct Transition {
    tenant: TenantId,
    /// This is `None` for the period's first generation.
    previous: Option<Arc<Generation>>,
    activation: Activation,
    changes_baseline: bool,
}

impl Transition {
    pub(super) fn new(
        tenant: TenantId,
        previous: Option<Arc<Generation>>,
        activation: Activation,
    ) -> Self {
        let baseline = common_baseline(&activation.generation);
        let changes_baseline = previous.as_deref().map(common_baseline) != Some(baseline);
        Self { tenant, previous, activation, changes_baseline }
    }

    fn agent_in<'a>(&self, generation: &'a Generation, name: &AgentName) -> Option<&'a Agent> {
        generation.agent(name).filter(|agent| agent.tenant == self.tenant)
    }
}

/// The baseline without its shared limits, some of which are other tenants'. An agent's own are among its
/// settings.
fn common_baseline(generation: &Generation) -> Organization {
    Organization { shared: Default::default(), ..generation.policy().organization.clone() }
}

pub(super) struct PolicyTally {
    settings: Vec<PolicySetting>,
    review_rules: Vec<String>,
    changes: Capped<PolicyChange>,
}

impl Default for PolicyTally {
    fn default() -> Self {
        Self { settings: Vec::new(), review_rules: Vec::new(), changes: Capped::new(CHANGES_MAX) }
    }
}

impl PolicyTally {
    pub(super) fn add(&mut self, transition: &Transition, name: &AgentName) {
        let Transition { previous, activation, changes_baseline, .. } = transition;
        let before = previous.as_ref().and_then(|previous| transition.agent_in(previous, name));
        let Some(after) = transition.agent_in(&activation.generation, name) else {
            self.add_change("removed", activation, Vec::new());
            return;
        };
        let policy = activation.generation.policy();
        let settings = settings::of(policy, after);
        if let Some(before) = before {
            let differences = differences(&self.settings, &settings);
            if !differences.is_empty() || before != after || *changes_baseline {
                self.add_change("changed", activation, differences);
            }
        } else if previous.is_some() || activation.is_in_period {
            self.add_change("added", activation, Vec::new());
        }
        self.settings = settings;
        self.review_rules = settings::review_rules(policy, after);
    }

    pub(super) fn asks_a_person(&self) -> bool {
        !self.review_rules.is_empty()
    }

    pub(super) fn finish(self) -> PolicyHistory {
        let settings = self
            .settings
            .into_iter()
            .map(|setting| PolicySetting { value: shortened(&setting.value), ..setting });
        PolicyHistory {
            settings: Capped::of(SETTINGS_MAX, settings),
            review_rules: Capped::of(SETTINGS_MAX, self.review_rules),
            changes: self.changes,
        }
    }

    fn add_change(
        &mut self,
        what: &str,
        activation: &Activation,
        differences: Vec<SettingDifference>,
    ) {
        self.changes.push(PolicyChange {
            time: activation.time,
            record: activation.record.clone(),
            generation: activation.generation.id(),
            by: activation.by.map(|administrator| administrator.to_string()),
            what: what.into(),
            outside_period: !activation.is_in_period,
            differences: Capped::of(DIFFERENCES_MAX, differences),
        });
    }
}

fn differences(before: &[PolicySetting], after: &[PolicySetting]) -> Vec<SettingDifference> {
    let before = values_by_key(before);
    let after = values_by_key(after);
    let in_words = |values: &Vec<String>| shortened(&join(values, "; "));
    let keys: BTreeSet<&str> = before.keys().chain(after.keys()).copied().collect();
    let mut differences = Vec::new();
    for key in keys {
        if before.get(key) != after.get(key) {
            differences.push(SettingDifference {
                key: key.into(),
                before: before.get(key).map(in_words),
                after: after.get(key).map(in_words),
            });
        }
    }
    differences
}

/// A key has a value for each layer that sets it.
fn values_by_key(settings: &[PolicySetting]) -> BTreeMap<&str, Vec<String>> {
    let mut values: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for PolicySetting { key, value, source } in settings {
        values.entry(key).or_default().push(format!("{value} ({source})"));
    }
    values
}

fn shortened(value: &str) -> String {
    let Some((end, _)) = value.char_indices().nth(VALUE_CHARACTERS_MAX) else {
        return value.into();
    };
    let (shown, rest) = value.split_at(end);
    format!("{shown}… and {}", counted(rest.chars().count() as u64, "more character"))
}
