#!/bin/bash
# Usage: container-images.sh REPOSITORY KUBERNETES_VERSION COREDNS_TAG ETCD_TAG
# Assembles every container image that a cluster needs, and has containerd unpack them. Runs inside the new root.
set -euo pipefail
repository=$1 version=$2 coredns_tag=$3 etcd_tag=$4
cd /stage

containerd --config <(printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n') &
daemon=$!
ctr() { command ctr --namespace k8s.io "$@"; }
until [ -S /run/containerd/containerd.sock ]; do
  kill -0 "$daemon"
  sleep 0.1
done

add() { bash add-program.sh "images/$1" "$2"; }

# Usage: pack NAME TAG CONFIG. Makes images/NAME into an image of one layer. CONFIG is part of a JSON object.
pack() {
  local reference="$repository/$1:$2" layer
  mkdir -p archive "images/$1/etc" "images/$1/tmp"
  chmod 1777 "images/$1/tmp"
  printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"images/$1/etc/passwd"
  printf 'root:x:0:\nnogroup:x:65534:\n' >"images/$1/etc/group"
  tar --create --owner=0 --group=0 --file archive/layer.tar --directory "images/$1" .
  layer=$(sha256sum archive/layer.tar | cut -d' ' -f1)
  cat >archive/config.json <<JSON
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
 "config": {"Env": ["PATH=/usr/local/bin:/bin", "LD_LIBRARY_PATH=/usr/local/lib"], $3}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$reference\"], \"Layers\": [\"layer.tar\"]}]" >archive/manifest.json
  tar --create --directory archive manifest.json config.json layer.tar | ctr images import --local --discard-unpacked-layers -
  # No registry has these images, so the kubelet must never collect them.
  ctr images label "$reference" io.cri-containerd.pinned=pinned
  rm -rf archive "images/$1"
}

# Usage: adopt NAME TAG. Gives an image of Kubernetes' own the name that kubeadm is told.
adopt() {
  local own
  own=$(tar --extract --to-stdout --file "bin/$1.tar" manifest.json | jq --raw-output '.[0].RepoTags[0]')
  ctr images import --local --discard-unpacked-layers "bin/$1.tar"
  ctr images tag --local "$own" "$repository/$1:$2"
  ctr images label "$repository/$1:$2" io.cri-containerd.pinned=pinned
}

add kube-proxy /usr/sbin/nft
for name in iptables ip6tables; do
  add kube-proxy "/usr/sbin/$name"
  ln -s -T "$name" "images/kube-proxy/usr/local/bin/$name-save"
  ln -s -T "$name" "images/kube-proxy/usr/local/bin/$name-restore"
done
extensions=/usr/lib/x86_64-linux-gnu/xtables
cp -a --parents $extensions /etc/protocols images/kube-proxy
ldd $extensions/*.so | awk '$2 == "=>" { print $3 }' | sort -u | xargs install -m 755 -t images/kube-proxy/usr/local/lib
for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
  if [ -e "bin/$name.tar" ]; then
    adopt "$name" "$version"
  else
    add "$name" "bin/$name"
    pack "$name" "$version" "\"Cmd\": [\"$name\"]"
  fi
done

pause_tag=$(cut -d: -f2 pause-image)
if [ -e bin/etcd.tar ]; then
  adopt etcd "$etcd_tag"
  adopt coredns "$coredns_tag"
  adopt pause "$pause_tag"
else
  # kubeadm picks etcd's flags by the tag, so that must be the version of the binary.
  [[ $(bin/etcd --version) == "etcd Version: ${etcd_tag%-0}"$'\n'* ]]
  add etcd bin/etcd
  pack etcd "$etcd_tag" '"Cmd": ["etcd"]'
  add coredns bin/coredns
  pack coredns "$coredns_tag" '"Entrypoint": ["coredns"]'
  add pause /usr/bin/catatonit
  pack pause "$pause_tag" '"Entrypoint": ["catatonit", "-P"], "User": "65535:65535"'
fi

pack dns-probe "$version" '"Entrypoint": ["nestkube-probe"]'

install -D -t images/busybox/bin /usr/bin/busybox
for applet in $(busybox --list); do
  [ "$applet" = busybox ] || ln -s busybox "images/busybox/bin/$applet"
done
pack busybox latest '"Cmd": ["sh"]'
read -r _ type digest _ < <(ctr images list "name==$repository/busybox:latest" | tail -n 1)
size=$(ctr content get "$digest" | wc -c)
echo "$type $digest $size" >/usr/lib/nestkube/busybox-manifest

ctr content prune references
kill "$daemon"
wait "$daemon"
