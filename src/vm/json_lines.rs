//! The wire format that QEMU's monitor and the guest agent share: one JSON object on each line.

use std::{io, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use super::{Error, Result};
use crate::api::conditions::shorten;

/// The limit of every reply but the output of a user's command.
pub const MAX_REPLY_BYTES: u64 = 1 << 20;
/// A decoded value takes up to a hundred times its text, so a limit on bytes alone would let a guest take gigabytes.
const MAX_VALUES: usize = 20_000;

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

    /// The next line. Beyond a limit it fails with `InvalidData`, and the next call reads on from there.
    pub async fn line(&mut self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.stream).take(max_bytes).read_until(b'\n', &mut line).await?;
        let too_large = |limit| Err(io::Error::new(io::ErrorKind::InvalidData, format!("its reply has over {limit}")));
        match line.last() {
            Some(b'\n') if line.iter().filter(|byte| matches!(byte, b'{' | b'[' | b',')).count() > MAX_VALUES => {
                too_large(format!("{MAX_VALUES} values"))
            }
            Some(b'\n') => Ok(line),
            _ if line.len() as u64 == max_bytes => too_large(format!("{} MiB", max_bytes >> 20)),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Sends `request`, if it is not empty, and waits for the next line that is a reply rather than an event.
    pub async fn exchange(
        &mut self,
        command: &str,
        request: &[u8],
        patience: Duration,
        max_bytes: u64,
    ) -> Result<Value> {
        let peer = self.peer;
        let reply = within(peer, patience, async {
            self.send(request).await?;
            loop {
                let reply: Value = serde_json::from_slice(&self.line(max_bytes).await?)?;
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

pub async fn within<T>(peer: &'static str, patience: Duration, work: impl Future<Output = io::Result<T>>) -> Result<T> {
    match tokio::time::timeout(patience, work).await {
        Ok(done) => done.map_err(|error| Error::Silent { peer, cause: error.to_string() }),
        Err(_) => Err(Error::Silent { peer, cause: format!("nothing came within {} s", patience.as_secs()) }),
    }
}
