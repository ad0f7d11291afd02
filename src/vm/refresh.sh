#!/bin/bash
# Usage: refresh.sh SECONDS_BEHIND wait|background
# Moves the clock, and has stale service account tokens renewed. The second word says whether to wait for those.
# After a restore, every program that is new to an emulator costs time, so the usual path starts few.
set -eu
shopt -s nullglob
date --utc --set "$1 seconds" >/dev/null

# The UIDs of the pods with a service account token that is past its intended life. Ten minutes is the shortest.
stale_pods() {
  local file claims
  while read -r file; do
    IFS=. read -r _ claims _ <"$file" || true
    claims=${claims//-/+}
    claims=$(base64 --decode <<<"${claims//_//}==" 2>/dev/null || true)
    if [[ $claims =~ \"warnafter\":([0-9]+) || $claims =~ \"exp\":([0-9]+) ]] && ((BASH_REMATCH[1] < EPOCHSECONDS)); then
      file=${file#/var/lib/kubelet/pods/}
      echo "${file%%/*}"
    fi
  done < <(grep -rls -m 1 '^eyJ' /var/lib/kubelet/pods/*/volumes/kubernetes.io~projected /dev/null)
}

# Left alone, the kubelet renews them within a minute or two. A change to a pod makes it do so at once.
renew_tokens() {
  SECONDS=0
  nudged=-10
  while pods=$(stale_pods) && [ -n "$pods" ] && ((SECONDS < 120)); do
    if ((SECONDS - nudged >= 10)); then
      server=$(sed -n 's/^ *server: //p' /etc/kubernetes/kubelet.conf)
      urls=()
      for uid in $pods; do
        for folder in /var/log/pods/*_"$uid"; do
          IFS=_ read -r namespace name _ <<<"${folder##*/}"
          urls+=("$server/api/v1/namespaces/$namespace/pods/$name/status")
        done
      done
      if curl --silent --fail --max-time 30 --cacert /etc/kubernetes/pki/ca.crt --request PATCH \
        --cert /var/lib/kubelet/pki/kubelet-client-current.pem --header 'Content-Type: application/merge-patch+json' \
        --data "{\"metadata\": {\"annotations\": {\"nestkube.dev/restored-at\": \"$EPOCHSECONDS\"}}}" \
        "${urls[@]}" >/dev/null; then
        nudged=$SECONDS
      fi
    fi
    sleep 0.5
  done
}

if [ "$2" = wait ]; then
  renew_tokens
else
  renew_tokens </dev/null >/dev/null 2>&1 &
fi
