#!/usr/bin/env python3
"""Times vulcan and SQLMesh with DuckDB on the same projects, in turns, and checks that they end with the same rows."""

from __future__ import annotations

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import median

import bare
import workloads
from measure import Cost, Project, Scorecard, parser, scratch

APPLY = "--auto-apply --no-prompts --execution-time"


@dataclass
class Step:
    name: str
    times_faster: float
    command: str
    edit: tuple[str, str, str] | None = None


@dataclass
class Workload:
    write: Callable[[Project], None]
    steps: list[Step]
    digest: str


def layers(models: int) -> Workload:
    last = " UNION ALL ".join(f"SELECT amount FROM app.m{n}" for n in range(models - 21, models - 1))
    steps = [
        Step("first plan", 20, f"plan {APPLY} 2026-01-05"),
        Step("plan, nothing changed", 100, f"plan {APPLY} 2026-01-05"),
        Step("plan dev, one model changed", 30, f"plan dev {APPLY} 2026-01-05", ("app.m0", "% 1000", "% 999")),
        Step("promote to prod", 100, f"plan {APPLY} 2026-01-05"),
    ]
    digest = f"SELECT count(*), sum(amount)::BIGINT FROM ({last})"
    return Workload(lambda project: workloads.write_layers(project, models), steps, digest)


def pipeline(tpch: Path) -> Workload:
    week = "--restate-model core.order_lines --start 1995-03-01 --end 1995-03-07"
    edit = ("core.order_lines", "LOWER(l_shipmode)", "UPPER(l_shipmode)")
    steps = [
        Step("backfill", 2.5, f"plan {APPLY} 1998-07-01"),
        Step("run one new day", 3, "run --end 1998-07-01"),
        Step("restate one week", 3, f"plan {week} {APPLY} 1998-07-02"),
        Step("change one column", 4, f"plan {APPLY} 1998-07-02", edit),
    ]
    totals = {
        "core.order_lines": "count(*)",
        "core.latest_order": "sum(order_key)",
        "marts.daily_revenue": "sum(revenue)",
        "marts.customer_value": "sum(orders * revenue_rank)",
        "marts.supplier_profit": "sum(profit)",
        "marts.ship_modes": "min(ship_mode)",
        "marts.brand_leaders": "sum(part_key)",
    }
    digest = "SELECT " + ", ".join(f"(SELECT {total} FROM {model})" for model, total in totals.items())
    return Workload(lambda project: workloads.write_pipeline(project, tpch), steps, digest)


def play(project: Project, steps: list[Step]) -> list[Cost]:
    costs = []
    for step in steps:
        if step.edit:
            project.edit(*step.edit)
        costs.append(project.run(*step.command.split()))
    return costs


def peer_row(project: Project, sql: str) -> str:
    # In a process of its own, as each child's peak memory starts from ours.
    script = "import duckdb, sys; print(*duckdb.connect('peer.duckdb').sql(sys.argv[1]).fetchone(), sep=',')"
    return Project(Path(sys.executable), project.root).output("-c", script, sql).strip()


def compare(vulcan: Path, workload: Workload, rounds: int, card: Scorecard) -> list[float]:
    """Returns vulcan's median seconds for each step."""
    ours, theirs = [], []
    for _ in range(rounds):
        with scratch(workloads.TOOLS / "sqlmesh") as peer, scratch(vulcan) as project:
            workload.write(peer)
            theirs.append(play(peer, workload.steps))
            workload.write(project)
            ours.append(play(project, workload.steps))
            expected, found = peer_row(peer, workload.digest), project.rows(workload.digest)
            if found != [expected]:
                raise SystemExit(f"the rows differ: {found} for {expected}")
    medians = []
    for step, own, other in zip(workload.steps, zip(*ours), zip(*theirs)):
        seconds, peer_seconds = (median(cost.seconds for cost in costs) for costs in (own, other))
        peak, peer_peak = (max(cost.peak_mib for cost in costs) for costs in (own, other))
        ratio = peer_seconds / seconds
        figure = f"{ratio:.1f}x ({seconds:.3f} s, {peak:.0f} MiB; {peer_seconds:.1f} s, {peer_peak:.0f} MiB)"
        card.add(step.name, figure, f">= {step.times_faster}x", ratio >= step.times_faster)
        medians.append(seconds)
    return medians


def compare_with_bare_engines(backfill_seconds: float, tpch: Path, rounds: int) -> None:
    times = defaultdict(list)
    for engine in bare.ENGINES * rounds:
        with scratch(Path(sys.executable)) as folder:
            times[engine].append(float(folder.output(bare.__file__, engine, str(tpch))))
    for engine, each in times.items():
        name = f"backfill, beside bare {engine} {import_module(engine).__version__}"
        print(f"{name:<52} {median(each) / backfill_seconds:.2f}x ({backfill_seconds:.3f} s; {median(each):.3f} s)")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["models", "pipeline"])
    arguments.add_argument("--models", type=int, default=500)
    arguments.add_argument("--scale", type=float, default=1, help="of TPC-H")
    arguments.add_argument("--rounds", type=int, default=3)
    given, card = arguments.parse_args(), Scorecard()
    os.environ["SQLMESH__DISABLE_ANONYMIZED_ANALYTICS"] = "true"
    if given.only != "pipeline":
        compare(given.vulcan, layers(given.models), given.rounds, card)
    if given.only != "models":
        with tempfile.TemporaryDirectory() as folder:
            workloads.generate_tpch(Path(folder), given.scale)
            backfill_seconds = compare(given.vulcan, pipeline(Path(folder)), given.rounds, card)[0]
            compare_with_bare_engines(backfill_seconds, Path(folder), given.rounds)
    raise SystemExit(card.missed)


if __name__ == "__main__":
    main()
