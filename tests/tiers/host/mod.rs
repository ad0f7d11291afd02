//! The host tier: real namespaces, bridges and QEMU, with guests that only boot.

mod egress;
mod faults;
pub mod guests;
mod health;
mod host_access;
mod images;
mod installs;
mod kept_disks;
pub mod lifecycle;
mod network;
mod pods;
mod private_ports;
mod rootless;
mod serving;
mod sleep;
pub mod survival;
pub mod takeover;
mod throughput;
mod tunnel;

use std::{net::TcpListener, path::PathBuf};

use nestkube::{
    api::{addressing::DEFAULT_RANGES, site::SiteNetwork},
    gateway::{Gateway, Listeners},
    host::launcher::Launcher,
};
use tempfile::TempDir;

use crate::support::{NESTKUBE, eventually, kill, node_image, process_in, scratch, sh};

fn launcher() -> Launcher {
    Launcher::Child(PathBuf::from(NESTKUBE))
}

fn default_network() -> SiteNetwork {
    SiteNetwork::open(DEFAULT_RANGES)
}

/// A gateway with no agent.
struct TestGateway {
    gateway: Gateway,
    pid: u32,
    api_port: u16,
    _folder: TempDir,
}

impl TestGateway {
    async fn start(network: &SiteNetwork, publish_on: &str) -> Self {
        let folder = scratch();
        let gateway = Gateway { folder: folder.path().into() };
        let [api, access] = [(); 2].map(|()| TcpListener::bind((publish_on, 0)).unwrap());
        let api_port = api.local_addr().unwrap().port();
        gateway.start(&launcher(), Some(Listeners { api, access })).await.unwrap();
        gateway.configure(network).await.unwrap();
        Self { pid: process_in(folder.path()).unwrap(), gateway, api_port, _folder: folder }
    }

    /// As in a Pod, with the network namespace `host` for that Pod's.
    async fn start_in(host: &str, network: &SiteNetwork) -> Self {
        let (folder, launcher) = (scratch(), format!("/run/launch-in-{host}"));
        std::fs::write(&launcher, format!("#!/bin/sh\nexec nsenter --net=/run/netns/{host} {NESTKUBE} \"$@\"\n"))
            .unwrap();
        sh(&format!("chmod +x {launcher}")).ok();
        let gateway = Gateway { folder: folder.path().into() };
        gateway.start(&Launcher::Child(launcher.into()), None).await.unwrap();
        gateway.configure(network).await.unwrap();
        Self { pid: process_in(folder.path()).unwrap(), gateway, api_port: 6443, _folder: folder }
    }

    fn wait_for_egress(&self) {
        eventually("egress", 60, || sh(&format!("nsenter -t {} -n ip route", self.pid)).shows("default"));
    }
}

impl Drop for TestGateway {
    fn drop(&mut self) {
        kill(self.pid);
    }
}
