from contextlib import closing
from itertools import islice

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from orders import CODECS, GROUP, HEADERS, TOPIC, by_key, orders


@pytest.mark.parametrize("codec", [None, *CODECS])
def test_a_group_resumes_where_it_committed(broker: str, codec: str | None) -> None:
    with closing(KafkaProducer(bootstrap_servers=broker, compression_type=codec)) as producer:
        for sent in orders(), orders(start=100):
            for delivery in [producer.send(TOPIC, value, key, HEADERS) for key, value in sent]:
                delivery.get()

            consumer = KafkaConsumer(TOPIC, bootstrap_servers=broker, group_id=GROUP, auto_offset_reset="earliest")
            with closing(consumer):
                records = list(islice(consumer, len(sent)))
                consumer.commit()
            assert by_key((record.key, record.value) for record in records) == by_key(sent)
            assert records[0].headers == HEADERS


def test_offsets_are_found_by_time(broker: str) -> None:
    partition = TopicPartition(TOPIC, 0)
    with closing(KafkaProducer(bootstrap_servers=broker)) as producer:
        first = producer.send(TOPIC, b"early", partition=0).get().timestamp
        producer.send(TOPIC, b"late", partition=0, timestamp_ms=first + 10).get()
    with closing(KafkaConsumer(bootstrap_servers=broker)) as consumer:
        assert consumer.offsets_for_times({partition: first + 1})[partition].offset == 1
        assert consumer.end_offsets([partition]) == {partition: 2}


def test_a_topic_is_created_listed_and_deleted(broker: str) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.create_topics({"refunds": {"num_partitions": 2, "replication_factor": 1}})
        assert len(admin.describe_topics(["refunds"])[0]["partitions"]) == 2
        admin.delete_topics(["refunds"])
        assert "refunds" not in admin.list_topics()


def test_a_fetch_session_follows_whichever_of_many_partitions_is_written(broker: str) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.create_topics({"wide": {"num_partitions": 50, "replication_factor": 1}})
    producer = KafkaProducer(bootstrap_servers=broker)
    consumer = KafkaConsumer("wide", bootstrap_servers=broker, auto_offset_reset="earliest", consumer_timeout_ms=30_000)
    with closing(producer), closing(consumer):
        for number in range(40):
            sent = producer.send("wide", b"x", partition=number * number % 50).get()
            record = next(consumer)
            assert (record.partition, record.offset) == (sent.partition, sent.offset)
