//! Clients unlike the tests' kubectl: those that verify the address that they dial, and those behind a proxy.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use nestkube::{
    api::{addressing::Slot, cluster::LocalClusterSpec, machine::Accelerator},
    host::store,
    k8s::{
        access::{self, Bytes, Credentials, Operation, Output, Reply, Request},
        cache,
    },
    kubeadm::{ClusterSettings, NodeSettings, kubeconfig, pki::ClusterKeys, tasks},
};
use serde_json::{Value, from_value, json};

use super::{SHARED, namespace};
use crate::support::{
    Installation, NESTKUBE, Ran, Server, assert_has, cluster, eventually, real_folders, run, scratch, start_proxy, when,
};

/// Shakes hands with `address`, and verifies its certificate for `name` as strictly as Python 3.13 does.
fn verify(address: &str, authority: &Path, name: &str) -> Ran {
    let check = if name.parse::<std::net::IpAddr>().is_ok() { "-verify_ip" } else { "-verify_hostname" };
    let mut command = Command::new("openssl");
    command.args(["s_client", "-brief", "-x509_strict", "-verify_return_error", "-connect", address, check, name]);
    run(command.arg("-CAfile").arg(authority), &[])
}

#[test]
fn the_embedded_host_api_serves_a_client_that_ignores_tls_server_name() {
    let installation = Installation::without_images();
    let text = fs::read_to_string(installation.serve(&[]).kubeconfig).unwrap();
    let (authority, admin) = kubeconfig::credentials(&text).unwrap();
    assert_has(&admin.key, &["BEGIN EC PRIVATE KEY"]);

    let mut document: Value = serde_saphyr::from_str(&text).unwrap();
    let entry = document["clusters"][0]["cluster"].as_object_mut().unwrap();
    assert!(entry.remove("tls-server-name").is_some());
    let address = entry["server"].as_str().unwrap().replace("https://", "");
    let [plain, authority_file] = ["plain.kubeconfig", "ca.crt"].map(|name| installation.root.path().join(name));
    fs::write(&plain, document.to_string()).unwrap();
    fs::write(&authority_file, authority).unwrap();
    installation.kubectl(plain).run("get namespace/default").ok();
    for name in ["kubernetes", "localhost", "127.0.0.1", "::1"] {
        verify(&address, &authority_file, name).ok();
    }
}

/// Runs the task that gives a node's API server these names. `root` stands for the node's root folder.
fn set_cert_sans(root: &Path, address: &str, keys: &ClusterKeys, names: &[&str]) -> Ran {
    let image = json!({
        "id": "0123", "architecture": "x86_64", "kubernetesVersion": "v1.34.3",
        "etcdTag": "3.5.16-0", "coreDNSTag": "v1.8.4", "probeProtocol": 1, "edition": 1,
    });
    let cluster = ClusterSettings {
        name: "a".into(),
        resolved: LocalClusterSpec::default().resolve(),
        registry_config: Default::default(),
        image: from_value(image).unwrap(),
        accelerator: Accelerator::Kvm,
    };
    let node = NodeSettings {
        name: "control-plane-0".into(),
        slot: Slot::FIRST,
        taints: Vec::new(),
        mounts: Vec::new(),
        setup: Default::default(),
        peers: Vec::new(),
        serves_storage: true,
        cert_sans: names.iter().map(|name| name.to_string()).collect(),
    };
    let task = json!({"id": "a", "type": "RenewCertificates", "setsCertSANs": true, "secretName": "a", "attempt": 1});
    let payload = tasks::render(&from_value(task).unwrap(), &cluster, &node, keys, &Default::default()).unwrap();
    tar::Archive::new(payload.files.as_slice()).unpack(root).unwrap();
    let script = payload.script.replace("=/", "=./").replace("127.0.0.1:6443", address);
    run(Command::new("bash").args(["-euc", &format!("step() {{ :; }}\n{script}")]).current_dir(root), &[])
}

