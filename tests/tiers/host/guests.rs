//! Guests without an agent: tasks, confinement, and saved memory.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use nestkube::{
    api::{
        addressing::{DEFAULT_RANGES, Slot},
        machine::{Accelerator, Machine},
        node_vm::{TaskState, TaskStatus},
        units::Size,
    },
    host::{
        bundle, files,
        launcher::{Confinement, Handover, LOG, ProcessSpec},
        process::Process,
        tools,
    },
    kubeadm::tasks,
    vm::{
        Start, Vm, accelerator,
        command::{Hardware, KvmFeatures, Memory, PlainName},
        guest_agent::GuestAgent,
        precopy::Precopy,
        refresh::refresh,
        saved_memory::Incoming,
        task,
    },
};

use super::{TestGateway, default_network, launcher, node_image};
use crate::support::{
    READ_CLOCKS, assert_clocks_run, assert_has, eventually, kill, process_in, run, scratch, stage, test_accelerator,
    when,
};

/// A file of the node image that is larger than a few blocks, and that nothing needs.
const IN_IMAGE: &str = "/usr/bin/tcpdump";

/// A VM behind a gateway of its own.
pub struct Guest {
    vm: Vm,
    pub agent: GuestAgent,
    gateway: TestGateway,
}

fn hardware() -> Hardware {
    let qemu = tools::qemu_version().unwrap();
    Hardware {
        uuid: "7e57ab1e-0000-4000-8000-000000000000".to_owned().try_into().unwrap(),
        host_name: "guest".to_owned().try_into().unwrap(),
        slot: Slot::FIRST,
        address: DEFAULT_RANGES.on_link(DEFAULT_RANGES.node(Slot::FIRST)),
        gateway: DEFAULT_RANGES.gateway(),
        machine: Machine { memory: Size::from_gib(1), disk: Size::from_gib(4), ..Machine::resolve(&None) }
            .with_data_disk(),
        on_lan: false,
        kvm_features: KvmFeatures::Requested,
        accelerator: test_accelerator(),
        machine_version: (qemu.0, qemu.1),
        balloon: false,
        vhost_net: false,
    }
    .fitted_to(qemu, test_accelerator())
}

impl Guest {
    async fn prepare(folder: &Path) -> Self {
        files::create_folder(folder).unwrap();
        let vm = Vm { folder: folder.into() };
        Self { agent: vm.guest_agent(), vm, gateway: TestGateway::start(&default_network(), "127.0.0.1").await }
    }

    async fn tap(&self, slot: Option<Slot>) -> std::os::fd::OwnedFd {
        self.gateway.gateway.open_tap(slot).await.unwrap().0
    }

    async fn answer(&self) {
        for _ in 0..20 {
            if self.agent.ping().await.is_ok() {
                return;
            }
        }
        panic!("the guest does not answer:\n{}", self.vm.last_lines());
    }

    pub async fn boot(folder: &Path) -> Self {
        let guest = Self::prepare(folder).await;
        guest.vm.create_disks(&node_image(), &hardware().machine).unwrap();
        guest.start().await;
        guest
    }

    async fn start(&self) {
        let began = Instant::now();
        let start = Start {
            hardware: &hardware(),
            image: &node_image(),
            tap: self.tap(Some(Slot::FIRST)).await,
            shares: Vec::new(),
            memory: Memory::Anonymous,
            yields: false,
        };
        self.vm.start(&launcher(), start).await.unwrap();
        self.answer().await;
        stage(&format!("booted in {:.2?}", began.elapsed()));
    }

    pub async fn cut_power_and_boot(&mut self) {
        kill(process_in(&self.vm.folder).unwrap());
        self.agent = self.vm.guest_agent();
        self.start().await;
    }

