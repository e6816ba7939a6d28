"""Which bands and scenes of a source a cube is made from."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from vegcube.catalog.decoding import WEIGHT, Decoder, Quality
from vegcube.catalog.formats import open_rasters
from vegcube.catalog.network import in_parallel, redact
from vegcube.catalog.products import Band, Product, words
from vegcube.catalog.providers import Provider
from vegcube.catalog.scenes import Layer, Scene
from vegcube.cube.errors import InputError, ReadError, suggest
from vegcube.cube.indices import INDICES

_FLAG_WORDS = {"qa", "qc", "quality", "reliability", "flag", "flags", "scl", "fmask"}
_CLASS_WORDS = re.compile(r"class|land ?(cover|use)|\b(lc|lulc|mask|zones?)\b|^(cover|use)$")
_SMALL_INDICES = [name for name, index in INDICES.items() if index.valid[1] <= 2]
_FRACTIONS = {*_SMALL_INDICES, "red", "green", "blue", "nir"}
_INDEX_LIMIT = 90  # Past any index or its standard score, and short of the fill 99.


def choose_bands(
    scenes: Sequence[Scene],
    product: Product,
    provider: Provider,
    bands: Sequence[str] | None,
    quality: Quality,
) -> Decoder:
    """The decoder for the bands asked for: by default, all that the source has but its QA."""
    held = {band for scene in scenes for band in scene.layers}
    offered = [name for name, band in product.bands.items() if (band.source or name) in held]
    if not offered:
        raise InputError(
            f"{scenes[0].id} has no raster that is a band of {product.name or 'the product'}. "
            "Name the right product, or declare its bands."
        )
    if bands is None:
        bands = [name for name in offered if not product.bands[name].flags] or offered
    rules = tuple(
        rule for rule in product.quality if rule.layer in held and rule.unless not in held
    )
    derived = frozenset(
        name for name in bands if name in INDICES and product.own_name(name) not in offered
    )
    for name in bands:
        _check_offered(name, product, offered)
    decoder = Decoder(product, provider, tuple(dict.fromkeys(bands)), rules, quality, derived)
    if not decoder.layers or (quality == "good" and product.quality and not rules):
        layers = " or ".join(dict.fromkeys(rule.layer for rule in product.quality))
        raise InputError(
            f"Pixels can't be ranked by quality, as the source lacks {layers or 'a QA layer'}; "
            "add it."
        )
    return decoder


def _check_offered(name: str, product: Product, offered: list[str]) -> None:
    indices = [name for name, index in INDICES.items() if set(index.bands) <= set(offered)]
    choices = [*offered, *indices, WEIGHT]
    if name in choices or product.own_name(name) in offered:
        return
    if name in INDICES:
        lacking = " and ".join(band for band in INDICES[name].bands if band not in offered)
        ready = [one for one in choices if one in INDICES]
        raise InputError(
            f"{name} needs {lacking}, but the source has only {', '.join(offered)}."
            + (f" Ask for another index, such as {ready[0]!r}." if ready else "")
        )
    raise InputError(f"The source has no band {name!r}. {suggest(name, choices)}")


def newest(scenes: Sequence[Scene]) -> tuple[list[Scene], list[str]]:
    """Each acquisition's highest version, and the ids of the versions that it replaces."""
    versions = defaultdict(list)
    for scene in sorted(scenes, key=lambda scene: (scene.version, scene.id), reverse=True):
        versions[scene.date, scene.acquisition or id(scene)].append(scene)
    replaced = [scene.id for group in versions.values() for scene in group[1:]]
    return [group[0] for group in versions.values()], sorted(replaced)


def with_layers(
    scenes: Sequence[Scene], decoder: Decoder, skip_errors: bool
) -> tuple[list[Scene], list[str]]:
    """The scenes with just the layers that are read, each with a grid; and why any are skipped."""

    def complete(scene: Scene) -> Scene | str:
        try:
            if lacking := [name for name in decoder.layers if name not in scene.layers]:
                raise InputError(
                    f"{scene.id} lacks {' and '.join(lacking)}, which other scenes have"
                )
            layers = {name: _with_grid(scene, name, decoder.provider) for name in decoder.layers}
        except (InputError, ReadError) as error:
            if skip_errors:
                return str(error)
            raise type(error)(
                f'{error}. Supply it, or go on without the scene with on_error="skip".'
            ) from None
        return dataclasses.replace(scene, layers=layers)

    unplaced = any(layer.grid is None for scene in scenes for layer in scene.layers.values())
    results = list((in_parallel if unplaced else map)(complete, scenes))
    reasons = [result for result in results if isinstance(result, str)]
    return [result for result in results if isinstance(result, Scene)], reasons


