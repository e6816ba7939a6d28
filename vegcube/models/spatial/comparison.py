"""Compare spatial models on plots that they have not seen."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit

from vegcube.cube.errors import InputError
from vegcube.cube.metres import in_metres
from vegcube.models.scores import conformal_quantile, error_terms, scores_from_sums
from vegcube.models.spatial.base import Floats
from vegcube.models.splits import Fold, block_folds, spatial_blocks
from vegcube.models.tuning import each_task

RANDOM, SPATIAL = "random", "spatial"
SCORES = ["r2", "rmse", "mae"]
FEWEST_PLOTS = 15

_BLOCKS_A_FOLD = 5


@dataclass
class Comparison:
    """The outcome of `compare_models`."""

    # A row for each model, `split`, `fold` and held-out `plot`: `observed`, `predicted` and `std`.
    held_out: pd.DataFrame
    blocks: Any  # Each plot's spatial block.
    block_size: float
    folds: list[Fold]  # The spatial ones.

    def by_fold(self) -> pd.DataFrame:
        """R², RMSE and MAE in every fold."""
        return self._scores(["model", "split", "fold"]).reset_index()

    def scores(self) -> pd.DataFrame:
        """R², RMSE and MAE of all held-out plots together, and their deviation among the folds."""
        spread = self.by_fold().groupby(["model", "split"], sort=False)[SCORES].std()
        return self._scores(["model", "split"]).join(spread.add_suffix("_sd")).reset_index()

    def ranking(self) -> list[str]:
        """The models by RMSE in spatial cross-validation; in a tie, as they were given."""
        rmse = self._scores(["split", "model"]).rmse[SPATIAL]
        return (rmse / (rmse.max() or 1)).round(6).sort_values(kind="stable").index.tolist()

    def spatial(self, model: str) -> pd.DataFrame:
        """A model's prediction of each plot from the other blocks, in the plots' order."""
        rows = self.held_out[(self.held_out.model == model) & (self.held_out.split == SPATIAL)]
        return rows.set_index("plot").sort_index()

    def interval_factor(self, model: str, level: float) -> float:
        """The multiple of the model's `std` that held this share of the spatial folds' errors."""
        rows = self.spatial(model)
        # At the very place of a training plot, kriging claims no error at all.
        deviation = rows["std"].clip(lower=rows["std"].median() / 1e3 + 1e-300)
        return conformal_quantile((rows.predicted - rows.observed).abs() / deviation, level)

    def _scores(self, by: list[str]) -> pd.DataFrame:
        rows = self.held_out
        terms = error_terms(rows.observed, rows.predicted).to_dataframe().set_axis(rows.index)
        sums = terms.groupby([rows[name] for name in by], sort=False).sum()
        scores = scores_from_sums(sums.reset_index(drop=True).to_xarray())
        return scores[SCORES].to_dataframe().set_axis(sums.index)


def compare_models(
    models: Mapping[str, Any],
    X: pd.DataFrame,
    y: Any,
    coords: Any,
    *,
    repeats: int = 5,
    folds: int = 5,
    block_size: float | None = None,
    seed: int = 0,
) -> Comparison:
    """Score models on `repeats` random 80/20 splits, and on `folds` folds of spatial blocks.

    Every fold fits a new copy of each model, so wrap them in `PlotModel` to have predictors chosen
    inside the folds too. Blocks are squares of `block_size` metres; by default, the largest that
    give five for each fold. The fits are Dask tasks.
    """
    table, target, points = pd.DataFrame(X), np.asarray(y, float), in_metres(coords)
    if len(target) < FEWEST_PLOTS or folds < 2 or repeats < 1:
        raise InputError(
            f"A comparison needs at least {FEWEST_PLOTS} plots, 2 folds and 1 repeat, not "
            f"{len(target)}, {folds} and {repeats}."
        )
    size = block_size or _block_size(points, folds * _BLOCKS_A_FOLD)
    blocks = spatial_blocks(points, size)
    splits = {
        RANDOM: list(ShuffleSplit(repeats, test_size=0.2, random_state=seed).split(target)),
        SPATIAL: block_folds(blocks, folds, seed=seed),
    }
    trials = [
        ({"model": name, "split": split, "fold": number}, model, fold)
        for name, model in models.items()
        for split, parts in splits.items()
        for number, fold in enumerate(parts)
    ]
    found = each_task(functools.partial(_try, table, target, points), trials)
    held_out = pd.concat(found, ignore_index=True)
    return Comparison(held_out, blocks, size, splits[SPATIAL])


def predict_with_std(model: Any, table: Any, coords: Any) -> tuple[Floats, Floats]:
    """Predictions and their errors' deviations, which are 1 if the model has none of its own."""
    if "return_std" in inspect.signature(getattr(model, "model_", model).predict).parameters:
        return model.predict(table, coords=coords, return_std=True)
    return model.predict(table, coords=coords), np.ones(len(coords))


def _block_size(points: Floats, wanted: int) -> float:
    """Counting the blocks that hold plots suits transects and far-apart clusters too."""
    if not (span := float(np.ptp(points, axis=0).max())):
        raise InputError("All plots have the same coordinates; check the columns x and y.")
    wanted = min(wanted, len(np.unique(points, axis=0)))
    for size in 1.001 * span / 1.1 ** np.arange(200):
        if spatial_blocks(points, size).max() + 1 >= wanted:
            break
    return float(size)


def _try(
    table: pd.DataFrame, target: Floats, points: Floats, labels: dict, model: Any, fold: Fold
) -> pd.DataFrame:
    train, test = fold
    try:
        fitted = clone(model).fit(table.iloc[train], target[train], coords=points[train])
    except InputError as error:
        raise InputError(f"{labels['model']}, in a {labels['split']} fold: {error}") from None
    predicted, std = predict_with_std(fitted, table.iloc[test], points[test])
    columns = {"plot": test, "observed": target[test], "predicted": predicted, "std": std}
    return pd.DataFrame(labels | columns)
