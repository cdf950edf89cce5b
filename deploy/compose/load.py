"""Traffic that gives the dashboards something to explain, on the topic `orders` with four partitions.

A producer sends as fast as it is allowed to, much of it under one key. The group `audit` keeps up, with one member
more than there are partitions. The group `billing` falls behind, and one of its members keeps leaving.
"""

import argparse
import math
import random
import threading
import time

from confluent_kafka import Consumer, Producer

TOPIC = "orders"
PARTITIONS = 4
# A queue this short keeps each wait far below the time after which Event Hubs refuses.
QUEUED_RECORDS = 500
# So that a namespace without limits does not fill the disk.
MAX_RECORDS_PER_SECOND = 5000


def produce(bootstrap: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap, "client.id": "shop"})
    while True:
        for _ in range(QUEUED_RECORDS):
            customer = 0 if random.random() < 0.3 else random.randrange(1000)
            producer.produce(TOPIC, key=f"customer-{customer}", value=random.randbytes(400))
        time.sleep(QUEUED_RECORDS / MAX_RECORDS_PER_SECOND)
        producer.flush()


def consume(bootstrap: str, group: str, number: int, seconds_per_record: float, stay_seconds: float) -> None:
    """Joins the group, reads for `stay_seconds`, leaves, and starts over."""
    settings = {"bootstrap.servers": bootstrap, "group.id": group, "client.id": f"{group}-{number}"}
    pace = {"auto.offset.reset": "earliest", "auto.commit.interval.ms": 1000, "queued.min.messages": 1000}
    while True:
        consumer = Consumer({**settings, **pace})
        consumer.subscribe([TOPIC])
        leave_at = time.monotonic() + stay_seconds
        while time.monotonic() < leave_at:
            time.sleep(len(consumer.consume(100, timeout=0.5)) * seconds_per_record)
        consumer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap", metavar="HOST:PORT")
    bootstrap = parser.parse_args().bootstrap
    members = [("audit", 0.0, math.inf)] * (PARTITIONS + 1) + [("billing", 0.005, math.inf), ("billing", 0.005, 20.0)]
    for number, (group, seconds_per_record, stay_seconds) in enumerate(members, 1):
        arguments = (bootstrap, group, number, seconds_per_record, stay_seconds)
        threading.Thread(target=consume, args=arguments, daemon=True).start()
    produce(bootstrap)


if __name__ == "__main__":
    main()
