"""kcat as distributions ship it, which makes it the oldest librdkafka under test."""

import json
import subprocess

import pytest

from orders import CODECS, GROUP, TOPIC, Order, by_key, orders


def kcat(broker: str, *arguments: str, lines: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    result = subprocess.run(["kcat", "-b", broker, *arguments], input=lines, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result


def as_lines(records: list[Order]) -> bytes:
    return b"".join(b"%s:%s\n" % record for record in records)


def from_lines(lines: bytes) -> list[Order]:
    return by_key(tuple(line.split(b":")) for line in lines.splitlines())


def test_metadata_lists_the_broker_and_the_topic(broker: str) -> None:
    metadata = json.loads(kcat(broker, "-L", "-J", "-t", TOPIC).stdout)
    assert metadata["brokers"] == [{"id": 1, "name": broker}]
    assert [partition["leader"] for partition in metadata["topics"][0]["partitions"]] == [1, 1, 1]


@pytest.mark.parametrize("codec", CODECS)
def test_records_are_really_compressed_and_come_back(broker: str, codec: str) -> None:
    produced = kcat(broker, "-P", "-t", TOPIC, "-K:", "-z", codec, "-d", "msg", lines=as_lines(orders()))
    # Without Produce v0 among the advertised versions, it would silently send them uncompressed.
    assert f", {codec})".encode() in produced.stderr
    assert from_lines(kcat(broker, "-C", "-t", TOPIC, "-K:", "-e").stdout) == by_key(orders())


def test_a_group_resumes_where_it_committed(broker: str) -> None:
    for sent in orders(), orders(start=100):
        kcat(broker, "-P", "-t", TOPIC, "-K:", lines=as_lines(sent))
        consumed = kcat(broker, "-G", GROUP, "-X", "auto.offset.reset=earliest", "-K:", "-e", TOPIC)
        assert from_lines(consumed.stdout) == by_key(sent)
