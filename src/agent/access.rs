//! Serves a cluster's node-access port, which is behind `exec`, `logs`, `shell` and `load`.
//!
//! Only the holder of the cluster's admin certificate may use the port. The cluster's CA also signs for every kubelet,
//! and a node that could use the port would be root on all the others.
//!
//! One agent serves all tenants of a host, so no cluster may make it run out of memory or file descriptors. Each
//! cluster has [`Limits`] of its own, and so cannot use up another's. What is beyond them is refused at once, since a
//! queue would be one more thing to fill.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::UnixListener,
    sync::{Semaphore, SemaphorePermit, oneshot},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::pki_types::CertificateDer, server::TlsStream};

use super::{Agent, cluster_uid, streams, vm::instance_of};
use crate::{
    api::{
        ids::Uid,
        names::{ACCESS_KEYS, CLUSTER_UID_LABEL},
    },
    gateway::Gateway,
    host::{self, files},
    k8s::{
        ObjectExt,
        access::{self, Bytes, Credentials, Operation, Output, Piece, Reply, Request},
        controller::lock,
    },
    vm::{
        exec,
        guest_agent::{self, GuestAgent},
        memory_budget::{MemoryBudget, Reservation},
    },
};

/// For the TLS handshake, for the request, and for the client to close.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Twice the limit that Linux has for one argument.
const MAX_REQUEST_BYTES: u64 = 256 << 10;
/// What each word of a command takes in memory, besides its text.
const BYTES_PER_WORD: usize = 64;

/// What one cluster may have at the same time on this host.
struct Limits {
    /// The admin's open connections. As many again may be anonymous.
    connections: usize,
    /// Requests that are being served.
    operations: usize,
    /// The bytes of commands and of their output, as the guest agent encodes it.
    bytes: usize,
}

/// `load` runs one command on every node at once, and a cluster has up to 100. The bytes are those of two commands with
/// the largest output.
const LIMITS: Limits = Limits { connections: 256, operations: 128, bytes: 96 << 20 };

/// What the server uses of a node.
struct Node {
    console: PathBuf,
    /// `None` if the node's VM does not run.
    guest: Option<Arc<GuestAgent>>,
}

type FindNode = Box<dyn Fn(&str) -> Result<Node, String> + Send + Sync>;

pub struct Server {
    find_node: FindNode,
    gateway: Gateway,
    acceptor: TlsAcceptor,
    /// The common name in the admin's certificate.
    admin: String,
    limits: Limits,
    connections: Semaphore,
    /// The connections that have not shown the admin's certificate, oldest first. Dropping a sender closes one.
    anonymous: Mutex<VecDeque<oneshot::Sender<()>>>,
    operations: Semaphore,
    memory: MemoryBudget,
}

/// A request that is within the limits, and its share of them.
struct Admitted<'a> {
    request: Request,
    /// Grows with the command's output.
    output: Reservation,
    _command: Reservation,
    _operation: SemaphorePermit<'a>,
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.subject().iter_common_name().next()?.as_str().ok()?.into())
}

async fn close(stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    timeout(TIMEOUT, access::close(stream)).await?
}

async fn refuse(mut stream: impl AsyncRead + AsyncWrite + Unpin, cause: String) -> io::Result<()> {
    access::send(&mut stream, &Reply::Err(cause)).await?;
    close(stream).await
}

async fn read_request(stream: &mut (impl AsyncRead + Unpin)) -> Result<Request, String> {
    let mut limited = stream.take(MAX_REQUEST_BYTES);
    let received = timeout(TIMEOUT, access::receive(&mut limited)).await;
    match received {
        Ok(Ok(request)) => Ok(request),
        Ok(Err(_)) if limited.limit() == 0 => {
            Err(format!("the command has over {} KiB; pipe it to `nestkube shell`", MAX_REQUEST_BYTES >> 10))
        }
        Ok(Err(error)) => Err(format!("cannot read the request: {error}")),
        Err(_) => Err(format!("no request came within {} s", TIMEOUT.as_secs())),
    }
}

fn find_node(agent: &Agent, cluster: &str, name: &str) -> Result<Node, String> {
    let vms = agent.vms.state_filter(|vm| vm.label(CLUSTER_UID_LABEL) == Some(cluster));
    let Some(vm) = vms.iter().find(|vm| vm.spec.node_name == name) else {
        let mut names: Vec<&str> = vms.iter().map(|vm| vm.spec.node_name.as_str()).collect();
        names.sort_unstable();
        // A cluster with a tunnel has further nodes on other hosts.
        let site = agent.sites.find(|site| cluster_uid(site) == cluster && site.spec.network.tunnel.is_some());
        let place = site.map(|site| format!(" on {}", site.spec.host)).unwrap_or_default();
        return Err(format!("the cluster has no node {name:?}{place}; it has {}{place}", names.join(", ")));
    };
    let guest = lock(&agent.monitors).get(vm.uid_str()).map(|monitor| monitor.guest.clone());
    Ok(Node { console: instance_of(agent, vm).console(), guest })
}

