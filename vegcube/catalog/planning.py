"""From a source and the user's options to a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from vegcube.catalog.area import Area, Outline
from vegcube.catalog.decoding import Quality
from vegcube.catalog.files import find_files, maps_in, product_of_files
from vegcube.catalog.gathering import scenes_of_maps
from vegcube.catalog.items import scenes_of_items
from vegcube.catalog.links import Item
from vegcube.catalog.plan import Plan
from vegcube.catalog.products import Product, product_named_in
from vegcube.catalog.providers import Provider
from vegcube.catalog.reader import Reader, finest_grid
from vegcube.catalog.scenes import Scene
from vegcube.catalog.selection import (
    as_described,
    check_scaled,
    choose_bands,
    newest,
    with_layers,
    without_index_fills,
)
from vegcube.catalog.stac import find_items
from vegcube.catalog.target import check_size, choose_grid, misses
from vegcube.cube.compositing import METHODS, Method
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.grid import Window, grid_of
from vegcube.cube.indices import INDICES
from vegcube.cube.periods import Period
from vegcube.cube.regridding import Atlas, Resampling

ProductLike = str | Mapping[str, Any] | Product | None
OnError = Literal["raise", "skip"]

MOST_VALUES = 25 * 10**12  # 100 TB of float32.


@dataclass
class Request:
    """The options that all sources share, checked. `open_stac` describes them."""

    bands: Sequence[str] | None = None
    aoi: Any = None
    time: Any = None
    crs: Any = None
    resolution: float | None = None
    like: Any = None
    period: str | Period | None = None
    quality: Quality = "usable"
    resampling: Resampling | None = None
    composite: Method = "mean"
    on_error: OnError = "raise"

    def __post_init__(self) -> None:
        if self.bands is not None:
            names = [self.bands] if isinstance(self.bands, str) else self.bands
            self.bands = [
                name.lower() if name.lower() in INDICES else name for name in map(str, names)
            ] or None
        self.span = Span.parse(self.time)
        self.area = None if self.aoi is None else Area.of(self.aoi)
        self.grid: GeoBox | None = None if self.like is None else check_size(grid_of(self.like))
        self.calendar = None if self.period is None else Period.of(self.period)
        if self.grid and (self.crs or self.resolution):
            raise InputError(
                "like already sets the CRS and resolution; leave out one or the other."
            )
        if self.quality is not None:
            check_choice("quality", self.quality, ("usable", "good"))
        if self.resampling is not None:
            check_choice("resampling", self.resampling, get_args(Resampling))
        check_choice("composite method", self.composite, METHODS)
        check_choice("on_error", self.on_error, get_args(OnError))

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Request":
        for name in options:
            check_choice("option", name, cls.__dataclass_fields__)
        return cls(**options)

    def finish(self, cube: xr.Dataset) -> xr.Dataset:
        """Reuse the coordinates of `like`; computed anew, they could differ in the last bit."""
        if isinstance(self.like, xr.Dataset | xr.DataArray) and {"y", "x"} <= set(self.like.coords):
            return cube.assign_coords(y=self.like.y.variable, x=self.like.x.variable)
        return cube


def plan_stac(
    source: Any, product: ProductLike, request: Request, *, collection: str | None = None
) -> Plan:
    """Plan a cube from a STAC source."""
    declared = None if product is None else Product.of(product)
    area = request.area or (Area.of(request.grid.extent) if request.grid else None)
    items, provider = find_items(source, declared, collection, area, request.span)
    scenes = scenes_of_items(items, declared, provider, request.bands, area)
    if not scenes:
        raise _nothing_found(items, declared, provider, area, request)
    described = declared or as_described(scenes, request.resampling)
    plan = plan_scenes(scenes, described, provider, request)
    if not declared and (named := product_named_in([scenes[0].id])):
        plan.notes.append(
            f"These items are {named.pop()}; name the product to have them scaled and masked."
        )
    return plan


def _nothing_found(
    items: list[Item],
    product: Product | None,
    provider: Provider,
    area: Area | None,
    request: Request,
) -> InputError:
    for scene in scenes_of_items(items, product, provider, request.bands, None)[:1]:
        if grids := [layer.grid for layer in scene.layers.values() if layer.grid]:
            return misses(area, grids)
    what = f" of {product.name}" if product and product.name else ""
    where = f" in {area}" if area else ""
    when = f" during {request.span}" if request.time else ""
    others = f" There are {len(items)} others, such as {items[0]['id']}." if items else ""
    return InputError(
        f"No items{what} found{where}{when}.{others} "
        "Check the product, the time and the aoi (longitude before latitude)."
    )


def plan_files(
    paths: Any,
    product: ProductLike,
    request: Request,
    *,
    dates: Any = None,
    layers: Sequence[str] | None = None,
    baseline: str | None = None,
) -> Plan:
    """Plan a cube from files' headers, and from a sample of any that declare no scale."""
    files = find_files(paths)
    declared = product_of_files(files.values()) if product is None else Product.of(product)
    maps, unread = maps_in(files, declared, request.on_error == "skip")
    declared = declared or product_of_files({map.label for map in maps})
    scenes = scenes_of_maps(
        maps, declared, bands=request.bands, layers=layers, dates=dates, baseline=baseline
    )
    declared = declared or without_index_fills(as_described(scenes, request.resampling), scenes)
    plan = plan_scenes(scenes, declared, Provider(), request)
    plan.skipped += unread
    check_scaled(plan.scenes, plan.reader.decoder)
    return plan


