//! `talon session`.

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use talon_domain::{AgentName, TenantId};
use talon_projections::session::Session;

use crate::client::{Client, Need, send};
use crate::context::Context;
use crate::output::{self, fields, money, say, table, time};

#[derive(clap::Subcommand)]
pub(crate) enum Sessions {
    /// List sessions, the newest first
    List {
        #[command(flatten)]
        whose: Whose,
        #[arg(long, value_parser = ["open", "completed"])]
        status: Option<String>,
        /// 0 lists all
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[arg(long)]
        json: bool,
    },
    /// Show a session, by Talon's id or the one that its client asserted
    Show(One),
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
    tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    agent_id: Option<AgentName>,
}

impl Sessions {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { whose, status, limit, json } => {
                let query = [
                    ("tenant_id", whose.tenant_id.map(|it| it.to_string())),
                    ("agent_id", whose.agent_id.map(|it| it.to_string())),
                    ("status", status),
                ];
                let list =
                    async |client: &Client| client.list((&["sessions"], &query), Some(limit)).await;
                let sessions = context.with_client(Need::Read, list).await?;
                if json { output::json(&sessions) } else { print_list(sessions) }
            }
            Self::Show(One { id, whose, json }) => {
                let session = get(context, &id, &whose).await?;
                if json { output::json(&session) } else { print_one(&session) }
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

fn print_list(sessions: Vec<Session>) -> Result<()> {
    let row = |it: Session| {
        let (id, agent, status) =
            (it.external_session_id.to_string(), it.agent_id.to_string(), it.status.to_string());
        let (cost, active) = (money(it.total_cost, &it.currency), time(it.last_activity_at));
        [
            id,
            agent,
            status,
            it.managed_by,
            it.requests.to_string(),
            it.denials.to_string(),
            cost,
            active,
        ]
    };
    let header =
        ["session", "agent", "status", "managed by", "requests", "denied", "cost", "last activity"];
    table(
        header,
        sessions.into_iter().map(row),
        "No sessions. A client names one in X-Talon-Session-ID.",
    )
}

fn sentence_case(word: impl ToString) -> String {
    let mut text = word.to_string().replace('_', " ");
    text[..1].make_ascii_uppercase();
    text
}

fn print_one(session: &Session) -> Result<()> {
    fields([
        ("Session", session.external_session_id.to_string()),
        ("Id", session.id.to_string()),
        ("Agent", format!("{} (tenant {})", session.agent_id, session.tenant_id)),
        ("Status", sentence_case(session.status)),
        ("Managed by", session.managed_by.clone()),
        ("Identity source", sentence_case(session.source)),
        ("Last activity", time(session.last_activity_at)),
        ("Requests", session.requests.to_string()),
        ("Denials", session.denials.to_string()),
        ("Last denial", session.last_denial.clone()),
        ("Cost", format!("{} (estimated)", money(session.total_cost, &session.currency))),
    ])
}
