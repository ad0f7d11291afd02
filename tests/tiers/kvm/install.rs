//! The package on a stock system: AppArmor, udev's group for /dev/kvm, and logind.

use serde_json::json;

use super::{
    TIMEOUT,
    debian::{Debian, STATE},
};
use crate::support::{assert_has, cluster, eventually, stage};

/// The ids of `serve`, the gateway and QEMU.
fn processes(host: &Debian) -> String {
    let ids = host.sh("pgrep -f '^[^ ]*nestkube (serve|gateway) |^qemu-system-x86_64 .* -uuid '").ok();
    assert_eq!(ids.lines().count(), 3, "{ids}");
    ids
}

#[test]
fn a_user_gets_kvm_without_a_new_login_and_a_cluster_that_outlives_the_logout() {
    let host = Debian::start();
    host.sh("sudo gpasswd --delete tester kvm; sudo loginctl disable-linger tester").ok();
    host.log_out();

    stage("doctor, before and after joining the group kvm");
    assert_has(&host.sh("nestkube doctor").ok(), &["sudo usermod --append --groups kvm tester"]);
    let groups = host.sh("sudo usermod --append --groups kvm tester; id --groups --name").ok();
    assert!(!groups.contains("kvm"), "this is a new login: {groups}");
    let findings = host.sh("nestkube doctor").ok();
    eprintln!("{findings}");
    assert_has(&findings, &["booted a kernel"]);

    stage("up, from a terminal of a desktop");
    // Its guest boots, and waits for a Secret instead of running kubeadm.
    let idle = cluster("a", json!({"registries": {"credentials": [{"secret": "missing"}]}}));
    let up = "systemd-run --user --scope --unit terminal nestkube up -f - --wait-for InfrastructureReady 2>&1";
    assert_has(&host.sh_with_input(up, &idle.to_string()).ok(), &["loginctl enable-linger"]);
    let accelerator =
        format!("kubectl --kubeconfig {STATE}/host.kubeconfig get lc/a -o jsonpath={{.status.accelerator}}");
    assert_eq!(host.sh(&accelerator).ok(), "KVM");
    let before = processes(&host);
    let serve = before.lines().next().unwrap();
    assert_has(&host.sh(&format!("cat /proc/{serve}/attr/current")).ok(), &["nestkube-installed"]);

    stage("closing the terminal, and logging out");
    host.sh("systemctl --user stop terminal.scope || true; sudo loginctl enable-linger tester").ok();
    // logind waits ten seconds after the last session, and the check must not be a session itself.
    let watch =
        "until [ $(loginctl show-user tester --value --property State) = lingering ]; do sleep 1; done; sleep 12";
    host.sh(&format!("sudo systemd-run sh -c '{watch}; echo logged out >/dev/ttyS0'")).ok();
    host.log_out();
    eventually("the logout", TIMEOUT, || host.console().contains("logged out").then_some(()).ok_or("a session"));
    assert_eq!(processes(&host), before);
    let fetch = "nestkube exec a control-plane-0 -- curl -sS --max-time 20 http://outside.test/";
    assert_eq!(host.sh(fetch).ok(), "hello from outside\n");
}
