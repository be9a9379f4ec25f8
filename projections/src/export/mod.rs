//! Evidence as a file. The same log and filter give the same bytes.

mod html;
mod read;
mod signed;
mod table;
mod verify;

use std::io::{self, Write};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use signed::{Content, Sealed};
use talon_domain::Entry;
use talon_engine::{EngineError, Reader};
use talon_log::{CheckpointSigner, Prover};
pub use verify::{Followed, Invalid, Proven, verify};

use self::signed::{Manifest, Proof, Running};
use crate::Cursor;
use crate::evidence::{Evidence, Filter, Index};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Csv,
    Json,
    Ndjson,
    Html,
    SignedJson,
    SignedNdjson,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Html => "text/html; charset=utf-8",
            Self::Json | Self::SignedJson => "application/json",
            Self::Ndjson | Self::SignedNdjson => "application/x-ndjson",
        }
    }
}

pub struct Export<'a, E> {
    pub format: Format,
    pub filter: Filter,
    pub limit: Option<u64>,
    pub signer: &'a CheckpointSigner,
    /// Gives what is sealed for a record, if it is to be disclosed and has not been erased.
    pub content: &'a dyn Fn(Sealed<'_>) -> Result<Option<Content>, E>,
}

/// The parts of a filter that are set.
fn stated(filter: &Filter, limit: Option<u64>) -> serde_json::Map<String, Value> {
    let parts = [
        ("tenant_id", json!(filter.scope.tenant)),
        ("agent_id", json!(filter.scope.agent)),
        ("session_id", json!(filter.session)),
        ("operation_id", json!(filter.operation)),
        ("sandbox_id", json!(filter.sandbox)),
        ("invocation_type", json!(filter.invocation_type)),
        ("violations_only", json!(filter.denials_only.then_some(true))),
        ("from", json!(filter.from.map(|it| it.date().to_string()))),
        ("to", json!(filter.to.map(|it| it.date().to_string()))),
        ("limit", json!(limit)),
    ];
    parts.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name.into(), it)).collect()
}

impl<E: From<EngineError> + From<io::Error>> Export<'_, E> {
    pub fn write(&self, reader: &Reader, mut output: impl Write) -> Result<(), E> {
        let head = reader.log().head().map_err(EngineError::from)?;
        let (note, filter) = (head.checkpoint(self.signer), stated(&self.filter, self.limit));
        let opening = format!(
            r#"{{"format":"{}","version":{},"checkpoint":{}"#,
            signed::FORMAT,
            signed::VERSION,
            json!(note)
        );
        output.write_all(
            match self.format {
                Format::Csv => table::header(),
                Format::Json => "[\n".into(),
                Format::Ndjson => String::new(),
                Format::Html => html::start(&filter, &note),
                Format::SignedJson => opening + ",\"records\":[\n",
                Format::SignedNdjson => opening + "}\n",
            }
            .as_bytes(),
        )?;

        let (mut prover, mut running, mut totals) =
            (Prover::new(reader.log()), Running::default(), html::Totals::default());
        Index::each(reader, (&self.filter, Cursor::default()), |entry: &Entry| {
            let record = Evidence::of(entry).filter(|_| Some(totals.records) != self.limit);
            let Some(record) = record else { return Ok::<_, E>(ControlFlow::Break(())) };
            let content = Sealed::named_by(entry).map(self.content).transpose()?.flatten();
            let comma =
                if totals.records > 0 && matches!(self.format, Format::Json | Format::SignedJson) {
                    ","
                } else {
                    ""
                };
            totals.add(&record);
            match self.format {
                Format::Csv => table::write_row(&record, &mut output)?,
                Format::Html => {
                    output.write_all(html::row(&record, content.as_ref()).as_bytes())?
                }
                format => {
                    let mut record = json!(record);
                    content.into_iter().for_each(|it| record["content"] = json!(it));
                    if matches!(format, Format::SignedJson | Format::SignedNdjson) {
                        let path = prover
                            .inclusion(entry.seq - 1, head.seq())
                            .map_err(EngineError::from)?;
                        record["proof"] =
                            json!(Proof::new(&reader.record(entry.seq)?, head.seq(), &path));
                        running.add(entry.seq - 1, &record);
                    }
                    output.write_all(format!("{comma}{record}\n").as_bytes())?;
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;

        let manifest = || json!(self.signer.sign(&Manifest::of(&note, filter, running).text()));
        output.write_all(
            match self.format {
                Format::Csv | Format::Ndjson => String::new(),
                Format::Json => "]\n".into(),
                Format::Html => html::end(&totals),
                Format::SignedJson => format!("],\"manifest\":{}}}\n", manifest()),
                Format::SignedNdjson => format!("{{\"manifest\":{}}}\n", manifest()),
            }
            .as_bytes(),
        )?;
        Ok(output.flush()?)
    }
}
