"""Faults on the sends of the Azure SDK, and on HTTP sends."""

from concurrent.futures import ThreadPoolExecutor
from http.client import RemoteDisconnected
from pathlib import Path

import pytest
from azure.eventhub import EventData
from azure.eventhub.exceptions import EventHubError

from hubs import HUB, Service, serving, until


def send(service: Service, request: str) -> None:
    if request == "HttpSend":
        assert service.http("POST", f"/{HUB}/messages", b"event")[0] == 201
    else:
        with service.producer() as producer:
            producer.send_batch([EventData("event")])


def stored(service: Service) -> float:
    return service.metric("kafka_topic_partition_current_offset")


@pytest.mark.parametrize("kind", ["AmqpSend", "HttpSend"])
def test_a_dropped_connection_stores_nothing_and_a_lost_answer_stores_the_event(tmp_path: Path, kind: str) -> None:
    with serving(tmp_path) as service:
        for count, effect in enumerate(["disconnect", "lose_answer"]):
            assert service.http("POST", "/api/v1/faults", {"effect": effect, "request": kind, "times": 1})[0] == 201
            with pytest.raises((EventHubError, RemoteDisconnected)):
                send(service, kind)
            assert stored(service) == count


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
