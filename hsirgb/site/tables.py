"""CSV tables as spreadsheets save them: any separator, header case, title rows and blank rows."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from hsirgb.errors import InputError
from hsirgb.site.artefacts import replacing

SEPARATORS = ",;\t|"
TITLE_ROWS = 20


def column_key(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def parse_number(text: str) -> float:
    """NaN unless `text` is a finite number, with a decimal point or comma."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))  # as Nordic spreadsheets write it
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    line_numbers: list[int]

    def __contains__(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.header)

    def text(self, name: str) -> list[str]:
        cells = self._cells(name)
        if "" in cells:
            raise InputError(f"{self.path}, line {self.line_numbers[cells.index('')]}: {name} is empty")
        return cells

    def numbers(self, name: str) -> np.ndarray:
        cells = self._cells(name)
        values = np.array([parse_number(cell) for cell in cells])
        for row in np.flatnonzero(np.isnan(values)):
            raise InputError(f"{self.path}, line {self.line_numbers[row]}: {name} is {cells[row]!r}, not a number")
        return values

    def integers(self, name: str) -> np.ndarray:
        for line, cell in zip(self.line_numbers, self._cells(name), strict=True):
            if not cell.lstrip("+-").removesuffix(".0").isdecimal() or len(cell) > 18:
                raise InputError(f"{self.path}, line {line}: {name} is {cell!r}, not a plain whole number")
        return self.numbers(name).astype(np.int64)

    def _cells(self, name: str) -> list[str]:
        found = [index for index, title in enumerate(self.header) if column_key(title) == column_key(name)]
        if len(found) != 1:
            raise InputError(f"{self.path}: expected one column named {name}, found {len(found)}")
        return [row[found[0]] for row in self.rows]


def read_table(path: Path, required: Sequence[str] = (), cut_off: bool = False) -> Table:
    """The header is the first row with the `required` columns or, if there are none, the first of the widest rows.

    If its writer may have been `cut_off`, an unfinished last line is left out.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        text = text.rpartition("\n")[0] if cut_off else text
        heads = {sep: list(islice(csv.reader(io.StringIO(text), delimiter=sep), TITLE_ROWS)) for sep in SEPARATORS}
        # A comma is a separator only when nothing else is: beside semicolons it marks decimals.
        separator = next((sep for sep in SEPARATORS[1:] if sum(len(row) > 1 for row in heads[sep]) > 1), ",")
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = [
            (reader.line_num, [cell.strip("\0").strip() for cell in row]) for row in reader if "".join(row).strip()
        ]
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table ({error})") from None

    def merit(row: list[str]) -> int:
        return len(set(required) & set(map(column_key, row))) if required else sum(map(bool, row))

    if not lines:
        raise InputError(f"{path}: the file is empty")
    start = max(range(min(len(lines), TITLE_ROWS)), key=lambda index: merit(lines[index][1]))
    header, body = lines[start][1], lines[start + 1 :]
    if missing := [name for name in required if name not in map(column_key, header)]:
        raise InputError(f"{path}: no column named {', '.join(missing)}; found {', '.join(header[:8])}")
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(row)} cells, but the header has {len(header)}")
    rows = [(row + [""] * len(header))[: len(header)] for _, row in body]
    return Table(path, header, rows, [line for line, _ in body])


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and math.isnan(parse_number(cell))
    return f"'{cell}" if is_formula else cell


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, chain([header], rows))


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt")
