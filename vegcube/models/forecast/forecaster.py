"""The estimator that forecasts a vegetation index."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.cube.dates import DAYS_PER_YEAR, elapsed
from vegcube.cube.errors import DataWarning, InputError, check_choice
from vegcube.models.boosting.budget import Budget
from vegcube.models.boosting.cluster import Training
from vegcube.models.boosting.forest import Forest
from vegcube.models.boosting.training import Boosting, Rows
from vegcube.models.forecast.features import WEIGHT, Design, FeatureSet, Kind
from vegcube.models.forecast.prediction import Predictor
from vegcube.models.forecast.regression import Regression
from vegcube.models.forecast.rows import TRAINING, TUNING, Sample, Sampler, survey
from vegcube.models.forecast.tiles import Tile, Tiles
from vegcube.models.forecast.tuning import Search
from vegcube.models.forecast.uncertainty import Uncertainty
from vegcube.models.options import (
    COUNT,
    POSITIVE,
    SHARE,
    SHARE_OR_ZERO,
    Rule,
    check_options,
    number,
    text,
    whole,
)
from vegcube.models.saving import Model
from vegcube.models.splits import last_years

LEAST_YEARS = 2  # One for a history, and one to learn and validate with it.

_VALIDATION_YEARS = 4
_SAMPLE_ROWS = 250_000  # For tuning and calibration, which happen in one place.
_LEAST_ROWS = 10
# Neighbouring pixels mostly repeat each other, and the sample has already set the trees' number.
_AUTO_SHARE, _AUTO_ROWS = 0.02, (500_000, 2_000_000)
_MOST_TREES = 750
_IMPORTANCE_ROWS = 20_000
_RULES = {
    **dict.fromkeys(("trees", "block_size", "timeout"), COUNT),
    **dict.fromkeys(("trials", "seed"), whole(0)),
    "horizon": whole(1, 6),
    "predictors": Rule("a list of variables' names", lambda value: isinstance(value, list | tuple)),
    "level": SHARE,
    "depth": whole(1, 15),
    "learning_rate": number("above 0 and at most 1", lambda value: 0 < value <= 1),
    "tuning_seconds": POSITIVE,
    "rows": Rule(
        '"auto", "all" or 1000 or more',
        lambda value: value in ("auto", "all") or whole(1000).allows(value),
    ),
    "memory": text('a size such as "8GB"', r"[\d.]+ ?([kmgt]i?)?b?"),
    "test_share": SHARE_OR_ZERO,
    "device": text('"cpu", "cuda" or "cuda:0"', r"cpu|(cuda|gpu)(:\d+)?"),
}


class IndexForecaster(Model):
    """Forecast a vegetation index some periods ahead with gradient-boosted trees.

    Parameters
    ----------
    features
        "history", or one of the paper's sets: "lag", "season", "level3", "spectral".
    horizon
        How many periods ahead, from 1 to 6.
    predictors
        More variables for one of the paper's sets, such as QA layers. "history" takes them all.
    level
        The share of values that the interval should hold.
    trees, depth, learning_rate
        By default, early stopping sets the number of trees, and tuning may change the others.
    trials, tuning_seconds
        The budget for tuning, which runs if either is given.
    rows
        How many rows to train on: a number, "all", or "auto" for 2%, from 500,000 to 2 million.
        Fewer are taken if memory and disk can't hold them.
    memory
        What each worker may use for training, such as "8GB". By default, 60% of what it has.
    block_size
        The side of a block in pixels. By default, the index's autocorrelation range.
    test_share
        The share of the blocks that is kept out of training altogether.
    device
        XGBoost's device for training, such as "cuda".
    timeout
        How many seconds a worker waits for the others before it takes them for lost.
    seed
        Fixes the random draws.
    """

    def __init__(
        self,
        features: FeatureSet = "history",
        horizon: int = 1,
        *,
        predictors: Sequence[str] = (),
        level: float = 0.8,
        trees: int | None = None,
        depth: int | None = None,
        learning_rate: float | None = None,
        trials: int | None = None,
        tuning_seconds: float | None = None,
        rows: int | Literal["auto", "all"] = "auto",
        memory: str | int | None = None,
        block_size: int | None = None,
        test_share: float = 0,
        device: str = "cpu",
        timeout: int = 600,
        seed: int = 0,
    ) -> None:
        self.features = features
        self.horizon = horizon
        self.predictors = predictors
        self.level = level
        self.trees = trees
        self.depth = depth
        self.learning_rate = learning_rate
        self.trials = trials
        self.tuning_seconds = tuning_seconds
        self.rows = rows
        self.memory = memory
        self.block_size = block_size
        self.test_share = test_share
        self.device = device
        self.timeout = timeout
        self.seed = seed

    def design(self, cube: xr.Dataset, target: str) -> Design:
        """The features that a fit would use. It raises what `fit` would before reading values."""
        check_choice("feature set", self.features, get_args(FeatureSet))
        check_options(self, **_RULES)
        design = Design.of(cube, target, self.features, self.horizon, self.predictors)
        dates = cube.indexes["time"]
        years = (np.ptp(elapsed(dates)) + design.period.days) / DAYS_PER_YEAR
        if years < LEAST_YEARS - 0.05 or len(dates) < 4 * (self.horizon + 1):
            raise InputError(
                f"The cube is too short to fit on: it has {len(dates)} dates in {years:.1f} years. "
                f"Give at least {LEAST_YEARS} years and {4 * (self.horizon + 1)} dates, so that "
                "the last part can be held out."
            )
        return design

    def fit(self, cube: xr.Dataset | xr.DataArray, target: str = "evi") -> Self:
        """Learn from all of a cube's dates, on the active Dask cluster if there is one."""
        if isinstance(cube, xr.DataArray):
            target = str(cube.name or target)
        cube = _as_dataset(cube, target)
        design = self.design(cube, target)
        if design.lacking:
            warnings.warn(design.shortfall, DataWarning, stacklevel=2)
        tiles = design.tiles(cube, [WEIGHT] if WEIGHT in cube else [])
        blocks, available = survey(tiles, design, self.block_size, self.test_share, self.seed)
        sample = Sampler(design, blocks, _SAMPLE_ROWS / available).gather(tiles)
        boosting, trust = self._validate(design, tiles, sample)

        linear = Regression.linear(sample.rows, design.kinds)
        rows, external = self._afford(available, len(design.kinds))
        make = functools.partial(_residual_rows, Sampler(design, blocks, rows / available), linear)
        trained = Training(make, boosting, external, self.timeout).run(tiles.each())
        regression = linear.with_trees(Forest.of(trained.booster)).trusted(trust, design.kinds)

        self.design_, self.blocks_, self.regression_ = design, blocks, regression
        self.booster_, self.boosting_ = trained.trees, boosting
        self.feature_names_ = list(design.kinds)
        self.last_date_ = f"{cube.indexes['time'].max()!s:.10}"
        self.usual_range_ = np.quantile(sample.rows.labels, [0.001, 0.999]).tolist()
        self.training_: dict[str, Any] = {
            "rows": trained.rows,
            "share": trained.rows / available,
            "external_memory": external,
            "workers": trained.workers,
            "restarts": trained.restarts,
        }
        return self

    def predict(
        self, cube: xr.Dataset | xr.DataArray, *, time: Any = None, stress: bool = False
    ) -> xr.Dataset:
        """Lazy `forecast`, `lower` and `upper`, for the cube's dates and `horizon` periods more.

        Each date is forecast from what was known `horizon` periods before it. A pixel that had
        never been seen by then is NaN.

        Parameters
        ----------
        time
            Only the dates in this span, such as "2024/..". Earlier dates still feed the features.
        stress
            Add the forecast's `vci` against earlier years, and the `stress_chance` of one under 40.
        """
        self.check_fitted()
        target = self.design_.target
        cube = _as_dataset(cube, target)
        tiles = self.design_.tiles(cube)
        predictor = Predictor(self.design_, self.regression_, self.uncertainty_, self.level, stress)
        maps = tiles.map(predictor, predictor.outputs(cube[target].attrs.get("units", "1")), time)
        return maps.assign_attrs(target=target, horizon=self.design_.horizon)

    def _validate(self, design: Design, tiles: Tiles, sample: Sample) -> tuple[Boosting, float]:
        """Fit on earlier years, to learn on the later ones what to grow and how far to trust it.

        Blocks alone would not do: those of one date share its weather, which trees can memorise.
        """
        starts = tiles.starts[: sample.periods.max(initial=0) + 1]
        years = min(
            _VALIDATION_YEARS, (len(starts) - sample.periods.min()) / design.period.per_year / 3
        )
        late = last_years(starts, years)[sample.periods]
        training, tuning = ~late & (sample.parts == TRAINING), late & (sample.parts == TUNING)
        if min(training.sum(), tuning.sum()) < _LEAST_ROWS:  # Too few places to hold some out.
            training, tuning = ~late, late
        if min(training.sum(), tuning.sum()) < min(_LEAST_ROWS, 2):
            raise InputError(
                f"{design.target} has only {len(late)} usable values, "
                "too few to hold the last out; give more dates or pixels."
            )
        training, tuning, held_out = map(sample.rows.take, (training, tuning, late))

        linear = Regression.linear(training, design.kinds)
        fixed = {"max_depth": self.depth, "learning_rate": self.learning_rate}
        fixed = {name: value for name, value in fixed.items() if value is not None}
        search = Search(
            self._boosting(design, len(training.labels), fixed),
            linear.residuals(training),
            linear.residuals(tuning),
            stop_early=self.trees is None,
        )
        if self.trials or self.tuning_seconds:
            search.tune(fixed, self.trials or None, self.tuning_seconds, self.seed)
        regression = linear.with_trees(search.trees)
        trust = regression.earned_trust(held_out, design.kinds)
        regression = regression.trusted(trust, design.kinds)

        self.trials_ = search.trials
        self.uncertainty_ = Uncertainty.calibrate(
            regression.residuals(training),
            regression.residuals(held_out),
            self._boosting(design, len(training.labels), {}),
        )
        self.importance_ = _importance(regression, held_out, list(design.kinds))
        return search.best, trust

    def _boosting(self, design: Design, rows: int, fixed: dict[str, Any]) -> Boosting:
        parameters = {
            "max_depth": 6,
            "learning_rate": 0.08,
            "min_child_weight": int(np.clip(rows // 500, 5, 300)),
            # The paper's sets have few features, and no linear part to follow their slopes.
            "colsample_bynode": 0.3 if design.features == "history" else 1.0,
            "max_bin": 64 if design.features == "history" else 256,
            "device": self.device,
            "seed": self.seed,
        }
        categorical = tuple(kind is Kind.CATEGORY for kind in design.kinds.values())
        return Boosting(parameters | fixed, self.trees or _MOST_TREES, categorical)

    def _afford(self, available: int, columns: int) -> tuple[float, bool]:
        """How many rows to train on, and whether they need external memory."""
        wishes = {"auto": np.clip(_AUTO_SHARE * available, *_AUTO_ROWS), "all": available}
        wanted = min(available, wishes[self.rows] if isinstance(self.rows, str) else self.rows)
        budget = Budget.measure(self.memory)
        # On a GPU, external memory would need every batch to be copied there first.
        external = self.device == "cpu" and wanted > budget.rows(columns, external=False)
        if (most := budget.rows(columns, external=external)) < min(wanted, 100 * _LEAST_ROWS):
            raise InputError(
                f"Only {most} rows fit in memory and the temporary directory; "
                "raise `memory`, or free some disk."
            )
        return min(wanted, most), external


def _residual_rows(sampler: Sampler, linear: Regression, tile: Tile) -> Iterator[Rows]:
    return (linear.residuals(sample.rows) for sample in sampler.pieces(tile))


def _importance(regression: Regression, held_out: Rows, names: list[str]) -> pd.DataFrame:
    """By what share the error on held-out years grows when each feature is shuffled."""
    random = np.random.default_rng(0)
    rows = held_out.take(random.permutation(len(held_out.labels))[:_IMPORTANCE_ROWS])
    table = np.asfortranarray(rows.table)

    def error() -> float:
        return float(np.mean((regression(table) - rows.labels) ** 2)) or np.nan

    whole, growth = error(), []
    for column in table.T:
        column[:] = np.roll(column, 1)  # The rows are in random order.
        growth.append(error() / whole - 1)
        column[:] = np.roll(column, -1)
    ranking = pd.DataFrame({"feature": names, "mse_increase": growth})
    return ranking.sort_values("mse_increase", ascending=False, ignore_index=True)


def _as_dataset(cube: Any, target: str) -> xr.Dataset:
    if isinstance(cube, xr.DataArray):
        return cube.to_dataset(name=cube.name or target)
    if not isinstance(cube, xr.Dataset):
        raise InputError(
            f"Expected an xarray Dataset, not {type(cube).__name__}; open one with open_cube()."
        )
    return cube
