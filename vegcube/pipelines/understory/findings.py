"""The understory job's result in words."""

from typing import Any

import numpy as np
import pandas as pd

from vegcube.pipelines.report import words
from vegcube.pipelines.understory.analysis import UNDERSTORY
from vegcube.pipelines.understory.fieldwork import Canopy
from vegcube.pipelines.understory.study import Study

_METHODS = {"svr": "RBF SVR", "forest": "Random forest", "xgboost": "XGBoost"}
_WEAK = 0.25  # An R² under this makes a map little better than its mean.


def title(name: str, *, capital: bool = True) -> str:
    variable, _, season = name.partition("_")
    full = {UNDERSTORY: "understory density", "cover": "canopy cover", "height": "canopy height"}
    text = full.get(variable, variable.upper()) + f" in the {season} season" * bool(season)
    return words.capital(text) if capital else text


def sentences(
    study: Study, means: pd.DataFrame, scores: pd.DataFrame, main: str, units: str
) -> list[str]:
    own, canopy = means.loc[main], study.canopy
    found = [
        f"{title(main)} averages {own['mean']:.3g}{units and ' '}{units} over "
        f"{words.area(own.area_km2)}."
    ]
    if canopy and canopy.is_uneven:
        found[:0] = [
            "The understory map is withheld: the canopy's own growth varies too much.",
            f"{_on_gain(canopy)} Under a mixed or deciduous canopy, leaves on trees would be "
            "mapped as understory. Mask the area to one even, evergreen stand.",
        ]
    elif canopy:
        found += [
            f"It is negative, which can only be error, on {words.percent(own.negative_share)} of "
            "the area.",
            _on_gain(canopy),
        ]
    for row in scores[scores.split != "random 80/20"].itertuples():
        where = "field plots" if row.map == UNDERSTORY else "footprints in held-out blocks"
        weak = " That is weak: trust the mean more than the pattern." * (not row.r2 >= _WEAK)
        found.append(
            f"{title(str(row.map))} has R² {row.r2:.2f} and RMSE {row.rmse:.2g} on {row.n:,} "
            f"{where}.{weak}"
        )
    if main == UNDERSTORY and UNDERSTORY not in set(scores["map"]):
        found.append("No field plots of the understory check its map.")
    outside = words.percent(1 - own.applicable_share)
    return [*found, f"The imagery is unlike that at any footprint on {outside} of the area."]


def _on_gain(canopy: Canopy) -> str:
    k, spread, plots = canopy.gain.k, canopy.gain.spread, canopy.gain.plots
    if np.isnan(spread):
        return (
            f"k = {k:.3g} was given without its spread, so nothing shows that the canopy is even "
            "and evergreen, as the map takes it to be."
        )
    return (
        f"The trees gain k = {k:.3g} in PAVD, with a standard deviation of {spread:.2g}"
        f"{f' among {plots} plots' * bool(plots)}, against an understory signal of "
        f"{canopy.signal:.2g}; the limit is {canopy.most_spread:g} times that."
    )


def maps_in_words(means: pd.DataFrame) -> pd.DataFrame:
    return words.table(
        means,
        map=("Map", title),
        area_km2=("Area", words.area),
        mean=("Mean", "{:.3g}"),
        negative_share=("Negative", words.percent),
        applicable_share=("Applicable", words.percent),
    )


def scores_in_words(scores: pd.DataFrame) -> pd.DataFrame:
    return words.table(
        scores,
        map=("Map", title),
        split=("Held out", str),
        n=("Count", "{:,}"),
        r2=("R²", "{:.2f}"),
        rmse=("RMSE", "{:.3g}"),
        relative_rmse=("rRMSE", "{:.0%}"),
        coverage=("In interval", "{:.0%}"),
    )


def filters_in_words(filters: pd.DataFrame) -> pd.DataFrame:
    return words.table(
        filters[(filters.dropped > 0) | (filters.index == 0)],
        step=("Step", str),
        dropped=("Dropped", lambda count: f"{count:,}" if count else ""),
        left=("Left", "{:,}"),
    )


def method(recipe: Any, study: Study, titles: dict[str, str]) -> dict[str, str]:
    facts = {}
    for season, model in study.models.items():
        regressor, count = model.regressor_, len(model.held_out_)
        settings = ", ".join(f"{name} {value:.3g}" for name, value in regressor.settings().items())
        drawn = f"{regressor.n_rows_:,} drawn at random from " * (regressor.n_rows_ < count)
        span = str(recipe.gedi_span(season)).replace("../..", "any time")
        facts[titles[season]] = (
            f"{_METHODS[model.method]} ({settings}) on {drawn}{count:,} footprints of {span}, with "
            f"{len(model.features_)} features as means over {model.window_:g} × {model.window_:g} "
            "pixels"
        )
    if recipe.gedi.variable == "pavd":
        heights = (
            "{:g} to {:g} m".format(*recipe.gedi.heights) if recipe.gedi.heights else "all heights"
        )
        profile = recipe.gedi_options.get("profile", recipe.gedi.profile)
        facts["PAVD"] = f"The sum of the 5 m layers of GEDI's {profile}, over {heights}"
    return facts


def summary(study: Study, means: pd.DataFrame, scores: pd.DataFrame) -> dict[str, Any]:
    honest = scores[scores.split != "random 80/20"].set_index("map")[["r2", "rmse"]]
    figures = {
        "footprints": len(study.footprints.table),
        "dropped": study.footprints.dropped,
        "gedi_files": study.footprints.files,
        "maps": means.set_index("map").join(honest).to_dict("index"),
    }
    if canopy := study.canopy:
        gain = {"k": canopy.gain.k, "k_spread": canopy.gain.spread, "signal": canopy.signal}
        figures |= gain | {"withheld": canopy.is_uneven}
    return figures