def plan_scenes(
    scenes: Sequence[Scene], product: Product, provider: Provider, request: Request
) -> Plan:
    """Plan a cube from scenes."""
    scenes, superseded = newest(_in_time(scenes, request))
    decoder = choose_bands(scenes, product, provider, request.bands, request.quality)
    scenes, skipped = with_layers(scenes, decoder, request.on_error == "skip")
    if not scenes:
        raise InputError(f"No scene can be read. The first: {skipped[0]}.")
    grids = {scene: finest_grid(scene, decoder) for scene in scenes}
    sources = sorted(
        set(grids.values()), key=lambda grid: (str(grid.crs), grid.affine[:6], grid.shape.yx)
    )
    grid = request.grid or choose_grid(sources, request.area, request.crs, request.resolution)
    reaching = set(Atlas(sources).touching(grid, Window.whole(grid)))
    outline = Outline.of(request.area, grid) if request.area and request.area.masks else None
    if not reaching or (outline and outline.near(Window.whole(grid)).geometry.is_empty):
        raise misses(request.area, sources)
    period = request.calendar
    if period and period.name == product.period and isinstance(request.period, str):
        period = product.calendar  # Aqua's 16-day periods start eight days after Terra's.
    reader = Reader(
        decoder, grid, request.resampling, request.composite, request.on_error == "skip"
    )
    scenes = [scene for scene in scenes if grids[scene] in reaching]
    plan = Plan(reader, scenes, request.span, None, outline, superseded, skipped)
    plan = plan.by_period(period) if period and not plan.is_static else plan
    if request.quality and product.quality and not decoder.rules:
        plan.notes.append(
            f"The source has no {product.quality[0].layer} layer, so clouds are not masked. "
            'Add that layer, or say quality=None (in a recipe, quality = "none").'
        )
    if (values := len(plan.time) * grid.height * grid.width) > MOST_VALUES:
        raise InputError(
            f"{len(plan.time):,} dates of {grid.height:,} × {grid.width:,} pixels are "
            f"{4e-12 * values:,.0f} TB a band, past the limit of {4e-12 * MOST_VALUES:.0f} TB. "
            "Give a smaller aoi or time, or a coarser resolution."
        )
    return plan


def _in_time(scenes: Sequence[Scene], request: Request) -> Sequence[Scene]:
    if scenes[0].date is None:
        return scenes
    dates = pd.DatetimeIndex([scene.date for scene in scenes])
    keep = request.span.contains(dates)
    if not keep.any():
        raise InputError(
            f"No items found during {request.span}: the source runs from {dates.min():%Y-%m-%d} "
            f"to {dates.max():%Y-%m-%d}. Change the time."
        )
    return [scene for scene, kept in zip(scenes, keep, strict=True) if kept]
