"""Writes the properties of `@model(...)` as a SQL header, so that both kinds of model have one reader."""

from __future__ import annotations

import ast
import enum
import re
from typing import Any

from .api import Kind, TimeColumn
from .values import code, in_order, literal, quoted

MACRO = re.compile(r"@(?!(hourly|daily|midnight|weekly|monthly|yearly|annually)$)")
STATEMENTS = ("pre_statements", "post_statements", "on_virtual_update")
EXPRESSIONS = {"grain", "grains", "references", "partitioned_by", "clustered_by", "unique_key", "profiles", "columns"}
EXPRESSIONS |= {"column", "when_matched", "merge_filter", "time_data_type"}


def header(properties: dict[str, Any], statement: ast.stmt, dialect: str) -> str:
    """Each property stands on the line that it has in the file."""
    decorators = getattr(statement, "decorator_list", [statement])
    keywords = (node for each in decorators for node in ast.walk(each) if isinstance(node, ast.keyword))
    lines = {node.arg: node.lineno for node in reversed(list(keywords))}
    first = decorators[0].lineno if decorators else statement.lineno
    text = "\n" * (first - 1) + "MODEL ("
    for name, value in sorted(properties.items(), key=lambda pair: lines.get(pair[0], first)):
        if value is not None and name not in STATEMENTS and not (isinstance(value, (list, dict, set)) and not value):
            text += "\n" * (lines.get(name, first) - 1 - text.count("\n")) + f"{name} {written(name, value, dialect)}, "
    return text + ")"


def written(name: str, value: Any, dialect: str) -> str:
    if name == "kind":
        return kind(value, dialect)
    if name in ("name", "depends_on"):
        names = [("@" if "@" in str(each) else "") + quoted(code(each, dialect)) for each in in_order(value)]
        return names[0] if name == "name" else group(names)
    if isinstance(value, str) and MACRO.match(value) and name not in ("description", "owner"):
        return value
    if name == "columns" and isinstance(value, dict):
        return group(f"{quoted(column.strip(chr(34)), chr(34))} {code(of, dialect)}" for column, of in value.items())
    if name in ("audits", "assertions", "signals"):
        return group(call(each, dialect) for each in in_order(value))
    if name == "blueprints":
        return group(arguments(each, dialect) for each in in_order(value))
    if name == "time_column":
        column = TimeColumn(**value) if isinstance(value, dict) else TimeColumn(*in_order(value))
        return group([code(column.column, dialect), *([quoted(column.format)] if column.format else [])])
    if name in EXPRESSIONS:
        return expressions(value, dialect)
    if isinstance(value, dict):
        return group(f"{quoted(str(key), chr(34))} = {literal(each, dialect)}" for key, each in value.items())
    return literal(value, dialect)


def group(parts: Any) -> str:
    return "(" + ", ".join(parts) + ")"


def expressions(value: Any, dialect: str) -> str:
    if isinstance(value, (list, tuple, set)):
        return group(expressions(each, dialect) for each in in_order(value))
    return code(value, dialect)


def kind(value: Any, dialect: str) -> str:
    options = dict(value.options if isinstance(value, Kind) else value if isinstance(value, dict) else {"name": value})
    name = options.pop("name", "")
    name = name.value if isinstance(name, enum.Enum) else name
    given = [f"{key} {written(key, each, dialect)}" for key, each in options.items() if each is not None]
    return f"{name} {group(given)}" if given else str(name)


def call(value: Any, dialect: str) -> str:
    if not isinstance(value, (tuple, list)):
        return code(value, dialect)
    name, given = value
    return f"{name}{arguments(given, dialect, ('column', 'columns'))}"


def arguments(given: dict[str, Any], dialect: str, naming_columns: tuple[str, ...] = ()) -> str:
    return group(
        f"{name} := {expressions(value, dialect) if name in naming_columns else literal(value, dialect)}"
        for name, value in given.items()
    )
