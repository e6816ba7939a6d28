"""STAC items as scenes."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from odc.geo.geobox import GeoBox

from vegcube.catalog import sentinel2
from vegcube.catalog.area import Area
from vegcube.catalog.formats import SUFFIXES, eos, is_container, suffix_of
from vegcube.catalog.links import Item, resolve
from vegcube.catalog.names import granule_in
from vegcube.catalog.network import is_remote, redact, unsigned
from vegcube.catalog.products import Product, product_named_in, words
from vegcube.catalog.providers import Provider
from vegcube.catalog.scenes import Layer, Packing, Scene
from vegcube.cube.errors import InputError
from vegcube.cube.grid import make_grid

_PICTURES = {"thumbnail", "overview", "visual", "metadata", "browse"}


def scenes_of_items(
    items: Sequence[Item],
    product: Product | None,
    provider: Provider,
    bands: Sequence[str] | None,
    area: Area | None,
) -> list[Scene]:
    """The scenes of those items that belong to the product and may touch the area."""
    found = [
        (item, _layers(item, _rasters(item, provider), product, bands or ()))
        for item in items
        if (product is None or belongs(item["id"], product)) and _may_touch(item, area)
    ]
    # An item without any band is broken if its collection has them, and else another product.
    fitting = {item.get("collection") for item, layers in found if layers}
    scenes = []
    for item, layers in found:
        if not fitting or item.get("collection") in fitting:
            scene = Scene(item["id"], date_of(item["properties"], item["id"]), layers)
            scenes.append(identify(scene, item["properties"], product))
    return scenes


def belongs(name: str, product: Product) -> bool:
    """Whether an id or file name may be the product's. Only the id tells Terra from Aqua."""
    named = product_named_in([name])
    if product.name not in Product.built_in():
        return True
    return product.name in named or not (named or {"l1c", "msil1c"} & set(words(name)))


def date_of(properties: Mapping[str, Any], name: str) -> pd.Timestamp:
    """The day on which an item starts, in UTC. Composites have no `datetime`."""
    text = properties.get("start_datetime") or properties.get("datetime")
    date = pd.NaT
    with suppress(ValueError):
        date = pd.Timestamp(text)
    if pd.isna(date):
        raise InputError(f"The item {name} has no valid datetime or start_datetime; give it one.")
    return (date.tz_convert(None) if date.tz else date).normalize()


def identify(scene: Scene, properties: Mapping[str, Any], product: Product | None) -> Scene:
    """Add which acquisition a scene shows, and which version of it."""
    if product and product.baseline_offset:
        return sentinel2.describe(scene, properties)
    if granule := granule_in(scene.id):
        version = (*granule.version, str(properties.get("created", "")))
        return dataclasses.replace(scene, acquisition=granule.acquisition, version=version)
    return scene


def stamp_of(path: str) -> str:
    """What changes when a local file, or anything in a local store, is written again."""
    # A catalogue may name a million files, and making a Path takes longer than asking the disk.
    paths = map(str, Path(path).rglob("*")) if os.path.isdir(path) else [path]  # noqa: PTH112
    files = list(map(os.stat, filter(os.path.isfile, paths)))
    latest = max((file.st_mtime_ns for file in files), default=0)
    return f"{sum(file.st_size for file in files)} {latest}"


