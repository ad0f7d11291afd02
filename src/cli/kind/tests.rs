use serde_json::{Value, json};

use super::translate;
use crate::cli::manifests::{Content, parse};

const HEAD: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";

fn specs_of_file(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let Content::Kind(_, config) = parse("", bytes)? else { panic!("it was not taken for a kind config") };
    Ok(translate(&config, None)?.objects.into_iter().map(|object| object.data["spec"].clone()).collect())
}

fn specs(body: &str) -> Vec<Value> {
    specs_of_file(format!("{HEAD}{body}").as_bytes()).unwrap()
}

/// The names of the fields that are refused.
fn refused(body: &str) -> Vec<String> {
    let error = specs_of_file(format!("{HEAD}{body}").as_bytes()).unwrap_err();
    error.lines().skip(1).map(|line| line.trim().split(": ").next().unwrap().to_owned()).collect()
}

#[test]
fn the_smallest_config_is_one_node_called_kind() {
    let config = json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4"});
    let name = |given| translate(&config, given).unwrap().objects[0].metadata.name.clone().unwrap();
    assert_eq!([name(None), name(Some("other"))], ["kind", "other"]);
    assert_eq!(specs(""), [json!({})]);
}

#[test]
fn roles_and_the_image_give_the_nodes_and_the_version() {
    let node = |role| format!("- {{role: {role}, image: 'kindest/node:v1.33.4@sha256:0123'}}\n");
    let nodes = ["worker", "control-plane", "control-plane", "control-plane", "worker"].map(node).concat();
    let expected = json!({"kubernetesVersion": "v1.33.4", "controlPlane": {"replicas": 3}, "workers": {"replicas": 2}});
    assert_eq!(specs(&format!("nodes:\n{nodes}")), [expected]);
}

#[test]
fn workers_that_differ_get_pools_of_their_own() {
    let config = "name: shop
nodes:
- role: control-plane
- {role: worker, labels: {tier: web, gpu: yes, rack: 7, spare: }}
- role: worker
  kubeadmConfigPatches:
  - |
    kind: JoinConfiguration
    nodeRegistration:
      kubeletExtraArgs: {node-labels: 'tier=db, zone=a', register-with-taints: 'db=only:NoSchedule'}
- {role: worker, labels: {tier: web, gpu: yes, rack: 7, spare: }}";
    let web = json!({"replicas": 2, "labels": {"tier": "web", "gpu": "yes", "rack": "7", "spare": ""}});
    let taints = json!([{"key": "db", "value": "only", "effect": "NoSchedule"}]);
    let db = json!({"clusterName": "shop", "replicas": 1, "labels": {"tier": "db", "zone": "a"}, "taints": taints});
    assert_eq!(specs(config), [json!({"workers": web}), db]);
}

const INGRESS: &str = r#"nodes:
- role: control-plane   # café
  kubeadmConfigPatches:
  - |
    kind: InitConfiguration
    nodeRegistration:
      taints: []
      kubeletExtraArgs:
        node-labels: "ingress-ready=true"
        max-pods: 200
  extraPortMappings:
  - {containerPort: 80, hostPort: 8080, protocol: TCP}
  - {containerPort: 30053, hostPort: 5353, protocol: udp, listenAddress: "127.0.0.1"}
  - containerPort: 30080
"#;

#[test]
fn an_ingress_node_keeps_its_label_and_its_ports() {
    let expected = json!({
        "controlPlane": {"labels": {"ingress-ready": "true"}, "schedulable": "Always"},
        "kubeadm": {"extraArgs": {"kubelet": {"max-pods": "200"}}},
        "network": {"ports": [
            {"name": "tcp-8080", "hostPort": 8080, "nodePort": 80, "protocol": "TCP"},
            {"name": "udp-5353", "hostPort": 5353, "nodePort": 30053, "protocol": "UDP"},
        ]},
    });
    assert_eq!(specs(INGRESS), [expected]);
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let text = format!("{HEAD}{INGRESS}");
    let as_json = serde_json::to_string_pretty(&serde_saphyr::from_str::<Value>(&text).unwrap()).unwrap();
    let forms: [Vec<u8>; 7] = [
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.chars().map(|c| c as u8).collect(),
        format!("# A comment.\n---\n{text}\n---\n").into(),
        text.trim_end().into(),
        as_json.into(),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert_eq!(specs_of_file(form), Ok(specs(INGRESS)), "form {index}");
    }
}

