"""Growing seasons: each clear rise and fall of a smooth series.

Times are days since the first year began, and `starts` holds the first day of each year.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import borrowing_callee, filled, given, kernel

Series = NDArray[np.float64]

FIELDS = "start", "peak", "end", "length", "integral", "amplitude", "peak_value"
_PEAK, _AMPLITUDE = 1, 5

_YEAR = 365.25
_BINS = 24
_LANES = 64
_LONGEST_STEP = 100.0  # Days. A date that falls in a longer gap is not known.
_FINISHED = 0.8  # Cut off by the record, a side counts if it is this much of the other.


@kernel(
    given("float32", 2),
    filled("float32", 4),
    filled("float32", 2),
    given("float64"),
    given("float64"),
    *[numba.float64] * 4,
)
def find_seasons(
    series: NDArray,
    out: NDArray,
    counts: NDArray,
    days: Series,
    starts: Series,
    threshold: float,
    min_amplitude: float,
    prominence: float,
    opening: float,
) -> None:
    """Fill `out[field, year, season, pixel]` and `counts[year, pixel]`.

    Years open `opening` days after New Year, or if that is NaN, at each pixel's usual low.
    """
    years, slots = out.shape[1:3]
    out[:], counts[:] = np.nan, np.nan
    time, values = np.empty(len(days)), np.empty(len(days))
    turns, found = np.empty(len(days) + 1, np.int64), np.empty((len(days), len(FIELDS)))
    strip = np.empty((min(_LANES, series.shape[1]), len(days)), np.float32)
    bins = (days % _YEAR / _YEAR * _BINS).astype(np.uint8)
    sums, tallies, means = np.empty(_BINS), np.empty(_BINS), np.empty(_BINS)
    for pixel in range(series.shape[1]):
        lane = pixel % _LANES
        if lane == 0:  # One pixel's dates lie far apart, so fetch several's.
            for date in range(len(days)):
                for other in range(min(_LANES, series.shape[1] - pixel)):
                    strip[other, date] = series[date, np.uint64(pixel + other)]
        size = _gather(strip[lane], days, bins, time, values, sums, tallies)
        if size < 3:
            continue
        usual_range, low_day = _usual_course(sums, tallies, means)
        first_day = low_day if np.isnan(opening) else opening
        peaks = _turn(values[:size], max(min_amplitude, prominence * usual_range), turns)
        for peak in range(peaks):
            _measure(time[:size], values[:size], turns, peak, threshold, found[peak])
        taken, date = 0, 0
        for year in range(years):
            opens, closes = starts[year] + first_day, starts[year + 1] + first_day
            while taken < peaks and found[taken, _PEAK] < opens:
                taken += 1
            first = taken
            while taken < peaks and found[taken, _PEAK] < closes:
                taken += 1
            while date < size and time[date] < opens:
                date += 1
            whole = time[0] < opens + _YEAR / 8 and time[size - 1] > closes - _YEAR / 8
            if whole and date < size and time[date] < closes:
                counts[year, pixel] = taken - first
            slot = 0
            for peak in range(first, taken):
                larger = 0
                for other in range(first, taken):
                    excess = found[other, _AMPLITUDE] - found[peak, _AMPLITUDE]
                    larger += excess > 0 or (excess == 0 and other < peak)
                if larger < slots:
                    for field in range(len(FIELDS)):
                        since = starts[year] - 1 if field < 3 else 0
                        out[field, year, slot, pixel] = found[peak, field] - since
                    slot += 1
        _place_lone_seasons(out, pixel)


@borrowing_callee
def _gather(
    series: NDArray,
    days: Series,
    bins: NDArray,
    time: Series,
    values: Series,
    sums: Series,
    tallies: Series,
) -> int:
    """List a pixel's valid dates, add them up by their part of the year, and count them."""
    size = 0
    sums[:], tallies[:] = 0, 0
    for date in range(len(days)):
        seen = np.isfinite(series[date])
        time[size], values[size] = days[date], series[date]
        sums[bins[date]] += series[date] if seen else np.float32(0)
        tallies[bins[date]] += seen
        size += seen
    return size


