//! Fakes the API servers of all nested clusters: one TLS server, which tells them apart by the Service address
//! that was dialled. It keeps what it is sent, and has the pods that the add-ons would bring.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use nestkube::{k8s::access::Credentials, kubeadm::pki::Authority};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

type Stream = BufReader<TlsStream<TcpStream>>;
pub type ByAddress = Arc<Mutex<HashMap<IpAddr, Arc<Nested>>>>;

const NEW_SERVICE: &str = "10.96.0.77";

#[derive(Default)]
struct Objects {
    version: u64,
    /// Each object and the resource version of its last change, by its plural and name.
    all: BTreeMap<(String, String), (u64, Value)>,
    removed: Vec<(String, u64, Value)>,
}

pub struct Nested {
    acceptor: TlsAcceptor,
    objects: watch::Sender<Objects>,
    /// While this is set, the server accepts connections and never answers.
    pub silent: AtomicBool,
    pub probes: AtomicU64,
}

fn merge(into: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        None => *into = patch.clone(),
    }
}

impl Objects {
    fn put(&mut self, plural: &str, name: &str, patch: &Value) -> Value {
        self.version += 1;
        let (version, object) = self.all.entry((plural.into(), name.into())).or_default();
        merge(object, patch);
        merge(object, &json!({"metadata": {"name": name, "uid": name, "resourceVersion": self.version.to_string()}}));
        *version = self.version;
        object.clone()
    }

    fn since(&self, plural: &str, version: u64, label: Option<&str>) -> Vec<Value> {
        let matches = |object: &Value| label.is_none_or(|label| object["metadata"]["labels"].get(label).is_some());
        let found =
            self.all.iter().filter(|((kind, _), (at, object))| kind == plural && *at > version && matches(object));
        found.map(|(_, (_, object))| object.clone()).collect()
    }

    /// Removes an object. Removing a Node also removes its pods.
    fn remove(&mut self, plural: &str, name: &str) -> Option<Value> {
        let (_, mut object) = self.all.remove(&(plural.into(), name.into()))?;
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        self.removed.push((plural.into(), self.version, object.clone()));
        for pod in self.since("pods", 0, None).iter().filter(|pod| pod["spec"]["nodeName"] == name) {
            self.remove("pods", pod["metadata"]["name"].as_str().unwrap());
        }
        Some(object)
    }

    fn run_pods(&mut self) {
        for (app, owner, most) in [("nestkube-dns-probe", "daemonsets", 100), ("kube-dns", "deployments", 2)] {
            let most = if self.since(owner, 0, None).is_empty() { 0 } else { most };
            for node in self.since("nodes", 0, None).iter().take(most) {
                let slot = nestkube::api::names::slot_of(node["metadata"]["name"].as_str().unwrap()).unwrap();
                let name = format!("{app}-{slot}");
                let ready = json!([{"type": "Ready", "status": "True"}]);
                let pod = json!({
                    "apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"k8s-app": app}},
                    "spec": {"nodeName": node["metadata"]["name"], "containers": []},
                    "status": {"phase": "Running", "podIP": format!("10.244.{slot}.{most}"), "conditions": ready},
                });
                if !self.all.contains_key(&("pods".into(), name.clone())) {
                    self.put("pods", &name, &pod);
                }
            }
        }
    }
}

fn look_up(request: &Value) -> Value {
    let result = |lookup: &Value| {
        let name = lookup["name"].as_str().unwrap();
        let known = [("gateway", "10.213.0.1"), ("proof", NEW_SERVICE), ("", "10.96.0.1")];
        json!({"outcome": {"addresses": [known.iter().find(|(part, _)| name.contains(part)).unwrap().1]}, "micros": 1234})
    };
    let results: Vec<Value> = request["lookups"].as_array().unwrap().iter().map(result).collect();
    json!({"version": 1, "nonce": request["nonce"], "results": results})
}

impl Nested {
    pub fn new(authority: &Authority) -> Self {
        let server = authority.issue_server("kubernetes").unwrap();
        let credentials =
            Credentials { authority: &authority.0.certificate, certificate: &server.certificate, key: &server.key };
        let objects = watch::Sender::new(Objects::default());
        Self { acceptor: credentials.acceptor().unwrap(), objects, silent: false.into(), probes: 0.into() }
    }

    pub fn put(&self, plural: &str, name: &str, patch: &Value) -> Value {
        let mut object = Value::Null;
        self.objects.send_modify(|objects| {
            object = objects.put(plural, name, patch);
            objects.run_pods();
        });
        object
    }

