use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::{
    api::{ids::Endpoint, names::ACCESS_SERVER_NAME},
    kubeadm::pki::{Authority, Identity},
    vm::guest_agent::fake::FakeGuest,
};

/// A cluster's server on a loopback port. Commands end at once on the node `quick`, and never on `slow`.
struct Cluster {
    server: Arc<Server>,
    endpoint: Endpoint,
    authority: String,
    admin: Identity,
}

impl Cluster {
    async fn start(limits: Limits) -> Self {
        let authority = Authority::create("kubernetes").unwrap();
        let admin = authority.issue_client("admin", None).unwrap();
        let own = authority.issue_server(ACCESS_SERVER_NAME).unwrap();
        let contents = [authority.0.certificate.clone(), own.certificate, own.key, "admin".into()];
        let secret = ACCESS_KEYS.into_iter().map(String::from).zip(contents).collect();

        let quick = FakeGuest::start(json!({"exited": true, "exitcode": 0, "out-data": "AAAA".repeat(100 << 10)}));
        let slow = FakeGuest::start(json!({"exited": false}));
        let find = move |name: &str| {
            let guest = if name == "quick" { &quick } else { &slow };
            Ok(Node { console: PathBuf::new(), guest: Some(guest.agent.clone()) })
        };
        let server = Server::with_limits(Box::new(find), Gateway { folder: PathBuf::new() }, &secret, limits).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (endpoint, accepting) = (Endpoint::from(listener.local_addr().unwrap()), server.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                accepting.spawn_connection(stream);
            }
        });
        Self { server, endpoint, authority: authority.0.certificate, admin }
    }

    async fn exec(&self, node: &str, command: Vec<String>) -> Result<Output, String> {
        let Identity { certificate, key } = &self.admin;
        let request = Request { node: node.into(), operation: Operation::Exec { command } };
        let credentials = Credentials { authority: &self.authority, certificate, key };
        credentials.call(&self.endpoint, &request).await.map_err(|error| error.to_string())
    }

    async fn exec_true(&self, node: &str) -> Result<Output, String> {
        self.exec(node, vec!["true".into()]).await
    }
}

async fn wait_for_permits(semaphore: &Semaphore, free: usize) {
    let waiting = async {
        while semaphore.available_permits() != free {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(60), waiting).await.unwrap();
}

#[tokio::test]
async fn commands_beyond_a_clusters_limit_are_refused_until_one_ends_and_other_clusters_are_served() {
    let busy = Cluster::start(Limits { operations: 2, ..LIMITS }).await;
    let other = Cluster::start(Limits { operations: 2, ..LIMITS }).await;
    let meanwhile = async {
        wait_for_permits(&busy.server.operations, 0).await;
        let refusal = busy.exec_true("quick").await.unwrap_err();
        assert!(refusal.contains("already has 2 commands running"), "{refusal}");
        other.exec_true("quick").await.unwrap();
    };
    tokio::select! {
        ended = busy.exec_true("slow") => panic!("{ended:?}"),
        ended = busy.exec_true("slow") => panic!("{ended:?}"),
        () = meanwhile => {}
    }
    wait_for_permits(&busy.server.operations, 2).await;
    assert_eq!(busy.exec_true("quick").await.unwrap().stdout.0.len(), 300 << 10);
}

#[tokio::test]
async fn commands_and_output_share_a_clusters_bytes_and_return_them() {
    let cluster = Cluster::start(Limits { bytes: 1 << 20, ..LIMITS }).await;
    let many_words = cluster.exec("quick", vec![String::new(); 20_000]).await.unwrap_err();
    assert!(many_words.contains("take up to 1 MiB"), "{many_words}");

    let mut others = cluster.server.memory.reservation();
    others.grow_to(800 << 10).unwrap();
    let long_output = cluster.exec_true("quick").await.unwrap_err();
    assert!(long_output.contains("take up to 1 MiB"), "{long_output}");
    drop(others);
    for _ in 0..4 {
        cluster.exec_true("quick").await.unwrap();
    }
}

#[tokio::test]
async fn a_command_that_is_too_long_is_refused_by_its_limit() {
    let cluster = Cluster::start(LIMITS).await;
    cluster.exec("quick", vec!["x".repeat(200 << 10)]).await.unwrap();
    let refusal = cluster.exec("quick", vec!["x".repeat(300 << 10)]).await.unwrap_err();
    assert!(refusal.contains("over 256 KiB"), "{refusal}");
}

#[tokio::test]
async fn anonymous_connections_make_way_for_the_admin() {
    let cluster = Cluster::start(Limits { connections: 1, ..LIMITS }).await;
    let mut anonymous = TcpStream::connect(cluster.endpoint.as_str()).await.unwrap();
    cluster.exec_true("quick").await.unwrap();
    assert_eq!(anonymous.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn the_admins_connections_beyond_the_limit_are_closed_until_one_ends() {
    let cluster = Cluster::start(Limits { connections: 1, ..LIMITS }).await;
    let meanwhile = async {
        wait_for_permits(&cluster.server.connections, 0).await;
        cluster.exec_true("quick").await.unwrap_err();
    };
    tokio::select! { ended = cluster.exec_true("slow") => panic!("{:?}", ended.err()), () = meanwhile => {} }
    wait_for_permits(&cluster.server.connections, 1).await;
    cluster.exec_true("quick").await.unwrap();
}
