//! qemu-guest-agent: running commands and reading files in a guest, with no need for its network.

#[cfg(test)]
pub mod fake;

use std::{path::PathBuf, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{io::BufReader, sync::Mutex};

use super::{
    Error, Result,
    json_lines::{self, JsonLines},
    memory_budget::Reservation,
};
use crate::{
    api::{Timestamp, ids},
    host::sockets,
};

const PEER: &str = "the guest agent";
const TIMEOUT: Duration = Duration::from_secs(30);
/// Data that is sent before the guest opens its port may be dropped, so `guest-sync-delimited` is repeated.
const FIRST_SYNC_TIMEOUT: Duration = Duration::from_secs(2);
/// Resets the guest agent's parser, and marks the start of its reply to `guest-sync-delimited`.
const SENTINEL: u8 = 0xFF;
/// The pauses before each check of whether a command has ended.
const EXEC_POLLING: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_factor(1.5)
    .with_max_delay(Duration::from_millis(500))
    .without_max_times();
const READ_BYTES: usize = 16 << 10;

/// The result of a command in the guest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// The exit status, or 128 plus the signal that ended it.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The guest agent keeps 16 MiB of each stream.
    pub truncated: bool,
}

/// The one connection to a guest. Concurrent calls use it one after another.
pub struct GuestAgent {
    socket: PathBuf,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    lines: Option<JsonLines>,
    /// Whether every reply so far has been read to its end. If not, the next call first skips what is left.
    is_synchronized: bool,
}

/// Discards everything that the guest agent has sent so far, by asking it to echo a random id.
async fn synchronize(lines: &mut JsonLines) -> std::io::Result<()> {
    let mut timeout = FIRST_SYNC_TIMEOUT;
    loop {
        let id = u32::from_str_radix(&ids::random(3), 16).unwrap_or_default();
        let request = json_lines::request("guest-sync-delimited", json!({"id": id}));
        lines.send(&[&[SENTINEL][..], &request].concat()).await?;
        if let Ok(echoed) = tokio::time::timeout(timeout, read_until_echo(lines, id)).await {
            return echoed;
        }
        // Only the echo of the latest id counts, so a busy guest needs more time for the next.
        timeout += Duration::from_secs(1);
    }
}

