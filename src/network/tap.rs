//! Tap and tun devices. Each exists only as long as its descriptor is open, so a VM that ends leaves none behind.

use std::{
    ffi::CStr,
    fs::OpenOptions,
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use super::{BRIDGE, bridge};
use crate::{
    api::addressing::Slot,
    host::{Context, Result},
};

/// Creates a tap for QEMU. With a `slot` it is attached to the bridge, and otherwise it is not connected.
pub fn open(slot: Option<Slot>) -> Result<OwnedFd> {
    let (tap, name) = create("", libc::IFF_TAP | libc::IFF_VNET_HDR).doing("make a tap")?;
    if let Some(slot) = slot {
        bridge::ip(&[format!("link set {name} alias slot-{slot} master {BRIDGE} up")])?;
    }
    Ok(tap)
}

/// A tap on the bridge that gives whole frames with finished checksums, and never blocks.
pub fn open_plain() -> Result<OwnedFd> {
    let (tap, name) = create("", libc::IFF_TAP).doing("make a tap")?;
    rustix::io::ioctl_fionbio(&tap, true).map_err(io::Error::from).doing("make a tap")?;
    bridge::ip(&[format!("link set {name} alias tunnel master {BRIDGE} up")])?;
    Ok(tap)
}

/// A device that gives IP packets with finished checksums, and never blocks.
pub(super) fn open_tun(name: &str) -> Result<OwnedFd> {
    let (tun, _) = create(name, libc::IFF_TUN).doing("make a tun device")?;
    rustix::io::ioctl_fionbio(&tun, true).map_err(io::Error::from).doing("make a tun device")?;
    bridge::ip(&[format!("link set {name} up")])?;
    Ok(tun)
}

/// If `name` is empty, the kernel picks a free one, so a new tap cannot collide with one that is still closing.
fn create(name: &str, flags: libc::c_int) -> io::Result<(OwnedFd, String)> {
    let device = OpenOptions::new().read(true).write(true).open("/dev/net/tun")?;
    // SAFETY: `ifreq` is plain data, for which all zeroes are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_ifru.ifru_flags = (libc::IFF_NO_PI | flags) as libc::c_short;
    request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte as libc::c_char);
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, which outlives the call.
    if unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let name = request.ifr_name.map(|byte| byte as u8);
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    Ok((device.into(), name.to_string_lossy().into_owned()))
}
