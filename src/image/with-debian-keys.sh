#!/bin/bash
# Usage: with-debian-keys.sh KEYS SCRIPT ARGUMENT...
# Runs a bash script whose mmdebstrap checks Debian's archive against the keys in the folder KEYS.
# The keys do not change what is built, so they and this script are no part of a node image's recipe.
set -euo pipefail
debian_keys=$(realpath "$1")
script=$2
shift 2

# The check that is skipped would prefer this host's copy of Debian's keyring, which may be out of date.
mmdebstrap() { command mmdebstrap --keyring="$debian_keys" --skip=check/signed-by "$@"; }

# shellcheck source=/dev/null
source "$script"