def _may_touch(item: Item, area: Area | None) -> bool:
    if not (area and (box := item.get("bbox"))):
        return True
    (west, south), (east, north) = box[:2], box[len(box) // 2 :][:2]
    east += 360 * (west > east)
    left, bottom, right, top = area.geometry.bounds
    across = any(west + turn <= right and left <= east + turn for turn in (-360, 0, 360))
    return across and south <= top and bottom <= north


def _rasters(item: Item, provider: Provider) -> dict[str, dict]:
    """The assets that hold data, at their full addresses, without any token that we can renew."""
    return {
        key: {**asset, "href": unsigned(resolve(asset["href"], item["home"]), provider)}
        for key, asset in item["assets"].items()
        if _is_raster(asset)
    }


def _layers(
    item: Item, assets: dict[str, dict], product: Product | None, bands: Sequence[str]
) -> dict[str, Layer]:
    if product is None:
        return dict(_as_described(item, assets, bands))
    # An image of its own wins over a band of a picture; then the plainest key ("red" over
    # "red-jp2"), and then the finest pixels.
    candidates = sorted(
        (label != key, found[1], abs((asset.get("proj:transform") or [0])[0]), key, index, found[0])
        for key, asset in assets.items()
        for index, label in enumerate(_labels(key, asset))
        if (found := product.band_in(label))
    )
    chosen = {band: (key, index) for *_, key, index, band in reversed(candidates)}
    layers = {name: _layer(item, assets[key], product, at) for name, (key, at) in chosen.items()}
    # NASA's key for a granule differs from item to item, and its S3 twin works in one region only.
    granules = sorted(
        (asset for asset in assets.values() if is_container(asset["href"])),
        key=lambda asset: not asset["href"].startswith("http"),
    )
    if granules and not layers:
        whole = dataclasses.replace(
            _layer(item, granules[0], product), variable=None, packing=Packing()
        )
        return {name: whole for name, band in product.bands.items() if band.source is None}
    return layers


def _labels(key: str, asset: Mapping[str, Any]) -> list[str]:
    """What an image calls its bands: the asset's key, unless it has several."""
    if is_container(asset["href"]):
        return []
    bands = _described(asset)
    if len(bands) == 1:
        return [key]
    return [band.get("name", f"{key}_{number}") for number, band in enumerate(bands, 1)]


def _described(asset: Mapping[str, Any]) -> list[dict]:
    return asset.get("eo:bands") or asset.get("bands") or [{}]


def _as_described(
    item: Item, assets: dict[str, dict], wanted: Sequence[str]
) -> Iterator[tuple[str, Layer]]:
    """Each band of each image, under its common name unless its key was asked for."""
    taken: set[str] = set()
    for key in sorted(assets, key=lambda key: (assets[key].get("gsd") or 0, len(key))):
        asset = assets[key]
        for index, name in enumerate(_labels(key, asset)):
            band = _described(asset)[index]
            common = band.get("common_name") or band.get("eo:common_name")
            if wanted and common and name not in wanted and common not in {*taken, *assets}:
                name = common
            taken.add(name)
            yield name, _layer(item, asset, None, index)


def _is_raster(asset: Mapping[str, Any]) -> bool:
    roles = set(asset.get("roles") or ())
    if "href" not in asset or (_PICTURES & roles and "data" not in roles):
        return False
    return suffix_of(asset["href"]) in SUFFIXES or "image/tiff" in (asset.get("type") or "")


def _layer(item: Item, asset: Mapping[str, Any], product: Product | None, index: int = 0) -> Layer:
    href = asset["href"]
    # STAC 1.0 describes numbers in "raster:bands"; 1.1 on the asset or in "bands".
    listed = asset.get("raster:bands") or asset.get("bands") or []
    said = {
        key.removeprefix("raster:"): value
        for key, value in {**asset, **(listed[index:] or [{}])[0]}.items()
    }
    packing = Packing(
        said.get("scale"),
        said.get("offset"),
        () if said.get("nodata") is None else (float(said["nodata"]),),
        units=said.get("unit"),
        categorical=any(key.startswith("classification:") or key == "file:values" for key in said),
    )
    changed = asset.get("file:checksum") or item["properties"].get("updated", "")
    stamp = str(changed) if is_remote(href) else stamp_of(href)
    return Layer(
        href, _grid(item, asset, product), "", index, stamp, packing, said.get("data_type")
    )


def _grid(item: Item, asset: Mapping[str, Any], product: Product | None) -> GeoBox | None:
    """The asset's grid, from any version of the projection extension, or its tile's name."""
    crs = _crs(asset) or _crs(item["properties"])
    shape, transform = (
        asset.get(key) or item["properties"].get(key) for key in ("proj:shape", "proj:transform")
    )
    if crs and shape and transform:
        return make_grid(shape, transform, crs)
    granule = granule_in(f"{item['id']} {redact(asset['href'])}")
    if product and product.tile_pixels and granule and granule.tile and is_container(asset["href"]):
        return eos.tile_grid(*granule.tile, product.tile_pixels)
    return None


def _crs(holder: Mapping[str, Any]) -> str | None:
    epsg, document = holder.get("proj:epsg"), holder.get("proj:projjson")
    code = holder.get("proj:code") or (epsg and f"EPSG:{epsg}")
    return code or holder.get("proj:wkt2") or (document and json.dumps(document))
