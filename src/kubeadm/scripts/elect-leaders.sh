#!/bin/bash
# An emulated control plane that began alone elects no leaders, and must before it gets company.
step "turning on leader election"
for component in controller-manager scheduler; do
  if grep -q -e --leader-elect=false "/etc/kubernetes/manifests/kube-$component.yaml"; then
    kubeadm init phase control-plane $component --config /etc/nestkube/kubeadm.yaml
  fi
done
