"""The monitor's recipe, and the plans of its inputs."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field, model_validator

from vegcube.catalog.declarations import Table
from vegcube.catalog.decoding import WEIGHT
from vegcube.catalog.plan import Plan
from vegcube.catalog.planned import Planned
from vegcube.catalog.providers import Provider
from vegcube.cube.anomalies import anomaly
from vegcube.cube.dates import Span, elapsed
from vegcube.cube.errors import InputError
from vegcube.cube.events import drought_events
from vegcube.cube.health import tci, vhi
from vegcube.cube.lengths import usual_step
from vegcube.cube.periods import Period
from vegcube.cube.phenology import seasons
from vegcube.cube.precipitation import spi
from vegcube.cube.sensors import join_sensors
from vegcube.cube.smoothing import DEFAULT_WINDOW
from vegcube.pipelines.period_means import PeriodMeans
from vegcube.pipelines.recipe import (
    Location,
    Options,
    Source,
    WeatherSource,
    options_of,
    with_bands,
)
from vegcube.pipelines.steps import IndexRecipe, Steps
from vegcube.pipelines.zones import ZonesTable

AnomalyOptions: Any = options_of(anomaly)
JoinOptions: Any = options_of(join_sensors)
SeasonOptions: Any = options_of(seasons)
SpiOptions: Any = options_of(spi)
TciOptions: Any = options_of(tci)
VhiOptions: Any = options_of(vhi)

_NEEDS = {
    "tci": "temperature",
    "vhi": "temperature",
    "spi": "rain",
    "join_sensors": "later",
    "mask": "zones",
    "forecast": "zones",
}
_LONGEST_STEP = 16  # Days. Seven longer ones would flatten a season.
_MARGIN = 0.02  # Degrees around the zones, so that the pixels on their edges are read.


class EventOptions(options_of(drought_events)):  # type: ignore[misc]
    #: The index whose droughts are found.
    index: Literal["vci3m", "vci", "vhi", "tci", "spi"] = "vci3m"


class BulletinZones(ZonesTable):
    #: The growing months. By default, each zone's own.
    months: Annotated[list[Annotated[int, Field(ge=1, le=12)]], Field(min_length=1)] | None = None


class Mask(Source):
    #: The classes that count. Without them, the map holds shares from 0 to 1.
    classes: list[int] | None = None


class Forecast(Table):
    output: Location  #: The output of a forecast job for the same index.


class MonitorRecipe(IndexRecipe):
    #: A later sensor, which is calibrated to the record and then continues it.
    later: list[Source] = []  # noqa: RUF012 (pydantic copies it)
    temperature: Source | None = None  #: Land surface temperature, for TCI and VHI.
    rain: WeatherSource | None = None  #: Precipitation, for SPI.
    #: Districts, for which the report becomes a drought bulletin.
    zones: BulletinZones | None = None
    mask: Mask | None = None  #: What counts in the zones' figures. Its latest map is used.
    forecast: Forecast | None = None  #: A forecast to show in the bulletin.

    join_sensors: JoinOptions = JoinOptions()  #: The calibration of later sensors.
    #: The Temperature Condition Index. Its `reference` is by default that of VCI.
    tci: TciOptions = TciOptions()
    vhi: VhiOptions = VhiOptions()  #: The Vegetation Health Index.
    spi: SpiOptions = SpiOptions()  #: The Standardised Precipitation Index.
    #: Adds anomalies, even if it is empty. Its `reference` is by default that of VCI.
    anomaly: AnomalyOptions | None = None
    vci3m: Options | None = None  #: Adds the three-month VCI. It has no keys.
    drought_events: EventOptions | None = None  #: Adds drought events, even if it is empty.
    seasons: SeasonOptions | None = None  #: Adds growing seasons, even if it is empty.

    meanings: ClassVar[Mapping[str, str]] = {
        "temperature": "temperature",
        "rain": "precipitation",
        "mask": "mask",
    }

    @model_validator(mode="before")
    @classmethod
    def _one_table_a_sensor(cls, recipe: Any) -> Any:
        """A list of products is short for `[source]` and a `[[later]]` for each of the rest."""
        source = recipe.get("source")
        if not (isinstance(source, Mapping) and isinstance(source.get("product"), list)):
            return recipe
        count = len(source["product"])
        if not count or "later" in recipe:
            raise ValueError("give the products, earliest first, as a list or in [[later]] tables.")
        each = [
            key
            for key in ("product", "stac", "files", "collection")
            if isinstance(source.get(key), list) and len(source[key]) == count
        ]
        first, *rest = ({**source, **{key: source[key][n] for key in each}} for n in range(count))
        own_grid = {"crs", "resolution"}
        later = [{key: table[key] for key in table if key not in own_grid} for table in rest]
        return {**recipe, "source": first, "later": later}

    @model_validator(mode="after")
    def _inputs_are_there(self) -> Self:
        asked = {*self.model_fields_set, self.drought_events and self.drought_events.index}
        for table, needed in _NEEDS.items():
            if table in asked and not getattr(self, needed):
                lacking = "a list of products" if needed == "later" else f"a [{needed}] table"
                raise ValueError(f"{table} needs {lacking}; add one, or leave {table} out.")
        return self

    @property
    def newest_role(self) -> str:
        return f"source{len(self.later) or ''}"

    def other_inputs(self) -> object:
        return None if self.forecast else [self.zones and self.zones.content()]

    def plans(self) -> dict[str, Planned]:
        table = self.around_zones(self.source)
        source = table.plan_series("ndvi")
        assert source.period
        index, sensors = source.reader.decoder.bands[0], [source]
        for later in self.later:
            shared = {"aoi": table.aoi, "period": table.period, "index": index}
            shared = {key: value for key, value in shared.items() if getattr(later, key) is None}
            sensors.append(later.but(**shared).plan(like=source).by_period(source.period))
        judged = all(plan.reader.decoder.rules and plan.reader.decoder.quality for plan in sensors)
        if judged and self.smooth.method == "whittaker" and self.smooth.weights:
            sensors = [with_bands(plan, [*plan.reader.decoder.bands, WEIGHT]) for plan in sensors]
        sensors[:-1] = map(_retired, sensors[:-1])
        plans: dict[str, Planned] = {f"source{n or ''}": plan for n, plan in enumerate(sensors)}
        if self.temperature:
            known = self.temperature.product and not self.temperature.bands
            heat = self.temperature.plan(like=source, index="lst" if known else None)
            if heat.period is None or heat.period.days > source.period.days:
                raise InputError(f"[temperature] must have a date in every {source.period} period.")
            plans["temperature"] = heat.by_period(source.period)
        if self.rain:
            rain = self.rain.but(variables=["precipitation"]).plan(like=source)
            plans["rain"] = PeriodMeans.whole(rain, Period("month"))
        if self.mask:
            cover = self.mask.but(time=self.mask.time or "..").plan(like=source)
            plans["mask"] = cover if cover.is_static else _retired(cover)
        return plans

    def steps(self, cube: xr.Dataset | None = None) -> Steps:
        """The keywords of each step that runs; with `cube`, fitted to its dates."""
        running = [
            step for step in ("join_sensors", "tci", "vhi", "spi") if getattr(self, _NEEDS[step])
        ]
        running += [
            step for step in ("anomaly", "drought_events", "seasons") if getattr(self, step)
        ]
        steps = super().steps() | {step: getattr(self, step).given() for step in running}
        if cube and self.smooth.method == "savgol" and "window" not in steps["smooth"]:
            steps["smooth"] = _smoothing_for(cube) | steps["smooth"]
        steps["smooth"].setdefault("steady", True)  # The headline is about the latest date.
        for step in {"tci", "anomaly"} & set(steps) if self.vci.reference else ():
            steps[step].setdefault("reference", self.vci.reference)
        if self.vci3m or self.zones or self.drought_events:
            steps["vci3m"] = {}
        return steps

    def around_zones(self, source: Source) -> Source:
        """A provider has the whole world, so the zones set the area unless an aoi does."""
        if not self.zones or source.aoi is not None or str(source.stac) not in Provider.built_in():
            return source
        box = self.zones.read.shapes.to_crs(4326).total_bounds + _MARGIN * np.array([-1, -1, 1, 1])
        return source.but(aoi=box.clip([-180, -90] * 2, [180, 90] * 2).tolist())


def _smoothing_for(cube: xr.Dataset) -> dict[str, Any]:
    """The window and order, where the default ones don't suit how often there are scenes."""
    time = cube.indexes["time"]
    period = Period.infer(time)
    # Smoothing across years would hide droughts, and make noise pass the test for a trend.
    if period.per_year == 1:
        return {"window": 1, "order": 0, "steady": False}
    # Where most periods have no scene, seven of them would hold little but filled gaps.
    seen = time.difference(pd.DatetimeIndex(cube.attrs.get("missing_periods", [])))
    step = min(usual_step(elapsed(seen)), _LONGEST_STEP)
    return {"window": f"{DEFAULT_WINDOW * step:g}D"} if step > 1.5 * period.days else {}


def _retired(plan: Plan) -> Plan:
    """A mask, or a sensor that has a successor, is not stale when it ends."""
    return dataclasses.replace(plan, span=Span(plan.span.first, plan.days[-1]))
