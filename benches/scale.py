#!/usr/bin/env python3
"""How the cost grows with the number of models, the size of the data and the number of batches."""

from __future__ import annotations

import tempfile
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import workloads
from compare import APPLY, layers, play
from measure import Cost, Project, Scorecard, parser, scratch

START = date(2020, 1, 1)


def apply_on(project: Project, day: date | str) -> Cost:
    return project.run("plan", *APPLY.split(), str(day))


def growth(binary: Path, card: Scorecard) -> None:
    def seconds(models: int) -> list[float]:
        with scratch(binary) as project:
            layers(models).write(project)
            return [cost.seconds for cost in play(project, layers(models).steps)]

    few, many = ([median(each) for each in zip(*(seconds(models) for _ in range(3)))] for models in (500, 5000))
    for step, small, large in zip(layers(500).steps, few, many):
        figure = f"{large / small:.1f}x ({small:.3f} s, then {large:.3f} s)"
        card.add(f"500 to 5,000: {step.name}", figure, "<= 12x", large <= 12 * small)


def large_project(binary: Path, card: Scorecard) -> None:
    with scratch(binary) as project:
        workloads.write_layers(project, 10_000)
        apply_on(project, "2026-01-05")
        idle, changed = [apply_on(project, "2026-01-05") for _ in range(5)], []
        for _ in range(5):
            project.edit("app.m9998", "amount +", "1 + amount +")
            changed.append(apply_on(project, "2026-01-05"))
        for name, costs, times in (("nothing changed", idle, 1), ("one leaf changed", changed, 2)):
            seconds, peak = median(cost.seconds for cost in costs), max(cost.peak_mib for cost in costs)
            is_met = seconds <= times and peak < 300 * times
            card.add(f"10,000 models: {name}", f"{seconds:.2f} s, {peak:.0f} MiB", f"{times} s, {300 * times} MiB", is_met)
        for command in ("--help", "environments"):
            seconds = project.median_seconds(21, command)
            card.add(f"10,000 models: {command}", f"{seconds * 1000:.0f} ms", "<= 30 ms", seconds <= 0.03)


def large_data(binary: Path, card: Scorecard) -> None:
    def backfill(scale: int) -> Cost:
        with tempfile.TemporaryDirectory() as tpch, scratch(binary) as project:
            workloads.generate_tpch(Path(tpch), scale)
            workloads.write_pipeline(project, Path(tpch))
            workloads.configure(project, "1992-01-01", "type: datafusion, memory_limit: 2GB")
            return apply_on(project, "1998-07-01")

    small, large = backfill(1), backfill(10)
    figure = f"{large.seconds / small.seconds:.1f}x ({small.seconds:.1f} s, then {large.seconds:.1f} s)"
    card.add("TPC-H 1 to 10 in 2GB: time", figure, "<= 12x", large.seconds <= 12 * small.seconds)
    card.add("TPC-H 10 in 2GB: memory", f"{large.peak_mib:.0f} MiB", "< 3072 MiB", large.peak_mib < 3072)


# Each day has 10,000 rows of its own.
DAILY_ROWS = """SELECT day::DATE AS day, date_diff('day', DATE '2020-01-01', day::DATE) * 10000 + n AS id,
  md5(day::TEXT || n) AS note FROM generate_series(@start_date, @end_date, INTERVAL 1 DAY) AS d(day), range(10000) AS t(n)"""
# After the backfill, a day changes 500 keys of the day before and adds 500.
RECENT_KEYS = """SELECT day, id - CASE WHEN @start_date = @end_date THEN 500 ELSE 0 END AS id, note FROM ({})
  WHERE @start_date < @end_date OR id % 10000 < 1000"""
INCREMENTS = {
    "a new day": ("INCREMENTAL_BY_TIME_RANGE (time_column day)", DAILY_ROWS),
    "a merge of 1,000 recent keys": ("INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", RECENT_KEYS.format(DAILY_ROWS)),
}


def increments(binary: Path, card: Scorecard) -> None:
    def next_day_seconds(kind: str, query: str, days: int) -> tuple[float, float]:
        """The first such run, and the median of ten."""
        with scratch(binary) as project:
            workloads.configure(project, str(START))
            project.write("models/t.sql", f"MODEL (name app.t, kind {kind}); {query}")
            apply_on(project, START + timedelta(days))
            runs = [project.run("run", "--execution-time", str(START + timedelta(days + n))) for n in range(1, 11)]
            return runs[0].seconds, median(cost.seconds for cost in runs)

    for name, (kind, query) in INCREMENTS.items():
        small, large = next_day_seconds(kind, query, 200), next_day_seconds(kind, query, 2000)
        for which, before, after in zip(("first", "median"), small, large):
            figure = f"{after / before:.2f}x ({before * 1000:.0f} ms, then {after * 1000:.0f} ms)"
            card.add(f"2M to 20M rows: {name}, {which}", figure, "<= 1.5x", after <= 1.5 * before)


def many_batches(binary: Path, card: Scorecard) -> None:
    with scratch(binary) as project:
        workloads.configure(project, str(START))
        source = "SELECT DATE '2020-01-01' + (n // 10)::INT AS day, n FROM range(30000) AS t(n)"
        project.write("models/source.sql", f"MODEL (name app.source, kind FULL); {source}")
        project.write(
            "models/days.sql",
            "MODEL (name app.days, kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1),"
            " audits (not_null(columns := (n)))); SELECT * FROM app.source WHERE day BETWEEN @start_date AND @end_date",
        )
        seconds = apply_on(project, START + timedelta(3000)).seconds
        if project.rows("SELECT count(*) FROM app.days") != ["30000"]:
            raise SystemExit("some days are missing")
        card.add("3,000 batches of one day", f"{seconds:.1f} s", "< 10 s", seconds < 10)


def main() -> None:
    parts = {part.__name__: part for part in (growth, large_project, large_data, increments, many_batches)}
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=parts)
    given, card = arguments.parse_args(), Scorecard()
    for name, part in parts.items():
        if given.only in (None, name):
            part(given.vulcan, card)
    raise SystemExit(card.missed)


if __name__ == "__main__":
    main()
