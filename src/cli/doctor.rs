//! `nestkube doctor`. Where it can, it checks by doing: it boots a kernel, and makes a network.

use std::{collections::BTreeSet, net::TcpListener, path::Path};

use super::{Result, Target, fail, terminal};
use crate::{
    agent::orphans,
    api::{
        addressing::DEFAULT_RANGES,
        cluster::Egress,
        machine::{Accelerator, Machine},
        site::SiteNetwork,
        units::Size,
    },
    gateway::{Gateway, Listeners},
    host::{self, Context, capacity, confine, launcher::Launcher, process, rights, store, tools},
    serve::background,
    vm::accelerator,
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

    /// Something without which no cluster can run.
    fn need(&mut self, subject: &str, outcome: Result<impl ToString, impl ToString>) {
        self.problems += usize::from(outcome.is_err());
        self.record("PROBLEM", subject, outcome);
    }

    fn want(&mut self, subject: &str, outcome: Result<impl ToString, impl ToString>) {
        self.record("warning", subject, outcome);
    }

    fn record(&mut self, level: &str, subject: &str, outcome: Result<impl ToString, impl ToString>) {
        match outcome {
            Ok(text) => self.add("ok", subject, text),
            Err(text) => self.add(level, subject, text),
        }
    }
}

fn check(well: bool, good: impl Into<String>, bad: impl Into<String>) -> Result<String, String> {
    if well { Ok(good.into()) } else { Err(bad.into()) }
}

pub async fn run(target: &Target) -> Result {
    let (folders, mut findings) = (&target.folders, Findings::default());
    let arch = std::env::consts::ARCH;
    findings.need("architecture", check(arch == "x86_64", arch, format!("{arch} is not supported; hosts are x86-64")));
    for tool in tools::TO_RUN {
        findings.need(
            tool.name,
            tool.problem().map_or_else(|| Ok(tool.path().unwrap_or_default().display().to_string()), Err),
        );
    }
    let mut to_build = tools::problems(&tools::to_build());
    to_build.extend(rights::to_build_images());
    findings.want("image build", check(to_build.is_empty(), "has its tools", to_build.join("; ")));
    findings.want("image push and pull", tools::SKOPEO.path().map(|path| path.display().to_string()));
    findings.want("mounts", tools::VIRTIOFSD.path().map(|path| path.display().to_string()));
    findings.need("state folder", folders.open_state().map(|()| folders.state.display()));

    let (memory, node) = (capacity::memory_for_vms(), Machine::resolve(&None).memory);
    let room = format!("{memory} for VMs, which is {} nodes of {node}", memory.mib() / node.mib());
    findings.need("memory", check(memory >= node, &room, format!("{room}; a control plane needs more")));
    let free = capacity::free_disk(&folders.state)?;
    findings.want(
        "disk",
        check(
            free >= Size::from_gib(5),
            format!("{free} free"),
            format!("only {free} free; make room, or move --state-dir"),
        ),
    );

    let scratch = tempfile::tempdir().doing("make a scratch folder")?;
    let launcher = Launcher::myself();
    let advice = rights::to_make_networks(
        Path::new("/"),
        rustix::process::geteuid().is_root(),
        &std::env::current_exe().unwrap_or_default(),
    );
    let network = try_network(&launcher, scratch.path()).await;
    findings.need(
        "network",
        network.map(|()| "a gateway made a bridge and a tap").map_err(|error| format!("{error}\n{advice}")),
    );
    findings.want("egress", super::egress::try_out(&launcher, &scratch.path().join("egress")).await);
    let unconfined =
        "the kernel has no Landlock, so QEMU can open all that its user can; add landlock to the lsm= boot option";
    findings.want("confinement", check(confine::has_landlock(), "QEMU can open only its own files", unconfined));

    let images = store::images(folders).available()?;
    for image in &images {
        let choice = image.manifest.contents.choice();
        let version = format!("{}{}", choice.version, choice.name.map(|name| format!(" {name}")).unwrap_or_default());
        let advice = |error: host::Error| format!("{error}; run `{}`", choice.build_command());
        findings
            .need("node image", image.verify().map(|()| format!("{version} ({})", image.manifest.id)).map_err(advice));
    }
    match images.first() {
        None => {
            findings.add("warning", "node image", "there is none, so KVM cannot be tried; run `nestkube image build`")
        }
        Some(image) => {
            let trial = accelerator::try_out(Accelerator::Kvm, &launcher, image, &scratch.path().join("trial")).await;
            findings.want(
                "KVM",
                trial
                    .map(|()| "booted a kernel")
                    .map_err(|cause| format!("{cause}. Clusters will be emulated, which is slow")),
            );
        }
    }
    check_serve(target, &mut findings).await?;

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

async fn check_serve(target: &Target, findings: &mut Findings) -> Result {
    match background::ready(&target.folders)? {
        Some(serve) => findings.add(
            "ok",
            "serve",
            format!("process {}, with metrics at http://{}/metrics", serve.pid, serve.metrics_address),
        ),
        None => findings.add("ok", "serve", "not running; `nestkube up` starts it"),
    }
    if !target.is_local()? && target.named()?.is_none() {
        return Ok(());
    }
    let Ok(host) = target.connect().await else { return Ok(()) };
    for orphan in orphans::find(&host.client, &target.folders, &BTreeSet::new()).await? {
        let (owner, folder) = (orphan.owner, terminal::shell_word(&orphan.folder.to_string_lossy()));
        let text = format!(
            "{}/{} is not in the host API. Its files are kept; to destroy them: rm -r {folder}",
            owner.namespace, owner.name
        );
        findings.add("warning", "orphan", text);
    }
    Ok(())
}
