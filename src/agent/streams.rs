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
    vm::guest_agent::GuestAgent,
};

/// A pod could dial that port too, so the command shows a token that it gets through the guest agent.
const DIAL: &str =
    r#"read -r token && exec 3<>"/dev/tcp/$1/$2" && printf %s "$token" >&3 && exec "${@:3}" <&3 >&3 3>&-"#;
const TOKEN_PATIENCE: Duration = Duration::from_secs(10);
/// For the last output of a command that has ended.
const LAST_WORDS: Duration = Duration::from_secs(5);

async fn accept(listener: TcpListener, token: &str) -> io::Result<TcpStream> {
    loop {
        let ((mut stream, _), mut shown) = (listener.accept().await?, vec![0; token.len()]);
        if matches!(timeout(TOKEN_PATIENCE, stream.read_exact(&mut shown)).await, Ok(Ok(_)))
            && shown == token.as_bytes()
        {
            return stream.set_nodelay(true).map(|()| stream);
        }
    }
}

/// Gives up once the command has `ended` and nothing more comes, as when a program that it left behind holds the connection.
async fn unless_over<T>(ended: &watch::Receiver<bool>, wait: impl Future<Output = T>) -> Option<T> {
    let over = async {
        let _ = ended.clone().wait_for(|ended| *ended).await;
        tokio::time::sleep(LAST_WORDS).await;
    };
    tokio::select! { biased; came = wait => Some(came), () = over => None }
}

/// Returns when the guest has said all, or the client has gone.
async fn connect(
    guest: TcpStream,
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    ended: &watch::Receiver<bool>,
) -> io::Result<()> {
    let (mut output, mut input) = guest.into_split();
    let feeding = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            match from.read(&mut buffer).await? {
                0 => break drop(input.shutdown().await),
                // A command may end without reading all, and its reply then says why.
                length => drop(input.write_all(&buffer[..length]).await),
            }
        }
        std::future::pending().await
    };
    let telling = async {
        let mut buffer = vec![0; 1 << 16];
        while let Some(Ok(length @ 1..)) = unless_over(ended, output.read(&mut buffer)).await {
            access::send(to, &Piece::Output(Bytes(buffer[..length].to_vec()))).await?;
        }
        Ok(())
    };
    tokio::select! { fed = feeding => fed, told = telling => told }
}

pub async fn run(
    gateway: &Gateway,
    guest: &GuestAgent,
    command: &[String],
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> Reply {
    let text = |error: io::Error| error.to_string();
    let listener = gateway.listen().await.map_err(|error| error.to_string())?;
    let (address, token) = (listener.local_addr().map_err(text)?, ids::random(16));
    let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).map_err(text)?;
    let dial = ["bash", "-c", DIAL, "stream", &address.ip().to_string(), &address.port().to_string()].map(String::from);
    let (command, input) = ([&dial, command].concat(), format!("{token}\n"));

    let (tell_end, ended) = watch::channel(false);
    let running = async {
        let ran = guest.run_for_user(&command, input.as_bytes()).await;
        tell_end.send_replace(true);
        Ok(ran)
    };
    let talking = async {
        match unless_over(&ended, accept(listener, &token)).await {
            Some(stream) => connect(stream?, from, to, &ended).await,
            None => Ok(()),
        }
    };
    let (ran, ()) = tokio::try_join!(running, talking).map_err(text)?;
    let output = ran.map_err(|error| error.to_string())?;
    Ok(Output { status: output.status, stdout: Bytes::default(), stderr: Bytes(output.stderr) })
}
