"""How far each value lies from what is usual for its time of year."""

from typing import Literal

import xarray as xr

from vegcube.cube.along_time import Data
from vegcube.cube.condition import LEAST_SAMPLES
from vegcube.cube.errors import check_choice
from vegcube.cube.kernels import anomalies
from vegcube.cube.periods import Period
from vegcube.cube.reference import Reference, each_against

Kind = Literal["difference", "percent", "z-score", "percentile"]

_KINDS = {
    "difference": anomalies.DIFFERENCE,
    "percent": anomalies.PERCENT,
    "z-score": anomalies.Z_SCORE,
    "percentile": anomalies.PERCENTILE,
}
_UNITS = {"percent": "percent", "z-score": "1", "percentile": "percent"}


def anomaly(
    data: Data,
    *,
    kind: Kind = "difference",
    reference: str | xr.DataArray | xr.Dataset | None = None,
    period: str | Period | None = None,
) -> Data:
    """Compare each value with the same period of the year in a reference.

    Parameters
    ----------
    data
        Series along `time`. A Dataset's quality layers pass through.
    kind
        "difference" from the reference's mean; that as a "percent" of the mean; that in sample
        standard deviations, a "z-score"; or the "percentile" among the reference's values.
    reference, period
        As for `vci`. A pixel's period needs values from three years.

    Examples
    --------
    >>> years = xr.date_range("2001", periods=3, freq="YS")
    >>> anomaly(xr.DataArray([1, 2, 3], {"time": years}), kind="percent").values.tolist()
    [-50.0, 0.0, 50.0]
    """
    check_choice("kind of anomaly", kind, _KINDS)

    def compare(series: xr.DataArray) -> xr.DataArray:
        matched = Reference.of(
            series, reference, by_period=True, period=period, least_samples=LEAST_SAMPLES
        )
        result = matched.compare(
            anomalies.depart_from_usual, least_samples=LEAST_SAMPLES, kind=_KINDS[kind]
        )
        return result.rename("anomaly").assign_attrs(
            long_name=f"anomaly ({kind})",
            units=_UNITS.get(kind, series.attrs.get("units", "1")),
            kind=kind,
        )

    return each_against(data, reference, compare)
