import numpy as np
import pytest
import rioxarray
import xarray as xr

import vegcube as vc
from tests.helpers import no_computing
from vegcube.cube.indices import INDICES

CUBE = xr.Dataset({"red": ("x", [0.1, -0.2]), "nir": ("x", [0.5, 0.2]), "blue": ("x", [0.04, 0.1])})


def test_values_computed_by_hand():
    with no_computing():
        ndvi, evi = (vc.spectral_index(CUBE.chunk(), name) for name in ("NDVI", "evi"))
    np.testing.assert_allclose(ndvi, [2 / 3, np.nan], 1e-6)
    assert float(evi[0]) == pytest.approx(1 / 1.8)
    assert (ndvi.name, ndvi.dtype) == ("ndvi", "float32")


def test_packed_bands_are_refused_where_their_scale_matters():
    cube = xr.Dataset({"red": ("x", [1000]), "nir": ("x", [3000])})
    assert vc.spectral_index(cube, "ndvi").item() == 0.5
    with pytest.raises(vc.InputError, match="scale them first"):
        vc.spectral_index(cube, "savi")


def test_a_missing_band_is_named():
    with pytest.raises(vc.InputError, match="evi needs blue"):
        vc.spectral_index(CUBE.drop_vars("blue"), "evi")


PIXEL = {
    "blue": 0.04, "green": 0.08, "red": 0.05, "rededge1": 0.1, "rededge2": 0.3, "rededge3": 0.35,
    "nir": 0.45, "swir16": 0.15,
}  # fmt: skip
BY_HAND = {
    "ndvi": 0.8, "evi": 1 / 1.45, "evi2": 1 / 1.57, "savi": 0.6, "tsavi": -0.3, "wdvi": 0.375,
    "pvi": 0.282843, "gemi": 0.876447, "dvi": 0.4, "rvi": 9, "ipvi": 0.9, "tndvi": 1.140175,
    "arvi": 39 / 51, "gndvi": 37 / 53, "ndmi": 0.5, "ndwi": -37 / 53, "ndi45": 1 / 3,
    "ndre": 7 / 11, "ndre_b6": 0.2, "gndvi_b7": 27 / 43, "ireci": 0.9, "mtci": 4, "mcari": 0.092,
    "mcari_divided": 0.023, "s2rep": 722.5, "pssra": 7, "vdvi": 0.28, "exg": 7 / 17,
    "exgr": 8 / 17, "rgri": 0.625, "veg": 1.723419, "cive": 18.626097, "ngrdi": 3 / 13,
}  # fmt: skip


@pytest.mark.parametrize("name", INDICES)
def test_every_index_equals_its_value_by_hand_and_is_in_its_range(name):
    assert float(vc.spectral_index(xr.Dataset(PIXEL), name)) == pytest.approx(BY_HAND[name], 1e-5)
    assert INDICES[name].valid[0] < BY_HAND[name] < INDICES[name].valid[1]


def test_ndvi_equals_the_publisher_s(real_data):
    scenes = sorted((real_data / "sentinel2" / "barbellino").rglob("*BOA*.tif"))
    assert len(scenes) == 2
    for scene in scenes:
        bands = rioxarray.open_rasterio(scene, masked=True) / 10_000
        (published,) = scene.parents[1].rglob(scene.name.replace("BOA", "NDVI"))
        cube = xr.Dataset(
            {"red": bands.sel(band=4, drop=True), "nir": bands.sel(band=8, drop=True)}
        )
        expected = rioxarray.open_rasterio(published, masked=True)[0] / 10_000
        np.testing.assert_allclose(vc.spectral_index(cube, "ndvi"), expected, atol=1.01e-4)
