#!/bin/bash
# The start of an init or a join. The task's files are in place, and `step` comes from the task runner.
step prepare
[ ! -e /etc/tmpfiles.d/emulation.conf ] || systemd-tmpfiles --create /etc/tmpfiles.d/emulation.conf
systemctl start containerd
if [ -e /var/lib/nestkube/kubeadm-began ] && [ ! -e /var/lib/nestkube/etcd-kept ]; then
  step "kubeadm reset"
  # A reset empties the PKI folder, and with it the CAs that this try has just been given.
  [ ! -d /etc/kubernetes/pki ] || cp -a /etc/kubernetes/pki /run/nestkube/pki
  kubeadm reset --force --skip-phases remove-etcd-member
  rm -rf /var/lib/etcd
  if [ -d /run/nestkube/pki ]; then
    rm -rf /etc/kubernetes/pki
    mv /run/nestkube/pki /etc/kubernetes/pki
  fi
fi
: >/var/lib/nestkube/kubeadm-began
ip -batch /etc/nestkube/routes
grep -qxFf /etc/nestkube/hosts /etc/hosts || cat /etc/nestkube/hosts >>/etc/hosts
if [ -e /etc/nestkube/fstab ]; then
  step "mounting host folders"
  grep -qxFf /etc/nestkube/fstab /etc/fstab || cat /etc/nestkube/fstab >>/etc/fstab
  mount --all --types virtiofs
fi
