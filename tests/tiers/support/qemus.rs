//! Running the host tier's save and restore tests again, with another QEMU or accelerator.

use nestkube::api::machine::Accelerator;

use super::Ran;

const SAVE_AND_RESTORE_TESTS: [&str; 2] = [
    "host::guests::a_guest_is_saved_and_started_twice_from_copy_on_write_memory_and_a_copy_is_saved_in_its_turn",
    "host::survival::a_guest_runs_on_with_a_new_gateway_and_after_a_full_disk",
];

/// What the host tier's guests run on: emulation, unless NESTKUBE_TEST_ACCELERATOR says KVM.
pub fn test_accelerator() -> Accelerator {
    let chosen = std::env::var("NESTKUBE_TEST_ACCELERATOR");
    chosen.map_or(Accelerator::Emulated, |name| serde_json::from_value(name.into()).unwrap())
}

/// `sh` runs a script as root inside scripts/in-namespace, where this test program is at its usual path. `qemus` is the
/// folder that scripts/unpack-qemus has filled, as a word of that script.
pub fn assert_saves_and_restores(version: &str, accelerator: Accelerator, qemus: &str, sh: impl FnOnce(&str) -> Ran) {
    let script = format!(
        "mkdir -p /run/qemus; mountpoint -q /run/qemus || mount --bind {qemus} /run/qemus
         export PATH=/run/qemus/{version}/bin:$PATH NESTKUBE_TEST_ACCELERATOR={}
         qemu-system-x86_64 --version
         {:?} --test-threads 1 --nocapture --exact {}",
        accelerator.as_str(),
        std::env::current_exe().unwrap(),
        SAVE_AND_RESTORE_TESTS.join(" "),
    );
    let ran = sh(&script);
    eprintln!("{}", ran.stderr);
    let passed = format!("{} passed", SAVE_AND_RESTORE_TESTS.len());
    super::assert_has(&ran.ok(), &[&format!("version {version}."), &passed]);
}
