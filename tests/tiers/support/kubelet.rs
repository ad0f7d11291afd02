//! A fake kubelet and kube-proxy for all Nodes of a host cluster. It runs a Pod's command with this build of nestkube,
//! in namespaces of its own, with the Pod's token, volumes, user and capabilities.
//!
//! On a Node whose name starts with [`FAKE_NODE`], the Pods of the agent, the gateways and the VMs are reported as
//! running, but not started.

use std::{
    collections::{HashMap, HashSet},
    fs,
    net::Ipv4Addr,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::Duration,
};

use futures::{StreamExt, channel::oneshot};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    runtime::reflector::{ObjectRef, Store},
};
use nestkube::{
    api::names::{ENTRANCE_LABEL, PROCESS_ROLE_LABEL},
    host::files,
    k8s::{ObjectExt, cache, connect, writes},
};
use serde_json::{Value, json};

use super::{Undo, container, processes, sh};

pub const FAKE_NODE: &str = "simulated";

#[derive(Clone)]
pub struct Site {
    pub folder: PathBuf,
    pub bridge: String,
    /// The address of the bridge, where the API also listens.
    pub address: Ipv4Addr,
    /// The Nodes that are network namespaces of their own, each with the address of its bridge.
    pub routed: Arc<Mutex<HashMap<String, Ipv4Addr>>>,
    /// The Nodes whose kubelets and fake agents ignore the API, as if they were cut off.
    pub deaf: Arc<Mutex<HashSet<String>>>,
}

impl Site {
    pub fn is_deaf(&self, node: &str) -> bool {
        self.deaf.lock().unwrap().contains(node)
    }

    pub fn host_path(&self, node: &str, path: &str) -> PathBuf {
        self.folder.join("nodes").join(node).join(path.trim_start_matches('/'))
    }

    pub fn log(&self, pod: &str) -> PathBuf {
        self.folder.join(format!("{pod}.log"))
    }
}

/// For each running Pod, by its name: the id of its first process's parent, and the Pod's address.
type Running = Arc<Mutex<HashMap<String, (u32, Ipv4Addr)>>>;

pub struct Kubelet {
    pub site: Site,
    running: Running,
    work: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().unwrap().node_name.as_ref().unwrap()
}

fn child_of(parent: u32) -> Option<u32> {
    let is_child = |status: String| status.contains(&format!("\nPPid:\t{parent}\n"));
    processes().into_keys().find(|pid| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(is_child))
}

impl Kubelet {
    pub fn start(site: Site) -> Self {
        let ((stop, stopped), running) = (oneshot::channel(), Running::default());
        let (for_thread, shared) = (site.clone(), running.clone());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                tokio::select! { () = follow(for_thread, shared) => {}, _ = stopped => {} }
            });
        });
        Self { site, running, work: Some((stop, thread)) }
    }

    /// The first process of a Pod.
    pub fn process(&self, pod: &str) -> u32 {
        child_of(self.running.lock().unwrap()[pod].0).unwrap()
    }

    pub fn log(&self, pod: &str) -> String {
        fs::read_to_string(self.site.log(pod)).unwrap_or_default()
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in files::entries(&self.site.folder).unwrap().iter().filter(|it| files::name(it).ends_with(".log"))
            {
                eprintln!("--- {}\n{}", files::name(log), files::tail(log, 25));
            }
            super::hold_if_asked(&self.site.folder);
        }
        let (stop, thread) = self.work.take().unwrap();
        drop(stop);
        let _ = thread.join();
    }
}

struct Shared {
    site: Site,
    client: Client,
    pods: Store<Pod>,
    services: Store<Service>,
    running: Running,
}

async fn follow(site: Site, running: Running) {
    let client =
        connect::client(connect::load(Some(&site.folder.join("admin.kubeconfig")), None).unwrap()).await.unwrap();
    let (pods, pod_changes) = cache::watch::<Pod>(Api::all(client.clone()), "");
    let (services, service_changes) = cache::watch::<Service>(Api::all(client.clone()), "");
    let shared = Arc::new(Shared { site, client, pods, services, running });
    let mut started: Vec<String> = Vec::new();
    let faked_pods = pod_changes.filter_map(|pod| {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        let is_of_nestkube =
            pod.labels().contains_key(PROCESS_ROLE_LABEL) || pod.name_any().starts_with("nestkube-agent-");
        let is_sentinel = pod.labels().contains_key(nestkube::api::names::DRAIN_SENTINEL);
        let is_faked = node.is_some_and(|node| node.starts_with(FAKE_NODE) && is_of_nestkube || is_sentinel);
        if node.is_some() && !is_faked && !started.iter().any(|uid| uid == pod.uid_str()) {
            started.push(pod.uid_str().into());
            tokio::spawn(shared.clone().run_pod(pod.clone(), started.len() as u32));
        }
        if pod.labels().contains_key(ENTRANCE_LABEL) {
            shared.route();
        }
        let hears = !node.is_some_and(|node| shared.site.is_deaf(node));
        futures::future::ready((is_faked && hears).then_some(pod))
    });
    let fake_statuses = faked_pods.for_each_concurrent(4, async |pod| match pod.is_deleting() {
        true => shared.remove(&pod).await,
        false if json!(pod.status)["phase"] == "Pending" => {
            let address = Ipv4Addr::from_bits(0x0a00_0000 | u32::from_str_radix(&pod.uid_str()[..5], 16).unwrap());
            shared.report(&pod, "Running", true, Some(address)).await;
        }
        false => {}
    });
    tokio::join!(fake_statuses, service_changes.for_each(async |_| shared.route()));
}

