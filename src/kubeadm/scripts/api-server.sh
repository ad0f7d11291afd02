#!/bin/bash
# One curl for all tries, since every cycle is taken from the API server.
wait_for_api_server() {
  step "waiting for the API server"
  curl --silent --fail --max-time 20 --output /dev/null --cacert /etc/kubernetes/pki/ca.crt \
    --retry 600 --retry-all-errors --retry-delay 1 --retry-max-time 600 \
    --connect-to ::127.0.0.1:6443 https://kubernetes/readyz && return
  tail -qn 4 /var/log/pods/kube-system_{etcd,kube-apiserver}-*/*/*.log || journalctl -u kubelet -n 8 -o cat
  exit 1
}
