import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from orders import CODECS, GROUP, HEADERS, TOPIC, Order, by_key, orders


def send(producer: Producer, records: list[Order]) -> None:
    errors = []
    for key, value in records:
        producer.produce(TOPIC, value, key, headers=HEADERS, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert errors == [None] * len(records)


def receive_and_commit(broker: str, count: int) -> list[Message]:
    consumer = Consumer({"bootstrap.servers": broker, "group.id": GROUP, "auto.offset.reset": "earliest"})
    consumer.subscribe([TOPIC])
    messages = []
    while len(messages) < count:
        messages += consumer.consume(count - len(messages), timeout=0.2)
    assert [message.error() for message in messages] == [None] * count
    consumer.commit(asynchronous=False)
    consumer.close()
    return messages


def contents(messages: list[Message]) -> list[Order]:
    return by_key((message.key(), message.value()) for message in messages)


@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_a_group_resumes_where_it_committed(broker: str, codec: str) -> None:
    producer = Producer({"bootstrap.servers": broker, "compression.type": codec, "enable.idempotence": True})
    for sent in orders(), orders(start=100):
        send(producer, sent)
        messages = receive_and_commit(broker, len(sent))
        assert contents(messages) == by_key(sent)
        assert messages[0].headers() == HEADERS


def test_only_a_committed_transaction_shows_its_records_and_offsets(broker: str) -> None:
    producer = Producer({"bootstrap.servers": broker, "transactional.id": "checkout"})
    upstream = Consumer({"bootstrap.servers": broker, "group.id": "upstream"})
    producer.init_transactions()
    for start, end in (0, producer.abort_transaction), (100, producer.commit_transaction):
        producer.begin_transaction()
        send(producer, orders(start))
        producer.send_offsets_to_transaction([TopicPartition(TOPIC, 0, start)], upstream.consumer_group_metadata())
        end()

    assert contents(receive_and_commit(broker, 100)) == by_key(orders(start=100))
    assert upstream.committed([TopicPartition(TOPIC, 0)])[0].offset == 100
    upstream.close()


def test_a_topic_is_created_described_and_deleted(broker: str) -> None:
    admin = AdminClient({"bootstrap.servers": broker})
    topic = NewTopic("refunds", 2, config={"retention.ms": "60000"})
    admin.create_topics([topic])["refunds"].result()
    with pytest.raises(KafkaException) as raised:
        admin.create_topics([topic])["refunds"].result()
    assert raised.value.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS

    assert len(admin.list_topics().topics["refunds"].partitions) == 2
    (settings,) = admin.describe_configs([ConfigResource("topic", "refunds")]).values()
    assert settings.result()["retention.ms"].value == "60000"

    admin.delete_topics(["refunds"])["refunds"].result()
    assert "refunds" not in admin.list_topics().topics
