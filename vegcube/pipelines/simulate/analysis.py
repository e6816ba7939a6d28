"""What the simulate job does to each tile."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.cube.areas import pixel_areas
from vegcube.cube.bias import adjust_bias
from vegcube.cube.condition import STRESSED_BELOW, vci
from vegcube.cube.dates import Span
from vegcube.cube.smoothing import smooth
from vegcube.cube.trends import trend
from vegcube.models.simulator.estimator import NdviSimulator
from vegcube.models.simulator.places import classes_on
from vegcube.models.simulator.records import wanted_days
from vegcube.models.simulator.skill import (
    day_of_year_mean,
    sensitivity,
    skill_from_sums,
    skill_terms,
)
from vegcube.pipelines.simulate.study import Study
from vegcube.pipelines.steps import TREND_STATISTICS

TARGETS = "ndvi", "vci"
PIXELS = "training area", "unseen pixels"

_SPACE = "y", "x"
_MAPPED_SCORES = ["r2", "baseline_r2", "anomaly_r2", "rmse"]


def analyse(study: Study, tile: xr.Dataset) -> xr.Dataset:
    """The series and maps of one tile, and its totals by class for the report."""
    history, cover = study.history(tile), tile.get("land_cover")
    weather = study.weather(tile)
    names = classes_on(weather, cover).where(history.notnull().any("time"), "")
    member = names == xr.DataArray(study.classes, {"class": study.classes})
    model = study.model.adapt(weather, history, cover) if study.model and member.any() else None

    def simulate(weather: xr.Dataset, dates: Any = None) -> xr.DataArray:
        if model:
            known = weather.where(member.any("class"))
            return model.predict(known, dates=dates, period=study.period)
        labels = wanted_days(weather.indexes["time"], dates, study.period)[0]
        return xr.full_like(names, np.nan, np.float32).expand_dims(time=labels).copy()

    simulated = simulate(weather).assign_attrs(long_name="NDVI simulated from weather", units="1")
    smoothed = smooth(tile.ndvi, **study.steps["smooth"]).reindex(time=simulated.time)
    areas = pixel_areas(tile).astype(float) * member
    result = xr.Dataset(
        {
            "smoothed": smoothed,
            "vci": vci(smoothed, **study.steps["vci"]),
            "simulated": simulated,
            "simulated_vci": vci(simulated, **study.steps["vci"]),
            "unseen": simulated.notnull().any("time").where(lambda known: known)
            * study.is_held(tile),
        }
    )
    result["unseen"] = _map(result.unseen, "1 in blocks that the network never saw")
    paired = Span(study.training.first, study.testing.last).contains(result.indexes["time"])
    result.update(_trends(study, smoothed[paired], ""))
    result.update(_trends(study, simulated[paired], "simulated_"))
    if (~paired).sum() >= study.period.per_year:
        result.update(_trends(study, simulated, "whole_"))
    result["series"] = _totals(areas, smoothed, simulated, result.simulated_vci)
    result["observed_stress"] = _totals(areas, smoothed, smoothed, result.vci)
    result.update(_scores(study, result, history, member))
    result["effects"] = _effects(study, model, weather, smoothed, member)
    result["beyond_range"] = _beyond(model, weather, result.unseen)

    if scenario := study.scenario(tile):
        scenario = adjust_bias(scenario, weather) if study.adjust else scenario
        future = simulate(scenario, study.keep).assign_attrs(simulated.attrs)
        # Scaled by itself, a scenario could never be more stressed than usual.
        usual = simulated[study.reference.contains(result.indexes["time"])]
        condition = vci(future, **dict[str, Any](study.steps["vci"], reference=usual))
        horizon = study.horizon(future.indexes["time"], weather.indexes["time"])
        last = future.indexes["time"][horizon]
        days = scenario.time.dt.year.isin(range(last[0].year, last[-1].year + 1)).values
        change = (future[horizon] - day_of_year_mean(usual, last)).mean("time")
        stress = (condition[horizon] < STRESSED_BELOW).where(condition[horizon].notnull())
        outlook = _trends(study, future, "scenario_").assign(
            scenario=future,
            scenario_vci=condition,
            scenario_change=_map(change, "mean change of NDVI from the reference"),
            scenario_stress=_map(stress.mean("time"), "share of dates under stress"),
            scenario_beyond_range=_beyond(model, scenario.isel(time=days), result.unseen),
            scenario_series=_totals(areas, future, future, condition),
        )
        result.update(outlook.rename(time="scenario_time"))
    return result


def _map(values: xr.DataArray, title: str) -> xr.DataArray:
    return values.astype(np.float32).drop_attrs(deep=False).assign_attrs(long_name=title, units="1")


def _trends(study: Study, series: xr.DataArray, prefix: str) -> xr.Dataset:
    trends = trend(series, **study.steps["trend"]).drop_vars(TREND_STATISTICS)
    return trends.rename({name: f"{prefix}{name}" for name in trends})


def _totals(
    areas: xr.DataArray, observed: xr.DataArray, simulated: xr.DataArray, condition: xr.DataArray
) -> xr.DataArray:
    """By class and date, the areas and area-weighted sums behind the report's lines."""
    both = observed.notnull() & simulated.notnull()
    parts = {
        "paired": both,
        "paired_observed": observed.where(both, 0),
        "paired_simulated": simulated.where(both, 0),
        "area": simulated.notnull(),
        "sum": simulated.fillna(0),
        "assessed": condition.notnull(),
        "stressed": condition < STRESSED_BELOW,
    }
    sums = [xr.dot(areas, part, dim=_SPACE, optimize=True) for part in parts.values()]
    return xr.concat(sums, pd.Index(list(parts), name="total")).drop_attrs(deep=False)


