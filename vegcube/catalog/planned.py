"""What a job asks of the plan of any input."""

from collections.abc import Sequence
from typing import Any, Protocol

import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from vegcube.catalog.area import Outline
from vegcube.catalog.scenes import Scene
from vegcube.cube.draft import Task
from vegcube.cube.layout import Chunks
from vegcube.cube.periods import Period


class Planned(Protocol):
    """Everything about a cube but its values."""

    @property
    def template(self) -> xr.Dataset:
        """The cube, without values."""

    @property
    def description(self) -> str:
        """What it holds, if the names of its variables don't say."""

    @property
    def grid(self) -> GeoBox | Any:
        """None only for weather at sites, which no job takes."""

    @property
    def outline(self) -> Outline | None:
        """The area outside which it is missing."""

    @property
    def period(self) -> Period | Any:
        """The calendar of its dates, or None."""

    @property
    def last_day(self) -> pd.Timestamp | None:
        """The last day that its data covers."""

    @property
    def bytes_to_read(self) -> int:
        """Before compression."""

    @property
    def scenes(self) -> Sequence[Scene]:
        """Those that it is made of."""

    @property
    def superseded(self) -> Sequence[str]:
        """The ids of scenes that a newer version replaced."""

    @property
    def skipped(self) -> Sequence[str]:
        """Why any scenes were left out."""

    @property
    def notes(self) -> list[str]:
        """What planning found that a reader should know."""

    def gaps(self) -> list[str]:
        """Sentences on what the source lacks."""

    def tasks(self, chunks: Chunks) -> list[Task]:
        """The tasks that write the cube to a store."""
