//! One cluster with everything that the sample leaves at its default.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    cluster::{
        TIMEOUT, web_pod,
        work::{fetch, service_url, start_with_volume, volume_claim},
    },
    support::{
        Installation, Kubectl, PrivateRegistry, Undo, assert_has, cluster, eventually, image_archive, kill, process_in,
        processes, run, server_program, sh, stage, start_proxy, when,
    },
};

const NODES: [&str; 2] = ["control-plane-0", "worker-1"];
/// A bridge, and another machine on its LAN.
const LAN: &str = "ip link add office type bridge; ip address add 192.168.77.1/24 dev office; ip link set office up
    ip netns add neighbour; ip link add desk type veth peer name eth0 netns neighbour; ip link set desk master office up
    ip -n neighbour address add 192.168.77.5/24 dev eth0; ip -n neighbour link set eth0 up";

struct Odd {
    installation: Installation,
    host: Kubectl,
    nested: Kubectl,
}

fn spec(shared: &Path, registry: &PrivateRegistry, proxy: &str) -> Value {
    let disks = json!([{"name": "first", "size": "1Gi"}, {"name": "a-serial-of-20-chars", "size": "100Mi"}]);
    json!({
        "controlPlane": {"schedulable": "Always"},
        "workers": {"replicas": 1, "machine": {"image": "drivers", "extraDisks": disks, "nestedVirtualization": true}},
        "network": {
            "mode": "Bridged", "bridge": {"name": "office", "lanCIDR": "192.168.77.0/24"}, "nodeCIDR": "192.168.77.64/26",
            "cni": "None", "kubeProxy": "IPTables",
        },
        "manifests": [{"configMap": "cni"}],
        "mounts": [
            {"hostPath": shared.join("src, it's"), "nodePath": "/mnt/src"},
            {"hostPath": shared.join("link"), "nodePath": "/mnt/docs", "readOnly": true},
        ],
        "kubeadm": {
            "featureGates": {"ContainerCheckpoint": false},
            "extraArgs": {"apiServer": {"service-node-port-range": "20000-32767"}, "kubelet": {"node-labels": "by=flag"}},
            "patches": [
                {"target": "kubeletconfiguration", "patch": "maxPods: 42"},
                {"target": "kube-scheduler", "type": "merge", "patch": "metadata: {labels: {patched: too}}"},
            ],
        },
        "registries": {
            "mirrors": [{"registry": "docker.io", "endpoints": [format!("https://{}", PrivateRegistry::HOST)]}],
            "certificateAuthorities": [registry.authority], "credentials": [{"secret": "login"}],
        },
        "proxy": {"httpProxy": proxy, "httpsProxy": proxy},
    })
}

