//! A site on each host that has a VM of the cluster, and the tunnel between them.

use std::{collections::BTreeSet, sync::Arc};

use ipnet::IpNet;

use super::{Action, Planner, host_access, ports};
use crate::{
    api::{
        conditions::Reason,
        ids, names,
        site::{ClusterSite, ClusterSiteSpec, ClusterSiteStatus, Peer, SiteNetwork, Tunnel},
    },
    k8s::cache,
    operator::{cluster::observe::Host, hosts::Presence, problem::Problem, summaries::PodState},
};

/// Each site keeps the number that it has, unless an earlier one has that too.
fn numbers(sites: &[&Arc<ClusterSite>]) -> Vec<u8> {
    let mut taken = BTreeSet::new();
    let kept = sites.iter().map(|site| Some(site.spec.network.tunnel.as_ref()?.number).filter(|it| taken.insert(*it)));
    let kept = Vec::from_iter(kept);
    let mut free = (1..u8::MAX).filter(|number| !taken.contains(number));
    kept.into_iter().map(|number| number.or_else(|| free.next()).unwrap_or_default()).collect()
}

impl<'a> Planner<'a> {
    pub(super) fn open_sites(&self) -> impl Iterator<Item = &'a Arc<ClusterSite>> + use<'a> {
        self.observed.sites.iter().filter(|site| !cache::is_deleting(&***site))
    }

