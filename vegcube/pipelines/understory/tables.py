"""The understory job's tables."""

from decimal import Decimal

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.models.scores import score
from vegcube.pipelines.understory.analysis import UNDERSTORY
from vegcube.pipelines.understory.study import Study

_REASONS = {
    "time": "Outside the time",
    "beam": "From a coverage beam",
    "quality": "Failed the quality flag",
    "degrade": "Degraded pointing or position",
    "sensitivity": "Too little sensitivity",
    "fill": "Fill values",
    "repeated": "Repeated in another file",
    "season": "In no season",
    "value": "Without the variable",
    "mask": "Outside the mask",
    "cloud": "Under cloud",
}


def filter_table(study: Study) -> pd.DataFrame:
    """What each step dropped, in the order in which they ran."""
    dropped = study.footprints.dropped
    steps = {text: dropped[step] for step, text in _REASONS.items() if step in dropped}
    table = pd.Series({"In the area": 0} | steps, name="dropped").rename_axis("step").reset_index()
    return table.assign(
        left=len(study.footprints.table) + sum(steps.values()) - table.dropped.cumsum()
    )


def footprint_table(study: Study) -> pd.DataFrame:
    """The footprints that were used, in a form that `read_gedi` reads again."""
    held_out = pd.concat(model.held_out_.prediction for model in study.models.values())
    return located(study.footprints.table.assign(held_out_prediction=held_out))


def plot_pairs(study: Study) -> pd.DataFrame:
    """The `observed` understory and the map's `prediction`, in the plots that have both."""
    names = {"understory_observed": "observed", "understory_mapped": "prediction"}
    plots = pd.DataFrame(study.plots).reindex(columns=list(names))
    return plots.rename(columns=names).dropna()


def score_table(study: Study) -> pd.DataFrame:
    names = study.analysis.names
    scores = {names[season]: model.scores_ for season, model in study.models.items()}
    if len(pairs := plot_pairs(study)) > 2:
        own = score(pairs.observed, pairs.prediction).to_pandas()
        scores[UNDERSTORY] = own.to_frame("field plots").T
    table = pd.concat(scores, names=["map", "split"]).reset_index()
    return table.astype({"n": int})


def feature_table(study: Study) -> pd.DataFrame:
    rankings = {
        study.analysis.names[season]: model.ranking_.assign(window=model.window_)
        for season, model in study.models.items()
    }
    return pd.concat(rankings, names=["map", "feature"]).reset_index()


def map_table(study: Study, totals: xr.Dataset) -> pd.DataFrame:
    """Each map's area, its mean, and the shares that are negative and applicable."""
    sums = pd.DataFrame(
        {name: totals[f"{name}_totals"].to_pandas() for name in study.analysis.edges}
    ).T
    shares = sums.div(sums.area.replace(0, np.nan), axis=0).assign(area=sums.area)
    shares.columns = pd.Index(["area_km2", "mean", "negative_share", "applicable_share"])
    return shares.rename_axis("map").reset_index()


def located(points: pd.DataFrame) -> pd.DataFrame:
    """As decimals, since a table's floats are cut to six figures, which is a hundred metres."""
    x, y = (
        axis.map("{:.7f}".format).map(Decimal) for axis in (points.geometry.x, points.geometry.y)
    )
    return pd.DataFrame(points.drop(columns="geometry")).assign(longitude=x, latitude=y)
