//! The api tier: a real control plane, operator and agent as the chart installs them, and no VM.

mod action;
mod branches;
mod chart;
mod clients;
mod clocks;
mod commands;
mod confirmation;
mod controllers;
mod copies;
mod crashes;
mod down;
mod everyday;
mod guest;
pub mod hosts;
mod limits;
mod monitoring;
mod pods;
mod python_clients;
mod releases;
mod schemas;
mod tenancy;

use std::sync::LazyLock;

use crate::support::{FakeAgent, HostCluster, Kubectl, fake_agent};

/// One install for the whole tier. The real agent has no image, so clusters go to the fake's Node or nowhere.
static SHARED: LazyLock<(HostCluster, FakeAgent)> = LazyLock::new(|| {
    let site = HostCluster::start();
    site.add_node("real", 4, "8Gi");
    site.add_node(fake_agent::HOST, 1000, "4Ti");
    site.install("helm4", "--set operator.replicas=1");
    let fake_agent = FakeAgent::register(&site, fake_agent::HOST, "KVM");
    (site, fake_agent)
});

/// An admin's kubectl for a new namespace in the shared host API.
fn namespace(name: &str) -> Kubectl {
    SHARED.0.admin.run(&format!("create namespace {name}")).ok();
    SHARED.0.admin.within(name)
}

/// What the clusters of `host`'s namespace have in nestkube's.
fn in_system(host: &Kubectl, kinds: &str) -> Vec<serde_json::Value> {
    SHARED.0.system().list(&format!("{kinds} -l nestkube.dev/cluster-namespace={}", host.namespace))
}
