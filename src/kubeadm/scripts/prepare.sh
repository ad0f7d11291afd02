#!/bin/bash
# The start of an init or a join. The task's files are in place, and `step` comes from the task runner.
step prepare
[ ! -e /etc/tmpfiles.d/emulation.conf ] || systemd-tmpfiles --create /etc/tmpfiles.d/emulation.conf
systemctl start containerd
if [ -e /var/lib/nestkube/kubeadm-began ] && [ ! -e /var/lib/nestkube/etcd-kept ]; then
  step "kubeadm reset"
  # A reset empties the PKI folder, and with it the CAs that this try has just been given. Only those are put back:
  # kubeadm refuses a certificate that an earlier try has left empty, and a worker that has a CA's certificate already.
  authorities=/run/nestkube/authorities.tar
  [ ! -e /etc/kubernetes/pki/ca.key ] ||
    (umask 077 && tar --create --file $authorities --directory /etc/kubernetes pki/{ca,front-proxy-ca,etcd/ca}.{crt,key} pki/sa.{key,pub})
  kubeadm reset --force --skip-phases remove-etcd-member
  rm -rf /var/lib/etcd
  [ ! -e $authorities ] || tar --extract --file $authorities --directory /etc/kubernetes
  rm -f $authorities
  # The reset has removed this folder, whose writes the agent's setup had made synchronous.
  mkdir -p /var/lib/kubelet/pki
  chattr +S /var/lib/kubelet/pki
fi
: >/var/lib/nestkube/kubeadm-began
ip -batch /etc/nestkube/routes
grep -qxFf /etc/nestkube/hosts /etc/hosts || cat /etc/nestkube/hosts >>/etc/hosts
if [ -e /etc/nestkube/fstab ]; then
  step "mounting host folders"
  grep -qxFf /etc/nestkube/fstab /etc/fstab || cat /etc/nestkube/fstab >>/etc/fstab
  mount --all --types virtiofs
fi
