"""The records that every client sends, and what it means to get them back."""

from collections.abc import Iterable
from operator import itemgetter

Order = tuple[bytes, bytes]

TOPIC = "orders"
GROUP = "billing"
CODECS = ["gzip", "snappy", "lz4", "zstd"]
HEADERS = [("trace", b"first"), ("trace", b"repeated")]


def orders(start: int = 0) -> list[Order]:
    """Keys and values, numbered from `start` and padded so that they are worth compressing."""
    return [(b"customer-%d" % (number % 10), b"%0200d" % number) for number in range(start, start + 100)]


def by_key(records: Iterable[Order]) -> list[Order]:
    """Keeps each key's order, which Kafka promises, and drops the order between keys, which it does not."""
    return sorted(records, key=itemgetter(0))
