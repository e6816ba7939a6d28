"""Take any fitted estimator to a lazy map."""

import functools
import inspect
import uuid
from collections.abc import Sequence
from typing import Any

import dask
import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn.utils import get_tags

from vegcube.cube.errors import InputError, suggest
from vegcube.cube.grid import project
from vegcube.cube.measurements import without_fill

_BATCH_ROWS = 2**16  # Bounds whatever a model allocates for each row.
_CHUNK_BYTES = 2**26


def predict_map(
    model: Any, cube: xr.Dataset, *, features: Sequence[str] | None = None, method: str = "predict"
) -> Any:
    """Predict every pixel of a cube, lazily, from the variables named like the model's features.

    A pixel that lacks a feature is NaN, unless the model takes gaps and some feature is there.
    A method with a `coords` argument gets each pixel's x and y, in the model's `crs_` if any.

    Parameters
    ----------
    features
        The variables in the order of the model's columns, if it was fitted on a bare array.
    method
        What to call on the rows. One column gives a DataArray; several give a Dataset, named
        after the columns if they come as a DataFrame.
    """
    names = _feature_names(model, cube, features)
    located = "coords" in inspect.signature(getattr(model, method)).parameters
    if located and not {"x", "y"} <= set(cube.coords):
        raise InputError("This model predicts by place; give the cube x and y coordinates.")
    layers = [without_fill(cube[name]) for name in names]
    layers += [cube.x, cube.y] if located else []
    template = xr.broadcast(*layers)[0].transpose("time", ..., "y", "x", missing_dims="ignore")
    blocks = _in_common_chunks([layer.variable for layer in layers], template.sizes)

    grid = getattr(getattr(cube, "odc", None), "geobox", None)
    crs = grid and grid.crs and grid.crs.wkt
    predict = functools.partial(_predict_rows, names=names, method=method, crs=crs)
    # One made-up row shows the outputs, and the model's objections before any long work.
    row = [np.ones(1)] * len(names) + [axis.values.ravel()[:1] for axis in layers[len(names) :]]
    example = pd.DataFrame(predict(model, row))
    # As a task of its own, the model travels to each worker once.
    shared = dask.delayed(model, name=f"model-{uuid.uuid4().hex}", traverse=False)
    values = dask.array.map_blocks(
        functools.partial(_predict_block, predict, len(names), example.shape[1]),
        shared,
        *blocks,
        new_axis=0,
        chunks=(example.shape[1], *blocks[0].chunks),
        meta=np.empty((0,) * (template.ndim + 1), np.float32),
    )
    maps = {
        name if isinstance(name, str) else f"prediction_{name}": (template.dims, layer)
        for name, layer in zip(example, values, strict=True)
    }
    result = xr.Dataset(maps, template.coords)
    return result["prediction_0"].rename("prediction") if list(maps) == ["prediction_0"] else result


def map_attributes(title: str, units: str, level: float) -> dict[Any, dict[str, Any]]:
    """The CF attributes of a prediction's map, and of those that say how far to trust it."""
    interval = f"limit of the {level:.0%} prediction interval of {title}"
    return {
        "prediction": {"long_name": title, "units": units},
        "lower": {"long_name": f"lower {interval}", "units": units},
        "upper": {"long_name": f"upper {interval}", "units": units},
        "dissimilarity": {"long_name": "dissimilarity from the training data", "units": "1"},
        "applicable": {
            "long_name": "area of applicability",
            "flag_values": [0, 1],
            "flag_meanings": "outside inside",
        },
    }


def _feature_names(model: Any, cube: xr.Dataset, features: Sequence[str] | None) -> list[str]:
    if not isinstance(cube, xr.Dataset):
        raise InputError(f"Expected a Dataset of predictors, not {type(cube).__name__}.")
    names = getattr(model, "feature_names_in_", None) if features is None else features
    if names is None:
        raise InputError(
            "The model knows no feature names, and a wrong order would give a plausible wrong map. "
            "Fit it on a DataFrame, or list its columns in order as features=."
        )
    for name in names:
        if name not in cube.variables:
            raise InputError(
                f"The model needs {name!r}, which the cube lacks. "
                + suggest(name, map(str, cube.data_vars))
            )
    return list(names)


def _in_common_chunks(layers: list[xr.Variable], sizes: Any) -> list[dask.array.Array]:
    """The layers on all the dimensions, in the chunks of the largest lazy one."""
    lazy = [layer for layer in layers if layer.chunks]
    leader = max(lazy, key=np.size).chunksizes if lazy else {}
    chunks = dask.array.core.normalize_chunks(
        tuple(leader.get(dim, "auto") for dim in sizes),
        tuple(sizes.values()),
        limit=_CHUNK_BYTES // len(layers),
        dtype=np.float64,
    )
    by_name = dict(zip(sizes, chunks, strict=True))
    return [
        layer.to_base_variable()
        .chunk({dim: by_name[dim] for dim in layer.dims})
        .set_dims(dict(sizes))
        .data.rechunk(chunks)
        for layer in layers
    ]


def _predict_block(
    predict: Any, features: int, outputs: int, model: Any, *blocks: NDArray
) -> NDArray[np.float32]:
    columns = [block.ravel() for block in blocks]
    takes_gaps = hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.allow_nan
    combine = np.logical_or if takes_gaps else np.logical_and
    present = map(np.isfinite, columns[: features or None])  # Kriging has only x and y.
    usable = np.flatnonzero(functools.reduce(combine, present))
    out = np.full((outputs, blocks[0].size), np.nan, np.float32)
    for start in range(0, len(usable), _BATCH_ROWS):
        rows = usable[start : start + _BATCH_ROWS]
        out[:, rows] = np.asarray(predict(model, [column[rows] for column in columns])).T
    return out.reshape(outputs, *blocks[0].shape)


def _predict_rows(model: Any, columns: Any, names: list[str], method: str, crs: Any) -> Any:
    values = np.reshape(columns[: len(names)], (len(names), len(columns[0])))
    table: Any = pd.DataFrame(values.T, columns=names, copy=False)
    fitted = getattr(model, "feature_names_in_", None)
    table = table.to_numpy() if fitted is None else table.set_axis(fitted if names else [], axis=1)
    if (place := columns[len(names) :]) and crs and getattr(model, "crs_", None):
        place = project(place[0], place[1], crs, model.crs_)
    options = {"coords": np.column_stack(place)} if place else {}
    return getattr(model, method)(table, **options)
