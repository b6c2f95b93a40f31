#!/usr/bin/env python3
"""Does a long past cost anything? Plans a five-minute model from 1970, and ages an hourly project by many runs."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from measure import Project, Scorecard, parser, scratch

START = datetime(2024, 1, 1)
QUERY = "SELECT * FROM app.totals"


def long_history(binary: Path, card: Scorecard) -> None:
    with scratch(binary) as project:
        project.write("config.yaml", "model_defaults: {dialect: duckdb}\n")
        project.write(
            "models/ticks.sql",
            "MODEL (name app.ticks, kind INCREMENTAL_BY_TIME_RANGE (time_column at_time), cron '*/5 * * * *',"
            " start '1970-01-01'); SELECT @start_dt AS at_time",
        )
        cost = project.run("plan", "--auto-apply", "--execution-time", "2026-01-01")
        figure = f"{cost.seconds:.3f} s, {cost.peak_mib:.0f} MiB"
        card.add("five-minute model from 1970", figure, "< 1 s, < 100 MiB", cost.seconds < 1 and cost.peak_mib < 100)


def write_hourly(project: Project) -> None:
    project.write("config.yaml", f"snapshot_ttl: 5 seconds\nmodel_defaults: {{start: {START:%F}, cron: '@hourly'}}\n")
    project.write(
        "models/events.sql",
        "MODEL (name app.events, kind INCREMENTAL_BY_TIME_RANGE (time_column hour), audits (not_null(columns := (n))));"
        "SELECT @start_dt AS hour, n FROM range(10) AS t(n)",
    )
    project.write(
        "models/hours.sql",
        "MODEL (name app.hours, kind INCREMENTAL_BY_TIME_RANGE (time_column hour));"
        "SELECT hour, sum(n) AS n FROM app.events WHERE hour BETWEEN @start_dt AND @end_dt GROUP BY hour",
    )
    project.write("models/totals.sql", "MODEL (name app.totals, kind FULL); SELECT count(*) AS hours FROM app.hours")
    project.write("checks/hours.yml", "checks:\n  app.hours:\n    completeness:\n      - change for row_count > 0\n")


def many_runs(binary: Path, runs: int, card: Scorecard) -> None:
    def clock(hour: int) -> list[str]:
        return ["--execution-time", (START + timedelta(hours=hour + 1)).isoformat()]

    with scratch(binary) as project:
        write_hourly(project)
        project.run("plan", "--auto-apply", *clock(0))
        commands: dict[str, Callable[[int], list[str]]] = {
            "idle run": lambda hour: ["run", *clock(hour)],
            "query of the FULL model": lambda _: ["fetchdf", QUERY],
            "query of all the events": lambda _: ["fetchdf", "SELECT sum(n) FROM app.events"],
        }
        times: dict[str, list[float]] = {name: [] for name in commands}
        files = []
        for hour in range(1, runs + 1):
            project.run("run", *clock(hour))
            if hour in (10, runs):
                for name, command in commands.items():
                    times[name].append(project.median_seconds(21, *command(hour)))
            if hour % (runs // 10) == 0:
                files.append(sum(1 for _ in project.root.glob(".vulcan/**/*.parquet")))
        if project.rows(QUERY) != [str(runs + 1)]:
            raise SystemExit("some hours are missing")
        for name, (early, late) in times.items():
            figure = f"{late / early:.2f}x ({early * 1000:.0f} ms, then {late * 1000:.0f} ms)"
            card.add(f"{name}, after {runs} runs and 10", figure, "<= 2x", late <= 2 * early)
        early_files, late_files = max(files[:5]), max(files[5:])
        figure = f"{early_files}, then {late_files}"
        card.add("most files in the first and second half", figure, "<= 1.5x", late_files <= 1.5 * early_files)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=10_000)
    given, card = arguments.parse_args(), Scorecard()
    long_history(given.vulcan, card)
    many_runs(given.vulcan, given.runs, card)
    raise SystemExit(card.missed)


if __name__ == "__main__":
    main()
