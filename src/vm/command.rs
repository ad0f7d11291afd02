//! QEMU's command line. It is made of numbers, addresses and [`PlainName`]s, so no text can become an option.

use std::{fmt, fs::File, net::Ipv4Addr, os::fd::RawFd, path::Path};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, disk::Role};
use crate::{
    api::{
        addressing::{Slot, mac_on_lan},
        machine::{Accelerator, Equipment, Machine},
        units::Size,
        workloads::Mount,
    },
    host::{files, sockets::descriptor_path, tools::QemuVersion},
};

/// Text that QEMU, the kernel and a shell all read as one word: letters, digits and dashes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PlainName(String);

impl TryFrom<String> for PlainName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if plain && (1..=63).contains(&text.len()) && !text.starts_with('-') {
            Ok(Self(text))
        } else {
            Err(Error::NotAName(text))
        }
    }
}

impl fmt::Display for PlainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Everything that a guest can see of its machine. It is stored with the VM, and saved memory loads only into the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hardware {
    pub uuid: PlainName,
    pub host_name: PlainName,
    pub slot: Slot,
    pub address: Ipv4Net,
    pub gateway: Ipv4Addr,
    pub machine: Machine,
    pub accelerator: Accelerator,
    /// The version of the q35 machine type.
    pub machine_version: (u32, u32),
    /// Whether the VM is on a LAN, where its MAC address must differ from those of other clusters.
    #[serde(default)]
    pub on_lan: bool,
    #[serde(default)]
    pub kvm_features: KvmFeatures,
    /// Whether the guest has a balloon device, through which it gives its free pages back.
    #[serde(default)]
    pub balloon: bool,
    /// Whether the host's kernel serves the network card. The guest may then use fewer of the card's features.
    #[serde(default)]
    pub vhost_net: bool,
}

impl Hardware {
    /// This machine for a boot on this host, with all the devices that the host can give it.
    pub fn fitted_to(self, qemu: QemuVersion, accelerator: Accelerator) -> Self {
        let machine_version = self.machine_version.min((qemu.0, qemu.1));
        let (balloon, vhost_net) = (maps_read_only(qemu), open_vhost_net(accelerator).is_some());
        Self { accelerator, machine_version, balloon, vhost_net, ..self }
    }
}

/// The kernel's server of network cards, if the host has it and the accelerator can use it.
pub fn open_vhost_net(accelerator: Accelerator) -> Option<File> {
    accelerator.tuning().runs_on_host_cpu.then(|| files::open_to_write(Path::new("/dev/vhost-net")).ok()).flatten()
}

/// Which of SMM, performance counters and nested virtualisation a KVM guest gets. Each widens what a guest can reach
/// of the host's kernel, and saved memory loads only into a machine with the same ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum KvmFeatures {
    /// All features that the host has, unless the machine turns one off. VMs of the first release have these.
    #[default]
    OfHost,
    /// Only the features that the machine asks for. Every new VM has these.
    Requested,
}

impl KvmFeatures {
    /// The options for `-machine`, and the value of `-cpu`.
    fn options(self, equipment: &Equipment) -> (&'static str, String) {
        let is_on = |asked: Option<bool>| asked.unwrap_or(self == Self::OfHost);
        let nesting = if is_on(equipment.nested_virtualization) { "" } else { ",-vmx,-svm" };
        let counters = if is_on(equipment.performance_counters) { "" } else { ",pmu=off" };
        // Without `enforce`, a host that lacks a feature of the model would leave it out, and another would not.
        let model = cpu_model(equipment).map_or("host".into(), |model| format!("{model},enforce"));
        (if self == Self::OfHost { "" } else { ",smm=off" }, format!("{model}{nesting}{counters}"))
    }
}

fn cpu_model(equipment: &Equipment) -> Option<PlainName> {
    equipment.cpu_model.clone()?.try_into().ok()
}

/// What backs the guest's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory<File> {
    /// An ordinary VM, which boots.
    Anonymous,
    /// Waits for another VM's state, and writes its memory to the file.
    Receiving(File),
    /// Waits for saved device state, and maps the file copy-on-write.
    CopyOnWrite(File),
}

