//! The files and the script of each kind of task. Scripts are constants: all that varies is in the files.

use super::{
    ClusterSettings, Contents, NodeSettings, Result, config, emulation, node_setup, overrides,
    pki::{self, ClusterKeys, Identity},
    token::Token,
};
use crate::api::{
    addressing::{STORAGE_HOST, Slot},
    cluster::Cni,
    names::VOLUMES_USER,
    node_vm::{Task, TaskKind},
};

const KUBEADM_CONFIG: &str = "etc/nestkube/kubeadm.yaml";

/// The scripts of this folder, one after the other.
macro_rules! scripts {
    ($($name:literal),+) => { concat!($(include_str!(concat!("scripts/", $name, ".sh"))),+) };
}

pub struct Payload {
    pub script: &'static str,
    /// A tar archive, to unpack at the guest's root.
    pub files: Vec<u8>,
}

type Files = Vec<(String, String)>;

/// The CNI config is on the node before the kubelet first starts, so no pod can get a stray address.
fn network(cluster: &ClusterSettings, node: &NodeSettings) -> Files {
    let (ranges, routes) = (&cluster.resolved.ranges, "etc/nestkube/routes".into());
    match cluster.resolved.cni {
        Cni::Builtin => vec![
            ("etc/cni/net.d/10-nestkube.conflist".into(), config::cni(ranges, node.slot)),
            (routes, config::routes(ranges, node.slot)),
        ],
        Cni::None => vec![(routes, String::new())],
    }
}

fn of_any_node(cluster: &ClusterSettings, node: &NodeSettings) -> Files {
    let mut files = network(cluster, node);
    files
        .push(("etc/nestkube/hosts".into(), format!("{} {STORAGE_HOST}\n", cluster.resolved.ranges.node(Slot::FIRST))));
    files.extend((!node.mounts.is_empty()).then(|| ("etc/nestkube/fstab".into(), config::fstab(&node.mounts))));
    files.extend(cluster.resolved.kubeadm.iter().flat_map(overrides::patches));
    files.extend(cluster.registry_config.files());
    if cluster.accelerator.tuning().is_slow {
        files.extend([emulation::kernel_scheduler(), config::kubelet_defaults_patch()]);
    }
    files
}

fn of_control_plane(cluster: &ClusterSettings, node: &NodeSettings, keys: &ClusterKeys) -> Files {
    let mut files = of_any_node(cluster, node);
    files.push((KUBEADM_CONFIG.into(), config::init(cluster, node)));
    files.extend(keys.files());
    if cluster.accelerator.tuning().is_slow {
        files.extend(emulation::patches());
    }
    files
}

fn client(keys: &ClusterKeys, user: &str, group: Option<&str>) -> Result<String> {
    let Identity { certificate, key } = keys.authority().issue_client(user, group)?;
    Ok(certificate + &key)
}

fn of_storage_server(cluster: &ClusterSettings, keys: &ClusterKeys) -> Result<Files> {
    let nodes = cluster.resolved.ranges.nodes;
    let export = format!("/srv/nestkube {nodes}(rw,sync,fsid=0,crossmnt,no_root_squash,no_subtree_check)\n");
    Ok(vec![("etc/nestkube/volumes.pem".into(), client(keys, VOLUMES_USER, None)?), ("etc/exports".into(), export)])
}

/// The node's own address, and then those of its peers in the task.
fn members(cluster: &ClusterSettings, node: &NodeSettings) -> Files {
    let addresses =
        [&node.slot].into_iter().chain(&node.peers).map(|slot| cluster.resolved.ranges.node(*slot).to_string());
    vec![("etc/nestkube/members".into(), Vec::from_iter(addresses).join(" ") + "\n")]
}

fn renewed(node: &NodeSettings, keys: &ClusterKeys) -> Result<Files> {
    let kubelet = client(keys, &format!("system:node:{}", node.name), Some("system:nodes"))?;
    let mut files = vec![("run/nestkube/renewed/kubelet.pem".into(), kubelet)];
    if node.serves_storage {
        files.push(("run/nestkube/renewed/volumes.pem".into(), client(keys, VOLUMES_USER, None)?));
    }
    Ok(files)
}

fn serving_certificate(cluster: &ClusterSettings, node: &NodeSettings, keys: &ClusterKeys) -> Result<Files> {
    let names = config::api_server_names(cluster, node);
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let Identity { certificate, key } = keys.authority().issue_api_server(&names, pki::LEAF_DAYS)?;
    Ok(vec![
        ("run/nestkube/serving/apiserver.crt".into(), certificate),
        ("run/nestkube/serving/apiserver.key".into(), key),
    ])
}

