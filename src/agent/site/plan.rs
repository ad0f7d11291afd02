//! The next step for a site.

use std::collections::BTreeMap;

use super::{
    observe::{Access, Observed},
    upgrade,
};
use crate::{
    api::site::{ClusterSite, ClusterSiteStatus, SiteNetwork},
    k8s::ObjectExt,
};

#[derive(PartialEq)]
pub enum Step {
    StartGateway,
    Configure(Box<SiteNetwork>),
    StoreAccess(BTreeMap<String, String>),
    ServeAccess,
}

pub enum Plan {
    Do(Step),
    Report(Box<ClusterSiteStatus>),
    Destroy,
}

pub fn plan(site: &ClusterSite, observed: &Observed) -> Plan {
    if site.is_deleting() {
        return Plan::Destroy;
    }
    if observed.lacks_pod || observed.is_unneeded {
        return Plan::Report(Box::new(ClusterSiteStatus {
            observed_generation: site.generation(),
            ..Default::default()
        }));
    }
    let Some(gateway) = &observed.gateway else { return Plan::Do(Step::StartGateway) };
    let network = match gateway.is_outdated() {
        true => upgrade::network_for_outdated(&site.spec.network),
        false => site.spec.network.clone(),
    };
    if gateway.network.as_ref() != Some(&network) {
        return Plan::Do(Step::Configure(network.into()));
    }
    match &observed.access {
        Access::Offered(secret) => Plan::Do(Step::StoreAccess(secret.clone())),
        Access::Stored => Plan::Do(Step::ServeAccess),
        Access::Awaited | Access::Served => Plan::Report(Box::new(ClusterSiteStatus {
            observed_generation: site.generation(),
            ready: true,
            name_service: Some(site.spec.network.name_service()),
            host_services: network.host_services,
            message: None,
            outdated: false,
            egress: gateway.egress.clone(),
            egress_problem: gateway.egress_problem.clone(),
            api_address: observed.ports.map(|ports| ports.api),
            access_address: observed.ports.map(|ports| ports.access),
            access_installed: matches!(observed.access, Access::Served),
            failing_api_servers: gateway.failing_api_servers.clone(),
            idle: gateway.idle,
            memory_shortage: None,
            ports: Vec::new(),
        })),
    }
}
