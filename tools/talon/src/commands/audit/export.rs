//! `talon audit export` downloads evidence records to a file or to standard output.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;
use talon_domain::encoding::is_default;

use super::selection::Selection;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::files::download;

pub(crate) const FORMATS: [&str; 6] =
    ["csv", "json", "ndjson", "html", "signed-json", "signed-ndjson"];

#[derive(clap::Args, Serialize)]
pub(crate) struct Export {
    /// The signed forms can be verified by a stranger
    #[arg(long, value_parser = FORMATS, ignore_case = true, default_value = "csv")]
    format: String,
    #[command(flatten)]
    #[serde(skip)]
    selection: Selection,
    /// The default is standard output
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    output: Option<PathBuf>,
    /// The default is all
    #[arg(long)]
    limit: Option<u64>,
    /// Add operations' arguments and reviewers' reasons, with their salts
    #[arg(long)]
    with_content: bool,
    /// Add the witnesses' cosignatures to a signed form
    #[arg(long)]
    #[serde(skip_serializing_if = "is_default")]
    witnessed: bool,
}

impl Export {
    /// Limits the export to model calls, unless `--type` names another kind of record.
    pub(crate) fn of_model_calls(mut self) -> Self {
        self.selection.invocation_type.get_or_insert("gateway*".into());
        self
    }

    pub(crate) async fn run(mut self, context: &Context) -> Result<()> {
        self.format.make_ascii_lowercase();
        let export = async |client: &Client| {
            let request = client.request(Method::GET, &["evidence", "export"]);
            let request = request.query(&self.selection).query(&self);
            download(context, request, self.output.as_deref()).await
        };
        context.with_client(Need::Read, export).await
    }
}
