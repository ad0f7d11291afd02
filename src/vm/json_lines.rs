//! The wire format that QEMU's monitor and the guest agent share: one JSON object on each line.
//!
//! A tenant is root in their guests, and so decides what a guest agent sends. No reply may make the agent allocate
//! without bound, since all clusters of the host depend on it. So every line is checked against the limits here while
//! it is read, and before it is decoded.

use std::{io, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use super::{Error, Result, memory_budget::Reservation};
use crate::api::conditions::shorten;

/// The limit of every reply but the output of a user's command.
const MAX_REPLY_BYTES: usize = 1 << 20;
/// The limit of the output of a user's command: the guest agent's two streams of 16 MiB each, in base64.
const MAX_OUTPUT_REPLY_BYTES: usize = 48 << 20;
/// A decoded value takes up to a hundred times its text, so a limit on bytes alone would let a guest take gigabytes.
const MAX_VALUES: usize = 20_000;
/// The kind of error for a line that is beyond a limit.
pub const TOO_LARGE: io::ErrorKind = io::ErrorKind::FileTooLarge;

pub struct JsonLines {
    pub peer: &'static str,
    pub stream: BufReader<UnixStream>,
}

pub fn request(command: &str, arguments: Value) -> Vec<u8> {
    format!("{}\n", json!({"execute": command, "arguments": arguments})).into_bytes()
}

impl JsonLines {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes).await
    }

    /// Reads the next line. With a `reservation`, it may be as long as the output of a user's command.
    ///
    /// Beyond a limit this fails with [`TOO_LARGE`], and the next call reads the rest of that line.
    pub async fn read_line(&mut self, mut reservation: Option<&mut Reservation>) -> io::Result<Vec<u8>> {
        let max_bytes = if reservation.is_some() { MAX_OUTPUT_REPLY_BYTES } else { MAX_REPLY_BYTES };
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            let buffered = self.stream.fill_buf().await?;
            if buffered.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let length = buffered.iter().position(|byte| *byte == b'\n').map_or(buffered.len(), |end| end + 1);
            line.extend_from_slice(&buffered[..length]);
            self.stream.consume(length);
            if line.len() > max_bytes {
                return Err(io::Error::new(TOO_LARGE, format!("it has over {} MiB", max_bytes >> 20)));
            }
            if let Some(reservation) = &mut reservation {
                reservation.grow_to(line.len()).map_err(|exhausted| io::Error::new(TOO_LARGE, exhausted))?;
            }
        }
        if line.iter().filter(|byte| matches!(byte, b'{' | b'[' | b',')).count() > MAX_VALUES {
            return Err(io::Error::new(TOO_LARGE, format!("it has over {MAX_VALUES} values")));
        }
        Ok(line)
    }

    /// Sends `request`, if it is not empty, and waits for the next line that is a reply rather than an event.
    pub async fn exchange(
        &mut self,
        command: &str,
        request: &[u8],
        timeout: Duration,
        mut reservation: Option<&mut Reservation>,
    ) -> Result<Value> {
        let peer = self.peer;
        let reply = with_timeout(peer, timeout, async {
            self.send(request).await?;
            loop {
                let reply: Value = serde_json::from_slice(&self.read_line(reservation.as_deref_mut()).await?)?;
                if reply.get("return").or(reply.get("error")).is_some() {
                    return Ok(reply);
                }
            }
        });
        let mut reply = reply.await?;
        match reply["error"]["desc"].as_str() {
            Some(cause) => Err(Error::Refused { peer, command: command.into(), cause: shorten(cause, 1000) }),
            None => Ok(reply["return"].take()),
        }
    }
}

pub async fn with_timeout<T>(
    peer: &'static str,
    timeout: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(timeout, work).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) if error.kind() == TOO_LARGE => Err(Error::TooLarge { peer, cause: error.to_string() }),
        Ok(Err(error)) => Err(Error::NoAnswer { peer, cause: error.to_string() }),
        Err(_) => Err(Error::NoAnswer { peer, cause: format!("nothing came within {} s", timeout.as_secs()) }),
    }
}
