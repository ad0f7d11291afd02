//! Unpacking an archive so that a power cut damages no image.
//!
//! containerd records a layer as unpacked without flushing its files, and never unpacks a recorded layer again. After a
//! power cut such a layer has empty files, and so has every image that later shares it, also the same image loaded once
//! more. So no layer may outlive a boot unless it was flushed. A journal, written before the unpacking and removed after
//! the flush, says which layers were there before. If a later boot finds the journal, it removes the other layers.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    Archive, Context, Node, Result,
    archive::Image,
    containerd::{Containerd, DATA_FOLDER, Snapshot},
    fail,
    names::with_digest,
    node,
    registry::{REPOSITORY, Registry},
};

const MIB: u64 = 1 << 20;
const ETCD_RESERVE_MIB: u64 = 1024;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journal {
    boot_id: String,
    /// The keys of containerd's snapshots before the unpacking.
    earlier_snapshots: BTreeSet<String>,
}

/// The unit that runs [`recover`] at boot names this path too, in src/vm/guest_program.sh.
fn journal_path(node: &Node) -> PathBuf {
    node.path("/var/lib/nestkube/images/.unpacking")
}

fn boot_id(node: &Node) -> Result<String> {
    node::read(&node.path("/proc/sys/kernel/random/boot_id"))
}

fn flush_and_remove_journal(node: &Node) -> Result {
    let data = File::open(node.path(DATA_FOLDER)).doing(format_args!("open {DATA_FOLDER}"))?;
    rustix::fs::syncfs(data).doing(format_args!("flush {DATA_FOLDER}"))?;
    let path = journal_path(node);
    fs::remove_file(&path).doing(format_args!("remove {}", path.display()))?;
    path.parent().map_or(Ok(()), node::flush)
}

/// An archive's images, whole and on the disk, under their staging names. Dropping this removes those names.
pub struct Staged<'a> {
    containerd: Containerd<'a>,
    archive: Arc<Archive>,
    /// One for each image.
    staging_names: Vec<String>,
}

impl<'a> Staged<'a> {
    pub fn unpack(node: &'a Node, archive: Archive) -> Result<Self> {
        check_room(node, &archive)?;
        let (containerd, archive) = (Containerd(node), Arc::new(archive));
        let registry = Registry::serve(archive.clone()).doing("serve the archive to containerd")?;
        let journal = Journal {
            boot_id: boot_id(node)?,
            earlier_snapshots: containerd.snapshots()?.into_iter().map(|snapshot| snapshot.key).collect(),
        };
        node::write(&journal_path(node), &serde_json::to_string(&journal).doing("encode the journal")?)?;
        let staging_names = (0..archive.images.len()).map(|position| registry.name_of(position)).collect();
        let staged = Self { containerd, archive, staging_names };
        let pulled = staged.images().try_for_each(|(image, name)| {
            let pulled = staged.containerd.pull(name, &image.target);
            pulled.doing(format_args!("unpack {}", image.names.first().unwrap_or(name)))
        });
        // A pull that fails may have unpacked some layers too.
        flush_and_remove_journal(node)?;
        pulled.map(|()| staged)
    }

    fn images(&self) -> impl Iterator<Item = (&Image, &String)> {
        self.archive.images.iter().zip(&self.staging_names)
    }

    /// Gives the images those of their real names that are `wanted`, and the names by which a pod asks for their digest.
    pub fn publish(self, wanted: &BTreeSet<String>) -> Result {
        for (image, staging_name) in self.images() {
            let both = |name: &String| [name.clone(), with_digest(name, &image.target.digest)];
            let names = BTreeSet::from_iter(image.names.intersection(wanted).flat_map(both));
            self.containerd.tag(staging_name, &Vec::from_iter(names))?;
        }
        // No registry has these images, so the kubelet could not get them back.
        wanted.intersection(&self.archive.names()).try_for_each(|name| self.containerd.pin(name))
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        // A staging name that stays does no harm, and the next import removes it.
        let _ = self.containerd.untag_repository(REPOSITORY);
    }
}

/// containerd keeps the archive's layers and unpacks them, on the disk that etcd is on, and they are never collected.
/// etcd ends at the first write that fails, so a node that runs it refuses an archive that could fill that disk.
fn check_room(node: &Node, archive: &Archive) -> Result {
    if !node.path("/var/lib/etcd/member").exists() {
        return Ok(());
    }
    let disk = rustix::fs::statvfs(node.path(DATA_FOLDER)).doing(format_args!("measure {DATA_FOLDER}"))?;
    let (free, needed) = (disk.f_bavail * disk.f_frsize / MIB, 3 * archive.tar.length / MIB + ETCD_RESERVE_MIB);
    if free < needed {
        return fail(format!(
            "the root disk of {} has {free}Mi free, and needs {needed}Mi: three times the archive, and 1Gi for etcd",
            rustix::system::uname().nodename().to_string_lossy()
        ));
    }
    Ok(())
}

/// Cleans up after an unpacking that was interrupted, if there was one. At boot, this runs before the kubelet starts.
pub fn recover(node: &Node) -> Result {
    let path = journal_path(node);
    if !path.exists() {
        return Ok(());
    }
    let journal: Journal = serde_json::from_str(&node::read(&path)?).doing(format_args!("parse {}", path.display()))?;
    let containerd = Containerd(node);
    containerd.untag_repository(REPOSITORY)?;
    // Within the same boot, only the process was killed. The kernel still has all that was written.
    if journal.boot_id != boot_id(node)? {
        // The dead pull's lease keeps its half-written blob, which the next pull would continue.
        containerd.end_temporary_leases()?;
        containerd.remove_snapshots(&suspect_layers(containerd.snapshots()?, &journal.earlier_snapshots))?;
    }
    flush_and_remove_journal(node)
}

/// The layers that are not among the `earlier` ones, each after its children.
///
/// A layer that a container rests on stays. No pod uses a staging name, so that layer is from an image that the kubelet
/// pulled meanwhile, and pulls are flushed.
fn suspect_layers(mut snapshots: Vec<Snapshot>, earlier: &BTreeSet<String>) -> Vec<String> {
    let mut suspects = Vec::new();
    loop {
        let parents = BTreeSet::from_iter(snapshots.iter().filter_map(|snapshot| snapshot.parent.clone()));
        let is_suspect_leaf =
            |it: &mut Snapshot| it.is_committed && !earlier.contains(&it.key) && !parents.contains(&it.key);
        let leaves = Vec::from_iter(snapshots.extract_if(.., is_suspect_leaf).map(|snapshot| snapshot.key));
        if leaves.is_empty() {
            return suspects;
        }
        suspects.extend(leaves);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_layers_go_from_the_top_down_unless_a_container_rests_on_them() {
        let snapshots = [
            ("base", None, true),
            ("new", Some("base"), true),
            ("newer", Some("new"), true),
            ("pulled", Some("base"), true),
            ("container", Some("pulled"), false),
            ("unused", None, true),
        ];
        let snapshots = snapshots.map(|(key, parent, is_committed)| Snapshot {
            key: key.into(),
            parent: parent.map(String::from),
            is_committed,
        });
        assert_eq!(suspect_layers(snapshots.into(), &["base".into(), "unused".into()].into()), ["newer", "new"]);
    }
}