/// The file descriptors that QEMU inherits.
#[derive(Clone, Debug)]
pub struct Descriptors {
    pub boot: BootDescriptors,
    pub initrd: RawFd,
    pub guest_agent: RawFd,
    pub tap: RawFd,
    pub vhost_net: Option<RawFd>,
    /// The root disk's overlay, followed by its backing files. A VM that only receives memory has none.
    pub disks: Vec<RawFd>,
    /// The same chain for each extra disk, and then for the data disk.
    pub extra_disks: Vec<Vec<RawFd>>,
    /// The connection to the virtiofsd of each host folder.
    pub shares: Vec<RawFd>,
    pub memory: Memory<RawFd>,
}

/// The file descriptors that every QEMU needs to boot a kernel and be monitored.
#[derive(Clone, Copy, Debug)]
pub struct BootDescriptors {
    pub kernel: RawFd,
    pub console: RawFd,
    pub qmp: RawFd,
    /// /dev/kvm, for a QEMU that can take it as a descriptor.
    pub kvm: Option<RawFd>,
}

const KERNEL_ARGUMENTS: &str = "console=ttyS0 panic=-1 quiet";
const NODE_KERNEL_ARGUMENTS: &str = "root=/dev/vda rw net.ifnames=0";
/// `tsc=reliable` and `no_timer_check` keep a guest that is short of CPU from giving up its fast clock or its timer.
///
/// `highres=off` and `mitigations=off` avoid switches of address space, each of which empties the emulator's caches. With
/// high-resolution timers, every Go runtime wakes up every 20 µs. Page-table isolation switches at every system call.
const EMULATION_KERNEL_ARGUMENTS: &str = "tsc=reliable no_timer_check highres=off mitigations=off \
    systemd.setenv=GOMAXPROCS=1 systemd.setenv=GOGC=400 systemd.setenv=HTTP2_PING_TIMEOUT_SECONDS=120";

/// The guest finds its data disk by this serial number. No extra disk can have it, since their names are in lower case.
const DATA_DISK_SERIAL: &str = "NESTKUBE-DATA";

/// QEMU can emulate AMD's virtualisation, and not Intel's.
pub const EMULATED_NESTING_CPU: &str = "qemu64,+svm,+npt,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq";

#[derive(Default)]
struct Arguments(Vec<String>);

impl Arguments {
    fn add(&mut self, option: &str, value: impl fmt::Display) {
        self.0.extend([option.into(), value.to_string()]);
    }

    /// Adds `descriptor` to a file descriptor set, and returns the path by which QEMU uses it without opening a file.
    fn file(&mut self, descriptor: RawFd) -> String {
        self.add("-add-fd", format!("fd={descriptor},set={descriptor}"));
        format!("/dev/fdset/{descriptor}")
    }

    fn boot(
        accelerator: Accelerator,
        machine: &str,
        features: KvmFeatures,
        equipment: &Equipment,
        files: BootDescriptors,
    ) -> Self {
        let mut all = Self(["-nodefaults", "-no-user-config", "-no-reboot"].map(String::from).into());
        all.add("-display", "none");
        all.add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
        match accelerator {
            Accelerator::Kvm => {
                let device = files.kvm.map(|kvm| format!(",device={}", all.file(kvm))).unwrap_or_default();
                let (options, cpu) = features.options(equipment);
                all.add("-machine", format!("{machine}{options}"));
                all.add("-accel", format!("kvm{device}"));
                all.add("-cpu", cpu);
            }
            Accelerator::Emulated => {
                // Saved memory loads only into the same machine.
                all.add("-machine", format!("{machine},hpet=off,smm=off"));
                // A control plane's translated code outgrows the default of 1 GiB while it starts.
                all.add("-accel", "tcg,thread=multi,tb-size=2047");
                let nests = equipment.nested_virtualization == Some(true);
                let default = if nests { EMULATED_NESTING_CPU } else { "Westmere" };
                all.add("-cpu", cpu_model(equipment).map_or(default.into(), |model| model.0));
            }
        }
        all.add("-kernel", descriptor_path(files.kernel).display());
        let console = all.file(files.console);
        all.add("-chardev", format!("file,id=console,path={console},append=on"));
        all.add("-serial", "chardev:console");
        all.add("-chardev", format!("socket,id=qmp,fd={},server=on,wait=off", files.qmp));
        all.add("-mon", "chardev=qmp,mode=control");
        all
    }

