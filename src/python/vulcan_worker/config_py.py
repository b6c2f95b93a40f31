"""Reads a config.py without running it, so that no secret is fetched, and gives its settings as plain data."""

from __future__ import annotations

import ast
from typing import Any

TO_FILL_IN = "FILL_IN"


def settings(text: str) -> Any:
    assigned: dict[str, Any] = {}
    for statement in ast.parse(text).body:
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            assigned[ast.unparse(target)] = value_of(statement.value, assigned)
    return assigned.get("config")


def value_of(node: ast.expr, assigned: dict[str, Any]) -> Any:
    if isinstance(node, ast.Constant) and isinstance(node.value, (str, int, float, type(None))):
        return node.value
    if isinstance(node, ast.Name):
        return assigned.get(node.id, TO_FILL_IN)
    if isinstance(node, ast.Attribute) and node.attr.isupper():
        return node.attr.lower()
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [value_of(each, assigned) for each in node.elts]
    if isinstance(node, ast.Dict):
        return {
            str(value_of(key, assigned)): value_of(each, assigned) for key, each in zip(node.keys, node.values) if key
        }
    if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("environ"):
        return env_var([node.slice], assigned)
    return called(node, assigned) if isinstance(node, ast.Call) else TO_FILL_IN


def called(call: ast.Call, assigned: dict[str, Any]) -> Any:
    name = ast.unparse(call.func)
    if name.endswith(("getenv", "environ.get")):
        return env_var(call.args, assigned)
    name = name.rpartition(".")[2]
    if name.endswith("ConnectionConfig"):
        # It is never contacted, and is where passwords stand.
        return {"type": name.removesuffix("ConnectionConfig").lower()}
    if call.args or not (name[:1].isupper() or name == "dict"):
        return TO_FILL_IN
    fields = {each.arg: value_of(each.value, assigned) for each in call.keywords if each.arg}
    for spread in (value_of(each.value, assigned) for each in call.keywords if not each.arg):
        fields.update(spread if isinstance(spread, dict) else {TO_FILL_IN: TO_FILL_IN})
    return {key: TO_FILL_IN if key in ("password", "token", "url") else each for key, each in fields.items()}


def env_var(arguments: list[ast.expr], assigned: dict[str, Any]) -> str:
    return "{{ env_var(" + ", ".join(f'"{value_of(each, assigned)}"' for each in arguments) + ") }}"
