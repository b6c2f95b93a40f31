"""A seeded generator of queries whose rows SQL defines in full: whatever depends on an order has a total one."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from tables import COLUMNS, DAYS, FLOATS, LARGE, SMALL, SQL_TYPES, TEXTS

Columns = list[tuple[str, str]]
"""The name and the type of each."""

TYPES = ["int", "int", "int", "float", "text", "date"]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
MOST_JOINED_ROWS = 3000
FEW_ROWS = 200


@dataclass
class Relation:
    sql: str
    columns: Columns
    rows: int
    """An upper bound, which keeps joins from growing large."""


@dataclass
class Generator:
    rng: random.Random
    names: int = 0
    ctes: list[Relation] = field(default_factory=list)
    may_be_large: bool = False

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *makers: Callable[[], str]) -> str:
        return self.rng.choice(makers)()

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def query(self) -> tuple[str, bool]:
        """The query, and whether the order of its rows is defined."""
        self.may_be_large = self.chance(0.03)
        definitions = []
        for _ in range(self.rng.choice([0, 0, 0, 1, 2])):
            body, name = self.body(1, []), self.name("cte")
            definitions.append(f"{name} AS ({body.sql})")
            self.ctes.append(Relation(name, body.columns, body.rows))
        body = self.body(self.rng.choice([1, 1, 2, 2, 3]), [])
        is_ordered = self.chance(0.5) or body.rows > MOST_JOINED_ROWS
        ending = f" ORDER BY {self.total_order(body.columns)}" if is_ordered else ""
        if is_ordered and (self.chance(0.3) or body.rows > MOST_JOINED_ROWS):
            ending += f" LIMIT {self.rng.randrange(1, 9)} OFFSET {self.rng.choice([0, 0, 2])}"
        start = f"WITH {', '.join(definitions)} " if definitions else ""
        return f"{start}SELECT * FROM ({body.sql}) AS result{ending}", is_ordered

    def total_order(self, columns: Columns) -> str:
        return ", ".join(name + self.direction() for name, _ in self.rng.sample(columns, len(columns)))

    def direction(self) -> str:
        return self.rng.choice(["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST"])

    # Expressions

    def literal(self, kind: str) -> str:
        if self.chance(0.08):
            return f"NULL::{SQL_TYPES[kind]}"
        integers = [str(number) for number in range(6)]
        return self.rng.choice({"int": integers, "float": FLOATS, "text": TEXTS, "date": DAYS}[kind])

    def column(self, kind: str, scope: Columns) -> str:
        names = [name for name, own in scope if own == kind]
        return self.rng.choice(names) if names else self.literal(kind)

    def kind_in(self, scope: Columns) -> str:
        return self.rng.choice(scope)[1]

    def value(self, kind: str, scope: Columns, depth: int = 1) -> str:
        if depth == 0 or self.chance(0.65):
            return self.literal(kind) if self.chance(0.08) else self.column(kind, scope)

        def inner(of: str = kind) -> str:
            return self.value(of, scope, depth - 1)

        own = {
            "int": lambda: self.rng.choice([f"({inner()} + {inner()})", f"({inner()} % 3)", f"(-{inner()})"]),
            "float": lambda: self.rng.choice([f"({inner()} + {inner()})", f"({inner('int')})::DOUBLE"]),
            "text": lambda: self.rng.choice([f"({inner()} || {inner()})", f"upper({inner()})"]),
            "date": lambda: f"({inner()} + 1)",
        }
        return self.one_of(
            own[kind],
            own[kind],
            lambda: f"coalesce({inner()}, {inner()})",
            lambda: f"nullif({inner()}, {inner()})",
            lambda: f"CASE WHEN {self.test(scope, 0)} THEN {inner()} ELSE {inner()} END",
        )

    def test(self, scope: Columns, depth: int = 1) -> str:
        if depth > 0 and self.chance(0.4):
            both = f"({self.test(scope, depth - 1)} {self.rng.choice(['AND', 'OR'])} {self.test(scope, depth - 1)})"
            return f"NOT {both}" if self.chance(0.2) else both
        kind, negation = self.kind_in(scope), self.rng.choice(["", "NOT "])
        left = self.value(kind, scope, depth)

        def right() -> str:
            return self.literal(kind) if self.chance(0.7) else self.column(kind, scope)

        def compared() -> str:
            return f"{left} {self.rng.choice(COMPARISONS)} {right()}"

        return self.one_of(
            compared,
            compared,
            compared,
            lambda: f"{left} IS {negation}NULL",
            lambda: f"({left} IS {negation}DISTINCT FROM {right()})",
            lambda: f"{left} {negation}IN ({', '.join(right() for _ in range(self.rng.choice([2, 4, 5])))})",
            lambda: f"{left} {negation}BETWEEN {right()} AND {right()}",
        )

    def link(self, left: Columns, right: Columns, equates: bool = False) -> str:
        """A test of one side against the other."""
        kinds = [kind for _, kind in left if any(kind == other for _, other in right)] or ["int"]
        kind = self.rng.choice(kinds)
        operators = [
            "=",
            "=",
            "=",
            "IS NOT DISTINCT FROM",
            "IS NOT DISTINCT FROM",
            *([] if equates else ["<", ">=", "<>"]),
        ]
        return f"({self.value(kind, left)} {self.rng.choice(operators)} {self.value(kind, right)})"

    def aggregate(self, kind: str, scope: Columns) -> str:
        value, distinct = self.column(kind, scope), self.rng.choice(["", "", "DISTINCT "])
        calls = [f"min({value})", f"max({value})"]
        if kind == "int":
            calls += ["count(*)", f"count({distinct}{self.rng.choice(scope)[0]})"]
        if kind in ("int", "float"):
            calls += [f"sum({distinct}{value})"]
        if self.chance(0.15):
            calls = [f"{self.rng.choice(['first', 'last'])}({value} ORDER BY {self.total_order(scope)})"]
        call = self.rng.choice(calls)
        if self.chance(0.15):
            call += f" FILTER (WHERE {self.test(scope, 0)})"
        return call

    def window(self, kind: str, scope: Columns, may_count_rows: bool) -> str:
        """Two windows that count rows could pair their numbers for repeated rows in either way."""
        partition = f"PARTITION BY {self.rng.choice(scope)[0]} " if self.chance(0.6) else ""
        value, key = self.column(kind, scope), self.rng.choice(scope)
        totals = [f"min({value})", f"max({value})"]
        totals += {"int": [f"sum({value})", f"count({value})", "count(*)"], "float": [f"sum({value})"]}.get(kind, [])
        if may_count_rows and self.chance(0.5):
            picks = [f"lag({value})", f"lead({value}, 2)", f"first_value({value})", f"last_value({value} IGNORE NULLS)"]
            picks += [f"nth_value({value}, 2)", *(["row_number()", "ntile(3)"] if kind == "int" else [])]
            call = self.rng.choice(totals + picks)
            frame = "" if call.startswith(("lag", "lead", "row", "ntile")) else self.frame("ROWS")
            return f"{call} OVER ({partition}ORDER BY {self.total_order(scope)}{frame})"
        if self.chance(0.3):
            return f"{self.rng.choice(totals)} OVER ({partition})"
        order = f"{partition}ORDER BY {key[0]}{self.direction()}"
        if kind == "int" and self.chance(0.4):
            return f"{self.rng.choice(['rank', 'dense_rank'])}() OVER ({order})"
        units = self.rng.choice(["RANGE", "GROUPS"]) if key[1] == "int" else "GROUPS"
        return f"{self.rng.choice(totals)} OVER ({order}{self.frame(units) if self.chance(0.6) else ''})"

    def frame(self, units: str) -> str:
        ends = [
            "UNBOUNDED PRECEDING",
            "2 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "1 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ]
        start, end = sorted(self.rng.sample(range(len(ends)), 2))
        excluded = self.rng.choice(["CURRENT ROW", "GROUP", "TIES"])
        return f" {units} BETWEEN {ends[start]} AND {ends[end]}" + (f" EXCLUDE {excluded}" if self.chance(0.15) else "")

    # Subqueries

    def inner_rows(self, outer: Columns, depth: int) -> tuple[str, Columns]:
        """A FROM and a WHERE that most often reads the outer row."""
        source = self.table(depth - 1, is_small=True)
        tests = [self.link(source.columns, outer) for _ in range(self.rng.choice([0, 1, 1, 1, 2]))]
        if self.chance(0.3):
            tests.append(self.condition(source.columns, depth - 1))
        return f"FROM {source.sql}" + (f" WHERE {' AND '.join(tests)}" if tests else ""), source.columns

    def scalar_subquery(self, kind: str, outer: Columns, depth: int) -> str:
        rows, scope = self.inner_rows(outer, depth)
        if self.chance(0.7):
            return f"(SELECT {self.aggregate(kind, scope)} {rows})::{SQL_TYPES[kind]}"
        return f"(SELECT {self.column(kind, scope)} {rows} ORDER BY {self.total_order(scope)} LIMIT 1)"

    def condition(self, scope: Columns, depth: int) -> str:
        if depth <= 0 or self.chance(0.65):
            return self.test(scope)
        kind, negation, operator = self.kind_in(scope), self.rng.choice(["", "NOT "]), self.rng.choice(COMPARISONS)
        value = self.column(kind, scope)

        def values() -> str:
            rows, inner = self.inner_rows(scope, depth)
            return f"(SELECT {self.column(kind, inner)} {rows})"

        test = self.one_of(
            lambda: f"{negation}EXISTS {values()}",
            lambda: f"{value} {negation}IN {values()}",
            lambda: f"{value} {operator} {self.rng.choice(['ANY', 'ALL'])} {values()}",
            lambda: f"{value} {operator} {self.scalar_subquery(kind, scope, depth)}",
        )
        return f"({test} {self.rng.choice(['AND', 'OR'])} {self.test(scope, 0)})" if self.chance(0.3) else test

    # Relations

    def table(self, depth: int, is_small: bool = False) -> Relation:
        alias = self.name("r")
        ctes = [cte for cte in self.ctes if cte.rows <= FEW_ROWS or not is_small]
        if depth > 0 and self.chance(0.55):
            may_be_large, self.may_be_large = self.may_be_large, self.may_be_large and not is_small
            found = self.body(depth - 1, [])
            self.may_be_large = may_be_large
            found.sql = f"({found.sql})"
            if is_small and found.rows > FEW_ROWS:
                found = Relation(f"(FROM {found.sql} ORDER BY ALL LIMIT 20)", found.columns, 20)
        elif ctes and self.chance(0.5):
            found = self.rng.choice(ctes)
        elif self.may_be_large and not is_small:
            found, self.may_be_large = Relation(f"main.{LARGE}", list(COLUMNS.items()), 18000), False
        else:
            found = Relation(f"main.{self.rng.choices(SMALL, [5, 5, 4, 0.4])[0]}", list(COLUMNS.items()), 13)
        return Relation(
            f"{found.sql} AS {alias}", [(f"{alias}.{name}", kind) for name, kind in found.columns], found.rows
        )

    def joined(self, depth: int) -> Relation:
        left = self.table(depth)
        for _ in range(self.rng.choice([0, 0, 0, 1, 1, 2, 3])):
            kind = self.rng.choice(
                ["", "", "", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "SEMI ", "ANTI ", "CROSS ", "LATERAL"]
            )
            if kind == "LATERAL":
                left = self.lateral(left, depth)
                continue
            right, filters = self.table(depth, is_small=True), kind in ("SEMI ", "ANTI ")
            is_large = left.rows * right.rows > MOST_JOINED_ROWS
            if is_large and not filters and (kind == "CROSS " or left.rows * right.rows > 100 * MOST_JOINED_ROWS):
                break
            tests = [self.link(left.columns, right.columns, equates=is_large)]
            if self.chance(0.35):
                both = left.columns + right.columns
                tests.append(self.link(left.columns, right.columns) if self.chance(0.5) else self.test(both))
            on = "" if kind == "CROSS " else f" ON {(' OR ' if self.chance(0.1) else ' AND ').join(tests)}"
            columns, rows = (
                (left.columns, left.rows) if filters else (left.columns + right.columns, left.rows * right.rows)
            )
            left = Relation(f"{left.sql} {kind}JOIN {right.sql}{on}", columns, rows)
        return left

    def lateral(self, left: Relation, depth: int) -> Relation:
        (rows, scope), alias = self.inner_rows(left.columns, depth), self.name("r")
        kind = self.kind_in(scope)
        inner = self.one_of(
            lambda: f"SELECT ({self.aggregate(kind, scope)})::{SQL_TYPES[kind]} AS c {rows}",
            lambda: f"SELECT {self.column(kind, scope)} AS c {rows} ORDER BY {self.total_order(scope)} LIMIT 2",
            lambda: f"SELECT unnest([{self.column(kind, left.columns)}, {self.column(kind, left.columns)}]) AS c",
        )
        join = self.rng.choice(["JOIN", "LEFT JOIN"])
        sql = f"{left.sql} {join} LATERAL ({inner}) AS {alias} ON true"
        return Relation(sql, [*left.columns, (f"{alias}.c", kind)], left.rows * 2)

    def body(self, depth: int, kinds: list[str]) -> Relation:
        """A query with columns of `kinds`, or of any if there are none."""
        kinds = kinds or [self.rng.choice(TYPES) for _ in range(self.rng.randrange(1, 5))]
        if self.chance(0.17):
            left, right = self.body(depth - 1, kinds), self.body(depth - 1, kinds)
            operator = self.rng.choice(["UNION", "UNION", "UNION", "INTERSECT", "EXCEPT"]) + self.rng.choice(
                ["", " ALL"]
            )
            found = Relation(f"({left.sql}) {operator} ({right.sql})", left.columns, left.rows + right.rows)
        else:
            found = self.select(depth, kinds)
        if self.chance(0.2):
            page = self.rng.choice(["LIMIT 1", "LIMIT 4", "LIMIT 3 OFFSET 2", "OFFSET 2", "LIMIT 50"])
            rows = min(found.rows, 50) if "LIMIT" in page else found.rows
            found = Relation(f"{found.sql} ORDER BY {self.total_order(found.columns)} {page}", found.columns, rows)
        return found

    def select(self, depth: int, kinds: list[str]) -> Relation:
        source = self.joined(depth)
        scope, clauses, rows = source.columns, "", source.rows
        if self.chance(0.5):
            clauses += f" WHERE {self.condition(scope, depth)}"
        if self.chance(0.3):
            keys = self.rng.sample(scope, min(len(scope), self.rng.choice([0, 1, 1, 2, 2])))
            totals = [(f"({self.aggregate(kind, scope)})::{SQL_TYPES[kind]}", kind) for kind in ["int", *kinds]]
            listed = ", ".join(name for name, _ in keys)
            grouping = self.rng.choice([listed, listed, listed, f"ROLLUP ({listed})", f"CUBE ({listed})"])
            clauses += f" GROUP BY {grouping if keys else '()'}"
            scope, rows, depth = keys + keys + totals, 4 * rows if keys else 1, 0
            if self.chance(0.3):
                clauses += f" HAVING {self.test(scope)}"
            scope = list(dict.fromkeys(scope))
        values, may_count_rows = [], True
        for kind in kinds:
            if self.chance(0.15):
                values.append(f"({self.window(kind, scope, may_count_rows)})::{SQL_TYPES[kind]}")
                may_count_rows = False
            elif depth > 0 and self.chance(0.1):
                values.append(self.scalar_subquery(kind, scope, depth))
            elif depth > 0 and kind == "int" and self.chance(0.06):
                values.append(f"({self.condition(scope, depth)})::INT")
            else:
                values.append(self.value(kind, scope, 2))
        if self.chance(0.05):
            clauses += f" QUALIFY {self.window('int', scope, may_count_rows)} <= 2"
        # Names repeat between the sides of a join, as they do in real queries.
        columns = [(f"c{position}", kind) for position, kind in enumerate(kinds)]
        items = ", ".join(f"{value} AS {name}" for value, (name, _) in zip(values, columns, strict=True))
        return Relation(
            f"SELECT {'DISTINCT ' if self.chance(0.15) else ''}{items} FROM {source.sql}{clauses}", columns, rows
        )


def generate(seed: int) -> tuple[str, bool]:
    return Generator(random.Random(seed)).query()
