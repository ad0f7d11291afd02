#!/bin/bash
# Makes out/vmlinuz, out/initrd and out/disk.qcow2 from the files in stage/. stage/packages has the kernel's package,
# unless that is stage/kernel.deb, and those that the user adds. stage/debs has those that are newer than Debian 13's.
# It runs as root in mount and PID namespaces of its own. Standard output gets one line for each step.
set -euo pipefail
umask 022
exec 3>&1 1>&2
step() { echo "$1" >&3; }

packages=(
  systemd systemd-sysv udev dbus kmod linux-base tiny-initramfs qemu-guest-agent
  crun runc apparmor catatonit busybox-static
  iproute2 nftables iptables conntrack ethtool procps curl ca-certificates util-linux-extra e2fsprogs xz-utils
  zstd jq nfs-kernel-server docker-registry
  iputils-ping tcpdump less nano vim-tiny socat strace lsof
)
mapfile -t -O ${#packages[@]} packages <stage/packages

step "Installing Debian"
# initrd.sh makes the initrd, so the kernel package's hooks are left out. apt cannot enter the cache as its own user.
mmdebstrap --mode=unshare --variant=apt --architectures=amd64 --include="${packages[*]}" \
  --aptopt='APT::Sandbox::User "root"' --aptopt='Acquire::Retries "3"' \
  --dpkgopt='path-exclude=/etc/kernel/postinst.d/*' \
  --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
  trixie root

mv stage root/stage
# The probe was linked on this host, so its libraries come from here.
bash root/stage/add-program.sh root/stage/images/dns-probe root/stage/bin/nestkube-probe

# Runs a script inside the new root, without a network. The mounts end with the script.
inside() {
  # shellcheck disable=SC2016 # The inner shell expands its own arguments.
  unshare --mount --net --pid --kill-child -- sh -ec '
    mount --rbind root root
    mount -t proc proc root/proc
    mount -t sysfs sysfs root/sys
    mount -t tmpfs tmpfs root/run
    mount --rbind /dev root/dev
    exec env -i PATH=/usr/sbin:/usr/bin chroot root bash "$@"' inside "$@"
}

step "Configuring the node"
inside /stage/configure.sh "$1"
inside /stage/initrd.sh
step "Unpacking container images"
inside /stage/container-images.sh "$@"

step "Writing the disk"
mv "root/boot/vmlinuz-$(<root/stage/kernel-version)" out/vmlinuz
mv root/stage/initrd out/initrd
rm -rf root/stage root/vmlinuz* root/initrd.img*
# The guest grows the file system to its disk's size when it boots.
mkfs.ext4 -q -L root -m 1 -d root disk.raw "$(($(du -sm root | cut -f1) * 5 / 4 + 512))M"
qemu-img convert -f raw -O qcow2 disk.raw out/disk.qcow2
rm -rf --one-file-system root disk.raw
