//! Compares what the generated rules do to a packet with a direct reading of random policies, which works on their
//! JSON and shares no code with the generator.

use fastrand::Rng;
use serde_json::{Value, from_value, json};

use super::*;

const NAMESPACES: [&str; 3] = ["a", "b", "c"];
const NODES: [&str; 2] = ["one", "two"];
const PROTOCOLS: [&str; 3] = ["TCP", "UDP", "SCTP"];
const OUTSIDE: [&str; 2] = ["192.0.2.7", "10.244.0.200"];

#[derive(Clone, Copy, Debug)]
struct Packet {
    from: Ipv4Addr,
    to: Ipv4Addr,
    protocol: &'static str,
    port: u64,
}

fn pick<T: Copy>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())]
}

fn up_to(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> Value) -> Value {
    Value::from_iter((0..rng.usize(..=most)).map(|_| make(rng)))
}

fn labels(rng: &mut Rng) -> Value {
    let keys = Vec::from_iter(["x", "y"].into_iter().filter(|_| rng.bool()));
    Value::from_iter(keys.into_iter().map(|key| (key, pick(rng, &["1", "2"]))))
}

fn selector(rng: &mut Rng) -> Value {
    let expression = |rng: &mut Rng| match (pick(rng, &["x", "y"]), rng.u8(..4)) {
        (key, 0) => json!({"key": key, "operator": "In", "values": [pick(rng, &["1", "2"]), "3"]}),
        (key, 1) => json!({"key": key, "operator": "NotIn", "values": [pick(rng, &["1", "2"])]}),
        (key, 2) => json!({"key": key, "operator": "Exists"}),
        (key, _) => json!({"key": key, "operator": "DoesNotExist"}),
    };
    match rng.u8(..3) {
        0 => json!({}),
        1 => json!({"matchLabels": labels(rng)}),
        _ => json!({"matchExpressions": up_to(rng, 2, expression)}),
    }
}

fn rule(rng: &mut Rng, peers_key: &str) -> Value {
    let block = |rng: &mut Rng| {
        let except = up_to(rng, 2, |rng| json!(pick(rng, &["10.244.0.2/31", "10.244.0.0/30", "10.244.1.4/32"])));
        json!({"cidr": pick(rng, &["0.0.0.0/0", "10.244.0.9/16", "192.0.2.0/24", "::/0"]), "except": except})
    };
    let peer = |rng: &mut Rng| match rng.u8(..4) {
        0 => json!({"podSelector": selector(rng)}),
        1 => json!({"namespaceSelector": selector(rng)}),
        2 => json!({"podSelector": selector(rng), "namespaceSelector": selector(rng)}),
        _ => json!({"ipBlock": block(rng)}),
    };
    let port = |rng: &mut Rng| match (pick(rng, &PROTOCOLS), rng.u8(..4)) {
        (protocol, 0) => json!({"protocol": protocol}),
        (protocol, 1) => json!({"protocol": protocol, "port": rng.u16(80..83)}),
        (protocol, 2) => json!({"protocol": protocol, "port": 81, "endPort": rng.u16(81..84)}),
        (protocol, _) => json!({"protocol": protocol, "port": pick(rng, &["web", "other"])}),
    };
    json!({peers_key: up_to(rng, 2, peer), "ports": up_to(rng, 2, port)})
}

fn policy(rng: &mut Rng) -> Value {
    let spec = json!({
        "podSelector": selector(rng),
        "policyTypes": pick(rng, &[&["Ingress"][..], &["Egress"], &["Ingress", "Egress"]]),
        "ingress": up_to(rng, 2, |rng| rule(rng, "from")), "egress": up_to(rng, 2, |rng| rule(rng, "to")),
    });
    json!({"metadata": {"namespace": pick(rng, &NAMESPACES)}, "spec": spec})
}

