#!/usr/bin/env python3
"""Loads `vulcan api`: identical submissions at once, cache hits, uncached queries, and memory over many requests."""

from __future__ import annotations

import asyncio
import json
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import Project, Scorecard, parser, scratch

CONNECTIONS = 32
SEMANTICS = """
models:
  app.orders:
    measures:
      revenue: {type: sum, expression: amount}
    joins:
      customers: {type: many_to_one, expression: "{orders.customer} = {customers.id}"}
  app.customers: {}
"""
LARGE = {"measures": ["orders.revenue"], "dimensions": ["customers.region"]}
SMALL = {"measures": ["customers.count"], "dimensions": ["customers.region"]}


class Connection:
    """As little of HTTP as will do, since the client shares the cores with the server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    @classmethod
    async def open(cls, port: int) -> Connection:
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    async def send(self, line: str, body: bytes = b"") -> bytes:
        self.writer.write(f"{line} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        answer = await self.reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
        if not head.startswith(b"HTTP/1.1 20"):
            raise SystemExit(f"{line} failed: {answer.decode()}")
        return answer

    async def submit(self, body: bytes) -> bytes:
        return await self.send("POST /api/v1/query/semantic/rest", body)

    async def rows(self, query: dict[str, Any]) -> Any:
        statement = json.loads(await self.submit(encoded(query)))
        while statement["status"] != "SUCCESS":
            if statement["status"] == "FAILED":
                raise SystemExit(statement["error"])
            await asyncio.sleep(0.001)
            statement = json.loads(await self.send(f"GET {statement['_links']['self']['href']}"))
        return json.loads(await self.send(f"GET {statement['_links']['result']['href']}?format=json"))["rows"]


def encoded(query: dict[str, Any]) -> bytes:
    return json.dumps({"query": query}).encode()


def write_project(project: Project) -> None:
    project.write("config.yaml", "model_defaults: {dialect: duckdb}\n")
    project.write(
        "models/orders.sql",
        "MODEL (name app.orders, kind FULL);"
        "SELECT n AS id, n * 7919 % 1000 AS customer, n % 997 AS amount FROM range(5000000) AS t(n)",
    )
    project.write(
        "models/customers.sql",
        "MODEL (name app.customers, kind FULL); SELECT n AS id, 'r' || n % 10 AS region FROM range(1000) AS t(n)",
    )
    project.write("semantics/app.yml", SEMANTICS)
    project.run("plan", "--auto-apply")


@contextmanager
def serving(project: Project) -> Iterator[tuple[int, int]]:
    """The port and the process."""
    command = [str(project.binary), "api", "--port", "0"]
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            yield int(server.stderr.readline().rsplit(":", 1)[1]), server.pid
        finally:
            server.terminate()


def resident_mib(process: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


async def at_once(project: Project, port: int, card: Scorecard) -> None:
    connections = [await Connection.open(port) for _ in range(100)]
    results = await asyncio.gather(*(connection.rows(LARGE) for connection in connections))
    [executed] = project.rows("SELECT count(*) FROM _query_requests WHERE strategy = 'execute'")
    is_met = executed == "1" and all(rows == results[0] for rows in results)
    card.add("100 identical submissions at once", f"{executed} executed", "1", is_met)


async def uncached(project: Project, port: int, card: Scorecard) -> None:
    """Each query differs in its limit, so nothing of an earlier one can be reused."""
    connection = await Connection.open(port)
    start_up = project.median_seconds(21, "fetchdf", "SELECT 1")
    for name, query in [("1,000 rows", SMALL), ("5 million rows", LARGE)]:
        sql = project.output("transpile", json.dumps(query))
        engine = max(project.median_seconds(21, "fetchdf", sql) - start_up, 0) * 1000
        times = []
        for limit in range(100, 141):
            began = time.perf_counter()
            await connection.rows({**query, "limit": limit})
            times.append((time.perf_counter() - began) * 1000)
        whole = statistics.median(times)
        figure = f"{whole - engine:+.1f} ms ({whole:.1f}, engine {engine:.1f})"
        card.add(f"uncached query on {name}, to its JSON", figure, "<= +20 ms", whole - engine <= 20)


async def cache_hits(project: Project, port: int, process: int, requests: int, card: Scorecard) -> None:
    connections, body = [await Connection.open(port) for _ in range(CONNECTIONS)], encoded(LARGE)
    logged = "SELECT count(*) FROM _query_requests WHERE strategy = 'from_cache'"
    [before], each, memory = project.rows(logged), requests // 10 // CONNECTIONS + 1, []

    async def hammer(connection: Connection) -> None:
        for _ in range(each):
            await connection.submit(body)

    began = time.perf_counter()
    for _ in range(10):
        await asyncio.gather(*map(hammer, connections))
        memory.append(resident_mib(process))
    sent = 10 * each * CONNECTIONS
    rate, added = sent / (time.perf_counter() - began), int(project.rows(logged)[0]) - int(before)
    figure = f"{rate:.0f} a second; {added} of {sent} logged"
    card.add(f"cache hits from {CONNECTIONS} connections", figure, ">= 2000, all", rate >= 2000 and added == sent)
    early, late = max(memory[:2]), max(memory[-2:])
    figure = f"{late / early:.2f}x ({early:.0f} MiB, then {late:.0f} MiB)"
    card.add("memory in the last fifth and the first", figure, "<= 1.1x", late <= 1.1 * early)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--requests", type=int, default=100_000)
    given, card = arguments.parse_args(), Scorecard()
    with scratch(given.vulcan) as project:
        write_project(project)
        with serving(project) as (port, process):
            asyncio.run(at_once(project, port, card))
            asyncio.run(uncached(project, port, card))
            asyncio.run(cache_hits(project, port, process, given.requests, card))
    raise SystemExit(card.missed)


if __name__ == "__main__":
    main()
