//! Keeps the host's `VMHost` true: its capacity, tools, images and accelerator.

use std::time::Duration;

use kube::{Api, api::PostParams};

use super::{Agent, Result, orphans};
use crate::{
    api::{
        machine::Accelerator,
        units::Size,
        vm_host::{VMHost, VMHostSpec, VMHostStatus},
    },
    host::{capacity, launcher::Launcher, program, store, tools},
    k8s::{cache, controller::lock, writes},
    vm::accelerator,
};

const PERIOD: Duration = Duration::from_secs(2);
const ROOM_FOR_A_TRIAL: Size = Size::from_mib(16);
const DISK_IS_FULL: &str = "the state folder's disk is full";

pub async fn maintain(agent: &Agent) {
    let mut known = VMHostStatus {
        is_node: agent.is_node,
        public_key: agent.secrets.public_key(),
        bridges: agent.settings.allow_bridge.clone(),
        ..VMHostStatus::default()
    };
    loop {
        if let Err(error) = report(agent, &mut known).await {
            tracing::warn!(%error, "cannot report on this host");
        }
        tokio::time::sleep(PERIOD).await;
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
    // Finding out starts programs, so it is done again only if something is amiss or has changed.
    let gone = tools::TO_RUN.iter().any(|tool| tool.path().is_err());
    let is_untried = known.accelerator.is_none()
        && !images.is_empty()
        && capacity::free_disk(&agent.folders.state)? >= ROOM_FOR_A_TRIAL;
    if known.architecture.is_none() || is_untried || infos != known.images || gone || !known.missing_tools.is_empty() {
        known.architecture = Some(std::env::consts::ARCH.into());
        (known.cpus, known.images) = (capacity::cpus(), infos);
        known.missing_tools = program::blocking(|| tools::problems(&tools::TO_RUN)).await;
        if let Some(image) = images.first().filter(|_| known.missing_tools.is_empty()) {
            // A trial can take seconds, and only clusters that may use KVM have to wait for it.
            publish(agent, known).await?;
            let folder = agent.folders.agent().join("trial");
            let trial = accelerator::try_out(Accelerator::Kvm, &Launcher::myself(), image, &folder).await;
            if trial.is_err() && capacity::free_disk(&agent.folders.state)? < ROOM_FOR_A_TRIAL {
                // That says nothing of KVM, and new clusters would stay emulated for good.
                (known.accelerator, known.accelerator_message) = (None, Some(DISK_IS_FULL.into()));
            } else {
                known.accelerator = Some(if trial.is_ok() { Accelerator::Kvm } else { Accelerator::Emulated });
                known.accelerator_message = trial.err();
            }
        }
    }
    publish(agent, known).await
}

async fn publish(agent: &Agent, known: &VMHostStatus) -> Result<()> {
    let api: Api<VMHost> = Api::all(agent.client.clone());
    let mut host = match api.get_opt(&agent.host).await? {
        Some(host) => host,
        None => api.create(&PostParams::default(), &VMHost::new(&agent.host, VMHostSpec::default())).await?,
    };
    let buried = orphans::destroy_tombstoned(agent, &host.spec.tombstones).await?;
    let stopped = orphans::stop_abandoned(agent, &host.spec.abandoned).await?;
    let status = VMHostStatus { observed_generation: cache::generation(&host), buried, stopped, ..known.clone() };
    if host.status.as_ref() != Some(&status) {
        host.status = Some(status);
        writes::replace_status(&api, &host).await?;
    }
    Ok(())
}
