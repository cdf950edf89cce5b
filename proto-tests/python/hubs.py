"""What the Event Hubs tests share: a broker with AMQP on, and the Azure SDK's clients for it."""

# Options go to the SDK as they are.
# ruff: noqa: ANN401

import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from azure.eventhub import EventData, EventHubConsumerClient, EventHubProducerClient, PartitionContext

from conftest import running

HUB = "orders"
PATIENCE = 60


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


@dataclass
class Heard:
    """What a consumer has received so far."""

    events: list[EventData] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    last_enqueued: dict[str, Any] | None = None

    def on_event(self, context: PartitionContext, event: EventData | None) -> None:
        if event is not None:
            context.update_checkpoint(event)
            self.last_enqueued = context.last_enqueued_event_properties
            self.partitions.append(context.partition_id)
            self.events.append(event)

    def each(self) -> list[tuple[str, EventData]]:
        return list(zip(self.partitions, self.events, strict=False))

    def bodies(self) -> list[str]:
        return [event.body_as_str() for event in self.events]


@dataclass
class Service:
    addresses: dict[str, str]

    def connection_string(self, name: str = "RootManageSharedAccessKey", key: str = "SAS_KEY_VALUE") -> str:
        endpoint = f"Endpoint=sb://{self.addresses['amqp']}"
        return f"{endpoint};SharedAccessKeyName={name};SharedAccessKey={key};UseDevelopmentEmulator=true;"

    def producer(self, hub: str = HUB, login: tuple[str, ...] = (), **options: Any) -> EventHubProducerClient:
        options = {"eventhub_name": hub, "retry_total": 0, **options}
        return EventHubProducerClient.from_connection_string(self.connection_string(*login), **options)

    def consumer(self, group: str = "$Default", login: tuple[str, ...] = (), **options: Any) -> EventHubConsumerClient:
        options = {"eventhub_name": HUB, "retry_total": 0, **options}
        return EventHubConsumerClient.from_connection_string(self.connection_string(*login), group, **options)

    def read(self, count: int, **options: Any) -> Heard:
        with listening(self.consumer(), **options) as heard:
            until(lambda: len(heard.events) >= count or heard.errors)
        assert not heard.errors
        return heard

    def http(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> tuple[int, str]:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        request = Request(f"http://{self.addresses['http']}{path}", data, headers, method=method)
        try:
            with build_opener(ProxyHandler({})).open(request) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name: str) -> float:
        lines = self.http("GET", "/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{"))


@contextmanager
def serving(data: Path, *flags: str) -> Iterator[Service]:
    with running(data, "--amqp", "127.0.0.1:0", *flags) as addresses:
        yield Service(addresses)


@contextmanager
def listening_together(service: Service, *each: dict[str, Any]) -> Iterator[list[Heard]]:
    """A consumer of partition 0 for each set of options. Closing one takes a second, so they close at once."""
    with ThreadPoolExecutor(len(each)) as pool, ExitStack() as all_of_them:
        heard = []
        for options in each:
            one = ExitStack()
            heard.append(one.enter_context(listening(service.consumer(), partition_id="0", **options)))
            all_of_them.callback(pool.submit, one.close)
        yield heard


@contextmanager
def listening(consumer: EventHubConsumerClient, **options: Any) -> Iterator[Heard]:
    """Receives on a thread, from the start unless the options say otherwise."""
    heard = Heard()
    options = {"starting_position": "-1", "on_error": lambda _, error: heard.errors.append(error), **options}
    thread = threading.Thread(target=consumer.receive, args=[heard.on_event], kwargs=options, daemon=True)
    thread.start()
    try:
        yield heard
    finally:
        consumer.close()
        thread.join(PATIENCE)
