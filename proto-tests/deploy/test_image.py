"""The image by itself, and under the Testcontainers Kafka modules."""

import gzip
import json
import socket
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path

import pytest
from azure.eventhub import EventHubProducerClient
from conftest import Docker
from harness import eventually, get, run
from testcontainers.community.kafka import KafkaContainer

HOST = ("kcat",)


def sibling(docker: Docker, kcat_image: str) -> Sequence[str]:
    return ("docker", "run", "--rm", "--interactive", "--network", docker.network, kcat_image)


def wait_for_line(container: str, line: str = "penstock ready") -> None:
    eventually(line, lambda: line in run("docker", "logs", container))


def inspect(container: str, path: str) -> str:
    return run("docker", "inspect", "--format", f"{{{{{path}}}}}", container).strip()


def mapped(container: str, port: int) -> str:
    return run("docker", "port", container, str(port)).split()[0]


def told(kcat: Sequence[str], bootstrap: str) -> str:
    """The broker's address, as Metadata gives it."""
    (broker,) = json.loads(run(*kcat, "-b", bootstrap, "-L", "-J", "-m", "60"))["brokers"]
    return broker["name"]


def read_in_a_group(kcat: Sequence[str], bootstrap: str, topic: str) -> str:
    return run(*kcat, "-b", bootstrap, "-G", "billing", "-X", "auto.offset.reset=earliest", "-e", "-q", topic)


def round_trip(kcat: Sequence[str], bootstrap: str) -> str:
    """Returns the topic, which is new."""
    topic = uuid.uuid4().hex
    run(*kcat, "-b", bootstrap, "-P", "-t", topic, stdin="one\ntwo\n")
    assert read_in_a_group(kcat, bootstrap, topic) == "one\ntwo\n"
    return topic


def compressed_size(*command: str) -> int:
    return len(gzip.compress(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout, compresslevel=6))


def test_the_image_adds_under_3_mb_to_the_binary_and_a_release_is_under_15_mb(image: str) -> None:
    latest = f"{image}:latest"
    whole = compressed_size("docker", "save", latest)
    binary = compressed_size("docker", "run", "--rm", "--entrypoint=cat", latest, "/usr/local/bin/penstock")
    assert whole - binary < 3_000_000

    profile = inspect(latest, 'index .Config.Labels "penstock.profile"')
    assert profile
    if profile == "release":
        assert whole < 15_000_000


def test_it_runs_unprivileged_turns_healthy_and_stops_cleanly(docker: Docker) -> None:
    container = docker.start("--read-only", "--cap-drop", "ALL", command=("--tier", "standard"))
    eventually("a passed health check", lambda: inspect(container, ".State.Health.Status") == "healthy")
    # Newer engines ignore the interval during a start period.
    assert "StartPeriod" not in inspect(container, "json .Config.Healthcheck")
    assert run("docker", "exec", container, "stat", "-c", "%u", "/proc/1") == "65532\n"
    run("docker", "stop", "--time", "60", container)
    assert inspect(container, ".State.ExitCode") == "0"


def test_the_host_and_a_sibling_are_served_at_once_without_a_setting(docker: Docker, kcat_image: str) -> None:
    # Stands for 9092, which may be taken on this machine.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    container = docker.start("--publish", f"127.0.0.1:{port}:{port}", "--env", f"PENSTOCK_KAFKA=0.0.0.0:{port}")
    wait_for_line(container)
    # Not the container's address, to which Docker Desktop's host has no route.
    assert told(HOST, f"127.0.0.1:{port}") == f"localhost:{port}"
    round_trip(HOST, f"127.0.0.1:{port}")
    round_trip(sibling(docker, kcat_image), f"broker:{port}")


def test_a_random_port_is_advertised_at_run_time_to_the_host_alone(docker: Docker, kcat_image: str) -> None:
    container = docker.start("--publish", "127.0.0.1::9092")
    run("docker", "exec", container, "advertise", mapped(container, 9092))
    assert told(HOST, mapped(container, 9092)) == mapped(container, 9092)
    round_trip(HOST, mapped(container, 9092))
    round_trip(sibling(docker, kcat_image), "broker:9092")


@pytest.mark.parametrize(
    "credentials", ["PENSTOCK_USER=ada:a:b;bob:c", "PENSTOCK_KEY=app:a:send;root:b=:listen,manage"]
)
def test_advertise_logs_in_with_the_containers_credentials(docker: Docker, credentials: str) -> None:
    container = docker.start("--publish", "127.0.0.1::9092", "--env", credentials)
    run("docker", "exec", container, "advertise", mapped(container, 9092))
    assert told(HOST, mapped(container, 9092)) == mapped(container, 9092)


