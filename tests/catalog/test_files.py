import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import LEFT, S2, close, days, noise, write
from tests.helpers import random_cube
from tests.servers import s3_server
from vegcube.catalog.names import date_in
from vegcube.catalog.timeline import read_dates

HALF = np.float32([[0.5]])
DATES = ["2020-01-31", "2020-02-05"]


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("MOD13Q1.A2020113.h08v06.061.2021133131642.hdf", "2020-04-22"),
        ("MOD13Q1.061__250m_16_days_NDVI_doy2020113_aid0001.tif", "2020-04-22"),
        ("MOD13Q1.061__250m_16_days_NDVI_doy2020113000000_aid0001.tif", "2020-04-22"),
        ("HLS.L30.T33TWL.2020113T094549.v2.0.B04.tif", "2020-04-22"),
        ("T32TMT_20200422T103031_B04_10m.jp2", "2020-04-22"),
        ("ndvi_2020_04_22.tif", "2020-04-22"),
        ("ndvi_2020-4-2.tif", "2020-04-02"),
        ("chirps-v2.0.2020.04.2.tif", "2020-04-11"),
        ("PKU_GIMMS_NDVI_V1.2_19820401.tif", "1982-04-01"),
        ("PKU_GIMMS_NDVI_V1.2_19820402.tif", "1982-04-16"),
        ("ndvi_202004.tif", "2020-04-01"),
        ("ndvi_2020_250m.tif", None),
        ("ndvi_2020-02-31.tif", None),
        ("ndvi_01-02-2020_10.tif", None),
    ],
)
def test_dates_in_names(name, day):
    assert date_in(name) == (day and pd.Timestamp(day))


@pytest.mark.parametrize(
    "content",
    [
        b"2020-01-31\n2020-02-05",
        b'\xef\xbb\xbfDates of the stack\r\nband;date\r\n1;"2020/01/31"\r\n\r\n2;"2020/02/05"\r\n',
        "2020-01-31 00:00\n2020-02-05 00:00\n".encode("utf-16"),
        b"# made on 2024-01-01\n20200131\n20200205\n",
        b"2020-01-31, 2020-02-05\n",
    ],
)
def test_files_of_dates(tmp_path, content):
    (tmp_path / "dates.csv").write_bytes(content)
    assert read_dates(tmp_path / "dates.csv") == list(pd.to_datetime(DATES))


@pytest.mark.parametrize("text", ["date\n01/02/2020", "2020-01-01\nsoon\n2020-03-01", "43861"])
def test_unclear_dates_are_refused_by_line(tmp_path, text):
    (tmp_path / "dates.csv").write_text(text)
    with pytest.raises(vc.InputError, match=r"Line \d of dates.csv .* year first"):
        read_dates(tmp_path / "dates.csv")


def test_lists_of_dates():
    index = pd.to_datetime(DATES)
    for form in DATES, index, index.values, index.date, xr.DataArray(index), index.to_series():
        assert read_dates(form) == list(index)
    assert read_dates(range(2001, 2003)) == [pd.Timestamp("2001"), pd.Timestamp("2002")]
    assert read_dates(datetime.date(2020, 1, 31)) == read_dates(DATES[0]) == [index[0]]


@pytest.mark.parametrize(
    "names",
    [
        ["ndvi_2020-01-31.tif", "ndvi_2020-02-05.TIF"],
        ["2020-01-31/ndvi.tif", "2020-02-05/ndvi.tif"],
        ["NDVI/20200131.tif", "NDVI/20200205.tiff"],
        ["2020/01/31/my ndvi [final].tif", "2020/02/05/my ndvi [final].tif"],
    ],
)
def test_layouts_of_downloads(tmp_path, names):
    paths = [write(tmp_path / name, HALF) for name in names]
    (tmp_path / "._shadow.tif").write_text("left by macOS")
    for given in tmp_path, str(tmp_path / "**/*.[tT]*"), paths[::-1]:
        cube = vc.open_files(given, bands=["ndvi"])
        assert days(cube) == DATES
        close(cube.ndvi, 0.5)


def test_numbered_files_take_dates_in_natural_order(tmp_path):
    for number in 2, 10:
        write(tmp_path / f"ndvi_{number}.tif", HALF / number)
    with pytest.raises(vc.InputError, match="rename them, or give dates"):
        vc.open_files(tmp_path)
    with pytest.raises(vc.InputError, match="1 dates for 2 maps"):
        vc.open_files(tmp_path, dates=DATES[:1])
    close(vc.open_files(tmp_path, dates=DATES).ndvi.values.ravel(), [0.25, 0.05])


def test_yearly_maps(tmp_path):
    for year in 2001, 2002:
        write(tmp_path / f"{year}/people.tif", HALF)
    assert days(vc.open_files(tmp_path)) == ["2001-01-01", "2002-01-01"]


