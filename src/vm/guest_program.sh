#!/bin/bash
# Usage: guest_program.sh FOLDER MARKER [ARCHIVE]
# Unpacks ARCHIVE as FOLDER, makes the program there the node's guest program, and then creates MARKER.
# It can be repeated. A power cut at any point leaves the node with a whole program, the earlier one or this one.
# The build of a node image runs it too, so that a node of the same nestkube has nothing left to install.
set -euo pipefail
folder=$1 marker=$2 archive=${3:-}
lib=/usr/lib/nestkube units=/etc/systemd/system

if [ -n "$archive" ]; then
  rm -rf "$folder" "$folder.new"
  mkdir -p "$folder.new"
  tar --extract --zstd --touch --file "$archive" --directory "$folder.new"
  rm "$archive"
  sync --file-system "$folder.new"
  mv -T "$folder.new" "$folder"
fi

program=("$folder/program")
[ ! -e "$folder/loader" ] || program=("$folder/loader" --library-path "$folder" "$folder/program")
# On this status, the agent tries again with the host's libraries.
"${program[@]}" --version || exit 86

# Usage: draft FILE MODE <CONTENT. The kubelet takes any file in a driver's folder for the driver, unless it is hidden.
files=()
draft() {
  install -D -m "$2" /dev/stdin "${1%/*}/.${1##*/}"
  files+=("$1")
}
# Usage: wrapper FILE ARGUMENTS
wrapper() { draft "$1" 755 <<<"#!/bin/sh"$'\n'"exec ${program[*]} $2"; }

wrapper $lib/guest '"$@"'
# The units, and `nestkube load`, call these two. In the first release's image they are shell scripts.
wrapper $lib/images 'images "$@"'
wrapper $lib/volumes 'volumes provision'
wrapper /opt/cni/bin/nestkube-policies 'policies cni'
wrapper /usr/libexec/kubernetes/kubelet-plugins/volume/exec/nestkube.dev~nfs/nfs 'volumes driver "$@"'

# systemd need not reload. It reads a new unit when that is first started, and the rest matters only at the next boot.
draft $units/nestkube-image-recovery.service 644 <<UNIT
[Unit]
Description=Removes the image layers that a power cut may have damaged
ConditionPathExists=/var/lib/nestkube/images/.unpacking
After=containerd.service
Before=kubelet.service nestkube-images.service

[Service]
Type=oneshot
ExecStart=$lib/guest images recover
TimeoutStartSec=5min
UNIT
draft $units/nestkube-node.service 644 <<UNIT
[Unit]
Description=Enforces NetworkPolicies, and provisions this node's local volumes
ConditionPathExists=/var/lib/kubelet/config.yaml
After=local-fs.target network.target
StartLimitIntervalSec=0

[Service]
ExecStart=$lib/guest serve
Restart=always
RestartSec=2
OOMScoreAdjust=-900
UNIT
draft $units/nfs-server.service.d/volumes.conf 644 <<UNIT
[Service]
ExecStartPre=-/bin/sh -c '[ ! -e /etc/nestkube/volumes.pem ] || $lib/guest volumes mount'
UNIT

sync --file-system $lib
for file in "${files[@]}"; do
  mv "${file%/*}/.${file##*/}" "$file"
done
mkdir -p $units/{multi-user.target,kubelet.service}.wants
ln -sf ../nestkube-image-recovery.service $units/multi-user.target.wants/
ln -sf ../nestkube-node.service $units/kubelet.service.wants/
sync --file-system $lib

# Both services keep no state, so they can be restarted at any moment. Only the storage server has volumes.pem.
[ ! -e /var/lib/kubelet/config.yaml ] || systemctl restart --no-block nestkube-node
[ ! -e /etc/nestkube/volumes.pem ] || systemctl try-restart --no-block nestkube-volumes
for other in "$lib"/programs/*; do
  [ "$other" = "$folder" ] || rm -rf "$other"
done
: >"$marker"
