"""The forecast's recipe, and how its inputs become the cube that a model sees."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from vegcube.catalog.declarations import Table
from vegcube.catalog.nino import read_nino
from vegcube.catalog.plan import Plan
from vegcube.models.forecast.features import FeatureSet
from vegcube.models.forecast.forecaster import IndexForecaster
from vegcube.models.splits import last_years
from vegcube.pipelines.period_means import PeriodMeans
from vegcube.pipelines.recipe import Location, Recipe, Source, WeatherSource, options_of
from vegcube.pipelines.zones import ZonesTable


class ModelOptions(options_of(IndexForecaster, without=["test_share"])):  # type: ignore[misc]
    #: A saved model or an earlier job's output, to use in place of all the other keys.
    load: Location | None = None


class Holdout(Table):
    years: PositiveFloat = 3  #: The last years, on which nothing is trained or tuned.
    #: The share of the blocks of pixels that is held out in all years.
    share: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    #: The other feature sets to score. By default, all that the inputs allow.
    compare: list[FeatureSet] | None = None

    def dates(self, cube: xr.Dataset) -> NDArray[np.bool_]:
        return last_years(cube.indexes["time"], self.years)


class Nino(Table):
    files: Location  #: NOAA's text file.


class ForecastRecipe(Recipe):
    source: Source  #: What to forecast as `index`, by default EVI, and more predictors as `bands`.
    #: Another product to predict from.
    predictors: list[Source] = []  # noqa: RUF012 (pydantic copies it)
    cover: Source | None = None  #: Land use, as one map or one a year. Its first band is used.
    #: Population, as one map or one a year. Its first band is used.
    population: Source | None = None
    weather: WeatherSource | None = None  #: Weather, which is averaged over each period.
    nino: Nino | None = None  #: The Niño 3.4 index.
    #: Districts, which are ranked by the share that is expected under stress.
    zones: ZonesTable | None = None
    model: ModelOptions = ModelOptions()  #: The forecaster.
    holdout: Holdout = Holdout()  #: What the models are scored on.

    meanings: ClassVar[Mapping[str, str]] = {"cover": "land_use", "population": "population"}

    def other_inputs(self) -> object:
        others = self.zones and self.zones.content(), self.nino_index().to_dict()
        return None if self.model.load else others

    def plans(self) -> dict[str, Any]:
        source = self.source.plan_series("evi")
        if self.zones:
            self.zones.read.on(source.grid)
        plans: dict[str, Any] = {"source": source}
        for number, table in enumerate(self.predictors, start=1):
            plans[f"predictors{number}"] = _no_finer(table.plan(like=source), source)
        if self.cover:
            plans["cover"] = self.cover.plan_classes(source)
        if self.population:
            plans["population"] = self.population.plan_first_band(source)
        if self.weather:
            plans["weather"] = PeriodMeans.of(self.weather.plan(like=source), source)
        return plans

    def nino_index(self) -> xr.Dataset:
        """The index, if any, a month late: so it is published, and some files average three."""
        if not self.nino:
            return xr.Dataset()
        index = read_nino(self.nino.files)
        late = index.indexes["time"] + pd.DateOffset(months=1)
        return index.assign_coords(time=late).rename(time="nino_time").to_dataset()


def _no_finer(plan: Plan, source: Plan) -> Plan:
    """8-day products are masked, then averaged in pairs, as they are read."""
    finer = plan.period and source.period and plan.period.days < source.period.days
    return plan.by_period(source.period) if finer and source.period else plan
