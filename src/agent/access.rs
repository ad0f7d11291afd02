//! Serves a cluster's node-access port, to the holder of its admin certificate alone.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::pki_types::CertificateDer};

use super::{Agent, streams, vm::Monitor};
use crate::{
    api::names::{ACCESS_KEYS, CLUSTER_UID_LABEL},
    gateway::Gateway,
    host::{self, files},
    k8s::{
        access::{self, Bytes, Credentials, Operation, Output, Piece, Reply, Request},
        cache,
        controller::lock,
    },
    vm::Vm,
};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Server {
    agent: Weak<Agent>,
    cluster_uid: String,
    gateway: Gateway,
    acceptor: TlsAcceptor,
    admin: String,
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.subject().iter_common_name().next()?.as_str().ok()?.into())
}

/// Lets the client finish first. Closing with input unread would reset the connection, and lose the reply.
async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    let closing = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
    };
    timeout(PATIENCE, closing).await?
}

impl Server {
    pub fn new(agent: &Arc<Agent>, cluster_uid: &str, secret: &BTreeMap<String, String>) -> host::Result<Arc<Self>> {
        let [authority, certificate, key, admin] = ACCESS_KEYS.map(|key| secret.get(key).map_or("", String::as_str));
        let acceptor = (Credentials { authority, certificate, key }.acceptor())
            .map_err(|error| host::Error::Refused(format!("the node-access certificates are unusable: {error}")))?;
        Ok(Arc::new(Self {
            agent: Arc::downgrade(agent),
            cluster_uid: cluster_uid.into(),
            gateway: Gateway::of(&agent.folders, cluster_uid),
            acceptor,
            admin: admin.into(),
        }))
    }

    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().serve_connection(stream))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: UnixStream) -> std::io::Result<()> {
        let mut stream = match timeout(PATIENCE, self.acceptor.accept(stream).into_fallible()).await? {
            Ok(stream) => stream,
            // The alert that names the cause has been sent.
            Err((_, stream)) => return close(stream).await,
        };
        let client = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(common_name);
        if client.as_ref() != Some(&self.admin) {
            access::send(&mut stream, &Reply::Err("only the cluster's admin may use its nodes".into())).await?;
            return close(stream).await;
        }
        let request: Request = timeout(PATIENCE, access::receive(&mut stream)).await??;
        if let Operation::Stream { command } = &request.operation {
            let (mut from, mut to) = tokio::io::split(stream);
            let reply = async {
                let guest = self.find(&request.node)?.1.ok_or("it is not running")?.guest.clone();
                streams::run(&self.gateway, &guest, command, &mut from, &mut to).await
            };
            let reply: Reply = reply.await;
            access::send(&mut to, &Piece::End(reply.map_err(|cause| format!("{}: {cause}", request.node)))).await?;
            return close(from.unsplit(to)).await;
        }
        let reply = tokio::select! {
            reply = self.answer(request) => reply,
            _ = stream.read_u8() => return Ok(()),
        };
        access::send(&mut stream, &reply).await
    }

    fn find(&self, node: &str) -> Result<(Vm, Option<Arc<Monitor>>), String> {
        let agent = self.agent.upgrade().ok_or("the agent is stopping")?;
        let vms = agent.vms.state_filter(|vm| cache::label(vm, CLUSTER_UID_LABEL) == Some(&self.cluster_uid));
        let Some(vm) = vms.iter().find(|vm| vm.spec.node_name == node) else {
            let mut names: Vec<&str> = vms.iter().map(|vm| vm.spec.node_name.as_str()).collect();
            names.sort_unstable();
            let spans =
                agent.sites.find(|it| super::cluster_uid(it) == self.cluster_uid && it.spec.network.tunnel.is_some());
            let place = spans.map(|site| format!(" on {}", site.spec.host)).unwrap_or_default();
            return Err(format!("the cluster has no node {node:?}{place}; it has {}{place}", names.join(", ")));
        };
        let monitor = lock(&agent.monitors).get(cache::uid(&**vm)).cloned();
        Ok((Vm { folder: agent.folders.vms().join(cache::uid(&**vm)) }, monitor))
    }

    async fn answer(&self, Request { node, operation }: Request) -> Reply {
        let (vm, monitor) = self.find(&node)?;
        let run = async |command: &[String]| match &monitor {
            Some(monitor) => monitor.guest.run_for_user(command, &[]).await.map_err(|error| format!("{node}: {error}")),
            None => Err(format!("{node} is not running")),
        };
        match operation {
            Operation::Exec { command } | Operation::Stream { command } => {
                let mut output = run(&command).await?;
                if output.truncated {
                    output.stderr.extend(b"nestkube: the output was cut at 16 MiB\n");
                    output.status = output.status.max(1);
                }
                Ok(Output { status: output.status, stdout: Bytes(output.stdout), stderr: Bytes(output.stderr) })
            }
            Operation::Logs { lines } => {
                let mut stdout = format!("--- console\n{}\n", files::tail(&vm.console(), lines as usize)).into_bytes();
                let command = ["bash", "-c", include_str!("logs.sh"), "logs", &lines.to_string()].map(String::from);
                // The console is all that a guest which does not answer has to show.
                let stderr = match run(&command).await {
                    Ok(output) => {
                        stdout.extend(output.stdout);
                        output.stderr
                    }
                    Err(cause) => format!("no journal, since {cause}\n").into_bytes(),
                };
                Ok(Output { status: 0, stdout: Bytes(stdout), stderr: Bytes(stderr) })
            }
        }
    }
}
