"""Runs generated queries on vulcan and on DuckDB, and prints those whose rows differ.

Each query runs under the default settings and under one more setup, taken in turn, or with `--once` under one setup
alone. One that reads the large table runs under all. Exit status 1 means a difference.
"""

import argparse
import csv
import http.client
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
from queries import generate
from tables import LARGE, definitions

Rows = list[list[str]]
OUT_OF_MEMORY = "needs more memory"
# A query runs in several partitions only if its tables are large, so these get a column that no query reads.
PADDING = ", if(id < 3, (SELECT string_agg(md5(n::TEXT)) FROM range(40000) AS numbers(n)), '') AS padding"


@dataclass
class Setup:
    name: str
    connection: dict[str, object]
    disabled: str = ""
    is_padded: bool = False


SETUPS = [
    Setup("default", {}),
    Setup("partitions", {"threads": 3}, is_padded=True),
    Setup("unoptimized", {}, disabled="optimizer"),
    Setup("merge joins", {}, disabled="hash_joins"),
    Setup("little memory", {"threads": 2, "memory_limit": "16MiB"}, is_padded=True),
]


class Server:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def ask(self, path: str, body: object = None) -> str:
        self.connection.request("POST" if body else "GET", f"/api/v1/query/statement{path}", body and json.dumps(body))
        return self.connection.getresponse().read().decode()

    def rows(self, sql: str) -> Rows | str:
        """The rows, or the error."""
        # The server may have closed the connection while DuckDB worked. The next request opens another.
        self.connection.close()
        statement = json.loads(self.ask("", {"sql": sql}))
        pause = 0.005
        while statement.get("status") in ("ACCEPTED", "QUEUED", "IN_PROGRESS"):
            time.sleep(pause)
            pause = min(pause * 1.6, 0.2)
            statement = json.loads(self.ask(f"/{statement['id']}"))
        if statement.get("status") != "SUCCESS":
            return str(statement.get("error") or statement)
        lines = csv.reader(io.StringIO(self.ask(f"/{statement['id']}/result?format=csv&raw=true")))
        return [[normal(cell) for cell in line or [""]] for line in lines][1:]


def normal(cell: str | None) -> str:
    """SQL leaves open which of two equal floats stands for both."""
    return {None: "", "-0.0": "0.0", "-nan": "nan"}.get(cell, cell or "")


@contextmanager
def serving(binary: Path, setup: Setup, tables: dict[str, str], also_disabled: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)

        def configure(connection: dict[str, object]) -> None:
            gateways = {"local": {"connection": {"type": "datafusion", **connection}}}
            defaults = {"dialect": "duckdb", "start": "2026-01-01"}
            (root / "config.yaml").write_text(json.dumps({"gateways": gateways, "model_defaults": defaults}))

        (root / "models").mkdir()
        for name, query in tables.items():
            header = f"MODEL (name main.{name}, kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1));"
            (root / f"models/{name}.sql").write_text(f"{header} SELECT *{PADDING * setup.is_padded} FROM ({query})")
        configure({})
        plan = [str(binary), "plan", "--auto-apply", "--execution-time", "2026-01-04"]
        subprocess.run(plan, cwd=root, check=True, capture_output=True)
        configure(setup.connection)
        environment = os.environ | {"VULCAN_DISABLE": f"{setup.disabled},{also_disabled}"}
        with open(root / "log", "w") as log:
            server = subprocess.Popen([binary, "api", "--port", "0"], cwd=root, env=environment, stdout=log, stderr=log)
        try:
            while not (address := re.search(r"127\.0\.0\.1:(\d+)", (root / "log").read_text())):
                if server.poll() is not None:
                    sys.exit((root / "log").read_text())
                time.sleep(0.05)
            yield Server(int(address[1]))
        finally:
            server.kill()
            server.wait()


def reference(database: duckdb.DuckDBPyConnection, sql: str) -> Rows | None:
    try:
        rows = database.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({sql})").fetchall()
    except duckdb.Error:
        return None
    return [[normal(cell) for cell in row] for row in rows]


def connect(tables: dict[str, str], optimizes: bool) -> duckdb.DuckDBPyConnection:
    # A rare query takes DuckDB more memory than the machine has. It then counts as refused.
    database = duckdb.connect(
        config={"threads": 1, "autoinstall_known_extensions": False, "memory_limit": "2GB", "temp_directory": ""}
    )
    for name, query in tables.items():
        database.execute(f"CREATE TABLE {name} AS {query}")
    if not optimizes:
        database.execute("PRAGMA disable_optimizer")
    return database


def same(found: Rows | str, expected: Rows | None, is_ordered: bool) -> bool:
    if isinstance(found, str) or expected is None:
        return False
    return found == expected if is_ordered else sorted(found) == sorted(expected)


def setups_of(seed: int, sql: str, once: bool) -> list[int]:
    if f"main.{LARGE}" in sql:
        return list(range(len(SETUPS)))
    return [seed % len(SETUPS)] if once else [0, 1 + seed % (len(SETUPS) - 1)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seed", type=int, default=1, help="that of the first query")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--once", action="store_true", help="one setup for each query, for more queries in the time")
    parser.add_argument("--without", default="", help="a guard to take out")
    parser.add_argument("--most", type=int, default=10, help="differences after which to stop")
    args = parser.parse_args()

    tables, counts = definitions(args.seed), Counter[str]()
    optimized, plain = connect(tables, optimizes=True), connect(tables, optimizes=False)
    with ExitStack() as stack:
        # A long run that is interrupted still says how far it got.
        stack.callback(lambda: print(json.dumps(counts)))
        servers = [stack.enter_context(serving(args.binary.resolve(), setup, tables, args.without)) for setup in SETUPS]
        for seed in range(args.seed, args.seed + args.count):
            sql, is_ordered = generate(seed)
            expected = reference(optimized, sql)
            if expected is None:
                counts["refused by DuckDB"] += 1
                continue
            counts["compared"] += 1
            for index in setups_of(seed, sql, args.once):
                found, setup = servers[index].rows(sql), SETUPS[index]
                if same(found, expected, is_ordered):
                    continue
                if OUT_OF_MEMORY in found and "memory_limit" in setup.connection:
                    counts["out of memory"] += 1
                elif same(found, reference(plain, sql), is_ordered):
                    counts["right only without DuckDB's optimizer"] += 1
                else:
                    counts["different"] += 1
                    report = {"seed": seed, "setup": setup.name, "sql": sql, "expected": expected, "found": found}
                    print(json.dumps(report), flush=True)
                break
            if counts["different"] == args.most:
                break
    return int(counts["different"] > 0 or counts["compared"] == 0)


if __name__ == "__main__":
    sys.exit(main())
