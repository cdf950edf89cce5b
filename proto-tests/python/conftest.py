"""Gives each test a broker of its own. `proto-tests/run` builds the binary and names it in PENSTOCK_BIN."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def running(data: Path, *flags: str) -> Iterator[dict[str, str]]:
    """The addresses in the ready line of a broker with the topic `orders`, which has three partitions."""
    command = [os.environ["PENSTOCK_BIN"], "--kafka", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    command += ["--data-dir", str(data), "--topic", "orders:3", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            ready = process.stdout.readline()
            assert ready.startswith("penstock ready "), "the broker did not start"
            yield dict(field.split("=") for field in ready.split()[2:])
            process.terminate()
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()


@pytest.fixture
def broker(tmp_path: Path) -> Iterator[str]:
    """The Kafka address of a broker with default settings."""
    with running(tmp_path) as addresses:
        yield addresses["kafka"]
