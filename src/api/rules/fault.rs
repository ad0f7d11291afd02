//! The rules of a NodeFault.

use serde_json::Value;

use super::{SAME, SAME_SIZE, immutable, lifetime, require, size_between};

/// Each setting, the actions that have it, and whether they need it.
const SETTINGS: [(&str, &[&str], bool); 8] = [
    ("delay", &["Latency"], true),
    ("jitter", &["Latency"], false),
    ("percent", &["PacketLoss"], true),
    ("rate", &["Bandwidth"], true),
    ("throughput", &["SlowDisk"], false),
    ("iops", &["SlowDisk"], false),
    ("disk", &["DiskError", "FullDisk"], false),
    ("offset", &["ClockSkew"], true),
];

pub fn fault(schema: &mut Value) {
    ["clusterName", "nodeName", "action", "peers"].into_iter().for_each(|name| immutable(schema, "spec", name, SAME));
    lifetime(schema, "duration");
    let rule = "!has(self.peers) || size(self.peers) == 0 || self.action == 'Partition'";
    require(schema, "spec", rule, "peers needs the action Partition");
    require(schema, "spec", "!has(self.peers) || !(self.nodeName in self.peers)", "peers cannot have nodeName itself");

    for (name, actions, is_needed) in SETTINGS {
        immutable(schema, "spec", name, if name == "throughput" { SAME_SIZE } else { SAME });
        let (has_action, actions) = (format!("self.action in {actions:?}"), actions.join(" or "));
        let message = format!("{name} needs the action {actions}");
        require(schema, "spec", &format!("!has(self.{name}) || {has_action}"), &message);
        if is_needed {
            let message = format!("the action {actions} needs {name}");
            require(schema, "spec", &format!("has(self.{name}) || !({has_action})"), &message);
        }
    }
    limits(schema);
}

fn limits(schema: &mut Value) {
    size_between(schema, "spec", "throughput", "1Mi", "16Gi");
    let rules = [
        ("spec.delay", "duration(self) <= duration('60s')", "delay must be at most 60s"),
        (
            "spec",
            "!has(self.jitter) || !has(self.delay) || duration(self.jitter) <= duration(self.delay) \
             && duration(self.jitter) <= duration('2s')",
            "jitter must be at most delay, and at most 2s",
        ),
        (
            "spec",
            "self.action != 'SlowDisk' || has(self.throughput) || has(self.iops)",
            "the action SlowDisk needs throughput or iops",
        ),
        (
            "spec",
            "self.action != 'FullDisk' || self.?disk.orValue('Root') in ['Root', 'Data']",
            "FullDisk can fill the disks Root and Data, since an extra disk has no file system of nestkube's",
        ),
        // A clock that is off by less would be within the tolerance of the clock's correction.
        (
            "spec.offset",
            "duration(self) >= duration('5s') && duration(self) <= duration('8760h') \
             || duration(self) <= duration('-5s') && duration(self) >= duration('-8760h')",
            "offset must be between 5s and 8760h, or between -5s and -8760h",
        ),
        (
            "spec",
            "!has(self.offset) || self.nodeName.startsWith('worker') || duration(self.offset) <= duration('1m')",
            "a control-plane node's clock can be at most 1m ahead, since the tokens that it issues would stay invalid \
             after the fault; set the workers' clocks back instead",
        ),
    ];
    rules.into_iter().for_each(|(path, rule, message)| require(schema, path, rule, message));
}
