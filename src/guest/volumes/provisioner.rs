//! The volume provisioner. It runs on the storage server, so that volumes need no operator, and a fork has its own.
//!
//! It keeps no state. Any change to a claim or a volume makes it list both again, and do what is left to do.

use std::{
    convert::Infallible,
    fs::{self, Permissions},
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Client, Context, Credentials, Node, Result, STORAGE_FOLDER, STORAGE_HOST, fail, node,
    objects::{Claim, List, StorageClass, Volume},
};

const PROVISIONER: &str = "nestkube.dev/nfs";
/// On a claim, Kubernetes names here the provisioner that is to serve it.
const REQUESTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";

const API_SERVER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 6443));
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const WATCH_DURATION: Duration = Duration::from_secs(1800);
const RETRY_PERIOD: Duration = Duration::from_secs(10);

/// The certificate is read again for each client, since a task renews it in place.
fn connect(node: &Node, timeout: Duration) -> Result<Client> {
    let (authority, identity) = (node.path("/etc/kubernetes/pki/ca.crt"), node.path("/etc/nestkube/volumes.pem"));
    let credentials = Credentials { authority: &authority, certificate: &identity, key: &identity };
    Client::new("kubernetes", API_SERVER, &credentials, timeout)
}

/// Runs until the process is stopped.
pub fn provision(node: &Node) -> Result {
    // The one place in the channel turns any number of changes during a reconcile into one more reconcile.
    let (changed, changes) = mpsc::sync_channel(1);
    for collection in [CLAIMS, VOLUMES] {
        let (node, changed) = (node.clone(), changed.clone());
        thread::spawn(move || keep_watching(&node, collection, &changed));
    }
    drop(changed);
    while changes.recv().is_ok() {
        while let Err(error) = reconcile(node) {
            eprintln!("{error}");
            let _ = changes.recv_timeout(RETRY_PERIOD);
        }
    }
    fail("the watches have ended")
}

fn keep_watching(node: &Node, collection: &str, changed: &SyncSender<()>) -> Infallible {
    loop {
        if let Err(error) = watch(node, collection, changed) {
            eprintln!("{error}");
        }
        thread::sleep(RETRY_PERIOD);
    }
}

/// A watch without a resource version begins with an event for each object, so no change between two watches is missed.
fn watch(node: &Node, collection: &str, changed: &SyncSender<()>) -> Result {
    let api = connect(node, WATCH_DURATION + REQUEST_TIMEOUT)?;
    let path = format!("{collection}?watch=true&timeoutSeconds={}", WATCH_DURATION.as_secs());
    for event in api.get_lines(&path)? {
        event.doing(format_args!("watch {collection}"))?;
        let _ = changed.try_send(());
    }
    Ok(())
}

/// One claim or volume that fails does not hold up the others.
fn reconcile(node: &Node) -> Result {
    let api = connect(node, REQUEST_TIMEOUT)?;
    let claims = api.get::<List<Claim>>(CLAIMS)?.items;
    let volumes = api.get::<List<Volume>>(VOLUMES)?.items;
    let mut results = Vec::new();
    for claim in claims.iter().filter(|claim| needs_volume(claim, &volumes)) {
        results.push(if is_supported(claim) { create_volume(node, &api, claim) } else { refuse(&api, claim) });
    }
    for volume in volumes.iter().filter(|volume| is_to_be_deleted(volume)) {
        results.push(delete_volume(node, &api, volume));
    }
    let failures = Vec::from_iter(results.into_iter().filter_map(Result::err).map(|error| error.to_string()));
    if failures.is_empty() { Ok(()) } else { fail(failures.join("\n")) }
}

fn volume_name(claim: &Claim) -> String {
    format!("pvc-{}", claim.metadata.uid)
}

fn volumes_folder(node: &Node) -> PathBuf {
    node.path(STORAGE_FOLDER).join("volumes")
}

fn needs_volume(claim: &Claim, volumes: &[Volume]) -> bool {
    claim.metadata.annotation(REQUESTED_FROM) == Some(PROVISIONER)
        && claim.metadata.deletion_timestamp.is_none()
        && claim.spec.volume_name.is_none()
        && !volumes.iter().any(|volume| volume.metadata.name == volume_name(claim))
}

fn is_supported(Claim { spec, .. }: &Claim) -> bool {
    spec.volume_mode.as_deref() != Some("Block") && spec.data_source_ref.is_none() && spec.selector.is_none()
}

/// Data is deleted only for a volume that this provisioner made, whose claim Kubernetes says is gone, and whose policy
/// asks for it. Any other volume may have a user, or be kept for one.
fn is_to_be_deleted(volume: &Volume) -> bool {
    volume.metadata.annotation(PROVISIONED_BY) == Some(PROVISIONER)
        && volume.status.phase == "Released"
        && volume.spec.persistent_volume_reclaim_policy == "Delete"
}

fn reference(Claim { metadata, .. }: &Claim) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid,
    })
}

fn refuse(api: &Client, claim: &Claim) -> Result {
    let message = format!(
        "a volume of {PROVISIONER} is a new, empty folder: it takes no volumeMode Block, dataSource or selector"
    );
    let event = json!({
        "metadata": {"name": format!("unsupported-{}", claim.metadata.uid)},
        "type": "Warning", "reason": "ProvisioningFailed", "message": message, "involvedObject": reference(claim),
    });
    api.create(&format!("/api/v1/namespaces/{}/events", claim.metadata.namespace), &event)
}

/// The folder is on the disk before the PersistentVolume exists. Nothing makes a folder for an existing volume, since an
/// empty one would pass for lost data, so a power cut in the other order would leave a volume that never mounts.
fn create_volume(node: &Node, api: &Client, claim: &Claim) -> Result {
    let legacy_class = claim.metadata.annotation("volume.beta.kubernetes.io/storage-class");
    let Some(class_name) = legacy_class.or(claim.spec.storage_class_name.as_deref()) else {
        return fail(format!("the claim {}/{} has no storage class", claim.metadata.namespace, claim.metadata.name));
    };
    let class: StorageClass = api.get(&format!("/apis/storage.k8s.io/v1/storageclasses/{class_name}"))?;

    node.serve_storage()?;
    let name = volume_name(claim);
    let folder = volumes_folder(node).join(&name);
    node::create_folder(&folder)?;
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).doing(format_args!("open up {}", folder.display()))?;
    node::flush(&folder)?;
    node::flush(&volumes_folder(node))?;

    let spec = json!({
        "capacity": claim.spec.resources.requests,
        "accessModes": claim.spec.access_modes,
        "storageClassName": class_name,
        "persistentVolumeReclaimPolicy": class.reclaim_policy,
        "mountOptions": class.mount_options,
        "claimRef": reference(claim),
        "nfs": {"server": STORAGE_HOST, "path": format!("/volumes/{name}")},
    });
    api.create(
        VOLUMES,
        &json!({"metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}}, "spec": spec}),
    )
}

/// The PersistentVolume goes last, so that an interrupted deletion is taken up again.
fn delete_volume(node: &Node, api: &Client, volume: &Volume) -> Result {
    let name = &volume.metadata.name;
    // Unlike the standard library, rm can leave alone what someone has mounted inside the folder.
    node::run(Command::new("rm").args(["-rf", "--one-file-system"]).arg(volumes_folder(node).join(name)))?;
    api.delete(&format!("{VOLUMES}/{name}"))
}
