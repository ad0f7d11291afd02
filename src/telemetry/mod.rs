//! Metrics, health endpoints and logs.

mod endpoints;
mod fields;
mod metrics;

pub use endpoints::{Readiness, serve};
pub use metrics::{ClusterSample, Metrics, NodeSample, PoolSample, ProbeSample};
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs to standard error, at the levels that `NESTKUBE_LOG` gives.
pub fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_env("NESTKUBE_LOG").unwrap_or_else(|_| EnvFilter::new("nestkube=info"));
    let colours = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    // The subscriber would report a failed write on standard error too, and panic when that fails.
    let logs = logs.log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with_ansi(colours).fmt_fields(fields::PrintableFields).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}
