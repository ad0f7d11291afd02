#!/bin/bash
# One more control-plane node, from the phases of kubeadm init. `kubeadm join --control-plane` cannot be tried again:
# the reset between two tries would wipe a member that the quorum may need. Here the member is a learner, which has no
# vote, until all of its files are on the disk, and after that nothing is wiped.
kept=/var/lib/nestkube/etcd-kept
phase() { kubeadm init phase "$@" --config /etc/nestkube/kubeadm.yaml; }

if [ ! -e $kept ]; then
  step "kubeadm init (certificates)"
  phase preflight
  phase certs all
  phase kubeconfig all
  step "joining etcd"
  phase etcd local
  /usr/lib/nestkube/guest etcd add-learner "$HOSTNAME"
  phase kubelet-start
  sync --file-system /
  : >$kept
  sync --file-system /
fi
step "waiting for etcd to catch up"
/usr/lib/nestkube/guest etcd promote

step "kubeadm init (API server)"
phase control-plane apiserver
wait_for_api_server

step "kubeadm init (controllers)"
# upload-config also tells later joins the cluster's version.
skipped=preflight,certs,kubeconfig,etcd,control-plane/apiserver,kubelet-start,upload-certs,addon,show-join-command
kubeadm init --config /etc/nestkube/kubeadm.yaml --skip-token-print --skip-phases $skipped
step "importing loaded images"
/usr/lib/nestkube/guest images sync || systemctl start --no-block nestkube-images
