//! What a cluster needs before any VM: its share of the quota, a host, its CA, and its site.

use std::sync::Arc;

use ipnet::IpNet;

use super::{Action, Planner, certificates::certificate_problem, placement::Offer, rollout::Group};
use crate::{
    api::{
        conditions::{Reason, Verdict},
        image::NodeImageInfo,
        machine::Accelerator,
        names,
        site::{ClusterSite, ClusterSiteSpec, SiteNetwork},
    },
    client::cache,
    operator::{cluster::observe::Host, facts::Held, roster::Problem},
};

/// What the rest of the plan builds on.
pub struct Ground<'a> {
    pub host: &'a Host,
    pub image: NodeImageInfo,
    pub accelerator: Accelerator,
    pub site: &'a Arc<ClusterSite>,
}

impl<'a> Planner<'a> {
    pub(super) fn foundation(&mut self, groups: &[Group<'_>]) -> Result<Ground<'a>, Problem> {
        if self.status.initialized_at.is_some()
            && !self.control_planes().any(|vm| vm.is_provisioned() && !cache::is_deleting(&**vm))
        {
            let message =
                "the control plane's NodeVM was deleted, and its disk was the cluster; delete the LocalCluster";
            return Err(Problem::stall(Reason::ControlPlaneLost, message));
        }
        if self.observed.site.is_none() {
            self.size_problem().map_or(Ok(()), Err)?;
        }
        if let Some(expiry) =
            self.certificates_expiry().filter(|_| self.observed.vms.iter().any(|vm| vm.spec.hibernated))
        {
            certificate_problem(&expiry, self.observed.now, "create a new cluster").map_or(Ok(()), Err)?;
        }
        if let Some(over_quota) = self.claim_quota(groups) {
            if self.plan.granted.is_none() || self.source.is_some() || self.has_sleepers() {
                return Err(over_quota);
            }
            self.over_quota = Some(over_quota);
        }
        let Offer { host, image, accelerator } = self.placement()?;
        self.status.accelerator = Some(accelerator);
        if self.observed.vms.is_empty() {
            self.image_problem(&image).map_or(Ok(()), Err)?;
        }
        self.keys()?;
        let site = self.site(host)?;
        self.publish(host, site);
        Ok(Ground { host, image, accelerator, site })
    }

    /// The CA is issued once. Its hash is in the status before anything trusts it.
    fn keys(&mut self) -> Result<(), Problem> {
        let [ca, kubeconfig] = [names::ca_secret(&self.name()), names::kubeconfig_secret(&self.name())];
        let taken = |name: &str| {
            Problem::stall(
                Reason::NameTaken,
                format!("the Secret {name} belongs to something else; delete it, or rename the cluster"),
            )
        };
        match (&self.observed.keys, &self.status.ca_hash) {
            (Held::Ours(found), Some(recorded)) if found == recorded => {}
            (_, Some(_)) => {
                let message =
                    format!("the Secret {ca} no longer holds this cluster's CA; restore it, or delete the cluster");
                return Err(Problem::lasting(Verdict::unknown(Reason::CALost, message)));
            }
            (Held::Foreign, None) => return Err(taken(&ca)),
            (Held::Ours(found), None) => self.status.ca_hash = Some(found.clone()),
            (Held::Missing, None) if self.observed.kubeconfig == Held::Foreign => {}
            (Held::Missing, None) => {
                self.act(
                    self.observed
                        .origin
                        .as_ref()
                        .map_or(Action::CreateKeys, |it| Action::CopyKeys(it.snapshot.clone())),
                );
                return Err(Problem::wait(Reason::WaitingForInfrastructure, "issuing the CA"));
            }
        }
        if self.observed.kubeconfig == Held::Foreign { Err(taken(&kubeconfig)) } else { Ok(()) }
    }

    pub(super) fn wanted_network(&self) -> SiteNetwork {
        let (observed, spec) = (self.observed, &self.observed.cluster.spec);
        let opened = observed.quotas.iter().flat_map(|quota| quota.spec.allowed_egress_cidrs.iter().copied());
        SiteNetwork {
            egress: spec.network.egress,
            upstreams: spec.dns.upstreams.clone(),
            closed: observed.closed.clone(),
            opened: IpNet::aggregate(&opened.collect()),
            lan: spec.network.bridge.clone(),
            control_plane_slots: self.serving_slots(),
            partitions: self.partitions(),
            ..SiteNetwork::open(self.resolved.ranges)
        }
    }

    /// Ranges close also in a cluster that is paused or stalled, since its tenant can bring that about.
    pub(super) fn keep_ranges_closed(&mut self) {
        let Some(site) = &self.observed.site else { return };
        let SiteNetwork { closed, opened, partitions, .. } = self.wanted_network();
        let mut updated = (**site).clone();
        (updated.spec.network.closed, updated.spec.network.opened) = (closed, opened);
        if !self.observed.cluster.spec.paused {
            updated.spec.network.partitions = partitions;
        }
        self.update_site(site, updated);
    }

    fn update_site(&mut self, site: &ClusterSite, updated: ClusterSite) {
        if site.spec != updated.spec {
            self.act(Action::UpdateSite(updated.into()));
        }
    }

    /// A new name makes the agent take new certificates.
    fn access_secret_name(&self, current: Option<&String>) -> String {
        let start = self.renewal_mark().map_or(names::FIRST_ACCESS.into(), |mark| format!("renewed-{mark}-"));
        current
            .filter(|name| name.starts_with(&start) || start == names::FIRST_ACCESS)
            .cloned()
            .unwrap_or_else(|| start + &self.new_id("access"))
    }

    fn site(&mut self, host: &Host) -> Result<&'a Arc<ClusterSite>, Problem> {
        let network = self.wanted_network();
        let Some(site) = &self.observed.site else {
            let access_secret_name = self.access_secret_name(None);
            self.act(Action::CreateSite(ClusterSiteSpec {
                cluster_name: self.name(),
                host: host.name.clone(),
                network,
                access_secret_name,
                ports: Vec::new(),
                serving_slots: Vec::new(),
            }));
            return Err(Problem::wait(Reason::WaitingForNetwork, "creating the network"));
        };
        let mut updated = (**site).clone();
        updated.spec.network = network;
        updated.spec.access_secret_name = self.access_secret_name(Some(&site.spec.access_secret_name));
        self.want_ports(&mut updated);
        self.update_site(site, updated);
        Ok(site)
    }
}
