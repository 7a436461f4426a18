#!/bin/sh
# Skerry's launch wrapper. One copy runs on each node of a job.
#
#   launch.sh run    ROOT NAME RANK           meet the other nodes, run the job, report its end
#   launch.sh stop   ROOT NAME RANK           end that rank, even if its wrapper is gone
#   launch.sh beside ROOT NAME RANK CMD...    run a command with a running rank's environment
#   launch.sh beside ROOT NAME RANK --end A=B end the processes that have this in their environment
#
# It reads ROOT/jobs/NAME/settings, and reports by adding lines to ROOT/news/NAME.RANK:
#
#   arrived PID BOOT ADDRESS PORTS DEVICES    the first line; creating the file claims the rank
#   running TIME
#   exit TIME CAUSE STATUS                    written once every process of the rank is gone
#
# The gate is a file that is created once, so its first writer decides whether the job runs:
# "open PORTS ADDRESS...", "expired" or "closed".
#
# What only some jobs need is in extensions/, and comes with their settings.
#
# A thousand short jobs feel every fork, so the usual path uses shell built-ins alone.
# shellcheck disable=SC1091,SC2016,SC2086,SC2154,SC2209,SC2320

mode=$1 root=$2 name=$3 rank=$4
shift 4
folder=$root/jobs/$name
report=$root/news/$name.$rank
meeting=$root/news/$name gate_file=$folder/gate
mark=SKERRY_RANK_MARK=$name.$rank visitor_mark=SKERRY_VISITOR_MARK=$name.$rank
grace=10 # seconds from SIGTERM to SIGKILL

say() { echo "skerry: $*" >&2; }
nap() { sleep "$1" 2>/dev/null || sleep 1; }

# claim FILE LINE: succeeds for the first caller only.
claim() {
    set -C
    { echo "$2" >"$1"; } 2>/dev/null
    set -- $?
    set +C
    return "$1"
}

# Opening a folder makes an NFS client ask the server, or a new file could stay hidden for a minute.
refresh() { true 2>/dev/null <"$1"; }

read_clock() {
    if [ -n "$booted_at" ] && read -r now _ </proc/uptime; then
        now=$((booted_at + ${now%.*}))
    else
        now=$(date +%s)
    fi
}

# --- This node. The settings give whatever the server already knows.

