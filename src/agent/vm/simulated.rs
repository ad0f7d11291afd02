//! For the simulation: the real planner of a VM, on a host that exists only in memory.

use std::time::Duration;

use super::{
    Record,
    monitor::{GuestState, MonitorConfig},
    observe::{Capacity, Observed},
    plan::{Plan, Step, plan},
    record::Clock,
};
use crate::{
    api::{
        health::{Finding, Part, Symptom},
        impairment::ImpairmentReport,
        node_vm::{NodeVM, NodeVMStatus, Task, TaskStatus},
        site::SiteNetwork,
        units::Size,
    },
    vm::command::{Hardware, KvmFeatures},
};

#[derive(Clone, Default)]
pub struct Machine {
    record: Option<Record>,
    monitor: Option<(GuestState, MonitorConfig)>,
    is_running: bool,
    is_paused: bool,
    has_saved_memory: bool,
    has_booted: bool,
    pub is_hung: bool,
    /// The next boot starts the kubelet again.
    pub has_stopped_kubelet: bool,
    pub boots: u32,
}

pub enum Outcome {
    Acted,
    Report(Box<NodeVMStatus>),
    Ended { keeps_disk: bool },
}

impl Machine {
    pub fn works(&self) -> bool {
        self.is_running && self.has_booted && !self.is_paused && !self.is_hung
    }

    pub fn has_disk(&self) -> bool {
        self.record.is_some()
    }

    pub fn kill(&mut self) {
        self.is_running = false;
    }

    pub fn lose_disk(&mut self) {
        *self = Self::default();
    }

    pub fn restart_agent(&mut self) {
        self.monitor = None;
    }

    /// One step of the agent. `gateway` is the instance and its network.
    pub fn step(&mut self, vm: &NodeVM, gateway: Option<(String, SiteNetwork)>) -> Outcome {
        let (plenty, instance) = (Size::from_gib(999), gateway.as_ref().map(|it| it.0.clone()).unwrap_or_default());
        let observed = Observed {
            record: self.record.clone(),
            running: self.is_running,
            monitor: self.monitor.clone(),
            gateway,
            run_state: self.is_running.then(|| if self.is_paused { "paused" } else { "running" }.into()),
            saved: self.has_saved_memory,
            capacity: Capacity {
                memory_limit: plenty,
                disk_free: plenty,
                image_copy: Some(Size::default()),
                ..Capacity::default()
            },
            ..Observed::default()
        };
        match plan(vm, &observed) {
            Plan::Do(step) => self.take(vm, step, instance),
            Plan::Report(status) => return Outcome::Report(status.into()),
            Plan::Destroy { given_up } => return Outcome::Ended { keeps_disk: given_up.is_some() },
        }
        Outcome::Acted
    }

    fn take(&mut self, vm: &NodeVM, step: Step, gateway: String) {
        let starts_qemu = matches!(step, Step::Start(_) | Step::Restore(_));
        assert!(!(starts_qemu && self.is_running), "{} gets a second QEMU", vm.spec.node_name);
        match step {
            Step::Admit(SiteNetwork { ranges, .. }) => {
                assert!(!vm.is_provisioned(), "{} gets an empty disk", vm.spec.node_name);
                let hardware = Hardware {
                    uuid: "u".to_owned().try_into().unwrap(),
                    host_name: vm.spec.node_name.clone().try_into().unwrap(),
                    slot: vm.spec.slot,
                    address: ranges.on_link(ranges.node(vm.spec.slot)),
                    gateway: ranges.gateway(),
                    machine: vm.spec.machine.clone(),
                    accelerator: vm.spec.accelerator,
                    machine_version: (7, 2),
                    on_lan: false,
                    kvm_features: KvmFeatures::Requested,
                    balloon: true,
                    vhost_net: false,
                };
                self.record = Some(Record::new(vm.spec.image.clone(), hardware));
            }
            Step::Fork(_) | Step::DiscardMemory(_) => unreachable!("the simulation has no snapshot"),
            Step::Start(before) => {
                assert!(!self.has_saved_memory, "{} boots from a disk that saved memory counts on", vm.spec.node_name);
                let (starts, unanswered_starts) = (before.starts + 1, before.unanswered_starts + 1);
                let record = Some(Record { gateway, starts, unanswered_starts, clock: Clock::Right, ..before });
                *self = Self { record, is_running: true, boots: self.boots + 1, ..Self::default() };
            }
            Step::Hibernate(record) => {
                (self.record, self.is_paused, self.has_saved_memory) = (Some(record.paused()), true, true);
            }
            Step::Restore(record) => {
                (self.record, self.monitor) = (Some(Record { gateway, clock: Clock::Stopped, ..record }), None);
                (self.is_running, self.is_paused, self.has_saved_memory) = (true, true, false);
            }
            Step::Pause(record) => (self.record, self.is_paused) = (Some(record.paused()), true),
            Step::Resume(record) => {
                (self.record, self.monitor) = (Some(Record { clock: Clock::Behind, ..record }), None);
                self.is_paused = false;
            }
            Step::Stop(_) => self.is_running = false,
            Step::StartMonitor(_, config) => self.monitor = Some((Default::default(), config)),
            Step::WriteRecord(record) => self.record = Some(record),
            Step::ConfigureMonitor(config) => self.monitor.as_mut().unwrap().1 = config,
        }
    }

    /// Lets time pass, during which a guest that hangs does not answer.
    pub fn wait(&mut self, time: Duration) {
        if let Some((guest, _)) = self.monitor.as_mut().filter(|_| self.is_hung) {
            guest.silence += time;
        }
    }

    /// The guest runs for a while, and answers its monitor. Returns the task that it is asked about.
    pub fn run(&mut self) -> Option<Task> {
        self.has_booted |= self.is_running && !self.is_paused;
        let works = self.works();
        let (guest, config) = self.monitor.as_mut().filter(|_| works)?;
        (guest.answered, guest.silence, guest.refreshed) = (true, Duration::ZERO, config.refresh.or(guest.refreshed));
        let stopped = Finding { part: Part::Kubelet, symptom: Symptom::NotRunning };
        guest.findings = config.role.map(|_| Vec::from_iter(self.has_stopped_kubelet.then_some(stopped)));
        let active = config.impairments.iter().map(|impairment| impairment.id.clone()).collect();
        guest.impairments = Some(ImpairmentReport { active, error: None });
        self.is_running = !config.shut_down;
        config.task.clone().filter(|_| self.is_running)
    }

    pub fn tell(&mut self, task: TaskStatus) {
        self.monitor.as_mut().unwrap().0.task = Some(task);
    }
}
