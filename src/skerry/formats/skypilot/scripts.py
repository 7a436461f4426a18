"""A task's `setup` and `run`, fitted to a cluster that the job shares with others.

SkyPilot gives a task a machine of its own, with files at any path. Here paths become variables.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from skerry.formats.shell_text import Script
from skerry.formats.skypilot.fields import Field, StoppedError

HOME = r"(?:~|\$HOME|\$\{HOME\}|/home/(?:ubuntu|gcpuser|azureuser|sky)|/root)"

VARIABLES = {
    "NODE_RANK": "SKERRY_NODE_RANK",
    "NODE_IPS": "SKERRY_NODE_IPS",
    "NUM_NODES": "SKERRY_NUM_NODES",
    "NUM_GPUS_PER_NODE": "SKERRY_NUM_ACCELERATORS",
    "TASK_ID": "SKERRY_JOB_ID",
    "JOB_ID": "SKERRY_JOB_ID",
    "MANAGED_JOB_ID": "SKERRY_JOB_ID",
    "INTERNAL_JOB_ID": "SKERRY_JOB_ID",
    "JOB_RANK": "SKERRY_REPLICA",
    "NUM_JOBS": "SKERRY_NUM_REPLICAS",
}
_VARIABLE = re.compile(
    r"\b(?:SKYPILOT_(?:SETUP_)?|SKY_(?=(?:NODE_RANK|NODE_IPS|NUM_GPUS_PER_NODE)\b))(\w+)"
)
_ADVICE = {
    "CLUSTER_INFO": "$SKERRY_CLUSTER is the cluster's name",
    "SERVE_REPLICA_ID": "$SKERRY_REPLICA counts from 0, where that counts from 1",
}

_CHANGES_THE_SHELL = re.compile(
    r"\b(export|source|activate|unset|ulimit|umask|trap|eval)\b|(^|[;&])[ \t]*(\w+=|\. )", re.M
)
_ASKS_IF_DEVICES_ARE_SET = re.compile(r"-v CUDA_VISIBLE_DEVICES\b|\$\{CUDA_VISIBLE_DEVICES\+")
_WRITES_BASHRC = re.compile(r"(>|tee( -a)?)\s*\"?(~|\$\{?HOME\}?)\"?/\.bashrc|\bconda init\b")
_MACHINE_TOOLS = re.compile(r"(?<![\w./-])(sudo|conda|uv|docker|srun|sky)(?=[ \t]+[a-z-])")
_PRIVATE_HOME = 'export HOME="$SKERRY_WORKDIR/.home"; mkdir -p "$HOME" || exit'
_LOAD_BASHRC = "[ ! -f ~/.bashrc ] || . ~/.bashrc"
_LOAD_CONDA = '. "$(conda info --base)/etc/profile.d/conda.sh"'


class Scripts:
    def __init__(self, fields: dict[str, Field]) -> None:
        self._fields = {key: fields[key] for key in ("setup", "run") if key in fields}
        self._scripts = {key: Script(field.text()) for key, field in self._fields.items()}
        self._places: list[tuple[str, str]] = []
        self.first_lines: list[str] = []  # they come before the task's own setup
        self.needs_own_home = False
        self.redirect(f"{HOME}/sky_workdir", "${SKERRY_WORKDIR}")

    def redirect(self, pattern: str, words: str) -> None:
        """Paths that begin with `pattern` will begin with the shell's `words`."""
        self._places.append((pattern, words))

    def uses(self, pattern: str) -> Iterator[tuple[str, str]]:
        """For each mention of a path, the rest of its command: before the path, and after it."""
        for script in self._scripts.values():
            for match in script.paths(pattern):
                before = script.text[max(match.start() - 1000, 0) : match.start()]
                after = script.text[match.end() : match.end() + 1000]
                yield _commands(before)[-1], _commands(after)[0]

    def moved(self, field: Field, script: Script) -> str:
        """The text with its paths redirected. Where two patterns fit, the longer match wins."""
        found = [
            (match, words) for pattern, words in self._places for match in script.paths(pattern)
        ]
        parts, done = [], 0
        for match, words in sorted(found, key=lambda pair: (pair[0].start(), -pair[0].end())):
            if match.start() < done:
                continue
            expansion = script.expansion_at(match.start(), words)
            if expansion is None:
                field.stop(
                    f"{match[0]} must become {words}, but it is in a here-document that expands "
                    "no variables; take the quotes off its delimiter, or pass the path in"
                )
            parts += [script.text[done : match.start()], expansion]
            done = match.end()
        return "".join(parts) + script.text[done:]

    def translate(self, own_variables: Collection[str]) -> dict[str, str]:
        """The job's `setup` and `run`."""
        code = {key: script.without_comments() for key, script in self._scripts.items()}
        writes_bashrc = [key for key in code if _WRITES_BASHRC.search(code[key])]
        for key in writes_bashrc:
            self._fields[key].note("it changes ~/.bashrc, so the job gets a home folder of its own")
        texts: dict[str, str] = {}
        for key, field in self._fields.items():
            with suppress(StoppedError):
                _check_variables(field, code[key], own_variables, "\n".join(code.values()))
                _note_tools(field, code[key])
                text = _renamed(self.moved(field, self._scripts[key]), own_variables)
                field.require_valid(**{key: text})
                lines = [_LOAD_BASHRC] * (key == "run" and "setup" in writes_bashrc)
                lines += [_LOAD_CONDA] * bool(re.search(r"\bconda (de)?activate\b", code[key]))
                texts[key] = "\n".join([*lines, text])
        first = [_PRIVATE_HOME] * (self.needs_own_home or bool(writes_bashrc)) + self.first_lines
        if "setup" in texts:
            texts["setup"] = _kept_apart(self._fields["setup"], texts["setup"], code["setup"])
        if first:
            texts["setup"] = "\n".join([*first, texts.get("setup", "")])
        return texts