impl Server {
    pub fn new(agent: &Arc<Agent>, cluster_uid: &Uid, secret: &BTreeMap<String, String>) -> host::Result<Arc<Self>> {
        let gateway = Gateway::of(&agent.folders, cluster_uid);
        // The agent owns the server's task, so a strong reference would be a cycle.
        let (agent, cluster) = (Arc::downgrade(agent), cluster_uid.to_owned());
        let find = move |name: &str| {
            let agent = agent.upgrade().ok_or("the agent is stopping")?;
            find_node(&agent, &cluster, name)
        };
        Self::with_limits(Box::new(find), gateway, secret, LIMITS)
    }

    fn with_limits(
        find_node: FindNode,
        gateway: Gateway,
        secret: &BTreeMap<String, String>,
        limits: Limits,
    ) -> host::Result<Arc<Self>> {
        let [authority, certificate, key, admin] = ACCESS_KEYS.map(|key| secret.get(key).map_or("", String::as_str));
        let acceptor = (Credentials { authority, certificate, key }.acceptor())
            .map_err(|error| host::Error::Refused(format!("the node-access certificates are unusable: {error}")))?;
        Ok(Arc::new(Self {
            find_node,
            gateway,
            acceptor,
            admin: admin.into(),
            connections: Semaphore::new(limits.connections),
            anonymous: Mutex::default(),
            operations: Semaphore::new(limits.operations),
            memory: MemoryBudget::new(limits.bytes),
            limits,
        }))
    }

    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.spawn_connection(stream),
                // Out of file descriptors, most likely. Some will be closed soon.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Anyone may connect, so anonymous clients must not be able to keep the admin out. Beyond their limit, a new
    /// connection closes the oldest anonymous one.
    fn spawn_connection(self: &Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (server, (keeps_open, evicted)) = (self.clone(), oneshot::channel());
        let mut anonymous = lock(&self.anonymous);
        anonymous.retain(|sender| !sender.is_closed());
        if anonymous.len() >= self.limits.connections {
            anonymous.pop_front();
        }
        anonymous.push_back(keeps_open);
        tokio::spawn(async move {
            let served = async {
                let admin = tokio::select! { admin = server.authenticate(stream) => admin?, _ = evicted => None };
                let Some(stream) = admin else { return Ok(()) };
                server.serve_admin(stream).await
            };
            if let Err(error) = served.await {
                tracing::debug!(%error, "a node-access connection failed");
            }
        });
    }

    /// Returns the connection if its client is the admin, and refuses it otherwise.
    async fn authenticate<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> io::Result<Option<TlsStream<S>>> {
        let stream = match timeout(TIMEOUT, self.acceptor.accept(stream).into_fallible()).await? {
            Ok(stream) => stream,
            // The alert that names the cause has been sent.
            Err((_, stream)) => return close(stream).await.map(|()| None),
        };
        let client = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(common_name);
        if client.as_ref() != Some(&self.admin) {
            return refuse(stream, "only the cluster's admin may use its nodes".into()).await.map(|()| None);
        }
        Ok(Some(stream))
    }

    async fn serve_admin(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin + Send) -> io::Result<()> {
        // A refusal would keep the connection open until the client has read it.
        let Ok(_connection) = self.connections.try_acquire() else { return Ok(()) };
        // The output stays reserved until it has been sent.
        let mut admitted = match self.admit(&mut stream).await {
            Ok(admitted) => admitted,
            Err(cause) => return refuse(stream, cause).await,
        };
        let (Request { node, operation }, output) = (&admitted.request, &mut admitted.output);
        let reply = match operation {
            Operation::Exec { command } => unless_closed(&mut stream, self.exec(node, command, output)).await,
            Operation::Logs { lines } => unless_closed(&mut stream, self.logs(node, *lines, output)).await,
            Operation::Stream { command } => return self.stream(node, command, output, stream).await,
            Operation::Attach { command } => return self.attach(node, command, output, stream).await,
        };
        match reply {
            Some(reply) => access::send(&mut stream, &reply).await,
            None => Ok(()),
        }
    }

