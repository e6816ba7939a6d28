"""Spectral indices, declared as formulas over bands' common names."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.measurements import without_fill


@dataclass(frozen=True)
class Index:
    """A formula whose parameters name the reflectances that it needs."""

    title: str
    formula: Callable[..., Any]
    valid: tuple[float, float] = (-1, 1)  # Readers take a value outside this as missing.
    units: str = "1"

    @cached_property
    def bands(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.formula).parameters)

    @cached_property
    def is_ratio(self) -> bool:
        """Whether the bands' scale makes no difference, so that a camera's numbers will do."""
        values = np.geomspace(0.4, 0.1, len(self.bands))
        return bool(np.isclose(self.formula(*values), self.formula(*1000 * values)))

    def __call__(self, bands: Mapping[str, NDArray]) -> NDArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.formula(*(bands[band] for band in self.bands)))


def _normalized(first: Any, second: Any) -> Any:
    return (first - second) / (first + second)


def _gemi(nir: Any, red: Any) -> Any:
    eta = (2 * (nir**2 - red**2) + 1.5 * nir + 0.5 * red) / (nir + red + 0.5)
    return eta * (1 - 0.25 * eta) - (red - 0.125) / (1 - red)


_PIECE = 2**16
_RATIO = (0, 1000)  # A ratio beyond this has only noise below the line.

# A standard name means the standard formula. The soil line's constants are those of ESA's SNAP.
INDICES = {
    "ndvi": Index("Normalized Difference Vegetation Index", lambda nir, red: _normalized(nir, red)),
    "evi": Index(
        "Enhanced Vegetation Index",
        lambda nir, red, blue: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
    ),
    # Red and near infrared.
    "evi2": Index(
        "Two-band Enhanced Vegetation Index",
        lambda nir, red: 2.5 * (nir - red) / (nir + 2.4 * red + 1),
        (-1, 1.25),
    ),
    "savi": Index(
        "Soil Adjusted Vegetation Index", lambda nir, red: 1.5 * (nir - red) / (nir + red + 0.5)
    ),
    "tsavi": Index(
        "Transformed Soil Adjusted Vegetation Index",
        lambda nir, red: 0.5 * (nir - 0.5 * red - 0.5) / (0.5 * nir + red - 0.25 + 0.08 * 1.25),
        (-100, 100),  # The divisor is zero on a line that dark forest lies close to.
    ),
    "wdvi": Index(
        "Weighted Difference Vegetation Index", lambda nir, red: nir - 1.5 * red, (-1.5, 1)
    ),
    "pvi": Index("Perpendicular Vegetation Index", lambda nir, red: (nir - red) * 0.5**0.5),
    "gemi": Index("Global Environment Monitoring Index", _gemi, (-10, 1.5)),
    "dvi": Index("Difference Vegetation Index", lambda nir, red: nir - red),
    "rvi": Index("Ratio Vegetation Index", lambda nir, red: nir / red, _RATIO),
    "ipvi": Index(
        "Infrared Percentage Vegetation Index", lambda nir, red: nir / (nir + red), (0, 1)
    ),
    "tndvi": Index(
        "Transformed NDVI", lambda nir, red: np.sqrt(_normalized(nir, red) + 0.5), (0, 1.225)
    ),
    "arvi": Index(
        "Atmospherically Resistant Vegetation Index",
        lambda nir, red, blue: _normalized(nir, 2 * red - blue),
        (-2, 2),  # Haze over dark leaves makes blue more than twice red.
    ),
    "gndvi": Index("Green NDVI", lambda nir, green: _normalized(nir, green)),
    # Water.
    "ndmi": Index(
        "Normalized Difference Moisture Index", lambda nir, swir16: _normalized(nir, swir16)
    ),
    "ndwi": Index(
        "Normalized Difference Water Index (McFeeters)", lambda green, nir: _normalized(green, nir)
    ),
    # The red edge: Sentinel-2's bands 5, 6 and 7.
    "ndi45": Index(
        "Normalized Difference Index of bands 4 and 5",
        lambda rededge1, red: _normalized(rededge1, red),
    ),
    "ndre": Index(
        "Normalized Difference Red Edge Index", lambda nir, rededge1: _normalized(nir, rededge1)
    ),
    "ndre_b6": Index("NDRE from band 6", lambda nir, rededge2: _normalized(nir, rededge2)),
    "gndvi_b7": Index(
        "Green NDVI from band 7", lambda rededge3, green: _normalized(rededge3, green)
    ),
    "ireci": Index(
        "Inverted Red Edge Chlorophyll Index",
        lambda rededge3, red, rededge1, rededge2: (rededge3 - red) * rededge2 / rededge1,
        (-10, 20),
    ),
    "mtci": Index(
        "MERIS Terrestrial Chlorophyll Index",
        lambda rededge2, rededge1, red: (rededge2 - rededge1) / (rededge1 - red),
        (-100, 100),
    ),
    "mcari": Index(
        "Modified Chlorophyll Absorption in Reflectance Index",
        lambda rededge1, red, green: (rededge1 - red - 0.2 * (rededge1 - green)) * rededge1 / red,
        (-10, 10),
    ),
    "mcari_divided": Index(
        "MCARI divided by its band ratio",
        lambda rededge1, red, green: (rededge1 - red - 0.2 * (rededge1 - green)) * red / rededge1,
        (-10, 10),
    ),
    "s2rep": Index(
        "Sentinel-2 Red Edge Position",
        lambda red, rededge1, rededge2, rededge3: (
            705 + 35 * ((red + rededge3) / 2 - rededge1) / (rededge2 - rededge1)
        ),
        (600, 850),
        "nm",
    ),
    "pssra": Index("Pigment Specific Simple Ratio", lambda rededge3, red: rededge3 / red, _RATIO),
    # Visible bands alone. All are ratios, so a camera's numbers serve as well as reflectances.
    "vdvi": Index(
        "Visible-band Difference Vegetation Index",
        lambda red, green, blue: _normalized(2 * green, red + blue),
    ),
    "exg": Index(
        "Excess Green",
        lambda red, green, blue: (2 * green - red - blue) / (red + green + blue),
        (-1, 2),
    ),
    "exgr": Index(
        "Excess Green minus Excess Red",
        lambda red, green, blue: (3 * green - 2.4 * red - blue) / (red + green + blue),
        (-2.41, 3.01),
    ),
    "rgri": Index("Red Green Ratio Index", lambda red, green: red / green, _RATIO),
    "veg": Index(
        "Vegetative Index", lambda red, green, blue: green / (red**0.667 * blue**0.333), _RATIO
    ),
    "cive": Index(
        "Colour Index of Vegetation Extraction",
        lambda red, green, blue: (
            (0.441 * red - 0.811 * green + 0.385 * blue) / (red + green + blue) + 18.78745
        ),
        (17.97, 19.23),
    ),
    "ngrdi": Index(
        "Normalized Green Red Difference Index", lambda green, red: _normalized(green, red)
    ),
}


def spectral_index(cube: xr.Dataset, name: str) -> xr.DataArray:
    """Compute an index from a cube of reflectances (0 to 1). Division by zero gives NaN.

    >>> float(spectral_index(xr.Dataset({"red": 0.25, "nir": 0.75}), "ndvi"))
    0.5
    """
    name = str(name).lower()
    check_choice("index", name, INDICES)
    needed = INDICES[name].bands
    if missing := [band for band in needed if band not in cube]:
        raise InputError(
            f"{name} needs {', '.join(missing)}, which the cube lacks; "
            f"open it with bands={list(needed)}."
        )
    if not INDICES[name].is_ratio and any(cube[band].dtype.kind in "iu" for band in needed):
        raise InputError(
            f"{name} needs reflectances from 0 to 1, and these bands hold whole numbers; "
            "scale them first, or open them with their product."
        )
    bands = (without_fill(cube[band]) for band in needed)
    index = xr.apply_ufunc(
        _compute, *bands, kwargs={"name": name}, dask="parallelized", output_dtypes=[np.float32]
    )
    index.attrs = {"long_name": INDICES[name].title, "units": INDICES[name].units}
    return index.rename(name)


def _compute(*bands: NDArray, name: str) -> NDArray:
    """In pieces, so that the formula's intermediate arrays stay in cache."""
    with np.nditer(
        [*bands, None],
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[np.float32] * (len(bands) + 1),
        casting="same_kind",
        buffersize=_PIECE,
    ) as pieces:
        for *parts, out in pieces:
            out[:] = INDICES[name](dict(zip(INDICES[name].bands, parts, strict=True)))
            out[np.isinf(out)] = np.nan
        return pieces.operands[-1]
