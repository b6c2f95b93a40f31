"""Writes fixed_tables.json from a new PostgreSQL 16 database: record.py CONNECTION_STRING"""

import json
import sys
from pathlib import Path

import psycopg

VIEWS = ["pg_matviews", "pg_replication_slots", "pg_stat_gssapi"]
COLUMNS = """
    SELECT relname, attname, typname
    FROM pg_class
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0
    JOIN pg_type ON pg_type.oid = atttypid
    WHERE relnamespace = 'pg_catalog'::regnamespace AND (relkind = 'r' OR relname = ANY(%s))
    ORDER BY relname, attnum
"""
# Any other type is served as text.
TYPES = {
    "bool": "boolean",
    "int2": "smallint",
    "int4": "integer",
    "oid": "integer",
    "int8": "bigint",
    "float4": "real",
}
# The tables that have rows, and which of them: none that depends on the machine, and no type of a
# catalog table.
ROWS = {
    "pg_am": "true",
    "pg_collation": "collname IN ('default', 'C', 'POSIX')",
    "pg_tablespace": "true",
    "pg_type": """oid < 10000 AND typtype <> 'c'
        AND typelem NOT IN (SELECT oid FROM pg_type WHERE typtype = 'c')""",
}


def main() -> None:
    tables: dict[str, dict[str, str]] = {}
    entries = []
    with psycopg.connect(sys.argv[1]) as database:
        for table, column, of in database.execute(COLUMNS, [VIEWS]):
            tables.setdefault(table, {})[column] = TYPES.get(of, "text")
        for table, columns in tables.items():
            values = ", ".join(f"{column}::{of}" for column, of in columns.items())
            query = f"SELECT {values} FROM {table} WHERE {ROWS.get(table, 'false')} ORDER BY 1"
            rows = ",".join("\n" + json.dumps(row) for row in database.execute(query.encode()))
            entries.append(f'"{table}": {{"columns": {json.dumps(columns)}, "rows": [{rows}]}}')
    Path(__file__).with_name("fixed_tables.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main()
