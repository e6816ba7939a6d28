"""How one map's stored numbers become physical values. The product's word comes first."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.catalog import sentinel2
from vegcube.catalog.products import Band, Product
from vegcube.catalog.providers import Provider
from vegcube.catalog.scenes import Packing, Scene
from vegcube.cube.kernels import decoding

_LARGEST = float(np.finfo(np.float32).max)


class Scaling(NamedTuple):
    """A value is number × scale + offset, for numbers from `low` to `high` that are not nodata."""

    scale: float
    offset: float
    low: float
    high: float
    nodata: tuple[float, ...]

    def apply(self, numbers: NDArray, ranks: NDArray, least: int, out: NDArray) -> None:
        """Write the values of flat `numbers`, with NaN where their rank is under `least`."""
        # The kernel takes one nodata value that float32 holds exactly; any others are masked here.
        exact = np.can_cast(numbers.dtype, np.float32)
        with np.errstate(over="ignore"):
            if len(set(self.nodata)) > (1 if exact else 0):
                fills = np.array(self.nodata, numbers.dtype if numbers.dtype.kind == "f" else float)
                numbers = np.where(np.isin(numbers, fills), np.nan, numbers)
            numbers = numbers.astype(np.float32, copy=False)
        limits = max(self.low, -_LARGEST), min(self.high, _LARGEST)
        terms = np.array([self.scale, self.offset, *limits, (*self.nodata, np.nan)[0]], float)
        decoding.unpack(numbers, ranks, least, terms, out)


def scaling_of(
    band: Band,
    product: Product,
    provider: Provider,
    scene: Scene,
    numbers: NDArray,
    packing: Packing,
) -> Scaling:
    """The scaling of some of a scene's numbers, whose item and file describe them by `packing`."""
    scaling = _declared(band, packing)
    scaled = looks_scaled(numbers, band) if packing.scaled is None else packing.scaled
    if band.scale and scaled:
        scaling = _already_applied(scaling, product, provider, scene)
    elif product.baseline_offset and (scene.offset is not None or _any_valid(numbers, scaling)):
        scaling = scaling._replace(offset=sentinel2.settle_offset(scene, provider))
    if band.period_sum and scene.date and product.calendar and packing.units != band.units:
        days = (product.calendar.end(pd.DatetimeIndex([scene.date]))[0] - scene.date).days
        scaling = scaling._replace(scale=scaling.scale / days, offset=scaling.offset / days)
    return scaling


def may_be_scaled(dtype: np.dtype, band: Band) -> bool:
    """Without a valid range to compare the numbers with, a declared scale is simply obeyed."""
    return dtype.kind == "f" and band.scale not in (None, 1) and bool(np.isfinite(band.valid[1]))


def looks_scaled(numbers: NDArray, band: Band) -> bool | None:
    """Whether the band's scale has been applied already, as many exports do; None if unclear."""
    if not may_be_scaled(numbers.dtype, band):
        return False
    assert band.scale
    highest = abs(band.offset or 0) + band.scale * band.valid[1]
    sizes = np.abs(numbers[np.isfinite(numbers)])
    fractions = sizes[sizes != np.round(sizes)]
    if fractions.size:  # Resampling also leaves fractions, but of numbers far too large.
        return bool(np.median(fractions) <= highest)
    return False if ((sizes > highest) & (sizes <= band.valid[1])).any() else None


def as_flags(numbers: NDArray, packing: Packing, band: Band) -> NDArray:
    """A QA layer in its own type. Its valid range says what is missing: files call 0 nodata too."""
    limits = np.iinfo(band.dtype)
    low, high = max(band.valid[0], limits.min), min(band.valid[1], limits.max)
    nodata = () if np.isfinite(band.valid[1]) else packing.nodata
    if numbers.dtype.kind != "f":  # A fill next to the range needs no replacing.
        low, high = low - (band.missing == low - 1), high + (band.missing == high + 1)
    if not nodata and low <= numbers.min() and numbers.max() <= high:
        return numbers.astype(band.dtype, copy=False)
    flags = np.full(numbers.shape, band.missing, band.dtype)
    valid = (numbers >= low) & (numbers <= high) & ~np.isin(numbers, nodata)
    np.copyto(flags, numbers, casting="unsafe", where=valid)
    return flags


def _declared(band: Band, packing: Packing) -> Scaling:
    if band.scale is not None:  # A file's scale, offset and range may be in other terms.
        packing = Packing(nodata=packing.nodata)
    fill = () if band.fill is None else (band.fill,)
    packing = Packing(band.scale, band.offset, fill, band.valid).over(packing)
    return Scaling(packing.scale or 1, packing.offset or 0, *packing.valid, packing.nodata)


def _already_applied(
    scaling: Scaling, product: Product, provider: Provider, scene: Scene
) -> Scaling:
    """Keep values that someone has scaled, but for an offset that they are known to have wrong."""
    lowest = used = right = scaling.offset
    if product.baseline_offset and scene.applied_offset is None:
        lowest = sentinel2.OFFSET  # Whoever took it off may have left values below zero.
    elif product.baseline_offset and scene.applied_offset is not None:
        lowest = used = scene.applied_offset
        right = sentinel2.settle_offset(scene, provider)
    low = (scaling.low - 0.5) * scaling.scale + lowest
    high = (scaling.high + 0.5) * scaling.scale + used
    return Scaling(1, right - used, low, high, scaling.nodata)


def _any_valid(numbers: NDArray, scaling: Scaling) -> bool:
    return bool(((numbers >= scaling.low) & (numbers <= scaling.high)).any())
