#!/usr/bin/env python3
"""A Python model yields 20 million rows in pieces. How much memory does vulcan's own process take? Needs Linux."""

from __future__ import annotations

import re
import subprocess
import time
from pathlib import Path

from measure import Scorecard, parser, scratch

ROWS = 20_000_000
MODEL = f"""
import numpy as np
import pandas as pd
from vulcan import model

@model("app.rows", columns={{"id": "bigint", "amount": "decimal(12, 2)", "label": "text", "day": "date"}})
def execute(**kwargs):
    for first in range({ROWS} // 250_000):
        ids = np.arange(250_000) + first * 250_000
        days = np.datetime64("2026-01-01") + ids % 365
        yield pd.DataFrame({{"id": ids, "amount": ids / 100, "label": "the label of row " + pd.Series(ids).astype(str), "day": days}})
"""


def main() -> None:
    card = Scorecard()
    with scratch(parser(__doc__).parse_args().vulcan) as project:
        project.write("config.yaml", "model_defaults: {dialect: duckdb}\n")
        project.write("models/rows.py", MODEL)
        began, peak_mib = time.perf_counter(), 0.0
        plan = subprocess.Popen([project.binary, "plan", "--auto-apply"], cwd=project.root, stdout=subprocess.DEVNULL)
        # The usage that comes with the exit status would count the worker too.
        while plan.poll() is None:
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{plan.pid}/status").read_text())
            peak_mib = int(peak[1]) / 1024 if peak else peak_mib
            time.sleep(0.01)
        figure = f"{peak_mib:.0f} MiB, {time.perf_counter() - began:.1f} s"
        if project.rows("SELECT count(*), sum(amount * 100) = sum(id) FROM app.rows") != [f"{ROWS},true"]:
            raise SystemExit("the rows are wrong")
        card.add("20 million rows from Python", figure, "< 500 MiB", peak_mib < 500)
    raise SystemExit(card.missed)


if __name__ == "__main__":
    main()
