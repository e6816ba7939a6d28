"""From steps to days: accumulations, units, calendars and gaps, on simulated sources."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import vegcube as vc
from tests.catalog.simulated_weather import assert_agrees, by_day, daily, era5, since_midnight
from tests.helpers import no_computing

ONES = np.ones((3, 2, 2))


def test_old_layout_packed_and_split_over_files(tmp_path):
    hourly = era5()
    for number, part in enumerate([slice(0, 40), slice(30, None)]):  # They overlap.
        file = hourly.isel(time=part)
        packing = {
            name: {
                "dtype": "int16",
                "scale_factor": float(np.ptp(data.values)) / 65_000,
                "add_offset": float(data.max() + data.min()) / 2,
                "_FillValue": -32_767,
            }
            for name, data in file.items()
        }
        file.to_netcdf(tmp_path / f"{number}.nc", format="NETCDF3_64BIT", encoding=packing)
    with no_computing():
        cube = vc.open_weather(tmp_path)
    assert_agrees(cube, by_day(hourly), tolerance=0.01)
    assert cube.precipitation.min() >= 0
    assert cube.tmin.dims == ("time", "y", "x")
    assert cube.rio.crs.to_epsg() == 4326
    assert cube.rio.bounds() == (9.875, 49.125, 11.125, 50.125)


@pytest.mark.parametrize("name", ["download.zip", "download.nc"])
def test_new_layout_in_a_zip(tmp_path, name):
    hourly = era5()
    new = hourly.assign_coords(number=0, expver=("time", ["0001"] * 97)).rename(time="valid_time")
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for kind, names in {"instant": ["t2m", "sp"], "accum": ["tp", "ssrd"]}.items():
            new[names].to_netcdf(tmp_path / "part")
            archive.write(tmp_path / "part", f"data_stream-oper_stepType-{kind}.nc")
    assert_agrees(vc.open_weather(tmp_path / name), by_day(hourly))


def test_final_and_preliminary_values_are_merged(tmp_path):
    hourly = era5()
    is_final = hourly.time < hourly.time[50]
    both = xr.concat(
        [hourly.where(is_final), hourly.where(~is_final)], pd.Index([1, 5], name="expver")
    )
    both.transpose("time", ...).to_netcdf(
        tmp_path / "a.nc", encoding={"tp": {"_FillValue": -32767}}
    )
    assert_agrees(vc.open_weather(tmp_path / "a.nc"), by_day(hourly))


def test_ensemble_members_must_be_picked():
    members = xr.concat([era5() * 0, era5()], pd.Index([0, 1], name="number"))
    with pytest.raises(vc.InputError, match=r"select=\{'number': 0\}"):
        vc.open_weather(members)
    assert_agrees(vc.open_weather(members, select={"number": 1}), by_day(era5()))


@pytest.mark.parametrize("spacing", [0.1, 0.5], ids=["by its grid", "by its values"])
def test_era5_land_is_never_summed(spacing):
    hourly = era5(spacing=spacing)
    assert_agrees(vc.open_weather(since_midnight(hourly)), by_day(hourly))


def test_era5_on_another_grid_is_told_by_its_values():
    assert_agrees(vc.open_weather(era5(spacing=0.5)), by_day(era5(spacing=0.5)))


@pytest.mark.parametrize(
    ("source", "truth"), [(era5(spacing=0.1), "ending"), (since_midnight(era5()), "since-midnight")]
)
def test_values_that_contradict_their_grid_are_refused(source, truth):
    with pytest.raises(vc.InputError, match=f'accumulation="{truth}"'):
        vc.open_weather(source).compute()
    assert_agrees(vc.open_weather(source, accumulation=truth), by_day(era5()))


def test_sums_that_nothing_explains_are_refused():
    with pytest.raises(vc.InputError, match='"ending" for ERA5, or "since-midnight"'):
        vc.open_weather(era5(spacing=0.5)[["tp"]].map(xr.zeros_like, keep_attrs=True))
    midnights = since_midnight(era5(spacing=0.1))[["tp"]].isel(time=slice(24, None, 24))
    with pytest.raises(vc.InputError, match="ERA5-Land at 00:00"):
        vc.open_weather(midnights)
    found = vc.open_weather(midnights, accumulation="since-midnight")
    assert_agrees(found, by_day(era5())[["precipitation"]])


def test_every_sixth_hour_gives_no_sums_and_no_extremes():
    with pytest.warns(vc.DataWarning, match="sums over one hour"):
        cube = vc.open_weather(era5().isel(time=slice(None, None, 6)))
    assert set(cube) == {"tmean", "pressure", "day_length"}
    land = since_midnight(era5(spacing=0.1)).isel(time=slice(None, None, 6))
    assert_agrees(vc.open_weather(land), by_day(era5())[["precipitation", "shortwave"]])


@pytest.mark.parametrize("hour", [0, 12])
def test_one_hour_is_not_the_day(hour):
    moments = era5()[["t2m"]].isel(time=slice(hour, None, 24))
    moments.t2m.attrs["GRIB_stepType"] = "instant"
    with pytest.raises(vc.InputError, match="one moment of each day"):
        vc.open_weather(moments)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("mean", {"tmean": 10, "precipitation": 24, "shortwave": 100, "pressure": 98}),
        ("sum", {"precipitation": 1, "shortwave": 100 / 24}),
        ("max", {"tmax": 10}),
        ("min", {"tmin": 10}),
    ],
)
def test_the_climate_data_stores_daily_statistics_are_told_by_their_history(how, expected):
    source = daily(283.15 * ONES, "t2m", "K", GRIB_stepType="instant")
    for name, value, units in ("tp", 1e-3, "m"), ("ssrd", 3.6e5, "J m**-2"), ("sp", 98e3, "Pa"):
        source.update(daily(value * ONES, name, units))
    source.attrs["history"] = (
        f"GRIB to CDM+CF via cfgrib with {'settings ' * 40}\n"
        f"earthkit.transforms.aggregate.temporal.daily_reduce(stream-oper, how={how}, **{{}})"
    )
    cube = vc.open_weather(source).drop_vars("day_length")
    assert {name: float(cube[name].mean()) for name in cube} == pytest.approx(expected, 1e-4)


def test_a_stamp_just_before_midnight_keeps_its_day():
    cube = vc.open_weather(daily(ONES, time=pd.date_range("2020-01-01 23:59", periods=3)))
    assert cube.time[0] == pd.Timestamp("2020-01-01")


def test_years_under_another_name_are_not_lost(tmp_path):
    daily(ONES, "tas").to_netcdf(tmp_path / "early.nc")
    daily(2 * ONES, "t2m", time=pd.date_range("2020-01-04", periods=3)).to_netcdf(tmp_path / "b.nc")
    assert vc.open_weather(tmp_path).tmean[:, 0, 0].values.tolist() == [1, 1, 1, 2, 2, 2]


def test_monthly_means_are_per_day():
    months = pd.date_range("2020-01-01 06:00", periods=3, freq="MS")
    source = daily(0.002 * ONES, "tp", "m", time=months)
    source["ssrd"] = (source.tp * 0 + 8.64e6).assign_attrs(units="J m**-2")
    cube = vc.open_weather(source).isel(y=0, x=0)
    np.testing.assert_allclose(cube.precipitation, [62, 58, 62], 1e-6)
    np.testing.assert_allclose(cube.shortwave, 100, 1e-6)


def test_incomplete_days_are_missing():
    hourly, expected = era5(), by_day(era5())
    hourly.t2m[5, 0, 0] = np.nan
    source = hourly.drop_isel(time=[30, 96])
    for name in expected:
        expected[name][1] = np.nan
    for name in "precipitation", "shortwave":
        expected[name][3] = np.nan
    for name in "tmin", "tmax", "tmean":
        expected[name][0, 0, 0] = np.nan
    assert_agrees(vc.open_weather(source), expected)
    assert vc.plan_weather(source, time="2020-01-30/2020-03", variables="precipitation").gaps() == [
        "No whole day of precipitation on 1 of 3 dates: 2020-01-31.",
        "The weather ends on 2020-02-01, earlier than asked.",
    ]


def test_a_span_takes_its_last_hour_from_the_next_day():
    cube = vc.open_weather(era5(), time="2020-01-31")
    assert_agrees(cube, by_day(era5()).isel(time=[1]))


def test_shift_gives_local_days():
    local = era5().assign_coords(time=era5().time + pd.Timedelta("8h"))
    assert_agrees(vc.open_weather(era5(), shift="8h"), by_day(local.isel(time=slice(16, 89))))


def test_bounds_say_what_a_stamp_stands_for(tmp_path):
    hourly = era5()[["tp"]]
    starts = hourly.time.values - np.timedelta64(1, "h")
    source = hourly.assign(edges=(("time", "two"), np.c_[starts, hourly.time.values]))
    source = source.assign_coords(time=("time", starts, {"bounds": "edges"}))
    source.to_netcdf(tmp_path / "a.nc", encoding={"time": {"units": "hours since 1900-01-01"}})
    assert_agrees(vc.open_weather(tmp_path / "a.nc"), by_day(era5())[["precipitation"]])


def test_cldas_is_planned_by_its_names(tmp_path, monkeypatch):
    hourly = era5(days=1, spacing=0.0625)
    kinds = {"TMP": ("TAIR", hourly.t2m, "K"), "PRE": ("PRCP", hourly.tp * 1000, "mm/h")}
    for tag, (name, data, units) in kinds.items():
        maps = (
            data.sortby("latitude")
            .rename(latitude="LAT", longitude="LON")
            .assign_attrs(units=units)
        )
        maps[:, 0, 0] = -999
        for hour in maps:
            stem = "Z_NAFP_C_BABJ_20200301000512_P_CLDAS_NRT_ASI_0P0625_HOR"
            path = tmp_path / f"{stem}-{tag}-{hour.time.dt.strftime('%Y%m%d%H').item()}.nc"
            hour.drop_vars("time").rename(name).to_netcdf(path)
    path.with_name(path.name.replace("NRT", "RT")).write_text("superseded")
    opened, open_dataset = [], xr.open_dataset
    monkeypatch.setattr(
        xr, "open_dataset", lambda *a, **k: opened.append(a) or open_dataset(*a, **k)
    )
    cube = vc.open_weather(tmp_path)
    assert len(opened) == 6
    expected = by_day(hourly).drop_vars(["pressure", "shortwave"])
    for name in expected:
        expected[name][:, -1, 0] = np.nan
    assert_agrees(cube.compute(), expected)
    stray = sorted(tmp_path.glob("*NRT*PRE*"))[3]
    hour.drop_vars("time").rename(name)[1:].to_netcdf(stray)
    with pytest.raises(vc.InputError, match=f"{stray.name} differs"):
        vc.open_weather(tmp_path).compute()


@pytest.mark.parametrize(
    ("stamps", "starts"),
    [
        (["2020.02.2", "2020.02.3", "2020.03.2"], ["02-11", "02-21", "03-01", "03-11"]),
        (["2020.01", "2020.02", "2020.04"], ["01-01", "02-01", "03-01", "04-01"]),
        (["2020.02.01", "2020.02.02", "2020.02.04"], ["02-01", "02-02", "02-03", "02-04"]),
    ],
)
def test_chirps_images_are_totals(tmp_path, stamps, starts):
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.05, 0, 30, 0, -0.05, 5)}
    for total, stamp in enumerate(stamps):
        path = tmp_path / f"chirps-v2.0.{stamp}.tif"
        with rasterio.open(path, "w", "GTiff", 2, 1, 1, dtype="float32", **place) as image:
            image.write(np.array([[[total, -9999]]], "float32"))
    path.with_suffix(".tif.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    rain = vc.open_weather(tmp_path).precipitation
    assert rain.time.dt.strftime("%m-%d").values.tolist() == starts
    np.testing.assert_array_equal(rain[:, 0].T, [[0, 1, np.nan, 2], [np.nan] * 4])


@pytest.mark.parametrize(
    ("units", "dates", "totals"),
    [
        ("mm/dekad", ["2020-02-11", "2020-02-21", "2020-03-01"], [1, 1, 1]),
        ("mm/day", ["2020-02-11", "2020-02-21", "2020-03-01"], [10, 9, 10]),
        ("mm/month", ["2020-01-01", "2020-02-01", "2020-03-01"], [1, 1, 1]),
        ("mm d-1", ["2020-01-16", "2020-02-15", "2020-03-16"], [31, 29, 31]),
    ],
)
def test_rain_by_period(units, dates, totals):
    cube = vc.open_weather(daily(ONES, "precip", units, time=pd.to_datetime(dates)))
    np.testing.assert_allclose(cube.precipitation[:, 0, 0], totals, 1e-6)


@pytest.mark.parametrize(
    ("name", "units", "attrs", "value", "ours", "expected"),
    [
        ("tmax", "degrees C", {}, 21, "tmax", 21),
        ("tas", "degF", {"cell_methods": "time: maximum"}, 50, "tmean", 10),
        ("t2m", "K", {"cell_methods": "time: minimum"}, 273.15, "tmin", 0),
        ("air_temperature", "K", {"standard_name": "tmmn"}, 283.15, "tmin", 10),
        ("x1", "hPa", {"standard_name": "surface_air_pressure"}, 950, "pressure", 95),
        ("pr", "kg m-2 s-1", {}, 1e-4, "precipitation", 8.64),
        ("pr", "kg m-2 s-1", {}, -1e-9, "precipitation", 0),
        ("pr", "kg m-2 s-1", {}, 1e20, "precipitation", np.nan),
        ("ppt", "in", {}, 1, "precipitation", 25.4),
        ("srad", "MJ m-2 day-1", {}, 8.64, "shortwave", 100),
    ],
)
def test_names_and_units(name, units, attrs, value, ours, expected):
    cube = vc.open_weather(daily(value * ONES, name, units, **attrs))
    assert set(cube) == {ours, "day_length"}
    np.testing.assert_allclose(cube[ours], expected, atol=1e-4)


def test_daymet_radiation_and_mean_temperature():
    source = daily(240 * ONES, "srad", "W/m2", long_name="daylight average incident shortwave")
    cube = vc.open_weather(source.merge(daily(ONES, "tmin")).merge(daily(5 * ONES, "tmax")))
    np.testing.assert_allclose(cube.shortwave, 10 * cube.day_length, 1e-6)
    np.testing.assert_array_equal(cube.tmean, 3)


def test_users_name_their_own_variables():
    source = daily(ONES, "Regen", "")
    with pytest.raises(vc.InputError, match=r"among Regen.*names="):
        vc.open_weather(source)
    names = {"precipitation": "Regen"}
    with pytest.raises(vc.InputError, match=r"has no units.*units="):
        vc.open_weather(source, names=names)
    cube = vc.open_weather(source, names=names, units={"precipitation": "cm"})
    np.testing.assert_allclose(cube.precipitation, 10)


def test_kelvin_labelled_celsius_is_announced():
    with pytest.warns(vc.DataWarning, match="such as 290 degC"):
        assert vc.open_weather(daily(290 * ONES)).tmean.isnull().all()


def test_history_and_one_scenario_join_but_two_scenarios_do_not(tmp_path):
    for name, year in ("historical", 2014), ("ssp245", 2015), ("ssp585", 2015):
        time = xr.date_range(f"{year}-01-01 12:00", periods=360, calendar="360_day")
        daily(np.ones((360, 2, 2)), time=time).to_netcdf(tmp_path / f"tas_{name}.nc")
    with pytest.raises(vc.InputError, match=r"ssp245.*ssp585.* both hold tmean for 2015-01-01"):
        vc.open_weather(tmp_path)
    cube = vc.open_weather(tmp_path / "*historical.nc", time="2014-02")
    assert cube.sizes["time"] == 30
    cube = vc.open_weather([tmp_path / "tas_ssp585.nc", tmp_path / "tas_historical.nc"])
    assert cube.tmean.count() == 720 * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "1990"}, "nearest is from 2020-01-30 to 2020-02-03"),
        ({"time": "2020-02-20"}, "no weather during"),
        ({"aoi": (60, 10, 61, 11)}, "misses the data"),
        ({"variables": ["tmaxx"]}, "Did you mean 'tmax'"),
        ({"variables": ["tmax", "pressure"]}, "doesn't allow pressure"),
        ({"names": {"rain": "tp"}}, "Unknown weather variable"),
        ({"names": ["tp"]}, "must be a mapping"),
        ({"units": {"tmean": "mm"}}, "don't fit"),
        ({"units": {"tmean": "(("}}, "don't fit"),
        ({"step": "7h"}, "part of a day"),
        ({"step": "day"}, "has 24 steps in the day"),
        ({"step": "30min"}, "No day has all 48 steps"),
        ({"shift": 8}, "Write shift like"),
        ({"accumulation": "end"}, "Did you mean 'ending'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(vc.InputError, match=message):
        vc.open_weather(era5()[["t2m"]], **options)


def test_damaged_and_absent_files_are_named(tmp_path):
    with pytest.raises(vc.InputError, match="check the path"):
        vc.open_weather(tmp_path / "nothing.nc")
    era5().to_netcdf(path := tmp_path / "cut.nc")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(vc.ReadError, match=r"cut\.nc is missing, damaged or cut short"):
        vc.open_weather(path)


def test_a_scenario_can_run_to_2300():
    time = pd.date_range("2299-12-01", "2300-01-31", unit="s")
    weather = vc.open_weather(daily(np.ones((len(time), 2, 2)), time=time), time="2300")
    assert weather.indexes["time"].equals(time[31:])
