//! Snapshots, forks, restores, imports, hibernation and claims, as ratios to a cold three-node cluster in the same run. See docs/performance.md.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of what the tests share")]
#[path = "../tests/tiers/support/mod.rs"]
mod support;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{
    Api, Client,
    api::{DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
    config::Kubeconfig,
    discovery::ApiResource,
    runtime::{WatchStreamExt, watcher},
};
use nestkube::{
    host::files,
    image::layout::{Layout, Manifest},
    k8s::{cache, connect},
};
use serde_json::{Value, json};
use support::{
    Installation, Kubectl, claim, cluster, cluster_pool, condition, eventually, fork, median, process_in, scratch,
    snapshot, stage, when,
};

const MIB: f64 = (1 << 20) as f64;
const GUEST_KIB: u64 = 2 << 20;
const TRIES: usize = 3;

struct Bench {
    installation: Installation,
    host: Kubectl,
    client: Client,
}

impl Bench {
    async fn start(installation: Installation) -> Self {
        let host = installation.serve(&[]);
        let client = connect::client(connect::load(Some(&host.kubeconfig), None).unwrap()).await.unwrap();
        eventually("the host", 120, || when(host.list("vmhosts"), |it| !it.is_empty()));
        Self { installation, host, client }
    }

    /// The seconds that a command of nestkube takes.
    fn command(&self, words: &str) -> f64 {
        stage(words);
        let began = Instant::now();
        self.installation.run(words).ok();
        began.elapsed().as_secs_f64()
    }

