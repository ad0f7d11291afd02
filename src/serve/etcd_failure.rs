//! Why the embedded etcd does not start, in words for the user.

use std::{
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;

use super::backups;
use crate::host::{self, files, folders::Folders, store};

const CHECK_TIMEOUT: Duration = Duration::from_secs(60);
/// How the Go runtime begins its stack dumps.
const CRASHES: [&str; 3] = ["panic: ", "fatal error: ", "unexpected fault address"];

/// The file that holds the cause, from a failed start of etcd until a successful one.
fn marker(folders: &Folders) -> PathBuf {
    folders.host_api().join("etcd-failure")
}

fn fatal_message(line: &str) -> Option<String> {
    let Ok(entry) = serde_json::from_str::<Value>(line) else {
        return CRASHES.iter().any(|start| line.starts_with(start)).then(|| line.into());
    };
    let is_fatal = entry["level"] == "fatal" || entry["level"] == "panic";
    is_fatal.then(|| Vec::from_iter(["msg", "error"].iter().filter_map(|key| entry[key].as_str())).join(": "))
}

/// The first fatal message that etcd has logged after the byte `offset`, without the stack dump that follows it.
pub(super) fn cause_in(log: &Path, offset: u64) -> Option<String> {
    let mut file = files::open(log).ok()?;
    file.seek(SeekFrom::Start(offset)).ok()?;
    let mut lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| fatal_message(&String::from_utf8_lossy(&line))).map(|cause| files::last_lines(&cause, 3))
}

fn explain(folders: &Folders, cause: &str) -> String {
    let remedy = match backups::list(folders).unwrap_or_default().first() {
        Some(newest) => format!("`nestkube recover` goes back to the backup {}", files::name(newest)),
        None => "there is no backup, and `nestkube recover --empty` starts anew".into(),
    };
    format!(
        "the host API's etcd cannot start: {cause}\nIf its data in {} is damaged, {remedy}. That destroys no disk",
        folders.etcd().display()
    )
}

/// Stores the cause for other commands, and returns the explanation.
pub(super) fn record(folders: &Folders, cause: &str) -> String {
    if files::read(&marker(folders)).ok().flatten().as_deref() != Some(cause)
        && let Err(error) = files::write(&marker(folders), cause)
    {
        tracing::warn!(%error, "cannot record why etcd has failed");
    }
    explain(folders, cause)
}

pub(super) fn clear(folders: &Folders) -> host::Result<()> {
    files::remove(&marker(folders))
}

/// The explanation, if etcd's last start has failed.
pub fn recorded(folders: &Folders) -> host::Result<Option<String>> {
    let Some(cause) = files::read(&marker(folders))? else { return Ok(None) };
    Ok(super::is_embedded(folders)?.then(|| explain(folders, &cause)))
}

/// Checks the database of an etcd that does not run, and returns the explanation if it is damaged.
pub async fn check_database(folders: &Folders) -> host::Result<Option<String>> {
    let database = folders.etcd_database();
    let Some(programs) = store::host_api_programs(folders).current()?.filter(|_| database.exists()) else {
        return Ok(None);
    };
    // The check waits for the database's lock if a `serve` has started meanwhile.
    match tokio::time::timeout(CHECK_TIMEOUT, backups::verify(&programs, &database)).await {
        Ok(Err(host::Error::Program { output, .. })) => {
            Ok(Some(explain(folders, &format!("its database fails the check: {output}"))))
        }
        Ok(checked) => checked.map(|()| None),
        Err(_) => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_first_fatal_message_of_the_last_start() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("etcd.log");
        let earlier = "panic: of an earlier start\n";
        let (warning, dump) =
            (r#"{"level":"warn","msg":"slow"}"#, "panic: again\n\ngoroutine 1 [running]:\nmain.main()");
        for (fatal, cause) in [
            (
                r#"{"level":"panic","msg":"failed to open","error":"invalid database","stacktrace":"a"}"#,
                "failed to open: invalid database",
            ),
            ("panic: freepages: failed", "panic: freepages: failed"),
        ] {
            files::write(&log, format!("{earlier}{warning}\n{fatal}\n{dump}")).unwrap();
            assert_eq!(cause_in(&log, earlier.len() as u64).as_deref(), Some(cause));
        }
        assert_eq!(cause_in(&log, 9999), None);
    }
}
