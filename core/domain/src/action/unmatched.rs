//! Keeps a typo in a rule from leaving an action without that rule. If an agent has only definitions,
//! such a typo stops its file from loading. With wildcard tools, only the servers' listings can show it.

use std::collections::BTreeSet;
use std::fmt;

use super::{Action, in_action_spelling};
use crate::ids::{ActionName, Label, RuleId};
use crate::policy::{Agent, Glob, Organization};

/// A pattern in one of an agent's rules that matches no action, and no tool that a source lists.
#[derive(Debug, Clone)]
pub struct UnmatchedPattern {
    /// If several patterns match nothing, `rule` and `pattern` name the first of them.
    rule: RuleId,
    pattern: Glob,
    /// The definitions whose names are close to any such pattern.
    perhaps_meant: BTreeSet<ActionName>,
    /// A source that has yet to give its first listing, and so may still turn out to have the tool.
    awaited_source: Option<Label>,
}

impl UnmatchedPattern {
    /// Whether the action may be what the rule was meant for. Nothing says which source that was, so the
    /// wildcard tools of all are refused.
    pub fn refuses(&self, name: &ActionName, action: &Action) -> bool {
        action.is_wildcard || self.perhaps_meant.contains(name)
    }
}

impl fmt::Display for UnmatchedPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, pattern, awaited_source, .. } = self;
        write!(
            f,
            "the rule {rule} names `{pattern}`, which no source lists, so wildcard tools are refused; "
        )?;
        match awaited_source {
            Some(source) => {
                write!(f, "`talon serve` has yet to get a listing from the source {source}")
            }
            None => {
                f.write_str("correct the name, or take it out if its server has dropped the tool")
            }
        }
    }
}

impl Agent {
    pub(crate) fn unmatched_pattern(
        &self,
        organization: &Organization,
    ) -> Option<UnmatchedPattern> {
        if self.sources.is_empty() {
            return None;
        }
        let awaited_source = self.sources.iter().find(|(_, source)| source.listed_under.is_empty());
        let mut found = None;
        for (rule, action_rule) in &self.rules.approvals.rules {
            for pattern in &action_rule.actions {
                if organization.has_server_for(pattern) || self.knows_a_match(pattern) {
                    continue;
                }
                let unmatched = found.get_or_insert_with(|| UnmatchedPattern {
                    rule: rule.clone(),
                    pattern: pattern.clone(),
                    perhaps_meant: BTreeSet::new(),
                    awaited_source: awaited_source.map(|(label, _)| label.clone()),
                });
                let definitions = self.actions.iter().filter(|(_, action)| !action.is_wildcard);
                let close = definitions.filter(|(name, _)| may_be_a_typo_of(pattern, name));
                unmatched.perhaps_meant.extend(close.map(|(name, _)| name.clone()));
            }
        }
        found
    }

    /// The entries of `forbidden_tools` that match no action and are one or two letters from a wildcard tool,
    /// each with that tool's action. The list is for a model's tools too, so this is only a suspicion.
    pub fn suspect_forbidden_tools(&self) -> Vec<(&Glob, &ActionName)> {
        let mut suspects = Vec::new();
        for pattern in
            self.rules.tools.blocked.iter().filter(|pattern| !self.knows_a_match(pattern))
        {
            let typed = in_action_spelling(pattern.as_str());
            let is_close = |(name, action): &(&ActionName, &Action)| {
                action.is_wildcard
                    && (1..=2).contains(&strsim::damerau_levenshtein(&typed, name.as_str()))
            };
            suspects.extend(self.actions.iter().find(is_close).map(|(name, _)| (pattern, name)));
        }
        suspects
    }

    /// Whether a rule's pattern matches a definition, or a tool that a source has listed.
    pub fn knows_a_match(&self, pattern: &Glob) -> bool {
        let is_matched = |(name, action): (&ActionName, &Action)| {
            !self.is_unlisted(action) && action.is_named_by(name, pattern)
        };
        let mut ruled_tools = self.sources.values().flat_map(|source| &source.ruled_tools);
        self.actions.iter().any(is_matched) || ruled_tools.any(|tool| tool.is_named_by(pattern))
    }

    /// A definition whose `upstream_name` has a typo leaves the real tool to `tools`, without the rule.
    fn is_unlisted(&self, action: &Action) -> bool {
        let source = action.mcp_target().and_then(|target| target.source.as_ref());
        source.is_some_and(|source| self.sources.contains_key(source))
            && action.definition.schema.is_empty()
    }
}

/// Allows one mistake for every three letters, and leaves out what a `*` could stand for.
fn may_be_a_typo_of(pattern: &Glob, name: &ActionName) -> bool {
    let typed = in_action_spelling(&pattern.as_str().replace('*', ""));
    let name = name.as_str();
    let left_to_the_star =
        if pattern.as_str().contains('*') { name.len().saturating_sub(typed.len()) } else { 0 };
    let mistakes = strsim::damerau_levenshtein(&typed, name).saturating_sub(left_to_the_star);
    mistakes <= typed.len().div_ceil(3)
}
