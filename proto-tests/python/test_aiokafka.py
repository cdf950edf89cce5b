import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord

from orders import CODECS, GROUP, HEADERS, TOPIC, Order, by_key, orders


async def send(producer: AIOKafkaProducer, records: list[Order]) -> None:
    await asyncio.gather(*[await producer.send(TOPIC, value, key, headers=HEADERS) for key, value in records])


async def assert_receives(broker: str, expected: list[Order]) -> list[ConsumerRecord]:
    async with AIOKafkaConsumer(
        TOPIC, bootstrap_servers=broker, group_id=GROUP, auto_offset_reset="earliest", isolation_level="read_committed"
    ) as consumer:
        records = [await consumer.getone() for _ in expected]
        await consumer.commit()
    assert by_key((record.key, record.value) for record in records) == by_key(expected)
    return records


@pytest.mark.parametrize("codec", [None, *CODECS])
def test_a_group_resumes_where_it_committed(broker: str, codec: str | None) -> None:
    async def scenario() -> None:
        async with AIOKafkaProducer(
            bootstrap_servers=broker, compression_type=codec, enable_idempotence=True
        ) as producer:
            for sent in orders(), orders(start=100):
                await send(producer, sent)
                records = await assert_receives(broker, sent)
                assert list(records[0].headers) == HEADERS

    asyncio.run(scenario())


def test_only_a_committed_transaction_shows_its_records(broker: str) -> None:
    async def scenario() -> None:
        async with AIOKafkaProducer(bootstrap_servers=broker, transactional_id="checkout") as producer:
            for start, end in (0, producer.abort_transaction), (100, producer.commit_transaction):
                await producer.begin_transaction()
                await send(producer, orders(start))
                await end()
        await assert_receives(broker, orders(start=100))

    asyncio.run(scenario())
