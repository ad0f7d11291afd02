//! Machines whose clocks disagree. libfaketime shifts nestkube's clock, and the API server keeps the true one.

use std::time::Duration;

use kube::Api;
use nestkube::{
    api::{SignedDuration, Timestamp, names::SYSTEM_NAMESPACE},
    k8s::{connect, lease::Candidate},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::support::{Installation, Kubectl, assert_has, cluster, eventually, kill, process_in, processes, sh, when};

const SKEW_MINUTES: i64 = 20;
/// Longer than the test takes, and shorter than the skew.
const LONG_LEASE_SECONDS: u32 = 600;

fn with_skew(minutes: i64) -> Installation {
    let mut installation = Installation::without_images();
    installation.environment.extend([
        ("LD_PRELOAD", "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1".into()),
        ("FAKETIME", format!("{minutes:+}m").into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
    ]);
    installation
}

/// Renews a Lease for `seconds`, as a holder whose clock is `skew` minutes ahead.
fn renew(host: &Kubectl, lease: &str, skew: i64, seconds: u32) {
    let time = (Timestamp::now() + SignedDuration::from_mins(skew)).strftime("%FT%T%.6fZ").to_string();
    let spec = json!({"holderIdentity": "other", "renewTime": time, "leaseDurationSeconds": seconds});
    host.within(SYSTEM_NAMESPACE).patch(&format!("lease/{lease}"), json!({"spec": spec})).ok();
}

#[test]
fn leases_and_lifetimes_are_timed_rightly_by_a_machine_whose_clock_is_ahead_or_behind() {
    // A `serve` that is suspended leaves an API server, a host and both Leases.
    let owner = Installation::without_images();
    let host = owner.serve(&[]);
    host.apply(&cluster("waiting", json!({})));
    host.wait("lc/waiting", "Ready", "False ImageMissing", 120);
    sh(&format!("kill -STOP {}", process_in(&owner.folders.serve()).unwrap())).ok();
    let (kubeconfig, agent) = (host.kubeconfig.to_str().unwrap(), host.names("vmhosts").remove(0));
    let (operator_lease, agent_lease) =
        ("nestkube-operator", &nestkube::api::names::agent_lease(&agent.as_str().into()));

    for (name, skew) in [("ahead", SKEW_MINUTES), ("behind", -SKEW_MINUTES)] {
        // The Leases' holders are wrong the other way, so that no two of the three clocks agree.
        let (skewed, holders_skew) = (with_skew(skew), -skew);
        let warnings = || {
            let listed = crate::support::run(skewed.command().args(["list", "--kubeconfig", kubeconfig]), &[]);
            assert!(listed.succeeded(), "{listed:?}");
            listed.stderr
        };
        renew(&host, operator_lease, holders_skew, LONG_LEASE_SECONDS);
        std::thread::scope(|scope| {
            let command = scope.spawn(warnings);
            while !command.is_finished() {
                renew(&host, operator_lease, holders_skew, LONG_LEASE_SECONDS);
            }
            assert_eq!(command.join().unwrap(), "", "{name}");
        });
        renew(&host, operator_lease, holders_skew, 1);
        eventually("the command's warning", 60, || when(warnings(), |text| text.contains("no operator is running")));

        renew(&host, agent_lease, holders_skew, LONG_LEASE_SECONDS);
        host.apply(&cluster(name, json!({"ttl": "15m"})));
        skewed.spawn("operator.log", &["operator", "--kubeconfig", kubeconfig]);
        // So this operator leads, the host is alive, and the cluster has not expired.
        host.wait(&format!("lc/{name}"), "Ready", "False ImageMissing", 120);
        let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
        let minutes_ahead = |value: &Value| time(value).duration_since(Timestamp::now()).as_secs_f64() / 60.0;
        let lease = host.within(SYSTEM_NAMESPACE).get(&format!("lease/{operator_lease}"));
        assert!((minutes_ahead(&lease["spec"]["renewTime"]) - skew as f64).abs() < 5.0, "no skew: {lease}");
        let status = host.get(&format!("lc/{name}"))["status"].take();
        assert!(minutes_ahead(&status["conditions"][0]["lastTransitionTime"]).abs() < 5.0, "{status}");
        let log = std::fs::read_to_string(skewed.root.path().join("operator.log")).unwrap();
        assert_has(&log, &["host_api_ahead_seconds"]);

        renew(&host, agent_lease, holders_skew, 1);
        host.wait(&format!("lc/{name}"), "Ready", "False NoHost", 60);
        let is_operator = |command: &str| command.contains(&format!("operator --kubeconfig {kubeconfig}"));
        kill(processes().into_iter().find(|(_, command)| is_operator(command)).unwrap().0);
    }
}

#[test]
fn a_standby_waits_for_a_leader_whose_clock_is_behind_and_the_leader_returns_at_once() {
    let (host, runtime) = (super::namespace("election"), tokio::runtime::Runtime::new().unwrap());
    let client = runtime.block_on(connect::client(connect::load(Some(&host.kubeconfig), None).unwrap())).unwrap();
    let acquires = |identity: &str, seconds| {
        let candidate = Candidate::new(Api::namespaced(client.clone(), "election"), "a".into(), identity.into());
        runtime.block_on(async { timeout(Duration::from_secs(seconds), candidate.acquire()).await.is_ok() })
    };
    assert!(acquires("leader", 60));
    let behind = json!({"renewTime": "2001-01-01T00:00:00.000000Z", "leaseDurationSeconds": LONG_LEASE_SECONDS});
    host.patch("lease/a", json!({"spec": behind})).ok();
    assert!(!acquires("standby", 3));
    assert!(acquires("leader", 60), "a restarted leader waits for its own Lease");
}