def test_it_stands_in_for_the_event_hubs_emulator(docker: Docker, tmp_path: Path) -> None:
    def partitions(container: str) -> list[str]:
        logs = ["docker", "logs", container]
        eventually(
            "the emulator's line", lambda: b"Successfully Up!" in subprocess.run(logs, capture_output=True).stderr
        )
        login = "SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=SAS_KEY_VALUE"
        text = f"Endpoint=sb://{mapped(container, 5672)};{login};UseDevelopmentEmulator=true;"
        with EventHubProducerClient.from_connection_string(text, eventhub_name="eh1") as producer:
            return producer.get_partition_ids()

    options = ("--env=ACCEPT_EULA=Y", "--publish=127.0.0.1::5672")
    assert partitions(docker.start(*options)) == ["0", "1"]
    config = tmp_path / "Config.json"
    config.write_text('{"UserConfig": {"NamespaceConfig": [{"Entities": [{"Name": "eh1", "PartitionCount": 1}]}]}}')
    copy = (config, "/Eventhubs_Emulator/ConfigFiles/Config.json")
    assert partitions(docker.start(*options, copy=copy)) == ["0"]


def test_a_volume_keeps_records_and_commits_for_the_next_container(docker: Docker, kcat_image: str) -> None:
    kcat, volume = sibling(docker, kcat_image), f"{docker.create('volume')}:/data"
    first = docker.start("--volume", volume)
    wait_for_line(first)
    topic = round_trip(kcat, "broker:9092")
    run(*kcat, "-b", "broker:9092", "-P", "-t", topic, stdin="three\n")
    run("docker", "stop", "--time", "60", first)

    wait_for_line(docker.start("--volume", volume))
    assert read_in_a_group(kcat, "broker:9092", topic) == "three\n"


@pytest.mark.parametrize("kraft", [True, False], ids=["kraft", "zookeeper"])
def test_pythons_module(docker: Docker, kraft: bool) -> None:
    module = KafkaContainer(f"{docker.image}:8.0.0").with_kraft() if kraft else KafkaContainer(docker.image)
    with module.with_kwargs(network=docker.network).with_exposed_ports(5300) as kafka:
        topic = round_trip(HOST, kafka.get_bootstrap_server())
        metrics = get(f"http://{kafka.get_container_host_ip()}:{kafka.get_exposed_port(5300)}/metrics")
    assert f'kafka_consumergroup_lag_sum{{namespace="default",consumergroup="billing",topic="{topic}"}} 0' in metrics


# What the modules that cannot be run here do, by their sources: their listeners, and the script that they copy in.
OTHER_MODULES = {
    "java": ("PLAINTEXT://0.0.0.0:9092,TC-0://broker:19092", "/tmp/start.sh", "/etc/kafka/docker/run"),
    "dotnet": ("PLAINTEXT://:9092,TC-0://broker:19092", "/start.sh", "exec /etc/kafka/docker/run"),
    "node": ("PLAINTEXT://0.0.0.0:9092,TC-0://0.0.0.0:19092", "/tmp/start.sh", "/etc/confluent/docker/run"),
    "go": (
        "PLAINTEXT://0.0.0.0:9092,TC-0://0.0.0.0:19092",
        "/usr/sbin/start.sh",
        "cd /etc/confluent/docker; source bash-config; sed -i /ZOOKEEPER/d configure; : >ensure; "
        "echo 'kafka-storage format -t \"$(kafka-storage random-uuid)\"' >>configure; cd -; "
        "/etc/confluent/docker/configure; /etc/confluent/docker/launch",
    ),
}


@pytest.mark.parametrize("module", OTHER_MODULES)
def test_the_steps_of_another_module(docker: Docker, kcat_image: str, module: str, tmp_path: Path) -> None:
    listeners, path, launch = OTHER_MODULES[module]
    container = docker.start(
        "--publish=127.0.0.1::9092",
        f"--env=KAFKA_LISTENERS={listeners},CONTROLLER://:9094",
        "--env=KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,TC-0:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "--env=KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER",
        command=("sh", "-c", f"while [ ! -f /tmp/copied ]; do sleep 0.1; done; {path}"),
    )
    script = tmp_path / "start.sh"
    advertised = f"PLAINTEXT://{mapped(container, 9092)},TC-0://broker:19092,"
    script.write_text(f"#!/bin/bash\nset -e\nexport KAFKA_ADVERTISED_LISTENERS={advertised}\n{launch}\n")
    script.chmod(0o755)
    run("docker", "cp", script, f"{container}:{path}")
    run("docker", "exec", container, "touch", "/tmp/copied")

    wait_for_line(container, "Transitioning from RECOVERY to RUNNING")
    round_trip(HOST, mapped(container, 9092))
    assert told(sibling(docker, kcat_image), "broker:19092") == "broker:19092"
