"""Rows of text as named cells, and cells as numbers and times."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from skerry.model.errors import InvalidError

LARGEST = 1e11  # seconds or a count; a larger time is in milliseconds
HEADER_WITHIN = 20  # lines
BLANKS = {"", "unknown", "none", "unlimited", "partition_limit", "invalid", "n/a", "na", "null"}

_SPAN = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,6}):)?(\d\d?):(\d\d(?:\.\d+)?)")
_DECIMAL_COMMA = re.compile(r"\d+,(\d{1,2}|\d{4,})")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[ T]+(\d\d?):(.+)")
_RULER = re.compile(r"-+( -+)+ ?")


@dataclass(frozen=True, slots=True)
class Row:
    """A cell that is absent, empty or a word such as `Unknown` reads as None."""

    where: str
    cells: Mapping[str, str]

    def text(self, *columns: str) -> str:
        return next((self.cells[name] for name in columns if self.cells.get(name)), "")

    def fault(self, column: str, expected: str) -> InvalidError:
        found = self.text(column)[:40]
        return InvalidError(f"{self.where}: {column} is {found!r}; it should be {expected}")

    def is_blank(self, column: str) -> bool:
        return self.cells.get(column, "").lower() in BLANKS

    def number(self, column: str, least: float = 0) -> float | None:
        if self.is_blank(column):
            return None
        text = self.cells[column]
        try:
            value = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
        except ValueError:
            raise self.fault(column, "a plain number, such as 1250.5") from None
        if not least <= value <= LARGEST:
            raise self.fault(column, f"from {least:,.0f} to {LARGEST:,.0f}")
        return value

    def count(self, column: str, least: float = 0) -> int | None:
        value = self.number(column, least)
        if value is not None and not value.is_integer():
            raise self.fault(column, "a whole number")
        return None if value is None else int(value)

    def span(self, column: str) -> float | None:
        """Seconds, or `[days-][hours:]minutes:seconds` as Slurm writes them."""
        if match := _SPAN.fullmatch(self.cells.get(column, "")):
            days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        return self.number(column)

    def moment(self, column: str) -> float | None:
        """Unix seconds, or a date with the year first. Only differences matter, so no zone does."""
        text = self.cells.get(column, "")
        if self.is_blank(column) or text.replace(".", "", 1).isdigit():
            return self.number(column)
        if match := _YEAR_FIRST.fullmatch(text):
            text = "{}-{:0>2}-{:0>2} {:0>2}:{}".format(*match.groups())
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise self.fault(column, "a time such as 2017-10-09 07:01:55") from None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def find_header(lines: list[str], marks: set[str]) -> int | None:
    """The first line that names one of these columns among others. A title may be above it."""
    for at, line in enumerate(lines[:HEADER_WITHIN]):
        names = [name.strip(' "') for name in re.split(r"[|,;\t]", line)]
        if at + 1 < len(lines) and _RULER.fullmatch(lines[at + 1]):
            names = line.split()
        if sum(map(bool, names)) > 1 and marks.intersection(map(column_name, names)):
            return at
    return None


def read_table(name: str, lines: list[str], header: int) -> tuple[list[str], Iterator[Row]]:
    records = _records(name, lines, header)
    columns = [column_name(heading) for heading in next(records)[1]]
    if twice := [each for each in columns if each and columns.count(each) > 1]:
        raise InvalidError(f"{name}:{header + 1}: there are two columns named {twice[0]}")

    def rows() -> Iterator[Row]:
        width = max(at for at, column in enumerate(columns, 1) if column)
        for line, record in records:
            cells = [cell.strip() for cell in record]
            if not any(cells) or record == heading:
                continue
            if len(cells) < width or any(cells[len(columns) :]):
                raise InvalidError(
                    f"{name}:{line}: {len(cells)} fields, but the header has {width}"
                )
            yield Row(f"{name}:{line}", dict(zip(columns, cells, strict=False)))

    heading = next(_records(name, lines, header))[1]  # exports that were joined repeat it
    return columns, rows()


def _records(name: str, lines: list[str], header: int) -> Iterator[tuple[int, list[str]]]:
    if header + 1 < len(lines) and _RULER.fullmatch(ruler := lines[header + 1]):
        spans = [slice(*dashes.span()) for dashes in re.finditer("-+", ruler)]
        for number, line in enumerate(lines[header:], header + 1):
            cells = [line[span].strip() for span in spans]
            # sacct ends with a + what it had to cut. Only a name is of any use after that.
            if any(cell.endswith("+") and "=" in cell for cell in cells):
                raise InvalidError(f"{name}:{number}: sacct cut a field short; run it with -P")
            if line != ruler:
                yield number, cells
        return
    delimiter = max("|,;\t", key=lines[header].count)
    bare = delimiter == "|" and '"' not in lines[header]  # sacct quotes nothing
    reader = csv.reader(
        lines[header:],
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,  # or a quote that is never closed would swallow the rest of the file
    )
    number = header + 1
    try:
        for record in reader:
            yield number, record
            number = header + reader.line_num + 1
    except csv.Error as error:
        raise InvalidError(f"{name}:{number}: check the quotes from here on: {error}") from None
