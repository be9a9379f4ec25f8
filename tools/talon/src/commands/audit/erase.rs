//! `talon audit erase`.

use anyhow::Result;
use talon_api::rest::{Erased, Erasure};

use crate::client::Need;
use crate::commands::operations;
use crate::commands::session::Whose;
use crate::context::Context;
use crate::output::{self, count, say};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(crate) struct Erase {
    #[arg(long, group = "what")]
    operation: Option<String>,
    /// Every operation of this session, and its run. A run's id names its session
    #[arg(long, group = "what")]
    session: Option<String>,
    /// Every operation and run that holds this text, in any letter case
    #[arg(long, group = "what", value_name = "VALUE", allow_hyphen_values = true)]
    containing: Option<String>,
    #[command(flatten)]
    whose: Whose,
    /// List them, and erase nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    json: bool,
}

impl Erase {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self {
            operation: operation_id,
            session: session_id,
            containing,
            whose: Whose { tenant_id, agent_id },
            dry_run,
            json,
        } = self;
        let erasure =
            Erasure { operation_id, session_id, containing, tenant_id, agent_id, dry_run };
        let need = if dry_run { Need::Read } else { Need::Write };
        let erased: Erased = context
            .with_client(need, async |it| it.post_json(&["erasures"], &erasure).await)
            .await?;
        if json {
            return output::json(&erased);
        } else if erased.count == 0 && erased.runs.is_empty() {
            return say("No sealed content matches.");
        }
        if !erased.operations.is_empty() {
            operations::print_list(&erased.operations)?;
        }
        let (done, many) =
            (if dry_run { "Would erase" } else { "Erased" }, count(erased.count, "operation"));
        erased
            .runs
            .iter()
            .try_for_each(|run| say(format_args!("{done} the checkpoints of {run}.")))?;
        say(format_args!(
            "{done} the arguments and reasons of {many}. Earlier backups and exports keep their copies."
        ))
    }
}
