"""Notes when the user's code looks outside itself."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from .importer import Importer

OUTSIDE = {"open", "os.listdir", "os.scandir", "os.system", "socket.connect", "subprocess.Popen", "sqlite3.connect"}


class IoAudit:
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
