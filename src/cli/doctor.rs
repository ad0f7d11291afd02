//! `nestkube doctor`. Where it can, it checks by doing: it boots a kernel, and makes a network.

use std::{collections::BTreeSet, net::TcpListener, os::unix::process::CommandExt, path::Path};

use super::{Result, Target, fail, terminal};
use crate::{
    agent::orphans,
    api::{
        addressing::DEFAULT_RANGES,
        cluster::Egress,
        machine::{Accelerator, Machine},
        overhead,
        site::SiteNetwork,
        units::Size,
        version::KubernetesVersion,
    },
    gateway::{Gateway, Listeners},
    host::{
        self, Context, capacity, confine, folders::Folders, kvm_access, launcher::Launcher, process, rights, store,
        tools,
    },
    image::release,
    serve::{self, background, backups, etcd_failure, restore},
    vm::{accelerator, guest_program::GuestProgram},
};

#[derive(Default)]
struct Findings {
    rows: Vec<Vec<String>>,
    problems: usize,
}

impl Findings {
    fn add(&mut self, level: &str, subject: &str, text: impl ToString) {
        self.rows.push(vec![level.into(), subject.into(), text.to_string()]);
    }

    /// Records a check without which no cluster can run.
    fn require(&mut self, subject: &str, outcome: Result<impl ToString, impl ToString>) {
        self.problems += usize::from(outcome.is_err());
        self.record("PROBLEM", subject, outcome);
    }

    /// Records a check whose failure is only a warning.
    fn recommend(&mut self, subject: &str, outcome: Result<impl ToString, impl ToString>) {
        self.record("warning", subject, outcome);
    }

    fn record(&mut self, level: &str, subject: &str, outcome: Result<impl ToString, impl ToString>) {
        match outcome {
            Ok(text) => self.add("ok", subject, text),
            Err(text) => self.add(level, subject, text),
        }
    }
}

fn check(has_passed: bool, good: impl Into<String>, bad: impl Into<String>) -> Result<String, String> {
    if has_passed { Ok(good.into()) } else { Err(bad.into()) }
}

/// If the user has joined the group of /dev/kvm since logging in, replaces this process by one that has the group, as
/// the `serve` that `up` starts will.
fn restart_with_kvm_group() -> host::Result<()> {
    let Some(wrapper) = kvm_access::wrapper() else { return Ok(()) };
    let program = std::env::current_exe().doing("find this program")?;
    let words = [program.into_os_string()].into_iter().chain(std::env::args_os().skip(1));
    Err(wrapper.command(words).exec()).doing("run sg")
}

pub async fn run(target: &Target) -> Result {
    restart_with_kvm_group()?;
    let (folders, mut findings) = (&target.folders, Findings::default());
    let arch = std::env::consts::ARCH;
    findings
        .require("architecture", check(arch == "x86_64", arch, format!("{arch} is not supported; hosts are x86-64")));
    for tool in tools::TO_RUN {
        findings.require(
            tool.name,
            tool.problem().map_or_else(|| Ok(tool.path().unwrap_or_default().display().to_string()), Err),
        );
    }
    findings.require("guest program", GuestProgram::installed().map(|_| "nestkube-probe is of this release"));
    let mut to_build = tools::problems(&tools::to_build());
    to_build.extend(rights::to_build_images());
    findings.recommend("image build", check(to_build.is_empty(), "has its tools", to_build.join("; ")));
    findings.recommend("image push and pull", tools::SKOPEO.path().map(|path| path.display().to_string()));
    findings.recommend("mounts", tools::virtiofsd(true).map(|path| path.display().to_string()));
    check_folders(target, &mut findings)?;

    let memory = capacity::memory_for_vms();
    let [on_kvm, emulated] = [Accelerator::Kvm, Accelerator::Emulated]
        .map(|accelerator| memory.mib() / overhead::host_memory(&Machine::resolve(&None), accelerator).mib());
    let room = format!("{memory} for VMs, which is {on_kvm} default nodes on KVM, or {emulated} emulated");
    findings.require("memory", check(on_kvm > 0, &room, format!("{room}; a control plane needs more")));

    let scratch = tempfile::tempdir().doing("make a scratch folder")?;
    let launcher = Launcher::myself();
    let advice = rights::to_make_networks(
        Path::new("/"),
        rustix::process::geteuid().is_root(),
        &std::env::current_exe().unwrap_or_default(),
    );
    let network = try_network(&launcher, scratch.path()).await;
    findings.require(
        "network",
        network.map(|()| "a gateway made a bridge and a tap").map_err(|error| format!("{error}\n{advice}")),
    );
    findings.recommend("egress", super::egress::check(&launcher, &scratch.path().join("egress")).await);
    let unconfined =
        "the kernel has no Landlock, so QEMU can open all that its user can; add landlock to the lsm= boot option";
    findings.recommend("confinement", check(confine::has_landlock(), "QEMU can open only its own files", unconfined));

    if Path::new(confine::KVM_DEVICE).exists() {
        findings.recommend("KVM access", kvm_access::problem().map_or(Ok("this user may open the device"), Err));
    }

    let images = store::images(folders).available().unwrap_or_else(|error| {
        findings.require("node image", Err::<&str, _>(error));
        Vec::new()
    });
    for image in &images {
        let choice = image.manifest.contents.choice();
        let version = format!("{}{}", choice.version, choice.name.map(|name| format!(" {name}")).unwrap_or_default());
        let advice = |error: host::Error| format!("{error}; run `{}`", choice.build_command());
        findings.require(
            "node image",
            image.verify().map(|()| format!("{version} ({})", image.manifest.id)).map_err(advice),
        );
    }
    match images.first() {
        None => {
            let verb = if release::node_image(&KubernetesVersion::default())?.is_some() { "pull" } else { "build" };
            let advice = format!("there is none, so KVM cannot be tried; run `nestkube image {verb}`");
            findings.add("warning", "node image", advice)
        }
        Some(image) => {
            let trial = accelerator::try_out(Accelerator::Kvm, &launcher, image, &scratch.path().join("trial")).await;
            if trial.is_err() && on_kvm > 0 && emulated == 0 {
                findings.require("memory", Err::<&str, _>("there is too little for an emulated node"));
            }
            findings.recommend(
                "KVM",
                trial
                    .map(|()| "booted a kernel")
                    .map_err(|cause| format!("{cause}. Clusters will be emulated, which is slow")),
            );
        }
    }
    if let Err(error) = check_serve(target, &mut findings).await {
        findings.require("serve", Err::<&str, _>(error));
    }

    terminal::result(terminal::table(&findings.rows))?;
    if findings.problems > 0 { fail("this host cannot run clusters until each PROBLEM above is fixed") } else { Ok(()) }
}

