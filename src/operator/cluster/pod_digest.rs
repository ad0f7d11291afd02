//! The digests in a Pod's annotations, which tell whether the Pod is still what a plan wants.
//!
//! Existing Pods carry these digests, and a Pod whose digest differs is replaced. So the text that is hashed is a
//! stored format, and is spelled out here: renaming a field elsewhere must not change it. A new input may be appended
//! only when it differs from its default.

use k8s_openapi::api::core::v1::Toleration as PodToleration;
use serde::Serialize;
use serde_json::json;

use super::manifests::{Occupant, WantedPod};
use crate::{
    api::{
        ids,
        machine::{Accelerator, Machine},
        placement::Toleration,
        units::Size,
    },
    operator::{Pods, settings::DEFAULT_CPU_OVERCOMMIT},
};

pub fn of_spec(pod: &WantedPod, settings: &Pods) -> String {
    ids::fingerprint(spec_text(pod, settings), 12)
}

pub fn of_hosts(pod: &WantedPod) -> String {
    ids::fingerprint(hosts_text(pod), 12)
}

fn spec_text(pod: &WantedPod, settings: &Pods) -> String {
    let vm = match &pod.occupant {
        // A gateway's `is_entrance` is only a label, which is changed in place.
        Occupant::Gateway { .. } => None,
        Occupant::Vm { slot, group, machine: size, accelerator } => {
            let accelerator = match accelerator {
                Accelerator::Kvm => "Kvm",
                Accelerator::Emulated => "Emulated",
            };
            let fields = [
                ("slot", format!("Slot({})", slot.0)),
                ("group", literal(group)),
                ("machine", machine(size)),
                ("accelerator", accelerator.into()),
            ];
            Some(record("Vm", fields))
        }
    };
    let mut text =
        [optional(vm.as_ref(), String::clone), list(&pod.placement.tolerations, toleration), pods(settings)].join(" ");
    if vm.is_some() && settings.pod_cpu_overcommit != DEFAULT_CPU_OVERCOMMIT {
        text += &format!(" overcommit {}", settings.pod_cpu_overcommit);
    }
    text
}

fn hosts_text(pod: &WantedPod) -> String {
    let placement = &pod.placement;
    let selector = placement.node_selector.iter().map(|(key, value)| format!("{}: {}", literal(key), literal(value)));
    let fields = [
        ("policy", variant(&placement.policy)),
        ("node_selector", format!("{{{}}}", Vec::from_iter(selector).join(", "))),
        ("tolerations", list(&placement.tolerations, toleration)),
    ];
    format!("{} {}", list(&pod.hosts, literal), record("Placement", fields))
}

fn machine(machine: &Machine) -> String {
    let size = |size: Size| record("Size", [("mib", size.mib().to_string())]);
    let equipment = &machine.equipment;
    let extra_disks = list(&equipment.extra_disks, |disk| {
        record("ExtraDisk", [("name", literal(&disk.name)), ("size", size(disk.size))])
    });
    let equipment = [
        ("extra_disks", extra_disks),
        ("image", optional(equipment.image.as_ref(), literal)),
        ("nested_virtualization", optional(equipment.nested_virtualization.as_ref(), literal)),
    ];
    let fields = [
        ("cpus", literal(&machine.cpus)),
        ("memory", size(machine.memory)),
        ("disk", size(machine.disk)),
        ("equipment", record("Equipment", equipment)),
    ];
    let mut text = record("Machine", fields);
    if let Some(data_disk) = &machine.data_disk {
        text += &format!(" data_disk {}", literal(data_disk));
    }
    if let Some(performance_counters) = &machine.equipment.performance_counters {
        text += &format!(" performance_counters {}", literal(performance_counters));
    }
    text
}

fn toleration(toleration: &Toleration) -> String {
    let fields = [
        ("key", literal(&toleration.key)),
        ("operator", variant(&toleration.operator)),
        ("value", optional(toleration.value.as_ref(), literal)),
        ("effect", optional(toleration.effect.as_ref(), variant)),
    ];
    record("Toleration", fields)
}

