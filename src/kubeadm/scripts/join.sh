#!/bin/bash
# The discovery file holds the join token.
trap 'rm -f /etc/nestkube/kubeadm.yaml /etc/nestkube/discovery.conf' EXIT
step "importing loaded images"
/usr/lib/nestkube/guest images sync || images_later=1
step "kubeadm join"
kubeadm join --config /etc/nestkube/kubeadm.yaml
# The node that has them may be down.
[ -z "${images_later:-}" ] || systemctl start --no-block nestkube-images

# kubeadm is done once the kubelet has its certificate, whether or not a Node ever comes of it.
step "registering the Node"
SECONDS=0
# A pod proves it at less cost than a call, and the DNS probe's is soon there.
while ((SECONDS < 15)); do
  ! compgen -G '/var/lib/kubelet/pods/*' >/dev/null || exit 0
  sleep 1
done
server=$(sed -n 's/^ *server: //p' /etc/kubernetes/kubelet.conf)
until curl --silent --fail --max-time 20 --output /dev/null --cacert /etc/kubernetes/pki/ca.crt \
  --cert /var/lib/kubelet/pki/kubelet-client-current.pem "$server/api/v1/nodes/$HOSTNAME"; do
  if ((SECONDS > 300)); then
    journalctl -u kubelet -n 8 -o cat
    exit 1
  fi
  sleep 1
done
