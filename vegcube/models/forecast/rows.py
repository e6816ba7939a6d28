"""Which of a cube's values become training rows: blocks in space, and an even sample."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import dask
import numpy as np
from numpy.typing import NDArray

from vegcube.cube.errors import InputError
from vegcube.cube.grid import Window
from vegcube.models.boosting.training import Rows
from vegcube.models.forecast.features import WEIGHT, Design
from vegcube.models.forecast.tiles import PATCH, Tile, Tiles, inside, with_rim
from vegcube.models.splits import autocorrelation_range, nested_split

TRAINING, TESTING, TUNING = range(3)  # The parts that `nested_split` makes.

_TUNING_SHARE = 0.2
_LEAST_BLOCKS_ACROSS = 6
_PATCHES_AT_ONCE = 128
_RANGE_DATES, _RANGE_SIDE = 12, 1024
# Multiples of these, modulo 1, spread evenly along each axis and all together (Roberts' sequence).
_STRIDES = 1.2207440846057595 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Blocks:
    """Squares of pixels, each of which serves wholly to train, to tune or to test."""

    autocorrelation_range: int
    size: int
    parts: NDArray[np.int8]

    def of(self, window: Window) -> NDArray[np.int8]:
        """The part that each pixel of a window belongs to."""
        rows, columns = np.ogrid[window.slices]
        return self.parts[rows // self.size, columns // self.size]


def survey(
    tiles: Tiles, design: Design, size: int | None, test_share: float, seed: int
) -> tuple[Blocks, int]:
    """Split the land into blocks, and count the rows outside the testing ones."""
    series = tiles.layers[design.target]
    dates = np.unique(np.linspace(0, len(series) - design.horizon - 1, _RANGE_DATES).astype(int))
    middle = [
        slice(max(0, (side - _RANGE_SIDE) // 2), (side + _RANGE_SIDE) // 2) for side in tiles.shape
    ]
    counts = series.map_blocks(_count_rows, design, drop_axis=0, meta=np.empty((0, 0), np.int32))
    counts, maps = dask.compute(counts, series[:, *middle][dates])
    if not counts.any():
        raise InputError(
            f"{design.target} has no pixel with two values to learn from; check its mask and area."
        )
    reach = autocorrelation_range(maps) if design.gridded else 1
    size = size or min(reach, max(1, max(tiles.shape) // _LEAST_BLOCKS_ACROSS))
    for axis, side in enumerate(tiles.shape):
        counts = np.add.reduceat(counts, np.arange(0, side, size), axis, np.int64)
    parts = np.full(counts.shape, TRAINING, np.int8)
    land = np.flatnonzero(counts)
    parts.flat[land] = nested_split(land, (test_share, _TUNING_SHARE), seed=seed)
    return Blocks(reach, size, parts), int(counts[parts != TESTING].sum())


def can_forecast(series: NDArray, design: Design) -> NDArray[np.bool_]:
    """Where a pixel had been seen by the time that the forecast is made."""
    # Counted from the end, the first date is a maximum, which NumPy finds much faster than argmax.
    remaining = np.arange(len(series), 0, -1, dtype=np.int32)[:, None, None]
    return remaining <= (remaining * np.isfinite(series)).max(0) - design.horizon


def _count_rows(series: NDArray, design: Design) -> NDArray[np.int32]:
    return (can_forecast(series, design) & np.isfinite(series)).sum(0, np.int32)


class Sample(NamedTuple):
    """Rows, with the period and the part that each comes from."""

    rows: Rows
    periods: NDArray[np.int64]
    parts: NDArray[np.int8]

    @classmethod
    def joined(cls, samples: Iterable["Sample"]) -> "Sample":
        rows, periods, parts = zip(*samples, strict=True)
        return cls(Rows.joined(rows), np.concatenate(periods), np.concatenate(parts))


@dataclass(frozen=True)
class Sampler:
    """Takes a share of the rows outside the testing blocks, the same ones whatever the tiles."""

    design: Design
    blocks: Blocks
    share: float

    def pieces(self, tile: Tile) -> Iterator[Sample]:
        sparse = self.share * len(tile.numbers) * PATCH**2 < 0.5  # Of the pixels are in a patch.
        for piece, parts, drawn in (self._patches if sparse else self._squares)(tile):
            series = piece.layers[self.design.target]
            usable = inside(can_forecast(series, self.design) & np.isfinite(series))
            chosen = usable & drawn & (parts != TESTING)
            rows = np.flatnonzero(with_rim(chosen))
            weights = None
            if WEIGHT in piece.layers:
                weights = np.broadcast_to(piece.layers[WEIGHT], series.shape).take(rows)
                weights = np.where(weights > 0, weights, np.float32(0.5))  # Unrated is marginal.
            yield Sample(
                Rows(self.design.table(piece, rows), series.take(rows), weights),
                rows // series[0].size,
                np.broadcast_to(parts, chosen.shape)[chosen],
            )

    def gather(self, tiles: Tiles) -> Sample:
        """All the sampled rows in one place."""
        # As a value of its own, it goes to a worker once: its blocks grow with the area.
        whole, sampler = dask.delayed(Sampler._whole), dask.delayed(self, traverse=False)
        return Sample.joined(dask.compute(*(whole(sampler, tile) for tile in tiles.each())))

    def _squares(self, tile: Tile) -> Iterator[tuple[Tile, NDArray, NDArray]]:
        """Pieces of a tile, the part that each pixel belongs to, and which values are drawn."""
        for piece in tile.pieces():
            yield piece, self.blocks.of(piece.window), self._drawn(piece)

    def _patches(self, tile: Tile) -> Iterator[tuple[Tile, NDArray, NDArray]]:
        """The same, with only the neighbourhoods of the values that are drawn, side by side."""
        drawn = self._drawn(tile)
        places = np.flatnonzero(drawn) if drawn.any() else np.zeros(1, np.int64)
        for some in np.array_split(places, -(-len(places) // _PATCHES_AT_ONCE)):
            dates, rows, columns = np.unravel_index(some, drawn.shape)
            piece = tile.patches(rows, columns)
            chosen = np.zeros((len(drawn), *piece.window.shape), bool)
            chosen[dates, 0, PATCH * np.arange(len(some))] = drawn.flat[some]
            parts = self.blocks.of(tile.window)[rows, columns].repeat(PATCH)
            yield piece, parts[: piece.window.width], chosen

    def _drawn(self, tile: Tile) -> NDArray[np.bool_]:
        if self.share >= 1:
            return np.ones((), bool)
        return _draws(len(tile.numbers), tile.window) < math.ceil(self.share * (2**32 - 1))

    def _whole(self, tile: Tile) -> Sample:
        return Sample.joined(self.pieces(tile))


def _draws(periods: int, window: Window) -> NDArray[np.uint32]:
    places = np.ogrid[:periods, window.slices[0], window.slices[1]]
    date, row, column = (
        (place * stride % 1 * 2**32).astype(np.uint32)
        for place, stride in zip(places, _STRIDES, strict=True)
    )
    return date + (row + column)
