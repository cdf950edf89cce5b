"""Running programs and waiting for conditions."""

import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 60
T = TypeVar("T")


def run(*command: str | Path, stdin: str = "", cwd: Path = ROOT) -> str:
    """The standard output of a command that must succeed."""
    return subprocess.run(command, input=stdin, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE_SECONDS) as reply:
        body: bytes = reply.read()
    return body.decode()


def eventually(what: str, attempt: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


@contextmanager
def background(*command: str | Path, log: Path) -> Iterator[None]:
    """Runs a program in the folder of `log`, which takes its output."""
    with log.open("w") as output, subprocess.Popen(command, cwd=log.parent, stdout=output, stderr=output) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def broker(binary: str | Path, folder: Path, *flags: str) -> Iterator[dict[str, str]]:
    """Runs a broker on free ports, and gives the addresses of its ready line."""
    log = folder / "penstock.log"
    with background(binary, "--kafka", "127.0.0.1:0", "--http", "127.0.0.1:0", *flags, log=log):
        ready = eventually("the ready line", lambda: log.read_text().partition("penstock ready ")[2].partition("\n")[0])
        yield dict(field.split("=") for field in ready.split())
