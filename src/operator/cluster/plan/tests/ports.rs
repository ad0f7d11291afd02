//! Published Services.

use super::*;
use crate::{
    api::ports::{BoundPort, MAX_PORTS, Protocol, ServiceStatus},
    nested::services::ServiceView,
    operator::{cluster::manifests, summaries::ServiceSummary},
};

fn add_service(observed: &mut Observed, name: &str, spec: Value, address: Option<&str>) {
    let status = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
    let service = json!({"metadata": {"name": name, "namespace": "default"}, "spec": spec, "status": status});
    observed.nested.services.extend(ServiceView::of(&from_value(service).unwrap()).map(Arc::new));
}

fn node_port(number: u16) -> Value {
    json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": number}]})
}

/// Stores the site that the plan wants, with the report of an agent that has bound each port as itself.
fn bind(observed: &mut Observed) {
    for step in plan(observed).actions {
        if let Action::UpdateSite(mut site) = step.action {
            let site = Arc::make_mut(&mut site);
            let bound = site.spec.ports.iter().map(|port| BoundPort {
                protocol: port.protocol,
                node_port: port.node_port,
                host_port: port.host_port,
                address: Some(([127, 0, 0, 1], port.host_port.unwrap_or(port.node_port)).into()),
                problem: None,
            });
            site.status.as_mut().unwrap().ports = bound.collect();
            observed.sites = vec![site.clone().into()];
        }
    }
}

fn listed(observed: &Observed) -> Vec<String> {
    let either = |it: ServiceStatus| it.url.xor(it.reason).unwrap();
    plan(observed).report.unwrap().0.services.into_iter().map(either).collect()
}

#[test]
fn every_port_has_a_url_or_a_reason_and_keeps_its_place_while_the_api_is_away() {
    let mut observed = healthy();
    let ports = json!([
        {"port": 443, "nodePort": 30001}, {"port": 53, "nodePort": 30001, "protocol": "UDP"},
        {"port": 1, "nodePort": 30002, "protocol": "SCTP"}, {"port": 2},
    ]);
    add_service(&mut observed, "a", json!({"type": "LoadBalancer", "ports": ports}), Some("192.0.2.1"));
    add_service(&mut observed, "inner", json!({"type": "ClusterIP", "ports": [{"port": 80}]}), None);
    assert_eq!(listed(&observed)[0], "it is being published");
    assert_says(&plan(&observed), "Ready", "True");
    bind(&mut observed);
    assert_eq!(
        listed(&observed)[..3],
        ["https://127.0.0.1:30001", "udp://127.0.0.1:30001", "only TCP and UDP are published"]
    );
    assert!(listed(&observed)[3].contains("allocateLoadBalancerNodePorts") && plan(&observed).actions.is_empty());

    store_status(&mut observed);
    let before = listed(&observed);
    observed.nested = View { api: ApiState::Failing("down".into()), ..View::default() };
    assert_eq!((listed(&observed), actions(&plan(&observed))), (before, vec![]));
    set_spec(&mut observed, json!({"powerState": "Hibernated"}));
    assert!(listed(&observed).iter().all(|text| !text.contains("://")));
}

#[test]
fn beyond_the_limit_a_new_service_waits_and_says_so() {
    let mut observed = healthy();
    (0..MAX_PORTS as u16)
        .for_each(|index| add_service(&mut observed, &format!("s{index}"), node_port(31000 + index), None));
    bind(&mut observed);
    add_service(&mut observed, "late", node_port(30000), None);
    assert_eq!(listed(&observed)[MAX_PORTS], "a cluster publishes at most 100 ports");
    assert!(plan(&observed).actions.is_empty());
    store_status(&mut observed);
    observed.nested = View { api: ApiState::Failing("down".into()), ..View::default() };
    assert_says(&plan(&observed), "PortsPublished", "False TooManyPorts: default/late");
}

#[test]
fn a_local_service_keeps_its_nodes_until_a_new_session_knows_them() {
    let (mut observed, mut spec) = (healthy(), node_port(30000));
    spec["externalTrafficPolicy"] = json!("Local");
    add_service(&mut observed, "a", spec, None);
    observed.nested.serving_nodes.insert(observed.nested.services[0].key.clone(), [NODES[2].into()].into());
    bind(&mut observed);
    assert_eq!(json!(observed.sites[0].spec.ports[0].slots), json!([2]));
    observed.nested.serving_nodes.clear();
    assert!(plan(&observed).actions.is_empty());
}

