//! The command that runs a Pod's one container, for the fake kubelet.

use std::fs;

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, ServiceAccount};
use kube::{Api, Client, ResourceExt, api::PostParams};
use nestkube::{
    host::files,
    k8s::{ObjectExt, cache},
};
use serde_json::{Value, from_value, json};
use tokio::process::Command;

use super::{GUEST_PROGRAM, NESTKUBE, kubelet::Site};

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The files of a volume that is no host path.
async fn contents(site: &Site, client: &Client, pod: &Pod, volume: &Value) -> Vec<(String, String)> {
    let namespace = pod.namespace().unwrap();
    if let Some(name) = volume["secret"]["secretName"].as_str() {
        let secret: Secret = Api::namespaced(client.clone(), &namespace).get(name).await.unwrap();
        return cache::secret_text(&secret).into_iter().collect();
    }
    if let Some(name) = volume["configMap"]["name"].as_str() {
        let map: ConfigMap = Api::namespaced(client.clone(), &namespace).get(name).await.unwrap();
        return map.data.into_iter().flatten().collect();
    }
    if volume["projected"].is_null() {
        return Vec::new();
    }
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name_any(), "uid": pod.uid()});
    let request =
        from_value(json!({"spec": {"audiences": [], "expirationSeconds": 86400, "boundObjectRef": bound}})).unwrap();
    let account = pod.spec.as_ref().unwrap().service_account_name.as_ref().unwrap();
    let accounts: Api<ServiceAccount> = Api::namespaced(client.clone(), &namespace);
    let token = accounts.create_token_request(account, &PostParams::default(), &request).await;
    let token = token.map(|granted| granted.status.unwrap().token).unwrap_or_default();
    let authority = fs::read_to_string(site.folder.join("ca.crt")).unwrap();
    vec![("token".into(), token), ("ca.crt".into(), authority), ("namespace".into(), namespace)]
}

fn value_of<'a>(variable: &'a Value, pod: &'a Value) -> &'a str {
    let Some(path) = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() else { return text(&variable["value"]) };
    match path.split_once("['") {
        Some((_, key)) => text(&pod["metadata"]["annotations"][key.trim_end_matches("']")]),
        None => text(path.split('.').fold(pod, |value, step| &value[step])),
    }
}

fn setpriv(context: &Value) -> String {
    let user = context["runAsUser"].as_u64().unwrap();
    let added: String =
        each(&context["capabilities"]["add"]).map(|it| format!(",+{}", text(it).to_lowercase())).collect();
    let limits = format!("--no-new-privs --inh-caps=-all --bounding-set=-all{added}");
    // A change of user would undo unshare's --kill-child.
    format!(
        "setpriv --pdeathsig=KILL --reuid={user} --regid={user} --clear-groups {}",
        if context["privileged"] == true { "" } else { &limits }
    )
}

pub async fn command(site: &Site, client: &Client, pod: &Pod, network: &str) -> Command {
    let (name, whole) = (pod.name_any(), json!(pod));
    let (spec, container) = (&whole["spec"], &whole["spec"]["containers"][0]);
    // The machine's own /var/lib gets no mount point. /var/tmp, which holds every source, is covered last.
    let mut script = format!(
        "echo {name} >/proc/sys/kernel/hostname; mkdir -p /run/image; touch /run/image/nestkube /run/image/nestkube-probe
         mount --bind {GUEST_PROGRAM} /run/image/nestkube-probe
         mount --bind {NESTKUBE} /run/image/nestkube; mount -t tmpfs tmpfs /var/lib\n"
    );
    let mut mounts: Vec<&Value> = each(&container["volumeMounts"]).collect();
    mounts.sort_by_key(|mount| mount["mountPath"] == "/var/tmp");
    for mount in mounts {
        let volume = each(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        let source = match volume["hostPath"]["path"].as_str() {
            Some(path) => site.host_path(text(&spec["nodeName"]), path),
            None => site.folder.join("volumes").join(pod.uid_str()).join(text(&volume["name"])),
        };
        fs::create_dir_all(&source).unwrap();
        for (file, content) in contents(site, client, pod, volume).await {
            fs::write(source.join(file), content).unwrap();
        }
        let (target, mode) = (text(&mount["mountPath"]), if mount["readOnly"] == true { "ro" } else { "rw" });
        script += &format!("mkdir -p {target}; mount --bind -o {mode} {} {target}\n", source.display());
    }
    if container["securityContext"]["readOnlyRootFilesystem"] == true {
        script += "mount -o remount,bind,ro /\n";
    }
    script += &format!("exec {} /run/image/nestkube \"$@\"", setpriv(&container["securityContext"]));

    let variables: Vec<(&str, &str)> =
        each(&container["env"]).map(|it| (text(&it["name"]), value_of(it, &whole))).collect();
    let expand = |word: &Value| {
        variables.iter().fold(text(word).to_owned(), |word, (name, value)| word.replace(&format!("$({name})"), value))
    };
    let mut command = Command::new("ip");
    command.args(["netns", "exec", network, "unshare", "--mount-proc", "--uts", "--pid", "--kill-child", "--"]);
    command.args(["sh", "-ec", &script, "sh"]);
    command.args(each(&container["args"]).map(expand)).current_dir("/");
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin").env("HOME", "/").envs(variables.iter().copied());
    command.env("KUBERNETES_SERVICE_HOST", site.address.to_string()).env("KUBERNETES_SERVICE_PORT", "16443");
    let log = files::append(&site.log(&name)).unwrap();
    command.stdin(std::process::Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    command
}