    /// Reads a connection's request, if that is within the limits.
    async fn admit(&self, stream: &mut (impl AsyncRead + Unpin)) -> Result<Admitted<'_>, String> {
        let operation = self.operations.try_acquire().map_err(|_| {
            let limit = self.limits.operations;
            format!("the cluster already has {limit} commands running on its nodes; try again when one has ended")
        })?;
        let request = read_request(stream).await?;
        let mut reserved = self.memory.reservation();
        if let Operation::Exec { command } | Operation::Stream { command } | Operation::Attach { command } =
            &request.operation
        {
            let bytes = command.iter().map(|word| word.len() + BYTES_PER_WORD).sum();
            reserved.grow_to(bytes).map_err(|exhausted| exhausted.to_string())?;
        }
        Ok(Admitted { request, output: self.memory.reservation(), _command: reserved, _operation: operation })
    }

    async fn run(
        &self,
        node: &str,
        command: &[String],
        output: &mut Reservation,
    ) -> Result<guest_agent::Output, String> {
        let guest = (self.find_node)(node)?.guest.ok_or_else(|| format!("{node} is not running"))?;
        guest.run_for_user(command, &[], output).await.map_err(|error| format!("{node}: {error}"))
    }

    async fn exec(&self, node: &str, command: &[String], output: &mut Reservation) -> Reply {
        let mut ran = self.run(node, command, output).await?;
        if ran.truncated {
            ran.stderr.extend(b"nestkube: the output was cut at 16 MiB\n");
            ran.status = ran.status.max(1);
        }
        Ok(Output { status: ran.status, stdout: Bytes(ran.stdout), stderr: Bytes(ran.stderr) })
    }

    async fn logs(&self, node: &str, lines: u32, output: &mut Reservation) -> Reply {
        let console = files::tail(&(self.find_node)(node)?.console, lines as usize);
        let mut stdout = format!("--- console\n{console}\n").into_bytes();
        let command = ["bash", "-c", include_str!("logs.sh"), "logs", &lines.to_string()].map(String::from);
        // The console is worth returning even if the guest does not answer.
        let stderr = match self.run(node, &command, output).await {
            Ok(journal) => {
                stdout.extend(journal.stdout);
                journal.stderr
            }
            Err(cause) => format!("no journal, since {cause}\n").into_bytes(),
        };
        Ok(Output { status: 0, stdout: Bytes(stdout), stderr: Bytes(stderr) })
    }

    async fn stream(
        &self,
        node: &str,
        command: &[String],
        output: &mut Reservation,
        client: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (mut from, mut to) = tokio::io::split(client);
        let reply = async {
            let guest = (self.find_node)(node)?.guest.ok_or("it is not running")?;
            streams::run(&self.gateway, &guest, command, output, &mut from, &mut to).await
        };
        let reply: Reply = reply.await;
        access::send(&mut to, &Piece::End(reply.map_err(|cause| format!("{node}: {cause}")))).await?;
        close(from.unsplit(to)).await
    }

    async fn attach(
        &self,
        node: &str,
        command: &[String],
        buffers: &mut Reservation,
        client: impl AsyncRead + AsyncWrite + Unpin + Send,
    ) -> io::Result<()> {
        let (mut from, to) = tokio::io::split(client);
        let mut pieces = Pieces(to);
        let reply = async {
            buffers.grow_to(exec::BUFFER_BYTES).map_err(|exhausted| exhausted.to_string())?;
            let guest = (self.find_node)(node)?.guest.ok_or_else(|| format!("{node} is not running"))?;
            let ran = exec::run(&guest, command, &mut from, &mut pieces).await;
            let ran = ran.map_err(|error| format!("{node}: {error}"))?;
            Ok(Output { status: ran.status, stdout: Bytes::default(), stderr: Bytes(ran.stderr) })
        };
        let reply: Reply = reply.await;
        access::send(&mut pieces.0, &Piece::End(reply)).await?;
        close(from.unsplit(pieces.0)).await
    }
}

/// Sends a command's output to the client.
struct Pieces<W>(W);

impl<W: AsyncWrite + Unpin + Send> exec::Sink for Pieces<W> {
    async fn send(&mut self, stream: exec::Stream, bytes: Vec<u8>) -> io::Result<()> {
        let piece = if stream == exec::Stream::Output { Piece::Output } else { Piece::Errors };
        access::send(&mut self.0, &piece(Bytes(bytes))).await
    }
}

/// Awaits `reply`, or gives `None` as soon as the client closes the connection.
async fn unless_closed(client: &mut (impl AsyncRead + Unpin), reply: impl Future<Output = Reply>) -> Option<Reply> {
    tokio::select! {
        reply = reply => Some(reply),
        _ = client.read_u8() => None,
    }
}
