//! Tallies matches into findings, and keeps the spans that a rewrite may replace.

use std::fmt::Write;
use std::ops::Range;

use talon_domain::content::{Content, Finding, Zone};

use crate::detect::Rule;
use crate::escapes::terminal::{self, Separated};
use crate::json::unescaped;

/// One step of a JSON path. It cannot hold the caller's text.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Field(&'static str),
    Index(usize),
}

impl Step {
    pub(crate) const UNKNOWN_KEY: Self = Self::Field("*");

    /// The name of a field that the format defines.
    pub(crate) fn defined_name(&self) -> Option<&'static str> {
        match self {
            Self::Field("*") | Self::Index(_) => None,
            Self::Field(name) => Some(name),
        }
    }
}

/// A piece of text that can be replaced.
pub(crate) struct Hit {
    /// Where it lies in the body, once the walk has left every string that holds it.
    pub(crate) span: Range<usize>,
    /// How many strings the walk has left.
    pub(crate) levels: u8,
    pub(crate) kind: HitKind,
    pub(crate) form: Form,
}

/// Why a piece of text would be replaced.
pub(crate) enum HitKind {
    /// A match, with an index into the findings.
    Finding(usize),
    /// A pseudonym, with the value that it stands for.
    Original(String),
    /// A pseudonym in JSON text within an argument, with its value as a tool's result spelt it in such text.
    Spelt(String),
}

impl Hit {
    pub(crate) fn new(span: Range<usize>, kind: HitKind) -> Self {
        Self { span, levels: 0, kind, form: Form::Plain }
    }

    /// The index of its finding, unless it is a pseudonym.
    pub(crate) fn finding(&self) -> Option<usize> {
        if let HitKind::Finding(index) = self.kind { Some(index) } else { None }
    }

    /// What the span, which may be longer than this hit's own, says once it is decoded.
    pub(crate) fn value(&self, body: &[u8], span: &Range<usize>) -> String {
        self.value_and_codes(body, span).text
    }

    /// The same, and apart from it the terminal's control sequences that lie inside the span.
    pub(crate) fn value_and_codes(&self, body: &[u8], span: &Range<usize>) -> Separated {
        terminal::separate(&unescaped(&String::from_utf8_lossy(&body[span.clone()]), self.levels))
    }
}

/// How a placeholder must be written for the JSON around it to stay valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// In a key that must differ from the other redacted keys of its object.
    Numbered(u32),
    /// In place of a number.
    Quoted,
}

/// Counts a match and returns the index of its finding.
pub(crate) fn tally(findings: &mut Vec<Finding>, rule: &Rule, zone: Zone, path: &[Step]) -> usize {
    let known = findings.iter().position(|found| {
        found.zone == zone
            && found.rule == rule.name
            && found.entity == rule.entity
            && found.detector == rule.detector
    });
    let index = known.unwrap_or(findings.len());
    if known.is_none() {
        let path = if index < Content::FINDING_PATHS_MAX { written(path) } else { String::new() };
        let Rule { name, entity, tier, detector } = rule.clone();
        findings.push(Finding {
            rule: name,
            entity,
            tier,
            zone,
            count: 0,
            path: path.into(),
            detector,
        });
    }
    findings[index].count = findings[index].count.saturating_add(1);
    index
}

/// A path that is too long loses its last steps.
fn written(steps: &[Step]) -> String {
    let mut path = String::new();
    for step in steps {
        let whole = path.len();
        // Writing to a `String` cannot fail.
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
