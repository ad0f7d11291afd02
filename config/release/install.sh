#!/bin/sh
# Installs nestkube from its release's archive, if that has the release's checksum.
set -eu
# scripts/dist fills in these two.
version=
from=
prefix=/usr/local

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

fetch() {
  case $from in
    http://* | https://*) curl --fail --location --retry 3 --progress-bar --output "$work/$1" "${from%/}/$1" ;;
    *) cp -- "$from/$1" "$work" ;;
  esac || fail "cannot get $1 from $from"
}

# Nothing runs until the whole script has arrived, in case it is piped into a shell.
main() {
  while [ $# -gt 0 ]; do
    case $1 in
      --from) from=${2:?--from needs a URL or a folder} ;;
      --prefix) prefix=${2:?--prefix needs a folder} ;;
      *) fail "usage: install.sh [--from URL|FOLDER] [--prefix FOLDER]" ;;
    esac
    shift 2
  done
  [ "$(uname -sm)" = 'Linux x86_64' ] || fail "nestkube runs only on Linux on x86-64, and this is $(uname -sm)"
  [ -n "$from" ] || fail "this release was built without an address; say where its files are with --from"
  archive=nestkube-$version-linux-x86_64.tar.gz
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  fetch SHA256SUMS
  fetch "$archive"
  grep -qxF "$(cd "$work" && sha256sum "$archive")" "$work/SHA256SUMS" ||
    fail "$archive does not have the checksum in SHA256SUMS; nothing was installed"

  umask 022
  as_owner='env'
  { mkdir -p -- "$prefix/bin" 2>/dev/null && [ -w "$prefix" ]; } || as_owner=sudo
  mkdir "$work/files"
  tar -xzf "$work/$archive" --strip-components=1 -C "$work/files"
  # File by file, so that the folders in the prefix keep their owners and modes, and may be links.
  (cd "$work/files" && find . -type f) | while read -r file; do
    $as_owner mkdir -p -- "$prefix/${file%/*}"
    # A link in the file's place is replaced, and not written through.
    $as_owner cp -f -- "$work/files/$file" "$prefix/$file.new"
    $as_owner mv -f -- "$prefix/$file.new" "$prefix/$file"
  done
  echo "Installed nestkube $version in $prefix/bin. 'nestkube doctor' says what else this machine needs." >&2
}

main "$@"
