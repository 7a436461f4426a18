"""petreloss.conf: an INI file with a section for each cluster."""

import configparser
import os
from collections.abc import ItemsView, Mapping

from petrel_client.common import exception

DEFAULT_PATH = "~/petreloss.conf"
_DEFAULTS = {
    "verify_ssl": "true",
    "enable_mc": "false",
    "enable_cache": "false",
    "enable_mem_trace": "false",
    "fake": "false",
    "get_retry_max": "10",
    "count_disp": "5000",
    "console_log_level": "WARNING",
    "file_log_level": "DEBUG",
    "file_log_max_bytes": str(1 << 30),
    "file_log_backup_count": "1",
}
_LOG_LEVELS = {"DEBUG": 10, "INFO": 20, "WARN": 30, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
_LARGEST_FILE = 1 << 20


class Section:
    """A section's values, over those of [DEFAULT]. `in` asks whether the file sets one."""

    def __init__(self, path: str, name: str, values: Mapping[str, str]) -> None:
        self.name = name
        self.where = f"{path}: [{name}]"
        self._values = {key: value for key, value in values.items() if value}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> str:
        if (value := self.get(key)) is None:
            raise exception.ConfigKeyNotFoundError(f"{self.where} has no {key}")
        return value

    def has_option(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str, default: str | None = None) -> str | None:
        if key == "endpoint_url" and key not in self:
            key = "host_base"
        return self._values.get(key, _DEFAULTS.get(key, default))

    def get_boolean(self, key: str) -> bool:
        value = configparser.ConfigParser.BOOLEAN_STATES.get(self[key].lower())
        if value is None:
            raise exception.ConfigKeyTypeError(self._complaint(key, "true or false"))
        return value

    def get_int(self, key: str) -> int:
        try:
            return int(self[key])
        except ValueError:
            raise exception.ConfigKeyTypeError(self._complaint(key, "a whole number")) from None

    def get_log_level(self, key: str) -> int:
        if (level := _LOG_LEVELS.get(self[key].upper())) is None:
            raise exception.ConfigKeyValueError(self._complaint(key, "a level, such as INFO"))
        return level

    def _complaint(self, key: str, wanted: str) -> str:
        return f"{self.where} {key} is {self[key]!r}; it should be {wanted}"


class Config:
    def __init__(self, conf_path: str | os.PathLike[str] | None = None, *_: object, **__: object):
        self.path = os.path.abspath(os.path.expanduser(conf_path or DEFAULT_PATH))
        sections = _read(self.path)
        shared: dict[str, str] = {}
        for name in [name for name in sections if name.lower() == "default"]:
            shared |= sections.pop(name)
        self._default = Section(self.path, "DEFAULT", shared)
        self._sections = {
            name: Section(self.path, name, _over(shared, values))
            for name, values in sections.items()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    def __getitem__(self, name: str) -> Section:
        if name not in self:
            raise exception.ConfigSectionNotFoundError(f"{self.path} has no section [{name}]")
        return self._sections[name]

    def get(self, name: str, default: Section | None = None) -> Section | None:
        return self._sections.get(name, default)

    def default(self) -> Section:
        return self._default

    def items(self) -> ItemsView[str, Section]:
        return self._sections.items()


def _over(shared: dict[str, str], own: dict[str, str]) -> dict[str, str]:
    """A section's own host_base beats an inherited endpoint_url: its keys are for that host."""
    if "host_base" in own:
        shared = shared | {"endpoint_url": ""}
    return shared | own


def _read(path: str) -> dict[str, dict[str, str]]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_LARGEST_FILE + 1)
    except FileNotFoundError:
        raise exception.ConfigFileNotFoundError(f"{path} does not exist") from None
    except OSError as error:
        raise exception.InvalidConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > _LARGEST_FILE or "\0" in text:
        raise exception.InvalidConfigError(f"{path} is not a UTF-8 text file of under 1 MiB")
    parser = configparser.ConfigParser(
        interpolation=None, default_section="\0", inline_comment_prefixes=("#", ";")
    )
    # No message quotes a line, which might hold a secret.
    try:
        # Stripped, or an indented key would continue the value above it.
        parser.read_file((line.strip() for line in text.split("\n")), path)
    except configparser.MissingSectionHeaderError as error:
        problem = f"{error.lineno}: expected a section, such as [DEFAULT], first"
    except configparser.ParsingError as error:
        problem = f"{error.errors[0][0]}: expected 'key = value'"
    except configparser.DuplicateSectionError as error:
        problem = f"{error.lineno}: [{error.section}] appears twice"
    except configparser.DuplicateOptionError as error:
        problem = f"{error.lineno}: {error.option} is set twice in [{error.section}]"
    else:
        return {
            name.strip(): {key: _unquoted(value) for key, value in parser.items(name)}
            for name in parser.sections()
        }
    raise exception.InvalidConfigError(f"{path}:{problem}")


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value
