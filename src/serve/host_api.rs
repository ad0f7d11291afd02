//! The embedded host API: a real etcd, API server and controller manager, on loopback, as children of `serve`.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use kube::Client;
use tokio::{process::Child, time::Instant};

use super::{
    Error, Result,
    backups::{self, Backups},
    etcd_failure, host_pki, refused, reserve,
};
use crate::{
    host::{
        Context, files,
        folders::Folders,
        program,
        store::{self, HostApiPrograms},
    },
    k8s::{connect, install},
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const REFILL_PERIOD: Duration = Duration::from_secs(10);
const MAX_LOG_BYTES: u64 = 8 << 20;

// Indices of the components.
const ETCD: usize = 0;
const API_SERVER: usize = 1;
const CONTROLLER_MANAGER: usize = 2;

struct Component {
    program: &'static str,
    arguments: Vec<String>,
    child: Option<Child>,
    /// Where the log of its last start begins.
    log_offset: u64,
}

pub struct HostApi {
    folders: Folders,
    etcd_port: u16,
    programs: HostApiPrograms,
    /// The three programs, in the order in which they start.
    components: [Component; 3],
}

/// The ports of the API server, etcd and etcd's peers. Those of the last start are kept where they are free, so that
/// copies of the kubeconfig keep working.
async fn choose_ports(before: [u16; 3]) -> Result<[u16; 3]> {
    let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    // The children of a `serve` that was just killed may not be quite gone.
    let deadline = Instant::now() + Duration::from_secs(3);
    while before.iter().any(|port| bind(*port).is_err()) && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let (mut ports, mut held) = (before, Vec::new());
    for port in &mut ports {
        let listener = bind(*port).or_else(|_| bind(0)).doing("find a free port")?;
        *port = listener.local_addr().doing("find a free port")?.port();
        held.push(listener);
    }
    Ok(ports)
}

/// The programs with their flags.
///
/// Paths are relative to the host API's folder, so no character in the state folder's name means anything to a flag.
///
/// The API server fails a watch without a resourceVersion unless its cache hears of etcd's latest revision within 3 s.
/// Unless it knows that it may ask etcd for that, it relies on the progress that etcd reports every second.
fn components([api, etcd, peer]: [u16; 3]) -> [Component; 3] {
    let component = |program: &'static str, flags: String| Component {
        program,
        arguments: flags.split_whitespace().map(|flag| format!("--{flag}")).collect(),
        child: None,
        log_offset: 0,
    };
    let (etcd, peer) = (format!("https://127.0.0.1:{etcd}"), format!("https://127.0.0.1:{peer}"));
    [
        component(
            "etcd",
            format!(
                "name=host data-dir=etcd logger=zap log-level=warn listen-client-urls={etcd} advertise-client-urls={etcd} \
                 listen-peer-urls={peer} initial-advertise-peer-urls={peer} initial-cluster=host={peer} \
                 cert-file=etcd.pem key-file=etcd.pem trusted-ca-file=etcd-ca.crt client-cert-auth \
                 peer-cert-file=etcd.pem peer-key-file=etcd.pem peer-trusted-ca-file=etcd-ca.crt peer-client-cert-auth \
                 experimental-watch-progress-notify-interval=1s"
            ),
        ),
        component(
            "kube-apiserver",
            format!(
                "bind-address=127.0.0.1 advertise-address=127.0.0.1 secure-port={api} endpoint-reconciler-type=none \
                 etcd-servers={etcd} etcd-cafile=etcd-ca.crt etcd-certfile=etcd-client.pem etcd-keyfile=etcd-client.pem \
                 tls-cert-file=apiserver.pem tls-private-key-file=apiserver.pem client-ca-file=ca.crt \
                 anonymous-auth=false authorization-mode=RBAC profiling=false service-cluster-ip-range=10.0.0.0/24 \
                 service-account-issuer=https://kubernetes.default.svc service-account-key-file=sa.pub \
                 service-account-signing-key-file=sa.key feature-gates=APIServerIdentity=false"
            ),
        ),
        component(
            "kube-controller-manager",
            "kubeconfig=controllers.kubeconfig secure-port=0 leader-elect=false \
             controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation"
                .into(),
        ),
    ]
}

/// Refuses to start an etcd that has lost its write-ahead log.
///
/// etcd would take its folder for a new one and start empty, and the backups of that would soon replace the good ones.
/// If the whole folder is gone, the user has removed it, and the backups are only moved aside.
fn check_for_lost_data(folders: &Folders) -> Result<()> {
    if folders.etcd().join("member/wal").exists() || backups::list(folders)?.is_empty() {
        return Ok(());
    }
    if folders.etcd().exists() {
        return refused(etcd_failure::record(folders, "its write-ahead log is missing"));
    }
    let aside = backups::set_aside(folders)?;
    tracing::warn!("the host API starts empty; `nestkube recover FILE` goes back to a backup in {}", aside.display());
    Ok(())
}

impl HostApi {
    pub async fn prepare(folders: &Folders) -> Result<Self> {
        folders.state_folder().require_executable()?;
        let subfolder = store::host_api_programs(folders);
        let Some(newest) = subfolder.current()? else {
            return refused("the programs of the embedded host API are missing; run `nestkube image build`".into());
        };
        let programs = subfolder.keep(&newest.manifest.id)?;
        subfolder.collect(&BTreeSet::from([newest.manifest.id]))?;
        let kubectl = folders.kubectl();
        files::create_folder(kubectl.parent().unwrap_or(&folders.state))?;
        files::remove(&kubectl)?;
        std::os::unix::fs::symlink(programs.file("kubectl"), &kubectl).doing("link kubectl")?;

        let folder = folders.host_api();
        files::create_folder(&folder)?;
        let ports = choose_ports(files::read_json(&folder.join("ports.json"))?.unwrap_or_default()).await?;
        files::write_json(&folder.join("ports.json"), &ports)?;
        files::write(
            &folders.host_kubeconfig(),
            host_pki::issue(&folder, &format!("https://127.0.0.1:{}", ports[0]))?,
        )?;
        Ok(Self { folders: folders.clone(), etcd_port: ports[1], programs, components: components(ports) })
    }

