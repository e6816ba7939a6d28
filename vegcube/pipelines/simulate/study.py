"""The plan of an experiment: which years and pixels teach the model, and which judge it."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.cube.bias import common_years
from vegcube.cube.condition import LEAST_SAMPLES
from vegcube.cube.dates import DAYS_PER_YEAR, Span, day_names
from vegcube.cube.errors import InputError
from vegcube.cube.periods import Period
from vegcube.cube.smoothing import smooth
from vegcube.cube.storage import PRIVATE
from vegcube.models.simulator.classes import OTHER
from vegcube.models.simulator.estimator import NdviSimulator
from vegcube.models.simulator.places import classes_on
from vegcube.models.simulator.records import read_weather, span_of, wanted_days
from vegcube.models.splits import last_years, nested_split
from vegcube.pipelines.fitting import fit_models
from vegcube.pipelines.simulate.recipe import PAPER_VARIABLES, SimulateRecipe
from vegcube.pipelines.stages import CUBE, Run
from vegcube.pipelines.steps import Steps, nothing_seen

_BLOCKS = 6  # Along the grid's longer side.
_PROBES = 60  # About so many pixels of each class measure the sensitivity.


@dataclass(frozen=True)
class Study:
    """All that the analysis of a tile needs."""

    steps: Steps
    period: Period
    variables: list[str]
    training: Span
    testing: Span
    adjust: bool
    keep: str | int | None
    model: NdviSimulator | None = None
    held: xr.DataArray = field(
        default_factory=lambda: xr.DataArray([[False]], {"y": [0], "x": [0]})
    )
    probed: dict[str, float] = field(default_factory=dict)  # By class, the share of its pixels.

    @classmethod
    def of(cls, recipe: SimulateRecipe, cube: xr.Dataset) -> Self:
        """What follows from the dates alone, with objections to them."""
        NdviSimulator(**recipe.model.given()).settings()
        variables = [name for name in map(str, cube) if name in (*PAPER_VARIABLES, "tmean")]
        days = read_weather(_dated(cube, {name: name for name in variables})).indexes["time"]
        if not isinstance(days, pd.DatetimeIndex):
            raise InputError(
                f"[weather] has a climate model's {days.calendar} calendar. It must be the weather "
                "that NDVI saw, observed or reanalysed; give the model's as [scenario]."
            )
        seen, steps = cube.indexes["time"], recipe.steps()
        period = Period.of(recipe.smooth.period or Period.infer(seen))
        both = wanted_days(days, None, period)[0]
        both = both[(both >= seen[0]) & (both <= seen[-1])]
        years = len(both) * period.days / DAYS_PER_YEAR
        if years < (needed := LEAST_SAMPLES + recipe.holdout.years) - 0.02:
            raise InputError(
                f"The weather ({span_of(days)}) and NDVI ({span_of(seen)}) share {years:.1f} "
                f"years, and {needed} are needed: {LEAST_SAMPLES} to learn from and "
                f"{recipe.holdout.years} to judge by. Give longer records, or hold out less."
            )
        first = both[last_years(both, recipe.holdout.years)][0]
        training, testing = Span(both[0], first - pd.Timedelta(days=1)), Span(first, both[-1])
        steps["vci"].setdefault("reference", str(training))
        scenario = recipe.scenario
        adjust, keep = (scenario.adjust, scenario.keep) if scenario else (False, None)
        study = cls(steps, period, variables, training, testing, adjust, keep)
        if adjust and (weather := study.scenario(cube)):
            common_years(weather.indexes["time"], days)
        return study

    def fitted(self, run: Run) -> Self:
        """Hold out blocks of pixels, and fit the model on the training years of the rest."""
        recipe, cube = run.recipe, run.lazy(CUBE)
        seen = cube.ndvi.isel(time=self.training.contains(cube.indexes["time"])).count("time") > 0
        cover = cube.get("land_cover")
        names = classes_on(self.weather(cube), cover).where(seen.compute(), "")
        counts = pd.Series(names.values[names.values != ""]).value_counts()
        if counts.empty:
            raise nothing_seen(f" over {self.training}")
        held = _held_blocks(names, recipe.holdout.share, recipe.model.seed)
        study = dataclasses.replace(self, held=held, probed=(_PROBES / counts).to_dict())
        checkpoints = run.output / PRIVATE / "checkpoints"

        def fit() -> NdviSimulator:
            history = self.history(cube).where(~study.is_held(cube))
            return NdviSimulator(**recipe.model.given()).fit(
                self.weather(cube), history, cover, checkpoint=str(checkpoints), remember=False
            )

        settings = recipe.model.given(), recipe.holdout, self.steps["smooth"], self.training
        (model,) = fit_models(run, [((settings, held.values.tolist()), fit)], lasting=True)
        checkpoints.delete(checkpoints.names())
        return dataclasses.replace(study, model=model)

    @property
    def settings(self) -> object:
        """What a tile's result depends on, besides the tile and the model."""
        held = self.held.values.tolist()
        return self.steps, self.testing, self.adjust, self.keep, held, self.probed

    @property
    def reference(self) -> Span:
        """The years that scale VCI, and that a scenario is measured against."""
        return Span.parse(self.steps["vci"]["reference"])

    @property
    def classes(self) -> list[str]:
        return self.model.classes_ if self.model else [OTHER]

    def weather(self, cube: xr.Dataset) -> xr.Dataset:
        return _dated(cube, {name: name for name in self.variables})

    def scenario(self, cube: xr.Dataset) -> xr.Dataset:
        """Empty if there is none."""
        return _dated(cube, {f"scenario_{name}": name for name in self.variables})

    def history(self, cube: xr.Dataset) -> xr.DataArray:
        """NDVI that the model may know, smoothed by itself so that no later value leaks in."""
        early = Span(None, self.training.last).contains(cube.indexes["time"])
        return smooth(cube.ndvi.isel(time=early), **self.steps["smooth"])

    def is_held(self, cube: xr.Dataset) -> xr.Variable:
        return self.held.sel(y=cube.y.values, x=cube.x.values, method="nearest").variable

    def horizon(self, dates: Any, weather: Any) -> Any:
        """Which of a scenario's dates sum it up: its last 20 years after the weather's, if any."""
        later = day_names(dates) > day_names(weather[-1])
        recent = np.asarray(dates.year) > dates[-1].year - 20
        return recent & later if later.any() else recent


