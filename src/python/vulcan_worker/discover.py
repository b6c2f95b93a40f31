"""Imports a project's files, and describes the models, macros and signals that they define."""

from __future__ import annotations

import inspect
from typing import Any

from . import analysis, faults, header, sources
from .api import Registered
from .channel import VulcanError
from .importer import Importer
from .values import code, in_order


def discover(importer: Importer, root: str, files: list[str], dialect: str) -> dict[str, Any]:
    found: dict[str, Any] = {"macros": [], "models": [], "faults": [], "files": [], "is_steady": True}
    outside: set[str] = set()
    pending, seen = [(sources.module_name(file), root + file) for file in files], set()
    while pending:
        entry, file = pending.pop(0)
        if file in seen:
            continue
        seen.add(file)
        try:
            importer.forget()
            modules, imports = sources.gather(root, entry, file)
            registered, whole = importer.load(modules, entry), analysis.Code(modules)
            outside |= imports
            found["files"] = sorted({*found["files"], *importer.files})
            found["is_steady"] &= whole.loads_alike()
            for each in registered:
                if each.module not in modules:
                    raise VulcanError(f"the {each.role} {each.name} is defined in a package, not in the project")
                if each.module != entry:
                    pending.append((each.module, modules[each.module]["file"]))
                    continue
                described = describe(each, whole, dialect)
                described["routine"]["modules"] = modules
                found["models" if each.role == "model" else "macros"].append(described)
        except BaseException as error:  # The user's code may call exit().
            fault = faults.report(error, importer.files)
            found["faults"].append({**fault, "file": fault["file"] or file, "entry": file})
    found["requirements"], found["witnesses"] = sources.requirements(outside)
    return found


def describe(registered: Registered, whole: analysis.Code, dialect: str) -> dict[str, Any]:
    role, properties = registered.role, dict(registered.properties)
    statement = whole.statement_at(registered.module, registered.line)
    reached, is_sql = whole.reached([statement]), bool(properties.pop("is_sql", False))
    gives_rows = role == "model" and not is_sql
    mentions = analysis.mentions(reached, is_sql or role == "macro", statement.lineno if gives_rows else None)
    routine = {
        "role": role,
        "name": registered.name,
        "module": registered.module,
        "digest": whole.digest(reached, registered.module),
        "is_steady": analysis.is_steady(each for _, each in reached),
        "is_storable": not analysis.reads_clock(each for _, each in reached),
    }
    if role != "model":
        return {"routine": {**routine, "mentions": sorted(mentions)}, "line": statement.lineno}
    dialect = (
        "duckdb" if properties.get("dialect") == "duckdb" else "postgres" if properties.get("dialect") else dialect
    )
    if not is_sql:
        mentions |= {name.lower() for name in inspect.signature(registered.function).parameters}
        declared = in_order(properties.get("depends_on") or [])
        properties["depends_on"] = sorted({*(code(each, dialect) for each in declared), *analysis.tables(reached)})
    return {
        "routine": {**routine, "mentions": sorted(mentions)},
        "line": statement.lineno,
        "header": header.header(properties, statement, dialect),
        "statements": [
            [code(each, dialect) for each in in_order(properties.get(name) or [])] for name in header.STATEMENTS
        ],
        "is_sql": is_sql,
    }
