#!/bin/bash
# Usage: setup.sh MARKER
# Adds to a node what its image may lack, and then creates MARKER. It runs on fresh VMs and on nodes with pods, so each
# step can be repeated, and none stops a container.
set -euo pipefail

# kubeadm, the kubelet and CNI plugins do not flush their files, and cannot recover from one that a power cut has left
# empty. Writes to these folders are synchronous, and new files inherit that.
folders=(/etc/containerd /etc/kubernetes /var/lib/cni /var/lib/kubelet/pki)
mkdir -p "${folders[@]}" /var/lib/nestkube
find "${folders[@]}" -type d,f -exec chattr +S {} +

# containerd flushes an image's blob, but not the rename that puts it in place, and would go on believing that it is there.
blobs=/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256
mkdir -p $blobs
chattr +D $blobs

# containerd cannot remove a sandbox whose cached CNI result is empty. No pod's network outlives a boot, so no result is
# needed after one. The second command frees the sandboxes that are stuck already.
echo 'R! /var/lib/cni/results' >/etc/tmpfiles.d/cni-results.conf
find /var/lib/cni -path '/var/lib/cni/results/*' -type f -empty -delete

# The first release's image lacks these settings of containerd. src/image/guest/ has them, and says what they are for.
for key in image_pull_with_sync_fs enable_unprivileged_ports enable_unprivileged_icmp; do
  ! grep -q "^$key" /etc/containerd/config.toml || continue
  for config in /etc/containerd/config.{base,toml}; do
    [ ! -e "$config" ] || sed -i -e "/^$key/d" -e "/^sandbox_image/a $key = true" "$config"
  done
  containerd_has_changed=1
done
limits=/etc/systemd/system/containerd.service.d/limits.conf
if [ ! -e $limits ]; then
  printf '[Service]\nLimitNOFILE=1048576\n' | install -D -m 644 /dev/stdin $limits
  rm -f /etc/systemd/system-generators/rpc-pipefs-generator
  systemctl daemon-reload
  containerd_has_changed=1
fi
[ -z "${containerd_has_changed:-}" ] || systemctl try-restart --no-block containerd

# Likewise for the NFS server: each volume is a file system of its own, and a pod's groups count.
if ! grep -qs manage-gids /etc/nfs.conf.d/nestkube.conf; then
  sed -i '\#^/srv/nestkube #{/crossmnt/!s/fsid=0/&,crossmnt/}' /etc/exports
  ! systemctl is-active --quiet nfs-server || exportfs -r
  printf '[mountd]\nmanage-gids=n\n' >>/etc/nfs.conf.d/nestkube.conf
  systemctl try-restart --no-block nfs-mountd
fi

# On emulated nodes, the first release turned CPU limits off, and had Leases renewed too rarely, or not at all, for a
# stuck component to show. A kubelet's setting stays only if a patch of the user's has it.
kubelet_config=/var/lib/kubelet/config.yaml
for setting in 'cpuCFSQuota false true' 'nodeLeaseDurationSeconds 120 40'; do
  read -r key old new <<<"$setting"
  if grep -qsx "$key: $old" $kubelet_config && ! grep -qs "$key" /etc/nestkube/patches/kubeletconfiguration*; then
    sed -i "s/^$key: $old\$/$key: $new/" $kubelet_config
    kubelet_has_changed=1
  fi
done
[ -z "${kubelet_has_changed:-}" ] || systemctl try-restart --no-block kubelet

# The values are those of SLOW_ELECTION in src/kubeadm/emulation.rs. The kubelet would take a draft in the folder of
# manifests for another pod.
for manifest in /etc/kubernetes/manifests/kube-{controller-manager,scheduler}.yaml; do
  if [ -e /etc/tmpfiles.d/emulation.conf ] && [ -e "$manifest" ] && ! grep -q -e -retry-period=8s "$manifest" &&
    grep -q -e --leader-elect=false -e --leader-elect-retry-period=15s "$manifest"; then
    election='\1=true\n\1-lease-duration=80s\n\1-renew-deadline=70s\n\1-retry-period=8s'
    sed -E -e '/--leader-elect-(lease-duration|renew-deadline|retry-period)=/d' \
      -e "s/^( *- --leader-elect)=.*/$election/" "$manifest" | install -m 600 /dev/stdin /etc/kubernetes/draft.yaml
    mv /etc/kubernetes/draft.yaml "$manifest"
  fi
done

# On a node without a data disk, a volume can fill the disk that etcd is on. etcd allocates its log ahead of time, but
# not its database, and ends at the first write that fails.
database=/var/lib/etcd/member/snap/db
if [ -e $database ] && [ ! -L /var/lib/docker-registry ]; then
  fallocate --keep-size --length $(($(stat --format %s $database) + 256 * 1024 ** 2)) $database
fi

sync --file-system /
: >"$1"
