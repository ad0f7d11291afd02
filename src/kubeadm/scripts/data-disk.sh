#!/bin/bash
# Puts the volumes, the loaded images and the registry on the node's data disk, where they cannot take etcd's room.
# The serial number is the one in src/vm/command.rs. udev may not have made the disk's link yet.
serial=$(grep -lsx NESTKUBE-DATA /sys/block/vd*/serial || true)
if [ -n "$serial" ] && ! grep -q ' /srv/nestkube ' /etc/fstab; then
  step "formatting the data disk"
  device=/dev/$(basename "${serial%/serial}")
  options=noatime,noinit_itable,discard
  if ! mountpoint -q /srv/nestkube; then
    mkdir -p /srv/nestkube
    # If the disk ever fails to mount, nothing can put empty volumes in its place.
    chattr +i /srv/nestkube
    mkfs.ext4 -q -F -m 0 -L nestkube-data -E lazy_itable_init=1,lazy_journal_init=1 "$device"
    mount -t ext4 -o $options "$device" /srv/nestkube
  fi
  install -d -o docker-registry -g docker-registry /srv/nestkube/registry
  rm -rf /srv/nestkube/lost+found /var/lib/docker-registry
  ln -s /srv/nestkube/registry /var/lib/docker-registry
  sync --file-system /srv/nestkube /

  # Only these services wait for the disk at boot, so the control plane starts without it too.
  options+=,nofail,x-systemd.device-timeout=15min
  options+=$(printf ',x-systemd.before=%s.service' nfs-server docker-registry nestkube-volumes)
  echo "/dev/disk/by-id/virtio-NESTKUBE-DATA /srv/nestkube ext4 $options 0 0" >>/etc/fstab
fi
