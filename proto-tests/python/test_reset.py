"""The pure Python clients carry on through a reset."""

import asyncio
import json
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from kafka import KafkaConsumer, KafkaProducer

from conftest import running
from orders import GROUP, TOPIC

# The old position is first inside the new log, and then past its end.
ROUNDS = [[f"{turn}-{number}".encode() for number in range(count)] for turn, count in enumerate([3, 9, 2])]
SETTINGS = {"group_id": GROUP, "auto_offset_reset": "earliest", "heartbeat_interval_ms": 100}


def reset(addresses: dict[str, str]) -> None:
    with build_opener(ProxyHandler({})).open(f"http://{addresses['http']}/api/v1/reset", b"") as answer:
        assert json.load(answer) == {"namespace": "default"}


def test_kafka_python(tmp_path: Path) -> None:
    with (
        running(tmp_path) as addresses,
        closing(KafkaProducer(bootstrap_servers=addresses["kafka"], enable_idempotence=True)) as producer,
        closing(KafkaConsumer(TOPIC, bootstrap_servers=addresses["kafka"], **SETTINGS)) as consumer,
    ):
        for sent in ROUNDS:
            reset(addresses)
            assert [producer.send(TOPIC, value, partition=0).get().offset for value in sent] == list(range(len(sent)))
            missing = set(sent)
            while missing:
                missing.discard(next(consumer).value)


def test_aiokafka(tmp_path: Path) -> None:
    async def scenario(addresses: dict[str, str]) -> None:
        async with (
            AIOKafkaProducer(bootstrap_servers=addresses["kafka"], enable_idempotence=True) as producer,
            AIOKafkaConsumer(TOPIC, bootstrap_servers=addresses["kafka"], **SETTINGS) as consumer,
        ):
            for sent in ROUNDS:
                reset(addresses)
                offsets = [(await producer.send_and_wait(TOPIC, value, partition=0)).offset for value in sent]
                assert offsets == list(range(len(sent)))
                missing = set(sent)
                while missing:
                    missing.discard((await consumer.getone()).value)

    with running(tmp_path) as addresses:
        asyncio.run(scenario(addresses))
