//! What a server counts as it works. No label holds a caller's text.

use std::sync::Arc;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use talon_domain::call::Channel;

use super::call_metrics::CallMetrics;

type Labels<const COUNT: usize> = [(&'static str, &'static str); COUNT];

/// The counters and histograms of one process. They start at zero with it.
pub struct Metrics {
    decisions: Family<Labels<3>, Counter>,
    undecided: Family<Labels<1>, Counter>,
    decision_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    pub(crate) sync_seconds: Histogram,
    pub(crate) calls: Arc<CallMetrics>,
}

/// Makes a histogram whose buckets reach from 50 µs to 6.5 s.
fn durations() -> Histogram {
    Histogram::new(exponential_buckets(0.000_05, 2.0, 18))
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            decisions: Family::default(),
            undecided: Family::default(),
            decision_seconds: Family::new_with_constructor(durations),
            sync_seconds: durations(),
            calls: Arc::default(),
        }
    }
}

impl Metrics {
    /// Counts a decision on a model call. `denial` is its reason code, if it was denied.
    pub(crate) fn decided(&self, channel: &Channel, denial: Option<&'static str>, began: Instant) {
        let path = match channel {
            Channel::Proxied(_) => ("path", "proxy"),
            Channel::Delegated(_) => ("path", "openshell"),
        };
        let decision = ("decision", if denial.is_some() { "deny" } else { "allow" });
        let reason = ("reason", denial.unwrap_or_default());
        self.decisions.get_or_create(&[path, decision, reason]).inc();
        self.decision_seconds.get_or_create(&[path]).observe(began.elapsed().as_secs_f64());
    }

    pub(crate) fn undecided(&self, code: &'static str) {
        self.undecided.get_or_create(&[("reason", code)]).inc();
    }

    /// Adds the metrics to a registry, which then shows their current values.
    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "decisions",
            "Model calls that this node decided",
            self.decisions.clone(),
        );
        registry.register(
            "undecided",
            "Model calls that it refused with no decision",
            self.undecided.clone(),
        );
        registry.register(
            "decision_seconds",
            "From inspecting a request until its decision is durable",
            self.decision_seconds.clone(),
        );
        registry.register("log_sync_seconds", "The commit of one batch", self.sync_seconds.clone());
        self.calls.register(registry);
    }
}
