import pytest

from bench_client import consume, produce
from orders import GROUP, TOPIC


def test_the_benchmarks_client_reads_what_it_wrote(broker: str, capsys: pytest.CaptureFixture[str]) -> None:
    produce(broker, TOPIC, 1)
    consume(broker, TOPIC, GROUP, 1)
    assert capsys.readouterr().out == "done\ndone\n"
