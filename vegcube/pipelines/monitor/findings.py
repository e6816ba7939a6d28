"""The monitor's result in words."""

from typing import Any

import pandas as pd

from vegcube.cube.condition import CLASS_NAMES, STRESSED_BELOW
from vegcube.cube.periods import Period
from vegcube.pipelines.report import words
from vegcube.pipelines.report.maps import TRENDS
from vegcube.pipelines.stages import Run

_CLEAR_ENOUGH = 0.5  # A date speaks for the area if it has a VCI on this much of the usual part.
_TESTS = {
    "auto": "Mann-Kendall test within seasons, allowing for correlation within and between years",
    "original": "textbook Mann-Kendall test, which finds too many trends in sub-annual series",
    "seasonal": "seasonal Mann-Kendall test, with seasons taken as independent",
    "hamed-rao": "Mann-Kendall test with Hamed and Rao's correction",
}


def known_area(condition: pd.DataFrame) -> pd.Series:
    return condition.stressed_km2 + condition.normal_km2 + condition.favourable_km2


def is_clear(known: pd.Series) -> pd.Series:
    """The dates on which enough was known to speak of the whole area."""
    return (known > 0) & (known >= _CLEAR_ENOUGH * known.quantile(0.9))


def latest_clear(known: pd.Series) -> int:
    """The row of the latest clear date, or the last row if there is none."""
    clear = known.index[is_clear(known)]
    return int((clear if len(clear) else known.index)[-1])


def on_condition(condition: pd.DataFrame, period: Period) -> list[str]:
    """The headline, then how it compares with the weeks and the years before."""
    clear = condition[is_clear(known_area(condition))]
    if clear.empty:
        return ["No VCI could be computed: too few clear years, or too little change between them."]
    now, last = clear.iloc[-1], condition.iloc[-1]
    unknown = now.unknown_km2 / (now.unknown_km2 + known_area(clear).iloc[-1])
    partly = bool(unknown >= 0.05)
    later = now.last_day + pd.Timedelta(days=1), last.last_day
    sentences = [
        f"{words.percent(now.stressed_share).capitalize()} of the {'assessed ' * partly}area "
        f"({words.area(now.stressed_km2)}) was under vegetation stress "
        f"{'on' if now.time == now.last_day else 'from'} {words.days(now.time, now.last_day)}.",
        _among_years(clear, period),
        _since_before(clear),
        partly and f"{words.percent(unknown)} of the area has no VCI for these days.",
        now.time != last.time and f"Too little was seen of {words.days(*later)} to judge it.",
        _provisional(condition),
        _worst_year(condition, period),
    ]
    return [sentence for sentence in sentences if sentence]


def _provisional(condition: pd.DataFrame) -> str | None:
    if not condition.provisional.any():
        return None
    first = condition.time[condition.provisional].iloc[0]
    return f"Values from {words.days(first, first)} on are provisional until later data arrives."


def _among_years(clear: pd.DataFrame, period: Period) -> str | None:
    numbers = period.number(pd.DatetimeIndex(clear.time))
    shares = clear.stressed_share[numbers == numbers[-1]].round(6)
    if len(shares) < 3:
        return None
    larger, smaller = (shares > shares.iloc[-1]).sum(), (shares < shares.iloc[-1]).sum()
    if 2 * (same := len(shares) - larger - smaller) > len(shares):  # A rank would mean nothing.
        return f"That is usual for this time of year, as it was in {same} of {len(shares)} years."
    tie = "joint " if same > 1 else ""
    end = "largest" if larger <= smaller else "smallest"
    return (
        f"That is the {tie}{words.ordinal(min(larger, smaller) + 1)}{end} stressed share for this "
        f"time of year in {len(shares)} years; the median is {words.percent(shares.median())}."
    )