def _dated(cube: xr.Dataset, names: dict[str, str]) -> xr.Dataset:
    """Some of the cube's variables under other names, with their dates as `time`."""
    names = {name: own for name, own in names.items() if name in cube}
    part = cube[list(names)].rename(names)
    return part.rename({dim: "time" for dim in part.dims if str(dim).endswith("_time")})


def _held_blocks(names: xr.DataArray, share: float, seed: int) -> xr.DataArray:
    """A coarse map of the blocks that are held out, from the class of each pixel that has NDVI."""
    side = math.ceil(max(names.shape) / _BLOCKS)
    rows, columns = np.nonzero(names.transpose("y", "x").values != "")
    classes = names.transpose("y", "x").values[rows, columns]
    blocks = rows // side * _BLOCKS + columns // side
    out = nested_split(blocks, [share], seed=seed) == 1 if share else np.zeros(len(blocks), bool)
    # A class that lies only in held-out blocks could not be learnt at all.
    out &= ~np.isin(blocks, blocks[~np.isin(classes, classes[~out])])
    middles = (np.arange(_BLOCKS) + 0.5) * side - 0.5
    coords = {}
    for axis in "y", "x":
        values = names[axis].values
        coords[axis] = values[0] + middles * (values[1] - values[0] if len(values) > 1 else 1)
    return xr.DataArray(np.isin(np.arange(_BLOCKS**2), blocks[out]).reshape(_BLOCKS, -1), coords)
