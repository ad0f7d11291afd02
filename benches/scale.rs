//! The operator with 100 and with 1,000 three-node clusters, as the chart installs it. See docs/performance.md.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of what the tests share")]
#[path = "../tests/tiers/support/mod.rs"]
mod support;

use std::{
    fs,
    ops::Range,
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use futures::StreamExt;
use kube::{Api, ResourceExt, api::Patch, runtime::reflector::Store};
use nestkube::{
    api::{cluster::LocalCluster, conditions},
    k8s::{ObjectExt, cache, index::Key},
};
use serde_json::{Value, json};
use support::{FAKE_NODE, FakeAgent, FakeClusters, HostCluster, cluster, eventually, quota, stage, when};

const HOSTS: usize = 10;
const UNREACHABLE: usize = 100;
/// How much longer each cluster may take in the large run than in the small one.
const MAX_SLOWDOWN: f64 = 1.2;
const MAX_MEMORY_MIB: f64 = 160.0;
const TIMEOUT: u64 = 3600;

struct Bench {
    // First, so that the fakes stop before the API does.
    fakes: FakeClusters,
    site: HostCluster,
    api: Api<LocalCluster>,
    clusters: Store<LocalCluster>,
}

fn name(index: usize) -> String {
    format!("cluster-{index}")
}

impl Bench {
    fn start() -> Self {
        let site = HostCluster::start();
        let hosts: Vec<String> = (0..HOSTS).map(|index| format!("{FAKE_NODE}-{index}")).collect();
        hosts.iter().for_each(|host| site.add_node(host, 10_000, "100Ti"));
        site.install("helm4", "--set operator.replicas=1,log.filter=nestkube=warn,defaultQuota.enabled=false");
        hosts.iter().for_each(|host| drop(FakeAgent::register(&site, host, "KVM")));
        site.admin.apply(&quota("team", json!({"cpus": 100_000})));
        let fakes = FakeClusters::start(&site);
        let (clusters, changes) = cache::watch::<LocalCluster>(Api::all(fakes.client.clone()), "");
        fakes.runtime.spawn(changes.count());
        Self { api: Api::default_namespaced(fakes.client.clone()), fakes, site, clusters }
    }

    fn cluster(&self, index: usize) -> Option<Arc<LocalCluster>> {
        Key::new("default", &name(index)).find_in(&self.clusters)
    }

    fn operator(&self) -> u32 {
        self.site.kubelet.process(&self.site.leader().0)
    }

    fn cpu_seconds(&self) -> f64 {
        support::cpu_seconds(self.operator())
    }

    fn api_cpu_seconds(&self) -> f64 {
        let is_api = |command: &str| command.contains("/kube-apiserver ") || command.contains("/etcd ");
        support::processes().into_iter().filter(|(_, it)| is_api(it)).map(|(pid, _)| support::cpu_seconds(pid)).sum()
    }

    /// The most that was ever resident, with a scrape counted in.
    fn peak_mib(&self) -> f64 {
        assert!(self.site.metrics().contains("nestkube_node_ready"));
        self.memory_mib("VmHWM:")
    }

    fn memory_mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.operator())).unwrap();
        let amount = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        amount.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    }

    fn apply(&self, indices: Range<usize>, spec: &Value) {
        let each = futures::stream::iter(indices).for_each_concurrent(8, async |index| {
            let (object, parameters) = (cluster(&name(index), spec.clone()), kube::api::PatchParams::apply("bench"));
            self.api.patch(&name(index), &parameters, &Patch::Apply(object)).await.unwrap();
        });
        self.fakes.runtime.block_on(each);
    }

    /// Applies `spec`, and gives the seconds until each of those clusters is Ready with it.
    fn time_to_ready(&self, indices: Range<usize>, spec: &Value) -> f64 {
        let began = Instant::now();
        let names = json!(spec["dns"]["checkNames"].as_array().cloned().unwrap_or_default());
        self.apply(indices.clone(), spec);
        let is_ready = |cluster: &LocalCluster| {
            let status = cluster.status.as_ref().filter(|status| status.observed_generation == cluster.generation());
            status.is_some_and(|status| conditions::is_true(&status.conditions, conditions::READY))
                && json!(cluster.spec.dns.check_names) == names
        };
        let is_late = |index: &usize| self.cluster(*index).is_none_or(|cluster| !is_ready(&cluster));
        let mut told = 0;
        // It looks at one cluster at a time, so that the looking costs no more with many.
        while let Some(late) = indices.clone().rfind(is_late) {
            while is_late(&late) {
                std::thread::sleep(std::time::Duration::from_millis(100));
                let seconds = began.elapsed().as_secs();
                assert!(seconds < TIMEOUT, "{:?}", self.cluster(late));
                if seconds / 30 > std::mem::replace(&mut told, seconds / 30) {
                    let ready = self.clusters.state_filter(is_ready).len();
                    eprintln!("  {seconds} s, {ready} Ready, {:.0} MiB", self.memory_mib("VmRSS:"));
                }
            }
        }
        began.elapsed().as_secs_f64()
    }

    /// Waits until every node of every cluster has been probed this often again.
    fn probe_rounds(&self, rounds: u64) {
        let all: Vec<_> = self.fakes.nested.lock().unwrap().values().cloned().collect();
        let counts = || all.iter().map(|nested| nested.probes.load(Ordering::Relaxed)).collect::<Vec<u64>>();
        let before = counts();
        let behind = || counts().iter().zip(&before).filter(|(now, then)| **now < **then + 3 * rounds).count();
        eventually("rounds of probes", TIMEOUT, || when(behind(), |behind| *behind == 0));
    }
}

