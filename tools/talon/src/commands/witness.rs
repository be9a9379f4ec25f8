//! `talon witness` is a small witness for other people's logs. It needs no configuration and no installation.

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::json;
use talon_api::rest;
use talon_config::Tls;
use talon_domain::note_key::NoteKey;
use talon_log::{Checkpoint, Cosignature, VerifierKey, Witness, WitnessedLog};

use super::serve::bind;
use crate::context::Context;
use crate::files;
use crate::output::{self, bracketed, count, list, say, time};
use crate::signals::stop_requested;

#[derive(clap::Subcommand)]
pub(crate) enum WitnessCommand {
    /// Cosign the checkpoints of the logs that you have added. The first start makes the witness's key
    Serve(Serve),
    /// Trust a log's verifier key. A running witness takes it at once
    AddLog(Box<AddLog>),
    /// Stop trusting a log's verifier key. What was cosigned is remembered
    RemoveKey(Box<RemoveKey>),
    /// Show how far each log is cosigned. It fails if one has contradicted itself
    Status {
        #[command(flatten)]
        place: Place,
        #[arg(long)]
        json: bool,
    },
    /// Print the public key that verifies this witness's cosignatures
    Key(Place),
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// Holds the witness's key and all that it has seen. Keep it where the log's operator cannot write
    #[arg(long)]
    dir: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct NamedPlace {
    #[command(flatten)]
    place: Place,
    /// A new witness's name, such as audit.example.com/w1. It is part of its key
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    place: NamedPlace,
    /// 0 takes a free one
    #[arg(long, default_value_t = 7380)]
    port: u16,
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct AddLog {
    #[command(flatten)]
    place: NamedPlace,
    /// What `talon log verifier-key` prints there, or a file with it
    #[arg(value_parser = files::verifier_key)]
    key: VerifierKey,
    /// The log that this one succeeds after a restore. The new one is cosigned only if it has all that was cosigned of that, and the old one no longer
    #[arg(long, value_name = "ORIGIN")]
    continues: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct RemoveKey {
    #[command(flatten)]
    place: Place,
    /// The key, or a file with it
    #[arg(value_parser = files::verifier_key)]
    key: VerifierKey,
}

impl WitnessCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Serve(serve) => serve.run(context).await,
            Self::AddLog(add) => add.run(),
            Self::RemoveKey(remove) => remove.run(),
            Self::Status { place, json } => print_status(&place.open()?, json),
            Self::Key(place) => say(place.open()?.key()),
        }
    }
}

impl Place {
    fn open(&self) -> Result<Witness> {
        let dir = self.dir.display();
        Witness::open(&self.dir)?.with_context(|| {
            format!(
                "there is no witness in {dir}; `add-log` or `serve` makes one, given --name <its name>"
            )
        })
    }
}

impl NamedPlace {
    fn open_or_create(&self) -> Result<Witness> {
        let Some(name) = &self.name else { return self.place.open() };
        ensure!(
            NoteKey::is_valid_name(name),
            "a witness's name has 1 to 256 bytes, and no space or `+`"
        );
        let mut private_key = [0; 32];
        getrandom::fill(&mut private_key).map_err(anyhow::Error::msg)?;
        let witness = Witness::open_or_create(&self.place.dir, name, private_key)?;
        let present = witness.key().name();
        ensure!(present == name, "the witness there is named {present}, and a name cannot change");
        Ok(witness)
    }
}

impl Serve {
    async fn run(self, context: &Context) -> Result<()> {
        context.start_logging_with(None, None)?;
        let tls = self
            .tls_cert
            .zip(self.tls_key)
            .map(|(cert_file, key_file)| Tls { cert_file, key_file });
        let tls = tls.as_ref().map(rest::tls_acceptor).transpose();
        let tls =
            tls.map_err(|message| anyhow!(message.replace("api.tls", "--tls-cert, --tls-key")))?;
        let witness = self.place.open_or_create()?;
        let stop = stop_requested()?;
        let listener = bind(&format!("{}:{}", bracketed(&self.host), self.port), "--port").await?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let announcement = format!(
            "Witness: {scheme}://{}\nKey: {}\nReady: {}",
            listener.local_addr()?,
            witness.key(),
            count(witness.logs()?.len(), "log")
        );
        // A server goes on when no one reads its output.
        say(announcement).ok();
        rest::serve(listener, tls, talon_api::witness::router(witness), stop).await;
        Ok(())
    }
}

impl AddLog {
    fn run(self) -> Result<()> {
        let witness = self.place.open_or_create()?;
        match &self.continues {
            Some(origin) => witness.add_successor(&self.key, origin.trim())??,
            None => witness.add_key(&self.key)?,
        }
        say(format_args!(
            "This witness cosigns {}. Give its operator this key:\n  {}",
            self.key.name,
            witness.key()
        ))
    }
}

impl RemoveKey {
    fn run(self) -> Result<()> {
        ensure!(self.place.open()?.remove_key(&self.key)?, "this witness does not trust that key");
        say(format_args!("That key no longer signs for {}.", self.key.name))
    }
}

fn print_status(witness: &Witness, json: bool) -> Result<()> {
    let logs = witness.logs()?;
    let row = |log: &WitnessedLog| {
        let latest = log.own_latest();
        let records = latest.map_or(0, Checkpoint::claimed_size);
        let cosignature = latest.and_then(|note| Cosignature::in_note(note, witness.key()));
        let cosigned_at = list(cosignature.map(|cosignature| time(cosignature.time)));
        let keys = log.keys.len().to_string();
        [log.origin.clone(), keys, records.to_string(), cosigned_at, list(&log.continued_by)]
    };
    // A contradiction must fail the command even if the output is closed, so this result waits.
    let printed = if json {
        output::json(&json!({ "key": witness.key(), "logs": logs }))
    } else {
        let none = "This witness knows no log; `talon witness add-log` adds one.";
        output::table(
            ["log", "keys", "records", "cosigned at", "continued by"],
            logs.iter().map(row),
            none,
        )
    };
    let contradicted =
        list(logs.iter().filter(|log| log.contradiction.is_some()).map(|log| &log.origin));
    ensure!(
        contradicted.is_empty(),
        "{contradicted} sent a signed checkpoint that does not continue its history; --json shows the request"
    );
    printed
}
