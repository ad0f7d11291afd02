//! Finding other programs, and running them to completion.

use std::{
    ffi::OsStr,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use super::{Context, Error, Result, files};

const WATCH_PERIOD: Duration = Duration::from_millis(200);

/// The user's `PATH`, followed by the folders of `ip`, `nft`, `mkfs.ext4` and `virtiofsd`, which it often lacks.
pub fn search_path() -> String {
    let own = std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into());
    format!("{own}:/usr/local/sbin:/usr/sbin:/sbin:/usr/libexec")
}

/// The first executable file of this name in the [`search_path`].
pub fn find(name: &str) -> Option<PathBuf> {
    which::which_in(name, Some(search_path()), ".").ok()
}

/// A command that uses the [`search_path`], prints in English, and has no input.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", search_path()).env("LC_ALL", "C").stdin(Stdio::null());
    command
}

/// Runs `command` with `input`, and returns what it printed. An error has the command and its last lines.
pub fn run(command: &mut Command, input: &str) -> Result<String> {
    run_watched(command, input, None)
}

/// Like [`run`], and calls `watch` with the process's id several times a second while it runs.
pub fn run_watched(command: &mut Command, input: &str, watch: Option<&(dyn Fn(u32) + Sync)>) -> Result<String> {
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    let text = words.join(" ");
    let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn())
        .doing(format_args!("run `{text}`"))?;
    let (stdin, id) = (child.stdin.take(), child.id());
    let output = std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        if let Some(watch) = watch {
            scope.spawn(move || {
                while ended.recv_timeout(WATCH_PERIOD) == Err(RecvTimeoutError::Timeout) {
                    watch(id);
                }
            });
        }
        // A write error is ignored: it means that the program has exited, and its status says why.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        child.wait_with_output()
    });
    let output = output.doing(format_args!("run `{text}`"))?;
    if !output.status.success() {
        let printed = files::last_lines(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), 15);
        return Err(Error::Program { command: text, status: output.status, output: printed });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs blocking work without holding up the async runtime.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Has the kernel kill the child when the thread that starts it ends, even if that is by SIGKILL.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    use std::os::unix::process::CommandExt;
    let tie = || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?);
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(tie) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_found_by_its_name() {
        assert!(find("sh").unwrap().ends_with("bin/sh"));
        assert_eq!(find("a-program-that-no-host-has"), None);
    }

    #[test]
    fn a_failure_keeps_the_command_and_its_output() {
        let error = run(command("sh").args(["-c", "cat >&2; exit 3"]), "the cause").unwrap_err().to_string();
        assert_eq!(error, "`sh -c cat >&2; exit 3` failed (exit status: 3): the cause");
    }
}
