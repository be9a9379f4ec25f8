//! The callers that misbehave: the agent `noisy`, the agent `disabled`, and strangers.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use serde_json::json;
use talon_standins::nuisance::{address_of, leave_unread, stall_upload, status_on};
use talon_standins::samples::{chat, chat_of_size};
use talon_standins::{Dialect, Provider, Reply, Server, Site, Turn};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use crate::proxy_load::PROXIED_PATH;
use crate::traffic::key_of;

const MIB: usize = 1024 * 1024;
/// So many stay open on each port, which is twice the room that there is for them.
const IDLE_CONNECTIONS: usize = 4096;
/// A caller waits this long before it starts a refused or stalled thing again.
const AGAIN_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Noise<'a> {
    site: &'a Site,
    server: &'a Server,
    /// The provider whose replies have 32 MiB.
    verbose: Provider,
    address: SocketAddr,
    answers: Answers,
}

/// How often each nuisance got which answer, which shows that it was really made.
#[derive(Clone, Default)]
struct Answers(Arc<Mutex<AnswerCounts>>);

/// The counts by nuisance, and then by answer.
type AnswerCounts = BTreeMap<&'static str, BTreeMap<String, u64>>;

impl Answers {
    fn note(&self, nuisance: &'static str, answer: Result<impl ToString>) {
        let answer = answer.map_or("broken".into(), |answer| answer.to_string());
        *self.counts().entry(nuisance).or_default().entry(answer).or_default() += 1;
    }

    fn counts(&self) -> MutexGuard<'_, AnswerCounts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

impl<'a> Noise<'a> {
    pub(super) fn new(site: &'a Site, server: &'a Server, verbose: Provider) -> Result<Self> {
        let address = address_of(&server.rest)?;
        Ok(Self { site, server, verbose, address, answers: Answers::default() })
    }

    /// Gives `noisy` an export that is larger than a connection's buffers.
    pub(super) async fn make_history(&self) -> Result<()> {
        let client = talon_standins::http();
        for _ in 0..5000 {
            let request = client.post(self.url(PROXIED_PATH)).bearer_auth(key_of("noisy"));
            request.body(chat("gpt-4o-mini", "hi")).send().await?.error_for_status()?;
        }
        Ok(())
    }

    /// Starts sending large bodies. The noise lasts as long as the returned runtime.
    pub(super) fn large_bodies(&self) -> Result<Runtime> {
        let runtime = runtime()?;
        self.send_large_bodies(&runtime);
        Ok(runtime)
    }

    /// Starts every nuisance at once, and counts their answers from zero.
    pub(super) fn everything(&self) -> Result<Runtime> {
        self.answers.counts().clear();
        let runtime = runtime()?;
        self.stall_uploads(&runtime);
        self.leave_answers_unread(&runtime);
        self.stall_evaluations(&runtime)?;
        for url in [&self.server.rest, &self.server.middleware] {
            runtime.spawn(open_idle_connections(address_of(url)?, self.answers.clone()));
        }
        self.send_large_bodies(&runtime);
        self.keep_being_refused(&runtime);
        Ok(runtime)
    }

    pub(super) fn report(&self) {
        for (nuisance, answers) in &*self.answers.counts() {
            let counts = answers.iter().map(|(answer, count)| format!("{count} {answer}"));
            println!("  {nuisance}: {}", counts.collect::<Vec<_>>().join(", "));
        }
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.server.rest)
    }