#[test]
fn a_bridged_cluster_with_a_late_cni_mounts_a_proxy_and_a_node_for_drivers() {
    let _lan = Undo::after(LAN, "ip netns delete neighbour; ip link delete office");
    let mut installation = Installation::new();
    let root = installation.root.path().to_owned();
    let (shared, registry, (proxy, proxied)) = (root.join("shared"), PrivateRegistry::start(&root), start_proxy());
    ["src, it's", "docs"].iter().for_each(|name| fs::create_dir_all(shared.join(name)).unwrap());
    std::os::unix::fs::symlink(root.join("cache"), shared.join("link")).unwrap();
    let servers = server_program("virtiofsd").parent().unwrap().display().to_string();
    installation.environment.push(("PATH", format!("{servers}:/usr/bin").into()));
    let host = installation.serve(&["--allow-bridge", "office", "--allow-mount", shared.to_str().unwrap()]);
    host.apply(&cluster("odd", spec(&shared, &registry, &proxy)));

    stage("a link that leads out, and what is not there yet");
    assert_has(&host.wait("lc/odd", "Stalled", "True MountForbidden", 120), &["shared/link", "--allow-mount"]);
    sh(&format!("ln -sfT docs {}/link", shared.display())).ok();
    host.wait("lc/odd", "Stalled", "False", 120);
    assert_has(&host.wait("lc/odd", "Ready", "False SourceUnusable", TIMEOUT), &["the Secret login"]);
    let [user, password] = PrivateRegistry::LOGIN;
    let login = [("server", PrivateRegistry::HOST), ("username", user), ("password", password)];
    let flags = login.map(|(flag, value)| format!("--docker-{flag}={value}"));
    run(host.command().args(["create", "secret", "docker-registry", "login"]).args(flags), &[]).ok();
    host.run("create configmap cni --from-file tests/tiers/long/late-cni.yaml").ok();
    host.wait("lc/odd", "ControlPlaneReady", "True", 1800);

    let odd = Odd { nested: installation.nested("odd"), installation, host };
    odd.waits_for_its_cni_and_then_starts_coredns_once();
    odd.has_kubeadms_settings_and_a_node_for_drivers();
    odd.shares_host_folders(&shared);
    odd.answers_on_the_lan();
    odd.pulls_through_a_mirror_and_loads_from_podman();
    let through_proxy = proxied.lock().unwrap().clone();
    // containerd tries the registry itself after a mirror that fails, and on a starved node a call can time out.
    let [mirror, itself] =
        [PrivateRegistry::HOST, "registry-1.docker.io:443"].map(|it| format!("CONNECT {it} HTTP/1.1"));
    assert_eq!(through_proxy.first(), Some(&mirror));
    assert!(through_proxy.iter().all(|it| [&mirror, &itself].contains(&it)), "{through_proxy:?}");
    odd.reclaims_a_volume_and_refuses_a_block_device();
    odd.follows_its_manifests();
    odd.a_worker_whose_virtiofsd_is_killed_boots_again_with_its_folders();

    stage("deleting");
    odd.installation.run("snapshot odd copy").refused(&["SnapshotRefused", "it has mounts"]);
    odd.installation.run("down odd").ok();
    eventually("its link to go", 60, || {
        when(sh("ip -brief link show master office").ok(), |it| it.lines().count() == 1)
    });
    eventually("virtiofsd to end", 60, || when(processes(), |all| !all.values().any(|it| it.starts_with("virtiofsd"))));
}

impl Odd {
    fn on(&self, node: &str, script: &str) -> String {
        self.installation.exec("odd", node, script).ok()
    }

