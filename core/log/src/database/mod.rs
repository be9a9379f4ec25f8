//! The log in PostgreSQL, which orders it for several nodes. Nothing that is read from it is
//! believed before its MAC is checked.

mod address;
mod files;
mod hosts;
mod link;
mod nodes;
mod reading;
mod records;

use std::sync::Arc;

use tokio::sync::Notify;
use tokio_postgres::Notification;

use self::address::Address;
use self::link::Link;
pub use self::nodes::Replication;
pub use self::reading::Reading;
pub use self::records::{SharedHead, Turn};
use crate::LogError;

/// Its methods wait for the database, for 5 s at most. The first call may wait 1 s more for each
/// further host in the URL.
#[derive(Clone)]
pub struct Database(Arc<Links>);

struct Links {
    /// This process, among the others.
    node: String,
    /// The writer's alone, since it has transactions.
    head: Link,
    other: Link,
    appended: Arc<Notify>,
}

impl Database {
    /// Connects in the background, and makes the tables if they are not there.
    pub fn open(url: &str, node: String) -> Result<Self, LogError> {
        let (address, appended) = (Address::parse(url)?, Arc::new(Notify::new()));
        let (own, wake) = (node.clone(), appended.clone());
        let listener = move |it: Notification| {
            if it.payload() != own {
                wake.notify_one();
            }
        };
        let other = Link::open(address.clone(), Some(Box::new(listener)));
        Ok(Self(Arc::new(Links { node, head: Link::open(address, None), other, appended })))
    }

    /// Another node may have appended. It is only a hint, and can be lost.
    pub async fn appended(&self) {
        self.0.appended.notified().await;
    }
}
