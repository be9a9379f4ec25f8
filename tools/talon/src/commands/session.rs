//! `talon session` lists, shows and completes sessions.

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;
use talon_domain::time::Timestamp;
use talon_projections::session::Session;
use talon_runtime::now;

use super::audit;
use super::filters::OwnerFilter;
use crate::client::{Client, Need, fetch_json};
use crate::context::Context;
use crate::output::{self, count, fields, money, say, table, time};

/// The start of the id that the proxy returns for a call that named no session.
const OF_A_SINGLE_CALL: &str = "sess_gw_";

#[derive(clap::Subcommand)]
pub(crate) enum Sessions {
    /// List sessions, the newest first
    List {
        #[command(flatten)]
        owner: OwnerFilter,
        #[arg(long, value_parser = ["open", "completed"])]
        status: Option<String>,
        /// Only those that need attention
        #[arg(long)]
        attention: bool,
        /// 0 lists all
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[arg(long)]
        json: bool,
    },
    /// Show a session, by Talon's id or the one that its client asserted
    Show {
        #[command(flatten)]
        session: SessionArgs,
        /// Leave out its operations and timeline
        #[arg(long)]
        summary: bool,
    },
    /// Declare a session finished. New work under its id is then denied
    Complete(SessionArgs),
}

#[derive(clap::Args)]
pub(crate) struct SessionArgs {
    id: String,
    #[command(flatten)]
    owner: OwnerFilter,
    #[arg(long)]
    json: bool,
}

impl Sessions {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { owner, status, attention, limit, json } => {
                let query = [
                    ("tenant_id", owner.tenant_id.map(|tenant| tenant.to_string())),
                    ("agent_id", owner.agent_id.map(|agent| agent.to_string())),
                    ("status", status),
                    ("attention_required", Some(attention.to_string())),
                ];
                let list = async |client: &Client| client.list(&["sessions"], &query, limit).await;
                let sessions = context.with_client(Need::Read, list).await?;
                if json { output::json(&sessions) } else { print_list(sessions) }
            }
            Self::Show { session: SessionArgs { id, owner, json }, summary } => {
                let session = match get(context, &id, &owner).await {
                    Ok(session) => session,
                    Err(_) if id.starts_with(OF_A_SINGLE_CALL) => {
                        return audit::show_call(context, &id, json).await;
                    }
                    Err(error) => return Err(error),
                };
                if json { output::json(&session) } else { print_one(&session, summary) }
            }
            Self::Complete(SessionArgs { id, owner, json }) => {
                let complete = async |client: &Client| {
                    let request =
                        client.request(Method::POST, &["sessions", &id, "complete"]).query(&owner);
                    fetch_json::<Value>(request).await
                };
                let answer = context.with_client(Need::Write, complete).await?;
                if json {
                    output::json(&answer)
                } else {
                    say(format_args!("Session {id} is completed."))
                }
            }
        }
    }
}

pub(super) async fn get(context: &Context, id: &str, owner: &OwnerFilter) -> Result<Session> {
    context.with_client(Need::Read, async |client| client.get(&["sessions", id], owner).await).await
}

fn yes_or_no(holds: bool) -> String {
    if holds { "Yes" } else { "No" }.into()
}

fn print_list(sessions: Vec<Session>) -> Result<()> {
    let row = |session: Session| {
        [
            session.external_session_id.to_string(),
            session.agent_id.to_string(),
            session.status.to_string(),
            yes_or_no(session.attention_required),
            session.managed_by.clone(),
            session.requests.to_string(),
            session.all_denials().to_string(),
            money(session.total_cost, &session.currency)
                + &output::and_others(&session.other_currencies),
            time(session.last_activity_at),
        ]
    };
    let header = [
        "session",
        "agent",
        "status",
        "attention",
        "managed by",
        "requests",
        "denied",
        "cost",
        "last activity",
    ];
    table(
        header,
        sessions.into_iter().map(row),
        "No session matches. A client names one in X-Talon-Session-ID.",
    )
}

fn sentence_case(word: impl ToString) -> String {
    let mut text = word.to_string().replace('_', " ");
    text[..1].make_ascii_uppercase();
    text
}

fn ago(at: Timestamp) -> String {
    let seconds = usize::try_from((now().micros() - at.micros()) / 1_000_000).unwrap_or(0);
    for (unit_seconds, unit) in [(86_400, "day"), (3600, "hour"), (60, "minute")] {
        if seconds >= unit_seconds {
            return format!("{} ago", count(seconds / unit_seconds, unit));
        }
    }
    "just now".into()
}

/// Prints a session's totals, and then, unless `summary` is set, its operations and timeline.
pub(super) fn print_one(session: &Session, summary: bool) -> Result<()> {
    let if_any = |number: u64| if number > 0 { number.to_string() } else { String::new() };
    fields([
        ("Session", session.external_session_id.to_string()),
        ("Status", sentence_case(session.status)),
        ("Managed by", session.managed_by.clone()),
        ("Identity source", sentence_case(session.source)),
        ("Last activity", ago(session.last_activity_at)),
        ("Attention required", yes_or_no(session.attention_required)),
        ("Run", output::list(session.run.as_ref().map(|run| run.status))),
        ("Pending approvals", session.pending_approvals.to_string()),
        ("Waiting on", output::list(&session.waiting_on)),
        ("Unknown outcomes", if_any(session.unknown_operations)),
        ("Recovered failures", session.recovered_failures.to_string()),
        ("Unrecovered failures", session.unrecovered_failures.to_string()),
        ("Last issue", output::list(&session.last_issue)),
        ("Requests", session.requests.to_string()),
        ("Denials", if_any(session.all_denials())),
        (
            "Cost",
            output::spend(session.total_cost, session.estimated_cost, &session.currency)
                + &output::and_others(&session.other_currencies),
        ),
        ("Tokens", if_any(session.total_tokens)),
        ("Agent", format!("{} (tenant {})", session.agent_id, session.tenant_id)),
        ("Id", session.id.to_string()),
    ])?;
    if summary {
        return Ok(());
    }
    if !session.operations.is_empty() {
        say("")?;
        super::operations::print_list(&session.operations)?;
    }
    say("")?;
    table(
        ["time", "record", "what"],
        session
            .timeline
            .iter()
            .map(|moment| [time(moment.time), moment.evidence_id.clone(), moment.summary.clone()]),
        "",
    )
}
