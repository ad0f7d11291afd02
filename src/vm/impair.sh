#!/bin/bash
# Usage: impair.sh MARKER NETEM RATE ROOT DATA
# Gives the node exactly these faults. NETEM has netem's options, and RATE is in bits per second. ROOT and DATA say
# whether that disk is to be full. An empty argument means no such fault. MARKER exists while there may be any.
set -euo pipefail
marker=$1 netem=$2 rate=$3
# What the network has been given. A boot clears both this file and the queues.
applied=/run/nestkube-network-faults
# The device that queues what the node receives, and the number of the filter that leads there.
inbound=nestkube-in filter=49001

if [ -n "$2$3$4$5" ] && [ ! -e "$marker" ]; then
  : >"$marker"
  sync "$marker"
fi

# Usage: limit DEVICE PLACE...
limit() {
  tc qdisc add dev "$@" tbf rate "${rate}bit" burst $((rate / 800 + 3200)) latency 200ms
}

if [ "$(cat $applied 2>/dev/null || echo :)" != "$netem:$rate" ]; then
  echo changing >$applied
  tc qdisc delete dev eth0 root handle 6e6b: 2>/dev/null || true
  if [ -e /sys/class/net/$inbound ]; then
    tc filter delete dev eth0 ingress pref $filter 2>/dev/null || true
    ip link delete $inbound
  fi
  if [ -n "$netem" ]; then
    # shellcheck disable=SC2086 # The options are several words.
    tc qdisc replace dev eth0 root handle 6e6b: netem limit 100000 $netem
    [ -z "$rate" ] || limit eth0 parent 6e6b:1
  elif [ -n "$rate" ]; then
    limit eth0 root handle 6e6b:
  fi
  if [ -n "$rate" ]; then
    modprobe ifb numifbs=0
    ip link add $inbound up type ifb
    limit $inbound root
    # A CNI may have added this queue already.
    tc qdisc add dev eth0 clsact 2>/dev/null || true
    tc filter add dev eth0 ingress pref $filter protocol all u32 match u32 0 0 action mirred egress redirect dev $inbound
  fi
  echo "$netem:$rate" >$applied
fi

# Usage: set_full FOLDER WANTED. Blocks are only allocated, so the host's disk does not fill.
set_full() {
  local filler=$1/.nestkube-full-disk size
  if [ -n "$2" ]; then
    size=$(($(stat --file-system --format '%b * %S' "$1/")))
    # It takes all that is free, and then fails.
    fallocate --length $size "$filler" 2>/dev/null || [ "$(stat --file-system --format %a "$1/")" = 0 ]
  elif [ -e "$filler" ]; then
    rm "$filler"
    sync --file-system "$1/"
    # The kubelet would refuse new pods for five more minutes.
    [ -n "$1" ] || systemctl try-restart --no-block kubelet
  fi
}
set_full '' "$4"
set_full /srv/nestkube "$5"

[ -n "$2$3$4$5" ] || rm -f "$marker"
