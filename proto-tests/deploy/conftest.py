"""Gives tests the image, and containers on a network of their own that are removed afterwards."""

import os
import re
import tarfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import run

# Testcontainers' reaper is an image that would have to be pulled.
os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"


class Docker:
    """One test's containers and volumes."""

    def __init__(self, image: str, cleanup: ExitStack) -> None:
        self.image = image
        self.cleanup = cleanup
        self.network = self.create("network")

    def create(self, kind: str) -> str:
        name = f"penstock-test-{uuid.uuid4().hex}"
        run("docker", kind, "create", name)
        self.cleanup.callback(run, "docker", kind, "rm", name)
        return name

    def start(self, *options: str, command: tuple[str, ...] = (), copy: tuple[Path, str] | None = None) -> str:
        """Starts the image as the host `broker`."""
        place = ["--network", self.network, "--network-alias", "broker"]
        container = run("docker", "create", *place, *options, self.image, *command).strip()
        self.cleanup.callback(run, "docker", "rm", "--force", "--volumes", container)
        self.cleanup.callback(lambda: print(run("docker", "logs", container)))
        if copy:
            run("docker", "cp", copy[0], f"{container}:{copy[1]}")
        run("docker", "start", container)
        return container


@pytest.fixture(scope="session")
def image() -> str:
    if name := os.environ.get("PENSTOCK_IMAGE"):
        return name
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    give_up("there is no image to test; proto-tests/deploy/run builds one if Docker's engine answers")


@pytest.fixture
def docker(image: str) -> Iterator[Docker]:
    with ExitStack() as cleanup:
        yield Docker(image, cleanup)


@pytest.fixture(scope="session")
def kcat_image(image: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """This machine's kcat with its libraries, for a client in a container."""
    program = run("which", "kcat").strip()
    archive = tmp_path_factory.mktemp("kcat") / "image.tar"
    with tarfile.open(archive, "w", dereference=True) as files:
        for path in {program, *re.findall(r"\s(/\S+)", run("ldd", program))}:
            files.add(path)
    imported = run("docker", "import", "--change", f'ENTRYPOINT ["{program}"]', archive).strip()
    yield imported
    run("docker", "image", "rm", imported)
