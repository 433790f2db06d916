//! This process's Prometheus metrics.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tonic::Code;

type Labels = Vec<(&'static str, String)>;

struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    call_seconds: Family<Labels, Histogram, fn() -> Histogram>,
    jobs: Family<Labels, Gauge>,
    slots: Family<Labels, Gauge>,
    voided: Family<Labels, Counter>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut metrics = Metrics {
        registry: Registry::with_prefix("regatta"),
        calls: Family::default(),
        call_seconds: Family::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.001, 4.0, 8))
        }),
        jobs: Family::default(),
        slots: Family::default(),
        voided: Family::default(),
    };
    let registry = &mut metrics.registry;
    registry.register("rpc_calls", "Calls answered, by method and status", metrics.calls.clone());
    registry.register(
        "rpc_seconds",
        "Time until a call's response began",
        metrics.call_seconds.clone(),
    );
    registry.register(
        "jobs",
        "Unfinished jobs in the whole cluster, by state",
        metrics.jobs.clone(),
    );
    registry.register(
        "host_slots",
        "This host's capacity, and its active and waiting jobs",
        metrics.slots.clone(),
    );
    registry.register(
        "jobs_taken_back",
        "Jobs taken from a host, by cause",
        metrics.voided.clone(),
    );
    metrics
});

pub(crate) fn count_call(method: &str, code: Code, took: Duration) {
    METRICS
        .calls
        .get_or_create(&vec![("method", method.to_owned()), ("code", format!("{code:?}"))])
        .inc();
    METRICS
        .call_seconds
        .get_or_create(&vec![("method", method.to_owned())])
        .observe(took.as_secs_f64());
}

/// Sets how many of the cluster's jobs are in a state.
pub fn set_jobs(state: &str, count: i64) {
    METRICS.jobs.get_or_create(&vec![("state", state.to_owned())]).set(count);
}

/// Sets one figure of this host's sample.
pub fn set_slots(figure: &str, count: u32) {
    METRICS.slots.get_or_create(&vec![("figure", figure.to_owned())]).set(count.into());
}

/// Counts a job that was taken from its host.
pub fn count_taken_back(cause: &str) {
    METRICS.voided.get_or_create(&vec![("cause", cause.to_owned())]).inc();
}

/// Every metric, in the OpenMetrics text format.
pub(crate) fn render() -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &METRICS.registry)
        .expect("a string takes any write");
    text
}
