//! Tasks: work that runs inside a guest once for each id, and keeps its log and result there.

use std::time::Duration;

use super::{Error, Result, command::PlainName, guest_agent::GuestAgent};
use crate::{
    api::node_vm::{TaskState, TaskStatus},
    host::files,
};

const RUNNER: &str = include_str!("task.sh");
pub const POLL: Duration = Duration::from_millis(250);
/// How often [`progress`] looks for a new step before it returns.
const POLLS: u32 = 40;

/// Starts the task, unless the guest has begun it before. `script` may call `step NAME` to say how far it is.
pub async fn start(guest: &GuestAgent, id: &PlainName, timeout: Duration, script: &str, files: &[u8]) -> Result<()> {
    let command = ["bash", "-c", RUNNER, "task", &id.to_string(), &timeout.as_secs().to_string(), script];
    let output = guest.run(&command, files).await?;
    if output.status == 0 {
        return Ok(());
    }
    let cause = files::last_lines(&String::from_utf8_lossy(&output.stderr), 5);
    Err(Error::Refused { peer: "the guest", command: format!("task {id}"), cause })
}

async fn result(guest: &GuestAgent, id: &PlainName) -> Result<Option<TaskStatus>> {
    let Some(file) = guest.open(&format!("/var/lib/nestkube/tasks/{id}/result")).await? else { return Ok(None) };
    let result = file.read().await;
    file.close().await?;
    Ok(Some(parse_result(id, &result?)))
}

/// How far the task is, or `None` if it has not begun since the guest booted.
///
/// While it is still at the step `known`, this waits some seconds for that to change.
pub async fn progress(guest: &GuestAgent, id: &PlainName, known: Option<&str>) -> Result<Option<TaskStatus>> {
    let Some(file) = guest.open(&format!("/run/nestkube/tasks/{id}/steps")).await? else {
        return result(guest, id).await;
    };
    let mut steps = file.read().await?;
    let has_ended = |steps: &str| steps.ends_with("\n\n");
    for _ in 0..POLLS {
        if has_ended(&steps) || known != Some(&step_name(&steps)) {
            break;
        }
        tokio::time::sleep(POLL).await;
        steps += &file.read().await?;
    }
    file.close().await?;
    if has_ended(&steps) {
        return result(guest, id).await;
    }
    let step = step_name(&steps);
    Ok(Some(TaskStatus {
        id: id.to_string().into(),
        state: TaskState::Running,
        step,
        last_lines: None,
        milliseconds: None,
    }))
}

fn step_name(text: &str) -> String {
    files::last_lines(text, 1).chars().take(60).collect()
}

fn parse_result(id: &PlainName, result: &str) -> TaskStatus {
    let mut parts = result.splitn(4, '\n');
    let [status, milliseconds, step, log] = [(); 4].map(|()| parts.next().unwrap_or_default());
    let succeeded = status == "0";
    TaskStatus {
        id: id.to_string().into(),
        state: if succeeded { TaskState::Succeeded } else { TaskState::Failed },
        step: step_name(step),
        last_lines: (!succeeded).then(|| files::last_lines(log, 12)),
        milliseconds: milliseconds.parse().ok(),
    }
}
