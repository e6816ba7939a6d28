"""Factors by which serial correlation raises the variance of Mann-Kendall's S.

Both take the (step, pixel) ranks of the residuals from the trend line, centred, with 0 for gaps.
"""

import numpy as np
from numpy.typing import NDArray


def carry_over_factor(quarters: NDArray, years: int) -> NDArray:
    """How much the variance grows because each year carries over into the next.

    A few years can't show their own correlation, so it is judged from that of successive quarters.
    The exponent and the ceiling come from simulations: `python -m benchmarks.trends rates`.
    """
    parts = len(quarters) // years
    anywhere = _correlation(quarters[:-1], quarters[1:])
    # Anomalies that end with the year or the growing season do no harm, however long they last.
    between_years = _correlation(quarters[parts - 1 : -1 : parts], quarters[parts::parts])
    standard_error = (1 - between_years**2) / np.sqrt(years)
    persistence = np.minimum(anywhere, between_years + standard_error).clip(0, 1)
    ceiling = np.clip(years / 4, 1, 4)  # A rise in every year stays significant.
    return 1 / np.maximum(1 - persistence**2.5, 1 / ceiling)


def hamed_rao_factor(ranks: NDArray, count: NDArray, critical_z: float) -> NDArray:
    """The factor of Hamed and Rao (1998), from the ranks' significant autocorrelations.

    Each pixel's `count` ranks come first, with its gaps closed up. The factor can be 0 or less.
    """
    import scipy.fft

    dates = len(ranks)
    length = scipy.fft.next_fast_len(2 * dates, real=True)
    power = np.abs(scipy.fft.rfft(ranks, length, axis=0)) ** 2
    covariance = scipy.fft.irfft(power, length, axis=0)[:dates]
    correlation = covariance / covariance[0]
    significant = np.where(np.abs(correlation) > critical_z / np.sqrt(count), correlation, 0)
    overlap = count - np.arange(dates)[:, None]
    weights = overlap * (overlap - 1) * (overlap - 2)
    factor = 1 + 2 * _dot(weights[1:], significant[1:]) / weights[0]
    return factor.round(13)  # A zero must not pass for a tiny variance.


def _correlation(first: NDArray, second: NDArray) -> NDArray:
    """Each pixel's correlation of centred values, where neither is 0, which marks a gap."""
    scale = np.sqrt(_dot(first * (second != 0), first) * _dot(second * (first != 0), second))
    return np.nan_to_num(_dot(first, second) / scale)


def _dot(first: NDArray, second: NDArray) -> NDArray:
    """Each pixel's sum of products."""
    return np.einsum("ip,ip->p", first, second)
