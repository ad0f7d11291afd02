#!/bin/bash
# Usage: health.sh HANDLE control-plane|worker
# Checks the node in the background, and appends a line to the report after each check: a word PART=SYMPTOM for each fault.
# HANDLE is the guest agent's for the report. This ends the checks that ran before, and prints their handle.
#
# The checks ask the kernel, and not the components, so a component that is only slow always passes. Starting a program is
# costly under emulation, so a check starts only one.
set -u
shopt -s nullglob
report=/run/nestkube-health
identity="$1 $$"
role=$2

# Each part's process name, which the kernel cuts to 15 characters.
declare -A names=([Containerd]=containerd [Kubelet]=kubelet [KubeProxy]=kube-proxy)
if [ "$role" = control-plane ]; then
  names+=([Etcd]=etcd [APIServer]=kube-apiserver [ControllerManager]=kube-controller [Scheduler]=kube-scheduler)
fi
declare -A pids=() cgroups=()

# Usage: find_processes PART...
# A user's pod may run an etcd too, but not in the node's own network namespace.
find_processes() {
  local folder name part cgroup
  for folder in /proc/[0-9]*; do
    read -r name <"$folder/comm" || continue
    [[ $name == kube* || $name == etcd || $name == containerd ]] || continue
    for part; do
      if [[ $name == "${names[$part]}" && $folder/ns/net -ef /proc/1/ns/net ]] && read -r cgroup <"$folder/cgroup"; then
        pids[$part]=${folder#/proc/}
        # The next check, which confirms the process, comes soon.
        repeats=0
        cgroups[$part]=/sys/fs/cgroup${cgroup#0::}
      fi
    done
  done
}

# A process counts as running from the second check that sees it, so one that keeps crashing never does.
check_processes() {
  local part name state events lost=() kube_proxy_pods
  for part in "${!names[@]}"; do
    name='' state='' events=''
    read -r _ name state _ <"/proc/${pids[$part]-none}/stat"
    if [[ $name == "(${names[$part]})" && $state != Z ]]; then
      read -r -d '' events <"${cgroups[$part]}/cgroup.events"
      [[ $state != [Tt] && $events != *'frozen 1'* ]] || found+=" $part=Frozen"
      continue
    fi
    # A cluster may have no kube-proxy for good, and must not pay for a search at each check.
    kube_proxy_pods=(/var/log/pods/kube-system_kube-proxy-*)
    if [[ $part == KubeProxy && ${#kube_proxy_pods[@]} == 0 && $is_first_check == no ]]; then
      found+=" $part=Missing"
    else
      found+=" $part=NotRunning"
      lost+=("$part")
    fi
  done
  [ ${#lost[@]} = 0 ] || find_processes "${lost[@]}"
}

check_disks() {
  local parts=(RootDisk VolumeDisk) folders=(/) index=0 folder usage blocks block_size inodes free_inodes
  if [ "$role" = control-plane ]; then
    for folder in /srv/nestkube /srv/nestkube/volumes; do
      [ ! -d $folder ] || folders[1]=$folder
    done
  fi
  usage=$(busybox stat -f -c '%a %S %c %d' "${folders[@]}")
  while read -r blocks block_size inodes free_inodes && [ -n "$blocks" ]; do
    if [ ! -w "${folders[index]}" ]; then
      found+=" ${parts[index]}=ReadOnly"
    elif ((blocks * block_size < 64 * 1024 * 1024 || (inodes > 0 && free_inodes < 100))); then
      found+=" ${parts[index]}=Full"
    fi
    index=$((index + 1))
  done <<<"$usage"
}

# What a new pod needs, and a running one does not.
check_files() {
  local plugin configs=(/etc/cni/net.d/*.{conf,conflist,json})
  [[ -x /usr/bin/crun && -x /usr/bin/containerd-shim-runc-v2 ]] || found+=' ContainerRuntime=Missing'
  [ ${#configs[@]} != 0 ] || found+=' CNIConfig=Missing'
  for plugin in bridge host-local loopback portmap; do
    [ -x /opt/cni/bin/$plugin ] || found+=' CNIPlugin=Missing'
  done
}

# Usage: check_service UNIT PART
check_service() {
  local events=''
  read -r -d '' events <"/sys/fs/cgroup/system.slice/$1.service/cgroup.events"
  [[ $events == *'populated 1'* ]] || found+=" $2=NotRunning"
  [[ $events != *'frozen 1'* ]] || found+=" $2=Frozen"
}

# Only the node that serves the volumes has their certificate. Its NFS server starts with the first claim or loaded
# image, and from then on at each boot.
check_volume_server() {
  local threads=0
  [ -e /etc/nestkube/volumes.pem ] || return 0
  check_service nestkube-volumes VolumeProvisioner
  if [[ -e /run/nestkube/storage-served || $starts_nfs_at_boot == yes ]]; then
    read -r threads </proc/fs/nfsd/threads
    ((threads > 0)) || found+=' NFSServer=NotRunning'
  fi
}

# Opens a TCP connection to the kubelet's API server. The server's kernel accepts it, however busy its programs are.
check_api_connection() {
  local key value server='' dialler outcome=''
  while read -r key value; do
    [ "$key" != server: ] || server=${value#https://}
  done </etc/kubernetes/kubelet.conf
  # A name would need DNS, and a server that is down has a finding of its own.
  [[ $server =~ ^[0-9.]+:[0-9]+$ && $found != *APIServer=* ]] || return 0
  # Bash cannot give a connection a timeout, so a subshell dials. The time counts only once that subshell runs.
  {
    read -r dialler
    read -r -t 2 outcome || kill "$dialler"
  } < <(
    echo $BASHPID
    if : <>"/dev/tcp/${server/://}"; then echo connected; else echo refused; fi
  )
  [ "$outcome" = connected ] || found+=' APIConnection=Failing'
}

keep_checking() {
  local found before='' repeats=0 is_first_check=yes starts_nfs_at_boot=no owner pause silent_pipe
  [ ! -L /etc/systemd/system/multi-user.target.wants/nfs-server.service ] || starts_nfs_at_boot=yes
  exec {silent_pipe}<> <(:)
  while :; do
    found=''
    check_disks
    check_processes
    check_files
    if [[ -e /var/lib/kubelet/config.yaml && -e /etc/systemd/system/nestkube-node.service ]]; then
      check_service nestkube-node NodeService
    fi
    check_volume_server
    check_api_connection

    read -r owner <$report.owner && [ "$owner" = "$identity" ] || return 0
    echo "$found" >>$report
    # A new fault is checked more often for a minute, to confirm it and to see it end.
    if [ "$found" = "$before" ]; then repeats=$((repeats + 1)); else repeats=0; fi
    if [ -n "$found" ] && ((repeats < 30)); then pause=2; else pause=10; fi
    before=$found is_first_check=no
    read -r -t $pause -u "$silent_pipe"
  done
}

if [ -e $report.owner ] && read -r earlier_handle _ <$report.owner; then
  echo "$earlier_handle"
fi
echo "$identity" >$report.owner
keep_checking </dev/null >/dev/null 2>&1 &
