//! Outbound UDP and ping: pasta turns them into ordinary sockets of the host, whose routes and rules stay as they are.

use std::{path::Path, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::watch,
};

use crate::{
    api::{cluster::Egress, site::SiteNetwork},
    host::{Context, Result, files, program, tools},
    network::PASTA,
};

const RETRY_PERIOD: Duration = Duration::from_secs(3);
/// If pasta cannot start, it exits within this time.
const STARTUP_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum PastaState {
    /// pasta is starting, or is not wanted because egress is denied.
    Starting,
    Running,
    /// pasta could not start, or has exited, for this cause. The gateway keeps restarting it.
    Failed(String),
}

/// Keeps pasta running while egress is allowed.
pub async fn maintain(mut network: watch::Receiver<SiteNetwork>, state: watch::Sender<PastaState>) {
    while network.wait_for(|network| network.egress == Egress::Allow).await.is_ok() {
        let retrying = async {
            loop {
                let cause = run_pasta(&state).await.unwrap_or_else(|error| error.to_string());
                state.send_replace(PastaState::Failed(cause));
                tokio::time::sleep(RETRY_PERIOD).await;
            }
        };
        tokio::select! {
            () = retrying => {}
            _ = network.wait_for(|network| network.egress == Egress::Deny) => {}
        }
        state.send_replace(PastaState::Starting);
    }
}

/// Runs pasta until it exits, and returns its exit status and last line of output.
async fn run_pasta(state: &watch::Sender<PastaState>) -> Result<String> {
    // AppArmor's profile for pasta undoes `die_with_parent`. The end of a PID namespace kills it all the same, and the
    // shell stays as the first process there.
    let mut command = program::command(tools::UNSHARE.path()?);
    command.args(["--pid", "--kill-child", "--", "/bin/sh", "-c", r#""$@"; exit"#, "sh"]).arg(tools::PASTA.path()?);
    command.args(["--foreground", "--quiet", "--ipv4-only", "--runas", "0:0", "--config-net", "--ns-ifname", PASTA]);
    // Link-local, so that it overlaps no cluster's ranges and no guest may dial it.
    command.args(["--address", "169.254.213.2", "--netmask", "30", "--gateway", "169.254.213.1", "--no-dhcp"]);
    // pasta would take these two from the host's default route, and exit if there is none or its device has no MAC, as a
    // VPN's has not. The interface is only a template: pasta's sockets follow the host's routes as they change.
    command.args(["--interface", "lo", "--mac-addr", "52:54:00:6e:6c:02"]);
    // By default pasta opens the host's loopback to the namespace, and forwards every port both ways.
    command.args(["--no-map-gw", "--no-tcp", "-t", "none", "-u", "none", "-T", "none", "-U", "none"]);
    // pasta drops the right to look into this process, and closes all that it inherits except its standard streams.
    command.stdin(files::open(Path::new("/proc/self/ns/net"))?);
    command.args(["--netns", "/proc/self/fd/0", "--netns-only", "--no-netns-quit"]);
    program::die_with_parent(&mut command).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut pasta = tokio::process::Command::from(command).kill_on_drop(true).spawn().doing("start pasta")?;

    let mut last_line = String::new();
    let stderr = pasta.stderr.take();
    let reading = async {
        let Some(stderr) = stderr else { return };
        let mut lines = BufReader::new(stderr).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if !line.trim().is_empty() && !line.contains("syslog") {
                last_line = line;
            }
        }
    };
    let settling = async {
        tokio::time::sleep(STARTUP_TIME).await;
        state.send_replace(PastaState::Running);
        std::future::pending::<()>().await;
    };
    tokio::select! { () = reading => {}, () = settling => {} }
    Ok(format!("pasta ended ({}): {last_line}", pasta.wait().await.doing("wait for pasta")?))
}
