"""Reports an exception with the user's frames, and notes when the user's code looks outside itself."""

from __future__ import annotations

import linecache
import sys
import traceback
from types import FrameType
from typing import Any

from .api import PACKAGES
from .channel import VulcanError
from .importer import Importer

PACKAGE_OF = {"yaml": "pyyaml", "sklearn": "scikit-learn", "dateutil": "python-dateutil", "bs4": "beautifulsoup4"}
OUTSIDE = {"open", "os.listdir", "os.scandir", "os.system", "socket.connect", "subprocess.Popen", "sqlite3.connect"}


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


class Lookout:
    """An answer may be kept only if the code that gave it read no file and called no service."""

    def __init__(self, importer: Importer) -> None:
        self.has_seen = False
        self._importer = importer
        sys.addaudithook(self._hear)

    def _hear(self, event: str, _: tuple[Any, ...]) -> None:
        if event not in OUTSIDE or self.has_seen:
            return
        frame: FrameType | None = sys._getframe()
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            if frame.f_code.co_filename in self._importer.files:
                self.has_seen = True
                return
            frame = frame.f_back
