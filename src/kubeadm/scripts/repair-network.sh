#!/bin/bash
# Moves every CNI config but nestkube's own aside. That one has just been written again.
# With another CNI, nestkube cannot tell which is the stray one, and moves none.
[ -e /etc/cni/net.d/10-nestkube.conflist ] || exit 0
step "moving stray CNI configs aside"
mkdir -p /etc/cni/net.d.stray
find /etc/cni/net.d -mindepth 1 -maxdepth 1 ! -name 10-nestkube.conflist -print \
  -exec mv --backup=numbered -t /etc/cni/net.d.stray {} +
ip -batch /etc/nestkube/routes
