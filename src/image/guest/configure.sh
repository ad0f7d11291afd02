#!/bin/bash
# Usage: configure.sh REPOSITORY
# Turns a plain Debian into a node. Runs inside the new root.
set -euo pipefail
cd /stage

install -m 755 -t /usr/bin bin/kubeadm bin/kubelet bin/kubectl
install -D -m 755 network.sh /usr/lib/nestkube/network
install -m 755 busybox-registry.sh /usr/lib/nestkube/busybox-registry
install -m 755 serve-storage.sh /usr/lib/nestkube/serve-storage
install -m 755 identities.sh /usr/lib/nestkube/identities
# An agent installs its own guest program, and has nothing to do if that is this one.
folder=/usr/lib/nestkube/programs/$(sha256sum bin/nestkube-probe | cut -c 1-16)
install -D -m 755 bin/nestkube-probe "$folder/program"
bash guest_program.sh "$folder" "$folder/installed-$(sha256sum guest_program.sh | cut -c 1-12)"
dpkg --install debs/*.deb
[ ! -d containerd ] || install -m 755 -t /usr/bin containerd/*
# Containers inherit this limit. Some programs take memory for each possible descriptor, and others fail with only 1024.
printf '[Service]\nLimitNOFILE=1048576\n' | install -D -m 644 /dev/stdin /etc/systemd/system/containerd.service.d/limits.conf
# containerd brings the profile for containers. Those of desktop programs would be compiled at each boot.
find /etc/apparmor.d -maxdepth 1 -type f -delete
install -m 644 registry.yaml /etc/docker/registry/config.yml
# With Debian's manage-gids, the server would replace a pod's groups by its own idea of that user's.
printf '[nfsd]\nvers3=n\n[mountd]\nmanage-gids=n\n' >/etc/nfs.conf.d/nestkube.conf
if [ -e kernel.deb ]; then
  dpkg --install kernel.deb
fi
install -m 644 -t /etc/systemd/system ./*.service ./*.socket
install -m 644 sysctl.conf /etc/sysctl.d/90-kubernetes.conf
printf '%s\n' overlay br_netfilter nf_conntrack >/etc/modules-load.d/kubernetes.conf
# Without noinit_itable, the kernel would write out every inode table of the grown file system.
echo '/dev/vda / ext4 noatime,noinit_itable,discard,x-systemd.growfs 0 0' >/etc/fstab

# Third-party CNIs install into /opt/cni/bin, so that is the one folder that containerd looks in.
mkdir -p /opt/cni/bin /etc/cni/net.d /etc/kubernetes/manifests
cp -l /usr/lib/cni/* /opt/cni/bin/

# kubeadm and containerd must agree on the pause image, whose tag depends on the Kubernetes version.
kubeadm config images list --image-repository "$1" --kubernetes-version "$(kubeadm version -o short)" |
  grep /pause: >pause-image
sed "s|@PAUSE_IMAGE@|$(cat pause-image)|" containerd.toml >/etc/containerd/config.toml
mkdir -p "/etc/containerd/certs.d/$1"
registry=http://$(sed -n 's/^ListenStream=//p' nestkube-busybox.socket)
printf 'server = "%s"\n[host."%s"]\n' "$registry" "$registry" >"/etc/containerd/certs.d/$1/hosts.toml"

systemctl enable containerd kubelet nestkube-network qemu-guest-agent nestkube-busybox.socket nestkube-volumes \
  nestkube-images nestkube-identities
# The control plane starts these when they are first needed.
systemctl disable docker-registry nfs-server nfs-client.target
# Nothing may call out, and nothing may spend an emulated CPU on chores.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
  fstrim.timer getty.target getty-static.service serial-getty@.service systemd-logind.service \
  systemd-firstboot.service ldconfig.service systemd-hwdb-update.service systemd-journal-catalog-update.service \
  modprobe@.service systemd-binfmt.service systemd-pstore.service \
  rpcbind.service rpcbind.socket rpc-statd.service rpc-statd-notify.service nfs-blkmap.service nfs-idmapd.service \
  auth-rpcgss-module.service

# systemd runs every generator at boot, and again each time that kubeadm starts the kubelet. rpc-pipefs-generator must
# stay: without it nfsdcld cannot start, and the NFS server waits 90 s for clients that it never had.
mkdir -p /etc/systemd/system-generators
for name in nfs-server systemd-{debug,getty,gpt-auto,hibernate-resume,rc-local,run,ssh,system-update,tpm2}; do
  ln -s /dev/null "/etc/systemd/system-generators/$name-generator"
done
# Only a package that the user adds can have an init script and no unit.
[ "$(grep -cv ^linux-image- packages)" != 0 ] || ln -s /dev/null /etc/systemd/system-generators/systemd-sysv-generator
# Of the devices that are there at boot, udev has work with these: the disks' names, the drivers, and /dev/kvm's module.
mkdir -p /etc/systemd/system/systemd-udev-trigger.service.d
printf '[Service]\nExecStart=\nExecStart=udevadm trigger --action=add %s\n' \
  "$(echo --subsystem-match={block,virtio,cpu,misc,net})" >/etc/systemd/system/systemd-udev-trigger.service.d/few.conf
# A node has no use for these, and each rule is tried on each pod's interface.
for rules in /usr/lib/udev/rules.d/*-{autosuspend,cdrom_id,dmi-id,drm,evdev,fido-id,infiniband,input-id}.rules \
  /usr/lib/udev/rules.d/*-{sensor,serial,camera,joystick,mouse,power-switch,touchpad,probe_mtd,sound-card}.rules \
  /usr/lib/udev/rules.d/*-persistent-{alsa,input,storage-mtd,storage-tape,v4l}.rules \
  /usr/lib/udev/rules.d/*-{uaccess,seat,seat-late,special-net-names,net-description,net-setup-link}.rules; do
  [ ! -e "$rules" ] || ln -s /dev/null "/etc/udev/rules.d/${rules##*/}"
done
# Nothing has changed since the packages were installed.
/usr/lib/systemd/systemd-update-done
mkdir -p /etc/systemd/journald.conf.d
printf '[Journal]\nSystemMaxUse=128M\n' >/etc/systemd/journald.conf.d/size.conf

# Each guest gets its own identity when it boots.
rm -f /etc/hostname /etc/resolv.conf /var/lib/dbus/machine-id /var/lib/systemd/random-seed
: >/etc/machine-id
rm -f /etc/iscsi/initiatorname.iscsi /etc/nvme/host{nqn,id} /etc/ssh/ssh_host_*
rm -f /etc/apt/apt.conf.d/99mmdebstrap