#[test]
fn networking_gates_and_apis_carry_over() {
    let config =
        "networking: {ipFamily: ipv4, podSubnet: 10.10.0.0/16, serviceSubnet: 10.11.0.0/16, disableDefaultCNI: true, \
                  kubeProxyMode: none, apiServerAddress: 127.0.0.1}
featureGates: {ImageVolume: true, SidecarContainers: false}
runtimeConfig: {api/alpha: 'false', resource.k8s.io/v1beta1: true}";
    let expected = json!({
        "network": {"podCIDR": "10.10.0.0/16", "serviceCIDR": "10.11.0.0/16", "cni": "None", "kubeProxy": "None"},
        "kubeadm": {
            "featureGates": {"ImageVolume": true, "SidecarContainers": false},
            "extraArgs": {"apiServer": {"runtime-config": "api/alpha=false,resource.k8s.io/v1beta1=true"}},
        },
    });
    assert_eq!(specs(config), [expected]);
}

#[test]
fn a_folder_is_mounted_and_an_audit_policy_is_copied() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap();
    std::fs::write(path.join("audit.yaml"), "rules: []").unwrap();
    let set_mode = |mode| crate::host::files::set_mode(&path.join("audit.yaml"), mode).unwrap();
    let config = format!(
        "nodes:
- extraMounts:
  - &source {{hostPath: {0}, containerPath: /src/, propagation: None}}
  - {{hostPath: {0}/audit.yaml, containerPath: /etc/audit/policy.yaml, readOnly: true}}
  kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs: [{{name: audit-policy-file, value: /etc/audit/policy.yaml}}]
      extraVolumes: [{{name: logs, hostPath: /var/log/audit, mountPath: /logs, pathType: DirectoryOrCreate}}]
- {{role: worker, extraMounts: [*source]}}",
        path.display()
    );
    set_mode(0o644);
    let spec = &specs(&config)[0];
    assert_eq!(spec["mounts"], json!([{"hostPath": path, "nodePath": "/src", "readOnly": false}]));
    assert_eq!(
        spec["files"],
        json!([{"path": "/etc/audit/policy.yaml", "content": "rules: []", "permissions": "0644"}])
    );
    assert_eq!(spec["kubeadm"]["extraArgs"], json!({"apiServer": {"audit-policy-file": "/etc/audit/policy.yaml"}}));
    let patch: Value = serde_json::from_str(spec["kubeadm"]["patches"][0]["patch"].as_str().unwrap()).unwrap();
    assert_eq!(patch["spec"]["volumes"][0]["hostPath"], json!({"path": "/var/log/audit", "type": "DirectoryOrCreate"}));
    assert_eq!(patch["spec"]["containers"][0]["volumeMounts"][0]["mountPath"], "/logs");
    set_mode(0o600);
    assert_eq!(refused(&config), ["nodes[0].extraMounts[1].hostPath"]);
}

#[test]
fn patches_of_the_whole_cluster_carry_over() {
    let config = "kubeadmConfigPatches:
- |
  apiVersion: kubelet.config.k8s.io/v1beta1
  kind: KubeletConfiguration
  evictionHard: {nodefs.available: '0%'}
- |
  kind: ClusterConfiguration
  networking: {dnsDomain: shop.test}
  etcd: {local: {extraArgs: {quota-backend-bytes: '4000000000'}}}
kubeadmConfigPatchesJSON6902:
- group: kubeadm.k8s.io
  version: v1beta3
  kind: ClusterConfiguration
  patch: |
    - {op: add, path: /apiServer/certSANs/-, value: My-Laptop}
nodes: [{role: control-plane}, {role: worker}]";
    let patch = r#"{"evictionHard":{"nodefs.available":"0%"}}"#;
    let expected = json!({
        "certSANs": ["my-laptop"], "dns": {"domain": "shop.test"}, "workers": {"replicas": 1},
        "kubeadm": {
            "extraArgs": {"etcd": {"quota-backend-bytes": "4000000000"}},
            "patches": [{"target": "kubeletconfiguration", "type": "merge", "patch": patch}],
        },
    });
    assert_eq!(specs(config), [expected]);
}

