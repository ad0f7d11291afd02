//! The stock Debian of scripts/build-kvm-host, as its ordinary user sees it over ssh. Its disk is kept between runs.

use std::{
    path::Path,
    process::{Command, Stdio},
    sync::LazyLock,
};

use nestkube::host::{bundle, files, store};
use tempfile::TempDir;

use super::{
    TIMEOUT,
    host_vm::{Boot, HostVm},
    prepared,
};
use crate::support::{Ran, eventually, hold_if_asked, node_image, real_folders, run, scratch, stage};

pub const STATE: &str = "~/.local/state/nestkube";
pub const CACHE: &str = "~/.cache/nestkube";

/// A boot takes minutes, so the tests share one. It ends with their namespaces.
static VM: LazyLock<HostVm> = LazyLock::new(|| {
    let folder = prepared("host");
    let [kernel, initrd, base_disk] = ["vmlinuz", "initrd", "base.qcow2"].map(|name| folder.join(name));
    HostVm::start(&folder, Boot { kernel: &kernel, initrd: &initrd, kernel_arguments: "", base_disk: &base_disk })
});

/// One test's use of the host. When it is dropped, all of the user's processes end.
pub struct Debian {
    vm: &'static HostVm,
    /// Has the socket of the one ssh connection, which is the user's login.
    login: TempDir,
}

impl Debian {
    /// The host has no state folder, and otherwise what earlier tests have left.
    pub fn as_it_is() -> Self {
        let host = Self { vm: &VM, login: scratch() };
        // /usr/local comes before the package's programs on the PATH.
        let clear = format!("rm -rf {STATE}; sudo rm -f /usr/local/bin/nestkube*; echo in");
        eventually("ssh", TIMEOUT, || host.sh(&clear).shows("in"));
        host
    }

    /// The host has the current package installed, the user in the group kvm, and no state folder.
    pub fn start() -> Self {
        let host = Self::as_it_is();
        host.install_package();
        host.fill_cache();
        host.sh("sudo usermod --append --groups kvm tester; sudo loginctl disable-linger tester").ok();
        // The last test has killed the user's service manager, and logind starts none for a quick new login.
        host.sh("sudo systemctl restart user@$(id -u).service").ok();
        host.log_out();
        host
    }

