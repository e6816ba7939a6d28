"""Sen's slope and the Mann-Kendall test on arrays of pixels."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from vegcube.cube.kernels import trend_tables
from vegcube.cube.kernels.lanes import WIDTH
from vegcube.cube.kernels.trend_slopes import select_slopes, table_medians
from vegcube.cube.trend_layout import Layout
from vegcube.cube.trend_persistence import carry_over_factor, hamed_rao_factor

TrendTest = Literal["auto", "original", "seasonal", "hamed-rao"]

_STRIP_CELLS = 2**18  # The tables of a strip of pixels stay in cache from one step to the next.


@dataclass(frozen=True, eq=False)
class TrendFit:
    """A function for `along_time` that fills one row for each of `names`."""

    layout: Layout
    test: TrendTest
    alpha: float
    interval: bool
    min_count: int

    @property
    def names(self) -> list[str]:
        """The statistics, in the order of their rows."""
        interval = ["slope_low", "slope_high"] if self.interval else []
        flag = ["uncorrected"] if self.test == "hamed-rao" else []
        return ["slope", *interval, "intercept", "s", "z", "p", "tau", "n_obs", *flag]

    def __call__(self, block: NDArray, out: NDArray) -> None:
        shape = self.layout.seasons, self.layout.years, WIDTH
        groups = max(1, min(_STRIP_CELLS // math.prod(shape), math.ceil(block.shape[1] / WIDTH)))
        values, times = np.empty((2, groups, *shape))
        for start in range(0, block.shape[1], groups * WIDTH):
            strip = block[:, start : start + groups * WIDTH]
            pixels = strip.shape[1]
            if spare := -pixels % WIDTH:
                strip = np.pad(strip, [(0, 0), (0, spare)], constant_values=np.nan)
            used = strip.shape[1] // WIDTH
            with np.errstate(divide="ignore", invalid="ignore"):  # Empty and constant pixels.
                statistics = self._fit(np.ascontiguousarray(strip), values[:used], times[:used])
            for row, name in zip(out, self.names, strict=True):
                row[start : start + pixels] = statistics[name][:pixels]

    def is_enough(self, years: NDArray, pairs: NDArray) -> NDArray:
        """Whether there are as many years with a value, and pairs, as `min_count` values make."""
        return (years >= self.min_count) & (2 * pairs >= self.min_count * (self.min_count - 1))

    def _fit(self, block: NDArray, values: NDArray, times: NDArray) -> dict[str, NDArray]:
        """The statistics of whole groups of pixels, by way of their tables."""
        layout, pixels = self.layout, block.shape[1]
        sizes, middles, counts = (np.empty((rows, pixels)) for rows in (2, 2, 4))
        trend_tables.tabulate(block, layout.rows, layout.cells, layout.times, values, times, sizes)
        trend_tables.count_pairs(values, counts)
        table_medians(values, middles[0])
        table_medians(times, middles[1])
        (observed, years), (falling, level, rising, scaled_variance) = sizes, counts
        pairs = falling + level + rising
        blank = np.where(self.is_enough(years, pairs), 0, np.nan)

        def slope_at(positions: NDArray) -> NDArray:
            slopes, positions = np.empty(pixels), positions.clip(0, pairs - 1) + blank
            select_slopes(values, times, layout.times[-1], middles, counts, positions, slopes)
            return slopes

        def ranks(parts: int) -> NDArray:
            sums = np.empty((layout.years * parts, pixels))
            trend_tables.rank_residuals(values, times, slope, parts, sums)
            return sums

        slope = slope_at((pairs - 1) / 2)
        results = {"slope": slope, "intercept": middles[0] - slope * middles[1]}

        critical_z = -ndtri(self.alpha / 2)
        variance = scaled_variance / 18
        if self.test == "auto" and layout.seasons > 1:
            trend_tables.hirsch_slack_variance(values, variance)
            variance *= carry_over_factor(ranks(min(4, layout.seasons)), layout.years)
        elif self.test == "hamed-rao":
            factor = hamed_rao_factor(ranks(1), years, critical_z)
            variance *= np.where(factor > 0, factor, 1)
            results["uncorrected"] = (factor <= 0) + blank

        if self.interval:  # Sen (1968), equation 2.6.
            reach = np.nan_to_num(critical_z * np.sqrt(variance))
            results["slope_low"] = slope_at(np.round((pairs - reach) / 2) - 1)
            results["slope_high"] = slope_at(np.round((pairs + reach) / 2))

        s = rising - falling + blank
        z = np.where(s == 0, 0, (s - np.sign(s)) / np.sqrt(variance))
        p = 2 * ndtr(-np.abs(z))
        return results | {"s": s, "z": z, "p": p, "tau": s / pairs, "n_obs": observed}