async fn try_network(launcher: &Launcher, folder: &Path) -> host::Result<()> {
    let gateway = Gateway { folder: folder.into() };
    let listen = || TcpListener::bind("127.0.0.1:0").doing("listen on loopback");
    let network = SiteNetwork { egress: Egress::Deny, ..SiteNetwork::open(DEFAULT_RANGES) };
    let tried = async {
        gateway.start(launcher, Some(Listeners { api: listen()?, access: listen()? })).await?;
        gateway.configure(&network).await?;
        gateway.open_tap(None).await.map(drop)
    };
    let tried = tried.await;
    process::stop_in(folder).await?;
    tried
}

fn check_folders(target: &Target, findings: &mut Findings) -> Result {
    let folders = &target.folders;
    let mut state = folders.open_state();
    // With a host API of the user's own, no program runs from the state folder.
    if target.named()?.is_none() {
        state = state.and_then(|()| folders.state_folder().require_executable());
    }
    let is_usable = state.is_ok();
    findings.require("state folder", state.map(|()| folders.state.display()));
    if is_usable {
        let free = capacity::free_disk(&folders.state)?;
        let too_little = format!("only {free} free; make room, or move --state-dir");
        findings.recommend("disk", check(free >= Size::from_gib(5), format!("{free} free"), too_little));
    }
    // A cache that already has all that is needed is only read.
    let cache = folders.cache_folder();
    let usable = cache.require_writable().and_then(|()| cache.require_executable());
    let consequence = |error| format!("no node image can be built: {error}");
    findings.recommend("cache folder", usable.map(|()| folders.cache.display()).map_err(consequence));
    Ok(())
}

async fn check_host_api(folders: &Folders, findings: &mut Findings) -> Result {
    let mut failure = etcd_failure::recorded(folders)?;
    if failure.is_none() && !background::is_running(folders)? {
        failure = etcd_failure::check_database(folders).await?;
    }
    let backup = match backups::list(folders)?.first() {
        Some(newest) => format!("its newest backup is {}", newest.display()),
        None => "it has no backup yet".into(),
    };
    findings.require("host API", failure.map_or(Ok(backup), Err));
    for kept in restore::kept_folders(folders)? {
        let kept = terminal::shell_word(&kept.to_string_lossy());
        findings.add("warning", "restore", format!("disks from before a restore are kept; to free them: rm -r {kept}"));
    }
    Ok(())
}

async fn check_serve(target: &Target, findings: &mut Findings) -> Result {
    match background::ready(&target.folders)? {
        Some(serve) => findings.add(
            "ok",
            "serve",
            format!("process {}, with metrics at http://{}/metrics", serve.pid, serve.metrics_address),
        ),
        None => findings.add("ok", "serve", "not running; `nestkube up` starts it"),
    }
    for warning in background::warnings(&target.folders)? {
        findings.add("warning", "serve", warning);
    }
    if serve::is_embedded(&target.folders)? {
        check_host_api(&target.folders, findings).await?;
    }
    if !target.is_local()? && target.named()?.is_none() {
        return Ok(());
    }
    let Ok(host) = target.connect().await else { return Ok(()) };
    for orphan in orphans::find(&host.client, &target.folders, &BTreeSet::new()).await? {
        let (owner, folder) = (orphan.owner, terminal::shell_word(&orphan.folder.to_string_lossy()));
        if let Some(cause) = orphan.given_up {
            let (namespace, name) = (owner.namespace, owner.name);
            let text = format!(
                "{namespace}/{name} was given up, since {cause}. Its disks stay in {folder} until its cluster goes"
            );
            findings.add("warning", "kept disk", text);
            continue;
        }
        let text = format!(
            "{}/{} is not in the host API. Its files are kept; to destroy them: rm -r {folder}",
            owner.namespace, owner.name
        );
        findings.add("warning", "orphan", text);
    }
    Ok(())
}
