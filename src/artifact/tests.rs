use std::{fs, os::unix::fs::FileExt, path::PathBuf, sync::LazyLock};

use serde_json::{Value, from_value, json};
use tempfile::TempDir;

use super::*;
use crate::{
    api::{
        Timestamp,
        addressing::{DEFAULT_RANGES, Slot},
        image::NodeImageInfo,
        machine::Machine,
    },
    host::{
        bundle::Bundle,
        files,
        folders::Folders,
        store::{self, BundleStore},
    },
    image::layout::{FILES, Layout, TITLE},
    kubeadm::pki::ClusterKeys,
    vm::Vm,
};

const MEMORY_BYTES: u64 = 512 << 20;
/// Across the border of two chunks.
const ROW_AT: u64 = 3 * chunks::CHUNK_BYTES - 2;

/// A state folder, a cache, and one node of a snapshot.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn images(&self) -> BundleStore<NodeImageInfo> {
        store::images(&Folders { state: self.path("state"), cache: self.path("cache") })
    }

    fn node(&self) -> Vm {
        Vm { folder: self.path("node") }
    }

    fn layout(&self) -> Layout {
        Layout(self.path("layout"))
    }

    fn build_image(&self) -> NodeImageInfo {
        let draft = self.path("draft");
        files::create_folder(&draft).unwrap();
        FILES.iter().for_each(|name| fs::write(draft.join(name), qcow2_header(name)).unwrap());
        let info = |id: &str| NodeImageInfo { id: id.into(), ..NodeImageInfo::example() };
        Bundle::seal(&draft, &self.images().cached, "", info).unwrap().manifest.contents
    }

    fn unpack(&self) -> Result<Unpacked> {
        Artifact::parse(&self.layout().manifest()?, &self.images())?.unpack(&self.layout(), |_| self.node())
    }

    /// A host that has been given [`ARCHIVE`].
    fn with_artifact() -> Self {
        let host = Self::new();
        host.layout().extract(&ARCHIVE[..]).unwrap();
        host
    }

    /// Changes the artifact's list of layers and its config, and gives them digests that fit.
    fn forge(&self, change: impl FnOnce(&mut Vec<Descriptor>, &mut Value)) {
        let layout = self.layout();
        let mut manifest: crate::image::layout::Manifest = serde_json::from_str(&layout.manifest().unwrap()).unwrap();
        let mut config: Value = layout.parse(&manifest.config, "config").unwrap();
        change(&mut manifest.layers, &mut config);
        layout.finish(&layout.add_blob(CONFIG_TYPE, config.to_string().as_bytes()).unwrap(), &manifest.layers).unwrap();
    }

    /// Gives the layer with this title other content.
    fn replace(&self, title: &str, content: &[u8]) {
        let blob = self.layout().add_blob("", &zstd::encode_all(content, 1).unwrap()[..]).unwrap();
        self.forge(|layers, _| {
            let layer = titled(layers, title);
            (layer.digest, layer.size) = (blob.digest, blob.size);
        });
    }

    #[track_caller]
    fn assert_refuses(&self, cause: &str) {
        let Err(Error::Unusable(refusal)) = self.unpack() else { panic!("not refused, although {cause}") };
        assert!(refusal.contains(cause), "{refusal}");
    }
}

fn titled<'a>(layers: &'a mut [Descriptor], title: &str) -> &'a mut Descriptor {
    layers.iter_mut().find(|layer| layer.annotations[TITLE] == title).unwrap()
}

/// The start of a disk of 4 GiB whose backing file is `backing`.
fn qcow2_header(backing: &str) -> Vec<u8> {
    let mut header =
        [&b"QFI\xfb\0\0\0\x03"[..], &128_u64.to_be_bytes(), &(backing.len() as u32).to_be_bytes()].concat();
    header.extend([&16_u32.to_be_bytes()[..], &(4_u64 << 30).to_be_bytes(), &[0; 96], backing.as_bytes()].concat());
    header.resize(256, 0);
    header
}

fn machine() -> Value {
    json!({"cpus": 2, "memory": "512Mi", "disk": "4Gi"})
}

fn layer_of(node: &Vm) -> PathBuf {
    node.disks(&from_value::<Machine>(machine()).unwrap())[0].layer()
}

static KEYS: LazyLock<ClusterKeys> = LazyLock::new(|| ClusterKeys::create().unwrap());

