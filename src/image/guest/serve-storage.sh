#!/bin/bash
# Starts the NFS server, for good. A cluster that has no volume and no loaded image spends nothing on it.
set -euo pipefail
[ ! -e /run/nestkube/storage-served ] || exit 0
mkdir -p /srv/nestkube/volumes /srv/nestkube/images /run/nestkube
systemctl enable --no-reload --quiet nfs-server
systemctl start nfs-server
: >/run/nestkube/storage-served
