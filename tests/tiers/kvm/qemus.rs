//! The host tier's save and restore tests, with each QEMU that Debian's users have, on KVM and under emulation.

use std::path::{Path, PathBuf};

use nestkube::api::machine::Accelerator;

use super::{debian::Debian, prepared};
use crate::support::{NESTKUBE, assert_saves_and_restores, sh};

fn on_kvm(version: &str) {
    let host = Debian::start();
    host.send(&prepared("qemus"), version, "~/qemus", "whole");
    // The test program has nestkube's path built in.
    for program in [std::env::current_exe().unwrap(), PathBuf::from(NESTKUBE)] {
        let folder = format!("{:?}", program.parent().unwrap());
        host.sh(&format!("sudo mkdir -p {folder}; sudo chown tester {folder}")).ok();
        host.send_file(&program, &folder);
    }
    host.send_file(Path::new("scripts/in-namespace"), "~/checkout/scripts");
    host.send_file(Path::new("tests/tools/far_link.py"), "~/checkout/tests/tools");
    assert_saves_and_restores(version, Accelerator::Kvm, "~tester/qemus", |script| {
        host.sh_with_input("checkout/scripts/in-namespace sh -ec \"$(cat)\"", script)
    });
}

fn emulated(version: &str) {
    assert_saves_and_restores(version, Accelerator::Emulated, &format!("{:?}", prepared("qemus")), sh);
}

#[test]
fn qemu_7_2_saves_and_restores_on_kvm() {
    on_kvm("7.2");
}

#[test]
fn qemu_10_0_saves_and_restores_on_kvm() {
    on_kvm("10.0");
}

#[test]
fn qemu_11_1_saves_and_restores_on_kvm() {
    on_kvm("11.1");
}

#[test]
fn qemu_7_2_saves_and_restores_under_emulation() {
    emulated("7.2");
}

#[test]
fn qemu_10_0_saves_and_restores_under_emulation() {
    emulated("10.0");
}

#[test]
fn qemu_11_1_saves_and_restores_under_emulation() {
    emulated("11.1");
}
