//! Keeps connections to providers open between calls, and spreads calls over HTTP/2 connections.
//!
//! A pool of hyper's has one HTTP/2 connection to a host. Once that carries as many streams as the
//! host allows, further calls wait, and one agent's long streams would hold up everyone. So each
//! pool takes only a few calls at once, and there are as many pools as the calls need.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper_util::client::legacy::connect::Connect;
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connector::{Connector, SecureStream};
use super::locked;

/// This is shorter than most servers keep a connection, so that few requests meet a closed one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// HTTP/2 recommends that a server allow at least 100 streams.
const CALLS_PER_POOL_MAX: usize = 32;
/// A provider can send this much of a reply that Talon is not reading. It counts against no share.
const STREAM_WINDOW_BYTES: u32 = 256 * 1024;
/// The streams' own windows limit the memory. This one must never be reached, or replies that
/// are left unread would stall the others on their connection. h2 also derives from it how many
/// small frames may be waiting before it closes the connection, and a stream's events are small.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
/// A connection with calls on it is pinged after this much silence, and closed if no answer comes in
/// as long again. TCP's probes would only show that a proxy is alive.
const PING_AFTER: Duration = Duration::from_secs(30);

pub(super) type Pool<Stream> = Client<Connector<Stream>, Full<Bytes>>;

/// A pool for plain HTTP, where each call has a connection to itself. The limit holds for each host.
pub(super) fn plain_pool<Stream>(connector: Connector<Stream>, idle_max: usize) -> Pool<Stream>
where
    Connector<Stream>: Connect,
{
    builder(idle_max).build(connector)
}

fn builder(idle_max: usize) -> Builder {
    let mut builder = Client::builder(TokioExecutor::new());
    builder
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(idle_max);
    builder
}

/// The pools for HTTPS. The number of calls that admission allows limits theirs.
pub(super) struct SecurePools {
    connector: Connector<SecureStream>,
    idle_max: usize,
    pools: Mutex<Vec<SecurePool>>,
}

struct SecurePool {
    pool: Arc<Pool<SecureStream>>,
    places: Arc<Semaphore>,
}

/// A call's place in a pool, which is free again once this is dropped.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) pool: Arc<Pool<SecureStream>>,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl SecurePools {
    /// The pools together keep about `idle_max` unused connections to each host.
    pub(super) fn new(connector: Connector<SecureStream>, idle_max: usize) -> Self {
        Self { connector, idle_max, pools: Mutex::default() }
    }

    /// Takes a place in the first pool that has one, so that few connections serve a light load.
    pub(super) fn take_place(&self) -> Place {
        let mut pools = locked(&self.pools);
        loop {
            if let Some(place) = pools.iter().find_map(SecurePool::take_place) {
                return place;
            }
            let added = self.new_pool(pools.len());
            pools.push(added);
        }
    }

    fn new_pool(&self, earlier_pools: usize) -> SecurePool {
        let idle_left = self.idle_max.saturating_sub(earlier_pools * CALLS_PER_POOL_MAX);
        // A pool that may keep no connection would not share one either.
        let pool = builder(idle_left.clamp(1, CALLS_PER_POOL_MAX))
            .timer(TokioTimer::new())
            .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
            .http2_initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .http2_keep_alive_interval(PING_AFTER)
            .http2_keep_alive_timeout(PING_AFTER)
            .build(self.connector.clone());
        SecurePool { pool: Arc::new(pool), places: Arc::new(Semaphore::new(CALLS_PER_POOL_MAX)) }
    }
}

impl SecurePool {
    fn take_place(&self) -> Option<Place> {
        let permit = self.places.clone().try_acquire_owned().ok()?;
        Some(Place { pool: self.pool.clone(), _permit: Arc::new(permit) })
    }
}