fn three_nodes(check_name: Option<&str>) -> Value {
    json!({"workers": {"replicas": 2}, "dns": {"checkNames": Vec::from_iter(check_name)}})
}

const FIGURES: [&str; 9] = [
    "From apply until all are Ready, s",
    "Requests that write, until then",
    "The CPU of the API server and etcd until then, s",
    "The operator's CPU until then, s",
    "Its peak memory, MiB",
    "Its peak memory after a restart, MiB",
    "Its CPU while all are settled, % of a core",
    "Writes in two probe periods while all are settled",
    "Writes caused by its restart",
];

fn measure(bench: &Bench, count: usize) -> [f64; 9] {
    stage(&format!("creating {count} clusters"));
    let (earlier_writes, earlier_cpu) = (bench.site.admin.writes(), bench.api_cpu_seconds());
    let (seconds, cpu) = (bench.time_to_ready(0..count, &three_nodes(None)), bench.cpu_seconds());
    let (requests, api_cpu) = (bench.site.admin.writes() - earlier_writes, bench.api_cpu_seconds() - earlier_cpu);
    stage("settled");
    bench.probe_rounds(1);
    let (began, writes, cpu_before) = (Instant::now(), bench.site.admin.writes(), bench.cpu_seconds());
    bench.probe_rounds(2);
    let idle = (bench.cpu_seconds() - cpu_before) / began.elapsed().as_secs_f64() * 100.0;
    let (writes, peak) = (bench.site.admin.writes() - writes, bench.peak_mib());

    stage("restarting the operator");
    let versions = || Vec::from_iter((0..count).map(|index| bench.cluster(index).unwrap().resource_version()));
    let before = versions();
    bench.site.system().run("delete pods -l app.kubernetes.io/component=operator").ok();
    bench.probe_rounds(2);
    let rewritten = versions().iter().zip(before).filter(|(now, then)| *now != then).count();
    [seconds, requests, api_cpu, cpu, peak, bench.peak_mib(), idle, writes, rewritten as f64]
}

/// The seconds that a change to other clusters takes, without and with unreachable ones.
fn beside_unreachable(bench: &Bench, count: usize) -> [f64; 2] {
    stage("changing clusters beside unreachable ones");
    let others = UNREACHABLE..count.min(3 * UNREACHABLE);
    let change = |phase: &str| {
        let mut tries =
            [1, 2, 3].map(|it| bench.time_to_ready(others.clone(), &three_nodes(Some(&format!("{phase}{it}.test")))));
        tries.sort_by(f64::total_cmp);
        tries[1]
    };
    let without = change("a");
    (0..UNREACHABLE)
        .for_each(|index| bench.fakes.nested.lock().unwrap()[&name(index)].silent.store(true, Ordering::Relaxed));
    // A new label makes each of their reconciles wait on its cluster.
    bench.apply(0..UNREACHABLE, &json!({"workers": {"replicas": 2, "labels": {"a": "b"}}}));
    let is_seen = |cluster: &LocalCluster| cluster.status.as_ref().is_some_and(|it| it.observed_generation == 2);
    eventually("their change to be seen", TIMEOUT, || {
        when(bench.clusters.state_filter(is_seen).len(), |it| *it == UNREACHABLE)
    });
    [without, change("b")]
}

fn main() {
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let [few, many] = given.try_into().unwrap_or([100, 1000]);
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: most, maximum: most },
    )
    .unwrap();
    let small = measure(&Bench::start(), few);
    let bench = Bench::start();
    let large = measure(&bench, many);

    println!("| | {few} clusters | {many} clusters | Ratio |\n|---|---:|---:|---:|");
    for ((figure, small), large) in FIGURES.into_iter().zip(small).zip(large) {
        match figure.starts_with("Writes") {
            true => println!("| {figure} | {small} | {large} | |"),
            false => println!("| {figure} | {small:.1} | {large:.1} | {:.1} |", large / small),
        }
    }
    let [without, with] = beside_unreachable(&bench, many);
    println!(
        "\nA change to other clusters takes {without:.1} s, and {with:.1} s beside {UNREACHABLE} unreachable ones: {:.2} times.",
        with / without
    );
    let [.., peak, restarted, _, writes, rewritten] = large;
    let [.., small_writes, small_rewritten] = small;
    // The goal is 12 times for ten times as many clusters, and is scaled for other counts.
    let (ratio, max_ratio) = (large[0] / small[0], MAX_SLOWDOWN * many as f64 / few as f64);
    let goals = [
        (format!("{many} clusters take at most {max_ratio:.1} times as long as {few}"), ratio <= max_ratio),
        (format!("The operator stays under {MAX_MEMORY_MIB} MiB"), peak.max(restarted) < MAX_MEMORY_MIB),
        ("Settled clusters cause no writes".into(), writes + rewritten + small_writes + small_rewritten == 0.0),
    ];
    println!();
    for (goal, is_met) in &goals {
        println!("{goal}: {}", if *is_met { "yes" } else { "NO" });
    }
    assert!(goals.iter().all(|(_, is_met)| *is_met), "the operator misses a goal");
}
