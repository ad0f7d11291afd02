//! What keeps one workload from taking the CPU or the disk of the others.

use serde_json::json;

use crate::cluster::{Cluster, PATIENCE, web_pod};

#[test]
fn a_cpu_limit_is_enforced() {
    let fork = Cluster::fork_of_sample();
    let mut pod = web_pod("limited", "worker-1");
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "500m"}});
    fork.nested.apply(&pod);
    fork.nested.run(&format!("wait --for=condition=Ready pod/limited --timeout={PATIENCE}s")).ok();
    assert_eq!(fork.nested.exec("limited", "cat /sys/fs/cgroup/cpu.max").ok(), "50000 100000\n");
}
