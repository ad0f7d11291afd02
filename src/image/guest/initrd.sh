#!/bin/bash
# Makes /stage/initrd: busybox, init.sh and the drivers of a VM's devices. Runs inside the new root.
set -euo pipefail
kernels=(/boot/vmlinuz-*)
if [ ${#kernels[@]} != 1 ] || [ ! -e "${kernels[0]}" ]; then
  echo "a node image needs one kernel, and its packages have these: ${kernels[*]}" >&2
  exit 1
fi
kernel=${kernels[0]#/boot/vmlinuz-}
echo "$kernel" >/stage/kernel-version
# Another kernel has what its maker chose.
if grep -qx linux-image-cloud-amd64 /stage/packages; then
  grep -v '^#' /stage/cni-modules.txt | xargs modprobe --set-version "$kernel" --show-depends --all >/dev/null
fi
# Every node loads these, and an emulated one would unpack them slowly.
for name in overlay br_netfilter nf_conntrack_netlink veth autofs4 ip_tables xt_{conntrack,comment} \
  nft_{nat,numgen,reject_ipv4,masq,ct,chain_nat,compat}; do
  modprobe --set-version "$kernel" --show-depends --quiet "$name" || true
done | awk '$1 == "insmod" && $2 ~ /\.xz$/ { print $2 }' | sort -u | xargs --no-run-if-empty unxz
depmod "$kernel"
mkdir -p /stage/initrd-root/{bin,dev,modules,new-root}
cd /stage/initrd-root

install /usr/bin/busybox bin/busybox
install ../init.sh init
# Numbered, since the order of loading matters.
number=10
modprobe --set-version "$kernel" --show-depends --all virtio_pci virtio_blk virtio_net virtio_console virtio_rng ext4 |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
  while read -r module; do
    zstd --decompress --stdout --force "$module" >"modules/$number.ko"
    number=$((number + 1))
  done
find . | busybox cpio -o -H newc >/stage/initrd
