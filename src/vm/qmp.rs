//! QEMU's monitor protocol.

use std::{
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::io::BufReader;

use super::{
    Result,
    json_lines::{self, JsonLines},
};
use crate::host::{Context, sockets};

const TIMEOUT: Duration = Duration::from_secs(60);

/// QEMU serves one connection at a time, so drop this after each use.
pub struct Qmp(JsonLines);

impl Qmp {
    pub async fn connect(socket: &Path) -> Result<Self> {
        let stream = BufReader::new(sockets::connect_async(socket).await?);
        let mut qmp = Self(JsonLines { peer: "QEMU", stream });
        qmp.call("qmp_capabilities", json!({})).await?;
        Ok(qmp)
    }

    pub async fn call(&mut self, command: &str, arguments: Value) -> Result<Value> {
        self.0.exchange(command, &json_lines::request(command, arguments), TIMEOUT, None).await
    }

    /// QEMU's run state, such as `running`, `paused` or `internal-error`.
    pub async fn status(&mut self) -> Result<String> {
        Ok(self.call("query-status", json!({})).await?["status"].as_str().unwrap_or_default().into())
    }

    /// Gives QEMU an open file, which it then knows by `name`.
    pub async fn hand_over(&mut self, name: &str, file: BorrowedFd<'_>) -> Result<()> {
        self.call_with_file("getfd", json!({"fdname": name}), file).await.map(drop)
    }

    /// Gives QEMU an open file in a new file descriptor set, and returns the path by which it uses that.
    pub async fn add_file(&mut self, label: &str, file: BorrowedFd<'_>) -> Result<String> {
        let added = self.call_with_file("add-fd", json!({"opaque": label}), file).await?;
        Ok(format!("/dev/fdset/{}", added["fdset-id"]))
    }

    async fn call_with_file(&mut self, command: &str, arguments: Value, file: BorrowedFd<'_>) -> Result<Value> {
        let socket = self.0.stream.get_ref().as_fd().try_clone_to_owned().doing("reach QEMU")?;
        let request = json_lines::request(command, arguments);
        sockets::send_bytes(&socket.into(), &request, &[file]).doing("give QEMU a file")?;
        self.0.exchange(command, &[], TIMEOUT, None).await
    }
}
