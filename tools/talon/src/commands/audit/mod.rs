//! `talon audit` lists, verifies, exports and imports evidence, and erases sealed content.

mod erase;
mod export;
mod import;
mod import_input;
mod selection;
mod show;
mod verify;

use anyhow::Result;
pub(super) use export::{Export, FORMATS};
pub(super) use selection::Selection;
use selection::{get, newest, whole_call};

use crate::context::Context;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Audit {
    /// List evidence records, the newest first
    List {
        #[command(flatten)]
        selection: Selection,
        /// 0 lists all
        #[arg(long, default_value_t = 20)]
        limit: usize,
        #[arg(long)]
        json: bool,
    },
    /// Show one record
    Show {
        /// The default is the newest
        id: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Show the whole model call that a record belongs to: its tries, reply and cost
    Call {
        /// Any of its records' ids, or the session id that the proxy gave a call that named none
        id: String,
        #[arg(long)]
        json: bool,
    },
    /// Verify a signed export, or the log and records in it
    Verify(Box<verify::Verify>),
    /// Write evidence records, the oldest first
    Export(Export),
    /// Record the denials that OpenShell made by itself
    ImportExternal(import::Import),
    /// Destroy operations' sealed arguments and reasons for good
    Erase(erase::Erase),
    /// Write the receipt of an erasure, which `audit verify --file` checks
    Receipt(erase::Receipt),
}

impl Audit {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { selection, limit, json } => list(context, &selection, limit, json).await,
            Self::Show { id, json } => {
                let record = match id {
                    Some(id) => get(context, &id).await?,
                    None => newest(context).await?,
                };
                if json { output::json(&record) } else { show::one(&record) }
            }
            Self::Call { id, json } => show_call(context, &id, json).await,
            Self::Verify(verify) => verify.run(context).await,
            Self::ImportExternal(import) => import.run(context).await,
            Self::Erase(erase) => erase.run(context).await,
            Self::Receipt(receipt) => receipt.run(context).await,
            Self::Export(export) => export.run(context).await,
        }
    }
}

pub(super) async fn list(
    context: &Context,
    selection: &Selection,
    limit: usize,
    json: bool,
) -> Result<()> {
    let records = selection.records(context, limit).await?;
    if json { output::json(&records) } else { show::list(&records) }
}

pub(super) async fn show_call(context: &Context, id: &str, json: bool) -> Result<()> {
    let call = whole_call(context, id).await?;
    if json { output::json(&call) } else { show::whole_call(&call) }
}
