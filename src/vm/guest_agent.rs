//! qemu-guest-agent: running commands and reading files in a guest, with no need for its network.

use std::{path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{io::BufReader, sync::Mutex};

use super::{
    Error, Result,
    json_lines::{self, JsonLines},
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
                let line = lines.line().await?;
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
            open.exchange(command, &json_lines::request(command, arguments), PATIENCE).await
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

    /// Runs a command as root, to its end. Arguments reach the guest's log, so secrets go in `input`.
    pub async fn run(&self, command: &[impl AsRef<str>], input: &[u8]) -> Result<Output> {
        let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
        let mut request = json!({"path": words.first(), "arg": words.get(1..), "capture-output": true});
        if !input.is_empty() {
            request["input-data"] = json!(BASE64_STANDARD.encode(input));
        }
        let process = self.call("guest-exec", request).await?;
        let mut pause = Duration::from_millis(20);
        loop {
            tokio::time::sleep(pause).await;
            let reply = self.call("guest-exec-status", process.clone()).await?;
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
        let content = self.guest.call("guest-file-read", json!({"handle": self.handle, "count": 16384})).await?;
        Ok(String::from_utf8_lossy(&decode(&content["buf-b64"])).into_owned())
    }

    pub async fn close(self) -> Result<()> {
        self.guest.call("guest-file-close", json!({"handle": self.handle})).await.map(drop)
    }
}
