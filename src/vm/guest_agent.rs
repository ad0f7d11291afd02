//! qemu-guest-agent: running commands and reading files in a guest, with no need for its network.

use std::{path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{io::BufReader, sync::Mutex};

use super::{
    Error, Result,
    json_lines::{self, JsonLines, MAX_REPLY_BYTES},
};
use crate::{
    api::{Timestamp, ids},
    host::sockets,
};

const PEER: &str = "the guest agent";
const PATIENCE: Duration = Duration::from_secs(30);
/// What is sent before the guest opens its port may be dropped, so a greeting is repeated.
const GREETING_PERIOD: Duration = Duration::from_secs(2);
/// Resets the agent's parser, and marks the start of its reply to a greeting.
const SENTINEL: u8 = 0xFF;
/// The guest agent's two 16 MiB outputs in base64.
const MAX_OUTPUT_REPLY_BYTES: u64 = 48 << 20;
const READ_BYTES: usize = 16 << 10;

/// What a command in the guest came to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// The exit status, or 128 plus the signal that ended it.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The guest agent keeps 16 MiB of each stream.
    pub truncated: bool,
}

/// The one connection to a guest, which its users take turns on.
pub struct GuestAgent {
    socket: PathBuf,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    lines: Option<JsonLines>,
    /// False from a request until its reply, so that a reply which nobody waited for is skipped.
    in_step: bool,
}

async fn greet(lines: &mut JsonLines) -> std::io::Result<()> {
    let mut period = GREETING_PERIOD;
    loop {
        let id = u32::from_str_radix(&ids::random(3), 16).unwrap_or_default();
        lines
            .send(&[&[SENTINEL][..], &json_lines::request("guest-sync-delimited", json!({"id": id}))].concat())
            .await?;
        let echoed = async {
            loop {
                let line = match lines.line(MAX_REPLY_BYTES).await {
                    // The output of a command that nobody waited for.
                    Err(error) if error.kind() == std::io::ErrorKind::InvalidData => continue,
                    line => line?,
                };
                let reply = line.rsplit(|byte| *byte == SENTINEL).next().unwrap_or_default();
                if serde_json::from_slice::<Value>(reply).is_ok_and(|reply| reply["return"] == id) {
                    return Ok(());
                }
            }
        };
        if let Ok(done) = tokio::time::timeout(period, echoed).await {
            return done;
        }
        // Only the reply to the latest greeting counts, so a busy guest needs more time for the next.
        period += Duration::from_secs(1);
    }
}

fn decode(field: &Value) -> Vec<u8> {
    field.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default()
}

impl GuestAgent {
    pub fn new(socket: PathBuf) -> Self {
        Self { socket, connection: Mutex::default() }
    }

    async fn call(&self, command: &str, arguments: Value) -> Result<Value> {
        self.call_with_limit(command, arguments, MAX_REPLY_BYTES).await
    }

    async fn call_with_limit(&self, command: &str, arguments: Value, max_bytes: u64) -> Result<Value> {
        let mut connection = self.connection.lock().await;
        let Connection { lines, in_step } = &mut *connection;
        let open = match lines {
            Some(open) => open,
            None => lines
                .insert(JsonLines { peer: PEER, stream: BufReader::new(sockets::connect_async(&self.socket).await?) }),
        };
        let reply = async {
            if !std::mem::take(in_step) {
                json_lines::within(PEER, PATIENCE, greet(open)).await?;
            }
            open.exchange(command, &json_lines::request(command, arguments), PATIENCE, max_bytes).await
        };
        let reply = reply.await;
        match reply {
            Err(Error::Silent { .. }) => *lines = None,
            _ => *in_step = true,
        }
        reply
    }

    pub async fn ping(&self) -> Result<()> {
        self.call("guest-ping", json!({})).await.map(drop)
    }

    pub async fn time(&self) -> Result<Timestamp> {
        let nanoseconds = self.call("guest-get-time", json!({})).await?.as_i64().unwrap_or_default();
        Ok(Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default())
    }

