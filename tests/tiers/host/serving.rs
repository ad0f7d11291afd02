//! `serve` and its embedded host API, on a host where no VM has room to boot.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use nestkube::host::{
    files,
    launcher::{Confinement, Handover, ProcessSpec},
    program, store,
};
use serde_json::json;

use crate::support::{
    Installation, Undo, alive, assert_has, cluster, condition, eventually, kill, process_in, processes, scratch,
    server_program, sh, when,
};

#[test]
fn a_cluster_without_room_gets_no_gateway_and_is_deleted_whatever_else_is_in_the_state_folder() {
    let installation = Installation::new();
    let (folders, host) = (&installation.folders, installation.serve(&["--memory-limit", "1Gi"]));
    host.apply(&cluster("a", json!({"acceleration": "Emulated"})));
    host.wait("lc/a", "Ready", "False InsufficientMemory", 120);
    eventually("the site's report", 60, || when(host.list("clustersites"), |sites| sites[0]["status"].is_object()));
    assert_eq!(installation.host_folders(), Vec::<PathBuf>::new());

    for parent in [folders.vms(), folders.sites(), folders.snapshots()] {
        files::create_folder(&parent.join("foreign")).unwrap();
        for stray in ["notes.txt", "foreign/owner.json", "foreign/vm.json"] {
            files::write(&parent.join(stray), "not JSON").unwrap();
        }
    }
    installation.run("down --all --timeout 60s").ok();
    assert_eq!(process_in(&folders.serve()), None);
    assert!(folders.vms().join("notes.txt").exists());
}

#[test]
fn a_trials_process_ends_with_its_caller_and_a_vms_does_not() {
    let [vm, trial] = [super::launcher(), super::launcher().tied()].map(|launcher| {
        let folder = scratch();
        let (program, arguments) = (program::find("sleep").unwrap(), vec!["sleep".into(), "600".into()]);
        let order = ProcessSpec {
            program,
            arguments,
            confinement: Confinement::OwnFiles,
            yields: false,
            long_time_slices: false,
        };
        let caller = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(launcher.launch(folder.path(), order, Handover::default())).unwrap();
            process_in(folder.path()).unwrap()
        });
        caller.join().unwrap()
    });
    eventually("the trial to end", 30, || when(alive(trial), |alive| !alive));
    assert!(alive(vm));
    kill(vm);
}

#[test]
fn a_full_standard_error_is_no_panic() {
    let (installation, full) = (Installation::without_images(), std::fs::File::create("/dev/full").unwrap());
    // `serve` logs its metrics address, and then prints that this names no server.
    let kubeconfig = installation.root.path().join("kubeconfig");
    files::write(&kubeconfig, "kind: Config").unwrap();
    let status = installation.command().args(["serve", "--kubeconfig"]).arg(kubeconfig).stderr(full).status().unwrap();
    assert!(installation.folders.serve().exists());
    assert_eq!(status.code(), Some(1));
}

fn etcd_of(installation: &Installation) -> u32 {
    let store = installation.folders.state.join("store").display().to_string();
    processes().into_iter().find(|(_, command)| command.starts_with(&store) && command.contains("/etcd ")).unwrap().0
}

/// Fills the store with links to the cached programs, which takes no room or time. Returns that folder.
fn link_programs(installation: &Installation) -> PathBuf {
    let subfolder = store::host_api_programs(&installation.folders);
    let programs = subfolder.current().unwrap().expect("run `make prepare`");
    let copy = subfolder.stored.join(&programs.manifest.id);
    files::create_folder(&copy).unwrap();
    for file in files::entries(&programs.folder).unwrap() {
        symlink(&file, copy.join(files::name(&file))).unwrap();
    }
    copy
}

