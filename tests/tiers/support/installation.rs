//! One installation of nestkube, with folders of its own.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use nestkube::{
    api::{image::ImageChoice, version::KubernetesVersion},
    host::{
        files,
        folders::Folders,
        store::{self, NodeImage},
    },
};
use tempfile::TempDir;

use super::{Kubectl, Ran, alive, eventually, machine::require_namespace, process_in, processes, run, sh, when};

pub const NESTKUBE: &str = env!("CARGO_BIN_EXE_nestkube");
/// The agent needs it beside [`NESTKUBE`].
pub const GUEST_PROGRAM: &str = env!("CARGO_BIN_EXE_nestkube-probe");

/// The folders whose cache `make prepare` has filled. Tests only read it.
pub fn real_folders() -> Folders {
    let cache = std::env::var_os("NESTKUBE_CACHE_DIR").map(PathBuf::from);
    Folders::choose(Some(std::env::temp_dir().join("no-state")), cache).unwrap()
}

pub fn node_image() -> NodeImage {
    store::images(&real_folders())
        .newest(ImageChoice::standard(&KubernetesVersion::default()))
        .unwrap()
        .expect("run `make prepare`")
}

pub fn scratch() -> TempDir {
    require_namespace();
    tempfile::tempdir().unwrap()
}

pub struct Installation {
    pub root: TempDir,
    pub folders: Folders,
    /// The command line that runs nestkube: any wrappers, and then its path.
    pub program: Vec<OsString>,
    pub environment: Vec<(&'static str, OsString)>,
}

impl Installation {
    /// An installation that can run the embedded host API, but has no node image.
    pub fn without_images() -> Self {
        let root = scratch();
        // The path is longer than a socket's address, and has characters that mean something to QEMU and to shells.
        let state = root.path().join(format!("state, it's $here {}", "and long ".repeat(12)));
        let folders = Folders { state, cache: root.path().join("cache") };
        let installation = Self { root, folders, program: vec![NESTKUBE.into()], environment: Vec::new() };
        installation.share_cache("programs");
        installation
    }

    pub fn new() -> Self {
        let installation = Self::without_images();
        installation.share_cache("images");
        installation
    }

    pub fn share_cache(&self, subfolder: &str) {
        let real = real_folders().cache.join(subfolder);
        assert!(real.exists(), "{} is missing; run `make prepare`", real.display());
        files::create_folder(&self.folders.cache).unwrap();
        std::os::unix::fs::symlink(real, self.folders.cache.join(subfolder)).unwrap();
    }

    /// A command for any program, in which nestkube uses this installation's folders.
    pub fn with_environment(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("HOME", self.root.path()).envs(self.environment.iter().cloned());
        command.env("NESTKUBE_STATE_DIR", &self.folders.state).env("NESTKUBE_CACHE_DIR", &self.folders.cache);
        command
    }

    pub fn command(&self) -> Command {
        let mut command = self.with_environment(&self.program[0]);
        command.args(&self.program[1..]);
        command
    }

    /// Runs nestkube. `words` are its arguments, split at spaces.
    pub fn run(&self, words: &str) -> Ran {
        run(self.command().args(words.split(' ')), &[])
    }

    /// Likewise, with the host API of `host`.
    pub fn run_against(&self, host: &Kubectl, words: &str) -> Ran {
        run(self.command().args(words.split(' ')).arg("--kubeconfig").arg(&host.kubeconfig), &[])
    }

    /// Runs a shell script in a terminal, and types `input`. Its standard output is all that the terminal got.
    pub fn in_terminal(&self, script: &str, input: &[u8]) -> Ran {
        run(self.with_environment("script").env("TERM", "xterm").args(["-qec", script, "/dev/null"]), input)
    }