    fn ssh(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "none", "-i", "key", "-S"]).arg(self.login.path().join("socket")).current_dir(&self.vm.folder);
        let options = [
            "ControlMaster=auto",
            "ControlPersist=yes",
            "BatchMode=yes",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "LogLevel=ERROR",
            "ConnectTimeout=120",
        ];
        ssh.args(options.iter().flat_map(|option| ["-o", option])).arg("tester@192.0.2.2");
        ssh
    }

    fn command(&self, script: &str) -> Command {
        let script = format!("set -o pipefail; PATH=$PATH:{STATE}/bin; {script}");
        let mut ssh = self.ssh();
        // By the host's clock.
        ssh.arg(format!("timeout 900 bash -ec '{}'", script.replace('\'', r"'\''")));
        ssh
    }

    /// Runs a script as the user, who logs in first if need be. nestkube's kubectl is on the PATH.
    pub fn sh(&self, script: &str) -> Ran {
        self.sh_with_input(script, "")
    }

    pub fn sh_with_input(&self, script: &str, input: &str) -> Ran {
        run(&mut self.command(script), input.as_bytes())
    }

    /// Runs a command, and prints each line of its progress and its whole time, in seconds of the host's clock.
    #[track_caller]
    pub fn timed(&self, command: &str, input: &str) {
        let stamp = r#"while read -r line; do echo "$EPOCHREALTIME $line"; done"#;
        let script = format!("{{ echo began; {command} 2>&1 >/dev/null; echo ended; }} | {stamp}");
        let printed = self.sh_with_input(&script, input).ok();
        let lines = printed.lines().filter_map(|line| line.split_once(' '));
        let lines = Vec::from_iter(lines.map(|(time, line)| (time.parse::<f64>().unwrap(), line)));
        let (began, ended) = (lines[0].0, lines[lines.len() - 1].0);
        lines[1..].iter().for_each(|(time, line)| eprintln!("{:8.2} {line}", time - began));
        stage(&format!("`{command}` took {:.1} s of the host's clock", ended - began));
    }

    /// Runs a script, and gives its output to `reader`.
    pub fn pipe_to(&self, script: &str, reader: &mut Command) {
        let mut writer = self.command(script).stdout(Stdio::piped()).spawn().unwrap();
        assert!(reader.stdin(writer.stdout.take().unwrap()).status().unwrap().success());
        assert!(writer.wait().unwrap().success());
    }

    pub fn console(&self) -> String {
        files::tail(&self.vm.folder.join("console.log"), 20)
    }

    pub fn log_out(&self) {
        run(self.ssh().args(["-O", "exit"]), &[]).ok();
    }

    /// Copies the entry `name` of the folder `from` into the host's folder `to`, unless that has this `version` of it.
    pub fn send(&self, from: &Path, name: &str, to: &str, version: &str) {
        let stamp = format!("~/.sent/{}", nestkube::api::ids::fingerprint(format!("{to}/{name}"), 16));
        if self.sh(&format!("cat {stamp}")).stdout.trim() == version {
            return;
        }
        stage(&format!("sending {name}"));
        let mut tar = Command::new("tar");
        let mut tar = tar.args(["--create", "--directory"]).arg(from).arg(name).stdout(Stdio::piped()).spawn().unwrap();
        let script = format!(
            "mkdir -p ~/.sent {to}; rm -rf {stamp} {to}/{name}; tar --extract --directory {to}; sync; echo {version} >{stamp}"
        );
        assert!(self.command(&script).stdin(tar.stdout.take().unwrap()).status().unwrap().success());
        assert!(tar.wait().unwrap().success());
    }

    pub fn send_file(&self, file: &Path, to: &str) {
        self.send(file.parent().unwrap(), &files::name(file), to, &bundle::hash_file(file).unwrap());
    }

    fn install_package(&self) {
        let package = format!("nestkube_{}_amd64.deb", env!("CARGO_PKG_VERSION"));
        self.send_file(&prepared("dist").join(&package), "~/packages");
        stage("installing the package");
        self.sh(&format!(
            "cd ~/packages; ! sha256sum --check --status installed || exit 0
             sudo dpkg --configure --pending; sudo apt-get -qq update
             sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --reinstall --no-install-recommends ./{package}
             sha256sum {package} >installed"
        ))
        .ok();
    }

    /// In place of `nestkube image build`, which needs the internet.
    fn fill_cache(&self) {
        self.cache("images", &node_image().folder);
        self.cache_host_api_programs();
    }

    /// In place of their download from conda-forge and Debian.
    pub fn cache_host_api_programs(&self) {
        self.cache("programs", &store::host_api_programs(&real_folders()).available().unwrap()[0].folder);
    }

    fn cache(&self, subfolder: &str, bundle: &Path) {
        let id = files::name(bundle);
        self.send(bundle.parent().unwrap(), &id, &format!("{CACHE}/{subfolder}"), "whole");
        self.sh(&format!("find {CACHE}/{subfolder} -mindepth 1 -maxdepth 1 ! -name {id} -exec rm -r {{}} +")).ok();
    }

    /// Gives the user the state folder that `make` leaves. It is kept as `name`, and made again only for another node
    /// image, in CI, or with NESTKUBE_TEST_FRESH=1.
    pub fn use_state(&self, name: &str, make: impl FnOnce()) {
        let kept = format!("~/kept/{name}/{}", node_image().manifest.id);
        let is_fresh = std::env::var_os("CI").is_some() || std::env::var("NESTKUBE_TEST_FRESH").as_deref() == Ok("1");
        if is_fresh || !self.sh(&format!("test -d {kept}")).succeeded() {
            make();
            self.sh(&format!("rm -rf ~/kept/{name}; mkdir -p ~/kept/{name}; sync; mv {STATE} {kept}; sync")).ok();
        }
        // Only the host API writes to its files in place.
        self.sh(&format!("cp -a --link {kept} {STATE}; rm -r {STATE}/host-api; cp -a {kept}/host-api {STATE}")).ok();
    }
}

impl Drop for Debian {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.sh(&format!("tail -n 30 {STATE}/serve/serve.log {STATE}/*/*/{{process,console}}.log"));
            eprintln!("{}\n--- the host's console\n{}", logs.stdout, self.console());
            hold_if_asked(&self.vm.folder);
        }
        // This ends the connection too. The VM is not shut down, so what is to be kept must be on its disk.
        self.sh("sync; sudo pkill -KILL --uid tester");
    }
}
