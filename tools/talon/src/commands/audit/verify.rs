//! `talon audit verify` checks a signed export, or the log and some of the records in it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::json;
use talon_api::rest::Verification;
use talon_domain::custody::ErasureSummary;
use talon_domain::ids::SessionId;
use talon_domain::note_key::WitnessKey;
use talon_log::VerifierKey;
use talon_projections::export::{self, Followed, Proven, Vouched};

use super::selection::{Selection, get};
use crate::client::{Client, Need, send};
use crate::commands::log;
use crate::context::Context;
use crate::files;
use crate::output::{self, count, say, time};

const ERASURES_SHOWN_MAX: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// A record of this installation's log
    #[arg(conflicts_with_all = ["file", "session", "operation"])]
    id: Option<String>,
    /// A signed export. It needs no secret, configuration or data directory
    #[arg(long)]
    file: Option<PathBuf>,
    /// The key that `talon log verifier-key` prints, or a file with it [default: this installation's]
    #[arg(long, requires = "file", value_name = "KEY", value_parser = files::verifier_key)]
    verifier_key: Option<VerifierKey>,
    /// Also demand this witness's cosignature, and say how far it vouches. It is a key or a file with one, and may be repeated
    #[arg(long, requires = "file", value_name = "KEY", value_parser = files::witness_key)]
    witness: Vec<WitnessKey>,
    /// Also check that this session's lifecycle is a possible one
    #[arg(long, conflicts_with = "operation")]
    session: Option<String>,
    /// The same for an operation
    #[arg(long)]
    operation: Option<String>,
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if let Some(path) = &self.file {
            return self.of_file(context, path).await;
        }
        if self.id.is_none() && self.followed().is_none() {
            return log::Verify::whole(self.json).run(context).await;
        }
        self.of_records(context).await
    }

    /// Verifies the log, and then the record, session or operation that the flags name.
    async fn of_records(&self, context: &Context) -> Result<()> {
        if let Verification::Damaged(damage) = log::verification(context, None).await? {
            bail!("{damage}");
        }
        let selection = Selection {
            session_id: self.session.clone(),
            operation_id: self.operation.clone(),
            ..Selection::default()
        };
        let records = match &self.id {
            Some(id) => vec![get(context, id).await?],
            None => selection.records(context, 0).await?,
        };
        ensure!(!records.is_empty(), "session not found");
        let followed = match self.followed() {
            // The log may hold a stand-in for the id that was given.
            Some(Followed::Session(id)) if id.parse::<SessionId>().is_err() => {
                Some(Followed::Session(&records[0].session_id))
            }
            other => other,
        };
        if let Some(followed) = followed {
            let follow = async |client: &Client| {
                let request = client
                    .request(reqwest::Method::GET, &["evidence", "export"])
                    .query(&selection)
                    .query(&[("format", "signed-ndjson")]);
                let signed = send(request).await?.bytes().await?;
                let key = log::verifier_key(client).await?;
                Ok(export::verify(&signed[..], Some(&key), Some(followed))?)
            };
            context.with_client(Need::Read, follow).await?;
        }
        if self.json {
            let ids: Vec<_> = records.iter().map(|record| &record.id).collect();
            return output::json(&json!({ "status": "intact", "verified": ids }));
        }
        let lifecycle = if self.followed().is_some() { "\nLifecycle: VALID" } else { "" };
        say(format_args!("VALID: {} in an intact log.{lifecycle}", count(records.len(), "record")))
    }

    /// Returns the session or operation whose lifecycle is to be checked.
    fn followed(&self) -> Option<Followed<'_>> {
        match &self.session {
            Some(session) => Some(Followed::Session(session)),
            None => self.operation.as_deref().map(Followed::Operation),
        }
    }

    async fn of_file(&self, context: &Context, path: &Path) -> Result<()> {
        let key = match &self.verifier_key {
            Some(key) => Some(key.clone()),
            // A stranger has no installation. The verification then says that it needs a key.
            None => context.with_client(Need::Read, log::verifier_key).await.ok(),
        };
        let result = export::verify_with_witnesses(
            files::open_text(path)?,
            key.as_ref(),
            self.followed(),
            &self.witness,
        );
        match &result {
            Ok(proven) if self.json => {
                output::json(&json!({ "status": "valid", "proven": proven }))?
            }
            Ok(proven) => self.print(proven)?,
            Err(invalid) if self.json => {
                // The command fails below with the same message, even if no one reads this.
                output::json(&json!({ "status": "invalid", "message": invalid.to_string() })).ok();
            }
            Err(_) => {}
        }
        result.map(drop).context("INVALID")
    }

    fn print(&self, proven: &Proven) -> Result<()> {
        let checkpoint = &proven.checkpoint;
        let counted = |number: u64, noun| count(number as usize, noun);
        say(format_args!(
            "VALID: {}.\n\nProven:\n  \
             Each is included, in this order, among the first {} records of the log {}.\n  \
             Its readable fields follow from its signed bytes.\n  \
             There is no gap within {} and {}.",
            counted(proven.records, "record"),
            checkpoint.size,
            checkpoint.origin,
            counted(proven.whole_sessions, "session"),
            counted(proven.whole_operations, "operation"),
        ))?;
        if proven.contents > 0 {
            say(format_args!(
                "  The disclosed arguments and reasons ({}) match their digests.",
                proven.contents
            ))?;
        }
        for erasure in proven.erasures.iter().take(ERASURES_SHOWN_MAX) {
            print_erasure(erasure)?;
        }
        if proven.erasures.len() > ERASURES_SHOWN_MAX {
            say(format_args!(
                "  It records {} erasures in all; --json lists them.",
                proven.erasures.len()
            ))?;
        }
        for vouched in &proven.witnessed {
            print_vouched(vouched, proven.records)?;
        }
        if proven.witness_refusals > 0 {
            say(format_args!(
                "  It records {} by a witness, which had seen another history. Ask that witness.",
                counted(proven.witness_refusals, "refusal")
            ))?;
        }
        let unwitnessed = if proven.witnessed.is_empty() {
            "That others are shown the same log. Compare a checkpoint that you kept, or give --witness."
        } else {
            "That others are shown the same records after those that a witness vouches for."
        };
        let filter =
            output::list(proven.filter.iter().map(|(name, value)| format!("{name}={value}")));
        let filter = if filter.is_empty() { "none" } else { &filter };
        let coverage = if proven.is_salvage() {
            format!(
                "That they were saved from a damaged store ({filter}). Any number of others may be missing."
            )
        } else {
            format!(
                "That no other record matches the filter ({filter}), and nothing later was left out."
            )
        };
        say(format_args!("Only the operator's signed assertion:\n  {coverage}\n  {unwitnessed}"))?;
        if proven.partial > 0 {
            say(format_args!(
                "Sessions and operations of which the filter leaves records out: {}.",
                proven.partial
            ))?;
        }
        if self.followed().is_some() {
            say(format_args!(
                "Lifecycle: VALID ({})",
                counted(proven.lifecycle_records, "record")
            ))?;
        }
        Ok(())
    }
}

fn print_erasure(erasure: &ErasureSummary) -> Result<()> {
    let ErasureSummary { request, begun_at, operations, runs, names, pseudonym_values } = erasure;
    let reference = output::list(request.reference.iter().map(|id| format!(" for {id}")));
    say(format_args!(
        "  The log says that erasure {}{reference}, begun at {}, has finished: {}, {}, {} and {}.",
        request.id,
        time(*begun_at),
        count(*operations as usize, "operation"),
        count(*runs as usize, "run"),
        count(*names as usize, "name"),
        count(*pseudonym_values as usize, "pseudonym"),
    ))
}

fn print_vouched(vouched: &Vouched, all_records: u64) -> Result<()> {
    let Vouched { witness, through, at, records } = vouched;
    say(format_args!(
        "  The witness {witness} saw this history up to record {through} at {}.\n    \
         That covers {records} of the export's {}.",
        time(*at),
        count(all_records as usize, "record"),
    ))
}
