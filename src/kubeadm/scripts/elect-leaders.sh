#!/bin/bash
# Turns on leader election where the first release has left it off, before a second control-plane node joins.
step "turning on leader election"
for component in controller-manager scheduler; do
  if grep -q -e --leader-elect=false "/etc/kubernetes/manifests/kube-$component.yaml"; then
    kubeadm init phase control-plane $component --config /etc/nestkube/kubeadm.yaml
  fi
done
