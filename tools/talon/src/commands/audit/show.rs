//! Evidence for a person to read.

use anyhow::Result;
use talon_domain::{CostBasis, Money};
use talon_projections::evidence::{Evidence, Tokens};

use crate::output::{self, fields, money, table, time, word};

fn cost(record: &Evidence) -> String {
    let execution = &record.execution;
    match execution.cost_basis {
        Some(CostBasis::Reported) => money(execution.cost, &execution.currency),
        Some(basis) => format!("{} {basis}", money(execution.cost, &execution.currency)),
        None if record.policy_decision.allowed && execution.estimated_cost > Money::ZERO => {
            format!("{} reserved", money(execution.estimated_cost, &execution.currency))
        }
        None => String::new(),
    }
}

pub(super) fn list(records: &[Evidence]) -> Result<()> {
    let row = |it: &Evidence| {
        [it.id.clone(), time(it.timestamp), it.invocation_type.clone(), it.summary(), cost(it)]
    };
    table(["id", "time", "type", "what", "cost"], records.iter().map(row), "No record matches.")
}

pub(super) fn one(record: &Evidence) -> Result<()> {
    let (decision, classification) = (&record.policy_decision, &record.classification);
    let mut shown = vec![
        ("Record", record.id.clone()),
        ("Time", record.timestamp.to_string()),
        ("Type", record.invocation_type.clone()),
        ("Agent", record.agent_id.clone()),
        ("Tenant", record.tenant_id.clone()),
        ("Session", record.session_id.clone()),
        ("Decision", decision.action.clone()),
        ("About", record.change.as_ref().map(|change| change.subject.clone()).unwrap_or_default()),
    ];
    shown.extend(record.action_lifecycle.iter().map(|_| ("Step", record.summary())));
    for it in &record.explanations {
        let reason = format!("{}: {}", it.code, it.reason);
        shown.extend([
            ("Reason", reason),
            ("Rule", it.policy_ref.clone()),
            ("Fix", it.fix.clone()),
        ]);
    }
    if let Some(request) = &record.request {
        shown.extend([("Host", request.host.clone()), ("Route", word(&request.route))]);
    }
    shown.extend([("Model", record.execution.model_used.clone()), ("Cost", cost(record))]);
    if let Some(response) = &record.response {
        let Tokens { input, output, cache_read, cache_write, .. } = record.execution.tokens;
        shown.extend([
            ("Request", response.request_record.clone()),
            ("Reply", format!("{} {}", response.ending, output::list(response.http_status))),
            (
                "Tokens",
                format!(
                    "{input} in, {output} out; cache: {cache_read} read, {cache_write} written"
                ),
            ),
            ("Tools called", output::list(&response.tools_called)),
        ]);
    }
    shown.push(("Notes", output::list(&record.gateway_annotations)));
    shown.extend(classification.findings.iter().map(|it| {
        let action = it.action.map(|action| format!(": {action}")).unwrap_or_default();
        (
            "Found",
            format!("{} x{} ({}), first at {}{action}", it.entity, it.count, it.rule, it.path),
        )
    }));
    shown.push(("Not inspected", output::list(&classification.not_inspected)));
    shown.extend(
        record.tool_governance.iter().map(|it| ("Tools refused", output::list(&it.tools_filtered))),
    );
    if let Some(identity) = &record.workload_identity {
        shown.push(("Identity", format!("{} {}", identity.status, identity.subject)));
    }
    if let Some(enforcement) = &record.enforcement {
        let meaning = match &enforcement.receipt {
            Some(it) => {
                format!("the runtime says that it denied {} at {}", it.detail, time(it.occurred_at))
            }
            None => "Talon decided and returned this verdict, and did not see it enforced".into(),
        };
        shown.push(("Provenance", format!("{}: {meaning}", enforcement.provenance)));
    }
    shown.extend([
        ("Policy", decision.policy_version.clone()),
        ("Signature", record.signature.clone()),
    ]);
    fields(shown)
}
