"""What a function's code is made of, read from the syntax trees of its modules.

A definition that no reached code names is left out, so that a new macro does not rebuild the users of its neighbours.
Names are matched across modules and scopes: in doubt, code counts.
"""

from __future__ import annotations

import ast
import copy
import hashlib
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from .api import PACKAGES
from .importer import Modules

Statements = list[tuple[str, ast.stmt]]
"""Top-level ones, each with its module."""

ROLES = {"model", "macro", "signal"}
# Code that uses one of these may reach any definition without naming it.
REFLECTION = {"globals", "locals", "vars", "dir", "getattr", "hasattr", "eval", "exec", "__dict__", "__getattribute__"}
REFLECTION |= {"getmembers", "getmodule", "attrgetter", "methodcaller", "import_module", "__import__", "modules"}
REFLECTION |= {"f_globals", "f_locals", "__globals__", "__builtins__", "builtins", "get_type_hints", "register_globals"}
# And with these, comments, layout and docstrings may decide what it gives.
OWN_TEXT = {"__doc__", "getdoc", "getsource", "getsourcelines", "getcomments"}
CLOCK = {"now", "utcnow", "today", "time", "time_ns", "random", "uuid1", "uuid4", "secrets"}
CLOCK |= {"yesterday", "yesterday_ds"}
CHANGEABLE = CLOCK | {"environ", "getenv", "exists", "isfile", "is_file", "stat"}
# What opens a file in native code is not seen by the I/O audit.
NATIVE_READERS = re.compile(r"(read|scan|open)_|(connect|dataset|duckdb|pyarrow|polars)$")
ANY_VARIABLE = {"*", "start_ts", "execution_ts"}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Code:
    def __init__(self, modules: Modules) -> None:
        trees = {name: ast.parse(module["text"]) for name, module in sorted(modules.items())}
        self.statements = [(name, part) for name, tree in trees.items() for each in tree.body for part in parts(each)]
        self.texts = [module["text"] for _, module in sorted(modules.items())]
        own = {part for name in modules for part in name.split(".")}
        aliases = [node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.alias)]
        self.module_names: set[str] = set()
        """What the imports call the project's modules."""
        for alias in (alias for alias in aliases if alias.name.rpartition(".")[2] in own):
            self.module_names.update((alias.asname or alias.name).split("."))

    def statement_at(self, module: str, line: int) -> ast.stmt:
        own = (statement for name, statement in self.statements if name == module)
        return next(statement for statement in own if line <= (statement.end_lineno or 0))

    def reached(self, roots: Iterable[ast.AST]) -> Statements:
        roots = [*roots, *(statement for _, statement in self.statements if defined_by(statement) is None)]
        kept = {id(root) for root in roots}
        named: set[str] = set()
        quoted: set[str] = set()
        reaches_all = False

        def is_reached(statement: ast.stmt) -> bool:
            # Text can name a value, as a template or DuckDB's `FROM frame` does.
            words = quoted if isinstance(statement, (ast.Assign, ast.AnnAssign)) else set()
            return reaches_all or any(name in named or name in words for name in defined_by(statement) or ())

        while roots:
            for root in map(bare, roots):
                named |= names_in(root)
                quoted |= words_in(root)
                reaches_all |= is_reflective(root) or self.hands_on_a_module(root)
            left = (statement for _, statement in self.statements if id(statement) not in kept)
            roots = [statement for statement in left if is_reached(statement)]
            kept.update(map(id, roots))
        return [(name, bare(statement)) for name, statement in self.statements if id(statement) in kept]

    def hands_on_a_module(self, root: ast.AST) -> bool:
        """Whether one of the project's modules is used other than by naming something in it."""
        nodes = list(ast.walk(root))
        before_a_dot = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
        values = (node for node in nodes if id(node) not in before_a_dot)
        names = (node.id if isinstance(node, ast.Name) else attribute(node) for node in values)
        return not self.module_names.isdisjoint(names)

    def digest(self, statements: Statements, own_module: str) -> str:
        """Its bytes are stored: changing them rebuilds every Python model. They must not depend on Python's version."""
        lines = [f"{'' if module == own_module else module} {spelled(statement)}" for module, statement in statements]
        if any(names_in(statement) & OWN_TEXT for _, statement in statements):
            lines += self.texts
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]

    def loads_alike(self) -> bool:
        """Whether importing it defines the same things each time."""
        decorators = [each for _, statement in self.statements for each in getattr(statement, "decorator_list", [])]
        return is_steady([*decorators, *(statement for _, statement in self.reached(decorators))])


