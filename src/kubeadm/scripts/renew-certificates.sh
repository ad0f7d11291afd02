#!/bin/bash
# Renews a node's certificates. It needs no API, so it also mends a cluster that was stopped until they had expired.
staged=/run/nestkube/renewed
trap 'rm -rf $staged' EXIT
step "renewing certificates"
[ ! -e /etc/nestkube/volumes.pem ] || [ ! -e $staged/volumes.pem ] || install -m 600 $staged/volumes.pem /etc/nestkube/

# A kubelet that runs rotates its own client certificate.
current=/var/lib/kubelet/pki/kubelet-client-current.pem
if [ ! -e $current ] || ! openssl x509 -checkend 86400 -noout -in $current; then
  install -m 600 $staged/kubelet.pem /var/lib/kubelet/pki/kubelet-client-renewed.pem
  ln -sf /var/lib/kubelet/pki/kubelet-client-renewed.pem $current
  use_rotated_certificate
fi
# Until it restarts, a kubelet shows its old serving certificate to every client that connects by address.
systemctl restart kubelet

if [ -e /etc/kubernetes/admin.conf ]; then
  kubeadm certs renew all --config /etc/nestkube/kubeadm.yaml
  sync --file-system /
  # etcd reads its files at each handshake. The others read some only when they start.
  step "restarting the control plane"
  for name in kube-apiserver kube-controller-manager kube-scheduler; do
    filter="labels.\"io.kubernetes.pod.name\"==$name-$HOSTNAME,labels.\"io.kubernetes.container.name\"==$name"
    for container in $(ctr --namespace k8s.io containers list --quiet "$filter"); do
      ctr --namespace k8s.io tasks kill --signal KILL "$container" 2>/dev/null || true
    done
  done
  wait_for_api_server
fi