impl Shared {
    async fn report(&self, pod: &Pod, phase: &str, ready: bool, address: Option<Ipv4Addr>) {
        let now = json!(nestkube::api::conditions::api_time(nestkube::api::Timestamp::now()));
        let ready = json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": now});
        let status = json!({"phase": phase, "conditions": [ready], "podIP": address});
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        let _ = writes::api_of(&self.client, pod).patch_status(&pod.name_any(), &PatchParams::default(), &patch).await;
    }

    async fn remove(&self, pod: &Pod) {
        let only = kube::api::Preconditions { uid: pod.uid(), resource_version: None };
        let at_once = DeleteParams::default().grace_period(0).preconditions(only);
        let _ = writes::api_of(&self.client, pod).delete(&pod.name_any(), &at_once).await;
    }

    async fn until_deleted(&self, pod: &Pod) {
        let stays = |now: Arc<Pod>| now.uid() == pod.uid() && !now.is_deleting();
        while self.pods.get(&ObjectRef::from_obj(pod)).is_some_and(stays) || self.site.is_deaf(node_of(pod)) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Forwards the cluster IP and the node ports of each running gateway's Services to its Pod, as kube-proxy would.
    fn route(&self) {
        let running = self.running.lock().unwrap().clone();
        if !running.keys().any(|pod| pod.contains("-gateway-")) {
            return;
        }
        let mut rules = String::new();
        for service in self.services.state() {
            let spec = json!(service.spec);
            let selects = |pod: &Pod| {
                spec["selector"]
                    .as_object()
                    .is_some_and(|it| it.iter().all(|(key, value)| json!(pod.labels().get(key)) == *value))
            };
            let pod = self.pods.find(selects).filter(|_| spec["clusterIP"] != "None");
            let Some((_, address)) = pod.and_then(|pod| running.get(&pod.name_any())) else { continue };
            for port in spec["ports"].as_array().unwrap() {
                let to = format!("dnat to {address}:{}\n", port["targetPort"]);
                rules += &format!("ip daddr {} tcp dport {} {to}", spec["clusterIP"].as_str().unwrap(), port["port"]);
                if let Value::Number(node_port) = &port["nodePort"] {
                    rules += &format!("ip daddr {} tcp dport {node_port} {to}", self.site.address);
                }
            }
        }
        let chain = |hook: &str, rules: &str| format!("chain {hook} {{ type nat hook {hook} priority 0;\n{rules}}}\n");
        let chains = chain("prerouting", &rules)
            + &chain("output", &rules)
            + &chain("postrouting", "ct status dnat masquerade\n");
        sh(&format!("nft -f - <<'RULES'\nflush table ip {0}\ntable ip {0} {{\n{chains}}}\nRULES", self.site.bridge))
            .ok();
    }

    /// Runs a Pod's container, and restarts it, until the Pod is deleted.
    async fn run_pod(self: Arc<Self>, pod: Arc<Pod>, number: u32) {
        let (name, node) = (pod.name_any(), node_of(&pod));
        let (place, bridge, router, prefix) = match self.site.routed.lock().unwrap().get(node) {
            Some(router) => (format!("-n {node}"), "pods", *router, 24),
            None => (String::new(), self.site.bridge.as_str(), self.site.address, 16),
        };
        let address = Ipv4Addr::from_bits(router.to_bits() + number);
        let link = format!("pod{:x}", address.to_bits());
        let _network = Undo::after(
            &format!(
                "ip netns add {link}; ip {place} link add {link} master {bridge} up type veth peer name eth0 netns {link}
                 printf '%s\\n' 'link set lo up' 'link set eth0 up' 'address add {address}/{prefix} dev eth0' \
                   'route add default via {router}' | ip -n {link} -batch -"
            ),
            &format!("ip netns delete {link}"),
        );
        let spec = json!(pod.spec);
        loop {
            let mut command = container::command(&self.site, &self.client, &pod, &link).await;
            let mut child = command.kill_on_drop(true).spawn().unwrap();
            let parent = child.id().unwrap();
            self.running.lock().unwrap().insert(name.clone(), (parent, address));
            self.route();
            let living = async {
                self.report(&pod, "Running", false, Some(address)).await;
                if let Some(path) = spec["containers"][0]["readinessProbe"]["httpGet"]["path"].as_str() {
                    while !sh(&format!("busybox wget -qO- http://{address}:9213{path}")).succeeded() {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
                self.report(&pod, "Running", true, Some(address)).await;
                self.until_deleted(&pod).await;
            };
            tokio::select! {
                status = child.wait() => if spec["restartPolicy"] == "Never" {
                    self.report(&pod, if status.unwrap().success() { "Succeeded" } else { "Failed" }, false, None).await;
                    break self.until_deleted(&pod).await;
                },
                () = living => {
                    child_of(parent).map(|first| sh(&format!("kill {first}")));
                    let _ = tokio::time::timeout(Duration::from_secs(10), child.wait()).await;
                    break self.report(&pod, "Succeeded", false, None).await;
                }
            }
            if tokio::time::timeout(Duration::from_secs(1), self.until_deleted(&pod)).await.is_ok() {
                break;
            }
        }
        self.running.lock().unwrap().remove(&name);
        self.remove(&pod).await;
    }
}
