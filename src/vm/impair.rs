//! Applying a VM's impairments. QEMU slows and fails disks, and the guest's kernel does the rest.

use super::{Error, Result, disk_errors, guest_agent::GuestAgent, qmp::Qmp, throttle::DiskLimits};
use crate::{
    api::{
        SignedDuration,
        fault::FaultAction,
        impairment::{FaultDisk, FaultSettings, Impairment},
        machine::Machine,
    },
    host::files,
};

/// On the guest's disk, so that a fork, or a guest that has booted again, is known to need healing.
const MARKER: &str = "/var/lib/nestkube/impaired";
const RUNNER: [&str; 6] = ["timeout", "50", "flock", "/run/nestkube-impair.lock", "bash", "-c"];

/// Which part of the agent applies an impairment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Means {
    Qemu,
    Script,
    Clock,
}

impl Means {
    pub const ALL: [Self; 3] = [Self::Qemu, Self::Script, Self::Clock];

    pub fn of(impairment: &Impairment) -> Self {
        match impairment.action {
            FaultAction::SlowDisk | FaultAction::DiskError => Self::Qemu,
            FaultAction::ClockSkew => Self::Clock,
            _ => Self::Script,
        }
    }
}

fn settings_of(impairments: &[Impairment], action: FaultAction) -> impl Iterator<Item = &FaultSettings> {
    impairments.iter().filter(move |it| it.action == action).map(|it| &it.settings)
}

/// How far the guest's clock is to be ahead of the host's.
pub fn clock_offset(impairments: &[Impairment]) -> SignedDuration {
    settings_of(impairments, FaultAction::ClockSkew).map(FaultSettings::offset).sum()
}

/// Whether the script must be repeated, to take the room that the guest has made since.
pub fn fills_a_disk(impairments: &[Impairment]) -> bool {
    settings_of(impairments, FaultAction::FullDisk).next().is_some()
}

/// The stricter of the admin's limits and those of a SlowDisk fault.
fn disk_limits(impairments: &[Impairment], of_admin: DiskLimits) -> DiskLimits {
    let lower = |admin: u64, fault: Option<u64>| fault.filter(|fault| admin == 0 || *fault < admin).unwrap_or(admin);
    settings_of(impairments, FaultAction::SlowDisk).fold(of_admin, |limits, slow| DiskLimits {
        bytes_per_second: lower(limits.bytes_per_second, slow.throughput.map(|size| size.bytes())),
        iops: lower(limits.iops, slow.iops.map(u64::from)),
    })
}

pub async fn in_qemu(qmp: &mut Qmp, impairments: &[Impairment], machine: &Machine, of_admin: DiskLimits) -> Result<()> {
    disk_limits(impairments, of_admin).apply(qmp).await?;
    let failing = settings_of(impairments, FaultAction::DiskError).filter_map(|it| it.disk_of(machine));
    disk_errors::apply(qmp, &Vec::from_iter(failing)).await
}

/// The script's arguments NETEM, RATE, ROOT and DATA.
fn arguments(impairments: &[Impairment], machine: &Machine) -> [String; 4] {
    let delays = settings_of(impairments, FaultAction::Latency)
        .map(|it| format!("delay {}ms {}ms", it.delay().as_millis(), it.jitter().as_millis()));
    let losses = settings_of(impairments, FaultAction::PacketLoss).filter_map(|it| it.percent);
    let netem = Vec::from_iter(delays.chain(losses.map(|percent| format!("loss {percent}%"))));
    let rate = settings_of(impairments, FaultAction::Bandwidth).find_map(FaultSettings::bits_per_second);
    let [root, data] = [FaultDisk::Root, FaultDisk::Data].map(|disk| {
        let is_full = settings_of(impairments, FaultAction::FullDisk).any(|it| it.disk_of(machine) == Some(disk));
        if is_full { "full".into() } else { String::new() }
    });
    [netem.join(" "), rate.map(|bits| bits.to_string()).unwrap_or_default(), root, data]
}

/// Gives the guest exactly these faults of its network and file systems. One that never had any starts no process.
pub async fn in_guest(guest: &GuestAgent, impairments: &[Impairment], machine: &Machine) -> Result<()> {
    let arguments = arguments(impairments, machine);
    if arguments.iter().all(String::is_empty) && !guest.has_file(MARKER).await? {
        return Ok(());
    }
    let script = ["source /dev/stdin", "nestkube-impair", MARKER];
    let command = Vec::from_iter(RUNNER.into_iter().chain(script).chain(arguments.iter().map(String::as_str)));
    let output = guest.run(&command, include_bytes!("impair.sh")).await?;
    if output.status == 0 {
        return Ok(());
    }
    let cause = format!("status {}: {}", output.status, files::last_lines(&String::from_utf8_lossy(&output.stderr), 3));
    Err(Error::Refused { peer: "the guest", command: "the change of its faults".into(), cause })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn all() -> Vec<Impairment> {
        from_value(json!([
            {"id": "a", "action": "Latency", "delay": "2s", "jitter": "5ms"},
            {"id": "b", "action": "PacketLoss", "percent": 0.5},
            {"id": "c", "action": "Bandwidth", "rate": "2Mbit"},
            {"id": "d", "action": "FullDisk", "disk": "Data"},
            {"id": "e", "action": "SlowDisk", "throughput": "2Mi", "iops": 500},
        ]))
        .unwrap()
    }

    #[test]
    fn faults_of_different_kinds_add_up() {
        let machine = Machine::resolve(&None).with_data_disk();
        assert_eq!(arguments(&all(), &machine), ["delay 2000ms 5ms loss 0.5%", "2000000", "", "full"]);
        assert_eq!(arguments(&[], &machine), [""; 4]);
    }

    #[test]
    fn a_slow_disk_never_lifts_the_admins_limits_and_leaves_them_behind() {
        let of_admin = DiskLimits { bytes_per_second: 0, iops: 100 };
        assert_eq!(disk_limits(&all(), of_admin), DiskLimits { bytes_per_second: 2 << 20, iops: 100 });
        assert_eq!(disk_limits(&[], of_admin), of_admin);
    }
}
