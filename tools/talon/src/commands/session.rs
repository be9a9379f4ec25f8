//! `talon session`.

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use talon_domain::{AgentName, TenantId, Timestamp};
use talon_projections::session::Session;
use talon_runtime::now;

use crate::client::{Client, Need, send};
use crate::context::Context;
use crate::output::{self, count, fields, money, say, table, time};

#[derive(clap::Subcommand)]
pub(crate) enum Sessions {
    /// List sessions, the newest first
    List {
        #[command(flatten)]
        whose: Whose,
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
        one: One,
        /// Leave out its operations and timeline
        #[arg(long)]
        summary: bool,
    },
    /// Declare a session finished. New work under its id is then denied
    Complete(One),
}

#[derive(clap::Args)]
pub(crate) struct One {
    id: String,
    #[command(flatten)]
    whose: Whose,
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Default, clap::Args, Serialize)]
pub(crate) struct Whose {
    #[arg(long = "tenant", value_name = "TENANT")]
    pub(super) tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    pub(super) agent_id: Option<AgentName>,
}

impl Sessions {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { whose, status, attention, limit, json } => {
                let query = [
                    ("tenant_id", whose.tenant_id.map(|it| it.to_string())),
                    ("agent_id", whose.agent_id.map(|it| it.to_string())),
                    ("status", status),
                    ("attention_required", Some(attention.to_string())),
                ];
                let list =
                    async |client: &Client| client.list((&["sessions"], &query), Some(limit)).await;
                let sessions = context.with_client(Need::Read, list).await?;
                if json { output::json(&sessions) } else { print_list(sessions) }
            }
            Self::Show { one: One { id, whose, json }, summary } => {
                let session = get(context, &id, &whose).await?;
                if json { output::json(&session) } else { print_one(&session, summary) }
            }
            Self::Complete(One { id, whose, json }) => {
                let complete = async |client: &Client| {
                    let request =
                        client.request(Method::POST, &["sessions", &id, "complete"]).query(&whose);
                    Ok(send(request).await?.json::<Value>().await?)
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

pub(super) async fn get(context: &Context, id: &str, whose: &Whose) -> Result<Session> {
    context.with_client(Need::Read, async |client| client.get(&["sessions", id], whose).await).await
}

fn yes_or_no(holds: bool) -> String {
    if holds { "Yes" } else { "No" }.into()
}

fn print_list(sessions: Vec<Session>) -> Result<()> {
    let row = |it: Session| {
        let (id, agent, status) =
            (it.external_session_id.to_string(), it.agent_id.to_string(), it.status.to_string());
        let (cost, active) = (money(it.total_cost, &it.currency), time(it.last_activity_at));
        [
            id,
            agent,
            status,
            yes_or_no(it.attention_required),
            it.managed_by,
            it.requests.to_string(),
            it.denials.to_string(),
            cost,
            active,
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
    let unit = [(86_400, "day"), (3600, "hour"), (60, "minute")]
        .into_iter()
        .find(|(length, _)| seconds >= *length);
    unit.map_or("just now".into(), |(length, name)| {
        format!("{} ago", count(seconds / length, name))
    })
}

pub(super) fn print_one(session: &Session, summary: bool) -> Result<()> {
    let if_any = |number: u64| if number > 0 { number.to_string() } else { String::new() };
    fields([
        ("Session", session.external_session_id.to_string()),
        ("Status", sentence_case(session.status)),
        ("Managed by", session.managed_by.clone()),
        ("Identity source", sentence_case(session.source)),
        ("Last activity", ago(session.last_activity_at)),
        ("Attention required", yes_or_no(session.attention_required)),
        ("Run", output::list(session.run.iter().map(|it| it.status))),
        ("Pending approvals", session.pending_approvals.to_string()),
        ("Waiting on", output::list(&session.waiting_on)),
        ("Unknown outcomes", if_any(session.unknown_operations)),
        ("Recovered failures", session.recovered_failures.to_string()),
        ("Unrecovered failures", session.unrecovered_failures.to_string()),
        ("Last issue", output::list(&session.last_issue)),
        ("Requests", session.requests.to_string()),
        ("Denials", if_any(session.denials)),
        ("Cost", output::spend(session.total_cost, session.estimated_cost, &session.currency)),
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
            .map(|it| [time(it.time), it.evidence_id.clone(), it.summary.clone()]),
        "",
    )
}
