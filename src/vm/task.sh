#!/bin/bash
# Usage: task.sh ID SECONDS SCRIPT <files.tar
# Starts a task in the background, unless its id has run before. The result file has the exit status, the milliseconds,
# the last step and, after a failure, the log's last lines. The steps file grows by a line with each step, and at the end.
set -eu
kept=/var/lib/nestkube/tasks/$1
export live=/run/nestkube/tasks/$1

centiseconds() {
  local seconds
  read -r seconds _ </proc/uptime
  echo "${seconds/./}"
}

finish() {
  { printf '%s\n' "$@"; [ "$1" = 0 ] || tail -n 12 "$kept/log" | cut -c 1-300; } >"$kept/result.new"
  # What the task wrote reaches the disk before anyone hears that it is done.
  # Not all file systems: a volume whose server is away would block.
  sync --file-system /
  mv "$kept/result.new" "$kept/result"
  sync "$kept"
  [ ! -e "$live" ] || echo >>"$live/steps"
}

[ ! -e "$live" ] && [ ! -e "$kept/result" ] || exit 0
if [ -e "$kept" ]; then
  echo "The node restarted while the task ran." >>"$kept/log"
  finish 1 0 restart
  exit 0
fi

read -ra own </proc/$$/stat
began=${own[21]}
mkdir -p "$kept" "$live"
# After a power cut, a task that has begun must not pass for a new one.
sync "$kept"
(umask 077 && cat >"$live/files.tar")
echo files >"$live/steps"
{
  status=0
  # shellcheck disable=SC2016 # The inner shell expands these.
  timeout --kill-after 10 "$2" bash -euo pipefail -c '
    step() { echo "$1" >>"$live/steps"; echo "== $1"; }
    tar --extract --touch --file "$live/files.tar" --directory /
    rm "$live/files.tar"
    eval "$1"' task "$3" || status=$?
  [ "$status" != 124 ] || echo "The task was stopped after $2 seconds."
  finish "$status" $((($(centiseconds) - began) * 10)) "$(tail -n 1 "$live/steps")"
} >"$kept/log" 2>&1 </dev/null &
