"""Targets as CSV or Parquet, a page at a time, and a shift's figures as CSV."""

import io
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from hsirgb.errors import InputError
from hsirgb.picking.history import FIELDS
from hsirgb.picking.targets import Shift, State, Target
from hsirgb.site.artefacts import replacing
from hsirgb.site.tables import write_rows, write_table


def export_targets(pages: Iterable[list[Target]], path: Path) -> int:
    """Returns how many were written."""
    written = 0

    def rows() -> Iterator[list[dict[str, Any]]]:
        nonlocal written
        for page in pages:
            written += len(page)
            yield [vars(target) for target in page]

    if path.suffix.lower() == ".csv":
        write_table(path, FIELDS, (list(row.values()) for page in rows() for row in page))
    elif path.suffix.lower() == ".parquet":
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        numbers: dict[Any, Any] = {int: pa.int64(), float: pa.float64(), float | None: pa.float64()}
        schema = pa.schema(
            {name: numbers.get(field.annotation, pa.string()) for name, field in Target.model_fields.items()}
        )
        with replacing(path) as draft, ParquetWriter(draft, schema) as writer:
            for page in rows():
                writer.write_table(pa.Table.from_pylist(page, schema))
    else:
        raise InputError(f"{path}: the name must end in .csv or .parquet")
    return written


def shift_report(belt: str, shift: Shift) -> str:
    def moment(seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")

    states, robots = get_args(State), sorted({robot for minute in shift.minutes for robot in minute.picks})
    total = sum(sum(counts.values()) for counts in shift.materials.values())
    rows: list[list[object]] = [["belt", belt], ["from (UTC)", moment(shift.since)], ["to (UTC)", moment(shift.until)]]
    rows += [[], ["material", "objects", "share", *states]]
    for material, counts in shift.materials.items():
        objects = sum(counts.values())
        rows.append([material, objects, round(objects / total, 4), *(counts.get(state, 0) for state in states)])
    rows += [[], ["missed, by cause", "objects"], *map(list, shift.missed.items())]
    rows += [
        [],
        ["minute (UTC)", "objects", "mean latency (ms)", "worst latency (ms)", *(f"picks by {r}" for r in robots)],
    ]
    for minute in shift.minutes:
        latencies = [minute.mean_latency_ms and round(minute.mean_latency_ms, 1), minute.worst_latency_ms]
        rows.append([moment(minute.at), minute.objects, *latencies, *(minute.picks.get(robot, 0) for robot in robots)])
    text = io.StringIO()
    write_rows(text, rows)
    return text.getvalue()
