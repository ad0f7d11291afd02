//! The calls to containerd, through `ctr`.

use std::process::{Command, Stdio};

use super::{Node, Result, archive::Descriptor, node};

pub const DATA_FOLDER: &str = "/var/lib/containerd";
const SKIP_METADATA: &str = "--skip-metadata";

/// A layer that containerd has unpacked, or the writable layer of a container.
#[derive(Debug, PartialEq)]
pub struct Snapshot {
    pub key: String,
    pub parent: Option<String>,
    /// True for an image's layer.
    pub is_committed: bool,
}

pub struct Containerd<'a>(pub &'a Node);

impl Containerd<'_> {
    fn ctr(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.0.path("/usr/bin/ctr"));
        command.args(["--namespace", "k8s.io"]).args(arguments);
        command
    }

    /// Runs one command on all `objects`, unless there are none.
    fn run_on(&self, arguments: &[&str], objects: &[String]) -> Result {
        if objects.is_empty() { Ok(()) } else { node::run(self.ctr(arguments).args(objects)).map(drop) }
    }

    /// Pulls and unpacks an image from a registry on loopback. containerd does not flush what it unpacks.
    pub fn pull(&self, name: &str, target: &Descriptor) -> Result {
        let mut pull = self.ctr(&["images", "pull", "--plain-http"]);
        // ctr 2 asks for the manifests of all platforms, which an archive may lack. ctr 1 does not, and has no such flag.
        if target.is_index() && node::run(&mut self.ctr(&["images", "pull", "--help"]))?.contains(SKIP_METADATA) {
            pull.arg(SKIP_METADATA);
        }
        let child = node::spawn(pull.arg(name).stdin(Stdio::null()).stdout(Stdio::null()))?;
        node::wait(&pull, child).map(drop)
    }

    /// Points each of `names` at the image `source`. The transfer service updates a name in one transaction, whereas
    /// ctr by itself would delete the name and then create it.
    pub fn tag(&self, source: &str, names: &[String]) -> Result {
        self.run_on(&["images", "tag", "--local=false", source], names)
    }

    /// Keeps the kubelet from ever collecting an image.
    pub fn pin(&self, name: &str) -> Result {
        node::run(&mut self.ctr(&["images", "label", name, "io.cri-containerd.pinned=pinned"])).map(drop)
    }

    /// Removes the names in a repository of any registry on loopback, and collects what only they have kept.
    pub fn untag_repository(&self, repository: &str) -> Result {
        let filter = format!(r#"name~="^127[.]0[.]0[.]1:[0-9]+/{repository}:""#);
        let names = node::run(&mut self.ctr(&["images", "list", "--quiet", &filter]))?;
        self.run_on(&["images", "delete", "--sync"], &Vec::from_iter(names.lines().map(String::from)))
    }

    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(parse_snapshots(&node::run(&mut self.ctr(&["snapshots", "list"]))?))
    }

    /// A snapshot must come after its children.
    pub fn remove_snapshots(&self, keys: &[String]) -> Result {
        self.run_on(&["snapshots", "delete"], keys)
    }

    /// Ends the leases that clients take for the time of an import or a pull, and collects what only those have kept.
    pub fn end_temporary_leases(&self) -> Result {
        let leases = node::run(&mut self.ctr(&["leases", "list", "--quiet", r#"labels."containerd.io/gc.expire""#]))?;
        self.run_on(&["leases", "delete", "--sync"], &Vec::from_iter(leases.lines().map(String::from)))
    }
}

/// Reads the table of KEY, PARENT and KIND. A parent may be empty, and the key of a layer that is being unpacked has a
/// space in it, so the header says where the columns begin.
fn parse_snapshots(table: &str) -> Vec<Snapshot> {
    let mut lines = table.lines();
    let columns = lines.next().and_then(|header| header.find("PARENT").zip(header.find("KIND")));
    let parse = |line: &str| {
        let (parent_column, kind_column) = columns?;
        let parent = line.get(parent_column..kind_column)?.trim();
        Some(Snapshot {
            key: line.get(..parent_column)?.trim().into(),
            parent: (!parent.is_empty()).then(|| parent.into()),
            is_committed: line.get(kind_column..)?.trim() == "Committed",
        })
    };
    lines.filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_may_lack_a_parent_or_have_a_space_in_its_key() {
        let table = "KEY                PARENT   KIND      \n\
                     extract-1 sha256:b sha256:a Active    \n\
                     sha256:a                    Committed \n";
        let unpacking =
            Snapshot { key: "extract-1 sha256:b".into(), parent: Some("sha256:a".into()), is_committed: false };
        let base = Snapshot { key: "sha256:a".into(), parent: None, is_committed: true };
        assert_eq!(parse_snapshots(table), [unpacking, base]);
    }
}
