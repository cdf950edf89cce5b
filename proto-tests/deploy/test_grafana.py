"""The dashboards and the alert rules, against a real Prometheus that scrapes a broker under the example load."""

import json
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from urllib.error import URLError
from urllib.parse import urlencode

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from harness import ROOT, background, broker, eventually, get, run

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "grafana/dashboards").glob("*.json"))}
QUERIES = {
    f"{name}/{panel['title']}/{target['refId']}": target["expr"]
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    for target in panel.get("targets", [])
}
RULES = [rule["expr"] for rule in yaml.safe_load((ROOT / "grafana/alerts.yaml").read_text())["groups"][0]["rules"]]
# As Grafana would fill them in.
VARIABLES = {"namespace": "default", "topic": ".*", "group": ".*", "__rate_interval": "20s", "__range": "15m"}
ALWAYS_ONE_UNIT = {"capacity": {"minimum": 1, "maximum": 1, "default": 1}, "recurrence": None}


class Prometheus:
    def __init__(self, address: str, broker_http: str) -> None:
        self.address = address
        self.broker_http = broker_http

    def ask(self, query: str) -> list[dict]:
        """The series that have had a number in the last two minutes."""
        filled = re.sub(r"\$(\w+)", lambda name: VARIABLES[name[1]], query)
        span = {"query": filled, "start": time.time() - 120, "end": time.time(), "step": 1}
        found = json.loads(get(f"http://{self.address}/api/v1/query_range?{urlencode(span)}"))["data"]["result"]
        return [series for series in found if any(value != "NaN" for _, value in series["values"])]

    def is_ready(self) -> bool:
        try:
            return bool(get(f"http://{self.address}/-/ready"))
        except (URLError, ConnectionError):
            return False


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Prometheus]:
    """Compose's stack, without the containers."""
    folder = tmp_path_factory.mktemp("stack")
    # Its rule fires at once, but may add no unit, so the load stays throttled.
    setting = (ROOT / "docs/autoscale/template.json").read_text().replace("NamespaceCpuUsage", "IncomingMessages")
    profile = json.loads(setting)["resources"][0]["properties"]["profiles"][1]
    (folder / "autoscale.json").write_text(json.dumps(profile | ALWAYS_ONE_UNIT))
    namespace = [
        "--tier=standard",
        "--topic=orders:4",
        f"--autoscale={folder}/autoscale.json",
        "--autoscale-speedup=60",
    ]
    with broker(os.environ["PENSTOCK_BIN"], folder, *namespace) as addresses:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        settings = (ROOT / "deploy/compose/prometheus.yaml").read_text().replace("penstock:5300", addresses["http"])
        (folder / "prometheus.yaml").write_text(settings.replace("5s", "1s"))
        (folder / "alerts.yaml").symlink_to(ROOT / "grafana/alerts.yaml")
        flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]
        with (
            background("prometheus", *flags, log=folder / "prometheus.log"),
            background(sys.executable, ROOT / "deploy/compose/load.py", addresses["kafka"], log=folder / "load.log"),
        ):
            server = Prometheus(address, addresses["http"])
            eventually("Prometheus", server.is_ready)
            yield server


def test_the_dashboards_are_what_the_generator_writes(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.syspath_prepend(ROOT / "grafana")
    from generate import files

    generated = {path.stem: json.loads(text) for path, text in files().items()}
    assert generated == DASHBOARDS, "run grafana/generate.py"


@pytest.mark.parametrize("name", DASHBOARDS)
def test_the_foundation_sdk_reads_a_dashboard_without_loss(name: str) -> None:
    register_default_plugins()
    assert json.loads(json.dumps(Dashboard.from_json(DASHBOARDS[name]), cls=JSONEncoder)) == DASHBOARDS[name]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_defines_the_variables_that_it_uses_and_fits_the_grid(name: str) -> None:
    dashboard = DASHBOARDS[name]
    defined = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]+)", json.dumps(dashboard))) == defined
    assert all(panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24 for panel in dashboard["panels"])


def test_promtool_passes_the_settings_the_rules_and_their_tests() -> None:
    run("promtool", "check", "config", "--syntax-only", "deploy/compose/prometheus.yaml")
    run("promtool", "check", "rules", "grafana/alerts.yaml")
    run("promtool", "test", "rules", "grafana/alerts.test.yaml")


def test_queries_and_rules_name_only_documented_metrics() -> None:
    """A query that falls back on zero would return data whatever it asked for."""
    documented = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE))
    named = re.findall(r"\b((?:penstock|kafka)_\w+?)(?:_bucket)?\b", " ".join([*QUERIES.values(), *RULES]))
    assert set(named) - documented == set()


@pytest.mark.parametrize("panel", QUERIES)
def test_a_panel_has_data(prometheus: Prometheus, panel: str) -> None:
    eventually(QUERIES[panel], lambda: prometheus.ask(QUERIES[panel]))


def test_the_variables_have_values(prometheus: Prometheus) -> None:
    found = {}
    for variable in DASHBOARDS["groups"]["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        found[variable["name"]] = {
            one["metric"][label] for one in eventually(series, lambda s=series: prometheus.ask(s))
        }
    assert found["namespace"] == {"default"}
    assert "orders" in found["topic"]
    assert found["group"] <= {"audit", "billing"}


def test_the_example_load_is_throttled_and_the_dashboard_names_the_limit(prometheus: Prometheus) -> None:
    def limits() -> set[str]:
        return {series["metric"]["limit"] for series in prometheus.ask(QUERIES["capacity/Throttled by/A"])}

    eventually("the limit", lambda: "ingress_events" in limits())
    eventually("the alert", lambda: prometheus.ask('ALERTS{alertname="PenstockSustainedThrottling"}'))


def test_promtool_passes_the_metrics(prometheus: Prometheus) -> None:
    eventually("every kind of series", lambda: prometheus.ask("kafka_consumergroup_lag"))
    run("promtool", "check", "metrics", stdin=get(f"http://{prometheus.broker_http}/metrics"))
