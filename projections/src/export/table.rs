//! The main fields of a record, as cells.

use std::io::{self, Write};

use crate::evidence::{Evidence, Handling};
use crate::text::{join, list, or_empty};

/// A column's title, and the function that gives its cell.
type Column = (&'static str, fn(&Evidence) -> String);

const COLUMNS: [Column; 29] = [
    ("id", |record| record.id.clone()),
    ("timestamp", |record| record.timestamp.to_string()),
    ("tenant_id", |record| record.tenant_id.clone()),
    ("agent_id", |record| record.agent_id.clone()),
    ("team", |record| record.team.clone()),
    ("session_id", |record| record.session_id.clone()),
    ("sandbox_id", |record| {
        or_empty(record.enforcement.as_ref().map(|enforcement| &enforcement.runtime.reference))
    }),
    ("invocation_type", |record| record.invocation_type.clone()),
    ("allowed", |record| record.policy_decision.allowed.to_string()),
    ("reason_code", |record| record.policy_decision.reason_code.clone()),
    ("provider", |record| or_empty(record.request.as_ref().map(|request| &request.provider))),
    ("model_used", |record| record.execution.model_used.clone()),
    ("cost", |record| record.execution.cost.to_string()),
    ("currency", |record| record.execution.currency.clone()),
    ("cost_basis", |record| or_empty(record.execution.cost_basis)),
    ("input_tokens", |record| record.execution.tokens.input.to_string()),
    ("output_tokens", |record| record.execution.tokens.output.to_string()),
    ("correlation_id", |record| record.correlation_id.clone()),
    ("pii_detected", |record| list(&record.classification.pii_detected)),
    ("pii_redacted", |record| record.classification.pii_redacted.to_string()),
    ("provenance", |record| {
        or_empty(record.enforcement.as_ref().map(|enforcement| &enforcement.provenance))
    }),
    ("event", |record| record.kind().into()),
    ("summary", Evidence::summary),
    ("key_id", |record| or_empty(record.key.as_ref().map(|key| key.id))),
    ("holder_id", |record| or_empty(record.key.as_ref().and_then(|key| key.holder))),
    ("changed_by", |record| record.changed_by.clone()),
    ("output_pii_types", |record| list(&record.classification.output_pii_types)),
    ("data_handling", |record| join(&record.classification.handling, "; ")),
    ("data_in_clear", |record| {
        let handled = record.classification.handling.iter();
        list(handled.filter(|data| data.handling == Handling::InClear).map(|data| &data.kind))
    }),
];

/// A spreadsheet would run a cell that starts like a formula.
pub(crate) fn as_text(cell: String) -> String {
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
