"""The page that compares two providers, such as 1CTA and 2CTA, and shows their ratio."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response

from warpwatch.api.core.dependencies import Server
from warpwatch.schema.values import Text
from warpwatch.web.charts.sweep import rate_figure, ratio_figure
from warpwatch.web.core.rendering import render
from warpwatch.web.models.facets import panels_of
from warpwatch.web.models.measures.metrics import choose_metric
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import ProviderColumn, Speedups, load_results_table
from warpwatch.web.models.snapshots import Snapshot, default_snapshot
from warpwatch.web.selection.benchmark import BenchmarkSelection, choose, load_benchmark, snapshot_share_menu
from warpwatch.web.selection.choices import BenchmarkQuery

router = APIRouter()


class VersusQuery(BenchmarkQuery):
    base: Text | None = None


@router.get("/versus")
def show_versus(server: Server, query: Annotated[VersusQuery, Query()]) -> Response:
    with server.database.read() as connection:
        benchmark = load_benchmark(connection, server.config, query)
        choice = choose(benchmark, query)
        table = load_results_table(connection, choice.snapshot, benchmark.name)
        palette = Palette(connection)
    # Providers that this snapshot lacks stay in the menu, so that choosing another commit keeps the pair.
    absent = sorted(benchmark.providers - {column.provider for column in table.columns})
    columns = {column.label: column for column in [*table.columns, *map(ProviderColumn, absent)]}
    for field, label in (("provider", query.provider), ("base", query.base)):
        # A label is a provider's name, followed by its timing method in brackets if it has several.
        names = {label, (label or "").rpartition(" (")[0]}
        benchmark.require(field, label, bool(names & benchmark.providers))
    column, base = _pair(columns, query)
    metric = choose_metric(table.metrics, query.metric)
    pair = list(dict.fromkeys([base, column]))
    pinned = {"provider": column.label, "base": base.label}
    with server.database.read() as connection:
        providers = [each.provider for each in pair]
        share_menu = snapshot_share_menu(connection, "/versus", query, benchmark, choice, providers, **pinned)
        devices = _on_each_device(connection, benchmark, choice.snapshot, column, base)
    if query.format:
        return share_menu.export(query.format, table.records(pair, base))
    return render(
        "versus.html",
        benchmark=benchmark,
        share_menu=share_menu,
        devices=devices,
        # The other tabs know a provider by its plain name.
        query=query.model_copy(update={"provider": query.provider and column.provider}),
        choice=choice,
        table=table,
        metric=metric,
        palette=palette,
        labels=list(columns),
        column=column,
        base=base,
        pair=pair,
        unknown=[name for name in (query.provider, query.base) if name and name not in columns],
        speedups=table.speedups(column, base),
        panels=[
            (
                panel,
                rate_figure(panel, pair, metric, table.ceilings, palette),
                ratio_figure(panel, column, base, palette),
            )
            for panel in panels_of(table.rows, table.info.sweep)
        ],
    )


def _on_each_device(
    connection: sa.Connection,
    benchmark: BenchmarkSelection,
    shown: Snapshot,
    column: ProviderColumn,
    base: ProviderColumn,
) -> list[tuple[Snapshot, Speedups | None]]:
    """Gives the speed-ups of the shown snapshot and of each other device's default, if there are others."""
    if len(benchmark.devices) == 1:
        return []
    snapshots = [
        shown
        if device == shown.run.device
        else default_snapshot([each for each in benchmark.snapshots if each.run.device == device])
        for device in benchmark.devices
    ]
    return [
        (each, load_results_table(connection, each, benchmark.name).speedups(column, base))
        for each in snapshots
    ]


def _pair(columns: dict[str, ProviderColumn], query: VersusQuery) -> tuple[ProviderColumn, ProviderColumn]:
    def first(*labels: str | None, but: str | None) -> str:
        return next(
            (label for label in labels if label and label in columns and label != but), next(iter(columns))
        )

    base = query.base if query.base in columns else None
    provider = query.provider if query.provider in columns else None
    usual = "1cta" if "2cta" in columns else None
    base = base or first(usual, "torch", *reversed(columns), but=provider)
    return columns[provider or first("2cta", *columns, but=base)], columns[base]
