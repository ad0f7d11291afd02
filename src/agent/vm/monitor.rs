//! The background work for a running VM: polling its guest, keeping its clock right, checking its health, applying
//! its faults, and running its task. The reconcile loop only reads the results, so it never waits for a guest.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::impairments::Applied;
use crate::{
    agent::{Result, TaskSecrets},
    api::{
        health::Finding,
        impairment::{Impairment, ImpairmentReport},
        machine::{Accelerator, Machine},
        names::{TASK_FILES_KEY, TASK_SCRIPT_KEY},
        node_vm::{Task, TaskKind, TaskState, TaskStatus},
    },
    host::process::Process,
    k8s::controller::Background,
    vm::{
        self, Vm,
        command::PlainName,
        guest_agent::GuestAgent,
        health::{self, Role},
        impair::{self, Means},
        refresh,
        setup::Setup,
        task,
        throttle::DiskLimits,
    },
};

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
/// For the task that copies a cluster's volumes, which may be of any size.
const COPY_TIMEOUT: Duration = Duration::from_hours(12);
const RETRY_PERIOD: Duration = Duration::from_millis(500);
const QEMU_RETRY_PERIOD: Duration = Duration::from_secs(5);
const SECRET_POLL: Duration = Duration::from_millis(50);

/// What a monitor is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MonitorConfig {
    /// The number of the pause after which the guest is to be refreshed.
    pub refresh: Option<u32>,
    pub task: Option<Task>,
    pub shut_down: bool,
    /// Set once the guest is a node, whose health is then checked.
    pub role: Option<Role>,
    pub impairments: Vec<Impairment>,
}

/// The VM that a monitor looks after.
pub struct Subject {
    pub instance: Vm,
    pub machine: Machine,
    pub accelerator: Accelerator,
    /// The admin's limits.
    pub disk_limits: DiskLimits,
}

impl MonitorConfig {
    /// The health checks are suspended while a guest is being refreshed or shut down.
    fn role_to_check(&self) -> Option<Role> {
        self.role.filter(|_| self.refresh.is_none() && !self.shut_down)
    }
}

/// What a monitor knows of its guest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuestState {
    /// Whether the guest has answered this monitor at least once.
    pub answered: bool,
    /// The time since the guest's last answer, or else since the monitor started.
    pub silence: Duration,
    /// The time since the monitor was asked to shut the guest down.
    pub shutdown_time: Duration,
    pub task: Option<TaskStatus>,
    /// The number of the last pause after which the guest has been refreshed.
    pub refreshed: Option<u32>,
    /// `None` until the health checks have a result.
    pub findings: Option<Vec<Finding>>,
    /// `None` until the monitor has looked.
    pub impairments: Option<ImpairmentReport>,
}

/// What the background task records, from which a [`GuestState`] is derived.
#[derive(Default)]
struct Observations {
    last_answer: Option<Instant>,
    shutdown_began: Option<Instant>,
    refreshed: Option<u32>,
    task: Option<TaskStatus>,
    findings: Option<Vec<Finding>>,
    impairments: Applied,
}

pub struct Monitor {
    pub guest: Arc<GuestAgent>,
    /// The start of the VM that this monitor belongs to, as its record counts them.
    pub start: u32,
    created: Instant,
    config: watch::Sender<MonitorConfig>,
    observations: watch::Receiver<Observations>,
    _polling: Background,
}

impl Monitor {
    /// Monitors the guest until `process` ends. `wake` is called then, and whenever there is something new to report.
    pub fn spawn(
        subject: Subject,
        process: Process,
        start: u32,
        config: MonitorConfig,
        secrets: TaskSecrets,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let guest = Arc::new(subject.instance.guest_agent());
        let (config, config_changes) = watch::channel(config);
        let poller = Poller::new(guest.clone(), subject, secrets, wake);
        let observations = poller.observations.subscribe();
        let polling = Background::spawn(async move {
            tokio::select! {
                () = poller.run(config_changes.clone()) => {}
                () = poller.impair_qemu(config_changes.clone()) => {}
                () = poller.check_health(config_changes) => {}
                _ = process.exited() => {}
            }
            (poller.wake)();
        });
        Self { guest, start, created: Instant::now(), config, observations, _polling: polling }
    }

    pub fn config(&self) -> MonitorConfig {
        self.config.borrow().clone()
    }

    pub fn configure(&self, config: MonitorConfig) {
        self.config.send_replace(config);
    }

    pub fn guest_state(&self) -> GuestState {
        let observations = self.observations.borrow();
        GuestState {
            answered: observations.last_answer.is_some(),
            silence: observations.last_answer.unwrap_or(self.created).elapsed(),
            shutdown_time: observations.shutdown_began.map_or(Duration::ZERO, |began| began.elapsed()),
            task: observations.task.clone(),
            refreshed: observations.refreshed,
            findings: observations.findings.clone(),
            impairments: observations.impairments.report(),
        }
    }
}

/// A monitor's background task.
struct Poller<Wake> {
    guest: Arc<GuestAgent>,
    secrets: TaskSecrets,
    subject: Subject,
    setup: Setup,
    observations: watch::Sender<Observations>,
    wake: Wake,
}

