"""The tables that generated queries read: NULLs, NaN, both zeros and repeated rows, over several days and so files."""

import random

COLUMNS = {"id": "int", "g": "int", "v": "int", "x": "float", "s": "text", "day": "date"}
SQL_TYPES = {"int": "INT", "float": "DOUBLE", "text": "TEXT", "date": "DATE"}
SMALL = ["t", "u", "w", "empty"]
LARGE = "big"
DAYS = [f"DATE '2026-01-0{day}'" for day in (1, 2, 3)]
FLOATS = [f"'{value}'::DOUBLE" for value in ("nan", "0.0", "-0.0", "0.5", "1.0", "2.25", "-1.5", "3.0", "inf")]
TEXTS = ["'a'", "'b'", "'ab'", "'B'", "'a text of more than twelve bytes'"]


def small_table(rng: random.Random, count: int) -> str:
    def maybe(value: object) -> str:
        return "NULL" if rng.random() < 0.2 else str(value)

    rows = []
    for number in range(count):
        values = [rng.randrange(4), rng.randrange(-2, 9), rng.choice(FLOATS), rng.choice(TEXTS)]
        rows.append(", ".join([str(number), *map(maybe, values), DAYS[number % len(DAYS)]]))
    values = ", ".join(f"({row})" for row in rows + rng.sample(rows, 2))
    # A column of nothing but NULLs has no type of its own.
    columns = ", ".join(f"{name}::{SQL_TYPES[kind]} AS {name}" for name, kind in COLUMNS.items())
    return f"SELECT {columns} FROM (VALUES {values}) AS given({', '.join(COLUMNS)})"


def definitions(seed: int) -> dict[str, str]:
    """The query of each table. The large one has more rows than a batch."""
    rng = random.Random(seed)
    tables = {name: small_table(rng, count) for name, count in (("t", 11), ("u", 7), ("w", 4))}
    tables["empty"] = f"{tables['w']} WHERE id < 0"
    tables[LARGE] = f"""
        SELECT n::INT AS id, nullif(n % 5, 4)::INT AS g, nullif(n * n % 211, 1)::INT AS v,
            [{", ".join(FLOATS)}, NULL][n * 7 % 10 + 1] AS x, [{", ".join(TEXTS)}, NULL][n % 6 + 1] AS s,
            {DAYS[0]} + (n // 6000)::INT AS day
        FROM range(18000) AS numbers(n)"""
    return tables
