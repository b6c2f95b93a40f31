"""What the benchmarks share: a scratch project, timed commands, and a table of figures against targets."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    seconds: float
    peak_mib: float


@dataclass
class Project:
    binary: Path
    root: Path

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def edit(self, model: str, old: str, new: str) -> None:
        path = self.root / "models" / f"{model}.sql"
        path.write_text(path.read_text().replace(old, new))

    def run(self, *arguments: str) -> Cost:
        """The whole process, which must succeed."""
        with tempfile.TemporaryFile() as log:
            began = time.perf_counter()
            child = subprocess.Popen([self.binary, *arguments], cwd=self.root, stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            if status != 0:
                log.seek(0)
                raise SystemExit(f"{self.binary.name} {' '.join(arguments)} failed:\n{log.read().decode()}")
        return Cost(seconds, usage.ru_maxrss / 1024)

    def median_seconds(self, times: int, *arguments: str) -> float:
        return statistics.median(self.run(*arguments).seconds for _ in range(times))

    def output(self, *arguments: str) -> str:
        return subprocess.check_output([self.binary, *arguments], cwd=self.root, text=True)

    def rows(self, sql: str) -> list[str]:
        return self.output("fetchdf", sql, "--format", "csv").splitlines()[1:]


@contextmanager
def scratch(binary: Path) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        yield Project(binary.absolute(), Path(folder))


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--vulcan", type=Path, default=Path("target/release/vulcan"), help="a release build")
    return arguments


class Scorecard:
    def __init__(self) -> None:
        self.missed = False

    def add(self, name: str, figure: str, target: str, is_met: bool) -> None:
        self.missed |= not is_met
        print(f"{name:<52} {figure:<48} {target:<18} {'ok' if is_met else 'MISSED'}", flush=True)