impl<Wake: Fn()> Poller<Wake> {
    fn new(guest: Arc<GuestAgent>, subject: Subject, secrets: TaskSecrets, wake: Wake) -> Self {
        Self { guest, secrets, subject, setup: Setup::default(), observations: watch::Sender::default(), wake }
    }

    async fn run(&self, mut configs: watch::Receiver<MonitorConfig>) {
        let mut last_heartbeat = Instant::now();
        loop {
            let config = configs.borrow_and_update().clone();
            let pause = self.poll(config, &mut last_heartbeat).await.unwrap_or_else(|error| {
                tracing::debug!(%error, "cannot poll a guest");
                RETRY_PERIOD
            });
            let _ = tokio::time::timeout(pause, configs.changed()).await;
        }
    }

    /// Does the next thing that `config` asks for, and returns how long to wait before the next poll.
    async fn poll(&self, config: MonitorConfig, last_heartbeat: &mut Instant) -> Result<Duration> {
        self.observations.send_modify(|observations| {
            observations.shutdown_began =
                config.shut_down.then(|| observations.shutdown_began.unwrap_or_else(Instant::now));
        });
        if config.shut_down {
            self.shut_down().await?;
            return Ok(HEARTBEAT_PERIOD);
        }
        let impairments = &config.impairments;
        let task = config.task.filter(|task| !self.has_ended(task));
        // A task's polls show that the guest lives, but its clock must stay right during a long task too.
        let is_beat_due = task.is_none() || last_heartbeat.elapsed() >= HEARTBEAT_PERIOD;
        if !self.is_done(Means::Script, impairments) || is_beat_due && impair::fills_a_disk(impairments) {
            match impair::in_guest(&self.guest, impairments, &self.subject.machine).await {
                Err(error @ (vm::Error::NoAnswer { .. } | vm::Error::Host(_))) => return Err(error.into()),
                outcome => self.record_impairments(Means::Script, impairments, &outcome),
            }
        }
        if config.refresh.is_some() && config.refresh != self.observations.borrow().refreshed {
            refresh::refresh(&self.guest, impair::clock_offset(impairments)).await?;
            self.observations.send_modify(|observations| {
                observations.last_answer = Some(Instant::now());
                observations.refreshed = config.refresh;
            });
            (self.wake)();
        }
        if is_beat_due {
            self.heartbeat(impairments).await?;
            *last_heartbeat = Instant::now();
        }
        match task {
            Some(task) => self.advance_task(task).await,
            None => {
                self.setup.ensure(&self.guest).await?;
                Ok(HEARTBEAT_PERIOD)
            }
        }
    }

    /// Reads the guest's clock, which also shows that the guest answers, and corrects the clock if it has drifted.
    async fn heartbeat(&self, impairments: &[Impairment]) -> Result<()> {
        let drift = refresh::measure_drift(&self.guest, impair::clock_offset(impairments)).await?;
        self.record_answer(None);
        let mut outcome = Ok(());
        if let Some(behind) = drift {
            outcome = refresh::correct_drift(&self.guest, behind).await;
            match &outcome {
                Ok(()) => tracing::info!(seconds = behind.as_secs_f64(), "corrected a guest's clock"),
                Err(error) => tracing::debug!(%error, "cannot correct a guest's clock"),
            }
        }
        self.record_impairments(Means::Clock, impairments, &outcome);
        Ok(())
    }

    /// Keeps QEMU's disks as slow and as broken as they are to be. This must go on while the guest does not answer.
    async fn impair_qemu(&self, mut configs: watch::Receiver<MonitorConfig>) {
        let Subject { instance, machine, disk_limits, .. } = &self.subject;
        loop {
            let wanted = configs.borrow_and_update().impairments.clone();
            if !self.is_done(Means::Qemu, &wanted) {
                let applying =
                    async { impair::in_qemu(&mut instance.qmp().await?, &wanted, machine, *disk_limits).await };
                let outcome = applying.await.inspect_err(|error| tracing::warn!(%error, "cannot limit a VM's disks"));
                self.record_impairments(Means::Qemu, &wanted, &outcome);
            }
            if let Ok(Err(_)) = tokio::time::timeout(QEMU_RETRY_PERIOD, configs.changed()).await {
                return;
            }
        }
    }

    fn is_done(&self, means: Means, wanted: &[Impairment]) -> bool {
        self.observations.borrow().impairments.is_done(means, wanted)
    }

    fn record_impairments(&self, means: Means, wanted: &[Impairment], outcome: &vm::Result<()>) {
        let before = self.observations.borrow().impairments.report();
        self.observations.send_modify(|observations| observations.impairments.record(means, wanted, outcome));
        if self.observations.borrow().impairments.report() != before {
            (self.wake)();
        }
    }

    async fn shut_down(&self) -> Result<()> {
        self.guest.ping().await?;
        self.record_answer(None);
        // The guest agent ends before it can answer.
        let _ = self.guest.run(&["bash", "-c", include_str!("../../vm/shut-down.sh")], &[]).await;
        Ok(())
    }

