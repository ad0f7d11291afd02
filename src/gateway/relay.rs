//! Published ports: each connection is passed on byte for byte, so the gateway holds no key.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpListener, TcpStream, UnixStream},
    sync::watch,
};

use super::{api_servers::ApiServers, control::RELAY_SOCKET};
use crate::{api::addressing::API_PORT, host::sockets::descriptor_path};

/// Long enough for the VMs to be paused.
const CLOSED_AFTER_HANG_UP: Duration = Duration::from_secs(2);
pub const DIAL_PATIENCE: Duration = Duration::from_secs(3);

/// Runs `serve` for each connection, for ever.
pub async fn accept_all<Served>(listener: std::net::TcpListener, serve: impl Fn(TcpStream) -> Served) -> io::Result<()>
where
    Served: Future<Output = io::Result<()>> + Send + 'static,
{
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(serve(client))),
            // Out of descriptors, most likely. Some will be closed soon.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Keep-alives end the connections of a peer that vanished without a word, as a killed VM does.
pub fn tune(stream: &TcpStream) -> io::Result<()> {
    use rustix::net::sockopt;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(30))?;
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(10))?;
    stream.set_nodelay(true)
}

pub async fn join(mut client: TcpStream, mut server: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    tune(&client)?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Relays to the first API server that accepts, for as long as that is usable. It must run inside the cluster's namespace.
pub async fn to_control_plane(
    listener: std::net::TcpListener,
    servers: watch::Receiver<ApiServers>,
    hang_ups: Option<watch::Receiver<Option<Instant>>>,
) -> io::Result<()> {
    accept_all(listener, |client| {
        let (mut servers, hang_ups) = (servers.clone(), hang_ups.clone());
        let hung_up = async move {
            let is_recent = |at: &Option<Instant>| at.is_some_and(|at| at.elapsed() < CLOSED_AFTER_HANG_UP);
            hang_ups?.wait_for(is_recent).await.ok().map(drop)
        };
        let relayed = async move {
            let usable = servers
                .wait_for(|servers| !servers.usable.is_empty())
                .await
                .map(|servers| servers.usable.clone())
                .unwrap_or_default();
            for address in usable {
                let dialled = TcpStream::connect((address, API_PORT));
                if let Ok(Ok(server)) = tokio::time::timeout(DIAL_PATIENCE, dialled).await {
                    tune(&server)?;
                    // A VM that is killed closes nothing, and its clients would wait for their own timeouts.
                    let given_up = async { drop(servers.wait_for(|servers| !servers.usable.contains(&address)).await) };
                    return tokio::select! { ended = join(client, server) => ended, () = given_up => Ok(()) };
                }
            }
            Ok(())
        };
        async move {
            tokio::select! { biased; Some(()) = hung_up => Ok(()), ended = relayed => ended }
        }
    })
    .await
}

/// Relays to the agent's socket in `folder`.
pub async fn to_agent(listener: std::net::TcpListener, folder: OwnedFd) -> io::Result<()> {
    let socket = descriptor_path(folder.as_raw_fd()).join(RELAY_SOCKET);
    accept_all(listener, |client| {
        let socket = socket.clone();
        async move { join(client, UnixStream::connect(socket).await?).await }
    })
    .await
}