    /// Runs the step of the action that starts a cluster. Returns the variables that it gives to the job's later steps.
    pub fn start_ci_job(&self, inputs: &[(&str, &str)]) -> BTreeMap<String, String> {
        let (mut command, file) = (self.with_environment("scripts/ci-cluster"), self.root.path().join("job.env"));
        let path = format!("{}:{}", Path::new(NESTKUBE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("RUNNER_TEMP", self.root.path()).env("GITHUB_ENV", &file);
        run(command.env_remove("GITHUB_PATH").envs(inputs.iter().copied()).arg("start"), &[]).ok();
        let variables = fs::read_to_string(file).unwrap();
        variables
            .lines()
            .map(|line| line.split_once('=').unwrap())
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Runs a shell script on a node.
    pub fn exec(&self, cluster: &str, node: &str, script: &str) -> Ran {
        run(self.command().args(["exec", cluster, node, "--", "bash", "-ec", script]), &[])
    }

    /// Starts `nestkube` in the background, as a child of process 1.
    pub fn spawn(&self, log: &str, words: &[&str]) {
        let log = files::append(&self.root.path().join(log)).unwrap();
        let mut detached = self.with_environment("/usr/bin/setsid");
        detached.arg("--fork").args(&self.program).args(words);
        assert!(detached.stdout(log.try_clone().unwrap()).stderr(log).status().unwrap().success());
    }

    fn announcement(&self) -> serde_json::Value {
        files::read_json(&self.folders.serve().join("ready.json")).unwrap().unwrap_or_default()
    }

    /// Starts `serve`, and returns a kubectl for its host API.
    pub fn serve(&self, flags: &[&str]) -> Kubectl {
        self.spawn("serve.log", &[&["serve"], flags].concat());
        eventually("serve to be ready", 180, || {
            let is_ready = process_in(&self.folders.serve()).is_some_and(|pid| self.announcement()["pid"] == pid);
            when(files::tail(&self.root.path().join("serve.log"), 20), |_| is_ready)
        });
        self.kubectl(self.folders.host_kubeconfig())
    }

    pub fn kill_serve(&self) {
        kill(process_in(&self.folders.serve()).expect("serve is not running"));
    }

    /// Ends `serve`, the gateways and the VMs at once, so that none can act on another's end.
    pub fn cut_power(&self) {
        let serve = process_in(&self.folders.serve()).expect("serve is not running");
        sh(&format!("kill -STOP {serve}")).ok();
        let all = [self.host_processes(), vec![serve]].concat();
        sh(&format!("kill -STOP {}", Vec::from_iter(all.iter().map(u32::to_string)).join(" "))).ok();
        all.into_iter().for_each(kill);
        let is_ours = |it: &String| ["qemu", "pasta", "kube-apiserver", "etcd"].iter().any(|name| it.contains(name));
        eventually("every process to be gone", 60, || when(processes(), |all| !all.values().any(is_ours)));
    }

    /// Asks `serve` to end, and returns once it has, and its host API with it.
    pub fn stop_serve(&self) {
        let pid = process_in(&self.folders.serve()).expect("serve is not running");
        sh(&format!("kill -TERM {pid}")).ok();
        eventually("serve to end", 60, || when(alive(pid), |alive| !alive));
    }

    pub fn kubectl(&self, kubeconfig: PathBuf) -> Kubectl {
        let programs = store::host_api_programs(&real_folders()).available().unwrap();
        Kubectl { program: programs[0].file("kubectl"), kubeconfig, namespace: "default".into() }
    }

    /// A kubectl for the inside of a cluster.
    pub fn nested(&self, cluster: &str) -> Kubectl {
        let path = self.root.path().join(format!("{cluster}.kubeconfig"));
        fs::write(&path, self.run(&format!("kubeconfig {cluster}")).ok()).unwrap();
        self.kubectl(path)
    }

    pub fn metrics_address(&self) -> String {
        self.announcement()["metricsAddress"].as_str().unwrap().into()
    }

    pub fn http(&self, path: &str) -> String {
        sh(&format!("busybox wget -qO- http://{}{path}", self.metrics_address())).ok()
    }

    /// The folders of the gateways, and then of the VMs.
    pub fn host_folders(&self) -> Vec<PathBuf> {
        [self.folders.sites(), self.folders.vms()].iter().flat_map(|parent| files::entries(parent).unwrap()).collect()
    }

    pub fn folder_of(&self, host: &Kubectl, vm: &str) -> PathBuf {
        self.folders.vms().join(host.get(&format!("nodevm/{vm}"))["metadata"]["uid"].as_str().unwrap())
    }

    /// The ids of the gateways, and then of the QEMUs.
    pub fn host_processes(&self) -> Vec<u32> {
        self.host_folders().iter().filter_map(|folder| process_in(folder)).collect()
    }

    #[track_caller]
    pub fn assert_holds_no_cluster(&self) {
        assert_eq!(self.host_folders(), Vec::<PathBuf>::new());
        assert_eq!(files::entries(&self.folders.snapshots()).unwrap(), Vec::<PathBuf>::new());
        assert_eq!(files::entries(&self.folders.state.join("store/images")).unwrap(), Vec::<PathBuf>::new());
    }
}

pub fn kill(pid: u32) {
    sh(&format!("kill -KILL {pid}"));
    eventually("a killed process to end", 60, || when(alive(pid), |alive| !alive));
}

fn show_end(log: &Path) {
    if log.exists() {
        eprintln!("--- {}\n{}", files::name(log), files::tail(log, 40));
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            [self.root.path().join("serve.log"), self.folders.serve().join("serve.log")]
                .iter()
                .for_each(|log| show_end(log));
            for folder in self.host_folders() {
                ["process.log", "console.log"].iter().for_each(|log| show_end(&folder.join(log)));
            }
            super::hold_if_asked(&self.folders.state);
        }
        [self.folders.serve(), self.folders.agent()].iter().filter_map(|folder| process_in(folder)).for_each(kill);
        self.host_processes().into_iter().for_each(kill);

        // This ends the QEMUs of any KVM trial or save that was under way.
        let saves = self.host_folders().into_iter().flat_map(|vm| files::entries(&vm.join("saving"))).flatten();
        let folders = saves.chain([self.folders.agent().join("trial")]).filter(|path| path.is_dir());
        folders.filter_map(|folder| process_in(&folder)).for_each(kill);
        // The host API's programs end with `serve`, but not at once, and the next test may need their ports.
        let store = self.folders.state.join("store").display().to_string();
        processes().into_iter().filter(|(_, command)| command.starts_with(&store)).for_each(|(pid, _)| kill(pid));
    }
}
