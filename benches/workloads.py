"""The projects that are timed. Each runs unchanged on vulcan and on SQLMesh."""

from __future__ import annotations

import random
import shutil
import subprocess
import sys
from pathlib import Path

from measure import Project

TOOLS = Path(sys.executable).parent
PIPELINE = Path(__file__).parent / "pipeline"
TPCH_TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "supplier")
MODELS_PER_LAYER = 50

JOINING = """MODEL (name app.m{n}, kind FULL, audits (not_null(columns := (id))));

WITH totals AS (SELECT category, SUM(quantity) AS category_quantity FROM {b} GROUP BY category)
SELECT
  a.id,
  CAST((a.amount + b.amount + {n}) % 1000 AS BIGINT) AS amount,
  CASE WHEN t.category_quantity > 500 THEN a.quantity ELSE b.quantity END AS quantity,
  LOWER(a.category) AS category
FROM {a} AS a
JOIN {b} AS b ON a.id = b.id
LEFT JOIN totals AS t ON b.category = t.category
"""
VIEW = """MODEL (name app.m{n}, kind VIEW);

SELECT id, amount + {n} AS amount, quantity, UPPER(category) AS category FROM {a}
"""


def configure(project: Project, start: str, connection: str = "type: duckdb, database: peer.duckdb") -> None:
    project.write(
        "config.yaml",
        f"gateways: {{local: {{connection: {{{connection}}}}}}}\ndefault_gateway: local\n"
        f"model_defaults: {{dialect: duckdb, start: {start}, cron: '@daily'}}\n",
    )


def write_layers(project: Project, models: int) -> None:
    """A seed of 1,000 rows under layers of joins and of views in turn, each reading the one before."""
    configure(project, "2026-01-01")
    chance = random.Random(7)
    seed = "".join(f"{n},{chance.randrange(1, 900)},{chance.randrange(1, 9)},c{n % 7}\n" for n in range(1000))
    project.write("seeds/base.csv", "id,amount,quantity,category\n" + seed)
    project.write("models/app.base.sql", "MODEL (name app.base, kind SEED (path '../seeds/base.csv'));\n")
    for n in range(models - 1):
        layer = n // MODELS_PER_LAYER
        a = b = "app.base"
        if layer:
            a, b = (f"app.m{(layer - 1) * MODELS_PER_LAYER + at}" for at in chance.sample(range(MODELS_PER_LAYER), 2))
        project.write(f"models/app.m{n}.sql", (VIEW if layer % 2 else JOINING).format(n=n, a=a, b=b))


def generate_tpch(folder: Path, scale: float) -> None:
    command = [TOOLS / "tpchgen-cli", "parquet", "--scale-factor", str(scale), "--output-dir", folder]
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def write_pipeline(project: Project, tpch: Path) -> None:
    configure(project, "1992-01-01")
    shutil.copytree(PIPELINE, project.root / "models")
    for table in TPCH_TABLES:
        query = f"SELECT * FROM read_parquet('{tpch / table}.parquet')"
        project.write(f"models/stg.{table}.sql", f"MODEL (name stg.{table}, kind VIEW);\n{query}\n")
