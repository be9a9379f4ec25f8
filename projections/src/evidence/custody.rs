//! The evidence of damage, repairs, witnesses' refusals, jumps of the clock and erasures.

use talon_domain::custody::{CustodyEvent, ErasureSummary, ErasureTargets};

use super::record::{Change, Evidence};

pub(super) fn invocation_type(event: &CustodyEvent) -> &'static str {
    match event {
        CustodyEvent::ErasureBegun { .. } | CustodyEvent::ErasureFinished(_) => "erasure",
        CustodyEvent::DamageFound { .. }
        | CustodyEvent::LogRepaired(_)
        | CustodyEvent::WitnessRefused(_)
        | CustodyEvent::ClockJumped { .. } => "log_integrity",
    }
}

impl Evidence {
    pub(super) fn describe_custody(&mut self, event: &CustodyEvent) {
        self.allow(event.name());
        let mut change = Change::about(event.subject());
        match event {
            CustodyEvent::ErasureBegun { request, targets } => {
                self.correlation_id = request.id.to_string();
                change.targets = ids_of(targets);
            }
            CustodyEvent::ErasureFinished(summary) => {
                let ErasureSummary { operations, runs, names, pseudonym_values, .. } = *summary;
                let counts = [
                    ("operations", operations),
                    ("runs", runs),
                    ("names", names),
                    ("pseudonym_values", pseudonym_values),
                ];
                self.correlation_id = summary.request.id.to_string();
                change.counts = counts.map(|(kind, count)| (kind.into(), count)).into();
                change.since = Some(summary.begun_at);
            }
            CustodyEvent::DamageFound { .. }
            | CustodyEvent::LogRepaired(_)
            | CustodyEvent::WitnessRefused(_)
            | CustodyEvent::ClockJumped { .. } => {}
        }
        self.change = Some(change);
    }
}

fn ids_of(targets: &ErasureTargets) -> Vec<String> {
    let mut ids: Vec<_> = targets.operations.iter().map(ToString::to_string).collect();
    ids.extend(targets.runs.iter().map(ToString::to_string));
    ids.extend(targets.names.iter().map(ToString::to_string));
    ids
}