    fn memory(&mut self, machine: &Machine, files: &Descriptors, qemu: QemuVersion) {
        let memory = files.memory;
        let file =
            |descriptor: RawFd| format!("memory-backend-file,mem-path={}", descriptor_path(descriptor).display());
        let backend = match memory {
            // virtiofsd reads and writes the guest's memory itself.
            Memory::Anonymous if !files.shares.is_empty() => "memory-backend-memfd,share=on".into(),
            Memory::Anonymous => "memory-backend-ram".into(),
            Memory::Receiving(target) => format!("{},share=on", file(target)),
            Memory::CopyOnWrite(saved) if maps_read_only(qemu) => {
                format!("{},share=off,readonly=on,rom=off", file(saved))
            }
            Memory::CopyOnWrite(saved) => format!("{},share=off", file(saved)),
        };
        self.add("-m", format!("{}M", machine.memory.mib()));
        self.add("-object", format!("{backend},id=ram,size={}M", machine.memory.mib()));
        if memory != Memory::Anonymous {
            self.0.push("-S".into());
            self.add("-incoming", "defer");
        }
    }

    fn disk(&mut self, role: Role, serial: Option<PlainName>, size: Size, disks: &[RawFd]) {
        let mut node = match Vec::from_iter(disks.iter().map(|disk| self.file(*disk))) {
            none if none.is_empty() => json!({"driver": "null-co", "size": size.bytes()}),
            chain => qcow2_chain(&chain),
        };
        let id = role.node_name();
        node["node-name"] = json!(id);
        self.add("-blockdev", node);
        let serial = serial.map(|serial| format!(",serial={serial}")).unwrap_or_default();
        self.add("-device", format!("virtio-blk-pci,drive={id}{serial}"));
    }
}

/// The options of an overlay and its backing files, which QEMU then does not look for in their headers.
pub fn qcow2_chain(paths: &[String]) -> Value {
    let mut node = json!(null);
    for (depth, path) in paths.iter().enumerate().rev() {
        // After a restore, QEMU would drop the host's cache of files that other VMs are reading.
        let file = json!({"driver": "file", "filename": path, "read-only": depth > 0, "drop-cache": false});
        node = json!({"driver": "qcow2", "read-only": depth > 0, "file": file, "backing": node});
    }
    (node["discard"], node["detect-zeroes"]) = (json!("unmap"), json!("unmap"));
    node
}

/// Whether QEMU can map a file copy-on-write without the right to write to it.
pub fn maps_read_only(qemu: QemuVersion) -> bool {
    qemu >= QemuVersion(8, 2)
}

/// Whether QEMU can take /dev/kvm as a descriptor. An older one opens it, as a member of the device's group.
pub fn takes_kvm_descriptor(qemu: QemuVersion) -> bool {
    qemu >= QemuVersion(9, 0)
}

/// Boots a kernel with no disk, which ends in a panic if the accelerator works.
pub fn trial(accelerator: Accelerator, files: BootDescriptors) -> Vec<String> {
    let mut all = Arguments::boot(accelerator, "q35", KvmFeatures::Requested, &Equipment::default(), files);
    all.add("-m", "256M");
    all.add("-append", KERNEL_ARGUMENTS);
    all.0
}

