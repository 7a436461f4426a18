"""Skerry's own scripts at a site whose tools appear only after the cluster's `init`."""

from shlex import quote

# An init that is meant for compute nodes may fail here, or exit. The trap runs the script anyway.
_AFTER_INIT = """\
trap {script} EXIT
exec 3>&1 4>&2 >/dev/null 2>&1
skerry_path=$PATH
command -v module || . /etc/profile
PATH=$skerry_path:$PATH
eval {init}
"""


def after_init(init: str | None, script: str) -> str:
    """A script that runs `script` with the environment of a login and of `init`, if any."""
    if not init:
        return script
    inner = f'set +eu; exec >&3 2>&4; cd "$skerry_root" && (eval {quote(script)}); exit $?'
    text = "skerry_root=$PWD\n" + _AFTER_INIT.format(script=quote(inner), init=quote(init))
    # On standard input, as `init` may hold a token; in braces, so that nothing else reads it.
    whole = quote(f"{{\n{text}}} </dev/null")
    return f"printf %s {whole} | $(command -v bash || echo sh)"
