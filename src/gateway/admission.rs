//! Who may use a private port. The gateway checks that itself, since not every host's CNI enforces a NetworkPolicy.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
    sync::Mutex,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::{Semaphore, watch},
    time::timeout,
};

use crate::{k8s::controller::lock, network::socket_owners};

/// How long an unknown client waits to be listed. A Pod runs for a few seconds before its address is in its status.
const NEW_POD_TIMEOUT: Duration = Duration::from_secs(10);
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(2);
/// Unknown clients must not use up the connections that the cluster's own clients need.
const MAX_PENDING_CONNECTIONS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Clients {
    /// Processes on this host that run as one of these users.
    Users(Vec<u32>),
    /// Clients with one of these source addresses.
    Addresses(Vec<IpAddr>),
}

pub struct Admission {
    /// `None` admits nobody. That is the state until the agent sends a list.
    clients: watch::Sender<Option<Clients>>,
    /// See [`socket_owners::open`].
    diag: Mutex<Option<OwnedFd>>,
    /// Limits the connections of unknown clients that are waiting or being refused.
    pending: Semaphore,
}

impl Default for Admission {
    fn default() -> Self {
        Self {
            clients: watch::Sender::new(None),
            diag: Mutex::new(None),
            pending: Semaphore::new(MAX_PENDING_CONNECTIONS),
        }
    }
}

impl Admission {
    pub fn clients(&self) -> Option<Clients> {
        self.clients.borrow().clone()
    }

    pub fn set(&self, clients: Clients, diag: Option<OwnedFd>) {
        *lock(&self.diag) = diag;
        self.clients.send_replace(Some(clients));
    }

    /// Whether `client` has a listed address now. This is the check for UDP, which cannot wait.
    pub fn admits_address(&self, client: SocketAddr) -> bool {
        is_listed(&self.clients.borrow(), client)
    }

    /// Whether the client of `connection` may use a private port. It waits a while for an unknown address to be listed.
    pub async fn admits(&self, connection: &TcpStream) -> io::Result<bool> {
        let client = connection.peer_addr()?;
        if let Some(Clients::Users(users)) = &*self.clients.borrow() {
            let Some(diag) = &*lock(&self.diag) else { return Ok(false) };
            let owner = socket_owners::owner(diag, client, connection.local_addr()?)?;
            return Ok(owner.is_some_and(|owner| users.contains(&owner)));
        }
        if self.admits_address(client) {
            return Ok(true);
        }
        let Ok(_permit) = self.pending.try_acquire() else { return Ok(false) };
        let mut clients = self.clients.subscribe();
        let listed = async { clients.wait_for(|clients| is_listed(clients, client)).await.is_ok() };
        Ok(timeout(NEW_POD_TIMEOUT, listed).await.unwrap_or(false))
    }

    /// Tells a registry's client why it is refused, in the form that Docker and Podman print.
    pub async fn explain_refusal(&self, mut connection: TcpStream) -> io::Result<()> {
        let Ok(_permit) = self.pending.try_acquire() else { return Ok(()) };
        let allowed = match *self.clients.borrow() {
            Some(Clients::Users(_)) => "root and the user who runs nestkube serve, on its host",
            _ => "the Pods of its cluster's namespace",
        };
        let message = format!("this registry is only for {allowed}; see spec.registries.local.public");
        let body = serde_json::json!({"errors": [{"code": "DENIED", "message": message}]}).to_string();
        let head = "HTTP/1.1 403 Forbidden\r\nContent-Type: application/json\r\nConnection: close";
        let exchange = async {
            // A client takes a response that comes before its request for an error of the connection.
            connection.read_u8().await?;
            connection.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
            connection.shutdown().await?;
            // Closing with unread data would reset the connection, and could discard the response.
            tokio::io::copy(&mut connection, &mut tokio::io::sink()).await.map(drop)
        };
        timeout(EXPLANATION_TIMEOUT, exchange).await?
    }
}

fn is_listed(clients: &Option<Clients>, client: SocketAddr) -> bool {
    matches!(clients, Some(Clients::Addresses(addresses)) if addresses.contains(&client.ip().to_canonical()))
}
