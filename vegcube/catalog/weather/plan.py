"""Weather as planned from headers alone: its dates, its variables, its gaps and its cost."""

import functools
import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import dask.base
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.catalog.area import Outline
from vegcube.catalog.weather.blocks import Block
from vegcube.catalog.weather.clock import HOUR
from vegcube.catalog.weather.fields import Field
from vegcube.catalog.weather.folding import HIGHEST, LOWEST, SUM, Reading
from vegcube.catalog.weather.options import DAY_LENGTH, Options
from vegcube.catalog.weather.painting import Canvas, Recipe
from vegcube.catalog.weather.places import positions_of
from vegcube.catalog.weather.reading import decoded_bytes
from vegcube.catalog.weather.schedule import Schedule
from vegcube.catalog.weather.series import Series, gather
from vegcube.catalog.weather.sources import find_fields
from vegcube.catalog.weather.target import Target
from vegcube.catalog.weather.variables import VARIABLES
from vegcube.cube import daylight
from vegcube.cube.dates import Dates
from vegcube.cube.draft import Task, fingerprint
from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.grid import Window, coordinates
from vegcube.cube.layout import Chunks, choose_chunks, placeholder
from vegcube.cube.periods import Period

_BLOCK_BYTES = 2**29  # What a block's dates may take on the source's cells.
_WHOLE_MAP_BYTES = 2**31  # The same, where each window would decode all of every map again.
_WORTHWHILE_BYTES = 2**26  # A block reads this much if it can, or opening files takes longer.
_MOST_CHUNKS = 12  # Chunks of dates in a block, so that an update redoes about a year at most.


def plan_weather(source: Any, **options: Any) -> "WeatherPlan":
    """Plan what `open_weather` gives for the same arguments."""
    for name in options:
        check_choice("option", name, Options.__dataclass_fields__)
    return WeatherPlan(source, Options(**options))