    pub fn backups(&self) -> Backups {
        let endpoint = format!("https://127.0.0.1:{}", self.etcd_port);
        Backups { folders: self.folders.clone(), programs: self.programs.clone(), endpoint }
    }

    fn log(&self, index: usize) -> PathBuf {
        self.folders.host_api().join(format!("{}.log", self.components[index].program))
    }

    /// Starts a component. Must be called on the main thread, since the child is killed when the calling thread ends.
    fn spawn(&mut self, index: usize) -> Result<()> {
        let log = files::append(&self.log(index))?;
        let component = &mut self.components[index];
        component.log_offset = log.metadata().map_or(0, |log| log.len());
        let mut command = program::command(self.programs.file(component.program));
        command
            .args(&component.arguments)
            .current_dir(self.folders.host_api())
            .env_clear()
            .stdout(Stdio::null())
            .stderr(log);
        // In its own group, Ctrl-C reaches only `serve`, which then stops things in order.
        std::os::unix::process::CommandExt::process_group(program::die_with_parent(&mut command), 0);
        let child =
            tokio::process::Command::from(command).spawn().doing(format_args!("start {}", component.program))?;
        component.child = Some(child);
        Ok(())
    }

    /// The index of the first component whose process has ended.
    fn ended(&mut self) -> Option<usize> {
        self.components
            .iter_mut()
            .position(|it| it.child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None))))
    }

    fn failure(&self, index: usize) -> Error {
        let log = self.log(index);
        Error::Start {
            program: self.components[index].program,
            last_lines: files::tail(&log, 8),
            log: log.display().to_string(),
        }
    }

    /// Why etcd has ended.
    fn etcd_cause(&mut self) -> String {
        let (log, etcd) = (self.log(ETCD), &mut self.components[ETCD]);
        let status = etcd.child.as_mut().and_then(|child| child.try_wait().ok()?);
        let ended = || format!("it ended ({}); see {}", status.unwrap_or_default(), log.display());
        etcd_failure::cause_in(&log, etcd.log_offset).unwrap_or_else(ended)
    }

    /// Returns when the API is ready and has nestkube's kinds.
    pub async fn start(&mut self) -> Result<Client> {
        check_for_lost_data(&self.folders)?;
        self.spawn(ETCD)?;
        self.spawn(API_SERVER)?;
        let client = connect::client(connect::load(Some(&self.folders.host_kubeconfig()), None)?).await?;
        let deadline = Instant::now() + START_TIMEOUT;
        while !connect::is_ready(&client).await {
            match self.ended() {
                Some(ETCD) => {
                    let cause = self.etcd_cause();
                    if !reserve::is_etcd_out_of_space(&self.folders, &cause) {
                        return refused(etcd_failure::record(&self.folders, &cause));
                    }
                    if !reserve::release_for_etcd(&self.folders) {
                        let state = self.folders.state.display();
                        return refused(format!(
                            "the disk of {state} is full, so the host API cannot start; make room"
                        ));
                    }
                    self.spawn(ETCD)?;
                }
                Some(index) => return Err(self.failure(index)),
                None if Instant::now() > deadline => return Err(self.failure(API_SERVER)),
                None => {}
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        etcd_failure::clear(&self.folders)?;
        reserve::refill(&self.folders);
        install::install(&client).await?;
        // The controller manager starts after the CRDs exist, since its garbage collector looks for new kinds only
        // twice a minute.
        self.spawn(CONTROLLER_MANAGER)?;
        Ok(client)
    }

    /// Restarts each component that ends, for ever.
    pub async fn supervise(&mut self, client: &Client) {
        // True from the end of etcd until the API is ready again. If etcd ends again meanwhile, it cannot start.
        let mut is_recovering = false;
        let mut refilled = Instant::now();
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if is_recovering && self.ended().is_none() && connect::is_ready(client).await {
                is_recovering = etcd_failure::clear(&self.folders).is_err();
            }
            if let Some(index) = self.ended() {
                let program = self.components[index].program;
                let mut cause = if index == ETCD { self.etcd_cause() } else { files::tail(&self.log(index), 3) };
                if index == ETCD {
                    if reserve::is_etcd_out_of_space(&self.folders, &cause) {
                        reserve::release_for_etcd(&self.folders);
                        cause = "the disk is full".into();
                    } else if is_recovering {
                        cause = etcd_failure::record(&self.folders, &cause);
                    }
                    is_recovering = true;
                }
                tracing::warn!(program, cause, "a program of the host API has ended; restarting it");
                if let Err(error) = self.spawn(index) {
                    tracing::warn!(program, %error, "cannot restart a program of the host API");
                }
            }
            if !is_recovering && refilled.elapsed() >= REFILL_PERIOD {
                reserve::refill(&self.folders);
                refilled = Instant::now();
            }
            for index in 0..self.components.len() {
                // A full disk is no reason to stop serving.
                let _ = files::trim_log(&self.log(index), MAX_LOG_BYTES);
            }
        }
    }

    /// Stops the components with SIGKILL. That is safe, since etcd has synced every write that it acknowledged. After
    /// SIGTERM the API server would wait for its watchers.
    pub async fn stop(&mut self) {
        for child in self.components.iter_mut().rev().filter_map(|component| component.child.as_mut()) {
            let _ = child.kill().await;
        }
    }
}
