"""Imports a project's modules from the texts in a request, whatever the files now say."""

from __future__ import annotations

import functools
import importlib
import importlib.abc
import linecache
import os
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from . import api
from .channel import VulcanError

Modules = dict[str, dict[str, str]]
"""By name, each with its `file` and its `text`."""


@functools.lru_cache(maxsize=256)
def compiled(text: str, file: str) -> CodeType:
    return compile(text, file, "exec", dont_inherit=True)


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.modules: Modules = {}
        self.files: set[str] = set()
        self.home = os.getcwd()
        self.search_path = list(sys.path)
        sys.meta_path.insert(0, self)

    def load(self, modules: Modules, entry: str) -> list[api.Registered]:
        """Imports afresh, so that no call sees what an earlier one left behind."""
        self.forget()
        self.modules, self.files = modules, {module["file"] for module in modules.values()}
        for module in modules.values():
            linecache.cache[module["file"]] = (0, None, module["text"].splitlines(True), module["file"])
        importlib.import_module(entry)
        return list(api.registry)

    def forget(self) -> None:
        for name in [name for name in sys.modules if self.has(name)]:
            del sys.modules[name]
        self.modules, sys.path[:] = {}, self.search_path
        api.registry.clear()
        os.chdir(self.home)

    def has(self, name: str) -> bool:
        return name in self.modules or self.is_package(name)

    def is_package(self, name: str) -> bool:
        is_init = self.modules.get(name, {}).get("file", "").endswith("__init__.py")
        return is_init or any(other.startswith(name + ".") for other in self.modules)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self.has(fullname):
            return ModuleSpec(fullname, self, is_package=self.is_package(fullname))
        if path is not None or not self.modules:
            return None
        found = importlib.machinery.PathFinder.find_spec(fullname, [*sys.path, self.home])
        origin = os.path.abspath(found.origin) if found and found.origin else ""
        if origin.startswith(self.home + os.sep) and not any(map(origin.startswith, self.installed())):
            file = os.path.relpath(origin, self.home)
            raise VulcanError(
                f"{file} would not be stored with the plan; name it in an import statement, from the project's root"
            )
        return None

    def installed(self) -> list[str]:
        return [entry for entry in map(os.path.abspath, self.search_path) if entry != self.home]

    def exec_module(self, module: ModuleType) -> None:
        source = self.modules.get(module.__name__)
        if source:
            module.__file__ = os.path.normpath(os.path.join(self.home, source["file"]))
            exec(compiled(source["text"], source["file"]), vars(module))
