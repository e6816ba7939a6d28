"""Order statistics of the slopes between all pairs of dates, without listing the pairs.

Tables are those of `trend_tables`. Times are not negative, and rise within a season.

A pair's slope is below b when its later value is the smaller in y - b·t, so sorting those heights
counts the slopes below b. A few counts bracket the slope of a wanted rank. Pairs inside the
bracket lie close together when sorted; only they are divided out, and the answer is exact.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel
from vegcube.cube.kernels.lanes import (
    WIDTH,
    Lanes,
    bits,
    full,
    load,
    lowest_bit,
    root,
    round_down,
    store,
    where,
    whole,
)

_TABLE = given("float64", 4)
_NONE = np.int32(0)
_MOST_COUNTS = 30
_LISTED_PER_DATE = 4
_KEYS = 2.0**29  # Heights are scaled to within this of zero, and a gap gets twice as much.


class _Group(NamedTuple):
    """Sixteen pixels. Season k has no value from the year stops[k] on."""

    values: NDArray
    times: NDArray
    stops: NDArray
    middle: Lanes  # Heights are measured from the medians, since an offset would use up digits.
    middle_time: Lanes
    reach: Lanes  # No value is further from the middle,
    latest: float  # and no time past this.


class _Scratch(NamedTuple):
    """Working space, allocated once for all pixels."""

    keys: NDArray  # A season's heights as whole numbers, each with its year in its lowest bits.
    values: NDArray  # In the order of the keys.
    times: NDArray
    listed: NDArray


@kernel(_TABLE, filled("float64"))
def table_medians(table: NDArray, out: NDArray) -> None:
    """Find the median of each pixel's cells, leaving out NaN."""
    groups, seasons, years, _ = table.shape
    for group in range(groups):
        cells, count = table[group].reshape(seasons * years, WIDTH), full(0.0)
        for cell in range(len(cells)):
            count += load(cells, cell) == load(cells, cell)
        position = (count - 1) / 2
        middle, after = _select(cells, where(count > 0, round_down(position), np.nan))
        store(out, group, where(round_down(position) < position, (middle + after) / 2, middle))


@kernel(
    _TABLE,
    _TABLE,
    numba.float64,
    given("float64", 2),
    given("float64", 2),
    given("float64"),
    filled("float64"),
)
def select_slopes(
    values: NDArray,
    times: NDArray,
    latest: float,
    middles: NDArray,
    counts: NDArray,
    positions: NDArray,
    out: NDArray,
) -> None:
    """Find the slope at a position, from 0, among each pixel's sorted pairwise slopes.

    A position halfway between two gives their mean, and NaN gives NaN. `middles` are the medians
    of the two tables, and `counts` are those of `count_pairs`.
    """
    groups, seasons, years, _ = values.shape
    keys, ordered = np.empty((years, WIDTH), np.int32), np.empty((2, years, WIDTH))
    listed = np.empty((_LISTED_PER_DATE * seasons * years, WIDTH))
    scratch, stops = _Scratch(keys, ordered[0], ordered[1], listed), np.empty(seasons, np.int64)
    for number in range(groups):
        table, middle, reach = values[number], load(middles[0], number), full(0.0)
        for season in range(seasons):
            stops[season] = 0
            for year in range(years):
                distance = abs(load(table[season], year) - middle)
                reach = _larger(reach, distance)
                stops[season] = year + 1 if bits(distance >= 0) else stops[season]
        group = _Group(table, times[number], stops, middle, load(middles[1], number), reach, latest)
        signs = load(counts[0], number), load(counts[1], number), load(counts[2], number)
        store(out, number, _slope_at(group, signs, load(positions, number), scratch))


