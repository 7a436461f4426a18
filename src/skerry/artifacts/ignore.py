"""What a work folder leaves at home: what git ignores, what .skerryignore adds, and secrets."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from skerry.model.errors import InvalidError

SECRET_REACH = 32 * 1024  # how far into a file a key is looked for

_SECRET_NAME = re.compile(
    r"\.env(\.(?!example$|sample$|template$).+)?|.+\.(env|p12|pfx|ppk)|\.netrc", re.IGNORECASE
)
_PRIVATE_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,16}-----BEGIN [A-Z ]*PRIVATE KEY")


def is_secret(name: str, first_bytes: bytes) -> bool:
    """Keys go by content. Source code that merely mentions a key's header is not one."""
    if _SECRET_NAME.fullmatch(name):
        return True
    if name.lower().endswith((".pem", ".key", ".json")):
        return bool(_PRIVATE_KEY.search(first_bytes, 0, SECRET_REACH))
    return bool(_PRIVATE_KEY.match(first_bytes))


class _RuleFile:
    def __init__(self, file: Path, folder: str) -> None:
        from pathspec import GitIgnoreSpec

        self._skip = len(folder) + 1
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
        for number, line in enumerate(lines, 1):
            try:
                GitIgnoreSpec.from_lines([line])
            except (ValueError, re.error):
                if file.name == ".skerryignore":
                    raise InvalidError(f"{file}:{number}: {line!r} is not a pattern") from None
                lines[number - 1] = ""  # git passes over it too
        self._spec = GitIgnoreSpec.from_lines(lines)
        # Most paths match no rule, and one pattern over the name alone says so ten times sooner.
        self._by_name = _any_of(line for line in lines if "/" not in line.rstrip("/"))
        self._by_path = _any_of(line for line in lines if "/" in line.rstrip("/"))

    def ignores(self, path: str, name: str) -> bool | None:
        """None where no rule speaks of it. A folder's path and name end in a slash."""
        relative = path[self._skip :]
        if self._by_name.search(name) or self._by_path.search(relative):
            return self._spec.check_file(relative).include
        return None


def _any_of(lines: Iterable[str]) -> re.Pattern[str]:
    from pathspec import GitIgnoreSpec

    patterns = [getattr(one, "regex", None) for one in GitIgnoreSpec.from_lines(lines).patterns]
    unnamed = [re.sub(r"\(\?P<\w+>", "(?:", regex.pattern) for regex in patterns if regex]
    return re.compile("|".join(unnamed) or "(?!)", re.DOTALL)


@dataclass(frozen=True)
class Rules:
    """The rule files that reach one folder, the nearest first. Skerry's own outrank git's."""

    skerry: tuple[_RuleFile, ...] = ()
    git: tuple[_RuleFile, ...] = ()

    @classmethod
    def above(cls, root: Path) -> "Rules":
        """The rules of the repository that the folder lies in, unless they ignore all of it."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        if top is None:
            return cls()
        exclude = top / ".git/info/exclude"
        rules = cls(git=(_RuleFile(exclude, str(top)),) if exclude.is_file() else ())
        for folder in reversed([root, *root.parents][: len(root.parts) - len(top.parts)]):
            rules = rules.entering(str(folder.parent))
            if rules.ignores(f"{folder}/", f"{folder.name}/"):
                rules = cls()
        return rules

    def entering(self, folder: str) -> "Rules":
        def read(name: str) -> tuple[_RuleFile, ...]:
            file = Path(folder, name)
            return (_RuleFile(file, folder),) if file.is_file() else ()

        return Rules(read(".skerryignore") + self.skerry, read(".gitignore") + self.git)

    def ignores(self, path: str, name: str) -> bool:
        return bool(_first_verdict(self.skerry + self.git, path, name))

    def names(self, path: str, name: str) -> bool:
        """Whether a `!` line of a .skerryignore asks for it."""
        return _first_verdict(self.skerry, path, name) is False


def _first_verdict(files: tuple[_RuleFile, ...], path: str, name: str) -> bool | None:
    for file in files:
        if (verdict := file.ignores(path, name)) is not None:
            return verdict
    return None
