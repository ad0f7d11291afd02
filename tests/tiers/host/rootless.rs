//! A gateway and a guest need no root.

use std::{fs, time::Instant};

use crate::support::{Installation, USER, assert_has, stage};

#[test]
fn a_user_without_root_gets_a_guest_with_a_way_out() {
    let (_rights, installation) = Installation::of_a_user(true);
    let began = Instant::now();
    installation.run("up a --wait-for InfrastructureReady").ok();
    stage(&format!("a guest answers {:.2?} after `up`", began.elapsed()));
    let processes = installation.host_processes();
    assert_eq!(processes.len(), 2);
    for pid in processes {
        assert_has(
            &fs::read_to_string(format!("/proc/{pid}/status")).unwrap(),
            &[&format!("Uid:\t{USER}\t{USER}\t{USER}")],
        );
    }
    assert_eq!(installation.exec("a", "control-plane-0", "curl -sS http://outside.test/").ok(), "hello from outside\n");
    installation.run("down --all").ok();
    installation.assert_holds_no_cluster();
}
