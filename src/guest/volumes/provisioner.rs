//! Creates, grows and deletes volumes. It runs on the node that has them, so that volumes need no operator, and a fork
//! has its own.
//!
//! It keeps no state. Any change to one of its claims or volumes makes it list both kinds, and do what is left to do.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    process::Command,
    sync::mpsc::{self, SyncSender},
    thread,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Client, Event, List, Metadata, Node, RETRY_PERIOD, Result, STORAGE_FOLDER, User,
    disks::{Disks, MIB},
    fail, node,
    objects::{Claim, StorageClass, Volume},
};
use crate::{
    error,
    identity::{LOCAL_PROVISIONER, SHARED_PROVISIONER, VOLUME_DATA_LABEL, VOLUME_NODE_LABEL},
};

/// On a claim, Kubernetes names here the provisioner that is to serve it.
const REQUESTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
/// On a claim, the scheduler names here the node that it has chosen for the claim's first pod.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const LOCAL_FOLDER: &str = "/var/lib/nestkube/local";

#[derive(Clone)]
pub enum Class {
    Shared,
    /// With the name of this node.
    Local(String),
}

impl Class {
    fn provisioner(&self) -> &'static str {
        if let Self::Local(_) = self { LOCAL_PROVISIONER } else { SHARED_PROVISIONER }
    }

    fn user(&self) -> User {
        if let Self::Local(_) = self { User::NodeService } else { User::SharedVolumes }
    }

    fn disks<'a>(&self, node: &'a Node) -> Disks<'a> {
        Disks { node, folder: if let Self::Local(_) = self { LOCAL_FOLDER } else { STORAGE_FOLDER } }
    }

    fn is_here(&self, node_name: Option<&str>) -> bool {
        if let Self::Local(own) = self { node_name == Some(own) } else { true }
    }

    fn serves(&self, claim: &Metadata) -> bool {
        claim.annotation(REQUESTED_FROM) == Some(self.provisioner()) && self.is_here(claim.annotation(SELECTED_NODE))
    }

    fn has_made(&self, volume: &Metadata) -> bool {
        volume.annotation(PROVISIONED_BY) == Some(self.provisioner())
            && self.is_here(volume.labels.get(VOLUME_NODE_LABEL).map(String::as_str))
    }

    /// What the claim asks for that a volume of this class cannot give.
    fn obstacle(&self, Claim { spec, .. }: &Claim) -> Option<&'static str> {
        if spec.volume_mode.as_deref() == Some("Block") || spec.data_source_ref.is_some() || spec.selector.is_some() {
            return Some("is a new, empty file system: it takes no volumeMode Block, dataSource or selector");
        }
        let is_for_many_nodes = spec.access_modes.iter().any(|mode| mode.ends_with("Many"));
        (matches!(self, Self::Local(_)) && is_for_many_nodes)
            .then_some("is on one node: it takes only the access modes ReadWriteOnce and ReadWriteOncePod")
    }
}

/// Mounts the shared volumes' file systems. The NFS server must not start without them, or its clients' handles go stale.
pub fn mount_shared(node: &Node) -> Result {
    Class::Shared.disks(node).mount_all()
}

/// Runs until the process is stopped.
pub fn provision(node: &Node, class: &Class) -> Result {
    if let Class::Local(_) = class
        && let Err(error) = class.disks(node).mount_all()
    {
        eprintln!("{error}");
    }
    // The one place in the channel turns any number of changes during a reconcile into one more reconcile.
    let (changed, changes) = mpsc::sync_channel(1);
    for collection in [CLAIMS, VOLUMES] {
        let (node, class, changed) = (node.clone(), class.clone(), changed.clone());
        thread::spawn(move || keep_watching(&node, &class, collection, &changed));
    }
    drop(changed);
    while changes.recv().is_ok() {
        while let Err(error) = class.user().connect(node).and_then(|api| Provisioner { node, class, api }.reconcile()) {
            eprintln!("{error}");
            let _ = changes.recv_timeout(RETRY_PERIOD);
        }
    }
    fail("the watches have ended")
}

/// Each watch begins with an event for each object, so no change between two watches is missed.
fn keep_watching(node: &Node, class: &Class, collection: &str, changed: &SyncSender<()>) -> ! {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    loop {
        let watched = class.user().watch(node, &format!("{collection}?"), |event: Event<Object>| {
            let (Event::Modified(Object { metadata }) | Event::Deleted(Object { metadata })) = event;
            if class.serves(&metadata) || class.has_made(&metadata) {
                let _ = changed.try_send(());
            }
            Ok(())
        });
        if let Err(error) = watched {
            eprintln!("{error}");
        }
        thread::sleep(RETRY_PERIOD);
    }
}