    /// Opens a file to read, or gives `None` if that cannot be done. The caller closes it.
    pub async fn open(&self, path: &str) -> Result<Option<GuestFile<'_>>> {
        match self.call("guest-file-open", json!({"path": path})).await {
            Err(Error::Refused { .. }) => Ok(None),
            handle => Ok(Some(self.file(handle?.as_i64().unwrap_or_default()))),
        }
    }

    /// Creates or empties a file, to read what the guest then writes to it. The caller closes it.
    pub async fn create(&self, path: &str) -> Result<GuestFile<'_>> {
        let handle = self.call("guest-file-open", json!({"path": path, "mode": "w+"})).await?;
        Ok(self.file(handle.as_i64().unwrap_or_default()))
    }

    /// A file that is open already. Handles outlast connections.
    pub fn file(&self, handle: i64) -> GuestFile<'_> {
        GuestFile { guest: self, handle }
    }

    /// Runs a command that prints little as root, to its end. Arguments reach the guest's log, so secrets go in `input`.
    pub async fn run(&self, command: &[impl AsRef<str>], input: &[u8]) -> Result<Output> {
        self.run_with_limit(command, input, MAX_REPLY_BYTES).await
    }

    /// Like [`Self::run`], but accepts as much output as the guest agent keeps.
    pub async fn run_for_user(&self, command: &[impl AsRef<str>], input: &[u8]) -> Result<Output> {
        self.run_with_limit(command, input, MAX_OUTPUT_REPLY_BYTES).await
    }

    async fn run_with_limit(&self, command: &[impl AsRef<str>], input: &[u8], max_bytes: u64) -> Result<Output> {
        let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
        let mut request = json!({"path": words.first(), "arg": words.get(1..), "capture-output": true});
        if !input.is_empty() {
            request["input-data"] = json!(BASE64_STANDARD.encode(input));
        }
        let process = json!({"pid": self.call("guest-exec", request).await?["pid"].as_i64()});
        let mut pause = Duration::from_millis(20);
        loop {
            tokio::time::sleep(pause).await;
            let reply = self.call_with_limit("guest-exec-status", process.clone(), max_bytes).await?;
            if reply["exited"] == true {
                let status = reply["exitcode"].as_i64().or(reply["signal"].as_i64().map(|signal| 128 + signal % 128));
                return Ok(Output {
                    status: status.unwrap_or(1) as i32,
                    stdout: decode(&reply["out-data"]),
                    stderr: decode(&reply["err-data"]),
                    truncated: reply["out-truncated"] == true || reply["err-truncated"] == true,
                });
            }
            pause = (pause * 3 / 2).min(Duration::from_millis(500));
        }
    }
}

pub struct GuestFile<'a> {
    guest: &'a GuestAgent,
    handle: i64,
}

impl GuestFile<'_> {
    pub fn handle(&self) -> i64 {
        self.handle
    }

    /// Up to 16 KiB of what has not been read yet. This starts no process and logs nothing, so it suits polling.
    pub async fn read(&self) -> Result<String> {
        let content = self.guest.call("guest-file-read", json!({"handle": self.handle, "count": READ_BYTES})).await?;
        let mut bytes = decode(&content["buf-b64"]);
        bytes.truncate(READ_BYTES);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub async fn close(self) -> Result<()> {
        self.guest.call("guest-file-close", json!({"handle": self.handle})).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt},
        net::UnixListener,
    };

    use super::*;

    /// A guest agent whose every command has ended with `status`, and which otherwise answers as a real one does.
    async fn serve(listener: UnixListener, status: Value) {
        while let Ok((stream, _)) = listener.accept().await {
            let (requests, mut replies) = stream.into_split();
            let mut requests = BufReader::new(requests).split(b'\n');
            while let Ok(Some(line)) = requests.next_segment().await {
                let request: Value = serde_json::from_slice(line.strip_prefix(&[SENTINEL]).unwrap_or(&line)).unwrap();
                let reply = match request["execute"].as_str().unwrap() {
                    "guest-sync-delimited" => &request["arguments"]["id"],
                    "guest-exec-status" => &status,
                    _ => &json!({"pid": 7}),
                };
                let _ = replies.write_all(format!("{{\"return\": {reply}}}\n").as_bytes()).await;
            }
        }
    }

    #[tokio::test]
    async fn a_reply_beyond_a_limit_is_refused_and_the_guest_stays_usable() {
        let folder = tempfile::tempdir().unwrap();
        let guest_with = |name: &str, status: Value| {
            let socket = folder.path().join(name);
            tokio::spawn(serve(UnixListener::bind(&socket).unwrap(), status));
            GuestAgent::new(socket)
        };
        let long = guest_with("long", json!({"exited": true, "out-data": BASE64_STANDARD.encode(vec![0; 1 << 20])}));
        assert!(long.run(&["true"], &[]).await.unwrap_err().to_string().ends_with("its reply has over 1 MiB"));
        assert_eq!(long.run_for_user(&["true"], &[]).await.unwrap().stdout.len(), 1 << 20);

        let many = guest_with("many", json!({"exited": true, "filler": vec![0; 20_000]}));
        let refusal = many.run_for_user(&["true"], &[]).await.unwrap_err().to_string();
        assert!(refusal.ends_with("its reply has over 20000 values"), "{refusal}");
        many.ping().await.unwrap();
    }
}
