#!/bin/bash
# kubeadm init in two halves. The controller manager and the scheduler give up on an API server that is slow to start,
# and would then be restarted with back-off, so they come second.
first=preflight,certs,kubeconfig,etcd,control-plane/apiserver,kubelet-start
second=control-plane/controller-manager,control-plane/scheduler,wait-control-plane,upload-config,mark-control-plane
second+=,bootstrap-token,addon/kube-proxy
# The operator applies CoreDNS once the nodes are Ready, and brings its own token to each join.
never=upload-certs,kubelet-finalize,addon/coredns,show-join-command

step "kubeadm init (etcd and API server)"
kubeadm init --config /etc/nestkube/kubeadm.yaml --skip-token-print --skip-phases "$second,$never"

wait_for_api_server

# This is kubelet-finalize without its restart. The kubelet uses that certificate already, and must find it when it next starts.
use_rotated_certificate

step "kubeadm init (controllers and kube-proxy)"
kubeadm init --config /etc/nestkube/kubeadm.yaml --skip-token-print --skip-phases "$first,$never"
[ ! -e /etc/nestkube/volumes.pem ] || systemctl start --no-block nestkube-volumes
