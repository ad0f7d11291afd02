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
# The copy gets its names only once it is whole, so that a volume with half of its data can never be mounted.
partial=/srv/nestkube/.partial
mkdir $partial
tar --create --sparse --numeric-owner --xattrs --xattrs-include='user.*' --anchored --exclude ./.partial --directory $source . |
  tar --extract --preserve-permissions --numeric-owner --xattrs --directory $partial
sync --file-system /srv/nestkube
find $partial -mindepth 1 -maxdepth 1 -exec mv --target-directory /srv/nestkube {} +
rmdir $partial
sync /srv/nestkube
