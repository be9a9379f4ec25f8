//! Tallies matches into findings, and keeps the spans that a rewrite may replace.

use std::fmt::Write;
use std::ops::Range;

use talon_domain::{Content, Finding, Zone};

use crate::detect::Rule;

/// One step of a JSON path. It cannot hold the caller's text.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Field(&'static str),
    Index(usize),
}

impl Step {
    pub(crate) const UNKNOWN_KEY: Self = Self::Field("*");
}

/// A match that can be replaced.
pub(crate) struct Hit {
    /// In the body, once the walk has left every string that holds the match.
    pub(crate) span: Range<usize>,
    /// An index into the request's findings.
    pub(crate) finding: usize,
    pub(crate) form: Form,
}

/// How a placeholder must be written for the JSON around it to stay valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// In a key that must differ from the other redacted keys of its object.
    Numbered(u32),
    /// In place of a number, in JSON that this many strings hold.
    Quoted(u8),
}

/// Counts a match and returns the index of its finding.
pub(crate) fn tally(findings: &mut Vec<Finding>, rule: &Rule, zone: Zone, path: &[Step]) -> usize {
    let known = findings.iter().position(|found| found.zone == zone && found.rule == rule.name);
    let index = known.unwrap_or(findings.len());
    if known.is_none() {
        let path = if index < Content::FINDING_PATHS_MAX { written(path) } else { String::new() };
        let Rule { name, entity, tier } = rule.clone();
        findings.push(Finding { rule: name, entity, tier, zone, count: 0, path: path.into() });
    }
    findings[index].count = findings[index].count.saturating_add(1);
    index
}

/// A path that is too long loses its last steps.
fn written(steps: &[Step]) -> String {
    let mut path = String::new();
    for step in steps {
        let whole = path.len();
        let _ = match step {
            Step::Field(name) if path.is_empty() => write!(path, "{name}"),
            Step::Field(name) => write!(path, ".{name}"),
            Step::Index(index) => write!(path, "[{index}]"),
        };
        if path.len() > Content::PATH_BYTES_MAX {
            path.truncate(whole);
            break;
        }
    }
    path
}
