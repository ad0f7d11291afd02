//! A cold three-node cluster by nestkube, and by hand in minikube's order, alternately. Then one of six nodes.
//! See docs/performance.md.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod by_hand;
#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of what the tests share")]
#[path = "../../tests/tiers/support/mod.rs"]
mod support;

use std::time::Instant;

use nestkube::api::machine::Accelerator;
use serde_json::json;
use support::{Installation, cluster, cpu_of_guests_and_rest, eventually, median, stage, when};

const NODES: u8 = 3;
const ROUNDS: usize = 3;
/// The timeout of each step, in seconds.
const LIMIT: u64 = 1800;

/// The wall and the CPU seconds of `work`. Its processes must still run at the end.
async fn measure(work: impl Future<Output = ()>) -> [f64; 2] {
    let cpu = || cpu_of_guests_and_rest().iter().sum::<f64>();
    let (began, before) = (Instant::now(), cpu());
    work.await;
    [began.elapsed().as_secs_f64(), cpu() - before]
}

async fn by_nestkube(nodes: u8) -> ([f64; 2], Accelerator) {
    stage(&format!("nestkube, {nodes} nodes"));
    let installation = Installation::new();
    let host = installation.serve(&[]);
    let accelerator = || host.list("vmhosts").pop().unwrap_or_default()["status"]["accelerator"].take();
    let accelerator = eventually("the trial boot", 120, || when(accelerator(), |it| it.is_string()));
    let figures = measure(async {
        host.apply(&cluster("demo", json!({"workers": {"replicas": nodes - 1}})));
        host.run(&format!("wait --for=condition=Ready lc/demo --timeout={LIMIT}s")).ok();
    });
    (figures.await, serde_json::from_value(accelerator).unwrap())
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("| Round | nestkube, s | Baseline, s | Ratio | nestkube, CPU s | Baseline, CPU s | Ratio |");
    println!("|---|---:|---:|---:|---:|---:|---:|");
    let print = |name: &str, [a, b, wall, c, d, cpu]: [f64; 6]| {
        println!("| {name} | {a:.0} | {b:.0} | {wall:.2} | {c:.0} | {d:.0} | {cpu:.2} |");
    };
    let mut rows: Vec<[f64; 6]> = Vec::new();
    for round in 1..=ROUNDS {
        let (([wall, cpu], accelerator), installation) = (by_nestkube(NODES).await, Installation::new());
        let [other_wall, other_cpu] = measure(by_hand::create(&installation, accelerator)).await;
        let row = [wall, other_wall, wall / other_wall, cpu, other_cpu, cpu / other_cpu];
        print(&round.to_string(), row);
        rows.push(row);
    }
    let medians: [f64; 6] = std::array::from_fn(|column| median(rows.iter().map(|row| row[column]).collect()));
    print("**median**", medians);

    let ([wall, cpu], _) = by_nestkube(2 * NODES).await;
    println!(
        "\nSix nodes take {wall:.0} s and {cpu:.0} CPU s: {:.2} and {:.2} times the median of three nodes.",
        wall / medians[0],
        cpu / medians[3]
    );
}