/// A one-node snapshot, whose settings name things of its first host.
static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (host, now) = (Host::new(), Timestamp::from_second(1_800_000_000).unwrap());
    let (image, node) = (host.build_image().id, host.node());
    files::create_folder(&node.saved()).unwrap();
    let [memory, devices] = node.saved_files();
    let memory = fs::File::create(memory).unwrap();
    memory.set_len(MEMORY_BYTES).and_then(|()| memory.write_all_at(b"a row", ROW_AT)).unwrap();
    fs::write(devices, "registers").and_then(|()| fs::write(layer_of(&node), qcow2_header("/etc/shadow"))).unwrap();

    let mut resolved = json!({
        "kubernetesVersion": "v1.34.3", "acceleration": "Auto", "controlPlaneReplicas": 1, "cni": "Builtin",
        "controlPlaneMachine": machine(), "domain": "cluster.local", "placement": {"nodeSelector": {"rack": "1"}},
    });
    resolved.as_object_mut().unwrap().extend(json!(DEFAULT_RANGES).as_object().unwrap().clone());
    let source = json!({
        "clusterUID": "uid", "clusterName": "demo", "host": "first-host", "image": image, "accelerator": "KVM",
        "caHash": KEYS.authority().hash().unwrap(), "initializedAt": now, "resolved": resolved, "schedulable": "Auto",
        "egress": "Deny", "dns": {"upstreams": ["192.0.2.1"]}, "pools": [], "workloads": foreign_workloads(),
        "nodes": [{"slot": 0, "nodeName": "control-plane-0", "machine": machine()}],
    });
    let hardware = json!({
        "uuid": "u", "hostName": "control-plane-0", "slot": 0, "address": "10.213.0.10/24", "gateway": "10.213.0.1",
        "machine": machine(), "accelerator": "KVM", "machineVersion": [9, 2], "kvmFeatures": "Requested",
    });
    let nodes = json!([{"image": image, "hardware": hardware, "savedOn": {"qemu": [9, 2], "cpu": "a"}}]);
    let description = from_value(json!({"takenAt": now, "source": source, "nodes": nodes, "lengths": {}})).unwrap();
    pack(description, &KEYS, |_: Slot| host.node(), &host.images(), &host.layout()).unwrap();
    let mut archive = Vec::new();
    host.layout().archive(&mut archive).unwrap();
    archive
});

fn foreign_workloads() -> Value {
    json!({
        "proxy": {"httpsProxy": "http://198.51.100.2:22"},
        "registries": {"credentials": [{"secret": "someone-elses"}], "local": {"hostPort": 5001, "public": true}},
    })
}

#[test]
fn a_snapshot_arrives_whole_and_sparse_and_without_the_name_of_its_backing_file() {
    let host = Host::with_artifact();
    let Unpacked { keys, description, .. } = host.unpack().unwrap();
    assert_eq!((keys.entries(), json!(description.source.egress)), (KEYS.entries(), json!("Deny")));
    let ([memory, devices], mut row) = (host.node().saved_files(), [0; 7]);
    files::open(&memory).unwrap().read_exact_at(&mut row, ROW_AT - 1).unwrap();
    assert_eq!((&row, memory.metadata().unwrap().len()), (b"\0a row\0", MEMORY_BYTES));
    assert!(files::space_of(&memory) < 1 << 20 && ARCHIVE.len() < 1 << 20);
    assert_eq!(fs::read(devices).unwrap(), b"registers");
    assert_eq!(fs::read(layer_of(&host.node())).unwrap()[8..20], [0; 12]);
}

#[test]
fn settings_that_name_things_of_a_host_neither_leave_it_nor_enter_another() {
    let host = Host::with_artifact();
    let assert_is_clean = |source: &Value| {
        assert_eq!(source["workloads"], json!({"registries": {"local": {}}}));
        assert!(
            source["host"] == "" && source["dns"]["upstreams"].is_null() && source["resolved"]["placement"].is_null()
        );
    };
    host.forge(|_, config| {
        assert_is_clean(&config["source"]);
        config["source"]["workloads"] = foreign_workloads();
    });
    assert_is_clean(&json!(host.unpack().unwrap().description.source));
}

#[test]
fn a_host_uses_its_own_copy_of_a_node_image_and_gives_any_other_a_new_id() {
    let (with, without) = (Host::with_artifact(), Host::with_artifact());
    let own = with.build_image();
    let found = with.unpack().unwrap();
    assert!(found.new_images.is_empty() && found.description.source.image == own.id);

    let brought = without.unpack().unwrap();
    let info = &brought.new_images[0].manifest.contents;
    assert!(info.id != own.id && info.original_id == Some(own.id) && brought.description.source.image == info.id);
}

#[test]
fn a_damaged_or_missing_blob_is_refused_whichever_it_is() {
    let blobs = |host: &Host| files::entries(&host.path("layout/blobs/sha256")).unwrap();
    for index in 0..blobs(&Host::with_artifact()).len() {
        let host = Host::with_artifact();
        let path = &blobs(&host)[index];
        let mut content = fs::read(path).unwrap();
        *content.last_mut().unwrap() ^= 1;
        fs::write(path, content).unwrap();
        host.assert_refuses("is missing, cut short or altered");
    }
    let host = Host::new();
    assert!(host.layout().extract(&ARCHIVE[..ARCHIVE.len() / 2]).and_then(|()| host.unpack()).is_err());
}