fn kubelet_certificate(cluster: &ClusterSettings, node: &NodeSettings, keys: &ClusterKeys) -> Result<Files> {
    let address = cluster.resolved.ranges.node(node.slot).to_string();
    let Identity { certificate, key } = keys.authority().issue_kubelet(&node.name, &address)?;
    Ok(vec![("run/nestkube/kubelet/kubelet.crt".into(), certificate), ("run/nestkube/kubelet/kubelet.key".into(), key)])
}

/// `contents` are needed only by a task that provisions.
pub fn render(
    task: &Task,
    cluster: &ClusterSettings,
    node: &NodeSettings,
    keys: &ClusterKeys,
    contents: &Contents,
) -> Result<Payload> {
    let (script, mut files) = match task.kind {
        TaskKind::Init => (
            scripts!(
                "prepare",
                "kubelet-certificate",
                "data-disk",
                "node-setup",
                "configure",
                "api-server",
                "kubelet",
                "init"
            ),
            [of_control_plane(cluster, node, keys), of_storage_server(cluster, keys)?].concat(),
        ),
        TaskKind::JoinControlPlane => (
            scripts!(
                "prepare",
                "kubelet-certificate",
                "data-disk",
                "node-setup",
                "configure",
                "api-server",
                "join-control-plane"
            ),
            [of_control_plane(cluster, node, keys), members(cluster, node)].concat(),
        ),
        TaskKind::Join => {
            let authority = keys.authority();
            let token = Token::for_task(&authority, &task.id);
            let mut files = of_any_node(cluster, node);
            files.push((KUBEADM_CONFIG.into(), config::join(cluster, node)));
            files.push(config::discovery(&cluster.resolved.ranges, &authority.0.certificate, &token));
            (scripts!("prepare", "kubelet-certificate", "node-setup", "configure", "join"), files)
        }
        TaskKind::RepairNetwork => (scripts!("repair-network"), network(cluster, node)),
        TaskKind::Configure => (scripts!("configure"), cluster.registry_config.files().collect()),
        TaskKind::ElectLeaders => {
            (scripts!("elect-leaders"), vec![(KUBEADM_CONFIG.into(), config::init(cluster, node))])
        }
        TaskKind::RemoveMember => (scripts!("remove-member"), members(cluster, node)),
        TaskKind::ExportStorage => (scripts!("export-storage"), of_storage_server(cluster, keys)?),
        TaskKind::FetchStorage => (scripts!("fetch-storage"), members(cluster, node)),
        TaskKind::ServeStorage => (
            scripts!("serve-storage", "configure"),
            [of_storage_server(cluster, keys)?, cluster.registry_config.files().collect()].concat(),
        ),
        TaskKind::RenewCertificates if task.sets_cert_sans => {
            (scripts!("set-cert-sans"), serving_certificate(cluster, node, keys)?)
        }
        // kubeadm takes the names of each new certificate from the old one.
        TaskKind::RenewCertificates => (
            scripts!("kubelet-certificate", "api-server", "kubelet", "renew-certificates"),
            [renewed(node, keys)?, kubelet_certificate(cluster, node, keys)?].concat(),
        ),
    };
    let mut of_user = Vec::new();
    if task.kind.provisions() {
        files.extend(kubelet_certificate(cluster, node, keys)?);
        // A user's own settings may be about this very certificate, or about who can read it.
        if task.kind != TaskKind::Join && cluster.accelerator.tuning().is_slow && cluster.resolved.kubeadm.is_none() {
            files.extend(emulation::controllers_certificate()?);
        }
        of_user = node_setup::staged(&node.setup, contents);
    }
    let all = Vec::from_iter(files.into_iter().map(|(path, text)| (path, text.into_bytes())).chain(of_user));
    Ok(Payload { script, files: archive(&all)? })
}