def test_bands_name_the_layers_of_a_stack(tmp_path):
    path = write(tmp_path / "2020-01-31.tif", np.float32([[[0.1]], [[0.5]]]))
    close(vc.open_files(path, bands=["red", "nir"]).nir, 0.5)
    close(vc.open_files(path, layers=["red", "nir"], bands=["ndvi"]).ndvi, 2 / 3)


def test_evi_of_unscaled_numbers_is_refused(tmp_path):
    path = write(tmp_path / "2020-01-31.tif", noise(3, 2, 2))
    with pytest.raises(vc.InputError, match="nothing gives its scale"):
        vc.open_files(path, layers=["blue", "red", "nir"], bands=["evi"])


def test_unscaled_numbers_are_refused_anywhere_in_a_series(tmp_path):
    write(tmp_path / "ndvi_2020-01-01.tif", np.int16([[5000]]))
    for day in DATES:
        write(tmp_path / f"ndvi_{day}.tif", HALF)
    with pytest.raises(vc.InputError, match=r"2020-01-01\.tif is around 5000"):
        vc.open_files(tmp_path)


def test_a_failed_download_can_be_skipped(tmp_path):
    (tmp_path / f"ndvi_{DATES[0]}.tif").touch()
    with pytest.raises(vc.ReadError, match="No file can be read"):
        vc.open_files(tmp_path, on_error="skip")
    write(tmp_path / f"ndvi_{DATES[1]}.tif", HALF)
    with pytest.warns(vc.DataWarning, match=DATES[0]):
        assert days(vc.open_files(tmp_path, on_error="skip")) == DATES[1:]


def test_files_that_differ_only_in_scale_or_in_a_side_file(tmp_path):
    for day, scale in zip(DATES, (0.01, 0.001), strict=True):
        path = write(tmp_path / f"ndvi_{day}.tif", np.int16([[50, 7]]), compress="deflate")
        with rasterio.open(path, "r+") as image:
            image.scales = [scale]
    close(vc.open_files(tmp_path).ndvi[:, 0], [[0.5, 0.07], [0.05, 0.007]])
    path.with_suffix(".tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
        "</PAMDataset>"
    )
    close(vc.open_files(tmp_path).ndvi[1, 0], [0.05, np.nan])


def test_a_safe_folder(tmp_path):
    granule = tmp_path / "S2A_MSIL2A_20230601T100031_N0509_R122_T33TWL_20230601T160000.SAFE/GRANULE"
    files = {
        "IMG_DATA/R10m/T33TWL_20230601T100031_B04_10m": (np.full((8, 8), 2000, "uint16"), 10),
        "IMG_DATA/R20m/T33TWL_20230601T100031_B04_20m": (np.full((4, 4), 3000, "uint16"), 20),
        "IMG_DATA/R20m/T33TWL_20230601T100031_SCL_20m": (np.uint8([[4, 4, 4, 9]] * 4), 20),
        "IMG_DATA/R10m/T33TWL_20230601T100031_TCI_10m": (np.ones((3, 8, 8), "uint8"), 10),
        "QI_DATA/MSK_DETFOO_B04": (np.ones((8, 8), "uint8"), 10),
    }
    for name, (values, size) in files.items():
        lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
        write(granule / f"{name}.jp2", values, size=size, **lossless)
    for given in tmp_path, granule.parent:
        close(vc.open_files(given).red[0, 0], [0.1] * 6 + [np.nan] * 2)


def test_terra_aqua_versions_and_tiles(tmp_path):
    files = {
        "MOD13Q1.A2020001.h18v04.006.2020020000000": (1000, LEFT),
        "MOD13Q1.A2020001.h18v04.061.2020330000000": (2000, LEFT),
        "MOD13Q1.A2020001.h19v04.061.2020330000000": (3000, LEFT + 10),
        "MYD13Q1.A2020009.h18v04.061.2020330000000": (4000, LEFT),
    }
    for name, (number, left) in files.items():
        write(tmp_path / f"{name}_NDVI.tif", np.int16([[number]]), left=left)
    with pytest.raises(vc.InputError, match="MOD13Q1 and MYD13Q1"):
        vc.open_files(tmp_path)
    cube = vc.open_files(tmp_path, "MOD13Q1", quality=None)
    close(cube.ndvi, [[[0.2, 0.3]]])
    assert len(cube.superseded_scenes) == 1
    assert days(vc.open_files(tmp_path, "MYD13Q1", quality=None, period="16-day")) == ["2020-01-09"]


