"""The understory job's recipe."""

import dataclasses
import datetime
from typing import Any, Self

import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from vegcube.catalog.declarations import Table
from vegcube.catalog.gedi.reading import read_gedi
from vegcube.catalog.gedi.shots import VARIABLES, Variable
from vegcube.catalog.plan import Plan
from vegcube.catalog.plots import read_plots
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError, check_choice
from vegcube.models.structure.features import BANDS
from vegcube.models.structure.model import StructureModel
from vegcube.pipelines.recipe import (
    Catalogue,
    Located,
    Recipe,
    Source,
    in_table,
    options_of,
    with_bands,
)

GROWING, DORMANT, ALONE = "growing", "dormant", "source"

Time = str | int | datetime.date | list[Any] | None

GediOptions: Any = options_of(read_gedi, without=("aoi", "time"))
PlotOptions: Any = options_of(read_plots)


class Season(Table):
    """When a season is: a span, months over several years, or both."""

    time: Time = None  #: A span of dates. By default, the source's.
    months: list[int] | None = None  #: The months of every year in that span.
    gedi_time: Time = None  #: A span for the footprints, if it is longer than the imagery's.
    files: Located = None  #: Imagery of its own, such as a ready composite.


class Gedi(GediOptions):
    files: Located = None  #: L2B granules, or a table of footprints. Give this or `stac`.
    stac: Catalogue = None  #: A catalogue of granules, such as "nasa-cmr".
    variable: str = "pavd"  #: What to map: "pavd", "pai", "cover", "fhd" or "height".

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.stac is None) == (self.files is None):
            raise ValueError('give either stac = "nasa-cmr" or files = "a folder or a table".')
        check_choice("GEDI variable", self.variable, VARIABLES)
        return self


class Plots(PlotOptions):
    """Field plots, and their columns of PAI."""

    files: Located  #: A CSV, Excel or vector file.
    growing: str = "tree_pai_growing"  #: The column of the tree layer's PAI in the growing season.
    dormant: str = "tree_pai_dormant"  #: The column of the tree layer's PAI in the dormant season.
    #: The column of the understory's PAI in the growing season, if there is one.
    understory: str = "understory_pai"


class Mask(Source):
    classes: list[int] | None = None  #: The codes of forest. By default, all but 0.


class Sampling(Table):
    #: The sides in pixels of the windows, of which validation picks one.
    windows: list[float] = Field(default=[2, 3, 5], min_length=1)
    #: The bands and indices to choose from. By default, 10 bands and 21 indices.
    features: list[str] | None = None

    @field_validator("windows")
    @classmethod
    def _modest(cls, windows: list[float]) -> list[float]:
        if not all(1 <= side <= 99 for side in windows):
            raise ValueError("each window is a number of pixels from 1 to 99.")
        return sorted(set(windows))


class ModelOptions(options_of(StructureModel)):  # type: ignore[misc]
    #: The side of a spatial block in metres. By default, an eighth of the footprints' extent.
    block_size: PositiveFloat | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        """`StructureModel`'s."""
        return self.given(without=["block_size"])


class Understory(Table):
    #: The PAVD that the trees gain in the growing season, in place of the plots' mean.
    k: float | None = Field(default=None, allow_inf_nan=False)
    spread: NonNegativeFloat | None = None  #: k's standard deviation, where no plots give it.
    #: The map is withheld if k's spread is over this share of the signal.
    most_spread: PositiveFloat = 0.5


