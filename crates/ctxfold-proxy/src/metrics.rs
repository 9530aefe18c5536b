//! What `/metrics` reports.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ctxfold::Reason;
use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::tally::Tally;

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

/// What became of a request.
#[derive(Clone, Copy)]
pub(crate) enum Handling {
    /// It was read, and sent with all its messages.
    Unfolded,
    /// It was sent as a view.
    Folded,
    /// It was sent on unread.
    Passed,
    /// It was for recall, and was answered.
    Recalled,
    /// The proxy answered it with an error of its own.
    Refused,
}

pub(crate) struct Metrics {
    registry: Registry,
    requests: Labelled,
    folds: Labelled,
    summaries: Labelled,
    overflows: Labelled,
    tokens: Labelled,
    prunes: Labelled,
    truncations: Counter,
    pub(crate) store_errors: Counter,
    store_up: Gauge,
    in_flight: Gauge,
    delay: Histogram,
    tally: Mutex<Tally>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("ctxfold");
        let mut labelled = |name, help| add(&mut registry, name, help, Labelled::default());
        let (requests, folds) = (
            labelled("requests", "Requests by what became of them"),
            labelled("folds", "Folds made"),
        );
        let summaries = labelled("summaries", "Summaries asked for in the background");
        let overflows = labelled("overflows", "Requests that the upstream refused as too long");
        let tokens = labelled("tokens", "Estimated prompt tokens, as received and as sent");
        let prunes = labelled("prunes", "Times that this replica pruned the store");
        // An alert cannot see a series that is missing.
        for (family, outcome) in [
            (&prunes, "done"),
            (&prunes, "failed"),
            (&overflows, "passed_on"),
            (&summaries, "failed"),
        ] {
            drop(family.get_or_create(&[("outcome", outcome)]));
        }
        let buckets = Histogram::new(exponential_buckets(0.0005, 4.0, 8));
        Self {
            truncations: add(
                &mut registry,
                "truncations",
                "Prompts that the upstream silently cut",
                Counter::default(),
            ),
            store_errors: add(
                &mut registry,
                "store_errors",
                "Calls to the store that failed",
                Counter::default(),
            ),
            store_up: add(
                &mut registry,
                "store_up",
                "1 if the store is open and has not failed lately",
                Gauge::default(),
            ),
            in_flight: add(
                &mut registry,
                "in_flight_bytes",
                "Bytes of request bodies being held",
                Gauge::default(),
            ),
            delay: add(
                &mut registry,
                "delay_seconds",
                "Time from a whole request to its forwarding",
                buckets,
            ),
            tally: Mutex::default(),
            registry,
            requests,
            folds,
            summaries,
            overflows,
            tokens,
            prunes,
        }
    }

    /// The counts for the receipt and for `ctxfold status`.
    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn request(&self, handling: Handling) {
        let label = match handling {
            Handling::Unfolded => "unfolded",
            Handling::Folded => "folded",
            Handling::Passed => "passed",
            Handling::Recalled => "recalled",
            Handling::Refused => "refused",
        };
        self.requests.get_or_create(&[("handling", label)]).inc();
    }

    pub(crate) fn has_requests(&self) -> bool {
        !EncodeMetric::is_empty(&self.requests)
    }

    pub(crate) fn fold(&self, reason: Reason) {
        let label = match reason {
            Reason::Overflow => "overflow",
            Reason::Signature => "signature",
            Reason::CacheExpired => "cache_expired",
            _ => "trigger",
        };
        self.folds.get_or_create(&[("reason", label)]).inc();
    }

    pub(crate) fn summary(&self, outcome: &'static str) {
        self.summaries.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(crate) fn truncation(&self, sent: usize, read: usize) {
        self.truncations.inc();
        tracing::warn!(
            sent,
            read,
            "the upstream silently truncated the prompt: raise its window, or give --window"
        );
    }

    pub(crate) fn overflow(&self, is_retried: bool) {
        self.overflows
            .get_or_create(&[("outcome", if is_retried { "retried" } else { "passed_on" })])
            .inc();
    }

    pub(crate) fn prune(&self, is_done: bool) {
        self.prunes.get_or_create(&[("outcome", if is_done { "done" } else { "failed" })]).inc();
    }

    pub(crate) fn tokens(&self, received: usize, sent: usize) {
        for (side, tokens) in [("received", received), ("sent", sent)] {
            self.tokens.get_or_create(&[("side", side)]).inc_by(tokens as u64);
        }
    }

    pub(crate) fn delay(&self, delay: Duration) {
        self.delay.observe(delay.as_secs_f64());
    }

    pub(crate) fn encode(&self, in_flight_bytes: usize, is_store_up: bool) -> String {
        self.store_up.set(is_store_up.into());
        self.in_flight.set(in_flight_bytes as i64);
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