def _kept_apart(field: Field, setup: str, code: str) -> str:
    """SkyPilot gives `setup` a shell of its own, where Skerry would go on to `run` in it."""
    lines = [setup.removesuffix("\n")]
    if _ASKS_IF_DEVICES_ARE_SET.search(code):
        field.note("it expects CUDA_VISIBLE_DEVICES to be unset, so it sees all of a node's GPUs")
        lines.insert(0, "unset CUDA_VISIBLE_DEVICES")
    elif not _CHANGES_THE_SHELL.search(code):
        return setup
    return "\n".join(["(", *lines, ")", ""])


def _commands(text: str) -> list[str]:
    return re.split(r"[\n;|]|&&", text.replace("\\\n", " "))


def _renamed(text: str, own_variables: Collection[str]) -> str:
    def rename(match: re.Match[str]) -> str:
        return match[0] if match[0] in own_variables else VARIABLES.get(match[1], match[0])

    return _VARIABLE.sub(rename, text)


def _check_variables(field: Field, code: str, own: Collection[str], all_code: str) -> None:
    assigned = set(re.findall(r"\b(SKYPILOT_\w+)=", all_code))
    for name, suffix in {match[0]: match[1] for match in _VARIABLE.finditer(code)}.items():
        if name in own or name in assigned:
            continue
        if suffix == "NUM_JOBS":
            field.note("`replicas: N` in the job file does what --num-jobs did")
        if suffix not in VARIABLES:
            with suppress(StoppedError):
                advice = _ADVICE.get(suffix, "give it a value under `envs`, or do without it")
                field.stop(f"Skerry sets nothing like {name}; {advice}")


def _note_tools(field: Field, code: str) -> None:
    if tools := sorted(set(_MACHINE_TOOLS.findall(code))):
        field.note(f"it uses {', '.join(tools)}, which the cluster or the `image` must provide")
