"""Between data frames and Arrow IPC streams."""

from __future__ import annotations

import importlib
import json
from collections.abc import Iterator
from typing import Any

from .channel import VulcanError

PIECE_ROWS = 65_536
EXACT_IN_A_FLOAT = 10**15


def read(streams: list[bytes]) -> Any:
    arrow = importlib.import_module("pyarrow")
    return arrow.concat_tables(arrow.ipc.open_stream(stream).read_all() for stream in streams)


def to_pandas(table: Any) -> Any:
    """With the types that DuckDB gives, except that no digit is lost."""
    arrow, pandas, compute = map(importlib.import_module, ("pyarrow", "pandas", "pyarrow.compute"))

    def series(column: Any) -> Any:
        of = column.type
        if arrow.types.is_decimal(of):
            ends = compute.min_max(column).as_py().values()
            if all(abs(end or 0) * 10**of.scale < EXACT_IN_A_FLOAT for end in ends):
                # By way of text, since the direct cast can miss the nearest float.
                column = column.cast(arrow.string()).cast(arrow.float64())
        elif arrow.types.is_date(of):
            column = column.cast(arrow.timestamp("us"))
        elif column.null_count and (arrow.types.is_integer(of) or arrow.types.is_boolean(of)):
            name = "boolean" if arrow.types.is_boolean(of) else str(of).title().replace("Uint", "UInt")
            return column.to_pandas(types_mapper={of: pandas.api.types.pandas_dtype(name)}.get)
        return column.to_pandas()

    return pandas.DataFrame({name: series(column) for name, column in zip(table.column_names, table.columns)})


def pieces(result: Any, columns: dict[str, str]) -> Iterator[memoryview]:
    """What a model returns or yields, as streams of a bounded size."""
    is_several = isinstance(result, (Iterator, list, tuple)) or type(result).__name__ == "RecordBatchReader"
    for frame in result if is_several else [result]:
        table, arrow = to_arrow(frame, columns), importlib.import_module("pyarrow")
        for batch in table.to_batches(max_chunksize=PIECE_ROWS):
            sink = arrow.BufferOutputStream()
            with arrow.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield memoryview(sink.getvalue())


def to_arrow(frame: Any, columns: dict[str, str]) -> Any:
    """`columns` has the declared types, by name and all in lower case."""
    kinds = {f"{of.__module__.partition('.')[0]}.{of.__name__}" for of in type(frame).__mro__}
    if not kinds & {"pandas.DataFrame", "polars.DataFrame", "polars.LazyFrame", "pyarrow.Table", "pyarrow.RecordBatch"}:
        found = "None" if frame is None else f"a {type(frame).__name__}"
        raise VulcanError(
            f"the model gave {found}, not a pandas, Polars or pyarrow table; for no rows, `yield from ()`"
        )
    arrow = importlib.import_module("pyarrow")
    if "pandas.DataFrame" not in kinds:
        frame = frame.collect() if "polars.LazyFrame" in kinds else frame
        return frame.to_arrow() if hasattr(frame, "to_arrow") else arrow.table(frame)
    arrays = []
    for name, series in frame.items():
        of = columns.get(str(name).lower())
        if of in ("json", "jsonb"):
            series = series.map(lambda value: json.dumps(value) if isinstance(value, (dict, list)) else value)
        try:
            arrays.append(arrow.array(series, from_pandas=True) if of else arrow.nulls(len(frame)))
        except (arrow.ArrowException, OverflowError) as cause:
            raise VulcanError(f"the values of the column `{name}` have no one type: {cause.args[0]}") from None
    return arrow.table(arrays, names=[str(name) for name in frame.columns])
