//! A policy's middleware entries: which hosts they send through Talon, and how to make them send all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::host_pattern::{HostPattern, could_be_an_address};
use super::reach::GovernedHosts;

/// These two are OpenShell's own limits.
const ENTRIES_MAX: usize = 10;
const PATTERNS_MAX: usize = 32;
const FAIL_CLOSED: &str = "fail_closed";
/// The key of the entry that Talon adds, as `talon openshell setup` writes it.
const OWN_KEY: &str = "talon-governance";
const ORDER_STEP: i32 = 10;

/// One entry under `network_middlewares`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    middleware: String,
    /// Without it, the entry fails closed.
    #[serde(alias = "on_error", skip_serializing_if = "String::is_empty")]
    on_error: String,
    order: i32,
    endpoints: Selector,
    /// An amendment keeps all else as it is.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Selector {
    include: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
}

struct ParsedEntry<'a> {
    key: &'a str,
    entry: &'a Entry,
    include: Vec<HostPattern>,
    exclude: Vec<HostPattern>,
}

/// The entries of one policy.
#[derive(Default)]
pub(super) struct Entries<'a> {
    /// These are Talon's entries that fail closed.
    guards: Vec<ParsedEntry<'a>>,
    /// These are other middlewares' entries.
    others: Vec<ParsedEntry<'a>>,
}

fn parse_all(patterns: &[String]) -> Option<Vec<HostPattern>> {
    patterns.iter().map(|pattern| HostPattern::parse(pattern)).collect()
}

impl ParsedEntry<'_> {
    fn selects(&self, host: &str) -> bool {
        let matches =
            |patterns: &[HostPattern]| patterns.iter().any(|pattern| pattern.matches(host));
        matches(&self.include) && !matches(&self.exclude)
    }

    fn selects_all_below(&self, host: &str) -> bool {
        self.include.iter().any(|pattern| pattern.matches_all_below(host))
            && !self.exclude.iter().any(|pattern| pattern.matches_any_below(host))
    }

    fn selects_every_address(&self) -> bool {
        let Selector { include, exclude } = &self.entry.endpoints;
        include.iter().any(|pattern| pattern == "**")
            && !exclude.iter().any(|pattern| could_be_an_address(pattern))
    }
}

impl<'a> Entries<'a> {
    /// `talon` is the name of Talon's registration. Gives `None` for entries that OpenShell would refuse.
    pub(super) fn read(entries: &'a BTreeMap<String, Entry>, talon: &str) -> Option<Self> {
        if entries.len() > ENTRIES_MAX {
            return None;
        }
        let mut read = Self::default();
        for (key, entry) in entries {
            let Selector { include, exclude } = &entry.endpoints;
            if include.len() + exclude.len() > PATTERNS_MAX {
                return None;
            }
            let parsed = ParsedEntry {
                key,
                entry,
                include: parse_all(include)?,
                exclude: parse_all(exclude)?,
            };
            if entry.middleware != talon {
                read.others.push(parsed);
            } else if matches!(entry.on_error.as_str(), "" | FAIL_CLOSED) {
                read.guards.push(parsed);
            }
        }
        Some(read)
    }

    /// Whether no request for this host can leave without Talon's consent.
    pub(super) fn guard(&self, host: &str) -> bool {
        self.guards.iter().any(|guard| guard.selects(host))
    }

    /// Whether that holds for every name below this host.
    pub(super) fn guard_all_below(&self, host: &str) -> bool {
        self.guards.iter().any(|guard| guard.selects_all_below(host))
    }

    /// Whether that holds for every bare address.
    pub(super) fn guard_every_address(&self) -> bool {
        self.guards.iter().any(ParsedEntry::selects_every_address)
    }

    /// The key of another middleware's entry that runs on this host after Talon has had its last word.
    pub(super) fn after_talon(&self, host: &str) -> Option<&'a str> {
        let guards = self.guards.iter().filter(|guard| guard.selects(host));
        let last_order = guards.map(|guard| guard.entry.order).max()?;
        let mut later = self.others.iter().filter(|other| other.entry.order >= last_order);
        later.find(|other| other.selects(host)).map(|other| other.key)
    }
}

/// The same entries, with one of Talon's that runs last, fails closed and selects every governed host.
/// It takes the place of Talon's earlier ones, since two would decide and charge each request twice.
pub(super) fn amended(
    entries: &BTreeMap<String, Entry>,
    talon: &str,
    hosts: &GovernedHosts<'_>,
) -> Option<BTreeMap<String, Entry>> {
    let mut others = entries.clone();
    let earlier: Vec<_> = others.extract_if(.., |_, entry| entry.middleware == talon).collect();
    let key = earlier.first().map_or(OWN_KEY, |(key, _)| key);
    let last_order = others.values().map(|other| other.order).max().unwrap_or(0);
    let entry = Entry {
        middleware: talon.into(),
        on_error: FAIL_CLOSED.into(),
        order: last_order.checked_add(ORDER_STEP)?,
        endpoints: selector_with(earlier.iter().map(|(_, entry)| &entry.endpoints), hosts)?,
        rest: Map::new(),
    };
    let is_key_free = others.insert(key.into(), entry).is_none();
    is_key_free.then_some(others)
}

/// Joins the earlier selectors, and makes the result select every governed host.
fn selector_with<'e>(
    earlier: impl Iterator<Item = &'e Selector>,
    hosts: &GovernedHosts<'_>,
) -> Option<Selector> {
    let mut joined = Selector::default();
    for Selector { include, exclude } in earlier {
        joined.include.extend(include.iter().cloned());
        for pattern in exclude {
            let parsed = HostPattern::parse(pattern)?;
            if !hosts.all().any(|host| parsed.matches(host.as_str())) {
                joined.exclude.push(pattern.clone());
            }
        }
    }
    let included = parse_all(&joined.include)?;
    for host in hosts.all() {
        if !included.iter().any(|pattern| pattern.matches(host.as_str())) {
            joined.include.push(host.to_string());
        }
    }
    Some(joined)
}