pub fn archive(files: &[(String, impl AsRef<[u8]>)]) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.as_ref().len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path, content.as_ref())?;
    }
    archive.into_inner()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use k8s_openapi::api::core::v1::Taint;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{cluster::LocalClusterSpec, image::NodeImageInfo, machine::Accelerator};

    fn files(
        kind: TaskKind,
        id: &str,
        accelerator: Accelerator,
        text: &str,
        keys: &ClusterKeys,
    ) -> BTreeMap<String, String> {
        files_of(json!({"dns": {"domain": text}}), kind, id, accelerator, text, keys)
    }

    fn files_of(
        spec: Value,
        kind: TaskKind,
        id: &str,
        accelerator: Accelerator,
        text: &str,
        keys: &ClusterKeys,
    ) -> BTreeMap<String, String> {
        let cluster = ClusterSettings {
            name: text.into(),
            resolved: serde_json::from_value::<LocalClusterSpec>(spec).unwrap().resolve(),
            registry_config: Default::default(),
            image: NodeImageInfo::example(),
            accelerator,
        };
        let taints = vec![Taint { key: text.into(), effect: "NoSchedule".into(), ..Taint::default() }];
        let node = NodeSettings {
            name: "worker-1".into(),
            slot: Slot(1),
            taints,
            mounts: Vec::new(),
            setup: cluster.resolved.setup.clone(),
            peers: Vec::new(),
            serves_storage: false,
            cert_sans: vec!["*.example.com".into(), "2001:db8::7".into()],
        };
        let task = Task {
            id: id.into(),
            kind,
            secret_name: String::new(),
            attempt: 1,
            created_at: None,
            peer: None,
            previous_failure: None,
            settings: None,
            cert_sans: Vec::new(),
            sets_cert_sans: false,
        };
        let payload =
            render(&task, &cluster, &node, keys, &[("/secret".into(), "from a Secret".into())].into()).unwrap();
        assert!(!payload.script.contains("ignore-preflight") && !payload.script.contains(text));
        let mut archive = tar::Archive::new(payload.files.as_slice());
        let entries = archive.entries().unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.path().unwrap().display().to_string(), std::io::read_to_string(entry).unwrap()))
            .collect()
    }

    fn documents(files: &BTreeMap<String, String>) -> Vec<Value> {
        serde_saphyr::from_multiple(&files[KUBEADM_CONFIG]).unwrap()
    }

    #[test]
    fn a_join_pins_the_ca_has_its_own_token_and_carries_only_its_kubelets_key() {
        let keys = ClusterKeys::create().unwrap();
        let [first, second] = ["a", "b"].map(|id| files(TaskKind::Join, id, Accelerator::Kvm, "demo", &keys));
        let with_keys = first.iter().filter(|(_, content)| content.contains("PRIVATE KEY")).map(|(path, _)| path);
        assert_eq!(Vec::from_iter(with_keys), ["run/nestkube/kubelet/kubelet.key"]);
        assert!(first.values().all(|content| !content.contains("insecure-skip")));
        assert!(first["etc/cni/net.d/10-nestkube.conflist"].contains("10.244.1.0/24"));
        let [first, second] = [first, second].map(|files| {
            let path = documents(&files)[0]["discovery"]["file"]["kubeConfigPath"].take();
            serde_json::from_str::<Value>(&files[&path.as_str().unwrap()[1..]]).unwrap()
        });
        let ca = k8s_openapi::ByteString(keys.authority().0.certificate.into());
        assert_eq!(first["clusters"][0]["cluster"]["certificate-authority-data"], json!(ca));
        assert_ne!(first["users"][0]["user"]["token"], second["users"][0]["user"]["token"]);
    }

    #[test]
    fn kubeadm_gets_the_api_servers_names_on_every_control_plane_node_whatever_else_is_set() {
        let (keys, spec) =
            (ClusterKeys::create().unwrap(), json!({"kubeadm": {"extraArgs": {"apiServer": {"v": "2"}}}}));
        for kind in [TaskKind::Init, TaskKind::JoinControlPlane] {
            let files = files_of(spec.clone(), kind, "a", Accelerator::Emulated, "demo", &keys);
            assert_eq!(documents(&files)[1]["apiServer"]["certSANs"], json!(["*.example.com", "2001:db8::7"]));
        }
    }

    #[test]
    fn text_from_a_resource_stays_inside_its_string() {
        let text = "x\"\n---\nkind: Evil\n$(reboot)";
        let documents =
            documents(&files(TaskKind::Init, "a", Accelerator::Emulated, text, &ClusterKeys::create().unwrap()));
        assert_eq!(documents.len(), 4);
        assert_eq!(documents[0]["nodeRegistration"]["taints"][0]["key"], text);
        assert_eq!(documents[1]["networking"]["dnsDomain"], text);
    }

    #[test]
    fn a_users_settings_reach_every_component_and_win_and_another_cni_finds_no_config() {
        let kubeadm = json!({
            "featureGates": {"A": true, "NodeLocalCRISocket": false},
            "extraArgs": {"scheduler": {"leader-elect-retry-period": "5s", "feature-gates": "B=false"}},
            "patches": [{"target": "kube-apiserver", "type": "json", "patch": "[]"}],
        });
        let spec = json!({"kubeadm": kubeadm, "network": {"cni": "None", "kubeProxy": "None"}});
        let files = files_of(spec, TaskKind::Init, "a", Accelerator::Emulated, "demo", &ClusterKeys::create().unwrap());
        let [_, shared, kubelet, proxy] = &documents(&files)[..] else { panic!() };
        let flags = config::pairs(&[
            ("leader-elect-lease-duration", "80s"),
            ("leader-elect-renew-deadline", "70s"),
            ("feature-gates", "A=true,B=false"),
            ("leader-elect-retry-period", "5s"),
        ]);
        assert_eq!(shared["scheduler"]["extraArgs"], json!(flags));
        let gates = json!({"name": "feature-gates", "value": "SizeBasedListCostEstimate=false,DetectCacheInconsistency=false,A=true"});
        assert!(shared["apiServer"]["extraArgs"].as_array().unwrap().contains(&gates));
        assert_eq!(shared["featureGates"], json!({"NodeLocalCRISocket": false}));
        assert_eq!([&kubelet["featureGates"], &proxy["featureGates"]], [&json!({"A": true}); 2]);
        assert_eq!(files["etc/nestkube/patches/kube-apiserver00+json.yaml"], "[]");
        assert!(shared["proxy"]["disabled"] == true && files["etc/nestkube/routes"].is_empty());
        assert!(!files.keys().any(|path| path.contains("cni")));
    }

    #[test]
    fn a_users_files_are_staged_with_their_modes_and_mounted_into_the_control_plane() {
        let from_secret = json!({"path": "/secret", "contentFrom": {"secret": {"name": "a", "key": "b"}}});
        let spec = json!({
            "files": [{"path": "/etc/it's $(here)", "content": "text", "owner": "a:b"}, from_secret],
            "sysctls": {"vm.swappiness": 1, "net.ipv4.ip_local_port_range": "2000 3000"},
            "preKubeadmCommands": ["one\r\ntwo"],
            "kubeadm": {"extraArgs": {"apiServer": {"audit-log-path": "/var/log/audit/api.log"}}},
        });
        let files = files_of(spec, TaskKind::Init, "a", Accelerator::Kvm, "demo", &ClusterKeys::create().unwrap());
        let staged = |name: &str| files[&format!("run/nestkube/node-setup/{name}")].replace('\0', "|");
        assert_eq!(staged("files.list"), "0|/etc/it's $(here)|0644|a:b|1|/secret|0600|root|");
        assert_eq!(["files/0", "files/1", "commands/00"].map(staged), ["text", "from a Secret", "one\ntwo"]);
        assert_eq!(staged("sysctls"), "net.ipv4.ip_local_port_range = 2000 3000\nvm.swappiness = 1\n");
        let mounts = |component: &str| {
            let volumes = documents(&files)[1][component]["extraVolumes"].take();
            Value::from_iter(volumes.as_array().unwrap().iter().map(|it| json!([it["mountPath"], it["readOnly"]])))
        };
        assert_eq!(mounts("scheduler"), json!([["/etc/it's $(here)", true], ["/secret", true]]));
        assert_eq!(mounts("apiServer")[0], json!(["/var/log/audit", false]));
    }

    #[test]
    fn emulated_nodes_enforce_cpu_limits_and_renew_their_lease_whatever_their_cluster_has_stored() {
        let keys = ClusterKeys::create().unwrap();
        for kind in [TaskKind::Init, TaskKind::JoinControlPlane, TaskKind::Join] {
            let files = files(kind, "a", Accelerator::Emulated, "demo", &keys);
            assert!(!files[KUBEADM_CONFIG].contains("cpuCFSQuota"));
            assert_eq!(documents(&files)[0]["patches"]["directory"], config::PATCHES);
            assert_eq!(
                files["etc/nestkube/patches/kubeletconfiguration+merge.json"],
                r#"{"cpuCFSQuota":true,"nodeLeaseDurationSeconds":40}"#
            );
        }
    }

    #[test]
    fn kubernetes_keeps_its_own_defaults_on_kvm() {
        let keys = ClusterKeys::create().unwrap();
        for (accelerator, tuned) in [(Accelerator::Kvm, false), (Accelerator::Emulated, true)] {
            let files = files(TaskKind::Init, "a", accelerator, "demo", &keys);
            for setting in ["leader-elect", "GOMAXPROCS", "timeouts", "patches", "nodeStatusReportFrequency"] {
                assert_eq!(files[KUBEADM_CONFIG].contains(setting), tuned, "{setting}");
            }
            for file in ["etc/nestkube/controllers.pem", "etc/tmpfiles.d/emulation.conf"] {
                assert_eq!(files.contains_key(file), tuned, "{file}");
            }
        }
    }
}
