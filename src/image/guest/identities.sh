#!/bin/sh
# Gives this node the identities that open-iscsi, nvme-cli and openssh-server would have made when they were installed.
# All nodes of an image would then share them, and a storage server would take them for one host.
set -eu
if [ -d /etc/iscsi ] && [ ! -s /etc/iscsi/initiatorname.iscsi ]; then
  echo "InitiatorName=$(iscsi-iname -p iqn.1993-08.org.debian:01)" >/etc/iscsi/initiatorname.iscsi
fi
if [ -d /etc/nvme ] && [ ! -s /etc/nvme/hostnqn ]; then
  read -r id </proc/sys/kernel/random/uuid
  echo "$id" >/etc/nvme/hostid
  echo "nqn.2014-08.org.nvmexpress:uuid:$id" >/etc/nvme/hostnqn
fi
[ ! -e /etc/ssh/sshd_config ] || ssh-keygen -A
