"""Faults on the sends of the Azure SDK, and on HTTP sends."""

from concurrent.futures import ThreadPoolExecutor
from http.client import RemoteDisconnected
from pathlib import Path

import pytest
from azure.eventhub import EventData

from hubs import HUB, Service, serving, until


def send(service: Service, request: str) -> None:
    if request == "HttpSend":
        assert service.http("POST", f"/{HUB}/messages", b"event")[0] == 201
    else:
        with service.producer() as producer:
            producer.send_batch([EventData("event")])


def stored(service: Service) -> float:
    return service.metric("kafka_topic_partition_current_offset")


@pytest.mark.parametrize(("effect", "copies"), [("disconnect", 0), ("lose_answer", 1)])
def test_an_http_send_is_left_without_an_answer(tmp_path: Path, effect: str, copies: int) -> None:
    with serving(tmp_path) as service:
        service.http("POST", "/api/v1/faults", {"effect": effect, "request": "HttpSend"})
        with pytest.raises(RemoteDisconnected):
            send(service, "HttpSend")
        assert stored(service) == copies


@pytest.mark.parametrize(("effect", "copies"), [("disconnect", 1), ("lose_answer", 2)])
def test_the_sdk_sends_again_on_a_new_connection(tmp_path: Path, effect: str, copies: int) -> None:
    with serving(tmp_path) as service:
        service.http("POST", "/api/v1/faults", {"effect": effect, "request": "AmqpSend", "times": 1})
        send(service, "AmqpSend")
        assert '"hits":1' in service.http("GET", "/api/v1/faults")[1]
        assert stored(service) == copies


@pytest.mark.parametrize("kind", ["AmqpSend", "HttpSend"])
def test_a_delayed_send_is_answered_when_its_time_is_up(tmp_path: Path, kind: str) -> None:
    with serving(tmp_path) as service, ThreadPoolExecutor() as pool:
        service.http("POST", "/api/v1/faults", {"effect": "delay", "ms": 3_600_000, "request": kind})
        sending = pool.submit(send, service, kind)
        until(lambda: stored(service) == 1)
        with pytest.raises(TimeoutError):
            sending.result(timeout=0.05)
        service.http("POST", "/api/v1/clock/advance", {"ms": 3_600_000})
        sending.result()
