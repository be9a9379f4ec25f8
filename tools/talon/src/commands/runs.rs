//! `talon run` and `talon runs`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use talon_api::rest::NewRun;
use talon_domain::{AgentName, ModelName, ProviderName, RunStatus};
use talon_projections::run::{Line, RunView, WaitingOn};

use super::operations::Filter;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, count, fields, list, money, note, say, table, time};

/// Of a line of progress. `talon runs show` has it whole.
const PROGRESS_CHARS_MAX: usize = 200;
const RECONNECT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Ctrl-C leaves the run going, and `talon runs follow` rejoins it.")]
pub(crate) struct Run {
    /// The task, or - to read it from standard input
    prompt: String,
    /// The default is the only one
    #[arg(long)]
    agent: Option<AgentName>,
    #[arg(long, value_parser = |it: &str| it.to_lowercase().parse::<ProviderName>())]
    provider: Option<ProviderName>,
    #[arg(long)]
    model: Option<ModelName>,
    /// Print the run's id, and do not wait for it
    #[arg(long)]
    detach: bool,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Runs {
    #[command(subcommand)]
    action: Action,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List runs, the newest first
    List(Filter),
    /// Show a run with its conversation
    Show { id: String },
    /// Rejoin a run, and wait for its end
    #[command(alias = "attach")]
    Follow { id: String },
    /// End a run, and withdraw what it waits for
    Cancel { id: String },
}

impl Run {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let prompt =
            if self.prompt == "-" { crate::files::read_text("-".as_ref())? } else { self.prompt };
        let new = NewRun { prompt, provider: self.provider, model: self.model };
        let start = async |client: &Client| {
            let agent = match self.agent {
                Some(agent) => agent,
                None => only_agent(client).await?,
            };
            client.post_json::<RunView>(&["agents", agent.as_str(), "runs"], &new).await
        };
        let run = context.with_client(Need::Read, start).await?;
        match (self.detach, self.json) {
            (true, true) => output::json(&run),
            (true, false) => say(run.id),
            (false, json) => {
                note(format_args!(
                    "Started {0} with {1} at {2}. Ctrl-C leaves it going; `talon runs follow {0}` rejoins.",
                    run.id, run.model, run.provider
                ));
                follow(context, &run.id.to_string(), json).await
            }
        }
    }
}

async fn only_agent(client: &Client) -> Result<AgentName> {
    let fleet: talon_api::rest::AgentList = client.get(&["agents"], &[("limit", 2)]).await?;
    let [agent] = &fleet.agents[..] else {
        bail!("give --agent; `talon agents list` shows the agents")
    };
    Ok(agent.name.clone())
}

impl Runs {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let run: RunView = match self.action {
            Action::List(filter) => {
                let runs: Vec<RunView> = filter.list(context, "runs").await?;
                return if self.json { output::json(&runs) } else { print_list(&runs) };
            }
            Action::Follow { id } => return follow(context, &id, self.json).await,
            Action::Show { id } => {
                super::operations::read(context, async |it| it.get(&["runs", &id], &()).await)
                    .await?
            }
            Action::Cancel { id } => {
                context
                    .with_client(Need::Write, async |it| it.post(&["runs", &id, "cancel"]).await)
                    .await?
            }
        };
        if self.json { output::json(&run) } else { print(&run) }
    }
}

