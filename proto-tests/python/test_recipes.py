"""Runs the Python and shell recipes of docs/testing.md as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import running

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text()
PYTHON_START, *PYTHON = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
SHELL = re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
RECIPES = re.findall(r"^### (.*)", PAGE, re.MULTILINE)


def run(command: list[str], scratch: Path) -> None:
    with running(scratch / "data") as addresses:
        variables = {"KAFKA": addresses["kafka"], "API": f"http://{addresses['http']}/api/v1", "no_proxy": "127.0.0.1"}
        subprocess.run(command, cwd=scratch, env=os.environ | variables, check=True)


@pytest.mark.parametrize("recipe", PYTHON, ids=RECIPES)
def test_python(recipe: str, tmp_path: Path) -> None:
    run([sys.executable, "-c", PYTHON_START + recipe], tmp_path)


@pytest.mark.parametrize("recipe", SHELL, ids=RECIPES)
def test_shell(recipe: str, tmp_path: Path) -> None:
    run(["bash", "-euo", "pipefail", "-c", recipe], tmp_path)