def _scores(
    study: Study, result: xr.Dataset, history: xr.DataArray, member: xr.DataArray
) -> xr.Dataset:
    """Each pixel's scores on the held-out years, and the sums behind those of any group."""
    time = result.indexes["time"]
    test, early = result.isel(time=study.testing.contains(time)), study.training.contains(time)
    sides = {
        "ndvi": (test.smoothed, test.simulated, day_of_year_mean(history, test.time)),
        "vci": (test.vci, test.simulated_vci, day_of_year_mean(result.vci[early], test.time)),
    }
    groups = (member & (result.unseen == xr.DataArray([0, 1], {"pixels": list(PIXELS)}))) * 1.0
    scores, sums = xr.Dataset(), []
    for target, series in sides.items():
        terms = skill_terms(*series)
        maps = skill_from_sums(terms.sum("time"))
        for name in _MAPPED_SCORES:
            title = f"{name} of {target.upper()} on held-out years"
            scores[name if target == "ndvi" else f"vci_{name}"] = _map(maps[name], title)
        grouped = terms.map(lambda term: xr.dot(term, groups, dim=_SPACE, optimize=True))
        sums.append(grouped.to_dataarray("term").rename(time="test_time"))
    return scores.assign(sums=xr.concat(sums, pd.Index(TARGETS, name="target")))


def _effects(
    study: Study,
    model: NdviSimulator | None,
    weather: xr.Dataset,
    observed: xr.DataArray,
    member: xr.DataArray,
) -> xr.DataArray:
    """By class, the count and summed sensitivity of some of the tile's pixels."""
    labels = {
        "effect": ["count", "squared_change", "added_error"],
        "variable": study.variables,
        "class": study.classes,
    }
    totals = xr.DataArray(np.zeros([len(names) for names in labels.values()]), labels)
    shares = xr.DataArray([study.probed.get(name, 1) for name in study.classes], dims="class")
    chances = (member * shares).sum("class").transpose(*_SPACE).values
    corner = np.array([member.y[0], member.x[0]], float).view(np.uint32)  # It seeds the draw.
    places = np.argwhere(np.random.default_rng(corner).random(chances.shape) < chances)
    if model and len(places):
        probes = {axis: xr.Variable("probe", at) for axis, at in zip(_SPACE, places.T, strict=True)}
        options = {"dates": study.testing, "period": study.period}
        found = sensitivity(model, weather.isel(probes), observed.isel(probes), **options)
        known = found.added_error.notnull()
        parts = [known * 1.0, (found.change**2).where(known, 0), found.added_error.fillna(0)]
        by_class = xr.dot(xr.concat(parts, "effect"), member.isel(probes), dim="probe")
        totals.values = by_class.transpose(*totals.dims).values
    return totals


def _beyond(model: NdviSimulator | None, weather: xr.Dataset, known: xr.DataArray) -> xr.DataArray:
    share = model.beyond_range(weather)["any"] if model else known
    return _map(
        share.where(known.notnull()), "share of days with weather beyond the training range"
    )
