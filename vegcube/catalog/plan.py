"""A cube as planned from metadata alone: its grid, its dates, and which scenes make each block."""

import dataclasses
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from vegcube.catalog import gaps
from vegcube.catalog.area import Outline
from vegcube.catalog.decoding import WEIGHT
from vegcube.catalog.reader import Block, Day, Reader
from vegcube.catalog.scenes import Scene
from vegcube.cube.compositing import partial_ends
from vegcube.cube.dates import Span
from vegcube.cube.draft import ByDate, Task, fingerprint
from vegcube.cube.grid import Window, coordinates
from vegcube.cube.indices import INDICES
from vegcube.cube.layout import Chunks, placeholder
from vegcube.cube.periods import Period
from vegcube.cube.regridding import Atlas, outline, shift_between

_BLOCK_BYTES = 2**28
_BLOCK_SIDES = 256, 512  # As most COGs have them.
_TASK_PIXELS = 1024**2  # Keeps a job's ingest within the memory that its analysis needs anyway.
_MOVED_PIXELS = 2**21  # Placing a pixel on another grid takes about 100 bytes.
_TITLES = {WEIGHT: "quality weight"} | {name: index.title for name, index in INDICES.items()}


@dataclass
class Plan:
    """Everything about a cube but its pixels."""

    reader: Reader
    scenes: list[Scene]
    span: Span = field(default_factory=Span)
    period: Period | None = None  # The calendar that dates are composited to.
    outline: Outline | None = None
    superseded: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    merged: bool = False  # All dates are composited into one map.

    description = ""

    @property
    def grid(self) -> GeoBox:
        return self.reader.grid

    @property
    def is_static(self) -> bool:
        return self.merged or self.scenes[0].date is None

    @functools.cached_property
    def days(self) -> pd.DatetimeIndex:
        """The days that have a scene."""
        days = sorted({scene.date for scene in self.scenes if scene.date})
        return pd.DatetimeIndex(days, name="time").as_unit("ns")

    @property
    def last_day(self) -> pd.Timestamp | None:
        """The last day that any scene covers."""
        if self.days.empty:
            return None
        calendar = self.reader.decoder.product.calendar
        return calendar.end(self.days[-1:])[0] - pd.Timedelta(days=1) if calendar else self.days[-1]

    @functools.cached_property
    def time(self) -> pd.DatetimeIndex:
        if self.period is None or self.is_static:
            return self.days
        return self.period.between(self.days[0], self.days[-1]).rename("time").as_unit("ns")

    @functools.cached_property
    def template(self) -> xr.Dataset:
        """The cube, without values."""
        decoder, coords = self.reader.decoder, dict[Hashable, Any](coordinates(self.grid))
        sizes = {"y": self.grid.height, "x": self.grid.width}
        if not self.is_static:
            sizes, coords["time"] = {"time": len(self.time), **sizes}, self.time
        variables = {}
        for name in decoder.bands:
            band = decoder.band(name)
            attrs = {"long_name": _TITLES.get(name, name), **band.attributes()}
            variables[name] = tuple(sizes), placeholder(tuple(sizes.values()), band.dtype), attrs
        record = {
            "Conventions": "CF-1.10",
            "product": decoder.product.name,
            "missing_periods": [f"{start:%Y-%m-%d}" for start in self.missing_periods()],
            "superseded_scenes": self.superseded,
            "skipped_scenes": self.skipped,
        }
        return xr.Dataset(variables, coords, {key: value for key, value in record.items() if value})

    @property
    def bytes_to_read(self) -> int:
        """About how many bytes of stored numbers the cube's grid covers, before compression."""
        layers = (layer for scene in self.scenes for layer in scene.layers.values())
        total = 0.0
        for (grid, dtype), count in Counter((one.grid, one.dtype) for one in layers).items():
            assert grid
            places = outline(grid, self.grid, Window.whole(self.grid)).reshape(2, -1)
            places = places[:, np.isfinite(places).all(axis=0)].T.clip(0, grid.shape.yx)
            if places.size:
                total += count * np.dtype(dtype or "int16").itemsize * np.ptp(places, axis=0).prod()
        return int(total)

    @property
    def usual_period(self) -> Period:
        """The product's calendar, or else the dates' own if it keeps them all apart, or days."""
        product = self.reader.decoder.product
        if declared := product.calendar or product.aggregate:
            return Period.of(declared)
        period = Period.infer(self.days)
        return period if period.start(self.days).is_unique else Period("day")

    def by_period(self, period: Period) -> "Plan":
        """The same cube on a calendar. Overlapping composites are kept if they start on it."""
        product, scenes = self.reader.decoder.product, self.scenes
        if product.overlapping and period == product.calendar:
            starts = set(period.start(self.days))
            scenes = [scene for scene in scenes if scene.date in starts] or scenes
        ends = period.start(self.days[[0, -1]])
        partial = ends[list(partial_ends(self.days, period, self.reader.composite))]
        if len(partial):
            starts = period.start(pd.DatetimeIndex([scene.date for scene in scenes]))
            scenes = list(itertools.compress(scenes, ~starts.isin(partial)))
        notes = [
            f"The source covers only a part of the {period} from {start:%Y-%m-%d}; it is left out."
            for start in partial
        ]
        return dataclasses.replace(self, period=period, scenes=scenes, notes=self.notes + notes)

    def missing_periods(self) -> pd.DatetimeIndex:
        """The periods between the first and the last that have no scene at all."""
        return gaps.missing_periods(self.days, self._calendar) if self._calendar else self.days[:0]

    def gaps(self) -> list[str]:
        """Sentences on what the source lacks: whole periods, tiles, its start and its end."""
        if not (calendar := self._calendar):
            return []
        sentences = gaps.on_periods(self.days, calendar)
        if self.reader.decoder.product.tile_pixels:
            dates = pd.DatetimeIndex([scene.date for scene in self.scenes])
            corners = {id(one): np.round(one.affine @ (0, 0), 1).tobytes() for one in self._sources}
            tiles = [corners[id(grid)] for grid in self._grids.values()]
            sentences += gaps.on_tiles(dates, tiles, calendar)
        return sentences + gaps.on_ends(self.days, self.span, calendar)

    def blocks(self, chunks: Chunks, most_pixels: float = math.inf) -> Iterator[Block]:
        """The blocks that fill the cube, earliest dates first. Each is made of whole chunks."""
        step = chunks.get("time", 1)
        layers = (layer for scene in self.scenes for layer in scene.layers.values())
        stacked = Counter((one.href, one.variable) for one in layers if one.interleaved)
        if max(stacked.values(), default=0) > max(step, len(self.reader.decoder.layers)):
            step = len(self.time) or 1  # A file of many dates decodes them all to give any.
        shape = self._window_shape(chunks, step, most_pixels)
        columns = [self.column(window, step) for window in Window.whole(self.grid).split(*shape)]
        for blocks in zip(*columns, strict=True):
            yield from blocks

    def column(self, window: Window, step: int) -> Iterator[Block]:
        """A window's blocks, each with only the scenes that reach it."""
        near = self.outline and self.outline.near(window)
        outside = near and near.geometry.is_empty
        dates = self._dates_on(
            () if outside else tuple(map(id, self._atlas.touching(self.grid, window)))
        )
        for start in range(0, len(dates), step):
            days = dates[start : start + step]
            yield Block(window, slice(start, start + len(days)), days, near)

    def tasks(self, chunks: Chunks) -> list[Task]:
        """The tasks that write the cube to a store."""
        return [
            Task(
                fingerprint(by_date := self._by_date(block, chunks)),
                block.window,
                block.dates,
                functools.partial(self.reader.without, block),
                by_date=by_date,
            )
            for block in self.blocks(chunks, _TASK_PIXELS)
        ]

    def fingerprint(self, block: Block, chunks: Chunks) -> str:
        return fingerprint(self._by_date(block, chunks))

    def _by_date(self, block: Block, chunks: Chunks) -> ByDate:
        area = block.outline and (block.outline.geometry.wkb_hex, block.outline.touching)
        place = fingerprint(self._settings, chunks, block.window, block.dates.start, area)
        # Scenes hold their dates, and a date without any is the same whatever it is called.
        return ByDate(place, self._stamps(block.days))

    @functools.cached_property
    def _stamps(self) -> Callable[..., list[str]]:
        """Gives each date's fingerprint. Many windows lie on the same scenes, and share these."""
        return functools.cache(lambda dates: [_stamp(date) for date in dates])

    @functools.cached_property
    def _settings(self) -> str:
        reader, decoder = self.reader, self.reader.decoder
        rules = [rule.model_dump() for rule in decoder.rules]
        grid = (self.grid.shape.yx, self.grid.affine[:6], self.grid.crs)
        return fingerprint(
            decoder.product.model_dump(),
            decoder.bands,
            rules,
            decoder.quality,
            grid,
            reader.resampling,
            reader.composite,
        )

    @property
    def _calendar(self) -> Period | None:
        return None if self.is_static else self.reader.decoder.product.calendar or self.period

    @functools.cached_property
    def _grids(self) -> dict[Scene, GeoBox]:
        distinct: dict[GeoBox, GeoBox] = {}
        return {
            scene: distinct.setdefault(grid := self.reader.grid_of(scene), grid)
            for scene in self.scenes
        }

    @functools.cached_property
    def _sources(self) -> list[GeoBox]:
        return list({id(grid): grid for grid in self._grids.values()}.values())

    @functools.cached_property
    def _atlas(self) -> Atlas:
        return Atlas(self._sources)

    @functools.cached_property
    def _ranked(self) -> dict[int, list[tuple[int, int, Scene]]]:
        """Each source grid's scenes, with their rank by day and preference, and their date."""
        # A scene that lies on the cube's own pixels comes first, as it needn't be moved.
        whole = Window.whole(self.grid)
        moved = {id(grid): not shift_between(grid, self.grid, whole) for grid in self._sources}
        scenes = sorted(self.scenes, key=lambda scene: (scene.version, scene.id), reverse=True)
        scenes.sort(key=lambda scene: (scene.date or 0, moved[id(self._grids[scene])]))
        numbers = self.time.searchsorted(self.days, side="right") - 1
        places = {} if self.is_static else dict(zip(self.days, numbers, strict=True))
        ranked = defaultdict(list)
        for rank, scene in enumerate(scenes):
            ranked[id(self._grids[scene])].append((rank, places.get(scene.date, 0), scene))
        return ranked

    @functools.cached_property
    def _dates_on(self) -> Callable[[tuple[int, ...]], Sequence[Sequence[Day]]]:
        """Gives each date's days, and each day's scenes on some source grids, best first."""

        @functools.cache
        def dates_on(grids: tuple[int, ...]) -> Sequence[Sequence[Day]]:
            dates: list[list[Day]] = [[] for _ in range(1 if self.is_static else len(self.time))]
            ranked = sorted(entry for grid in grids for entry in self._ranked[grid])
            for (place, _), day in itertools.groupby(
                ranked, lambda entry: (entry[1], entry[2].date)
            ):
                dates[place].append(tuple(scene for _, _, scene in day))
            return tuple(map(tuple, dates))  # `_stamps` looks them up.

        return dates_on

    def _window_shape(self, chunks: Chunks, dates: int, most_pixels: float) -> tuple[int, int]:
        """As many whole chunks as memory allows, so that few source blocks are decoded twice."""
        maps = dates + 2 * max(
            Counter(self.time.searchsorted(self.days, "right")).values(), default=1
        )
        pixels = min(most_pixels, _BLOCK_BYTES / (4 * maps * len(self.reader.decoder.bands)))
        if not all(shift_between(one, self.grid, Window.whole(self.grid)) for one in self._sources):
            pixels = min(pixels, _MOVED_PIXELS)
        # Edges on those of the sources' blocks keep a block from being decoded for two windows.
        unit = max((side for side in _BLOCK_SIDES if side**2 <= pixels), default=1)
        height, width = (chunks[axis] * -(-unit // chunks[axis]) for axis in "yx")
        count = max(1, int(pixels // (height * width)))
        rows, columns = -(-self.grid.height // height), -(-self.grid.width // width)
        across = min(columns, max(math.isqrt(count), count // rows))
        return height * min(rows, count // across), width * across


def _stamp(date: Sequence[Day]) -> str:
    scenes = [scene.fingerprint for day in date for scene in day]
    return scenes[0] if len(scenes) == 1 else fingerprint(scenes)
