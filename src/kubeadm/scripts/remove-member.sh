#!/bin/bash
# Removes another node's member from etcd. etcd itself refuses that if it would lose its quorum.
read -r own leaving </etc/nestkube/members

remove() {
  local list member leader
  list=$(members "$own") || return
  member=$(member_at "$leaving" <<<"$list" | jq -r .ID)
  [ -n "$member" ] || return 0
  # Otherwise nothing could be written until the next election.
  leader=$(etcd_at "$own" maintenance/status | jq -r .leader) || return
  if [ "$leader" = "$member" ]; then
    etcd_at "$leaving" maintenance/transfer-leadership "$(jq -c '{targetID: .header.member_id}' <<<"$list")" || true
  fi
  etcd_at "$own" cluster/member/remove "{\"ID\": \"$member\"}"
}

step "removing a member from etcd"
patiently 120 remove
