"""The recipe of the plots job."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from vegcube.catalog.declarations import Table
from vegcube.catalog.planned import Planned
from vegcube.catalog.plots import read_plots
from vegcube.cube.errors import check_choice
from vegcube.models.spatial.gwr import GWR
from vegcube.models.spatial.kriging import Kriging
from vegcube.models.spatial.linear import OLS
from vegcube.models.spatial.mixed import MixedModel
from vegcube.models.spatial.networks import DNN, GWDNN
from vegcube.pipelines.recipe import Located, Recipe, Source, options_of
from vegcube.pipelines.zones import ZonesTable

if TYPE_CHECKING:
    from vegcube.pipelines.plots.survey import Survey

# The models to compare, simplest first, each with the table that holds its options.
MODELS: dict[str, tuple[Any, str]] = {
    "OLS": (OLS, ""),
    "MixedModel": (MixedModel, "mixed"),
    "GWR": (GWR, "gwr"),
    "DNN": (DNN, "dnn"),
    "GWDNN": (GWDNN, "gwdnn"),
}

HECTARE = 1e4  # Square metres.
_PER_HECTARE = re.compile(r"\s*((/|\bper)\s*(ha|hectare)|\bha\^?(-1|⁻¹))$", re.IGNORECASE)

ReadOptions: Any = options_of(read_plots)
MixedOptions: Any = options_of(MixedModel)
GwrOptions: Any = options_of(GWR)
DnnOptions: Any = options_of(DNN)
GwdnnOptions: Any = options_of(GWDNN)
KrigingOptions: Any = options_of(Kriging)


class Columns(Table):
    """A table, and those of its columns that are predictors."""

    files: Located  #: A CSV, Excel or vector file.
    predictors: Sequence[str] = ()  #: The columns to predict from, of numbers or of text.
    categories: Sequence[str] = ()  #: The predictors whose numbers are classes.
    angles: Sequence[str] = ()  #: The predictors in degrees. One named aspect needs no listing.
    missing: Sequence[float] = (-9999,)  #: The numbers that stand for a gap.


class Plots(Columns, ReadOptions):
    target: str  #: The column to model and map.
    units: str = ""  #: The target's units, for the report.
    #: What the target is an amount for. By default "hectare" if the units say so, and else "none",
    #: which gives no totals.
    per: Literal["hectare", "plot", "none"] | None = None
    #: The plots' radius in metres. Rasters are averaged over this disc.
    plot_radius: PositiveFloat | None = None
    groups: str | None = None  #: The column of the mixed model's groups, if there are no zones.

    @model_validator(mode="after")
    def _known_area(self) -> Self:
        if self.per == "plot" and not self.plot_radius:
            raise ValueError('per = "plot" needs plot_radius, in metres.')
        return self

    @property
    def hectares(self) -> float | None:
        """The area that a value is an amount for. A height or an age has none, and so no total."""
        if self.per == "plot" and self.plot_radius:
            return math.pi * self.plot_radius**2 / HECTARE
        return (
            1
            if self.per == "hectare" or (not self.per and _PER_HECTARE.search(self.units))
            else None
        )

    @property
    def total_units(self) -> str:
        return _PER_HECTARE.sub("", self.units).removesuffix("/plot")


class Choice(Table):
    """Which models are compared, and how."""

    compare: list[str] = Field(default=list(MODELS), min_length=1)  #: The models to compare.
    stepwise: bool = True  #: Choose predictors by stepwise regression.
    #: The largest variance inflation that a predictor may have.
    vif: float = Field(default=10, gt=1)
    #: The lowest prediction. "auto" is 0, unless some plot is negative.
    minimum: float | Literal["auto"] = "auto"
    repeats: int = Field(default=5, ge=1)  #: How many random 80/20 splits are scored.
    folds: int = Field(default=5, ge=2)  #: How many folds of spatial blocks are scored.
    #: The side of a block in metres. By default, the largest that gives five for each fold.
    block_size: PositiveFloat | None = None
    #: The share of new plots that the map's interval is to hold.
    level: float = Field(default=0.9, gt=0, lt=1)
    seed: int = Field(default=0, ge=0)  #: Fixes the splits and the networks' random draws.

    @field_validator("compare")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        for name in names:
            check_choice("model", name, MODELS)
        return names


class Residuals(Table):
    neighbours: int = Field(default=8, ge=1)  #: How many nearest plots Moran's I uses.
    #: The correlogram's step in metres. By default there are about ten.
    step: PositiveFloat | None = None


class PlotsRecipe(Recipe):
    plots: Plots  #: The field plots.
    #: Imagery, by default as seven indices of its visible bands. Dates are averaged.
    source: Source | None = None
    terrain: Source | None = None  #: A DEM, which gives elevation, slope and aspect.
    predictors: Sequence[Source] = ()  #: Any other raster, of values or of classes.
    #: Polygons whose columns are predictors, at the plots and on the map.
    stands: Columns | None = None
    #: Compartments: the map's outline, its totals, and the mixed model's groups.
    zones: ZonesTable | None = None
    #: The side of the map's cells in metres. By default, a cell has a plot's area.
    resolution: PositiveFloat | None = None
    model: Choice = Choice()  #: Which models are compared, and how.
    mixed: MixedOptions = MixedOptions()  #: The mixed model.
    gwr: GwrOptions = GwrOptions()  #: Geographically weighted regression.
    dnn: DnnOptions = DnnOptions()  #: The neural network.
    gwdnn: GwdnnOptions = GwdnnOptions()  #: The geographically weighted neural network.
    kriging: KrigingOptions = KrigingOptions()  #: Ordinary kriging of the plots' values.
    residuals: Residuals = Residuals()  #: The tests for spatial pattern in the residuals.

    @model_validator(mode="after")
    def _known_plot_size(self) -> Self:
        if self.rasters() and not self.plots.plot_radius:
            raise ValueError(
                "rasters are averaged over each plot; give plots.plot_radius in metres."
            )
        return self

    def rasters(self) -> dict[str, Source]:
        others = {f"predictors_{number}": one for number, one in enumerate(self.predictors, 1)}
        roles = {"source": self.source, "terrain": self.terrain, **others}
        return {role: source for role, source in roles.items() if source}

    @functools.cached_property
    def survey(self) -> "Survey":
        from vegcube.pipelines.plots.survey import Survey

        return Survey.of(self)

    def plans(self) -> Mapping[str, Planned]:
        from vegcube.pipelines.plots.layout import plan_layers

        return plan_layers(self)
