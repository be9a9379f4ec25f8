//! `talon webhooks` shows, pauses and resumes the webhooks and the exporters.

use anyhow::Result;
use talon_api::rest::{Changed, Skip};
use talon_domain::ids::{Label, Seq};
use talon_runtime::WebhookStatus;

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, list, say, table};

#[derive(clap::Subcommand)]
pub(crate) enum Webhooks {
    /// Show how far each has got
    List {
        #[arg(long)]
        json: bool,
    },
    /// Send it nothing until it is resumed. It keeps its place in the log
    Pause { name: Label },
    /// Go on from where it was paused
    Resume { name: Label },
    /// Give up the records that it has not taken, up to one that it refuses
    Skip {
        name: Label,
        /// The number of the last record to give up
        #[arg(long, value_name = "RECORD")]
        through: Seq,
    },
}

impl Webhooks {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { json } => list_all(context, json).await,
            Self::Pause { name } => {
                let has_changed = switch(context, &name, "pause").await?;
                say(format_args!(
                    "{name} is {}.",
                    if has_changed { "paused" } else { "paused already" }
                ))
            }
            Self::Resume { name } => {
                let has_changed = switch(context, &name, "resume").await?;
                say(format_args!(
                    "{name} {}.",
                    if has_changed { "is resumed" } else { "was not paused" }
                ))
            }
            Self::Skip { name, through } => {
                let path = ["webhooks", name.as_str(), "skip"];
                let skip = async |client: &Client| client.post_json(&path, &Skip { through }).await;
                let _: Changed = context.with_client(Need::Write, skip).await?;
                say(format_args!("{name} will be sent no record up to {through}."))
            }
        }
    }
}

/// Says whether that changed anything.
async fn switch(context: &Context, name: &Label, verb: &str) -> Result<bool> {
    let path = ["webhooks", name.as_str(), verb];
    let answer: Changed =
        context.with_client(Need::Write, async |client| client.post(&path).await).await?;
    Ok(answer.changed)
}

async fn list_all(context: &Context, json: bool) -> Result<()> {
    let webhooks: Vec<WebhookStatus> = context
        .with_client(Need::Read, async |client| client.get(&["webhooks"], &()).await)
        .await?;
    if json {
        return output::json(&webhooks);
    }
    let row = |webhook: WebhookStatus| {
        [
            webhook.name.to_string(),
            webhook.format,
            if webhook.paused { "paused" } else { "on" }.into(),
            webhook.backlog.to_string(),
            format!("{}s", webhook.lag_seconds),
            list(webhook.last_error),
        ]
    };
    let header = ["name", "format", "state", "backlog", "lag", "last error"];
    table(
        header,
        webhooks.into_iter().map(row),
        "The configuration has no webhook and no exporter.",
    )
}
