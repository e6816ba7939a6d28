"""The tables of the plots job."""

import warnings

import geopandas
import numpy as np
import pandas as pd
import xarray as xr

from vegcube.cube.errors import DataWarning
from vegcube.cube.grid import grid_of
from vegcube.cube.zonal_statistics import zonal
from vegcube.models.selection import variance_inflation
from vegcube.models.spatial.choice import BestModel
from vegcube.models.spatial.moran import correlogram, morans_i
from vegcube.pipelines.plots.recipe import HECTARE, PlotsRecipe
from vegcube.pipelines.plots.study import KRIGING, Sample
from vegcube.pipelines.plots.survey import ZONE, Polygons

FITTED, HELD_OUT = "fitted", "held out"


def residuals(choice: BestModel, sample: Sample) -> dict[tuple[str, str], np.ndarray]:
    """Observed less predicted, by model and kind. Kriging passes through the plots it is given."""
    found = {}
    for name, model in choice.models_.items():
        if name != KRIGING:
            found[name, FITTED] = model.predict(sample.predictors.table, sample.points)
        found[name, HELD_OUT] = choice.comparison_.spatial(name).predicted.to_numpy()
    return {key: sample.target.to_numpy() - values for key, values in found.items()}


def residual_tables(
    recipe: PlotsRecipe, choice: BestModel, sample: Sample
) -> dict[str, pd.DataFrame]:
    """Global Moran's I, each plot's residual and local I, and the correlograms."""
    overall, local, bands = [], [], []
    for (name, kind), errors in residuals(choice, sample).items():
        labels = {"model": name, "residuals": kind}
        found = morans_i(errors, sample.points, neighbours=recipe.residuals.neighbours)
        overall.append(labels | {key: getattr(found, key) for key in ("I", "expected", "z", "p")})
        local.append(
            pd.DataFrame({**labels, "row": sample.target.index, "residual": errors, **found.local})
        )
        if kind == FITTED:
            steps = correlogram(errors, sample.points, step=recipe.residuals.step)
            bands.append(pd.DataFrame({**labels, **steps}))
    return {
        "morans_i": pd.DataFrame(overall),
        "residuals": pd.concat(local),
        "correlogram": pd.concat(bands),
    }


def plot_table(choice: BestModel, sample: Sample) -> pd.DataFrame:
    """What the models saw of each plot, by its row in the file."""
    table = sample.predictors.table.copy()
    for name, labels in sample.predictors.categories.items():
        table[name] = table[name].map(dict(enumerate(labels))) if labels else table[name]
    if sample.groups != ZONE:
        table = table.drop(columns=ZONE)
    x, y = sample.points.T
    first = {"row": table.index, "x": x, "y": y, "block": choice.comparison_.blocks}
    first = pd.DataFrame(first | {"observed": sample.target}, table.index)
    return first.join(table, rsuffix=" (predictor)")


def term_table(choice: BestModel, sample: Sample) -> pd.DataFrame:
    """Each model's terms, with their VIF and, if it has any, their coefficients."""
    parts = []
    for name, prepared in choice.models_.items():
        model, terms = prepared.model_, prepared.transform(sample.predictors.table)
        part = pd.DataFrame({"model": name, "term": ["intercept", *terms]})
        part["vif"] = [np.nan, *variance_inflation(terms)]
        if hasattr(model, "coef_"):
            values = np.column_stack([model.intercept_, np.atleast_2d(model.coef_)])
            part["coefficient"] = np.median(values, axis=0)
            if len(values) > 1:
                part["lowest"], part["highest"] = values.min(axis=0), values.max(axis=0)
            else:
                part["standard_error"] = model.standard_errors_
        parts.append(part)
    return pd.concat(parts)


def local_table(choice: BestModel, sample: Sample) -> pd.DataFrame | None:
    """The coefficients of the GWRs and GWDNNs at each plot."""
    parts = []
    for name, prepared in choice.models_.items():
        if not hasattr(model := prepared.model_, "coefficients"):
            continue
        index = pd.MultiIndex.from_product(
            [[name], sample.target.index, ["intercept", *prepared.terms_]],
            names=["model", "row", "term"],
        )
        columns = {"coefficient": np.column_stack([model.intercept_, model.coef_])}
        if hasattr(model, "t_values_"):
            columns |= {
                "standard_error": model.standard_errors_,
                "t": model.t_values_,
                "significant": model.significant_,
                "local_r2": np.repeat(model.local_r2_, len(prepared.terms_) + 1),
            }
        parts.append(pd.DataFrame({key: one.ravel() for key, one in columns.items()}, index))
    return pd.concat(parts).reset_index() if parts else None


def compartment_table(recipe: PlotsRecipe, sample: Sample, maps: xr.Dataset) -> pd.DataFrame:
    """The map's mean in each compartment, and its total over the part that is mapped."""
    table = _by_zone(maps, zones) if (zones := recipe.survey.zones) else _whole(maps)
    observed = sample.target.groupby(sample.predictors.table[ZONE].astype(int))
    table.insert(2, "plots", observed.size().reindex(table.index, fill_value=0))
    table.insert(3, "plot_mean", observed.mean())
    # With plots alone, the map is only a box about them, whose total would mean nothing.
    if (unit := recipe.plots.hectares) and (zones or recipe.stands or recipe.rasters()):
        table.insert(5, "total", table["mean"] * table.area_ha * table.mapped_share / unit)
    return table


def _by_zone(maps: xr.Dataset, zones: Polygons) -> pd.DataFrame:
    layers = maps[["prediction", "applicable", ZONE]].map(lambda one: one.drop_attrs(deep=False))
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # Planning noted them.
        found = zonal(layers, geopandas.GeoSeries(zones.shapes, crs=str(grid_of(maps).crs)))
    found = found.set_index(["variable", "zone"])
    # Cells astride the outer edge have no value, but are no gap in the inputs.
    mapped = found.valid_share["prediction"] / found.valid_share[ZONE]
    return pd.DataFrame(
        {
            "compartment": zones.predictors.categories[ZONE],
            "area_ha": 100 * found.area_km2[ZONE],
            "mean": found["mean"]["prediction"],
            "mapped_share": mapped,
            "applicable_share": found["mean"]["applicable"],
        }
    )


def _whole(maps: xr.Dataset) -> pd.DataFrame:
    cells, cell_area = maps.prediction.count(), abs(grid_of(maps).affine.determinant)
    row = {
        "area_ha": cells * cell_area / HECTARE,
        "mean": maps.prediction.sum(dtype=float) / cells,
        "mapped_share": 1.0,
        "applicable_share": maps.applicable.sum(dtype=float) / cells,
    }
    figures = xr.Dataset(row).compute()
    return pd.DataFrame([{"compartment": "whole map"} | {key: float(figures[key]) for key in row}])
