"""Reports an exception with the user's frames."""

from __future__ import annotations

import linecache
import sys
import traceback
from typing import Any

from .api import PACKAGES
from .channel import VulcanError

PACKAGE_OF = {"yaml": "pyyaml", "sklearn": "scikit-learn", "dateutil": "python-dateutil", "bs4": "beautifulsoup4"}


def report(error: BaseException, files: set[str]) -> dict[str, Any]:
    told = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = told
    while link:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(("<vulcan>", "<frozen"))]
        link = link.__cause__ or link.__context__
    places = [(frame.filename, frame.lineno or 0) for frame in told.stack if frame.filename in files]
    message = str(error) if isinstance(error, VulcanError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    file, line = places[-1] if places else (None, 0)
    source = linecache.getline(file or "", line)
    if isinstance(error, SyntaxError) and not places:
        file, line, source, message = error.filename, error.lineno or 0, error.text or "", f"SyntaxError: {error.msg}"
    return {
        "message": message,
        "file": file,
        "line": line,
        "source": source,
        "traceback": "".join(told.format()).rstrip() if places and not isinstance(error, VulcanError) else None,
        "hint": hint(error),
    }


def hint(error: BaseException) -> str | None:
    top = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
    if top in PACKAGES:
        return "vulcan has the parts of this package that docs/python.md lists"
    if top and isinstance(error, ModuleNotFoundError):
        return f"if it is a package, install it with `{sys.executable} -m pip install {PACKAGE_OF.get(top, top)}`"
    return None
