#!/bin/bash
# Copies the volumes, the loaded images and the registry from the server that is leaving.
read -r _ server </etc/nestkube/members
source=/run/nestkube/predecessor
step "copying the volumes"
mkdir -p $source
mountpoint -q $source || mount -t nfs4 -o ro,soft,port=2050,retry=1 "$server:/" $source
trap 'umount --lazy $source' EXIT
mkdir -p /srv/nestkube
find /srv/nestkube -mindepth 1 -delete
tar --create --sparse --numeric-owner --xattrs --xattrs-include='user.*' --directory $source . |
  tar --extract --preserve-permissions --numeric-owner --xattrs --directory /srv/nestkube
sync --file-system /srv/nestkube