async fn read_until_echo(lines: &mut JsonLines, id: u32) -> std::io::Result<()> {
    loop {
        let line = match lines.read_line(None).await {
            // The output of a command that nobody waited for.
            Err(error) if error.kind() == json_lines::TOO_LARGE => continue,
            line => line?,
        };
        let reply = line.rsplit(|byte| *byte == SENTINEL).next().unwrap_or_default();
        if serde_json::from_slice::<Value>(reply).is_ok_and(|reply| reply["return"] == id) {
            return Ok(());
        }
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
        self.call_with(command, arguments, None).await
    }

    async fn call_with(&self, command: &str, arguments: Value, reservation: Option<&mut Reservation>) -> Result<Value> {
        let mut connection = self.connection.lock().await;
        let Connection { lines, is_synchronized } = &mut *connection;
        let open = match lines {
            Some(open) => open,
            None => {
                let stream = BufReader::new(sockets::connect_async(&self.socket).await?);
                lines.insert(JsonLines { peer: PEER, stream })
            }
        };
        // The flag is false during the call, so that it stays false if the caller gives up.
        let was_synchronized = std::mem::replace(is_synchronized, false);
        let reply = async {
            if !was_synchronized {
                json_lines::with_timeout(PEER, TIMEOUT, synchronize(open)).await?;
            }
            open.exchange(command, &json_lines::request(command, arguments), TIMEOUT, reservation).await
        };
        let reply = reply.await;
        match reply {
            Err(Error::NoAnswer { .. }) => *lines = None,
            Err(Error::TooLarge { .. }) => {}
            _ => *is_synchronized = true,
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

    /// Whether a file exists. This starts no process in the guest, which would slow down every restore.
    pub async fn has_file(&self, path: &str) -> Result<bool> {
        match self.open(path).await? {
            Some(file) => file.close().await.map(|()| true),
            None => Ok(false),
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
        self.run_with(command, input, None).await
    }

    /// Like [`Self::run`], but accepts as much output as the guest agent keeps, if `reservation` can grow to cover it.
    pub async fn run_for_user(
        &self,
        command: &[impl AsRef<str>],
        input: &[u8],
        reservation: &mut Reservation,
    ) -> Result<Output> {
        self.run_with(command, input, Some(reservation)).await
    }

    async fn run_with(
        &self,
        command: &[impl AsRef<str>],
        input: &[u8],
        mut reservation: Option<&mut Reservation>,
    ) -> Result<Output> {
        let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
        let mut request = json!({"path": words.first(), "arg": words.get(1..), "capture-output": true});
        if !input.is_empty() {
            request["input-data"] = json!(BASE64_STANDARD.encode(input));
        }
        let pid = self.call("guest-exec", request).await?["pid"].as_i64();
        let mut pauses = EXEC_POLLING.build();
        loop {
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
            let reply = self.call_with("guest-exec-status", json!({"pid": pid}), reservation.as_deref_mut()).await?;
            if reply["exited"] == true {
                return Ok(Output::of(&reply));
            }
        }
    }
}

impl Output {
    /// Reads the reply to `guest-exec-status` for a command that has ended.
    fn of(reply: &Value) -> Self {
        let status = reply["exitcode"].as_i64().or(reply["signal"].as_i64().map(|signal| 128 + signal % 128));
        Self {
            status: status.unwrap_or(1) as i32,
            stdout: decode(&reply["out-data"]),
            stderr: decode(&reply["err-data"]),
            truncated: reply["out-truncated"] == true || reply["err-truncated"] == true,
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
        Ok(String::from_utf8_lossy(&self.read_bytes(READ_BYTES).await?).into_owned())
    }

    pub async fn read_bytes(&self, count: usize) -> Result<Vec<u8>> {
        let content = self.guest.call("guest-file-read", json!({"handle": self.handle, "count": count})).await?;
        let mut bytes = decode(&content["buf-b64"]);
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Makes what has been written visible to the guest's programs.
    pub async fn flush(&self) -> Result<()> {
        self.guest.call("guest-file-flush", json!({"handle": self.handle})).await.map(drop)
    }

    pub async fn write(&self, bytes: &[u8]) -> Result<()> {
        let request = json!({"handle": self.handle, "buf-b64": BASE64_STANDARD.encode(bytes)});
        self.guest.call("guest-file-write", request).await.map(drop)
    }

    pub async fn close(self) -> Result<()> {
        self.guest.call("guest-file-close", json!({"handle": self.handle})).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::{fake::FakeGuest, *};
    use crate::vm::memory_budget::MemoryBudget;

    fn printing(bytes: usize) -> FakeGuest {
        FakeGuest::start(json!({"exited": true, "out-data": BASE64_STANDARD.encode(vec![0; bytes])}))
    }

    #[tokio::test]
    async fn a_reply_beyond_a_limit_is_refused_and_the_guest_stays_usable() {
        let (long, mut reservation) = (printing(1 << 20), MemoryBudget::new(8 << 20).reservation());
        assert!(long.agent.run(&["true"], &[]).await.unwrap_err().to_string().ends_with("it has over 1 MiB"));
        assert_eq!(long.agent.run_for_user(&["true"], &[], &mut reservation).await.unwrap().stdout.len(), 1 << 20);

        let many = FakeGuest::start(json!({"exited": true, "filler": vec![0; 20_000]}));
        let refusal = many.agent.run_for_user(&["true"], &[], &mut reservation).await.unwrap_err().to_string();
        assert!(refusal.ends_with("it has over 20000 values"), "{refusal}");
        many.agent.ping().await.unwrap();
    }

    #[tokio::test]
    async fn output_is_refused_only_while_other_output_takes_the_budget() {
        let (guest, budget) = (printing(1 << 20), MemoryBudget::new(2 << 20));
        let mut first = budget.reservation();
        guest.agent.run_for_user(&["true"], &[], &mut first).await.unwrap();
        let refusal = guest.agent.run_for_user(&["true"], &[], &mut budget.reservation()).await.unwrap_err();
        assert!(refusal.to_string().contains("take up to 2 MiB"), "{refusal}");
        drop(first);
        guest.agent.run_for_user(&["true"], &[], &mut budget.reservation()).await.unwrap();
    }
}
