//! The Kubernetes I/O that operator, agent and CLI share.

pub mod access;
pub mod cache;
pub mod clock;
pub mod connect;
pub mod controller;
pub(crate) mod crash;
pub mod index;
pub mod install;
mod intake;
pub mod lease;
pub mod limiter;
pub mod limits;
pub mod manifests;
mod object;
pub mod policies;
mod proxy;
pub mod tls;
pub(crate) mod tolerant;
pub mod writes;

pub use object::ObjectExt;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("{0} is not the URL of an http, https or socks5 proxy, such as http://proxy.example.com:3128")]
    Proxy(&'static str),
    #[error("the API server did not accept the CRD {0} in time")]
    NotEstablished(String),
    #[error("the host API does not have nestkube's kinds; run `nestkube crds | kubectl apply --server-side -f -`")]
    NotInstalled,
    #[error("the chart in the namespace {0} runs nestkube on that cluster; uninstall it and delete its CRDs first")]
    InstalledByChart(String),
    #[error("the Lease {0} could not be renewed, so another process may hold it now")]
    LeaseLost(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Describes `error` for a user: the API server's own message, or else the error's root cause.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    if let Some(limit) = limits::TooLarge::within(error) {
        return limit.to_string();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    format!("no answer from the API server: {}", causes.last().map(ToString::to_string).unwrap_or_default())
}
