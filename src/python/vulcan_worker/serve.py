"""The worker's life: one request after another, until vulcan closes the pipe."""

from __future__ import annotations

import json
import os
import select
import signal
from typing import Any

from . import api, calls, config_py, faults
from .channel import Channel, VulcanError
from .discover import discover
from .importer import Importer
from .io_audit import IoAudit


def main() -> None:
    channel = Channel()
    end_with_vulcan(channel)
    api.install()
    importer = Importer()
    io_audit = IoAudit(importer)
    while True:
        request = json.loads(channel.receive()[1])
        io_audit.has_seen = False
        try:
            value = perform(request, importer, channel)
        except BaseException as error:  # The user's code may call exit().
            channel.tell(failed=faults.report(error, importer.files))
        else:
            channel.tell(done={"value": value, "looked_outside": io_audit.has_seen})


def perform(request: dict[str, Any], importer: Importer, channel: Channel) -> Any:
    if request["do"] == "discover":
        return discover(importer, request["root"], request["files"], request["dialect"])
    if request["do"] == "config":
        return config_py.settings(request["text"])
    routine = request["routine"]
    wanted = routine["role"], routine["name"], routine["module"]
    for each in importer.load(routine["modules"], routine["module"]):
        if (each.role, each.name, each.module) == wanted:
            return getattr(calls, request["do"])(each.function, request, channel)
    raise VulcanError(f"the applied code no longer defines {routine['name']} when it is imported")


def end_with_vulcan(channel: Channel) -> None:
    """Ends the worker and all that it started, however vulcan ends. A thread could not, while C code holds the GIL."""
    if not hasattr(os, "fork") or os.fork():
        return
    try:
        for descriptor in (channel.outgoing.fileno(), 1, 2):
            os.close(descriptor)
        watch = select.poll()
        watch.register(channel.incoming, select.POLLHUP)
        watch.poll()
    finally:
        os.killpg(0, signal.SIGKILL)
