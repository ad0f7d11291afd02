//! The real agent under the chart, with a real gateway and QEMU in their Pods.

use nestkube::host::files;
use serde_json::{Value, json};

use crate::support::{
    HostCluster, Installation, Ran, assert_has, cluster, eventually, kill, process_in, processes, quota, run, sh, when,
};

#[test]
fn a_guest_runs_in_its_pod_outlives_agent_and_operator_and_reaches_only_what_its_quota_allows() {
    // Other tests of this tier share the PID namespace.
    let earlier = processes();
    let site = HostCluster::start();
    site.add_node("one", 8, "16Gi");
    site.give_image("one");
    site.install("helm4", "--set allowEmulation=true,agent.kvm=None,operator.replicas=1");
    let (host, system, user) = (&site.admin, site.system(), Installation::without_images());
    host.apply(&cluster("a", json!({"acceleration": "Emulated", "expose": {"type": "NodePort"}})));
    host.wait("lc/a", "InfrastructureReady", "True", 600);

    let on_node = |script: &str| -> Ran {
        let mut command = user.command();
        command.arg("--kubeconfig").arg(&host.kubeconfig);
        run(command.args(["exec", "a", "control-plane-0", "--", "sh", "-ec", script]), &[])
    };
    let folder = |kind: &str| files::entries(&site.state_on("one").join(kind)).unwrap().remove(0);
    let running = || ["sites", "vms"].map(|kind| process_in(&folder(kind)));
    let pod = |role: &str| system.names(&format!("pods -l nestkube.dev/seat={role}")).remove(0);
    let before = running();
    let status = std::fs::read_to_string(format!("/proc/{}/status", before[1].unwrap())).unwrap();
    assert_has(
        &status,
        &["qemu", &format!("PPid:\t{}\n", site.kubelet.process(&pod("0"))), "Uid:\t65532", "CapBnd:\t0000000000000000"],
    );

    // Both are in the host cluster's own ranges: the API at the Node's address, and the operator's Pod.
    let (api, operator) =
        (format!("https://{}:16443/livez", site.address()), format!("http://{}/readyz", site.leader().1));
    let fetch = |url: &str| on_node(&format!("curl --no-progress-meter --insecure --max-time 60 {url}"));
    eventually("the outside", 120, || fetch("http://outside.test/").shows("hello from outside"));
    [&api, &operator].iter().for_each(|url| fetch(url).refused(&["connect"]));
    host.apply(&quota("team", json!({"allowedEgressCIDRs": [format!("{}/32", site.address())]})));
    eventually("the allowed address", 120, || fetch(&api).shows("ok"));
    fetch(&operator).refused(&["connect"]);

    let boot = on_node("cat /proc/sys/kernel/random/boot_id").ok();
    system.run("delete pods -l app.kubernetes.io/name=nestkube").ok();
    eventually("the new agent", 120, || on_node("cat /proc/sys/kernel/random/boot_id").shows(&boot));
    assert_eq!(running(), before);

    let starts_again = |restarts: u32| {
        eventually("QEMU to start again", 120, || {
            when(host.get("nodevm/a-0"), |vm| vm["status"]["restarts"] == restarts)
        })
    };
    let container = site.kubelet.process(&pod("0"));
    kill(before[1].unwrap());
    starts_again(1);
    assert_eq!(site.kubelet.process(&pod("0")), container);
    system.run(&format!("delete pod/{}", pod("0"))).ok();
    starts_again(2);

    // A QEMU that hangs is killed through its Pod, also after its site has gone, as it may when a namespace is deleted.
    sh(&format!("kill -STOP {}", running()[1].unwrap())).ok();
    host.run("delete lc/a --cascade=foreground --timeout=120s").ok();
    for kind in ["vms", "sites", "seats", "store/images"] {
        eventually(kind, 60, || when(files::entries(&site.state_on("one").join(kind)).unwrap(), Vec::is_empty));
    }
    let left = || system.list("pods,services,secrets,roles,rolebindings -l nestkube.dev/cluster");
    eventually("its Pods to go", 60, || when(left(), |left: &Vec<Value>| left.is_empty()));
    let is_new = |(pid, command): &(u32, String)| {
        !earlier.contains_key(pid) && (command.contains("qemu-system") || command.contains("pasta"))
    };
    eventually("its processes to end", 60, || {
        when(Vec::from_iter(processes().into_iter().filter(is_new)), Vec::is_empty)
    });
}
