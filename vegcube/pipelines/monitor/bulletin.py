"""The bulletin: the zones in words, and their part of the report."""

import math

import numpy as np
import pandas as pd
from markupsafe import Markup

from vegcube.cube.dates import DAYS_PER_YEAR
from vegcube.cube.health import DEFICIT_EDGES, DEFICIT_NAMES
from vegcube.cube.zones import Zones
from vegcube.pipelines.monitor.bulletin_charts import chart_data
from vegcube.pipelines.monitor.districts import Districts
from vegcube.pipelines.monitor.ranking import DORMANT, GROWING
from vegcube.pipelines.report import words
from vegcube.pipelines.report.figures import NO_DATA, PALE
from vegcube.pipelines.report.page import Section, template
from vegcube.pipelines.stages import Run

MOST_ZONES = 300
_LONGEST_NAME = 80

_DEFICITS = DEFICIT_NAMES[:3]
_COLOURS = "#543005", "#a6611a", "#dfc27d", PALE, "#5ab4ac"
_TITLES = "Extreme deficit", "Severe deficit", "Moderate deficit", "Normal", "Above normal"
_CLASSES = dict(zip(DEFICIT_NAMES, zip(_TITLES, _COLOURS, strict=True), strict=True))


def findings(districts: Districts) -> list[str]:
    """The headline, then the zones that stand out."""
    table, labels = districts.table, _labels(districts.zones)
    growing = table[table.status == GROWING]
    dry = growing[growing["class"].isin(_DEFICITS)]
    others = table.status[table.status != GROWING].value_counts()
    left_out = ", ".join(f"{count:,} {status}" for status, count in others.items())
    left_out = f"Not ranked as growing now: {left_out}." if left_out else ""
    dormant = table[table.status == DORMANT]
    ended, still = ((dormant[name] < DEFICIT_EDGES[2]).sum() for name in ("vci3m", "latest_vci3m"))
    if ended or still:
        left_out += (
            f" Of those out of season, {ended:,} ended their growing months in deficit, and "
            f"{still:,} {'is' if still == 1 else 'are'} in deficit for this time of year."
        )
    if growing.empty:
        return ["No zone is in its growing months with a recent clear view.", left_out]
    zones = words.count(len(growing), "growing zone" if left_out else "zone")
    last = districts.period.end(pd.DatetimeIndex(growing.time)).max() - pd.Timedelta(days=1)
    verdict = f"{f'{len(dry):,}' if len(dry) else 'None'} of {zones}"
    verdict += " are" if len(dry) > 1 else " is"
    if len(growing) == 1:
        verdict = f"{labels[growing.zone.iloc[0]]} is{' not' * dry.empty}"
    sentences = [
        f"{verdict} in vegetation deficit in the three months to {words.days(last, last)}."
    ]
    for _, row in dry[:3].iterrows():
        severe = row.severe_days > 0
        outlook = f", and the forecast is {row.outlook}" if row.get("outlook") else ""
        sentences.append(
            f"{labels[row.zone]} has been in {'severe or extreme ' * severe}deficit for "
            f"{_duration(row.severe_days if severe else row.deficit_days)} "
            f"(VCI3M {_whole(row.vci3m)}){outlook}."
        )
    if (growing.change <= -1).any():
        row = growing.loc[growing.change.idxmin()]
        sentences.append(
            f"The sharpest fall in a month is in {labels[row.zone]}: "
            f"from {_whole(row.vci3m - row.change)} to {_whole(row.vci3m)}."
        )
    return [sentence for sentence in (*sentences, left_out) if sentence]


def summary(districts: Districts) -> dict[str, int]:
    """The headline's figures."""
    growing = districts.table["class"][districts.table.status == GROWING]
    counts = len(districts.table), len(growing), int(growing.isin(_DEFICITS).sum())
    return dict(zip(("zones", "zones_growing", "zones_in_deficit"), counts, strict=True))


def sections(run: Run, districts: Districts, index: str) -> list[Section]:
    """The bulletin's part of the report."""
    from plotly.offline import get_plotlyjs

    table, parts = districts.table[:MOST_ZONES], template(__package__, "bulletin.html").module
    labels = np.take(_labels(districts.zones), table.zone).tolist()
    data = {
        "names": labels,
        "index": index,
        "classes": list(_CLASSES.values()),
        "edges": DEFICIT_EDGES,
        "noData": NO_DATA,
        **chart_data(run, districts, table.zone.to_numpy()),
    }
    rows = [_row(row, districts) for _, row in table.iterrows()]
    more = len(districts.table) - len(table)
    return [
        Section(
            "Zones, the most urgent first",
            "VCI3M is the mean Vegetation Condition Index of three months, from the worst on "
            "record (0) to the best (100). Zones in their growing months come first, by class, "
            "then by VCI3M plus its change. Others show their last growing date."
            + f" {more:,} more zones are in tables/zones.csv."
            * bool(more),
            markup=parts.ranking(labels, rows, "outlook" in table),
        ),
        Section(
            "Map",
            "VCI3M on the recent dates, and at this time of year in earlier years. Point at a "
            "place for its value. The open zone has a heavy outline.",
            markup=parts.map(_CLASSES.values(), NO_DATA),
        ),
        Section(
            "Zones over time",
            "VCI3M of the most urgent zones. A zone's row is thin outside its growing months.",
            markup=parts.history(_CLASSES.values(), NO_DATA),
        ),
        Section(
            "A zone's season",
            f"Smoothed {index} against the middle 80% of the reference years. Open circles are "
            "provisional."
            + " The forecast's range is the mean of its pixels' ranges."
            * ("outlook" in table),
            markup=parts.season(labels, data, Markup(get_plotlyjs())),
        ),
    ]


def _labels(zones: Zones) -> list[str]:
    return [
        name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…" for name in zones.labels
    ]


def _whole(value: float) -> int:
    """Rounded down, so that a value never seems to be in the class above its own."""
    return math.floor(value)


def _duration(days: float) -> str:
    if days < 56:
        return words.count(int(days), "day")
    return words.count(round(days * 12 / DAYS_PER_YEAR), "month")


def _row(row: pd.Series, districts: Districts) -> dict[str, str]:
    if pd.isna(row.vci3m):
        return {
            "state": "Outside the cube" if not row.inside_share else "No data",
            "colour": NO_DATA,
        }
    state, colour = _CLASSES[row["class"]]
    ahead = row.get("forecast_percent_from_normal", np.nan)
    share = sum(row[f"{name}_share"] for name in _DEFICITS)
    last = districts.period.end(pd.DatetimeIndex([row.time]))[0] - pd.Timedelta(days=1)
    return {
        "state": state,
        "colour": colour,
        "remark": "" if row.status == GROWING else f"{row.status}; as of {words.days(last, last)}",
        "value": str(_whole(row.vci3m)),
        "change": "" if pd.isna(row.change) else f"{round(row.change):+d}".replace("+0", "0"),
        "duration": _duration(row.deficit_days) if row.deficit_days else "",
        "share": words.percent(share),
        "outlook": "" if pd.isna(ahead) else f"{row.outlook} ({round(ahead):+d}% from normal)",
    }
