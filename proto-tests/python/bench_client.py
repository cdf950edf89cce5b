"""The client of the benchmark's `confluent-kafka` workload; `src/bin/bench/kafka/clients.rs` describes it."""

import sys

from confluent_kafka import Consumer, Producer

PATIENCE_SECONDS = 60


def value(number: int) -> bytes:
    return b"%100d" % number


def produce(broker: str, topic: str, count: int) -> None:
    producer = Producer({"bootstrap.servers": broker, "queue.buffering.max.messages": count})
    for number in range(count):
        producer.produce(topic, value(number))
    assert producer.flush(PATIENCE_SECONDS) == 0
    print("done", flush=True)


def consume(broker: str, topic: str, group: str, count: int) -> None:
    settings = {"group.id": group, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": "10"}
    consumer = Consumer({"bootstrap.servers": broker, **settings})
    consumer.subscribe([topic])
    for number in range(count):
        message = consumer.poll(PATIENCE_SECONDS)
        assert message is not None
        assert message.value() == value(number)
    print("done", flush=True)
    consumer.close()


if __name__ == "__main__":
    role, broker, topic, group, count = sys.argv[1:]
    if role == "produce":
        produce(broker, topic, int(count))
    else:
        consume(broker, topic, group, int(count))
