"""Gap filling, the Savitzky-Golay filter on uneven dates, and its upper envelope.

A *run* is a stretch of one pixel's dates with no unfilled gap, and is smoothed as a series of its
own. A row of weights for each date serves all pixels; only the ends of their runs are refitted.

These arrays describe the sorted time axis, and every range of dates includes both ends:

- `reach[date]`: the last date to which a gap that opens after `date` may be filled.
- `spans[date]`: the first and last date of the window that is centred on `date`.
- `windows[date]`, `weights[date]`: the dates that smooth it in a gap-free pixel, and their weights.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, callee, filled, given, kernel

Block = NDArray[np.float32]
Times = NDArray[np.float64]
Indices = NDArray[np.int32]
Six = tuple[np.float32, ...]

MOST_ROUNDS = 10

_STRIP_VALUES = 2**19  # A strip stays in cache, yet its rows are long enough to be prefetched.
_WIDEST = 2**10
_STREAM_WIDTH = 2**13  # Without gaps, only one window's dates need to.
_KEPT_VALUES = 2**17  # Room for the polynomials of windows that runs end in.
_START = np.int64(0)  # A literal 0 would make numba compile each callee again.
_NAN = np.float32(np.nan)
_ZERO = np.float32(0)

_AXIS = (given("float64"), given("int32"), given("int32", 2), numba.int64)
_FILTER = (
    given("float32", 2),
    filled("float32", 2),
    *_AXIS,
    given("int32", 2),
    given("float32", 2),
)


@kernel(*_AXIS, filled("int32", 2), filled("float32", 2))
def tabulate(
    time: Times, reach: Indices, spans: Indices, order: int, windows: Indices, weights: Block
) -> None:
    """Work out `windows` and `weights`, which must start as zeros."""
    basis = np.empty((order + 1, weights.shape[1]))
    start = 0
    for end in range(len(time)):
        if reach[end] > end:
            continue
        for date in range(start, end + 1):
            first, last = _window(spans, date, start, end)
            windows[date, 0], windows[date, 1] = first, last
            if last - first > order:
                _orthonormalise(time, first, last, basis)
                for tap in range(last - first + 1):
                    weight = 0.0
                    for degree in range(order + 1):
                        weight += basis[degree, tap] * basis[degree, date - first]
                    weights[date, tap] = weight
        start = end + 1


@kernel(*_FILTER)
def savgol(
    series: Block,
    out: Block,
    time: Times,
    reach: Indices,
    spans: Indices,
    order: int,
    windows: Indices,
    weights: Block,
) -> None:
    """Fill each pixel's gaps, then smooth it."""
    pixels, done = series.shape[1], _START
    while done < pixels:  # Straight from the block, for as long as nothing is missing.
        width = min(_STREAM_WIDTH, pixels - done)
        if _filter(series, done, width, windows, weights, out, done, _START) < len(series):
            break
        done += width
    values, waits, runs = _workspace(series, _STRIP_VALUES)
    bases, kept = _no_bases(order, weights)
    for left in range(done, pixels, values.shape[1]):
        width = min(values.shape[1], pixels - left)
        _fill(series, left, width, time, reach, values, waits)
        _filter(values, _START, width, windows, weights, out, left, len(series))
        count = _find_runs(values, width, reach, runs)
        _refit(values, runs[:count], time, spans, windows, bases, kept, out, left)


