//! A fake qemu-guest-agent for unit tests.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixListener,
};

use super::{GuestAgent, SENTINEL};
use crate::api::Timestamp;

pub struct FakeGuest {
    pub agent: Arc<GuestAgent>,
    commands: Arc<Mutex<Vec<String>>>,
    _folder: TempDir,
}

impl FakeGuest {
    /// Starts a guest that answers every `guest-exec-status` with `exec_status`.
    pub fn start(exec_status: Value) -> Self {
        let (folder, commands) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let socket = folder.path().join("guest.sock");
        tokio::spawn(serve(UnixListener::bind(&socket).unwrap(), exec_status, commands.clone()));
        Self { agent: Arc::new(GuestAgent::new(socket)), commands, _folder: folder }
    }

    /// The names of the commands that the guest has received since the last call.
    pub fn take_commands(&self) -> Vec<String> {
        std::mem::take(&mut self.commands.lock().unwrap())
    }
}

async fn serve(listener: UnixListener, exec_status: Value, commands: Arc<Mutex<Vec<String>>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (requests, mut replies) = stream.into_split();
        let mut requests = BufReader::new(requests).split(b'\n');
        while let Ok(Some(line)) = requests.next_segment().await {
            let request: Value = serde_json::from_slice(line.strip_prefix(&[SENTINEL]).unwrap_or(&line)).unwrap();
            let command = request["execute"].as_str().unwrap();
            commands.lock().unwrap().push(command.into());
            let reply = match command {
                "guest-sync-delimited" => request["arguments"]["id"].clone(),
                "guest-get-time" => json!(Timestamp::now().as_nanosecond() as i64),
                "guest-exec-status" => exec_status.clone(),
                _ => json!({"pid": 7}),
            };
            let _ = replies.write_all(format!("{{\"return\": {reply}}}\n").as_bytes()).await;
        }
    }
}
