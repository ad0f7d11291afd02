#!/bin/bash
# Installs the API server's staged certificate and key, which it reloads without a restart.
staged=/run/nestkube/serving pki=/etc/kubernetes/pki
trap 'rm -rf $staged' EXIT
step "installing the API server's certificate"
install -m 600 $staged/apiserver.key $pki/apiserver.key.new
install -m 644 $staged/apiserver.crt $pki/apiserver.crt.new
sync $pki/apiserver.{key,crt}.new
# Between the two renames, the API server refuses the mismatched pair and keeps serving the old one. A power cut there
# fails this task, and the next try needs no API server to install a whole pair.
mv $pki/apiserver.key.new $pki/apiserver.key
mv $pki/apiserver.crt.new $pki/apiserver.crt
sync $pki

step "waiting for the API server to serve it"
openssl x509 -pubkey -noout -in $pki/apiserver.crt >$staged/apiserver.pub
# Any HTTP status will do, since only the handshake matters.
curl --silent --show-error --max-time 20 --output /dev/null --cacert $pki/ca.crt --pinnedpubkey $staged/apiserver.pub \
  --retry 300 --retry-all-errors --retry-delay 1 --retry-max-time 300 \
  --connect-to ::127.0.0.1:6443 https://kubernetes/version
