//! `talon audit export`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use talon_projections::Order;
use talon_projections::evidence::Evidence;

use super::Selection;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{Closed, list};

#[derive(clap::Args)]
pub(crate) struct Export {
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Csv)]
    format: Format,
    #[command(flatten)]
    selection: Selection,
    /// The default is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The default is all
    #[arg(long)]
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// The main fields, safe to open in a spreadsheet
    Csv,
    /// One array
    Json,
    /// One record on each line
    Ndjson,
}

type Column = (&'static str, fn(&Evidence) -> String);

const COLUMNS: [Column; 21] = [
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
];

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

impl Format {
    fn write(self, records: &[Evidence], written: usize, out: &mut impl Write) -> io::Result<()> {
        if self == Self::Csv {
            let mut rows = csv::Writer::from_writer(Vec::new());
            for record in records {
                rows.write_record(COLUMNS.map(|(_, cell)| as_text(cell(record))))?;
            }
            return out.write_all(&rows.into_inner().map_err(csv::IntoInnerError::into_error)?);
        }
        for (at, record) in (written..).zip(records) {
            let comma = if self == Self::Json && at > 0 { "," } else { "" };
            writeln!(out, "{comma}{}", serde_json::to_string(record)?)?;
        }
        Ok(())
    }

    fn ends(self) -> [String; 2] {
        match self {
            Self::Csv => [COLUMNS.map(|(name, _)| name).join(",") + "\n", String::new()],
            Self::Json => ["[\n".into(), "]\n".into()],
            Self::Ndjson => [String::new(), String::new()],
        }
    }
}

impl Export {
    pub(crate) fn of_model_calls(mut self) -> Self {
        self.selection.invocation_type.get_or_insert("gateway*".into());
        self
    }

    pub(crate) async fn run(mut self, context: &Context) -> Result<()> {
        self.selection.order = Order::Oldest;
        let Some(path) = self.output.as_deref().filter(|path| *path != Path::new("-")) else {
            return self.write(context, io::stdout()).await;
        };
        let cannot_write = || format!("cannot write {}", path.display());
        if path.metadata().is_ok_and(|target| !target.is_file()) {
            return self
                .write(context, std::fs::File::create(path).with_context(cannot_write)?)
                .await;
        }
        // A failed export leaves no half of itself, and harms no earlier one.
        let beside = std::path::absolute(path)?.with_file_name("");
        let draft = tempfile::NamedTempFile::new_in(beside).with_context(cannot_write)?;
        self.write(context, draft.as_file()).await?;
        draft.persist(path).map(drop).with_context(cannot_write)
    }

    async fn write(&self, context: &Context, out: impl Write) -> Result<()> {
        let (mut out, mut written) = (BufWriter::new(out), 0);
        let [start, end] = self.format.ends();
        let mut start = Some(start);
        let page = |records: Vec<Evidence>| {
            let started = out.write_all(start.take().unwrap_or_default().as_bytes());
            started
                .and_then(|()| self.format.write(&records, written, &mut out))
                .map_err(Closed)?;
            written += records.len();
            Ok(records.len())
        };
        let export = async |client: &Client| {
            client.pages((&["evidence"], &self.selection), self.limit, page).await
        };
        context.with_client(Need::Read, export).await?;
        Ok(out.write_all(end.as_bytes()).and_then(|()| out.flush()).map_err(Closed)?)
    }
}
