#!/bin/bash
# Moves every CNI config but nestkube's own aside. That one has just been written again.
step "moving stray CNI configs aside"
mkdir -p /etc/cni/net.d.stray
find /etc/cni/net.d -mindepth 1 -maxdepth 1 ! -name 10-nestkube.conflist -print \
  -exec mv --backup=numbered -t /etc/cni/net.d.stray {} +
ip -batch /etc/nestkube/routes