def _since_before(clear: pd.DataFrame) -> str | None:
    if len(clear) < 2:
        return None
    before, now = clear.iloc[-2], clear.iloc[-1]
    return (
        f"Mean VCI was {now.mean_vci:.0f} (under {STRESSED_BELOW} is stress). For "
        f"{words.days(before.time, before.last_day)} it was {before.mean_vci:.0f}, "
        f"with {words.percent(before.stressed_share)} stressed."
    )


def _worst_year(condition: pd.DataFrame, period: Period) -> str | None:
    shares = condition.stressed_share.where(is_clear(known_area(condition)))
    means = shares.rolling(period.per_year, period.per_year // 2).mean()[period.per_year - 1 :]
    if means.isna().all():
        return None
    end = int(means.idxmax())
    first, last = condition.time[end - period.per_year + 1], condition.last_day[end]
    return (
        f"The worst twelve months on record ran from {words.days(first, last)}, with "
        f"{words.percent(means[end])} of the area stressed on average."
    )


def on_trend(trends: pd.DataFrame, index: str, span: str, options: Any) -> str:
    """How much of the area has changed significantly, set against what chance would give."""
    if not trends.area_km2.sum():
        return "No pixel has enough clear years for a trend."
    rows = trends.set_index("category")

    def part(code: int) -> str:
        if not rows.share[code]:
            return "none of the area"
        decade = 10 * rows.mean_slope_per_year[code]
        return f"{words.percent(rows.share[code])} of the area ({decade:+.2g} a decade)"

    # The other tests take neighbouring dates for more independent than they are.
    chance = f"{'about' if options.test == 'auto' else 'at least'} {100 * options.alpha / 2:.2g}%"
    return (
        f"From {span}, {index} rose significantly on {part(2)} and fell on {part(-2)}. "
        f"Chance alone would mark {chance} each way."
    )


def classes_in_words(now: pd.Series) -> pd.DataFrame:
    names = {name: name.capitalize() for name in CLASS_NAMES} | {"unknown": "No VCI"}
    rows = [(label, now[f"{name}_km2"], now.get(f"{name}_share")) for name, label in names.items()]
    return words.table(
        pd.DataFrame(rows, columns=["name", "area", "share"]),
        name=("Class", str),
        area=("Area", words.area),
        share=("Share", words.percent),
    )


def trends_in_words(trends: pd.DataFrame, index: str) -> pd.DataFrame:
    return words.table(
        trends[trends.area_km2 > 0],
        category=("Category", lambda code: TRENDS[code][0]),
        area_km2=("Area", words.area),
        share=("Share", words.percent),
        mean_slope_per_year=(f"{index} a decade", lambda slope: f"{10 * slope:+.2g}"),
    )


def method(run: Run, reference: dict[str, Any], area: float) -> dict[str, str]:
    recipe, trend = run.recipe, run.recipe.trend
    smooth = recipe.smooth.model_copy(update=recipe.steps(run.inputs.template)["smooth"])
    window = f"{smooth.window} dates" if isinstance(smooth.window, int) else smooth.window
    envelope = ", upper envelope" if smooth.envelope else ""
    curve = f"Savitzky-Golay of order {smooth.order} over {window}"
    if smooth.window == 1:
        curve = "None"
    elif smooth.method == "whittaker":
        fixed = isinstance(smooth.penalty, int | float)
        curve = "Whittaker, with " + (
            f"a penalty of {smooth.penalty:g}" if fixed else "each pixel's penalty by V-curve"
        )
    steady = "; the latest dates steadied by the usual season" * smooth.steady
    period = reference.get("reference_period")
    extremes = f"each {period} period of the year" if period else "all dates"
    years = f"{reference['reference_first']} to {reference['reference_last']}"
    months = f", in months {', '.join(map(str, trend.months))}" if trend.months else ""
    return {
        "Area": f"{words.area(area)} with at least one usable observation",
        "Smoothing": f"{curve}{envelope}{steady}",
        "VCI": f"Extremes of {extremes}, from {years}",
        "Trend": f"Sen's slope and the {_TESTS[trend.test]}{months}",
    }
