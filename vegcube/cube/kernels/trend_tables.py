"""The tables that trends are found in, and counts over their pairs of years.

A table is (group, season, year, lane): each group is 16 pixels, which are worked on as one. Gaps
are NaN, and only values of one season are paired. Results by pixel run through all the groups.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel
from vegcube.cube.kernels.lanes import WIDTH, Lanes, bits, full, load, store, where

_TABLE = given("float64", 4)
_NONE = np.int32(0)


@kernel(
    given("float64", 2),
    given("int64"),
    given("int64"),
    given("float64"),
    filled("float64", 4),
    filled("float64", 4),
    filled("float64", 2),
)
def tabulate(
    block: NDArray,
    rows: NDArray,
    cells: NDArray,
    row_times: NDArray,
    values: NDArray,
    times: NDArray,
    out: NDArray,
) -> None:
    """Average the finite values in some rows of a (time, pixel) block, and their times, by cell.

    Rows that share a cell must follow one another. `out` gets the number of values, and of years.
    """
    groups, seasons, years, _ = values.shape
    for group in range(groups):
        table, moments = values[group], times[group]
        for cell in range(seasons * years):
            store(table, cell, np.nan)
            store(moments, cell, np.nan)
        observed = sharing = mean = moment = full(0.0)
        for step, cell in enumerate(cells):
            value, time = load(block[rows[step]], group), row_times[step]
            finite = abs(value) < np.inf
            observed += finite
            if step == 0 or cell != cells[step - 1]:
                sharing = where(finite, 1, 0)
                mean, moment = where(finite, value, 0), where(finite, time, 0)
            else:  # A running mean keeps a constant exactly constant.
                sharing += finite
                mean = where(finite, mean + (value - mean) / sharing, mean)
                moment = where(finite, moment + (time - moment) / sharing, moment)
            store(table, cell, where(sharing > 0, mean, np.nan))
            store(moments, cell, where(sharing > 0, moment, np.nan))
        seen = _years_seen(table)
        store(out[0], group, observed)
        store(out[1], group, seen)
        if seasons == 1 and bits((seen > 0) & (seen < years)):
            _close_up(table[0])
            _close_up(moments[0])


@kernel(_TABLE, filled("float64", 2))
def count_pairs(values: NDArray, out: NDArray) -> None:
    """Fill four rows: falling, level and rising pairs, and 18 times the textbook variance of S."""
    groups, seasons, years, _ = values.shape
    narrow = np.empty((years, WIDTH), np.float32)
    for group in range(groups):
        pairs = falling = level = variance = full(0.0)
        for season in range(seasons):
            series, size, rounded, stop = values[group, season], full(0.0), 0, 0
            for year in range(years):
                value = load(series, year)
                store(narrow, year, value)
                rounded |= bits(abs(load(narrow, year) - value) > 0)
                size += value == value
                stop = year + 1 if bits(value == value) else stop
            # Single precision is twice as fast.
            fall, ties, loss = _compare(series, stop) if rounded else _compare(narrow, stop)
            pairs, falling, level = pairs + size * (size - 1) / 2, falling + fall, level + ties
            variance += size * (size - 1) * (2 * size + 5) - loss
        for row, count in enumerate((falling, level, pairs - falling - level, variance)):
            store(out[row], group, count)


@kernel(_TABLE, filled("float64"))
def hirsch_slack_variance(values: NDArray, out: NDArray) -> None:
    """Find the variance of S over all orders of whole years, whose seasons may then be dependent.

    This is the sum of the covariances of Hirsch and Slack (1984), with its terms regrouped.
    """
    groups, seasons, years, _ = values.shape
    ranks = np.empty((years, WIDTH))
    for group in range(groups):
        table, total = values[group], full(0.0)
        for year in range(years):
            rank = full(0.0)
            for other in range(year):
                above = below = full(_NONE)
                for first in range(0, seasons * years, years):
                    value, earlier = load(table, first + year), load(table, first + other)
                    above, below = above + (value > earlier), below + (value < earlier)
                contrast = full(0.0) + (above - below)
                total, rank = total + contrast * contrast, rank + contrast
                store(ranks, other, load(ranks, other) - contrast)
            store(ranks, year, rank)
        for year in range(years):
            total += load(ranks, year) * load(ranks, year)
        store(out, group, total / 3)


@kernel(_TABLE, _TABLE, given("float64"), numba.int64, filled("float64", 2))
def rank_residuals(
    values: NDArray, times: NDArray, slopes: NDArray, parts: int, out: NDArray
) -> None:
    """Rank each residual as the smaller ones in its season less the larger ones, and gaps as 0.

    `out` is (step, pixel), and gets the sums of the ranks in each year's `parts`, in order of time.
    """
    groups, seasons, years, _ = values.shape
    residuals = np.empty((years, WIDTH))
    out[:] = 0
    for group in range(groups):
        slope = load(slopes, group)
        for season in range(seasons):
            series, moments = values[group, season], times[group, season]
            part = ((season + 1) * parts - 1) // seasons
            for year in range(years):
                store(residuals, year, load(series, year) - slope * load(moments, year))
            for year in range(years):
                value, smaller, larger = load(residuals, year), full(_NONE), full(_NONE)
                for other in range(years):
                    smaller += load(residuals, other) < value
                    larger += load(residuals, other) > value
                sums = out[year * parts + part]
                store(sums, group, load(sums, group) + (smaller - larger))


@borrowing_callee
def _years_seen(table: NDArray) -> Lanes:
    seasons, years, _ = table.shape
    total = full(0.0)
    for year in range(years):
        count = full(_NONE)
        for cell in range(year, seasons * years, years):
            count += load(table, cell) == load(table, cell)
        total += count > 0
    return total


@borrowing_callee
def _close_up(series: NDArray) -> None:
    """Move each lane's gaps to its end, where they cost no time."""
    for lane in range(WIDTH):
        size = 0
        for year in range(len(series)):
            value = series[size, lane] = series[year, lane]
            size += not np.isnan(value)
        series[size:, lane] = np.nan


@borrowing_callee
def _compare(series: NDArray, stop: int) -> tuple[Lanes, Lanes, Lanes]:
    """Count falling pairs and equal ones, and sum t(t - 1)(2t + 5) over sets of t equal values."""
    falling = level = loss = full(0.0)
    for later in range(stop):
        value, larger, equal = load(series, later), full(_NONE), full(_NONE)
        for earlier in range(later):
            larger += value < load(series, earlier)
            equal += value == load(series, earlier)
        copies = full(0.0) + equal
        falling, level, loss = falling + larger, level + copies, loss + 6 * copies * (copies + 2)
    return falling, level, loss
