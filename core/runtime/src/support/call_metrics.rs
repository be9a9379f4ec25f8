//! Counts the tokens, cost, times and errors of model calls.
//!
//! A caller can name any model, so a label only ever holds a name from the price table.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use talon_domain::call::{CallDecided, CallSettled, Ending, ReplyFacts};
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::policy::Policy;
use talon_domain::time::Timestamp;

/// The label of every model that has no price of its own.
const UNLISTED: &str = "other";
const SERIES_AT_HAND_MAX: usize = 1024;

type Labels = Vec<(&'static str, String)>;
type Amount = Counter<f64, AtomicU64>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// Makes a histogram whose buckets reach from 10 ms to 11 minutes.
fn durations() -> Histogram {
    Histogram::new(exponential_buckets(0.01, 2.0, 17))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct SeriesKey {
    provider: ProviderName,
    listed_model: Option<ModelName>,
    currency: SmolStr,
}

impl SeriesKey {
    fn new(
        policy: &Policy,
        provider: &ProviderName,
        model: Option<&ModelName>,
        currency: &str,
    ) -> Self {
        let listed_name = |model| policy.providers.get(provider)?.name_in_prices(model).cloned();
        let listed_model = model.and_then(listed_name);
        Self { provider: provider.clone(), listed_model, currency: currency.into() }
    }

    fn labels(&self) -> Labels {
        let model = self.listed_model.as_ref().map_or(UNLISTED, ModelName::as_str);
        vec![("provider", self.provider.to_string()), ("model", model.into())]
    }

    fn labels_and(&self, name: &'static str, value: &str) -> Labels {
        let mut labels = self.labels();
        labels.push((name, value.into()));
        labels
    }
}

/// One model's metrics. They are kept together, so that a call finds them all with one look.
struct Series {
    calls: Counter,
    input: Counter,
    output: Counter,
    cache_read: Counter,
    cache_write: Counter,
    cost: Amount,
    seconds: Histogram,
    first_token_seconds: Histogram,
}

pub(crate) struct CallMetrics {
    calls: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    cost: Family<Labels, Amount>,
    seconds: Histograms,
    first_token_seconds: Histograms,
    series_at_hand: Cache<SeriesKey, Arc<Series>>,
}

impl Default for CallMetrics {
    fn default() -> Self {
        Self {
            calls: Family::default(),
            errors: Family::default(),
            tokens: Family::default(),
            cost: Family::default(),
            seconds: Family::new_with_constructor(durations),
            first_token_seconds: Family::new_with_constructor(durations),
            series_at_hand: Cache::new(SERIES_AT_HAND_MAX),
        }
    }
}

impl CallMetrics {
    /// Counts the cost of an allowed call whose reply Talon will not see, which is its estimate.
    pub(crate) fn booked_at_estimate(&self, decided: &CallDecided, policy: &Policy) {
        let verdict = &decided.verdict;
        let Some(destination) = &verdict.destination else { return };
        let key =
            SeriesKey::new(policy, &destination.provider, decided.model(), verdict.currency());
        self.series(&key).cost.inc_by(verdict.booked().approximate());
    }

    pub(crate) fn settled(&self, settled: &CallSettled, at: Timestamp, policy: &Policy) {
        let CallSettled { reservation, reply, .. } = settled;
        let model = reservation.model.as_ref();
        let key = SeriesKey::new(policy, &reservation.provider, model, &reservation.currency);
        let series = self.series(&key);
        for usage in reply.all_usage() {
            series.input.inc_by(usage.input);
            series.output.inc_by(usage.output);
            series.cache_read.inc_by(usage.cache_read);
            series.cache_write.inc_by(usage.all_cache_writes());
        }
        series.cost.inc_by(settled.cost.approximate());
        // Deferred work was counted as a call when it was accepted, and a withdrawn call never left.
        if !reply.finished.is_empty() || reply.ending == Ending::Withdrawn {
            return;
        }
        series.calls.inc();
        if let Some(reason) = provider_error_in(reply) {
            self.errors.get_or_create(&key.labels_and("reason", &reason)).inc();
        }
        // A quick refusal would make a failing provider look fast.
        if reply.ending == Ending::Completed {
            let micros = at.micros().abs_diff(reservation.at.micros());
            series.seconds.observe(micros as f64 / 1e6);
        }
        // A stream that opens with an error has no token.
        if let Some(millis) = reply.first_token_ms
            && reply.error_status.is_none()
        {
            series.first_token_seconds.observe(f64::from(millis) / 1000.0);
        }
    }

    fn series(&self, key: &SeriesKey) -> Arc<Series> {
        if let Some(series) = self.series_at_hand.get(key) {
            return series;
        }
        let tokens = |kind| self.tokens.get_or_create_owned(&key.labels_and("type", kind));
        let series = Arc::new(Series {
            calls: self.calls.get_or_create_owned(&key.labels()),
            input: tokens("input"),
            output: tokens("output"),
            cache_read: tokens("cache_read"),
            cache_write: tokens("cache_write"),
            cost: self.cost.get_or_create_owned(&key.labels_and("currency", &key.currency)),
            seconds: self.seconds.get_or_create_owned(&key.labels()),
            first_token_seconds: self.first_token_seconds.get_or_create_owned(&key.labels()),
        });
        self.series_at_hand.insert(key.clone(), series.clone());
        series
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("tokens", "Tokens, as providers reported them", self.tokens.clone());
        registry.register("cost", "What model calls cost, in whole units", self.cost.clone());
        registry.register("provider_calls", "Tries at a provider that ended", self.calls.clone());
        registry.register("provider_errors", "Those that ended in an error", self.errors.clone());
        registry.register(
            "provider_latency_seconds",
            "From the decision on a call that succeeds until its reply has ended",
            self.seconds.clone(),
        );
        registry.register(
            "time_to_first_token_seconds",
            "From sending a request until its stream brings the model's first work",
            self.first_token_seconds.clone(),
        );
    }
}

/// The words are those of the evidence's `error_class`. A caller that leaves, and Talon's own denial or
/// shutdown, are not the provider's errors.
fn provider_error_in(reply: &ReplyFacts) -> Option<String> {
    match reply.ending {
        Ending::ProviderError
        | Ending::NotSent
        | Ending::TimedOut
        | Ending::ConnectionLost
        | Ending::Overdue => Some(reply.ending.error_class(reply.meant_status())),
        Ending::Completed
        | Ending::Withdrawn
        | Ending::CallerLeft
        | Ending::Stopped
        | Ending::Interrupted => None,
    }
}
