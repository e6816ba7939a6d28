"""What a fitted simulator does to (day, place) blocks of weather, as `along_time` hands them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vegcube.models.simulator import places, records
from vegcube.models.simulator.fitting import ALL

if TYPE_CHECKING:
    from vegcube.models.simulator.estimator import NdviSimulator

_STRIP_DAYS = 2**15  # Pixel-days that are worked on at once, which then stay in cache.


def study(days: records.Days, model: "NdviSimulator", *blocks: NDArray) -> None:
    """Profile each place from its history. One that the model knows by that history is kept."""
    *weather, ndvi, classes, stored, out = blocks
    signature = np.array([classes[0], np.isfinite(ndvi).sum(0), np.nansum(ndvi, 0, float)], "f4")
    seen = np.isfinite(sum(weather, ndvi))
    ndvi = np.where(seen, ndvi, np.nan)
    out[:] = stored
    new = records.has_history(seen, days.rows) & (signature != stored[: places.HEADER]).any(0)
    out[: places.HEADER, new] = signature[:, new]
    for strip, values in _strips(model, days.rows, weather, new):
        target = records.spread_out([places.checked(ndvi[:, strip])], days.rows)[..., 0]
        out[places.HEADER :, strip] = model.design_.profile(
            model.weights_[ALL], days.phase, values, target, classes[0, strip]
        )


def simulate(days: records.Days, rows: NDArray, model: "NdviSimulator", *blocks: NDArray) -> None:
    """NDVI on the days in `rows`, each place by the network of its class."""
    *weather, profile, out = blocks
    classes = profile[places.CLASS]
    own = [model.classes_.index(name) for name in model.weights_ if name != ALL]
    out[:] = np.nan
    for name, weights in model.weights_.items():
        served = ~np.isin(classes, own) if name == ALL else classes == model.classes_.index(name)
        for strip, values in _strips(model, days.rows, weather, served & np.isfinite(classes)):
            out[:, strip] = model.design_.simulate(
                weights, days.phase, values, rows, classes[strip], profile[places.HEADER :, strip]
            )
            out[:, strip] += model.shifts_[classes[strip].astype(int)]


def _strips(
    model: "NdviSimulator", rows: NDArray, blocks: list[NDArray], wanted: NDArray
) -> Iterator:
    """A few of the wanted places at a time, with their standardised weather on every day."""
    columns = np.flatnonzero(wanted)
    width = max(16, _STRIP_DAYS // len(rows))
    for start in range(0, len(columns), width):
        strip = columns[start : start + width]
        weather = records.spread_out([block[:, strip] for block in blocks], rows)
        model.range_.check_values(weather)
        yield strip, model.range_.standardise(records.fill_days(weather))
