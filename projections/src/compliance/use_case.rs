//! Adds up the records of one use case.

use talon_domain::action::Change;
use talon_domain::event::{Entry, Event};
use talon_domain::run::RunChange;
use talon_domain::time::Timestamp;

use super::capped::Capped;
use super::data::{DataTally, Recipient, ReturnedData};
use super::incidents::{IncidentGroup, IncidentTally, incidents_of};
use super::oversight::Oversight;
use super::policy::{PolicyHistory, PolicyTally};
use crate::views::views;

views! {
    /// What the log says of one use case in the period.
    struct ObservedUse {
        records: RecordCounts,
        recipients: Capped<Recipient>,
        returned_data: Capped<ReturnedData>,
        policy: PolicyHistory,
        oversight: Oversight,
        incidents: Capped<IncidentGroup>,
    }

    /// The records that the log has of a use case.
    #[derive(Default)]
    struct RecordCounts {
        total: u64,
        earliest: Option<Timestamp>,
        latest: Option<Timestamp>,
        /// The calls that have a record, allowed or denied. A retry or a fallback is not another call.
        model_calls: u64,
        operations: u64,
        runs: u64,
        /// The operations and runs whose sealed content was erased.
        erasures: u64,
    }
}

#[derive(Default)]
pub(super) struct UseCaseTally {
    pub(super) records: RecordCounts,
    pub(super) data: DataTally,
    pub(super) policy: PolicyTally,
    oversight: Oversight,
    incidents: IncidentTally,
}

impl UseCaseTally {
    pub(super) fn add(&mut self, entry: &Entry) {
        self.records.add(entry);
        self.data.add(entry);
        self.oversight.add(entry);
        for incident in incidents_of(&entry.event) {
            self.incidents.add(incident, entry);
        }
    }

    pub(super) fn finish(self) -> ObservedUse {
        ObservedUse {
            records: self.records,
            recipients: self.data.recipients(),
            returned_data: self.data.returned(),
            policy: self.policy.finish(),
            oversight: self.oversight,
            incidents: self.incidents.finish(),
        }
    }
}

impl RecordCounts {
    fn add(&mut self, entry: &Entry) {
        self.total += 1;
        self.earliest = Some(self.earliest.map_or(entry.time, |time| time.min(entry.time)));
        self.latest = self.latest.max(Some(entry.time));
        match &entry.event {
            Event::CallDecided(decided) if decided.call.later().is_none() => self.model_calls += 1,
            Event::Operation(step) => match step.change {
                Change::Established { .. } => self.operations += 1,
                Change::Erased => self.erasures += 1,
                _ => {}
            },
            Event::Run(step) => match step.change {
                RunChange::Started { .. } => self.runs += 1,
                RunChange::Erased => self.erasures += 1,
                _ => {}
            },
            _ => {}
        }
    }
}
