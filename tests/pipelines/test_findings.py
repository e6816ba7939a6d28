import pandas as pd
import pytest

from vegcube.cube.periods import Period
from vegcube.pipelines.monitor.findings import on_condition
from vegcube.pipelines.plots.recipe import Plots


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ([1, 1, 0.2, 1, 1], "usual for this time of year, as it was in 4 of 5 years"),
        ([0, 0, 0, 0, 0], "usual for this time of year, as it was in 5 of 5 years"),
        ([0.1, 0.9, 0.2, 0.3, 0.9], "the joint largest stressed share"),
        ([0.1, 0.9, 0.5, 0.3, 0.2], "the second smallest stressed share"),
    ],
)
def test_a_stressed_share_is_ranked_only_if_it_stands_out(shares, expected):
    time, share = pd.date_range("2001", periods=5, freq="YS"), pd.Series(shares)
    areas = {"stressed_km2": share, "normal_km2": 1 - share, "favourable_km2": 0, "unknown_km2": 0}
    rest = {"stressed_share": share, "mean_vci": 50, "provisional": False}
    condition = pd.DataFrame({"time": time, "last_day": time, **areas, **rest})
    assert expected in on_condition(condition, Period("month"))[1]


@pytest.mark.parametrize(
    ("keys", "hectares", "units"),
    [
        ({"units": "m³/ha"}, 1, "m³"),
        ({"units": "Mg ha-1"}, 1, "Mg"),
        ({"units": "stems per hectare"}, 1, "stems"),
        ({"units": "m"}, None, "m"),
        ({"units": "kg/m²"}, None, "kg/m²"),
        ({}, None, ""),
        ({"per": "hectare"}, 1, ""),
        ({"units": "m³/ha", "per": "none"}, None, "m³"),
        ({"units": "kg", "per": "plot", "plot_radius": 12.616}, pytest.approx(0.05, 1e-3), "kg"),
    ],
)
def test_only_an_amount_for_an_area_gets_totals(keys, hectares, units):
    plots = Plots(files="plots.csv", target="value", **keys)
    assert (plots.hectares, plots.total_units) == (hectares, units)
