"""What a product's numbers mean: its bands, scales, valid ranges and quality rules."""

import functools
import re
from collections.abc import Iterable, Set
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import StringConstraints, model_validator

from vegcube.catalog.declarations import Declaration, Table
from vegcube.cube.periods import Period

UNUSABLE, MARGINAL, GOOD = range(3)  # Ranks of quality; a pixel's weight is half its rank.

BitField = Annotated[str, StringConstraints(pattern=r"^(value|\d+(-\d+)?)$")]
_Keys = tuple[tuple[str, tuple[str, ...]], ...]  # Bands' names, with the words that stand for them.


class Band(Table):
    """One layer of a product. What it leaves unsaid comes from the item or the file."""

    keys: tuple[str, ...] = ()
    alias: str | None = None
    source: str | None = None  # Another band, whose files this one reads.
    scale: float | None = None
    offset: float | None = None
    valid: tuple[float, float] = (-np.inf, np.inf)
    fill: float | None = None
    units: str | None = None
    period_sum: bool = False  # The files hold a sum over the period; a cube holds it per day.
    flags: Literal["int8", "uint8", "int16", "uint16", "int32", "uint32"] | None = None
    classes: dict[str, tuple[int, ...]] | None = None  # Empty where the legend is not known.

    @property
    def is_measurement(self) -> bool:
        """Whether values may be averaged and interpolated."""
        return self.flags is None and self.classes is None

    @property
    def dtype(self) -> np.dtype:
        """Flags stay integers, as float32 would lose their low bits."""
        return np.dtype(self.flags or "float32")

    @property
    def missing(self) -> float:
        """The value of a missing pixel in a cube."""
        if self.flags is None:
            return np.nan
        return int(np.iinfo(self.flags).max if self.fill is None else self.fill)

    def attributes(self) -> dict[str, Any]:
        """The CF attributes of the band's variable."""
        if self.flags:
            return {"standard_name": "quality_flag", "nodata": self.missing}
        if self.classes is not None:
            codes = [codes[0] for codes in self.classes.values()]
            return {"flag_values": codes, "flag_meanings": " ".join(self.classes)}
        return {"units": self.units or "1"}


class Rule(Table):
    """The values that a QA layer's bit fields take in good pixels, and in marginal ones."""

    layer: str
    good: dict[BitField, tuple[int, ...]]
    marginal: dict[BitField, tuple[int, ...]] | None = None
    bands: tuple[str, ...] | None = None  # The bands that it judges, if not all.
    unless: str | None = None  # A better layer, which replaces this one where the source has it.

    def judges(self, bands: Set[str]) -> bool:
        """Whether the rule bears on any of these bands; with none given, on the whole scene."""
        return not (self.bands and bands) or not bands.isdisjoint(self.bands)

    def rank(self, flags: NDArray, missing: float) -> NDArray[np.uint8]:
        """UNUSABLE, MARGINAL or GOOD for each pixel."""
        ranks = _matches(flags, self.good).view(np.uint8)
        ranks *= GOOD
        if self.marginal:
            np.maximum(ranks, _matches(flags, self.marginal), out=ranks)
        ranks *= (flags != missing).view(np.uint8)
        return ranks


class Product(Declaration):
    """A product's declaration; see products.toml for the built-in ones."""

    kind: ClassVar[str] = "product"

    bands: dict[str, Band]
    quality: tuple[Rule, ...] = ()
    period: str | None = None  # The calendar of its composites.
    period_offset: int = 0
    overlapping: bool = False  # It also has composites that start between those of `period`.
    aggregate: str | None = None  # The period that a job composites single scenes to by default.
    tile_pixels: int = 0  # The side of a tile, for products on MODIS's sinusoidal grid.
    baseline_offset: bool = False  # Sentinel-2's offset, which depends on a scene's processing.
    ignore: tuple[str, ...] = ()  # Words in the names of those of its files that hold no band.

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for rule in self.quality:
            if rule.layer not in self.bands or not self.bands[rule.layer].flags:
                raise ValueError(f"declare the quality layer {rule.layer!r} as a band with flags.")
        for band in self.bands.values():
            if band.source and band.source not in self.bands:
                raise ValueError(f"declare the source {band.source!r} as a band.")
        if blank := [key for _, key in self._keys if not key]:
            raise ValueError(f"{len(blank)} band names or keys hold no letter or digit.")
        _ = self.calendar
        return self

    @property
    def calendar(self) -> Period | None:
        return Period(self.period, self.period_offset) if self.period else None

    def own_name(self, name: str) -> str:
        """The name under which a band is declared, given that, its alias or one of its keys."""
        if name in self.bands:
            return name
        return next((own for own, key in self._keys if key == words(name)), name)

    def band_in(self, text: str) -> tuple[str, int] | None:
        """The band that a key, layer or file name speaks of, and how many other words follow it.

        >>> Product.of("MOD13Q1").band_in("_250m_16_days_pixel_reliability")
        ('reliability', 0)
        """
        return _band_in(text, self._keys)

    @functools.cached_property
    def _keys(self) -> _Keys:
        return tuple(
            (name, words(key))
            for name, band in self.bands.items()
            if band.source is None
            for key in (name, *band.keys, *filter(None, [band.alias]))
        )


def product_named_in(texts: Iterable[str]) -> set[str]:
    """The built-in products that these ids or file names mention."""
    known = _product_words()
    return {known[word] for text in texts for word in words(text) if word in known}


@functools.cache
def _product_words() -> dict[str, str]:
    names = {name.lower(): name for name in Product.built_in()}
    return names | {"msil2a": "sentinel-2-l2a", "l2a": "sentinel-2-l2a"}


def words(text: str) -> tuple[str, ...]:
    """A name's words, however they are joined or capitalised."""
    return tuple(re.findall(r"[^\W_]+", text.lower()))


@functools.lru_cache(maxsize=256)  # Every item of a collection has the same keys.
def _band_in(text: str, keys: _Keys) -> tuple[str, int] | None:
    said = words(text)
    found = [
        (len(key), start + len(key), name)
        for name, key in keys
        if key[0] in said
        for start in range(len(said))
        if said[start : start + len(key)] == key
    ]
    if not found:
        return None
    _, end, name = max(found)
    return name, len(said) - end


def _matches(flags: NDArray, fields: dict[str, tuple[int, ...]]) -> NDArray[np.bool_]:
    matches = np.ones(flags.shape, bool)
    for bits, allowed in fields.items():
        field = flags
        if bits != "value":
            first, last = int(bits.partition("-")[0]), int(bits.rpartition("-")[2])
            field = (flags.view(f"u{flags.itemsize}") >> first) & (2 ** (last - first + 1) - 1)
        found = np.zeros_like(matches)
        for value in allowed:  # For a few values, this is far quicker than np.isin.
            found |= field == value
        matches &= found
    return matches
