#!/bin/bash
# Makes this node the storage server. It takes the address at which every node knows that, which is slot 0's.
read -r address _ </etc/nestkube/hosts
kubectl() { command kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 60s "$@"; }

step "serving the volumes"
if [ -L /var/lib/docker-registry ]; then
  # On a node with a data disk, the registry stays there.
  install -d -o docker-registry -g docker-registry /srv/nestkube/registry
elif [ -d /srv/nestkube/registry ]; then
  rm -rf /var/lib/docker-registry
  mv -T /srv/nestkube/registry /var/lib/docker-registry
fi
# A volume whose data is not on this node gets no folder, and so does not mount. An empty one would pass for the data.
/usr/lib/nestkube/serve-storage
mkdir -p /etc/systemd/system/nestkube-network.service.d
printf '[Service]\nExecStartPost=/usr/bin/ip address replace %s/32 dev eth0\n' "$address" \
  >/etc/systemd/system/nestkube-network.service.d/storage.conf
ip address replace "$address/32" dev eth0
busybox arping -q -U -c 2 -I eth0 "$address" || true
systemctl start --no-block nestkube-volumes

step "labelling the volumes that have no data"
found=$(kubectl get persistentvolumes --output json)
jq -r '.items[] | select(.spec.nfs.server == "storage.nestkube.internal") | "\(.metadata.name) \(.spec.nfs.path)"' <<<"$found" |
  while read -r name path; do
    [ -d "/srv/nestkube$path" ] || kubectl label persistentvolume --overwrite "$name" nestkube.dev/data=lost
  done

# The files have new NFS handles, so every mount is stale. A pod without a controller would not come back.
step "replacing the pods that use volumes"
volumes=$(jq -c '[.items[].spec | select(.nfs.server == "storage.nestkube.internal")]' <<<"$found")
pods=$(kubectl get pods --all-namespaces --output json)
jq -r --argjson volumes "$volumes" '
  [$volumes[].claimRef | "\(.namespace)/\(.name)"] as $claims
  | .items[] | .metadata as $pod
  | select($pod.ownerReferences and .spec.nodeName and (.status.phase | IN("Running", "Pending")))
  | select(any(.spec.volumes[]?; "\($pod.namespace)/\(.persistentVolumeClaim.claimName // "\($pod.name)-\(.name)")" | IN($claims[])))
  | "\($pod.namespace) \($pod.name)"' <<<"$pods" |
  while read -r namespace name; do
    kubectl delete pod --namespace "$namespace" --wait=false --ignore-not-found -- "$name"
  done
