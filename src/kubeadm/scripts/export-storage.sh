#!/bin/bash
# Ends this node's time as the storage server. Its NFS server moves to a port where only its successor looks, so
# nothing is written after the copy has begun.
step "freezing the volumes"
rm -f /etc/nestkube/volumes.pem
systemctl disable --no-reload --now kubelet docker-registry nestkube-volumes
printf '[nfsd]\nport=2050\n' >/etc/nfs.conf.d/successor.conf
/usr/lib/nestkube/serve-storage
if [ -d /var/lib/docker-registry ] && [ ! -e /srv/nestkube/registry ]; then
  mv -T /var/lib/docker-registry /srv/nestkube/registry
fi
systemctl stop nfs-server
# The successor copies the files that hold the volumes' file systems, so those must be at rest.
for volume in /srv/nestkube/volumes/*; do
  mountpoint -q "$volume" || continue
  # This makes the file sparse, so that its free space is not copied.
  fstrim "$volume" || true
  umount "$volume"
done
systemctl start nfs-server
