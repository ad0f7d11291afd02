//! Backups of the embedded etcd. One follows each change of nestkube's objects, so that a restore loses little.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use tokio::sync::Notify;

use crate::{
    api::{Timestamp, crd, units::Size},
    host::{self, Context, capacity, files, folders::Folders, program, store::HostApiPrograms},
};

const BACKUPS_KEPT: usize = 3;
const SHORTEST_PAUSE: Duration = Duration::from_secs(30);
/// A backup is taken at least this often, since changes to other kinds, such as a user's Secrets, are not watched.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// The pause after a backup is this many times its duration, so that a large database takes a small share of a CPU.
const PAUSE_FACTOR: u32 = 50;
const TIMEOUT: Duration = Duration::from_secs(600);
/// What a backup must leave free.
const HEADROOM: Size = Size::from_mib(64);

fn folder(folders: &Folders) -> PathBuf {
    folders.host_api().join("backups")
}

/// The current time, for a file's name.
pub(super) fn time_stamp() -> String {
    Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

/// The paths of the backups, newest first.
pub fn list(folders: &Folders) -> host::Result<Vec<PathBuf>> {
    let mut backups = files::entries(&folder(folders))?;
    // A copy that a user has given another name is not for nestkube to remove.
    backups.retain(|path| files::name(path).strip_suffix(".db").is_some_and(|time| time.parse::<Timestamp>().is_ok()));
    backups.reverse();
    Ok(backups)
}

/// Moves the backups to another folder, where those of a new, empty etcd do not replace them. Returns that folder.
pub(super) fn set_aside(folders: &Folders) -> host::Result<PathBuf> {
    let aside = folders.host_api().join(format!("backups-before-{}", time_stamp()));
    files::rename(&folder(folders), &aside).map(|()| aside)
}

/// Runs one of etcd's tools, which ends when the future is dropped. An error has only the line that names the cause.
pub(super) async fn run_tool(mut command: Command) -> host::Result<()> {
    let name = files::name(Path::new(command.get_program()));
    // The tools read ETCDCTL_ variables, and refuse one that repeats a flag.
    program::die_with_parent(command.env_clear());
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await;
    let output = output.doing(format_args!("run {name}"))?;
    if output.status.success() {
        return Ok(());
    }
    let printed = String::from_utf8_lossy(&output.stderr);
    let is_cause = |line: &&str| ["Error: ", "panic: ", "fatal error: "].iter().any(|start| line.starts_with(start));
    let cause = files::last_lines(printed.lines().find(is_cause).unwrap_or(&printed), 1);
    Err(host::Error::Program { command: name, status: output.status, output: cause })
}

/// Checks the structure of a backup, or of a database that is not in use.
pub(super) async fn verify(programs: &HostApiPrograms, database: &Path) -> host::Result<()> {
    let mut command = program::command(programs.file("etcdutl"));
    command.args(["snapshot", "status"]).arg(database);
    run_tool(command).await
}

pub(super) struct Backups {
    pub folders: Folders,
    pub programs: HostApiPrograms,
    /// etcd's URL.
    pub endpoint: String,
}

impl Backups {
    /// Takes a backup now and after each change, with a pause between two, for ever.
    pub async fn maintain(&self, client: Client) {
        let changed = Notify::new();
        let backing_up = async {
            loop {
                let began = Instant::now();
                let late = |_| Err(host::Error::Refused("etcd does not answer".into()));
                let pause = match tokio::time::timeout(TIMEOUT, self.take()).await.unwrap_or_else(late) {
                    Ok(()) => SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR),
                    Err(error) => {
                        tracing::warn!(%error, "cannot back up the host API");
                        changed.notify_one();
                        SHORTEST_PAUSE
                    }
                };
                tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
                let _ = tokio::time::timeout(LONGEST_PAUSE.saturating_sub(pause), changed.notified()).await;
            }
        };
        tokio::join!(backing_up, notify_of_changes(client, &changed));
    }

    async fn take(&self) -> host::Result<()> {
        let (folder, earlier) = (folder(&self.folders), list(&self.folders)?);
        let drafts = folder.join(".draft");
        files::remove(&drafts)?;
        let size = self.folders.etcd_database().metadata().doing("measure etcd's database")?.len();
        let needed = [Size::from_bytes(size), HEADROOM].into_iter().sum();
        if capacity::free_disk(&folder)? < needed {
            return Err(host::Error::Refused(format!("a backup needs {needed} of free disk")));
        }
        files::create_folder(&drafts)?;
        let (draft, name) = (drafts.join("snapshot"), format!("{}.db", time_stamp()));
        let mut save = program::command(self.programs.file("etcdctl"));
        save.args([
            "--endpoints",
            &self.endpoint,
            "--cacert=etcd-ca.crt",
            "--cert=etcd-client.pem",
            "--key=etcd-client.pem",
        ]);
        save.args(["--command-timeout=5m", "snapshot", "save"]).arg(&draft).current_dir(self.folders.host_api());
        run_tool(save).await?;
        // etcd copies its pages without checking them, and a damaged copy must not replace a good backup.
        verify(&self.programs, &draft).await?;
        files::rename(&draft, &folder.join(&name))?;
        // Backups with a time in the future are from before the clock was set back. They would always sort as newest.
        let (past, future): (Vec<_>, Vec<_>) = earlier.iter().partition(|backup| files::name(backup) <= name);
        past.into_iter().skip(BACKUPS_KEPT - 1).chain(future).try_for_each(|backup| files::remove(backup))
    }
}

/// Watches the metadata of all of nestkube's kinds, for ever.
async fn notify_of_changes(client: Client, changed: &Notify) {
    let watches = crd::all().into_iter().map(|crd| {
        let text = |pointer: &str| crd.pointer(pointer).and_then(serde_json::Value::as_str).unwrap_or_default();
        let kind = GroupVersionKind::gvk(text("/spec/group"), text("/spec/versions/0/name"), text("/spec/names/kind"));
        let resource = ApiResource::from_gvk_with_plural(&kind, text("/spec/names/plural"));
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &resource);
        watcher::watcher(api, watcher::Config::default().page_size(100)).default_backoff().boxed()
    });
    let mut events = stream::select_all(watches);
    while let Some(event) = events.next().await {
        if matches!(event, Ok(watcher::Event::Apply(_) | watcher::Event::Delete(_) | watcher::Event::InitDone)) {
            changed.notify_one();
        }
    }
}
