"""The drought indices that build on VCI: its three-month mean, TCI and VHI."""

import functools
from numbers import Real

import numpy as np
import xarray as xr

from vegcube.cube.along_time import Data, along_time
from vegcube.cube.compositing import composite
from vegcube.cube.condition import classify, condition_index
from vegcube.cube.dates import DAYS_PER_YEAR, Dates, elapsed, require_dates, time_axis
from vegcube.cube.errors import InputError
from vegcube.cube.kernels.trailing import trailing_mean, weighted_mean
from vegcube.cube.lengths import usual_step
from vegcube.cube.measurements import each_measurement, with_labels_of, without_fill
from vegcube.cube.periods import Period

DEFICIT_EDGES = 10, 20, 35, 50
DEFICIT_NAMES = "extreme", "severe", "moderate", "normal", "above_normal"

TEMPERATURE_NOISE = 1.0  # K, the stated accuracy of MODIS's land surface temperature.


def vci3m(vci: Data) -> Data:
    """The mean VCI of the three months that end with each date.

    It is NaN in the record's first three months, and where under half of their dates have a VCI.

    >>> months = xr.date_range("2001", periods=4, freq="MS")
    >>> vci3m(xr.DataArray([10, 20, 60, 10], {"time": months})).values.tolist()
    [nan, nan, 30.0, 30.0]
    """

    def average(series: xr.DataArray) -> xr.DataArray:
        time = require_dates(time_axis(series), "The three-month VCI")
        if not time.is_monotonic_increasing:
            return average(series.sortby("time")).sel(time=time)
        days = elapsed(time)
        step = usual_step(days)
        count = round(DAYS_PER_YEAR / 4 / step)
        if count < 2:
            raise InputError(
                f"The three-month VCI needs dates at most a month apart, not {step:g} days."
            )
        firsts = days.searchsorted(days - (count - 0.5) * step)
        least = np.where(days > (count - 1.5) * step, count / 2, np.inf)
        mean = functools.partial(trailing_mean, firsts=firsts, least=least)
        attrs = series.attrs | {"long_name": "three-month VCI", "units": "percent"}
        result = along_time(mean, series, labels=time.rename("time"))
        return result.rename("vci3m").assign_attrs(attrs)

    return each_measurement(vci, average)


def vci3m_class(vci3m: xr.DataArray) -> xr.DataArray:
    """Class the deficit as extreme (0, under 10), severe (20), moderate (35), normal (50) or above.

    >>> vci3m_class(xr.DataArray([9.9, 10, 34.9, 35, 50, np.nan])).values.tolist()
    [0.0, 1.0, 2.0, 3.0, 4.0, nan]
    """
    return classify(vci3m, DEFICIT_EDGES, DEFICIT_NAMES, "vci3m_class", "Vegetation deficit class")


def tci(
    temperature: Data,
    *,
    reference: str | xr.DataArray | xr.Dataset | None = None,
    period: str | Period | None = None,
    noise: float = TEMPERATURE_NOISE,
) -> Data:
    """Place each land surface temperature between its period's hottest (0) and coolest (100).

    Parameters
    ----------
    reference, period
        As for `vci`.
    noise
        TCI is NaN where the extremes are no further apart than this, in K or °C.

    Examples
    --------
    >>> years = xr.date_range("2001", periods=3, freq="YS")
    >>> tci(xr.DataArray([300, 310, 305], {"time": years})).values.tolist()
    [100.0, 0.0, 50.0]
    """
    return condition_index("tci", temperature, reference, "period", period, noise)


def vhi(vci: xr.DataArray, tci: xr.DataArray, *, weight: float = 0.5) -> xr.DataArray:
    """The Vegetation Health Index on VCI's dates: `weight` × VCI + (1 − `weight`) × TCI.

    TCI on another calendar is brought to VCI's. VHI is NaN where either is.

    Parameters
    ----------
    weight
        VCI's share of the index.
    """
    if not (isinstance(weight, Real) and 0 <= weight <= 1):
        raise InputError(f"weight is VCI's share, from 0 to 1, like 0.5; not {weight!r}.")
    if not (isinstance(vci, xr.DataArray) and isinstance(tci, xr.DataArray)):
        raise InputError("vhi takes two DataArrays: the results of vci() and of tci().")
    if (vci.name, tci.name) == ("tci", "vci"):
        raise InputError("vhi takes VCI first, then TCI; swap them.")
    time = time_axis(vci)
    if not time_axis(tci).equals(time):
        tci = _on_dates(tci, require_dates(time, "Matching TCI with VCI"))
    blend = functools.partial(weighted_mean, weight=float(weight))
    result = along_time(
        blend, without_fill(vci), without_fill(tci), labels=time.rename("time")
    ).rename("vhi")
    attrs = {"long_name": "Vegetation Health Index", "units": "percent", "weight": float(weight)}
    return with_labels_of(vci, result.assign_attrs(attrs))


def _on_dates(data: xr.DataArray, dates: Dates) -> xr.DataArray:
    """Each date's value in the coarser of the two calendars."""
    own = require_dates(data.get_index("time"), "Matching TCI with VCI")
    calendar = max(Period.infer(dates), Period.infer(own), key=lambda period: period.days)
    by_period, starts = composite(data, calendar, partial=True), calendar.start(dates)
    if not starts.isin(by_period.get_index("time")).any():
        raise InputError("VCI and TCI have no period in common; open both for the same years.")
    return by_period.reindex(time=starts).assign_coords(time=dates)