#[test]
fn each_balancer_ends_with_an_address_of_its_own_and_anothers_is_left_alone() {
    let plan = after(|observed| {
        let addresses = [("a", None), ("b", Some("10.213.0.3")), ("c", Some("10.213.0.3")), ("d", Some("192.0.2.1"))];
        addresses
            .into_iter()
            .for_each(|(name, address)| add_service(observed, name, json!({"type": "LoadBalancer"}), address));
        add_service(observed, "e", json!({"type": "LoadBalancer", "loadBalancerClass": "other"}), None);
    });
    let given = plan.actions.iter().map(|step| match &step.action {
        Action::GiveAddress(service, address) => format!("{} {address}", service.parts().1),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(given), ["a 10.213.0.4", "c 10.213.0.5"]);
    let nodes = Vec::from_iter(DEFAULT_RANGES.slots().map(|slot| DEFAULT_RANGES.node(slot)));
    assert_eq!(DEFAULT_RANGES.balancers().filter(|address| !nodes.contains(address)).count(), 254 - 2 - 100);
}

#[test]
fn on_a_host_cluster_a_port_is_one_of_the_service_and_adding_it_moves_no_endpoint() {
    let mut observed = healthy();
    install_chart(&mut observed);
    let fixed =
        json!([{"name": "a", "nodePort": 30001, "hostPort": 80}, {"name": "b", "nodePort": 30002, "hostPort": 6443}]);
    set_spec(&mut observed, json!({"network": {"ports": fixed}}));
    let store_service = |observed: &mut Observed, ports: &[_]| {
        observed.service =
            Some(ServiceSummary::of(&manifests::service(&observed.cluster, "nestkube-system", ports)).into());
    };
    store_service(&mut observed, &[]);
    add_service(&mut observed, "a", node_port(30001), None);
    bind(&mut observed);

    let first = plan(&observed);
    assert!(first.report.unwrap().0.endpoint.unwrap().ends_with(".svc:6443"));
    let written = first
        .actions
        .into_iter()
        .find_map(|it| if let Action::WriteService { ports, .. } = it.action { Some(ports) } else { None });
    store_service(&mut observed, &written.unwrap());
    assert_eq!(observed.service.as_ref().unwrap().published, [((Protocol::Tcp, 30001), (80, None))].into());
    assert!(
        listed(&observed)[0].ends_with(".nestkube-system.svc:80")
            && !actions(&plan(&observed)).contains(&"WriteService".into())
    );
    assert_says(&plan(&observed), "PortsPublished", "False PortTaken: the port b");
}

/// Stores the Services that the plan wants, with a node port for each port of the exposed one.
fn store_services(observed: &mut Observed) {
    for step in plan(observed).actions {
        match step.action {
            Action::WriteService { ports } => {
                let mut service = manifests::service(&observed.cluster, "system", &ports);
                for port in service.spec.iter_mut().flat_map(|spec| spec.ports.iter_mut().flatten()) {
                    port.node_port = Some(32000);
                }
                let summary = ServiceSummary { balancer: Some("lb.test".into()), ..ServiceSummary::of(&service) };
                observed.service = Some(summary.into());
            }
            Action::WritePrivateService { ports } => {
                let service = manifests::private_service(&observed.cluster, "system", &ports);
                observed.private_service = Some(ServiceSummary::of(&service).into());
            }
            Action::DeletePrivateService => observed.private_service = None,
            _ => {}
        }
    }
}

fn private_ports(observed: &Observed) -> Vec<u16> {
    observed.sites[0].spec.ports.iter().filter(|port| port.private).map(|port| port.node_port).collect()
}

#[test]
fn expose_covers_only_listed_ports_and_the_rest_is_for_the_namespaces_pods() {
    let mut observed = healthy();
    install_chart(&mut observed);
    observed.pod_addresses = [[10, 0, 0, 7].into()].into();
    add_service(&mut observed, "listed", node_port(30001), None);
    add_service(&mut observed, "other", node_port(30002), None);
    let network = json!({"ports": [{"name": "a", "nodePort": 30001, "hostPort": 80}]});
    let mut spec = json!({"expose": {"type": "LoadBalancer"}, "network": network, "registries": {"local": {}}});
    let settle = |observed: &mut Observed, spec: &Value| {
        set_spec(observed, spec.clone());
        bind(observed);
        store_services(observed);
        assert!(!actions(&plan(observed)).iter().any(|action| action.ends_with("Service")));
        plan(observed).report.unwrap().0.services
    };
    let ports_of = |service: &Option<Arc<ServiceSummary>>| {
        Vec::from_iter(service.iter().flat_map(|service| service.published.keys()).map(|(_, port)| *port))
    };

    let services = settle(&mut observed, &spec);
    assert_eq!(private_ports(&observed), [10241, 30002]);
    assert_eq!(json!(observed.sites[0].spec.client_addresses), json!(["10.0.0.7"]));
    assert_eq!((ports_of(&observed.service), ports_of(&observed.private_service)), (vec![30001], vec![10241, 30002]));
    assert_eq!(services[0].external_url.as_deref(), Some("http://lb.test:80"));
    assert!(services[1].external_url.is_none() && services[1].url.as_ref().unwrap().starts_with("http://lp-demo-"));

    spec["registries"]["local"]["public"] = json!(true);
    settle(&mut observed, &spec);
    assert_eq!((private_ports(&observed), ports_of(&observed.service)), (vec![30002], vec![10241, 30001]));

    spec["expose"] = Value::Null;
    let services = settle(&mut observed, &spec);
    assert!(observed.private_service.is_none() && services[1].url.as_ref().unwrap().starts_with("http://lc-demo-"));
    assert_eq!(private_ports(&observed), [30002]);

    // The address of a Pod that has gone may go to another namespace, whatever the cluster's owner does.
    observed.pod_addresses.clear();
    spec["paused"] = json!(true);
    set_spec(&mut observed, spec);
    bind(&mut observed);
    assert!(observed.sites[0].spec.client_addresses.is_empty());
}

#[test]
fn on_bare_metal_only_the_registry_is_private_unless_it_is_made_public() {
    let mut observed = healthy();
    add_service(&mut observed, "a", node_port(30001), None);
    for (registry, private) in [(json!({"hostPort": 5001}), vec![10241]), (json!({"public": true}), vec![])] {
        set_spec(&mut observed, json!({"registries": {"local": registry}}));
        bind(&mut observed);
        assert_eq!((observed.sites[0].spec.ports.len(), private_ports(&observed)), (2, private));
    }
}

#[test]
fn a_load_balancer_gets_the_address_that_it_asks_for_or_none_and_no_address_if_nestkube_is_not_to_serve_it() {
    let mut observed = healthy();
    for (name, requested) in [("any", None), ("first", Some("10.213.0.3")), ("rival", Some("10.213.0.3"))] {
        let spec = json!({"type": "LoadBalancer", "loadBalancerIP": requested, "ports": []});
        add_service(&mut observed, name, spec, None);
    }
    add_service(
        &mut observed,
        "web",
        json!({"type": "NodePort", "sessionAffinity": "ClientIP", "ports": [{"port": 80, "nodePort": 30000}]}),
        None,
    );
    bind(&mut observed);
    assert!(observed.sites[0].spec.ports[0].sticky);
    let given = |observed: &Observed| {
        let address = |step: PlannedAction| match step.action {
            Action::GiveAddress(service, address) => format!("{} {address}", service.name()),
            other => panic!("{other:?}"),
        };
        Vec::from_iter(plan(observed).actions.into_iter().map(address))
    };
    assert_eq!(given(&observed), ["any 10.213.0.4", "first 10.213.0.3"]);
    assert_says(&plan(&observed), "PortsPublished", "False PortTaken: default/rival: it cannot get its loadBalancerIP");

    let status = Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap();
    status.resolved.as_mut().unwrap().load_balancer = crate::api::cluster::LoadBalancer::None;
    assert_eq!(given(&observed), [""; 0]);
    assert_says(&plan(&observed), "PortsPublished", "True");
}
