//! Prints evidence records for a person to read.

use anyhow::Result;
use talon_domain::call::CostBasis;
use talon_domain::money::{Money, PricingBasis};
use talon_projections::evidence::{ChargeView, Evidence, FindingView, Tokens, WholeCall};
use talon_projections::names::name_in;

use crate::output::{self, fields, money, say, table, time, word};

fn cost(record: &Evidence) -> String {
    let execution = &record.execution;
    match execution.cost_basis {
        Some(CostBasis::Reported) => money(execution.cost, &execution.currency),
        Some(CostBasis::Deferred) => {
            format!("{} reserved", money(execution.estimated_cost, &execution.currency))
        }
        Some(basis) => format!("{} {basis}", money(execution.cost, &execution.currency)),
        None if record.policy_decision.allowed && execution.estimated_cost > Money::ZERO => {
            format!("{} reserved", money(execution.estimated_cost, &execution.currency))
        }
        None => String::new(),
    }
}

pub(super) fn list(records: &[Evidence]) -> Result<()> {
    let row = |record: &Evidence| {
        [
            record.id.clone(),
            time(record.timestamp),
            record.invocation_type.clone(),
            record.summary(),
            output::list(&record.classification.handling),
            cost(record),
        ]
    };
    table(
        ["id", "time", "type", "what", "data", "cost"],
        records.iter().map(row),
        "No record matches.",
    )
}

/// Labelled values, in the order in which they are printed.
type Fields = Vec<(&'static str, String)>;

pub(super) fn one(record: &Evidence) -> Result<()> {
    let mut shown = vec![
        ("Record", record.id.clone()),
        ("Time", record.timestamp.to_string()),
        ("Type", record.invocation_type.clone()),
        ("Agent", record.agent_id.clone()),
        ("Tenant", record.tenant_id.clone()),
        ("Session", record.session_id.clone()),
        ("Key", record.key_and_holder()),
        ("End user", output::list(record.end_user.map(|id| record.name_of(id)))),
        ("Tags", output::list(record.tags.iter().map(|id| record.name_of(*id)))),
        ("Changed by", record.administrator().unwrap_or_default().into()),
        ("Trace", record.trace_id.clone()),
    ];
    add_decision(&mut shown, record);
    add_call(&mut shown, record);
    shown.extend(record.flow_sentences().into_iter().map(|sentence| ("Flow", sentence)));
    add_inspection(&mut shown, record);
    add_provenance(&mut shown, record);
    fields(shown)
}

pub(super) fn whole_call(call: &WholeCall) -> Result<()> {
    let mut shown = vec![("Outcome", call.outcome.to_string()), ("Failure", call.failure.clone())];
    for record in &call.records {
        add_explanations(&mut shown, record);
    }
    shown.push(("Tries", call.tries.to_string()));
    if call.never_left() {
        shown.push(("Sent", "nothing reached the provider".into()));
    }
    for total in &call.costs {
        shown.push(("Cost", output::spend(total.cost, total.estimated_cost, &total.currency)));
    }
    fields(shown)?;
    say("")?;
    list(&call.records)
}

fn add_decision(shown: &mut Fields, record: &Evidence) {
    shown.push(("Decision", record.policy_decision.action.clone()));
    if let Some(change) = &record.change {
        shown.push(("About", name_in(&record.names, &change.subject).into()));
        shown.push(("Rights", output::list(&change.rights)));
        shown.push(("Expires", output::list(change.expires_at.map(time))));
    }
    if record.action_lifecycle.is_some() {
        shown.push(("Step", record.summary()));
    }
    add_explanations(shown, record);
}

fn add_explanations(shown: &mut Fields, record: &Evidence) {
    for explanation in &record.explanations {
        shown.extend([
            ("Reason", format!("{}: {}", explanation.code, explanation.reason)),
            ("Rule", explanation.policy_ref.clone()),
            ("Or, if stricter", explanation.agent_policy_ref.clone()),
            ("Fix", explanation.fix.clone()),
        ]);
    }
}

fn add_call(shown: &mut Fields, record: &Evidence) {
    if let Some(request) = &record.request {
        shown.extend([
            ("Provider", request.provider.clone()),
            ("Host", request.host.clone()),
            ("Route", word(&request.route)),
        ]);
    }
    shown.push(("Not connected", output::list(record.execution.connect_failure)));
    shown.extend([("Model", record.execution.model_used.clone()), ("Cost", cost(record))]);
    if record.execution.pricing_basis == Some(PricingBasis::HighestListed) {
        shown.push(("Price", "a model has none, and counts at the provider's highest".into()));
    }
    for charge in &record.execution.charges {
        let cost = money(charge.cost, &record.execution.currency);
        shown.push(("Of that", format!("{cost} for {}", charged_for(charge))));
    }
    if let Some(response) = &record.response {
        let Tokens { input, output, cache_read, cache_write, .. } = record.execution.tokens;
        let tokens =
            format!("{input} in, {output} out; cache: {cache_read} read, {cache_write} written");
        shown.extend([
            ("Request", response.request_record.clone()),
            ("Reply", format!("{} {}", response.ending, output::list(response.http_status))),
            ("Served by", record.execution.model_reported.clone()),
            ("Tokens", tokens),
            ("Tools called", output::list(&response.tools_called)),
        ]);
    }
    shown.push(("Notes", output::list(&record.gateway_annotations)));
}

fn charged_for(charge: &ChargeView) -> String {
    match charge.tool {
        Some(tool) => format!("{} of {tool}", output::count(charge.uses as usize, "use")),
        None => {
            let tokens = output::count(charge.tokens.total() as usize, "token");
            format!("{tokens} of {} ({})", charge.model, output::list(charge.service_tier))
        }
    }
}

fn add_inspection(shown: &mut Fields, record: &Evidence) {
    for finding in &record.classification.findings {
        let mut text = format!(
            "{} x{} ({}), first at {}",
            finding.entity, finding.count, finding.rule, finding.path
        );
        if let Some(action) = finding.action {
            text += &format!(": {action}");
        }
        shown.push(("Found", text));
    }
    shown.push(("Done with it", output::list(&record.classification.handling)));
    for finding in &record.classification.trial_findings {
        let FindingView { entity, count, rule, path, .. } = finding;
        shown.push(("Found on trial", format!("{entity} x{count} ({rule}), first at {path}")));
    }
    let detectors = [
        ("Names model", &record.classification.model),
        ("Scanner", &record.classification.scanner),
    ];
    for (label, detector) in detectors {
        shown.push((label, output::list(detector)));
    }
    shown.push(("Not inspected", output::list(&record.classification.not_inspected)));
    shown.push(("Unread PDFs", output::list(&record.classification.unread_pdfs)));
    if let Some(tools) = &record.tool_governance {
        shown.push(("Tools refused", output::list(&tools.tools_filtered)));
    }
}

fn add_provenance(shown: &mut Fields, record: &Evidence) {
    if let Some(identity) = &record.workload_identity {
        shown.push(("Identity", format!("{} {}", identity.status, identity.subject)));
    }
    if let Some(enforcement) = &record.enforcement {
        let meaning = match &enforcement.receipt {
            Some(receipt) => {
                format!(
                    "the runtime says that it denied {} at {}",
                    receipt.detail,
                    time(receipt.occurred_at)
                )
            }
            None => "Talon decided and returned this verdict, and did not see it enforced".into(),
        };
        shown.push(("Provenance", format!("{}: {meaning}", enforcement.provenance)));
    }
    shown.extend([
        ("Policy", record.policy_decision.policy_version.clone()),
        ("Signature", record.signature.clone()),
    ]);
}
