//! Values that an operator has declared harmless.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use super::encoded::LAYERS_MAX;
use super::normalise::normalised;

/// The baseline's `pii_allow`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Exemptions {
    /// These whole values are exempt, whatever their letter case or grouping.
    pub values: Vec<String>,
    /// Each exempts the e-mail addresses at it and at its subdomains.
    pub domains: Vec<String>,
    /// The IP addresses in these ranges are exempt.
    pub ranges: Vec<IpNet>,
}

/// Exemptions in the spelling in which they are compared.
#[derive(Debug, Clone, Default)]
pub(super) struct Exempt {
    values: BTreeSet<String>,
    domains: BTreeSet<String>,
    ranges: Vec<IpNet>,
}

impl Exempt {
    pub(super) fn new(exemptions: &Exemptions) -> Self {
        let value = |value: &String| match normalised(value) {
            Some(normal) => canonical(normal.text.trim()),
            None => canonical(value.trim()),
        };
        let domain = |domain: &String| domain.trim_matches(['@', '.', ' ']).to_lowercase();
        Self {
            values: exemptions.values.iter().map(value).collect(),
            domains: exemptions.domains.iter().map(domain).collect(),
            ranges: exemptions.ranges.clone(),
        }
    }

    pub(super) fn covers(&self, value: &str) -> bool {
        if self.values.is_empty() && self.domains.is_empty() && self.ranges.is_empty() {
            return false;
        }
        let value = canonical(value);
        self.values.contains(&value)
            || value.rsplit_once('@').is_some_and(|(_, domain)| self.covers_domain(domain))
            || value
                .parse()
                .is_ok_and(|ip: IpAddr| self.ranges.iter().any(|range| range.contains(&ip)))
    }

    fn covers_domain(&self, domain: &str) -> bool {
        let mut parents =
            std::iter::successors(Some(domain), |domain| Some(domain.split_once('.')?.1));
        parents.any(|parent| self.domains.contains(parent))
    }
}

/// In an address the marks are part of the value: `1.11.1.1` is not `11.1.1.1`.
fn canonical(value: &str) -> String {
    let mut value = value.to_owned();
    for _ in 0..LAYERS_MAX {
        value = percent_decode_str(&value).decode_utf8_lossy().into_owned();
    }
    let value = value.to_lowercase();
    match value.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) if value.contains('@') => value,
        Err(_) => value.replace([' ', '-', '.', '/', '(', ')', '+'], ""),
    }
}
