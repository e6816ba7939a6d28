"""The Vegetation Condition Index and its classes."""

import functools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import Data
from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.kernels.condition import scale_between_extremes
from vegcube.cube.measurements import blanked, with_labels_of, without_fill
from vegcube.cube.periods import Period
from vegcube.cube.reference import Reference, each_against

Extremes = Literal["period", "absolute"]

STRESSED_BELOW = 40
FAVOURABLE_ABOVE = 60
CLASS_NAMES = ("stressed", "normal", "favourable")  # A class's code is its place here.

LEAST_SAMPLES = 3  # Between only two values, VCI could be nothing but 0 or 100.
NOISE = 0.02  # A range no wider than this is what a sensor shows of land that never changes.

_TITLES = {"vci": "Vegetation Condition Index", "tci": "Temperature Condition Index"}


def vci(
    data: Data,
    *,
    reference: str | xr.DataArray | xr.Dataset | None = None,
    extremes: Extremes = "period",
    period: str | Period | None = None,
    noise: float = NOISE,
) -> Data:
    """Place each value between its reference's minimum (0) and maximum (100).

    Parameters
    ----------
    data
        A vegetation index along `time`, usually smoothed. A Dataset's quality layers pass through.
    reference
        A span such as "2001/2020", or another cube on the same grid. The whole record by default.
    extremes
        "period" takes them for each period of the year (Kogan), from three years or more.
        "absolute" takes one pair from all dates, and so mostly measures the season.
    period
        The calendar for `extremes="period"`. By default, the one that the reference follows.
    noise
        VCI is NaN where the extremes are no further apart than this, in the data's units.

    Examples
    --------
    >>> years = xr.date_range("2001", periods=3, freq="YS")
    >>> vci(xr.DataArray([0.25, 0.75, 0.5], {"time": years})).values.tolist()
    [0.0, 100.0, 50.0]
    """
    check_choice("kind of extremes", extremes, get_args(Extremes))
    if period is not None and extremes == "absolute":
        raise InputError('extremes="absolute" has no periods; drop one of the two options.')
    return condition_index("vci", data, reference, extremes, period, noise)


def condition_index(
    name: str, data: Data, reference: Any, extremes: Extremes, period: Any, noise: float
) -> Data:
    """VCI, or TCI, for which the highest value is the worst."""
    if not (isinstance(noise, Real) and 0 <= noise < np.inf):
        raise InputError(f"noise must be 0 or more, in the data's units (0.02), not {noise!r}.")

    def condition(series: xr.DataArray) -> xr.DataArray:
        matched = Reference.of(
            series,
            reference,
            by_period=extremes == "period",
            period=period,
            least_samples=LEAST_SAMPLES,
        )
        index = matched.compare(
            scale_between_extremes,
            least_samples=LEAST_SAMPLES,
            noise=float(noise),
            falling=name == "tci",
        )
        return index.rename(name).assign_attrs(
            long_name=_TITLES[name], units="percent", extremes=extremes, noise=float(noise)
        )

    return each_against(data, reference, condition)


def vci_class(vci: xr.DataArray) -> xr.DataArray:
    """Class VCI as stressed (0, under 40), normal (1) or favourable (2, over 60). NaN stays NaN.

    >>> vci_class(xr.DataArray([39.9, 40, 60, 60.1, np.nan])).values.tolist()
    [0.0, 1.0, 1.0, 2.0, nan]
    """
    edges = STRESSED_BELOW, math.nextafter(FAVOURABLE_ABOVE, math.inf)
    return classify(vci, edges, CLASS_NAMES, "vci_class", "Vegetation condition class")


def classify(
    index: xr.DataArray, edges: Sequence[float], meanings: Sequence[str], name: str, title: str
) -> xr.DataArray:
    """Number each value by the edges that it has reached, as float32 with CF flag attributes."""
    if not isinstance(index, xr.DataArray):
        raise InputError(f"Expected a DataArray, not {type(index).__name__}; select it first.")
    classes = xr.apply_ufunc(
        functools.partial(_classify, edges),
        without_fill(index),
        dask="parallelized",
        output_dtypes=[np.float32],
    )
    classes.attrs = {
        "long_name": title,
        "flag_values": list(range(len(meanings))),
        "flag_meanings": " ".join(meanings),
    }
    return with_labels_of(index, classes.rename(name))


def _classify(edges: Sequence[float], index: NDArray) -> NDArray[np.float32]:
    codes = np.zeros_like(index, np.uint8)
    for edge in edges:
        # The least number of the index's own type that reaches the edge spares a conversion.
        least = np.result_type(index, np.float32).type(edge)
        least = least if float(least) >= edge else np.nextafter(least, np.inf)
        codes += (index >= least).view(np.uint8)
    return blanked(codes, index == index, np.float32)
