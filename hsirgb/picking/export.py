"""Targets as CSV or Parquet, a page at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hsirgb.errors import InputError
from hsirgb.picking.history import FIELDS
from hsirgb.picking.targets import Target
from hsirgb.site.artefacts import replacing
from hsirgb.site.tables import write_table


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