    /// Takes a snapshot while a client keeps asking the cluster's API. Gives its seconds, and those of the longest gap.
    async fn snapshot_with_client(&self, name: &str, of: &str) -> (f64, f64) {
        let kubeconfig = self.installation.run(&format!("kubeconfig {of}")).ok();
        let nested = connect::client(Kubeconfig::from_yaml(&kubeconfig).unwrap()).await.unwrap();
        nested.apiserver_version().await.unwrap();
        let (mut answered, mut longest, object) = (Instant::now(), Duration::ZERO, snapshot(name, of));
        let asking = async {
            loop {
                if nested.apiserver_version().await.is_ok() {
                    longest = longest.max(std::mem::replace(&mut answered, Instant::now()).elapsed());
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let whole = tokio::select! { whole = self.time(&object, "True") => whole, () = asking => unreachable!() };
        (whole, longest.max(answered.elapsed()).as_secs_f64())
    }

    /// Applies `object`, and gives the seconds until its condition `Ready` starts with `expected`.
    async fn time(&self, object: &Value, expected: &str) -> f64 {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap());
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("nestkube.dev", "v1alpha1", kind));
        let (api, began) =
            (Api::<DynamicObject>::default_namespaced_with(self.client.clone(), &resource), Instant::now());
        api.patch(name, &PatchParams::apply("bench"), &Patch::Apply(object)).await.unwrap();
        let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let (mut changes, mut told) = (watcher(api, only).applied_objects().boxed(), String::new());
        while !told.starts_with(expected) {
            let seen =
                json!(tokio::time::timeout(Duration::from_secs(1200), changes.next()).await.unwrap().unwrap().unwrap());
            assert!(!condition(&seen, "Stalled").starts_with("True"), "{seen:#}");
            if std::mem::replace(&mut told, condition(&seen, "Ready")) != told {
                eprintln!("{:7.2} {name}: {told}", began.elapsed().as_secs_f64());
            }
        }
        began.elapsed().as_secs_f64()
    }

    fn vms(&self) -> Vec<PathBuf> {
        files::entries(&self.installation.folders.vms()).unwrap()
    }

    /// The MiB of a field of smaps, summed over those mappings of all QEMUs that `chosen` picks by their size and rights.
    fn mapped(&self, field: &str, chosen: impl Fn(u64, &str) -> bool) -> f64 {
        let (mut kib, mut rights, mut counts) = (0, String::new(), false);
        for pid in self.vms().iter().filter_map(|vm| process_in(vm)) {
            for line in fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap().lines() {
                match line.split_whitespace().collect::<Vec<_>>()[..] {
                    ["Size:", size, _] => counts = chosen(size.parse().unwrap(), &rights),
                    [name, amount, _] if name == field && counts => kib += amount.parse::<u64>().unwrap(),
                    [range, found, ..] if !range.ends_with(':') => rights = found.into(),
                    _ => {}
                }
            }
        }
        kib as f64 / 1024.0
    }

    fn guest_memory(&self) -> f64 {
        self.mapped("Anonymous:", |size, _| size == GUEST_KIB)
    }

    fn guests_cpu_seconds(&self) -> f64 {
        self.vms().iter().filter_map(|vm| process_in(vm)).map(support::cpu_seconds).sum()
    }

    /// The seconds that the steps after a restore take in QEMUs that have done them before.
    async fn proof_with_translated_code(&self, name: &str) -> f64 {
        let gateway = nestkube::gateway::Gateway {
            folder: files::entries(&self.installation.folders.sites()).unwrap().remove(0),
        };
        let began = Instant::now();
        gateway.hang_up().await.unwrap();
        std::thread::scope(|scope| {
            for node in ["control-plane-0", "worker-1", "worker-2"] {
                let script = concat!("set -- +0 wait\n", include_str!("../src/vm/refresh.sh"));
                scope.spawn(move || self.installation.exec(name, node, script).ok());
            }
        });
        self.host
            .patch(
                &format!("lc/{name} --subresource=status"),
                json!({"status": {"hasSlept": true, "conditions": null}}),
            )
            .ok();
        self.time(&fork(name, "golden", json!({})), "True").await;
        began.elapsed().as_secs_f64()
    }

    async fn claim(&self, name: &str) -> f64 {
        let began = Instant::now();
        self.time(&claim(name, json!({"poolName": "p"})), "True").await;
        let secret: Secret =
            Api::default_namespaced(self.client.clone()).get(&format!("{name}-kubeconfig")).await.unwrap();
        let nested =
            connect::client(Kubeconfig::from_yaml(&cache::secret_text(&secret)["value"]).unwrap()).await.unwrap();
        assert_eq!(Api::<Node>::all(nested).list_metadata(&ListParams::default()).await.unwrap().items.len(), 3);
        began.elapsed().as_secs_f64()
    }
}

/// The MiB of an exported snapshot's layers, without those of its node image.
fn size_without_node_image(archive: &Path) -> f64 {
    let folder = scratch();
    let layout = Layout(folder.path().into());
    layout.extract(files::open(archive).unwrap()).unwrap();
    let manifest: Manifest = serde_json::from_str(&layout.manifest().unwrap()).unwrap();
    manifest.layers.iter().filter(|it| !it.media_type.contains("node-image")).map(|it| it.size as f64 / MIB).sum()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let bench = Bench::start(Installation::new()).await;
    let (host, mut figures) = (&bench.host, HashMap::<&str, Vec<f64>>::new());
    eventually("the trial boot", 120, || when(host.list("vmhosts"), |it| it[0]["status"]["accelerator"].is_string()));
    let mut note = |name, figure| figures.entry(name).or_default().push(figure);

    stage("cold");
    let cold = bench.time(&cluster("parent", json!({"workers": {"replicas": 2}})), "True").await;
    let touched = bench.guest_memory();
    let (capture, gap) = bench.snapshot_with_client("golden", "parent").await;
    let whole = files::space_of(&bench.installation.folders.snapshots()) + support::node_image().bytes();
    for _ in 0..TRIES {
        stage("a live fork");
        note("live", bench.time(&cluster("live", json!({"from": {"cluster": "parent"}})), "True").await);
        host.run("delete lc/live").ok();
    }
    host.run("delete lc/parent").ok();

    for (index, name) in ["first", "second", "third"].into_iter().enumerate() {
        stage("a fork");
        note("fork", bench.time(&fork(name, "golden", json!({})), "True").await);
        note("cpu", bench.guests_cpu_seconds());
        note("disk", bench.vms().iter().map(|vm| files::space_of(&vm.join("disk.qcow2")) as f64 / MIB).sum());
        if index == 0 {
            // The figure is defined as the value after this wait.
            tokio::time::sleep(Duration::from_secs(60)).await;
            note("memory", bench.guest_memory());
            note("code", bench.mapped("Rss:", |size, rights| rights.starts_with("rwx") && size > 1024));
            note("warm", bench.proof_with_translated_code(name).await);
        }
        note(
            "hibernate",
            bench.time(&fork(name, "golden", json!({"powerState": "Hibernated"})), "False Hibernated").await,
        );
        note("resume", bench.time(&fork(name, "golden", json!({})), "True").await);
        let restored = fork(name, "golden", json!({"restore": {"snapshot": "golden"}}));
        note("restore", bench.time(&restored, "True").await);
        host.run(&format!("delete lc/{name}")).ok();
    }

    stage("claims");
    // With maxSize, no refill takes the two cores while the claim is timed.
    let template = json!({"spec": {"from": {"snapshot": "golden"}}});
    bench
        .time(&cluster_pool("p", json!({"size": 1, "maxSize": 1, "strategy": "Fork", "template": template})), "True")
        .await;
    for index in 0..TRIES {
        eventually("a cluster", 600, || {
            when(host.get("lcp/p"), |pool| pool["status"]["ready"] == 1 && pool["status"]["claimed"] == 0)
        });
        note("claim", bench.claim(&format!("job-{index}")).await);
        host.run(&format!("delete lcc/job-{index} --cascade=foreground")).ok();
    }

    host.run("delete lcp/p --cascade=foreground").ok();

    let archive = bench.installation.root.path().join("golden.tar");
    let export = bench.command(&format!("snapshots export golden {}", archive.display()));
    bench.installation.stop_serve();
    let empty = Bench::start(Installation::without_images()).await;
    let import = empty.command(&format!("snapshots import {} golden", archive.display()));
    let first_fork = empty.time(&fork("far", "golden", json!({})), "True").await;

    let of = |name: &str| median(figures[name].clone());
    let timed = |what: &str, seconds: f64, target: &str| {
        println!("| {what} | {seconds:.1} s | 1/{:.0} | {target} |", cold / seconds)
    };
    println!("| Figure | Measured | Ratio | Target |\n|---|---:|---:|---:|\n| A cold cluster | {cold:.0} s | 1 | |");
    timed("A snapshot", capture, "");
    timed("An export", export, "");
    timed("An import", import, "");
    timed("That import and a first fork, on an empty host", import + first_fork, "1/4");
    timed("A fork", of("fork"), "1/20");
    timed("The same steps in QEMUs whose code is translated", of("warm"), "");
    timed("Hibernating", of("hibernate"), "");
    timed("Resuming", of("resume"), "1/20");
    timed("A claim, until its kubeconfig answers", of("claim"), "1/200");
    println!("| The longest gap in answers, against the snapshot | {gap:.2} s | 1/{:.0} | 1/15 |", capture / gap);
    for (what, figure, target) in [("A live fork", "live", 3.0), ("A restore", "restore", 1.3)] {
        println!("| {what}, against a fork | {:.1} s | {:.2} | {target} |", of(figure), of(figure) / of("fork"));
    }
    let share = |what: &str, part: f64, whole: f64, target: u8| {
        println!("| {what} | {part:.0} of {whole:.0} MiB | {:.1}% | {target}% |", 100.0 * part / whole);
    };
    share("A fork's own guest memory, of what its parent had touched", of("memory"), touched, 12);
    share("The artifact without its node image, of the same", size_without_node_image(&archive), touched, 33);
    share("A fork's own disk, of its snapshot and node image", of("disk"), whole as f64 / MIB, 2);
    println!(
        "\nA fork's QEMUs use {:.1} CPU seconds until Ready, and hold {:.0} MiB of translated code.",
        of("cpu"),
        of("code")
    );
}
