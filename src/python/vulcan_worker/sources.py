"""Finds the modules of the project that one of its files imports, and the packages that those need."""

from __future__ import annotations

import ast
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator

from .api import PACKAGES
from .importer import Modules


def module_name(path: str) -> str:
    parts = [part.replace(".", "_") for part in path[: -len(".py")].split("/")]
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)


def gather(root: str, entry: str, file: str) -> tuple[Modules, set[str]]:
    """`root` is empty or ends in a slash. The second result has the top-level names of all other imports."""
    modules: Modules = {}
    outside: set[str] = set()
    folders = [root, *own_folders()]
    pending = [(entry, file), *locate(root, entry)]
    while pending:
        name, path = pending.pop(0)
        if name in modules:
            continue
        with open(path, "rb") as source:
            modules[name] = {"file": path, "text": importlib.util.decode_source(source.read())}
        package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
        for wanted in imported(ast.parse(modules[name]["text"], path), package):
            top = wanted.partition(".")[0]
            if top in PACKAGES or not top:
                continue
            found = [] if top in sys.modules else next(filter(None, (locate(each, wanted) for each in folders)), [])
            if not found and top not in sys.modules and not importlib.util.find_spec(top):
                found = locate(os.path.dirname(path) + "/", wanted) if os.path.dirname(path) else []
            pending.extend(found)
            outside.update([] if found else [top])
    return modules, outside - {name.partition(".")[0] for name in modules}


def own_folders() -> Iterator[str]:
    """Those on the search path that lie in the project, and hold its code and no installed packages."""
    for entry in filter(os.path.isdir, sys.path):
        path = os.path.relpath(entry).replace(os.sep, "/") + "/"
        is_pythons = os.path.abspath(entry).startswith((sys.prefix + os.sep, sys.base_prefix + os.sep))
        if not path.startswith(".") and not is_pythons and not any(n.endswith(".dist-info") for n in os.listdir(entry)):
            yield path


def locate(folder: str, name: str) -> list[tuple[str, str]]:
    """The module and the packages above it, as far as they are files."""
    parts = name.split(".")
    found: list[tuple[str, str]] = []
    for depth in range(1, len(parts) + 1):
        stem = folder + "/".join(parts[:depth])
        paths = [path for path in (stem + "/__init__.py", stem + ".py") if os.path.isfile(path)]
        found.extend((".".join(parts[:depth]), path) for path in paths[:1])
    return found


def imported(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, [above, node.module]))
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (str(first.value) for first in node.args[:1] if isinstance(first, ast.Constant))


def requirements(imports: set[str]) -> tuple[dict[str, str], list[str]]:
    """The versions of the packages that provide `imports`, and the paths that change when a package does."""
    versions: dict[str, str] = {}
    witnesses = [entry for entry in sys.path if os.path.isdir(entry) and not os.path.samefile(entry, ".")]
    imports = imports - set(getattr(sys, "stdlib_module_names", ()))
    for package in importlib.metadata.distributions() if imports else ():
        name = package.metadata["Name"] or ""
        lines = (package.read_text("top_level.txt") or package.read_text("RECORD") or name).splitlines()
        if imports & {line.split(",")[0].split("/")[0].removesuffix(".py") for line in lines}:
            versions.setdefault(name.lower(), package.version)
            witnesses.append(os.path.join(getattr(package, "_path", ""), "METADATA"))
    return versions, witnesses
