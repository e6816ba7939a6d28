"""What vegetation remembers of the weather."""

import numba
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.kernels.compiling import filled, given, kernel


@kernel(given("float32", 2), given("float32"), given("int64"), filled("float32", 3))
def remember(series: NDArray, rates: NDArray, days: NDArray, out: NDArray) -> None:
    """Pour (day, series) through a chain of leaky stores, and note their levels on rising `days`.

    `out` is (day, store, series). The stores start empty, and a gap adds nothing.
    """
    levels = np.zeros((len(rates) + 1, series.shape[1]), np.float32)
    day = 0
    for row, wanted in enumerate(days):
        while day <= wanted:
            for column, value in enumerate(series[day]):
                levels[0, column] = value if value == value else 0
            for store, rate in enumerate(rates):
                source, level = levels[store], levels[store + 1]
                for column in range(len(level)):
                    # The speck keeps a long gap from decaying into slow subnormal numbers.
                    level[column] += rate * (source[column] - level[column]) + np.float32(1e-20)
            day += 1
        for store in range(len(rates)):
            for column in range(levels.shape[1]):
                out[row, store, column] = levels[store + 1, column]


@kernel(given("float32", 2), numba.int64, filled("float32", 2))
def running_mean(series: NDArray, days: int, out: NDArray) -> None:
    """The mean of the last `days` rows of (day, series), from that row on; NaN near a gap."""
    totals, counts = np.zeros((2, series.shape[1]))
    for day, entering in enumerate(series):
        for column, value in enumerate(entering):
            totals[column] += value if np.isfinite(value) else 0
            counts[column] += np.isfinite(value)
        if day >= days:
            means = out[day - days]
            for column, value in enumerate(series[day - days]):
                totals[column] -= value if np.isfinite(value) else 0
                counts[column] -= np.isfinite(value)
                means[column] = totals[column] / days if counts[column] == days else np.nan
