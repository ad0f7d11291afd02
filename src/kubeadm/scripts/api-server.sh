#!/bin/bash
wait_for_api_server() {
  step "waiting for the API server"
  SECONDS=0
  until curl --silent --fail --max-time 20 --output /dev/null --cacert /etc/kubernetes/pki/ca.crt \
    --connect-to ::127.0.0.1:6443 https://kubernetes/readyz; do
    # The port is far cheaper to check than TLS, and every cycle is taken from the API server.
    while sleep 1; do
      if ((SECONDS > 600)); then
        tail -qn 4 /var/log/pods/kube-system_{etcd,kube-apiserver}-*/*/*.log || journalctl -u kubelet -n 8 -o cat
        exit 1
      fi
      ! (: </dev/tcp/127.0.0.1/6443) 2>/dev/null || break
    done
  done
}
