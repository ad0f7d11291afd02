#!/bin/bash
# Usage: images add [NAME] <ARCHIVE   On the control plane: import an archive, keep it, and print its images' names.
#        images sync                  On any node: import those that the control plane keeps, oldest first.
set -euo pipefail
shopt -s nullglob
server=storage.nestkube.internal
imported=/var/lib/nestkube/images
mkdir -p "$imported" /run/nestkube/images
exec 9>"$imported/.lock"
flock 9

ctr() { command ctr --namespace k8s.io images "$@"; }

# The name by which the kubelet asks for it.
qualify() {
  local name=$1
  [[ $name == */* && (${name%%/*} == *[.:]* || $name == localhost/*) ]] || name=docker.io/$name
  [[ $name != docker.io/* || $name == docker.io/*/* ]] || name=docker.io/library/${name#docker.io/}
  [[ ${name##*/} == *[:@]* ]] || name+=:latest
  echo "$name"
}

# Usage: import FOLDER. Prints the names.
import() {
  local wanted said found name names=()
  wanted=$(<"$1/name")
  said=$(ctr import --digests --skip-digest-for-named "$1/image.tar")
  mapfile -t found < <(sed -n 's/^unpacking \([^ ]*\) .*/\1/p' <<<"$said")
  for name in "${found[@]}"; do
    [[ $name == import-????-??-??[:@]* ]] || names+=("$name $(qualify "$name")")
  done
  [ -z "$wanted" ] || [ ${#found[@]} = 0 ] || names+=("${found[0]} $(qualify "$wanted")")
  if [ ${#names[@]} = 0 ]; then
    echo "the archive names no image; give it a name with --name" >&2
    return 1
  fi
  for name in "${names[@]}"; do
    [ "${name% *}" = "${name#* }" ] || ctr tag --force "${name% *}" "${name#* }" >/dev/null
    # No registry has it, so the kubelet must never collect it.
    ctr label "${name#* }" io.cri-containerd.pinned=pinned >/dev/null
    echo "${name#* }"
  done
}

add() {
  local shelf=/srv/nestkube/images id=${EPOCHREALTIME/./} older
  /usr/lib/nestkube/serve-storage
  trap 'rm -rf /srv/nestkube/images/.draft' EXIT
  mkdir -p "$shelf/.draft"
  echo "$1" >"$shelf/.draft/name"
  gzip --decompress --stdout --force >"$shelf/.draft/image.tar"
  import "$shelf/.draft" | sort -u >"$shelf/.draft/names"
  sync --file-system "$shelf"
  for older in "$shelf"/*; do
    grep -qvxFf "$shelf/.draft/names" "$older/names" || rm -rf "$older"
  done
  mv "$shelf/.draft" "$shelf/$id"
  : >"$imported/$id"
  cat "$shelf/$id/names"
}

catch_up() {
  local folder refusal
  # A node that has not begun to join does this when it does.
  grep -q " $server\$" /etc/hosts || return 0
  if ! refusal=$( (: </dev/tcp/$server/2049) 2>&1); then
    # A control plane that has booted as far as its API, and serves no NFS, has never been given an image.
    [[ $refusal == *"Connection refused"* ]] && (: </dev/tcp/$server/6443) && return 0
    echo "$refusal" >&2
    return 1
  fi
  mountpoint -q /run/nestkube/images || mount -t nfs4 -o ro,soft,noac "$server:/images" /run/nestkube/images
  trap 'umount /run/nestkube/images' EXIT
  for folder in /run/nestkube/images/*; do
    if [ ! -e "$imported/${folder##*/}" ]; then
      import "$folder" >/dev/null
      : >"$imported/${folder##*/}"
    fi
  done
}

case $1 in
  add) add "${2:-}" ;;
  sync) catch_up ;;
esac
