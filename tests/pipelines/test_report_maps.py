import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgba

from tests.helpers import random_cube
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