/// The command line of a node's QEMU. `counter_khz` is the rate of the host's time-stamp counter.
pub fn node(hardware: &Hardware, files: &Descriptors, qemu: QemuVersion, counter_khz: Option<u64>) -> Vec<String> {
    let Hardware {
        uuid,
        host_name,
        slot,
        address,
        gateway,
        machine,
        accelerator,
        machine_version,
        on_lan,
        kvm_features,
        balloon,
        vhost_net: _,
    } = hardware;
    let machine_type =
        format!("pc-q35-{}.{},memory-backend=ram,sata=off,smbus=off", machine_version.0, machine_version.1);
    let mut all = Arguments::boot(*accelerator, &machine_type, *kvm_features, &machine.equipment, files.boot);
    all.add("-name", host_name);
    all.add("-uuid", uuid);
    all.add("-smp", machine.cpus);
    all.memory(machine, files, qemu);

    let identity = format!(
        "systemd.hostname={host_name} systemd.set_credential=nestkube.address:{address} \
         systemd.set_credential=nestkube.gateway:{gateway}"
    );
    let mut kernel = vec![KERNEL_ARGUMENTS, NODE_KERNEL_ARGUMENTS, &identity];
    let counter = counter_khz.map(|rate| format!("tsc_early_khz={rate}"));
    if accelerator.tuning().is_slow {
        kernel.push(EMULATION_KERNEL_ARGUMENTS);
    }
    if accelerator.tuning().uses_host_counter_rate {
        kernel.extend(counter.as_deref());
    }
    all.add("-initrd", descriptor_path(files.initrd).display());
    all.add("-append", kernel.join(" "));

    all.disk(Role::Root, None, machine.disk, &files.disks);
    let vhost = files.vhost_net.map(|device| format!(",vhost=on,vhostfd={device}")).unwrap_or_default();
    all.add("-netdev", format!("tap,id=net,fd={}{vhost}", files.tap));
    let mac = if *on_lan { mac_on_lan(address.addr()) } else { slot.mac() };
    all.add("-device", format!("virtio-net-pci,netdev=net,mac={mac},romfile="));
    all.add("-device", "virtio-rng-pci");
    all.add("-device", "vmgenid");
    all.add("-device", "virtio-serial-pci,max_ports=2");
    all.add("-chardev", format!("socket,id=guest,fd={},server=on,wait=off", files.guest_agent));
    all.add("-device", "virtserialport,chardev=guest,name=org.qemu.guest_agent.0");
    // Last, so that the devices above keep their places and the root disk its name.
    for (index, (disk, chain)) in machine.equipment.extra_disks.iter().zip(&files.extra_disks).enumerate() {
        all.disk(Role::Extra(index), disk.name.clone().try_into().ok(), disk.size, chain);
    }
    // After the extra disks, which are /dev/vdb and onwards on every node.
    if let Some((size, chain)) = machine.data_disk.zip(files.extra_disks.last()) {
        all.disk(Role::Data, Some(PlainName(DATA_DISK_SERIAL.into())), size, chain);
    }
    for (index, share) in files.shares.iter().enumerate() {
        all.add("-chardev", format!("socket,id=share{index},fd={share}"));
        all.add("-device", format!("vhost-user-fs-pci,chardev=share{index},tag={}", Mount::tag(index)));
    }
    // A QEMU that could write to a snapshot's memory would punch a hole into it for each page that one fork frees.
    if *balloon && maps_read_only(qemu) {
        all.add("-device", "virtio-balloon-pci,free-page-reporting=on");
    }
    all.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(accelerator: Accelerator, kvm: Option<RawFd>) -> String {
        line_of(resolve(json!({})), KvmFeatures::Requested, accelerator, kvm)
    }

    fn resolve(spec: Value) -> Machine {
        Machine::resolve(&serde_json::from_value(spec).unwrap())
    }

    fn line_of(machine: Machine, kvm_features: KvmFeatures, accelerator: Accelerator, kvm: Option<RawFd>) -> String {
        let further_disks = machine.equipment.extra_disks.len() + usize::from(machine.data_disk.is_some());
        let hardware = Hardware {
            uuid: "0-1".to_owned().try_into().unwrap(),
            host_name: "worker-1".to_owned().try_into().unwrap(),
            slot: Slot(1),
            address: "10.213.0.11/24".parse().unwrap(),
            gateway: "10.213.0.1".parse().unwrap(),
            machine,
            on_lan: false,
            kvm_features,
            balloon: false,
            vhost_net: false,
            accelerator,
            machine_version: (7, 2),
        };
        let boot = BootDescriptors { kernel: 3, console: 4, qmp: 5, kvm };
        let files = Descriptors {
            boot,
            initrd: 6,
            guest_agent: 7,
            tap: 8,
            vhost_net: None,
            disks: vec![9, 10],
            extra_disks: (20..).take(further_disks).map(|descriptor| vec![descriptor]).collect(),
            shares: Vec::new(),
            memory: Memory::Anonymous,
        };
        node(&hardware, &files, QemuVersion(10, 0), Some(2_500_000)).join(" ")
    }

    #[test]
    fn kvm_differs_from_emulation_only_by_the_accelerator_and_its_tuning() {
        let untuned = line(Accelerator::Emulated, None)
            .replace(
                ",hpet=off,smm=off -accel tcg,thread=multi,tb-size=2047 -cpu Westmere",
                ",smm=off -accel kvm -cpu host,-vmx,-svm,pmu=off",
            )
            .replace(&format!(" {EMULATION_KERNEL_ARGUMENTS} tsc_early_khz=2500000"), "");
        assert_eq!(line(Accelerator::Kvm, None), untuned);
        assert!(untuned.contains("-sandbox on,") && untuned.contains("-machine pc-q35-7.2,"));
        let by_descriptor = line(Accelerator::Kvm, Some(11));
        assert!(
            by_descriptor.contains("-add-fd fd=11,set=11") && by_descriptor.contains("-accel kvm,device=/dev/fdset/11")
        );
    }

    #[test]
    fn a_new_kvm_guest_gets_only_what_it_asks_for_and_a_stored_one_keeps_its_machine() {
        let (new, stored) = (KvmFeatures::Requested, KvmFeatures::default());
        for (features, machine, expected) in [
            (new, json!({}), "smbus=off,smm=off -accel kvm -cpu host,-vmx,-svm,pmu=off "),
            (new, json!({"nestedVirtualization": true}), "smbus=off,smm=off -accel kvm -cpu host,pmu=off "),
            (new, json!({"performanceCounters": true}), "smbus=off,smm=off -accel kvm -cpu host,-vmx,-svm "),
            (new, json!({"cpuModel": "EPYC-Rome"}), "smm=off -accel kvm -cpu EPYC-Rome,enforce,-vmx,-svm,pmu=off "),
            (new, json!({"cpuModel": "EPYC,+svm"}), "smm=off -accel kvm -cpu host,-vmx,-svm,pmu=off "),
            (stored, json!({}), "smbus=off -accel kvm -cpu host "),
            (stored, json!({"nestedVirtualization": false}), "smbus=off -accel kvm -cpu host,-vmx,-svm "),
        ] {
            let line = line_of(resolve(machine), features, Accelerator::Kvm, None);
            assert!(line.contains(expected), "{line}");
        }
    }

    #[test]
    fn the_data_disk_comes_after_every_other_device_and_moves_none() {
        let machine = resolve(json!({"extraDisks": [{"name": "data", "size": "1Gi"}]}));
        let [without, with] = [machine.clone(), machine.with_data_disk()]
            .map(|machine| line_of(machine, KvmFeatures::Requested, Accelerator::Kvm, None));
        let added = with.strip_prefix(&without).unwrap();
        assert!(added.contains("/dev/fdset/21") && added.ends_with("drive=data,serial=NESTKUBE-DATA"), "{added}");
    }

    #[test]
    fn no_text_can_become_an_option_or_a_kernel_argument() {
        for text in ["a init=/bin/sh", "a,process=b", "a\nb", "-a", "../a", "$(a)", "", &"a".repeat(64)] {
            assert!(PlainName::try_from(text.to_owned()).is_err(), "{text}");
            assert!(serde_json::from_value::<PlainName>(json!(text)).is_err(), "{text}");
        }
    }
}
