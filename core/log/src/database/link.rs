//! One connection that mends itself, for callers that are not async. While it is down they fail at once.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Error, Notification, Row, Statement};

use super::address::Address;
use super::hosts::Hosts;
use crate::LogError;

/// Longer than the database lets a paused node hold the head.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// The database takes a session that is silent for long for a paused node's, and frees its locks.
const PING: Duration = Duration::from_millis(500);
const RECONNECT: Duration = Duration::from_millis(200);
const SESSION: &str = include_str!("session.sql");
const TABLES: &str = include_str!("tables.sql");

/// Its own, so that a caller may wait on any thread.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("talon-database")
        .enable_all()
        .build();
    built.expect("a thread can be started")
});

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Session {
    pub(super) client: Client,
    /// It holds the lock that makes its node run the timers.
    pub(super) is_on_duty: AtomicBool,
    /// It holds the head. Pings would keep that for a writer that has stalled.
    pub(super) is_silent: AtomicBool,
    prepared: Mutex<BTreeMap<&'static str, Statement>>,
    ended: Notify,
}

#[derive(Clone)]
pub(super) struct Trouble {
    pub(super) cause: String,
    /// Unlike a wrong password, it may pass by itself.
    pub(super) is_passing: bool,
}

/// `None` until the first try to connect has ended.
type State = Option<Result<Arc<Session>, Trouble>>;

pub(super) struct Link {
    state: watch::Receiver<State>,
    /// How long the first try to connect may take.
    first_patience: Duration,
}

pub(super) fn described(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(it), _) => it.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl Trouble {
    pub(super) fn passing(cause: &str) -> Self {
        Self { cause: cause.into(), is_passing: true }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        // A connection, a conflict, a lack of resources, a lock or an operator.
        let passes = |code: &str| {
            ["08", "25P", "40", "53", "55", "57"].iter().any(|class| code.starts_with(class))
        };
        let cause = described(&error);
        Self {
            is_passing: error
                .code()
                .map_or(!cause.contains("TLS") && !cause.contains("password"), |it| {
                    passes(it.code())
                }),
            cause,
        }
    }
}

impl From<Trouble> for LogError {
    fn from(Trouble { cause, is_passing }: Trouble) -> Self {
        Self::Away { cause, is_passing }
    }
}

fn wait<T: Send + 'static>(
    patience: Duration,
    work: impl Future<Output = Result<T, Trouble>> + Send + 'static,
) -> Result<T, Trouble> {
    let (sender, result) = mpsc::sync_channel(1);
    RUNTIME.spawn(async move { sender.send(timeout(patience, work).await).ok() });
    result
        .recv()
        .ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| Err(Trouble::passing("it does not answer")))
}

impl Session {
    pub(super) async fn prepared(&self, sql: &'static str) -> Result<Statement, Error> {
        let mut prepared = self.prepared.lock().await;
        if !prepared.contains_key(sql) {
            prepared.insert(sql, self.client.prepare(sql).await?);
        }
        Ok(prepared[sql].clone())
    }

    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        self.client.query(&self.prepared(sql).await?, parameters).await
    }

    /// Any failure ends the session, and with it whatever transaction is open.
    pub(super) fn call<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, LogError> {
        let work = work(self.clone());
        Ok(wait(PATIENCE, async { Ok(work.await?) }).inspect_err(|_| self.ended.notify_one())?)
    }
}

impl Link {
    /// `listener` is told of each notification. A link with none gets none.
    pub(super) fn open(
        address: Address,
        listener: Option<Box<dyn Fn(Notification) + Send + Sync>>,
    ) -> Self {
        let (state, link) = watch::channel(None);
        let mut hosts = Hosts::of(address);
        let first_patience = hosts.patience() + RECONNECT;
        RUNTIME.spawn(async move {
            let keep = async {
                loop {
                    let Err(trouble) = converse(&mut hosts, listener.as_deref(), &state).await;
                    state.send_replace(Some(Err(trouble)));
                    sleep(RECONNECT).await;
                }
            };
            tokio::select! { _ = keep => {}, () = state.closed() => {} }
        });
        Self { state: link, first_patience }
    }

    pub(super) fn session(&self) -> Result<Arc<Session>, LogError> {
        let known = self.state.borrow().clone();
        Ok(known.unwrap_or_else(|| self.session_once(Option::is_some))?)
    }

    /// Gives the link a moment to come back with another session.
    pub(super) fn session_after(&self, ended: &Arc<Session>) -> Result<Arc<Session>, LogError> {
        let ended = ended.clone();
        Ok(self.session_once(move |it| matches!(it, Some(Ok(it)) if !Arc::ptr_eq(it, &ended)))?)
    }

    fn session_once(
        &self,
        is_known: impl Fn(&State) -> bool + Send + 'static,
    ) -> Result<Arc<Session>, Trouble> {
        let mut state = self.state.clone();
        let patience = if state.borrow().is_some() { 3 * RECONNECT } else { self.first_patience };
        wait(patience + PATIENCE, async move {
            timeout(patience, state.wait_for(is_known)).await.map(drop).ok();
            state.borrow().clone().unwrap_or_else(|| Err(Trouble::passing("it does not answer")))
        })
    }
}

async fn converse(
    hosts: &mut Hosts,
    listener: Option<&(dyn Fn(Notification) + Send + Sync)>,
    state: &watch::Sender<State>,
) -> Result<std::convert::Infallible, Trouble> {
    let silent = |_| Trouble::passing("it does not answer");
    let (client, mut connection) = hosts.connect().await?;
    let session = Arc::new(Session {
        client,
        is_on_duty: false.into(),
        is_silent: false.into(),
        prepared: Mutex::default(),
        ended: Notify::new(),
    });
    let carry = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let (AsyncMessage::Notification(it), Some(tell)) = (message?, listener) {
                tell(it);
            }
        }
        Err(Trouble::passing("it closed the connection"))
    };
    let watch = async {
        let start = [SESSION, TABLES, listener.map_or("", |_| "LISTEN talon")].concat();
        timeout(PATIENCE, session.client.batch_execute(&start)).await.map_err(silent)??;
        state.send_replace(Some(Ok(session.clone())));
        while timeout(PING, session.ended.notified()).await.is_err() {
            if !session.is_silent.load(Ordering::Relaxed) {
                timeout(PATIENCE, session.client.check_connection()).await.map_err(silent)??;
            }
        }
        Err(Trouble::passing("the connection broke"))
    };
    tokio::select! { ended = carry => ended, ended = watch => ended }
}