/// Progress goes to standard error, so that standard output is the answer alone.
async fn follow(context: &Context, id: &str, json: bool) -> Result<()> {
    let watch = async |client: &Client| {
        let mut run: RunView = client.get(&["runs", id], &()).await?;
        let (mut shown, mut awaited, mut is_lost) = (0, None, false);
        loop {
            // The last line of a run that completes is its answer.
            let is_open_ended = run.transcript.last().is_some_and(|it| it.kind == "model");
            let lines = run.transcript.len() - usize::from(is_open_ended);
            run.transcript.iter().take(lines).skip(shown).for_each(|it| note(progress(it)));
            run.waiting_on
                .iter()
                .filter(|it| awaited.as_ref() != Some(*it))
                .for_each(|it| note(format_args!("Waiting for {}", waiting(it))));
            (shown, awaited) = (lines, run.waiting_on.clone());
            if run.status.is_final() {
                return Ok(run);
            }
            ensure!(
                client.served,
                "the run is {}, and goes on when `talon serve` runs",
                run.status
            );
            match client
                .get(
                    &["runs", id],
                    &[("wait", "60".into()), ("after_version", run.version.to_string())],
                )
                .await
            {
                Ok(later) => (run, is_lost) = (later, false),
                Err(error) if error.is::<reqwest::Error>() => {
                    if !std::mem::replace(&mut is_lost, true) {
                        note("The server is away. The run goes on when it is back.");
                    }
                    tokio::time::sleep(RECONNECT).await;
                }
                Err(error) => return Err(error),
            }
        }
    };
    let run = context.with_client(Need::Read, watch).await?;
    if json {
        output::json(&run)?
    } else if run.status == RunStatus::Completed {
        say(&run.output)?
    }
    ensure!(
        run.status == RunStatus::Completed,
        "the run is {} ({}): {}",
        run.status,
        run.reason_code,
        run.reason
    );
    note(format_args!(
        "Completed in {}, for {}.",
        count(run.steps as usize, "step"),
        money(run.cost, &run.currency)
    ));
    Ok(())
}

fn progress(line: &Line) -> String {
    let mut brief = line.clone();
    if line.kind != "plan" {
        let mut words = line.text.chars().map(|it| if it == '\n' { ' ' } else { it });
        brief.text = words.by_ref().take(PROGRESS_CHARS_MAX).collect();
        brief.text.extend(words.next().map(|_| '…'));
    }
    spoken(&brief)
}

/// Further lines are indented, so that a model's text cannot pass for Talon's.
fn spoken(Line { kind, tool, text }: &Line) -> String {
    format!("  {kind:<8} {}", format!("{tool} {text}").trim().replace('\n', "\n           "))
}

fn waiting(it: &WaitingOn) -> String {
    let who = if it.approver_groups.is_empty() {
        "an approver".into()
    } else {
        list(&it.approver_groups)
    };
    let what = if it.kind == "plan_approval" { "the plan" } else { it.action.as_str() };
    match it.approval_id.zip(it.expires_at) {
        Some((approval, until)) => format!(
            "{who} to approve {what}, until {}: talon approvals show {approval}",
            time(until)
        ),
        None => format!(
            "{who} to say whether {what} happened: talon operations reconcile {} --outcome succeeded|failed --reason <how you know>",
            it.operation_id
        ),
    }
}

fn print_list(runs: &[RunView]) -> Result<()> {
    let row = |it: &RunView| {
        let detail = it.waiting_on.as_ref().map_or(it.reason_code.clone(), |it| {
            format!("{} {}", it.kind, list(&it.approver_groups))
        });
        [
            it.id.to_string(),
            it.agent_id.to_string(),
            it.status.to_string(),
            detail,
            it.steps.to_string(),
            money(it.cost, &it.currency),
            time(it.created_at),
        ]
    };
    table(
        ["run", "agent", "status", "detail", "steps", "cost", "started"],
        runs.iter().map(row),
        "No run matches. `talon run` starts one.",
    )
}

pub(super) fn print(it: &RunView) -> Result<()> {
    fields([
        ("Run", it.id.to_string()),
        ("Agent", format!("{} (tenant {})", it.agent_id, it.tenant_id)),
        ("Status", it.status.to_string()),
        ("Reason", format!("{} {}", it.reason_code, it.reason).trim().into()),
        ("Waiting for", list(it.waiting_on.iter().map(waiting))),
        (
            "Plan",
            list(it.plan.iter().map(|it| {
                format!("version {}, {} ({})", it.version, it.approval_status, it.approval_id)
            })),
        ),
        ("Model", format!("{} at {}", it.model, it.provider)),
        ("Steps", format!("{} of at most {}", it.steps, it.max_steps)),
        ("Cost", money(it.cost, &it.currency)),
        ("Started", time(it.created_at)),
        it.ended_at.map_or(("Deadline", time(it.deadline)), |at| ("Ended", time(at))),
        ("Content", if it.content_erased { "erased" } else { "" }.into()),
    ])?;
    let prompt = Line { kind: "task".into(), tool: String::new(), text: it.prompt.clone() };
    [prompt]
        .iter()
        .filter(|it| !it.text.is_empty())
        .chain(&it.transcript)
        .try_for_each(|it| say(spoken(it)))
}
