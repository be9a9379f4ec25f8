//! The report as one page to print. It has no script and loads nothing, and all text in it is escaped.

mod ai_act;
mod gdpr;
mod parts;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use talon_config::Controller;

use self::parts::{
    absent, declarations, head, in_a_row, incident_table, missing_table, more, number,
};
use super::report::{ComplianceReport, DeclaredUse, UseCaseReport};
use crate::text::or_empty;

const STYLE: &str = include_str!("report.css");

pub(super) fn page(report: &ComplianceReport) -> Markup {
    let title = format!("Processing and oversight report: {}", report.tenant_id);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width,initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                p.notice { (report.notice) }
                (coverage(report))
                h2 { "Controller, as declared (GDPR Article 30(1)(a))" }
                (controller(report.controller.as_ref()))
                h2 { "Use cases" }
                (overview(report))
                h2 { "Missing for the whole tenant" }
                (missing_table(&report.missing))
                h2 { "Incidents of the log itself (AI Act Article 12)" }
                (incident_table(&report.log_incidents))
                h2 { "What this report cannot show" }
                ul { @for limit in &report.limits { li { (limit) } } }
                @for one in &report.use_cases.items { (use_case(one)) }
            }
        }
    }
}

fn coverage(report: &ComplianceReport) -> Markup {
    let checkpoint = &report.checkpoint;
    html! {
        table {
            tr { th { "Tenant" } td { (report.tenant_id) } }
            @if let Some(agent) = &report.agent_id { tr { th { "Only the use case" } td { (agent) } } }
            tr {
                th { "Period" }
                td {
                    "From " (report.from.as_deref().unwrap_or("the start of the log"))
                    " through " (report.to.as_deref().unwrap_or("the checkpoint"))
                    ". All days and times are UTC."
                }
            }
            tr { th { "Log" } td { (checkpoint.origin) } }
            tr { th { "Checkpoint size" } td { (checkpoint.size) } }
            tr { th { "Checkpoint root" } td { (checkpoint.root) } }
            tr { th { "To make it again" } td { code { (command(report)) } } }
        }
    }
}

fn command(report: &ComplianceReport) -> String {
    let mut command = format!("talon compliance report --tenant {}", report.tenant_id);
    let agent = report.agent_id.as_ref().map(ToString::to_string);
    for (flag, value) in [("agent", &agent), ("from", &report.from), ("to", &report.to)] {
        if let Some(value) = value {
            command += &format!(" --{flag} {value}");
        }
    }
    format!("{command} --checkpoint-size {}", report.checkpoint.size)
}

fn controller(controller: Option<&Controller>) -> Markup {
    let Some(controller) = controller else { return absent("No longer available") };
    declarations(&[
        ("Name", &controller.name),
        ("Contact", &controller.contact),
        ("Address", &controller.address),
        ("Data protection officer", &controller.dpo_contact),
        ("Representative", &controller.representative),
        ("Joint controllers", &in_a_row(&controller.joint_controllers)),
    ])
}

fn overview(report: &ComplianceReport) -> Markup {
    if report.use_cases.items.is_empty() {
        return absent("The tenant had no use case in the period.");
    }
    let numbers = ["Model calls", "Operations", "Policy changes", "Kinds of incident", "Missing"];
    html! {
        table {
            (head(&["Use case"], &numbers))
            @for UseCaseReport { agent_id, observed, missing, .. } in &report.use_cases.items {
                tr {
                    td { a href={ "#use-case-" (agent_id) } { (agent_id) } }
                    (number(observed.records.model_calls))
                    (number(observed.records.operations))
                    (number(observed.policy.changes.total()))
                    (number(observed.incidents.total()))
                    (number(missing.len() as u64))
                }
            }
        }
        (more(&report.use_cases))
    }
}

fn use_case(report: &UseCaseReport) -> Markup {
    html! {
        section.use-case id={ "use-case-" (report.agent_id) } {
            h2 { "Use case " (report.agent_id) }
            h3 { "Purpose and owners, as declared" }
            (from_declared(report, identity))
            h3 { "Missing" }
            (missing_table(&report.missing))
            h3 { "Record of processing (GDPR Article 30(1))" }
            (gdpr::record_of_processing(report))
            h3 { "Record-keeping, as observed (AI Act Article 12)" }
            (ai_act::record_keeping(&report.observed))
            h3 { "Human oversight (AI Act Article 14)" }
            (ai_act::human_oversight(report))
        }
    }
}

/// Shows a part of the declarations, or says that there are none to be had.
fn from_declared(report: &UseCaseReport, show: impl Fn(&DeclaredUse) -> Markup) -> Markup {
    report.declared.as_ref().map_or_else(|| absent("No longer available"), show)
}

fn identity(declared: &DeclaredUse) -> Markup {
    let DeclaredUse { use_case, compliance, .. } = declared;
    let system = &compliance.declarations.system;
    let criticality = or_empty(use_case.criticality.map(|level| format!("{level:?}")));
    let frameworks = in_a_row(&compliance.frameworks);
    let purposes = in_a_row(&compliance.declarations.processing.purposes);
    let references = in_a_row(&use_case.references);
    let mut entries: Vec<(&str, &str)> = vec![
        ("Purpose", &use_case.purpose),
        ("Purposes of the processing", &purposes),
        ("Intended purpose", &system.intended_purpose),
        ("Description", &declared.description),
        ("System", &system.system_description),
        ("Department", &use_case.department),
        ("Criticality", &criticality),
        ("Risk level under the AI Act", &compliance.ai_act_risk_level),
        ("Frameworks", &frameworks),
        ("References", &references),
    ];
    entries.extend(declared.owners());
    declarations(&entries)
}
