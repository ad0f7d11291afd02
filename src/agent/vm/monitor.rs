//! The long work beside a running VM: listening for its guest, keeping its clock right, checking its health, and seeing
//! its task through.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{
    agent::{Result, TaskSecrets, task_secret},
    api::{
        health::Finding,
        machine::Accelerator,
        names::{TASK_FILES_KEY, TASK_SCRIPT_KEY},
        node_vm::{Task, TaskKind, TaskState, TaskStatus},
    },
    host::process::Process,
    k8s::controller::Background,
    vm::{
        self,
        command::PlainName,
        guest_agent::GuestAgent,
        health::{self, Role},
        setup::Setup,
        task,
    },
};

const PING_PERIOD: Duration = Duration::from_secs(10);
const LONGEST_COPY: Duration = Duration::from_hours(12);
const RETRY_PERIOD: Duration = Duration::from_millis(500);
const SECRET_POLL: Duration = Duration::from_millis(50);

/// What a monitor is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// The number of the pause after which the guest is to be refreshed.
    pub refresh: Option<u32>,
    pub task: Option<Task>,
    pub shut_down: bool,
    /// Set once the guest is a node, whose health is then checked.
    pub role: Option<Role>,
}

impl Work {
    /// The checks rest while a guest is being refreshed or shut down.
    fn role_to_check(&self) -> Option<Role> {
        self.role.filter(|_| self.refresh.is_none() && !self.shut_down)
    }
}

/// What has been heard of a guest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heard {
    pub answered: bool,
    /// Since the last answer, or else since listening began.
    pub silence: Duration,
    pub task: Option<TaskStatus>,
    pub refreshed: Option<u32>,
    /// `None` until the health checks have a result.
    pub findings: Option<Vec<Finding>>,
}

struct News {
    answered: bool,
    since: Instant,
    refreshed: Option<u32>,
    task: Option<TaskStatus>,
    findings: Option<Vec<Finding>>,
}

pub struct Monitor {
    pub guest: Arc<GuestAgent>,
    /// The start of the VM that this monitor belongs to.
    pub start: u32,
    wanted: watch::Sender<Work>,
    news: watch::Receiver<News>,
    _listening: Background,
}

struct Listener<Wake> {
    guest: Arc<GuestAgent>,
    secrets: TaskSecrets,
    limit: Duration,
    setup: Setup,
    news: watch::Sender<News>,
    wake: Wake,
}

impl Monitor {
    /// Watches until the process ends. `wake` is called then, and whenever there is something new to report.
    pub fn spawn(
        guest: GuestAgent,
        process: Process,
        start: u32,
        accelerator: Accelerator,
        secrets: TaskSecrets,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let guest = Arc::new(guest);
        let (wanted, tasks) = watch::channel(Work::default());
        let (sender, news) = watch::channel(News {
            answered: false,
            since: Instant::now(),
            task: None,
            refreshed: None,
            findings: None,
        });
        let limit = accelerator.tuning().task_timeout;
        let listener = Listener { guest: guest.clone(), secrets, limit, setup: Setup::default(), news: sender, wake };
        let listening = Background::spawn(async move {
            tokio::select! {
                () = listener.listen(tasks.clone()) => {}
                () = listener.check_health(tasks) => {}
                _ = process.exited() => {}
            }
            (listener.wake)();
        });
        Self { guest, start, wanted, news, _listening: listening }
    }

    pub fn wanted(&self) -> Work {
        self.wanted.borrow().clone()
    }

    pub fn want(&self, work: Work) {
        self.wanted.send_replace(work);
    }

    pub fn heard(&self) -> Heard {
        let news = self.news.borrow();
        Heard {
            answered: news.answered,
            silence: news.since.elapsed(),
            task: news.task.clone(),
            refreshed: news.refreshed,
            findings: news.findings.clone(),
        }
    }
}