@borrowing_callee
def _usual_course(sums: Series, tallies: Series, means: Series) -> tuple[float, float]:
    """The range of the mean year, and the day of its low.

    That is the last low before the year's usual green-up, and so may be before New Year.
    """
    least, most, low = np.inf, -np.inf, 0
    for place in range(_BINS):
        after = (place + 1) % _BINS
        weight = tallies[place - 1] + 2 * tallies[place] + tallies[after]
        means[place] = mean = (sums[place - 1] + 2 * sums[place] + sums[after]) / weight
        if mean < least:
            least, low = mean, place
        most = mean if mean > most else most
    rise = low
    while rise < low + _BINS and not means[rise % _BINS] >= least + (most - least) / 4:
        rise += 1
    return most - least, (low + 0.5 - _BINS * (rise >= _BINS)) * _YEAR / _BINS


@borrowing_callee
def _turn(values: Series, swing: float, turns: NDArray) -> int:
    """List the troughs and peaks, in turn, that differ by `swing`; and count the peaks."""
    count, extreme, sign = 0, 0, -1.0
    for date in range(1, len(values)):
        change = sign * (values[date] - values[extreme])
        if change > 0:
            extreme = date
        elif -change >= swing:
            turns[count] = extreme
            count, extreme, sign = count + 1, date, -sign
    turns[count] = extreme
    return count // 2


@borrowing_callee
def _measure(
    time: Series, values: Series, turns: NDArray, peak: int, threshold: float, row: Series
) -> None:
    left, top, right = turns[2 * peak], turns[2 * peak + 1], turns[2 * peak + 2]
    rise, fall = values[top] - values[left], values[top] - values[right]
    start, early = _cross(time, values, top, -1, values[left] + threshold * rise)
    end, late = _cross(time, values, top, 1, values[right] + threshold * fall)
    if left == 0 and rise < _FINISHED * fall:
        start = np.nan
    if right == len(values) - 1 and fall < _FINISHED * rise:
        end = np.nan
    integral = early + late if np.isfinite(end - start) else np.nan
    # The top of the parabola through the highest value and its neighbours.
    before, after = time[top] - time[top - 1], time[top + 1] - time[top]
    up, down = (values[top] - values[top - 1]) / before, (values[top] - values[top + 1]) / after
    summit = time[top] - before / 2 + (before + after) / 2 * up / (up + down)
    summit = summit if max(before, after) <= _LONGEST_STEP else time[top]
    row[0], row[1], row[2], row[3], row[4] = start, summit, end, end - start, integral
    row[5], row[6] = (rise + fall) / 2, values[top]


@borrowing_callee
def _cross(time: Series, values: Series, top: int, way: int, level: float) -> tuple[float, float]:
    """When the series first falls to a level, going one way from a peak, and the area so far."""
    date, area = top, 0.0
    while values[date + way] > level:
        area += abs(time[date + way] - time[date]) * (values[date] + values[date + way]) / 2
        date += way
    step = time[date + way] - time[date]
    part = step * (values[date] - level) / (values[date] - values[date + way])
    moment = time[date] + part if abs(step) <= _LONGEST_STEP else np.nan
    return moment, area + abs(part) * (values[date] + level) / 2


@borrowing_callee
def _place_lone_seasons(out: NDArray, pixel: int) -> None:
    """Where most years have two seasons, a year's only one takes the number of the nearer."""
    if out.shape[2] < 2:
        return
    peaks = out[_PEAK, :, :, pixel]
    some, both, middle = 0, 0, 0.0
    for year in range(len(peaks)):
        some += np.isfinite(peaks[year, 0])
        if np.isfinite(peaks[year, 1]):
            both, middle = both + 1, middle + (peaks[year, 0] + peaks[year, 1]) / 2
    for year in range(len(peaks) if 2 * both > some else 0):
        if np.isnan(peaks[year, 1]) and peaks[year, 0] > middle / both:
            for field in range(len(FIELDS)):
                out[field, year, 1, pixel] = out[field, year, 0, pixel]
                out[field, year, 0, pixel] = np.nan