@kernel(*_FILTER)
def raise_to_envelope(
    series: Block,
    out: Block,
    time: Times,
    reach: Indices,
    spans: Indices,
    order: int,
    windows: Indices,
    weights: Block,
) -> None:
    """Turn the long-term curve in `out` into the upper envelope of Chen et al. (2004)."""
    values, raised, runs = _workspace(series, _STRIP_VALUES // 8)
    bases, kept = _no_bases(order, weights)
    trust, fit = np.empty_like(values), np.empty_like(values)
    least = np.empty(values.shape[1])
    for left in range(0, series.shape[1], values.shape[1]):
        width = min(values.shape[1], series.shape[1] - left)
        _fill(series, left, width, time, reach, values, raised)
        count = _find_runs(values, width, reach, runs)
        for date in range(len(values)):
            for pixel in range(width):
                fit[date, pixel] = out[date, np.uint64(left + pixel)]
        _weigh(values, fit, width, trust)
        least[:] = np.inf
        for _ in range(MOST_ROUNDS):
            for date in range(len(values)):
                for pixel in range(width):
                    raised[date, pixel] = max(values[date, pixel], fit[date, pixel])
            _filter(raised, _START, width, windows, weights, fit, _START, len(series))
            _refit(raised, runs[:count], time, spans, windows, bases, kept, fit, _START)
            if not _keep_closer(values, fit, trust, width, least, out, left):
                break


@callee
def _workspace(series: Block, size: int) -> tuple[Block, Block, Indices]:
    """Room for one strip's values, for filling its gaps, and for its runs."""
    dates, pixels = series.shape
    width = max(1, min(pixels, max(64, min(size // dates, _WIDEST) // 64 * 64)))
    return (
        np.empty((dates, width), np.float32),
        np.empty((dates, width), np.float32),
        np.empty((dates * width + 1, 3), np.int32),
    )


@callee
def _no_bases(order: int, weights: Block) -> tuple[Times, Indices]:
    """Room for some windows' polynomials, and for which window each set belongs to."""
    slots = max(1, min(weights.size, _KEPT_VALUES // ((order + 1) * weights.shape[1])))
    return np.empty((slots, order + 1, weights.shape[1])), np.full((slots, 2), -1, np.int32)


@callee
def _fill(
    series: Block, left: int, width: int, time: Times, reach: Indices, values: Block, waits: Block
) -> None:
    """Put a strip in `values`, joining the observations on either side of each short gap.

    Two sweeps carry the nearest observation along. They have no branch to mispredict, so the cost
    is the same for any number of gaps.
    """
    last = len(time) - 1
    near, ages = np.zeros(width, np.float32), np.full(width, _NAN)
    falling: Any = np.arange(last, -1, -1)  # Under a falling range, LLVM takes its scalar path.
    for date in falling:
        step = np.float32(time[min(date + 1, last)] - time[date])
        for pixel in range(width):
            # Unsigned, or it won't vectorise.
            value, later, wait = series[date, np.uint64(left + pixel)], near[pixel], ages[pixel]
            seen = np.isfinite(value)
            near[pixel] = values[date, pixel] = value if seen else later
            ages[pixel] = waits[date, pixel] = _ZERO if seen else wait + step

    limits = np.full(width, _NAN)
    for date in range(len(time)):
        step = np.float32(time[date] - time[max(date - 1, 0)])
        # Half way to the first date out of reach, so that rounding decides nothing.
        beyond = time[reach[date] + 1] if reach[date] < last else np.inf
        own_limit = np.float32((time[reach[date]] + beyond) / 2 - time[date])
        for pixel in range(width):
            later, wait = values[date, pixel], waits[date, pixel]
            before, age, limit = near[pixel], ages[pixel] + step, limits[pixel]
            seen = wait == 0
            between = before + (later - before) * (age / (age + wait))
            between = between if age + wait <= limit else _NAN
            values[date, pixel] = later if seen else between
            near[pixel] = later if seen else before
            ages[pixel] = _ZERO if seen else age
            limits[pixel] = own_limit if seen else limit


@callee
def _find_runs(values: Block, width: int, reach: Indices, runs: Indices) -> int:
    """List each run's pixel, first date and last date, and count them."""
    starts = np.zeros(width, np.int32)
    eights = np.zeros(-(-width // 8), np.uint64)  # Few runs end, so look at eight flags at once.
    ending = eights.view(np.uint8)
    count = 0
    for date in range(len(values)):
        following, broken = min(date + 1, len(values) - 1), reach[date] == date
        any_ending = False
        for pixel in range(width):
            missing = np.isnan(values[date, pixel])
            ends = (not missing) & (broken | np.isnan(values[following, pixel]))
            start = starts[pixel]
            starts[pixel] = np.int32(date + 1) if missing else start
            ending[pixel] = ends
            any_ending |= ends
        for eight in range(len(eights) * any_ending):
            if eights[eight]:
                for pixel in range(8 * eight, min(8 * eight + 8, width)):
                    runs[count, 0], runs[count, 1], runs[count, 2] = pixel, starts[pixel], date
                    count += ending[pixel]
        if broken:
            starts[:] = date + 1
    return count


@borrowing_callee
def _filter(
    values: Block,
    left: int,
    width: int,
    windows: Indices,
    weights: Block,
    out: Block,
    place: int,
    patience: int,
) -> int:
    """Smooth a strip into `out`, from the column `place` on, with the tabulated weights.

    It stops at the first gap from the date `patience` on, and gives the date that it has reached.
    """
    date = _START
    while date < len(values):
        if _four_of_seven(windows, date):
            missing, step = _convolve_four(values, left, width, date, weights, out, place), 4
        else:
            missing, step = (
                _convolve(values, left, width, date, windows, weights, out[date, place:]),
                1,
            )
        if missing and date >= patience:
            break
        date += step
    return int(date)


@borrowing_callee
def _four_of_seven(windows: Indices, first: int) -> bool:
    """Whether four dates in a row are each in the middle of a window of seven."""
    for date in range(first, first + 4):
        if windows[date, 0] != date - 3 or windows[date, 1] != date + 3:
            return False
    return True


@borrowing_callee
def _convolve_four(
    series: Block, left: int, width: int, date: int, weights: Block, out: Block, place: int
) -> bool:
    """`_convolve` for the default window, to the bit. Sharing the reads makes it twice as fast."""
    first, second = _of_neighbours(weights, date), _of_neighbours(weights, date + 1)
    third, fourth = _of_neighbours(weights, date + 2), _of_neighbours(weights, date + 3)
    missing = False
    for pixel in range(width):
        column, target = np.uint64(left + pixel), np.uint64(place + pixel)
        a, b, c = series[date - 3, column], series[date - 2, column], series[date - 1, column]
        d, e = series[date, column], series[date + 1, column]
        f, g = series[date + 2, column], series[date + 3, column]
        h, i, j = series[date + 4, column], series[date + 5, column], series[date + 6, column]
        missing |= not np.isfinite(d + e + f + g)
        out[date, target] = d + _pull(d, (a, b, c, e, f, g), first)
        out[date + 1, target] = e + _pull(e, (b, c, d, f, g, h), second)
        out[date + 2, target] = f + _pull(f, (c, d, e, g, h, i), third)
        out[date + 3, target] = g + _pull(g, (d, e, f, h, i, j), fourth)
    return missing


@borrowing_callee
def _of_neighbours(weights: Block, date: int) -> Six:
    row = weights[date]
    return row[0], row[1], row[2], row[4], row[5], row[6]


@callee
def _pull(centre: np.float32, others: Six, weights: Six) -> np.float32:
    """How far six neighbours move a value. Working on differences keeps a constant exact."""
    return (
        weights[0] * (others[0] - centre)
        + weights[1] * (others[1] - centre)
        + weights[2] * (others[2] - centre)
        + weights[3] * (others[3] - centre)
        + weights[4] * (others[4] - centre)
        + weights[5] * (others[5] - centre)
    )


@borrowing_callee
def _convolve(
    values: Block, left: int, width: int, date: int, windows: Indices, weights: Block, out: Block
) -> bool:
    """Smooth one date with its tabulated weights, and say whether any value of it is missing."""
    first, last = windows[date, 0], windows[date, 1]
    missing = False
    for tap in range(0, max(1, last - first), 6):  # Six neighbours a pass: a window of seven.
        a, weight_a = _neighbour(date, tap, first, last, weights)
        b, weight_b = _neighbour(date, tap + 1, first, last, weights)
        c, weight_c = _neighbour(date, tap + 2, first, last, weights)
        d, weight_d = _neighbour(date, tap + 3, first, last, weights)
        e, weight_e = _neighbour(date, tap + 4, first, last, weights)
        f, weight_f = _neighbour(date, tap + 5, first, last, weights)
        six = weight_a, weight_b, weight_c, weight_d, weight_e, weight_f
        for pixel in range(width):
            column = np.uint64(left + pixel)
            centre = values[date, column]
            missing |= not np.isfinite(centre)
            earlier = values[a, column], values[b, column], values[c, column]
            others = (*earlier, values[d, column], values[e, column], values[f, column])
            out[pixel] = (out[pixel] if tap else centre) + _pull(centre, others, six)
    return missing


@borrowing_callee
def _neighbour(
    date: int, tap: int, first: int, last: int, weights: Block
) -> tuple[int, np.float32]:
    """One of the other dates in a window, and its weight. Past the last, one that adds nothing."""
    other = first + tap + (first + tap >= date)
    return (other, weights[date, other - first]) if other <= last else (date, _ZERO)


@callee
def _refit(
    values: Block,
    runs: Indices,
    time: Times,
    spans: Indices,
    windows: Indices,
    bases: Times,
    kept: Indices,
    out: Block,
    left: int,
) -> None:
    """Redo the dates near the ends of runs, whose tabulated windows reach into a gap."""
    order = bases.shape[1] - 1
    terms = np.empty(order + 1)
    for run in range(len(runs)):
        pixel, start, end = runs[run, 0], np.int64(runs[run, 1]), np.int64(runs[run, 2])
        head, tail = np.int64(spans[start, 1]), np.int64(spans[end, 0])
        short = head >= tail
        for side in range(1 if short else 2):
            low, high = (start, end) if short else (tail, end) if side else (start, head)
            first, last = _window(spans, low, start, end)
            if windows[low, 0] == windows[high, 0] == first and (
                windows[low, 1] == windows[high, 1] == last
            ):
                continue
            if last - first <= order:  # The polynomial passes through every point.
                for date in range(low, high + 1):
                    out[date, left + pixel] = values[date, pixel]
                continue
            slot = np.uint32(first + (last - first) * len(time)) % np.uint32(len(bases))
            if kept[slot, 0] != first or kept[slot, 1] != last:
                kept[slot, 0], kept[slot, 1] = first, last
                _orthonormalise(time, first, last, bases[slot])
            level = np.float64(values[first, pixel])
            for degree in range(order + 1):
                term = 0.0
                for date in range(first, last + 1):
                    term += bases[slot, degree, date - first] * (values[date, pixel] - level)
                terms[degree] = term
            for date in range(low, high + 1):
                fitted = level
                for degree in range(order + 1):
                    fitted += terms[degree] * bases[slot, degree, date - first]
                out[date, left + pixel] = fitted


@borrowing_callee
def _window(spans: Indices, date: int, start: int, end: int) -> tuple[int, int]:
    """The dates whose polynomial smooths `date`, slid inwards at the ends of its run."""
    head, tail = spans[start, 1], spans[end, 0]
    if head >= tail:
        return start, end
    centre = min(max(date, head), tail)
    return max(spans[centre, 0], start), min(spans[centre, 1], end)


@borrowing_callee
def _orthonormalise(time: Times, first: int, last: int, basis: Times) -> None:
    """Polynomials of rising degree, orthonormal on a window's dates, and so safe at any order."""
    size = last - first + 1
    for tap in range(size):
        basis[0, tap] = 1 / np.sqrt(size)
    for degree in range(1, len(basis)):
        for tap in range(size):
            basis[degree, tap] = basis[degree - 1, tap] * (time[first + tap] - time[first])
        for lower in range(degree):
            overlap = 0.0
            for tap in range(size):
                overlap += basis[degree, tap] * basis[lower, tap]
            for tap in range(size):
                basis[degree, tap] -= overlap * basis[lower, tap]
        norm = 0.0
        for tap in range(size):
            norm += basis[degree, tap] ** 2
        scale = 1 / np.sqrt(norm)
        for tap in range(size):
            basis[degree, tap] *= scale


@callee
def _weigh(values: Block, curve: Block, width: int, trust: Block) -> None:
    """Trust a value under the curve by 1 − distance / largest distance, and others fully."""
    largest = np.zeros(width, np.float32)
    for date in range(len(values)):
        for pixel in range(width):
            distance, record = abs(curve[date, pixel] - values[date, pixel]), largest[pixel]
            largest[pixel] = distance if distance > record else record
    for date in range(len(values)):
        for pixel in range(width):
            depth = (curve[date, pixel] - values[date, pixel]) / largest[pixel]
            trust[date, pixel] = np.float32(1) - (depth if depth > 0 else _ZERO)


@callee
def _keep_closer(
    values: Block, fit: Block, trust: Block, width: int, least: Times, out: Block, left: int
) -> bool:
    """Keep the fit of each pixel whose weighted error is still falling, and say if any is."""
    error = np.zeros(width)
    for date in range(len(values)):
        for pixel in range(width):
            miss = trust[date, pixel] * abs(fit[date, pixel] - values[date, pixel])
            error[pixel] += miss if miss > 0 else _ZERO
    falling = np.empty(width, np.bool_)
    for pixel in range(width):
        falling[pixel] = error[pixel] < least[pixel]
        least[pixel] = error[pixel] if falling[pixel] else -np.inf
    for date in range(len(values)):
        for pixel in range(width):
            new, old = fit[date, pixel], out[date, np.uint64(left + pixel)]
            out[date, np.uint64(left + pixel)] = new if falling[pixel] else old
    return bool(falling.any())
