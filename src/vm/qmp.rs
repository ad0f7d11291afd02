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
        let socket = self.0.stream.get_ref().as_fd().try_clone_to_owned().doing("reach QEMU")?;
        let request = json_lines::request("getfd", json!({"fdname": name}));
        sockets::send_bytes(&socket.into(), &request, &[file]).doing("give QEMU a file")?;
        self.0.exchange("getfd", &[], TIMEOUT, None).await.map(drop)
    }
}