#[test]
fn the_releases_etcd_data_is_opened_and_after_damage_is_restored_with_every_disk() {
    let installation = Installation::without_images();
    let folders = &installation.folders;
    let backups = || files::entries(&folders.host_api().join("backups")).unwrap();

    let etcd = link_programs(&installation).join("etcd");
    let new_etcd = fs::read_link(&etcd).unwrap();
    let use_etcd = |program: PathBuf| fs::remove_file(&etcd).and_then(|()| symlink(program, &etcd)).unwrap();

    use_etcd(server_program("etcd-3.4"));
    let host = installation.serve(&[]);
    let runs_old_etcd =
        || fs::read_link(format!("/proc/{}/exe", etcd_of(&installation))).unwrap().ends_with("etcd-3.4");
    assert!(runs_old_etcd());
    host.apply(&cluster("a", json!({})));
    let uid = host.get("lc/a")["metadata"]["uid"].take();
    installation.stop_serve();
    files::remove(&folders.host_api().join("backups")).unwrap();

    use_etcd(new_etcd);
    let host = installation.serve(&[]);
    assert!(!runs_old_etcd());
    assert_eq!(host.get("lc/a")["metadata"]["uid"], uid);
    let backup = eventually("a backup", 60, || when(backups(), |all| !all.is_empty())).remove(0);
    installation.run("recover").refused(&["has not failed"]);

    // Damage under a running `serve`, and then before one.
    let damage = || files::write(&folders.etcd_database(), [0xff; 1 << 16]).unwrap();
    damage();
    kill(etcd_of(&installation));
    eventually("the failure", 60, || {
        when(folders.host_api().join("etcd-failure").exists(), |is_recorded| *is_recorded)
    });
    let explanation = ["etcd cannot start", "invalid database", "`nestkube recover`", &files::name(&backup)];
    installation.run("list").refused(&explanation);
    installation.stop_serve();
    let refused = installation.run("down a");
    assert!(!refused.stderr.contains("goroutine"), "{refused:?}");
    refused.refused(&explanation);
    files::remove(&folders.host_api().join("etcd-failure")).unwrap();
    installation.run("doctor").refused(&explanation);

    let disk = folders.vms().join("newer-than-the-backup/disk.qcow2");
    files::create_folder(disk.parent().unwrap()).unwrap();
    files::write(&disk, "data").unwrap();
    let torn = backup.with_file_name("29990101T000000.000Z.db");
    files::write(&torn, &fs::read(&backup).unwrap()[..8192]).unwrap();
    let restored = installation.run("recover").ok();
    assert!(!restored.contains("29990101"), "{restored}");
    assert_has(&restored, &["Restored", "before-restore-"]);
    let host = installation.serve(&[]);
    assert_eq!(host.get("lc/a")["metadata"]["uid"], uid);
    host.run("delete lc/a --timeout=60s").ok();
    // As if the restored objects had asked for it.
    fs::remove_file(disk).unwrap();
    let kept = files::entries(&folders.state).unwrap().into_iter().find(|it| files::name(it).starts_with("before-"));
    assert_eq!(fs::read_to_string(kept.unwrap().join("vms/newer-than-the-backup/disk.qcow2")).unwrap(), "data");
}

#[test]
fn on_a_full_disk_serve_lives_and_starts_and_down_works() {
    // First, so that it is unmounted last.
    let _disk;
    let mut installation = Installation::without_images();
    let disk = installation.root.path().join("small");
    installation.folders.state = disk.join("state");
    let (folders, disk) = (&installation.folders, disk.display());
    _disk = Undo::after(
        &format!("mkdir {disk}; mount -t tmpfs -o size=600m tmpfs {disk}"),
        &format!("umount --lazy {disk}"),
    );
    link_programs(&installation);
    let fill = || sh(&format!("cat /dev/zero >>{disk}/filler")).refused(&["No space left"]);

    let host = installation.serve(&[]);
    installation.kill_serve();
    fill();
    // This starts `serve` with its log on that disk.
    installation.run("down missing").refused(&["there is no cluster"]);
    let (serve, etcd) = (process_in(&folders.serve()), etcd_of(&installation));

    fill();
    // These make the database grow.
    for name in ["a", "b", "c", "d"] {
        let mut large = cluster(name, json!({}));
        large["metadata"]["annotations"] = json!({"padding": "x".repeat(200 << 10)});
        host.send("create", &large).ok();
    }
    installation.run("down a --timeout 60s").ok();
    assert_eq!((process_in(&folders.serve()), etcd_of(&installation)), (serve, etcd));
    assert_eq!(host.names("lc"), ["b", "c", "d"]);
}

