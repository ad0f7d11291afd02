//! Enforces NetworkPolicies for the built-in CNI, with nftables, on each node for its own pods.
//!
//! **Safety: a new pod is never open.** A watch may lag behind the API server. So before a pod's first container starts,
//! the CNI plugin has the enforcer read the policies of the pod's namespace from the API server itself, catch up with
//! them, and apply the rules. If any of that fails, the pod does not start, and the kubelet tries again.
//!
//! A cluster without policies has no rules, and its nodes watch neither pods nor namespaces.

mod cni;
mod objects;
mod rules;
mod spoofing;
mod state;

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    net::Ipv4Addr,
    os::unix::net::{UnixListener, UnixStream},
    process::Command,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use super::{
    error::{Context, Result, fail},
    kubernetes::{Event, Labels, List, Metadata, RETRY_PERIOD, User},
    node::{self, Node},
};
use cni::NewPod;
pub use cni::run as run_cni_plugin;
use objects::{Namespace, NetworkPolicy, Pod};
use rules::Cluster;
use spoofing::BridgePort;
use state::{SharedState, State};

/// Each file here is named after an address, and holds the UID of the pod that this node last gave it to.
const ASSIGNED: &str = "/run/nestkube/pod-addresses";
/// Each file here is named after an address too, and holds that pod's [`BridgePort`].
const PORTS: &str = "/run/nestkube/pod-ports";
const RULES_FILE: &str = "/run/nestkube/policies.nft";
/// How long a new pod waits for the watches to catch up.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(45);
/// Rules are applied again this often, in case another program has flushed them.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);
/// Lets a burst of changes become one update of the rules.
const DEBOUNCE: Duration = Duration::from_millis(100);

struct Enforcer {
    node: Node,
    node_name: String,
    state: SharedState,
    /// The tables in the kernel, if there may be any. Whoever holds this lock is the only one to change them.
    applied: Mutex<Option<String>>,
}

/// Runs until the process is stopped. A node with another CNI only ever waits for the built-in one's configuration.
pub fn enforce(node: &Node) -> Result {
    while !node.path(cni::CONFIG).exists() {
        thread::sleep(RETRY_PERIOD);
    }
    [ASSIGNED, PORTS].into_iter().try_for_each(|folder| node::create_folder(&node.path(folder)))?;
    node::remove_file(&node.path(cni::SOCKET))?;
    let listener = UnixListener::bind(node.path(cni::SOCKET)).doing(format_args!("listen at {}", cni::SOCKET))?;
    // The rules outlast a restart of the enforcer.
    let applied = Mutex::new(node::read(&node.path(RULES_FILE)).ok());
    let enforcer = Arc::new(Enforcer { node: node.clone(), node_name: node.name()?, state: <_>::default(), applied });
    for (address, port) in cni::attached_pods(node)? {
        if !node.path(PORTS).join(address.to_string()).exists() {
            enforcer.record_port(address, &port)?;
        }
    }
    let jobs: [fn(&Enforcer); 4] = [
        |it| it.state.follow::<NetworkPolicy>(&it.node, |_| true),
        |it| it.state.follow::<Pod>(&it.node, State::has_policies),
        |it| it.state.follow::<Namespace>(&it.node, State::has_policies),
        |it| it.follow_changes(),
    ];
    for job in jobs {
        let enforcer = enforcer.clone();
        thread::spawn(move || job(&enforcer));
    }
    loop {
        let ((plugin, _), enforcer) = (listener.accept().doing("wait for the CNI plugin")?, enforcer.clone());
        thread::spawn(move || enforcer.answer(&plugin));
    }
}

impl Enforcer {
    fn follow_changes(&self) -> ! {
        // Until the enforcer has its rights, the plugin would keep every pod from starting.
        while self.state.wait(REFRESH_PERIOD, |state| state.policies.is_some()).policies.is_none() {}
        if let Err(error) = cni::add_to_config(&self.node) {
            eprintln!("{error}");
        }
        loop {
            let is_refresh = !self.state.wait(REFRESH_PERIOD, |state| state.has_changed).has_changed;
            thread::sleep(DEBOUNCE);
            if let Err(error) = self.apply(is_refresh) {
                eprintln!("{error}");
            }
        }
    }

