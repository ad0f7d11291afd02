#!/bin/bash
# Comes before containerd's ctr in a node's PATH, and changes only `ctr images import`, by which nodes get loaded images.
[[ " $* " == *" images import "* ]] || exec /usr/bin/ctr "$@"

/usr/bin/ctr "$@" || exit
# containerd records the image as unpacked without flushing its files.
sync --file-system /
