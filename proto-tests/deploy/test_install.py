"""Installed outside the checkout, Penstock runs the README's example."""

import os
import re
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import ROOT, broker, run

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()

pytestmark = pytest.mark.timeout(1200)


def from_git(_: Path) -> list[str]:
    """A repository of the files as they are now, always in one place, as cargo keeps a copy for each."""
    repository = TARGET / "install/penstock.git"
    shutil.rmtree(repository, ignore_errors=True)
    run("git", "init", "--quiet", "--bare", repository)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test"]
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot")
    return ["--git", repository.as_uri(), "penstock"]


def from_archive(folder: Path) -> list[str]:
    run("cargo", "package", "--quiet", "--locked", "--allow-dirty", "--no-verify", "--target-dir", folder)
    with tarfile.open(next(folder.glob("package/penstock-*.crate"))) as archive:
        archive.extractall(folder / "unpacked")
    return ["--path", str(next(folder.glob("unpacked/*")))]


@pytest.mark.parametrize("source", [from_git, from_archive])
def test_the_readmes_example(source: Callable[[Path], list[str]], tmp_path: Path) -> None:
    # A debug build that reuses the dependencies which the checkout has compiled.
    quickly = ["--debug", "--target-dir", tmp_path / "target", "--config", f"build.build-dir='{TARGET}'"]
    quickly += ["--config", "build.incremental=false"]
    run("cargo", "install", "--quiet", "--locked", "--root", tmp_path, *quickly, *source(tmp_path), cwd=tmp_path)

    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    example = next(block for block in blocks if "kcat" in block)
    with broker(tmp_path / "bin/penstock", tmp_path) as addresses:
        printed = run("sh", "-ec", example.replace("localhost:9092", addresses["kafka"]), cwd=tmp_path)
    assert printed == "hello\n"
