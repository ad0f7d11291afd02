#!/bin/bash
# Comes before containerd's ctr in a node's PATH, and changes only `ctr images import`, by which nodes get loaded images.
[[ " $* " == *" images import "* ]] || exec /usr/bin/ctr "$@"

# containerd keeps the archive's layers and unpacks them, on the disk that etcd is on. The kubelet never collects them.
archive=${!#}
if [ -d /var/lib/etcd/member ] && [ -f "$archive" ]; then
  needed=$((3 * $(stat --format %s "$archive") / 1024 ** 2 + 1024))
  free=$(($(stat --file-system --format '%a * %S' /var/lib/containerd) / 1024 ** 2))
  if ((free < needed)); then
    echo "the root disk of $HOSTNAME has ${free}Mi free, and needs ${needed}Mi: three times the archive, and 1Gi for etcd" >&2
    exit 1
  fi
fi

/usr/bin/ctr "$@" || exit
# containerd records the image as unpacked without flushing its files.
sync --file-system /
