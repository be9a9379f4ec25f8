//! One use case in the order of Article 30(1) of the GDPR, with the declared beside the observed.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::from_declared;
use super::parts::{absent, declarations, head, in_a_row, more, number};
use crate::compliance::capped::Capped;
use crate::compliance::data::{Recipient, RecipientKind, ReturnedData, is_in_the_eu};
use crate::compliance::report::{DeclaredUse, UseCaseReport};
use crate::compliance::use_case::ObservedUse;
use crate::text::list;

/// The settings that protect personal data, as the policy in force names them.
const PROTECTIVE_SETTINGS: [&str; 6] =
    ["pii_action", "response_pii_action", "pseudonyms", "max_data_tier", "egress", "sovereignty"];

/// One point of the article.
struct Point {
    title: &'static str,
    declared: fn(&DeclaredUse) -> Markup,
    observed: fn(&ObservedUse) -> Markup,
}

const POINTS: [Point; 6] = [
    Point {
        title: "(b) Purposes",
        declared: purposes,
        observed: |_| absent("Talon cannot observe a purpose."),
    },
    Point {
        title: "(c) Data subjects and personal data",
        declared: categories,
        observed: kinds_found,
    },
    Point { title: "(d) Recipients", declared: recipient_categories, observed: recipients_used },
    Point {
        title: "(e) Transfers to third countries",
        declared: transfers,
        observed: other_regions,
    },
    Point { title: "(f) Time limits for erasure", declared: retention, observed: erasures },
    Point { title: "(g) Security measures", declared: safeguards, observed: protective_settings },
];

pub(super) fn record_of_processing(report: &UseCaseReport) -> Markup {
    let observed = &report.observed;
    html! {
        table.compared {
            (head(&["Point", "Declared", "Observed"], &[]))
            @for point in &POINTS {
                tr {
                    th { (point.title) }
                    td { (from_declared(report, point.declared)) }
                    td { ((point.observed)(observed)) }
                }
            }
        }
        h4 { "Observed: requests, by recipient" }
        (request_table(&observed.recipients))
        h4 { "Observed: values found in those requests" }
        (sent_table(&observed.recipients))
        h4 { "Observed: replies and results that held such data" }
        (returned_table(&observed.returned_data))
    }
}

fn purposes(declared: &DeclaredUse) -> Markup {
    let details = &declared.compliance.declarations;
    declarations(&[
        ("Purposes of processing", &in_a_row(&details.processing.purposes)),
        ("Purpose of the use case", &declared.use_case.purpose),
        ("Intended purpose", &details.system.intended_purpose),
        ("Legal basis", &details.processing.legal_basis),
    ])
}

fn categories(declared: &DeclaredUse) -> Markup {
    let processing = &declared.compliance.declarations.processing;
    declarations(&[
        ("Data subjects", &in_a_row(&processing.data_subject_categories)),
        ("Personal data", &in_a_row(&processing.personal_data_categories)),
    ])
}

fn recipient_categories(declared: &DeclaredUse) -> Markup {
    let processing = &declared.compliance.declarations.processing;
    declarations(&[("Categories", &in_a_row(&processing.recipient_categories))])
}

fn transfers(declared: &DeclaredUse) -> Markup {
    let processing = &declared.compliance.declarations.processing;
    declarations(&[
        ("Data residency", &declared.compliance.data_residency),
        ("Countries", &in_a_row(&processing.third_country_transfers)),
        ("Safeguards", &processing.transfer_safeguards),
    ])
}

fn retention(declared: &DeclaredUse) -> Markup {
    declarations(&[("Retention", &declared.compliance.declarations.processing.retention_period)])
}

fn safeguards(declared: &DeclaredUse) -> Markup {
    declarations(&[("Measures", &declared.compliance.declarations.processing.safeguards)])
}

fn kinds_found(observed: &ObservedUse) -> Markup {
    let sent = observed.recipients.items.iter().flat_map(|recipient| &recipient.data.items);
    let mut kinds: BTreeSet<_> = sent.map(|data| &data.kind).collect();
    kinds.extend(observed.returned_data.items.iter().map(|data| &data.kind));
    html! {
        @if kinds.is_empty() { (absent("The detectors found none.")) } @else { p { (list(kinds)) } }
        (more(&observed.recipients))
    }
}

