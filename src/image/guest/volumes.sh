#!/bin/bash
# Provisions the volumes of the storage classes of nestkube.dev/nfs, each a folder on this node's NFS server.
# It runs on the control plane, so that volumes need no operator, and a fork has its own.
set -euo pipefail
provisioner=nestkube.dev/nfs
root=/srv/nestkube/volumes
claims=https://kubernetes/api/v1/persistentvolumeclaims
volumes=https://kubernetes/api/v1/persistentvolumes
curl=(curl --silent --show-error --cacert /etc/kubernetes/pki/ca.crt --cert /etc/nestkube/volumes.pem
  --connect-to ::127.0.0.1:6443)

call() { "${curl[@]}" --fail --max-time 60 "$@"; }
post() { call --header 'Content-Type: application/json' --data-binary @- --output /dev/null "$1"; }

# Usage: refuse CLAIM
refuse() {
  jq '{
    metadata: {name: "unsupported-\(.metadata.uid)"}, type: "Warning", reason: "ProvisioningFailed",
    message: "a volume of nestkube.dev/nfs is a new, empty folder: it takes no volumeMode Block, dataSource or selector",
    involvedObject: ({apiVersion: "v1", kind: "PersistentVolumeClaim"} + (.metadata | {namespace, name, uid}))
  }' <<<"$1" | post "https://kubernetes/api/v1/namespaces/$(jq -r .metadata.namespace <<<"$1")/events" || true
}

# Usage: provision UID CLASS CLAIM
provision() {
  local class
  class=$(call "https://kubernetes/apis/storage.k8s.io/v1/storageclasses/$2") || { failed=1 && return; }
  /usr/lib/nestkube/serve-storage
  install -d -m 777 "$root/pvc-$1"
  sync "$root"
  jq --argjson class "$class" '{
    metadata: {name: "pvc-\(.metadata.uid)", annotations: {"pv.kubernetes.io/provisioned-by": $class.provisioner}},
    spec: {
      capacity: .spec.resources.requests, accessModes: .spec.accessModes, storageClassName: $class.metadata.name,
      persistentVolumeReclaimPolicy: $class.reclaimPolicy, mountOptions: $class.mountOptions,
      claimRef: ({apiVersion: "v1", kind: "PersistentVolumeClaim"} + (.metadata | {namespace, name, uid})),
      nfs: {server: "storage.nestkube.internal", path: "/volumes/pvc-\(.metadata.uid)"}
    }
  }' <<<"$3" | post "$volumes" || failed=1
}

while :; do
  failed=
  work=$(call "$claims" "$volumes" | jq --raw-output --slurp --arg us "$provisioner" '
    (.[1].items | map(.metadata.name)) as $known
    | (.[0].items[]
      | select(.metadata.annotations["volume.kubernetes.io/storage-provisioner"] == $us)
      | select((.spec.volumeName or .metadata.deletionTimestamp or ("pvc-\(.metadata.uid)" | IN($known[]))) | not)
      | if .spec | .volumeMode == "Block" or .dataSourceRef or .selector then "refuse - - \(tojson)"
        else "provision \(.metadata.uid) \(.spec.storageClassName) \(tojson)" end),
      (.[1].items[]
      | select(.metadata.annotations["pv.kubernetes.io/provisioned-by"] == $us and .status.phase == "Released")
      | select(.spec.persistentVolumeReclaimPolicy == "Delete") | "delete \(.metadata.name)"),
      "wait \(.[0].metadata.resourceVersion) \(.[1].metadata.resourceVersion)"')
  while read -r verb first second claim; do
    case $verb in
      refuse) refuse "$claim" ;;
      provision) provision "$first" "$second" "$claim" ;;
      delete)
        rm -rf --one-file-system "${root:?}/$first"
        call --request DELETE --output /dev/null "$volumes/$first" || failed=1
        ;;
      wait)
        watch="watch=true&timeoutSeconds=$((failed ? 10 : 1800))&resourceVersion"
        exec 3< <(exec "${curl[@]}" --no-buffer --parallel "$claims?$watch=$first" "$volumes?$watch=$second")
        read -r -n 1 -u 3 || true
        kill $! 2>/dev/null || true
        ;;
    esac
  done <<<"$work"
done
