//! Keeps one connection open, by connecting again whenever it ends. While there is none, callers
//! fail at once.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Notification};

use super::address::Address;
use super::connection::{Connection, PATIENCE, RUNTIME, wait_for};
use super::hosts::{Hosts, Transport};
use super::outage::Outage;
use crate::LogError;

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const SETTINGS: &str = include_str!("session.sql");
const TABLES: &str = include_str!("tables.sql");

type Listener = dyn Fn(Notification) + Send + Sync;

#[derive(Clone)]
enum LinkState {
    /// The first try to connect has not ended.
    Starting,
    Up(Arc<Connection>),
    Down(Outage),
}

impl LinkState {
    fn has_started(&self) -> bool {
        !matches!(self, Self::Starting)
    }

    fn connection(&self) -> Result<Arc<Connection>, Outage> {
        match self {
            Self::Starting => Err(Outage::silence()),
            Self::Up(connection) => Ok(connection.clone()),
            Self::Down(outage) => Err(outage.clone()),
        }
    }
}

/// Dropping a link closes its connection.
pub(super) struct Link {
    state: watch::Receiver<LinkState>,
    /// How long the first try to connect may take.
    first_patience: Duration,
}

impl Link {
    /// `listener` is told of each notification. A link without one does not ask for them.
    pub(super) fn open(address: Address, listener: Option<Box<Listener>>) -> Self {
        let (sender, state) = watch::channel(LinkState::Starting);
        let hosts = Hosts::of(address);
        let first_patience = hosts.patience() + RECONNECT_PAUSE;
        RUNTIME.spawn(async move {
            tokio::select! {
                () = keep_connected(hosts, listener.as_deref(), &sender) => {}
                () = sender.closed() => {}
            }
        });
        Self { state, first_patience }
    }

    /// Waits only for the first try to connect.
    pub(super) fn connection(&self) -> Result<Arc<Connection>, LogError> {
        let state = self.state.borrow().clone();
        if state.has_started() {
            return Ok(state.connection()?);
        }
        self.connection_when(self.first_patience, LinkState::has_started)
    }

    /// Gives the link a moment to replace a connection that has ended.
    pub(super) fn connection_after(
        &self,
        ended: &Arc<Connection>,
    ) -> Result<Arc<Connection>, LogError> {
        let ended = ended.clone();
        let is_replaced = move |state: &LinkState| match state {
            LinkState::Up(connection) => !Arc::ptr_eq(connection, &ended),
            LinkState::Starting | LinkState::Down(_) => false,
        };
        self.connection_when(3 * RECONNECT_PAUSE, is_replaced)
    }

    fn connection_when(
        &self,
        patience: Duration,
        is_ready: impl Fn(&LinkState) -> bool + Send + 'static,
    ) -> Result<Arc<Connection>, LogError> {
        let mut state = self.state.clone();
        let waited = wait_for(patience + PATIENCE, async move {
            // However the wait ends, the state at that moment is the best answer there is.
            drop(timeout(patience, state.wait_for(is_ready)).await);
            state.borrow().connection()
        });
        Ok(waited?)
    }
}

/// This never returns.
async fn keep_connected(
    mut hosts: Hosts,
    listener: Option<&Listener>,
    state: &watch::Sender<LinkState>,
) {
    loop {
        let outage = match hosts.connect().await {
            Ok((client, transport)) => {
                let connection = Arc::new(Connection::new(client));
                tokio::select! {
                    outage = carry_messages(transport, listener) => outage,
                    outage = offer(connection, listener.is_some(), state) => outage,
                }
            }
            Err(outage) => outage,
        };
        state.send_replace(LinkState::Down(outage));
        sleep(RECONNECT_PAUSE).await;
    }
}

/// Moves the connection's bytes until it ends. No query gets anywhere unless this is running.
async fn carry_messages(mut transport: Transport, listener: Option<&Listener>) -> Outage {
    loop {
        match poll_fn(|context| transport.poll_message(context)).await {
            Some(Ok(AsyncMessage::Notification(notification))) => {
                if let Some(listener) = listener {
                    listener(notification);
                }
            }
            Some(Ok(_notice)) => {}
            Some(Err(error)) => return error.into(),
            None => return Outage::passing("it closed the connection"),
        }
    }
}

/// Sets the connection up, and then lets callers use it until it fails.
async fn offer(
    connection: Arc<Connection>,
    listens: bool,
    state: &watch::Sender<LinkState>,
) -> Outage {
    if let Err(outage) = set_up(&connection, listens).await {
        return outage;
    }
    state.send_replace(LinkState::Up(connection.clone()));
    connection.keep_alive().await
}

async fn set_up(connection: &Connection, listens: bool) -> Result<(), Outage> {
    let listen = if listens { "LISTEN talon" } else { "" };
    let statements = [SETTINGS, TABLES, listen].concat();
    Ok(timeout(PATIENCE, connection.client.batch_execute(&statements)).await??)
}
