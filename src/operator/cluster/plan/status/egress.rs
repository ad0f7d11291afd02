//! `EgressHealthy`, from what the cluster's gateways have checked. It is no part of `Ready`.

use crate::{
    api::{
        cluster::{Egress, Phase},
        conditions::{Reason, Truth, Verdict},
        site::{ClusterSite, EgressReport},
    },
    k8s::ObjectExt,
    operator::{cluster::observe::Observed, hosts::Presence},
};

/// The worst verdict among the cluster's hosts.
pub fn verdict(observed: &Observed, phase: Phase) -> Verdict {
    let spec = &observed.cluster.spec;
    match phase {
        _ if spec.egress() == Egress::Deny => return Verdict::no(Reason::EgressDenied, "network.egress is Deny"),
        _ if spec.paused => return Verdict::unknown(Reason::Paused, "the cluster is paused"),
        Phase::Hibernated => return Verdict::unknown(Reason::Hibernated, "no VM runs"),
        Phase::Stopped => return Verdict::unknown(Reason::Stopped, "no VM runs"),
        Phase::Deleting => return Verdict::unknown(Reason::Deleting, "the cluster is being deleted"),
        _ => {}
    }
    let sites = observed.sites.iter().filter(|site| !site.is_deleting());
    let rank = |verdict: &Verdict| (verdict.truth != Truth::False, verdict.is_true());
    let worst = sites.map(|site| of_site(observed, site)).min_by_key(rank);
    worst.unwrap_or_else(|| Verdict::unknown(Reason::WaitingForNetwork, "the cluster has no gateway yet"))
}

fn of_site(observed: &Observed, site: &ClusterSite) -> Verdict {
    let host = &site.spec.host;
    if observed.presence(host) != Presence::Alive {
        return Verdict::unknown(Reason::AgentSilent, format!("the agent on {host} has not renewed its Lease"));
    }
    let Some(status) = site.status.as_ref().filter(|status| status.ready) else {
        return Verdict::unknown(Reason::WaitingForNetwork, format!("the gateway on {host} is not up"));
    };
    let verdict = match (&status.egress, &status.egress_problem) {
        // The spec allows egress, and the gateway has yet to hear of that.
        (Some(report), _) if report.is(Reason::EgressDenied) => EgressReport::pending().verdict(),
        (Some(report), _) => report.verdict(),
        (None, Some(problem)) => Verdict::no(Reason::PastaFailed, problem),
        (None, None) => Verdict::unknown(
            Reason::GatewayOutdated,
            "the gateway is of an earlier release, which checks nothing, can leave the host and the registry open, \
             and whose connections to far servers can fail. \
             It is replaced once every VM there can move to a new one without a reboot",
        ),
    };
    if verdict.is_true() { verdict } else { Verdict { message: format!("on {host}, {}", verdict.message), ..verdict } }
}
