"""The Whittaker smoother: solve (W + penalty × DᵀD) z = W y for a strip of pixels at once.

One pixel's solve is a chain of dependent divisions, so pixels run side by side in vector lanes.
`rough[date]` is D's row about a date: its second difference's three weights, and zeros at both
ends of the axis. Working arrays have two spare rows of zeros at each end.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, callee, filled, given, kernel

Block = NDArray[np.float32]
Strip = NDArray[np.float64]

MOST_ROUNDS = 10
ABOVE = 0.9  # In the envelope, the weight of a value over the curve. One under it has the rest.

_LANES = 64


@kernel(
    given("float32", 2),
    given("float32", 2),
    filled("float32", 2),
    given("float64", 2),
    given("float64", 2),
    given("int32"),
    given("float64"),
    numba.boolean,
)
def whittaker(
    series: Block,
    weights: Block,
    out: Block,
    rough: Strip,
    bands: Strip,
    reach: NDArray[np.int32],
    penalties: NDArray[np.float64],
    envelope: bool,
) -> None:
    """Smooth with the one penalty, or with each pixel's choice among several.

    `weights` may have no rows. `bands[date]` is DᵀD at (date, date), then one and two dates back.
    """
    dates, pixels = series.shape
    lanes = max(1, min(pixels, _LANES))
    work = np.zeros((6, dates + 4, lanes))
    values, trust, tilted, fit, factors = work[0], work[1], work[2], work[3], work[4:]
    penalty = np.full(lanes, penalties[0])
    # Under a range, LLVM checks all rows at once for overlap, and so takes its scalar path.
    rows = np.arange(2, dates + 2)
    for left in range(0, pixels, lanes):
        width = min(lanes, pixels - left)
        _load(series, weights, left, width, values, trust)
        if len(penalties) > 1:
            _choose(values, trust, rough, bands, rows, penalties, factors, fit, penalty)
        _solve(values, trust, bands, rows, penalty, factors, fit)
        if envelope:
            tilted[:] = 0
            for _ in range(MOST_ROUNDS):
                if not _tilt(values, trust, fit, tilted):
                    break
                _solve(values, tilted, bands, rows, penalty, factors, fit)
        _blank(values, trust, reach, width, fit, tilted)
        for date in range(dates):
            for lane in range(width):
                out[date, np.uint64(left + lane)] = fit[date + 2, lane]


@borrowing_callee
def _load(
    series: Block, weights: Block, left: int, width: int, values: Strip, trust: Strip
) -> None:
    """Copy a strip, with no trust in what is missing."""
    for date in range(len(series)):
        row, copies, trusts = series[date, left : left + width], values[date + 2], trust[date + 2]
        for lane in range(width):
            value = row[lane]
            seen = np.isfinite(value)
            copies[lane], trusts[lane] = value if seen else np.float32(0), np.float64(seen)
        if len(weights):
            row = weights[date, left : left + width]
            for lane in range(width):
                weight = row[lane]
                trusts[lane] *= weight if (weight > 0) & (weight < np.inf) else np.float32(0)


@borrowing_callee
def _solve(
    values: Strip,
    trust: Strip,
    bands: Strip,
    rows: NDArray,
    penalty: Strip,
    factors: Strip,
    fit: Strip,
) -> None:
    """Factorise as L diag Lᵀ while substituting forwards, then substitute backwards."""
    near, inverse = factors[0], factors[1]  # L one below its diagonal, and 1 / diag.
    for row in rows:
        date = row - 2
        _eliminate(
            bands[date],
            penalty,
            trust[row],
            near[row - 1],
            inverse[row - 1],
            inverse[row - 2],
            near[row],
            inverse[row],
        )
        two, weights, own, lower, back = (
            bands[date, 2],
            trust[row],
            values[row],
            near[row],
            inverse[row - 2],
        )
        known, last, earlier = fit[row], fit[row - 1], fit[row - 2]
        for lane in range(len(penalty)):
            far = penalty[lane] * two * back[lane] * earlier[lane]
            known[lane] = weights[lane] * own[lane] - far - lower[lane] * last[lane]
    for row in rows[::-1]:
        two, scale, lower = bands[row, 2], inverse[row], near[row + 1]
        known, after, later = fit[row], fit[row + 1], fit[row + 2]
        for lane in range(len(penalty)):
            rest = (known[lane] - penalty[lane] * two * later[lane]) * scale[lane]
            known[lane] = rest - lower[lane] * after[lane]


@borrowing_callee
def _eliminate(
    band: Strip,
    penalty: Strip,
    weights: Strip,
    last_near: Strip,
    last: Strip,
    earlier: Strip,
    near: Strip,
    inverse: Strip,
) -> None:
    """One date's factors, from the `last` date's and the `earlier` one's."""
    own, one, two = band[0], band[1], band[2]
    for lane in range(len(penalty)):
        second = penalty[lane] * two
        first = penalty[lane] * one - second * last_near[lane]
        lower = first * last[lane]
        pivot = weights[lane] + penalty[lane] * own - second * second * earlier[lane]
        near[lane], inverse[lane] = lower, 1 / (pivot - first * lower)


