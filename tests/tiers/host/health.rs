//! The health checks, in a real guest that is no node: it runs containerd, and nothing else that a worker needs.

use std::time::Duration;

use nestkube::{
    api::health::Finding,
    vm::{
        guest_agent::GuestAgent,
        health::{self, Role},
    },
};
use tokio::sync::watch;

/// Leaves the guest with a full disk.
pub async fn assert_checks_follow_the_guest(guest: &GuestAgent) {
    let (publish, mut findings) = watch::channel(String::new());
    let monitor = health::monitor(guest, Role::Worker, |found| {
        publish.send_replace(Vec::from_iter(found.iter().map(Finding::to_string)).join(", "));
    });
    let mut expect = async |expected: &str| {
        let found =
            tokio::time::timeout(Duration::from_secs(120), findings.wait_for(|it| it == expected)).await.is_ok();
        assert!(found, "expected {expected:?}, and found {:?}", *findings.borrow());
    };
    let steps = async {
        expect("the kubelet is not running, kube-proxy is missing, the CNI config in /etc/cni/net.d is missing").await;
        // A program in a pod's network namespace is no component, whatever its name.
        let script = "cd /var/tmp; ln -s /usr/bin/sleep kubelet; ln -s /usr/bin/sleep kube-proxy
            mkdir -p /var/log/pods/kube-system_kube-proxy-a; : >/etc/cni/net.d/a.conflist
            ./kubelet 600 &>/dev/null &
            unshare --net ./kube-proxy 600 &>/dev/null &
            pkill -STOP -x containerd
            fallocate -l $(($(df --output=avail -m / | tail -n 1) - 16))M /filler";
        let output = guest.run(&["bash", "-ec", script], &[]).await.unwrap();
        assert_eq!(output.status, 0, "{}", String::from_utf8_lossy(&output.stderr));
        let found = "the root disk is full, containerd is frozen, kube-proxy is not running";
        expect(found).await;
        let script = "rm /opt/cni/bin/portmap; echo '    server: https://127.0.0.1:6443' >/etc/kubernetes/kubelet.conf";
        assert_eq!(guest.run(&["bash", "-ec", script], &[]).await.unwrap().status, 0);
        expect(&format!("{found}, a CNI plugin in /opt/cni/bin is missing, the connection to the API server fails"))
            .await;
    };
    tokio::select! { () = monitor => unreachable!(), () = steps => {} }
}
