import json

import numpy as np
import pandas as pd
import pytest

from tests.models.spatial.simulated import varying
from vegcube.models import Kriging, variogram


@pytest.fixture
def meuse(real_data):
    folder = real_data / "reference/meuse"
    return pd.read_csv(folder / "meuse.csv"), json.loads((folder / "published.json").read_text())


def test_the_variogram_equals_gstats(meuse):
    soil, published = meuse
    ours, expected = variogram(np.log(soil.zinc), soil[["x", "y"]]), published["variogram_log_zinc"]
    np.testing.assert_allclose(ours.T, [expected[key] for key in ("np", "dist", "gamma")], 1e-6)


@pytest.mark.parametrize(("name", "block"), [("", 40), ("_regular_4x4", [-15, -5, 5, 15])])
def test_block_kriging_equals_gstats(meuse, name, block):
    soil, published = meuse
    expected = published[f"ordinary_block_kriging_zinc{name}"]
    model = Kriging("spherical", 134000, 800, 24200, neighbours=40)
    model.fit(None, soil.zinc, soil[["x", "y"]])
    places = np.column_stack([expected["x"], expected["y"]])
    mean, std = model.predict(None, places, block=block, return_std=True)
    np.testing.assert_allclose(mean, expected["pred"], rtol=1e-6)
    np.testing.assert_allclose(std**2, expected["var"], rtol=1e-6)


def test_the_fitted_variogram_is_the_weighted_least_squares_one(meuse):
    from scipy.optimize import curve_fit

    soil, _ = meuse
    model = Kriging().fit(None, np.log(soil.zinc), soil[["x", "y"]])
    pairs, distance, semivariance = model.bands_.to_numpy().T

    def sphere(apart, sill, reach, nugget):
        share = np.minimum(apart / reach, 1)
        return nugget + sill * (1.5 * share - 0.5 * share**3)

    best = curve_fit(sphere, distance, semivariance, [1, 900, 0.1], distance / np.sqrt(pairs))[0]
    found = model.variogram_
    np.testing.assert_allclose([found.partial_sill, found.range, found.nugget], best, rtol=0.05)


@pytest.mark.parametrize("neighbours", [None, 12])
@pytest.mark.parametrize(
    ("shape", "stretch"), [("spherical", 1), ("exponential", 3), ("gaussian", 7 / 4)]
)
def test_point_kriging_equals_pykriges(shape, stretch, neighbours):
    peer = pytest.importorskip("pykrige")
    _, y, points, _ = varying(60)
    places = np.vstack([varying(600, seed=1)[2], points[:3]])
    parameters = {"psill": 4, "range": 2000 * stretch, "nugget": 1}
    expected, variance = peer.OrdinaryKriging(*points.T, y, shape, parameters).execute(
        "points", *places.T, backend="loop", n_closest_points=neighbours
    )
    model = Kriging(shape, 4, 2000, 1, neighbours).fit(None, y, points)
    mean, std = model.predict(None, places, return_std=True)
    np.testing.assert_allclose([mean, std**2], [expected, variance], atol=1e-8)
    np.testing.assert_allclose(model.predict(None, places), expected, atol=1e-8)


@pytest.mark.parametrize("block", [None, 600])
def test_a_map_equals_its_pieces_though_it_leaves_out_plots_beyond_the_range(block):
    (X, y, points, _), (new, _, places, _) = varying(40), varying(20_000, seed=1)
    places[:10], places[-1] = points[:10], places[-1] + 8000
    model = Kriging("spherical", 4, 1500, 1).fit(X, y, points)
    pieces = [
        model.predict(new[start:][:5000], places[start:][:5000], block=block, return_std=True)
        for start in range(0, len(new), 5000)
    ]
    whole = model.predict(new, places, block=block, return_std=True)
    np.testing.assert_allclose(np.square(whole), np.hstack(pieces) ** 2, rtol=1e-10, atol=1e-10)


def test_a_drift_equals_pykriges():
    peer = pytest.importorskip("pykrige")
    (X, y, points, _), (new, _, places, _) = varying(60), varying(50, seed=1)
    drift = {"drift_terms": ["specified"], "specified_drift": list(X.to_numpy().T)}
    expected = peer.UniversalKriging(*points.T, y, "spherical", [5, 2000, 1], **drift).execute(
        "points", *places.T, specified_drift_arrays=list(new.to_numpy().T)
    )
    mean, std = (
        Kriging("spherical", 4, 2000, 1).fit(X, y, points).predict(new, places, return_std=True)
    )
    np.testing.assert_allclose([mean, std**2], expected, atol=1e-8)


@pytest.mark.parametrize("neighbours", [None, 10])
@pytest.mark.parametrize("nugget", [0, 1])
def test_plots_at_one_place_give_their_mean(nugget, neighbours):
    _, y, points, _ = varying(40)
    points[1] = points[0]
    model = Kriging(nugget=nugget, partial_sill=3, neighbours=neighbours).fit(None, y, points)
    assert model.predict(None, points[1:3]) == pytest.approx([y[:2].mean(), y[2]], abs=1e-4)
