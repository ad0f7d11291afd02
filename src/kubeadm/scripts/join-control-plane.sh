#!/bin/bash
# One more control-plane node, from the phases of kubeadm init. `kubeadm join --control-plane` cannot be tried again:
# the reset between two tries would wipe a member that the quorum may need. Here the member is a learner, which has no
# vote, until all of its files are on the disk, and after that nothing is wiped.
read -r own peers </etc/nestkube/members
kept=/var/lib/nestkube/etcd-kept
phase() { kubeadm init phase "$@" --config /etc/nestkube/kubeadm.yaml; }

find_peer() {
  for peer in $peers; do
    ! list=$(members "$peer") || return 0
  done
  return 1
}

become_learner() {
  find_peer || return
  local earlier
  earlier=$(member_at "$own" <<<"$list")
  [ -z "$earlier" ] || etcd_at "$peer" cluster/member/remove "$(jq -c '{ID}' <<<"$earlier")" || return
  list=$(etcd_at "$peer" cluster/member/add "{\"peerURLs\": [\"https://$own:2380\"], \"isLearner\": true}") ||
    { echo "$list" && return 1; }
}

become_voter() {
  find_peer || return
  local member
  member=$(member_at "$own" <<<"$list")
  [ -n "$member" ] || { echo "this node was removed from etcd" && exit 1; }
  [[ $member != *isLearner* ]] || etcd_at "$peer" cluster/member/promote "$(jq -c '{ID}' <<<"$member")"
}

# Until a learner has acknowledged its first entries, a busy leader queues a megabyte of them again for each heartbeat,
# ahead of all the rest. It drops that queue with the connection.
catch_up() {
  ! become_voter || return 0
  local index
  index=$(etcd_at "$own" maintenance/status | jq -r .raftIndex)
  if [ "$index" != "${reached-unknown}" ]; then
    reached=$index since=$SECONDS
  elif ((SECONDS - since > 30)); then
    since=$SECONDS
    ss --kill --tcp dport = :2380 >/dev/null
  fi
  return 1
}

if [ ! -e $kept ]; then
  step "kubeadm init (certificates)"
  phase preflight
  phase certs all
  phase kubeconfig all
  step "joining etcd"
  phase etcd local
  patiently 120 become_learner
  all=$(jq -r --arg own "$HOSTNAME" '[.members[] | "\(.name // $own)=\(.peerURLs[0])"] | join(",")' <<<"$list")
  sed -i "s|^\( *- \)--initial-cluster=.*|\1--initial-cluster=$all\n\1--initial-cluster-state=existing|" \
    /etc/kubernetes/manifests/etcd.yaml
  phase kubelet-start
  sync --file-system /
  : >$kept
  sync --file-system /
fi
step "waiting for etcd to catch up"
patiently 300 catch_up

step "kubeadm init (API server)"
phase control-plane apiserver
wait_for_api_server

step "kubeadm init (controllers)"
# upload-config also tells later joins the cluster's version.
skipped=preflight,certs,kubeconfig,etcd,control-plane/apiserver,kubelet-start,upload-certs,addon,show-join-command
kubeadm init --config /etc/nestkube/kubeadm.yaml --skip-token-print --skip-phases $skipped
step "importing loaded images"
/usr/lib/nestkube/images sync || systemctl start --no-block nestkube-images
