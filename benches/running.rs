//! A running three-node cluster: how soon DNSHealthy follows a fault, what its probes cost, its network's throughput,
//! and how long an image takes to load.
//! See docs/performance.md.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of what the tests share")]
#[path = "../tests/tiers/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{
    Installation, Kubectl, SAMPLE, Undo, cpu_of_guests_and_rest, eventually, image_archive, median, process_in, sh,
    stage,
};

const ROUNDS: u32 = 3;
const IDLE_TURNS: u32 = 7;
const PROBE_PERIOD: Duration = Duration::from_secs(15);
const FILE_MIB: u32 = 64;
const SOURCE_NODE: &str = "10.213.0.12";

struct Bench {
    installation: Installation,
    host: Kubectl,
    nested: Kubectl,
}

/// A pod on worker-2 that serves a large file, on the node's own network or on that of the pods.
fn source(name: &str, on_node_network: bool) -> Value {
    let script = format!("dd if=/dev/zero of=/tmp/file bs=1M count={FILE_MIB}; exec httpd -f -p 8080 -h /tmp");
    let container = json!({
        "name": "it", "image": "nestkube.local/busybox:latest", "command": ["sh", "-c", script],
        "startupProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2, "failureThreshold": 300},
    });
    let spec = json!({"nodeName": "worker-2", "hostNetwork": on_node_network, "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"pod": name}}, "spec": spec})
}

/// A script that fetches the file, and prints the time before and after.
fn timed_fetch(url: &str) -> String {
    format!("cut -d' ' -f1 /proc/uptime; busybox wget -qO /dev/null {url}/file; cut -d' ' -f1 /proc/uptime")
}

fn mib_per_second(times: &str) -> f64 {
    let times: Vec<f64> = times.lines().map(|line| line.parse().unwrap()).collect();
    f64::from(FILE_MIB) / (times[1] - times[0])
}

impl Bench {
    /// Runs `script` on worker-2, and gives the seconds from then until DNSHealthy is `expected`.
    fn follow(&self, script: &str, expected: &str) -> f64 {
        self.installation.exec("demo", "worker-2", script).ok();
        let began = Instant::now();
        self.host.run(&format!("wait lc/demo --for=condition=DNSHealthy={expected} --timeout=10m")).ok();
        began.elapsed().as_secs_f64()
    }

    fn dns_faults(&self) {
        stage("DNS faults");
        let block = "nft add table ip block
            nft add chain ip block early '{ type filter hook prerouting priority -300; }'
            nft add rule ip block early ip saddr 10.244.2.0/24 ip daddr != 10.213.0.1 meta l4proto '{ tcp, udp }' th dport 53 drop";
        let mut slowest = [0.0_f64; 2];
        for round in 0..ROUNDS {
            // Each fault comes at another point of the period. The first is the worst: just after a round of probes.
            std::thread::sleep(PROBE_PERIOD * round / ROUNDS);
            slowest[0] = slowest[0].max(self.follow(block, "False"));
            slowest[1] = slowest[1].max(self.follow("nft delete table ip block", "True"));
        }
        for (name, seconds) in ["From a DNS fault to False", "From its end to True"].into_iter().zip(slowest) {
            println!("| {name} | {seconds:.1} s | {:.2} probe periods |", seconds / PROBE_PERIOD.as_secs_f64());
        }
    }

    /// Stops and continues `serve` alternately, too briefly for it to lose its Leases or connections. Each time that it
    /// continues, one round of probes is due, and the next falls outside the window.
    fn cost_of_probes(&self) {
        stage("idling");
        let serve = process_in(&self.installation.folders.serve()).unwrap();
        let window = PROBE_PERIOD - Duration::from_secs(1);
        let cpu_after = |signal: &str| {
            let before = cpu_of_guests_and_rest()[0];
            sh(&format!("kill -{signal} {serve}")).ok();
            std::thread::sleep(window);
            cpu_of_guests_and_rest()[0] - before
        };
        let turns: Vec<[f64; 2]> = (0..IDLE_TURNS).map(|_| ["STOP", "CONT"].map(cpu_after)).collect();
        let [without, with] = [0, 1].map(|column| median(turns.iter().map(|turn| turn[column]).collect()));
        let (round, period) = (with - without, without * PROBE_PERIOD.div_duration_f64(window));
        println!(
            "| A round of probes, and an idle period | {round:.2} and {period:.2} CPU s | {:.3} |",
            round / period
        );
    }

    /// Each image has other random bytes, so that no layer is there already.
    fn load(&self) {
        stage("loading an image");
        let root = self.installation.root.path();
        let archive = |word: &str| {
            sh(&format!(
                "mkdir -p {0}; head -c 100000000 /dev/urandom >{0}/bulk",
                root.join(word).join("root").display()
            ))
            .ok();
            image_archive(root, &format!("{word}:1"), word, 8080).display().to_string()
        };
        let seconds = |work: &dyn Fn()| {
            let began = Instant::now();
            work();
            began.elapsed().as_secs_f64()
        };
        let (loaded, imported) = (archive("loaded"), archive("imported"));
        let _served = Undo::after(&format!("cp {imported} /run/outside/image"), "rm /run/outside/image");
        self.installation.exec("demo", "worker-1", "curl -sS -o /root/image.tar outside.test/image; sync").ok();
        let import = "ctr --namespace k8s.io images import /root/image.tar";
        let own = seconds(&|| drop(self.installation.exec("demo", "worker-1", import).ok()));
        let load = seconds(&|| drop(self.installation.run(&format!("load demo {loaded}")).ok()));
        println!(
            "| Loading 100 MB onto three nodes, and one node's own import | {load:.0} and {own:.0} s | {:.2} |",
            load / own
        );
    }

    fn throughput(&self) {
        stage("throughput");
        let mut client = source("client", false);
        client["spec"]["nodeName"] = json!("worker-1");
        [source("plain", true), source("pod", false), client].iter().for_each(|pod| self.nested.apply(pod));
        self.nested.run("expose pod pod --type NodePort --port 8080").ok();
        self.nested.run("wait --for=condition=Ready pods --all --timeout=10m").ok();
        let published = self.installation.run("service url demo pod").ok().trim().to_owned();
        eventually("the published port", 600, || sh(&timed_fetch(&published)).shows(""));
        let pod = format!("{}:8080", self.nested.get("pod/pod")["status"]["podIP"].as_str().unwrap());
        let (plain, gateway) = (timed_fetch(&format!("{SOURCE_NODE}:8080")), self.installation.host_processes()[0]);

        let round = |_| {
            [
                self.nested.exec("client", &timed_fetch(&pod)),
                self.installation.exec("demo", "worker-1", &plain),
                sh(&timed_fetch(&published)),
                sh(&format!("nsenter -t {gateway} -n sh -ec \"{plain}\"")),
            ]
            .map(|ran| mib_per_second(&ran.ok()))
        };
        let rounds: Vec<[f64; 4]> = (0..ROUNDS).map(round).collect();
        for (column, name) in
            [(0, "Pod to pod, and node to node"), (2, "Through a published port, and from the bridge")]
        {
            let [own, plain] = [column, column + 1].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
            println!("| {name} | {own:.0} and {plain:.0} MiB/s | {:.2} |", own / plain);
        }
    }
}

fn main() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    host.run(&format!("apply -f {SAMPLE}")).ok();
    host.wait("lc/demo", "Ready", "True", 1800);
    let bench = Bench { nested: installation.nested("demo"), installation, host };
    println!("| Figure | Measured | Ratio |\n|---|---:|---:|");
    bench.dns_faults();
    bench.throughput();
    bench.cost_of_probes();
    bench.load();
}
