//! `talon run` starts a native run and follows it. `talon runs` shows, rejoins and cancels runs.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use talon_api::rest::NewRun;
use talon_domain::ids::{AgentName, ModelName, ProviderName};
use talon_domain::run::RunStatus;
use talon_projections::run::{Line, RunView, WaitingOn};

use super::filters::ListFilter;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, count, fields, list, money, note, say, table, time};

/// A line of progress is cut at this length. `talon runs show` has it whole.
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
    #[arg(long, value_parser = |name: &str| name.to_lowercase().parse::<ProviderName>())]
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
    List(ListFilter),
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
        if self.detach {
            return if self.json { output::json(&run) } else { say(run.id) };
        }
        note(format_args!(
            "Started {0} with {1} at {2}. Ctrl-C leaves it going; `talon runs follow {0}` rejoins.",
            run.id, run.model, run.provider
        ));
        follow(context, &run.id.to_string(), self.json).await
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
                let get = async |client: &Client| client.get(&["runs", &id], &()).await;
                context.read_as_approver_or_admin(get).await?
            }
            Action::Cancel { id } => {
                context
                    .with_client(Need::Write, async |client| {
                        client.post(&["runs", &id, "cancel"]).await
                    })
                    .await?
            }
        };
        if self.json { output::json(&run) } else { print(&run) }
    }
}

/// What a follower has printed of a run so far.
#[derive(Default)]
struct Progress {
    lines_shown: usize,
    waiting_on: Option<WaitingOn>,
}

impl Progress {
    /// Prints what is new in the run to standard error, so that standard output is the answer alone.
    fn show(&mut self, run: &RunView) {
        // The model's last line is held back, because it is the answer if the run completes.
        let may_be_answer = run.transcript.last().is_some_and(|line| line.kind == "model");
        let lines = run.transcript.len() - usize::from(may_be_answer);
        for line in run.transcript.iter().take(lines).skip(self.lines_shown) {
            note(format_brief_line(line));
        }
        self.lines_shown = lines;
        if let Some(waiting_on) = &run.waiting_on
            && self.waiting_on != run.waiting_on
        {
            note(format_args!("Waiting for {}", describe_wait(waiting_on)));
        }
        self.waiting_on = run.waiting_on.clone();
    }
}

/// Shows the run's progress until it has ended, across restarts of the server.
async fn watch(client: &Client, id: &str) -> Result<RunView> {
    let mut run: RunView = client.get(&["runs", id], &()).await?;
    let mut progress = Progress::default();
    loop {
        progress.show(&run);
        if run.status.is_final() {
            return Ok(run);
        }
        ensure!(client.served, "the run is {}, and goes on when `talon serve` runs", run.status);
        run = wait_for_change(client, id, &run).await?;
    }
}

/// Returns the run once it has changed or a minute has passed. It waits for a server that is away.
async fn wait_for_change(client: &Client, id: &str, run: &RunView) -> Result<RunView> {
    let query = [("wait", "60".into()), ("after_version", run.version.to_string())];
    let mut has_warned = false;
    loop {
        match client.get(&["runs", id], &query).await {
            Err(error) if error.is::<reqwest::Error>() => {
                if !has_warned {
                    note("The server is away. The run goes on when it is back.");
                    has_warned = true;
                }
                tokio::time::sleep(RECONNECT).await;
            }
            answer => return answer,
        }
    }
}

/// Waits for the run's end and prints its answer. Fails unless the run completed.
async fn follow(context: &Context, id: &str, json: bool) -> Result<()> {
    let run = context.with_client(Need::Read, async |client| watch(client, id).await).await?;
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
        money(run.cost, &run.currency) + &output::and_others(&run.other_currencies)
    ));
    Ok(())
}

/// Formats a line for the progress. All but a plan are cut to one short line.
fn format_brief_line(line: &Line) -> String {
    let mut brief = line.clone();
    if line.kind != "plan" {
        brief.text = line.text.replace('\n', " ").chars().take(PROGRESS_CHARS_MAX).collect();
        if brief.text.len() < line.text.len() {
            brief.text.push('…');
        }
    }
    format_line(&brief)
}

/// Formats a line of the transcript. Its further lines are indented, so that a model's text cannot
/// pass for Talon's.
fn format_line(Line { kind, tool, text }: &Line) -> String {
    format!("  {kind:<8} {}", format!("{tool} {text}").trim().replace('\n', "\n           "))
}

/// Says who must do what for the run to go on, and with which command.
fn describe_wait(waiting_on: &WaitingOn) -> String {
    let who = if waiting_on.approver_groups.is_empty() {
        "an approver".into()
    } else {
        list(&waiting_on.approver_groups)
    };
    let what =
        if waiting_on.kind == "plan_approval" { "the plan" } else { waiting_on.action.as_str() };
    match waiting_on.approval_id.zip(waiting_on.expires_at) {
        Some((approval, until)) => format!(
            "{who} to approve {what}, until {}: talon approvals show {approval}",
            time(until)
        ),
        None => format!(
            "{who} to say whether {what} happened: talon operations reconcile {} --outcome succeeded|failed --reason <how you know>",
            waiting_on.operation_id
        ),
    }
}

fn print_list(runs: &[RunView]) -> Result<()> {
    let row = |run: &RunView| {
        let detail = match &run.waiting_on {
            Some(waiting_on) => {
                format!("{} {}", waiting_on.kind, list(&waiting_on.approver_groups))
            }
            None => run.reason_code.clone(),
        };
        [
            run.id.to_string(),
            run.agent_id.to_string(),
            run.status.to_string(),
            detail,
            run.steps.to_string(),
            money(run.cost, &run.currency) + &output::and_others(&run.other_currencies),
            time(run.created_at),
        ]
    };
    table(
        ["run", "agent", "status", "detail", "steps", "cost", "started"],
        runs.iter().map(row),
        "No run matches. `talon run` starts one.",
    )
}

/// Prints a run with its conversation.
pub(super) fn print(run: &RunView) -> Result<()> {
    let plan = run.plan.as_ref().map(|plan| {
        format!("version {}, {} ({})", plan.version, plan.approval_status, plan.approval_id)
    });
    fields([
        ("Run", run.id.to_string()),
        ("Agent", format!("{} (tenant {})", run.agent_id, run.tenant_id)),
        ("Status", run.status.to_string()),
        ("Reason", format!("{} {}", run.reason_code, run.reason).trim().into()),
        ("Waiting for", list(run.waiting_on.as_ref().map(describe_wait))),
        ("Plan", plan.unwrap_or_default()),
        ("Model", format!("{} at {}", run.model, run.provider)),
        ("Steps", format!("{} of at most {}", run.steps, run.max_steps)),
        ("Cost", money(run.cost, &run.currency) + &output::and_others(&run.other_currencies)),
        ("Started", time(run.created_at)),
        run.ended_at.map_or(("Deadline", time(run.deadline)), |at| ("Ended", time(at))),
        ("Content", if run.content_erased { "erased" } else { "" }.into()),
    ])?;
    if !run.prompt.is_empty() {
        let task = Line { kind: "task".into(), tool: String::new(), text: run.prompt.clone() };
        say(format_line(&task))?;
    }
    for line in &run.transcript {
        say(format_line(line))?;
    }
    Ok(())
}