fn pod(rng: &mut Rng, number: usize) -> Value {
    let port = json!({"name": "web", "containerPort": rng.u16(80..83), "protocol": pick(rng, &PROTOCOLS)});
    json!({
        "metadata": {"namespace": pick(rng, &NAMESPACES), "uid": number.to_string(), "labels": labels(rng)},
        "spec": {"nodeName": NODES[number % 2], "containers": [{"ports": [port]}]},
        "status": {"podIP": format!("10.244.{}.{}", number % 2, 2 + number / 2)},
    })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_selected(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    let holds = |expression: &Value| {
        let value = &labels[expression["key"].as_str().unwrap()];
        match expression["operator"].as_str().unwrap() {
            "In" => items(&expression["values"]).contains(value),
            "NotIn" => !items(&expression["values"]).contains(value),
            operator => value.is_null() != (operator == "Exists"),
        }
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}

fn is_within(address: Ipv4Addr, range: &str) -> bool {
    range == address.to_string() || range.parse::<Ipv4Net>().is_ok_and(|range| range.contains(&address))
}

struct Objects {
    policies: Value,
    namespaces: Value,
    pods: Value,
}

impl Objects {
    fn pod_at(&self, address: Ipv4Addr) -> Option<&Value> {
        items(&self.pods).iter().find(|pod| pod["status"]["podIP"] == address.to_string())
    }

    fn has_peer(&self, peer: &Value, namespace: &Value, address: Ipv4Addr) -> bool {
        if let Some(range) = peer["ipBlock"]["cidr"].as_str() {
            let mut except = items(&peer["ipBlock"]["except"]).iter();
            return is_within(address, range) && !except.any(|range| is_within(address, range.as_str().unwrap()));
        }
        let Some(pod) = self.pod_at(address) else { return false };
        let its_name = &pod["metadata"]["namespace"];
        let its_namespace = items(&self.namespaces).iter().find(|it| it["metadata"]["name"] == *its_name).unwrap();
        is_selected(&peer["podSelector"], pod)
            && peer.get("namespaceSelector").map_or(its_name == namespace, |it| is_selected(it, its_namespace))
    }

    fn has_port(&self, port: &Value, packet: Packet) -> bool {
        let named = |name: &String| json!({"name": name, "containerPort": packet.port, "protocol": packet.protocol});
        port["protocol"] == packet.protocol
            && match &port["port"] {
                Value::Null => true,
                Value::String(name) => {
                    self.pod_at(packet.to).is_some_and(|pod| pod["spec"]["containers"][0]["ports"][0] == named(name))
                }
                first => (first.as_u64()..=port["endPort"].as_u64().or(first.as_u64())).contains(&Some(packet.port)),
            }
    }

    fn allow(&self, packet: Packet) -> bool {
        let sides = [("Egress", "to", packet.from, packet.to), ("Ingress", "from", packet.to, packet.from)];
        let side_allows = |(direction, peers, own, other): (&str, &str, Ipv4Addr, Ipv4Addr)| {
            let Some(pod) = self.pod_at(own) else { return true };
            let namespace = &pod["metadata"]["namespace"];
            let applies = |policy: &&Value| {
                policy["metadata"]["namespace"] == *namespace
                    && items(&policy["spec"]["policyTypes"]).contains(&json!(direction))
                    && is_selected(&policy["spec"]["podSelector"], pod)
            };
            let matches = |rule: &Value| {
                let (peers, ports) = (items(&rule[peers]), items(&rule["ports"]));
                (peers.is_empty() || peers.iter().any(|peer| self.has_peer(peer, namespace, other)))
                    && (ports.is_empty() || ports.iter().any(|port| self.has_port(port, packet)))
            };
            let policies = Vec::from_iter(items(&self.policies).iter().filter(applies));
            policies.is_empty()
                || policies.iter().flat_map(|it| items(&it["spec"][direction.to_lowercase()])).any(matches)
        };
        packet.from == packet.to || sides.into_iter().all(side_allows)
    }

    fn table(&self, node: &str, assigned: &[(&str, &str)]) -> Option<String> {
        let policies: Vec<NetworkPolicy> = from_value(self.policies.clone()).unwrap();
        let namespaces: Vec<Namespace> = from_value(self.namespaces.clone()).unwrap();
        let pods: Vec<Pod> = from_value(self.pods.clone()).unwrap();
        let assigned = assigned.iter().map(|(address, uid)| (address.parse().unwrap(), uid.to_string())).collect();
        Cluster::new(&policies, &namespaces, &pods, &assigned).table(node)
    }
}

/// Whether the first packet of a connection gets through a chain, as nftables would run it.
fn passes(table: &str, chain: &str, packet: Packet) -> bool {
    let body = table.split_once(&format!("chain {chain} {{\n")).unwrap().1;
    for line in body.lines().take_while(|line| *line != "  }") {
        let words = Vec::from_iter(line.split([' ', ',']).filter(|word| !word.is_empty()));
        let address = |field: &str| if field == "saddr" { packet.from } else { packet.to };
        let mut rest = &words[..];
        loop {
            let (is_match, after) = match rest {
                ["return"] => return true,
                ["drop"] => return false,
                ["type" | "ct", ..] | ["meta", "nfproto", "ipv6", ..] => break,
                ["ip", field, "vmap", "{", entries @ .., "}"] => {
                    let jump = entries.chunks(4).find(|entry| is_within(address(field), entry[0]));
                    if jump.is_some_and(|entry| !passes(table, entry[3], packet)) {
                        return false;
                    }
                    break;
                }
                ["ip", field, "{", after @ ..] => {
                    let end = after.iter().position(|word| *word == "}").unwrap();
                    (after[..end].iter().any(|member| is_within(address(field), member)), &after[end + 1..])
                }
                ["ip", field, "!=", range, after @ ..] => (!is_within(address(field), range), after),
                ["ip", field, range, after @ ..] => (is_within(address(field), range), after),
                ["meta", "l4proto", protocol, after @ ..] => (packet.protocol.eq_ignore_ascii_case(protocol), after),
                [protocol, "dport", ports, after @ ..] => {
                    let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
                    let is_in_range = (first.parse().unwrap()..=last.parse().unwrap()).contains(&packet.port);
                    (is_in_range && packet.protocol.eq_ignore_ascii_case(protocol), after)
                }
                _ => panic!("cannot run {line:?}"),
            };
            if !is_match {
                break;
            }
            rest = after;
        }
    }
    true
}

#[test]
fn the_rules_allow_exactly_what_random_policies_say() {
    let mut verdicts = [0; 2];
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let objects = Objects {
            policies: up_to(rng, 5, policy),
            namespaces: NAMESPACES.map(|name| json!({"metadata": {"name": name, "labels": labels(rng)}})).into(),
            pods: (0..6).map(|number| pod(rng, number)).collect(),
        };
        let tables = NODES.map(|node| objects.table(node, &[]));
        let of_pods = items(&objects.pods).iter().map(|pod| pod["status"]["podIP"].as_str().unwrap());
        let addresses = Vec::from_iter(of_pods.chain(OUTSIDE).map(|address| address.parse().unwrap()));
        for _ in 0..200 {
            let (from, to) = (pick(rng, &addresses), pick(rng, &addresses));
            let packet = Packet { from, to, protocol: pick(rng, &PROTOCOLS), port: rng.u64(79..85) };
            let is_passed = tables.iter().flatten().all(|table| passes(table, "forward", packet));
            assert_eq!(is_passed, objects.allow(packet), "seed {seed}: {packet:?}\n{}", objects.policies);
            verdicts[usize::from(is_passed)] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 5000), "{verdicts:?}");
}

#[test]
fn a_pod_is_isolated_by_the_address_that_its_node_gave_it_and_only_while_it_has_one() {
    let deny_all = json!({"metadata": {"namespace": "closed"}, "spec": {"policyTypes": ["Ingress"]}});
    let table_with = |spec: Value, status: Value, assigned: &[(&str, &str)]| {
        let pod = json!({"metadata": {"namespace": "closed", "uid": "it"}, "spec": spec, "status": status});
        Objects { policies: json!([deny_all]), namespaces: json!([]), pods: json!([pod]) }.table("one", assigned)
    };
    let (here, running) = (json!({"nodeName": "one"}), json!({"podIP": "10.244.0.2"}));
    assert!(table_with(here.clone(), json!({}), &[("10.244.0.9", "it")]).unwrap().contains("chain to-10.244.0.9"));
    assert!(table_with(here.clone(), running.clone(), &[]).unwrap().contains("chain to-10.244.0.2"));
    assert_eq!(table_with(here.clone(), running.clone(), &[("10.244.0.2", "a DNS probe")]), None);
    assert_eq!(table_with(here, json!({"podIP": "10.244.0.2", "phase": "Succeeded"}), &[]), None);
    assert_eq!(table_with(json!({"nodeName": "one", "hostNetwork": true}), running.clone(), &[]), None);
    assert_eq!(table_with(json!({"nodeName": "two"}), running, &[]), None);
}

#[test]
fn a_pod_that_claims_to_mirror_another_does_not_take_its_rules_away() {
    let policies = json!([{"metadata": {"namespace": "closed"}, "spec": {"policyTypes": ["Ingress"]}}]);
    let real = json!({"metadata": {"namespace": "closed", "uid": "it"}, "spec": {"nodeName": "one"}});
    let metadata = json!({"namespace": "open", "uid": "other", "annotations": {"kubernetes.io/config.mirror": "it"}});
    let forged = json!({"metadata": metadata, "spec": {"nodeName": "one"}});
    for pods in [json!([real, forged]), json!([forged, real])] {
        let objects = Objects { policies: policies.clone(), namespaces: json!([]), pods };
        assert!(objects.table("one", &[("10.244.0.9", "it")]).unwrap().contains("chain to-10.244.0.9"));
    }
}
