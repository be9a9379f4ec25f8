//! The log in PostgreSQL, which orders it for several nodes. Nothing that is read from it is
//! believed before its MAC is checked.
//!
//! `address` reads the URL, with `options`, `password_file`, `tls` and `server_certificate`. `hosts`, `link`
//! and `connection` keep a connection open. On top of them, `turn` and `reading` handle the records,
//! `files` the other shared data, and `nodes` who is alive.

mod address;
mod connection;
mod files;
mod hosts;
mod link;
mod nodes;
mod options;
mod outage;
mod password_file;
mod reading;
mod records;
mod server_certificate;
mod tls;
mod turn;

use std::sync::Arc;

use tokio::sync::Notify;
use tokio_postgres::{Error, Notification};

use self::address::Address;
use self::connection::Connection;
use self::link::Link;
pub use self::nodes::Replication;
pub use self::reading::Reading;
pub use self::records::SharedHead;
pub use self::turn::Turn;
use crate::LogError;

/// One node's access to the database. Clones share its two connections, which mend themselves.
///
/// Its methods block for 5 s at most, and then fail with [`LogError::Away`]. The first call may
/// wait 1 s more for each further host in the URL.
#[derive(Clone)]
pub struct Database(Arc<Links>);

struct Links {
    /// The name of this process among the others.
    node: String,
    /// Only turns use this link, because they hold a transaction open on it.
    for_turns: Link,
    for_queries: Link,
    appended: Arc<Notify>,
}

impl Database {
    /// Fails only for a bad URL. It connects in the background, and makes the tables if they are not
    /// there. `node` must differ from the name of every other process that uses the database.
    pub fn open(url: &str, node: String) -> Result<Self, LogError> {
        let address = Address::parse(url)?;
        let appended = Arc::new(Notify::new());
        let listener = {
            let own_name = node.clone();
            let appended = appended.clone();
            move |notification: Notification| {
                if notification.payload() != own_name {
                    appended.notify_one();
                }
            }
        };
        let for_queries = Link::open(address.clone(), Some(Box::new(listener)));
        let for_turns = Link::open(address, None);
        Ok(Self(Arc::new(Links { node, for_turns, for_queries, appended })))
    }

    /// Waits until another node may have appended. That is only a hint, and it can be lost.
    pub async fn appended(&self) {
        self.0.appended.notified().await;
    }

    /// Runs queries outside any transaction, and waits for them.
    fn call<T, F>(&self, work: impl FnOnce(Arc<Connection>) -> F) -> Result<T, LogError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.0.for_queries.connection()?.call(work)
    }
}
