# For an allocation: run nothing, and hold the node until nobody has used it for $idle_timeout.
# Whoever sees a visitor's process rewrites the file `visited`, so one busy node holds them all.
# shellcheck shell=sh disable=SC2034,SC2154

run_script() {
    begin
    last_seen='' used_at=$now status=0
    while [ -z "$cause" ] && [ $((now - used_at)) -lt "$idle_timeout" ]; do
        sleep 1 &
        wait $! # which a signal ends at once
        read_clock
        victims='' seen=''
        add_marked "$visitor_mark"
        case $victims in *[0-9]*) echo "$rank $now" >"$folder/visited" ;; esac
        { read -r seen <"$folder/visited"; } 2>/dev/null
        [ "$seen" = "$last_seen" ] || last_seen=$seen used_at=$now
    done
    [ -n "$cause" ] || say "nobody has used this allocation for $idle_timeout s, so it ends"
    [ "$cause" != time_limit ] || { cause='' && say "the allocation's time is up"; }
}