def as_described(scenes: Sequence[Scene], resampling: str | None = None) -> Product:
    """A product for data that only its own metadata describes."""
    layers = {name: layer for scene in scenes for name, layer in scene.layers.items()}
    measured = resampling in ("average", "bilinear", "cubic", "sum")
    return Product(bands={name: _band(name, layer, measured) for name, layer in layers.items()})


def without_index_fills(product: Product, scenes: Sequence[Scene]) -> Product:
    """Mask fills such as -9999 in files of a plain index, which often don't declare them."""
    packed = {
        name
        for scene in scenes
        for name, layer in scene.layers.items()
        if layer.packing.scale or not str(layer.dtype).startswith("float")
    }
    plain = {
        name: band.model_copy(update={"valid": (-_INDEX_LIMIT, _INDEX_LIMIT)})
        for name, band in product.bands.items()
        if name in _SMALL_INDICES and name not in packed
    }
    return product.model_copy(update={"bands": {**product.bands, **plain}})


def check_scaled(scenes: Sequence[Scene], decoder: Decoder) -> None:
    """Refuse an index or a reflectance that is plainly still in stored numbers."""
    bands = [one for one in decoder.bands if not (one in decoder.derived and INDICES[one].is_ratio)]
    names = sorted(_FRACTIONS & {name for band in bands for name in decoder.inputs(band)})
    # A series may change its form along the way, so each form is sampled, near the middle.
    middle = len(scenes) // 2
    forms = {
        (name, (layer := scene.layers[name]).dtype, layer.packing.scale): layer
        for scene in (*scenes[middle + 1 :], *scenes[: middle + 1])
        for name in names
    }
    for (name, *_), layer in forms.items():
        picture = layer.dtype == "uint8" and name not in INDICES
        if decoder.product.bands[name].scale or layer.packing.scale or picture:
            continue
        with open_rasters(layer.href, decoder.provider, layer.stamp) as rasters:
            samples = rasters[layer.variable or ""].samples([layer.index])
            usual = next((np.median(some[some > 0]) for some in samples if (some > 0).any()), 0)
        if usual > 2:
            raise InputError(
                f"{name} in {PurePath(redact(layer.href)).name} is around {usual:.0f}, and nothing "
                'gives its scale. Name the product, such as "MOD13Q1", or declare it: '
                f'product={{"bands": {{"{name}": {{"scale": 0.0001}}}}}}.'
            )


def _band(name: str, layer: Layer, measured: bool) -> Band:
    """Bytes are taken for classes, unless the user asked to treat them as `measured`."""
    dtype = layer.dtype if layer.dtype in np.sctypeDict else "float32"
    whole = np.dtype(dtype).kind in "iu" and not layer.packing.scale
    if whole and _FLAG_WORDS & set(words(name)) and dtype not in ("int64", "uint64"):
        return Band.model_validate({"flags": dtype})
    small = dtype in ("int8", "uint8") and name not in _FRACTIONS and not measured
    named = _CLASS_WORDS.search(" ".join(words(name)))
    if layer.packing.categorical or (whole and (small or named)):
        return Band(classes={})
    return Band(units=layer.packing.units)


def _with_grid(scene: Scene, name: str, provider: Provider) -> Layer:
    layer = scene.layers[name]
    if layer.grid:
        return layer
    try:
        with open_rasters(layer.href, provider, layer.stamp) as rasters:
            if not rasters:
                raise ReadError(f"{redact(layer.href)} holds no maps")
            return dataclasses.replace(layer, grid=next(iter(rasters.values())).grid)
    except ReadError as error:
        raise ReadError(f"Cannot read {name} of {scene.id}: {error}") from None
