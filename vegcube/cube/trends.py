"""Monotonic trends: Sen's slope, the Mann-Kendall test, and the categories that they give."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import along_time
from vegcube.cube.dates import is_dated, require_dates, time_axis
from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.measurements import without_fill
from vegcube.cube.periods import Period
from vegcube.cube.trend_fitting import TrendFit, TrendTest
from vegcube.cube.trend_layout import Layout, infer_seasons

CATEGORIES = {
    -2: "marked_degradation",
    -1: "slight_degradation",
    0: "no_change",
    1: "slight_improvement",
    2: "marked_improvement",
}


def trend(
    data: xr.DataArray | xr.Dataset,
    *,
    test: TrendTest = "auto",
    alpha: float = 0.05,
    months: Sequence[int] | None = None,
    interval: bool = False,
    period: str | None = None,
    min_count: int = 4,
) -> xr.Dataset:
    """Find each pixel's exact Sen slope, and test it with Mann-Kendall.

    Parameters
    ----------
    data
        Series along `time`, which holds dates or numbers. NaN and infinities are gaps.
    test
        "auto" compares each season with itself in other years, and allows for correlation within
        and between years. On annual series and numbered steps it is "original", the textbook test
        over all pairs. "seasonal" takes seasons as independent. "hamed-rao" corrects the textbook
        test for autocorrelation.
    alpha
        The level of significance, for `category` and the interval.
    months
        Use only the dates in these months, such as [11, 12, 1, 2].
    interval
        Also find the slope's confidence interval, `slope_low` to `slope_high`.
    period
        The seasons of "auto" and "seasonal", such as "month". By default, those of the dates.
    min_count
        The fewest values, or years where there are seasons, that give a result other than NaN.

    Returns
    -------
    `slope` (per year of 365.25 days, or per unit of a numeric `time`), `intercept` (at the first
    date), `s`, `z`, `p`, `tau`, `n_obs` and `category`. "hamed-rao" adds `uncorrected`.

    Examples
    --------
    >>> result = trend(xr.DataArray([1, 3, 4, 7, 9, 11], {"time": range(2001, 2007)}))
    >>> float(result.slope), CATEGORIES[int(result.category)]
    (2.0, 'marked_improvement')
    """
    check_choice("test", test, get_args(TrendTest))
    _check_alpha(alpha)
    if min_count < 3:
        raise InputError(f"min_count is {min_count}, but a trend test needs at least 3.")
    series = without_fill(_only_series(data))
    time = time_axis(series)
    seasons = _seasons(time, test, period)
    fit = TrendFit(Layout.of(time, months, seasons), test, alpha, interval, min_count)
    _check_length(fit, seasons)
    if taken := {*fit.names, "category"} & {*series.dims, *series.coords}:
        raise InputError(f"The result has a variable {taken.pop()!r}; rename that coordinate.")

    rows = along_time(fit, series, labels=pd.Index(fit.names, name="statistic"), dtype=np.float64)
    result = rows.to_dataset("statistic")
    result["n_obs"] = result.n_obs.astype(np.int32)
    for name, attrs in _descriptions(series, alpha).items():
        if name in result:
            result[name].attrs = attrs
    result["category"] = _categories(result, alpha, f"Marked where p <= {alpha:g}.")
    return result.assign_attrs(trend_test=test, trend_seasons=str(seasons or "none"))


def control_false_discoveries(trends: xr.Dataset, alpha: float = 0.05) -> xr.Dataset:
    """Redo `category` so that, on average, at most `alpha` of the marked pixels have no trend.

    This is the procedure of Benjamini and Hochberg, over all pixels that have a p-value. Give it
    the whole map, not a tile.
    """
    _check_alpha(alpha)
    if not isinstance(trends, xr.Dataset) or not {"p", "slope"} <= set(trends):
        raise InputError("Expected a Dataset with 'p' and 'slope'; pass the result of trend().")
    cutoff = xr.apply_ufunc(
        _largest_discovery,
        trends.p.variable,
        kwargs={"alpha": alpha},
        input_core_dims=[trends.p.dims],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"allow_rechunk": True},
    )
    rule = f"Marked at a false discovery rate of {alpha:g} (Benjamini-Hochberg)."
    return trends.assign(category=_categories(trends, cutoff, rule))


def _largest_discovery(p: NDArray, alpha: float) -> NDArray:
    candidates = np.sort(p[p <= alpha])
    limits = alpha * np.arange(1, candidates.size + 1) / np.count_nonzero(~np.isnan(p))
    return np.asarray(candidates[candidates <= limits].max(initial=0), float)


def _categories(trends: xr.Dataset, largest_p: float | xr.Variable, rule: str) -> xr.Variable:
    # The direction is the slope's alone, so that the two can't contradict each other.
    category = np.sign(trends.slope.variable) * (1 + (trends.p.variable <= largest_p))
    attrs = {
        "long_name": "trend category",
        "flag_values": list(CATEGORIES),
        "flag_meanings": " ".join(CATEGORIES.values()),
        "comment": rule,
    }
    return xr.Variable(category.dims, category.data.astype(np.float32), attrs)


def _check_alpha(alpha: float) -> None:
    if not 0 < alpha <= 0.5:
        raise InputError(f"alpha is {alpha}; give a level above 0 and up to 0.5, such as 0.05.")


def _only_series(data: xr.DataArray | xr.Dataset) -> xr.DataArray:
    if isinstance(data, xr.DataArray):
        return data
    if not isinstance(data, xr.Dataset):
        raise InputError(
            f"Expected an xarray DataArray, not {type(data).__name__}; "
            "wrap it, with its dates as the coordinate 'time'."
        )
    time_axis(data)
    names = [name for name, variable in data.items() if "time" in variable.dims]
    if len(names) != 1:
        raise InputError(
            f"trend takes one series, but those along time are {names}; "
            "pick one, as in trend(cube['ndvi'])."
        )
    return data[names[0]]


def _seasons(time: pd.Index, test: TrendTest, period: str | None) -> Period | None:
    """The periods within which dates are paired, or None to pair them all."""
    if test not in ("auto", "seasonal"):
        if period is not None:
            raise InputError(f"test={test!r} has no seasons; drop period, or composite() first.")
        return None
    if test == "seasonal" or period is not None:
        require_dates(time, "Comparing seasons")
    if period is not None:
        return Period.of(period)
    return infer_seasons(time) if is_dated(time) else None


def _check_length(fit: TrendFit, seasons: Period | None) -> None:
    """Refuse a record in which not even a pixel without gaps would get a result."""
    occupied = fit.layout.occupied
    sizes = occupied.sum(axis=1)
    if fit.is_enough(occupied.any(axis=0).sum(), (sizes * (sizes - 1) // 2).sum()):
        return
    if seasons is None:
        raise InputError(
            f"The record is too short for a trend: it has {sizes.max()} dates, and needs "
            f"{fit.min_count}. Use a longer span of time."
        )
    raise InputError(
        f"The record is too short for a trend: test={fit.test!r} compares each season across "
        f"{fit.min_count} years or more, and none is seen in over {sizes.max()}. Use a longer span "
        "of time, or test='original' on data that has no seasonal cycle."
    )


def _descriptions(series: xr.DataArray, alpha: float) -> dict[str, dict[str, Any]]:
    units = str(series.attrs.get("units", "1"))
    # UDUNITS' plain "year" is the tropical one. A numeric axis has no known unit.
    per_year = "Julian_year-1" if units == "1" else f"{units} Julian_year-1"
    rate = {"units": per_year} if is_dated(series.get_index("time")) else {}
    confidence = f"{100 * (1 - alpha):g}% confidence limit of the slope"
    return {
        "slope": {"long_name": "Sen's slope", **rate},
        "slope_low": {"long_name": f"lower {confidence}", **rate},
        "slope_high": {"long_name": f"upper {confidence}", **rate},
        "intercept": {"long_name": "trend line at the first date", "units": units},
        "s": {"long_name": "Mann-Kendall S", "units": "1"},
        "z": {"long_name": "Mann-Kendall Z", "units": "1"},
        "p": {"long_name": "two-sided p-value", "units": "1"},
        "tau": {"long_name": "Kendall's tau-a", "units": "1"},
        "n_obs": {"long_name": "number of observations", "units": "1"},
        "uncorrected": {
            "long_name": "use of the textbook variance, where Hamed and Rao's is not positive",
            "flag_values": [0, 1],
            "flag_meanings": "corrected uncorrected",
        },
    }
