"""Prints a model's rows as DuckDB and as Polars read them from the catalog files. The arguments: environment, model."""

import json
import sys
from pathlib import Path

import duckdb
import polars

environment, model = sys.argv[1:]
catalog = Path(".vulcan/warehouse/catalog")
database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.execute((catalog / f"{environment}.sql").read_text())
name = model if environment == "prod" else model.replace(".", f"__{environment}.")
results = {"duckdb": database.sql(f"FROM {name}").fetchall()}
if files := json.loads((catalog / f"{environment}.json").read_text())["models"][model].get("files"):
    results["polars"] = polars.read_parquet(files).rows()
print(json.dumps({tool: sorted(",".join(map(str, row)) for row in rows) for tool, rows in results.items()}))
