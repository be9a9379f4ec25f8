//! A report for a person: one file, with no script and nothing to load.

use std::collections::BTreeMap;

use maud::{DOCTYPE, PreEscaped, html};
use serde_json::{Map, Value};
use talon_domain::money::Money;

use super::signed::Content;
use crate::evidence::Evidence;
use crate::hidden::visible;
use crate::text::money;

/// The totals are known last, so they are written last, and `order` moves them to the top.
const STYLE: &str = ":root{color-scheme:light dark}\
body{font:15px/1.45 system-ui,sans-serif;max-width:75rem;margin:2rem auto;padding:0 1rem;display:flex;flex-direction:column}\
h1{order:-2;margin:0}#totals{order:-1}table{border-collapse:collapse;width:100%}\
th,td{text-align:left;vertical-align:top;padding:.35rem .6rem;border-bottom:1px solid #8885}\
td:first-child{white-space:nowrap}tr.no td:first-child{border-left:4px solid #d33}small{display:block;opacity:.75}\
pre,code{white-space:pre-wrap;overflow-wrap:anywhere;margin:0}\
dl{display:grid;grid-template-columns:max-content auto;gap:.2rem 1rem}dd{margin:0}dt{font-weight:600}";

#[derive(Default)]
pub(super) struct Totals {
    records: u64,
    kinds: BTreeMap<String, u64>,
    denials: BTreeMap<String, u64>,
    costs: BTreeMap<String, Money>,
}

impl Totals {
    pub(super) fn add(&mut self, record: &Evidence) {
        self.records += 1;
        *self.kinds.entry(record.invocation_type.clone()).or_default() += 1;
        let decision = &record.policy_decision;
        let execution = &record.execution;
        if !decision.allowed && !decision.reason_code.is_empty() {
            *self.denials.entry(decision.reason_code.clone()).or_default() += 1;
        }
        if execution.cost > Money::ZERO {
            *self.costs.entry(execution.currency.clone()).or_default() += execution.cost;
        }
    }
}

pub(super) fn start(filter: &Map<String, Value>, note: &str) -> String {
    let head = html! {
        (DOCTYPE)
        meta charset="utf-8";
        meta name="viewport" content="width=device-width,initial-scale=1";
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        title { "Talon evidence" }
        style { (PreEscaped(STYLE)) }
        h1 { "Talon evidence" }
        section {
            h2 { "What this covers" }
            dl { @for (name, value) in filter { dt { (name) } dd { (value.as_str().map_or(value.to_string(), str::to_owned)) } } }
            @if filter.is_empty() { p { "Every record." } }
            p { "This page proves nothing by itself; a signed export does. The log stood at this checkpoint:" }
            pre { (note) }
        }
        h2 { "Records" }
    };
    let titles = ["Time (UTC)", "Type", "What happened", "Session", "Cost"];
    let columns = html! { thead { tr { @for title in titles { th { (title) } } } } };
    format!("{}<table>{}\n", head.0, columns.0)
}

pub(super) fn row(record: &Evidence, content: Option<&Content>) -> String {
    let execution = &record.execution;
    let disclosed =
        content.and_then(|content| content.arguments.as_ref().or(content.reason.as_ref()));
    let row = html! {
        tr.no[!record.policy_decision.allowed] id=(record.id) {
            td { (jiff::Timestamp::from(record.timestamp).strftime("%F %T")) small { (record.id) } }
            td {
                (record.invocation_type)
                @if let Some(enforcement) = &record.enforcement { small { (enforcement.provenance) } }
            }
            td {
                (record.summary())
                @for explanation in &record.explanations { small { (explanation.reason) } }
                @for finding in &record.classification.findings {
                    small { "found " (finding.entity) " ×" (finding.count) }
                }
                @for data in &record.classification.handling { small { (data) } }
                @if let Some(text) = disclosed { code { (visible(text)) } }
            }
            td { (record.session_id) }
            td { @if execution.cost > Money::ZERO {
                (money(execution.cost, &execution.currency))
                @if let Some(basis) = execution.cost_basis { small { (basis) } }
            } }
        }
    };
    row.0 + "\n"
}

pub(super) fn end(totals: &Totals) -> String {
    let totals = html! {
        section #totals {
            h2 { "Totals" }
            dl {
                dt { "Records" } dd { (totals.records) }
                @for (currency, cost) in &totals.costs { dt { "Cost" } dd { (money(*cost, currency)) } }
                @for (kind, count) in &totals.kinds { dt { (kind) } dd { (count) } }
                @for (code, count) in &totals.denials { dt { "denied: " (code) } dd { (count) } }
            }
        }
    };
    format!("</table>{}\n", totals.0)
}
