//! Keeps credentials until shortly before they expire, and runs one fetch at a time.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::CloudError;

/// New credentials are fetched this long before the old ones expire, while those are still in use.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// Credentials are not used this close to their expiry, so that a request arrives before it.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// Credentials with less time left could expire before the calls that wait for them have woken.
const LIFETIME_MIN: Duration = Duration::from_secs(1);
/// A later expiry is not believed. This also keeps the arithmetic on times from overflowing.
const LIFETIME_MAX: Duration = Duration::from_secs(24 * 60 * 60);
/// After a failure the source is left alone for this long, and calls get the same error.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub(super) struct Expiring<T> {
    pub(super) value: T,
    pub(super) expires_at: SystemTime,
}

pub(super) struct Cache<T> {
    state: Mutex<State<T>>,
    fetch_finished: Notify,
}

struct State<T> {
    cached: Option<Cached<T>>,
    /// The error of the latest fetch, if that failed.
    failure: Option<CloudError>,
    next_fetch_at: Instant,
    is_fetching: bool,
}

struct Cached<T> {
    value: Arc<T>,
    /// This is wall-clock time, because the monotonic clock stops while a machine sleeps.
    usable_until: SystemTime,
}

impl<T: Send + Sync + 'static> Cache<T> {
    pub(super) fn new() -> Arc<Self> {
        let state = State {
            cached: None,
            failure: None,
            next_fetch_at: Instant::now(),
            is_fetching: false,
        };
        Arc::new(Self { state: Mutex::new(state), fetch_finished: Notify::new() })
    }

    /// Starts a fetch if one is due, and waits for it only if nothing usable is cached.
    pub(super) async fn get<F>(
        self: &Arc<Self>,
        fetch: impl Fn() -> F,
    ) -> Result<Arc<T>, CloudError>
    where
        F: Future<Output = Result<Expiring<T>, CloudError>> + Send + 'static,
    {
        loop {
            // This is made before the state is read, so that a fetch cannot finish unnoticed.
            let fetch_finished = self.fetch_finished.notified();
            {
                let mut state = self.state.lock();
                let usable = state.usable_value();
                let has_no_answer = usable.is_none() && state.failure.is_none();
                let is_due = has_no_answer || Instant::now() >= state.next_fetch_at;
                if is_due && !state.is_fetching {
                    state.is_fetching = true;
                    // The fetch has a task of its own, so that it survives a caller who gives up.
                    tokio::spawn(Arc::clone(self).refresh(fetch()));
                }
                if let Some(value) = usable {
                    return Ok(value);
                }
                if !state.is_fetching
                    && let Some(failure) = &state.failure
                {
                    return Err(failure.clone());
                }
            }
            fetch_finished.await;
        }
    }

    async fn refresh<F>(self: Arc<Self>, fetch: F)
    where
        F: Future<Output = Result<Expiring<T>, CloudError>> + Send + 'static,
    {
        // The inner task turns a library's panic into an error, so that no caller waits for ever.
        let fetched = tokio::spawn(fetch).await.unwrap_or(Err(CloudError::LibraryStopped));
        let mut state = self.state.lock();
        if let Err(error) = fetched.and_then(|fresh| state.store(fresh)) {
            state.failure = Some(error);
            state.next_fetch_at = Instant::now() + PAUSE_AFTER_FAILURE;
        }
        state.is_fetching = false;
        self.fetch_finished.notify_waiters();
    }
}

impl<T> State<T> {
    fn usable_value(&self) -> Option<Arc<T>> {
        let cached = self.cached.as_ref()?;
        (SystemTime::now() < cached.usable_until).then(|| Arc::clone(&cached.value))
    }

    fn store(&mut self, fresh: Expiring<T>) -> Result<(), CloudError> {
        let now = SystemTime::now();
        let lifetime = fresh.expires_at.duration_since(now).unwrap_or_default().min(LIFETIME_MAX);
        if lifetime < LIFETIME_MIN {
            return Err(CloudError::Expired);
        }
        // The margins shrink for short-lived credentials, which would otherwise never be cached.
        let usable_until = now + lifetime - EXPIRY_MARGIN.min(lifetime / 4);
        self.next_fetch_at = Instant::now() + lifetime - REFRESH_MARGIN.min(lifetime / 2);
        self.cached = Some(Cached { value: Arc::new(fresh.value), usable_until });
        self.failure = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
