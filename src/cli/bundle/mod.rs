//! `nestkube logs --bundle`. It reads no Secret, and redacts whatever looks like one in the rest.

mod serve_log;

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::Path, sync::LazyLock, time::Duration};

use flate2::{Compression, write::GzEncoder};
use k8s_openapi::api::core::v1::Event;
use kube::{ResourceExt, api::ListParams};
use regex::Regex;
use serde_json::{Value, json};

use super::{Result, Target, node::Nodes, progress::Progress, target::HostApi, terminal};
use crate::{
    api::{names::CLUSTER_UID_LABEL, pool::NodePool, site::ClusterSite, text::printable},
    gateway::Gateway,
    host::{Context, files, launcher},
    k8s::{ObjectExt, access::Operation},
    kubeadm::tasks,
    serve::background,
};

const NODE_TIMEOUT: Duration = Duration::from_secs(120);
/// Usage: LINES. It reads the logs of Kubernetes' own pods only, since a user's pods may log secrets.
const NODE_STATE: &str = r#"shopt -s nullglob; exec 2>&1
for command in 'ip address' 'ip route' 'df -h' 'free -m' 'systemctl --failed' 'ls -l /etc/cni/net.d'; do
  echo "--- $command"; $command
done
tail -v -n "$1" /dev/null /var/log/pods/kube-system_{etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kube-proxy,coredns}-*/*/*.log"#;

/// The patterns of secrets. Of each match the first group is kept, and the rest is redacted.
static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        // The guest agent logs every command of `nestkube exec`. journalctl indents a message's further lines.
        r"(guest-exec called: ).*(\n[ \t].*)*",
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|\z)",
        // A PEM block in base64, and a service account's token.
        r"()(LS0tLS1CRUdJT|eyJ[-\w]{8,}\.)[-\w+/=.]+",
        // A join token.
        r"()\b[a-z0-9]{6}\.[a-z0-9]{16}\b",
        r"(://)[^/\s@]+@",
        r#"(?i)((?:bearer|basic) )[-\w+/=.]{8,}"#,
        r#"(?i)((?:password|passwd|token|secret|auth|api-?key)\\?"? ?[=:] ?\\?")[^"\\\n]+"#,
        r#"(?i)((?:password|passwd|token|secret|auth|api-?key)=)[^\s"\\]+"#,
    ];
    patterns.into_iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

fn redact(text: &str) -> String {
    SECRETS.iter().fold(text.into(), |text, secret| secret.replace_all(&text, "${1}[redacted]").into_owned())
}

/// Redacts the fields that hold free text of the user's, and adds their values to `found`.
fn redact_fields(value: &mut Value, is_free_text: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) if is_free_text => found.push(std::mem::replace(text, "[redacted]".into())),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_fields(item, is_free_text, found)),
        Value::Object(fields) => {
            fields.remove("managedFields");
            for (name, field) in fields {
                redact_fields(
                    field,
                    is_free_text || ["annotations", "extraArgs", "patch"].contains(&name.as_str()),
                    found,
                );
            }
        }
        _ => {}
    }
}

pub async fn write(target: &Target, host: &HostApi, name: &str, lines: u32, file: &Path) -> Result {
    let (cluster, progress) = (host.cluster(name).await?, Progress::new());
    let (uid, vms) = (&cluster.id(), host.vms_of(&cluster).await?);
    let mut pools = host.api::<NodePool>().list(&ListParams::default()).await?.items;
    pools.retain(|pool| pool.spec.cluster_name == name);
    let sites =
        host.api::<ClusterSite>().list(&ListParams::default().labels(&format!("{CLUSTER_UID_LABEL}={uid}"))).await?;
    let events = host.api::<Event>().list(&ListParams::default().fields(&format!("involvedObject.uid={uid}"))).await?;
    let mut objects =
        json!({"cluster": cluster, "pools": pools, "vms": vms, "sites": sites.items, "events": events.items});
    let mut free_text = Vec::new();
    redact_fields(&mut objects, false, &mut free_text);

    let version = format!("nestkube {}\n", env!("CARGO_PKG_VERSION"));
    let mut parts = vec![("version.txt".to_owned(), version), ("objects.json".into(), format!("{objects:#}\n"))];
    let gateway = Gateway::of(&target.folders, uid).folder;
    if gateway.exists() {
        parts.push(("gateway.log".into(), files::tail(&gateway.join(launcher::LOG), lines as usize)));
        let names = pools.iter().map(ResourceExt::name_any).chain(vms.iter().map(ResourceExt::name_any));
        let names = names.chain(sites.iter().map(ResourceExt::name_any)).collect();
        let own = serve_log::Subjects { namespace: &host.namespace, cluster: name, parts: names };
        parts.push(("serve.log".into(), own.select(&files::tail(&background::log(&target.folders), lines as usize))));
    }
    // A bundle is meant for broken clusters, so a node that cannot be read gets its error in place of its logs.
    let nodes = Nodes::of(host, name).await;
    for node in vms.iter().map(|vm| &vm.spec.node_name) {
        progress.step(&format!("Reading {node}"));
        let state = ["bash", "-c", NODE_STATE, "state", &lines.to_string()].map(String::from).into();
        for (part, operation) in [("logs", Operation::Logs { lines }), ("state", Operation::Exec { command: state })] {
            let text = match &nodes {
                Err(error) => error.to_string(),
                Ok(nodes) => match tokio::time::timeout(NODE_TIMEOUT, nodes.call(node, operation)).await {
                    Ok(Ok(output)) => {
                        String::from_utf8_lossy(&[output.stdout.0, output.stderr.0].concat()).into_owned()
                    }
                    Ok(Err(error)) => error.to_string(),
                    Err(_) => "it did not answer".into(),
                },
            };
            parts.push((format!("{node}/{part}.txt"), text));
        }
    }
    // Components log their flags, so the free text is redacted in logs too. Short values, such as "true", would match
    // everywhere.
    free_text.retain(|text| text.len() >= 8);
    let without_free_text =
        |text: &str| free_text.iter().fold(text.to_owned(), |text, it| text.replace(it, "[redacted]"));
    let clean = |text: &str| redact(&printable(&without_free_text(text)));
    let parts = Vec::from_iter(parts.iter().map(|(part, text)| (format!("{name}-bundle/{part}"), clean(text))));
    let packed = tasks::archive(&parts).and_then(|archive| {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&archive).and_then(|()| packer.finish())
    });
    let packed = packed.doing("pack the bundle")?;
    // The file is written in place, so that a device, a pipe or a link stays one.
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
    opened.and_then(|mut opened| opened.write_all(&packed)).doing(format_args!("write {}", file.display()))?;
    drop(progress);
    terminal::result(format!("{}\n", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_tokens_and_passwords_are_redacted_and_the_rest_stays() {
        assert_eq!(SECRETS.len(), 8);
        for (text, left) in [
            ("a -----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY----- b", "a [redacted] b"),
            ("-----BEGIN PRIVATE KEY-----\ncut short", "[redacted]"),
            ("data LS0tLS1CRUdJTiBQUklW+/= b", "data [redacted] b"),
            ("a eyJhbGciOiJFUzI1NiJ9.eyJhdWQi.c2ln b", "a [redacted] b"),
            (
                "qemu-ga[1]: guest-exec called: \"sh -c a\n   \n   b\"\nJan 1",
                "qemu-ga[1]: guest-exec called: [redacted]\nJan 1",
            ),
            ("join abcdef.0123456789abcdef", "join [redacted]"),
            ("http://me:pw@proxy:3128", "http://[redacted]proxy:3128"),
            ("Authorization: Basic YTpiYTpi", "Authorization: Basic [redacted]"),
            (r#"{"password": "x y", "a": 1} --token=x"#, r#"{"password": "[redacted]", "a": 1} --token=[redacted]"#),
            ("worker-1 10.213.0.11 kube-system/coredns", "worker-1 10.213.0.11 kube-system/coredns"),
        ] {
            assert_eq!(redact(text), left);
        }
        let (mut spec, mut found) =
            (json!({"extraArgs": {"etcd": {"a": "b"}}, "patches": [{"patch": "c"}]}), Vec::new());
        redact_fields(&mut spec, false, &mut found);
        assert_eq!((found, spec.to_string().matches("[redacted]").count()), (vec!["b".to_owned(), "c".into()], 2));
    }
}
