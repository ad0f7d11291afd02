//! Keeping a KVM guest's paravirtual clock running across a save and a restore.
//!
//! A QEMU that has never run overwrites the kvmclock value with its own age when it migrates, and all saved memory
//! passes through such a QEMU. Restored with that value, the guest's clock would jump back by its whole uptime. QEMU
//! ignores a value that is marked as unreliable, and computes the clock from the guest's own memory and time-stamp
//! counter instead. The mark is set when a state is loaded, so it applies to every stored snapshot.

/// The start of the subsection in a migration stream: its type, the length of its name, the name, and version 1.
/// The flag is the next byte. The stream's JSON description has the name too, but without this framing.
const RELIABLE_FLAG_HEADER: &[u8] = b"\x05\x1akvmclock/clock_is_reliable\0\0\0\x01";

/// Marks the kvmclock value in QEMU's saved device state as unreliable. An emulated guest's state has none.
pub fn mark_unreliable(device_state: &mut [u8]) {
    let mut candidates = device_state.windows(RELIABLE_FLAG_HEADER.len() + 1);
    if let Some(start) = candidates.position(|bytes| bytes.starts_with(RELIABLE_FLAG_HEADER)) {
        device_state[start + RELIABLE_FLAG_HEADER.len()] = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flag_changes_and_not_the_description_that_names_it() {
        let name = "kvmclock/clock_is_reliable";
        let description = format!(r#"{{"vmsd_name": "{name}", "version": 1}}"#);
        let state = |flag: u8| {
            [&[1, 1, 5, name.len() as u8], name.as_bytes(), &[0, 0, 0, 1, flag, 0x7e], description.as_bytes()].concat()
        };
        for (mut saved, expected) in [(state(1), state(0)), (description.clone().into(), description.clone().into())] {
            mark_unreliable(&mut saved);
            assert_eq!(saved, expected);
        }
    }
}
