#!/bin/sh
# demo.sh FOLDER: one job and two clusters, with a home of its own in FOLDER.
set -eu
here=$(dirname "$0")
unset SKERRY_SERVER
export SKERRY_HOME="$1/home"
rm -rf "$SKERRY_HOME" "$1/output"
trap 'skerry cancel busy >/dev/null 2>&1; skerry server stop 2>/dev/null' EXIT

tell() { printf '\n# %s\n' "$1"; }
show() { printf '$ %s\n' "$*" && "$@"; }

tell "Two clusters of four GPUs each."
show skerry clusters add "$here/clusters.yaml"

tell "A first run at west leaves the job's code and input there."
began_at=$(date +%s)
show skerry run "$here/count.yaml" --on west
took=$(($(date +%s) - began_at + 1))

tell "So west is now the better choice."
show skerry explain "$here/count.yaml"

tell "Until a long job fills it. Then the files move, and the job runs at east."
show skerry submit "$here/busy.yaml" --on west
sleep "$took" # until it has outlasted the first job, it is expected to be as short
show skerry explain "$here/count.yaml"
show skerry run "$here/count.yaml" --output "$1/output"
show skerry jobs
