//! The rules for files, sysctls and commands on nodes.

use serde_json::{Value, json};

use super::{SAME, field, immutable, keyed, require};

/// For the cluster's spec or a pool's, at `parent`.
pub fn all(schema: &mut Value, parent: &str) {
    let files = format!("{parent}.files");
    keyed(schema, &files, &["path"]);
    let message = "each of files has either content or contentFrom";
    require(schema, &format!("{files}.[]"), "has(self.content) != has(self.contentFrom)", message);
    let message = "contentFrom names either a configMap or a secret";
    require(schema, &format!("{files}.[].contentFrom"), "has(self.configMap) != has(self.secret)", message);
    let path = format!("{files}.[].path");
    require(schema, &path, "!self.matches('/[.][.]?(/|$)')", "path cannot have . or .. as one of its parts");
    let message =
        "path cannot be in /dev, /proc, /run or /sys, which do not outlast a reboot; for /proc/sys, use sysctls";
    require(schema, &path, "!self.matches('^/(dev|proc|run|sys|var/run)(/|$)')", message);

    let sysctls = format!("{parent}.sysctls");
    field(schema, &sysctls)["maxProperties"] = json!(64);
    let rule = "self.all(key, key.matches('^[a-z]+([./][-A-Za-z0-9_]+)+$'))";
    require(schema, &sysctls, rule, "sysctls must have names such as vm.max_map_count");
}

/// A cluster's own setup is fixed, as its kubeadm settings are, which may name its files.
pub fn of_cluster(schema: &mut Value) {
    all(schema, "spec");
    ["files", "sysctls", "preKubeadmCommands"].into_iter().for_each(|name| immutable(schema, "spec", name, SAME));
}
