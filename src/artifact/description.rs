//! An artifact's config, and the limits that it must be within.
//!
//! What an artifact describes has not passed the API server's rules for a LocalCluster. So this repeats those of them
//! that protect the host. Settings that only reach the guests are not checked: the artifact's maker is root there.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Result;
use crate::{
    api::{
        Timestamp,
        addressing::{MAX_NODES, NEVER_REACHED, Ranges},
        cluster::Dns,
        ids::ImageId,
        machine::{Accelerator, Machine},
        names,
        snapshot::{Source, SourceNode},
        units::Size,
        workloads::{LocalRegistry, Registries, Workloads},
    },
    image::layout::unusable,
    vm::{
        command::{Hardware, KvmFeatures, PlainName},
        host_profile::HostProfile,
    },
};

/// From 1970 to 2286.
const SECONDS: std::ops::Range<i64> = 0..10_000_000_000;
const OLDEST_MACHINE: (u32, u32) = (7, 2);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub taken_at: Timestamp,
    pub source: Source,
    /// In the order of the source's nodes.
    pub nodes: Vec<SavedNode>,
    /// The length of each file, by its name in the artifact.
    pub lengths: BTreeMap<String, u64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedNode {
    pub image: ImageId,
    pub hardware: Hardware,
    pub saved_on: HostProfile,
}

fn require(holds: bool, what_is_wrong: &str) -> Result<()> {
    if holds { Ok(()) } else { unusable(what_is_wrong) }
}

impl Description {
    /// Checks the limits, and drops the settings that refer to the place where the snapshot was taken.
    ///
    /// At another place, those would name someone else's Secrets, servers and Nodes. A forged artifact could use them
    /// to have a Secret copied into its guests, or a port of the host opened to them.
    pub fn portable(mut self) -> Result<Self> {
        self.check()?;
        let source = &mut self.source;
        let local = source.workloads.local_registry().map(|_| LocalRegistry::default());
        let registries = local.map(|local| Registries { local: Some(local), ..Registries::default() });
        source.workloads = Workloads { storage: source.workloads.storage.take(), registries, ..Workloads::default() };
        source.dns = Dns { upstreams: Vec::new(), check_names: Vec::new(), ..source.dns.clone() };
        (source.host, source.resolved.placement) = Default::default();
        source.pools.iter_mut().for_each(|pool| pool.template.placement = None);
        for node in &mut self.nodes {
            node.hardware.kvm_features = KvmFeatures::Requested;
        }
        Ok(self)
    }

    /// Replaces each id of a node image.
    pub fn rename_images(&mut self, ids: &BTreeMap<ImageId, ImageId>) -> Result<()> {
        let of_source = self.source.nodes.iter_mut().flat_map(|node| &mut node.image).chain([&mut self.source.image]);
        for id in of_source.chain(self.nodes.iter_mut().map(|node| &mut node.image)) {
            *id = ids.get(id).cloned().map_or_else(|| unusable("it lacks one of its node images"), Ok)?;
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let source = &self.source;
        let setups = source.pools.iter().map(|pool| &pool.template.setup).chain([&source.resolved.setup]);
        require(
            setups.flat_map(|setup| &setup.files).all(|file| file.content_from.is_none()),
            "its `files` have contentFrom, and no other namespace may supply that content to new nodes",
        )?;
        let mut its_names = source.pools.iter().map(|pool| &pool.name).chain(&source.cluster_name);
        require(its_names.all(|name| name.len() <= 63 && names::is_name(name)), "a name in it is not valid")?;
        let times = source.certificates_expire_at.iter().chain([&source.initialized_at]).map(|time| time.0);
        require(
            times.chain([self.taken_at]).all(|time| SECONDS.contains(&time.as_second())),
            "a date in it is absurd",
        )?;
        require(source.pools.len() <= MAX_NODES as usize, "it has too many NodePools")?;
        require([1, 3, 5].contains(&source.resolved.control_plane_replicas), "its control plane has no valid size")?;
        check_ranges(&source.resolved.ranges)?;
        check_machine(&source.resolved.control_plane_machine)?;

        let slots = BTreeSet::from_iter(source.nodes.iter().map(|node| node.slot));
        let is_whole = slots.len() == source.nodes.len()
            && slots.len() == self.nodes.len()
            && source.nodes.iter().any(|node| node.pool.is_none());
        require(is_whole, "its list of nodes is not valid")?;
        source.nodes.iter().zip(&self.nodes).try_for_each(|(node, saved)| check_node(source, node, saved))
    }
}

fn check_ranges(Ranges { nodes, pods, services }: &Ranges) -> Result<()> {
    let all = [(nodes, 16..=28), (pods, 8..=24), (services, 12..=27)];
    for (index, (range, prefixes)) in all.iter().enumerate() {
        let mut others = all[..index].iter().map(|(other, _)| *other).chain(&NEVER_REACHED);
        let is_apart = others.all(|other| !other.contains(*range) && !range.contains(other));
        let is_valid = is_apart && prefixes.contains(&range.prefix_len()) && range.trunc() == **range;
        require(is_valid, &format!("its address range {range} is not allowed"))?;
    }
    Ok(())
}

fn check_machine(machine: &Machine) -> Result<()> {
    let equipment = &machine.equipment;
    let mut disks = equipment.extra_disks.iter().map(|disk| disk.size).chain([machine.disk]).chain(machine.data_disk);
    let is_within_limits = (1..=64).contains(&machine.cpus)
        && (Size::from_mib(512)..=Size::from_gib(512)).contains(&machine.memory)
        && equipment.extra_disks.len() <= 8
        && disks.all(|size| (Size::from_mib(1)..=Size::from_gib(2048)).contains(&size));
    require(is_within_limits, "one of its machines is beyond the limits of a LocalCluster")?;
    let mut names = equipment.extra_disks.iter().map(|disk| &disk.name).chain(&equipment.cpu_model);
    require(names.all(|name| PlainName::try_from(name.clone()).is_ok()), "a disk's or a CPU model's name is not valid")
}

/// The quotas and the host's admission count the source's machine, and QEMU gets the saved one.
fn check_node(source: &Source, node: &SourceNode, SavedNode { image, hardware, saved_on }: &SavedNode) -> Result<()> {
    check_machine(&node.machine)?;
    let (ranges, mut asked_for) = (&source.resolved.ranges, node.machine.clone());
    // A fork that has booted from its disks has lost its CPU model.
    asked_for.equipment.cpu_model.take_if(|_| hardware.machine.equipment.cpu_model.is_none());
    let agrees = u32::from(node.slot.0) < MAX_NODES
        && names::slot_of(&node.node_name) == Some(node.slot)
        && node.pool.iter().all(|name| source.pools.iter().any(|pool| pool.name == *name))
        && image == node.image.as_ref().unwrap_or(&source.image)
        && (hardware.slot, hardware.host_name.to_string()) == (node.slot, node.node_name.clone())
        && (hardware.address, hardware.gateway) == (ranges.on_link(ranges.node(node.slot)), ranges.gateway())
        && !hardware.on_lan
        && !hardware.machine.differs_from(&asked_for)
        && hardware.machine.data_disk.is_none_or(|size| Some(size) == node.machine.data_disk)
        && (OLDEST_MACHINE..=saved_on.qemu).contains(&hardware.machine_version);
    require(agrees, &format!("the VM in slot {} is not the node that it describes", node.slot))?;
    require(
        hardware.accelerator == Accelerator::Emulated || hardware.kvm_features == KvmFeatures::Requested,
        "its VMs were created on KVM by the first release, with features that no new VM gets; use a new cluster",
    )
}
