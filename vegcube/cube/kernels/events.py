"""Runs of dates under a threshold."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel

FIELDS = "first", "last", "duration", "severity", "lowest", "ongoing"

_STRIP = 512
_NONE = np.int32(-1)


@kernel(
    given("float32", 2),
    filled("float32", 3),
    given("float64"),
    given("float64"),
    given("int32"),
    numba.float32,
    numba.float64,
)
def find_events(
    series: NDArray,
    out: NDArray,
    begins: NDArray,
    ends: NDArray,
    reach: NDArray,
    threshold: float,
    shortest: float,
) -> None:
    """Fill `out[field, event, pixel]`, in order of time. Severity is in the index's units × days.

    A gap within `reach` neither ends an event nor adds to its severity.
    """
    dates, pixels = series.shape
    out[:] = np.nan
    enough = np.searchsorted(ends, begins + shortest)  # The date that a run from each must reach.
    # Of each pixel's latest run: its dates, the last that can prolong it, and the one to reach.
    marks, due = np.empty((4, _STRIP), np.int32), np.empty(_STRIP, np.bool_)
    first, last, limit, needed = marks[0], marks[1], marks[2], marks[3]
    severity, lowest = np.zeros(_STRIP), np.zeros(_STRIP, np.float32)
    for left in range(0, pixels, _STRIP):
        width = min(_STRIP, pixels - left)
        count = np.zeros(width, np.int64)
        limit[:] = _NONE
        for date in range(dates + 1):
            values, now = series[min(date, dates - 1), left:], np.int32(date)
            if _close(values, width, now, threshold, last, limit, needed, due):
                for lane in range(width):
                    if due[lane]:
                        event, pixel = count[lane], left + lane
                        out[0, event, pixel], out[1, event, pixel] = first[lane], last[lane]
                        out[2, event, pixel] = ends[last[lane]] - begins[first[lane]]
                        out[3, event, pixel], out[4, event, pixel] = severity[lane], lowest[lane]
                        out[5, event, pixel] = date == dates
                        count[lane] += 1
            if date == dates:
                break
            days, reached, furthest = ends[date] - begins[date], np.int32(enough[date]), reach[date]
            for lane in range(width):
                value, total, least = values[lane], severity[lane], lowest[lane]
                dry, fresh = (value < threshold) & (value > -np.inf), limit[lane] == _NONE
                shortfall = (threshold - value) * days if dry else 0.0
                severity[lane] = (0.0 if fresh else total) + shortfall
                lowest[lane] = value if fresh | (dry & (value < least)) else least
            for lane in range(width):
                value, start, end = values[lane], first[lane], last[lane]
                bound, goal = limit[lane], needed[lane]
                dry, fresh = (value < threshold) & (value > -np.inf), bound == _NONE
                first[lane], needed[lane] = now if fresh else start, reached if fresh else goal
                last[lane], limit[lane] = now if dry else end, furthest if dry else bound


@borrowing_callee
def _close(
    values: NDArray,
    width: int,
    date: np.int32,
    threshold: float,
    last: NDArray,
    limit: NDArray,
    needed: NDArray,
    due: NDArray,
) -> bool:
    """End the runs that don't last to a date, and mark as `due` those that were long enough."""
    any_due = False
    for lane in range(width):
        value, bound = values[lane], limit[lane]
        over = (date > bound) | ((value >= threshold) & (value < np.inf))
        due[lane] = event = over & (bound != _NONE) & (last[lane] >= needed[lane])
        limit[lane] = _NONE if over else bound
        any_due |= event
    return any_due
