#!/bin/bash
# Calls to etcd, with jq to read the answers.

# Usage: etcd_at ADDRESS PATH [JSON]
etcd_at() {
  local pki=/etc/kubernetes/pki/etcd
  curl --silent --show-error --fail-with-body --connect-timeout 15 --max-time 30 --cacert $pki/ca.crt \
    --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key --data "${3:-{\}}" "https://$1:2379/v3/$2"
}

# Usage: members ADDRESS. The answer is one that a quorum stands behind.
members() { etcd_at "$1" cluster/member/list '{"linearizable": true}'; }

# Usage: member_at ADDRESS <MEMBERS. Prints the member whose node has that address, if there is one.
member_at() { jq --compact-output --arg url "https://$1:2380" '.members[] | select(.peerURLs[0] == $url)'; }

# Usage: patiently SECONDS COMMAND... etcd refuses a change of its members for some seconds after the last.
patiently() {
  local until=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < until)) || return 1
    sleep 2
  done
}