struct Provisioner<'a> {
    node: &'a Node,
    class: &'a Class,
    api: Client,
}

fn volume_name(claim: &Claim) -> String {
    format!("pvc-{}", claim.metadata.uid)
}

fn path_of(Claim { metadata, .. }: &Claim) -> String {
    format!("/api/v1/namespaces/{}/persistentvolumeclaims/{}", metadata.namespace, metadata.name)
}

fn reference(Claim { metadata, .. }: &Claim) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid,
    })
}

fn capacity(bytes: u64) -> Value {
    json!({"storage": format!("{}Mi", bytes / MIB)})
}

impl Provisioner<'_> {
    /// One claim or volume that fails does not hold up the others. Deletions come first, since they make room.
    fn reconcile(&self) -> Result {
        let claims = self.api.get::<List<Claim>>(CLAIMS)?.items;
        let mut volumes = self.api.get::<List<Volume>>(VOLUMES)?.items;
        volumes.retain(|volume| self.class.has_made(&volume.metadata));
        let deletions = volumes.iter().filter(|volume| volume.is_to_be_deleted()).map(|volume| self.delete(volume));
        let upkeep = [self.settle_unconfirmed(&claims, &volumes), self.check_local(&claims, &volumes)];
        let serve = |claim: &Claim| {
            let name = claim.spec.volume_name.clone().unwrap_or_else(|| volume_name(claim));
            match volumes.iter().find(|volume| volume.metadata.name == name) {
                Some(volume) if claim.wants_to_grow() => {
                    self.warn_of_failure(claim, "VolumeResizeFailed", self.grow(claim, volume))
                }
                None if claim.spec.volume_name.is_none() && self.class.serves(&claim.metadata) => {
                    self.create_or_refuse(claim)
                }
                _ => Ok(()),
            }
        };
        let live_claims = claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none());
        error::all(upkeep.into_iter().chain(deletions).chain(live_claims.map(serve)))
    }

    /// A creation that was cut short leaves a file system that no PersistentVolume names. It goes with its claim.
    fn settle_unconfirmed(&self, claims: &[Claim], volumes: &[Volume]) -> Result {
        let disks = self.class.disks(self.node);
        error::all(disks.unconfirmed()?.iter().map(|name| {
            if volumes.iter().any(|volume| volume.metadata.name == *name) {
                return disks.confirm(name);
            }
            let is_wanted = claims.iter().any(|it| volume_name(it) == *name && self.class.serves(&it.metadata));
            if is_wanted { Ok(()) } else { disks.delete(name) }
        }))
    }

    /// Mounts this node's local volumes, and marks those that were lost with an earlier node of the same name.
    fn check_local(&self, claims: &[Claim], volumes: &[Volume]) -> Result {
        let (Class::Local(node_name), disks) = (self.class, self.class.disks(self.node)) else { return Ok(()) };
        let unmarked = volumes.iter().filter(|it| !it.metadata.labels.contains_key(VOLUME_DATA_LABEL));
        for Volume { metadata, .. } in unmarked.filter(|it| !it.is_to_be_deleted() && !disks.has(&it.metadata.name)) {
            if let Some(claim) = claims.iter().find(|claim| claim.spec.volume_name.as_ref() == Some(&metadata.name)) {
                let message = format!("its data was lost with an earlier {node_name}; delete and recreate the claim");
                self.warn(claim, "VolumeLost", &message)?;
            }
            let label = json!({"metadata": {"labels": {VOLUME_DATA_LABEL: "lost"}}});
            self.api.patch(&format!("{VOLUMES}/{}", metadata.name), &label)?;
        }
        disks.mount_all()
    }

    fn create_or_refuse(&self, claim: &Claim) -> Result {
        const REASON: &str = "ProvisioningFailed";
        match self.class.obstacle(claim) {
            Some(obstacle) => self.warn(claim, REASON, &format!("a volume of {} {obstacle}", self.class.provisioner())),
            None => self.warn_of_failure(claim, REASON, self.create(claim)).or_else(|error| match self.class {
                Class::Local(_) if !self.class.disks(self.node).has(&volume_name(claim)) => self.reschedule(claim),
                _ => Err(error),
            }),
        }
    }

    /// Has the scheduler choose a node again, since another may have room.
    fn reschedule(&self, claim: &Claim) -> Result {
        self.api.patch(&path_of(claim), &json!({"metadata": {"annotations": {SELECTED_NODE: null}}}))
    }

    fn warn_of_failure(&self, claim: &Claim, reason: &str, outcome: Result) -> Result {
        outcome.or_else(|error| self.warn(claim, reason, &error.to_string()).and(Err(error)))
    }

    /// Makes one Event for each cause, however often it recurs and whatever the numbers in its message are.
    fn warn(&self, claim: &Claim, reason: &str, message: &str) -> Result {
        let mut cause = DefaultHasher::new();
        (&claim.spec.resources.requests, message.replace(|c: char| c.is_ascii_digit(), "")).hash(&mut cause);
        let event = json!({
            "metadata": {"name": format!("{}.{:x}", claim.metadata.uid, cause.finish())},
            "type": "Warning", "reason": reason, "message": message, "involvedObject": reference(claim),
            "source": {"component": self.class.provisioner()},
        });
        self.api.create(&format!("/api/v1/namespaces/{}/events", claim.metadata.namespace), &event)
    }

    /// The file system is on the disk before the PersistentVolume exists. Nothing makes one for an existing volume, since
    /// an empty one would pass for lost data, so a power cut in the other order would leave a volume that never mounts.
    fn create(&self, claim: &Claim) -> Result {
        let legacy_class = claim.metadata.annotation("volume.beta.kubernetes.io/storage-class");
        let Some(class_name) = legacy_class.or(claim.spec.storage_class_name.as_deref()) else {
            return fail("the claim has no storage class");
        };
        let class: StorageClass = self.api.get(&format!("/apis/storage.k8s.io/v1/storageclasses/{class_name}"))?;
        let (name, bytes) = (volume_name(claim), claim.wanted_bytes());
        let mut metadata = json!({"name": name, "annotations": {PROVISIONED_BY: self.class.provisioner()}});
        let mut spec = json!({
            "capacity": capacity(bytes),
            "accessModes": claim.spec.access_modes,
            "storageClassName": class_name,
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "claimRef": reference(claim),
        });
        match self.class {
            Class::Shared => {
                self.node.serve_storage()?;
                let options = json!({"path": Disks::data_path(&name), "mountOptions": class.mount_options.join(",")});
                spec["flexVolume"] = json!({"driver": SHARED_PROVISIONER, "options": options});
            }
            Class::Local(node_name) => {
                let is_this_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node_name]});
                spec["nodeAffinity"] =
                    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [is_this_node]}]}});
                spec["local"] = json!({"path": format!("{LOCAL_FOLDER}{}", Disks::data_path(&name))});
                spec["mountOptions"] = json!(class.mount_options);
                metadata["labels"] = json!({VOLUME_NODE_LABEL: node_name});
                if claim.metadata.owner_references.iter().any(|owner| owner.kind == "Pod") {
                    metadata["labels"][VOLUME_DATA_LABEL] = json!("ephemeral");
                }
            }
        }
        self.class.disks(self.node).create(&name, bytes)?;
        self.api.create(VOLUMES, &json!({"metadata": metadata, "spec": spec}))?;
        self.class.disks(self.node).confirm(&name)
    }

    /// The claim's status changes last, so that an interrupted growth is taken up again.
    fn grow(&self, claim: &Claim, volume: &Volume) -> Result {
        let (name, bytes) = (&volume.metadata.name, claim.wanted_bytes());
        // The first release's volumes are plain folders, which have no limit to raise.
        if volume.spec.nfs.is_none() {
            self.class.disks(self.node).grow(name, bytes)?;
        }
        self.api.patch(&format!("{VOLUMES}/{name}"), &json!({"spec": {"capacity": capacity(bytes)}}))?;
        let status = json!({"status": {"capacity": capacity(bytes), "conditions": null}});
        self.api.patch(&format!("{}/status", path_of(claim)), &status)
    }

    /// The PersistentVolume goes last, so that an interrupted deletion is taken up again.
    fn delete(&self, volume: &Volume) -> Result {
        let name = &volume.metadata.name;
        self.class.disks(self.node).delete(name)?;
        if let Class::Shared = self.class {
            // The NFS server's cache of exports would keep the file system alive, and its space in use.
            node::run(Command::new(self.node.path("/usr/sbin/exportfs")).arg("-f"))?;
        }
        self.api.delete(&format!("{VOLUMES}/{name}"))
    }
}