#[test]
fn a_mirror_carries_over_unless_it_is_on_dockers_network() {
    let config = r#"containerdConfigPatches:
- |-
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "/etc/containerd/certs.d"
  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]
    endpoint = ["https://mirror.example.com"]"#;
    let mirrors = json!([{"registry": "docker.io", "endpoints": ["https://mirror.example.com"]}]);
    assert_eq!(specs(config), [json!({"registries": {"mirrors": mirrors}})]);
    assert!(refused(&config.replace("mirror.example.com", "kind-registry:5000"))[0].ends_with("endpoint[0]"));
}

#[test]
fn every_field_without_an_equivalent_is_refused_by_name() {
    for (config, fields) in [
        ("networking: {ipFamily: dual, apiServerPort: 6443}", &["networking.apiServerPort", "networking.ipFamily"][..]),
        ("networking: {dnsSearch: [], kubeProxyMode: ipvs}", &["networking.dnsSearch", "networking.kubeProxyMode"]),
        ("name: My.Cluster\nnodez: []", &["name", "nodez"]),
        ("nodes: [{}, {}]", &["nodes"]),
        ("nodes: [{role: worker}]", &["nodes"]),
        ("nodes: 3", &["nodes"]),
        (
            "nodes: [{extraMounts: [{hostPath: /, containerPath: /usr/lib}]}]",
            &["nodes[0].extraMounts[0].containerPath"],
        ),
        (
            "kubeadmConfigPatches: ['{apiVersion: kubeadm.k8s.io/v1beta2, kind: InitConfiguration}']",
            &["kubeadmConfigPatches[0].apiVersion"],
        ),
        (
            "nodes: [{role: master, gpus: true, image: own/node:1}]",
            &["nodes[0].gpus", "nodes[0].image", "nodes[0].role"],
        ),
        ("nodes: [{image: 'kindest/node:v1.27.3', labels: {v: 1.10}}]", &["nodes[0].image", "nodes[0].labels.v"]),
        ("nodes: [{labels: {a: b}}, {}, {}]", &["nodes[1]", "nodes[2]"]),
        (
            "nodes: [{extraPortMappings: [{containerPort: 80, hostPort: 80, listenAddress: 0.0.0.0}, {containerPort: 80, hostPort: 81}]}]",
            &["nodes[0].extraPortMappings[0].listenAddress", "nodes[0].extraPortMappings[1]"],
        ),
        (
            "nodes: [{extraMounts: [{hostPath: /dev/null, containerPath: /a, propagation: Bidirectional}]}]",
            &["nodes[0].extraMounts[0].hostPath", "nodes[0].extraMounts[0].propagation"],
        ),
        (
            "kubeadmConfigPatches: ['{kind: ClusterConfiguration, imageRepository: a}', '[']",
            &["kubeadmConfigPatches[0].imageRepository", "kubeadmConfigPatches[1]"],
        ),
        ("nodes: [{kubeadmConfigPatches: ['kind: JoinConfiguration']}]", &["nodes[0].kubeadmConfigPatches[0]"]),
        (
            "nodes: [{kubeadmConfigPatches: ['{kind: InitConfiguration, nodeRegistration: {kubeletExtraArgs: {v: 4}}}']}, {role: worker}]",
            &["nodes[1]"],
        ),
        (
            "kubeadmConfigPatchesJSON6902: [{kind: ClusterConfiguration, patch: '[{op: remove, path: /a}]'}]",
            &["kubeadmConfigPatchesJSON6902[0].patch[0]"],
        ),
        ("containerdConfigPatches: ['[debug]\n\n level = \"debug\"']", &["containerdConfigPatches[0].debug.level"]),
    ] {
        let mut names = refused(config);
        names.sort();
        assert_eq!(names, fields, "{config}");
    }
}