@callee
def _choose(
    values: Strip,
    trust: Strip,
    rough: Strip,
    bands: Strip,
    rows: NDArray,
    penalties: Strip,
    factors: Strip,
    fit: Strip,
    chosen: Strip,
) -> None:
    """The V-curve: take the step of the penalty that least moves log misfit and log roughness."""
    lanes = len(chosen)
    trial, shortest = np.empty(lanes), np.full(lanes, np.inf)
    place, before = np.ones((2, lanes)), np.ones((2, lanes))
    chosen[:] = penalties[0]
    for step in range(len(penalties)):
        trial[:] = penalties[step]
        _solve(values, trust, bands, rows, trial, factors, fit)
        place, before = before, place
        place[:] = 0
        misfit, roughness = place[0], place[1]
        for date in range(len(rough)):
            a, b, c = rough[date, 0], rough[date, 1], rough[date, 2]
            for lane in range(lanes):
                middle = fit[date + 2, lane]
                misfit[lane] += trust[date + 2, lane] * (values[date + 2, lane] - middle) ** 2
                bend = a * fit[date + 1, lane] + b * middle + c * fit[date + 3, lane]
                roughness[lane] += bend * bend
        for lane in range(lanes if step else 0):
            distance = np.log(misfit[lane] / before[0, lane]) ** 2
            distance += np.log(roughness[lane] / before[1, lane]) ** 2
            if distance < shortest[lane]:
                shortest[lane] = distance
                chosen[lane] = np.sqrt(penalties[step] * penalties[step - 1])


@borrowing_callee
def _tilt(values: Strip, trust: Strip, fit: Strip, tilted: Strip) -> bool:
    """Trust the values over the curve more than those under it, and say if any changed sides."""
    changed = False
    for row in range(len(values)):
        for lane in range(values.shape[1]):
            weight = trust[row, lane] * (ABOVE if values[row, lane] > fit[row, lane] else 1 - ABOVE)
            changed |= weight != tilted[row, lane]
            tilted[row, lane] = weight
    return changed


@callee
def _blank(
    values: Strip, trust: Strip, reach: NDArray[np.int32], width: int, fit: Strip, limits: Strip
) -> None:
    """Take out the long gaps and both ends. A lone observation has no curve, and stays itself."""
    limit, count, following = np.full(width, -1.0), np.zeros(width), np.full(width, np.inf)
    unreached = False
    for date in range(len(reach)):
        furthest, trusts, row = np.float64(reach[date]), trust[date + 2], limits[date + 2]
        needed = date + 1.0  # A gap is filled only if a later date is within reach.
        for lane in range(width):
            seen, before = trusts[lane] > 0, limit[lane]
            limit[lane] = row[lane] = furthest if seen else before
            count[lane] += np.float64(seen)
            unreached |= (not seen) & (before < needed)
    falling: Any = np.arange(len(reach) - 1 if unreached else -1, -1, -1)
    for date in falling:
        trusts, row, own, fitted = (
            trust[date + 2],
            limits[date + 2],
            values[date + 2],
            fit[date + 2],
        )
        for lane in range(width):
            later, curve, value = following[lane], fitted[lane], own[lane]
            following[lane] = later = np.float64(date) if trusts[lane] > 0 else later
            value = curve if count[lane] > 1 else value
            fitted[lane] = value if later <= row[lane] else np.nan
