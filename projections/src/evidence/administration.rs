//! The evidence of what is not one call: operators' changes, reloads and counted refusals.

use std::collections::BTreeMap;

use talon_domain::denial::{CountedRefusals, IdentityFailure, RefusalCounts};
use talon_domain::event::{Loss, Place, Rejection, Rotation, Succession};
use talon_domain::ids::Digest;
use talon_domain::limits::{BudgetPool, Threshold};
use talon_domain::time::Timestamp;

use super::record::{BudgetDenial, Change, Evidence};
use crate::text::or_empty;

impl Evidence {
    /// Describes something that was done to `subject`, which may be empty.
    pub(super) fn describe_change(&mut self, action: &str, subject: impl ToString) {
        self.allow(action);
        self.change = Some(Change::about(subject.to_string()));
    }

    pub(super) fn describe_activation(&mut self, generation: Digest) {
        self.describe_change("config_activated", generation);
        self.policy_decision.policy_version = generation.to_string();
    }

    pub(super) fn describe_rejection(&mut self, rejection: &Rejection) {
        let places: Vec<_> = rejection.places.iter().map(file_and_line).collect();
        let reason = |place| format!("config_invalid: {place}; `talon validate` says why");
        self.status = "failed".into();
        self.policy_decision.allowed = false;
        self.policy_decision.action = "config_rejected".into();
        self.policy_decision.reasons = places.iter().map(reason).collect();
        self.change =
            Some(Change { places: rejection.places.clone(), ..Change::about(places.join(" ")) });
    }

    pub(super) fn describe_rotation(&mut self, rotation: &Rotation) {
        let kinds: Vec<_> = rotation.rotated.iter().map(ToString::to_string).collect();
        self.describe_change("keys_rotated", kinds.join(", "));
    }

    pub(super) fn describe_succession(&mut self, succession: &Succession) {
        match succession.loss {
            None => self.describe_change("log_restored", ""),
            Some(Loss { first, last, .. }) if last >= first => {
                self.describe_change("loss_accepted", format!("records {first} to {last}"));
            }
            Some(Loss { first, .. }) => {
                self.describe_change("loss_accepted", format!("any record from {first} on"));
            }
        }
    }

    pub(super) fn describe_threshold(&mut self, threshold: &Threshold) {
        let Threshold { period, percent, cap, spent, denied, .. } = *threshold;
        let pool = threshold.pool.as_ref();
        let of_pool = or_empty(pool.map(|pool| format!(" of {pool}")));
        let subject = if denied {
            format!("first denial by the {period} cap{of_pool}")
        } else {
            format!("{percent}% of the {period} cap{of_pool}")
        };
        self.describe_change("budget_threshold", subject);
        self.cost_budget = Some(BudgetDenial {
            period,
            limit: cap,
            spent,
            threshold_pct: percent,
            denied,
            scope: pool.map(BudgetPool::kind),
            scope_id: or_empty(pool.map(BudgetPool::id)),
            ..BudgetDenial::default()
        });
    }

    pub(super) fn describe_identity_counts(
        &mut self,
        since: Timestamp,
        counts: &BTreeMap<IdentityFailure, u64>,
    ) {
        self.deny("workload_identity_required");
        let total: u64 = counts.values().sum();
        self.change = Some(Change {
            counts: counts.iter().map(|(failure, count)| (failure.code(), *count)).collect(),
            since: Some(since),
            ..Change::about(format!("{total} calls"))
        });
    }

    pub(super) fn describe_agent_counts(&mut self, counted: &CountedRefusals) {
        let RefusalCounts { calls, actions } = &counted.counts;
        let commonest = calls.iter().chain(actions).max_by_key(|(_, count)| **count);
        self.deny(&or_empty(commonest.map(|(reason, _)| reason)));

        let of_calls = calls.iter().map(|(reason, count)| (reason.to_string(), *count));
        let of_actions = actions.iter().map(|(reason, count)| (format!("action_{reason}"), *count));
        let total: u64 = calls.values().chain(actions.values()).sum();
        self.change = Some(Change {
            counts: of_calls.chain(of_actions).collect(),
            since: Some(counted.since),
            ..Change::about(format!("{total} requests"))
        });
    }
}

fn file_and_line(place: &Place) -> String {
    match place.line {
        Some(line) => format!("{}:{line}", place.file),
        None => place.file.clone(),
    }
}
