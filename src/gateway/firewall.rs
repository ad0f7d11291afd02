//! Keeps the cluster's filter in step with its spec, the host's addresses, and the addresses of the servers that it names.
//!
//! The gateway and pasta dial from the host, so the host's own firewall takes a guest's connection for a local one. This
//! filter is therefore all that stands between guests and the host's services.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddrV4},
    sync::{Arc, Mutex},
    time::Duration,
};

use backon::{ConstantBuilder, Retryable};
use ipnet::IpNet;
use tokio::runtime::Handle;

use crate::{
    api::{site::SiteNetwork, units::Size},
    host::{Context, Error, Result, program},
    k8s::controller::lock,
    network::{filter, host_addresses, rate_limit},
};

const RETRY_PERIOD: Duration = Duration::from_secs(1);

pub struct Firewall {
    /// A runtime in the cluster's namespace.
    inside: Handle,
    published: IpAddr,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    network: Option<SiteNetwork>,
    host_addresses: Vec<IpNet>,
    /// For each named server that has a DNS name: the addresses that guests were last given.
    resolved: BTreeMap<String, Vec<Ipv4Addr>>,
    rate_limit: Size,
    installed_rules: String,
}

impl Firewall {
    pub fn new(inside: Handle, published: IpAddr, host_addresses: Vec<IpNet>) -> Arc<Self> {
        Arc::new(Self { inside, published, state: Mutex::new(State { host_addresses, ..State::default() }) })
    }

    /// The caller must be inside the cluster's namespace.
    pub fn configure(&self, network: &SiteNetwork) -> Result<()> {
        self.update(|state| state.network = Some(network.clone()))
    }

    /// The caller must be inside the cluster's namespace.
    pub fn set_rate_limit(&self, bytes_per_second: Size) -> Result<()> {
        self.update(|state| state.rate_limit = bytes_per_second)
    }

    /// Records what a named server's name resolves to. Once this returns, guests can reach the server there.
    pub async fn learn(self: &Arc<Self>, name: String, addresses: Vec<Ipv4Addr>) -> Result<()> {
        self.update_from_outside(|state| {
            state.resolved.insert(name, addresses);
        })
        .await
    }

    /// Updates the rules whenever the host's addresses change. It must run in the host's namespace.
    pub async fn follow_host(self: Arc<Self>, changes: host_addresses::Changes) {
        let refresh = || async {
            let addresses = program::blocking(host_addresses::list).await?;
            self.update_from_outside(|state| state.host_addresses = addresses).await
        };
        loop {
            changes.next().await;
            let every_period = ConstantBuilder::new().with_delay(RETRY_PERIOD).without_max_times();
            let log = |error: &Error, _| eprintln!("cannot close the host's new addresses to guests: {error}");
            // Without a limit on the attempts, this returns only on success.
            let _ = refresh.retry(every_period).notify(log).await;
        }
    }

    async fn update_from_outside(self: &Arc<Self>, change: impl FnOnce(&mut State) + Send + 'static) -> Result<()> {
        let firewall = self.clone();
        self.inside.spawn(program::blocking(move || firewall.update(change))).await.doing("update the filter")?
    }

    /// Changes the state and installs its rules. The lock is held while nft runs, so that older rules never replace newer ones.
    fn update(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = lock(&self.state);
        change(&mut state);
        let Some(network) = &state.network else { return Ok(()) };
        let mut servers = Vec::new();
        for server in &network.servers {
            let resolved = state.resolved.get(&server.host).into_iter().flatten().copied();
            let addresses = server.host.parse().ok().into_iter().chain(resolved);
            servers.extend(addresses.map(|address| SocketAddrV4::new(address, server.port)));
        }
        let host = filter::Host { published: self.published, addresses: &state.host_addresses };
        let rules = filter::render(network, &host, &servers) + &rate_limit::render(state.rate_limit);
        if rules != state.installed_rules {
            filter::install(&rules)?;
            state.installed_rules = rules;
        }
        Ok(())
    }
}