fn used(observed: &ObservedUse) -> impl Iterator<Item = &Recipient> {
    observed.recipients.items.iter().filter(|recipient| recipient.requests_allowed > 0)
}

fn recipients_used(observed: &ObservedUse) -> Markup {
    html! {
        @if used(observed).next().is_none() { (absent("No request was allowed.")) }
        @for recipient in used(observed) { p { (name_of(recipient)) } }
        (more(&observed.recipients))
    }
}

fn other_regions(observed: &ObservedUse) -> Markup {
    let elsewhere: Vec<_> = used(observed)
        .filter(|recipient| !recipient.region.as_ref().is_some_and(is_in_the_eu))
        .collect();
    html! {
        @if elsewhere.is_empty() { (absent("No request was allowed outside the regions EU and LOCAL.")) }
        @for recipient in elsewhere { p { (name_of(recipient)) ", region " (region_of(recipient)) } }
        (more(&observed.recipients))
    }
}

fn erasures(observed: &ObservedUse) -> Markup {
    html! {
        (settings_named(observed, &["content_retention_days"]))
        p { "Operations and runs whose sealed content was erased: " (number(observed.records.erasures)) "." }
        (absent("This covers only the arguments and conversations that Talon itself keeps."))
    }
}

fn protective_settings(observed: &ObservedUse) -> Markup {
    html! {
        (settings_named(observed, &PROTECTIVE_SETTINGS))
        (absent("As at the end of the period. Any changes are listed below."))
    }
}

fn settings_named(observed: &ObservedUse, keys: &[&str]) -> Markup {
    html! {
        @for setting in &observed.policy.settings.items {
            @if keys.contains(&setting.key.as_str()) { p { small { (setting.key) ": " } (setting.value) } }
        }
    }
}

fn name_of(recipient: &Recipient) -> String {
    let kind = match recipient.kind {
        RecipientKind::Provider => "Provider",
        RecipientKind::McpServer => "MCP server",
        RecipientKind::Action => "Action",
    };
    format!("{kind} {}", recipient.name)
}

fn region_of(recipient: &Recipient) -> &str {
    recipient.region.as_ref().map_or("unknown", |region| region.as_str())
}

fn request_table(recipients: &Capped<Recipient>) -> Markup {
    if recipients.items.is_empty() {
        return absent("None was recorded.");
    }
    html! {
        table {
            (head(&["Recipient", "Region"], &["Allowed", "Denied"]))
            @for recipient in &recipients.items {
                tr {
                    td { (name_of(recipient)) }
                    td.whole { (region_of(recipient)) }
                    (number(recipient.requests_allowed))
                    (number(recipient.requests_denied))
                }
            }
        }
        (more(recipients))
    }
}

fn sent_table(recipients: &Capped<Recipient>) -> Markup {
    if recipients.items.iter().all(|recipient| recipient.data.items.is_empty()) {
        return absent("The detectors found none.");
    }
    html! {
        table {
            (head(&["Recipient", "Region", "Kind of data"], &["In clear", "Redacted", "Blocked"]))
            @for recipient in &recipients.items {
                @for data in &recipient.data.items {
                    tr {
                        td { (name_of(recipient)) }
                        td.whole { (region_of(recipient)) }
                        td { (data.kind) }
                        (number(data.in_clear))
                        (number(data.redacted))
                        (number(data.blocked))
                    }
                }
                @if recipient.data.more > 0 { tr { td colspan="6" { (more(&recipient.data)) } } }
            }
        }
    }
}

fn returned_table(returned: &Capped<ReturnedData>) -> Markup {
    if returned.items.is_empty() {
        return absent("The detectors found none.");
    }
    html! {
        table {
            (head(&["Kind of data"], &["In clear", "Redacted", "Blocked", "Cut off"]))
            @for data in &returned.items {
                tr {
                    td { (data.kind) }
                    @for count in [data.in_clear, data.redacted, data.blocked, data.cut] { (number(count)) }
                }
            }
        }
        (more(returned))
    }
}