    fn answer(&self, mut plugin: &UnixStream) {
        let admit = || {
            let mut request = String::new();
            BufReader::new(plugin).read_line(&mut request).doing("read the plugin's request")?;
            self.admit(&serde_json::from_str(&request).doing("parse the plugin's request")?)
        };
        let cause = admit().err().map(|error| error.to_string().replace('\n', " ")).unwrap_or_default();
        let _ = writeln!(plugin, "{cause}");
    }

    fn record_port(&self, address: Ipv4Addr, port: &BridgePort) -> Result {
        node::write(&self.node.path(PORTS).join(address.to_string()), &serde_json::json!(port).to_string())
    }

    fn admit(&self, pod: &NewPod) -> Result {
        node::write(&self.node.path(ASSIGNED).join(pod.address.to_string()), &pod.uid)?;
        self.record_port(pod.address, &pod.port)?;
        let path = format!("/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies", pod.namespace);
        let required = User::NodeService.connect(&self.node)?.get::<List<NetworkPolicy>>(&path)?.items;
        if required.is_empty() {
            // The pod must keep to its address, and the rules of other pods may name it. But a policy of another
            // namespace must not keep it from starting.
            let is_listed = |state: &State| !state.has_policies() || state.pods.is_some() && state.namespaces.is_some();
            drop(self.state.wait(CATCH_UP_TIMEOUT, is_listed));
            if let Err(error) = self.apply(false) {
                eprintln!("{error}");
            }
            return Ok(());
        }
        let has_caught_up = |state: &State| {
            let State { policies: Some(policies), pods: Some(pods), namespaces: Some(_), .. } = state else {
                return false;
            };
            let is_known = |NetworkPolicy { metadata, .. }: &NetworkPolicy| {
                policies.get(&metadata.uid).is_some_and(|known| known.metadata.generation >= metadata.generation)
            };
            let is_this_pod = |known: &Pod| {
                known.metadata.namespace == pod.namespace
                    && (known.metadata.uid == pod.uid || known.static_uid() == Some(&pod.uid))
            };
            required.iter().all(is_known) && pods.values().any(is_this_pod)
        };
        if !has_caught_up(&self.state.wait(CATCH_UP_TIMEOUT, has_caught_up)) {
            return fail("the node has yet to get this pod and its NetworkPolicies from the API server");
        }
        self.apply(true)
    }

    /// Replaces the tables in one transaction, if they have changed or `is_forced`. While a part of the state is still
    /// missing, they stay as they are.
    fn apply(&self, is_forced: bool) -> Result {
        let mut applied = self.applied.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = self.state.lock();
        state.has_changed = false;
        let mut ports = BTreeMap::new();
        let tables = match &*state {
            State { policies: Some(policies), .. } if policies.is_empty() => None,
            State { policies: Some(policies), pods: Some(pods), namespaces: Some(namespaces), .. } => {
                let assigned = self.by_address(ASSIGNED, Ok)?;
                ports = self.by_address(PORTS, |text| serde_json::from_str(&text).doing("parse a pod's port"))?;
                let cluster = Cluster::new(policies.values(), namespaces.values(), pods.values(), &assigned);
                [cluster.table(&self.node_name), spoofing::table(&ports)].into_iter().flatten().reduce(|a, b| a + &b)
            }
            _ => return Ok(()),
        };
        drop(state);
        if tables == *applied && !(is_forced && tables.is_some()) {
            return Ok(());
        }
        // Adding a table first makes its deletion succeed.
        let removals = [rules::TABLE, spoofing::TABLE].map(|name| format!("add table {name}\ndelete table {name}\n"));
        let commands = removals.concat() + tables.as_deref().unwrap_or_default();
        let file = self.node.path(RULES_FILE);
        node::write(&file, &commands)?;
        node::run(Command::new("nft").arg("--file").arg(file))?;
        *applied = tables;
        spoofing::ignore_link_local_sources(&ports)
    }

    /// Reads a folder whose files are named after pods' addresses.
    fn by_address<T>(&self, folder: &str, parse: impl Fn(String) -> Result<T>) -> Result<BTreeMap<Ipv4Addr, T>> {
        let mut found = BTreeMap::new();
        for path in node::entries(&self.node.path(folder))? {
            if let Some(address) = path.file_name().and_then(|name| name.to_str()?.parse().ok()) {
                found.insert(address, parse(node::read(&path)?)?);
            }
        }
        Ok(found)
    }
}
