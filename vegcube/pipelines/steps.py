"""What the jobs share that smooth an index, and take its VCI and its trend."""

from typing import Any

import xarray as xr
from pydantic import field_validator

from vegcube.cube.condition import vci
from vegcube.cube.errors import InputError
from vegcube.cube.smoothing import smooth
from vegcube.cube.tiles import Analysis, rehearse
from vegcube.cube.trends import trend
from vegcube.pipelines.recipe import Recipe, Source, options_of

Steps = dict[str, dict[str, Any]]

TREND_STATISTICS = ["intercept", "s", "z", "tau", "n_obs"]  # Of little use as maps.

SmoothOptions: Any = options_of(smooth)
TrendOptions: Any = options_of(trend)
VciOptions: Any = options_of(vci)


class IndexRecipe(Recipe):
    source: Source  #: The record of an index, by default NDVI.
    #: Gap filling and smoothing. For the monitor job, `steady` is on by default.
    smooth: SmoothOptions = SmoothOptions()
    #: The Vegetation Condition Index. Here its `reference` is always a span; for the simulate job,
    #: it is by default the training years.
    vci: VciOptions = VciOptions()
    trend: TrendOptions = TrendOptions()  #: The trend of the smoothed index.

    @field_validator("*")
    @classmethod
    def _reference_is_a_span(cls, options: Any) -> Any:
        if not isinstance(getattr(options, "reference", None), str | None):
            raise ValueError('in a recipe, the reference is a span such as "2001/2020".')
        return options

    def steps(self) -> Steps:
        """The keywords of each step that runs."""
        return {step: getattr(self, step).given() for step in ("smooth", "vci", "trend")}


def bytes_per_pixel(analysis: Analysis, template: xr.Dataset) -> int:
    """The size of an analysis's result. Finding it out raises the steps' objections."""
    return sum(data.nbytes for data in rehearse(analysis, template).values() if "x" in data.dims)


def nothing_seen(when: str = "") -> InputError:
    return InputError(
        f"The source has no usable value in the area{when}: all of it is fill, cloud or water. "
        "Check the aoi, the product and the quality."
    )