#[test]
fn a_running_api_server_takes_up_each_certificate_that_the_task_installs() {
    let (root, keys) = (scratch(), ClusterKeys::create().unwrap());
    let (pki, authority) = (root.path().join("etc/kubernetes/pki"), keys.authority());
    let first = authority.issue_api_server(&["kubernetes"], 2).unwrap();
    fs::create_dir_all(&pki).unwrap();
    for (name, content) in [
        ("ca.crt", &authority.0.certificate),
        ("sa.key", &keys.entries()["sa.key"]),
        ("sa.pub", &keys.entries()["sa.pub"]),
        ("apiserver.crt", &first.certificate),
        ("apiserver.key", &first.key),
    ] {
        fs::write(pki.join(name), content).unwrap();
    }
    let programs = store::host_api_programs(&real_folders()).available().unwrap();
    let start = |program: &str, flags: &str| {
        let flags = flags.split_whitespace().map(|flag| format!("--{flag}"));
        Server::start(Command::new(programs[0].file(program)).args(flags).current_dir(&pki))
    };
    // A loopback address that no other test uses.
    let (address, etcd) = ("127.0.6.1:26443", "http://127.0.6.1:22379");
    let _etcd = start(
        "etcd",
        &format!("listen-client-urls={etcd} advertise-client-urls={etcd} listen-peer-urls=http://127.0.6.1:22380"),
    );
    let _api_server = start(
        "kube-apiserver",
        &format!(
            "bind-address=127.0.6.1 advertise-address=127.0.6.1 secure-port=26443 endpoint-reconciler-type=none \
             etcd-servers={etcd} tls-cert-file=apiserver.crt tls-private-key-file=apiserver.key \
             service-account-issuer=https://kubernetes.default.svc service-account-key-file=sa.pub \
             service-account-signing-key-file=sa.key service-cluster-ip-range=10.96.0.0/16"
        ),
    );
    let verifies = |name: &str| verify(address, &pki.join("ca.crt"), name);
    eventually("the API server", 120, || when(verifies("kubernetes"), Ran::succeeded));

    set_cert_sans(root.path(), address, &keys, &["*.example.com", "2001:db8::7"]).ok();
    let kubeadms = "control-plane-0 kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local \
                    10.96.0.1 10.213.0.2 10.213.0.10";
    for name in kubeadms.split(' ').chain(["api.example.com", "2001:db8::7"]) {
        verifies(name).ok();
    }

    // As after a task that ended between its two renames.
    fs::write(pki.join("apiserver.key"), first.key).unwrap();
    verifies("api.example.com").ok();
    set_cert_sans(root.path(), address, &keys, &["192.0.2.7"]).ok();
    verifies("192.0.2.7").ok();
    verifies("api.example.com").refused(&["mismatch"]);
    assert!(!root.path().join("run/nestkube/serving").exists());
}

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A proxy that tells which commands went through it.
struct Proxy {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn start() -> Self {
        let (url, requests) = start_proxy();
        Self { url, requests }
    }

    /// Runs `command` with no other proxy settings than `variables`. Returns also whether it tunnelled to `address`.
    fn run(&self, command: &mut Command, variables: Variables<'_>, address: &str) -> (Ran, bool) {
        for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
            command.env_remove(name);
        }
        let ran = run(command.envs(variables.iter().copied()), &[]);
        let requests = std::mem::take(&mut *self.requests.lock().unwrap());
        (ran, requests.iter().any(|line| line.starts_with(&format!("CONNECT {address} "))))
    }
}