    fn waits_for_its_cni_and_then_starts_coredns_once(&self) {
        stage("no CNI yet");
        let system = self.nested.within("kube-system");
        eventually("its installers", 1800, || {
            when(self.nested.within("late").get("daemonset/late-cni"), |it| it["status"]["numberReady"] == 2)
        });
        assert_has(&self.host.wait("lc/odd", "NodesReady", "False WaitingForCNI", TIMEOUT), &["/etc/cni/net.d"]);
        self.host.wait("lc/odd", "DNSHealthy", "False WaitingForCNI", TIMEOUT);
        assert!(system.get("deployment/coredns").is_null());

        stage("the CNI installs itself");
        NODES.iter().for_each(|node| assert_eq!(self.on(node, "ls /etc/cni/net.d; touch /run/install-cni"), ""));
        self.host.wait("lc/odd", "DNSHealthy", "True", 1800);
        self.host.wait("lc/odd", "Ready", "True", TIMEOUT);
        let pods = system.list("pods -l k8s-app=kube-dns");
        assert!(
            pods.len() == 2 && pods.iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0),
            "{pods:?}"
        );
        let created = system.list("events --field-selector involvedObject.kind=ReplicaSet,reason=SuccessfulCreate");
        assert_eq!(created.len(), 2, "{created:?}");
        let mounts = self.on(
            NODES[0],
            "findmnt -no PROPAGATION /; findmnt -no FSTYPE /sys/fs/bpf; findmnt -no FSTYPE /sys/fs/cgroup",
        );
        assert_eq!(mounts, "shared\nbpf\ncgroup2\n");
        self.on(
            NODES[0],
            "modprobe --all vxlan ipip ip_set xt_set sch_ingress cls_bpf wireguard; test -e /sys/kernel/btf/vmlinux",
        );
    }

    fn has_kubeadms_settings_and_a_node_for_drivers(&self) {
        stage("kubeadm's settings, and the worker's machine");
        for node in NODES {
            let object = self.nested.get(&format!("node/{node}"));
            assert_eq!([&object["status"]["capacity"]["pods"], &object["metadata"]["labels"]["by"]], ["42", "flag"]);
            assert_has(
                &self.nested.run(&format!("get --raw /api/v1/nodes/{node}/proxy/configz")).ok(),
                &["\"ContainerCheckpoint\":false"],
            );
        }
        assert_has(&self.nested.run("get --raw /metrics").ok(), &["name=\"ContainerCheckpoint\",stage=\"BETA\"} 0"]);
        assert_eq!(self.nested.within("kube-system").names("pods -l patched=too"), ["kube-scheduler-control-plane-0"]);
        assert_has(&self.on(NODES[1], "iptables-save -t nat"), &["KUBE-SERVICES"]);

        let disks = self.on(NODES[1], "blockdev --getsize64 /dev/disk/by-id/virtio-{first,a-serial-of-20-chars}");
        assert_eq!(disks, format!("{}\n{}\n", 1 << 30, 100 << 20));
        assert_has(&self.on(NODES[1], "lspci"), &["Virtio"]);
        assert_eq!(NODES.map(|node| self.on(node, "uname -r").contains("cloud")), [true, false]);
        let makes_a_vm = r#"perl -e 'open KVM, "+<", "/dev/kvm" and ioctl KVM, 0xAE01, 0 or exit 1'"#;
        assert_eq!(NODES.map(|node| self.installation.exec("odd", node, makes_a_vm).succeeded()), [false, true]);
    }

    fn shares_host_folders(&self, shared: &Path) {
        stage("host folders");
        fs::write(shared.join("docs/page"), "from the host\n").unwrap();
        std::os::unix::fs::symlink(shared.join("docs/page"), shared.join("src, it's/out")).unwrap();
        for node in NODES {
            assert_eq!(self.on(node, "hostname >>/mnt/src/names; cat /mnt/docs/page"), "from the host\n");
            self.installation.exec("odd", node, "cat /mnt/src/out").refused(&["No such file"]);
        }
        assert_eq!(fs::read_to_string(shared.join("src, it's/names")).unwrap(), "control-plane-0\nworker-1\n");
        let as_root = "mount -o remount,rw /mnt/docs; touch /mnt/docs/new";
        self.installation.exec("odd", NODES[1], as_root).refused(&["touch", "Read-only"]);
    }

    fn answers_on_the_lan(&self) {
        stage("the LAN");
        self.nested.apply(&web_pod("web", NODES[1]));
        let port = r#"--overrides={"spec":{"ports":[{"port":80,"targetPort":8080,"nodePort":21000}]}}"#;
        self.nested.run(&format!("expose pod web --type LoadBalancer --port 80 {port}")).ok();
        for address in ["192.168.77.74:21000", "192.168.77.75:21000", "192.168.77.67"] {
            eventually(address, TIMEOUT, || {
                sh(&format!("ip netns exec neighbour timeout 20 busybox wget -qO- {address}")).shows("web\n")
            });
        }
        assert_eq!(fetch(&service_url(&self.installation, "odd", "web")).ok(), "web\n");
        assert!(
            !sh("ip netns exec neighbour timeout 3 busybox nslookup -type=a outside.test 192.168.77.65").succeeded()
        );

        let network = json!({"mode": "Bridged", "bridge": {"name": "office", "lanCIDR": "192.168.77.0/24"}, "nodeCIDR": "192.168.77.96/28"});
        self.host.apply(&cluster("rival", json!({"network": network})));
        assert_has(&self.host.wait("lc/rival", "Ready", "False HostError", 120), &["odd has 192.168.77.64/26"]);
        self.installation.run("down rival").ok();
    }

    fn pulls_through_a_mirror_and_loads_from_podman(&self) {
        stage("a mirror, Podman, and an OCI archive without a name");
        let (root, words) = (self.installation.root.path(), ["mirrored", "saved", "nameless"]);
        let [mirrored, saved, nameless] =
            words.map(|word| image_archive(root, &format!("{word}:1"), word, 8080).display().to_string());
        let (login, registry) = (PrivateRegistry::LOGIN.join(":"), PrivateRegistry::HOST);
        let copy = format!("skopeo copy --dest-tls-verify=false --dest-creds '{login}' docker-archive:{mirrored}");
        sh(&format!("{copy} docker://{registry}/library/mirrored:1")).ok();

        let storage = root.join("storage.conf");
        let settings =
            format!("[storage]\ndriver = 'vfs'\nrunroot = '/run/podman'\ngraphroot = '{}/podman'\n", root.display());
        fs::write(&storage, settings).unwrap();
        sh(&format!("CONTAINERS_STORAGE_CONF={} podman load -i {saved}", storage.display())).ok();
        let load = |words: &[&str]| {
            run(
                self.installation.command().env("CONTAINERS_STORAGE_CONF", &storage).args(["load", "odd"]).args(words),
                &[],
            )
        };
        assert_has(&load(&["saved:1"]).ok(), &["docker.io/library/saved:1\n"]);
        load(&["unknown:1"]).refused(&["there is no file unknown:1", "podman: "]);
        sh(&format!("skopeo copy docker-archive:{nameless} oci-archive:{nameless}.oci; gzip {nameless}.oci")).ok();
        load(&[&format!("{nameless}.oci.gz")]).refused(&["--name"]);
        assert_eq!(
            load(&[&format!("{nameless}.oci.gz"), "--name", "nameless:1"]).ok(),
            "docker.io/library/nameless:1\n"
        );

        for word in words {
            self.nested
                .run(&format!("run {word} --image {word}:1 --overrides={}", json!({"spec": {"nodeName": NODES[1]}})))
                .ok();
        }
        self.nested.run(&format!("wait --for=condition=Ready pods --all --timeout={TIMEOUT}s")).ok();
        let pulls =
            |pod| self.nested.list(&format!("events --field-selector reason=Pulling,involvedObject.name={pod}"));
        assert_eq!(words.map(|pod| !pulls(pod).is_empty()), [true, false, false], "which of {words:?} were pulled");
    }

    fn reclaims_a_volume_and_refuses_a_block_device(&self) {
        stage("a volume's end");
        start_with_volume(&self.nested, "user", NODES[0]);
        self.nested.exec("user", "mkdir /data/folder").ok();
        self.nested.apply(&volume_claim("raw", "Block"));
        self.nested.wait_for_event("Warning", "ProvisioningFailed", &["volumeMode Block"]);
        self.nested.run("delete pod/user pvc/shared pvc/raw").ok();
        eventually("its volume to go", TIMEOUT, || when(self.nested.names("pv"), Vec::is_empty));
        assert_eq!(self.on(NODES[0], "ls /srv/nestkube/volumes"), "");
    }

    fn a_worker_whose_virtiofsd_is_killed_boots_again_with_its_folders(&self) {
        stage("virtiofsd killed");
        let vm =
            self.installation.folders.vms().join(self.host.get("nodevm/odd-1")["metadata"]["uid"].as_str().unwrap());
        kill(process_in(&vm.join("shares/0")).unwrap());
        self.host.wait("lc/odd", "InfrastructureReady", "False Booting", TIMEOUT);
        eventually("its folder", TIMEOUT, || {
            self.installation.exec("odd", NODES[1], "cat /mnt/src/names").shows("worker-1")
        });
    }

    fn follows_its_manifests(&self) {
        stage("changed manifests and settings");
        let set_extra =
            |object: Value| self.host.patch("configmap/cni", json!({"data": {"extra.json": object.to_string()}})).ok();
        set_extra(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "date": {}}));
        assert_has(&self.host.wait("lc/odd", "Ready", "False ManifestFailed", TIMEOUT), &["ConfigMap extra", "date"]);
        set_extra(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"a": "b"}}));
        self.host
            .patch("lc/odd", json!({"spec": {"proxy": null, "registries": null, "storage": {"defaultClass": false}}}))
            .ok();
        self.host.wait("lc/odd", "Ready", "True", TIMEOUT);
        assert_eq!(self.nested.get("configmap/extra")["data"]["a"], "b");
        assert!(!self.nested.run("get storageclass").ok().contains("(default)"));
        let left = "cat /etc/containerd/proxy.env; grep auth /etc/containerd/config.toml; ls /etc/containerd/certs.d";
        assert_eq!(self.on(NODES[1], &format!("set +e; {left}")), "nestkube.local\n");
    }
}
