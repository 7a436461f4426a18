"""How the `skerry rank-table` commands take their files, and give back tables and errors."""

import gc
import os
import sys
from pathlib import Path

import click

from skerry.model.errors import InvalidError

table_file = click.argument("file", envvar="RANK_TABLE_FILE")
output_file = click.option(
    "-o", "--output", type=Path, metavar="FILE", help="Write here, not to standard output."
)


class RankTableCommands(click.Group):
    """`skerry.ranktable` knows nothing of Skerry's errors, so its own are translated here."""

    def invoke(self, ctx: click.Context) -> object:
        from skerry.ranktable import RankTableError

        gc.disable()  # a table has no cycles, and each collection would walk all of it
        try:
            return super().invoke(ctx)
        except RankTableError as error:
            raise InvalidError(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise InvalidError(f"{error.filename}: {error.strerror}") from None
        finally:
            gc.freeze()  # or the collections at exit would
            gc.enable()


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def content_of(file: str) -> bytes:
    from skerry.ranktable.validation import read_file, read_limited

    return read_limited(sys.stdin.buffer) if file == "-" else read_file(file)


def deliver(text: str, output: Path | None) -> None:
    """A file appears whole or not at all, since a job may be waiting for it."""
    if output is None or str(output) == "-":
        click.echo(text, nl=False)
    elif output.exists() and not output.is_file():  # a pipe or a device must not be replaced
        output.write_text(text)
    else:
        target = output.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_text(text)
            draft.replace(target)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise InvalidError(f"cannot write {output}: {error.strerror}") from None