#[test]
fn commands_use_a_proxy_exactly_when_kubectl_does() {
    let (host, tenant, proxy) = (namespace("proxied"), Installation::without_images(), Proxy::start());
    let (ip, url) = (SHARED.0.address(), proxy.url.as_str());
    let (address, range) = (format!("{ip}:16443"), format!(",.example.com, {ip}/16,"));
    let mut document: Value = serde_json::from_str(&fs::read_to_string(&host.kubeconfig).unwrap()).unwrap();
    document["clusters"][0]["cluster"]["proxy-url"] = json!(url);
    let with_proxy_url = tenant.root.path().join("proxy-url.kubeconfig");
    fs::write(&with_proxy_url, document.to_string()).unwrap();

    let cases: [(&Path, Variables<'_>, bool); 7] = [
        (&host.kubeconfig, &[("HTTPS_PROXY", url)], true),
        (&host.kubeconfig, &[("https_proxy", url.trim_start_matches("http://"))], true),
        (&host.kubeconfig, &[("HTTPS_PROXY", url), ("no_proxy", &range)], false),
        (&host.kubeconfig, &[("HTTPS_PROXY", url), ("NO_PROXY", &address)], false),
        (&host.kubeconfig, &[("HTTPS_PROXY", url), ("NO_PROXY", &format!("{ip}:443"))], true),
        (&host.kubeconfig, &[("HTTPS_PROXY", url), ("NO_PROXY", "*")], false),
        (&with_proxy_url, &[("HTTPS_PROXY", "not a URL"), ("NO_PROXY", "*")], true),
    ];
    for (kubeconfig, variables, expected) in cases {
        let (mut kubectl, mut nestkube) = (tenant.kubectl(kubeconfig.into()).command(), tenant.command());
        kubectl.args(["get", "--raw", "/version"]);
        nestkube.args(["list", "-n", "proxied", "--kubeconfig"]).arg(kubeconfig);
        for mut command in [kubectl, nestkube] {
            let (ran, is_proxied) = proxy.run(&mut command, variables, &address);
            assert!(ran.succeeded() && is_proxied == expected, "{variables:?}: {ran:?}");
        }
    }

    let mut serve = tenant.command();
    serve.args(["serve", "--kubeconfig"]).arg(&host.kubeconfig);
    let (ran, is_proxied) = proxy.run(&mut serve, &[("HTTPS_PROXY", url)], &address);
    ran.refused(&["the chart in the namespace"]);
    assert!(is_proxied);
}

#[test]
fn a_command_in_a_pod_follows_the_proxy_variables() {
    let (home, proxy, ip) = (scratch(), Proxy::start(), SHARED.0.address().to_string());
    let as_in_a_pod = r#"mount -t tmpfs tmpfs /run; account=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $account
        cp "$1" $account/ca.crt; printf admin >$account/token; printf default >$account/namespace
        exec "$0" list --state-dir "$HOME/state""#;
    for (no_proxy, expected) in [("", true), (ip.as_str(), false)] {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", as_in_a_pod, NESTKUBE]);
        command
            .arg(SHARED.0.admin.kubeconfig.with_file_name("ca.crt"))
            .env_remove("KUBECONFIG")
            .env("HOME", home.path());
        command.env("KUBERNETES_SERVICE_HOST", &ip).env("KUBERNETES_SERVICE_PORT", "16443");
        let variables = [("HTTPS_PROXY", proxy.url.as_str()), ("NO_PROXY", no_proxy)];
        let (ran, is_proxied) = proxy.run(&mut command, &variables, &format!("{ip}:16443"));
        assert!(ran.succeeded() && is_proxied == expected, "NO_PROXY={no_proxy}: {ran:?}");
    }
}

/// What a fake agent answers. All but `hostname` get what a hostile guest could say.
fn answer(request: Request) -> Reply {
    let hostile = |text: &str| Bytes(format!("{CLEAR_SCREEN}\n{text}").into());
    match request.operation {
        _ if request.node == "worker-9" => Err(format!("{CLEAR_SCREEN}refused")),
        Operation::Attach { command } if command == ["hostname"] => {
            Ok(Output { stdout: Bytes(request.node.into()), ..Output::default() })
        }
        _ => Ok(Output { status: 0, stdout: hostile(JOURNAL), stderr: hostile("") }),
    }
}

const CLEAR_SCREEN: &str = "\x1b[2J";
const JOURNAL: &str = "Jan 01 00:00:01 worker-1 qemu-ga[301]: info: guest-exec called: \"mysql -phunter2\"\n\
                       Jan 01 00:00:02 worker-1 kubelet[402]: started\n";

fn assert_only_exec_passes_on_escape_codes(nestkube: &impl Fn(&str) -> Ran) {
    assert_has(&nestkube("exec a control-plane-0 -- clear").ok(), &[CLEAR_SCREEN]);
    for (words, text) in [("logs a control-plane-0", "kubelet[402]"), ("logs a worker-9", "refused")] {
        let ran = nestkube(words);
        let printed = ran.stdout + &ran.stderr;
        assert!(printed.contains(text) && !printed.contains('\x1b'), "{printed:?}");
    }
}

#[test]
fn exec_reaches_the_node_access_port_through_the_proxy_and_logs_are_cleaned() {
    let (host, tenant, proxy) = (namespace("proxied-exec"), Installation::without_images(), Proxy::start());
    host.apply(&cluster("a", json!({"expose": {"type": "NodePort"}})));
    SHARED.1.bring_up(&host, "a");
    let status = eventually("the endpoints", 60, || {
        let is_published =
            |it: &Value| it["externalNodeAccessEndpoint"].is_string() && it["kubeconfigSecret"].is_string();
        when(host.get("lc/a")["status"].take(), is_published)
    });
    let endpoint = status["externalNodeAccessEndpoint"].as_str().unwrap();

    // No kube-proxy runs here, so the node port is free for a fake agent.
    let keys = ClusterKeys::from_entries(cache::secret_text(&from_value(host.get("secret/a-ca")).unwrap()));
    let authority = keys.unwrap().authority();
    let server = authority.issue_server(nestkube::api::names::ACCESS_SERVER_NAME).unwrap();
    let credentials =
        Credentials { authority: &authority.0.certificate, certificate: &server.certificate, key: &server.key };
    let (acceptor, listener) = (credentials.acceptor().unwrap(), TcpListener::bind(endpoint).unwrap());
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        loop {
            let mut stream = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            let reply = answer(access::receive(&mut stream).await.unwrap());
            access::send(&mut stream, &reply).await.unwrap();
            tokio::spawn(access::close(stream));
        }
    });

    let mut command = tenant.command();
    command.args(["exec", "a", "control-plane-0", "-n", "proxied-exec", "--kubeconfig"]).arg(&host.kubeconfig);
    let (ran, is_proxied) = proxy.run(command.args(["--", "hostname"]), &[("HTTPS_PROXY", &proxy.url)], endpoint);
    assert_eq!((ran.ok().as_str(), is_proxied), ("control-plane-0", true));

    let nestkube = |words: &str| {
        let mut command = tenant.command();
        run(command.args(["-n", "proxied-exec", "--kubeconfig"]).arg(&host.kubeconfig).args(words.split(' ')), &[])
    };
    assert_only_exec_passes_on_escape_codes(&nestkube);

    let bundle = tenant.root.path().join("bundle.tar.gz").display().to_string();
    nestkube(&format!("logs a --bundle {bundle}")).ok();
    let all = run(Command::new("tar").args(["-xzOf", &bundle]), &[]).ok();
    assert!(all.contains("kubelet[402]") && !all.contains("hunter2") && !all.contains('\x1b'), "{all}");
}
