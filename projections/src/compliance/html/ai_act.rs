//! One use case's records, policy, incidents and oversight, for Articles 12 and 14 of the AI Act.

use maud::{Markup, html};

use super::from_declared;
use super::parts::{absent, declarations, head, incident_table, more, number, text, time};
use crate::compliance::capped::Capped;
use crate::compliance::oversight::{Intervention, Oversight};
use crate::compliance::policy::{PolicyChange, PolicySetting};
use crate::compliance::report::{DeclaredUse, UseCaseReport};
use crate::compliance::use_case::{ObservedUse, RecordCounts};
use crate::text::{counted, or_empty};

const NOT_RECORDED: &str = "not recorded";

pub(super) fn record_keeping(observed: &ObservedUse) -> Markup {
    html! {
        (records(&observed.records))
        h4 { "Incidents" }
        (incident_table(&observed.incidents))
        h4 { "Policy in force at the end of the period" }
        (setting_table(&observed.policy.settings))
        h4 { "Changes of policy" }
        (change_table(&observed.policy.changes))
    }
}

pub(super) fn human_oversight(report: &UseCaseReport) -> Markup {
    let rules = &report.observed.policy.review_rules;
    let oversight = &report.observed.oversight;
    html! {
        table.compared {
            (head(&["Point", "Declared", "Observed"], &[]))
            tr {
                th { "Arrangements" }
                td { (from_declared(report, arrangements)) }
                td {
                    @if rules.items.is_empty() { (absent("No rule of Talon's asks a person.")) }
                    @for rule in &rules.items { p { (text(rule)) } }
                    (more(rules))
                }
            }
        }
        h4 { "Observed: approvals and stops" }
        (count_table(oversight))
        h4 { "Observed: what people did" }
        (intervention_table(&oversight.interventions))
    }
}

fn arrangements(declared: &DeclaredUse) -> Markup {
    let compliance = &declared.compliance;
    declarations(&[
        ("Level", &compliance.human_oversight),
        ("Description", &compliance.declarations.system.oversight_description),
    ])
}

fn records(records: &RecordCounts) -> Markup {
    let Some((earliest, latest)) = records.earliest.zip(records.latest) else {
        return absent("The log has no record of this use case in the period.");
    };
    html! {
        p {
            "The log has " (counted(records.total, "record")) " of this use case, from " (time(earliest))
            " to " (time(latest)) ". They cover " (counted(records.model_calls, "model call")) ", "
            (counted(records.operations, "operation")) " and " (counted(records.runs, "run")) "."
        }
    }
}

fn setting_table(settings: &Capped<PolicySetting>) -> Markup {
    html! {
        table {
            (head(&["Setting", "Value", "Set by"], &[]))
            @for setting in &settings.items {
                tr { td.key { (setting.key) } td { (text(&setting.value)) } td.whole { (setting.source) } }
            }
        }
        (more(settings))
    }
}

fn change_table(changes: &Capped<PolicyChange>) -> Markup {
    if changes.items.is_empty() {
        return absent("None was recorded.");
    }
    html! {
        table {
            (head(&["Time and record", "By", "Change"], &[]))
            @for change in &changes.items {
                tr {
                    td { (time(change.time)) div.whole { (change.record) } }
                    td.whole { (change.by.as_deref().unwrap_or(NOT_RECORDED)) }
                    td { (what_changed(change)) }
                }
            }
        }
        (more(changes))
    }
}

fn what_changed(change: &PolicyChange) -> Markup {
    let value = |value: &Option<String>| text(value.as_deref().unwrap_or("not set"));
    html! {
        @if change.what != "changed" {
            p { "The use case was " (change.what) "." }
        } @else if change.differences.items.is_empty() {
            p { "Something changed that the settings above do not show, such as a schema or a pattern." }
        }
        @for difference in &change.differences.items {
            p { small { (difference.key) ": " } (value(&difference.before)) " → " (value(&difference.after)) }
        }
        (more(&change.differences))
        @if change.outside_period {
            (absent("The clock jumped: this time is outside the period, and later records are inside it."))
        }
        small { "Generation " (change.generation) }
    }
}

fn count_table(oversight: &Oversight) -> Markup {
    let counts = [
        ("Requested", oversight.approvals_requested),
        ("Approved", oversight.approved),
        ("Rejected", oversight.rejected),
        ("Expired", oversight.expired),
        ("Cancelled, erased or ended by policy", oversight.withdrawn),
        ("Outcomes reconciled", oversight.reconciled),
        ("Agent stopped", oversight.stops),
    ];
    html! {
        table {
            (head(&[], &counts.map(|(title, _)| title)))
            tr { @for (_, count) in counts { (number(count)) } }
        }
    }
}

fn intervention_table(interventions: &Capped<Intervention>) -> Markup {
    if interventions.items.is_empty() {
        return absent("Nothing was recorded.");
    }
    html! {
        table {
            (head(&["Time", "What", "Action", "By", "Record"], &[]))
            @for intervention in &interventions.items {
                tr {
                    td { (time(intervention.time)) }
                    td { (intervention.what.replace('_', " ")) }
                    td { (or_empty(intervention.action.as_ref())) }
                    td { (text(intervention.by.as_deref().unwrap_or(NOT_RECORDED))) }
                    td.whole { (intervention.record) }
                }
            }
        }
        (more(interventions))
    }
}
