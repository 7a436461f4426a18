# For a job that may stand in a queue: scratch space can be purged after the server's own check.
# Rank 0 counts the files again, unless that check is recent: a large tree takes minutes.
# shellcheck shell=sh disable=SC2154

has_its_files() {
    [ "$rank" = 0 ] && [ -n "$(find "$folder/settings" -mmin +30)" ] || return 0
    (cd "$root" && eval "$nothing_is_gone") 2>/dev/null && return
    claim "$folder/failed" "$rank" # which ends the others
    return 1
}