    /// Registers a Node, with the labels and conditions that a kubelet would give it.
    pub fn join(&self, name: &str) {
        let labels = json!({
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
        });
        let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(|kind| {
            let status = if kind == "Ready" { "True" } else { "False" };
            json!({"type": kind, "status": status, "reason": "KubeletReady", "message": "kubelet is posting ready status"})
        });
        let address = nestkube::api::addressing::DEFAULT_RANGES.node(nestkube::api::names::slot_of(name).unwrap());
        let status = json!({"conditions": conditions, "addresses": [{"type": "InternalIP", "address": address}]});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"labels": labels}, "status": status});
        self.put("nodes", name, &node);
    }

    pub fn lose(&self, name: &str) {
        self.put("nodes", name, &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    }

    async fn serve(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut stream = BufReader::new(self.acceptor.accept(stream).await?);
        loop {
            let mut head = String::new();
            while stream.read_line(&mut head).await? > 2 {}
            let [method, target, ..] = head.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).await?;
            if self.silent.load(Ordering::Relaxed) {
                return stream.read_u8().await.map(drop);
            }
            self.answer(&mut stream, method, target, serde_json::from_slice(&body).unwrap_or_default()).await?;
        }
    }

    async fn answer(&self, stream: &mut Stream, method: &str, target: &str, body: Value) -> io::Result<()> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let resource = path.split_once("/v1/").unwrap_or_default().1.trim_start_matches("namespaces/kube-system/");
        let (plural, name) = resource.split_once('/').unwrap_or((resource, ""));
        let label = query.contains("addon").then_some("nestkube.dev/addon");
        let label = label.or(query.contains("dns-proof").then_some("nestkube.dev/dns-proof"));
        let key = (plural.to_owned(), name.to_owned());
        let reply = match (method, name) {
            _ if path == "/readyz" => Some(json!("ok")),
            _ if path.ends_with("/lookups") => {
                Some(look_up(&body)).inspect(|_| _ = self.probes.fetch_add(1, Ordering::Relaxed))
            }
            // To a drain, every node is empty.
            ("GET", "") if query.contains("nodeName") => Some(json!({"metadata": {}, "items": []})),
            ("GET", "") if query.contains("watch=true") => return self.watch(stream, plural, query, label).await,
            ("GET", "") => {
                let objects = self.objects.borrow();
                Some(
                    json!({"metadata": {"resourceVersion": objects.version.to_string()}, "items": objects.since(plural, 0, label)}),
                )
            }
            ("GET", _) => self.objects.borrow().all.get(&key).map(|(_, object)| object.clone()),
            ("POST", _) => {
                let mut created = self.put(plural, body["metadata"]["name"].as_str().unwrap(), &body);
                created["spec"]["clusterIP"] = json!(NEW_SERVICE);
                Some(created)
            }
            ("DELETE", _) => {
                let mut removed = None;
                self.objects.send_modify(|objects| {
                    removed = objects.remove(plural, name);
                    objects.run_pods();
                });
                removed
            }
            _ => Some(self.put(plural, name, &body)),
        };
        let missing = json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404, "message": ""});
        let (code, text) = reply.map_or((404, missing.to_string()), |reply| (200, reply.to_string()));
        stream
            .write_all(format!("HTTP/1.1 {code} \r\ncontent-length: {}\r\n\r\n{text}", text.len()).as_bytes())
            .await?;
        stream.flush().await
    }

    async fn watch(&self, stream: &mut Stream, plural: &str, query: &str, label: Option<&str>) -> io::Result<()> {
        let mut seen = query.split('&').find_map(|it| it.strip_prefix("resourceVersion=")?.parse().ok()).unwrap_or(0);
        let mut changes = self.objects.subscribe();
        stream.write_all(b"HTTP/1.1 200 \r\ntransfer-encoding: chunked\r\n\r\n").await?;
        loop {
            let changed = {
                let objects = changes.borrow_and_update();
                let since = std::mem::replace(&mut seen, objects.version);
                let removed = objects.removed.iter().filter(|(kind, at, _)| kind == plural && *at > since);
                let modified = objects.since(plural, since, label).into_iter().map(|object| ("MODIFIED", object));
                Vec::from_iter(removed.map(|(.., object)| ("DELETED", object.clone())).chain(modified))
            };
            for event in changed.iter().map(|(kind, object)| json!({"type": kind, "object": object}).to_string()) {
                stream.write_all(format!("{:x}\r\n{event}\n\r\n", event.len() + 1).as_bytes()).await?;
            }
            stream.flush().await?;
            tokio::select! { _ = changes.changed() => {}, closed = stream.read_u8() => return closed.map(drop) }
        }
    }
}

pub async fn serve(clusters: ByAddress) {
    let listener = TcpListener::bind("0.0.0.0:6443").await.unwrap();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        if let Some(nested) = clusters.lock().unwrap().get(&stream.local_addr().unwrap().ip()).cloned() {
            tokio::spawn(async move { nested.serve(stream).await });
        }
    }
}
