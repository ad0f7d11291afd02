//! The settings that a fork takes from its parent, and that can change later. They are written into the fork's spec,
//! once, where that has none of its own. The snapshot may then go, and users change them as on any cluster.

use serde_json::{Map, Value, json};

use crate::api::{
    cluster::{Dns, Egress, LocalClusterSpec, Schedulable},
    snapshot::Source,
};

/// A merge patch for the spec. `None` if the spec lacks nothing.
pub fn missing(spec: &LocalClusterSpec, source: &Source) -> Option<Value> {
    let mut parents = LocalClusterSpec {
        dns: Dns { domain: None, ..source.dns.clone() },
        cert_sans: source.cert_sans.clone(),
        workloads: source.workloads.clone(),
        ..LocalClusterSpec::default()
    };
    // What is the default anyway is left out, so that most forks' specs stay as they were written.
    parents.control_plane.schedulable = Some(source.schedulable).filter(|it| *it != Schedulable::default());
    parents.control_plane.labels = source.control_plane_labels.clone();
    parents.network.egress = Some(source.egress).filter(|it| *it != Egress::default());
    parents.dns.repair.take_if(|repairs| *repairs);
    if let Some(local) = parents.workloads.registries.as_mut().and_then(|registries| registries.local.as_mut()) {
        // The parent may still be using that port.
        local.host_port = None;
    }
    let (own, parents) = (json!(spec), json!(parents));
    let mut patch = absent_in(&own, &parents);
    for section in ["controlPlane", "network", "dns"] {
        let fields = absent_in(&own[section], &parents[section]);
        patch.extend((!fields.is_empty()).then(|| (section.into(), fields.into())));
    }
    (!patch.is_empty()).then(|| patch.into())
}

/// The fields of `parents` that `own` does not have.
fn absent_in(own: &Value, parents: &Value) -> Map<String, Value> {
    let fields = parents.as_object().into_iter().flatten();
    fields.filter(|(name, _)| own.get(name).is_none()).map(|(name, value)| (name.clone(), value.clone())).collect()
}
