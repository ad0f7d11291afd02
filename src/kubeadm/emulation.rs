//! Settings for emulated nodes, without which Kubernetes' components time out and starve each other.
//! They apply where [`Tuning::is_slow`](crate::api::tuning::Tuning::is_slow) is set, and so never on KVM.

use serde_json::{Value, json};

use super::{
    ClusterSettings, Result,
    config::{PATCHES, pairs},
    pki::{Authority, Identity},
};

/// The environment of every control-plane component.
///
/// An HTTP/2 ping may take two minutes. A client that gives up on a slow API server reconnects once for each of its
/// watches, and those TLS handshakes keep the server slow.
const ENVIRONMENT: [(&str, &str); 3] = [("GOMAXPROCS", "1"), ("GOGC", "400"), ("HTTP2_PING_TIMEOUT_SECONDS", "120")];

/// A leader survives a minute without the API server, but still renews often enough for the operator to notice within
/// 30 seconds that it has stopped. src/vm/setup.sh gives the same values to nodes of the first release.
const SLOW_ELECTION: [(&str, &str); 3] = [
    ("leader-elect-lease-duration", "80s"),
    ("leader-elect-renew-deadline", "70s"),
    ("leader-elect-retry-period", "8s"),
];

const ETCD: [(&str, &str); 3] = [
    ("heartbeat-interval", "1000"),
    ("election-timeout", "10000"),
    // etcd warns of each request that takes over 100 ms, and logging that slows the next request.
    ("log-level", "error"),
];

fn tune_component(component: &mut Value, arguments: &[(&str, &str)]) {
    let mut all = component["extraArgs"].as_array().cloned().unwrap_or_default();
    all.extend(pairs(arguments));
    component["extraArgs"] = json!(all);
    component["extraEnvs"] = json!(pairs(&ENVIRONMENT));
}

/// Changes one of kubeadm's configuration documents.
pub fn tune(document: &mut Value, cluster: &ClusterSettings) {
    let timeouts = json!({
        "controlPlaneComponentHealthCheck": "10m", "kubeletHealthCheck": "10m", "kubernetesAPICall": "5m",
        "discovery": "10m", "tlsBootstrap": "10m",
    });
    if let Some(Value::Array(arguments)) = document.pointer_mut("/nodeRegistration/kubeletExtraArgs") {
        arguments.extend(pairs(&[("housekeeping-interval", "60s")]));
    }
    match document["kind"].as_str() {
        Some("InitConfiguration" | "JoinConfiguration") => {
            document["timeouts"] = timeouts;
            document["patches"] = json!({"directory": PATCHES});
        }
        Some("ClusterConfiguration") => {
            tune_component(&mut document["scheduler"], &SLOW_ELECTION);
            tune_component(
                &mut document["controllerManager"],
                &[&SLOW_ELECTION[..], &[("node-monitor-grace-period", "5m")]].concat(),
            );
            let etcd_timeouts = [("etcd-healthcheck-timeout", "20s"), ("etcd-readycheck-timeout", "20s")];
            // Only priority and fairness needs the count and size of every kind's objects, which cost a list a minute.
            let mut arguments = vec![("enable-priority-and-fairness", "false"), ("etcd-count-metric-poll-period", "0")];
            if cluster.image.kubernetes_version.minor() == Some(34) {
                // DetectCacheInconsistency lists every kind in etcd each five minutes, to compare it with the cache.
                arguments.push(("feature-gates", "SizeBasedListCostEstimate=false,DetectCacheInconsistency=false"));
            }
            tune_component(&mut document["apiServer"], &[&arguments[..], &etcd_timeouts].concat());
            let notify_interval = match cluster.image.etcd_version() {
                Some((6.., _)) => "watch-progress-notify-interval",
                _ => "experimental-watch-progress-notify-interval",
            };
            // That is etcd's own default. At kubeadm's 5 s, it tells an idle API server ten times a second that nothing
            // has changed.
            tune_component(&mut document["etcd"]["local"], &[&ETCD[..], &[(notify_interval, "10m")]].concat());
        }
        Some("KubeletConfiguration") => {
            // This period is also how long the kubelet waits for its Lease to be written, before it asks a slow server
            // again.
            document["nodeStatusUpdateFrequency"] = json!("20s");
            document["nodeStatusReportFrequency"] = json!("5m");
        }
        _ => {}
    }
}

/// Patch files for the static pods. Probes cost CPU, and killing a component for being slow only makes it slower.
pub fn patches() -> [(String, String); 4] {
    let components =
        [("etcd", true), ("kube-apiserver", true), ("kube-scheduler", true), ("kube-controller-manager", false)];
    components.map(|(name, has_readiness_probe)| {
        let mut container = json!({"name": name, "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60}});
        if has_readiness_probe {
            container["readinessProbe"] = json!({"periodSeconds": 30, "timeoutSeconds": 30});
        }
        if ["kube-scheduler", "kube-controller-manager"].contains(&name) {
            // After a reboot all start at once, and an API server that gets too little CPU for its first 30 s ends
            // itself.
            container["resources"] = json!({"requests": {"cpu": "25m"}});
        }
        (format!("{}/{name}+strategic.json", &PATCHES[1..]), json!({"spec": {"containers": [container]}}).to_string())
    })
}

/// A tmpfiles.d file that gives the guest's scheduler long time slices, and stops waking processes from preempting.
///
/// Each context switch empties the emulator's caches. A kernel that lacks these settings is left as it is.
pub fn kernel_scheduler() -> (String, String) {
    let settings = [("features", "NO_WAKEUP_PREEMPTION"), ("base_slice_ns", "24000000")];
    let lines = settings.map(|(file, value)| format!("w- /sys/kernel/debug/sched/{file} - - - - {value}\n"));
    ("etc/tmpfiles.d/emulation.conf".into(), lines.concat())
}

/// A serving certificate from a throwaway CA. A component that is given none makes an equally untrusted one when it
/// starts, and the two RSA keys for that are slow to generate under emulation.
fn untrusted_certificate(name: &str) -> Result<Identity> {
    let authority = Authority::create(&format!("{name}-ca"))?;
    let Identity { certificate, key } = authority.issue_lasting(name, None)?;
    Ok(Identity { certificate: certificate + &authority.0.certificate, key })
}

/// A serving certificate for the scheduler and the controller manager, and the patches that give it to them.
pub fn controllers_certificate() -> Result<Vec<(String, String)>> {
    const FILE: &str = "/etc/nestkube/controllers.pem";
    let Identity { certificate, key } = untrusted_certificate("localhost")?;
    let additions = [
        ("volumes", json!({"name": "serving", "hostPath": {"path": FILE, "type": "File"}})),
        ("containers/0/volumeMounts", json!({"name": "serving", "mountPath": FILE, "readOnly": true})),
        ("containers/0/command", json!(format!("--tls-cert-file={FILE}"))),
        ("containers/0/command", json!(format!("--tls-private-key-file={FILE}"))),
    ];
    let patch =
        json!(additions.map(|(list, value)| json!({"op": "add", "path": format!("/spec/{list}/-"), "value": value})));
    let patches = ["kube-scheduler", "kube-controller-manager"]
        .map(|name| (format!("{}/{name}+json.json", &PATCHES[1..]), patch.to_string()));
    Ok([(FILE[1..].into(), certificate + &key)].into_iter().chain(patches).collect())
}
