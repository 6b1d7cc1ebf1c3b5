"""A report as one HTML file that needs nothing beside it."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from hsirgb.site.artefacts import write_file


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    rows: Sequence[dict[str, Any]]
    pictures: list[str]


@dataclass
class Report:
    title: str
    subtitle: str
    sections: list[Section] = field(default_factory=list)

    def add(
        self,
        title: str,
        note: str = "",
        rows: Sequence[dict[str, Any]] = (),
        pictures: Sequence[Figure | np.ndarray] = (),
    ) -> None:
        self.sections.append(Section(title, note, rows, [_data_url(picture) for picture in pictures]))

    def print(self) -> None:
        for section in (section for section in self.sections if section.rows):
            table = Table(*section.rows[0], title=section.title, title_justify="left", box=None)
            for row in section.rows:
                table.add_row(*map(cell_text, row.values()))
            Console(markup=False, highlight=False, width=132).print(table, "")

    def save(self, path: Path) -> None:
        templates = Environment(loader=PackageLoader("hsirgb.commissioning"), autoescape=True, trim_blocks=True)
        write_file(path, templates.get_template("report.html").render(report=self, cell_text=cell_text))


def named_rows(title: str, rows: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [{title: name} | {key.replace("_", " "): cell for key, cell in row.items()} for name, row in rows.items()]


def cell_text(cell: Any) -> str:
    match cell:
        case None | {"rate": None}:
            return "-"
        case float():
            return f"{cell:.3f}"
        case [low, high]:
            return f"{low:.3f} to {high:.3f}"
        case {"hits": hits, "of": total, "rate": share, "interval": interval}:
            return f"{hits}/{total} = {share:.3f} ({cell_text(interval)})"
    return str(cell)


def _data_url(picture: Figure | np.ndarray) -> str:
    if isinstance(picture, np.ndarray):
        return "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", picture)[1]).decode()
    for text in picture.findobj(lambda artist: hasattr(artist, "set_parse_math")):
        text.set_parse_math(False)  # type: ignore[attr-defined]  # a class name may hold dollar signs
    file = io.BytesIO()
    with rc_context({"text.parse_math": False}):
        picture.savefig(file, format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
