#!/usr/bin/env python3
"""The backfill's seven queries in an engine alone: one after another into Parquet, with no audits, state or syncs.

Prints the seconds that the queries took, without the start of the interpreter.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from workloads import PIPELINE, TPCH_TABLES

ENGINES = ("datafusion", "duckdb")


def connect(engine: str) -> tuple[Callable[[str], object], str]:
    """How to run a statement, and the one that makes a table of a Parquet file."""
    if engine == "duckdb":
        return import_module(engine).connect().execute, "CREATE VIEW {} AS FROM '{}'"
    session = import_module(engine).SessionContext()
    return lambda sql: session.sql(sql).collect(), "CREATE EXTERNAL TABLE {} STORED AS PARQUET LOCATION '{}'"


def main(engine: str, tpch: str) -> None:
    run, register = connect(engine)
    began = time.perf_counter()
    for schema in ("stg", "core", "marts"):
        run(f"CREATE SCHEMA {schema}")
    for table in TPCH_TABLES:
        run(register.format(f"stg.{table}", Path(tpch) / f"{table}.parquet"))
    for model in sorted(PIPELINE.iterdir()):
        query = model.read_text().partition(";")[2]
        query = query.replace("@start_date", "DATE '1992-01-01'").replace("@end_date", "DATE '1998-06-30'")
        run(f"COPY ({query}) TO '{model.stem}.parquet'")
        run(register.format(model.stem, f"{model.stem}.parquet"))
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
