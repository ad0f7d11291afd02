//! Talking to a nested cluster: watching it, its add-ons, its Nodes, draining, and the DNS verdict.

pub mod addons;
mod collection;
pub mod dns;
mod drain;
mod leases;
mod listing;
mod lost_volumes;
mod manifests;
pub mod nodes;
pub mod services;
mod session;
mod view;

use std::time::Duration;

pub use manifests::{Applying, Object};
pub use session::{Session, SessionConfig, Watches};
pub use view::{ApiState, DrainState, PodView, View};

use crate::{
    api::conditions::shorten,
    k8s::{limiter::Limiter, limits::MaxBytes},
};

/// The namespace of all that nestkube puts into a cluster.
pub const NAMESPACE: &str = "kube-system";
const TIMEOUT: Duration = Duration::from_secs(30);
/// How much of a message from the cluster's API is quoted.
const MAX_QUOTED_BYTES: usize = 2000;
/// The limit for `/readyz` and for a probe's results.
const SHORT_RESPONSE: MaxBytes = MaxBytes(64 << 10);
/// Limits how many periodic calls all sessions together make at once.
static REQUEST_LIMITER: Limiter = Limiter::new(16, Duration::from_millis(250));

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", shorten(&crate::k8s::describe(.0), MAX_QUOTED_BYTES))]
    Api(#[from] kube::Error),
    #[error("no answer from the API server within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("cannot encode or decode an object: {0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Probe(String),
    #[error("{0}")]
    TooLarge(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

async fn with_timeout<T, E: Into<Error>>(timeout: Duration, call: impl Future<Output = Result<T, E>>) -> Result<T> {
    tokio::time::timeout(timeout, call).await.map_err(|_| Error::Timeout(timeout))?.map_err(Into::into)
}

/// Gives a call to a nested API the default timeout, since that API may have stopped answering.
pub async fn bounded<T, E: Into<Error>>(call: impl Future<Output = Result<T, E>>) -> Result<T> {
    with_timeout(TIMEOUT, call).await
}