# The one with the default route, or else the first that is not loopback.
find_interface() {
    interface=$(awk 'NR > 1 && ($2 == "00000000" || !seen++) { name = $1 } $2 == "00000000" { exit }
        END { print name }' /proc/net/route 2>/dev/null)
}

find_address() {
    find_interface
    address=$(ip -o -4 addr show dev "$interface" 2>/dev/null | awk -F '[ /]+' '{ print $4; exit }')
    [ -n "$address" ] || address=$(hostname -i 2>/dev/null | tr ' ' '\n' | grep -v '^127\.' | head -n 1)
    [ -n "$address" ] || address=$(uname -n)
}

is_bound() {
    if bound=$(ss -Hltn "sport = :$1" 2>/dev/null); then
        [ -n "$bound" ]
    else # slower, as the kernel walks its whole table of connections
        grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6
    fi
}

find_port() {
    port=$first_port
    while is_bound "$port"; do port=$((port + 1)); done
}

# --- The gate

# For rank 0: adds those that have arrived to $addresses, in order. Returns whether all have.
gather() {
    while [ "$peer" -lt "$num_nodes" ]; do
        { read -r _ _ _ peer_address _ <"$meeting.$peer"; } 2>/dev/null || return 1
        addresses="$addresses $peer_address" peer=$((peer + 1))
    done
}

# Sets $gate to the gate's line; returns whether it is open.
wait_at_gate() {
    deadline='' naps=0 blanks=0 addresses=$address peer=1
    while [ -e "$folder/settings" ]; do
        if [ "$opener" = nodes ] && [ "$rank" = 0 ] && gather; then
            gate="open $port $addresses"
            claim "$gate_file" "$gate" && return
        fi
        if { read -r gate <"$gate_file"; } 2>/dev/null; then
            [ "${gate%% *}" = open ]
            return
        fi
        read_clock
        : "${deadline:=$((now + gate_timeout))}"
        if [ -n "$cause" ] || [ "$now" -gt "$deadline" ]; then
            claim "$gate_file" expired && return 1
            blanks=$((blanks + 1))
        elif [ -e "$gate_file" ]; then
            blanks=$((blanks + 1))
        fi
        [ "$blanks" -lt 60 ] || return 1 # on a full disk a gate stays empty, or cannot be made
        naps=$((naps + 1))
        if [ "$naps" -lt 50 ]; then nap 0.02; else nap 0.25; fi
        refresh "$folder"
        [ "$rank" != 0 ] || refresh "$root/news"
    done
    return 1
}

export_rank_variables() {
    set -- $gate
    export MASTER_PORT="${2%%,*}" MASTER_ADDR="$3" SKERRY_NODE_IPS="$3"
    shift 3
    for peer_address; do
        SKERRY_NODE_IPS="$SKERRY_NODE_IPS
$peer_address"
    done
    export SKERRY_NODE_RANK="$rank" SKERRY_NUM_NODES="$num_nodes" SKERRY_WORKDIR="$work"
    # A bare torchrun reads these, and not MASTER_ADDR.
    export PET_NNODES="$num_nodes" PET_NODE_RANK="$rank"
    export PET_MASTER_ADDR="$MASTER_ADDR" PET_MASTER_PORT="$MASTER_PORT"
    # Gloo would go by the host's name, which often resolves to 127.0.1.1.
    [ -z "$interface" ] || export GLOO_SOCKET_IFNAME="${GLOO_SOCKET_IFNAME:-$interface}"
    for step in $on_gate; do $step; done
}

# --- Ending the rank's processes

add_descendants() {
    for list in /proc/"$1"/task/*/children; do
        children=''
        { read -r children <"$list"; } 2>/dev/null
        for child in $children; do
            victims="$victims $child"
            add_descendants "$child"
        done
    done
}

add_marked() {
    if echo | grep -qz '' 2>/dev/null; then
        victims="$victims $(grep -lsxzF "$1" /proc/[0-9]*/environ | cut -d / -f 3)"
    else
        for environ in /proc/[0-9]*/environ; do
            { tr '\0' '\n' <"$environ"; } 2>/dev/null | grep -qxF "$1" || continue
            environ=${environ#/proc/}
            victims="$victims ${environ%/environ}"
        done
    fi
}

# A subreaper inherits every orphan. Elsewhere a mark in the environment finds them.
find_victims() {
    victims=''
    add_descendants $$
    [ -z "$is_subreaper" ] || [ -e "$folder/visited" ] || return 0
    if [ -d /proc/self ]; then add_marked "$mark"; else victims=$(pgrep -g $$); fi
}

anyone_left() {
    find_victims
    for victim in $victims; do kill -0 "$victim" 2>/dev/null && return; done
    return 1
}

sweep() {
    anyone_left || return 0
    kill -TERM $victims 2>/dev/null
    kill -CONT $victims 2>/dev/null
    read_clock
    deadline=$((now + grace))
    while nap 0.03 && anyone_left; do
        read_clock
        [ "$now" -le "$deadline" ] || kill -KILL $victims 2>/dev/null
        [ "$now" -le $((deadline + 60)) ] || return 0 # stuck in a driver, or a zombie
    done
}

# --- Running

make_work_folder() {
    # The outer one keeps it private, as the copy gives the inner one the mode of its source.
    [ -z "$own_disk" ] || mkdir -m 700 "$own_disk" || { own_disk='' && return 1; }
    [ -z "$own_disk" ] || mkdir "$work" || return
    [ -z "$code" ] || cp -RPp "$root/$code/." "$work" || return
    cd "$work" || return
}

# watch_for FILE SIGNAL. Watchers and timers are children, so the sweep ends them too.
watch_for() {
    env "$mark" sh -c 'until true <"$1"; [ -s "$1/$2" ]; do sleep 1; done; kill -"$3" "$4"' \
        - "$folder" "$1" "$2" $$ 2>/dev/null &
}

begin() {
    if [ -n "$time_limit" ]; then
        env "$mark" sh -c 'sleep "$1" && kill -ALRM "$2"' - "$time_limit" $$ 2>/dev/null &
    fi
    [ "$num_nodes" = 1 ] || watch_for failed HUP
    read_clock
    for step in $on_start; do $step; done
    echo "running $now" >>"$report"
}

# dash and busybox start background commands with SIGINT ignored, and only GNU env can undo that.
find_launcher() {
    launcher=''
    ! env --default-signal=INT true 2>/dev/null || launcher='env --default-signal=INT,QUIT'
}

run_script() {
    begin
    (export "${mark?}" && umask 022 && exec $launcher "$shell" "$folder/main") &
    script=$!
    [ -n "$cause" ] || wait "$script"
    status=$?
    wind_down
}

report_end() { echo "exit $now $cause $status" >>"$report"; }

finish() {
    if [ -z "$cause" ]; then
        cause=exit
        [ "$status" = 0 ] || claim "$folder/failed" "$rank" || [ ! -s "$folder/failed" ] || cause=peer
    fi
    [ "$cause" != time_limit ] || say "the time limit is reached"
    trap : TERM HUP ALRM INT USR1
    before_sweep
    sweep
    for step in $on_end; do $step; done
    [ -z "$own_disk" ] || { cd / && chmod -R u+rwX "$own_disk"; rm -rf "$own_disk"; } 2>/dev/null
    read_clock
    if [ -e "$folder/settings" ]; then report_end; else rm -f "$report"; fi
}

# An engine kills the other ranks as soon as one has failed: let them write their last words first.
linger() {
    peer=0 naps=0
    while [ "$peer" -lt "$num_nodes" ] && [ "$naps" -lt 100 ] && [ -e "$folder/settings" ]; do
        if grep -qs '^exit ' "$root/news/$name.$peer"; then
            peer=$((peer + 1))
        else
            naps=$((naps + 1))
            nap 0.2
        fi
    done
}

run() {
    cause='' status=1 boot=-
    trap ': "${cause:=stopped}"' TERM INT
    trap ': "${cause:=peer}"' HUP
    trap ': "${cause:=time_limit}"' ALRM
    [ -n "$address" ] || find_address
    [ -n "$port" ] || find_port
    { read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null
    [ ! -e "$meeting.$rank" ] || exit 0 # another wrapper has this rank
    for step in $on_arrival; do $step; done
    arrival="arrived $$ $boot $address $port$more_ports ${devices:--}"
    if ! claim "$meeting.$rank" "$arrival"; then
        [ ! -e "$meeting.$rank" ] || exit 0
        say "cannot write $meeting.$rank"
        exit 1
    fi
    [ "$meeting.$rank" = "$report" ] || echo "$arrival" >>"$report"
    if [ -e "$root/retired/$name" ]; then # launched late, by a server that was deposed
        rm -rf "$folder" "$report"
        exit 0
    fi
    exec </dev/null >>"$folder/log.$rank" 2>&1
    if ! wait_at_gate; then
        cause=not_started
    elif ! has_its_files; then
        cause=purged
    elif make_work_folder; then
        export_rank_variables
        [ -n "${launcher+known}" ] || find_launcher
        run_script
    else
        say "cannot make the work folder $work"
    fi
    finish
    [ "$cause" != exit ] || [ "$status" = 0 ] || [ "$num_nodes" = 1 ] || linger
    [ "$cause" = exit ] || status=143
    exit "$status"
}

stop() {
    { read -r _ wrapper _ <"$report"; } 2>/dev/null || return 0
    # The number may be someone else's by now.
    if { tr '\0' ' ' <"/proc/$wrapper/cmdline" || ps -o args= -p "$wrapper"; } 2>/dev/null |
        grep -qF " $name $rank"; then
        kill -TERM "$wrapper" 2>/dev/null
    else
        is_subreaper=''
        before_sweep
        sweep
    fi
    return 0
}

beside() {
    if [ "$1" = --end ]; then
        mark=$2 is_subreaper=''
        sweep
        return
    fi
    read -r gate <"$gate_file" && cd "$work" || exit
    [ -n "$interface" ] || find_interface
    export_rank_variables
    export "${mark?}" "${visitor_mark?}" # so that it ends with the job, though it is no descendant
    echo $$ >"$folder/visited"
    umask 022
    exec "$shell" "$folder/main" "$@"
}

# What the settings may leave out. They may also replace these functions, and add steps.
address='' interface='' port='' booted_at='' is_subreaper='' own_disk='' devices=''
host='' more_ports='' is_chained='' on_arrival='' on_gate='' on_start='' on_end=''
unset launcher
pick_devices() { :; }
has_its_files() { :; }
wind_down() { :; }
before_sweep() { :; }

if [ ! -e "$folder/settings" ]; then
    refresh "$root/jobs"
    [ "$mode" != stop ] || exit 0
    [ -e "$folder/settings" ] || { say "$folder is not there: does this node see $root?"; exit 1; }
fi
umask 077
. "$folder/settings"
pick_devices
shell=sh
! command -v bash >/dev/null || shell=bash
work=$folder/work.$rank
[ -z "$own_disk" ] || own_disk=${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/$name.$rank work=$own_disk/work
"$mode" "$@"