@borrowing_callee
def _slope_at(group: _Group, signs: tuple[Lanes, ...], position: Lanes, scratch: _Scratch) -> Lanes:
    """The mean of the slopes at the two ranks around a position, which may be one and the same."""
    falling, level, listed = signs[0], signs[1], scratch.listed
    first = round_down(position)
    last = first + (first < position)
    lower = where((falling <= first) & (first < falling + level), 0, np.nan)
    upper = where((falling <= last) & (last < falling + level), 0, np.nan)
    rank = where(lower == 0, last, first)
    seeking = (position == position) & ~((lower == 0) & (upper == 0))
    low, high = _likely_bracket(group, signs, where(seeking, rank, np.nan), scratch)
    width = where(low < high, high - low, np.inf)
    floor, ceiling = full(-np.inf), full(np.inf)  # These, unlike the bracket, are certain.
    while bits(seeking):
        under, inside, rows = _list_slopes(group, seeking, low, high, scratch)
        within = seeking & (under <= rank) & (rank < under + inside)
        # Where there are too many to hold, see on which side of a typical one the answer lies.
        crowded = inside > len(listed)
        place = where(within, where(crowded, len(listed) // 2, rank - under), np.nan)
        slope, following = _select(listed[:rows], place)
        narrowed = within & crowded & (low < high)
        found = within & ~narrowed
        lower = where(found & (rank == first), slope, lower)
        upper = where(found & (rank == last), slope, upper)
        upper = where(found & (rank < last) & (last < under + inside), following, upper)
        # Beyond an infinite slope lie only those that have overflowed to NaN.
        seeking &= ~(found & (upper == upper)) & (within | (rank < under) | (high < np.inf))
        if not bits(seeking):
            break
        rank, width = rank + found, 4 * width
        below, above = rank < under, rank >= under + inside
        floor = where(above, _next(high, np.inf, listed), where(narrowed, low, floor))
        ceiling = where(below, _next(low, -np.inf, listed), where(narrowed, high, ceiling))
        ceiling = where(found, np.inf, ceiling)
        low = where(below, _larger(floor, ceiling - width), where(above, floor, slope))
        high = where(above, _smaller(ceiling, floor + width), where(below, ceiling, slope))
    return where(first < last, (lower + upper) / 2, lower)


@borrowing_callee
def _likely_bracket(
    group: _Group, signs: tuple[Lanes, ...], rank: Lanes, scratch: _Scratch
) -> tuple[Lanes, Lanes]:
    """Close in on the slope of a rank by the secant method, until few pairs are left between."""
    falling, level, rising = signs
    pairs, target = falling + level + rising, rank + 0.5
    low, high = where(rank < falling, -np.inf, 0), where(rank < falling, 0, np.inf)
    if not bits(rank == rank):
        return low, high
    few = 8 + root(pairs) * 0.7  # Listing so many costs less than a count.
    slope, scatter = _least_squares(group)
    # In noise, slopes near the median lie about this far apart.
    under, spacing = pairs / 2, (3.2 * scatter + 1e-9 * abs(slope)) / pairs
    for turn in range(1, _MOST_COUNTS):
        trial = slope + (target - under) * spacing
        stride = where(
            low == -np.inf, 2 * high - pairs * spacing / 8, 2 * low + pairs * spacing / 8
        )
        safe = where(high - low < np.inf, (low + high) / 2, stride)
        trial = where((low <= trial) & (trial <= high), trial, safe)
        count = full(0.0)
        for season in range(len(group.stops)):
            count += _sort_heights(group, season, trial, scratch.keys)
        far = abs(target - count) > few * turn  # No count comes close where many slopes are equal.
        if turn > 1:
            secant = (trial - slope) / (count - under)
            telling = (secant > 0) & (abs(count - under) >= 8)
            spacing = where(telling, secant, where(far, 8 * spacing, spacing))
        slope, under = trial, count
        low, high = where(under <= rank, slope, low), where(under > rank + 1, slope, high)
        if not bits(far):
            break
    distance = abs(target - under)
    slope += (target - under) * spacing
    reach = (0.3 * distance + 3.5 * root(distance) + 6) * spacing
    low, high = _larger(low, slope - reach), _smaller(high, slope + reach)
    low, high = _smaller(low, high), _larger(low, high)
    return where(low <= high, low, -np.inf), where(low <= high, high, np.inf)


@borrowing_callee
def _least_squares(group: _Group) -> tuple[Lanes, Lanes]:
    """The slope that fits best within seasons, and its residuals' spread over that of the times."""
    squares = products = spread = full(0.0)
    unit = 1 / group.reach  # Keeps the squares in range.
    for season, stop in enumerate(group.stops):
        count = sum_y = sum_t = full(0.0)
        for year in range(stop):
            y, t = _centred(group, season, year)
            y, t, count = where(y == y, y * unit, 0), where(y == y, t, 0), count + (y == y)
            sum_y, sum_t = sum_y + y, sum_t + t
            squares, products, spread = squares + y * y, products + y * t, spread + t * t
        share = where(count > 0, 1 / count, 0)
        squares -= sum_y * sum_y * share
        products -= sum_y * sum_t * share
        spread -= sum_t * sum_t * share
    slope = products / spread
    return slope / unit, root(abs(squares - slope * products) / spread) / unit


@borrowing_callee
def _centred(group: _Group, season: int, year: int) -> tuple[Lanes, Lanes]:
    value, time = load(group.values[season], year), load(group.times[season], year)
    return value - group.middle, time - group.middle_time


@borrowing_callee
def _key_units(group: _Group, slope: Lanes) -> tuple[Lanes, int]:
    """How many steps a unit of height is in the keys, and the size of a step."""
    step = 1
    while step < group.values.shape[1]:
        step *= 2
    return _KEYS / step / (group.reach + abs(slope) * group.latest), step


@borrowing_callee
def _sort_heights(group: _Group, season: int, slope: Lanes, keys: NDArray) -> Lanes:
    """Sort a season's keys, and count the pairs that change places: about those under the slope."""
    size, (scale, step) = group.stops[season], _key_units(group, slope)
    swapped = gaps = full(0.0)
    for year in range(size):
        y, t = _centred(group, season, year)
        height = (y - slope * t) * scale
        height = where(abs(height) < np.inf, height, where(y == y, 0, 2 * _KEYS / step))
        store(keys, year, whole(height) * step + year)
        swapped, gaps = swapped - where(y == y, gaps, 0), gaps + ~(y == y)
    run = 1
    while run < size:  # A bitonic merge sort, whose exchanges are the same for every lane.
        flip, distance = 2 * run - 1, run
        while distance:
            for pair in range(size // (2 * distance) * distance + distance):
                first = 2 * pair - (pair & (distance - 1))
                if first ^ flip < size:
                    one, other = load(keys, first), load(keys, first ^ flip)
                    store(keys, first, _smaller(one, other))
                    store(keys, first ^ flip, _larger(one, other))
            flip = distance = distance // 2
        # A key from the later of two runs has moved down past each larger one from the earlier.
        for place in range(size):
            swapped += (place if place & run else 0) - where(load(keys, place) & run > 0, place, 0)
        run *= 2
    return swapped


@borrowing_callee
def _list_slopes(
    group: _Group, seeking: Lanes, low: Lanes, high: Lanes, scratch: _Scratch
) -> tuple[Lanes, Lanes, int]:
    """Count the slopes under `low` and those from there to `high`, and list what fit of these."""
    keys, values, times, listed = scratch
    scale, step = _key_units(group, low)
    # Keys further apart than this are in their true order, and their slope is outside the bracket.
    apart = ((high - low) * group.latest * scale * 1.01 + 4) * step
    under, inside = full(0.0), full(_NONE)
    for season, size in enumerate(group.stops):
        under += _sort_heights(group, season, low, keys)
        for place in range(size):
            for lane in range(WIDTH):
                year = keys[place, lane] & (step - 1)
                values[place, lane] = group.values[season, year, lane]
                times[place, lane] = group.times[season, year, lane]
        for place in range(size):
            value, time = load(values, place), load(times, place)
            active, limit = seeking & (value == value), load(keys, place) - apart
            for lower in range(place - 1, -1, -1):
                if not bits(active & ~(load(keys, lower) < limit)):
                    break
                run = time - load(times, lower)
                slope = (value - load(values, lower)) / run
                under = under + (slope < low) - (run < 0)  # In place of what the sort counted.
                inside = _append(listed, inside, slope, active & (low <= slope) & (slope <= high))
    rows = 0
    while rows < len(listed) and bits(inside > rows):
        store(listed, rows, where(inside > rows, load(listed, rows), np.nan))
        rows += 1
    return under, full(0.0) + inside, rows


@borrowing_callee
def _append(rows: NDArray, sizes: Lanes, values: Lanes, wanted: Lanes) -> Lanes:
    """Add to the lanes that have room, and give the sizes as if all had."""
    word = bits(wanted & (sizes < len(rows)))
    while word:
        lane, word = lowest_bit(word), word & (word - 1)
        rows[sizes[lane], lane] = values[lane]
    return sizes + wanted


@borrowing_callee
def _select(rows: NDArray, rank: Lanes) -> tuple[Lanes, Lanes]:
    """The value of a rank among those other than NaN, and the next one, by halving their range."""
    low, high = full(np.inf), full(-np.inf)
    for row in range(len(rows)):
        low, high = _smaller(low, load(rows, row)), _larger(high, load(rows, row))
    after, through = full(np.nan), full(np.inf)  # The value after `high`, and those up to it.
    unsettled = (low < high) & (rank == rank)
    while bits(unsettled):
        middle = low / 2 + high / 2
        middle = where((low <= middle) & (middle < high), middle, low)
        count, below, above = full(_NONE), full(-np.inf), full(np.inf)
        for row in range(len(rows)):
            value = load(rows, row)
            low_side = value <= middle
            count += low_side
            below = _larger(below, where(low_side, value, -np.inf))
            above = _smaller(above, where(low_side, np.inf, value))
        left = unsettled & (rank < count)
        high, after = where(left, below, high), where(left, above, after)
        through = where(left, count, through)
        low = where(unsettled & ~left, above, where(left & (rank + 1 == count), below, low))
        unsettled &= low < high
    return where(rank == rank, high, np.nan), where(rank + 1 < through, high, after)


@borrowing_callee
def _next(values: Lanes, toward: float, scratch: NDArray) -> Lanes:
    """The neighbouring floats."""
    for lane in range(WIDTH):
        scratch[0, lane] = np.nextafter(values[lane], toward)
    return load(scratch, 0)


@borrowing_callee
def _smaller(one: Lanes, other: Lanes) -> Lanes:
    return where(other < one, other, one)


@borrowing_callee
def _larger(one: Lanes, other: Lanes) -> Lanes:
    return where(other > one, other, one)