fn pod_toleration(toleration: &PodToleration) -> String {
    let fields = [
        ("effect", optional(toleration.effect.as_ref(), literal)),
        ("key", optional(toleration.key.as_ref(), literal)),
        ("operator", optional(toleration.operator.as_ref(), literal)),
        ("toleration_seconds", optional(toleration.toleration_seconds.as_ref(), literal)),
        ("value", optional(toleration.value.as_ref(), literal)),
    ];
    record("Toleration", fields)
}

fn pods(settings: &Pods) -> String {
    let fields = [
        ("pod_image", literal(&settings.pod_image)),
        ("pod_state_dir", literal(&settings.pod_state_dir.to_string_lossy())),
        ("agent_service_account", literal(&settings.agent_service_account)),
        ("pod_image_pull_policy", optional(settings.pod_image_pull_policy.as_ref(), literal)),
        ("pod_image_pull_secret", list(&settings.pod_image_pull_secret, literal)),
        ("pod_toleration", list(&settings.pod_toleration, pod_toleration)),
        ("pod_priority_class", optional(settings.pod_priority_class.as_ref(), literal)),
    ];
    record("Pods", fields)
}

/// A string in quotes, a number or a boolean.
fn literal<T: Serialize>(value: &T) -> String {
    json!(value).to_string()
}

/// The name that an enum's variant has in the API.
fn variant<T: Serialize>(value: &T) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

fn optional<T>(value: Option<&T>, write: impl Fn(&T) -> String) -> String {
    value.map_or_else(|| "None".into(), |value| format!("Some({})", write(value)))
}

fn list<T>(values: &[T], write: impl Fn(&T) -> String) -> String {
    format!("[{}]", Vec::from_iter(values.iter().map(write)).join(", "))
}

fn record<const N: usize>(name: &str, fields: [(&str, String); N]) -> String {
    format!("{name} {{ {} }}", fields.map(|(field, value)| format!("{field}: {value}")).join(", "))
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use serde_json::from_value;

    use super::*;
    use crate::api::addressing::Slot;

    fn settings(more: &[&str]) -> Pods {
        let flags = [
            "nestkube",
            "--pod-image=nestkube:0.1.0",
            "--pod-state-dir=/var/lib/nestkube",
            "--agent-service-account=agent",
            "--pod-image-pull-policy=Never",
            "--pod-image-pull-secret=a",
            "--pod-image-pull-secret=b",
            r#"--pod-toleration={"key": "vms", "operator": "Exists", "tolerationSeconds": 5}"#,
        ];
        let matches = Pods::augment_args(Command::new("nestkube")).get_matches_from(flags.iter().chain(more));
        Pods::from_arg_matches(&matches).unwrap()
    }

    fn vm() -> WantedPod {
        let disks = json!([{"name": "data", "size": "1Gi"}]);
        let machine = json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi", "extraDisks": disks, "image": "own", "nestedVirtualization": true});
        let tolerations = json!([{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]);
        let placement = json!({"policy": "Spread", "nodeSelector": {"a": "1", "b": "2"}, "tolerations": tolerations});
        let machine = from_value(machine).unwrap();
        WantedPod {
            occupant: Occupant::Vm { slot: Slot(3), group: "workers".into(), machine, accelerator: Accelerator::Kvm },
            hosts: vec!["first".into(), "second".into()],
            placement: from_value(placement).unwrap(),
        }
    }

    #[test]
    fn the_digests_are_those_that_the_first_release_stored() {
        let gateway = WantedPod::on(&"first".into(), Occupant::Gateway { is_entrance: true }, Vec::new());
        let digests = [&vm(), &gateway].map(|pod| [of_spec(pod, &settings(&[])), of_hosts(pod)]);
        assert_eq!(digests, [["3f717e119273", "ae4a952591b5"], ["2484d49b305a", "e42699c004c4"]]);
    }

    #[test]
    fn only_a_setting_that_changes_a_pod_changes_its_digest() {
        let gateway = WantedPod::on(&"first".into(), Occupant::Gateway { is_entrance: true }, Vec::new());
        let changes = |pod: &WantedPod, flag| of_spec(pod, &settings(&[flag])) != of_spec(pod, &settings(&[]));
        assert!(changes(&vm(), "--pod-cpu-overcommit=1") && changes(&gateway, "--pod-priority-class=high"));
        assert!(!changes(&gateway, "--pod-cpu-overcommit=1") && !changes(&vm(), "--default-quota={}"));
    }
}
