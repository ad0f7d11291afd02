//! Times a cold three-node cluster by stage, and says for how long nestkube keeps the next step waiting. See docs/performance.md.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of what the tests share")]
#[path = "../../tests/tiers/support/mod.rs"]
mod support;
mod witness;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::Api;
use nestkube::{
    api::{
        cluster::LocalCluster,
        conditions::{self, DNS_HEALTHY, NODES_READY, READY, STALLED},
        node_vm::{NodeVM, VmState},
    },
    k8s::{cache, connect},
};
use support::{Installation, SAMPLE, cpu_of_guests_and_rest, eventually, node_image, when};

const NODES: u8 = 3;

/// The nodes through which the witness has had an answer.
static SERVING: AtomicU8 = AtomicU8::new(0);

struct Seen {
    cluster: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>,
    control_plane: Option<Arc<NodeVM>>,
    workers: Vec<Arc<NodeVM>>,
}

/// How much of a stage is work that the next one needs. The rest is waiting.
enum Needed {
    Nothing,
    /// The time that checking the node image's checksum takes by itself.
    Checksum,
    All,
    /// What the stage's task took by the guest's own clock.
    Task(fn(&Seen) -> f64),
}

fn task_seconds(vm: &Arc<NodeVM>) -> f64 {
    f64::from(vm.task_status().and_then(|task| task.milliseconds).unwrap()) / 1000.0
}

/// Whether DNS is served through every node and every probe runs, so that only the lookups are left.
fn pods_run(seen: &Seen) -> bool {
    SERVING.load(Ordering::Relaxed) == NODES
        && conditions::find(&seen.cluster, DNS_HEALTHY).is_some_and(|dns| {
            !["NoEndpoints", "WaitingForNodes"].contains(&dns.reason.as_str()) && !dns.message.contains("probe pod")
        })
}

impl Seen {
    /// One line for each thing that is under way.
    fn lines(&self) -> Vec<String> {
        let ready = conditions::find(&self.cluster, READY).map(|ready| format!("{}: {}", ready.reason, ready.message));
        let task = |vm: &Arc<NodeVM>| {
            let progress = vm.task_status().map(|task| format!("{:?} {}", task.state, task.step));
            Some(format!(
                "{} {:?}: {}",
                vm.spec.node_name,
                vm.spec.task.as_ref()?.kind,
                progress.as_deref().unwrap_or("given")
            ))
        };
        let serving = format!("DNS is served through {} nodes", SERVING.load(Ordering::Relaxed));
        self.control_plane.iter().chain(&self.workers).filter_map(task).chain(ready).chain([serving]).collect()
    }
}

