# For a job with Ascend devices: tell the server what it needs for the rank table, in facts/RANK.
# Its first line is the host and the physical device ids; the rest describes the host's devices.
# shellcheck shell=sh disable=SC2034,SC2154

on_arrival="$on_arrival describe_devices"
on_gate="$on_gate export_ascend_variables"

describe_devices() {
    annotation=/etc/skerry/ascend-configuration naps=0 # in a pod, which gets it a little late
    while [ -e $annotation ] && [ ! -s $annotation ] && [ -z "$cause" ] && [ $naps -lt 90 ]; do
        [ -z "$devices" ] || [ ! -s "$hccn_conf" ] || break
        naps=$((naps + 1))
        nap 1
    done
    [ ! -s $annotation ] || hccn_conf=$annotation
    mkdir -p "$folder/facts"
    { echo "${host:-$(uname -n)} $devices"; cat "$hccn_conf"; echo; } >"$folder/facts/$rank" 2>/dev/null
}

export_ascend_variables() {
    export RANK_TABLE_FILE="$folder/rank_table.json" RANK_SIZE=$((num_nodes * num_devices))
    # What msrun's options take, under the names that the Ascend Operator gives them.
    export MS_WORKER_NUM="$RANK_SIZE" MS_LOCAL_WORKER="$num_devices" MS_NODE_RANK="$rank"
    export MS_SCHED_HOST="$MASTER_ADDR" MS_SCHED_PORT="$MASTER_PORT"
}