    pub async fn sh(&self, script: &str) -> String {
        let output = self.agent.run(&["bash", "-ec", script], &[]).await.unwrap();
        assert_eq!(output.status, 0, "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    async fn task(&self, id: &str, seconds: u64, script: &str) -> TaskStatus {
        let id = PlainName::try_from(id.to_owned()).unwrap();
        let files = tasks::archive(&[("etc/from-task".into(), "delivered\n")]).unwrap();
        task::start(&self.agent, &id, Duration::from_secs(seconds), script, &files).await.unwrap();
        let mut step = None;
        loop {
            match task::progress(&self.agent, &id, step.as_deref()).await.unwrap().unwrap() {
                running if running.state == TaskState::Running => step = Some(running.step),
                ended => return ended,
            }
        }
    }

    /// Ends the guest, and leaves its memory and disk in `folder`.
    async fn save(self, folder: &Path) -> Vm {
        let (saved, image, began) = (Vm { folder: folder.into() }, node_image(), Instant::now());
        files::create_folder(folder).unwrap();
        let tap = self.tap(None).await;
        let helper = Incoming { hardware: &hardware(), image: &image, launcher: &launcher(), tap, yields: false };
        self.vm.prepare_to_save(helper).await.unwrap();
        let mut copy = Precopy::begin(&self.vm, &image, &hardware().machine).await.unwrap();
        // A small write, once the disk is in step, to a part of it that is still the node image's.
        self.sh(&format!("printf edited | dd of={IN_IMAGE} conv=notrunc,fsync")).await;
        // This leaves more for the pause than a socket holds. It must start now: QEMU pauses a quiet guest by itself.
        self.sh("timeout 8 sh -c 'while :; do head -c 8M /dev/urandom >/run/late; done' &>/dev/null </dev/null &")
            .await;
        copy.send_pass().await.unwrap();
        copy.send_pass().await.unwrap();
        let paused = Instant::now();
        copy.pause().await.unwrap();
        copy.send_rest().await.unwrap();
        copy.resume().await.unwrap();
        stage(&format!("paused for {:.2?}", paused.elapsed()));
        copy.save().await.unwrap();
        self.vm.copy_disks(&self.vm.mirrored(), &saved, &hardware().machine).unwrap();
        self.vm.hand_over_memory(&saved).await.unwrap();
        saved.freeze(&image, &hardware().machine).and_then(|()| saved.seal()).unwrap();
        stage(&format!("saved in {:.2?}", began.elapsed()));
        self.sh("echo too late >>/root/story; sync").await;
        saved
    }

    async fn restore(folder: &Path, saved: &Vm) -> Self {
        let (guest, image, began) = (Self::prepare(folder).await, node_image(), Instant::now());
        saved.lend_to(&guest.vm, &image, &hardware().machine).unwrap();
        let tap = guest.tap(Some(Slot::FIRST)).await;
        let loaded = guest
            .vm
            .load(Incoming { hardware: &hardware(), image: &image, launcher: &launcher(), tap, yields: false })
            .await;
        loaded.unwrap_or_else(|error| panic!("{error}\n{}", guest.vm.last_lines()));
        assert!(!guest.vm.saved().exists(), "the memory could be loaded again");
        guest.vm.resume().await.unwrap();
        refresh(&guest.agent, Default::default()).await.unwrap();
        stage(&format!("restored and refreshed in {:.2?}", began.elapsed()));
        assert_clocks_run(&guest.sh(READ_CLOCKS).await);
        guest
    }

    fn process_status(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", process_in(&self.vm.folder).unwrap())).unwrap()
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        process_in(&self.vm.folder).into_iter().for_each(kill);
    }
}

#[tokio::test]
async fn a_guest_is_saved_and_started_twice_from_copy_on_write_memory_and_a_copy_is_saved_in_its_turn() {
    let root = scratch();
    // /run is memory and /root is disk.
    let append = |word: &str| format!("echo {word} | tee -a /run/story >>/root/story; sync");
    let recall =
        "echo 3 >/proc/sys/vm/drop_caches; cat /run/story /root/story | xargs; cat /proc/sys/kernel/random/boot_id";

    let parent = Guest::boot(&root.path().join("parent")).await;
    parent.sh(&append("parent")).await;
    let boot_id = parent.sh("cat /proc/sys/kernel/random/boot_id").await;
    // A clock that is set back by the uptime shows only if that is long enough.
    parent.sh("until (($(cut -d . -f 1 /proc/uptime) >= 8)); do sleep 1; done").await;
    let edited = parent.sh(&format!("{{ printf edited; tail -c +7 {IN_IMAGE}; }} | md5sum")).await;
    let first = parent.save(&root.path().join("first")).await;
    let frozen = bundle::hash_file(&first.saved().join("memory")).unwrap();

    let (left, right) = (
        Guest::restore(&root.path().join("left"), &first).await,
        Guest::restore(&root.path().join("right"), &first).await,
    );
    // The pages that a copy frees must stay in the file that it shares.
    left.sh("head -c 64M /dev/zero >/run/freed; rm /run/freed; sleep 3").await;
    left.sh(&append("left")).await;
    right.sh(&append("right")).await;
    assert_eq!(left.sh(recall).await, format!("parent left parent left\n{boot_id}"));
    assert_eq!(right.sh(recall).await, format!("parent right parent right\n{boot_id}"));
    assert_eq!(left.sh(&format!("md5sum <{IN_IMAGE}")).await, edited);
    let mapping = left.process_status("maps").lines().find(|line| line.contains("/memory")).unwrap().to_owned();
    assert_has(&mapping, &[" rw-p "]);

    let second = left.save(&root.path().join("second")).await;
    assert_eq!(bundle::hash_file(&first.saved().join("memory")).unwrap(), frozen);
    drop(right);
    files::remove(&first.folder).unwrap();

    let grandchild = Guest::restore(&root.path().join("grandchild"), &second).await;
    assert_eq!(grandchild.sh(recall).await, format!("parent left parent left\n{boot_id}"));
    grandchild.gateway.wait_for_egress();
    assert_eq!(grandchild.sh("curl -sS --max-time 60 http://outside.test/").await, "hello from outside\n");
    super::health::assert_checks_follow_the_guest(&grandchild.agent).await;
}

#[tokio::test]
async fn an_emulated_guest_has_long_turns_takes_its_clock_rate_from_the_host_and_keeps_time() {
    let folder = scratch();
    let guest = Guest::boot(folder.path()).await;
    let qemu = process_in(&guest.vm.folder).unwrap().to_string();
    // chrt fails if a thread ends while it lists them.
    let list = || run(Command::new("chrt").args(["--all-tasks", "--pid", &qemu]), &[]);
    let threads = eventually("a list of QEMU's threads", 30, || when(list(), |listed| listed.succeeded())).ok();
    assert!(threads.matches("SCHED_BATCH").count() > 2 && !threads.contains("SCHED_OTHER"), "{threads}");

    let log = guest.sh("dmesg").await;
    assert!(log.contains("tsc: Detected") && !log.contains("PIT calibration") && !log.contains("against PIT"), "{log}");

    let before = nestkube::api::Timestamp::now().as_second();
    let time: i64 = guest.sh("date +%s").await.trim().parse().unwrap();
    assert!((before - 3..=nestkube::api::Timestamp::now().as_second() + 3).contains(&time), "{time} at {before}");
}

#[tokio::test]
async fn a_guest_gives_the_pages_that_it_frees_back_to_the_host() {
    let folder = scratch();
    let guest = Guest::boot(folder.path()).await;
    let qemu = Process::find(&guest.vm.folder).unwrap().unwrap();
    guest.sh("tr '\\0' a </dev/zero | head -c 300M >/dev/shm/bulk").await;
    let full = qemu.memory().await.unwrap();
    guest.sh("rm /dev/shm/bulk").await;
    let until_returned = async {
        while full.minus(qemu.memory().await.unwrap()) < Size::from_mib(200) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(300), until_returned).await.expect("QEMU keeps the pages");
}

#[tokio::test]
async fn a_task_runs_once_and_a_failure_keeps_its_step_and_last_lines() {
    let root = scratch();
    let guest = Guest::boot(root.path()).await;
    for _ in 0..2 {
        assert_eq!(guest.task("once", 300, "cat /etc/from-task >>/run/count").await.state, TaskState::Succeeded);
    }
    assert_eq!(guest.sh("cat /run/count").await, "delivered\n");

    let failed = guest.task("fails", 300, "step one; step 'step two'; echo the cause >&2; false; step three").await;
    assert_eq!((failed.state, failed.step.as_str()), (TaskState::Failed, "step two"));
    assert_has(&failed.last_lines.unwrap(), &["the cause"]);
    assert_has(&guest.task("hangs", 5, "sleep 1000").await.last_lines.unwrap(), &["stopped after 5 seconds"]);
    guest.sh("mkdir /var/lib/nestkube/tasks/interrupted").await;
    assert_has(&guest.task("interrupted", 300, "true").await.last_lines.unwrap(), &["The node restarted"]);

    let status = guest.process_status("status");
    assert_has(&status, &["Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000000"]);
    assert!(!status.contains("Uid:\t0\t") && !status.contains("Gid:\t0\t"), "{status}");
    assert_eq!(guest.sh("swapon --show; ls -A /etc/cni/net.d; hostname").await, "guest\n");
}

/// Launches a process whose last word is "ended".
async fn log_of(folder: &Path, order: ProcessSpec, handover: Handover) -> String {
    launcher().launch(folder, order, handover).await.unwrap();
    eventually("the process to end", 60, || when(files::tail(&folder.join(LOG), 9), |log| log.contains("ended")))
}

#[tokio::test]
async fn a_launched_process_opens_the_files_it_was_handed_and_no_others() {
    let root = scratch();
    files::set_mode(root.path(), 0o755).unwrap();
    let [own, other] = ["own", "other"].map(|name| root.path().join(name));
    for path in [&own, &other] {
        fs::write(path, format!("the {} file\n", files::name(path))).unwrap();
    }
    let mut handover = Handover::default();
    let descriptor = handover.add(files::open(&own).unwrap());
    let script = format!("cat /proc/self/fd/{descriptor} \"$0\" >&2; echo ended >&2");
    let arguments = ["sh", "-c", &script, other.to_str().unwrap()].map(String::from).into();
    let order = ProcessSpec {
        program: "/bin/sh".into(),
        arguments,
        confinement: Confinement::OwnFiles,
        yields: false,
        long_time_slices: false,
    };
    let log = log_of(root.path(), order, handover).await;
    assert_has(&log, &["the own file", "other: Permission denied"]);
}

#[tokio::test]
async fn long_turns_and_giving_way_leave_each_other_alone() {
    for (yields, long_time_slices) in [(false, false), (false, true), (true, false), (true, true)] {
        let root = scratch();
        let arguments = ["sh", "-c", "echo $(nice) $(chrt --pid $$) ended >&2"].map(String::from).into();
        let order = ProcessSpec {
            program: "/bin/sh".into(),
            arguments,
            confinement: Confinement::ItsOwn,
            yields,
            long_time_slices,
        };
        let log = log_of(root.path(), order, Handover::default()).await;
        let niceness = (rustix::process::getpriority_process(None).unwrap() + if yields { 5 } else { 0 }).min(19);
        assert!(log.starts_with(&format!("{niceness} ")), "{log}");
        assert_eq!(log.contains("SCHED_BATCH"), long_time_slices, "{log}");
    }
}

/// The trial's way to success cannot be shown with KVM on every machine.
#[tokio::test]
async fn the_trial_boot_passes_on_an_accelerator_that_works() {
    let root = scratch();
    assert_eq!(
        accelerator::try_out(Accelerator::Emulated, &launcher(), &node_image(), &root.path().join("trial")).await,
        Ok(())
    );
    assert!(files::entries(root.path()).unwrap().is_empty());
}
