#!/bin/bash
# Usage: guest_program.sh FOLDER MARKER [ARCHIVE]
# Unpacks ARCHIVE as FOLDER, makes the program there the node's guest program, and then creates MARKER.
# It can be repeated. A power cut at any point leaves the node with a whole program, the earlier one or this one.
set -euo pipefail
folder=$1 marker=$2 archive=${3:-}
lib=/usr/lib/nestkube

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

# The units, and `nestkube load`, call `images` and `volumes`. In the first release's image those are shell scripts.
printf '#!/bin/sh\nexec %s "$@"\n' "${program[*]}" >$lib/guest.new
printf '#!/bin/sh\nexec %s images "$@"\n' "${program[*]}" >$lib/images.new
printf '#!/bin/sh\nexec %s volumes provision\n' "${program[*]}" >$lib/volumes.new
chmod 755 $lib/{guest,images,volumes}.new

# This unit only matters at the next boot, so systemd need not reload.
units=/etc/systemd/system unit=nestkube-image-recovery.service
cat >$units/$unit.new <<UNIT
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

sync --file-system $lib
for file in $units/$unit $lib/{guest,images,volumes}; do
  mv "$file.new" "$file"
done
ln -sf ../$unit $units/multi-user.target.wants/
sync --file-system $lib

# Only the storage server has this file. Its provisioner keeps no state, so it can be restarted at any moment.
[ ! -e /etc/nestkube/volumes.pem ] || systemctl try-restart --no-block nestkube-volumes
for other in "$lib"/programs/*; do
  [ "$other" = "$folder" ] || rm -rf "$other"
done
: >"$marker"
