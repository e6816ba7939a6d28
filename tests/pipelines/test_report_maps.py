import numpy as np
import pytest
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import to_rgba
from odc.geo.geobox import GeoBox

from tests.helpers import random_cube
from vegcube.cube.grid import coordinates
from vegcube.pipelines.report.figures import NO_DATA
from vegcube.pipelines.report.maps import Mapper


@pytest.mark.parametrize(
    ("value", "limits", "colour"),
    [
        (25, (0, 100), colormaps["viridis"](0.25)),
        (7, (), colormaps["viridis"](0.5)),  # One value lies in the middle of its bar.
        (np.nan, (), to_rgba(NO_DATA)),
    ],
)
def test_a_map_has_the_colour_that_its_bar_gives(value, limits, colour):
    data = random_cube(1, 8, 8).ndvi[0].fillna(0) * 0 + value
    mapper = Mapper(data.fillna(0).notnull(), 8)
    _, (axes,) = mapper.figure("A map", 1)
    mapper.values(axes, data, "", "viridis", *limits)
    np.testing.assert_allclose(axes.images[0].get_array()[4, 4] / 255, colour, atol=0.02)


@pytest.mark.parametrize("shape", [(2, 3000), (3000, 2)])
def test_a_thin_area_is_drawn_wide_enough_to_see(shape):
    grid = GeoBox.from_bbox((0, 0, shape[1] / 500, shape[0] / 500), 4326, shape=shape, tight=True)
    data = xr.DataArray(np.ones(shape, "float32"), coordinates(grid), ("y", "x"))
    mapper = Mapper(data > 0)
    figure, (axes, _) = mapper.figure("A strip")
    mapper.values(axes, data, "VCI", "BrBG", 0, 100)
    figure.draw_without_rendering()
    assert min(axes.bbox.size) / figure.dpi > 0.2  # Inches.