class WeatherPlan:
    """Everything about a cube of weather but its values."""

    description = ""
    scenes = superseded = skipped = ()

    def __init__(self, source: Any, options: Options) -> None:
        self.notes: list[str] = []
        self._options = options
        found = gather(find_fields(source, options), options, self.notes)
        self._target = Target.of(found, options)
        sites = self._target.sites
        self._latitudes = None if sites is None else positions_of(sites)[1]
        self._recipes = self._choose_recipes(found)
        used = {name for recipe in self._recipes.values() for name, _ in recipe.parts}
        self._series = {name: series for name, series in found.items() if name in used}
        self._schedule = Schedule(self._series or found, options)
        self.notes += self._schedule.notes()

    @property
    def grid(self) -> GeoBox | None:
        """None for weather at sites."""
        return self._target.grid

    @property
    def outline(self) -> Outline | None:
        return self._target.outline

    @property
    def last_day(self) -> pd.Timestamp:
        return self._schedule.last_day

    @property
    def time(self) -> Dates:
        return self._schedule.time

    @property
    def period(self) -> Period:
        return self._schedule.period

    @functools.cached_property
    def template(self) -> xr.Dataset:
        """The cube, without values."""
        like, sites = self._options.like, self._target.sites
        coords: dict[Hashable, Any] = {"time": self.time}
        if self.grid:
            coords |= coordinates(self.grid)
            sizes: Mapping[Hashable, int] = {"y": self.grid.height, "x": self.grid.width}
            if {"y", "x"} <= set(getattr(like, "indexes", ())):
                # Computed anew, the coordinates would differ in the last bit.
                coords |= {"y": like.y.variable, "x": like.x.variable}
        else:
            assert sites is not None
            coords, sizes = coords | dict(sites.variables), sites.sizes
        values = placeholder((len(self.time), *sizes.values()), np.float32)
        variables = {
            name: (("time", *sizes), values, _attributes(name, recipe))
            for name, recipe in self._recipes.items()
        }
        gaps = {"gaps": " ".join(self.gaps())} if self.gaps() else {}
        return xr.Dataset(variables, coords, {"Conventions": "CF-1.10", **gaps})

    def gaps(self) -> list[str]:
        """Sentences on the dates that the source doesn't fill."""
        return self._schedule.gaps()

    @functools.cached_property
    def bytes_to_read(self) -> int:
        """The uncompressed bytes that will be decoded, counting whole chunks of the source."""
        return sum(
            decoded_bytes(piece.field, reading.cells)
            for block in self.blocks(choose_chunks(self.template.sizes))
            for reading in block.readings.values()
            for piece in reading.pieces
        )

    def tasks(self, chunks: Chunks) -> list[Task]:
        """The tasks that write the cube to a store."""
        return [
            Task(self._fingerprint(block, chunks), block.canvas.window, block.dates, block)
            for block in self.blocks(chunks)
        ]

    def blocks(self, chunks: Chunks) -> Iterator[Block]:
        """The blocks that fill the cube, earliest dates first. Each is made of whole chunks."""
        target, solar_days = self._target, self._schedule.solar_days
        length, windows = self._block_shape(chunks)
        outlines = [target.outline and target.outline.near(window) for window in windows]
        cells = [{name: target.cells(name, window) for name in self._series} for window in windows]
        for start in range(0, len(self.time), length):
            dates = slice(start, min(start + length, len(self.time)))
            shares = {name: self._schedule.share(name, dates) for name in self._series}
            for window, outline, reaches in zip(windows, outlines, cells, strict=True):
                is_masked = outline and outline.geometry.is_empty
                readings = {}
                for name, series in self._series.items():
                    (pieces, days), (_, lattice, reach) = shares[name], reaches[name]
                    if is_masked or (lattice and not reach):
                        pieces, days = [], 0 * days
                    presumed = series.accumulation if series.inferred else None
                    readings[name] = Reading(
                        name, pieces, *reaches[name], days, self._has_extremes(name), presumed
                    )
                resampling = self._options.resampling
                canvas = Canvas(
                    self.grid, window, solar_days[dates], outline, resampling, self._latitudes
                )
                yield Block(dates, canvas, readings, self._recipes, len(self.template.sizes))

    def _choose_recipes(self, found: Mapping[str, Series]) -> dict[str, Recipe]:
        recipes = {name: Recipe(((name, SUM),)) for name in found}
        for name, statistic in ("tmin", LOWEST), ("tmax", HIGHEST):
            is_coarse = name in found and found[name].per_day == 1
            # Steps more than three hours apart miss the extremes.
            is_derived = "tmean" in found and found["tmean"].step <= 3 * HOUR
            if is_derived and not is_coarse and name not in self._options.names:
                recipes[name] = Recipe((("tmean", statistic),))
            elif name in found and not is_coarse:
                recipes[name] = Recipe(((name, statistic),))
        if "tmin" in recipes and "tmax" in recipes:
            recipes.setdefault("tmean", Recipe(recipes["tmin"].parts + recipes["tmax"].parts))
        if self.grid or self._latitudes is not None:
            recipes[DAY_LENGTH] = Recipe()
            if "shortwave" in found and "daylight average" in found["shortwave"].first.remarks:
                recipes["shortwave"] = replace(recipes["shortwave"], by_daylight=True)
        asked = {*(self._options.variables or ()), *self._options.names} & {*self._options.wanted}
        if lacking := sorted(asked - set(recipes)):
            raise InputError(
                f"The source doesn't allow {' or '.join(lacking)}. {' '.join(self.notes)} Leave it "
                f"out, or check its name in names={{{lacking[0]!r}: ...}}.".replace("  ", " ")
            )
        return {name: recipes[name] for name in self._options.wanted if name in recipes}

    def _has_extremes(self, name: str) -> bool:
        parts = {part for recipe in self._recipes.values() for part in recipe.parts}
        return bool(parts & {(name, LOWEST), (name, HIGHEST)})

    def _block_shape(self, chunks: Chunks) -> tuple[int, list[Window]]:
        """How many dates a block has, and the windows: as few as memory allows."""
        whole, dates = self._target.whole, chunks["time"]
        held = read = chunk_dates = 0.0
        limit = _BLOCK_BYTES
        for name, series in self._series.items():
            height, width = self._target.cells(name, whole)[0].shape
            steps, rows, columns = series.first.chunks
            held += 4 * dates * height * width * (3 if self._has_extremes(name) else 1)
            read += 4 * dates * max(height, rows) * max(width, columns) * series.per_day
            chunk_dates = max(chunk_dates, steps / series.steps_per_day)
            limit = _WHOLE_MAP_BYTES if rows >= height and columns >= width else limit
        # A chunk that two blocks share is decoded twice, so blocks are longer than chunks.
        wanted = max(2 * chunk_dates / dates, min(_WORTHWHILE_BYTES // max(read, 1), _MOST_CHUNKS))
        length = dates * max(1, math.ceil(min(wanted, _BLOCK_BYTES // max(held, 1))))
        if held <= limit or not self.grid:
            return length, [whole]
        parts = math.ceil(math.sqrt(held / limit))
        height, width = (
            math.ceil(size / parts / chunks[axis]) * chunks[axis]
            for axis, size in zip("yx", whole.shape, strict=True)
        )
        return length, list(whole.split(height, width))

    def _fingerprint(self, block: Block, chunks: Chunks) -> str:
        canvas, grid = block.canvas, self.grid
        readings = {
            name: [
                _digest(reading.days, reading.cells.columns),
                reading.cells.rows,
                [(_identity(one.field), _digest(one.slots, one.weights)) for one in reading.pieces],
            ]
            for name, reading in block.readings.items()
        }
        return fingerprint(
            grid and (grid.shape.yx, grid.affine[:6], grid.crs),
            canvas.outline and (canvas.outline.geometry.wkb_hex, canvas.outline.touching),
            [canvas.window, canvas.resampling, chunks, block.dates, self.time[block.dates][0]],
            [block.recipes, readings, _digest(canvas.solar_days, canvas.site_latitudes)],
        )


def _attributes(name: str, recipe: Recipe) -> dict[str, str]:
    if name == DAY_LENGTH:
        return dict(daylight.ATTRIBUTES)
    comment = {"comment": "the mean of tmin and tmax"} if len(recipe.parts) > 1 else {}
    return VARIABLES[name].attributes() | comment


def _identity(field: Field) -> list[Any]:
    """All that a field's values depend on. A Dataset's own values stand in for its file."""
    in_hand = field.held is not None and not field.file.is_store
    content = dask.base.tokenize(field.held) if in_hand else ""
    described = [field.name, field.units, field.packing, list(field.picks.items())]
    return [
        str(field.file),
        field.file.stamp,
        content,
        described,
        _digest(field.indices, field.stamps),
    ]


def _digest(*arrays: NDArray | None) -> str:
    return "/".join("" if array is None else array.tobytes().hex() for array in arrays)
