//! Keeps the status of the host's `VMHost` current: its capacity, tools, images and accelerator.

use std::time::Duration;

use kube::{Api, api::PostParams};

use super::{Agent, Result, orphans};
use crate::{
    api::{
        machine::Accelerator,
        units::Size,
        vm_host::{VMHost, VMHostSpec, VMHostStatus},
    },
    host::{
        capacity,
        launcher::Launcher,
        program,
        store::{self, NodeImage},
        tools,
    },
    k8s::{ObjectExt, controller::lock, writes},
    vm::accelerator,
};

const PERIOD: Duration = Duration::from_secs(2);
const DISK_FOR_A_TRIAL: Size = Size::from_mib(16);
const DISK_IS_FULL: &str = "the state folder's disk is full";

pub async fn maintain(agent: &Agent) {
    let mut known = VMHostStatus {
        public_key: agent.secrets.public_key(),
        bridges: agent.settings.allow_bridge.clone(),
        ..agent.platform.initial_status()
    };
    loop {
        if let Err(error) = report(agent, &mut known).await {
            tracing::warn!(%error, "cannot report on this host");
        }
        let _ = tokio::time::timeout(PERIOD, agent.host_has_changed.notified()).await;
    }
}

async fn report(agent: &Agent, known: &mut VMHostStatus) -> Result<()> {
    known.nests = capacity::kvm_nests();
    known.memory = Some(agent.memory_limit());
    let pulls = lock(&agent.pulls).clone();
    known.pinned_images = pulls.values().flatten().cloned().collect();
    known.image_pulls = pulls.into_values().filter_map(Result::err).collect();
    let images = store::images(&agent.folders).available()?;
    let infos: Vec<_> = images.iter().map(|image| image.manifest.contents.clone()).collect();
    // The kernel of an imported snapshot is a user's. On a Node, it must not run in the agent's Pod.
    let is_imported = |image: &&NodeImage| image.manifest.contents.original_id.is_some();
    let for_trial = images.iter().min_by_key(is_imported).filter(|image| !(known.is_node && is_imported(image)));
    // Checking the tools and KVM starts programs, so it is repeated only if something is wrong or has changed.
    let is_first_report = known.architecture.is_none();
    let lacks_tools = !known.missing_tools.is_empty() || tools::TO_RUN.iter().any(|tool| tool.path().is_err());
    let is_kvm_untried = known.accelerator.is_none()
        && for_trial.is_some()
        && capacity::free_disk(&agent.folders.state)? >= DISK_FOR_A_TRIAL;
    if is_first_report || lacks_tools || is_kvm_untried || infos != known.images {
        known.architecture = Some(std::env::consts::ARCH.into());
        known.cpus = capacity::cpus();
        let tags =
            Vec::from_iter(infos.iter().filter(|info| info.original_id.is_none()).map(|info| info.choice().tag()));
        known.image_summary = (!tags.is_empty()).then(|| tags.join(","));
        known.images = infos;
        known.missing_tools = program::blocking(|| tools::problems(&tools::TO_RUN)).await;
        if let Some(image) = for_trial.filter(|_| known.missing_tools.is_empty()) {
            // A trial can take seconds, and only clusters that may use KVM have to wait for it.
            publish(agent, known).await?;
            (known.accelerator, known.accelerator_message) = try_kvm(agent, image).await?;
        }
    }
    publish(agent, known).await
}

/// Boots a kernel on KVM. Returns the host's best accelerator, if that is now known, and why it is not KVM.
async fn try_kvm(agent: &Agent, image: &NodeImage) -> Result<(Option<Accelerator>, Option<String>)> {
    let folder = agent.folders.agent().join("trial");
    let Err(failure) = accelerator::try_out(Accelerator::Kvm, &Launcher::myself(), image, &folder).await else {
        return Ok((Some(Accelerator::Kvm), None));
    };
    // A failure on a full disk says nothing about KVM, and new clusters would stay emulated for good.
    if capacity::free_disk(&agent.folders.state)? < DISK_FOR_A_TRIAL {
        return Ok((None, Some(DISK_IS_FULL.into())));
    }
    Ok((Some(Accelerator::Emulated), Some(failure)))
}

/// Acts on the tombstones and the abandoned VMs in the VMHost's spec, and writes its status if that has changed.
async fn publish(agent: &Agent, known: &VMHostStatus) -> Result<()> {
    let api: Api<VMHost> = Api::all(agent.client.clone());
    let mut host = match api.get_opt(&agent.host).await? {
        Some(host) => host,
        None => api.create(&PostParams::default(), &VMHost::new(&agent.host, VMHostSpec::default())).await?,
    };
    let buried = orphans::destroy_tombstoned(agent, &host.spec.tombstones).await?;
    let stopped = orphans::stop_abandoned(agent, &host.spec.abandoned).await?;
    let status = VMHostStatus { observed_generation: host.generation(), buried, stopped, ..known.clone() };
    if host.status.as_ref() != Some(&status) {
        host.status = Some(status);
        writes::replace_status(&api, &host).await?;
    }
    Ok(())
}
