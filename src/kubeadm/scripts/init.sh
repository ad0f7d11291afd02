#!/bin/bash
# kubeadm init in two halves. The controller manager and the scheduler give up on an API server that is slow to start,
# and would then be restarted with back-off, so they come second.
first=preflight,certs,kubeconfig,etcd,control-plane/apiserver,kubelet-start
second=control-plane/controller-manager,control-plane/scheduler,wait-control-plane,upload-config,mark-control-plane
second+=,bootstrap-token,kubelet-finalize,addon/kube-proxy
# The operator applies CoreDNS once the nodes are Ready, and brings its own token to each join.
never=upload-certs,addon/coredns,show-join-command

step "kubeadm init (etcd and API server)"
kubeadm init --config /etc/nestkube/kubeadm.yaml --skip-token-print --skip-phases "$second,$never"

step "waiting for the API server"
until curl --silent --fail --max-time 20 --output /dev/null --cacert /etc/kubernetes/pki/ca.crt \
  --connect-to ::127.0.0.1:6443 https://kubernetes/readyz; do
  # The port is far cheaper to check than TLS, and every cycle is taken from the API server.
  while sleep 1 && ! (: </dev/tcp/127.0.0.1/6443) 2>/dev/null; do
    if ((SECONDS > 600)); then
      tail -qn 4 /var/log/pods/kube-system_{etcd,kube-apiserver}-*/*/*.log || journalctl -u kubelet -n 8 -o cat
      exit 1
    fi
  done
done

step "kubeadm init (controllers and kube-proxy)"
kubeadm init --config /etc/nestkube/kubeadm.yaml --skip-token-print --skip-phases "$first,$never"
[ ! -e /etc/nestkube/volumes.pem ] || systemctl start --no-block nestkube-volumes