    /// Has so many callers send requests without end. `request` is given the number of each.
    fn repeat(
        &self,
        runtime: &Runtime,
        nuisance: &'static str,
        callers: u64,
        request: impl Fn(&reqwest::Client, u64) -> reqwest::RequestBuilder + Clone + Send + 'static,
    ) {
        let client = talon_standins::http();
        for caller in 0..callers {
            let client = client.clone();
            let request = request.clone();
            let answers = self.answers.clone();
            runtime.spawn(async move {
                for number in (caller..).step_by(callers as usize) {
                    let status = send(request(&client, number)).await;
                    let is_overloaded = matches!(status, Ok(503));
                    answers.note(nuisance, status);
                    if is_overloaded {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                }
            });
        }
    }

    fn send_large_bodies(&self, runtime: &Runtime) {
        let body = Bytes::from(chat_of_size(2_000_000).replacen("Our order", "a@ex.org ", 1));
        let url = self.url(PROXIED_PATH);
        self.repeat(runtime, "bodies of 2 MB", 200, move |client, _| {
            client.post(&url).bearer_auth(key_of("noisy")).body(body.clone())
        });
    }

    fn keep_being_refused(&self, runtime: &Runtime) {
        let url = self.url("/v1/action-operations");
        let text = "x".repeat(250_000);
        self.repeat(runtime, "operations of a disabled agent", 4, move |client, number| {
            let body = format!(
                r#"{{"operation_id":"op-{number}","action":"note","arguments":{{"text":"{text}"}}}}"#
            );
            client.post(&url).bearer_auth(key_of("disabled")).body(body)
        });
        let url = self.url(PROXIED_PATH);
        self.repeat(runtime, "calls of a disabled agent", 8, move |client, _| {
            client.post(&url).bearer_auth(key_of("disabled")).body(chat("gpt-4o-mini", "hi"))
        });
        let url = self.url("/v1/sessions");
        self.repeat(runtime, "random keys", 8, move |client, number| {
            client.get(&url).bearer_auth(format!("guess-{number}"))
        });
    }

    fn stall_uploads(&self, runtime: &Runtime) {
        for agent in ["noisy", "disabled"].repeat(17) {
            let address = self.address;
            let answers = self.answers.clone();
            runtime.spawn(async move {
                let call = format!("POST {PROXIED_PATH}");
                let key = key_of(agent);
                loop {
                    let upload = stall_upload(address, (&call, &key), 32 * MIB, 32 * MIB - 1);
                    let status = async { status_on(&mut upload.await?).await };
                    answers.note("stalled uploads of 32 MiB", status.await);
                    tokio::time::sleep(AGAIN_AFTER).await;
                }
            });
        }
    }

    fn leave_answers_unread(&self, runtime: &Runtime) {
        let prose = "We will send the missing items today. ".repeat(32 * MIB / 38);
        let reply = Bytes::from(Dialect::Chat.whole(&Turn::saying(&[&prose])).to_string());
        for _ in 0..40 {
            self.verbose.will(Reply::Raw(
                200,
                vec![("content-type", "application/json")],
                reply.clone(),
            ));
        }
        let ask = json!({"model": "gpt-4o-mini", "messages": []}).to_string();
        let replies =
            ("unread replies of 32 MiB", "POST /v1/proxy/verbose/v1/chat/completions", ask);
        let exports = ("unread exports", "GET /v1/evidence/export?format=ndjson", String::new());
        for (nuisance, call, body) in [vec![replies; 40], vec![exports; 16]].concat() {
            let address = self.address;
            let answers = self.answers.clone();
            runtime.spawn(async move {
                let mut unread = leave_unread(address, call, &key_of("noisy"), &body).await?;
                answers.note(nuisance, status_on(&mut unread).await);
                std::future::pending::<Result<()>>().await
            });
        }
    }

    fn stall_evaluations(&self, runtime: &Runtime) -> Result<()> {
        let _within = runtime.enter();
        for _ in 0..2 {
            let supervisor = self.site.supervisor(&self.server.middleware)?;
            for _ in 0..256 {
                let supervisor = supervisor.clone();
                let answers = self.answers.clone();
                runtime.spawn(async move {
                    loop {
                        let code = supervisor.stall_evaluation(None, 8 << 20, 8 * MIB - 1).await;
                        answers.note("unfinished messages with no token", code);
                        tokio::time::sleep(AGAIN_AFTER).await;
                    }
                });
            }
        }
        Ok(())
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<u16> {
    let response = request.send().await?;
    let status = response.status().as_u16();
    response.bytes().await?;
    Ok(status)
}

/// Opens one after another without end, and keeps the latest.
async fn open_idle_connections(address: SocketAddr, answers: Answers) {
    let mut open = VecDeque::new();
    loop {
        let connected = TcpStream::connect(address).await;
        let kept = connected.map(|stream| open.push_back(stream));
        answers.note("idle connections", kept.map(|()| "opened").map_err(Into::into));
        if open.len() > IDLE_CONNECTIONS {
            open.pop_front();
        }
    }
}