    fn has_ended(&self, task: &Task) -> bool {
        let observations = self.observations.borrow();
        observations.task.as_ref().is_some_and(|known| known.id == task.id && known.state != TaskState::Running)
    }

    /// Reads a task's progress, or starts the task if the guest has not begun it. Returns how long to wait.
    async fn advance_task(&self, wanted: Task) -> Result<Duration> {
        let id = PlainName::try_from(wanted.id.to_string())?;
        let known = self.observations.borrow().task.clone().filter(|known| known.id == wanted.id);
        let progress = task::progress(&self.guest, &id, known.as_ref().map(|known| known.step.as_str())).await?;
        let has_begun = progress.is_some();
        self.record_answer(progress);
        if has_begun {
            return Ok(task::POLL);
        }
        let Some(mut data) = self.secrets.get(&wanted.secret_name).await?.and_then(|secret| secret.data) else {
            return Ok(SECRET_POLL);
        };
        self.setup.ensure_before_task(&self.guest).await?;
        let [script, files] = [TASK_SCRIPT_KEY, TASK_FILES_KEY].map(|key| data.remove(key).unwrap_or_default().0);
        let usual = self.subject.accelerator.tuning().task_timeout;
        let timeout = if wanted.kind == TaskKind::FetchStorage { COPY_TIMEOUT } else { usual };
        match task::start(&self.guest, &id, timeout, &String::from_utf8_lossy(&script), &files).await {
            Err(refusal @ vm::Error::Refused { .. }) => self.record_answer(Some(TaskStatus {
                id: wanted.id,
                state: TaskState::Failed,
                step: "start".into(),
                last_lines: Some(refusal.to_string()),
                milliseconds: None,
            })),
            started => started?,
        }
        Ok(Duration::ZERO)
    }

    /// Records that the guest has answered, and its task's progress if that was the question.
    fn record_answer(&self, task: Option<TaskStatus>) {
        let mut is_new = false;
        self.observations.send_modify(|observations| {
            is_new = observations.last_answer.is_none();
            observations.last_answer = Some(Instant::now());
            if task.is_some() && task != observations.task {
                is_new = true;
                observations.task = task;
            }
        });
        if is_new {
            (self.wake)();
        }
    }

    /// Runs the health checks. This is apart from [`Self::run`], which a task can keep waiting.
    async fn check_health(&self, mut configs: watch::Receiver<MonitorConfig>) {
        loop {
            let role = configs.borrow_and_update().role_to_check();
            let checking = async {
                match role {
                    Some(role) => health::monitor(&self.guest, role, |found| self.record_findings(Some(found))).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = checking => {}
                changed = configs.wait_for(|config| config.role_to_check() != role) => if changed.is_err() { return },
            }
            self.record_findings(None);
        }
    }

    fn record_findings(&self, findings: Option<Vec<Finding>>) {
        if self.observations.borrow().findings != findings {
            self.observations.send_modify(|observations| observations.findings = findings);
            (self.wake)();
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::{Api, Client, client::Body};
    use serde_json::json;

    use super::*;
    use crate::vm::guest_agent::fake::FakeGuest;

    fn poller(guest: &FakeGuest) -> Poller<impl Fn() + use<>> {
        let no_api = |_: http::Request<Body>| async { Err::<http::Response<Body>, _>(std::io::Error::other("no API")) };
        let secrets = TaskSecrets::new(Api::all(Client::new(tower::service_fn(no_api), "default")), None);
        let (instance, machine) = (Vm { folder: "/nowhere".into() }, Machine::resolve(&None));
        let subject = Subject { instance, machine, accelerator: Accelerator::Kvm, disk_limits: DiskLimits::default() };
        Poller::new(guest.agent.clone(), subject, secrets, || {})
    }

    #[tokio::test]
    async fn an_idle_guest_gets_one_call_in_each_period() {
        let guest = FakeGuest::start(json!({"exited": true, "exitcode": 0}));
        let (poller, mut last_heartbeat) = (poller(&guest), Instant::now());
        // The first poll also connects, and sets the guest up.
        poller.poll(MonitorConfig::default(), &mut last_heartbeat).await.unwrap();
        guest.take_commands();
        let first_answer = poller.observations.borrow().last_answer.unwrap();

        assert_eq!(poller.poll(MonitorConfig::default(), &mut last_heartbeat).await.unwrap(), HEARTBEAT_PERIOD);
        assert_eq!(guest.take_commands(), ["guest-get-time"]);
        assert!(poller.observations.borrow().last_answer.unwrap() > first_answer);
    }

    #[tokio::test]
    async fn a_shutdown_is_timed_from_its_request_however_often_the_guest_answers() {
        let guest = FakeGuest::start(json!({"exited": true, "exitcode": 0}));
        let poller = poller(&guest);
        let began_after = async |shut_down| {
            poller.poll(MonitorConfig { shut_down, ..MonitorConfig::default() }, &mut Instant::now()).await.unwrap();
            poller.observations.borrow().shutdown_began
        };
        let began = began_after(true).await.unwrap();
        assert_eq!([began_after(true).await, began_after(false).await], [Some(began), None]);
    }
}
