"""A task's `envs` and `secrets`."""

from collections.abc import Mapping
from contextlib import suppress
from shlex import quote

from skerry.formats.shell_text import Script
from skerry.formats.skypilot.fields import Field, StoppedError
from skerry.formats.skypilot.scripts import Scripts

_REGISTRY_LOGIN = {f"SKYPILOT_DOCKER_{part}" for part in ("USERNAME", "PASSWORD", "SERVER")}
_TRUTH_WORDS = {"true", "false", "yes", "no", "on", "off"}
_FROM_THE_SHELL = "export it in the shell that submits the job"


class Variables:
    def __init__(self, overrides: Mapping[str, str]) -> None:
        self.envs = dict(overrides)
        self.secrets: dict[str, Field] = {}
        self._fields: dict[str, Field] = {}

    def add_envs(self, envs: Field) -> None:
        for name, field in envs.entries().items():
            with suppress(StoppedError):
                if name in _REGISTRY_LOGIN or (field.is_empty and name not in self.envs):
                    self._add_secret(name, field, f"required, so now a secret: {_FROM_THE_SHELL}")
                    continue
                value = self.envs.setdefault(name, field.text())
                field.require_valid(envs={name: value})
                self._fields[name] = field
                if value.lower() in _TRUTH_WORDS and value not in ("True", "False"):
                    field.note(f"stays {value}; SkyPilot passed True or False, unless in quotes")

    def add_secrets(self, secrets: Field) -> None:
        if isinstance(secrets.value, list):
            entries = {item.text(): item for item in secrets.items()}
        else:
            entries = secrets.entries()
        for name, field in entries.items():
            with suppress(StoppedError):
                # `secrets:NAME` and `secrets:scope.NAME` refer to a store on SkyPilot's server.
                name = name.rpartition(":")[2].rpartition(".")[2]
                self._add_secret(
                    name, field, f"a job file holds no secret's value: {_FROM_THE_SHELL}"
                )

    def _add_secret(self, name: str, field: Field, note: str) -> None:
        self.envs.pop(name, None)
        if name in _REGISTRY_LOGIN:
            field.note("left out: a cluster pulls images with its own login")
        else:
            field.require_valid(secrets=[name])
            field.note(note)
            self.secrets[name] = field

    def move_paths(self, scripts: Scripts) -> None:
        """A value that names a mount needs a shell to expand it, so it moves into `setup`."""
        for name, field in self._fields.items():
            typed = quote(self.envs.get(name, ""))
            if (moved := scripts.moved(field, Script(typed))) != typed:
                del self.envs[name]
                scripts.first_lines.append(f'[ -n "${{{name}+set}}" ] || export {name}={moved}')
                field.note("it names a path that has moved, so `setup` now sets it")

    def names(self) -> set[str]:
        return {*self.envs, *self.secrets, *self._fields}
