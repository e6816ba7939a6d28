"""The default architecture: a place's usual season, plus its response to unusual weather.

Each day's weather anomalies pass once through a chain of leaky stores. A small network, shared
by all places, turns the stores' levels into an NDVI anomaly, given the place's climate and season.
A penalised regression on the place's own history then corrects the season and the response.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from vegcube.cube.dates import DAYS_PER_YEAR
from vegcube.models.kernels.memory import remember
from vegcube.models.neural import Weights, forward, seeded
from vegcube.models.simulator.regression import (
    block_means,
    fit_ridge,
    fit_seasons,
    harmonic_numbers,
    root_mean_square,
    waves,
)
from vegcube.models.simulator.training import Examples, Settings, late_days

DEFAULTS = Settings(
    layers=1,
    units=64,
    dropout=0.0,
    epochs=30,
    samples=16384,
    batch_size=256,
    learning_rate=0.005,
    patience=8,
)

# All of these were chosen on the flux sites' training years.
STORE_DAYS = (4, 5, 6, 8, 11, 16, 28, 80)  # How long each holds what the one before gives it.
_NDVI_WAVES, _WEATHER_WAVES = 8, 3
_STIFFNESS = 8.0
_SPARSITY, _DECAY = 1e-3, 5e-3  # The network's L1 and L2 penalties.
# What a place's own terms are expected to reach, in standard deviations of its anomalies.
_STORE_PRIOR, _SEASON_PRIOR, _DRIFT_PRIOR = 0.04, 0.3, 0.6
_DRIFT_YEARS, _DRIFT_KEPT = 2.0, 0.5
_NOISE = 2.0  # Above 1, as neighbouring rows share their errors.
_FLOOR = 0.1  # The least size of an anomaly, in standard deviations of its variable.
_CLIP = 3.0  # Larger NDVI anomalies, such as snow or fire, count as no more than this.

_ROW_DAYS = 8  # A history is learnt from in means of so many days.
_MOST_EXAMPLES = 400_000
_STRIP = 64  # Places.


@dataclass
class _Places:
    """What is known of some places. Curves over the year are the weights of `waves`."""

    normals: NDArray  # (wave, place, variable): the usual weather.
    scales: NDArray  # (place, variable): the size of its anomalies.
    usual: NDArray  # (wave, place): the usual NDVI.
    variance: NDArray  # (wave, place): that of its anomalies.
    season: NDArray  # (wave, place): the NDVI to which the responses add.
    response: NDArray  # (store, place, variable): what the network leaves out.


@dataclass(frozen=True)
class Streaming:
    """Its methods take days' phases and standardised (day, place, variable) weather."""

    settings: Settings
    variables: int
    classes: int

    defaults: ClassVar = DEFAULTS
    by_class: ClassVar = False

    @property
    def profile_size(self) -> int:
        """How many numbers describe a place."""
        return sum(map(math.prod, self._shapes))

    def means(self, profile: Any) -> Any:
        """The part of a profile that is each variable's standardised mean."""
        return profile[: self.variables]

    def network(self) -> Any:
        settings = self.settings
        with seeded(settings.seed) as keras:
            dense = functools.partial(
                keras.layers.Dense, kernel_regularizer=keras.regularizers.L1L2(_SPARSITY, _DECAY)
            )
            width = (len(STORE_DAYS) + 1) * self.variables + 5 + self.classes
            return keras.Sequential(
                [
                    keras.Input([width]),
                    keras.layers.Dropout(settings.dropout),
                    *(dense(settings.units, "relu") for _ in range(settings.layers)),
                    dense(1, kernel_initializer="zeros"),  # It starts from the usual season.
                ]
            )

    def examples(
        self, phase: NDArray, weather: NDArray, ndvi: NDArray, classes: NDArray
    ) -> Examples:
        random, parts = np.random.default_rng(self.settings.seed), []
        share = _MOST_EXAMPLES * _ROW_DAYS / np.isfinite(ndvi).sum()
        for start in range(0, len(classes), _STRIP):
            strip = np.s_[start : start + _STRIP]
            _, _, inputs, anomaly, *_ = self._study(
                phase, weather[:, strip], ndvi[:, strip], classes[strip]
            )
            seen = np.isfinite(anomaly)
            kept = seen & (random.random(seen.shape) < share)
            parts.append((inputs[kept], anomaly[kept].clip(-_CLIP, _CLIP), late_days(seen)[kept]))
        inputs, targets, late = map(np.concatenate, zip(*parts, strict=True))
        return Examples(lambda numbers: (inputs[numbers], targets[numbers]), late)

    def profile(
        self, weights: Weights, phase: NDArray, weather: NDArray, ndvi: NDArray, classes: NDArray
    ) -> NDArray:
        """All that a history tells of each place, as (number, place)."""
        places, rows, inputs, anomaly, spread, counts = self._study(phase, weather, ndvi, classes)
        seen, size = np.isfinite(anomaly), np.sqrt(places.variance[0])
        season = waves(phase[rows], _NDVI_WAVES)
        stores = inputs[..., : len(STORE_DAYS) * self.variables]
        # Fire, felling and ageing move NDVI for years. Left out, they would be blamed on weather.
        knots = np.arange(len(phase) // DAYS_PER_YEAR + 2)
        drift = (1 - abs(rows[:, None] / DAYS_PER_YEAR - knots)).clip(0).astype(np.float32)
        common = (size / spread).T[..., None] * np.hstack([season, drift])
        trust = (seen * np.sqrt(0.75 / (0.5 + 2 / counts.clip(1)))).T
        design = np.concatenate([common, stores.swapaxes(0, 1)], 2) * trust[..., None]
        left = np.nan_to_num(anomaly - _forward(weights, inputs)).clip(-_CLIP, _CLIP).T * trust
        precision = scipy.linalg.block_diag(
            np.diag((harmonic_numbers(_NDVI_WAVES).clip(2) / 2) ** 4 / _SEASON_PRIOR**2),
            np.linalg.inv(_DRIFT_PRIOR**2 * np.exp(-abs(knots[:, None] - knots) / _DRIFT_YEARS)),
            np.eye(stores.shape[2]) / _STORE_PRIOR**2,
        )
        correction, drifts, response = np.split(
            fit_ridge(design, left, precision, _NOISE), np.cumsum([season.shape[1], len(knots)]), 1
        )
        # One level for all years, between the record's mean and its end, adds no trend of its own.
        levels = drift @ drifts.T
        last = levels[len(rows) - 1 - seen[::-1].argmax(0), np.arange(len(size))]
        mean = (levels * seen).sum(0) / seen.sum(0).clip(1)
        correction[:, 0] += mean + _DRIFT_KEPT * (last - mean)
        places.season = places.usual + size * correction.T
        places.response = response.reshape(len(size), len(STORE_DAYS), -1).swapaxes(0, 1)
        places.scales = places.scales[None]
        parts = [part.swapaxes(0, 1).reshape(len(size), -1) for part in vars(places).values()]
        return np.hstack(parts).T

    def simulate(
        self,
        weights: Weights,
        phase: NDArray,
        weather: NDArray,
        rows: NDArray,
        classes: NDArray,
        profile: NDArray,
    ) -> NDArray:
        parts = np.split(profile.T, np.cumsum([math.prod(shape) for shape in self._shapes[:-1]]), 1)
        places = _Places(
            *(
                part.reshape(-1, *shape).swapaxes(0, 1)
                for part, shape in zip(parts, self._shapes, strict=True)
            )
        )
        inputs, spread = self._inputs(places, phase, weather, rows, classes)
        response = places.response.swapaxes(0, 1).reshape(len(classes), -1)
        own = np.einsum("dps,ps->dp", inputs[..., : response.shape[1]], response)
        ndvi = waves(phase[rows], _NDVI_WAVES) @ places.season
        ndvi += spread * (_forward(weights, inputs) + own)
        return np.where(np.isnan(weather[rows].sum(2)), np.nan, ndvi.clip(-1, 1))

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        """Those of one place in `_Places`."""
        weather, ndvi = 2 * _WEATHER_WAVES + 1, 2 * _NDVI_WAVES + 1
        return [
            (weather, self.variables),
            (1, self.variables),
            (ndvi,),
            (weather,),
            (ndvi,),
            (len(STORE_DAYS), self.variables),
        ]

    def _study(self, phase: NDArray, weather: NDArray, ndvi: NDArray, classes: NDArray) -> tuple:
        """Places' climates, and by row: its day, inputs, NDVI anomaly, spread and days seen."""
        target, counts = block_means(ndvi, _ROW_DAYS)
        rows = np.arange(len(target)) * _ROW_DAYS + _ROW_DAYS // 2
        middles = phase[rows] - 0.5 / DAYS_PER_YEAR
        fine, coarse = waves(middles, _NDVI_WAVES), waves(middles, _WEATHER_WAVES)
        # The weaker a season is beside the differences between years, the less detail it keeps.
        usual = fit_seasons(fine, target, 0.3)
        noise = root_mean_square(target - fine @ usual) ** 2 + 1e-6
        usual = fit_seasons(fine, target, _STIFFNESS * noise / (_swing(usual) ** 2 + noise))
        anomaly = target - fine @ usual
        variance = fit_seasons(coarse, anomaly**2, 5)
        variance[0] = root_mean_square(anomaly) ** 2 + 1e-6

        # Only weather from before a place's last NDVI counts as its climate.
        seen = counts > 0
        during = np.maximum.accumulate(seen) & np.maximum.accumulate(seen[::-1])[::-1]
        means = np.where(during[..., None], block_means(weather, _ROW_DAYS)[0], np.nan)
        normals = fit_seasons(coarse, means.reshape(len(rows), -1), 0.01)
        normals = normals.reshape(-1, *weather.shape[1:])
        # The floor keeps a variable with no anomalies, such as day length, from becoming noise.
        scales = np.hypot(root_mean_square(means - np.tensordot(coarse, normals, 1)), _FLOOR)
        places = _Places(normals, scales, usual, variance, usual, np.empty(0))
        inputs, spread = self._inputs(places, phase, weather, rows, classes)
        return places, rows, inputs, anomaly / spread, spread, counts

    def _inputs(
        self, places: _Places, phase: NDArray, weather: NDArray, rows: NDArray, classes: NDArray
    ) -> tuple[NDArray, NDArray]:
        """The network's (row, place, input), and the usual size of NDVI's anomalies."""
        _, count, variables = weather.shape
        normal = np.tensordot(waves(phase, _WEATHER_WAVES), places.normals, 1)
        # Reanalyses hold a few impossible storms.
        anomalies = ((weather - normal) / places.scales).clip(-20, 20)
        rates, sizes = _stores()
        levels = np.empty((len(rows), len(rates), count * variables), np.float32)
        remember(anomalies.reshape(len(weather), -1), rates, rows, levels)
        levels /= sizes[:, None]
        levels = levels.clip(-5, 5, out=levels).reshape(len(rows), -1, count, variables)

        def usual(shift: float) -> NDArray:
            return waves(phase[rows] + shift, _NDVI_WAVES) @ places.usual

        variance = waves(phase[rows], _WEATHER_WAVES) @ places.variance
        spread = np.sqrt(0.7 * variance.clip(0) + 0.3 * places.variance[0])
        swing = np.sqrt(_swing(places.usual) ** 2 + places.variance[0])
        context = [
            np.tanh((usual(0.03) - usual(-0.03)) / (2 * spread)),
            (usual(0) - places.usual[0]) / swing,
            (places.usual[0] - 0.5) / 0.2,
            np.log(spread / 0.04),
            np.log(swing / 0.1),
        ]
        parts = [
            *levels.swapaxes(0, 1),
            normal[rows],
            np.stack(np.broadcast_arrays(*context), 2),
            np.broadcast_to(
                classes[:, None] == np.arange(self.classes), (*spread.shape, self.classes)
            ),
        ]
        return np.concatenate(parts, 2, dtype=np.float32), spread


@functools.cache
def _stores() -> tuple[NDArray, NDArray]:
    """Each store's daily rate, and its usual level if the means of a row vary by 1."""
    rates, pulse = 1 / np.array(STORE_DAYS, np.float32), np.eye(2000, 1, dtype=np.float32)
    levels = np.empty((len(pulse), len(rates), 1), np.float32)
    remember(pulse, rates, np.arange(len(pulse)), levels)
    return rates, np.sqrt(_ROW_DAYS * np.square(levels).sum((0, 2)))


def _swing(curve: NDArray) -> NDArray:
    """The standard deviation of a curve over the year."""
    return np.sqrt(np.square(curve[1:]).sum(0) / 2)


def _forward(weights: Weights, inputs: NDArray) -> NDArray:
    return forward(weights, inputs.reshape(-1, inputs.shape[-1])).reshape(inputs.shape[:-1])
