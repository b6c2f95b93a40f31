"""Given to the interpreter with -c. It reads the worker's package from stdin, so that nothing need be installed."""

import sys

# Project files are imported from what a request carries, never from the working directory.
sys.path[:] = [entry for entry in sys.path if entry]
if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("vulcan needs Python 3.9 or later, and this is " + sys.version.split()[0])


def boot() -> None:
    import json
    import os
    import types

    # With no buffer, which could take in the first request too.
    length, modules = int(sys.argv.pop()), b""
    while len(modules) < length:
        modules += os.read(0, length - len(modules)) or sys.exit()
    package = sys.modules["vulcan_worker"] = types.ModuleType("vulcan_worker")
    package.__path__ = []
    for name, text in json.loads(modules):
        module = sys.modules["vulcan_worker." + name] = types.ModuleType("vulcan_worker." + name)
        module.__package__ = "vulcan_worker"
        setattr(package, name, module)
        exec(compile(text, "<vulcan>/" + name, "exec"), module.__dict__)
    sys.modules["vulcan_worker.serve"].main()


boot()
