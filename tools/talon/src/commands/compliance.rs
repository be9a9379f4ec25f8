//! `talon compliance report` downloads a tenant's report to a file or to standard output.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;
use talon_api::rest::Day;
use talon_domain::ids::Seq;

use super::filters::OwnerFilter;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::files::download;

#[derive(clap::Subcommand)]
pub(crate) enum Compliance {
    /// Write what was declared and what was observed of each use case. It claims no compliance
    #[command(alias = "ropa")]
    Report(Report),
}

#[derive(clap::Args, Serialize)]
pub(crate) struct Report {
    #[command(flatten)]
    #[serde(skip)]
    owner: OwnerFilter,
    /// The first UTC day, as YYYY-MM-DD
    #[arg(long, value_name = "DAY")]
    from: Option<Day>,
    /// The last UTC day
    #[arg(long, value_name = "DAY")]
    to: Option<Day>,
    /// Make an earlier report again, from the size of the checkpoint that it names
    #[arg(long, value_name = "RECORDS")]
    checkpoint_size: Option<Seq>,
    /// The default is html, or json for a file whose name ends in .json
    #[arg(long, value_parser = ["html", "json"], ignore_case = true)]
    format: Option<String>,
    /// The default is standard output
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    output: Option<PathBuf>,
}

impl Compliance {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self::Report(mut report) = self;
        let extension = report.output.as_ref().and_then(|path| path.extension());
        let is_json = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let usual = if is_json { "json" } else { "html" };
        report.format = Some(report.format.as_deref().unwrap_or(usual).to_ascii_lowercase());
        let save = async |client: &Client| {
            let request = client.request(Method::GET, &["compliance", "report"]);
            let request = request.query(&report.owner).query(&report);
            download(context, request, report.output.as_deref()).await
        };
        context.with_client(Need::Read, save).await
    }
}
