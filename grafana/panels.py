"""The few kinds of panel that the dashboards are made of, on Grafana's Foundation SDK."""

from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = Builder[model.Panel]

SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")


@dataclass
class Variable:
    """A choice among the values that a label has in `series`."""

    name: str
    series: str
    label: str
    multiple: bool = True

    def build(self) -> dashboard.QueryVariable:
        variable = (
            dashboard.QueryVariable(self.name)
            .label(self.name.capitalize())
            .datasource(SOURCE)
            .query(f"label_values({self.series}, {self.label})")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(model.VariableSort.ALPHABETICAL_ASC)
        )
        if self.multiple:
            everything = model.VariableOption(text="All", value="$__all")
            variable.multi(True).include_all(True).all_value(".*").current(everything)
        return variable


def page(uid: str, title: str, variables: list[Variable], rows: dict[str, list[Panel]]) -> model.Dashboard:
    """Panels fill each row from the left, which is 24 wide."""
    others = dashboard.DashboardLink("Penstock").type(model.DashboardLinkType.DASHBOARDS).tags(["penstock"])
    board = (
        dashboard.Dashboard(f"Penstock: {title}")
        .uid(f"penstock-{uid}")
        .tags(["penstock"])
        .link(others.include_vars(True).keep_time(True))
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in variables:
        board.with_variable(variable.build())
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, placed in enumerate(built.panels or [], 1):
        placed.id_val = number
    return built


def graph(
    title: str, description: str, unit: str, queries: dict[str, str], width: int = 12, limit: float | None = None
) -> timeseries.Panel:
    """`queries` go by their legends. A series whose legend is `allowed` is dashed, as is the line at `limit`."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    dashed = model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
    red = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "red"})
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .targets(_targets(queries, instant=False))
        .unit(unit)
        .span(width)
        .height(8)
        .min(0)
        .fill_opacity(10)
        .show_points(style.VisibilityMode.NEVER)
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    )
    if "allowed" in queries:
        panel.override_by_name("allowed", [dashed, red, model.DynamicConfigValue("custom.fillOpacity", 0)])
    if limit is not None:
        line = common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_thresholds(limit)).thresholds_style(line).axis_soft_max(limit)
    return panel


def figure(
    title: str, description: str, unit: str, query: str, name: str = "", red_from: float | None = None, width: int = 4
) -> stat.Panel:
    """One number as of now, or with `name`, that legend in its place."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .targets(_targets({name: query}, instant=True))
        .unit(unit)
        .span(width)
        .height(4)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(style.BigValueTextMode.NAME if name else style.BigValueTextMode.VALUE)
        .graph_mode(style.BigValueGraphMode.NONE)
        .thresholds(_thresholds(red_from))
    )


def listing(title: str, description: str, query: str, columns: dict[str, str], width: int = 12) -> table.Panel:
    """A row for each series as of now. `columns` gives the heading of each label to show, and of `Value`."""
    target = prometheus.Dataquery().ref_id("A").expr(query).instant().format(PromQueryFormat.TABLE)
    only = {"include": {"names": list(columns)}}
    order = {"indexByName": {label: index for index, label in enumerate(columns)}, "renameByName": columns}
    return (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(target)
        .span(width)
        .height(8)
        .with_transformation(model.DataTransformerConfig("filterFieldsByName", options=only))
        .with_transformation(model.DataTransformerConfig("organize", options=order))
    )


def _targets(queries: dict[str, str], instant: bool) -> list[Builder[Dataquery]]:
    targets: list[Builder[Dataquery]] = []
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend)
        targets.append(target.instant() if instant else target.range())
    return targets


def _thresholds(red_from: float | None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(color="green")] + ([] if red_from is None else [model.Threshold(red_from, "red")])
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
