"""Records the real databases' answers in the scripts beside this file.

Usage: record.py SCRIPT...

A script under `duckdb/` needs the `duckdb` package. One under `postgres/` needs `psql`, and the PG* variables of a
scratch database with the C collation. To add a statement, append it after a blank line and run this again.
Where the database fails, write words of our own message after `error:`.
"""

import csv
import io
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

Row = list[str | None]
Run = Callable[[str], list[Row] | None]
"""Gives the column names and then the rows, or None for an error."""

NULL = "<null>"


def duckdb_runner() -> Run:
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")

    def run(sql: str) -> list[Row] | None:
        try:
            result = connection.sql(sql)
            if result is None:
                return []
            texts = ", ".join(f"#{position + 1}::VARCHAR" for position in range(len(result.columns)))
            return [list(result.columns), *map(list, result.project(texts).fetchall())]
        except duckdb.Error:
            return None

    return run


def postgres_runner() -> Run:
    def psql(*commands: str) -> str | None:
        arguments = [word for command in ("SET TimeZone = 'UTC'", *commands) for word in ("-c", command)]
        options = ["-X", "-q", "--csv", "-P", f"null={NULL}", "-v", "ON_ERROR_STOP=1"]
        done = subprocess.run(["psql", *options, *arguments], capture_output=True, text=True, check=False)
        return done.stdout if done.returncode == 0 else None

    def cell(text: str) -> str | None:
        return None if text == NULL else text

    def run(sql: str) -> list[Row] | None:
        output = psql(sql)
        return None if output is None else [list(map(cell, row or [""])) for row in csv.reader(io.StringIO(output))]

    return run


def line(row: Row) -> str:
    return " | ".join("NULL" if text is None else text.replace("\n", "\\n") or "(empty)" for text in row)


def recorded(block: str, run: Run) -> str:
    sql = block.split("\n----")[0]
    name, defines, query = sql.partition(" := ")
    if sql.startswith("#"):
        return block
    if defines and name.isidentifier():
        run(f"DROP TABLE IF EXISTS {name}")
        if run(f"CREATE TABLE {name} AS {query}") is None:
            sys.exit(f"cannot define {name}")
        return block
    rows = run(sql)
    error = block.splitlines()[-1] if "\n----\nerror: " in block else "error: "
    lines = [error] if rows is None else map(line, rows if sql.endswith("-- names") else rows[1:])
    return "\n".join([sql, "----", *lines])


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        run = {"duckdb": duckdb_runner, "postgres": postgres_runner}[path.parent.name]()
        blocks = [block.strip("\n") for block in path.read_text().split("\n\n") if block.strip()]
        path.write_text("\n\n".join(recorded(block, run) for block in blocks) + "\n")


if __name__ == "__main__":
    main()
