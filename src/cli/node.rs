//! Reaching a cluster's nodes, and `nestkube exec` and `nestkube logs`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    Result, Target, fail,
    naming::{ClusterName, NodeName},
    target::{self, HostApi},
    terminal,
};
use crate::{
    api::{ids::Endpoint, text::printable},
    k8s::access::{Credentials, Operation, Output, Request},
    kubeadm::{kubeconfig, pki::Identity},
};

#[derive(Debug, clap::Args)]
pub struct Exec {
    #[command(flatten)]
    node: NodeName,
    /// The program and its arguments. It reads this command's standard input.
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct Logs {
    #[command(flatten)]
    node: NodeName,
    /// How many lines to show of each log [default: 200, and 2000 in a bundle]
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    /// Write a .tar.gz for a bug report instead: the cluster's objects and every node's logs, with no secrets [default: NAME-bundle.tar.gz]
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    bundle: Option<Option<PathBuf>>,
}

/// A client of one cluster's node-access port.
pub struct Nodes {
    endpoint: Endpoint,
    authority: String,
    admin: Identity,
}

impl Nodes {
    pub async fn of(host: &HostApi, name: &str) -> Result<Self> {
        let endpoint = host.cluster(name).await?.status.and_then(|status| {
            status.external_node_access_endpoint.filter(|_| !target::is_in_pod()).or(status.node_access_endpoint)
        });
        match (endpoint, kubeconfig::credentials(&host.kubeconfig(name).await?)) {
            (Some(endpoint), Some((authority, admin))) => Ok(Self { endpoint, authority, admin }),
            _ => fail(format!("{name} has no node access yet; see `nestkube status {name}`")),
        }
    }

    fn credentials(&self) -> Credentials<'_> {
        Credentials { authority: &self.authority, certificate: &self.admin.certificate, key: &self.admin.key }
    }

    pub async fn call(&self, node: &str, operation: Operation) -> Result<Output> {
        let request = Request { node: node.into(), operation };
        self.credentials().call(&self.endpoint, &request).await.or_else(|cause| fail(cause.to_string()))
    }

    pub async fn exec(&self, node: &str, command: &[&str]) -> Result<Output> {
        self.call(node, Operation::Exec { command: command.iter().map(|word| word.to_string()).collect() }).await
    }

    pub async fn stream(
        &self,
        node: &str,
        command: &[&str],
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> Result<Output> {
        let operation = Operation::Stream { command: command.iter().map(|word| word.to_string()).collect() };
        self.relay(node, operation, input, output).await
    }

    /// Runs a command with this process's input and output, and returns its exit status. It needs no network.
    pub async fn attach(&self, node: &str, command: Vec<String>) -> Result<ExitCode> {
        show(self.relay(node, Operation::Attach { command }, tokio::io::stdin(), tokio::io::stdout()).await?)
    }

    async fn relay(
        &self,
        node: &str,
        operation: Operation,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> Result<Output> {
        let request = Request { node: node.into(), operation };
        self.credentials()
            .stream(&self.endpoint, &request, input, output)
            .await
            .or_else(|cause| fail(cause.to_string()))
    }
}

pub async fn exec(target: &Target, Exec { node, command }: Exec) -> Result<ExitCode> {
    let host = target.connect().await?;
    let (name, node) = node.resolve(&host).await?;
    Nodes::of(&host, &name).await?.attach(&node, command).await
}

pub async fn logs(target: &Target, Logs { node, tail, bundle }: Logs) -> Result<ExitCode> {
    let host = target.connect().await?;
    if let Some(file) = bundle {
        let name = ClusterName { name: node.name }.resolve(&host).await?;
        let file = file.unwrap_or_else(|| format!("{name}-bundle.tar.gz").into());
        return super::bundle::write(target, &host, &name, tail.unwrap_or(2000), &file)
            .await
            .map(|()| ExitCode::SUCCESS);
    }
    let (name, node) = node.resolve(&host).await?;
    let operation = Operation::Logs { lines: tail.unwrap_or(200) };
    let mut output = Nodes::of(&host, &name).await?.call(&node, operation).await?;
    for stream in [&mut output.stdout, &mut output.stderr] {
        stream.0 = printable(&String::from_utf8_lossy(&stream.0)).into_bytes();
    }
    show(output)
}

/// Passes a command's output on byte for byte, since it may be an archive, or meant for the terminal.
pub fn show(output: Output) -> Result<ExitCode> {
    terminal::verbatim(output.stdout.0)?;
    let _ = std::io::stderr().write_all(&output.stderr.0);
    Ok(ExitCode::from(u8::try_from(output.status).unwrap_or(u8::MAX)))
}
