//! The machine as a test sees it from inside its namespaces.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use nestkube::host::process::Process;

use super::{Ran, run};

pub fn require_namespace() {
    let inside = std::env::var_os("NESTKUBE_TEST_NAMESPACE").is_some();
    assert!(inside, "this test must run inside scripts/in-namespace; use `make test ONLY=name`");
}

pub fn sh(script: &str) -> Ran {
    require_namespace();
    run(Command::new("sh").args(["-ec", script]), &[])
}

/// Runs a script when dropped, to put the namespace back for the next test.
pub struct Undo(pub String);

impl Undo {
    pub fn after(script: &str, undo: &str) -> Self {
        sh(script).ok();
        Self(undo.into())
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let undone = sh(&self.0);
        assert!(undone.succeeded() || std::thread::panicking(), "{undone:?}");
    }
}

/// A network namespace with the bridge `pods` at `prefix`.1, routed by way of the test's own over a link with this MTU.
pub fn routed_host(name: &str, prefix: &str, mtu: u32) -> Undo {
    let script = format!(
        "ip netns add {name}; ip link add {name} mtu {mtu} up type veth peer name uplink mtu {mtu} netns {name}
         printf '%s\\n' 'link set lo up' 'link add pods address 02:00:00:00:00:02 up type bridge' 'link set uplink up' \
           'address add {prefix}.1/24 dev pods' 'route add default via 198.51.100.2 dev uplink onlink' | ip -n {name} -batch -
         ip route add {prefix}.0/24 via {prefix}.1 dev {name} onlink
         echo 1 | tee /proc/sys/net/ipv4/ip_forward | ip netns exec {name} tee /proc/sys/net/ipv4/ip_forward"
    );
    Undo::after(&script, &format!("ip link delete {name}; ip netns delete {name}"))
}

/// Sets the test namespace's own resolv.conf to `line`, by writing it in place.
pub fn set_resolver(line: &str) -> Undo {
    Undo::after(&format!("echo '{line}' >/etc/resolv.conf"), "echo 'nameserver 198.51.100.1' >/etc/resolv.conf")
}

/// The command line of every living process but this one, by its id.
pub fn processes() -> BTreeMap<u32, String> {
    let process = |entry: fs::DirEntry| {
        let pid: u32 = entry.file_name().to_str()?.parse().ok()?;
        let command = fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ");
        (!command.is_empty() && pid != std::process::id()).then_some((pid, command))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
}

/// Whether any thread of the process is left. Until the last has ended, the process holds its locks and ports, even
/// if its command line is gone.
pub fn alive(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status"));
    status.is_ok_and(|status| !(status.contains("State:\tZ") && status.contains("Threads:\t1\n")))
}

pub fn process_in(folder: &Path) -> Option<u32> {
    Process::find(folder).unwrap().and_then(|process| process.id())
}

/// A description of everything on the host that a deleted cluster could leave behind.
pub fn host_state() -> String {
    let network = sh("ip -brief link; ip -4 -brief address; ip route; ip netns; nft list ruleset; \
                      ss -Hlntu | awk '{print $1, $5}' | sort; cat /proc/sys/net/ipv4/ip_forward /proc/self/mounts");
    let mut processes = processes();
    // A backup of the host API may be under way at any time.
    processes.retain(|_, command| !["/etcdctl ", "/etcdutl "].iter().any(|tool| command.contains(tool)));
    format!("{}{processes:#?}", network.ok())
}
