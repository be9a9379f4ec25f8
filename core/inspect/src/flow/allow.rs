//! The values that a rule lets pass, wherever they come from.

use std::collections::BTreeSet;

use super::link::Link;
use super::value::{WantedValue, values_in};

/// One rule's `allow`. An entry matches in the same spellings as a conversation's text does.
#[derive(Default)]
pub struct AllowList {
    keys: BTreeSet<String>,
    mail_domains: BTreeSet<String>,
    link_prefixes: Vec<Link>,
}

impl AllowList {
    /// Entries that it does not [take](Self::takes) are left out.
    pub fn new(entries: &[String]) -> Self {
        let mut list = Self::default();
        for entry in entries {
            list.add(entry);
        }
        list
    }

    /// Whether an entry is a value, `*@` and a domain, or a link and `/*`. A `*` anywhere else would match
    /// more than its writer meant, as `*corp.com` does `evilcorp.com`.
    pub fn takes(entry: &str) -> bool {
        Self::default().add(entry)
    }

    fn add(&mut self, entry: &str) -> bool {
        let entry = entry.trim();
        if let Some(domain) = entry.strip_prefix("*@") {
            let sample = WantedValue::new(&format!("user@{domain}"));
            let Some(domain) = sample.mail_domain() else { return false };
            self.mail_domains.insert(domain.into());
        } else if let Some(prefix) = entry.strip_suffix("/*").filter(|prefix| !prefix.contains('*'))
        {
            let Some(link) = Link::parse(prefix) else { return false };
            self.link_prefixes.push(link);
        } else if entry.is_empty() || entry.contains('*') {
            return false;
        } else {
            let values = values_in(entry).into_iter().map(WantedValue::new);
            self.keys.extend(values.map(|value| value.key().into()));
        }
        true
    }

    pub(super) fn holds(&self, value: &WantedValue) -> bool {
        let is_below_a_prefix =
            |link: &Link| self.link_prefixes.iter().any(|prefix| link.is_below(prefix));
        self.keys.contains(value.key())
            || value.mail_domain().is_some_and(|domain| self.mail_domains.contains(domain))
            || value.link().is_some_and(is_below_a_prefix)
    }
}
