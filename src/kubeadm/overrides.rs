//! A user's feature gates, flags and patches, which override nestkube's own configuration.

use serde_json::{Value, json};

use super::config::PATCHES;
use crate::api::kubeadm::{Arguments, Kubeadm};

/// The feature gates of kubeadm itself. They are kept apart from the components', as each refuses the other's gates.
const GATES_OF_KUBEADM: [&str; 5] = [
    "ControlPlaneKubeletLocalMode",
    "NodeLocalCRISocket",
    "PublicKeysECDSA",
    "RootlessControlPlane",
    "WaitForAllControlPlaneComponents",
];

fn argument(list: &Value, name: &str) -> Option<String> {
    Some(list.as_array()?.iter().find(|known| known["name"] == name)?["value"].as_str()?.into())
}

/// Adds `arguments` to a list of kubeadm's `extraArgs`, replacing any of the same name.
fn set_arguments(list: &mut Value, arguments: &Arguments) {
    let mut all = list.as_array().cloned().unwrap_or_default();
    all.retain(|known| !known["name"].as_str().is_some_and(|name| arguments.contains_key(name)));
    all.extend(arguments.iter().map(|(name, value)| json!({"name": name, "value": value})));
    *list = json!(all);
}

/// Changes one of kubeadm's configuration documents.
pub fn apply(settings: &Kubeadm, document: &mut Value) {
    let (kubeadm_gates, gates): (Vec<_>, Vec<_>) =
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
            document["featureGates"] = as_map(&kubeadm_gates);
            set_arguments(&mut document["etcd"]["local"]["extraArgs"], &extra.etcd);
            let components = [
                ("apiServer", extra.api_server),
                ("controllerManager", extra.controller_manager),
                ("scheduler", extra.scheduler),
            ];
            for (component, mut arguments) in components {
                // Of two values for one gate, a component takes the later.
                let mut all_gates = Vec::from_iter(argument(&document[component]["extraArgs"], "feature-gates"));
                all_gates.extend(gates.iter().map(|(name, on)| format!("{name}={on}")));
                all_gates.extend(arguments.remove("feature-gates"));
                let flag = all_gates.join(",");
                if !flag.is_empty() {
                    arguments.insert("feature-gates".into(), flag);
                }
                set_arguments(&mut document[component]["extraArgs"], &arguments);
            }
        }
        // The configurations of the kubelet and of kube-proxy.
        _ => document["featureGates"] = as_map(&gates),
    }
}

/// The user's patches as files. kubeadm applies patches in the order of their names, and these sort after nestkube's.
pub fn patches(settings: &Kubeadm) -> impl Iterator<Item = (String, String)> + '_ {
    settings.patches.iter().enumerate().map(|(index, patch)| {
        let [target, kind] =
            [json!(patch.target), json!(patch.kind)].map(|it| it.as_str().unwrap_or_default().to_owned());
        (format!("{}/{target}{index:02}+{kind}.yaml", &PATCHES[1..]), patch.patch.clone())
    })
}
