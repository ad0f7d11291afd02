//! A user's feature gates, flags and patches, laid over nestkube's own configuration.

use serde_json::{Value, json};

use super::config::PATCHES;
use crate::api::kubeadm::{Arguments, Kubeadm};

/// A component refuses a gate that it does not know, and so does kubeadm.
const GATES_OF_KUBEADM: [&str; 5] = [
    "ControlPlaneKubeletLocalMode",
    "NodeLocalCRISocket",
    "PublicKeysECDSA",
    "RootlessControlPlane",
    "WaitForAllControlPlaneComponents",
];

fn set_arguments(list: &mut Value, arguments: &Arguments) {
    let mut all = list.as_array().cloned().unwrap_or_default();
    all.retain(|known| !known["name"].as_str().is_some_and(|name| arguments.contains_key(name)));
    all.extend(arguments.iter().map(|(name, value)| json!({"name": name, "value": value})));
    *list = json!(all);
}

/// Changes one of kubeadm's configuration documents.
pub fn apply(settings: &Kubeadm, document: &mut Value) {
    let (own, gates): (Vec<_>, Vec<_>) =
        settings.feature_gates.iter().partition(|(name, _)| GATES_OF_KUBEADM.contains(&name.as_str()));
    let as_map = |gates: &[(&String, &bool)]| Value::from_iter(gates.iter().map(|(name, on)| (name.as_str(), **on)));
    let extra = settings.extra_args.clone().unwrap_or_default();
    match document["kind"].as_str() {
        Some("InitConfiguration" | "JoinConfiguration") => {
            set_arguments(&mut document["nodeRegistration"]["kubeletExtraArgs"], &extra.kubelet);
            if !settings.patches.is_empty() {
                document["patches"] = json!({"directory": PATCHES});
            }
        }
        Some("ClusterConfiguration") => {
            document["featureGates"] = as_map(&own);
            set_arguments(&mut document["etcd"]["local"]["extraArgs"], &extra.etcd);
            let components = [
                ("apiServer", extra.api_server),
                ("controllerManager", extra.controller_manager),
                ("scheduler", extra.scheduler),
            ];
            for (component, mut arguments) in components {
                let all =
                    gates.iter().map(|(name, on)| format!("{name}={on}")).chain(arguments.remove("feature-gates"));
                let flag = Vec::from_iter(all).join(",");
                arguments.extend((!flag.is_empty()).then(|| ("feature-gates".into(), flag)));
                set_arguments(&mut document[component]["extraArgs"], &arguments);
            }
        }
        _ => document["featureGates"] = as_map(&gates),
    }
}

/// kubeadm applies a target's patches in the order of their names, in which these come after the emulation's.
pub fn patches(settings: &Kubeadm) -> impl Iterator<Item = (String, String)> + '_ {
    settings.patches.iter().enumerate().map(|(index, patch)| {
        let [target, kind] =
            [json!(patch.target), json!(patch.kind)].map(|it| it.as_str().unwrap_or_default().to_owned());
        (format!("{}/{target}{index:02}+{kind}.yaml", &PATCHES[1..]), patch.patch.clone())
    })
}
