"""Daily weather averaged over periods as it is read, since its days would be huge."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.catalog.area import Outline
from vegcube.catalog.plan import Plan
from vegcube.catalog.planned import Planned
from vegcube.cube.draft import Outcome, Task, fingerprint
from vegcube.cube.errors import InputError
from vegcube.cube.grid import Window
from vegcube.cube.layout import Chunks, placeholder
from vegcube.cube.periods import Period

if TYPE_CHECKING:
    from vegcube.catalog.weather.plan import WeatherPlan

_WINDOW_SIDE = 512  # Or the least number of whole chunks that covers as much.


@dataclass(frozen=True)
class PeriodMeans:
    """The plan of a daily plan's means. A period that lacks a day is missing."""

    daily: "WeatherPlan"
    period: Period
    template: xr.Dataset
    edges: NDArray[np.int64]  # Each period's first day among the daily dates, and the day after.

    description = ""
    scenes = superseded = skipped = ()

    @classmethod
    def of(cls, weather: "WeatherPlan", source: Plan) -> Planned:
        """Means on a source's periods. Weather that comes by dekad or month stays as it is."""
        assert source.period
        starts = source.template.indexes["time"]
        return cls._on(weather, source.period, starts)

    @classmethod
    def whole(cls, weather: "WeatherPlan", period: Period) -> Planned:
        """Means on all the periods that the weather covers."""
        first, last = (pd.Timestamp(f"{day!s:.7}") for day in weather.time[[0, -1]])
        return cls._on(weather, period, period.between(first, last).as_unit("ns"))

    @classmethod
    def _on(cls, weather: "WeatherPlan", period: Period, starts: pd.DatetimeIndex) -> Planned:
        # Days are matched by name, since the weather may follow a model's calendar.
        days = np.array(weather.time.strftime("%Y-%m-%d"))
        ends = period.end(starts) - np.timedelta64(1, "D")
        first, last = (np.array(dates.strftime("%Y-%m-%d")) for dates in (starts, ends))
        if days[-1] < first[0] or last[-1] < days[0]:
            raise InputError(
                f"The weather runs from {days[0]} to {days[-1]}, and the source from {first[0]} "
                f"to {first[-1]}; give weather for the source's years."
            )
        if weather.period.name != "day":
            return weather
        edges = np.column_stack([days.searchsorted(first), days.searchsorted(last, "right")])
        edges[(first < days[0]) | (last > days[-1])] = 0
        assert weather.grid
        shape = len(starts), *weather.grid.shape
        variables = {
            name: (
                data.dims,
                placeholder(shape, np.float32),
                data.attrs | {"cell_methods": "time: mean"},
            )
            for name, data in weather.template.items()
            if name != "day_length"  # The period says as much.
        }
        coords = {"time": starts, **weather.template.drop_dims("time").coords}
        return cls(weather, period, xr.Dataset(variables, coords), edges)

    @property
    def grid(self) -> Any:
        return self.daily.grid

    @property
    def outline(self) -> Outline | None:
        return self.daily.outline

    @property
    def last_day(self) -> pd.Timestamp:
        return self.daily.last_day

    @property
    def notes(self) -> list[str]:
        return self.daily.notes

    @property
    def bytes_to_read(self) -> int:
        return self.daily.bytes_to_read

    def gaps(self) -> list[str]:
        return self.daily.gaps()

    def tasks(self, chunks: Chunks) -> list[Task]:
        daily, names = self.daily.tasks(chunks), list(self.template.data_vars)
        shape = [chunks[axis] * math.ceil(_WINDOW_SIDE / chunks[axis]) for axis in "yx"]
        tasks = []
        for start in range(0, len(self.edges), chunks["time"]):
            edges = self.edges[start : start + chunks["time"]]
            during = [
                task
                for task in daily
                if ((task.dates.start < edges[:, 1]) & (edges[:, 0] < task.dates.stop)).any()
            ]
            for window in Window.whole(self.grid).split(*shape):
                parts = [task for task in during if task.window.clip(window)]
                inputs = fingerprint(
                    [task.fingerprint for task in parts],
                    edges.tolist(),
                    start,
                    window,
                    chunks,
                    str(self.daily.grid),
                )
                work = functools.partial(_means, parts, names, edges, window)
                tasks.append(Task(inputs, window, slice(start, start + len(edges)), work))
        return tasks


def _means(parts: list[Task], names: list[Any], edges: NDArray, window: Window) -> Outcome:
    days = np.diff(edges).astype(np.float32)[..., None]
    sums = {name: np.zeros((len(edges), *window.shape), np.float32) for name in names}
    result = Outcome(sums, {"notes": []})
    for task in parts:
        outcome, shared = task.work(), task.window.clip(window)
        assert shared
        result.summary["notes"] += outcome.summary.get("notes", [])
        result.complete &= outcome.complete
        for period, (first, after) in enumerate(
            edges.clip(task.dates.start, task.dates.stop) - task.dates.start
        ):
            for name in names if first < after else ():
                values = outcome.values[name][first:after, *shared.within(task.window).slices]
                sums[name][period, *shared.within(window).slices] += values.sum(0)
    for total in sums.values():
        total /= np.where(days > 0, days, np.nan)
    return result