class UnderstoryRecipe(Recipe):
    source: Source  #: The imagery: by default Sentinel-2, as a median with cubic resampling.
    gedi: Gedi  #: The lidar footprints. For the understory map, `profile` is "pai_z" by default.
    growing: Season | None = None  #: The growing season.
    dormant: Season | None = None  #: The dormant season. The understory map needs both.
    plots: Plots | None = None  #: Field plots, which give k and check the map.
    mask: Mask | None = None  #: Where the forest is.
    sample: Sampling = Sampling()  #: How the imagery is sampled at the footprints.
    model: ModelOptions = ModelOptions()  #: Each season's model.
    understory: Understory = Understory()  #: The trees' own seasonal gain, k.

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.maps_understory and (self.plots or self.understory.model_fields_set):
            raise ValueError(
                "[plots] and [understory] serve the understory map, which needs both [growing] "
                'and [dormant], and variable = "pavd".'
            )
        if self.maps_understory and self.understory.k is None and not self.plots:
            raise ValueError(
                "the understory map needs k, the PAVD that your trees gain in the growing season. "
                "Give [plots] with the tree layer's PAI in both seasons, or k under [understory]."
            )
        if self.growing and self.dormant:
            days = pd.date_range("2015", "2060")
            first, second = (self.gedi_span(season).contains(days) for season in self.seasons)
            if (both := days[first & second]).size:
                raise ValueError(
                    f"[growing] and [dormant] overlap, as on {both[0]:%Y-%m-%d}; give each its own "
                    "time or months."
                )
        return self

    @property
    def seasons(self) -> dict[str, Season]:
        """By the role of their imagery."""
        named = {GROWING: self.growing, DORMANT: self.dormant}
        return {role: one for role, one in named.items() if one} or {ALONE: Season()}

    @property
    def maps_understory(self) -> bool:
        return len(self.seasons) == 2 and self.gedi.variable == "pavd"

    @property
    def gedi_options(self) -> dict[str, Any]:
        """`read_gedi`'s. GEDI's own profile would count the understory one and a half times."""
        usual = {"profile": "pai_z"} if self.maps_understory else {}
        return usual | self.gedi.given(without=("files", "stac", "variable"))

    @property
    def variable(self) -> Variable:
        return VARIABLES[self.gedi.variable]

    def map_name(self, season: str) -> str:
        return f"{self.gedi.variable}_{season}" if len(self.seasons) > 1 else self.gedi.variable

    def span(self, season: str) -> Span:
        own = self.seasons[season]
        return Span.parse(own.time or self.source.time).in_months(own.months)

    def gedi_span(self, season: str) -> Span:
        own = self.seasons[season]
        return (
            Span.parse(own.gedi_time).in_months(own.months) if own.gedi_time else self.span(season)
        )

    def plans(self) -> dict[str, Any]:
        plans: dict[str, Plan] = {}
        for season in self.seasons:
            plans[season] = self._composite(season, next(iter(plans.values()), None))
        if self.mask:
            mask = self.mask.but(
                time=Span.parse(self.mask.time), resampling=self.mask.resampling or "mode"
            )
            plans["mask"] = _as_one_map(mask, next(iter(plans.values())))
            if len(bands := plans["mask"].reader.decoder.bands) > 1:
                raise InputError(f"The mask has the bands {', '.join(bands)}; name one as bands.")
        return plans

    def _composite(self, season: str, like: Plan | None) -> Plan:
        source = self.source
        usual = {"composite": "median", "resampling": "cubic"}
        usual |= {"product": "sentinel-2-l2a"} if source.stac else {}
        changes: dict[str, Any] = {
            key: value for key, value in usual.items() if key not in source.model_fields_set
        }
        changes["time"] = self.span(season)
        changes |= {"crs": None, "resolution": None} if like else {}
        if files := self.seasons[season].files:
            changes |= {"files": files, "stac": None}
        with in_table(season):
            plan = _as_one_map(source.but(**changes), like)
        if len(self.seasons) > 1 and plan.days.empty and not files:
            raise InputError(
                f"The imagery has no dates, so both seasons would get the same. Give [{season}] "
                "its own files, or give [source] its dates."
            )
        if source.bands or source.index:
            return plan
        found = plan.reader.decoder.bands  # Some of them see mostly the atmosphere.
        if not (bands := [name for name in BANDS if name in found]):
            raise InputError(
                f"The imagery has {', '.join(found[:12])}, which are not known as bands. "
                'Give product = "sentinel-2-l2a" under [source], or list the bands.'
            )
        return with_bands(plan, bands)


def _as_one_map(source: Source, like: Plan | None) -> Plan:
    plan = source.but(period="day").plan(like=like)
    return dataclasses.replace(plan, merged=True)
