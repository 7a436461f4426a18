# For a job with `resume`: warn it, let it write its checkpoint, and report a pause.
#
# The file `pause` asks every rank to stop, and says why: segment, time_limit or preempt.
# Where the engine chains segments, one that is over reports "paused SEGMENT SECONDS" in place of
# its exit, and then, once for all ranks:
#
#   launch.sh next ROOT NAME 0 CMD...    run CMD, which queues the same wrappers again, if need be
# shellcheck shell=sh disable=SC2016,SC2034,SC2086,SC2154

segment=1 used=0
refresh "$folder"
[ ! -e "$folder/segment" ] || read -r segment used <"$folder/segment"
[ "$segment" = 1 ] || meeting=$folder/arrived.$segment gate_file=$folder/gate.$segment opener=nodes
[ "$segment" = 1 ] || [ ! -e "$folder/stop" ] || claim "$gate_file" closed # queued during a cancel
[ -z "$time_limit" ] || time_limit=$((time_limit > used ? time_limit - used : 1))
on_start="$on_start watch_for_pause"

watch_for_pause() {
    trap ': "${cause:=paused}"' USR1
    began_at=$now limit=$time_limit why=time_limit
    if [ -n "$segment_limit" ] && [ "${limit:-$segment_limit}" -ge "$segment_limit" ]; then
        limit=$segment_limit why=segment
    fi
    if [ -n "$limit" ]; then
        notice=$((notice > limit / 2 ? limit / 2 : notice))
        env "$mark" sh -c 'sleep "$1" && set -C && echo "$2" >"$3/pause"' \
            - $((limit - notice)) "$why" "$folder" 2>/dev/null &
    fi
    watch_for pause USR1
}

catches_signal() {
    { caught=$(sed -n 's/^SigCgt:.*\(....\)$/\1/p' "/proc/$1/status"); } 2>/dev/null
    [ $((0x${caught:-0} >> (signal_number - 1) & 1)) = 1 ]
}

command_of() { { tr '\0' ' ' <"/proc/$1/cmdline"; } 2>/dev/null; }

# The signal would kill a launcher that has no handler, and a data loader's forked workers have
# only inherited theirs.
find_listeners() {
    listeners=$script
    [ -d /proc/self ] || return 0
    listeners=''
    find_victims
    for victim in $(printf '%s\n' $victims | sort -u); do
        catches_signal "$victim" || continue
        line=$(command_of "$victim")
        case $line in *"$folder/main "* | *"$folder/contained "*) [ -n "$script_listens" ] || continue ;; esac
        parent=$(sed -n 's/^PPid:[^0-9]*//p' "/proc/$victim/status" 2>/dev/null)
        [ "$parent" = $$ ] || [ "$line" != "$(command_of "$parent")" ] || ! catches_signal "$parent" || continue
        [ "$victim" = $$ ] || listeners="$listeners $victim"
    done
}

await_all() {
    read_clock
    deadline=$((now + notice - (notice > 80 ? 20 : notice / 4))) # the sweep needs its time too
    for awaited; do
        while kill -0 "$awaited" 2>/dev/null && [ "$now" -lt "$deadline" ] && [ ! -e "$folder/stop" ]; do
            nap 0.1
            read_clock
        done
    done
}

wind_down() {
    why=''
    refresh "$folder"
    { read -r why <"$folder/pause"; } 2>/dev/null
    case $cause in
    '') [ "$status" = 0 ] || [ -z "$why" ] || cause=paused ;; # it has lost a peer that paused
    paused) warn_and_wait ;;
    stopped) [ -e "$folder/stop" ] || warn_and_wait ;; # by the engine, not by a cancel
    esac
    [ "$cause$why" != pausedtime_limit ] || cause=time_limit
    if [ "$cause$why" = pausedsegment ] && [ -n "$is_chained" ]; then
        read_clock
        ran=$((now - began_at))
        report_end() { echo "paused $segment $ran" >>"$report" && exit 0; }
    fi
}

warn_and_wait() {
    find_listeners
    if [ -n "$listeners" ]; then
        say "sending SIG$signal: the job has to stop for now"
        kill -"$signal" $listeners 2>/dev/null
        await_all $listeners "$script"
    elif [ "$cause" = paused ] && [ "$why" != preempt ]; then
        say "no process handles SIG$signal, so the job runs until the limit"
        await_all "$script"
        kill -0 "$script" 2>/dev/null || { wait "$script" && cause='' status=0; }
    fi
}

next() {
    refresh "$root/news"
    ran=$(sed -n "s/^paused $segment //p" "$root/news/$name".* | sort -n | tail -n 1)
    [ -n "$ran" ] && [ ! -e "$folder/stop" ] && [ ! -e "$folder/failed" ] && begin_segment && "$@" && return
    read_clock
    for file in "$root/news/$name".*; do
        ! tail -n 1 "$file" | grep -q '^paused ' || echo "exit $now paused 0" >>"$file"
    done
}

begin_segment() {
    echo "$((segment + 1)) $((used + ran))" >"$folder/segment" && rm -f "$folder/pause" || return
    for work in "$folder"/work.*; do
        chmod -R u+rwX "$work" && rm -rf "$work" && mkdir "$work" || return
    done
}
