"""NOAA's text files of the Niño 3.4 index."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.catalog.text import read_text
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError

_SEASONS = ("DJF", "JFM", "FMA", "MAM", "AMJ", "MJJ", "JJA", "JAS", "ASO", "SON", "OND", "NDJ")
_YEAR = re.compile(r"[12]\d{3}")
_MONTH = re.compile(r"[12]\d{3}-\d\d(-\d\d)?")
_ANOMALIES = (-6, 6)  # °C. No month has come near these.
_TEMPERATURES = (20, 35)
_FILLS = (-9.9, 99)  # The files differ in their missing value, but it is never between these.
_FORMATS = "PSL's table or CSV file, or CPC's sstoi.indices or oni.ascii.txt"


def read_nino(path: str | os.PathLike[str], *, base: Any = "1991/2020") -> xr.DataArray:
    """Read monthly Niño 3.4 anomalies in °C from a text file of NOAA's.

    It may be PSL's table of years and months, its CSV of dates and values, or CPC's
    `sstoi.indices` or `oni.ascii.txt`, whose three-month means are dated by their middle month.
    Absolute temperatures become anomalies from each calendar month's mean during `base`.
    """
    span = Span.parse(base)
    text = read_text(Path(path).expanduser())
    is_sstoi = "NINO1+2" in text.upper()
    months: dict[pd.Timestamp, float] = {}
    for number, line in enumerate(text.splitlines(), start=1):
        try:
            found = list(_months(re.findall(r'[^\s,;"]+', line), is_sstoi))
        except ValueError:
            raise InputError(
                f"Line {number} of {path} is {line.strip()[:60]!r}, which is not a row of "
                f"{_FORMATS}. Use the file as NOAA gives it."
            ) from None
        for month, value in found:
            if month in months:
                raise InputError(f"Line {number} of {path} repeats {month:%Y-%m}; remove it.")
            months[month] = value
    index = pd.Series(months, dtype=float).sort_index()
    index = index[index.between(*_FILLS, inclusive="neither")]
    if index.empty:
        raise InputError(f"{path} holds no monthly values. Give {_FORMATS}.")
    attrs = {"long_name": "Niño 3.4 sea surface temperature anomaly", "units": "degC"}
    is_absolute = index.median() > _ANOMALIES[1]
    if not (odd := index[~index.between(*_TEMPERATURES if is_absolute else _ANOMALIES)]).empty:
        raise InputError(
            f"{path} has {odd.iloc[0]:g} for {odd.index[0]:%Y-%m}, which Niño 3.4 in °C can't be; "
            "check that it is the right index."
        )
    if is_absolute:
        index, attrs["base_period"] = _anomalies(index, span, path), str(span)
    index = index.asfreq("MS")
    time = pd.DatetimeIndex(index.index).as_unit("ns")
    return xr.DataArray(index.to_numpy(np.float32), {"time": time}, name="nino34", attrs=attrs)


def _months(cells: list[str], is_sstoi: bool) -> Iterator[tuple[pd.Timestamp, float]]:
    """The values in one line. A line that starts like a row and isn't one raises ValueError."""
    first, *rest = cells or [""]
    is_text = len(rest) < 9 and re.search("[A-Za-z]{2}", "".join(rest))
    if _MONTH.fullmatch(first) and not is_text:
        (value,) = rest
        yield pd.Timestamp(first[:7]), float(value)
    elif first.upper() in _SEASONS or (len(rest) == 3 and _YEAR.fullmatch(rest[0]) and not is_text):
        year, _, anomaly = rest
        yield pd.Timestamp(int(year), _SEASONS.index(first.upper()) + 1, 1), float(anomaly)
    elif not _YEAR.fullmatch(first) or is_text or (len(rest) == 1 and _YEAR.fullmatch(rest[0])):
        return
    elif is_sstoi:
        month, *pairs = rest  # A temperature and an anomaly for regions 1+2, 3, 4 and 3.4.
        _, _, _, anomaly = pairs[1::2]
        yield pd.Timestamp(int(first), int(month), 1), float(anomaly)
    else:
        for number, value in zip(range(1, 13), rest, strict=True):
            yield pd.Timestamp(int(first), number, 1), float(value)


def _anomalies(temperatures: pd.Series, base: Span, path: Any) -> pd.Series:
    dates = pd.DatetimeIndex(temperatures.index)
    first, last = dates[0], dates[-1] + pd.offsets.MonthEnd()
    inside = base.contains(dates)
    if (
        dates[inside].month.nunique() < 12
        or (base.first or first) < first
        or (base.last or last) > last
    ):
        raise InputError(
            f"{path} holds temperatures from {first:%Y-%m} to {last:%Y-%m}, which don't cover the "
            f"base period {base}. Give whole years within them as base."
        )
    return temperatures - temperatures.where(inside).groupby(dates.month).transform("mean")
