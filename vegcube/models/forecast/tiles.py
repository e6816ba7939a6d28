"""A cube as lazy tiles that hold each pixel's whole history and a rim of neighbours."""

import functools
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError
from vegcube.cube.grid import Window
from vegcube.cube.layout import choose_chunks
from vegcube.cube.measurements import with_labels_of
from vegcube.cube.periods import Period
from vegcube.models.forecast.timeline import future, on_periods

RIM = 1  # How far, in pixels, a feature looks.
PATCH = 2 * RIM + 1

_PIECE_VALUES = 2**19  # Features are made on pieces of about this size, which stay in cache.


@dataclass(frozen=True)
class Tile:
    """Layers of shape (period or 1, y, x) that cover a window and its rim."""

    layers: dict[str, NDArray[np.float32]]
    numbers: NDArray[np.int64]  # Each period's place in the year.
    window: Window

    def pieces(self) -> Iterator["Tile"]:
        """The tile in small parts, each with a rim of its own."""
        pixels = max(256, _PIECE_VALUES // len(self.numbers))
        width = _even(self.window.width, int(pixels**0.5))
        for window in self.window.split(_even(self.window.height, pixels // width), width):
            top, left, height, width = window.within(self.window)
            rimmed = Window(top, left, height + 2 * RIM, width + 2 * RIM).slices
            layers = {name: layer[:, *rimmed].copy() for name, layer in self.layers.items()}
            yield Tile(layers, self.numbers, window)

    def patches(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> "Tile":
        """A tile one pixel high, made of these pixels with their own rims, side by side."""
        steps = np.arange(PATCH)
        down, across = steps[:, None] + rows.repeat(PATCH), np.add.outer(columns, steps).ravel()
        layers = {name: layer[:, down, across].copy() for name, layer in self.layers.items()}
        return Tile(layers, self.numbers, Window(0, 0, 1, len(across) - 2 * RIM))


def inside(layer: NDArray) -> NDArray:
    """A layer without its rim."""
    return layer[..., RIM:-RIM, RIM:-RIM]


def with_rim(layer: NDArray) -> NDArray:
    """A layer with a rim of zeros, which in a mask select nothing."""
    return np.pad(layer, [(0, 0), (RIM, RIM), (RIM, RIM)])


class Tiles:
    """A target and other variables, from the first period to `ahead` periods past the last.

    Any cube is seen as (time, y, x): sites are a column of pixels, and a lone series is one.
    """

    def __init__(self, cube: xr.Dataset, names: Sequence[str], period: Period, ahead: int) -> None:
        self.target = cube[names[0]]
        self.space = [dim for dim in self.target.dims if dim != "time"]
        if {"y", "x"} == set(self.space):
            self.space = ["y", "x"]
        if len(self.space) > 2:
            raise InputError(
                f"{names[0]} has dims {self.target.dims}; select or stack the extra ones."
            )
        self.shape = (*(cube.sizes[dim] for dim in self.space), 1, 1)[:2]
        own = cube.indexes["time"].sort_values()
        self.dates = xr.IndexVariable("time", np.append(own, future(own, period, ahead))).to_index()
        self.starts = period.between(self.dates[0], self.dates[-1])
        self._places = self.starts.get_indexer(period.start(self.dates))
        self._numbers = period.number(self.starts)
        self._chunks = self._choose_chunks()
        self.layers = {name: self._layer(cube[name], period) for name in names}

    def each(self) -> list[Any]:
        """The tiles, as delayed values."""
        # Optimised one by one, layers from the same read would each repeat it.
        blocks = [layer.to_delayed(optimize_graph=False).ravel() for layer in self._blocks]
        windows = Window(0, 0, *self.shape).split(*self._chunks)
        make = dask.delayed(functools.partial(_tile, list(self.layers), self._numbers))
        return [make(*parts) for parts in zip(map(tuple, windows), *blocks, strict=True)]

    def map(
        self,
        function: Callable[[Tile, NDArray[np.int64]], Iterable[NDArray]],
        outputs: dict[str, dict[str, Any]],
        time: Any = None,
    ) -> xr.Dataset:
        """Lazy variables with these names and attributes, on the dates within the span `time`.

        `function(tile, periods)` gives each output for those periods, without the rim.
        """
        if not (wanted := Span.parse(time).contains(self.dates)).any():
            raise InputError(
                f"The span {time!r} lies outside the dates that can be forecast, "
                f"{self.dates[0]!s:.10} to {self.dates[-1]!s:.10}; widen it."
            )
        work = functools.partial(
            _map, function, list(self.layers), self._numbers, self._places[wanted], len(outputs)
        )
        values = dask.array.map_blocks(
            work,
            *self._blocks,
            new_axis=0,
            chunks=(len(outputs), int(wanted.sum()), *next(iter(self.layers.values())).chunks[1:]),
            meta=np.empty((0, 0, 0, 0), np.float32),
            name=f"forecast-{uuid.uuid4().hex}",
        )
        values = values[..., *(0,) * (2 - len(self.space))]
        coords = {
            name: coord for name, coord in self.target.coords.items() if "time" not in coord.dims
        }
        coords["time"] = self.dates[wanted].rename("time")
        variables = {
            name: with_labels_of(
                self.target, xr.DataArray(layer, coords, ("time", *self.space), attrs=attrs)
            )
            for layer, (name, attrs) in zip(values, outputs.items(), strict=True)
        }
        return xr.Dataset(variables).transpose(*self.target.dims)

    @property
    def _blocks(self) -> list[dask.array.Array]:
        """The layers, of which only the target's neighbours matter and are fetched."""
        target, *others = self.layers.values()
        rimmed = dask.array.overlap.overlap(target, (0, RIM, RIM), ("none", np.nan, np.nan))
        return [rimmed, *others]

    def _choose_chunks(self) -> tuple[int, int]:
        """A store's tiles; but even a small cube gets a few, for threads and workers to share."""
        sizes: dict[Hashable, int] = {"time": len(self.starts), "y": 2**20, "x": 2**20}
        side = choose_chunks(sizes)["y"]
        given = [max(self.target.variable.chunksizes.get(dim, [side])) for dim in self.space]
        height, width = (
            min(size, side, max(16, chunk))
            for size, chunk in zip(self.shape, [*given, 1, 1], strict=False)
        )
        if (height, width) == self.shape:
            height, width = -(-height // 2), -(-width // 2)
        return height, width

    def _layer(self, series: xr.DataArray, period: Period) -> dask.array.Array:
        variable = on_periods(series, period, self.starts).variable
        if extra := set(variable.dims) - {"time", *self.space}:
            raise InputError(
                f"{series.name} has the dims {sorted(map(str, extra))}, "
                "which the target lacks; select or drop it."
            )
        variable = variable.set_dims(("time", *self.space))
        values = variable.data[..., *(None,) * (2 - len(self.space))]
        if variable.chunks is None:
            values = dask.array.from_array(values, (-1, *self._chunks), name=False)
        values = dask.array.broadcast_to(values, (len(values), *self.shape))
        return values.rechunk((-1, *self._chunks))


def _even(size: int, most: int) -> int:
    """The length of the fewest equal parts that are at most `most` long."""
    return -(-size // -(-size // most))


def _tile(names: list[str], numbers: NDArray, window: tuple, *blocks: NDArray) -> Tile:
    layers = blocks[0], *map(with_rim, blocks[1:])
    return Tile(dict(zip(names, layers, strict=True)), numbers, Window(*window))


def _map(
    function: Any,
    names: list[str],
    numbers: NDArray,
    periods: NDArray,
    outputs: int,
    *blocks: NDArray,
) -> NDArray[np.float32]:
    shape = inside(blocks[0]).shape[1:]
    out = np.empty((outputs, len(periods), *shape), np.float32)
    for piece in _tile(names, numbers, (0, 0, *shape), *blocks).pieces():
        for layer, values in zip(out, function(piece, periods), strict=True):
            layer[:, *piece.window.slices] = values
    return out
