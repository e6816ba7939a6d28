"""Steadier latest values: smooth each series as if it went on along its usual course."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vegcube.cube.dates import Dates, appended, elapsed
from vegcube.cube.kernels.steadying import continue_series
from vegcube.cube.periods import Period

# Chosen on the years to 2008 of four real cubes, by `python -m benchmarks.revisions --choose`.
MEMORY, KEPT, FADING = 32.0, 0.7, 60.0

_STRIP_VALUES = 2**19


def continued_dates(dates: Dates, count: int) -> Dates:
    """Sorted dates, then `count` more on their calendar."""
    calendar = Period.infer(dates)
    last, start = dates[-1], calendar.start(dates[-1:])[0]
    horizon = last + (count + 2) * np.timedelta64(round(calendar.days * 1.1), "D").item()
    return appended(dates, calendar.between(last, horizon)[1 : count + 1] + (last - start))


def plan_steadying(dates: Dates, smoother: Callable[..., None]) -> Callable[..., None]:
    """Wrap a smoother that was planned on `continued_dates`, to serve the dates themselves."""
    course = elapsed(dates), Period.infer(dates).number(dates), MEMORY, KEPT, FADING
    return functools.partial(_smooth_continued, smoother, course)


def _smooth_continued(
    smoother: Callable[..., None], course: tuple, block: NDArray, *others: NDArray
) -> None:
    *weights, out = others
    dates = np.arange(len(course[0]))[:, None]
    width = max(64, _STRIP_VALUES // len(dates) // 64 * 64)
    for left in range(0, block.shape[1], width):
        pixels = np.s_[:, left : left + width]
        strip = block[pixels]
        for weight in weights:
            strip = np.where(weight[pixels] > 0, strip, np.float32(np.nan))
        longer, smoothed = np.empty((2, len(dates), strip.shape[1]), np.float32)
        lasts = np.empty(strip.shape[1], np.int32)
        continue_series(np.ascontiguousarray(strip), longer, lasts, *course)
        padding = (0, len(longer) - len(block)), (0, 0)
        trust = [np.where(dates > lasts, 1, np.pad(weight[pixels], padding)) for weight in weights]
        smoother(longer, *trust, smoothed)
        # The continuation only steadies the fit, and is never given out as a value.
        tail = np.s_[lasts.min() + 1 :]
        smoothed[tail][dates[tail] > lasts] = np.nan
        out[pixels] = smoothed[: len(block)]
