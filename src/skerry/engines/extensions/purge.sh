# For a job that may stand in a queue: scratch space can be purged after the server's own check.
# Rank 0 counts the entries of each tree, unless that check is recent: a large one takes minutes.
# shellcheck shell=sh disable=SC2154

has_its_files() {
    [ "$rank" = 0 ] && [ -n "$(find "$folder/settings" -mmin +30)" ] || return 0
    for tree in $trees; do
        found=$( (cd "$root/$tree" && find . -mindepth 1) 2>/dev/null | wc -l)
        { listed=$(wc -l <"$root/$tree.list"); } 2>/dev/null && [ $((found)) -ge $((listed)) ] && continue
        claim "$folder/failed" "$rank" # which ends the others
        return 1
    done
}
