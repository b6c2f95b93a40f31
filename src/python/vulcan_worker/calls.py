"""Calls a model, a macro or a signal."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

from . import frames, values
from .channel import ARROW, Channel, VulcanError
from .contexts import ExecutionContext, MacroEvaluator
from .dates import to_datetime, to_tstz

Function = Callable[..., Any]
Request = dict[str, Any]


def model(function: Function, request: Request, channel: Channel) -> None:
    context = ExecutionContext(channel, request["dialect"])
    given = {name: context.var(name) for name in request["variables"]}
    given.update({name: to_datetime(time) for name, time in request["times"].items()}, context=context)
    parameters = inspect.signature(function).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        given = {name: value for name, value in given.items() if name in parameters}
    for piece in frames.pieces(function(**given), request["columns"]):
        channel.send(ARROW, piece)


def macro(function: Function, request: Request, channel: Channel) -> list[str]:
    dialect = request["dialect"]
    evaluator = MacroEvaluator(channel, dialect)
    bound = bind(function, evaluator, request, lambda sql: values.expression(sql, None, dialect))
    try:
        result = function(*bound.args, **bound.kwargs)
    except Exception:
        if evaluator.lacks_columns:
            return ["NULL"]
        raise
    results = list(result) if inspect.isgenerator(result) else values.in_order(result)
    return [values.code(each, dialect) for each in results if each is not None]


def signal(function: Function, request: Request, channel: Channel) -> list[tuple[str, str]]:
    """The intervals that are ready."""
    batch = [(to_datetime(start), to_datetime(end)) for start, end in request["batch"]]
    wants_context = "context" in inspect.signature(function).parameters
    extra = {"context": ExecutionContext(channel, request["dialect"])} if wants_context else {}
    bound = bind(function, list(batch), request, values.plain, **extra)
    ready = function(*bound.args, **bound.kwargs)
    if type(ready).__name__ in ("bool", "bool_"):
        ready = batch if ready else []
    if not isinstance(ready, Iterable) or isinstance(ready, str):
        raise VulcanError(f"it returned {ready!r}, not True, False or a list of (start, end)")
    return [(to_tstz(start), to_tstz(end)) for start, end in ready]


def bind(
    function: Function, first: Any, request: Request, untyped: Callable[[str], Any], **extra: Any
) -> inspect.BoundArguments:
    """Gives each argument, which is SQL, the type that its parameter asks for."""
    signature = inspect.signature(function)
    unnamed = [values.SQL(sql) for name, sql in request["arguments"] if name is None]
    spelled = {name.lower(): name for name in signature.parameters}
    named = {spelled.get(name, name): values.SQL(sql) for name, sql in request["arguments"] if name is not None}
    try:
        bound = signature.bind(first, *unnamed, **named, **extra)
    except TypeError as cause:
        raise VulcanError(f"{function.__name__}({', '.join(list(signature.parameters)[1:])}): {cause}") from None
    for name, given in bound.arguments.items():
        parameter = signature.parameters[name]

        def convert(sql: Any, parameter: inspect.Parameter = parameter) -> Any:
            wanted = annotation(function, parameter)
            if not isinstance(sql, values.SQL):
                return sql
            try:
                return untyped(sql) if wanted is None else values.coerce(sql, wanted, request["dialect"])
            except ValueError:
                of = getattr(wanted, "__name__", wanted)
                raise VulcanError(f"`{parameter.name}` of {function.__name__} takes {of}, not {sql}") from None

        if parameter.kind == parameter.VAR_POSITIONAL:
            bound.arguments[name] = tuple(map(convert, given))
        elif parameter.kind == parameter.VAR_KEYWORD:
            bound.arguments[name] = {key: convert(each) for key, each in given.items()}
        else:
            bound.arguments[name] = convert(given)
    return bound


def annotation(function: Function, parameter: inspect.Parameter) -> Any:
    """None also for one that exists only for a type checker."""
    wanted = parameter.annotation
    try:
        wanted = eval(wanted, vars(sys.modules[function.__module__])) if isinstance(wanted, str) else wanted
    except (NameError, AttributeError, TypeError):
        return None
    return None if wanted is parameter.empty else wanted