impl<Wake: Fn()> Listener<Wake> {
    async fn listen(&self, mut tasks: watch::Receiver<Work>) {
        let mut clock_checked = Instant::now();
        loop {
            let wanted = tasks.borrow_and_update().clone();
            // A guest that awaits its refresh gets its clock from that.
            let is_settled = self.news.borrow().answered && wanted.refresh.is_none() && !wanted.shut_down;
            if is_settled && clock_checked.elapsed() >= PING_PERIOD {
                self.correct_clock().await;
                clock_checked = Instant::now();
            }
            let pause = self.step(wanted).await.unwrap_or_else(|error| {
                tracing::debug!(%error, "no news of a guest");
                RETRY_PERIOD
            });
            let _ = tokio::time::timeout(pause, tasks.changed()).await;
        }
    }

    /// This runs beside [`Self::listen`], which a task can keep waiting.
    async fn check_health(&self, mut work: watch::Receiver<Work>) {
        loop {
            let role = work.borrow_and_update().role_to_check();
            let checking = async {
                match role {
                    Some(role) => health::monitor(&self.guest, role, |found| self.publish_findings(Some(found))).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = checking => {}
                changed = work.wait_for(|work| work.role_to_check() != role) => if changed.is_err() { return },
            }
            self.publish_findings(None);
        }
    }

    fn publish_findings(&self, findings: Option<Vec<Finding>>) {
        if self.news.send_if_modified(|news| std::mem::replace(&mut news.findings, findings) != news.findings) {
            (self.wake)();
        }
    }

    async fn correct_clock(&self) {
        match vm::refresh::correct_drift(&self.guest).await {
            Ok(None) => {}
            Ok(Some(step)) => tracing::info!(seconds = step.as_secs_f64(), "corrected a guest's clock"),
            Err(error) => tracing::debug!(%error, "cannot check a guest's clock"),
        }
    }

    fn publish(&self, task: Option<TaskStatus>) {
        let mut changed = false;
        self.news.send_modify(|news| {
            changed = !news.answered || task.is_some() && task != news.task;
            (news.answered, news.since, news.task) = (true, Instant::now(), task.or(news.task.take()));
        });
        if changed {
            (self.wake)();
        }
    }

    /// Asks the guest one thing, and returns how long to wait before the next.
    async fn step(&self, Work { refresh, task: wanted, shut_down, .. }: Work) -> Result<Duration> {
        if shut_down {
            self.guest.ping().await?;
            self.publish(None);
            // The guest agent ends before it can answer.
            let _ = self.guest.run(&["bash", "-c", include_str!("../../vm/shut-down.sh")], &[]).await;
            return Ok(PING_PERIOD);
        }
        if refresh.is_some() && refresh != self.news.borrow().refreshed {
            vm::refresh::refresh(&self.guest).await?;
            self.news.send_modify(|news| (news.answered, news.since, news.refreshed) = (true, Instant::now(), refresh));
            (self.wake)();
        }
        let ended =
            |task: &Task| (self.news.borrow().task.iter()).any(|it| it.id == task.id && it.state != TaskState::Running);
        let Some(wanted) = wanted.filter(|task| !ended(task)) else {
            self.guest.ping().await?;
            self.publish(None);
            self.setup.ensure(&self.guest).await?;
            return Ok(PING_PERIOD);
        };
        let id = PlainName::try_from(wanted.id)?;
        let known = self.news.borrow().task.clone().filter(|known| known.id == id.to_string());
        let progress = task::progress(&self.guest, &id, known.as_ref().map(|known| known.step.as_str())).await?;
        let begun = progress.is_some();
        self.publish(progress);
        if begun {
            return Ok(task::POLL);
        }
        self.setup.ensure(&self.guest).await?;
        let Some(mut data) = task_secret(&self.secrets, &wanted.secret_name).await?.and_then(|secret| secret.data)
        else {
            return Ok(SECRET_POLL);
        };
        let [script, files] = [TASK_SCRIPT_KEY, TASK_FILES_KEY].map(|key| data.remove(key).unwrap_or_default().0);
        let limit = if wanted.kind == TaskKind::FetchStorage { LONGEST_COPY } else { self.limit };
        match task::start(&self.guest, &id, limit, &String::from_utf8_lossy(&script), &files).await {
            Err(refusal @ vm::Error::Refused { .. }) => self.publish(Some(TaskStatus {
                id: id.to_string(),
                state: TaskState::Failed,
                step: "start".into(),
                last_lines: Some(refusal.to_string()),
                milliseconds: None,
            })),
            started => started?,
        }
        Ok(Duration::ZERO)
    }
}
