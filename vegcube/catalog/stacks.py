"""stackstac's stacks through our decoder."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from vegcube.catalog import sentinel2
from vegcube.catalog.decoding import Decoder, Stored
from vegcube.catalog.fetching import Fetcher, placed
from vegcube.catalog.items import belongs, date_of, identify
from vegcube.catalog.lazy import lazy_cube
from vegcube.catalog.plan import Plan
from vegcube.catalog.planning import ProductLike, Request, plan_scenes
from vegcube.catalog.products import Product
from vegcube.catalog.providers import Provider
from vegcube.catalog.reader import Block
from vegcube.catalog.scenes import Layer, Packing, Scene
from vegcube.catalog.selection import as_described
from vegcube.cube.errors import InputError
from vegcube.cube.grid import Window
from vegcube.cube.regridding import Regridder

# Of a stack: a window, and its numbers by item and asset.
Part = tuple[Window, list[int], list[str], NDArray]


def from_stackstac(
    stack: xr.DataArray, product: ProductLike, *, rescaled: bool, **options: Any
) -> xr.Dataset:
    """Turn a `stackstac.stack` into a lazy, decoded, masked cube.

    `rescaled` is the `rescale` that the stack was made with, which it doesn't record. The options
    are those of `open_stac`, from `bands` to `composite`.
    """
    if stack.dims != ("time", "band", "y", "x") or "transform" not in stack.attrs:
        raise InputError(
            "Expected a stack as stackstac made it, with time, band, y, x and its attrs."
        )
    request = Request.of(options)
    declared = None if product is None else Product.of(product)
    layers = _layers(stack, declared, rescaled)
    scenes = []
    for index, properties in enumerate(_properties(stack)):
        name = properties["id"]
        if declared is None or belongs(name, declared):
            own = {band: dataclasses.replace(layer, index=index) for band, layer in layers.items()}
            scene = identify(Scene(name, date_of(properties, name), own), properties, declared)
            # stackstac applies the offset of the item's baseline even where it is long gone.
            applied = sentinel2.offset_of(properties.get("s2:processing_baseline"))
            applied = applied if rescaled else None
            scenes.append(dataclasses.replace(scene, witness=None, applied_offset=applied))
    if not scenes:
        raise InputError("The stack holds no item of that product; check the product.")
    plan = plan_scenes(scenes, declared or as_described(scenes), Provider(), request)
    return request.finish(decode_stacks({"": stack}, plan))


def decode_stacks(stacks: Mapping[str, xr.DataArray], plan: Plan) -> xr.Dataset:
    """The cube of a plan whose layers name a stack by `href`, an asset and an item's index."""

    def fetcher(block: Block) -> Any:
        layers = defaultdict(list)
        for scene in block.scenes:
            for layer in scene.layers.values():
                layers[layer.href].append(layer)
        parts = {name: _part(stacks[name], some, plan, block) for name, some in layers.items()}
        return dask.delayed(functools.partial, pure=True)(_StackFetcher, parts)

    return lazy_cube(plan, together=True, fetchers=fetcher)


def _part(stack: xr.DataArray, layers: list[Layer], plan: Plan, block: Block) -> Part:
    assert layers[0].grid
    window = Regridder(layers[0].grid, plan.grid, block.window).source_window or Window(0, 0, 1, 1)
    indices = sorted({layer.index for layer in layers})
    keys = sorted({layer.variable or "" for layer in layers})
    # The run of dates is cut out first, as anything else takes a step for every item of the stack.
    run = stack.variable.isel({"time": slice(indices[0], indices[-1] + 1), **window.indexers})
    values = run[np.subtract(indices, indices[0])][:, stack.indexes["band"].get_indexer(keys)]
    return window, indices, keys, values.data


class _StackFetcher(Fetcher):
    """Fetches from computed parts of stacks instead of from files."""

    def __init__(self, parts: dict[str, Part], decoder: Decoder, scenes: Sequence[Scene]) -> None:
        super().__init__(decoder, scenes)
        self._parts = parts

    def __call__(self, scene: Scene, name: str, *, grid: GeoBox, window: Window) -> Stored:
        layer = scene.layers[name]
        held, indices, keys, values = self._parts[layer.href]
        numbers = values[indices.index(layer.index), keys.index(layer.variable or "")]
        numbers = numbers[window.within(Window(*held)).slices]
        band, regrid = self._decoder.product.bands[name], self.regridder(grid, grid, window)
        return placed(band, numbers, layer.packing, regrid), layer.packing


def _layers(stack: xr.DataArray, product: Product | None, rescaled: bool) -> dict[str, Layer]:
    """The stack's assets under the names of their bands."""
    grid, layers = _grid(stack), {}
    keys = [str(key) for key in stack.band.values]
    found = {key: product.band_in(key) if product else (key, 0) for key in keys}
    # The plainest key comes last, and so wins: "red" over "red-jp2".
    for (name, _), key in sorted(
        ((band, key) for key, band in found.items() if band), reverse=True
    ):
        scale = product.bands[name].scale if product else None
        # stackstac scales only what an item gives a scale for, so the numbers have the last word
        # wherever they can tell.
        scaled = rescaled and (True if scale and scale >= 0.01 else None)
        layers[name] = Layer("", grid, key, packing=Packing(scaled=scaled))
    return layers


def _grid(stack: xr.DataArray) -> GeoBox:
    """stackstac labels pixels by their corners unless told otherwise, and may have been sliced."""
    transform = stack.attrs["transform"]
    if {"x", "y"} <= set(stack.coords):
        columns = (stack.x.values - transform.c) / transform.a
        rows = (stack.y.values - transform.f) / transform.e
        if not all(np.allclose(np.diff(axis), 1, atol=1e-3) for axis in (columns, rows)):
            raise InputError("The stack's pixels are no longer adjacent; slice it without a step.")
        transform @= Affine.translation(np.floor(columns[0] + 0.25), np.floor(rows[0] + 0.25))
    return GeoBox((stack.sizes["y"], stack.sizes["x"]), transform, stack.attrs["crs"])


def _properties(stack: xr.DataArray) -> list[dict[str, Any]]:
    """Each item's properties, which stackstac spreads over coordinates."""
    dates = [None if pd.isna(date) else str(date) for date in stack.time.values]
    columns = {
        str(name): np.broadcast_to(coord.values, len(dates)).tolist()
        for name, coord in stack.coords.items()
        if coord.dims in ((), ("time",))
    }
    columns["datetime"] = dates
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