    /// What the gateways report, as far as their agents are heard. If none is, what was last heard.
    pub(super) fn site_reports(&self) -> Vec<&'a ClusterSiteStatus> {
        let heard = self.open_sites().filter(|site| self.observed.presence(&site.spec.host) == Presence::Alive);
        let reports = Vec::from_iter(heard.filter_map(|site| site.status.as_ref()).filter(|status| status.ready));
        if reports.is_empty() {
            self.observed.site().into_iter().flat_map(|site| &site.status).collect()
        } else {
            reports
        }
    }

    /// All but the tunnel, which differs from site to site.
    pub(super) fn wanted_network(&self) -> SiteNetwork {
        let (observed, spec) = (self.observed, &self.observed.cluster.spec);
        let opened = observed.quotas.iter().flat_map(|quota| quota.spec.allowed_egress_cidrs.iter().copied());
        SiteNetwork {
            egress: spec.network.egress,
            upstreams: spec.dns.upstreams.clone(),
            closed: observed.closed.clone(),
            opened: IpNet::aggregate(&opened.collect()),
            servers: host_access::named_servers(observed),
            host_services: host_access::loopback_ports(observed),
            lan: spec.network.bridge.clone(),
            control_plane_slots: self.serving_slots(),
            partitions: self.partitions(),
            ..SiteNetwork::open(self.resolved.ranges)
        }
    }

    /// A VM that is being deleted is behind no peer, so it is cut off even if its host never hears of that.
    fn tunnel_of(&self, own: &ClusterSite) -> Option<Tunnel> {
        let sites = Vec::from_iter(self.open_sites());
        let numbered = Vec::from_iter(sites.iter().map(|site| &site.spec.host).zip(numbers(&sites)));
        let peer = |(host, number): &(&String, u8)| {
            let pod =
                self.gateway_pod(host).filter(|pod| !matches!(pod.state, PodState::Ended(_) | PodState::Deleting));
            let vms = self.observed.vms.iter().filter(|vm| vm.spec.host == **host && !cache::is_deleting(&***vm));
            Some(Peer { number: *number, address: pod?.address?, slots: vms.map(|vm| vm.spec.slot).collect() })
        };
        let (_, number) = numbered.iter().find(|(host, _)| **host == own.spec.host).filter(|_| sites.len() > 1)?;
        Some(Tunnel {
            id: u32::from_str_radix(&ids::fingerprint(cache::uid(&*self.observed.cluster), 6), 16).ok()?,
            number: *number,
            peers: numbered.iter().filter(|(_, other)| other != number).filter_map(peer).collect(),
        })
    }

    /// Whether the cluster's Service should lead to the gateway of `site`: no other is likelier to reach the API.
    pub(super) fn is_entrance(&self, site: &ClusterSite) -> bool {
        let serving = self.serving_slots();
        let doubts = |site: &ClusterSite| {
            let report = site.status.as_ref().filter(|status| status.ready);
            let has_server =
                self.control_planes().any(|vm| vm.spec.host == site.spec.host && serving.contains(&vm.spec.slot));
            let is_cut_off = report.is_some_and(|it| serving.iter().all(|slot| it.failing_api_servers.contains(slot)));
            (self.observed.presence(&site.spec.host) != Presence::Alive, report.is_none(), is_cut_off, !has_server)
        };
        self.open_sites().all(|other| doubts(site) <= doubts(other))
    }

    /// Ranges and private ports close also in a cluster that is paused or stalled, since its tenant can bring that about.
    pub(super) fn keep_ranges_closed(&mut self) {
        for site in self.open_sites() {
            let SiteNetwork { closed, opened, servers, host_services, partitions, .. } = self.wanted_network();
            let mut updated = (**site).clone();
            (updated.spec.network.closed, updated.spec.network.opened) = (closed, opened);
            (updated.spec.network.servers, updated.spec.network.host_services) = (servers, host_services);
            ports::restrict(self.observed, &mut updated.spec);
            if !self.observed.cluster.spec.paused {
                (updated.spec.network.partitions, updated.spec.network.tunnel) = (partitions, self.tunnel_of(site));
            }
            self.update_site(site, updated);
        }
    }

    fn update_site(&mut self, site: &ClusterSite, updated: ClusterSite) {
        if site.spec != updated.spec {
            self.act(Action::UpdateSite(updated.into()));
        }
    }

    /// A new name makes the agent take new certificates.
    fn access_secret_name(&self, host: &str, current: Option<&String>) -> String {
        let start = self.renewal_mark().map_or(names::FIRST_ACCESS.into(), |mark| format!("renewed-{mark}-"));
        current
            .filter(|name| name.starts_with(&start) || start == names::FIRST_ACCESS)
            .cloned()
            .unwrap_or_else(|| start + &self.new_id(&format!("access {host}")))
    }

    fn create_site(&mut self, host: &str) {
        self.act(Action::CreateSite(ClusterSiteSpec {
            cluster_name: self.name(),
            host: host.into(),
            network: self.wanted_network(),
            access_secret_name: self.access_secret_name(host, None),
            ports: Vec::new(),
            serving_slots: Vec::new(),
            client_addresses: Vec::new(),
        }));
    }

    /// Returns the site that speaks for all, whose host is `first`.
    pub(super) fn sites(&mut self, first: &Host) -> Result<&'a Arc<ClusterSite>, Problem> {
        let observed = self.observed;
        let creating = Problem::wait(Reason::WaitingForNetwork, "creating the network");
        let Some(home) = observed.site() else {
            self.create_site(&first.name);
            return Err(creating);
        };
        if first.presence.is_lost() && observed.vms.is_empty() {
            self.open_sites().for_each(|site| self.act(Action::DeleteSite(site.clone())));
            return Err(creating);
        }
        let mut model = (**home).clone();
        model.spec.network = self.wanted_network();
        self.want_ports(&mut model);
        for site in self.open_sites() {
            let host = &site.spec.host;
            if *host != home.spec.host && observed.vms.iter().all(|vm| vm.spec.host != *host) {
                self.act(Action::DeleteSite(site.clone()));
                continue;
            }
            let spec = ClusterSiteSpec {
                host: host.clone(),
                network: SiteNetwork { tunnel: self.tunnel_of(site), ..model.spec.network.clone() },
                access_secret_name: self.access_secret_name(host, Some(&site.spec.access_secret_name)),
                ..model.spec.clone()
            };
            self.update_site(site, ClusterSite { spec, ..(**site).clone() });
        }
        let staying = observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm));
        for host in BTreeSet::from_iter(staying.map(|vm| &vm.spec.host)) {
            if observed.sites.iter().all(|site| site.spec.host != *host) {
                self.create_site(host);
            }
        }
        Ok(home)
    }
}
