"""The simulate job's recipe, and the planning of its inputs."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from vegcube.catalog.area import Area
from vegcube.catalog.declarations import Table
from vegcube.cube.errors import InputError
from vegcube.models.simulator.estimator import NdviSimulator
from vegcube.pipelines.recipe import Source, WeatherSource, in_table, options_of
from vegcube.pipelines.steps import IndexRecipe

PAPER_VARIABLES = "tmin", "tmax", "precipitation", "pressure", "shortwave", "day_length"

ModelOptions: Any = options_of(NdviSimulator)


class Holdout(Table):
    years: PositiveInt = 2  #: The last years that have both weather and NDVI.
    #: The share of the blocks of pixels that is held out in all years.
    share: Annotated[float, Field(ge=0, le=0.5)] = 0.2


class Scenario(WeatherSource):
    adjust: bool = True  #: Remove its bias against the training weather.
    keep: str | int | None = None  #: The span of the results. By default, all.

    def weather(self) -> WeatherSource:
        names = self.model_fields_set - {"adjust", "keep"}
        return WeatherSource.model_construct(**{name: getattr(self, name) for name in names})


class SimulateRecipe(IndexRecipe):
    #: Interpolate weather onto the source's grid, or average NDVI onto the weather's.
    grid: Literal["source", "weather"] = "source"
    #: The weather to learn from. All its years are simulated. By default its variables are those of
    #: `tmin`, `tmax`, `precipitation`, `pressure`, `shortwave` and `day_length` that the scenario
    #: has too; `tmean` stands in for a missing extreme.
    weather: WeatherSource
    #: IGBP classes, such as MCD12Q1's. Without it, all pixels are one class.
    cover: Source | None = None
    #: A climate model's run, with three years in common with the weather.
    scenario: Scenario | None = None
    model: ModelOptions = ModelOptions()  #: The simulator.
    holdout: Holdout = Holdout()  #: What only judges the model.

    meanings: ClassVar[Mapping[str, str]] = {"source": "ndvi", "cover": "land_cover"}

    def plans(self) -> dict[str, Any]:
        if self.grid == "source":
            source = self.source.plan_series("ndvi")
            like = _on(source.grid)
        else:
            like = _on(self._weather_grid())
            source = self.source.plan_series("ndvi", like)
        tables = {"weather": self.weather}
        if self.scenario:
            tables["scenario"] = self.scenario.weather()
        found = {
            role: list(plan.template)
            for role, plan in _planned(tables, like, self.weather.variables).items()
        }
        variables = self.weather.variables or _shared_variables(found)
        plans = {"source": source, **_planned(tables, like, variables)}
        if dropped := [
            name for name in PAPER_VARIABLES if name in {*found["weather"]} - {*variables}
        ]:
            plans["weather"].notes.append(
                f"Left out, as the scenario lacks it: {', '.join(dropped)}."
            )
        if self.cover:
            plans["cover"] = self.cover.plan_classes(like)
        return plans

    def _weather_grid(self) -> Any:
        aoi = self.weather.aoi or self.source.aoi
        if aoi is None:
            aoi = Area.of(self.source.plan_series("ndvi").grid.extent).geometry.bounds
        if (grid := self.weather.but(aoi=aoi).plan().grid) is None:
            raise InputError("This weather is at sites; use NdviSimulator on them from Python.")
        return grid


def _on(grid: Any) -> Any:
    """A grid to plan on, with no limit in time: weather is wanted far beyond NDVI's dates."""
    return SimpleNamespace(grid=grid, span=None)


def _planned(tables: dict[str, WeatherSource], like: Any, variables: Any) -> dict[str, Any]:
    plans = {}
    for role, table in tables.items():
        with in_table(role):
            plans[role] = table.but(variables=variables).plan(like=like)
    return plans


def _shared_variables(found: dict[str, list[str]]) -> list[str]:
    shared = set.intersection(*map(set, found.values()))
    wanted = [*PAPER_VARIABLES, *([] if {"tmin", "tmax"} <= shared else ["tmean"])]
    if shared <= {"day_length"}:
        has = "; ".join(f"[{role}] has {', '.join(names)}" for role, names in found.items())
        raise InputError(
            f"No weather variable is left to learn from: {has}. Add the missing files."
        )
    return [name for name in wanted if name in shared]
