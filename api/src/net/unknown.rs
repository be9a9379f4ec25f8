//! The connections of one port whose callers have not said who they are.
//!
//! When there is no room for another, an old one is closed. Refusing the new one instead would let a
//! stranger's idle connections lock everyone out.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::lock::locked;

/// A new connection has at least this long for its handshake and the head of its first request.
const GRACE: Duration = Duration::from_millis(250);
/// A connection is closed after this long without a request. A gateway, which never identifies
/// itself, connects again when it needs to.
const IDLE_MAX: Duration = Duration::from_secs(300);

/// Holds at most `capacity` connections.
pub(super) struct UnknownConnections {
    capacity: usize,
    table: Mutex<Table>,
    freed: Notify,
}

#[derive(Default)]
struct Table {
    /// Each address's connections are keyed by their numbers, so the oldest comes first.
    by_address: BTreeMap<IpAddr, BTreeMap<u64, OpenConnection>>,
    count: usize,
    next_number: u64,
}

struct OpenConnection {
    opened_at: Instant,
    last_request_at: Instant,
    closing: CancellationToken,
}

/// A connection's place among the unknown ones, which it leaves when this is dropped.
pub(super) struct Place {
    owner: Arc<UnknownConnections>,
    address: IpAddr,
    number: u64,
    /// This is cancelled to close the connection.
    pub(super) closing: CancellationToken,
}

impl Table {
    fn remove(&mut self, address: IpAddr, number: u64) -> Option<OpenConnection> {
        let of_address = self.by_address.get_mut(&address)?;
        let entry = of_address.remove(&number)?;
        if of_address.is_empty() {
            self.by_address.remove(&address);
        }
        self.count -= 1;
        Some(entry)
    }

    /// Closes the oldest connection of the address that has the most, or says how much of its grace is left.
    fn close_one(&mut self) -> Result<(), Duration> {
        let crowded = self.by_address.iter().max_by_key(|(_, connections)| connections.len());
        let Some((&address, connections)) = crowded else { return Ok(()) };
        let Some((&number, oldest)) = connections.first_key_value() else { return Ok(()) };
        if let Some(grace_left) = GRACE.checked_sub(oldest.opened_at.elapsed()) {
            return Err(grace_left);
        }
        oldest.closing.cancel();
        self.remove(address, number);
        Ok(())
    }
}

impl UnknownConnections {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, table: Mutex::default(), freed: Notify::new() }
    }

    /// Makes room for one more connection, which may take until an older one's grace is over.
    /// While this waits, further connections wait in the kernel, where they take no descriptor.
    pub(super) async fn make_place(self: &Arc<Self>, address: IpAddr) -> Place {
        loop {
            let freed = self.freed.notified();
            match self.try_make_place(address) {
                Ok(place) => return place,
                Err(grace_left) => {
                    // Whether a place comes free or the grace runs out, the next try may succeed.
                    tokio::time::timeout(grace_left, freed).await.ok();
                }
            }
        }
    }

    /// The error says how long it is until a connection may be closed to make room.
    fn try_make_place(self: &Arc<Self>, address: IpAddr) -> Result<Place, Duration> {
        let mut table = locked(&self.table);
        if table.count >= self.capacity {
            table.close_one()?;
        }
        let number = table.next_number;
        let now = Instant::now();
        let closing = CancellationToken::new();
        let entry =
            OpenConnection { opened_at: now, last_request_at: now, closing: closing.clone() };
        table.by_address.entry(address).or_default().insert(number, entry);
        table.next_number += 1;
        table.count += 1;
        Ok(Place { owner: self.clone(), address, number, closing })
    }

    /// Tells the connections that have had no request for too long to close.
    pub(super) fn close_idle(&self) {
        let table = locked(&self.table);
        for entry in table.by_address.values().flat_map(BTreeMap::values) {
            if entry.last_request_at.elapsed() > IDLE_MAX {
                entry.closing.cancel();
            }
        }
    }
}

impl Place {
    /// Keeps the connection from being closed as idle for a while longer.
    pub(super) fn note_request(&self) {
        let mut table = locked(&self.owner.table);
        let of_address = table.by_address.get_mut(&self.address);
        if let Some(entry) = of_address.and_then(|entries| entries.get_mut(&self.number)) {
            entry.last_request_at = Instant::now();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        locked(&self.owner.table).remove(self.address, self.number);
        self.owner.freed.notify_waiters();
    }
}
