"""The forecast zone by zone."""

from vegcube.pipelines.report import words
from vegcube.pipelines.report.page import Section
from vegcube.pipelines.stages import RESULT, Run
from vegcube.pipelines.zones import by_zone, publish_series, publish_zones, zone_means

_SHOWN = 20


def zone_section(run: Run, ahead: slice, index: str) -> Section:
    """Publish each zone's means for the periods ahead, and rank the zones by the first."""
    zones, maps = run.recipe.zones.read, run.lazy(RESULT).isel(time=ahead)
    placed = zones.on(run.inputs.first.grid)
    run.notes += placed.notes
    found = by_zone(dict(maps.data_vars), placed)
    means = zone_means(found).rename(stress_chance="expected_stressed_share")
    means = means.assign(found["forecast"][["valid_share", "area_km2"]])
    table = publish_series(run, "zone_forecast", means)
    ranked = table.drop_duplicates("zone").sort_values("expected_stressed_share", ascending=False)
    publish_zones(run, zones, ranked)
    shown = words.table(
        ranked.dropna(subset="expected_stressed_share")[:_SHOWN],
        zone=("Zone", zones.labels.__getitem__),
        forecast=(index, "{:.3f}"),
        vci=("VCI", "{:.0f}"),
        expected_stressed_share=("Expected under stress", words.percent),
    )
    return Section(
        "Zones, the most stressed first",
        "Means for the next period. All zones and periods are in tables/zone_forecast.csv.",
        table=shown,
    )
