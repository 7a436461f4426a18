# For an instance of a service: a port for each of $port_variables, which no neighbour gets.
# A service binds its port only once its model has loaded, so a file claims it until then.
# shellcheck shell=sh disable=SC2034,SC2086,SC2154

on_arrival="$on_arrival claim_ports"
on_gate="$on_gate export_ports"
on_end="$on_end release_ports"

claim_ports() {
    [ -z "$more_ports" ] && mkdir -p "$root/ports" || return 0
    candidate=$port
    for _ in $port_variables; do
        candidate=$((candidate + 1))
        while is_bound $candidate || ! claim "$root/ports/$address.$candidate" "$name"; do
            [ $candidate -lt $((port + 1000)) ] || { say "cannot claim a port in $root/ports"; exit 1; }
            candidate=$((candidate + 1))
        done
        more_ports=$more_ports,$candidate claimed="$claimed $candidate"
    done
}

export_ports() {
    read -r _ _ _ _ ports _ <"$report"
    for variable in $port_variables; do
        ports=${ports#*,}
        export "$variable=${ports%%,*}"
    done
}

release_ports() {
    for candidate in $claimed; do rm -f "$root/ports/$address.$candidate"; done
}

claimed=''
