//! Tokio's clock is paused in these tests, so no sleep takes real time.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::{sleep, timeout};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const FETCH_TIME: Duration = Duration::from_secs(1);
/// Any error that the cache does not make by itself will do.
const FAILURE: CloudError = CloudError::Unsignable;

/// A cache whose values are the ordinals of the fetches that made them.
struct Fixture {
    cache: Arc<Cache<usize>>,
    fetches: AtomicUsize,
}

impl Fixture {
    fn new() -> Self {
        Self { cache: Cache::new(), fetches: AtomicUsize::new(0) }
    }

    /// If this starts a fetch, that ends with a value of the given lifetime, or with the error.
    async fn get(&self, outcome: Result<Duration, CloudError>) -> Result<usize, CloudError> {
        let fetch = || {
            let ordinal = self.fetches.fetch_add(1, Ordering::SeqCst) + 1;
            let outcome = outcome.clone();
            async move {
                sleep(FETCH_TIME).await;
                Ok(Expiring { value: ordinal, expires_at: SystemTime::now() + outcome? })
            }
        };
        Ok(*self.cache.get(fetch).await?)
    }

    fn fetches(&self) -> usize {
        self.fetches.load(Ordering::SeqCst)
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_share_one_fetch() {
    let fixture = Fixture::new();
    assert_eq!(tokio::join!(fixture.get(Ok(HOUR)), fixture.get(Ok(HOUR))), (Ok(1), Ok(1)));
    assert_eq!(fixture.fetches(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_old_value_is_used_while_a_new_one_is_fetched() {
    let fixture = Fixture::new();
    fixture.get(Ok(HOUR)).await.unwrap();
    sleep(HOUR - REFRESH_MARGIN * 2).await;
    assert_eq!(fixture.get(Ok(HOUR)).await, Ok(1));
    assert_eq!(fixture.fetches(), 1);

    sleep(REFRESH_MARGIN).await;
    assert_eq!(fixture.get(Ok(HOUR)).await, Ok(1));
    sleep(FETCH_TIME * 2).await;
    assert_eq!(fixture.get(Ok(HOUR)).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_failed_refresh_leaves_a_valid_value_in_use() {
    let fixture = Fixture::new();
    fixture.get(Ok(HOUR)).await.unwrap();
    sleep(HOUR - REFRESH_MARGIN).await;
    assert_eq!(fixture.get(Err(FAILURE)).await, Ok(1));
    sleep(FETCH_TIME * 2).await;
    assert_eq!(fixture.get(Err(FAILURE)).await, Ok(1));
    assert_eq!(fixture.fetches(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_expired_while_the_machine_slept_is_not_used() {
    let fixture = Fixture::new();
    fixture.get(Ok(HOUR)).await.unwrap();
    fixture.cache.state.lock().cached.as_mut().unwrap().usable_until = SystemTime::UNIX_EPOCH;
    assert_eq!(fixture.get(Ok(HOUR)).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_failing_source_is_asked_again_only_after_a_pause() {
    let fixture = Fixture::new();
    assert_eq!(fixture.get(Err(FAILURE)).await, Err(FAILURE));
    assert_eq!(fixture.get(Ok(HOUR)).await, Err(FAILURE));
    sleep(PAUSE_AFTER_FAILURE).await;
    assert_eq!(fixture.get(Ok(HOUR)).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_fetch_outlives_the_call_that_started_it() {
    let fixture = Fixture::new();
    assert!(timeout(FETCH_TIME / 2, fixture.get(Ok(HOUR))).await.is_err());
    assert_eq!(fixture.get(Ok(HOUR)).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_arrives_expired_is_an_error() {
    assert_eq!(Fixture::new().get(Ok(Duration::ZERO)).await, Err(CloudError::Expired));
}

#[tokio::test]
async fn a_fetch_that_panics_is_an_error() {
    let result = Cache::<usize>::new().get(|| async { panic!("a library's defect") }).await;
    assert_eq!(result, Err(CloudError::LibraryStopped));
}
