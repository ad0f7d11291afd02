//! `EgressHealthy`.

use super::*;
use crate::api::{
    cluster::Phase,
    conditions::Reason,
    site::{ClusterSiteStatus, EgressReport},
};

fn gateway(observed: &mut Observed, site: usize) -> &mut ClusterSiteStatus {
    Arc::make_mut(&mut observed.sites[site]).status.as_mut().unwrap()
}

fn no_route() -> Option<EgressReport> {
    Some(EgressReport::new(Reason::NoDefaultRoute, "no route"))
}

#[test]
fn egress_health_repeats_the_gateways_check_and_never_holds_back_ready() {
    let cases = [
        (Some(EgressReport::healthy()), "True Forwarding"),
        (Some(EgressReport::pending()), "Unknown EgressPending"),
        (Some(EgressReport::new(Reason::EgressDenied, "")), "Unknown EgressPending"),
        (no_route(), "False NoDefaultRoute: on host, no route"),
        (Some(EgressReport { reason: "OfALaterRelease".into(), message: "why".into() }), "False EgressBlocked"),
        (None, "Unknown GatewayOutdated"),
    ];
    for (report, said) in cases {
        let mut observed = healthy();
        gateway(&mut observed, 0).egress = report;
        store_status(&mut observed);
        observed.now += SignedDuration::from_secs(5);
        let plan = plan(&observed);
        assert_says(&plan, "EgressHealthy", said);
        assert_says(&plan, "Ready", "True");
        assert_eq!(plan.report.map(|(status, _)| status), observed.cluster.status, "{said} causes writes");
    }
}

#[test]
fn a_gateway_of_the_first_release_still_tells_that_pasta_has_ended() {
    let plan = after(|observed| gateway(observed, 0).egress_problem = Some("pasta ended".into()));
    assert_says(&plan, "EgressHealthy", "False PastaFailed: on host, pasta ended");
}

#[test]
fn egress_is_healthy_only_while_every_host_says_so() {
    let mut observed = healthy();
    gateway(&mut observed, 0).egress = Some(EgressReport::healthy());
    observed.sites.push(observed.sites[0].clone());
    gateway(&mut observed, 1).egress = no_route();
    let reason = |observed: &Observed| super::super::status::egress_verdict(observed, Phase::Ready).reason;
    assert_eq!(reason(&observed), Reason::NoDefaultRoute);
    gateway(&mut observed, 1).ready = false;
    assert_eq!(reason(&observed), Reason::WaitingForNetwork);
    observed.hosts.clear();
    assert_eq!(reason(&observed), Reason::AgentSilent);
}

#[test]
fn a_cluster_that_wants_no_egress_or_is_at_rest_shows_no_fault() {
    let mut observed = healthy();
    gateway(&mut observed, 0).egress = no_route();
    for (phase, reason) in [(Phase::Hibernated, Reason::Hibernated), (Phase::Stopped, Reason::Stopped)] {
        assert_eq!(
            super::super::status::egress_verdict(&observed, phase),
            conditions::Verdict::unknown(reason, "no VM runs")
        );
    }
    set_spec(&mut observed, json!({"paused": true}));
    assert_says(&plan(&observed), "EgressHealthy", "Unknown Paused");
    set_spec(&mut observed, json!({"network": {"egress": "Deny"}}));
    assert_says(&plan(&observed), "EgressHealthy", "False EgressDenied");
}

/// The network of the site as the plan wants it.
fn wanted_network(observed: &Observed) -> SiteNetwork {
    let updated = plan(observed).actions.into_iter().find_map(|step| match step.action {
        Action::UpdateSite(site) => Some(site),
        _ => None,
    });
    updated.unwrap_or_else(|| observed.sites[0].clone()).spec.network.clone()
}

#[test]
fn mirrors_and_proxies_stay_open_on_bare_metal_also_while_paused_and_open_nothing_of_a_host_cluster() {
    let mut observed = healthy();
    let mirrors = json!([{"registry": "docker.io", "endpoints": ["https://mirror.test"]}]);
    let proxy = json!({"httpProxy": "http://a:secret@192.0.2.7:3128", "httpsProxy": "http://192.0.2.7:3128"});
    for paused in [false, true] {
        set_spec(&mut observed, json!({"paused": paused, "registries": {"mirrors": mirrors}, "proxy": proxy}));
        let expected = json!([{"host": "192.0.2.7", "port": 3128}, {"host": "mirror.test", "port": 443}]);
        assert_eq!(json!(wanted_network(&observed).servers), expected);
    }
    install_chart(&mut observed);
    assert_eq!(wanted_network(&observed).servers, []);
}

#[test]
fn host_services_hold_back_ready_until_the_gateway_has_them_and_an_old_gateway_is_named() {
    let mut observed = healthy();
    let proxy = json!({"httpProxy": "http://host.nestkube.internal:3128"});
    set_spec(&mut observed, json!({"network": {"hostServices": [{"port": 8080}]}, "proxy": proxy}));
    let network = wanted_network(&observed);
    assert_eq!(network.host_services, [3128, 8080]);
    assert_says(&plan(&observed), "InfrastructureReady", "False WaitingForNetwork");
    Arc::make_mut(&mut observed.sites[0]).spec.network = network;
    assert_says(&plan(&observed), "InfrastructureReady", "False GatewayOutdated");
    gateway(&mut observed, 0).host_services = vec![3128, 8080];
    assert_says(&plan(&observed), "InfrastructureReady", "True");

    set_spec(&mut observed, json!({"network": {"egress": "Deny"}, "proxy": proxy}));
    assert!(wanted_network(&observed).host_services.is_empty());
}

#[test]
fn host_services_open_nothing_on_a_host_cluster_and_say_so() {
    let mut observed = healthy();
    install_chart(&mut observed);
    set_spec(&mut observed, json!({"network": {"hostServices": [{"port": 8080}]}}));
    assert!(wanted_network(&observed).host_services.is_empty());
    assert_says(&plan(&observed), "Stalled", "True HostServicesUnavailable: network.hostServices is for bare metal");
}
