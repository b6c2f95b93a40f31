"""Values cross the pipe as SQL. This turns them into Python's, and back."""

from __future__ import annotations

import collections.abc
import enum
import functools
import importlib
import inspect
import re
import typing
from datetime import date, datetime
from typing import Any

from .dates import to_date, to_datetime

STRING = r"'(?:[^']|'')*'"
PIECES = re.compile(STRING + r'|"(?:[^"]|"")*"|.', re.DOTALL)
WORDS = {"true": True, "false": False, "null": None}


class SQL(str):
    """As an annotation, it asks for an argument's text."""


class Expression(str):
    """Stands in for an expression where sqlglot is not installed."""

    def sql(self, *_: Any, **__: Any) -> str:
        return str(self)

    @property
    def name(self) -> str:
        return text_of(self) if re.fullmatch(STRING, self) else text_of(split(self, ".")[-1])


@functools.cache
def sqlglot() -> Any:
    try:
        return importlib.import_module("sqlglot")
    except ImportError:
        return None


def is_expression(value: Any) -> bool:
    return callable(getattr(value, "sql", None))


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def text_of(sql: str) -> str:
    is_quoted = len(sql) > 1 and PIECES.fullmatch(sql)
    return sql[1:-1].replace(sql[0] * 2, sql[0]) if is_quoted else str(sql)


def split(sql: str, separator: str) -> list[str]:
    """At each separator outside quotes and brackets. Empty if a bracket closes that was never opened."""
    parts, depth = [""], 0
    for piece in PIECES.findall(sql):
        depth += (piece in "([{") - (piece in ")]}")
        if depth < 0:
            return []
        if piece == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def items(sql: str) -> list[str] | None:
    found = re.fullmatch(r"(?is)(?:array\s*)?\[(.*)\]|\((.*)\)", sql)
    inside = (found[1] or found[2] or "").strip() if found else ""
    return (split(inside, ",") or None) if inside else ([] if found else None)


def plain(sql: str) -> Any:
    """What a literal stands for. Any other SQL stays text."""
    listed = items(sql)
    if listed is not None:
        return [plain(item) for item in listed]
    if sql.startswith("{") and sql.endswith("}"):
        pairs = (split(field, ":") for field in split(sql[1:-1], ","))
        return {text_of(pair[0]): plain(":".join(pair[1:])) for pair in pairs}
    typed = re.fullmatch(rf"(?i)cast\s*\(\s*({STRING})\s+as\s+(date|timestamptz|timestamp|double).*\)", sql)
    if typed:
        text, of = text_of(typed[1]), typed[2].lower()
        if of == "double":
            return float(text)
        moment = to_datetime(text)
        return {"date": moment.date(), "timestamptz": moment}.get(of, moment.replace(tzinfo=None))
    number = sql.replace("- ", "-")
    if re.fullmatch(r"-?\d+", number):
        return int(number)
    if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", number):
        return float(number)
    return WORDS.get(sql.lower(), text_of(sql))


def literal(value: Any, dialect: str) -> str:
    """The value as SQL, in which text is a string."""
    if isinstance(value, enum.Enum):
        return literal(value.value, dialect)
    if is_expression(value) or isinstance(value, SQL):
        return code(value, dialect)
    if isinstance(value, (str, date)):
        return quoted(str(value))
    if isinstance(value, dict):
        fields = (f"{quoted(str(key))}: {literal(item, dialect)}" for key, item in value.items())
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, (list, tuple, set, frozenset)):
        return "[" + ", ".join(literal(item, dialect) for item in in_order(value)) + "]"
    return "NULL" if value is None else str(value).upper() if isinstance(value, bool) else str(value)


def code(value: Any, dialect: str, **options: Any) -> str:
    """The value as SQL, in which text is SQL already."""
    if isinstance(value, str):
        return str(value)
    return str(value.sql(dialect=dialect, **options)) if is_expression(value) else literal(value, dialect)


def in_order(value: Any) -> list[Any]:
    """One or several as a list. The order of a set differs from process to process, so it is sorted."""
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    return list(value) if isinstance(value, (list, tuple)) else [value]


def expression(sql: str, wanted: Any, dialect: str) -> Any:
    if not sqlglot():
        return Expression(sql)
    parsed = sqlglot().parse_one(sql, read=dialect)
    if not inspect.isclass(wanted) or isinstance(parsed, wanted):
        return parsed
    try:
        return sqlglot().parse_one(text_of(sql) if sql.startswith("'") else sql, read=dialect, into=wanted)
    except sqlglot().errors.SqlglotError:
        return parsed


def coerce(sql: str, wanted: Any, dialect: str) -> Any:
    """An argument as its annotation asks for it. Raises ValueError if it is no such thing."""
    origin, inner, value = typing.get_origin(wanted) or wanted, typing.get_args(wanted), plain(sql)
    if origin is typing.Union or getattr(origin, "__name__", "") == "UnionType":
        return coerce_to_any(sql, inner, dialect)
    if origin in (list, tuple, set, collections.abc.Sequence, collections.abc.Iterable):
        listed = items(sql)
        listed = [sql] if listed is None else listed
        each = inner if origin is tuple and len(inner) == len(listed) and ... not in inner else inner[:1] * len(listed)
        made = [coerce(item, of, dialect) for item, of in zip(listed, each or [None] * len(listed))]
        return origin(made) if origin in (tuple, set) else made
    if origin in (str, SQL):
        return SQL(sql) if origin is SQL else text_of(sql)
    if origin in (date, datetime):
        return to_date(value) if origin is date else to_datetime(value)
    if origin in (int, float) and type(value) in (str, int, origin):
        return origin(value)
    if (origin in (bool, dict) and isinstance(value, origin)) or (origin is typing.Literal and value in inner):
        return value
    if origin in (int, float, bool, dict, typing.Literal):
        raise ValueError(sql)
    return expression(sql, None if wanted is Any else wanted, dialect)


def coerce_to_any(sql: str, choices: tuple[Any, ...], dialect: str) -> Any:
    value = plain(sql)
    if type(value) in choices and not isinstance(value, (str, list)):
        return value
    for choice in choices:
        try:
            if choice is not type(None):
                return coerce(sql, choice, dialect)
        except ValueError:
            continue
    raise ValueError(sql)
