//! Running a command in a guest with its input and output connected, for `shell` and `load`.
//!
//! The guest agent cannot stream, so the command dials a port that the gateway opens for it alone.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    time::timeout,
};

use crate::{
    api::ids,
    gateway::Gateway,
    k8s::access::{self, Bytes, Output, Piece, Reply},
    vm::{guest_agent::GuestAgent, memory_budget::Reservation},
};

/// Connects a command to the port. A pod could dial that port too, and would then get the admin's input. So the
/// command first sends a random token, which it receives through the guest agent.
const DIAL: &str =
    r#"read -r token && exec 3<>"/dev/tcp/$1/$2" && printf %s "$token" >&3 && exec "${@:3}" <&3 >&3 3>&-"#;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for more output from a command that has ended.
const OUTPUT_GRACE_PERIOD: Duration = Duration::from_secs(5);

async fn accept(listener: TcpListener, token: &str) -> io::Result<TcpStream> {
    loop {
        let ((mut stream, _), mut received) = (listener.accept().await?, vec![0; token.len()]);
        if matches!(timeout(TOKEN_TIMEOUT, stream.read_exact(&mut received)).await, Ok(Ok(_)))
            && received == token.as_bytes()
        {
            return stream.set_nodelay(true).map(|()| stream);
        }
    }
}

/// Awaits `wait`, but gives `None` once the command has `ended` and the grace period is over. A program that the
/// command left behind may keep the connection open.
async fn until_command_ends<T>(ended: &watch::Receiver<bool>, wait: impl Future<Output = T>) -> Option<T> {
    let over = async {
        let _ = ended.clone().wait_for(|ended| *ended).await;
        tokio::time::sleep(OUTPUT_GRACE_PERIOD).await;
    };
    tokio::select! { biased; value = wait => Some(value), () = over => None }
}

/// Copies in both directions, until the guest's output ends or the client has gone.
async fn relay(
    guest: TcpStream,
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    ended: &watch::Receiver<bool>,
) -> io::Result<()> {
    let (mut output, mut input) = guest.into_split();
    let copy_input = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            match from.read(&mut buffer).await? {
                0 => break,
                // A command may end without reading all, and its reply then says why.
                length => _ = input.write_all(&buffer[..length]).await,
            }
        }
        let _ = input.shutdown().await;
        std::future::pending().await
    };
    let copy_output = async {
        let mut buffer = vec![0; 1 << 16];
        while let Some(Ok(length @ 1..)) = until_command_ends(ended, output.read(&mut buffer)).await {
            access::send(to, &Piece::Output(Bytes(buffer[..length].to_vec()))).await?;
        }
        Ok(())
    };
    tokio::select! { copied = copy_input => copied, copied = copy_output => copied }
}

pub async fn run(
    gateway: &Gateway,
    guest: &GuestAgent,
    command: &[String],
    reservation: &mut Reservation,
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> Reply {
    let text = |error: io::Error| error.to_string();
    let listener = gateway.listen().await.map_err(|error| error.to_string())?;
    let (address, token) = (listener.local_addr().map_err(text)?, ids::random(16));
    let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).map_err(text)?;
    let dial = ["bash", "-c", DIAL, "stream", &address.ip().to_string(), &address.port().to_string()].map(String::from);
    let (command, input) = ([&dial, command].concat(), format!("{token}\n"));

    let (set_ended, ended) = watch::channel(false);
    let running = async {
        let ran = guest.run_for_user(&command, input.as_bytes(), reservation).await;
        set_ended.send_replace(true);
        Ok(ran)
    };
    let relaying = async {
        match until_command_ends(&ended, accept(listener, &token)).await {
            Some(stream) => relay(stream?, from, to, &ended).await,
            None => Ok(()),
        }
    };
    let (ran, ()) = tokio::try_join!(running, relaying).map_err(text)?;
    let output = ran.map_err(|error| error.to_string())?;
    Ok(Output { status: output.status, stdout: Bytes::default(), stderr: Bytes(output.stderr) })
}
