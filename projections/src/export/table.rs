//! The main fields of a record, as cells.

use std::fmt::Display;
use std::io::{self, Write};

use crate::evidence::Evidence;

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

type Column = (&'static str, fn(&Evidence) -> String);

const COLUMNS: [Column; 23] = [
    ("id", |it| it.id.clone()),
    ("timestamp", |it| it.timestamp.to_string()),
    ("tenant_id", |it| it.tenant_id.clone()),
    ("agent_id", |it| it.agent_id.clone()),
    ("team", |it| it.team.clone()),
    ("session_id", |it| it.session_id.clone()),
    ("sandbox_id", |it| list(it.enforcement.iter().map(|it| &it.runtime.reference))),
    ("invocation_type", |it| it.invocation_type.clone()),
    ("allowed", |it| it.policy_decision.allowed.to_string()),
    ("reason_code", |it| it.policy_decision.reason_code.clone()),
    ("provider", |it| list(it.request.iter().map(|it| &it.provider))),
    ("model_used", |it| it.execution.model_used.clone()),
    ("cost", |it| it.execution.cost.to_string()),
    ("currency", |it| it.execution.currency.clone()),
    ("cost_basis", |it| list(it.execution.cost_basis)),
    ("input_tokens", |it| it.execution.tokens.input.to_string()),
    ("output_tokens", |it| it.execution.tokens.output.to_string()),
    ("correlation_id", |it| it.correlation_id.clone()),
    ("pii_detected", |it| list(&it.classification.pii_detected)),
    ("pii_redacted", |it| it.classification.pii_redacted.to_string()),
    ("provenance", |it| list(it.enforcement.iter().map(|it| &it.provenance))),
    ("event", |it| it.kind().into()),
    ("summary", Evidence::summary),
];

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

pub(super) fn header() -> String {
    COLUMNS.map(|(name, _)| name).join(",") + "\n"
}

pub(super) fn write_row(record: &Evidence, output: &mut impl Write) -> io::Result<()> {
    let mut row = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
    row.write_record(COLUMNS.map(|(_, cell)| as_text(cell(record))))?;
    output.write_all(&row.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
