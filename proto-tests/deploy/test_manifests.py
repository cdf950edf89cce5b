"""The Compose file and the Kubernetes manifest, as far as they can be checked without a registry or a cluster."""

import shutil
from pathlib import Path

import yaml
from harness import ROOT, run
from kubernetes_validate import validate


def test_compose_accepts_the_file_which_publishes_on_loopback_and_mounts_what_exists() -> None:
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    run(*compose, "--file", "deploy/compose.yaml", "--profile", "load", "config", "--quiet")

    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    mounted = [Path(mount.split(":")[0]) for service in services for mount in service["volumes"] if mount[0] == "."]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert {(ROOT / "deploy" / path).exists() for path in mounted} == {True}


def test_the_kubernetes_manifest_fits_the_schema() -> None:
    resources = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    assert [validate(resource, "1.33", strict=True) and resource["kind"] for resource in resources] == [
        "Deployment",
        "Service",
    ]