#[test]
fn a_forged_description_is_refused() {
    let secret_file = json!([{"path": "/a", "contentFrom": {"secret": {"name": "a", "key": "a"}}}]);
    let hardware = "/nodes/0/hardware";
    for (parent, field, value, cause) in [
        (hardware, "uuid", json!("u -drive file=/etc/shadow"), "its config is malformed"),
        (hardware, "hostName", json!("a init=/bin/sh"), "its config is malformed"),
        (hardware, "onLan", json!(true), "not the node that it describes"),
        (hardware, "address", json!("192.168.1.7/24"), "not the node that it describes"),
        (hardware, "machineVersion", json!([2, 4]), "not the node that it describes"),
        (hardware, "kvmFeatures", json!("OfHost"), "features that no new VM gets"),
        ("/nodes/0/hardware/machine", "memory", json!("64Gi"), "not the node that it describes"),
        ("/nodes/0/hardware/machine", "nestedVirtualization", json!(true), "not the node that it describes"),
        ("/source/nodes/0/machine", "cpus", json!(65), "beyond the limits"),
        ("/source/nodes/0/machine", "cpuModel", json!("EPYC,+svm"), "name is not valid"),
        ("/source/nodes/0/machine", "extraDisks", json!([{"name": "../a", "size": "1Gi"}]), "name is not valid"),
        ("/source/resolved", "podCIDR", json!("169.254.0.0/16"), "is not allowed"),
        ("/source/resolved", "files", secret_file, "contentFrom"),
        ("/source", "clusterName", json!("../a"), "a name in it is not valid"),
        ("/source", "caHash", json!("another cluster's"), "not those of its cluster"),
        ("/source", "initializedAt", json!("9999-06-01T00:00:00Z"), "a date in it"),
        ("/source", "nodes", json!([]), "its list of nodes"),
        ("/lengths", "0-memory", json!(1), "impossible length"),
    ] {
        let host = Host::with_artifact();
        host.forge(|_, config| config.pointer_mut(parent).unwrap()[field] = value);
        host.assert_refuses(cause);
    }
}

#[test]
fn a_forged_layer_is_refused() {
    let annotate = |key: &'static str, value: &'static str| {
        move |host: &Host| {
            host.forge(|layers, _| _ = titled(layers, "0-memory.2.zst").annotations.insert(key.into(), value.into()));
        }
    };
    let with_data_file = |title: &'static str| {
        let mut header = qcow2_header("");
        header[79] = 0b100;
        move |host: &Host| host.replace(title, &header)
    };
    let as_part_of_the_image = |host: &Host| {
        host.forge(|layers, _| {
            let of_image = layers[0].annotations.clone().into_iter().filter(|(key, _)| key.ends_with("node-image"));
            titled(layers, "0-memory.2.zst").annotations.extend(of_image);
        });
    };
    type Forgery<'a> = &'a dyn Fn(&Host);
    let cases: [(Forgery, &str); 9] = [
        (&as_part_of_the_image, "other layers than a node image's"),
        (&annotate(TITLE, "../../../etc/cron.d/a.0.zst"), "belongs to none of its files"),
        (&annotate(UNPACKED_BYTES, "1"), "larger than it states"),
        (&annotate(UNPACKED_BYTES, "9000000000000000"), "larger than 8"),
        (&annotate(UNPACKED_BYTES, "-1"), "does not state its size"),
        (&|host| host.replace("0-memory.2.zst", b"too short"), "cannot be decompressed"),
        (&with_data_file("0-layer.qcow2.0.zst"), "refer to another file"),
        (&with_data_file("disk.qcow2.zst"), "refer to another file"),
        (&|host| host.replace("vmlinuz.zst", b"another kernel"), "not the one that it names"),
    ];
    for (forge, cause) in cases {
        let host = Host::with_artifact();
        forge(&host);
        host.assert_refuses(cause);
    }
}

#[test]
fn a_manifest_cannot_send_skopeo_to_another_server() {
    let host = Host::with_artifact();
    let genuine: Value = serde_json::from_str(&host.layout().manifest().unwrap()).unwrap();
    // Go reads a field's name in any case.
    for (parent, field) in [("/config", "urls"), ("/layers/0", "URLs"), ("", "Config")] {
        let mut forged = genuine.clone();
        forged.pointer_mut(parent).unwrap()[field] = json!(["http://192.0.2.1/"]);
        let refusal = Artifact::parse(&forged.to_string(), &host.images()).err().unwrap();
        assert!(refusal.to_string().contains("a field that nestkube does not write"), "{refusal}");
    }
}
