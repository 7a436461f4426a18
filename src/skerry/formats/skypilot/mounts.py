"""A task's `file_mounts`: what it reads becomes an input, and the bucket it fills, its output."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename, dirname, normpath
from shlex import join, quote

from skerry.formats.shell_text import Script
from skerry.formats.skypilot.fields import Field, Outcomes, StoppedError, left_out
from skerry.formats.skypilot.scripts import HOME, Scripts
from skerry.model.sources import input_variable, scheme_of

MAX_MOUNTS = 200
_LONGEST_PATH = 4096

_STORAGE_KEYS = {"name", "source", "store", "mode", "persistent"}
_STORAGE_OUTCOMES: Outcomes = dict.fromkeys(("config", "type"), left_out("nothing is mounted"))
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")

# What comes before a path that a script writes to. A guess: a miss leaves the input read-only.
_WRITES = re.compile(
    r"(>|\bof=|\s-o\s|(out|save|log|checkpoint)[\w.-]*[= ])\s*['\"]?\Z"
    r"|\b(mkdir|touch|rm|mv|tee|ln|chmod|git clone|sed -i)\b",
    re.IGNORECASE,
)
_COPIES = re.compile(r"\b(cp|rsync|scp|tar|unzip)\b")
_BUILDS_IN = re.compile(r"\b(cd|pushd|pip3? install|make)\b")
_COPY_FUNCTION = (
    'copy_input() { mkdir -p "${2%/*}" && cp -RHT "$1" "$2" && chmod -R u+w "$2" || exit; }'
)


@dataclass(frozen=True)
class _Mount:
    field: Field
    target: str
    pattern: str  # the target, as scripts may spell it
    source: str = ""
    bucket: str = ""
    store: str = ""
    writes_persist: bool = False
    persistent: bool = True


class Mounts:
    """`filled` maps the buckets that earlier tasks of the pipeline fill to those tasks' names."""

    def __init__(
        self, scripts: Scripts, envs: Mapping[str, str], filled: Mapping[str, str]
    ) -> None:
        self._scripts, self._envs, self._filled = scripts, envs, filled
        self.inputs: dict[str, str] = {}
        self.bucket: str | None = None
        self.publish: str | None = None

    def add(self, file_mounts: Field) -> None:
        entries = file_mounts.entries()
        if len(entries) > MAX_MOUNTS:
            file_mounts.stop(f"more than {MAX_MOUNTS} mounts; put the files into one folder")
        for target, field in entries.items():
            with suppress(StoppedError):
                mount = self._read(target, field)
                if mount.source:
                    self._as_input(mount, _input_source(field, mount.source))
                elif mount.bucket in self._filled:
                    self._as_input(mount, f"job:{self._filled[mount.bucket]}")
                elif mount.writes_persist:
                    self._as_output(mount)
                else:
                    self._as_input(mount, _bucket_address(mount) or f"dataset:{mount.bucket}")

    def _read(self, typed: str, field: Field) -> _Mount:
        spelled = self._filled_in(field, typed)
        target = normpath(spelled)
        if target in ("/", "~", ".") or ".." in spelled.split("/") or not target.isprintable():
            field.stop("this cannot be a mount's place; name a folder such as /data")
        pattern = f"{_spellings(target)}|{_spellings(normpath(typed))}"
        if not isinstance(field.value, dict):
            if field.is_empty or not field.text().strip():
                field.stop("has no source; give a path, or remove the line")
            return _Mount(field, target, pattern, self._filled_in(field, field.text()))
        settings = field.settings(_STORAGE_KEYS, _STORAGE_OUTCOMES)
        if "source" in settings and isinstance(settings["source"].value, list):
            settings["source"].stop("an input has one source; give each its own mount")
        given = {key: self._filled_in(item, item.text()) for key, item in settings.items()}
        mode = given.get("mode", "MOUNT").upper()
        if mode not in ("MOUNT", "MOUNT_CACHED", "COPY"):
            settings["mode"].stop(f"{mode!r} is not MOUNT, MOUNT_CACHED or COPY")
        if not given.get("source") and not given.get("name"):
            field.stop("give the bucket a `name` or a `source`")
        for key in ("name", "store", "persistent"):
            if key in settings and "source" in given:
                settings[key].note("left out: the source reaches the job without a new bucket")
        return _Mount(
            field,
            target,
            pattern,
            given.get("source", ""),
            given.get("name", ""),
            given.get("store", "").lower(),
            writes_persist=mode != "COPY",
            persistent=given.get("persistent", "").lower() not in ("false", "no", "off"),
        )

    def _filled_in(self, field: Field, text: str) -> str:
        length = len(text)
        for match in _VARIABLE.finditer(text):
            name = match[1] or match[2]
            if name not in self._envs:
                field.stop(f"${name} has no value in `envs`; give one with -e {name}=VALUE")
            field.note(f"${name} is filled in now, so `skerry run -e` will not change it here")
            length += len(self._envs[name])
        if length > _LONGEST_PATH:
            field.stop(f"longer than {_LONGEST_PATH:,} characters, which no path can be")
        return _VARIABLE.sub(lambda match: self._envs[match[1] or match[2]], text).strip()

    def _as_input(self, mount: _Mount, source: str) -> None:
        uses = list(self._scripts.uses(mount.pattern))
        written = any(_writes(before, after) for before, after in uses)
        if written and mount.writes_persist:
            mount.field.stop(
                f"the task writes to {mount.target}, and an input is read-only; read it with "
                "`mode: COPY`, and write to a second mount that has only a `name`"
            )
        name = self._input_name(mount.target)
        mount.field.require_valid(inputs={name: source})
        self.inputs[name] = source
        variable = f"${{{input_variable(name)}}}"
        if place := self._own_place(mount):
            self._copy(variable, place)
            mount.field.note(f"the input {name!r}, copied to {place}")
        elif not mount.writes_persist and (written or any(_BUILDS_IN.search(u[0]) for u in uses)):
            place = f"${{SKERRY_WORKDIR}}/.inputs/{name}"
            self._copy(variable, f'"{place}"')
            self._move(mount, place, f"the input {name!r}, copied since the task changes it")
        else:
            self._move(mount, variable, f"the read-only input {name!r}")

    def _as_output(self, mount: _Mount) -> None:
        if self.bucket is not None:
            mount.field.stop(
                f"a job has one output, and that is {self.bucket!r} already; write into its "
                "folders, or give this mount a `source` if it is only read"
            )
        self.bucket = mount.bucket
        what = "the job's output, which starts empty"
        if mount.persistent:
            self.publish = _bucket_address(mount) or mount.bucket
            kept = self.publish if mount.store else f"the dataset {mount.bucket!r}"
            what += f" and goes to {kept} when the job ends"
            mount.field.require_valid(publish=self.publish)
        if place := self._own_place(mount):
            link = f'mkdir -p {dirname(place)} && ln -sT "$SKERRY_OUTPUT" {place} || exit'
            self._scripts.first_lines.append(link)
            mount.field.note(f"a link to {what}")
        elif self._is_mentioned(mount):
            self._move(mount, "${SKERRY_OUTPUT}", what)
        else:
            mount.field.stop(
                f"no script names {mount.target}, so what a program writes there would be lost; "
                f"pass the path to the program, as in `run: ./train --out {mount.target}`"
            )

    def _own_place(self, mount: _Mount) -> str | None:
        """A target in the home or the work folder can stay, since the job may own both."""
        target = re.sub(rf"^{HOME}/", "~/", mount.target)
        folder, path = "~", target.removeprefix("~/")
        if target.startswith("/"):
            return None
        if path == "sky_workdir":
            mount.field.stop("this is the work folder; give it as `workdir`")
        if path == target or target.startswith("~/sky_workdir/"):
            folder, path = ".", target.removeprefix("~/sky_workdir/")
        elif not self._scripts.needs_own_home:
            self._scripts.needs_own_home = True
            mount.field.note("it lies under ~, so the job gets a home folder of its own")
        if folder == "~" and target != mount.target:
            self._scripts.redirect(re.escape(mount.target.removesuffix(f"/{path}")), "${HOME}")
        return f"{folder}/" + "/".join(map(quote, path.split("/")))

    def _copy(self, variable: str, place: str) -> None:
        if _COPY_FUNCTION not in self._scripts.first_lines:
            self._scripts.first_lines.append(_COPY_FUNCTION)
        self._scripts.first_lines.append(f'copy_input "{variable}" {place}')

    def _move(self, mount: _Mount, words: str, what: str) -> None:
        self._scripts.redirect(mount.pattern, words)
        if self._is_mentioned(mount):
            mount.field.note(f"{what}; scripts now say {words}, and so must any program")
        else:
            mount.field.note(f"{what}; no script names it, so make its reader look in {words}")

    def _is_mentioned(self, mount: _Mount) -> bool:
        return any(self._scripts.uses(mount.pattern)) or any(self._env_words.paths(mount.pattern))

    @cached_property
    def _env_words(self) -> Script:
        return Script(join(self._envs.values()))

    def _input_name(self, target: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", basename(target).lower()).strip("_")[:50] or "files"
        names = (stem if n == 1 else f"{stem}_{n}" for n in range(1, MAX_MOUNTS + 2))
        return next(name for name in names if name not in self.inputs)


def _spellings(path: str) -> str:
    """A pattern for the path, in which `$A` and `${A}` are the same."""
    pattern, done = "", 0
    for match in _VARIABLE.finditer(path):
        name = match[1] or match[2]
        pattern += re.escape(path[done : match.start()]) + rf"\$(?:{name}\b|\{{{name}\}})"
        done = match.end()
    pattern += re.escape(path[done:])
    return HOME + pattern.removeprefix(re.escape("~")) if path.startswith("~/") else pattern


def _writes(before: str, after: str) -> bool:
    is_last_argument = len(f"x{after}".split()) == 1
    return bool(_WRITES.search(before) or (is_last_argument and _COPIES.search(before)))


def _input_source(field: Field, source: str) -> str:
    if "://" not in source:
        return f"./{source}" if scheme_of(source) else source  # a folder named like `job:a`
    if scheme_of(source) not in ("s3", "hf") or source.startswith("hf://buckets/"):
        field.stop(
            f"Skerry cannot fetch {source}; give an s3:// or hf:// address or a local path, "
            "or download it in `setup`"
        )
    return source


def _bucket_address(mount: _Mount) -> str | None:
    if mount.store not in ("", "s3"):
        mount.field.stop(
            f"Skerry cannot reach a bucket in {mount.store}; write `store: s3`, or remove `store` "
            "to keep the files as a Skerry dataset"
        )
    return f"s3://{mount.bucket}" if mount.store else None
