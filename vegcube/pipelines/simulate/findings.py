"""The simulate job's result in words."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.models.simulator.estimator import NdviSimulator
from vegcube.pipelines.report import words
from vegcube.pipelines.simulate.study import Study
from vegcube.pipelines.simulate.tables import ALL

_CLEAR_GAIN = 0.05  # A smaller share of the baseline's error is no finding.
_OFTEN_BEYOND = 0.05


def headline(summary: dict[str, float], study: Study) -> str:
    gain = summary["anomaly_r2"]
    verdict = "beats" if gain > 0 else "does worse than"
    verdict = verdict if abs(gain) >= _CLEAR_GAIN else "does about as well as"
    return (
        f"NDVI simulated from weather {verdict} the day-of-year mean in the held-out years "
        f"{years(study.testing)}: the median pixel's R² is {summary['r2']:.2f}, "
        f"against {summary['baseline_r2']:.2f}."
    )


def on_skill(summary: dict[str, float], maps: xr.Dataset) -> list[str]:
    sentences = []
    if np.isfinite(summary["vci_r2"]):
        sentences.append(
            f"For VCI, R² is {summary['vci_r2']:.2f}, against {summary['vci_baseline_r2']:.2f}."
        )
    unseen = maps.where(maps.unseen == 1)
    if unseen.r2.count():
        sentences.append(
            f"On pixels that no network saw, NDVI's R² is {median(unseen.r2):.2f}, "
            f"against {median(unseen.baseline_r2):.2f}."
        )
    return sentences


def on_sensitivity(effects: pd.DataFrame) -> str:
    if effects.empty:
        return "Too little was seen of the held-out years to measure the sensitivity."
    first = effects[effects["class"] == ALL].nlargest(1, "change").iloc[0]
    doubt = "" if first.added_error > 0 else ", but that response doesn't hold in held-out years"
    name = first.variable.replace("_", " ")
    return (
        f"The simulation is most sensitive to {name}, which moves it by {first.change:.2g}{doubt}."
    )


def on_trends(maps: xr.Dataset, span: str) -> str:
    seen, simulated = (10 * median(maps[name]) for name in ("slope", "simulated_slope"))
    if not np.isfinite(seen + simulated):
        return "No pixel has enough clear years for a trend."
    return (
        f"Over {span}, the median pixel's NDVI changed by {seen:+.3f} a decade; "
        f"simulated from the weather, by {simulated:+.3f}."
    )


def on_scenario(study: Study, totals: xr.Dataset, maps: xr.Dataset, horizon: str) -> str:
    past = study.reference.contains(totals.indexes["time"])
    then = totals.series.isel(time=past).sum(["class", "time"])
    usual = float(then.sel(total="stressed") / then.sel(total="assessed"))
    finding = (
        f"In the scenario's {horizon}, the median pixel's NDVI changes by "
        f"{median(maps.scenario_change):+.3f}, and is under stress "
        f"{words.percent(np.nan_to_num(median(maps.scenario_stress)))} of the time, where "
        f"{words.percent(np.nan_to_num(usual))} was usual."
    )
    if (beyond := median(maps.scenario_beyond_range)) > _OFTEN_BEYOND:
        finding += (
            f" That is an extrapolation: on {words.percent(beyond)} of its days the weather is "
            "beyond any that the model learnt on."
        )
    if not median(maps.vci_anomaly_r2) >= _CLEAR_GAIN:
        finding += " Don't rely on it: the model hardly told good years from bad in the test."
    return finding


def skill_in_words(scores: pd.DataFrame) -> pd.DataFrame:
    shown = scores[scores.by != "month"].sort_values("target", kind="stable")
    detailed = (shown.target == "ndvi") & (shown.pixels == scores.pixels.iloc[0])
    return words.table(
        shown[(shown.by == ALL) | detailed],
        target=("Of", str.upper),
        pixels=("Where", words.capital),
        group=("Class or year", words.capital),
        rmse=("RMSE", "{:.3g}"),
        r2=("R²", "{:.2f}"),
        baseline_r2=("R² of the mean", "{:.2f}"),
        anomaly_r2=("Error removed", "{:.0%}"),
    )


def method(study: Study, model: NdviSimulator) -> dict[str, str]:
    epochs = model.history_.groupby("network", sort=False).size()
    trained = ", ".join(f"{name} ({words.count(count, 'epoch')})" for name, count in epochs.items())
    return {
        "Model": f"{model.architecture}, on {', '.join(study.variables)}",
        "Networks": trained,
        "Training": f"Smoothed NDVI of {study.training}, from up to {model.pixels} pixels a class",
        "VCI": f"Extremes of {study.steps['vci']['reference']}",
    }


def median(values: xr.DataArray) -> float:
    return float(pd.Series(values.values.ravel()).median())


def years(span: Any) -> str:
    first, last = span.first.year, span.last.year
    return str(first) if first == last else f"{first} to {last}"