#[test]
fn on_a_full_disk_serve_starts_on_a_host_api_that_the_user_names() {
    // First, so that it is unmounted last.
    let _disk;
    let (owner, mut installation) = (Installation::without_images(), Installation::without_images());
    link_programs(&owner);
    let (host, kubeconfig) = super::lifecycle::plain_host_api(&owner);
    let disk = installation.root.path().join("small");
    installation.folders.state = disk.join("state");
    let disk = disk.display();
    _disk = Undo::after(
        &format!("mkdir {disk}; mount -t tmpfs -o size=200m tmpfs {disk}"),
        &format!("umount --lazy {disk}"),
    );
    installation.serve(&["--kubeconfig", &kubeconfig]);
    host.apply(&cluster("a", json!({})));
    host.wait("lc/a", "Ready", "False", 60);

    // The second time, the copy of the kubeconfig has to be written again.
    for namespace in ["default", "other"] {
        installation.kill_serve();
        let mut user = host.clone();
        user.kubeconfig = kubeconfig.clone().into();
        user.run(&format!("config set-context --current --namespace={namespace}")).ok();
        sh(&format!("cat /dev/zero >>{disk}/filler")).refused(&["No space left"]);
        installation.serve(&["--kubeconfig", &kubeconfig]);
    }
    installation.run("down a -n default --timeout 60s").ok();
    assert_eq!(host.names("lc"), [""; 0]);
}

#[test]
fn no_command_reports_a_ready_that_the_last_operator_left() {
    let (owner, installation) = (Installation::without_images(), Installation::without_images());
    link_programs(&owner);
    let (host, kubeconfig) = super::lifecycle::plain_host_api(&owner);
    // The operator cannot change a status while this policy stands, but `serve` may withdraw one.
    let policy = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "slow"}, "spec": spec});
    let rule = json!({"apiGroups": ["nestkube.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["localclusters/status"]});
    let allowed = "object.status.conditions.exists(it, it.reason in ['Ready', 'Unconfirmed'])";
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]});
    host.apply(&policy("ValidatingAdmissionPolicy", spec));
    host.apply(&policy(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "slow", "validationActions": ["Deny"]}),
    ));
    host.apply(&cluster("a", json!({"controlPlane": {"machine": {"image": "own"}}})));
    let report = |reason: &str| {
        let conditions = ["Ready", "DNSHealthy"].map(|kind| {
            json!({"type": kind, "status": "True", "reason": reason, "message": "", "observedGeneration": 1,
                   "lastTransitionTime": "2020-01-01T00:00:00Z"})
        });
        let status =
            json!({"observedGeneration": 1, "phase": "Ready", "kubeconfigSecret": "a", "conditions": conditions});
        host.patch("lc/a --subresource=status", json!({"status": status}))
    };
    eventually("the policy", 60, || when(report("Other"), |ran| ran.stderr.contains("slow")));
    report("Ready").ok();

    let command = |words: &str| installation.run(&format!("{words} --kubeconfig {kubeconfig}"));
    let assert_nothing_is_true = || {
        for shown in [command("list").ok(), command("status a").ok()] {
            assert!(shown.contains("Unconfirmed") && !shown.contains("True"), "{shown}");
        }
    };
    assert_nothing_is_true();
    command("up a --timeout 1s --wait-for DNSHealthy").refused(&["gave up on a"]);
    assert!(condition(&host.get("lc/a"), "Ready").starts_with("Unknown Unconfirmed"));
    assert_nothing_is_true();

    host.run("delete validatingadmissionpolicybinding/slow").ok();
    host.wait("lc/a", "Ready", "False", 60);
}
