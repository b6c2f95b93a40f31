"""The pipes to vulcan. A frame is a tag, a length of eight bytes, and JSON or one Arrow IPC stream."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any, BinaryIO

GREETING = b"\nvulcan worker\n"
JSON, ARROW = b"J", b"A"


class VulcanError(Exception):
    """What vulcan refuses or cannot do."""


class Channel:
    def __init__(self) -> None:
        """Moves the pipes out of the reach of `print` and `input`, also in C and in child processes."""
        sys.stdout.flush()
        self.incoming: BinaryIO = os.fdopen(os.dup(0), "rb")
        self.outgoing: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._turn = threading.RLock()
        self.outgoing.write(GREETING)
        self.outgoing.flush()

    def send(self, tag: bytes, payload: bytes | memoryview) -> None:
        with self._turn:
            self.outgoing.write(tag + len(payload).to_bytes(8, "little"))
            self.outgoing.write(payload)
            self.outgoing.flush()

    def tell(self, **message: Any) -> None:
        self.send(JSON, json.dumps(message, ensure_ascii=False).encode(errors="replace"))

    def receive(self) -> tuple[bytes, bytes]:
        head = self.incoming.read(9)
        if len(head) < 9:
            os._exit(0)
        return head[:1], self.incoming.read(int.from_bytes(head[1:], "little"))

    def ask(self, about: str, subject: str = "", rows: list[bytes] | None = None) -> Any:
        """The rows that come with the answer are added to `rows`."""
        with self._turn:
            self.tell(ask={about: subject})
            tag, payload = self.receive()
            while tag == ARROW and rows is not None:
                rows.append(payload)
                tag, payload = self.receive()
        reply = json.loads(payload)
        if "error" in reply:
            raise VulcanError(reply["error"])
        return reply["value"]
