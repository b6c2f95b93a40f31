"""The first argument of a model, a signal or a macro. Each asks vulcan for what is used, when it is used."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from . import frames, values
from .channel import Channel, VulcanError

COLUMNS_NOT_YET_KNOWN = "__schema_unavailable_at_load__"


class Variables(Mapping[str, Any]):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __getitem__(self, name: str) -> Any:
        sql = self._channel.ask("variable", name.lower())
        if sql is None:
            raise KeyError(name)
        return values.plain(sql)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._channel.ask("variables") if ":" not in name)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Context:
    def __init__(self, channel: Channel, dialect: str) -> None:
        self._channel = channel
        self.dialect = self.default_dialect = dialect
        self.locals = self.variables = Variables(channel)

    def var(self, var_name: str, default: Any = None) -> Any:
        return self.locals.get(var_name, default)

    def blueprint_var(self, var_name: str, default: Any = None) -> Any:
        return self.locals.get("blueprint:" + var_name, default)

    @property
    def gateway(self) -> Any:
        return self.var("gateway")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"`{name}` is not supported; docs/python.md lists what is. Writing takes a post_statement")


class ExecutionContext(Context):
    def resolve_table(self, model_name: str) -> str:
        return str(self._channel.ask("table", values.code(model_name, self.dialect)))

    table = resolve_table

    def fetchdf(self, query: Any, quote_identifiers: bool = False) -> Any:
        return frames.to_pandas(self._fetch(query, quote_identifiers))

    def fetchall(self, query: Any, quote_identifiers: bool = False) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self._fetch(query, quote_identifiers).columns)))

    def fetchone(self, query: Any, quote_identifiers: bool = False) -> tuple[Any, ...] | None:
        return next(iter(self.fetchall(query, quote_identifiers)), None)

    @property
    def engine_adapter(self) -> ExecutionContext:
        """It has `dialect` and the three ways to fetch."""
        return self

    def _fetch(self, query: Any, quote_identifiers: bool) -> Any:
        streams: list[bytes] = []
        self._channel.ask("query", values.code(query, self.dialect, identify=quote_identifiers), streams)
        return frames.read(streams)


class MacroEvaluator(Context):
    lacks_columns = False

    def columns_to_types(self, model_name: Any) -> dict[str, Any]:
        """The first rendering only finds a query's parents, and gets one made-up column."""
        columns = self._channel.ask("columns", values.text_of(values.code(model_name, self.dialect)))
        if columns is None:
            self.lacks_columns, columns = True, [(COLUMNS_NOT_YET_KNOWN, "INT")]
        wanted = values.sqlglot() and values.sqlglot().exp.DataType
        return {name: values.expression(of, wanted, self.dialect) for name, of in columns}

    def resolve_table(self, table: Any) -> str:
        return values.code(table, self.dialect)

    def parse_one(self, sql: str, into: Any = None) -> Any:
        return values.expression(sql, into, self.dialect)

    @property
    def runtime_stage(self) -> Any:
        return self.var("runtime_stage", "loading")

    @property
    def this_model(self) -> str:
        return str(self._required("this_model", "a model"))

    this_model_fqn = this_model

    @property
    def this_env(self) -> Any:
        return values.plain(self._required("this_env", "statements and hooks, since environments share rows"))

    @property
    def schemas(self) -> Any:
        return values.plain(self._required("schemas", "before_all and after_all"))

    @property
    def views(self) -> Any:
        return values.plain(self._required("views", "before_all and after_all"))

    @property
    def engine_adapter(self) -> Any:
        raise VulcanError("a macro cannot run queries; do that in a Python model")

    def _required(self, name: str, where: str) -> Any:
        sql = self._channel.ask("variable", name)
        if sql is None:
            raise VulcanError(f"`{name}` is known only in {where}")
        return sql