def parts(statement: ast.stmt) -> list[ast.stmt]:
    """An import as one for each name, and a docstring as nothing."""
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        copies = [copy.copy(statement) for _ in statement.names]
        for each, alias in zip(copies, statement.names):
            each.names = [alias]
        return list(copies)
    return [] if is_text(statement) else [statement]


def is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def walk(root: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but not into docstrings."""
    nodes = [root]
    for node in nodes:
        nodes.extend(child for child in ast.iter_child_nodes(node) if not is_text(child))
        yield node


def is_ours(decorator: ast.expr) -> bool:
    return ast.unparse(getattr(decorator, "func", decorator)).rpartition(".")[2] in ROLES


def bare(node: Any) -> Any:
    """Without our decorators, whose properties have a fingerprint of their own."""
    if not isinstance(node, FUNCTIONS):
        return node
    node = copy.copy(node)
    node.decorator_list = [each for each in node.decorator_list if not is_ours(each)]
    return node


def defined_by(statement: ast.stmt) -> set[str] | None:
    """The names that it binds, if that is all that it does."""
    if isinstance(statement, FUNCTIONS):
        is_plain = all(map(is_ours, statement.decorator_list)) and not statement.name.startswith("__")
        is_plain = is_plain and not has_effects(statement.args)
        return {statement.name} if is_plain else None
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        alias = statement.names[0]
        return None if alias.name == "*" else {alias.asname or alias.name.partition(".")[0]}
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = {target.id for target in targets if isinstance(target, ast.Name)}
        if len(names) == len(targets) and "__all__" not in names and not has_effects(statement):
            return names
    return None


def has_effects(root: ast.AST) -> bool:
    return any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in ast.walk(root))


def attribute(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else None


def is_reflective(root: ast.AST) -> bool:
    """`evaluator.locals` holds variables, and is not Python's `locals`."""
    uses_builtin = any(isinstance(node, ast.Name) and node.id == "locals" for node in ast.walk(root))
    return uses_builtin or bool(names_in(root) & (REFLECTION - {"locals"}))


def words_in(root: ast.AST) -> set[str]:
    texts = (node.value for node in walk(root) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {word for text in texts for word in re.findall(r"\w+", text)}


def names_in(root: ast.AST) -> set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    names = {getattr(node, fields[type(node)]) for node in ast.walk(root) if type(node) in fields}
    # As in frame.query("n > @LIMIT").
    texts = (node.value for node in walk(root) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return names.union(*(re.findall(r"@(\w+)", text) for text in texts))


def is_steady(nodes: Iterable[ast.AST]) -> bool:
    return not any(name in CHANGEABLE or NATIVE_READERS.match(name) for node in nodes for name in names_in(node))


def reads_clock(nodes: Iterable[ast.AST]) -> bool:
    """Or chance. A variable that is only called `time` or `today` does not."""
    parts = [part for node in nodes for part in ast.walk(node)]
    called = {ast.unparse(part.func).rpartition(".")[2] for part in parts if isinstance(part, ast.Call)}
    imported = {part.name.partition(".")[0] for part in parts if isinstance(part, ast.alias)}
    imported |= {part.module or "" for part in parts if isinstance(part, ast.ImportFrom)}
    return bool(CLOCK & (called | imported | {attribute(part) or "" for part in parts}))


def spelled(node: Any) -> str:
    if isinstance(node, list):
        return "[" + ",".join(spelled(each) for each in node if not is_text(each)) + "]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return "f" + spelled(joined(node.values))
    if isinstance(node, ast.FormattedValue) and isinstance(node.format_spec, ast.Constant):
        return spelled(ast.FormattedValue(node.value, node.conversion, ast.JoinedStr([node.format_spec])))
    if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in PACKAGES:
        return "ours" + spelled(node.names)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = sorted((name, value) for name, value in ast.iter_fields(node) if name not in ("ctx", "type_comment"))
    given = (f"{name}={spelled(value)}" for name, value in fields if is_given(name, value))
    return f"{type(node).__name__}({','.join(given)})"


def is_given(field: str, value: Any) -> bool:
    """A field that a later Python adds is empty or zero in code that does not use it."""
    return bool(value) or (value in (0, False) and field in ("level", "is_async", "simple", "value"))


def joined(pieces: list[ast.expr]) -> list[ast.expr]:
    """Releases differ in where they cut the text of an f-string."""
    whole: list[ast.expr] = []
    for is_constant, run in itertools.groupby(pieces, lambda piece: isinstance(piece, ast.Constant)):
        if not is_constant:
            whole.extend(run)
        elif text := "".join(getattr(piece, "value", "") for piece in run):
            whole.append(ast.Constant(text))
    return whole


def mentions(statements: Statements, gives_sql: bool, entry_line: int | None) -> set[str]:
    """The variables and macros that the code may use. The function on `entry_line` is given the variables."""
    found: set[str] = set()
    for _, statement in statements:
        # What holds the variables may be handed on, and then be asked for any.
        holders = {node.kwarg.arg for node in ast.walk(statement) if isinstance(node, ast.arguments) and node.kwarg}
        holders = holders if statement.lineno == entry_line else set()
        keyed = {id(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)}
        for node in walk(statement):
            holder, key = lookup(node, holders)
            if holder:
                keyed.add(id(holder))
                name = str(key.value).lower() if isinstance(key, ast.Constant) else None
                found |= {name, f"blueprint:{name}"} if name else ANY_VARIABLE
            if isinstance(node, ast.Attribute):
                found |= {node.attr} & {"gateway", "columns_to_types"}
            if id(node) not in keyed and holds_variables(node, holders):
                found |= ANY_VARIABLE
            if gives_sql and isinstance(node, ast.Constant) and isinstance(node.value, str):
                for name, call in re.findall(r"@\{?(\w+)(\(?)", node.value.lower()):
                    found |= {name, f"python:{name}"} if call else {name}
                    found |= {"*"} if call and name in ("var", "blueprint_var") else set()
    return found


def holds_variables(node: ast.AST | None, holders: set[str]) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in ("var", "blueprint_var", "locals", "variables")
    return isinstance(node, ast.Name) and node.id in holders


def lookup(node: ast.AST, holders: set[str]) -> tuple[ast.AST | None, ast.AST | None]:
    """For `var(key)`, `locals[key]`, `kwargs.get(key)` and the like: what is asked, and the key."""
    key = node.slice if isinstance(node, ast.Subscript) else None
    holder = node.value if isinstance(node, ast.Subscript) else None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        key = next(iter([*node.args, *(each.value for each in node.keywords)]), None)
        holder = node.func.value if node.func.attr == "get" else node.func
    return (holder, key) if key is not None and holds_variables(holder, holders) else (None, None)


def tables(statements: Statements) -> Iterator[str]:
    """The arguments of `resolve_table` that are made of constants, and of variables, which become `@{name}`."""
    context = SimpleNamespace(var="@{{{}}}".format, blueprint_var="@{{{}}}".format)
    for module, statement in statements:
        nodes = list(ast.walk(statement))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            if not re.fullmatch(r".*\.resolve_table|(context|ctx)\.table", ast.unparse(call.func)):
                continue
            for argument in [*call.args, *(each.value for each in call.keywords)][:1]:
                inner = (each for each in ast.walk(argument) if isinstance(each, ast.Call))
                if names_in(argument) & (local - {"context"}) or not all(map(is_bare_variable, inner)):
                    continue
                try:
                    yield str(eval(ast.unparse(argument), vars(sys.modules[module]), {"context": context}))
                except (LookupError, NameError, AttributeError):
                    continue


def is_bare_variable(call: ast.Call) -> bool:
    return bool(re.fullmatch(r"context\.(blueprint_)?var\('\w+'\)", ast.unparse(call)))
