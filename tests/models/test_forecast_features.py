import cloudpickle
import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import vegcube as vc
from vegcube import models
from vegcube.models.boosting.training import MISSING
from vegcube.models.forecast.features import Design
from vegcube.models.forecast.rows import TESTING, Blocks, Sampler, survey
from vegcube.models.forecast.timeline import on_periods

SIXTEEN_DAYS = vc.Period("16-day")


def sample(cube, features="history", share=1, test_share=0):
    design = Design.of(cube, "evi", features, 1)
    tiles = design.tiles(cube)
    blocks, available = survey(tiles, design, 2, test_share, 0)
    return design, Sampler(design, blocks, share).gather(tiles), available


@pytest.mark.parametrize("horizon", [1, 3])
def test_baselines_equal_xarrays_own_arithmetic(simulate, horizon):
    evi = simulate(years=4).evi
    evi[30:40] = np.nan
    found = models.forecast_baselines(evi.to_dataset(), horizon=horizon).isel(time=slice(-horizon))
    known = evi.shift(time=horizon)
    persistence = (
        known.to_series()
        .unstack(["y", "x"])
        .ffill()
        .stack(["y", "x"], future_stack=True)
        .to_xarray()
    )
    near = known.rolling(
        time=2, y=3, x=3, center={"time": False, "y": True, "x": True}, min_periods=1
    ).mean()
    so_far = known.cumsum("time") / known.notnull().cumsum("time")
    earlier_years = xr.concat([evi.shift(time=23 * years) for years in (1, 2, 3)], "year")
    np.testing.assert_array_equal(found.persistence, persistence.reindex_like(evi))
    np.testing.assert_allclose(found.climatology, earlier_years.mean("year"), atol=1e-6)
    expected = near.fillna(so_far.data).where(found.persistence.notnull())
    np.testing.assert_allclose(found.neighbours, expected, atol=1e-5)


def test_the_papers_sets_hold_the_papers_columns(simulate):
    cube = simulate(years=2)
    bands = "ndvi fpar lai gpp net_photosynthesis red nir blue green swir12 swir16 swir22 nino34 qc"
    cube = cube.assign(dict.fromkeys(bands.split(), cube.evi) | {"population": cube.land_use})

    def columns(features, *extra):
        return " ".join(Design.of(cube, "evi", features, 1, extra).kinds)

    assert columns("lag") == "evi"
    assert columns("season", "qc") == "evi period land_use qc"
    assert (
        columns("level3")
        == "evi period land_use lst_day ndvi fpar lai gpp net_photosynthesis nino34 population"
    )
    assert (
        columns("spectral")
        == "evi period land_use red nir blue green swir12 swir16 swir22 nino34 population"
    )


def test_rows_pair_each_value_with_the_period_before(simulate):
    cube = simulate(years=2, shape=(1, 2))
    _, (rows, periods, _), _ = sample(cube, "level3")
    pixel = cube.isel(y=0, x=1)
    np.testing.assert_array_equal(rows.labels, pixel.evi[periods])
    np.testing.assert_array_equal(rows.table[:, 0], pixel.evi.fillna(MISSING)[periods - 1])
    np.testing.assert_array_equal(rows.table[:, 1], periods % 23)
    np.testing.assert_array_equal(rows.table[:, 3], pixel.lst_day[periods - 1])


def test_a_sample_is_even_over_dates_and_the_same_whatever_the_tiles(simulate):
    cube = simulate(years=3, shape=(40, 40))
    _, whole, available = sample(cube, "lag", 0.1, test_share=0.2)
    _, chunked, _ = sample(cube.chunk(y=16, x=32), "lag", 0.1, test_share=0.2)
    assert sorted(whole.rows.labels) == sorted(chunked.rows.labels)
    assert len(whole.periods) == pytest.approx(0.1 * available, rel=0.02)
    assert np.bincount(whole.periods)[2:] == pytest.approx(len(whole.periods) / 68, rel=0.25)
    assert TESTING not in whole.parts


@pytest.mark.parametrize("share", [1e-3, 2e-5])
def test_a_sparse_sample_has_the_features_that_a_whole_one_has(simulate, share):
    cube = simulate(years=3, shape=(40, 40))
    _, whole, available = sample(cube)
    _, sparse, _ = sample(cube, share=share)
    assert len(sparse.periods) == pytest.approx(share * available, rel=0.1, abs=2)

    def rows(sample):
        parts = sample.rows.table, sample.rows.labels, sample.periods, sample.parts
        return {row.tobytes() for row in np.column_stack(parts)}

    assert rows(sparse) <= rows(whole)


def test_variables_from_one_read_share_it(simulate):
    reads = []
    cube = simulate(years=2, shape=(20, 20)).chunk(y=16, x=16)
    read = cube.evi.data.map_blocks(
        lambda block: reads.append(1) or block, meta=cube.evi.values[:0]
    )
    cube = cube.assign(dict.fromkeys(("evi", "lst_day", "red"), (cube.evi.dims, read + 1)))
    sample(cube.drop_vars("land_use"))
    assert len(reads) == 2 * 4  # Four tiles, once to count rows and once to make them.


@pytest.mark.parametrize("name", ["day", "8-day", "week", "month", "year"])
def test_a_predictor_on_other_dates_is_never_known_early(name):
    own = vc.Period(name)
    dates = own.between(pd.Timestamp("2001"), pd.Timestamp("2003-12-31"))
    ends = xr.DataArray((own.end(dates) - dates[0]).days, {"other_time": dates})
    starts = SIXTEEN_DAYS.between(pd.Timestamp("2002"), pd.Timestamp("2003-12-31"))
    delay = (SIXTEEN_DAYS.end(starts) - dates[0]).days.to_numpy() - on_periods(
        ends, SIXTEEN_DAYS, starts
    )
    assert 0 <= delay.min(skipna=False) <= delay.max() <= max(own.days + 1, 16)


def test_tasks_share_the_blocks_instead_of_each_carrying_them(simulate):
    cube = simulate(years=2, shape=(64, 64)).chunk(y=16, x=16)
    design = Design.of(cube, "evi", "lag", 1)
    sampler = Sampler(design, Blocks(1, 1, np.zeros((1000, 1000), np.int8)), 0.1)
    sizes = []

    def measuring(graph, keys, **options):
        sizes.extend(len(cloudpickle.dumps(task)) for task in graph.__dask_graph__().values())
        return dask.get(graph, keys, **options)

    with dask.config.set(scheduler=measuring):
        sampler.gather(design.tiles(cube))
    assert sum(size > 10**6 for size in sizes) == 1