/// A stage's name, the test that it has ended, and how much of its time is needed work.
type Stage = (&'static str, fn(&Seen) -> bool, Needed);

const STAGES: [Stage; 7] = [
    (
        "CA, network, image check and disk",
        |seen| seen.control_plane.iter().any(|vm| vm.state() != VmState::Pending),
        Needed::Checksum,
    ),
    ("boot", |seen| seen.control_plane.iter().any(|vm| vm.state() == VmState::Running), Needed::All),
    (
        "kubeadm init",
        |seen| seen.control_plane.iter().any(|vm| vm.is_provisioned()),
        Needed::Task(|seen| seen.control_plane.iter().map(task_seconds).sum()),
    ),
    (
        "kubeadm join",
        |seen| seen.workers.iter().filter(|vm| vm.is_provisioned()).count() == 2,
        Needed::Task(|seen| seen.workers.iter().map(task_seconds).fold(0.0, f64::max)),
    ),
    ("nodes become Ready", |seen| conditions::is_true(&seen.cluster, NODES_READY), Needed::All),
    ("CoreDNS, kube-proxy and probes start", pods_run, Needed::All),
    ("DNS proof", |seen| conditions::is_true(&seen.cluster, READY), Needed::Nothing),
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    let hosts = eventually("the trial boot", 120, || {
        when(host.list("vmhosts"), |hosts| hosts[0]["status"]["accelerator"].is_string())
    });
    let client = connect::client(connect::load(Some(&host.kubeconfig), None).unwrap()).await.unwrap();
    let (clusters, cluster_changes) = cache::watch::<LocalCluster>(Api::all(client.clone()), "");
    let (vms, vm_changes) = cache::watch::<NodeVM>(Api::all(client), "");
    let (answered, answers) = futures::channel::mpsc::unbounded();
    let mut changes =
        futures::stream::select_all([cluster_changes.map(drop).boxed(), vm_changes.map(drop).boxed(), answers.boxed()]);
    let start_witness = || {
        witness::attach(installation.host_processes()[0], NODES);
        for (slot, answered) in (0..NODES).map(|slot| (slot, answered.clone())) {
            std::thread::spawn(move || {
                witness::wait_for_answer(slot);
                SERVING.fetch_add(1, Ordering::Relaxed);
                answered.unbounded_send(())
            });
        }
    };
    let look = || Seen {
        cluster: clusters.state().first().and_then(|cluster| cluster.status.clone()).unwrap_or_default().conditions,
        control_plane: vms.find(|vm| vm.spec.pool.is_none()),
        workers: vms.state_filter(|vm| vm.spec.pool.is_some()),
    };

    // The first time also reads the image from the disk.
    let [_, checksum] = [(); 2].map(|()| {
        let began = Instant::now();
        node_image().verify().unwrap();
        began.elapsed().as_secs_f64()
    });

    println!("Accelerator: {}; host CPUs: {}\n", hosts[0]["status"]["accelerator"], hosts[0]["status"]["cpus"]);
    println!("| Stage | Wall s | Waiting s | Guests' CPU s | nestkube's CPU s |\n|---|---:|---:|---:|---:|");
    let print =
        |name: &str, row: [f64; 4]| println!("| {name} | {} |", row.map(|seconds| format!("{seconds:.1}")).join(" | "));
    let (mut began, mut cpu, mut total) = (Instant::now(), cpu_of_guests_and_rest(), [0.0; 4]);
    host.run(&format!("apply -f {SAMPLE}")).ok();
    let (applied, mut told) = (began, Vec::new());
    for (name, has_ended, needed) in STAGES {
        if name.starts_with("CoreDNS") {
            start_witness();
        }
        while !has_ended(&look()) {
            assert!(!conditions::is_true(&look().cluster, STALLED), "{:#?}", look().cluster);
            // A witness that lags behind nestkube would count nestkube's time as the guests'.
            let timeout = Duration::from_secs(if conditions::is_true(&look().cluster, READY) { 1 } else { 1200 });
            tokio::time::timeout(timeout, changes.next()).await.expect("the stage does not end");
            let before = std::mem::replace(&mut told, look().lines());
            for line in told.iter().filter(|line| !before.contains(line)) {
                eprintln!("{:6.1} {line}", applied.elapsed().as_secs_f64());
            }
        }
        let (wall, now) =
            (std::mem::replace(&mut began, Instant::now()).elapsed().as_secs_f64(), cpu_of_guests_and_rest());
        let waiting = match needed {
            Needed::Nothing => wall,
            Needed::Checksum => (wall - checksum).max(0.0),
            Needed::All => 0.0,
            Needed::Task(seconds) => wall - seconds(&look()),
        };
        let row = [wall, waiting, now[0] - cpu[0], now[1] - cpu[1]];
        print(name, row);
        (cpu, total) = (now, std::array::from_fn(|column| total[column] + row[column]));
    }
    print("**total**", total);
    let percent = |part: f64, whole: f64| 100.0 * part / whole;
    println!(
        "\nWaiting is {:.1}% of the time, and the checksum {:.1}%. nestkube adds {:.1}% to the guests' CPU time.",
        percent(total[1], total[0]),
        percent(checksum, total[0]),
        percent(total[3], total[2])
    );
}
