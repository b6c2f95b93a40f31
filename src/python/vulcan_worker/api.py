"""What a project imports from `vulcan` or `sqlmesh`. Each of their sub-modules has all of it."""

from __future__ import annotations

import enum
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from . import dates
from .channel import VulcanError
from .contexts import ExecutionContext, MacroEvaluator
from .values import SQL

PACKAGES = ("vulcan", "sqlmesh")
SUBMODULES = (
    "core core.context core.macros core.model core.model.decorator core.model.definition core.model.kind core.node "
    "core.signal utils utils.date utils.errors"
).split()
KIND_CLASSES = {
    "FullKind": "FULL",
    "ViewKind": "VIEW",
    "EmbeddedKind": "EMBEDDED",
    "IncrementalByTimeRangeKind": "INCREMENTAL_BY_TIME_RANGE",
    "IncrementalByUniqueKeyKind": "INCREMENTAL_BY_UNIQUE_KEY",
    "IncrementalByPartitionKind": "INCREMENTAL_BY_PARTITION",
    "IncrementalUnmanagedKind": "INCREMENTAL_UNMANAGED",
    "SCDType2ByTimeKind": "SCD_TYPE_2_BY_TIME",
    "SCDType2ByColumnKind": "SCD_TYPE_2_BY_COLUMN",
}
CHOICES = {
    "ModelKindName": [*KIND_CLASSES.values(), "SCD_TYPE_2", "SEED", "EXTERNAL", "MANAGED", "CUSTOM"],
    "IntervalUnit": "year month day hour half_hour quarter_hour five_minute".split(),
    "OnDestructiveChange": "ERROR WARN ALLOW IGNORE".split(),
    "OnAdditiveChange": "ERROR WARN ALLOW IGNORE".split(),
    "RuntimeStage": "loading creating evaluating promoting auditing testing before_all after_all".split(),
}


class Registered(NamedTuple):
    role: str
    name: str
    function: Callable[..., Any]
    properties: dict[str, Any]
    module: str
    line: int
    """Within the module's top-level statement that defined it."""


registry: list[Registered] = []


def decorator(role: str) -> Callable[..., Any]:
    def with_properties(name: Any = None, **properties: Any) -> Any:
        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            frame = sys._getframe()
            while frame.f_code.co_name != "<module>" and frame.f_back:
                frame = frame.f_back
            given = None if callable(name) else name
            own = {"name": given, **properties}
            place = frame.f_globals["__name__"], frame.f_lineno
            registry.append(Registered(role, str(given or function.__name__), function, own, *place))
            return function

        return register(name) if callable(name) else register

    return with_properties


class Kind:
    kind_name = ""

    def __init__(self, **options: Any) -> None:
        self.options = {"name": self.kind_name, **options}


class TimeColumn(NamedTuple):
    column: Any
    format: str | None = None


def exported() -> dict[str, Any]:
    choice: Any = enum.Enum
    errors = ("VulcanError", "SQLMeshError", "MacroEvalError", "ConfigError", "SignalEvalError")
    return {
        **{name: value for name, value in vars(dates).items() if not name.startswith("_") and name != "annotations"},
        **{role: decorator(role) for role in ("model", "macro", "signal")},
        **{name: type(name, (Kind,), {"kind_name": kind}) for name, kind in KIND_CLASSES.items()},
        **{name: choice(name, {each.upper(): each for each in all}, type=str) for name, all in CHOICES.items()},
        **dict.fromkeys(errors, VulcanError),
        **{each.__name__: each for each in (ExecutionContext, MacroEvaluator, SQL, TimeColumn)},
        "Model": object,
    }


def install() -> None:
    names = exported()
    for package in PACKAGES:
        for path in [package, *(f"{package}.{each}" for each in SUBMODULES)]:
            module = sys.modules[path] = types.ModuleType(path)
            vars(module).update(names, __path__=[])
            parent, _, own = path.rpartition(".")
            if parent:
                setattr(sys.modules[parent], own, module)
