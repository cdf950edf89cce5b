"""What each dashboard shows. Running this file rewrites the JSON in `dashboards/`."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import GraphDrawStyle, LineInterpolation
from grafana_foundation_sdk.models.dashboard import Dashboard, DynamicConfigValue
from panels import Panel, Variable, figure, graph, listing, page

NAMESPACE = 'namespace="$namespace"'
TOPIC = f'{NAMESPACE}, topic=~"$topic"'
GROUP = f'{NAMESPACE}, consumergroup=~"$group"'
GROUP_TOPIC = f'{GROUP}, topic=~"$topic"'

NAMESPACES = Variable("namespace", "penstock_tier_info", "namespace", multiple=False)
TOPICS = Variable("topic", f"kafka_topic_partitions{{{NAMESPACE}}}", "topic")
GROUPS = Variable("group", f"kafka_consumergroup_members{{{NAMESPACE}}}", "consumergroup")


def now(metric: str, labels: str = NAMESPACE) -> str:
    return f"{metric}{{{labels}}}"


def rate(metric: str, labels: str = NAMESPACE, by: str = "namespace") -> str:
    return f"sum by ({by}) (rate({now(metric, labels)}[$__rate_interval]))"


def rate_by_limit(counter: str) -> str:
    """Of the limits that have ever been reached."""
    return f"({rate(counter, by='limit')} and on (limit) {now(counter)} > 0)"


def or_none(query: str) -> str:
    return f'{query} or on () label_replace(vector(0), "limit", "none", "", "")'


def quantile(share: float, histogram: str, labels: str, by: str) -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', labels, f'le, {by}')}) >= 0"


def against_limit(title: str, unit: str, traffic: str, limit: str) -> Panel:
    allowed = now("penstock_limit", f'{NAMESPACE}, limit="{limit}"')
    description = f"All topics together, against the limit `{limit}` at the present units."
    return graph(title, description, unit, {"used": rate(traffic), "allowed": allowed}, width=6)


def capacity() -> Dashboard:
    holding = rate("penstock_throttle_seconds_total", by="limit")
    refusing = rate_by_limit("penstock_refused_requests_total")
    held = rate_by_limit("penstock_throttled_requests_total")
    use = rate("penstock_limit_busy_seconds_total", by="limit")
    refused = f"sum(increase({now('penstock_refused_requests_total')}[$__range]))"
    summary: list[Panel] = [
        figure("Tier", "The Azure tier that the namespace follows.", "none", now("penstock_tier_info"), "{{tier}}"),
        figure("Units", "Throughput, processing, capacity or messaging units.", "none", now("penstock_units")),
        figure("Busiest limit", "Use of the fullest rate limit.", "percentunit", f"max({use})", red_from=0.9),
        figure(
            "Throttled by",
            "The limit that holds or refuses the most requests now. `--units` or `--limit` lifts it.",
            "none",
            or_none(f"topk(1, ({held} > 0) or ({refusing} > 0))"),
            name="{{limit}}",
            red_from=1e-9,
        ),
        figure("Refused", "Requests refused in this time range.", "short", f"round({refused})", red_from=1),
        figure("Unit-hours", "What Azure would bill since the start.", "none", now("penstock_unithours_total")),
    ]
    load = [
        against_limit("Events in", "cps", "penstock_incoming_events_total", "ingress_events"),
        against_limit("Bytes in", "binBps", "penstock_incoming_bytes_total", "ingress_bytes"),
        against_limit("Events out", "cps", "penstock_outgoing_events_total", "egress_events"),
        against_limit("Bytes out", "binBps", "penstock_outgoing_bytes_total", "egress_bytes"),
        graph("Use of each rate", "At 100%, requests wait.", "percentunit", {"{{limit}}": use}, limit=1),
        graph(
            "Use of each count",
            "Topics, groups, connections and the like, and the busiest partition. At 100%, more are refused or wait.",
            "percentunit",
            {"{{limit}}": f"{now('penstock_limit_use_ratio')} unless {now('penstock_limit_busy_seconds_total')}"},
            limit=1,
        ),
    ]
    throttling: list[Panel] = [
        graph("Requests held", "Answered late, by the limit that held them.", "reqps", {"{{limit}}": or_none(held)}, 8),
        graph("Average hold", "How long a held request waits.", "s", {"{{limit}}": f"{holding} / ({held} > 0)"}, 8),
        graph(
            "Requests refused",
            "Nothing of a refused request is stored.",
            "reqps",
            {"{{limit}}": or_none(refusing)},
            8,
        ),
    ]
    units: list[Panel] = [
        graph(
            "Units over time",
            "As set by hand, by auto-inflate or by autoscale.",
            "none",
            {"units": now("penstock_units")},
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        graph(
            "Unit-hours over time",
            "Each hour that has begun counts at its peak.",
            "none",
            {"unit-hours": now("penstock_unithours_total")},
        ).line_interpolation(LineInterpolation.STEP_AFTER),
    ]
    rows = {"Now": summary, "Load against each limit": load, "Throttling": throttling, "Units": units}
    return page("capacity", "capacity", [NAMESPACES], rows)


def autoscale() -> Dashboard:
    minimum, maximum = now("penstock_autoscale_minimum_units"), now("penstock_autoscale_maximum_units")
    decisions, notices = now("penstock_autoscale_decisions_total"), now("penstock_autoscale_notifications_total")
    failed = now("penstock_autoscale_notifications_total", f'{NAMESPACE}, status="failed"')
    summary: list[Panel] = [
        figure("Enabled", "Whether the setting may scale.", "bool_yes_no", now("penstock_autoscale_enabled")),
        figure("Profile", "The one in force.", "none", minimum, "{{profile}}", width=8),
        figure("Units", "As of now.", "none", now("penstock_units")),
        figure("Notifications", "Webhook calls and mails, sent or not.", "none", f"sum({notices})"),
        figure("Failed", "Notifications that were given up. The history says why.", "none", failed, red_from=1),
    ]
    scaling: list[Panel] = [
        graph(
            "Units over time",
            "Within the range of the profile in force.",
            "none",
            {"units": now("penstock_units"), "minimum": f"max({minimum})", "allowed": f"max({maximum})"},
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        graph(
            "What the rules see",
            "Each rule's metric over its window. The legend has the threshold.",
            "short",
            {"{{rule}}": now("penstock_autoscale_rule_value")},
        ),
    ]
    history: list[Panel] = [
        listing(
            "Latest decisions",
            "Newest first, with those not taken. The control API has the whole history.",
            f"sort_desc({now('penstock_autoscale_decision_timestamp_seconds')} * 1000)",
            {"Value": "When", "outcome": "Outcome", "from": "From", "to": "To", "reason": "Reason"},
            16,
        ).override_by_name("When", [DynamicConfigValue("unit", "dateTimeAsIso")]),
        graph(
            "Decisions by outcome",
            "Made in the minute before.",
            "none",
            {"{{outcome}}": f"round(increase({decisions}[1m])) and {decisions} > 0"},
            8,
        ).draw_style(GraphDrawStyle.BARS),
    ]
    return page("autoscale", "autoscale", [NAMESPACES], {"Now": summary, "Scaling": scaling, "Run history": history})


def groups() -> Dashboard:
    lag, lag_sum = now("kafka_consumergroup_lag", GROUP_TOPIC), now("kafka_consumergroup_lag_sum", GROUP_TOPIC)
    members, idle = now("kafka_consumergroup_members", GROUP), now("penstock_consumergroup_idle_members", GROUP)
    rebalances = now("penstock_rebalances_total", GROUP)
    owner = now("penstock_consumergroup_partition_owner", GROUP_TOPIC)
    partition = "consumergroup, topic, partition"
    summary: list[Panel] = [
        figure("Lag", "Records after the committed offsets.", "short", f"sum({lag_sum})", width=6),
        figure("Members", "Of all chosen groups.", "none", f"sum({members})", width=6),
        figure("Idle members", "Members that own no partition.", "none", f"sum({idle})", red_from=1, width=6),
        figure("Rebalances", "In this time range.", "none", f"round(sum(increase({rebalances}[$__range])))", width=6),
    ]
    progress: list[Panel] = [
        graph("Lag by topic", "Records after the commits.", "short", {"{{consumergroup}} {{topic}}": lag_sum}, 8),
        graph(
            "Lag by partition",
            "The 20 furthest behind.",
            "short",
            {"{{consumergroup}} {{topic}}-{{partition}}": f"topk(20, {lag} >= 0)"},
            8,
        ),
        graph(
            "Records committed",
            "A group catches up while this is above what its topic takes in.",
            "cps",
            {
                "{{consumergroup}} {{topic}}": "clamp_min(deriv("
                f"{now('kafka_consumergroup_current_offset_sum', GROUP_TOPIC)}[$__rate_interval]), 0)",
                "{{topic}} incoming": rate("penstock_incoming_events_total", TOPIC, "topic"),
            },
            8,
        ),
    ]
    names = {"consumergroup": "Group", "client_id": "Client", "member": "Member"}
    ownership: list[Panel] = [
        listing(
            "Who owns which partition",
            "The lag is -1 before the first commit. A classic group has no owners while it rebalances.",
            f"({owner} * on ({partition}) group_left () max by ({partition}) ({lag})) or -{owner}",
            {"consumergroup": "Group", "topic": "Topic", "partition": "Partition", **names, "Value": "Lag"},
            14,
        ),
        listing(
            "Partitions of each member",
            "Idle members come first. A group cannot use more members than it has partitions.",
            f"sort({now('penstock_consumergroup_member_partitions', GROUP)})",
            {**names, "Value": "Partitions"},
            10,
        ),
    ]
    rebalancing: list[Panel] = [
        graph(
            "Members over time",
            "All members, and those that own no partition.",
            "none",
            {"{{consumergroup}}": members, "{{consumergroup}} idle": idle},
            8,
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        graph(
            "Rebalances by cause",
            "Started in the minute before. `expiry` means that a member went silent.",
            "none",
            {"{{consumergroup}} {{cause}}": f"round(increase({rebalances}[1m])) and {rebalances} > 0"},
            8,
        ).draw_style(GraphDrawStyle.BARS),
        graph(
            "Length of the last rebalance",
            "From its cause until the group was stable or empty.",
            "s",
            {"{{consumergroup}}": now("penstock_consumergroup_last_rebalance_seconds", GROUP)},
            8,
        ).line_interpolation(LineInterpolation.STEP_AFTER),
    ]
    rows = {"Now": summary, "Lag": progress, "Ownership": ownership, "Rebalances": rebalancing}
    return page("groups", "consumer groups", [NAMESPACES, GROUPS, TOPICS], rows)


def event_hubs() -> list[Panel]:
    def panel(title: str, description: str, unit: str, query: str) -> Panel:
        none = 'on () label_replace(vector(0), "topic", "none", "", "")'
        return graph(title, description, unit, {"{{topic}} {{consumergroup}}": f"{query} or {none}"}, 6)

    steals = f"round(increase({now('penstock_amqp_steals_total', TOPIC)}[1m]))"
    busy = rate("penstock_server_busy_total", TOPIC, "topic")
    return [
        panel("AMQP receivers", "With or without an epoch.", "none", now("penstock_amqp_receivers", TOPIC)),
        panel("Owned partitions", "Held by a receiver with an epoch.", "none", now("penstock_amqp_owners", TOPIC)),
        panel("Steals", "Receivers that one with an epoch disconnected in the minute before.", "none", steals),
        panel("Server busy", "AMQP and HTTP sends refused with error 50002 or 50009.", "reqps", busy),
    ]


def topics() -> Dashboard:
    def by_topic(title: str, description: str, unit: str, metric: str) -> Panel:
        return graph(title, description, unit, {"{{topic}}": rate(metric, TOPIC, "topic")}, 6)

    def latency(title: str, description: str, api: str) -> Panel:
        labels = f'{NAMESPACE}, api="{api}"'
        shares = {"median": 0.5, "99th percentile": 0.99}
        queries = {name: quantile(share, duration, labels, "api") for name, share in shares.items()}
        return graph(title, description, "s", queries, 8)

    duration = "penstock_request_duration_seconds"
    written = rate("kafka_topic_partition_current_offset", TOPIC, "topic, partition")
    rates = [
        by_topic("Events in", "Records stored.", "cps", "penstock_incoming_events_total"),
        by_topic("Bytes in", "Keys, values and headers, uncompressed.", "binBps", "penstock_incoming_bytes_total"),
        by_topic("Events out", "Records read, by all consumers.", "cps", "penstock_outgoing_events_total"),
        by_topic("Bytes out", "Keys, values and headers, uncompressed.", "binBps", "penstock_outgoing_bytes_total"),
    ]
    partitions: list[Panel] = [
        graph("Records by partition", "The 20 busiest.", "cps", {"{{topic}}-{{partition}}": f"topk(20, {written})"}, 8),
        graph(
            "Partition skew",
            "The busiest partition over the average one. 1 is even; a hot key raises it.",
            "none",
            {"{{topic}}": f"max by (topic) ({written}) / (avg by (topic) ({written}) > 0)"},
            8,
        ),
        graph("Stored", "Size on disk.", "bytes", {"{{topic}}": now("penstock_stored_bytes", TOPIC)}, 8),
    ]
    requests = [
        latency("Produce latency", "Includes the time for which a limit held the request.", "Produce"),
        latency("Fetch latency", "Includes waiting for records, and the time held by a limit.", "Fetch"),
        graph("Requests", "By kind.", "reqps", {"{{api}}": f"{rate('penstock_requests_total', by='api')} > 0"}, 8),
    ]
    rows = {
        "Rates": rates,
        "Partitions": partitions,
        "Event Hubs endpoints": event_hubs(),
        "Requests of the whole namespace": requests,
    }
    return page("topics", "topics", [NAMESPACES, TOPICS], rows)


def files() -> dict[Path, str]:
    folder = Path(__file__).parent / "dashboards"
    return {
        folder / f"{board.__name__}.json": json.dumps(board(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for board in (capacity, autoscale, groups, topics)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
