"""The official azure-eventhub SDK, sync and async, and Event Hubs' HTTP send."""

import asyncio
import base64
import hashlib
import hmac
import json
import logging
import socket
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from azure.eventhub import EventData, EventHubProducerClient, TransportType, aio
from azure.eventhub._eventprocessor.in_memory_checkpoint_store import InMemoryCheckpointStore
from azure.eventhub._pyamqp import SendClient
from azure.eventhub._pyamqp.authentication import SASLPlainAuth
from azure.eventhub._pyamqp.message import Message
from azure.eventhub.amqp import AmqpAnnotatedMessage, AmqpMessageHeader
from azure.eventhub.exceptions import AuthenticationError, EventHubError
from confluent_kafka import Consumer, Producer, TopicPartition

from hubs import HUB, PATIENCE, Heard, Service, listening, listening_together, serving, until

BATCH = {"Content-Type": "application/vnd.microsoft.servicebus.json"}


@pytest.fixture(autouse=True)
def _brisk_polling(monkeypatch: pytest.MonkeyPatch) -> None:
    """The SDK rests for 50 ms after each frame while it opens a link, which would be most of these tests' time."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(0.001 if seconds == 0.05 else seconds))


@pytest.fixture
def service(tmp_path: Path) -> Iterator[Service]:
    with serving(tmp_path) as service:
        yield service


def send(service: Service, bodies: str | list[str], **options: str) -> None:
    with service.producer() as producer:
        producer.send_batch([EventData(body) for body in bodies], **options)


def landing(service: Service, key: str) -> str:
    return str(json.loads(service.http("GET", f"/api/v1/hubs/{HUB}/partition?key={key}")[1])["service"])


def test_management_describes_the_hub_and_its_partitions(service: Service) -> None:
    with service.producer() as producer:
        hub, empty = producer.get_eventhub_properties(), producer.get_partition_properties("1")
        producer.send_batch([EventData("a"), EventData("b")], partition_id="1")
        filled = producer.get_partition_properties("1")
    assert (hub["eventhub_name"], hub["partition_ids"]) == (HUB, ["0", "1", "2"])
    assert hub["created_at"] <= filled["last_enqueued_time_utc"]
    assert (empty["is_empty"], empty["last_enqueued_sequence_number"], empty["last_enqueued_offset"]) == (
        True,
        -1,
        "-1",
    )
    assert (filled["is_empty"], filled["beginning_sequence_number"]) == (False, 0)

    heard = service.read(2, partition_id="1", track_last_enqueued_event_properties=True)
    assert heard.events[1].offset == filled["last_enqueued_offset"] == heard.last_enqueued["offset"]
    assert heard.last_enqueued["sequence_number"] == filled["last_enqueued_sequence_number"] == 1


def test_the_last_event_is_never_a_marker_or_an_aborted_record(service: Service) -> None:
    kafka = Producer({"bootstrap.servers": service.addresses["kafka"], "transactional.id": "t"})
    kafka.init_transactions(PATIENCE)
    for end in [kafka.commit_transaction, kafka.abort_transaction]:
        kafka.begin_transaction()
        kafka.produce(HUB, b"x", partition=0)
        assert kafka.flush(PATIENCE) == 0
        end(PATIENCE)
    with service.producer() as producer:
        assert producer.get_partition_properties("0")["last_enqueued_sequence_number"] == 0


def test_keys_stay_together_and_other_sends_take_turns(service: Service) -> None:
    keys = ["alpha", "beta", "gamma", "k1"]
    with service.producer() as producer:
        for key in keys:
            producer.send_event(EventData(f"{key} 0"), partition_key=key)
            producer.send_batch([EventData(f"{key} 1"), EventData(f"{key} 2")], partition_key=key)
        for _ in range(3):
            producer.send_event(EventData("no key"))
    heard = service.read(15)
    found = heard.each()
    for key in keys:
        keyed = [(event.body_as_str(), partition) for partition, event in found if event.partition_key == key.encode()]
        assert keyed == [(f"{key} {number}", landing(service, key)) for number in range(3)]
    assert sorted(partition for partition, event in found if not event.partition_key) == ["0", "1", "2"]


def test_a_batch_may_be_as_full_as_the_sdk_makes_it(service: Service) -> None:
    def fill() -> None:
        while True:
            batch.add(EventData(b"x" * 1000))

    key = "kept-with-every-event"
    with service.producer(socket_timeout=5) as producer:
        batch = producer.create_batch(partition_key=key)
        with pytest.raises(ValueError, match="size limit"):
            fill()
        producer.send_batch(batch)
    assert batch.max_size_in_bytes == 2**20
    assert len(service.read(len(batch), partition_id=landing(service, key)).events) == len(batch)


def test_every_part_of_a_message_comes_back(service: Service) -> None:
    event = EventData("body")
    event.properties = {"text": "hi", "number": 7, "real": 0.5, "truth": True, "nothing": None}
    event.message_id, event.correlation_id, event.content_type = "id", "cause", "text/plain"
    value = AmqpAnnotatedMessage(
        value_body={"a": [1, 2]}, header=AmqpMessageHeader(priority=7), annotations={"x-mine": 1}, footer={"f": 2}
    )
    with service.producer() as producer:
        producer.send_batch([event, value, AmqpAnnotatedMessage(sequence_body=[1, 2])], partition_id="0")
    first, *others = service.read(3, partition_id="0").events
    assert first.properties == {b"text": b"hi", b"number": 7, b"real": 0.5, b"truth": True, b"nothing": None}
    assert (first.message_id, first.correlation_id, first.content_type) == ("id", "cause", "text/plain")
    second, third = (other.raw_amqp_message for other in others)
    assert (second.body, second.header.priority, second.footer) == ({b"a": [1, 2]}, 7, {b"f": 2})
    assert (second.annotations[b"x-mine"], list(third.body)) == (1, [[1, 2]])


def test_receivers_start_where_they_ask(service: Service) -> None:
    send(service, "ab", partition_id="0")
    service.http("POST", "/api/v1/clock/advance", {"ms": 60_000})
    send(service, "cd", partition_id="0")
    events = service.read(4, partition_id="0").events
    assert [event.sequence_number for event in events] == [0, 1, 2, 3]
    positions = [
        {"starting_position": events[1].offset},
        {"starting_position": 1, "starting_position_inclusive": True},
        {"starting_position": events[1].enqueued_time + timedelta(seconds=1)},
        {"starting_position": "@latest"},
    ]
    until(lambda: service.metric("penstock_amqp_receivers") == 0)
    with listening_together(service, *positions) as readers:
        until(lambda: service.metric("penstock_amqp_receivers") == len(positions))
        send(service, "e", partition_id="0")
        until(lambda: all("e" in reader.bodies() for reader in readers))
    assert ["".join(reader.bodies()) for reader in readers] == ["cde", "bcde", "cde", "e"]


def test_the_async_clients_send_and_receive(service: Service) -> None:
    async def exchange() -> list[str]:
        text, received = service.connection_string(), asyncio.Queue()
        async with aio.EventHubProducerClient.from_connection_string(text, eventhub_name=HUB) as producer:
            assert await producer.get_partition_ids() == ["0", "1", "2"]
            await producer.send_batch([EventData("a"), EventData("b" * 200_000)], partition_key="k")
        async with aio.EventHubConsumerClient.from_connection_string(text, "$default", eventhub_name=HUB) as consumer:
            task = asyncio.create_task(consumer.receive(lambda _, event: received.put(event), starting_position="-1"))
            bodies = [(await received.get()).body_as_str() for _ in range(2)]
            task.cancel()
        return bodies

    assert asyncio.run(exchange()) == ["a", "b" * 200_000]


def test_of_eight_plain_readers_three_are_refused_and_an_owner_disconnects_the_rest(service: Service) -> None:
    send(service, "ab", partition_id="0")
    with listening_together(service, *[{}] * 8) as readers:
        until(lambda: all(len(reader.events) == 2 or reader.errors for reader in readers))
        served, refused = ([reader for reader in readers if bool(reader.events) == got] for got in (True, False))
        assert (len(served), len(refused)) == (5, 3)
        assert all("allowed receivers per partition" in str(reader.errors[0]) for reader in refused)

        with listening(service.consumer(), partition_id="0", owner_level=1) as owner:
            until(lambda: len(owner.events) == 2 and all(reader.errors for reader in served))
        assert all("New receiver 'nil' with higher epoch of '1'" in str(reader.errors[0]) for reader in served)


def test_processors_share_the_partitions_and_take_over_from_checkpoints(service: Service) -> None:
    def send_to_each(body: str) -> None:
        with service.producer() as producer:
            for partition in "012":
                producer.send_event(EventData(body), partition_id=partition)

    def owners() -> set[str]:
        rows = store.list_ownership(service.addresses["amqp"], HUB, "$Default")
        return {row["owner_id"] for row in rows}

    def heard_by(*consumers: Heard) -> set[tuple[str, str]]:
        return {(partition, event.offset) for heard in consumers for partition, event in heard.each()}

    store = InMemoryCheckpointStore()
    options = {"checkpoint_store": store, "load_balancing_interval": 0.2, "partition_ownership_expiration_interval": 3}
    with listening(service.consumer(**options)) as staying:
        with listening(service.consumer(**options)) as leaving:
            until(lambda: len(owners()) == 2)
            # The store shows a new owner a moment before that one's receiver takes the partition.
            while not (staying.events and leaving.events):
                send_to_each("before")
                until(lambda: len(heard_by(staying, leaving)) == service.metric("penstock_incoming_events_total"))
        send_to_each("after")
        until(
            lambda: {partition for partition, event in staying.each() if event.body_as_str() == "after"} == set("012")
        )
        until(lambda: service.metric("penstock_amqp_owners") == 3)


def test_a_checkpoint_still_works_after_a_restart(tmp_path: Path) -> None:
    with serving(tmp_path, "--consumer-group", f"{HUB}/billing") as service:
        send(service, "abc", partition_id="0")
        offset = service.read(3, partition_id="0").events[1].offset
    with (
        serving(tmp_path) as service,
        listening(service.consumer("Billing"), partition_id="0", starting_position=offset) as heard,
    ):
        until(lambda: heard.events or heard.errors)
    assert heard.bodies() == ["c"]


def test_a_throttled_sender_retries_by_itself_and_stores_each_event_once(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    def let_time_pass(record: logging.LogRecord) -> bool:
        # The SDK sends a rejected batch once more, at once. Only its log marks the moment in between.
        if "50002" in record.getMessage():
            service.http("POST", "/api/v1/clock/advance", {"ms": 5000})
        return True

    bodies, logger = [str(number) for number in range(60)], "azure.eventhub._producer_client"
    first, second = ([EventData(body) for body in part] for part in (bodies[:50], bodies[50:]))
    with serving(tmp_path, "--tier", "standard", "--limit", "ingress_events=20") as service:
        service.http("POST", "/api/v1/clock/pause", {})
        with service.producer() as producer:
            producer.send_batch(first, partition_id="0")
            with pytest.raises(EventHubError, match="Error code : 50002"):
                producer.send_batch(second, partition_id="0")
            with caplog.at_level(logging.DEBUG, logger), caplog.filtering(let_time_pass):
                producer.send_batch(second, partition_id="0")
        assert service.read(60, partition_id="0").bodies() == bodies
        assert (service.metric("penstock_incoming_events_total"), service.metric("penstock_server_busy_total")) == (
            60,
            3,
        )


def test_events_cross_between_kafka_amqp_and_http(service: Service) -> None:
    settings, partition = {"bootstrap.servers": service.addresses["kafka"]}, landing(service, "key")
    kafka = Producer({**settings, "compression.type": "zstd"})
    kafka.produce(HUB, b"kafka" * 50, b"key", int(partition), headers=[("from", b"hi")])
    assert kafka.flush(PATIENCE) == 0
    event = EventData("amqp")
    event.properties = {"from": "hi"}
    with service.producer() as producer:
        producer.send_event(event, partition_key="key")
    headers = {"BrokerProperties": '{"PartitionKey": "key"}', "from": '"hi"'}
    assert service.http("POST", f"/{HUB}/messages?api-version=2014-01", b"http", headers) == (201, "")

    events = service.read(3, partition_id=partition).events
    bodies = ["kafka" * 50, "amqp", "http"]
    seen = [(event.body_as_str(), event.partition_key, event.properties) for event in events]
    assert seen == [(body, b"key", {b"from": b"hi"}) for body in bodies]
    assert events[0].raw_amqp_message.annotations[b"x-opt-kafka-key"] == b"key"
    reader = Consumer({**settings, "group.id": "g"})
    reader.assign([TopicPartition(HUB, int(partition), 0)])
    seen = [(record.value().decode(), record.key(), record.headers()) for record in reader.consume(3, PATIENCE)]
    reader.close()
    encodings = [b"hi", b"\xa1\x02hi", b"\xa1\x02hi"]
    assert seen == [(body, b"key", [("from", encoded)]) for body, encoded in zip(bodies, encodings, strict=True)]


def test_http_sends_typed_properties_and_batches(service: Service) -> None:
    path = f"/{HUB}/partitions/2/messages"
    headers = {"Count": "3", "Ratio": "0.5", "Fresh": "true", "Note": "as is", "BrokerProperties": '{"MessageId": "m"}'}
    assert service.http("POST", path, b"single", headers)[0] == 201
    batch = [
        {"Body": 'say "hi"', "UserProperties": {"Big": 2**40}},
        {
            "Body": base64.b64encode(b"decoded").decode(),
            "IsBodyBase64": True,
            "BrokerProperties": {"CorrelationId": "c"},
        },
    ]
    assert service.http("POST", f"{path.title()}/", batch, BATCH)[0] == 201
    heard = service.read(3, partition_id="2")
    single, first, second = heard.events
    assert heard.bodies() == ["single", 'say "hi"', "decoded"]
    assert single.properties == {b"count": 3, b"ratio": 0.5, b"fresh": True, b"note": b"as is"}
    assert (single.message_id, first.properties, second.correlation_id) == ("m", {b"Big": 2**40}, "c")


def test_http_refuses_a_bad_or_excess_send_whole(tmp_path: Path) -> None:
    path, good = f"/{HUB}/messages", {"Body": "good"}
    with serving(tmp_path, "--tier", "basic") as service:
        service.http("POST", "/api/v1/clock/pause", {})
        for status, request in [
            (404, ("/nowhere/messages", b"x")),
            (400, (f"/{HUB}/partitions/3/messages", b"x")),
            (400, (path, b"x", {"BrokerProperties": "{"})),
            (400, (path, [good, {"Body": "?", "IsBodyBase64": True}], BATCH)),
            (400, (path, [], BATCH)),
            (403, (path, b"x", {"Origin": "https://elsewhere.example"})),
            (413, (path, b"x" * (2**18 + 1))),
            (413, (path, b"x" * 2**24)),
        ]:
            assert service.http("POST", *request)[0] == status, request[0]
        assert service.http("POST", path, [good] * 1500, BATCH)[0] == 201
        status, text = service.http("POST", path, b"x")
        assert status == 503
        assert "Error code : 50002. Please wait 4 seconds" in text
        assert service.metric("penstock_incoming_events_total") == 1500


def test_consumer_groups_come_and_go_within_the_quota(tmp_path: Path) -> None:
    groups = f"/api/v1/hubs/{HUB}/consumer-groups"
    with serving(tmp_path, "--limit", "consumer_groups=2") as service:
        statuses = [service.http("PUT", f"{groups}/{name}")[0] for name in ["-bad", "one", "ONE", "two"]]
        assert statuses == [400, 201, 200, 403]
        assert json.loads(service.http("GET", f"/api/v1/hubs/{HUB}")[1])["consumer_groups"] == ["$Default", "one"]
        with listening(service.consumer("one"), partition_id="0") as heard:
            until(lambda: service.metric("penstock_amqp_receivers") == 1)
            assert service.http("DELETE", f"{groups}/one")[0] == 204
            until(lambda: heard.errors)
        assert "could not be found" in str(heard.errors[0])
        # This is what the SDK makes of a 404 from $cbs.
        with service.producer("nowhere") as producer, pytest.raises(AuthenticationError):
            producer.send_event(EventData("x"))


def token(resource: str, name: str, key: str, lifetime: int = 3600) -> dict[str, str]:
    resource, expiry = quote_plus(f"https://localhost/{resource}"), int(time.time()) + lifetime
    signature = base64.b64encode(hmac.digest(key.encode(), f"{resource}\n{expiry}".encode(), hashlib.sha256))
    return {"Authorization": f"SharedAccessSignature sr={resource}&sig={quote_plus(signature)}&se={expiry}&skn={name}"}


def test_with_keys_a_token_must_be_right_in_time_and_enough(tmp_path: Path) -> None:
    sender, listener = ("sender", "s3cret+/="), ("listener", "other")
    with serving(tmp_path, "--key", "sender:s3cret+/=:send", "--key", "listener:other:listen") as service:
        for status, headers in [
            (201, token(HUB, *sender)),
            (201, token("", *sender)),
            (401, {}),
            (401, token(HUB, "sender", "guess")),
            (401, token(HUB, *sender, lifetime=-1)),
            (401, token(HUB[:-1], *sender)),
            (401, token(HUB, *listener)),
        ]:
            assert service.http("POST", f"/{HUB}/partitions/0/messages", b"x", headers)[0] == status
        with service.producer(login=sender) as producer:
            producer.send_event(EventData("y"), partition_id="0")
        with service.producer(login=("sender", "guess")) as producer, pytest.raises(AuthenticationError):
            producer.send_event(EventData("z"), partition_id="0")
        with service.producer(login=listener) as producer, pytest.raises(EventHubError, match="'Send' claim"):
            producer.send_event(EventData("z"), partition_id="0")
        with listening(service.consumer(login=sender), partition_id="0") as refused:
            until(lambda: refused.errors)
        with listening(service.consumer(login=listener)) as heard:
            until(lambda: len(heard.events) == 3 or heard.errors)
        assert (refused.events, heard.bodies()) == ([], ["x", "x", "y"])


def test_a_token_for_one_hub_reaches_no_other_through_a_url_in_the_path(tmp_path: Path) -> None:
    with serving(tmp_path, "--key", "root:key", "--topic", "other") as service:
        path = quote_plus(f"{HUB}/://host/other")
        assert service.http("POST", f"/{path}/messages", b"x", token(HUB, "root", "key"))[0] == 404
        assert service.metric("penstock_incoming_events_total") == 0


def test_a_link_ends_when_its_token_expires(tmp_path: Path) -> None:
    administrator = {"Authorization": "Basic " + base64.b64encode(b"root:key").decode()}
    with serving(tmp_path, "--key", "root:key") as service, service.producer(login=("root", "key")) as producer:
        producer.send_event(EventData("in time"))
        assert service.http("POST", "/api/v1/clock/advance", {"ms": 86_400_000}, administrator)[0] == 200
        with pytest.raises(EventHubError):
            producer.send_event(EventData("too late"))
        assert service.metric("penstock_incoming_events_total") == 1


def test_a_plain_amqp_client_logs_in_with_a_key(tmp_path: Path) -> None:
    def send_with(key: str) -> None:
        login = SASLPlainAuth("root", key)
        with SendClient(service.addresses["amqp"], HUB, auth=login, use_tls=False) as client:
            client.send_message(Message(data=[b"x"]))

    with serving(tmp_path, "--key", "root:key") as service:
        with pytest.raises(Exception, match="SASL negotiation failed"):
            send_with("guess")
        send_with("key")
        until(lambda: service.metric("penstock_incoming_events_total") == 1)


@pytest.mark.skipif(sys.platform != "linux", reason="the stall that this prevents is Linux's")
def test_segments_fit_the_receive_buffer_of_the_dotnet_sdk(service: Service) -> None:
    host, port = service.addresses["amqp"].split(":")
    with socket.create_connection((host, int(port))) as client:
        assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) < 8192


def test_the_sdk_connects_over_tls(tmp_path: Path) -> None:
    with serving(tmp_path / "data", "--amqps", "127.0.0.1:0") as service:
        authority = tmp_path / "ca.pem"
        authority.write_text(service.http("GET", "/ca.pem")[1])
        with EventHubProducerClient.from_connection_string(
            f"Endpoint=sb://localhost/;SharedAccessKeyName=a;SharedAccessKey=b;EntityPath={HUB}",
            custom_endpoint_address=f"sb://{service.addresses['amqps']}",
            transport_type=TransportType.Amqp,
            connection_verify=str(authority),
        ) as producer:
            producer.send_event(EventData("secret"))
        assert service.read(1).bodies() == ["secret"]


def test_the_emulators_file_makes_hubs_and_groups(tmp_path: Path) -> None:
    entities = [{"Name": "eh1", "PartitionCount": "2", "ConsumerGroups": [{"Name": "cg1"}]}]
    namespaces = [{"Type": "EventHub", "Name": "emulatorNs1", "Entities": entities}]
    config = tmp_path / "Config.json"
    config.write_text(json.dumps({"UserConfig": {"NamespaceConfig": namespaces, "LoggingConfig": {}}}), "utf-16")
    with serving(tmp_path / "data", "--config", str(config)) as service:
        with service.producer("eh1") as producer:
            assert producer.get_partition_ids() == ["0", "1"]
            producer.send_event(EventData("hello"))
        with listening(service.consumer("cg1", eventhub_name="eh1")) as heard:
            until(lambda: heard.events or heard.errors)
        assert heard.bodies() == ["hello"]
        login = {"sasl.mechanism": "PLAIN", "sasl.username": "$ConnectionString"}
        login |= {"security.protocol": "SASL_PLAINTEXT", "sasl.password": service.connection_string()}
        for settings in [login, {}]:
            kafka = Producer({"bootstrap.servers": service.addresses["kafka"], **settings})
            assert "eh1" in kafka.list_topics(timeout=PATIENCE).topics


def test_the_host_chooses_the_namespace(tmp_path: Path) -> None:
    config = tmp_path / "penstock.toml"
    config.write_text("[namespace.shop]\ntopic = ['carts:2']")
    with serving(tmp_path / "data", "--config", str(config)) as service:
        hosts = ["shop.servicebus.windows.net", "localhost"]
        assert [service.http("POST", "/carts/messages", b"x", {"Host": host})[0] for host in hosts] == [201, 404]
        with EventHubProducerClient.from_connection_string(
            f"Endpoint=sb://{hosts[0]};SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=true",
            eventhub_name="carts",
            custom_endpoint_address=f"sb://{service.addresses['amqp']}",
            transport_type=TransportType.Amqp,
        ) as producer:
            assert producer.get_partition_ids() == ["0", "1"]
