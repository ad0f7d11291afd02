//! Carrying out a site's steps.

use std::{
    net::{IpAddr, SocketAddr, TcpListener},
    sync::Arc,
};

use super::{
    gateway_of,
    observe::{ACCESS, PORTS, Ports, SECRET_NAME},
    plan::Step,
};
use crate::{
    agent::{
        Agent, Result,
        access::Server,
        orphans::Owner,
        socket_dirs,
        vm::{Record, instance_of},
    },
    api::{
        ids::Uid,
        names::{AGENT_FINALIZER, ProcessRole},
        node_vm::NodeVM,
        site::ClusterSite,
    },
    gateway::{Gateway, Listeners},
    host::{self, Context, files, process, program, tools},
    k8s::{
        ObjectExt,
        controller::{Background, lock},
        crash, writes,
    },
    network,
};

/// Binds the port that was published before if it is still free, so that kubeconfigs keep working.
fn publish(address: IpAddr, before: Option<SocketAddr>) -> host::Result<(TcpListener, SocketAddr)> {
    (TcpListener::bind((address, before.map_or(0, |before| before.port()))))
        .or_else(|_| TcpListener::bind((address, 0)))
        .and_then(|listener| listener.local_addr().map(|bound| (listener, bound)))
        .doing(format_args!("publish a port on {address}"))
}

pub(super) fn publish_ports(agent: &Agent, gateway: &Gateway) -> host::Result<Listeners> {
    let before: Option<Ports> = files::read_json(&gateway.folder.join(PORTS))?;
    let (api, api_address) = publish(agent.settings.publish_address, before.map(|ports| ports.api))?;
    let (access, access_address) = publish(agent.settings.publish_address, before.map(|ports| ports.access))?;
    let ports = Ports { api: api_address, access: access_address };
    // A gateway must be able to start again on a full disk.
    if before != Some(ports) {
        files::write_json(&gateway.folder.join(PORTS), &ports)?;
    }
    Ok(Listeners { api, access })
}

/// Checks that a Bridged cluster may join its bridge.
///
/// Two clusters with the same addresses on one bridge would get each other's traffic. So the one that already has a
/// gateway keeps its range, and otherwise the older one gets it.
fn check_lan(agent: &Agent, site: &ClusterSite) -> host::Result<()> {
    let Some(lan) = &site.spec.network.lan else { return Ok(()) };
    if !agent.settings.allow_bridge.contains(&lan.name) {
        return Err(host::Error::Refused(format!(
            "the admin does not allow the bridge {}; see --allow-bridge",
            lan.name
        )));
    }
    if gateway_of(agent, site).folder.exists() {
        return Ok(());
    }
    let own = site.spec.network.ranges.nodes;
    let created = |site: &ClusterSite| (site.created_at(), site.uid_str().to_owned());
    let is_rival = |other: &ClusterSite| {
        let range = other.spec.network.ranges.nodes;
        other.spec.network.lan.as_ref().is_some_and(|it| it.name == lan.name)
            && (range.contains(&own) || own.contains(&range))
            && (gateway_of(agent, other).folder.exists() || created(other) < created(site))
    };
    let Some(rival) = agent.sites.find(is_rival) else { return Ok(()) };
    let (range, name, bridge) = (rival.spec.network.ranges.nodes, &rival.spec.cluster_name, &lan.name);
    Err(host::Error::Refused(format!("the cluster {name} has {range} on the bridge {bridge}; choose another nodeCIDR")))
}

fn has_attached_vm(agent: &Agent, gateway_instance: &str) -> bool {
    let record = |vm: &NodeVM| Record::read(&instance_of(agent, vm).folder).ok().flatten();
    agent.vms.find(|vm| record(vm).is_some_and(|record| record.gateway == gateway_instance)).is_some()
}

pub async fn apply(agent: &Arc<Agent>, site: &ClusterSite, step: &Step) -> Result<()> {
    let gateway = gateway_of(agent, site);
    let cluster_uid = Uid::from(files::name(&gateway.folder));
    match step {
        Step::StartGateway => {
            tools::require(&[tools::IP, tools::NFT])?;
            check_lan(agent, site)?;
            Owner::mark(&gateway.folder, site)?;
            let listeners =
                agent.platform.shares_network_with_gateways().then(|| publish_ports(agent, &gateway)).transpose()?;
            gateway.start(&agent.launcher(site, ProcessRole::Gateway), listeners).await?;
            tracing::info!(cluster = site.spec.cluster_name, "started a gateway");
            crash::after(|| "Start the gateway".into());
        }
        Step::Configure(wanted) => {
            let report = gateway.report().await?;
            let is_new = report.network.is_none();
            let configured = async {
                if let Some(lan) = site.spec.network.lan.as_ref().filter(|_| is_new) {
                    let process = process::Process::find(&gateway.folder)?.and_then(|process| process.id());
                    let (bridge, process) = (
                        lan.name.clone(),
                        process.ok_or_else(|| host::Error::Refused("the gateway has ended".into()))?,
                    );
                    program::blocking(move || network::lan::link(&bridge, process, &cluster_uid)).await?;
                }
                gateway.configure(wanted).await
            };
            if let Err(error) = configured.await {
                // A half-made network is easiest to make again from nothing. But a gateway that has replaced another has
                // running VMs attached, which would lose their network.
                if is_new && !has_attached_vm(agent, &report.instance) {
                    process::stop_in(&gateway.folder).await?;
                }
                return Err(error.into());
            }
            crash::after(|| "Configure the gateway".into());
        }
        Step::StoreAccess(secret) => {
            let mut stored = secret.clone();
            stored.insert(SECRET_NAME.into(), site.spec.access_secret_name.clone());
            files::write_json(&gateway.folder.join(ACCESS), &stored)?;
            lock(&agent.access_servers).remove(&cluster_uid);
            crash::after(|| "Keep the certificates".into());
        }
        Step::ServeAccess => {
            let secret = files::read_json(&gateway.folder.join(ACCESS))?.unwrap_or_default();
            let serving = Server::new(agent, &cluster_uid, &secret)?.serve(gateway.listen_for_access()?);
            lock(&agent.access_servers).insert(cluster_uid, Background::spawn(serving));
        }
    }
    Ok(())
}

/// Ending the gateway ends its namespace, and with it the bridge, the rules, pasta and the ports.
pub async fn destroy(agent: &Agent, site: &ClusterSite) -> Result<()> {
    let (folder, cluster_uid) = (gateway_of(agent, site).folder, crate::agent::cluster_uid(site));
    lock(&agent.access_servers).remove(&cluster_uid);
    process::stop_in(&folder).await?;
    crash::after(|| "Destroy the gateway".into());
    if site.spec.network.lan.is_some() {
        network::lan::unlink(&cluster_uid)?;
    }
    socket_dirs::release(agent, &cluster_uid);
    files::remove(&folder)?;
    writes::set_finalizer(&writes::api_of(&agent.client, site), site, AGENT_FINALIZER, false).await?;
    Ok(())
}