@pytest.mark.parametrize("name", ["cube.zarr", "cube", "cube.nc", "upside-down.nc"])
def test_cubes_come_back(tmp_path, name):
    cube = random_cube(3, 5, 6)
    if not name.endswith(".nc"):
        vc.save(cube, tmp_path / name)
    else:
        turned = cube.isel(y=slice(None, None, -1)).transpose("x", "time", "y")
        (cube if name == "cube.nc" else turned).to_netcdf(tmp_path / name)
    for given in tmp_path / name, tmp_path:
        xr.testing.assert_allclose(vc.open_files(given).ndvi, cube.ndvi)


def test_a_store_on_the_web(tmp_path, server):
    vc.save(cube := random_cube(3, 5, 6), tmp_path / "cube")
    xr.testing.assert_allclose(vc.open_files(f"{server.url}/cube/").ndvi, cube.ndvi)


def test_a_store_in_a_bucket_needs_no_suffix(monkeypatch):
    cube = random_cube(3, 5, 6).assign_coords(time=pd.date_range("2020", periods=3))
    cube["tmean"] = cube.ndvi.assign_attrs(units="degC")
    with s3_server(monkeypatch):
        vc.save(cube, store := "s3://cubes/plain/v1.0")
        close(vc.open_files(store).ndvi, cube.ndvi)
        close(vc.open_weather(store).tmean, cube.tmean)


@pytest.mark.parametrize("reader", [vc.open_cube, vc.open_files, vc.open_weather])
@pytest.mark.parametrize("content", ["", '{"zarr_form', "{}", "[]", "null", '{"zarr_format": 3}'])
def test_a_store_with_damaged_metadata_is_named(tmp_path, reader, content):
    (tmp_path / "zarr.json").write_text(content)
    with pytest.raises(vc.ReadError, match=f"{tmp_path.name} is missing, damaged"):
        reader(tmp_path)


def test_a_file_that_is_written_again_is_read_again(tmp_path):
    first = vc.open_files(write(tmp_path / "ndvi.tif", HALF)).ndvi
    second = vc.open_files(write(tmp_path / "ndvi.tif", HALF / 2, compress="deflate")).ndvi
    assert first.data.name != second.data.name


@pytest.mark.parametrize("suffix", ["tif", "nc", "hdf", "h5", "jp2", "zarr"])
@pytest.mark.parametrize("content", [b"", b"<html>Please log in</html>", b"II*\0\x08\0\0\0\x09"])
def test_a_failed_download_is_named(tmp_path, suffix, content):
    (tmp_path / f"ndvi.{suffix}").write_bytes(content)
    with pytest.raises(vc.ReadError, match=f"ndvi.{suffix} is missing, damaged or cut short"):
        vc.open_files(tmp_path)


def test_mistakes(tmp_path):
    with pytest.raises(vc.InputError, match="Found no GeoTIFF"):
        vc.open_files(tmp_path)
    with pytest.raises(vc.InputError, match="no CRS"):
        vc.open_files(write(tmp_path / "a/ndvi.tif", HALF, crs=None))
    with pytest.raises(vc.InputError, match="Did you mean 'resolution'"):
        vc.open_files(tmp_path, resolutoin=10)
    with pytest.raises(vc.InputError, match="names no band of sentinel-2-l2a"):
        vc.open_files(write(tmp_path / "b/scene.tif", HALF), S2)
    for name in "ndvi_2020-01-31.tif", "ndvi_2020-01-31 (1).tif":
        write(tmp_path / "c" / name, HALF)
    with pytest.raises(vc.InputError, match="both hold ndvi on 2020-01-31"):
        vc.open_files(tmp_path / "c")


def test_undeclared_fills_in_an_index_of_floats_are_missing(tmp_path):
    write(tmp_path / "ndvi_2020-01-31.tif", np.float32([[0.5, -9999, -3.4e38, -2.5, 0.25]]))
    found = vc.open_files(tmp_path).ndvi.values[0, 0]
    np.testing.assert_equal(found, [0.5, np.nan, np.nan, -2.5, 0.25])


def test_a_folder_with_brackets_and_a_jobs_output_inside(tmp_path):
    folder = tmp_path / "ndvi [old]"
    (folder / "out/.vegcube").mkdir(parents=True)
    (folder / "out/.vegcube/output").touch()
    write(folder / "ndvi_2020-01-31.tif", HALF)
    write(folder / "out/ndvi_2020-02-05.tif", HALF)
    for paths in folder, folder / "*.tif":
        assert days(vc.open_files(paths)) == DATES[:1]


def test_a_tiff_that_is_cut_anywhere_is_named(tmp_path):
    path = Path(write(tmp_path / "ndvi.tif", HALF, driver="COG"))
    content = path.read_bytes()
    for size in range(3, len(content) - 8, 37):
        path.write_bytes(content[:size])
        with pytest.raises(vc.ReadError, match="missing, damaged or cut short"):
            vc.open_files(path).compute()
